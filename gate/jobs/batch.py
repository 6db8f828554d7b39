"""Many calls: scenarios by profiles by takes, divided into shards, one at a time or side by side."""

import contextlib
import json
import os
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice, product, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from gate.config.overrides import Overrides
from gate.config.plan import DEMO, Plan, make_plans
from gate.jobs.accounts import turn_on_account
from gate.jobs.call_pool import CallPool
from gate.jobs.place import conclude, place_call, save_unplaced
from gate.jobs.progress import Progress
from gate.jobs.reference_agent import reference_agent
from gate.live.shutdown import Interrupt
from gate.model.batch import folder_name
from gate.model.errors import InputError
from gate.model.result import Result
from gate.model.settings import Shard
from gate.model.wire import Unreachable

# Calls that dial in the same instant stall one another, and no real traffic comes so.
_STAGGER_S = 0.05


class _Take(NamedTuple):
    plan: Plan
    number: int  # of its call, from 1
    retakes_left: int


_Finished = Generator[tuple[_Take, Result], None, None]


def plan_calls(
    scenarios: Sequence[Path],
    overrides: Overrides,
    takes: int = 1,
    shard: tuple[int, int] = (1, 1),
    label: str | None = None,
) -> list[Plan]:
    """Check every input and return the calls to place. Each take has the next seed."""
    calls = _told_apart([plan for path in _files(scenarios) for plan in make_plans(path, overrides)])
    index, count = shard
    share = Shard(index, count, len(calls) * takes) if count > 1 else None
    plans = [
        plan.changed(
            take=take + 1,
            seed=plan.settings.seed + take,
            shard=share,
            label=plan.secrets.blank((label or "").strip()) or None,
        )
        for plan, take in islice(product(calls, range(takes)), index - 1, None, count)
    ]
    # Only the reference agent knows its options. The first call will try its own.
    untried = {json.dumps(p.scenario.agent.reference): p for p in reversed(plans) if p.settings.reference}
    for plan in untried.values():
        if plan.scenario.agent.reference and plan is not plans[0]:
            with contextlib.suppress(Unreachable), reference_agent(plan):
                pass
    return plans


def _files(scenarios: Sequence[Path]) -> Iterator[Path]:
    for path in scenarios or [DEMO]:
        if not os.path.isdir(path):
            yield path
            continue
        try:
            found = sorted(filter(_is_scenario, path.iterdir()))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None
        if not found:
            raise InputError(f"{path} holds no .yaml file. Give a scenario, or run `playgate init`")
        yield from found


def _is_scenario(path: Path) -> bool:
    # Hidden files belong to other programs, such as the `._call.yaml` that macOS leaves on shared disks.
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".") and not path.is_dir()


def _told_apart(plans: list[Plan]) -> list[Plan]:
    """Rename scenarios that share a name after their folders, or else after their files."""
    files: defaultdict[str, set[Path]] = defaultdict(set)
    for plan in plans:
        files[plan.settings.scenario].add(Path(os.path.abspath(plan.path)))

    def renamed(plan: Plan) -> Plan:
        if len(alike := files[plan.settings.scenario]) == 1:
            return plan
        shared = takewhile(
            lambda parts: len(set(parts)) == 1, zip(*(p.parent.parts for p in alike), strict=False)
        )
        *folders, file = Path(os.path.abspath(plan.path)).parts[len(list(shared)) :]
        name = plan.settings.scenario if len({path.parent for path in alike}) == len(alike) else file
        return plan.changed(scenario=plan.secrets.blank("/".join([*folders, name])))

    return list(map(renamed, plans))


def place_calls(
    plans: list[Plan],
    out: Path,
    interrupt: Interrupt,
    progress: Progress,
    parallel: int = 1,
    retakes: int = 0,
) -> Iterator[Result]:
    """Yield each result as it is known. After an interrupt no further call is placed.

    A call that our own machine spoiled is placed again, up to `retakes` times. Every take is yielded.
    """
    waiting = deque(_Take(plan, number, retakes) for number, plan in enumerate(plans, 1))
    if parallel > 1 and len(plans) > 1:
        finished = _side_by_side(waiting, out, interrupt, progress, min(parallel, len(plans)))
    else:
        finished = _one_by_one(waiting, out, interrupt, progress)
    with contextlib.closing(finished):
        for take, result in finished:
            yield result
            if result.spoiled and take.retakes_left and not interrupt.reason:
                progress.say(
                    f"the test machine spoiled {result.scenario} over {result.profile}, so it is placed again "
                    f"(retake {retakes - take.retakes_left + 1} of {retakes})"
                )
                again = take.plan.changed(retake_of=folder_name(result))
                waiting.appendleft(_Take(again, take.number, take.retakes_left - 1))


def _one_by_one(waiting: deque[_Take], out: Path, interrupt: Interrupt, progress: Progress) -> _Finished:
    is_first = True
    while waiting and not interrupt.reason:
        take = waiting.popleft()
        try:
            with turn_on_account(take.plan, interrupt, progress.say):
                result = place_call(take.plan, out, interrupt, progress)
        except (Unreachable, InputError) as error:
            # The input was good when the first call was placed. Since then, say, a device has gone.
            if isinstance(error, InputError) and is_first:
                raise
            result = conclude(save_unplaced(take.plan, out, str(error)), progress)
        is_first = False
        yield take, result


def _side_by_side(
    waiting: deque[_Take], out: Path, interrupt: Interrupt, progress: Progress, parallel: int
) -> _Finished:
    with CallPool(out, interrupt) as pool:
        try:
            pool.take_accounts([take.plan for take in waiting], progress)
        except Unreachable as error:
            for take in list(waiting):
                yield take, conclude(save_unplaced(take.plan, out, str(error)), progress)
            return
        pool.prepare([take.plan for take in islice(waiting, parallel)])
        talking: dict[Future[Path], _Take] = {}
        judging: dict[Future[Result], _Take] = {}
        start_s = 0.0
        while talking or judging or (waiting and not interrupt.reason):
            while waiting and len(talking) < parallel and not interrupt.reason:
                take, start_s = waiting.popleft(), max(time.time(), start_s + _STAGGER_S)
                shown = progress.for_worker(f"[{take.number}] ")
                talking[pool.record(take.plan.changed(parallel=parallel), shown, start_s)] = take
            pending: list[Future[Any]] = [*talking, *judging]
            for future in wait(pending, 0.1, FIRST_COMPLETED).done:
                if future in judging:
                    yield judging.pop(future), future.result()
                    continue
                take = talking.pop(future)
                try:
                    folder = future.result()
                except Unreachable as error:
                    folder = save_unplaced(take.plan, out, str(error))
                judging[pool.judge(folder, progress.for_worker(f"[{take.number}] "))] = take
            pool.pass_on_interrupt()
