"""What every player keeps: the schedule of what is heard, and the marks that wait on it."""

from abc import ABC, abstractmethod
from collections import deque
from math import inf

from player.chunks import BREAK_MS, Chunk, Played, Reply

# Sound starts or resumes one device block after the moment that allows it, as on any real device.
BLOCK_MS = 20.0
_FORGOTTEN = Played(Chunk(0.0), None, -inf, -inf, -inf)


class Playback(ABC):
    """Takes `now` and owns no clock. Calling `advance` more or less often changes nothing that is heard.

    Times in `played` are at the ear, so they include the device's latency.
    """

    def __init__(self, latency_ms: float = 0.0) -> None:
        self.latency_ms = latency_ms
        self.played: list[Played] = []  # in order; the last ones may still lie ahead
        self.breaks: list[int] = []  # indexes into `played` of the chunks that follow a gap, clears aside
        self.cleared_ms = 0.0  # audio thrown away by clears
        self.speech_until_ms = -inf  # when the speech scheduled so far has been heard
        self._end_ms = -inf
        self._cleared = True
        self._forgotten = 0
        self._marks: deque[tuple[float, str]] = deque()

    @abstractmethod
    def feed(self, now_ms: float, chunk: Chunk, reply: Reply | None) -> None:
        """Queue a chunk. `reply` is None for quiet audio between replies."""

    @abstractmethod
    def advance(self, now_ms: float) -> None:
        """Schedule whatever has been waiting for `now`."""

    @abstractmethod
    def finish(self, now_ms: float, reply: Reply | None = None) -> None:
        """All of a reply is in; with no reply, all of the call."""

    @abstractmethod
    def waiting(self) -> list[tuple[Chunk, Reply | None]]:
        """The chunks that are queued and not yet scheduled."""

    @abstractmethod
    def wake_ms(self) -> float:
        """When waiting speech may next be scheduled; infinity if none waits."""

    def miss(self, chunk: Chunk) -> None:
        """Learn of a packet that will never be played. It changes how a gap is judged, not what is heard."""

    def missed_speech(self, before: Chunk, after: Chunk) -> bool:
        """Whether speech is known to be missing between two chunks."""
        return False

    def mark(self, now_ms: float, name: str) -> None:
        """Have `due_marks` return this name once everything queued before it has been heard."""
        self._marks.append((max(now_ms, self._end_ms), name))

    def due_marks(self, now_ms: float) -> list[str]:
        """Take the names of the marks that playback has reached."""
        self.advance(now_ms)
        due = []
        while self._marks and self._marks[0][0] <= now_ms:
            due.append(self._marks.popleft()[1])
        return due

    def forget(self, before_ms: float) -> None:
        """Let go of what was heard long ago, so that a long call stays small. Indexes stay as they are."""
        while self._forgotten < len(self.played) and self.played[self._forgotten].end_ms < before_ms:
            self.played[self._forgotten] = _FORGOTTEN
            self._forgotten += 1

    def depth_ms(self, now_ms: float) -> float:
        """How much audio is queued."""
        return max(0.0, self._end_ms - now_ms) + self._waiting_ms()

    def _waiting_ms(self) -> float:
        return sum(chunk.duration_ms for chunk, _ in self.waiting())

    def unheard_speech(self, now_ms: float) -> dict[Reply, float]:
        """How much speech of each reply has yet to be heard, in ms."""
        self.advance(now_ms)
        spans = [(reply, b - a) for chunk, reply in self.waiting() for a, b in chunk.speech]
        for played in reversed(self.played):
            if played.end_ms <= now_ms:
                break
            spans += [(played.reply, b - max(a, now_ms)) for a, b in played.speech() if b > now_ms]
        unheard: dict[Reply, float] = {}
        for reply, length_ms in spans:
            if reply is not None:
                unheard[reply] = unheard.get(reply, 0.0) + length_ms
        return unheard

    def heard_ms(self, reply: Reply) -> float:
        """How much audio under a reply's id is scheduled: after a clear, how much of it was heard."""
        total_ms = 0.0
        for played in reversed(self.played):
            if played.reply is reply or (
                reply.id is not None and played.reply and played.reply.id == reply.id
            ):
                total_ms += played.end_ms - played.start_ms
            elif played.arrived_ms < reply.began_ms:
                break
        return total_ms

    def clear(self, now_ms: float) -> None:
        """Stop, and drop what is queued. What the device already holds is still heard."""
        cut_ms = now_ms + self.latency_ms
        touched = set()
        while self.played and (last := self.played[-1]).end_ms > cut_ms:
            touched.add(last.reply)
            self.cleared_ms += last.end_ms - max(last.start_ms, cut_ms)
            if last.start_ms < cut_ms:
                last.end_ms = cut_ms
            else:
                self.played.pop()
        while self.breaks and self.breaks[-1] >= len(self.played):
            self.breaks.pop()
        for reply in filter(None, touched):
            if reply.first_heard_ms >= cut_ms:
                reply.first_heard_ms, reply.last_heard_ms = inf, -inf
            else:
                reply.last_heard_ms = self._last_speech_ms(reply)
            reply.breaks = [pause for pause in reply.breaks if pause[1] < reply.last_heard_ms]
        self.speech_until_ms = min(self.speech_until_ms, cut_ms)
        self._end_ms = min(self._end_ms, cut_ms)
        self._cleared = True
        self._marks = deque((now_ms, name) for _, name in self._marks)

    def _last_speech_ms(self, reply: Reply) -> float:
        heard = (played.speech() for played in reversed(self.played) if played.reply is reply)
        return next((spans[-1][1] for spans in heard if spans), -inf)

    def _place(self, chunk: Chunk, reply: Reply | None, arrived_ms: float, start_ms: float) -> None:
        if self._cleared:
            self._cleared = False
        elif start_ms > self._end_ms:
            self.breaks.append(len(self.played))
        self._end_ms = end_ms = start_ms + chunk.duration_ms
        self.played.append(Played(chunk, reply, arrived_ms, start_ms, end_ms))
        if speech := chunk.speech:
            self.speech_until_ms = until_ms = start_ms + speech[-1][1]
            if reply is None:
                return
            if end_ms - reply.last_heard_ms < BREAK_MS:
                reply.last_heard_ms = until_ms
            else:
                for from_ms, to_ms in speech:
                    reply.hear(start_ms + from_ms, start_ms + to_ms)
