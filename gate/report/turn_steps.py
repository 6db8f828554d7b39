"""Each turn as a list of steps in time, for the report's details pane."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from gate.model.heard import HeardCall
from gate.model.turns import Turn

_CONDITIONS = {
    "answer": "a reply's first speech has arrived",
    "text": "no tool is open, and the answer's words have come",
    "done": "all of the reply's audio has arrived",
    "heard": "all queued speech has been played",
    "quiet": "no new speech has come for the quiet window",
}
_ENDINGS = {
    "completed": "The turn is complete",
    "interrupted": "The next line interrupts",
    "timeout": "The turn times out",
    "endless": "The reply passes its limit",
    "closed": "The connection is closed",
}


@dataclass(frozen=True)
class Step:
    """Something that happened in a turn. A completion condition that never held has no time."""

    at_ms: float | None
    words: str
    condition: str = ""


def steps_of(call: HeardCall, turn: Turn) -> list[Step]:
    """Return a turn's steps in order of time, and last the conditions that it still waited for."""
    end_ms = min(turn.end_ms, call.end_ms)
    steps = [Step(at_ms, words) for at_ms, words in _happenings(call, turn) if -inf < at_ms <= call.end_ms]
    steps += [
        Step(at_ms if met else None, _CONDITIONS.get(name, ""), name)
        for at_ms, name, met in conditions(call, turn)
    ]
    if turn.met and turn.outcome in _ENDINGS:
        steps.append(Step(end_ms, _ENDINGS[turn.outcome]))
    return sorted(steps, key=lambda step: inf if step.at_ms is None else step.at_ms)


def conditions(call: HeardCall, turn: Turn) -> Iterator[tuple[float, str, bool]]:
    """Yield when each condition came true. One that was waited for in vain stands at the turn's end."""
    end_ms = min(turn.end_ms, call.end_ms)
    for name, at_ms in turn.met.items():
        if -inf < at_ms <= end_ms:
            yield at_ms, name, True
        elif turn.outcome not in ("completed", "interrupted"):
            yield end_ms, name, False


def _happenings(call: HeardCall, turn: Turn) -> Iterator[tuple[float, str]]:
    if turn.line:
        yield turn.voiced_from_ms, "The caller starts to speak"
        yield turn.voiced_to_ms, "The caller stops"
    for reply in turn.answers:
        yield reply.first_heard_ms, "The agent is heard"
        yield reply.last_heard_ms, "The agent is cut short" if reply.cancelled else "The agent stops"
    for tool in call.tools:
        if turn.start_ms <= tool.start_ms < turn.end_ms:
            yield tool.start_ms, f"Tool {tool.name} starts"
            yield tool.end_ms, f"Tool {tool.name} ends"
