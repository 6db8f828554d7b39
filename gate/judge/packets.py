"""Packets that the real network lost or reordered, before any shaper of ours saw them.

The saved audio is in order of arrival, so it has a joint wherever that happened, which is no flaw of the agent's
voice. And an underrun there is loss, whatever the times of arrival suggest.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gate.checks import gaps
from gate.events import Audio
from gate.model.findings import Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.wording import clock, counted, span
from player.chunks import Played

# A flaw this close to a joint may be the joint itself.
_NEAR_MS = 100.0
_MADE_BY_A_JOINT = {"click", "splice", "dropout", "clipped_start", "clipped_end", "repeat", "level_jump"}
# A hole this long can hold a whole word, and leave quiet on both of its sides.
_WORD_MS = 300.0
_LOST = (
    "{lost} of the agent's never arrived here: the real network lost them. No buffer brings them back, so look "
    "for loss on the path, such as Wi-Fi or a full link."
)
_LATE = (
    "Every packet arrived, but some too late. A capture at one place cannot show whether they left late or were "
    "held up: compare it with one taken at the agent; {cure}."
)


@dataclass(frozen=True, slots=True)
class _Joint:
    """A place between two played packets where the saved audio does not run on."""

    start_ms: float
    end_ms: float
    lost: int  # packets that never arrived
    lost_ms: float


def _joints(call: HeardCall) -> list[_Joint]:
    if not call.media.rtp:
        return []
    saved = {e.offset: e.sequence or 0 for r in call.received for e in r.events if type(e) is Audio}
    offsets, arrived = sorted(saved), sorted(set(saved.values()))
    broken = [offset for before, offset in pairwise(offsets) if saved[offset] != saved[before] + 1]
    joints = []
    for left, right in pairwise(played for played in call.played if played.chunk.payload):
        first, last = left.chunk.sequence or 0, right.chunk.sequence or 0
        lost = last - first - (bisect_left(arrived, last) - bisect_left(arrived, first))
        low, high = sorted((left.chunk.offset, right.chunk.offset))
        if lost or bisect_left(broken, high + 1) > bisect_left(broken, low + 1):
            lost_ms = min(lost * left.chunk.duration_ms, right.start_ms - left.end_ms)
            joints.append(_Joint(left.end_ms, right.start_ms, lost, lost_ms))
    return joints


def _near(joints: Sequence[_Joint], start_ms: float, end_ms: float, margin_ms: float) -> Sequence[_Joint]:
    first = bisect_left(joints, start_ms - margin_ms, key=lambda joint: joint.end_ms)
    return joints[first : bisect_left(joints, end_ms + margin_ms, key=lambda joint: joint.start_ms)]


def without_joints(call: HeardCall, found: list[Found]) -> Iterator[Found]:
    """Leave out the flaws that a lost or reordered packet explains, and say what the losses left unknown."""
    joints = _joints(call)
    for one in found:
        near = isinstance(one, Fault) and _near(joints, one.at_ms, one.at_ms + one.duration_ms, _NEAR_MS)
        if not (isinstance(one, Fault) and near and one.kind in _MADE_BY_A_JOINT):
            yield one
    heard_as_faults = {gap.at_ms for gap in call.gaps if gap.kind == "underrun"}
    unknown = [j for j in joints if j.lost_ms >= _WORD_MS and j.start_ms not in heard_as_faults]
    if unknown:
        yield Unchecked(
            "underrun",
            f"{span(sum(joint.lost_ms for joint in unknown))} of the agent's packets never arrived, first at "
            f"{clock(unknown[0].start_ms)}. The agent was quiet on both sides, but they may have held words",
        )


def explain_real_network(call: HeardCall, faults: list[Fault]) -> None:
    """Correct the cause of gaps that no shaper made. In a capture, the path is not part of the agent."""
    unshaped = [f for f in faults if f.kind in ("underrun", "pause") and f.blame in ("agent", "both")]
    joints = _joints(call) if unshaped else []
    for fault in unshaped if call.media.rtp else ():
        end_ms = fault.at_ms + fault.duration_ms
        near = _near(joints, fault.at_ms, end_ms, 1)
        if sum(joint.lost_ms for joint in near) >= fault.duration_ms / 2:
            fault.cause = (
                gaps.UNDERRUN.because("lost_on_path", _LOST) if fault.kind == "underrun" else fault.cause
            )
            fault.facts["lost"] = counted(sum(joint.lost for joint in near), "packet")
            fault.blame = "network" if call.recorded else fault.blame
        elif call.recorded and not _sender_paused(call.played, fault.at_ms, end_ms):
            fault.blame = "unknown"
            if "cure" in fault.facts:
                fault.cause = fault.cause.because("late_packets", _LATE)


def _sender_paused(played: Sequence[Played], start_ms: float, end_ms: float) -> bool:
    """Whether the sender's own clock shows that it sent nothing for most of a gap."""
    before, after = (
        bisect_left(played, at_ms - 0.5, key=lambda p: p.start_ms) for at_ms in (start_ms, end_ms)
    )
    if not 0 < before <= after < len(played):
        return False
    left, right = played[before - 1].chunk, played[after].chunk
    if left.media_ms is None or right.media_ms is None:
        return False
    sent_ms = ((right.sequence or 0) - (left.sequence or 0)) * left.duration_ms
    return right.media_ms - left.media_ms - sent_ms >= (end_ms - start_ms) / 2
