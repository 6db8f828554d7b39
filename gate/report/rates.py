"""Rates over many calls, with how far they can be trusted."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt

from gate.model.result import Result, typical_wait_ms
from gate.model.wording import counted, span
from gate.report.takes import distinct, network_of, row_names

_Z = 1.96


def interval(hits: int, total: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate, which stays honest at 0 and 1 and for few trials."""
    middle = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return round(max(0.0, middle - half), 6), round(min(1.0, middle + half), 6)


def tally_lines(results: Sequence[Result], planned: int) -> list[str]:
    """Return the closing lines of a batch: one for each set of like takes, and then the totals."""
    groups: dict[str, list[Result]] = {}
    once = distinct(results)
    for result, (scenario, setup) in zip(once, row_names(once), strict=True):
        name = scenario if result.protocol == "recording" else f"{scenario} over {network_of(result)}"
        groups.setdefault(name + (f" ({setup})" if setup else ""), []).append(result)
    lines = [""]
    for name, takes in groups.items():
        lines.append(f"{name}: {takes[0].verdict if len(takes) == 1 else _spread(takes)}")
    verdicts = Counter(result.verdict for result in results)
    total = f"{counted(planned, 'call')}: " + ", ".join(
        f"{verdicts[v]} {v}" for v in ("pass", "fail", "inconclusive")
    )
    return [*lines, total + (f", {planned - len(results)} not placed" if planned > len(results) else "")]


def _spread(takes: list[Result]) -> str:
    judged = [take for take in takes if take.verdict != "inconclusive"]
    if not judged:
        return f"all {len(takes)} takes were inconclusive"
    passed = sum(take.passed for take in judged)
    low, high = interval(passed, len(judged))
    text = f"{passed} of {len(judged)} takes passed, pass rate {passed / len(judged):.0%}"
    text += f" (95% interval {low:.0%} to {high:.0%})"
    if waits_ms := [wait_ms for take in judged if (wait_ms := typical_wait_ms(take)) is not None]:
        text += f"; voice-to-voice {span(min(waits_ms))} to {span(max(waits_ms))}"
    return text + (f"; {len(takes) - len(judged)} more inconclusive" if len(judged) < len(takes) else "")
