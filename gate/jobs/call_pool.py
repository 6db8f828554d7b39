"""Places many calls at once. They share a few processes, and others judge them, so that judging stalls no call."""

import asyncio
import contextlib
import json
import multiprocessing
import os
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from gate.config.plan import Plan
from gate.jobs import workers
from gate.jobs.accounts import account_of, turn_on_account
from gate.jobs.place import conclude, record_call, save_unplaced
from gate.jobs.progress import Progress
from gate.jobs.reference_agent import reference_agent
from gate.live.clock import steady_process
from gate.live.shutdown import Interrupt
from gate.model.errors import InputError
from gate.model.result import Result
from gate.model.settings import Settings
from gate.model.wire import Unreachable

# How much of one process a call takes. RTP's codec and encryption cost more than a WebSocket.
_PROCESS = 20
_RTP_CALL = 4


def _load(settings: Settings) -> int:
    alone = settings.media.played_by == "page" or settings.device != "null"
    return _PROCESS if alone else _RTP_CALL if settings.media.rtp else 1


@dataclass
class _Order:
    """One call for a worker to place."""

    number: int
    plan: Plan
    url: str | None
    out: Path
    progress: Progress
    start_at_s: float  # on the clock of `time.time`


class CallPool:
    """Calls to the reference agent share one process of it for each set of options."""

    def __init__(self, out: Path, interrupt: Interrupt) -> None:
        self._out = out
        self._interrupt = interrupt
        self._stack = contextlib.ExitStack()
        self._workers: list[_Worker] = []
        self._agents: dict[str, str] = {}
        self._numbers = count()
        self._judges = workers.pool(workers.cores(), _yield_to_calls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for worker in self._workers:
                worker.close()
            self._judges.shutdown()

    def take_accounts(self, plans: list[Plan], progress: Progress) -> None:
        """Keep other gates off these calls' accounts until the pool is closed. May raise Unreachable."""
        accounts = {account: plan for plan in plans if (account := account_of(plan))}
        for _, plan in sorted(accounts.items()):
            self._stack.enter_context(turn_on_account(plan, self._interrupt, progress.say))

    def prepare(self, plans: list[Plan]) -> None:
        """Start the processes that these calls need when they are all under way, and wait until they are ready."""
        for plan in plans:
            with contextlib.suppress(Unreachable):
                self._url(plan)
            self._worker_for(plan.settings).load += _load(plan.settings)
        for worker in self._workers:
            worker.load = 0
            while not worker.ready.wait(0.1) and not self._interrupt.reason:
                pass

    def record(self, plan: Plan, progress: Progress, start_at_s: float = 0.0) -> Future[Path]:
        """Place a call, no sooner than `start_at_s`. The future gives its folder."""
        try:
            url = self._url(plan)
        except Unreachable as error:
            saved: Future[Path] = Future()
            saved.set_result(save_unplaced(plan, self._out, str(error)))
            return saved
        order = _Order(next(self._numbers), plan, url, self._out, progress, start_at_s)
        return self._worker_for(plan.settings).send(order)

    def judge(self, folder: Path, progress: Progress) -> Future[Result]:
        """Judge a saved call and write its files."""
        return self._judges.submit(conclude, folder, progress)

    def pass_on_interrupt(self) -> None:
        """Have every call hang up, if the gate was interrupted."""
        for worker in self._workers if self._interrupt.reason else ():
            worker.hang_up(self._interrupt.reason)

    def _url(self, plan: Plan) -> str | None:
        if not plan.settings.reference:
            return plan.url
        agent = plan.scenario.agent
        key = json.dumps(
            [agent.reference, agent.rate, plan.settings.greeting, plan.settings.protocol, str(plan.path)]
        )
        if key not in self._agents:
            self._agents[key] = self._stack.enter_context(reference_agent(plan))
        return self._agents[key]

    def _worker_for(self, settings: Settings) -> "_Worker":
        fitting = [
            w for w in self._workers if w.takes(settings.transport) and w.load + _load(settings) <= _PROCESS
        ]
        if not fitting:
            self._workers.append(_Worker(settings.transport))
        return min(fitting or self._workers[-1:], key=lambda worker: worker.load)


@dataclass
class _Worker:
    """A process that places calls over one transport, so that no import in mid-call stalls the others."""

    transport: str
    load: int = 0
    ready: threading.Event = field(default_factory=threading.Event)
    _calls: dict[int, tuple[int, Future[Path]]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _told: bool = False

    def __post_init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = workers.process(_work, theirs, self.transport)
        theirs.close()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def takes(self, transport: str) -> bool:
        return transport == self.transport and self._reader.is_alive()

    def send(self, order: _Order) -> Future[Path]:
        saved: Future[Path] = Future()
        with self._lock:
            self._calls[order.number] = (load := _load(order.plan.settings), saved)
            self.load += load
        self._pipe.send(order)
        return saved

    def hang_up(self, reason: str | None) -> None:
        if not self._told:
            self._told = True
            with contextlib.suppress(OSError):
                self._pipe.send(reason)

    def close(self) -> None:
        self.hang_up("the gate stopped")
        self._process.join()
        self._reader.join()
        self._pipe.close()

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            self._pipe.recv()
            self.ready.set()
            while True:
                number, outcome = self._pipe.recv()
                with self._lock:
                    load, saved = self._calls.pop(number)
                    self.load -= load
                saved.set_exception(outcome) if isinstance(outcome, Exception) else saved.set_result(outcome)
        self.ready.set()
        for _, saved in list(self._calls.values()):
            saved.set_exception(Unreachable("the process that was placing it died"))


def _yield_to_calls() -> None:
    if hasattr(os, "nice"):
        os.nice(10)


def _work(pipe: Connection, transport: str) -> None:
    from gate.live.loop import warm_up

    import_module("gate.live.browser.loop") if transport == "browser" else warm_up(transport)
    with Interrupt() as interrupt, steady_process():
        asyncio.run(_serve(pipe, interrupt))


async def _serve(pipe: Connection, interrupt: Interrupt) -> None:
    async def place(order: _Order) -> None:
        while (wait_s := order.start_at_s - time.time()) > 0 and not interrupt.reason:
            await asyncio.sleep(min(wait_s, 0.1))
        outcome: Path | Exception
        try:
            outcome = await record_call(order.plan, order.url, order.out, interrupt, order.progress)
        except InputError as error:
            outcome = error
        except Exception:  # it may not survive pickling, and must not cost the other calls
            import traceback

            outcome = RuntimeError(traceback.format_exc())
        with contextlib.suppress(OSError):
            pipe.send((order.number, outcome))

    pipe.send("ready")
    async with asyncio.TaskGroup() as calls:
        try:
            while isinstance(order := await asyncio.to_thread(pipe.recv), _Order):
                calls.create_task(place(order))
        except (EOFError, OSError):
            order = "the gate was killed"
        interrupt.reason = interrupt.reason or order
