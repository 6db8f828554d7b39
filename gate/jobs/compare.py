"""Holds a release against an earlier one: `playgate compare` for saved runs, `--baseline` for new calls."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from gate.config.plan import Plan
from gate.model.errors import InputError
from gate.model.result import Result, typical_wait_ms
from gate.model.settings import Baseline
from gate.report.comparison import LEAST_TAKES, Comparison, compare
from gate.report.measures import Tolerance
from gate.report.rebuild import holds_runs, judge_all
from player.rules import parse_duration_ms


def compare_runs(before: str, after: str, tolerance: str) -> Comparison:
    """Judge the runs of both releases again, changing no file, and compare them."""
    allowed = _tolerance(tolerance)
    (old, old_unread), (new, new_unread) = _results(before), _results(after)
    # As in `compare recordings recordings/new`: a run belongs to the inner folder alone.
    old, new = _without(old, new), _without(new, old)
    lacking = [f"A run could not be opened: {message}" for message in old_unread + new_unread]
    return compare(old, new, allowed, lacking)


class BaselineRuns:
    """The runs that `--baseline` names: one run for all calls, or a folder matched by scenario and profile."""

    def __init__(self, where: Path, tolerance: str) -> None:
        self._where, self._allowed = where, _tolerance(tolerance)
        self._results, unread = _results(str(where))
        if unread:
            raise InputError(f"--baseline: {unread[0]}")

    def apply(self, plan: Plan) -> Plan:
        """Give a call the median voice-to-voice that it is held to. That much can be judged from one take."""
        where, key = self._where, (plan.settings.scenario, plan.settings.profile)
        alike = self._takes_of({key}) if holds_runs(str(where)) else self._results
        takes = [result for result in alike if result.verdict != "inconclusive"]
        if not (waits_ms := [ms for take in takes if (ms := typical_wait_ms(take)) is not None]):
            raise InputError(f"--baseline: {where} has no judged voice-to-voice for {key[0]} over {key[1]}")
        typical_ms = median(waits_ms)
        return plan.changed(baseline=Baseline(where.name, typical_ms, self._allowed.of(typical_ms)))

    def compare(self, results: Sequence[Result]) -> Comparison | None:
        """Compare the new calls as `playgate compare` would. It is None if there are too few takes for that."""
        before = self._takes_of({(result.scenario, result.profile) for result in results})
        comparison = compare(before, results, self._allowed) if before else None
        groups = comparison.groups if comparison else []
        return comparison if any(min(g.before_takes, g.after_takes) >= LEAST_TAKES for g in groups) else None

    def _takes_of(self, keys: set[tuple[str, str]]) -> list[Result]:
        return [r for r in self._results if (r.scenario, r.profile) in keys and not r.replay_of]


def _results(argument: str) -> tuple[list[Result], list[str]]:
    """Return the results of the runs that open, and what is wrong with each of the others."""
    entries = list(judge_all([argument], rebuild=False))
    unread = [entry.result.summary for entry in entries if entry.damaged]
    if len(unread) == len(entries):
        raise InputError(unread[0])
    return [entry.result for entry in entries if not entry.damaged], unread


def _without(outer: list[Result], inner: list[Result]) -> list[Result]:
    places = {Path(result.run_dir).resolve() for result in inner}
    return [result for result in outer if Path(result.run_dir).resolve() not in places] or outer


def _tolerance(text: str) -> Tolerance:
    try:
        share = text.strip().endswith("%")
        value = float(text.strip()[:-1]) if share else parse_duration_ms(text)
        if not 0 <= value < 1e7:
            raise ValueError
    except ValueError:
        raise InputError(
            f"--tolerance: {text!r} must be a duration or a share, such as 200ms or 15%"
        ) from None
    return Tolerance(share=value / 100) if share else Tolerance(value)
