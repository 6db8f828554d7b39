"""The parts of a call that the engine fills in and the checks read: turns, tools and received events."""

from dataclasses import dataclass, field
from math import inf
from typing import Literal

from gate import events as ev
from gate.model.settings import Line
from player.chunks import Reply

Outcome = Literal["open", "completed", "interrupted", "timeout", "endless", "closed"]


@dataclass(slots=True, eq=False)
class Turn:
    """A caller's line and what follows, up to the next line. Turn 0 is the greeting."""

    number: int
    line: Line | None
    start_ms: float
    voiced_from_ms: float
    voiced_to_ms: float
    spoken_ms: float  # when the line's audio is over
    first_reply: int  # replies before this index were over when the turn began
    backchannel_of: "Turn | None" = None  # for a backchannel: the turn whose answer is still owed
    tool_owed: bool = False  # the line began while a tool's answer was still to come
    cut_into: list[Reply] = field(default_factory=list)  # what was playing when the line began
    answers: list[Reply] = field(default_factory=list)
    met: dict[str, float] = field(default_factory=dict)  # when each completion condition came true
    outcome: Outcome = "open"
    end_ms: float = inf
    tool_events: int = 0  # how many the call had seen when the turn ended
    open_tools: list[str] = field(default_factory=list)  # by name, likewise
    lag_ms: float = 0.0  # how late the uplink brought the line's end to the agent
    hold_ms: float = 0.0  # the longest hole that it left in the line

    @property
    def unmet(self) -> list[str]:
        return [name for name, at_ms in self.met.items() if at_ms > self.end_ms or at_ms == inf]


@dataclass(slots=True)
class Tool:
    name: str
    start_ms: float
    end_ms: float = inf


@dataclass(frozen=True, slots=True)
class ReceivedEvent:
    """An event that the checks will want, with its times before and after the shaper."""

    arrived_ms: float
    at_ms: float
    event: ev.Event
