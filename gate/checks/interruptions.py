"""Does the agent stop when the caller cuts in, stay stopped, and stop for nothing else?"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from gate.call.engine import Call
from gate.model.findings import Blame, Fault
from gate.model.turns import ReceivedEvent, Turn
from gate.model.wording import clock, reply_to, span
from player.chunks import Reply, ends_in_speech
from player.playback import BLOCK_MS

# An agent needs about this long after a short line's end to react to it.
_REACTION_MS = 600.0
# Less than this after a clear is a chunk or two that were already on their way.
_STALE_MS = 200.0


@dataclass(frozen=True, slots=True)
class Stop:
    duration_ms: float
    blame: Blame | None  # None if it was within the limit


def stop_of(call: Call, turn: Turn) -> Stop | None:
    """From the line's first voiced sample to the last speech heard of the reply that it cut into."""
    last_ms = max((reply.last_heard_ms for reply in turn.cut_into), default=-inf)
    if turn.backchannel_of or last_ms <= turn.voiced_from_ms or call.settings.stop_unobservable:
        return None
    stop_ms, limit_ms = min(last_ms, call.end_ms) - turn.voiced_from_ms, call.settings.limits.stop_ms
    if stop_ms <= limit_ms:
        return Stop(stop_ms, None)
    unbuffered_ms = min(stop_ms, _unbuffered_end_ms(call, turn.cut_into) - turn.voiced_from_ms)
    if unbuffered_ms <= limit_ms:
        return Stop(stop_ms, "client")
    clears = [seen for seen, reply in call.clears if reply in turn.cut_into]
    path_ms = turn.lag_ms + (clears[0].at_ms - clears[0].arrived_ms if clears else turn.lag_ms)
    if unbuffered_ms - path_ms <= limit_ms:
        return Stop(stop_ms, "network")
    return Stop(stop_ms, "unknown" if turn.hold_ms >= stop_ms - limit_ms else "agent")


def _unbuffered_end_ms(call: Call, replies: list[Reply]) -> float:
    """When their speech would have ended on a player with no prebuffer."""
    if call.settings.transport != "websocket" or any(reply.cancelled for reply in replies):
        return inf
    end_ms = speech_end_ms = -inf
    for played in call.player.played:
        if played.reply in replies:
            start_ms = end_ms if played.arrived_ms <= end_ms else played.arrived_ms + BLOCK_MS
            end_ms = start_ms + played.chunk.duration_ms
            speech_end_ms = start_ms + played.chunk.speech[-1][1] if played.chunk.speech else speech_end_ms
    return speech_end_ms + call.settings.latency_ms


def untested(call: Call) -> list[Turn]:
    """Interruptions that found nothing playing."""
    return [
        turn
        for turn in call.turns
        if turn.line
        and turn.line.interrupt_ms is not None
        and not call.settings.stop_unobservable
        and turn.voiced_from_ms < call.end_ms
        and not any(_was_playing(call, reply, turn.voiced_from_ms) for reply in turn.cut_into)
    ]


def _was_playing(call: Call, reply: Reply, at_ms: float) -> bool:
    cut_later = reply.cancelled_ms > at_ms and any(cut is reply for _, cut in call.clears)
    return reply.first_heard_ms <= at_ms and (reply.last_heard_ms > at_ms or cut_later)


def check(call: Call) -> Iterator[Fault]:
    for turn in call.turns:
        if turn.cut_into:
            yield from _needless_stop(call, turn) if turn.backchannel_of else _interruption(call, turn)
    for clear, reply in call.clears:
        if not any(_caused(turn, clear, reply) for turn in call.turns[1:]):
            turn = call.turn_of(reply, clear.at_ms)
            cause = "it takes its own echo for the caller" if call.settings.echo else "the caller was silent"
            message = f"the agent cut off {reply_to(turn.number)} at {clock(clear.at_ms)}: {cause}"
            yield Fault("self_interruption", clear.at_ms, 0.0, turn.number, message, reply)
    yield from _dropped(call)


def _caused(turn: Turn, clear: ReceivedEvent, reply: Reply) -> bool:
    if clear.arrived_ms < turn.start_ms:
        return False
    reacted_by_ms = turn.voiced_to_ms + turn.lag_ms + turn.hold_ms + _REACTION_MS
    return clear.arrived_ms <= reacted_by_ms or reply in turn.cut_into or reply.began_ms < turn.voiced_to_ms


def _interruption(call: Call, turn: Turn) -> Iterator[Fault]:
    limit_ms = call.settings.limits.stop_ms
    if (stop := stop_of(call, turn)) and stop.blame:
        message = (
            f"the agent talked on for {span(stop.duration_ms)} after line {turn.number} interrupted it at "
            f"{clock(turn.voiced_from_ms)}, over the limit of {span(limit_ms)}"
        )
        if stop.blame == "client":
            message += f", but only because the `{call.settings.player}` player held its audio back"
        elif "clear" in call.signals and not any(reply.cancelled for reply in turn.cut_into):
            message += ". It never told the client to clear its queue"
        fault = Fault(
            "slow_stop", turn.voiced_from_ms, stop.duration_ms, turn.number, message, blame=stop.blame
        )
        fault.severity = "warn" if stop.blame == "client" else "fail"
        yield fault
    cleared_ms = min(reply.cancelled_ms for reply in turn.cut_into)
    for reply in call.replies.all[turn.first_reply :]:
        # Speech that follows the clear while the caller is still talking cannot be an answer.
        early = cleared_ms <= reply.first_speech_ms < min(turn.voiced_to_ms, cleared_ms + limit_ms)
        length_ms = reply.last_heard_ms - reply.first_heard_ms
        if early and reply.id is None and reply not in turn.cut_into and length_ms >= _STALE_MS:
            message = f"the interrupted reply came back at {clock(reply.first_heard_ms)}, after its own clear"
            yield Fault(
                "stale_audio", reply.first_heard_ms, length_ms, turn.number, message, reply, blame="agent"
            )


def _needless_stop(call: Call, turn: Turn) -> Iterator[Fault]:
    until_ms = turn.voiced_to_ms + turn.lag_ms + call.settings.limits.stop_ms
    for reply in turn.cut_into:
        cleared = any(cut is reply and seen.arrived_ms >= turn.start_ms for seen, cut in call.clears)
        broke_off = (
            "clear" not in call.signals
            and turn.voiced_from_ms < reply.last_speech_ms < until_ms
            and reply.last_chunk is not None
            and ends_in_speech(reply.last_chunk)
        )
        if cleared or broke_off:
            message = (
                f"the agent stopped at {clock(reply.last_heard_ms)} for line {turn.number}, a backchannel"
            )
            yield Fault(
                "needless_stop",
                turn.voiced_from_ms,
                turn.voiced_to_ms - turn.voiced_from_ms,
                turn.number,
                message,
            )
            return


def _dropped(call: Call) -> Iterator[Fault]:
    """Old chunks that name their reply are dropped and so never heard. Another client might play them."""
    by_reply: dict[Reply, list[ReceivedEvent]] = {}
    for seen, reply in call.dropped_after_clear:
        if seen.at_ms > reply.cancelled_ms + call.settings.limits.stop_ms:
            by_reply.setdefault(reply, []).append(seen)
    for late in by_reply.values():
        at_ms = late[0].at_ms
        message = (
            f"audio of a cleared reply was still arriving at {clock(at_ms)}. It was dropped, and not heard"
        )
        line = call.turn_at(at_ms).number
        yield Fault("stale_audio", at_ms, late[-1].at_ms - at_ms, line, message, severity="warn")
