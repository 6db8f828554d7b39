"""Stretches of time, in lists that are in order and do not overlap."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Stretch(NamedTuple):
    """From one moment of a call to a later one."""

    start_ms: float
    end_ms: float

    @property
    def length_ms(self) -> float:
        """How long it lasts."""
        return self.end_ms - self.start_ms


def joined(stretches: Iterable[Stretch], gap_ms: float) -> list[Stretch]:
    """Join the stretches that are less than `gap_ms` apart."""
    result: list[Stretch] = []
    for stretch in sorted(stretches):
        if result and stretch.start_ms - result[-1].end_ms < gap_ms:
            result[-1] = Stretch(result[-1].start_ms, max(result[-1].end_ms, stretch.end_ms))
        else:
            result.append(stretch)
    return result


def touching(stretches: Sequence[Stretch], start_ms: float, end_ms: float) -> Sequence[Stretch]:
    """Return those that lie at least in part between two moments."""
    first = bisect_right(stretches, start_ms, key=lambda stretch: stretch.end_ms)
    return stretches[first : bisect_left(stretches, end_ms, key=lambda stretch: stretch.start_ms)]


def overlap_ms(stretch: Stretch, others: Sequence[Stretch]) -> float:
    """Return how much of a stretch the others cover."""
    return sum(
        min(stretch.end_ms, other.end_ms) - max(stretch.start_ms, other.start_ms)
        for other in touching(others, *stretch)
    )
