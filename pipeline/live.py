"""The real clock: a timer for each room, which polls its lines whenever one of them has work."""

import asyncio
import math
from collections.abc import Callable

from pipeline.line import Line
from pipeline.room import Room
from pipeline.wires.base import Message


def now_ms() -> float:
    """Read the event loop's clock."""
    return asyncio.get_running_loop().time() * 1000


class Pump:
    """Runs a room on the real clock, and sends its messages."""

    def __init__(self, room: Room) -> None:
        self.room = room
        self.callers: set[str] = set()  # names that are taken, from the handshake on
        self._lines: dict[Line, Callable[[list[Message]], None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def attach(self, line: Line, deliver: Callable[[list[Message]], None]) -> None:
        """Run a line. `deliver` is given its messages, and a last, perhaps empty, list when it hangs up."""
        self._lines[line] = deliver
        self.run()

    def detach(self, line: Line) -> None:
        self._lines.pop(line, None)
        line.close(now_ms())
        self.run()

    def run(self) -> None:
        """Call after anything that may have given the room work."""
        now = now_ms()
        if not self._lines:
            self.room.poll(now)
        for line, deliver in list(self._lines.items()):
            if (messages := line.poll(now)) or line.hung_up:
                deliver(messages)
            if line.hung_up:
                del self._lines[line]
        if self._timer:
            self._timer.cancel()
        wake_ms = min([self.room.agent.wake_ms, *(line.wake_ms for line in self._lines)])
        if wake_ms < math.inf:
            self._timer = asyncio.get_running_loop().call_at(max(wake_ms, now) / 1000, self.run)
