"""Finds how many calls at once an agent holds, and tells its limit from that of the test machine."""

import contextlib
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import psutil

from gate.config.plan import Plan
from gate.jobs.call_pool import CallPool
from gate.jobs.progress import Progress
from gate.live.shutdown import Interrupt
from gate.model.capacity import Capacity, Step
from gate.model.result import Result
from gate.model.wording import counted
from gate.protocols.credentials import is_loopback
from gate.store.run import open_run

# Calls start over this share of one call's length, so that all are under way together for most of it.
_STAGGER_SHARE, _LONGEST_STAGGER_S, _FIRST_STAGGER_S = 0.25, 10.0, 2.0
# Above this use of all its cores, the machine starves an agent that runs on it.
_SATURATED_PERCENT = 90.0
_T = TypeVar("_T")


@dataclass(frozen=True)
class Timetable:
    """How machines that cannot talk to one another keep in step: each places its share at agreed times."""

    index: int  # of this machine, from 1
    count: int
    start_at_s: float  # on the clock of `time.time`
    step_s: float


def next_calls(holds: int, breaks: int | None, most: int, timetable: Timetable | None) -> int | None:
    """Choose how many calls to try next: twice as many until a step breaks, and then halfway between."""
    if breaks is None:
        return min(most, max(2 * holds, timetable.count if timetable else 1)) if holds < most else None
    # Other machines do not learn that this one's step broke, so they cannot search together.
    return (holds + breaks) // 2 if breaks - holds > 1 and not timetable else None


def most_calls(most: int, timetable: Timetable | None, holds: int = 0, breaks: int | None = None) -> int:
    """Work out how many calls the search places at most, before any step is repeated."""
    if (calls := next_calls(holds, breaks, most, timetable)) is None:
        return 0
    if_it_holds = most_calls(most, timetable, calls, breaks)
    # Once a step has broken, the search is longest when every later one holds.
    return _share(calls, timetable) + max(
        if_it_holds, 0 if breaks else most_calls(most, timetable, holds, calls)
    )


def _share(calls: int, timetable: Timetable | None) -> int:
    return len(range(timetable.index - 1, calls, timetable.count)) if timetable else calls


def search(most: int, timetable: Timetable | None, try_step: Callable[[int], Step | None]) -> Capacity:
    """Run steps until the limit is found. `try_step` returns None once the gate is interrupted."""
    steps: list[Step] = []
    holds, broken, repeated = 0, None, bool(timetable)
    while calls := next_calls(holds, broken.calls if broken else None, most, timetable):
        if (step := try_step(calls)) is None:
            return Capacity.of(holds, "rig", "the search was interrupted", steps)
        steps.append(step)
        if step.limited_by is None:
            holds = calls
        elif step.limited_by == "rig" and not repeated:
            repeated = True  # one stall of the machine is no limit
        else:
            broken = step
    if broken and broken.limited_by:
        return Capacity.of(
            holds, broken.limited_by, f"at {counted(broken.calls, 'call')}, {broken.why}", steps
        )
    return Capacity.of(holds, "max", "", steps)


def judge_step(calls: int, results: list[Result], cpu_percent: float, *, local_agent: bool) -> Step:
    """Say whether a step held, and if not, whose limit it met."""
    lost = [result for result in results if result.verdict == "inconclusive" and _we_broke_it_off(result)]
    broken = [result for result in results if not (result.passed or result.spoiled or result in lost)]
    broken.sort(key=lambda result: result.verdict)
    if broken and local_agent and cpu_percent > _SATURATED_PERCENT:
        why = f"this machine, which also runs the agent, used {cpu_percent:.0f}% of its cores"
        return Step.of(calls, results, cpu_percent, "rig", why)
    if broken:
        why = f"{len(broken)} of {len(results)} did not pass. {broken[0].summary}"
        return Step.of(calls, results, cpu_percent, "agent", why)
    if spoiled := sum(result.spoiled for result in results):
        why = f"this machine stalled, which spoiled {spoiled} of {len(results)}"
        return Step.of(calls, results, cpu_percent, "rig", why)
    if lost:
        why = f"this machine broke off {len(lost)} of {len(results)}. {lost[0].summary}"
        return Step.of(calls, results, cpu_percent, "rig", why)
    return Step.of(calls, results, cpu_percent, None, "")


def _we_broke_it_off(result: Result) -> bool:
    """As with a full disk, or a process that was killed for its memory."""
    with contextlib.closing(open_run(Path(result.run_dir))) as run:
        return run.ended.outcome in ("rig", "interrupted")


def find_capacity(
    plan: Plan,
    most: int,
    timetable: Timetable | None,
    out: Path,
    interrupt: Interrupt,
    progress: Progress,
    on_result: Callable[[Result], None],
) -> Capacity:
    """Place the steps. Every call has the same seed, so that only the load differs from the first step."""
    quiet, stagger_s, numbers = Progress(quiet=True), _FIRST_STAGGER_S, count()
    jitter = random.Random(plan.settings.seed)

    def finished(futures: list[Future[_T]]) -> list[_T]:
        while wait(futures, 0.1).not_done:
            pool.pass_on_interrupt()
        return [future.result() for future in futures]

    def try_step(calls: int) -> Step | None:
        nonlocal stagger_s
        plans = [plan.changed(parallel=calls, take=take + 1) for take in range(_share(calls, timetable))]
        pool.prepare(plans)
        start_s = time.time()
        if timetable and (start_s := timetable.start_at_s + next(numbers) * timetable.step_s) < time.time():
            why = "this machine was not ready when the step was due. Give a later --start-at, or a longer --step"
            return Step.of(calls, [], 0.0, "rig", why)
        progress.say(f"placing {counted(len(plans), 'call')} at once")
        starts_s = [
            start_s + (index + jitter.random()) * stagger_s / len(plans) for index in range(len(plans))
        ]
        placed = [
            pool.record(one, quiet, at_s if calls > 1 else start_s)
            for one, at_s in zip(plans, starts_s, strict=True)
        ]
        cpu_percent = _busiest_while(placed, start_s, pool.pass_on_interrupt)
        # Judging waits for the last call, so that it takes no time from an agent on this machine.
        results = finished([pool.judge(folder, quiet) for folder in finished(placed)])
        for result in results:
            on_result(result)
        if interrupt.reason:
            return None
        if lengths_ms := [result.duration_ms for result in results if result.passed]:
            stagger_s = min(_LONGEST_STAGGER_S, _STAGGER_SHARE * min(lengths_ms) / 1000)
        step = judge_step(calls, results, cpu_percent, local_agent=_is_local(plan))
        progress.say(f"  {'held' if step.limited_by is None else step.why}")
        return step

    with CallPool(out, interrupt) as pool:
        if not timetable:
            pool.take_accounts([plan], progress)
        return search(most, timetable, try_step)


def _busiest_while(calls: list[Future[Path]], start_s: float, each_second: Callable[[], None]) -> float:
    """The use of this machine's cores, in percent, in its busiest two seconds while the calls go on."""
    psutil.cpu_times_percent()
    percents = [0.0]
    while wait(calls, 1.0).not_done:
        each_second()
        shares = psutil.cpu_times_percent()
        percent = 100 - shares.idle - getattr(shares, "nice", 0.0)  # work at low priority starves nobody
        percents.append(percent if time.time() > start_s else 0.0)
    return max((before + after) / 2 for before, after in pairwise([0.0, *percents]))


def _is_local(plan: Plan) -> bool:
    url = re.sub(r"(?i)^sips?:([^;]*).*", r"//\1", plan.url or "//localhost")
    return is_loopback(urlsplit(url).hostname)
