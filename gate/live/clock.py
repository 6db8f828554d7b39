"""What the live loop needs of the system: timers that are fine enough, and no long pause of Python's own."""

import asyncio
import contextlib
import gc
import sys
import time
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

# Finer timers than this need no allowance.
_FINE_MS = 4.0


async def timer_step_ms() -> float:
    """Measure how late this system's timers always are. On Windows they may fire only every 15.6 ms."""
    await asyncio.sleep(0.001)  # so that the next wait starts just after a step
    waits_ms = []
    for _ in range(3):
        start_s = time.perf_counter()
        await asyncio.sleep(0.001)
        waits_ms.append((time.perf_counter() - start_s) * 1000)
        if waits_ms[-1] < _FINE_MS:
            return 0.0
    return min(waits_ms)


@contextlib.contextmanager
def steady_process() -> Iterator[None]:
    """Ask Windows for 1 ms timers, and keep the process from stalling its own calls.

    A full garbage collection over the libraries that are already imported takes 40 ms. In a program that imported
    numpy before us, its BLAS threads would spin after each batch of the voice net, and take 15% of a core.
    """
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            import ctypes

            ctypes.windll.winmm.timeBeginPeriod(1)
            stack.callback(ctypes.windll.winmm.timeEndPeriod, 1)
        if not gc.get_freeze_count():  # calls that share a process leave this to it
            gc.freeze()
            stack.callback(gc.unfreeze)
            stack.enter_context(threadpool_limits(1, "blas"))
        yield
