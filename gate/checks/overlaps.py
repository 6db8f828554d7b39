"""`overlap`: the agent's speech is heard while the caller speaks, or two replies arrive shuffled together."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from gate.checks.interruptions import STALE_MS, opening_ms, stop_of
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from gate.model.wording import counted
from player.chunks import Played, stretches
from player.completion import CONDITIONS, MURMUR_MS

# Speech that begins this soon into the first line cannot be a reaction to it.
_LATE_GREETING_MS = 800.0
# Two who start within this of each other, after a silence, could not have heard one another.
_COLLISION_MS, _COLLISION_SILENCE_MS = 500.0, 1000.0
# Murmurs closer together than this are speech with pauses in it.
_MURMUR_SPACING_MS = 1500.0

_HEARD_OVER = "the agent was heard over line {line} for {duration} from {at} ({chunks_in_words})"
_TOO_EAGER = "The agent probably took a pause in the line for its end. "
CUT_IN = Cause(
    "overlap",
    "cut_in",
    _HEARD_OVER,
    _TOO_EAGER
    + "Lengthen the silence that ends a turn, or give the line before a longer `quiet` if the agent was "
    "still answering it.",
    advice_for={
        "realtime": _TOO_EAGER + "Raise `turn_detection.silence_duration_ms`, or use `semantic_vad`.",
        "gemini": _TOO_EAGER + "Raise `automaticActivityDetection.silenceDurationMs`.",
        "elevenlabs": _TOO_EAGER + "Lower `turn.turn_eagerness`.",
        "pipecat": _TOO_EAGER + "Raise `VADParams.stop_secs`, or the stop strategy's `user_speech_timeout`.",
        "livekit": _TOO_EAGER + "Raise `min_delay` under `turn_handling`'s `endpointing`.",
    },
)
NOT_STOPPED = Cause(
    "overlap",
    "not_stopped",
    _HEARD_OVER,
    "This line interrupts the agent, which was still heard after `limits.stop`. Stop, and clear the queued audio, "
    "as soon as the caller speaks.",
)
RELEASED_EARLY = Cause(
    "overlap",
    "released_early",
    _HEARD_OVER,
    "The line was released on `{completion}` alone, so the agent may not have finished. Drop `completion` to wait "
    "for all four conditions.",
)
LATE_GREETING = Cause(
    "overlap",
    "late_greeting",
    _HEARD_OVER,
    "This is probably a greeting that came after the caller had given up waiting. Greet sooner, or set "
    "`greeting: required`.",
)
STILL_ANSWERING = Cause(
    "overlap",
    "still_answering",
    _HEARD_OVER,
    "The agent fell silent and then went on answering line {before}. If it was waiting for a tool, put `tool: true` "
    "on that line, or else give the line a longer `quiet`.",
)
COLLISION = Cause(
    "overlap",
    "collision",
    "the agent began to speak at {at}, just as line {line} did, and stopped after {duration}",
    "Both broke a silence at once, as happens with an idle prompt. If it was still answering line {before}, put "
    "`tool: true` on that line.",
    "warn",
)
SHUFFLED = Cause(
    "overlap",
    "shuffled",
    "two replies arrived shuffled together, and played so from {at}",
    "Two responses were made at once. Cancel the first, or wait for it, before you start the second.",
)


def check(call: HeardCall) -> Iterator[Fault]:
    """Find each line that the agent was heard over, and replies that were mixed up."""
    counted_already: set[int] = set()
    for turn in call.turns[1:]:
        if (
            turn.backchannel_of
            or (turn.line and turn.line.silent)
            or not (heard := list(_heard_over(call, turn)))
        ):
            continue
        start_ms, end_ms = heard[0][1], heard[-1][2]
        replies = [reply for reply in call.replies if reply.last_heard_ms > start_ms - 2 * _MURMUR_SPACING_MS]
        spoken = stretches(replies)
        over = [(from_ms, to_ms) for from_ms, to_ms in spoken if from_ms < end_ms and to_ms > start_ms]
        if _are_murmurs(turn, over):
            continue
        counted_already.update(id(played) for played, _, _ in heard)
        cause = COLLISION if _is_collision(call, turn, spoken, over) else _cause(call, turn, heard[0][0])
        facts = {"completion": ",".join(call.settings.completion), "before": turn.number - 1}
        fault = cause.at(start_ms, end_ms - start_ms, turn.number, **facts)
        yield of_chunks(fault, len({id(played) for played, _, _ in heard}))
    yield from _interleaved(call, counted_already)


def _heard_over(call: HeardCall, turn: Turn) -> Iterator[tuple[Played, float, float]]:
    played, until_ms = call.played, min(turn.voiced_to_ms, call.end_ms)
    from_ms = turn.voiced_from_ms
    excused = []
    if turn.line and turn.line.interrupt_ms is not None:
        from_ms += call.settings.limits.stop_ms
        stop = stop_of(call, turn)
        excused = turn.cut_into if stop is None or stop.blame == "client" else []
    for index in range(bisect_right(played, from_ms, key=lambda entry: entry.end_ms), len(played)):
        if (entry := played[index]).start_ms >= until_ms:
            break
        if entry.chunk.speech and entry.reply not in excused and not _was_in_flight(turn, entry):
            for start_ms, end_ms in entry.speech():
                if start_ms < until_ms and end_ms > from_ms:
                    yield entry, max(start_ms, from_ms), min(end_ms, until_ms)


def _was_in_flight(turn: Turn, entry: Played) -> bool:
    """Whether it is a last chunk or two of the interrupted speech, which followed the clear and so opened a reply."""
    reply = entry.reply
    if reply is None or reply in turn.cut_into or not any(old.cancelled for old in turn.cut_into):
        return False
    return opening_ms(reply) < STALE_MS and entry.start_ms < reply.first_heard_ms + STALE_MS


def _are_murmurs(turn: Turn, over: list[tuple[float, float]]) -> bool:
    """Whether all that was heard over the line is a short "mm" now and then."""
    if not over or over[0][0] < turn.voiced_from_ms or turn.cut_into:
        return False
    are_apart = all(later[0] - earlier[1] >= _MURMUR_SPACING_MS for earlier, later in pairwise(over))
    return are_apart and all(to_ms - from_ms <= MURMUR_MS for from_ms, to_ms in over)


def _is_collision(
    call: HeardCall, turn: Turn, spoken: list[tuple[float, float]], over: list[tuple[float, float]]
) -> bool:
    """Whether the agent had finished, broke the silence as the caller did, and then gave way in time."""
    before = call.turns[turn.number - 1]
    if len(over) != 1 or before.outcome != "completed" or len(call.settings.completion) < len(CONDITIONS):
        return False
    (from_ms, to_ms), limit_ms = over[0], call.settings.limits.stop_ms
    was_silent = all(end_ms <= from_ms - _COLLISION_SILENCE_MS for _, end_ms in spoken if end_ms < from_ms)
    had_spoken = any(reply.first_heard_ms < from_ms for reply in before.answers)
    together = turn.start_ms - _COLLISION_MS <= from_ms <= turn.voiced_from_ms + _COLLISION_MS
    return had_spoken and was_silent and together and to_ms <= max(from_ms, turn.voiced_from_ms) + limit_ms


def _cause(call: HeardCall, turn: Turn, first: Played) -> Cause:
    if turn.line and turn.line.interrupt_ms is not None:
        return NOT_STOPPED
    if len(call.settings.completion) < len(CONDITIONS):
        return RELEASED_EARLY
    if (
        turn.number == 1
        and not call.turns[0].answers
        and first.start_ms < turn.voiced_from_ms + _LATE_GREETING_MS
    ):
        return LATE_GREETING
    if first.reply and first.reply.began_ms < turn.voiced_from_ms and turn.number > 1:
        return STILL_ANSWERING
    return CUT_IN


def of_chunks(fault: Fault, chunks: int) -> Fault:
    """Note how many chunks an overlap adds to `overlapping_chunks`."""
    fault.facts |= {"chunks": chunks, "chunks_in_words": counted(chunks, "chunk")}
    return fault


def _interleaved(call: HeardCall, counted_already: set[int]) -> Iterator[Fault]:
    spoken = [reply for reply in call.replies if reply.id is not None and reply.has_speech]
    for earlier, later in pairwise(sorted(spoken, key=lambda reply: reply.first_speech_ms)):
        if earlier.last_speech_ms < later.first_speech_ms:
            continue
        pair = [entry for entry in call.played if entry.reply in (earlier, later) and entry.chunk.speech]
        switches = [i for i, (a, b) in enumerate(pairwise(pair), 1) if a.reply is not b.reply]
        if len(switches) < 2:
            continue
        mixed = pair[switches[0] : switches[-1] + 1]
        start_ms, end_ms = mixed[0].start_ms, mixed[-1].end_ms
        fault = SHUFFLED.at(start_ms, end_ms - start_ms, call.turn_at(start_ms).number)
        yield of_chunks(fault, sum(id(entry) not in counted_already for entry in mixed))
