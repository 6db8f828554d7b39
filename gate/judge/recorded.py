"""What a recording cannot show: who caused a fault, and why a reply ends where it does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gate.checks.samples import check_sound
from gate.model.findings import Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.records import Recorded

# No network or phone line makes these.
_ONLY_AN_AGENTS = {"garbled", "wrong_speed", "repeat", "stale_audio", "voice_change", "drone"}
_CUTS = {"clipped_start", "clipped_end", "splice", "click"}
_NEAR_EDGE_MS = 200.0
_NO_ANSWER = (
    "A recording does not show whether the agent heard the line. If its log has no transcript at that time, check "
    "its voice detection. If it has one, look for a model or tool call that failed."
)
# In place of advice that speaks of a scenario or of the connection.
_ADVICE = {
    "missing_turn": _NO_ANSWER,
    "unanswered": "Listen to the line, since only its words show that it asked for an answer. To put the same line "
    "to the agent again, make a scenario with `playgate init DIR --from FILE`.",
    "no_voice": "Listen to `heard.wav`: the caller may have heard only ringing or music. Check --agent-channel too.",
    "dropout": "The agent's audio came late, or packets were lost on the way. A packet capture of such a call "
    "tells which: `playgate check call.pcap`.",
    "overlap": "The agent took a pause for the end of the caller's turn, or did not stop when the caller spoke. "
    "Check the silence that ends a turn, and that it clears its queued audio when it is interrupted.",
}


def judge_sound(call: HeardCall, recorded: Recorded) -> Iterator[Found]:
    """Run the sound checks on each channel that is judged, apart from the others."""
    yield from (Unchecked(what, why) for what, why in recorded.unchecked)
    sides = zip((call, *call.other_channels), recorded.channels, recorded.open_edges_ms, strict=False)
    for side, channel, edges_ms in sides:
        for found in check_sound(side):
            if isinstance(found, Fault):
                if found.kind in _CUTS and _is_at_edge(found, edges_ms):
                    continue
                if call.other_channels:
                    found.cause = replace(found.cause, message=f"on channel {channel}, {found.cause.message}")
            yield reblamed(call, found)


def _is_at_edge(fault: Fault, edges_ms: Sequence[float]) -> bool:
    return fault.duration_ms < 2 * _NEAR_EDGE_MS and any(
        fault.at_ms - _NEAR_EDGE_MS <= edge_ms <= fault.at_ms + fault.duration_ms + _NEAR_EDGE_MS
        for edge_ms in edges_ms
    )


def reblamed(call: HeardCall, found: Found) -> Found:
    """Blame the agent only where the sound itself tells. A capture shows more, and keeps its blame."""
    if isinstance(found, Unchecked) and found.what == "limits.answer":
        return Unchecked(found.what, "a recorded call does not show tools, so a filler counts as the answer")
    if isinstance(found, Fault) and call.media.played_by == "unknown":
        found.blame = "agent" if found.kind in _ONLY_AN_AGENTS and call.media.has_caller else "unknown"
        if advice := _ADVICE.get(found.kind):
            found.cause = replace(found.cause, advice=advice, advice_for={})
    return found
