"""The agent's audio as it reached the page: whose each moment of it is, and when it came."""

from bisect import bisect_right
from dataclasses import dataclass

from gate.call.page import PageCall
from gate.events import Audio
from gate.store.folder import Run
from player.chunks import Chunk, Reply

# The tap's times may be early by this much: a block of the page's audio is made ahead of its time.
_EARLY_MS = 100.0


@dataclass(frozen=True, slots=True)
class Delivery:
    place_ms: float  # in the received audio
    chunk: Chunk
    reply: Reply | None
    at_ms: float  # when it left the shaper


class Deliveries:
    def __init__(self, run: Run, call: PageCall) -> None:
        owners = {id(chunk): reply for chunk, reply in call.page.fed}
        owners |= {id(seen.event): reply for seen, reply in call.dropped_after_clear}
        self._clears_ms = [seen.at_ms for seen, _ in call.clears]
        per_ms = run.audio.rate / 1000 if run.audio else 1.0
        self.all = [
            Delivery(event.offset / per_ms, event, owners.get(id(event)), record.at_ms)
            for record in run.received
            for event in record.events
            if type(event) is Audio
        ]

    def at(self, place_ms: float) -> Delivery:
        return self.all[max(0, bisect_right(self.all, place_ms, key=lambda one: one.place_ms) - 1)]

    def due(self, at_ms: float) -> tuple[float, float]:
        """The stretch of the audio that had come by a time, from the last clear on."""
        clears = bisect_right(self._clears_ms, at_ms)
        cleared_ms = self._arrived_by(self._clears_ms[clears - 1]) if clears else 0.0
        return cleared_ms, self._arrived_by(at_ms + _EARLY_MS)

    def _arrived_by(self, at_ms: float) -> float:
        count = bisect_right(self.all, at_ms, key=lambda one: one.at_ms)
        return self.all[count - 1].place_ms + self.all[count - 1].chunk.duration_ms if count else 0.0

    def speech_between(self, from_ms: float, to_ms: float) -> float:
        """How much speech lies in a stretch of the received audio."""
        first, last = (bisect_right(self.all, at, key=lambda one: one.place_ms) for at in (from_ms, to_ms))
        return sum(
            max(0.0, min(one.place_ms + end, to_ms) - max(one.place_ms + start, from_ms))
            for one in self.all[max(0, first - 1) : last]
            for start, end in one.chunk.speech
        )
