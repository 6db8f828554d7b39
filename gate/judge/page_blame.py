"""Which faults are the page's own, and which the test machine may have made."""

from bisect import bisect_left, bisect_right

from gate.events import Closed
from gate.evidence.page.build import Heard
from gate.judge.stalls import NOTABLE_MS
from gate.model.findings import Blame, Fault, failing
from gate.model.page import PAGE_CLOSED
from gate.model.records import Received, Stall
from gate.model.wire import ENDPOINT_MS
from gate.model.wording import clock, span
from player.playback import BLOCK_MS

# From leaving the shaper, audio needs this long to cross the page's main thread and reach its audio thread.
IN_TIME_MS = 2 * BLOCK_MS
# A player may hold back the last, partial block of a chunk until the next chunk fills it.
_HELD_BACK_MS = 12.0
_LATE = "its audio did not come in time"
_TIMED = {"underrun", "pause", "overlap", "dropout", "latency", "slow_stop"}
_TURN_TAKING = {"missing_turn", "unanswered", "overlap", "self_interruption", "needless_stop", "slow_stop"}


def blame_page(heard: Heard, received: list[Received], faults: list[Fault]) -> None:
    """Mark what the page made of audio that reached it in time. The rest is left to the usual comparison."""
    call = heard.call
    hung_up = (
        call.closed and isinstance(call.closed.event, Closed) and call.closed.event.reason == PAGE_CLOSED
    )
    for fault in faults:
        if fault.kind in ("underrun", "pause"):
            _gap(heard, received, fault)
        elif fault.kind == "slow_stop":
            _slow_stop(heard, fault)
        elif fault.kind == "latency" and not call.by_sound:
            _latency(heard, fault)
        elif fault.kind == "overlap" and not call.by_sound and call.turns[fault.line].line:
            played = call.player.played
            entry = played[min(len(played) - 1, bisect_right(played, fault.at_ms, key=lambda p: p.end_ms))]
            turn = call.turns[fault.line]
            if any(
                reply.cancelled_ms < fault.at_ms - IN_TIME_MS
                for reply in turn.cut_into
                if reply is entry.reply
            ):
                fault.blame = "client"
        elif (
            hung_up
            and fault.kind in ("missing_turn", "unanswered", "incomplete")
            and fault.line >= len(call.turns) - 1
        ):
            fault.blame = "client"
            fault.message = fault.message.replace("the agent hung up", "the page hung up")


def _gap(heard: Heard, received: list[Received], fault: Fault) -> None:
    if (hole := heard.hole_at(fault.at_ms)) is None:
        return
    late_ms = heard.late_ms(hole.start_ms)
    if fault.blame == "client":
        # Our own player is excused for filling up again. Here the player is what is being gated.
        fault.severity = "fail"
    if hole.place_ms is not None:
        in_time = heard.deliveries.at(hole.place_ms + _HELD_BACK_MS).at_ms <= hole.start_ms - IN_TIME_MS
        fault.blame = "client" if in_time else fault.blame
    else:
        blame = _by_traffic(received, hole.start_ms - IN_TIME_MS, hole.end_ms + late_ms)
        fault.blame = blame if heard.call.by_sound or blame == "client" else None
    if fault.blame == "client":
        fault.message = fault.message.replace(_LATE, "the page left a gap in audio that it already had")
    elif fault.blame == "unknown":
        fault.message = fault.message.replace(
            _LATE, "give `agent.protocol` to learn whether its audio was late"
        )


def _by_traffic(received: list[Received], from_ms: float, to_ms: float) -> Blame:
    """Where the audio cannot be followed: sound that resumes with no new message was in the page already."""
    first = bisect_left(received, from_ms, key=lambda record: record.at_ms)
    during = [r for r in received[first : bisect_right(received, to_ms, key=lambda r: r.at_ms)] if r.bytes]
    if not during:
        return "client" if sum(record.bytes for record in received[:first]) >= 4000 else "unknown"
    if during[0].at_ms - during[0].arrived_ms > BLOCK_MS and during[0].arrived_ms < from_ms + IN_TIME_MS:
        return "network"
    return "agent" if during[0].at_ms - from_ms > 2 * IN_TIME_MS else "unknown"


