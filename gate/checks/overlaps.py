"""`overlap`: the agent's speech is heard while the caller speaks, or two replies arrive shuffled together."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from gate.checks.interruptions import stop_of
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from gate.model.wording import counted
from player.chunks import Played
from player.completion import CONDITIONS

# Speech that begins this soon into the first line cannot be a reaction to it.
_LATE_GREETING_MS = 800.0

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
    "The agent fell silent and then went on answering line {before}. Close that gap, or give it a longer `quiet`.",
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
        if not turn.backchannel_of and (heard := list(_heard_over(call, turn))):
            counted_already.update(id(played) for played, _, _ in heard)
            start_ms, end_ms = heard[0][1], heard[-1][2]
            chunks = len({id(played) for played, _, _ in heard})
            facts = {"completion": ",".join(call.settings.completion), "before": turn.number - 1}
            fault = _cause(call, turn, heard[0][0]).at(start_ms, end_ms - start_ms, turn.number, **facts)
            yield of_chunks(fault, chunks)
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
        if entry.chunk.speech and entry.reply not in excused:
            for start_ms, end_ms in entry.speech():
                if start_ms < until_ms and end_ms > from_ms:
                    yield entry, max(start_ms, from_ms), min(end_ms, until_ms)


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
