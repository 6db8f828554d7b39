"""What the gate's own stalls do to a verdict. A frozen test machine is never the agent's fault."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from math import inf

from gate.call.engine import Call
from gate.events import Audio
from gate.evidence.replay import AgentArrivals, Arrival
from gate.model.findings import Fault, failing
from gate.model.records import Record, Stall
from gate.model.wire import ENDPOINT_MS
from gate.model.wording import clock, span
from player.buffer import MAX_PREBUFFER_MS

# A shorter stall is weighed like any other, but not worth a warning, and leaves a caller's line whole.
NOTABLE_MS = 100.0
# Faults that no stall of ours can cause or hide.
_UNTIMED = {"stale_build", "garbled", "overload"}


def stalls_of(records: list[Record]) -> list[Stall]:
    """With those joined that follow on each other, as when a backlog is read after a freeze."""
    stalls: list[Stall] = []
    for stall in (record for record in records if isinstance(record, Stall)):
        if stalls and stall.at_ms <= _drained_ms(last := stalls[-1]):
            stalls[-1] = Stall(last.at_ms, stall.at_ms + stall.duration_ms - last.at_ms)
        else:
            stalls.append(stall)
    return stalls


def _drained_ms(stall: Stall) -> float:
    """By when the messages that piled up have been read."""
    return stall.at_ms + stall.duration_ms + min(60.0, 3.0 + stall.duration_ms / 10)


def rig_warnings(call: Call, stalls: list[Stall]) -> Iterator[Fault]:
    for stall in stalls:
        if stall.duration_ms >= NOTABLE_MS:
            yield _warning(call, stall)


def _warning(call: Call, stall: Stall) -> Fault:
    message = f"the gate itself did not run for {span(stall.duration_ms)} at {clock(stall.at_ms)}"
    return Fault(
        "rig_stall", stall.at_ms, stall.duration_ms, call.turn_at(stall.at_ms).number, message, blame="rig"
    )


def doubt(
    call: Call,
    faults: list[Fault],
    stalls: list[Stall],
    tape: AgentArrivals,
    judge: Callable[[AgentArrivals], list[Fault]],
) -> str | None:
    """Why the stalls leave the verdict open, if they do. Faults that they may have caused get the blame `rig`.

    `judge` gives the faults of the same call with other arrival times.
    """
    if not stalls:
        return None
    failed = failing(faults)
    for fault in faults:
        if fault.kind == "pause" and fault.severity == "warn" and _follows_freeze(fault, stalls):
            fault.blame = "rig"
    if any(fault.kind in _UNTIMED for fault in failed):
        return None
    longest = max(stalls, key=lambda stall: stall.duration_ms)
    froze = f"the test machine stalled for {span(longest.duration_ms)} at {clock(longest.at_ms)}"
    reason = None
    if bool(failing(judge(_retimed(tape, stalls, carry=False)))) != bool(failed):
        reason = f"{froze}, and the verdict hangs on when the agent's audio really came"
    elif (
        failed
        and longest.duration_ms >= NOTABLE_MS
        and all(_baked_in(fault, stalls) for fault in failing(judge(_retimed(tape, stalls, carry=True))))
    ):
        reason = f"{froze}, and the agent may have been held up with it"
    elif failed and (broken := _broken_line(call, stalls)):
        number, stall = broken
        later = (f for f in failed if f.line != number)
        # A broken line can upset the turns after it, but puts no hole into their audio.
        if all(f.at_ms >= stall.at_ms and f.kind not in ("underrun", "dropout") for f in later):
            reason = f"the test machine stalled at {clock(stall.at_ms)} and broke up line {number}"
    if reason:
        for fault in failed:
            fault.blame, fault.severity = "rig", "warn"
        if longest.duration_ms < NOTABLE_MS:
            faults.append(_warning(call, longest))
            faults[-1].severity = "warn"
    return reason


def _baked_in(fault: Fault, stalls: list[Stall]) -> bool:
    """An agent that froze along with the gate may have filled its stream with silence."""
    return fault.kind == "dropout" and _follows_freeze(fault, stalls)


def _follows_freeze(fault: Fault, stalls: list[Stall]) -> bool:
    return any(
        stall.at_ms <= fault.at_ms <= stall.at_ms + stall.duration_ms + MAX_PREBUFFER_MS
        for stall in stalls
        if stall.duration_ms >= NOTABLE_MS
    )


def without_freezes(tape: AgentArrivals, stalls: list[Stall]) -> AgentArrivals:
    freezes = [stall for stall in stalls if stall.duration_ms >= NOTABLE_MS]
    return _retimed(tape, freezes, carry=False) if freezes else tape


def _retimed(tape: AgentArrivals, stalls: list[Stall], *, carry: bool) -> AgentArrivals:
    """Messages read at the end of a stall come at its start instead.

    With `carry`, the rest of the turn comes sooner too: the agent may have been frozen along with the gate,
    or waiting for a mark or a tool's result.
    """
    starts_ms = [stall.at_ms for stall in stalls]

    def retime(arrivals: list[Arrival], turn_start_ms: float) -> Iterator[Arrival]:
        lost = [s for s in stalls if carry and s.duration_ms >= NOTABLE_MS and s.at_ms >= turn_start_ms]
        trip_ms = -inf  # of the last packet that was read in time
        for arrived_ms, size, events, record in arrivals:
            index = bisect_right(starts_ms, arrived_ms) - 1
            sent_ms = events[0].media_ms if record.datagram and isinstance(events[0], Audio) else None
            if index >= 0 and arrived_ms <= _drained_ms(stalls[index]):
                # A packet's timestamp says how soon it can have come.
                arrived_ms = min(
                    arrived_ms, max(starts_ms[index], -inf if sent_ms is None else sent_ms + trip_ms)
                )
            elif sent_ms is not None:
                trip_ms = arrived_ms - sent_ms
            sooner_ms = sum(stall.duration_ms for stall in lost if stall.at_ms < arrived_ms)
            yield arrived_ms - sooner_ms, size, events, record

    return tape.retimed([list(retime(*turn)) for turn in zip(tape.turns, tape.starts_ms, strict=True)])


def _broken_line(call: Call, stalls: list[Stall]) -> tuple[int, Stall] | None:
    for stall in stalls:
        for turn in call.turns[1:] if stall.duration_ms >= NOTABLE_MS else ():
            if (
                turn.voiced_from_ms < stall.at_ms + stall.duration_ms
                and stall.at_ms < turn.voiced_to_ms + ENDPOINT_MS
            ):
                return turn.number, stall
    return None
