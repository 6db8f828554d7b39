"""Makes packets arrive in clumps, by holding them for the next slot."""

from bisect import bisect_left
from math import inf
from random import Random

from netem.draws import times_ms
from netem.link import HORIZON_MS, SEGMENT_BYTES, Slot


class Slots:
    """Schedules the slots of one `slot` option. Their times depend on the seed alone."""

    def __init__(self, slot: Slot, key: str) -> None:
        self._waits_ms = times_ms(slot.wait, key)
        self.limited = bool(slot.packets or slot.size_bytes)
        self._room = (slot.packets or inf, slot.size_bytes or inf)
        # A call begins somewhere between two slots.
        self._opens_ms = [Random(key + "/phase").random() * next(self._waits_ms)]
        self._rooms = [self._room]  # the packets and bytes that each slot can still take
        self._last_message_ms = -inf

    def packet(self, now_ms: float, due_ms: float, size_bytes: int) -> float:
        """Return when a packet that is ready at `due_ms` leaves. No later one is ready before `now_ms`."""
        opens_ms, rooms = self._opens_ms, self._rooms
        while opens_ms[-1] < now_ms:
            opens_ms[:] = (opens_ms[-1] + next(self._waits_ms),)
            rooms[:] = (self._room,)
        if opens_ms[0] < now_ms:
            past = bisect_left(opens_ms, now_ms)
            del opens_ms[:past], rooms[:past]
        index = bisect_left(opens_ms, due_ms)
        while due_ms < now_ms + HORIZON_MS:
            if index == len(opens_ms):
                opens_ms.append(opens_ms[-1] + next(self._waits_ms))
                rooms.append(self._room)
            packets, room_bytes = rooms[index]
            # As in netem, the packet that crosses the byte limit still goes.
            if opens_ms[index] >= due_ms and packets > 0 and room_bytes > 0:
                if self.limited:
                    rooms[index] = (packets - 1, room_bytes - size_bytes)
                return opens_ms[index]
            index += 1
        return due_ms

    def message(self, now_ms: float, due_ms: float, size_bytes: int) -> float:
        """Return when the last segment of a message leaves. Messages keep their order."""
        if due_ms <= self._last_message_ms:
            due_ms = self._last_message_ms
            if not self.limited:
                return due_ms
        while self.limited and size_bytes > SEGMENT_BYTES:
            due_ms = self.packet(now_ms, due_ms, SEGMENT_BYTES)
            size_bytes -= SEGMENT_BYTES
        self._last_message_ms = self.packet(now_ms, due_ms, size_bytes)
        return self._last_message_ms
