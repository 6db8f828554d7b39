"""The caller's turns as a timeline has them. Their times are read, and never worked out again."""

from collections.abc import Sequence
from math import inf, nextafter

from gate.call.engine import Call
from gate.model.records import LineDelivered, LineStarted, Record, TurnEnded
from gate.model.turns import Ending
from gate.store.run import Run


def saved_endings(run: Run) -> list[Ending]:
    """Read how each turn ended. A turn that was broken off has no ending."""
    starts = {record.line: record for record in run.records if isinstance(record, LineStarted)}
    ends = {record.line: record for record in run.records if isinstance(record, TurnEnded)}
    endings = []
    for number in range(len(run.settings.lines) + 1):
        end, following = ends.get(number), starts.get(number + 1)
        if end:
            met = {name: inf if at_ms is None else at_ms for name, at_ms in end.met.items()}
            endings.append(Ending(end.at_ms, end.outcome, met, last=following is None))
        elif following:  # format 1 saved only when each line began, and when the call ended
            endings.append(Ending(following.at_ms, "interrupted" if following.pinned else None))
        elif run.ended.outcome == "complete":
            endings.append(Ending(run.ended.at_ms, last=True))
        if following is None:
            break
    return endings


def finish(call: Call, end_ms: float, records: Sequence[Record] = ()) -> None:
    """End a call that was given its endings and all of its events, and note what the uplink did to each line."""
    call.advance(nextafter(end_ms, inf))
    call.stop(end_ms)
    for delivered in records:
        if isinstance(delivered, LineDelivered) and 0 < delivered.line < len(call.turns):
            turn = call.turns[delivered.line]
            turn.lag_ms, turn.hold_ms = delivered.lag_ms, delivered.hold_ms
