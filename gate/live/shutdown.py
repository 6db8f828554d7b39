"""Ctrl-C and SIGTERM as a flag, so that a call ends between two steps and keeps all it has."""

import signal
import threading
from types import FrameType
from typing import Any, Self

_REASONS = {
    signal.SIGINT: "the call was interrupted by Ctrl-C",
    signal.SIGTERM: "the call was ended by SIGTERM",
}


class Interrupt:
    def __init__(self, *, passed_on: bool = False) -> None:
        """`passed_on`: on leaving, the program's own handler gets the signal after all."""
        self._passed_on = passed_on
        self._number: int | None = None
        self.reason: str | None = None
        self._before: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._note) for number in _REASONS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if self._passed_on and self._number:
            signal.raise_signal(self._number)

    def _note(self, number: int, _: FrameType | None) -> None:
        self._number, self.reason = number, _REASONS[signal.Signals(number)]
