"""`underrun` and `pause`: the queue ran dry, and more audio followed."""

from collections.abc import Iterator

from gate.call.engine import Call
from gate.checks.pace import starved_pace
from gate.model.findings import Fault
from gate.model.settings import PAUSE_MS
from gate.model.turns import Turn
from gate.model.wording import clock, reply_to, span
from player.gaps import Gap, find_gaps


def gaps_of(call: Call, since: int = 0) -> Iterator[Gap]:
    lines = [(turn.voiced_from_ms, turn.voiced_to_ms) for turn in call.turns[1:] if not turn.backchannel_of]
    return (gap for gap in find_gaps(call.player, lines, since) if gap.at_ms < call.end_ms)


def check(call: Call) -> Iterator[Fault]:
    gaps = list(gaps_of(call))
    broken = {gap.reply for gap in gaps if gap.kind == "underrun"}
    for gap in gaps:
        if gap.kind == "concealment":
            continue
        turn = call.turn_of(gap.reply, gap.at_ms)
        where = f"for {span(gap.duration_ms)} at {clock(gap.at_ms)}, in {reply_to(turn.number)}"
        fault = Fault(gap.kind, gap.at_ms, gap.duration_ms, turn.number, f"a pause grew {where}", gap.reply)
        if gap.kind == "underrun":
            fault.message = f"the voice broke off {where}: its audio did not come in time"
        elif gap.reply and gap.reply not in broken and (pace := starved_pace(call.player.played, gap.reply)):
            # A starved reply runs dry wherever its buffer gives out. That this fell in a pause is luck.
            broken.add(gap.reply)
            fault.kind = "underrun"
            fault.message = f"the voice stalled {where}: its audio came at only {pace:.2f} of real time"
        elif gap.duration_ms > (limit_ms := _pause_limit_ms(call, turn)):
            fault.message += f", over the limit of {span(limit_ms)}"
            if gap.waited_ms <= limit_ms:
                fault.blame = "client"
                fault.message += f", but only because the `{call.settings.player}` player filled up again"
            else:
                fault.severity = "fail"
                if "tools" not in call.signals:
                    fault.message += ". If the agent waits for a tool here, give the line a longer `quiet`"
        yield fault


def _pause_limit_ms(call: Call, turn: Turn) -> float:
    if (limit_ms := call.settings.limits.pause_ms) is not None:
        return limit_ms
    # Where tools cannot be seen, a line's own quiet window is how a script says that one may run.
    if "tools" not in call.signals and turn.line and turn.line.quiet_ms:
        return max(PAUSE_MS, turn.line.quiet_ms + PAUSE_MS)
    return PAUSE_MS
