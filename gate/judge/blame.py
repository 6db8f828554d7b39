"""Whose fault it is: found by judging the same call again without the shaper."""

from collections import defaultdict

from gate.model.findings import Blame, Fault
from gate.model.heard import HeardCall
from gate.model.kinds import KINDS
from player.chunks import Reply

# With a hole this long in a line, the agent heard something other than what was said.
UPLINK_HOLD_MS = 150.0
_BROKEN_LINE = (
    "The `{profile}` profile held up line {line} for {hold_ms} on its way to the agent, which then heard something "
    "other than what was said. Place the call again with another `--seed` to see whether the fault stays."
)
_LATE_LINE = (
    "The `{profile}` profile brought line {line} to the agent {lag_ms} late, which left it little or no time to "
    "answer. Check that the link's rate is enough for the caller's audio format."
)


def assign_blame(call: HeardCall, faults: list[Fault], unshaped: list[Fault] | None) -> None:
    """Give each fault that has none its blame. `unshaped` holds the faults of the call without the shaper, if any."""
    with_shaper, without = _by_line(faults), _by_line(unshaped or [])
    for fault in faults:
        if fault.blame is None:
            near = [(fault.kind, fault.line + step) for step in (-1, 0, 1)]
            before, after = (
                [other for key in near for other in index[key] if _alike(fault, other)]
                for index in (with_shaper, without)
            )
            fault.blame = "agent" if unshaped is None else _compare(fault, before, after)
        hold_ms = call.turns[fault.line].hold_ms if fault.line < len(call.turns) else 0.0
        # A hold explains a broken limit only if the fault is over the limit by no more than the hold.
        over_ms = fault.duration_ms - fault.facts.get("limit_ms", fault.duration_ms)
        held = hold_ms >= max(UPLINK_HOLD_MS, over_ms)
        if held and KINDS[fault.kind].turn_taking and fault.blame not in ("network", "client"):
            fault.blame, fault.cause = "unknown", fault.cause.because("broken_line", _BROKEN_LINE)
            fault.facts["hold_ms"] = hold_ms
        if fault.kind in ("missing_turn", "unanswered") and fault.line < len(call.turns):
            turn = call.turns[fault.line]
            if turn.outcome == "timeout" and turn.lag_ms > (turn.end_ms - turn.voiced_to_ms) / 2:
                fault.blame, fault.cause = "network", fault.cause.because("late_line", _LATE_LINE)
                fault.facts["lag_ms"] = turn.lag_ms


def _by_line(faults: list[Fault]) -> dict[tuple[str, int], list[Fault]]:
    index = defaultdict(list)
    for fault in faults:
        index[fault.kind, fault.line].append(fault)
    return index


def _compare(fault: Fault, before: list[Fault], after: list[Fault]) -> Blame:
    if not after:
        return "network"
    before_ms, after_ms = (sum(other.duration_ms for other in faults) for faults in (before, after))
    # Jitter moves the edges of the agent's own hole a little, and earns no share of the blame for that.
    shrinks = KINDS[fault.kind].timed and (
        before_ms - after_ms > max(60.0, 0.15 * before_ms) or len(after) < len(before)
    )
    return "both" if shrinks else "agent"


def _alike(one: Fault, other: Fault) -> bool:
    ours, theirs = _extent(one.reply), _extent(other.reply)
    if ours is None or theirs is None:
        return one.line == other.line
    return ours[0] <= theirs[1] and theirs[0] <= ours[1]


def _extent(reply: Reply | None) -> tuple[int, int] | None:
    """A reply's place in the agent's audio, which is the same on every network."""
    if reply is None or reply.first_chunk is None or reply.last_chunk is None:
        return None
    return reply.first_chunk.offset, reply.last_chunk.offset
