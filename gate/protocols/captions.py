"""Holds an agent's words until its voice is under way, for streams that never pause and name no reply."""

from collections.abc import Iterator
from math import inf

from gate import events as ev
from gate.model.wire import Sound
from player.codecs import Decoder

_LOUD = 300  # a peak of about -40 dBFS
# By then the call has taken the sound for a new reply.
_ONSET_MS = 300.0
# Words that no sound has followed for this long came after their audio.
_LONGEST_HOLD_MS = 2000.0


class Captions:
    """Words that came ahead of their audio would otherwise be filed under the reply before."""

    def __init__(self) -> None:
        self.loud_ms = -inf  # when sound last came
        self._heard_ms = 0.0  # how much of it, since the last reply ended
        self._held = ""
        self._words_ms = -inf  # when words last came

    def next_reply(self) -> None:
        """Note that what is said from now on is a new reply: a line or a tool has ended."""
        self._heard_ms = 0.0

    def sound(self, now_ms: float, sound: Sound) -> Iterator[Sound | ev.Text]:
        """Pass on a chunk, and then any words that were waiting for it."""
        yield sound
        samples = Decoder(sound.format.encoding).decode(sound.data)
        if loud := len(samples) and samples.max() > _LOUD:
            self.loud_ms = now_ms
        if loud or self._heard_ms:
            self._heard_ms += len(samples) * 1000 / sound.format.rate
        yield from self.due(now_ms)

    def words(self, now_ms: float, text: str) -> Iterator[ev.Text]:
        """Pass on words, or keep them for later."""
        self._held += text
        self._words_ms = now_ms
        return self.due(now_ms)

    def due(self, now_ms: float) -> Iterator[ev.Text]:
        """Give the words that have waited long enough."""
        trailing = now_ms >= max(self._words_ms + _LONGEST_HOLD_MS, self.loud_ms + _ONSET_MS)
        if self._held and (self._heard_ms >= _ONSET_MS or trailing):
            text, self._held = self._held, ""
            yield ev.Text(text)
