"""How long the caller waits for an answer: against the limits, against a baseline, and as the call goes on."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import combinations
from math import inf
from statistics import median

from gate.model.findings import Cause, Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from player.chunks import Played
from player.completion import answer_stretches

_NOTABLE_HOLD_MS = 200.0
_GROWTH_MS = 400.0
_GROWTH_TURNS = 4
# The share of pairs of turns in which the later one must be the slower.
_GROWTH_AGREEMENT = 0.85
_GROWTH_SAMPLE = 40

_ENDPOINTING = "The wait for the end of the caller's turn is often the largest part. "
SLOW_FIRST_SPEECH = Cause(
    "latency",
    "first_speech",
    "the first speech came {duration} after line {line}, over the limit of {limit_ms}",
    _ENDPOINTING + "Shorten it, and start the synthesis at the first sentence.",
    advice_for={
        "realtime": _ENDPOINTING + "Lower `turn_detection.silence_duration_ms`, or raise `eagerness`.",
        "gemini": _ENDPOINTING + "Lower `automaticActivityDetection.silenceDurationMs`.",
        "elevenlabs": _ENDPOINTING + "Raise `turn.turn_eagerness`, or choose a faster model.",
        "pipecat": _ENDPOINTING
        + "Lower `VADParams.stop_secs`, or the stop strategy's `user_speech_timeout`.",
        "livekit": _ENDPOINTING + "Lower `min_delay` and `max_delay` under `turn_handling`'s `endpointing`.",
    },
)
SLOW_PLAYER = SLOW_FIRST_SPEECH.because(
    "prebuffer",
    "The speech arrived within the limit, and the `{player}` player then held it for {held_ms}. "
    "`playgate tune RUN` finds the smallest prebuffer that holds.",
)
_ANSWER = "the answer came {duration} after line {line}, over the limit of {limit_ms}"
SLOW_ANSWER = Cause(
    "latency", "answer", _ANSWER, SLOW_FIRST_SPEECH.advice, advice_for=SLOW_FIRST_SPEECH.advice_for
)
SLOW_TOOL = Cause(
    "latency",
    "slow_tool",
    _ANSWER,
    "The tool {tool!r} took {tool_ms} of that. Speed it up, or start it sooner.",
)
SLOWER_THAN_BASELINE = Cause(
    "latency",
    "baseline",
    "median voice-to-voice rose from {before_ms} in the baseline to {after_ms}, beyond the tolerance of {tolerance_ms}",
    "Something in this release is slower. `playgate compare BEFORE AFTER` shows which turns changed.",
)
GROWTH = Cause(
    "latency_growth",
    "growth",
    "replies start later and later, from {first_ms} after line {first} to {duration} after line {line}",
    "A queue or the model's context is probably growing. Check that the agent reads the caller's audio as fast as "
    "it comes, and trim the history.",
)


def voice_to_voice_ms(turn: Turn) -> float | None:
    """From the line's last voiced sample to the first speech heard in reply."""
    return _wait_ms(turn, spoken[0][0]) if (spoken := turn.stretches) else None


def answer_ms(turn: Turn) -> float | None:
    """To the first speech after the turn's last tool, so that a filler cannot hide a slow tool."""
    return _wait_ms(turn, answer_heard_ms(turn))


def answer_heard_ms(turn: Turn) -> float:
    """Return when the answer itself was first heard, after any filler. Infinity if it was not."""
    if turn.awaits_result:
        return turn.result_ms or inf
    after_tools = [reply for reply in turn.answers if reply.tool_events == turn.tool_events]
    return spoken[0][0] if (spoken := answer_stretches(after_tools, turn.voiced_to_ms)) else inf


def _wait_ms(turn: Turn, heard_ms: float) -> float | None:
    if turn.line is None or turn.line.silent or turn.backchannel_of or heard_ms == inf or turn.is_unclear:
        return None
    return max(0.0, heard_ms - turn.voiced_to_ms)


def waits(call: HeardCall) -> list[tuple[Turn, float]]:
    """List each turn that has a voice-to-voice, with it."""
    return [(turn, wait_ms) for turn in call.turns if (wait_ms := voice_to_voice_ms(turn)) is not None]


def median_wait_ms(call: HeardCall) -> float | None:
    """Work out the median voice-to-voice."""
    return median(wait_ms for _, wait_ms in measured) if (measured := waits(call)) else None


