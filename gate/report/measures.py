"""What is compared between two releases: a value from each take, and how large a change of it matters."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Literal

from gate.model.result import Result, TurnResult

Unit = Literal["ms", "dB", "share"]
Statistic = Literal["median", "p95", "rate"]
# A line is known by its text, so that one added to a scenario does not put the rest out of step.
LineKey = tuple[str, int]


@dataclass(frozen=True)
class Tolerance:
    """The change that is allowed: `amount`, or `share` of the earlier value if that is more."""

    amount: float = 0.0
    share: float = 0.0

    def of(self, before: float) -> float:
        """Return the change that is allowed from this value."""
        return max(self.amount, self.share * abs(before))


@dataclass(frozen=True)
class Quantity:
    """Something that each take has a value of."""

    title: str
    unit: Unit
    worse: Literal[-1, 1]  # the sign of a change for the worse
    tolerance: Tolerance | None = None  # None for a latency, whose tolerance the user gives
    statistics: tuple[Statistic, ...] = ("median",)
    main: bool = False  # it sums up the whole call, and gets most of the chance of a false alarm


_RATE_TOLERANCE = Tolerance(0.05)
OF_A_CALL = {
    "pass_rate": Quantity("pass rate", "share", -1, _RATE_TOLERANCE, ("rate",), main=True),
    "voice_to_voice_ms": Quantity("voice-to-voice", "ms", 1, main=True),
    "agent_ms": Quantity("agent's share of it", "ms", 1, main=True),
    "underrun_ms": Quantity("time in underruns", "ms", 1, Tolerance(100, 0.25)),
    "margin_ms": Quantity("buffer margin", "ms", -1, Tolerance(40, 0.25)),
}
OF_A_LINE = {
    "voice_to_voice_ms": Quantity("voice-to-voice", "ms", 1, statistics=("median", "p95")),
    "answer_ms": Quantity("answer", "ms", 1, statistics=("median", "p95")),
    "stop_ms": Quantity("stop", "ms", 1, statistics=("median", "p95")),
    "speech_ms": Quantity("reply length", "ms", -1, Tolerance(400, 0.1)),
    "level_db": Quantity("reply level", "dB", -1, Tolerance(3)),
}


@dataclass
class Samples:
    """One quantity's values in the takes of each release. A take with no value is left out."""

    key: str
    quantity: Quantity
    line: int | None = None
    before: list[float] = field(default_factory=list)
    after: list[float] = field(default_factory=list)


def samples_of(before: Sequence[Result], after: Sequence[Result], *, by_line: bool) -> Iterator[Samples]:
    """Yield all that can be compared between two sets of takes, the whole call first."""
    old, new = ([_values(result) for result in takes] for takes in (before, after))
    for key, quantity in OF_A_CALL.items():
        yield Samples(key, quantity, None, *(_present([v[key] for v in side]) for side in (old, new)))
    old_kinds, new_kinds = ([_kinds(result) for result in takes] for takes in (before, after))
    for kind in sorted(set().union(*old_kinds, *new_kinds)):
        quantity = Quantity(f"calls with {kind}", "share", 1, _RATE_TOLERANCE, ("rate",))
        found = ([float(kind in kinds) for kinds in side] for side in (old_kinds, new_kinds))
        yield Samples(f"findings.{kind}", quantity, None, *found)
    if not by_line:
        return
    old_lines, new_lines = turns_by_line(before), turns_by_line(after)
    for line, turns in new_lines.items():
        sides = (old_lines.get(line, []), turns)
        with_tool = any(turn.answer_ms != turn.voice_to_voice_ms for side in sides for turn in side)
        for key, quantity in OF_A_LINE.items():
            if sides[0] and (with_tool or key != "answer_ms"):
                yield Samples(key, quantity, turns[0].line, *(_line_values(side, key) for side in sides))


def _line_keys(texts: Sequence[str]) -> Iterator[LineKey]:
    """Yield each line's text, and how often that text has come so far."""
    seen = Counter[str]()
    for text in texts:
        seen[text] += 1
        yield text, seen[text]


def turns_by_line(takes: Sequence[Result]) -> dict[LineKey, list[TurnResult]]:
    """Gather each line's turn from every take."""
    lines: dict[LineKey, list[TurnResult]] = {}
    for take in takes:
        for key, turn in zip(_line_keys([turn.text for turn in take.turns]), take.turns, strict=True):
            lines.setdefault(key, []).append(turn)
    return lines


def _line_values(turns: Sequence[TurnResult], key: str) -> list[float]:
    """Return a quantity of `OF_A_LINE` from each turn that has it."""
    return _present([getattr(turn, key) for turn in turns])


def _values(result: Result) -> dict[str, float | None]:
    def over_lines(key: str, average: Callable[[list[float]], float]) -> float | None:
        return average(values) if (values := _line_values(result.turns, key)) else None

    return {
        "pass_rate": float(result.passed),
        "voice_to_voice_ms": over_lines("voice_to_voice_ms", median),
        # The network's stalls are not in it, so it shows a slower agent on any profile.
        "agent_ms": over_lines("agent_ms", fmean),
        "underrun_ms": result.counters.underrun_ms,
        "margin_ms": result.counters.margin_ms,
    }


def _kinds(result: Result) -> set[str]:
    return {finding.kind for finding in result.findings if finding.blame != "rig"}


def _present(values: Sequence[float | None]) -> list[float]:
    return [value for value in values if value is not None]
