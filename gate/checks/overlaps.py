"""`overlap`: the agent's speech is heard while the caller speaks, or two replies arrive shuffled together."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from gate.call.engine import Call
from gate.checks.interruptions import stop_of
from gate.model.findings import Fault
from gate.model.turns import Turn
from gate.model.wording import clock, counted, span
from player.chunks import Played
from player.completion import CONDITIONS


def check(call: Call) -> Iterator[Fault]:
    counted_already: set[int] = set()
    for turn in call.turns[1:]:
        if not turn.backchannel_of and (heard := list(_heard_over(call, turn))):
            counted_already.update(id(played) for played, _, _ in heard)
            start_ms, end_ms = heard[0][1], heard[-1][2]
            chunks = len({id(played) for played, _, _ in heard})
            message = (
                f"the agent was heard over line {turn.number} for {span(end_ms - start_ms)} from "
                f"{clock(start_ms)} ({counted(chunks, 'chunk')}){_hint(call, turn)}"
            )
            yield Fault("overlap", start_ms, end_ms - start_ms, turn.number, message, chunks=chunks)
    yield from _interleaved(call, counted_already)


def _heard_over(call: Call, turn: Turn) -> Iterator[tuple[Played, float, float]]:
    played, until_ms = call.player.played, min(turn.voiced_to_ms, call.end_ms)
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


def _hint(call: Call, turn: Turn) -> str:
    if turn.line and turn.line.interrupt_ms is not None:
        return ""
    if len(call.settings.completion) < len(CONDITIONS):
        return f". The line was released on `{','.join(call.settings.completion)}` alone"
    if turn.number == 1 and not call.turns[0].answers:
        return ". If this is a late greeting, set `greeting: required`"
    if "tools" not in call.signals and turn.number > 1:
        return f". If it was still answering line {turn.number - 1}, give that line a longer `quiet`"
    return ""


def _interleaved(call: Call, counted_already: set[int]) -> Iterator[Fault]:
    spoken = [reply for reply in call.replies.all if reply.id is not None and reply.has_speech]
    for earlier, later in pairwise(sorted(spoken, key=lambda reply: reply.first_speech_ms)):
        if earlier.last_speech_ms < later.first_speech_ms:
            continue
        pair = [
            entry for entry in call.player.played if entry.reply in (earlier, later) and entry.chunk.speech
        ]
        switches = [i for i, (a, b) in enumerate(pairwise(pair), 1) if a.reply is not b.reply]
        if len(switches) < 2:
            continue
        mixed = pair[switches[0] : switches[-1] + 1]
        start_ms, end_ms = mixed[0].start_ms, mixed[-1].end_ms
        message = f"two replies arrived shuffled together, and played so from {clock(start_ms)}"
        chunks = sum(id(entry) not in counted_already for entry in mixed)
        yield Fault(
            "overlap", start_ms, end_ms - start_ms, call.turn_at(start_ms).number, message, chunks=chunks
        )
