"""Ctrl-C and the other signals to stop as a flag, so that a call ends between two steps and keeps all it has."""

import signal
import threading
from types import FrameType
from typing import Any, Self

# By name, because only Windows has SIGBREAK, and it has no SIGHUP.
_REASONS = {
    "SIGINT": "the call was interrupted by Ctrl-C",
    "SIGTERM": "the call was ended by SIGTERM",
    "SIGBREAK": "the call was interrupted by Ctrl-Break",
    "SIGHUP": "the call was ended because its terminal closed",
}


class Interrupt:
    """While it is entered, a signal to stop only sets `reason`."""

    def __init__(self, *, passed_on: bool = False) -> None:
        """`passed_on`: on leaving, the program's own handler gets the signal after all."""
        self._passed_on = passed_on
        self._number: int | None = None
        self.reason: str | None = None
        self._before: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                under_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
                if number.name in _REASONS and not under_nohup:
                    self._before[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if self._passed_on and self._number:
            signal.raise_signal(self._number)

    def _note(self, number: int, _: FrameType | None) -> None:
        self._number, self.reason = number, _REASONS[signal.Signals(number).name]
