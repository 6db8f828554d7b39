"""Whose fault it is: found by judging the same call again without the shaper."""

from collections import defaultdict

from gate.call.engine import Call
from gate.model.findings import Blame, Fault
from player.chunks import Reply

# With a hole this long in a line, the agent heard something other than what was said.
UPLINK_HOLD_MS = 150.0
_TURN_TAKING = {
    "missing_turn", "split_turn", "phantom_turn", "unanswered", "overlap", "self_interruption",
    "needless_stop", "wrong_speaker", "unexpected_speech",
}  # fmt: skip
# The faults whose length is their size. The others are there or not.
_SIZED = {"underrun", "pause", "overlap", "latency"}


def assign_blame(call: Call, faults: list[Fault], unshaped: list[Fault] | None) -> None:
    """`unshaped` holds the faults of the call without the shaper; None if it had none."""
    with_shaper, without = _by_line(faults), _by_line(unshaped or [])
    for fault in faults:
        if fault.blame is None:
            near = [(fault.kind, fault.line + step) for step in (-1, 0, 1)]
            before, after = (
                [other for key in near for other in index[key] if _alike(fault, other)]
                for index in (with_shaper, without)
            )
            fault.blame = "agent" if unshaped is None else _compare(fault, before, after)
        held = fault.line < len(call.turns) and call.turns[fault.line].hold_ms >= UPLINK_HOLD_MS
        if held and fault.kind in _TURN_TAKING and fault.blame != "network":
            fault.blame = "unknown"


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
    shrinks = fault.kind in _SIZED and (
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