def _slow_stop(heard: Heard, fault: Fault) -> None:
    call = heard.call
    turn, limit_ms = call.turns[fault.line], call.settings.limits.stop_ms
    told_ms = max(reply.cancelled_ms for reply in turn.cut_into)
    if told_ms + IN_TIME_MS <= turn.voiced_from_ms + limit_ms:
        fault.blame, fault.severity = "client", "fail"
        fault.message += f". The page was told to stop at {clock(told_ms)}, and played on"


def _latency(heard: Heard, fault: Fault) -> None:
    """The page's, if the speech reached it within the limit and it held that back."""
    limits, turn = heard.call.settings.limits, heard.call.turns[fault.line]
    limit_ms = limits.answer_ms if fault.message.startswith("the answer") else limits.voice_to_voice_ms
    replies = [r for r in turn.answers if abs(r.first_heard_ms - fault.at_ms - fault.duration_ms) < 1]
    if (
        limit_ms
        and replies
        and replies[0].first_speech_ms + IN_TIME_MS - fault.at_ms <= limit_ms < fault.duration_ms
    ):
        fault.blame = "client"


def doubt(heard: Heard, faults: list[Fault], stalls: list[Stall], slips: list[Stall]) -> str | None:
    """Why stalls of the gate, or slips of the page's audio clock, leave the verdict open, if they do.

    A page cannot be played again with other timing, so a fault is in doubt if enough of a stall lies on it.
    """
    failed, blamed = failing(faults), []
    for fault in failed:
        if stall := _cause(heard, fault, stalls):
            fault.blame, fault.severity = "rig", "warn"
            blamed.append(stall)
    if failed and len(blamed) == len(failed):
        worst = max(blamed, key=lambda stall: stall.duration_ms)
        return f"the test machine stalled {_when(worst)}, which may be all that went wrong"
    # While its clock stood still, the page was given more audio than it would have had.
    for slip in slips if not failed else ():
        arriving = any(r.first_speech_ms < slip.at_ms < r.last_speech_ms for r in heard.call.replies.all)
        if arriving and slip.duration_ms >= 2 * NOTABLE_MS:
            return f"the test machine held up the page's sound {_when(slip)}, which may hide a gap"
    return None


def _when(stall: Stall) -> str:
    return f"for {span(stall.duration_ms)} at {clock(stall.at_ms)}"


def _cause(heard: Heard, fault: Fault, stalls: list[Stall]) -> Stall | None:
    def within(from_ms: float, to_ms: float) -> list[Stall]:
        return [s for s in stalls if s.at_ms < to_ms and s.at_ms + s.duration_ms > from_ms]

    if fault.kind in _TIMED:
        late_ms = heard.late_ms(fault.at_ms)
        near = within(fault.at_ms - 2 * IN_TIME_MS, fault.at_ms + fault.duration_ms + late_ms + BLOCK_MS)
        # Audio that the page had already does not depend on the gate, so only a real freeze excuses that.
        near = [stall for stall in near if fault.blame != "client" or stall.duration_ms >= NOTABLE_MS / 2]
        if near and sum(stall.duration_ms for stall in near) >= fault.duration_ms / 2:
            return max(near, key=lambda stall: stall.duration_ms)
    if fault.kind in _TURN_TAKING and fault.blame != "client" and 0 < fault.line < len(heard.call.turns):
        turn = heard.call.turns[fault.line]
        broke = within(turn.voiced_from_ms, turn.voiced_to_ms + ENDPOINT_MS)
        return next((stall for stall in broke if stall.duration_ms >= NOTABLE_MS), None)
    return None
