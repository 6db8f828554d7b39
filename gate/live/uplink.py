"""The shaped way from the caller to the agent, and a record of what it did to each line."""

from heapq import heappop, heappush
from itertools import count
from math import inf

from gate.model.records import LineDelivered
from gate.model.turns import Turn
from gate.model.wire import ENDPOINT_MS, FRAME_MS, Message, Packet, wire_bytes
from netem import Profile


class Uplink:
    """Holds the caller's messages for as long as the profile says."""

    def __init__(self, profile: Profile, seed: int) -> None:
        self._stream = profile.stream("up", seed)
        self._datagrams = profile.datagrams("up", seed)
        self._in_flight: list[tuple[float, int, Message | Packet]] = []
        self._order = count()
        self._frame_arrived_ms = 0.0
        self._hold_ms = 0.0
        self._reported = 0

    @property
    def wake_ms(self) -> float:
        """When the next message is due to leave."""
        return self._in_flight[0][0] if self._in_flight else inf

    def send(self, now_ms: float, message: Message | Packet) -> float | None:
        """Queue a message. Return when it will reach the agent, or None if it is lost."""
        size = wire_bytes(message)
        packet = isinstance(message, Packet)
        times = self._datagrams.send(now_ms, size) if packet else (self._stream.send(now_ms, size),)
        for at_ms in times:
            heappush(self._in_flight, (at_ms, next(self._order), message))
        return min(times, default=None)

    def send_frame(
        self, now_ms: float, messages: list[Message] | list[Packet], end_ms: float, turn: Turn
    ) -> LineDelivered | None:
        """Send the microphone's frame that ends at `end_ms`. Returns a record once a line is through."""
        times = [at_ms for message in messages if (at_ms := self.send(now_ms, message)) is not None]
        if not times:
            return None
        # Counted from when the frame was due, so that the gate's own stalls are not laid on the network.
        lag_ms = max(times) - now_ms
        hole_ms = end_ms + lag_ms - self._frame_arrived_ms - FRAME_MS
        self._frame_arrived_ms = max(self._frame_arrived_ms, end_ms + lag_ms)
        if turn.number == self._reported or end_ms <= turn.voiced_from_ms:
            return None
        if end_ms - hole_ms <= turn.voiced_to_ms + FRAME_MS or end_ms <= turn.voiced_to_ms + FRAME_MS:
            self._hold_ms = max(self._hold_ms, hole_ms)
        if end_ms < turn.voiced_to_ms + ENDPOINT_MS:
            return None
        size = sum(map(wire_bytes, messages))
        record = LineDelivered(now_ms, turn.number, round(lag_ms, 3), round(self._hold_ms, 3), size)
        self._reported, self._hold_ms = turn.number, 0.0
        return record

    def due(self, now_ms: float) -> list[Message | Packet]:
        """Take the messages that are due to leave by now."""
        due = []
        while self._in_flight and self._in_flight[0][0] <= now_ms:
            due.append(heappop(self._in_flight)[2])
        return due
