"""Plays recorded networks in a loop. A trace is a list of spans in whole milliseconds, each with a value."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, count
from math import inf

from netem.errors import ProfileError
from netem.stalls import Window

PACKET_BYTES = 1500
# A recorded gap counts as a stall from this length on.
STALL_MS = 100
# The value of a span in which everything was lost.
OUTAGE = -1
# Delays on the two sides of an outage that differ by less than this show jitter, and no queue.
_JITTER_MS = 50
# A message that just fills a span must not wait out the gap behind it for a rounding error.
_ROUNDING_BYTES = 1e-3


class _Loop:
    def __init__(self, spans_ms: Sequence[int], values: Sequence[int]) -> None:
        if not spans_ms or len(spans_ms) != len(values) or min(spans_ms) < 1:
            raise ProfileError("needs one value for each span, and spans of at least 1 ms.")
        self.edges_ms = list(accumulate(spans_ms, initial=0.0))
        self.length_ms = self.edges_ms[-1]
        self.gaps: list[Window] = []

    def windows(self, offset_ms: float) -> Iterator[Window]:
        """Yield the gaps on the clock of a call that begins `offset_ms` into the trace."""
        gaps = self.gaps
        if not gaps:
            return
        # A gap can reach from one lap into the next.
        for lap in count(-1):
            shift_ms = lap * self.length_ms - offset_ms % self.length_ms
            for index in range(bisect_right(gaps, -shift_ms, key=lambda gap: gap[1]), len(gaps)):
                yield max(0.0, gaps[index][0] + shift_ms), gaps[index][1] + shift_ms


class CapacityTrace(_Loop):
    """Says how many 1500-byte packets the link could carry in each span. Unused capacity is lost."""

    def __init__(self, spans_ms: Sequence[int], packets: Sequence[int]) -> None:
        super().__init__(spans_ms, packets)
        if min(packets) < 0 or not any(packets):
            raise ProfileError("needs packet counts of 0 or more, and one above 0.")
        self._carried = list(accumulate((number * PACKET_BYTES for number in packets), initial=0.0))
        self._ms_per_byte = [
            ms / (n * PACKET_BYTES) if n else inf for ms, n in zip(spans_ms, packets, strict=True)
        ]
        self.mean_bps = self._carried[-1] * 8000 / self.length_ms
        self.gaps = [
            (self.edges_ms[index], self.edges_ms[index + 1])
            for index, number in enumerate(packets)
            if not number and spans_ms[index] >= STALL_MS
        ]

    def sender(self, offset_ms: float) -> Callable[[float, int], float]:
        """Return a function from when sending begins, and a size, to when it ends.

        Its times are those of a call that begins `offset_ms` into the trace.
        """
        edges_ms, carried, length_ms, paces = self.edges_ms, self._carried, self.length_ms, self._ms_per_byte
        start_ms = end_ms = pace = 0.0  # of the span that was looked up last, in which most messages fit
        span = 0

        def finish(at_ms: float, size_bytes: int) -> float:
            nonlocal start_ms, end_ms, pace, span
            if not start_ms <= at_ms < end_ms:
                within_ms = (at_ms + offset_ms) % length_ms
                span = bisect_right(edges_ms, within_ms) - 1
                start_ms = at_ms - within_ms + edges_ms[span]
                end_ms, pace = at_ms - within_ms + edges_ms[span + 1], paces[span]
            if (done_ms := at_ms + (size_bytes or 1) * pace) <= end_ms:
                return done_ms
            lap_ms = start_ms - edges_ms[span]
            goal = carried[span] + (at_ms - start_ms) / pace + (size_bytes or 1) - _ROUNDING_BYTES
            if goal > carried[-1]:
                laps, goal = divmod(goal, carried[-1])
                lap_ms += laps * length_ms
            span = bisect_left(carried, goal or _ROUNDING_BYTES) - 1
            start_ms, end_ms, pace = lap_ms + edges_ms[span], lap_ms + edges_ms[span + 1], paces[span]
            return min(end_ms, start_ms + (goal + _ROUNDING_BYTES - carried[span]) * pace)

        return finish


class DelayTrace(_Loop):
    """Says how much later than the quickest packet one that was sent in each span arrived."""

    def __init__(self, spans_ms: Sequence[int], delays_ms: Sequence[int]) -> None:
        super().__init__(spans_ms, delays_ms)
        if min(delays_ms) < OUTAGE or max(delays_ms) == OUTAGE:
            raise ProfileError("needs delays of 0 or more, or -1 for an outage, and not only outages.")
        self._outages = [value == OUTAGE for value in delays_ms]
        before_ms, after_ms = _fill_outages(delays_ms), _fill_outages(delays_ms[::-1])[::-1]
        after_ms = [b if abs(a - b) < _JITTER_MS else a for b, a in zip(before_ms, after_ms, strict=True)]
        # A queue on one side of an outage has drained by the other side. Its gap does the holding.
        self._delays_ms = list(map(min, before_ms, after_ms))
        # When the last of each span has arrived. An outage lasts until the first packet after it arrives.
        finals_ms = list(map(float.__add__, self.edges_ms[1:], after_ms))
        latest_ms = max(finals_ms) - self.length_ms  # what the lap before leaves behind
        for index, final_ms in enumerate(finals_ms):
            if self._outages[index]:
                # Losses behind a full queue belong to the stall that filled it, which is already counted.
                if final_ms - latest_ms >= min(STALL_MS, spans_ms[index] / 2):
                    self.gaps.append((latest_ms, final_ms))
            elif (first_ms := self.edges_ms[index] + delays_ms[index]) - latest_ms >= STALL_MS:
                self.gaps.append((latest_ms, first_ms))
            latest_ms = max(latest_ms, final_ms)

    def delay_ms(self, at_ms: float) -> float:
        """Return the extra delay of what is sent at `at_ms`, on the trace's clock."""
        return self._delays_ms[bisect_right(self.edges_ms, at_ms % self.length_ms) - 1]

    def drops(self, at_ms: float) -> bool:
        """Return whether a datagram that is sent at `at_ms`, on the trace's clock, is lost in an outage."""
        return self._outages[bisect_right(self.edges_ms, at_ms % self.length_ms) - 1]


def _fill_outages(delays_ms: Sequence[int]) -> list[int]:
    """Give each outage the last delay before it. The trace loops, so the first may take it from the end."""
    last_ms = next(value for value in reversed(delays_ms) if value != OUTAGE)
    return [last_ms := last_ms if value == OUTAGE else value for value in delays_ms]


Trace = CapacityTrace | DelayTrace
