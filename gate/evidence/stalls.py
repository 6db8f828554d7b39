"""The stalls of the test machine, as a timeline has them."""

from collections.abc import Iterable
from typing import Literal

from gate.model.records import Record, Stall

# A shorter stall is weighed like any other, but not worth a warning, and leaves a caller's line whole.
NOTABLE_MS = 100.0

# When the messages that were read at the end of a stall are taken to have come:
#   early        all at its start
#   split        enough to start a reply at its start, and the rest at its end
#   agent_too    all at its start, and the rest of the turn sooner too, as if the agent had stalled with us
Backlog = Literal["early", "split", "agent_too"]


def joined_stalls(records: Iterable[Record]) -> list[Stall]:
    """Read the stalls, and join those that follow on each other, as when a backlog is read after one."""
    stalls: list[Stall] = []
    for stall in (record for record in records if isinstance(record, Stall)):
        if stalls and stall.at_ms <= drained_ms(last := stalls[-1]):
            stalls[-1] = Stall(last.at_ms, stall.at_ms + stall.duration_ms - last.at_ms)
        else:
            stalls.append(stall)
    return stalls


def drained_ms(stall: Stall) -> float:
    """Work out by when the messages that piled up in a stall have been read."""
    return stall.at_ms + stall.duration_ms + min(60.0, 3.0 + stall.duration_ms / 10)
