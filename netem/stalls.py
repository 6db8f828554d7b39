"""Schedules the times at which a link delivers nothing. They depend on the seed, never on the traffic."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from heapq import merge
from math import inf, log
from random import Random

from netem.link import HORIZON_MS, Stall

Window = tuple[float, float]  # start_ms, end_ms; delivery at either edge is allowed


def windows(stall: Stall, key: str) -> Iterator[Window]:
    """Yield the start and end of each stall that one `stall` or `outage` option causes."""
    draw = Random(key).random
    every_ms = stall.every_ms or inf
    mean_clear_ms = every_ms - (stall.min_ms + stall.max_ms) / 2

    def clear_ms() -> float:
        # Rounding hides the last digit, in which maths libraries differ.
        return round(-mean_clear_ms * log(1 - draw()), 3)

    start_ms = stall.at_ms
    if start_ms is None:
        start_ms = clear_ms() if stall.random else draw() * every_ms
    while start_ms < inf:
        end_ms = start_ms + stall.min_ms + draw() * (stall.max_ms - stall.min_ms)
        yield start_ms, end_ms
        start_ms = end_ms + clear_ms() if stall.random else start_ms + every_ms


def union(schedules: Iterable[Iterator[Window]]) -> Iterator[Window]:
    """Merge schedules into one, in which overlapping windows are joined."""
    start_ms = end_ms = 0.0
    for next_start_ms, next_end_ms in merge(*schedules):
        # Schedules can cover all time between them, so a joined window has to end somewhere.
        if next_start_ms >= end_ms or end_ms - start_ms > HORIZON_MS:
            if end_ms > start_ms:
                yield start_ms, end_ms
            start_ms = max(next_start_ms, end_ms)
        end_ms = max(end_ms, next_end_ms)
    if end_ms > start_ms:
        yield start_ms, end_ms


class Stalls:
    """Looks times up in a schedule, in any order, and keeps only the part that can still be asked for."""

    def __init__(self, schedule: Iterator[Window]) -> None:
        self._schedule = schedule
        self._windows: list[Window] = []
        self._ends_ms: list[float] = []

    def forget(self, before_ms: float) -> None:
        """Promise that no earlier time will be looked up."""
        if self._ends_ms and self._ends_ms[0] <= before_ms:
            past = bisect_right(self._ends_ms, before_ms)
            del self._windows[:past], self._ends_ms[:past]

    def upcoming(self, at_ms: float) -> Window:
        """Return the window that holds `at_ms`, or else the next one."""
        ends_ms = self._ends_ms
        while not ends_ms or ends_ms[-1] <= at_ms:
            self._windows.append(window := next(self._schedule, (inf, inf)))
            ends_ms.append(window[1])
        return self._windows[bisect_right(ends_ms, at_ms)]

    def release(self, at_ms: float) -> float:
        """Return the first moment from `at_ms` on at which the link delivers."""
        start_ms, end_ms = self.upcoming(at_ms)
        return end_ms if start_ms < at_ms else at_ms

    def finish(self, at_ms: float, work_ms: float) -> float:
        """Return when sending that begins at `at_ms` ends, if it takes `work_ms` and pauses for stalls."""
        horizon_ms = at_ms + HORIZON_MS
        while at_ms < horizon_ms:
            start_ms, end_ms = self.upcoming(at_ms)
            if at_ms + work_ms <= start_ms:
                break
            work_ms -= max(0.0, start_ms - at_ms)
            at_ms = end_ms
            if not work_ms:
                break
        return at_ms + work_ms
