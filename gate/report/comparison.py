"""Sets the results of two releases side by side, and says whether the later one is worse.

A measure is worse when it has changed by more than its tolerance and its interval leaves out zero. A
comparison has dozens of measures, so they share one chance of a false alarm (Bonferroni's correction).
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from gate.model.errors import InputError
from gate.model.result import Result, Verdict
from gate.model.wording import counted
from gate.report.intervals import Interval, median_interval, p95_interval, rate_interval
from gate.report.measures import Samples, Statistic, Tolerance, Unit, samples_of, turns_by_line
from gate.report.takes import distinct, network_of, release_of

# The chances of a false alarm that the main measures share, and that all the others share.
MAIN_ALPHA, OTHER_ALPHA = 0.012, 0.006
LEAST_TAKES, ADVISED_TAKES = 3, 10
LEAST_NOISE = {"ms": 10.0, "dB": 0.2}
_SUSPECT_ALPHA = 0.05


class Measure(Struct, frozen=True, kw_only=True):
    """One figure of both releases. `low` and `high` bound `after - before`, or are None with too few takes."""

    name: str
    before: float
    after: float
    low: float | None
    high: float | None
    worse: bool
    unsure: bool  # it moved past its tolerance, and more takes are needed to tell that from noise
    tolerance: float
    unit: Unit
    title: str
    line: int | None
    scenario: str
    profile: str


class Group(Struct, frozen=True):
    """A scenario over a profile, and how many judged takes each release has of it."""

    scenario: str
    profile: str
    before_takes: int
    after_takes: int

    @property
    def name(self) -> str:
        """The scenario and the profile, in words."""
        return _name(self.scenario, self.profile)


class Comparison(Struct, frozen=True, kw_only=True):
    """The verdict on two releases, as `playgate compare --json` prints it."""

    verdict: Verdict
    summary: str
    before: str  # the release's label or build
    after: str
    groups: list[Group]
    measures: list[Measure]
    notes: list[str]


def compare(
    before: Sequence[Result], after: Sequence[Result], tolerance: Tolerance, lacking: Sequence[str] = ()
) -> Comparison:
    """Compare the takes of two releases. `tolerance` is for latencies; `lacking` says what could not be read."""
    old, new = _grouped(before, after)
    notes = [*_mixtures("BEFORE", before), *_mixtures("AFTER", after)]
    if len(old) == len(new) == 1 and old.keys() != new.keys():
        notes.append(f"{_name(*next(iter(old)))} is compared with {_name(*next(iter(new)))}.")
        old = dict(zip(new, old.values(), strict=True))
    if not old.keys() & new.keys():
        raise InputError(
            f"BEFORE and AFTER have no scenario and profile in common: one has {_name(*next(iter(old)))}, "
            f"the other {_name(*next(iter(new)))}. Run the same scenarios on both releases"
        )
    doubts = list(lacking)
    doubts += [f"AFTER has no take of {_name(*key)}." for key in old if key not in new]
    notes += [f"{_name(*key)} is new in AFTER, and was not compared." for key in new if key not in old]

    groups, sampled = [], []
    for key in sorted(old.keys() & new.keys()):
        sides = [[take for take in side[key] if take.verdict != "inconclusive"] for side in (old, new)]
        groups.append(group := Group(*key, len(sides[0]), len(sides[1])))
        if left_out := len(old[key]) + len(new[key]) - sum(map(len, sides)):
            notes.append(f"{_name(*key)}: left out {counted(left_out, 'inconclusive take')}.")
        if min(map(len, sides)) < LEAST_TAKES:
            doubts.append(
                f"Too few takes to tell: {_name(*key)} has {group.before_takes} before and {group.after_takes} "
                f"after. It needs {LEAST_TAKES} a side, and {ADVISED_TAKES} are advised (--takes)."
            )
        if not all(sides):
            continue
        by_line = sides[1][0].protocol != "recording"
        notes += [f"{_name(*key)}: {change}." for change in _changes(*sides) if by_line]
        for samples in samples_of(*sides, by_line=by_line):
            if samples.before and samples.after:
                sampled.append((group, samples))
            elif (
                samples.before and samples.key != "margin_ms"
            ):  # a reply that comes all at once has no margin
                what = _titled(samples.line, samples.quantity.title)
                doubts.append(f"{_name(*key)}: {what} could not be measured in AFTER.")

    shares = Counter(s.quantity.main for _, s in sampled for _ in s.quantity.statistics)
    alphas = {main: (MAIN_ALPHA if main else OTHER_ALPHA) / count for main, count in shares.items()}
    measures = [
        _measure(group, samples, statistic, alphas[samples.quantity.main], tolerance)
        for group, samples in sampled
        for statistic in samples.quantity.statistics
    ]
    if unsure := [measure for measure in measures if measure.unsure]:
        doubts.append(f"Too few takes to tell whether this is noise: {_worst(unsure)}. Place more (--takes).")
    verdict: Verdict
    if worse := [measure for measure in measures if measure.worse]:
        verdict, summary = "fail", f"AFTER is worse: {_worst(worse)}."
    elif doubts:
        verdict, summary = "inconclusive", doubts.pop(0)
    else:
        verdict = "pass"
        summary = f"None of {len(measures)} measures is worse by more than both its noise and its tolerance."
    return Comparison(
        verdict=verdict,
        summary=summary,
        before=", ".join(_releases(before)),
        after=", ".join(_releases(after)),
        groups=groups,
        measures=measures,
        notes=doubts + notes,
    )


def _measure(
    group: Group, samples: Samples, statistic: Statistic, alpha: float, latency: Tolerance
) -> Measure:
    quantity, values = samples.quantity, (samples.before, samples.after)
    percentile = 95 if statistic == "p95" else 50
    before, after = (
        float(np.mean(v) if statistic == "rate" else np.percentile(v, percentile)) for v in values
    )
    allowed = (quantity.tolerance or latency).of(before)

    def interval(alpha: float) -> Interval | None:
        if statistic == "rate":
            return rate_interval(*values, alpha)
        estimate = p95_interval if statistic == "p95" else median_interval
        return estimate(*values, alpha, LEAST_NOISE[quantity.unit]) if sum(map(len, values)) > 2 else None

    def beyond_noise(ends: Interval | None) -> bool:
        return ends is not None and all(end * quantity.worse > 0 for end in ends)

    ends = interval(alpha)
    moved = (after - before) * quantity.worse > allowed + 1e-9
    worse = moved and beyond_noise(ends)
    # Among dozens of measures some always move by chance. With the advised takes, only a main one is a doubt.
    few = min(group.before_takes, group.after_takes) < ADVISED_TAKES and statistic != "p95"
    unsure = moved and not worse and (few or (quantity.main and beyond_noise(interval(_SUSPECT_ALPHA))))
    suffix = " p95" if statistic == "p95" else ""
    low, high = (round(end, 3) + 0.0 for end in ends) if ends else (None, None)
    return Measure(
        name=_titled(samples.line, samples.key + suffix),
        before=round(before, 3),
        after=round(after, 3),
        low=low,
        high=high,
        worse=worse,
        unsure=unsure,
        tolerance=round(allowed, 3),
        unit=quantity.unit,
        title=_titled(samples.line, quantity.title + suffix),
        line=samples.line,
        scenario=group.scenario,
        profile=group.profile,
    )


def _grouped(*sides: Sequence[Result]) -> list[dict[tuple[str, str], list[Result]]]:
    """Sort takes by scenario and profile, and by player where a release was tried with several."""
    players = Counter(
        (side, *key[:2])
        for side, takes in enumerate(sides)
        for key in {(take.scenario, network_of(take), take.player) for take in takes}
    )
    mixed = {key[1:] for key, count in players.items() if count > 1}
    grouped: list[dict[tuple[str, str], list[Result]]] = [{} for _ in sides]
    for groups, takes in zip(grouped, sides, strict=True):
        for take in distinct(takes):
            key = (take.scenario, network_of(take))
            if take.protocol == "recording":
                key = ("recordings", "")
            elif key in mixed:
                key = (key[0], f"{key[1]}, player {take.player}")
            groups.setdefault(key, []).append(take)
    return grouped


def _changes(before: list[Result], after: list[Result]) -> Iterator[str]:
    """Yield what differs besides the release, and so may be the cause of a change."""
    for name in ("player", "protocol", "parallel"):
        old, new = (", ".join(sorted({str(getattr(t, name)) for t in takes})) for takes in (before, after))
        if old != new:
            yield f"{name} was {old} and is now {new}"
    if changed := turns_by_line(before).keys() ^ turns_by_line(after).keys():
        yield f"left out {counted(len(changed), 'line')} that only one release has"


def _releases(takes: Sequence[Result]) -> list[str]:
    return sorted({release_of(take) for take in takes} - {""})


def _mixtures(side: str, takes: Sequence[Result]) -> Iterator[str]:
    if len(releases := _releases(takes)) > 1:
        yield f"{side} mixes {len(releases)} releases, which can hide a change. Give each a folder (--out)."


def _name(scenario: str, profile: str) -> str:
    return f"{scenario} over {profile}" if profile else scenario


def _titled(line: int | None, title: str) -> str:
    return title if line is None else f"line {line} {title}"


def _worst(measures: list[Measure]) -> str:
    """Put in words the pass rate if it is among them, else the one that moved most against its tolerance."""
    first = max(
        measures,
        key=lambda m: (
            m.name == "pass_rate",
            "p95" not in m.name,
            abs(m.after - m.before) / (m.tolerance or 1),
        ),
    )
    change = f"from {figure(first.before, first.unit)} to {figure(first.after, first.unit)}"
    more = f" (and {counted(len(measures) - 1, 'more measure')})" if measures[1:] else ""
    return f"{first.title} went {change} in {_name(first.scenario, first.profile)}{more}"


def figure(value: float, unit: Unit, sign: str = "") -> str:
    """Put a measure's value in words. `sign` is "+" for a difference."""
    if unit == "ms":
        return f"{value:{sign}z.0f} ms" if abs(value) < 999.5 else f"{value / 1000:{sign}.2f} s"
    return f"{value:{sign}z.1f} dB" if unit == "dB" else f"{value:{sign}z.0%}"
