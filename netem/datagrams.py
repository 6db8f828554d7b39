"""Shapes datagrams, such as RTP, which can be lost, doubled and reordered.

The order is netem's: duplication, loss, the queue limit, then reordering or delay and rate, then slots.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import repeat
from math import inf

from netem.draws import events, times_ms
from netem.link import HORIZON_MS, Link
from netem.route import Route
from netem.stalls import Stalls
from netem.traces import CapacityTrace, DelayTrace

_DEFAULT_LIMIT = 1000


def _early(link: Link, key: str) -> Iterator[bool]:
    """Yield, for each packet in turn, whether it skips the link's delay."""
    if link.reorder is None:
        yield from repeat(False)
        return
    chosen = events(link.reorder, key)
    while True:
        yield from repeat(False, link.gap - 1)
        while not next(chosen):
            yield False
        yield True


class Datagrams:
    """Shapes one direction of one flow. Make it with `Profile.datagrams`."""

    def __init__(self, route: Route, seed: int) -> None:
        self._route = route
        numbered = list(enumerate(route.links))
        self._duplicates = [
            events(link.duplicate, route.key(seed, "copy", n)) for n, link in numbered if link.duplicate
        ]
        self._losses = route.losses(seed)
        self._delays = [
            (times_ms(link.delay, route.key(seed, "delay", n)), _early(link, route.key(seed, "reorder", n)))
            for n, link in numbered
            if link.delay
        ]
        self._delay_traces = route.traces(seed, DelayTrace)
        self._capacities = [trace.sender(offset_ms) for trace, offset_ms in route.traces(seed, CapacityTrace)]
        self._slots = route.slots(seed)
        self._stalls = Stalls(route.stalls(seed))
        self._outages = Stalls(route.stalls(seed, dropping_only=True))
        # As in netem, jitter reorders packets unless they queue for a bottleneck.
        self._queues = bool(route.rates or self._capacities or self._delay_traces)
        self._limit = min((link.limit for link in route.links if link.limit), default=_DEFAULT_LIMIT)
        self._held_until_ms: list[float] = []
        self._free_ms = -inf

    def send(self, now_ms: float, size_bytes: int) -> tuple[float, ...]:
        """Return when a datagram sent at `now_ms` arrives: never, once or twice. `now_ms` must not go back."""
        held_until_ms = self._held_until_ms
        while held_until_ms and held_until_ms[0] <= now_ms:
            heappop(held_until_ms)
        self._stalls.forget(now_ms)
        self._outages.forget(now_ms)
        arrivals_ms = []
        for _ in range(2 if self._duplicates and sum(map(next, self._duplicates)) else 1):
            if (self._losses and next(self._losses)) or len(held_until_ms) >= self._limit:
                continue
            at_ms = self._carry(now_ms, size_bytes)
            if at_ms is not None:
                heappush(held_until_ms, at_ms)
                arrivals_ms.append(at_ms)
        return tuple(sorted(arrivals_ms))

    def _carry(self, now_ms: float, size_bytes: int) -> float | None:
        at_ms, overtakes = now_ms, False
        for delays_ms, early in self._delays:
            if next(early):
                overtakes = True
            else:
                at_ms += next(delays_ms)
        for delays, offset_ms in self._delay_traces:
            if delays.drops(at_ms + offset_ms):
                return None
            at_ms += delays.delay_ms(at_ms + offset_ms)
        horizon_ms = now_ms + HORIZON_MS
        if at_ms < horizon_ms and self._outages.upcoming(at_ms)[0] <= at_ms:
            return None
        if self._queues and not overtakes:
            at_ms = max(at_ms, self._free_ms)
            for finish in self._capacities:
                at_ms = finish(at_ms, size_bytes)
            work_ms = size_bytes * self._route.ms_per_byte
            if self._route.framed:
                work_ms = max(rate.packet_ms(size_bytes) for rate in self._route.rates)
            at_ms = self._free_ms = (
                self._stalls.finish(at_ms, work_ms) if at_ms < horizon_ms else at_ms + work_ms
            )
        for slots in self._slots:
            at_ms = slots.packet(now_ms, at_ms, size_bytes)
        return self._stalls.release(at_ms) if at_ms < horizon_ms else at_ms
