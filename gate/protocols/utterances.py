"""Gives ids to the replies of a protocol that has none, so that late words find their own audio."""

from collections.abc import Iterator

from gate import events as ev
from gate.model.wire import Sound
from gate.protocols.base import Output
from player.codecs import AudioFormat


class Utterances:
    """An utterance opens with its first audio or words, and lasts until it is finished or cleared."""

    def __init__(self) -> None:
        self.open = False
        # Of the latest one:
        self.has_audio = False
        self.has_words = False
        self.predates_tool = False  # a tool has ended since it began, so it is a filler so far
        self._count = 0

    @property
    def id(self) -> str:
        return f"reply-{self._count}"

    def begin(self) -> Iterator[Output]:
        if not self.open:
            self._count += 1
            self.open, self.has_audio, self.has_words, self.predates_tool = True, False, False, False
            yield ev.ReplyStart(self.id)

    def sound(self, data: bytes, format: AudioFormat) -> Iterator[Output]:
        yield from self.begin()
        self.has_audio = True
        yield Sound(data, format, self.id)

    def words(self, text: str, *, answer: bool = False) -> Iterator[Output]:
        """Words of the latest utterance, even if it is over. `answer`: they were made after the last tool."""
        self.has_words = True
        self.predates_tool &= not answer
        yield ev.Text(text, self.id, answer)

    def finish(self) -> Iterator[Output]:
        if self.open:
            self.open = False
            yield ev.AudioDone(self.id)

    def clear(self) -> Iterator[Output]:
        self.has_words = True  # none that come now are its own
        yield ev.Clear()
        yield from self.finish()  # a clear leaves one alone that has no audio yet
