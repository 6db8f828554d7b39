"""Worker processes that never outlive the gate, even when it is killed."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess
from typing import Any

# Time for a worker that is on a call to hang up and save it.
_GRACE_S = 2.0


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pool(size: int, setup: Callable[..., None] | None = None, *args: Any) -> ProcessPoolExecutor:
    """Start worker processes, each of which runs `setup` first."""
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start, (setup, args))


def process(work: Callable[..., None], *args: Any) -> BaseProcess:
    """Start a process that runs one function."""
    started = multiprocessing.get_context("spawn").Process(target=_start, args=(work, args))
    started.start()
    return started


def _start(setup: Callable[..., None] | None, args: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the gate's to handle
    threading.Thread(target=_follow_parent, daemon=True).start()
    if setup:
        setup(*args)


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(_GRACE_S)
        os._exit(3)
