"""A schedule for sound that has been played already, as in a recording: each chunk lies where it is put."""

from math import inf

from player.chunks import Chunk, Reply
from player.playback import Playback


class Verbatim(Playback):
    """A player that puts each chunk at the time that it is given, for audio that has been played already."""

    def feed(self, now_ms: float, chunk: Chunk, reply: Reply | None) -> None:
        self._place(chunk, reply, now_ms, now_ms if now_ms > self._end_ms + 0.01 else self._end_ms)

    def advance(self, now_ms: float) -> None:
        """Nothing ever waits."""

    def finish(self, now_ms: float, reply: Reply | None = None) -> None:
        """Nothing ever waits."""

    def waiting(self) -> list[tuple[Chunk, Reply | None]]:
        return []

    def wake_ms(self) -> float:
        return inf
