"""Does the agent stop when the caller cuts in, stay stopped, and stop for nothing else?"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from gate.checks.warm_up import in_warm_up
from gate.model.findings import Blame, Cause, Fault
from gate.model.heard import HeardCall
from gate.model.turns import ReceivedEvent, Turn
from player.chunks import Reply, ends_in_speech
from player.playback import BLOCK_MS

# An agent needs about this long after a short line's end to react to it.
_REACTION_MS = 600.0
# Less than this after a clear is a chunk or two that were already on their way.
STALE_MS = 200.0

_TALKED_ON = "the agent talked on for {duration} after line {line} interrupted it at {at}, over the limit of {limit_ms}"
SLOW_STOP = Cause(
    "slow_stop",
    "slow_stop",
    _TALKED_ON,
    "The agent is slow to notice the caller, or goes on sending after it has. Stop on voice activity and not on "
    "a transcript, and drop the audio that is already made.",
    "fail",
    advice_for={
        "gemini": "The model was slow to notice the caller. Lower `prefixPaddingMs` under "
        "`automaticActivityDetection`, or raise `startOfSpeechSensitivity`.",
        "pipecat": "The agent was slow to notice the caller. Start its turns with `VADUserTurnStartStrategy`, or "
        "lower `VADParams.start_secs`.",
        "livekit": "The agent was slow to notice the caller. Lower `min_duration` or `min_words` under "
        "`turn_handling`'s `interruption`.",
    },
)
NO_CLEAR = Cause(
    "slow_stop",
    "no_clear",
    _TALKED_ON,
    "The agent never told the client to clear its queue, so audio that it had sent ahead played on. Send the "
    "protocol's clear message when the caller starts to speak.",
    "fail",
    advice_for={
        "twilio": "The agent never sent `clear`, so the audio that Twilio had buffered played on. Send it when the "
        "caller starts to speak.",
        "realtime": "The response was never cancelled. Check that `turn_detection.interrupt_response` is on, and "
        "that a relay passes `input_audio_buffer.speech_started` on.",
        "gemini": "The model never reported an interruption. Check that `activityHandling` is not `NO_INTERRUPTION`.",
        "elevenlabs": "The agent never sent `interruption`. Switch that event on among the agent's `client_events`.",
        "pipecat": "The agent did not stop. Check that its turn start strategy has `enable_interruptions` on.",
        "livekit": "The agent did not stop. Check `enabled` and `min_words` under `turn_handling`'s `interruption`, "
        "and `allow_interruptions` on this speech.",
    },
)
HELD_BACK = Cause(
    "slow_stop",
    "prebuffer",
    _TALKED_ON + ", but only because the `{player}` player held its audio back",
    "The agent stopped in time, but sent no clear, so the prebuffer played out. Send one, or use a smaller prebuffer.",
    "warn",
)
OWN_ECHO = Cause(
    "self_interruption",
    "own_echo",
    "the agent cut off {reply} at {at}: it takes its own echo for the caller",
    "On a speakerphone the agent's voice comes back through the microphone. Cancel the echo in the client, or "
    "ask for more speech before an interruption counts.",
    advice_for={
        "realtime": "On a speakerphone the agent's voice comes back through the microphone. Cancel the echo in the "
        "client, or raise `turn_detection.threshold`.",
    },
)
FALSE_BARGE_IN = Cause(
    "self_interruption",
    "false_barge_in",
    "the agent cut off {reply} at {at}: the caller was silent",
    "Something other than speech set off its interruption, such as a late transcript or a timer. Look in its log.",
)
BACKGROUND_NOISE = Cause(
    "self_interruption",
    "background_noise",
    "the agent cut off {reply} at {at}: the caller was silent, with only their background to hear",
    "The agent probably takes the noise behind the caller for speech. Raise its voice detection's threshold, or "
    "suppress noise ahead of it.",
)
CAME_BACK = Cause(
    "stale_audio",
    "after_clear",
    "the interrupted reply came back at {at}, after its own clear",
    "The synthesiser went on after the clear. Cancel it, and drop what it still delivers, before you send the clear.",
    blame="agent",
)
LATE_CHUNKS = Cause(
    "stale_audio",
    "late_chunks",
    "audio of a cleared reply was still arriving at {at}. It was dropped, and not heard",
    "A client that does not check reply ids would play it. Stop the synthesiser when a reply is cancelled.",
    "warn",
)
NEEDLESS_STOP = Cause(
    "needless_stop",
    "backchannel",
    "the agent stopped at {stopped_at_ms} for line {line}, a backchannel",
    "The agent takes any sound for an interruption. Ask for two or three words before it stops.",
    advice_for={
        "elevenlabs": "The agent stops for any word. Add this one to `turn.interruption_ignore_terms`.",
        "pipecat": "The agent stops for any sound. Use `MinWordsUserTurnStartStrategy` with `min_words=3`.",
        "livekit": "The agent stops for any sound. Under `turn_handling`'s `interruption`, raise `min_words` or set "
        "`mode` to `adaptive`.",
    },
)


@dataclass(frozen=True, slots=True)
class Stop:
    """How long the agent talked on after an interruption."""

    duration_ms: float
    blame: Blame | None  # None if it was within the limit


def stop_of(call: HeardCall, turn: Turn) -> Stop | None:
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


def _unbuffered_end_ms(call: HeardCall, replies: list[Reply]) -> float:
    """When their speech would have ended on a player with no prebuffer."""
    if call.media.rtp or call.media.played_by != "gate" or any(reply.cancelled for reply in replies):
        return inf
    end_ms = speech_end_ms = -inf
    for played in call.played:
        if played.reply in replies:
            start_ms = end_ms if played.arrived_ms <= end_ms else played.arrived_ms + BLOCK_MS
            end_ms = start_ms + played.chunk.duration_ms
            speech_end_ms = start_ms + played.chunk.speech[-1][1] if played.chunk.speech else speech_end_ms
    return speech_end_ms + call.settings.latency_ms


def untested(call: HeardCall) -> list[Turn]:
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


def _was_playing(call: HeardCall, reply: Reply, at_ms: float) -> bool:
    cut_later = reply.cancelled_ms > at_ms and any(cut is reply for _, cut in call.clears)
    return reply.first_heard_ms <= at_ms and (reply.last_heard_ms > at_ms or cut_later)


def check(call: HeardCall) -> Iterator[Fault]:
    """Find slow stops, needless stops, and old audio after a stop."""
    for turn in call.turns:
        if turn.cut_into:
            yield from needless_stop(call, turn) if turn.backchannel_of else _interruption(call, turn)
    for clear, reply in call.clears:
        if not any(_caused(turn, clear, reply) for turn in call.turns[1:]):
            turn = call.turn_of(reply, clear.at_ms)
            cause = FALSE_BARGE_IN if call.settings.caller_snr_db is None else BACKGROUND_NOISE
            cause = OWN_ECHO if call.settings.echo else cause
            yield cause.at(clear.at_ms, 0.0, turn.number, reply)
    yield from _dropped(call)


def _caused(turn: Turn, clear: ReceivedEvent, reply: Reply) -> bool:
    if clear.arrived_ms < turn.start_ms:
        return False
    reacted_by_ms = turn.voiced_to_ms + turn.lag_ms + turn.hold_ms + _REACTION_MS
    return clear.arrived_ms <= reacted_by_ms or reply in turn.cut_into or reply.began_ms < turn.voiced_to_ms


def _interruption(call: HeardCall, turn: Turn) -> Iterator[Fault]:
    limit_ms = call.settings.limits.stop_ms
    if (stop := stop_of(call, turn)) and stop.blame:
        no_clear = "clear" in call.signals and not any(reply.cancelled for reply in turn.cut_into)
        cause = HELD_BACK if stop.blame == "client" else NO_CLEAR if no_clear else SLOW_STOP
        cause = cause if stop.blame in ("client", "network") else in_warm_up(cause, call, turn)
        fault = cause.at(turn.voiced_from_ms, stop.duration_ms, turn.number, limit_ms=limit_ms)
        fault.blame = stop.blame
        yield fault
    cleared_ms = min(reply.cancelled_ms for reply in turn.cut_into)
    for reply in call.replies[turn.first_reply :]:
        # Speech that follows the clear while the caller is still talking cannot be an answer.
        early = cleared_ms <= reply.first_speech_ms < min(turn.voiced_to_ms, cleared_ms + limit_ms)
        length_ms = opening_ms(reply)
        if early and reply.id is None and reply not in turn.cut_into and length_ms >= STALE_MS:
            yield CAME_BACK.at(reply.first_heard_ms, length_ms, turn.number, reply)


def opening_ms(reply: Reply) -> float:
    """Measure how long a reply was heard for, up to its first long pause."""
    return (reply.breaks[0][0] if reply.breaks else reply.last_heard_ms) - reply.first_heard_ms


def needless_stop(call: HeardCall, turn: Turn) -> Iterator[Fault]:
    """Find a stop for a backchannel that shows in a clear, or in audio that stops coming."""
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
            yield stopped_for(turn, reply.last_heard_ms)
            return


def stopped_for(backchannel: Turn, stopped_at_ms: float) -> Fault:
    """Make the fault of an agent that stopped for a backchannel."""
    from_ms, to_ms = backchannel.voiced_from_ms, backchannel.voiced_to_ms
    return NEEDLESS_STOP.at(from_ms, to_ms - from_ms, backchannel.number, stopped_at_ms=stopped_at_ms)


def _dropped(call: HeardCall) -> Iterator[Fault]:
    """Old chunks that name their reply are dropped and so never heard. Another client might play them."""
    by_reply: dict[Reply, list[ReceivedEvent]] = {}
    for seen, reply in call.dropped_after_clear:
        if seen.at_ms > reply.cancelled_ms + call.settings.limits.stop_ms:
            by_reply.setdefault(reply, []).append(seen)
    for late in by_reply.values():
        at_ms = late[0].at_ms
        yield LATE_CHUNKS.at(at_ms, late[-1].at_ms - at_ms, call.turn_at(at_ms).number)
