"""Slow work, in a core that owns no clock and must never block.

A provider's work is a generator that yields its results as they come, and `Wait` when it has none yet.
A scripted provider waits for a stated time, which costs nothing on a virtual clock. A real one wraps its
blocking code in `off_loop`. Closing the generator cancels either.
"""

import math
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")
THREAD_POLL_MS = 5.0


@dataclass(frozen=True, slots=True)
class Wait:
    """A step that takes this long."""

    ms: float


Steps: TypeAlias = Generator[T | Wait, None, None]


class ProviderError(Exception):
    """A provider failed, or took too long."""

    def __init__(self, provider: str, message: str) -> None:
        super().__init__(message)
        self.provider = provider


def describe(error: Exception) -> str:
    """Put an error in one line."""
    return f"{type(error).__name__}: {error}"


class Job(Generic[T]):
    """Runs one provider's steps, and gives up when `timeout_ms` pass without a result."""

    def __init__(
        self, provider: str, start: Callable[[], Steps[T]], now_ms: float, timeout_ms: float
    ) -> None:
        def steps() -> Steps[T]:
            yield from start()  # so that an error in starting is met in `poll`, like any other

        self._provider = provider
        self._steps = steps()
        self._timeout_ms = timeout_ms
        self._resume_ms = now_ms
        self._deadline_ms = now_ms + timeout_ms
        self.done = False

    @property
    def wake_ms(self) -> float:
        return math.inf if self.done else min(self._resume_ms, self._deadline_ms)

    def poll(self, now_ms: float) -> list[T]:
        """The results that are ready. Raises ProviderError if the provider raises or hangs."""
        results = []
        while not self.done and self._resume_ms <= now_ms:
            try:
                step = next(self._steps)
            except StopIteration:
                self.done = True
            except Exception as error:
                self.done = True
                raise ProviderError(self._provider, describe(error)) from error
            else:
                if not isinstance(step, Wait):
                    results.append(step)
                    self._deadline_ms = now_ms + self._timeout_ms
                elif step.ms > 0:
                    self._resume_ms = now_ms + step.ms
        if not self.done and now_ms >= self._deadline_ms:
            self.cancel()
            raise ProviderError(self._provider, f"no answer in {self._timeout_ms / 1000:g} s")
        return results

    def cancel(self) -> None:
        self.done = True
        self._steps.close()


def off_loop(work: Callable[[threading.Event], Iterable[T]]) -> Steps[T]:
    """Iterate over `work(cancelled)` in a thread of its own, until it ends or its results are not wanted."""
    results: queue.SimpleQueue[tuple[T] | Exception | None] = queue.SimpleQueue()
    cancelled = threading.Event()

    def run() -> None:
        try:
            for result in work(cancelled):
                if cancelled.is_set():
                    break
                results.put((result,))
            results.put(None)
        except Exception as error:
            results.put(error)

    # A daemon and not a pool's worker: a provider that hangs must hold up neither the next turn nor exit.
    threading.Thread(target=run, name="provider", daemon=True).start()
    try:
        while True:
            if results.empty():
                yield Wait(THREAD_POLL_MS)
            elif (item := results.get()) is None:
                return
            elif isinstance(item, Exception):
                raise item
            else:
                yield item[0]
    finally:
        cancelled.set()
