"""Many calls: scenarios by profiles by takes, divided into shards, one at a time or side by side."""

import contextlib
import json
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from gate.config.overrides import Overrides
from gate.config.plan import DEMO, Plan, make_plans
from gate.jobs import workers
from gate.jobs.accounts import account_of, turn_on_account
from gate.jobs.place import place_call, unplaced
from gate.jobs.progress import Progress
from gate.jobs.reference_agent import reference_agent
from gate.live.shutdown import Interrupt
from gate.model.errors import InputError
from gate.model.result import Result
from gate.model.wire import Unreachable


def plan_calls(
    scenarios: Sequence[Path], overrides: Overrides, takes: int = 1, shard: tuple[int, int] = (1, 1)
) -> list[Plan]:
    """Every input is checked here, before any call is placed. Each take has the next seed."""
    plans = [
        plan.changed(take=take + 1, seed=plan.settings.seed + take)
        for path in _files(scenarios)
        for plan in make_plans(path, overrides)
        for take in range(takes)
    ]
    plans = plans[shard[0] - 1 :: shard[1]]
    # Only the reference agent knows its options. The first call will try its own.
    untried = {json.dumps(p.scenario.agent.reference): p for p in reversed(plans) if p.settings.reference}
    for plan in untried.values():
        if plan.scenario.agent.reference and plan is not plans[0]:
            with contextlib.suppress(Unreachable), reference_agent(plan):
                pass
    return plans


def _files(scenarios: Sequence[Path]) -> Iterator[Path]:
    for path in scenarios or [DEMO]:
        if not path.is_dir():
            yield path
        elif found := sorted(file for file in path.iterdir() if file.suffix.lower() in (".yaml", ".yml")):
            yield from found
        else:
            raise InputError(f"{path} holds no .yaml file. Give a scenario, or run `playgate init`")


def place_calls(
    plans: list[Plan], out: Path, interrupt: Interrupt, progress: Progress, parallel: int = 1
) -> Iterator[Result]:
    """Yields each result as it is known. After an interrupt no further call is placed."""
    if parallel > 1 and len(plans) > 1:
        yield from _side_by_side(plans, out, interrupt, progress, min(parallel, len(plans)))
        return
    for plan in plans:
        if interrupt.reason:
            return
        try:
            with turn_on_account(plan, interrupt, progress.say):
                result = place_call(plan, out, interrupt, progress)
        except (Unreachable, InputError) as error:
            # The input was good when the first call was placed. Since then, say, a device has gone.
            if isinstance(error, InputError) and plan is plans[0]:
                raise
            result = unplaced(plan, out, str(error), progress)
        yield result


def _side_by_side(
    plans: list[Plan], out: Path, interrupt: Interrupt, progress: Progress, parallel: int
) -> Iterator[Result]:
    """A process for each call, so that judging one never stalls another. Other gates are still kept out."""
    with contextlib.ExitStack() as stack:
        accounts = {account: plan for plan in plans if (account := account_of(plan))}
        try:
            for _, plan in sorted(accounts.items()):
                stack.enter_context(turn_on_account(plan, interrupt, progress.say))
        except Unreachable as error:
            yield from (unplaced(plan, out, str(error), progress) for plan in plans)
            return
        others = set(multiprocessing.active_children())
        pool = stack.enter_context(workers.pool(parallel, _catch_signals))
        waiting = [plan.changed(parallel=parallel) for plan in reversed(plans)]
        running: set[Future[Result]] = set()
        told = False
        while running or (waiting and not interrupt.reason):
            while waiting and len(running) < parallel and not interrupt.reason:
                label = f"[{len(plans) - len(waiting) + 1}] "
                running.add(pool.submit(_place_in_worker, waiting.pop(), out, progress.for_worker(label)))
            done, running = wait(running, 0.1, FIRST_COMPLETED)
            yield from (future.result() for future in done)
            if interrupt.reason and not told:
                told = True
                for worker in set(multiprocessing.active_children()) - others:
                    worker.terminate()


_worker_interrupt = Interrupt()


def _catch_signals() -> None:
    _worker_interrupt.__enter__()


def _place_in_worker(plan: Plan, out: Path, progress: Progress) -> Result:
    return place_call(plan, out, _worker_interrupt, progress)
