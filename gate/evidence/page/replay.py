"""A page's call under one of our own players: the same arrivals, and each line where it was spoken."""

from bisect import bisect_right
from math import inf

import msgspec

from gate.call.engine import Call
from gate.model.records import Received, Stall
from gate.model.turns import Outcome, Turn


class Pinned(Call):
    def __init__(self, lived: Call, player: str) -> None:
        self._lived = lived
        super().__init__(msgspec.structs.replace(lived.settings, transport="websocket", player=player))

    def _due(self, turn: Turn) -> tuple[float, Outcome]:
        super()._due(turn)  # which finds the turn's answers
        turns = self._lived.turns
        if turn.number + 1 < len(turns):
            return turns[turn.number + 1].start_ms, turns[turn.number].outcome
        return inf, "open"


def under_player(
    lived: Call, received: list[Received], player: str, unshaped: list[Stall] | None = None
) -> Call:
    """With `unshaped`, each message comes when it reached the shaper: at the start of any of these stalls."""
    shaped, stalls = unshaped is None, unshaped or []

    def sent_ms(record: Received) -> float:
        index = bisect_right(stalls, record.arrived_ms, key=lambda stall: stall.at_ms)
        held = index and record.arrived_ms <= stalls[index - 1].at_ms + stalls[index - 1].duration_ms + 3
        return stalls[index - 1].at_ms if held else record.arrived_ms

    call = Pinned(lived, player)
    for record in received:
        if (at_ms := record.at_ms if shaped else sent_ms(record)) <= lived.end_ms:
            call.receive(at_ms, record.arrived_ms, record.events)
    call.stop(lived.end_ms)
    for turn, original in zip(call.turns, lived.turns, strict=False):
        turn.outcome, turn.open_tools, turn.tool_events = (
            original.outcome,
            original.open_tools,
            original.tool_events,
        )
        turn.lag_ms, turn.hold_ms = (original.lag_ms, original.hold_ms) if shaped else (0.0, 0.0)
    return call
