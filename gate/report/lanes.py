"""What the timeline draws, read off a judged call. Spans are a start, an end and a label."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gate.judge.verdict import Judgement
from gate.model.heard import HeardCall
from gate.model.records import Stall
from gate.report.sound import silences
from gate.report.turn_steps import conditions
from gate.store.files import HEARD

DEPTH_MS = 10
QUIET, SPEECH, LOST = range(3)


@dataclass(frozen=True)
class Utterance:
    """A line or a reply, as it was heard."""

    at_ms: float
    end_ms: float
    line: int  # of its turn
    side: str  # agent or caller
    who: str
    text: str
    cut: bool = False


def transcript(call: HeardCall) -> list[Utterance]:
    """List what was heard, in order. A reply that never reached the ear is left to the event list."""
    if not call.media.has_caller:
        return []
    said = [
        Utterance(
            turn.voiced_from_ms,
            turn.voiced_to_ms,
            turn.number,
            "caller",
            f"Line {turn.number}",
            turn.line.text,
        )
        for turn in call.turns
        if turn.line and turn.voiced_from_ms < call.end_ms
    ]
    said += [
        Utterance(
            reply.first_heard_ms,
            max(reply.first_heard_ms, reply.last_heard_ms),
            call.turn_of(reply, reply.first_heard_ms).number,
            "agent",
            reply.speaker or "Agent",
            " ".join(reply.text.split()),
            reply.cancelled,
        )
        for reply in call.replies
        if reply.first_heard_ms < call.end_ms
    ]
    return sorted(said, key=lambda utterance: utterance.at_ms)


def spans(judgement: Judgement) -> dict[str, Any]:
    """Gather the spans and moments of every lane, by the names that lanes.js uses."""
    call, said = judgement.call, transcript(judgement.call)
    end_ms = call.end_ms
    return {
        "agentWords": [(u.at_ms, u.end_ms, u.text[:400] or u.who) for u in said if u.side == "agent"],
        "callerWords": [(u.at_ms, u.end_ms, u.text[:400] or u.who) for u in said if u.side == "caller"],
        "tools": [(tool.start_ms, min(tool.end_ms, end_ms), tool.name or "tool") for tool in call.tools],
        "stalls": [(*stall, "network stall") for stall in call.link_stalls],
        "freezes": [
            (stall.at_ms, stall.at_ms + stall.duration_ms, "stall of the test machine")
            for stall in call.records
            if isinstance(stall, Stall)
        ],
        "concealed": [(p.start_ms, p.end_ms, "concealed") for p in call.played if p.concealed],
        "conditions": sorted(one for turn in call.turns for one in conditions(call, turn)),
    }


def gaps(judgement: Judgement) -> list[tuple[float, float]]:
    """List the holes that the page can skip, merged and in order."""
    holes = []
    for finding in judgement.result.findings:
        if finding.kind in ("underrun", "pause"):
            holes.append((finding.at_ms, finding.duration_ms))
        elif finding.kind == "dropout":  # one finding may span many holes, and the speech between them
            holes += silences(judgement.run.file(HEARD), finding.at_ms, finding.at_ms + finding.duration_ms)
    merged: list[tuple[float, float]] = []
    for at_ms, duration_ms in sorted(holes):
        if merged and at_ms <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], at_ms + duration_ms))
        else:
            merged.append((at_ms, at_ms + duration_ms))
    return merged


def _table(rows: Iterator[tuple[float, float, float]]) -> NDArray[np.float64]:
    return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 3)


def arrivals(judgement: Judgement) -> NDArray[np.float64]:
    """Return three rows: each chunk's time before the shaper, its delay there, and its kind."""
    rows = _table(
        (r.arrived_ms, r.at_ms - r.arrived_ms, LOST if r.lost else SPEECH if chunk.speech else QUIET)
        for r, chunk in judgement.call.received_audio()
    )
    return rows[np.argsort(rows[:, 0], kind="stable")].T


def depth_ms(judgement: Judgement) -> NDArray[np.float64]:
    """Work out how much audio had arrived and was not yet heard, every `DEPTH_MS`."""
    call = judgement.call
    rtp = call.media.rtp
    played = [p for p in call.played if p.chunk.payload or not rtp]  # less what the buffer made up
    times_ms = np.arange(0, call.end_ms, DEPTH_MS)
    rows = _table((p.arrived_ms, p.start_ms, p.end_ms) for p in played)
    lengths_ms = rows[:, 2] - rows[:, 1]
    steps = np.concatenate((np.column_stack((rows[:, 0], lengths_ms)), _unplayed(judgement)))
    steps = steps[np.argsort(steps[:, 0])]
    came_ms = np.append(0, np.cumsum(steps[:, 1]))[np.searchsorted(steps[:, 0], times_ms, "right")]

    def since(moments_ms: NDArray[np.float64]) -> NDArray[np.float64]:
        """At each time, the sum of how long ago each past moment was."""
        moments_ms = np.sort(moments_ms)
        past = np.searchsorted(moments_ms, times_ms)
        total_ms: NDArray[np.float64] = past * times_ms - np.append(0, np.cumsum(moments_ms))[past]
        return total_ms

    depth: NDArray[np.float64] = np.maximum(0, came_ms - (since(rows[:, 1]) - since(rows[:, 2])))
    return depth


def _unplayed(judgement: Judgement) -> NDArray[np.float64]:
    """Steps of depth for audio that waited in the queue until a clear or the end of the call."""
    call = judgement.call
    cuts = [] if call.media.events_apart else call.clears
    waiting = {id(chunk) for chunk in call.unplayed}
    steps = []
    if cuts or waiting:
        heard_ms = {id(p.chunk): p.end_ms - p.start_ms for p in call.played}
        for record, chunk in judgement.call.received_audio():
            if (left_ms := chunk.duration_ms - heard_ms.get(id(chunk), 0.0)) < 0.01:
                continue
            if id(chunk) in waiting:
                steps.append((record.at_ms, left_ms))
            elif (index := bisect_left(cuts, record.at_ms, key=lambda cut: cut[0].at_ms)) < len(cuts):
                clear, reply = cuts[index]
                if reply.began_ms <= record.at_ms:
                    steps += [(record.at_ms, left_ms), (clear.at_ms, -left_ms)]
    return np.array(steps).reshape(-1, 2)
