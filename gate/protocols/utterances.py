"""Gives ids to the replies of a protocol that has none, so that late words find their own audio."""

from collections.abc import Iterator
from math import inf

from gate import events as ev
from gate.model.wire import Sound
from gate.protocols.base import Output
from player.codecs import AudioFormat

# Audio that comes this soon after its reply was called done, with nothing to prompt it, is that reply's.
_STRAY_MS = 500.0


class Utterances:
    """An utterance opens with its first audio or words, and lasts until it is finished or cleared."""

    def __init__(self) -> None:
        self.open = False
        # Of the latest one:
        self.has_audio = False
        self.has_words = False
        self.predates_tool = False  # a tool has ended since it began, so it is a filler so far
        self._count = 0
        self._stray_until_ms = -inf

    @property
    def id(self) -> str:
        """The id of the latest utterance."""
        return f"reply-{self._count}"

    def begin(self) -> Iterator[Output]:
        """Open an utterance, unless one is open."""
        if not self.open:
            self._count += 1
            self.open, self.has_audio, self.has_words, self.predates_tool = True, False, False, False
            yield ev.ReplyStart(self.id)

    def is_stray(self, now_ms: float) -> bool:
        """Say whether audio that comes now trails the utterance that was called done."""
        return not self.open and not self.predates_tool and now_ms < self._stray_until_ms

    def sound(self, now_ms: float, data: bytes, format: AudioFormat) -> Iterator[Output]:
        """Add audio to the open utterance, to the one that it trails, or else to a new one."""
        if not self.is_stray(now_ms):
            yield from self.begin()
        else:
            self._stray_until_ms = now_ms + _STRAY_MS
            if len(set(data)) > 1:  # silence is harmless
                yield ev.Malformed("audio after it had called its reply done")
        self.has_audio = True
        yield Sound(data, format, self.id)

    def words(self, text: str, *, answer: bool = False) -> Iterator[Output]:
        """Add words to the latest utterance, even if it is over. `answer`: they follow the last tool."""
        self.has_words = True
        self.predates_tool &= not answer
        yield ev.Text(text, self.id, answer)

    def finish(self, said_ms: float = -inf) -> Iterator[ev.AudioDone]:
        """End the open utterance. Give `said_ms` if the agent itself called it done, so that audio may trail."""
        if self.open:
            self.open = False
            self._stray_until_ms = said_ms + _STRAY_MS if self.has_audio else -inf
            yield ev.AudioDone(self.id)

    def clear(self) -> Iterator[Output]:
        """Cut off the latest utterance."""
        self.has_words = True  # none that come now are its own
        self._stray_until_ms = -inf
        yield ev.Clear()
        yield from self.finish()  # a clear leaves one alone that has no audio yet