def check(call: HeardCall) -> Iterator[Found]:
    """Hold each wait to the scenario's limits."""
    limits, measured = call.settings.limits, waits(call)
    for turn, first_ms in measured:
        if (limit_ms := limits.voice_to_voice_ms) is not None and first_ms > limit_ms:
            held_ms = _held_ms(call, turn.voiced_to_ms + first_ms)
            cause = (
                SLOW_PLAYER
                if first_ms - held_ms <= limit_ms and held_ms > _NOTABLE_HOLD_MS
                else SLOW_FIRST_SPEECH
            )
            yield cause.at(turn.voiced_to_ms, first_ms, turn.number, limit_ms=limit_ms, held_ms=held_ms)
        if (limit_ms := limits.answer_ms) is not None and (wait_ms := answer_ms(turn) or 0.0) > limit_ms:
            fault = SLOW_ANSWER.at(turn.voiced_to_ms, wait_ms, turn.number, limit_ms=limit_ms)
            for tool in call.tools:
                tool_ms = tool.end_ms - tool.start_ms
                if turn.start_ms < tool.start_ms < turn.end_ms and wait_ms / 3 < tool_ms < wait_ms:
                    fault.cause = SLOW_TOOL
                    fault.facts |= {"tool": tool.name or "tool", "tool_ms": tool_ms}
            yield fault
    if measured and (baseline := call.settings.baseline):
        typical_ms = median(wait_ms for _, wait_ms in measured)
        if typical_ms > baseline.voice_to_voice_ms + baseline.tolerance_ms:
            turn, wait_ms = max(measured, key=lambda pair: pair[1])
            yield SLOWER_THAN_BASELINE.at(
                turn.voiced_to_ms,
                wait_ms,
                turn.number,
                before_ms=baseline.voice_to_voice_ms,
                after_ms=typical_ms,
                tolerance_ms=baseline.tolerance_ms,
            )
    yield from _growth([(turn, wait_ms) for turn, wait_ms in measured if wait_ms > 0])
    yield from _untimed_answers(call, [turn for turn, _ in measured])


def _untimed_answers(call: HeardCall, turns: list[Turn]) -> Iterator[Unchecked]:
    for turn in turns:
        if turn.awaits_result and turn.result_ms is None and turn.outcome != "timeout":
            why = f"the reply to line {turn.number} has no pause that parts a filler from an answer"
            yield Unchecked("tool" if call.settings.limits.answer_ms is None else "limits.answer", why)
    undeclared = turns and not any(line.tool for line in call.settings.lines)
    if call.settings.limits.answer_ms is not None and "tools" not in call.signals and undeclared:
        yield Unchecked(
            "limits.answer",
            "this connection does not show tools, so a filler counts as the answer. Put `tool: true` on each line "
            "that needs one",
        )


def chunk_heard_at(call: HeardCall, heard_ms: float) -> Played | None:
    """Find the chunk that was playing at a time, or else the next one."""
    index = bisect_left(call.played, heard_ms + 0.01, key=lambda entry: entry.end_ms)
    return call.played[index] if index < len(call.played) else None


def _held_ms(call: HeardCall, heard_ms: float) -> float:
    return heard_ms - first.arrived_ms if (first := chunk_heard_at(call, heard_ms)) else 0.0


def _growth(measured: list[tuple[Turn, float]]) -> Iterator[Fault]:
    if len(measured) < _GROWTH_TURNS - 1:
        return
    sample = measured[:: -(-len(measured) // _GROWTH_SAMPLE)]
    slopes = [(b - a) / (late.number - early.number) for (early, a), (late, b) in combinations(sample, 2)]
    (first, first_ms), (last, last_ms) = measured[0], measured[-1]
    # Three turns fall in rising order by chance too often to count for as much.
    needed_ms = _GROWTH_MS if len(measured) >= _GROWTH_TURNS else 1.5 * _GROWTH_MS
    steady = sum(slope > 0 for slope in slopes) >= _GROWTH_AGREEMENT * len(slopes)
    if steady and median(slopes) * (last.number - first.number) >= needed_ms:
        yield GROWTH.at(last.voiced_to_ms, last_ms, last.number, first=first.number, first_ms=first_ms)
