"""What stalls of the test machine do to a verdict. They excuse the faults that they could cause, and no others."""

from collections.abc import Callable, Iterator, Sequence

from gate.evidence.stalls import NOTABLE_MS, Backlog
from gate.model.findings import Cause, Fault, failing
from gate.model.heard import HeardCall
from gate.model.kinds import KINDS
from gate.model.page import IN_TIME_MS
from gate.model.records import Slip, Stall
from gate.model.wire import ENDPOINT_MS
from gate.model.wording import clock, span
from player.buffer import MAX_PREBUFFER_MS
from player.playback import BLOCK_MS

# Their advice is that of the blame `rig`.
GATE_STALLED = Cause(
    "rig_stall", "gate", "the gate itself did not run for {duration} at {at}", "", "warn", "rig"
)
BROWSER_STALLED = Cause(
    "rig_stall", "browser", "the browser fell {duration} behind at {at}", "", "warn", "rig"
)


def stall_warnings(call: HeardCall) -> Iterator[Fault]:
    """Yield a warning for each long stall."""
    slipped_ms = {record.at_ms for record in call.records if isinstance(record, Slip)} if call.page else ()
    for stall in _notable(call.stalls):
        yield _warning(call, stall, BROWSER_STALLED if stall.at_ms in slipped_ms else GATE_STALLED)


def inconclusive_reason(
    call: HeardCall, faults: list[Fault], failing_if: Callable[[Backlog], list[Fault]] | None
) -> str | None:
    """Say why the stalls leave the verdict open, if they do. Faults that they may have caused get the blame `rig`.

    `failing_if` gives the failing faults of the same call with other arrival times, where it can be replayed.
    """
    failed = failing(faults)
    if not call.stalls or any(KINDS[fault.kind].stall_proof for fault in failed):
        return None
    if failing_if is None:
        return _by_nearness(call, failed)
    for fault in faults:
        if KINDS[fault.kind].buffer_may_cure and fault.severity == "warn" and _follows_stall(call, fault):
            fault.blame = "rig"
    if reason := _by_replay(call, failed, failing_if):
        for fault in failed:
            fault.blame, fault.severity = "rig", "warn"
        if not _notable(call.stalls):
            faults.append(_warning(call, _longest(call.stalls), GATE_STALLED))
    return reason


def _by_replay(
    call: HeardCall, failed: list[Fault], failing_if: Callable[[Backlog], list[Fault]]
) -> str | None:
    stalled = f"the test machine stalled {_when(_longest(call.stalls))}"
    still_failing = failing_if("early")
    if bool(still_failing) != bool(failed) or (not failed and failing_if("split")):
        return f"{stalled}, and the verdict hangs on when the agent's audio really came"
    if not failed or not _notable(call.stalls):
        return None
    # An agent that stalled along with the gate may have filled its stream with silence.
    still_failing = [f for f in failing_if("agent_too") if f.kind != "dropout" or not _follows_stall(call, f)]
    if not still_failing:
        return f"{stalled}, and the agent may have been held up with it"
    broken = [_broken_line(call, fault) for fault in still_failing]
    if all(broken) and (first := broken[0]):
        return f"the test machine stalled at {clock(first[1].at_ms)} and broke up line {first[0]}"
    return None


def _by_nearness(call: HeardCall, failed: list[Fault]) -> str | None:
    """A page cannot be played again with other timing, so a fault is in doubt if enough of a stall lies on it."""
    blamed = []
    for fault in failed:
        if stall := _stall_on(call, fault):
            fault.blame, fault.severity = "rig", "warn"
            blamed.append(stall)
    if failed and len(blamed) == len(failed):
        return f"the test machine stalled {_when(_longest(blamed))}, which may be all that went wrong"
    # While its clock stood still, the page was given more audio than it would have had.
    for slip in call.page.slips if call.page and not failed else ():
        arriving = any(reply.first_speech_ms < slip.at_ms < reply.last_speech_ms for reply in call.replies)
        if arriving and slip.duration_ms >= 2 * NOTABLE_MS:
            return f"the test machine held up the page's sound {_when(slip)}, which may hide a gap"
    return None


def _stall_on(call: HeardCall, fault: Fault) -> Stall | None:
    kind = KINDS[fault.kind]
    if kind.timed:
        late_ms = call.page.late_ms(fault.at_ms) if call.page else 0.0
        end_ms = fault.at_ms + fault.duration_ms + late_ms + BLOCK_MS
        near = _within(call.stalls, fault.at_ms - 2 * IN_TIME_MS, end_ms)
        # Audio that the page had already does not depend on the gate, so only a long stall excuses that.
        near = [stall for stall in near if fault.blame != "client" or stall.duration_ms >= NOTABLE_MS / 2]
        if near and sum(stall.duration_ms for stall in near) >= fault.duration_ms / 2:
            return _longest(near)
    broken = _broken_line(call, fault) if kind.turn_taking and fault.blame != "client" else None
    return broken[1] if broken else None


def _broken_line(call: HeardCall, fault: Fault) -> tuple[int, Stall] | None:
    """A line with a hole in it can upset its own turn and the next, and what the agent understood from then on."""
    kind = KINDS[fault.kind]
    if kind.hole or kind.stall_proof:
        return None
    first = 1 if kind.content or fault.line >= len(call.turns) else max(1, fault.line - 1)
    for turn in call.turns[first : fault.line + 1]:
        if stalls := _within(_notable(call.stalls), turn.voiced_from_ms, turn.voiced_to_ms + ENDPOINT_MS):
            return turn.number, stalls[0]
    return None


def _follows_stall(call: HeardCall, fault: Fault) -> bool:
    return bool(_within(_notable(call.stalls), fault.at_ms - MAX_PREBUFFER_MS, fault.at_ms + 0.001))


def _within(stalls: Sequence[Stall], from_ms: float, to_ms: float) -> list[Stall]:
    return [stall for stall in stalls if stall.at_ms < to_ms and stall.at_ms + stall.duration_ms > from_ms]


def _notable(stalls: Sequence[Stall]) -> list[Stall]:
    return [stall for stall in stalls if stall.duration_ms >= NOTABLE_MS]


def _longest(stalls: Sequence[Stall]) -> Stall:
    return max(stalls, key=lambda stall: stall.duration_ms)


def _warning(call: HeardCall, stall: Stall, cause: Cause) -> Fault:
    return cause.at(stall.at_ms, stall.duration_ms, call.turn_at(stall.at_ms).number)


def _when(stall: Stall) -> str:
    return f"for {span(stall.duration_ms)} at {clock(stall.at_ms)}"
