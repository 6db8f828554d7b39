"""`--baseline`: hold each call's voice-to-voice against an earlier run's."""

import contextlib
from pathlib import Path
from statistics import median

from gate.config.plan import Plan
from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.model.result import typical_wait_ms
from gate.model.settings import Baseline
from gate.store.folder import TIMELINE, find_runs, open_run
from player.rules import parse_duration_ms


def with_baseline(plans: list[Plan], where: Path, tolerance: str) -> list[Plan]:
    """`where` is one run, for every call, or a folder of runs, matched by scenario and profile."""
    single = not where.is_dir() or (where / TIMELINE).exists()
    results = []
    for folder in [where] if single else find_runs(where):
        with contextlib.closing(open_run(folder)) as run:
            results.append(Judgement(run).result)
    changed = []
    for plan in plans:
        key = (plan.settings.scenario, plan.settings.profile)
        alike = [r for r in results if single or ((r.scenario, r.profile) == key and not r.replay_of)]
        waits_ms = [
            ms for r in alike if r.verdict != "inconclusive" and (ms := typical_wait_ms(r)) is not None
        ]
        if not waits_ms:
            raise InputError(f"--baseline: {where} has no judged voice-to-voice for {key[0]} over {key[1]}")
        typical_ms = median(waits_ms)
        try:
            share = tolerance.strip().endswith("%")
            tolerance_ms = (
                typical_ms * float(tolerance.strip()[:-1]) / 100 if share else parse_duration_ms(tolerance)
            )
            if not 0 <= tolerance_ms < 1e7:
                raise ValueError
        except ValueError:
            raise InputError(
                f"--tolerance: {tolerance!r} must be a duration or a share, such as 200ms or 15%"
            ) from None
        changed.append(plan.changed(baseline=Baseline(where.name, typical_ms, tolerance_ms)))
    return changed
