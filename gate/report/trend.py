"""Latency and pass rate from one release to the next, for the index."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import median

from gate.model.result import Result, typical_wait_ms
from gate.report.takes import network_of, release_of, row_names

_MOST_RELEASES = 30
_AXIS_STEP_MS = 500


@dataclass(frozen=True)
class Point:
    """The judged takes of one release."""

    release: str
    started: str  # of the first take
    passed: int
    takes: int
    waits_ms: list[float]  # each take's median voice-to-voice

    @property
    def wait_ms(self) -> float | None:
        """The median over the takes."""
        return median(self.waits_ms) if self.waits_ms else None


@dataclass(frozen=True)
class Trend:
    """One scenario over one profile, with its releases in the order in which they were first called."""

    scenario: str
    setup: str
    profile: str
    points: list[Point]

    @property
    def top_ms(self) -> int:
        """The top of the chart's latency axis."""
        longest_ms = max((wait_ms for point in self.points for wait_ms in point.waits_ms), default=0)
        return _AXIS_STEP_MS * max(1, ceil(longest_ms / _AXIS_STEP_MS))


def trends(results: Sequence[Result]) -> list[Trend]:
    """Return a trend for each scenario and profile that was called live on two releases or more."""
    live = [r for r in results if r.verdict != "inconclusive" and release_of(r) and not r.replay_of]
    live.sort(key=lambda result: result.started)
    series: dict[tuple[str, str, str], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result, row in zip(live, row_names(live, by_release=False), strict=True):
        series[*row, network_of(result)][release_of(result)].append(result)
    return [
        Trend(*key, [_point(*release) for release in releases.items()][-_MOST_RELEASES:])
        for key, releases in sorted(series.items())
        if len(releases) > 1
    ]


def _point(release: str, takes: list[Result]) -> Point:
    waits_ms = [wait_ms for take in takes if (wait_ms := typical_wait_ms(take)) is not None]
    return Point(release, takes[0].started, sum(take.passed for take in takes), len(takes), waits_ms)
