"""`dead_air`: the line is quiet while the caller waits for an answer, or for what follows a filler."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from gate.checks.latency import answer_heard_ms
from gate.events import BackgroundSound, Ready
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall
from gate.model.settings import DEAD_AIR_MS
from gate.model.stretches import Stretch, joined
from gate.model.turns import FILLER_MS, PROMPT_MS, Turn

NOTICEABLE_MS = 3000.0
# The silence between two rings, or two bars of hold music, is part of that sound.
_INSIDE_SOUND_MS = 5500.0
# A knock does not tell the caller that somebody is still there.
_SOUND_MS, _SOUND_HOLE_MS = 400.0, 600.0

BEFORE_ANSWER = Cause(
    "dead_air",
    "slow_answer",
    "the caller heard nothing for {duration} from {at}, while waiting for the answer to line {line}{over}",
    "The agent was slow to answer, or missed the line and spoke only when its idle timer ran out. Find the slow "
    "stage in its log and have it say a filler first, or raise `limits.dead_air` if such a wait is fine.",
)
BEFORE_GREETING = Cause(
    "dead_air",
    "slow_greeting",
    "the caller heard nothing for {duration} from {at}, while waiting for the greeting{over}",
    "The agent was probably still starting up. Keep one warm, or raise `limits.dead_air` if such a wait is fine.",
)
AFTER_FILLER = Cause(
    "dead_air",
    "after_filler",
    "the caller heard nothing for {duration} from {at}, in the middle of {reply}{over}",
    "The agent was probably waiting for a tool. Speed the tool up, fill the wait with speech or hold music, "
    "or raise `limits.dead_air` if such a wait is fine.",
)


def check(call: HeardCall) -> Iterator[Fault]:
    """Find each long quiet wait. It warns above 3 s, and fails above `limits.dead_air`."""
    limits = call.settings.limits
    for turn in call.turns:
        if turn.backchannel_of or (turn.line and (turn.line.silent or turn.line.expect_silence)):
            continue
        for cause, from_ms, to_ms in _waits(call, turn):
            own_ms = max(limits.answer_ms or 0, (cause is BEFORE_ANSWER and limits.voice_to_voice_ms) or 0)
            fail_ms = max(DEAD_AIR_MS, own_ms) if limits.dead_air_ms is None else limits.dead_air_ms
            warn_ms = min(fail_ms, max(NOTICEABLE_MS, own_ms))
            if to_ms - from_ms <= warn_ms:
                continue
            from_ms, to_ms = _longest_quiet(call, from_ms, to_ms)
            if (counted_ms := to_ms - from_ms - _asked_for_ms(call, turn, from_ms, to_ms)) > warn_ms:
                fails = counted_ms > fail_ms
                over = f", over the limit of {fail_ms / 1000:g} s" if fails else ""
                fault = cause.at(from_ms, to_ms - from_ms, turn.number, over=over)
                fault.severity = "fail" if fails else "warn"
                yield fault


def _waits(call: HeardCall, turn: Turn) -> Iterator[tuple[Cause, float, float]]:
    """The times without voice in which the agent owed the caller something."""
    if turn.is_unclear or not (spoken := turn.stretches):
        return
    if turn.line:
        yield BEFORE_ANSWER, turn.voiced_to_ms, spoken[0][0]
    elif call.settings.must_greet and not call.recorded:
        # A phone that rings, or a page that loads, has not been picked up yet.
        ready_ms = next((seen.at_ms for seen in call.events if isinstance(seen.event, Ready)), 0.0)
        yield BEFORE_GREETING, ready_ms, spoken[0][0]
    for before, after in pairwise(spoken):
        if before[1] > turn.voiced_to_ms and _is_owed(call, turn, before, after):
            reported = (gap for gap in call.gaps if gap.kind == "underrun" or "done" in call.signals)
            if not any(before[1] - 1 <= gap.at_ms < after[0] for gap in reported):
                yield AFTER_FILLER, before[1], after[0]


def _is_owed(call: HeardCall, turn: Turn, before: tuple[float, float], after: tuple[float, float]) -> bool:
    """Whether the speech after a silence is part of the answer. An idle prompt is not."""
    if (answer_ms := answer_heard_ms(turn)) < inf and after[0] <= answer_ms + 1:
        return True
    if "done" in call.signals and any((before[1], after[0]) in reply.breaks for reply in turn.answers):
        return True
    if "tools" in call.signals or turn.awaits_result:
        return False
    said_ms = sum(to_ms - from_ms for from_ms, to_ms in turn.stretches if to_ms <= before[1])
    return said_ms <= FILLER_MS and after[1] - after[0] > min(PROMPT_MS, said_ms)


def _longest_quiet(call: HeardCall, from_ms: float, to_ms: float) -> tuple[float, float]:
    """The longest part of a wait in which there is no typing, music or ringback either."""
    sounds = joined(_other_sounds(call, from_ms, to_ms), _SOUND_HOLE_MS)
    edges_ms = [from_ms, *(ms for sound in sounds if sound.length_ms >= _SOUND_MS for ms in sound), to_ms]
    first, *later = zip(edges_ms[::2], edges_ms[1::2], strict=True)
    quiets = [first, *((start, end) for start, end in later if end - start > _INSIDE_SOUND_MS)]
    return max(quiets, key=lambda quiet: quiet[1] - quiet[0])


def _other_sounds(call: HeardCall, from_ms: float, to_ms: float) -> Iterator[Stretch]:
    """The pieces of sound that is no voice, on the agent's own track or on one beside it."""
    for index in range(bisect_right(call.played, from_ms, key=lambda entry: entry.end_ms), len(call.played)):
        if (entry := call.played[index]).start_ms >= to_ms:
            break
        if entry.chunk.sound:
            yield Stretch(entry.start_ms, entry.end_ms)
    for seen in call.events:
        if isinstance(sound := seen.event, BackgroundSound):
            start_ms = seen.at_ms - sound.began_ms_ago
            if start_ms < to_ms and start_ms + sound.duration_ms > from_ms:
                yield Stretch(max(from_ms, start_ms), start_ms + sound.duration_ms)


def _asked_for_ms(call: HeardCall, turn: Turn, from_ms: float, to_ms: float) -> float:
    """How much of a wait is the scenario's own doing: its tools' delays, the line's `quiet`, the link."""
    delays_ms, tools_ms = call.settings.tool_delays_ms, 0.0
    for tool in call.tools:
        until_ms = tool.end_ms if delays_ms is None else tool.start_ms + delays_ms.get(tool.name, 0.0)
        tools_ms += max(0.0, min(to_ms, until_ms) - max(from_ms, tool.start_ms))
    return max(tools_ms, (turn.line and turn.line.quiet_ms) or 0.0) + 2 * turn.lag_ms
