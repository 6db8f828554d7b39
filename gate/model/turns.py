"""The parts of a call that the engine fills in and the checks read: turns, tools and received events."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from typing import Literal

from msgspec import Struct

from gate import events as ev
from gate.model.settings import Line
from player.chunks import Reply
from player.completion import answer_stretches

Outcome = Literal["open", "completed", "interrupted", "timeout", "endless", "closed"]
# A filler such as "One moment, let me check that for you" is no longer than this.
FILLER_MS = 4500.0
# A shorter pause after it lies between two of its own sentences.
_TOOL_PAUSE_MS = 700.0
# An idle prompt follows at least this much silence, and is shorter than this.
PROMPT_GAP_MS, PROMPT_MS = 2000.0, 3000.0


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
    transferred: bool = False  # the agent has asked to pass the call on, so it owes no more answers
    shows_tool: bool = False  # the connection showed a tool in this turn

    @property
    def stretches(self) -> list[tuple[float, float]]:
        """When the agent's speech was heard in answer to the line."""
        return answer_stretches(self.answers, self.voiced_to_ms)

    @property
    def speech_ms(self) -> float:
        """How long that speech is, without its long pauses."""
        return sum(to_ms - from_ms for from_ms, to_ms in self.stretches)

    @property
    def is_unclear(self) -> bool:
        """Whether much of that speech was too near the background's level to be timed."""
        unclear_ms = sum(reply.unclear_ms for reply in self.answers)
        return unclear_ms > 0 and unclear_ms > self.speech_ms / 3

    @property
    def awaits_result(self) -> bool:
        """Whether only the script says that a filler comes first, so that sound must show where it ends."""
        return self.line is not None and self.line.tool and not self.shows_tool

    @property
    def is_longer_than_filler(self) -> bool:
        """Whether the agent said more than a filler would."""
        return self.speech_ms > FILLER_MS

    @property
    def result_ms(self) -> float | None:
        """When speech was first heard after the filler: after the longest pause that could have ended one."""
        said_ms, spoken = 0.0, self.stretches
        pauses: list[tuple[float, float]] = []
        for index, (before, after) in enumerate(pairwise(spoken), 1):
            said_ms += before[1] - before[0]
            if said_ms > FILLER_MS or (pause_ms := after[0] - before[1]) < _TOOL_PAUSE_MS:
                continue
            if not (pauses and pause_ms >= PROMPT_GAP_MS and _may_be_prompt(spoken[index:], said_ms)):
                pauses.append((pause_ms, after[0]))
        return max(pauses)[1] if pauses else None

    @property
    def unmet(self) -> list[str]:
        """The completion conditions that did not hold when the turn ended."""
        return [name for name, at_ms in self.met.items() if at_ms > self.end_ms or at_ms == inf]


def _may_be_prompt(spoken: Sequence[tuple[float, float]], said_ms: float) -> bool:
    """Whether speech after a silence is, up to the next one, as short as an idle prompt that follows `said_ms`."""
    ends_ms = (before[1] for before, after in pairwise(spoken) if after[0] - before[1] >= PROMPT_GAP_MS)
    return next(ends_ms, spoken[-1][1]) - spoken[0][0] <= min(PROMPT_MS, said_ms)


def turn_at(turns: Sequence[Turn], at_ms: float) -> Turn:
    """Find the turn that was under way at a time."""
    return turns[max(0, bisect_right(turns, at_ms, key=lambda turn: turn.start_ms) - 1)]


@dataclass(frozen=True, slots=True)
class Ending:
    """When and how a turn of a saved call ended. Format 1 saved only the time."""

    at_ms: float
    outcome: Outcome | None = None
    met: dict[str, float] | None = None
    last: bool = False  # no line followed


@dataclass(slots=True)
class Tool:
    """One call of a tool."""

    name: str
    start_ms: float
    end_ms: float = inf


class ReceivedEvent(Struct, frozen=True):
    """An event that the checks will want, with its times before and after the shaper."""

    arrived_ms: float
    at_ms: float
    event: ev.Event
