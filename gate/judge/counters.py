"""The counters and each turn's times, read off a finished call."""

from bisect import bisect_left
from math import inf

from gate.call.engine import Call
from gate.checks import latency, turns
from gate.checks.gaps import gaps_of
from gate.checks.interruptions import stop_of
from gate.events import Audio
from gate.model.findings import Fault
from gate.model.result import Counters, TurnResult
from gate.model.settings import SIGNALS
from gate.model.turns import Turn
from gate.store.folder import Run
from player.chunks import Played


def rounded(value_ms: float | None) -> float | None:
    return None if value_ms is None else round(value_ms, 1)


def count(run: Run, call: Call, faults: list[Fault]) -> Counters:
    def of_kind(kind: str) -> list[Fault]:
        return [fault for fault in faults if fault.kind == kind]

    acks = turns.acknowledgements(call)
    stalls = run.profile.stalls("down", run.settings.seed, call.end_ms)
    spoken = [(reply.first_speech_ms, reply.last_heard_ms) for reply in call.replies.all if reply.has_speech]
    return Counters(
        underruns=len(of_kind("underrun")),
        underrun_ms=round(sum(fault.duration_ms for fault in of_kind("underrun")) + 0.0, 1),
        overlapping_chunks=sum(fault.chunks for fault in of_kind("overlap")),
        overlapping_lines=len({fault.line for fault in of_kind("overlap")}),
        scripted_lines=len(run.settings.lines),
        caller_turns=sum(turns.needs_turn(turn) and turns.taken(call, turn, acks) for turn in call.turns),
        missing_turns=len(of_kind("missing_turn")),
        pauses=len(of_kind("pause")),
        concealments=sum(gap.kind == "concealment" for gap in gaps_of(call)),
        unheard_at_close_ms=round(call.unheard_at_close_ms + 0.0, 1),
        profile_stalls=len(stalls),
        # A stall that holds up a reply's first speech ends as that speech arrives.
        stalls_in_speech=sum(any(a <= end + 1 and start < b for a, b in spoken) for start, end in stalls),
    )


def unobservable(call: Call) -> list[str]:
    seen = set(call.signals)
    if not call.replies.any_text and any(reply.has_speech for reply in call.replies.all):
        seen.discard("text")
    if turns.acknowledgements(call) is None:
        seen.discard("caller_turn")
    hidden = [signal for signal in SIGNALS if signal not in seen]
    interrupts = any(line.interrupt_ms is not None for line in call.settings.lines)
    return [*hidden, "stop"] if interrupts and call.settings.stop_unobservable else hidden


def turn_results(run: Run, call: Call) -> list[TurnResult]:
    shaped_ms = {
        id(event): record.at_ms - record.arrived_ms
        for record in run.received
        for event in record.events
        if isinstance(event, Audio) and event.speech
    }
    # A page's chunks are pieces of its tap, which know only when their audio reached it.
    held_ms = {record.at_ms: record.at_ms - record.arrived_ms for record in reversed(run.received)}
    results = []
    for number, line in enumerate(run.settings.lines, 1):
        if number >= len(call.turns):
            results.append(TurnResult(number, line.text))
            continue
        turn = call.turns[number]
        ending = _ending(call, turn)
        wait_ms, stop = latency.voice_to_voice_ms(turn), stop_of(call, turn)
        agent_ms = network_ms = buffer_ms = None
        if wait_ms and (first := _first_speech(call, turn.voiced_to_ms + wait_ms)):
            buffer_ms = min(wait_ms, turn.voiced_to_ms + wait_ms - first.arrived_ms)
            down_ms = shaped_ms.get(id(first.chunk), held_ms.get(first.arrived_ms, 0.0))
            network_ms = min(wait_ms - buffer_ms, turn.lag_ms + down_ms)
            agent_ms = wait_ms - buffer_ms - network_ms
        answers = [] if turn.backchannel_of else turn.answers
        results.append(
            TurnResult(
                number,
                line.text,
                completed=ending.outcome == "completed",
                outcome=ending.outcome,
                unmet=ending.unmet if ending.outcome in ("timeout", "endless", "open", "closed") else [],
                reply=" ".join(" ".join(reply.text for reply in answers).split()),
                speaker=next((reply.speaker for reply in answers if reply.speaker), None),
                at_ms=rounded(turn.start_ms),
                voice_to_voice_ms=rounded(wait_ms),
                answer_ms=rounded(latency.answer_ms(turn)),
                stop_ms=rounded(stop.duration_ms) if stop else None,
                agent_ms=rounded(agent_ms),
                network_ms=rounded(network_ms),
                buffer_ms=rounded(buffer_ms),
            )
        )
    return results


def _ending(call: Call, turn: Turn) -> Turn:
    """A reply that only backchannels cut into ends with the last of them."""
    ending = turn
    for later in call.turns[turn.number + 1 :]:
        if later.backchannel_of is None:
            break
        ending = later
    return ending


def _first_speech(call: Call, heard_ms: float) -> Played | None:
    played = call.player.played
    index = bisect_left(played, heard_ms + 0.01, key=lambda entry: entry.end_ms)
    return played[index] if index < len(played) and heard_ms < inf else None
