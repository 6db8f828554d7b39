"""The counters and each turn's times, read off a finished call."""

from math import inf

from gate.checks import latency, turns
from gate.checks.interruptions import stop_of
from gate.model.findings import Fault
from gate.model.heard import HeardCall
from gate.model.result import Counters, TurnResult
from gate.model.settings import SIGNALS
from gate.model.turns import Turn
from player.chunks import Reply


def rounded(value_ms: float | None) -> float | None:
    """Round a time for a result."""
    return None if value_ms is None else round(value_ms, 1)


def count(call: HeardCall, faults: list[Fault]) -> Counters:
    """Work out the totals."""

    def of_kind(kind: str) -> list[Fault]:
        return [fault for fault in faults if fault.kind == kind]

    acks = turns.acknowledgements(call)
    stalls = call.link_stalls
    spoken = [(reply.first_speech_ms, reply.last_heard_ms) for reply in call.replies if reply.has_speech]
    return Counters(
        underruns=len(of_kind("underrun")),
        underrun_ms=round(sum(fault.duration_ms for fault in of_kind("underrun")) + 0.0, 1),
        overlapping_chunks=sum(fault.facts["chunks"] for fault in of_kind("overlap")),
        overlapping_lines=len({fault.line for fault in of_kind("overlap")}),
        scripted_lines=len(call.settings.lines),
        caller_turns=sum(turns.needs_turn(turn) and turns.taken(call, turn, acks) for turn in call.turns),
        missing_turns=len(of_kind("missing_turn")),
        pauses=len(of_kind("pause")),
        concealments=sum(gap.kind == "concealment" for gap in call.gaps),
        unheard_at_close_ms=round(call.unheard_at_close_ms + 0.0, 1),
        profile_stalls=len(stalls),
        # A stall that holds up a reply's first speech ends as that speech arrives.
        stalls_in_speech=sum(any(a <= end + 1 and start < b for a, b in spoken) for start, end in stalls),
        margin_ms=rounded(min(_margins_ms(call).values(), default=None)),
    )


def unobservable(call: HeardCall) -> list[str]:
    """List the signals that this connection did not show."""
    seen = set(call.signals)
    if not call.any_text and any(reply.has_speech for reply in call.replies):
        seen.discard("text")
    if turns.acknowledgements(call) is None:
        seen.discard("caller_turn")
    hidden = [signal for signal in SIGNALS if signal not in seen]
    if call.recorded and call.media.played_by == "unknown":
        hidden += ["underrun", "network", "hang_up"]
    interrupts = any(line.interrupt_ms is not None for line in call.settings.lines)
    return [*hidden, "stop"] if interrupts and call.settings.stop_unobservable else hidden


def turn_results(call: HeardCall) -> list[TurnResult]:
    """Work out each line's times."""
    margins_ms = _margins_ms(call)
    shaped_ms = {
        id(chunk): record.at_ms - record.arrived_ms for record, chunk in call.received_audio() if chunk.speech
    }
    # A page's chunks are pieces of its tap, which know only when their audio reached it.
    held_ms = {record.at_ms: record.at_ms - record.arrived_ms for record in reversed(call.received)}
    results = []
    for number, line in enumerate(call.settings.lines, 1):
        if number >= len(call.turns):
            results.append(TurnResult(number, line.text))
            continue
        turn = call.turns[number]
        ending = _ending(call, turn)
        wait_ms, stop = latency.voice_to_voice_ms(turn), stop_of(call, turn)
        agent_ms = network_ms = buffer_ms = None
        is_known = call.media.played_by != "unknown"  # a recording does not show where the time went
        if is_known and wait_ms and (first := latency.chunk_heard_at(call, turn.voiced_to_ms + wait_ms)):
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
                margin_ms=rounded(margins_ms.get(number)),
                speech_ms=rounded(turn.speech_ms) if answers else None,
            )
        )
    return results


def _ending(call: HeardCall, turn: Turn) -> Turn:
    """A reply that only backchannels cut into ends with the last of them."""
    ending = turn
    for later in call.turns[turn.number + 1 :]:
        if later.backchannel_of is None:
            break
        ending = later
    return ending


def _margins_ms(call: HeardCall) -> dict[int, float]:
    """By line: the least time by which a chunk came before it was due, or minus the longest underrun.

    Chunks that came before their reply began to play could not have been late, and are left out.
    """
    by_reply: dict[Reply, float] = {}
    for entry in call.played if call.media.played_by == "gate" else ():
        if entry.chunk.speech and (reply := entry.reply) and entry.arrived_ms >= reply.first_heard_ms:
            ahead_ms = entry.start_ms - call.settings.latency_ms - entry.arrived_ms
            by_reply[reply] = min(by_reply.get(reply, inf), ahead_ms)
    margins_ms: dict[int, float] = {}
    underruns = [(gap.reply, -gap.duration_ms) for gap in call.gaps if gap.kind == "underrun" and gap.reply]
    for reply, margin_ms in (*by_reply.items(), *underruns):
        line = call.turn_of(reply, reply.first_heard_ms).number
        margins_ms[line] = min(margins_ms.get(line, inf), margin_ms)
    return margins_ms
