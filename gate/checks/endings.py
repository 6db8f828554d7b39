"""Replies that the caller did not hear to the end: through a close, a failed response or unreadable audio."""

from collections.abc import Iterator

from gate import events as ev
from gate.model.findings import Cause, Fault, Found
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from player.chunks import Reply, ends_in_speech
from player.replies import YIELD_MS

# A phone line drops what is still queued at a hang-up. Less than this is the tail of a word.
UNHEARD_MS = 300.0
# More than this is a part of a sentence.
LOST_WORDS_MS = 1000.0

EARLY_HANG_UP = Cause(
    "clipped_end",
    "early_hang_up",
    "the agent hung up at {at} with {duration} of its speech still queued, which a phone line drops",
    "It hangs up when it has sent its audio, and not when that has been heard. Send a mark after the last chunk, "
    "and hang up when the mark comes back.",
)
BROKEN = Cause(
    "incomplete",
    "connection_broke",
    "the connection broke at {at} in mid-reply ({how})",
    "The agent probably crashed or was restarted, or a proxy timed the socket out. Look in its log at that time.",
    blame="agent",
)
CLOSED = Cause(
    "incomplete",
    "closed_mid_word",
    "the agent closed the connection at {at}, inside a word of {reply} ({how})",
    "Something ended the call while the reply was still being sent, such as a time limit, a deployment or a "
    "hang-up tool. Look in the agent's log at that time.",
    blame="agent",
)
CUT_OFF = Cause(
    "incomplete",
    "cut_off",
    "{reply} was cut off at {at}, and no other followed ({what})",
    "The model or its provider ended the response early. If that was a token limit, raise it, or else have the "
    "agent try again when a response fails.",
    blame="agent",
)
UNDECODABLE = Cause(
    "incomplete",
    "undecodable",
    "from {at}, {count} of the chunks of {reply} could not be played: the agent sent {what}",
    "A real client would drop these chunks too. Check how the agent encodes and addresses its audio messages.",
    blame="agent",
)


def check(call: HeardCall) -> Iterator[Fault]:
    """Find each reply that ended before its time."""
    undecodable: dict[Turn, Fault] = {}
    for received in call.events:
        at_ms, event = received.at_ms, received.event
        if isinstance(event, ev.CutOff):
            turn = call.turn_of(None, at_ms)
            if turn.answers and turn.answers[-1].began_ms <= at_ms:
                yield CUT_OFF.at(at_ms, 0.0, turn.number, turn.answers[-1], what=event.message[:300])
        elif isinstance(event, ev.Malformed) and event.audio:
            turn = call.turn_of(None, at_ms)
            if turn in undecodable:
                undecodable[turn].facts["count"] += 1
            elif reply := next((reply for reply in turn.answers if _was_coming(call, reply, at_ms)), None):
                undecodable[turn] = UNDECODABLE.at(
                    at_ms, 0.0, turn.number, reply, count=1, what=event.message
                )
    yield from undecodable.values()
    if call.closed and call.close:
        yield from _close(call, call.closed.at_ms, call.close)


def _was_coming(call: HeardCall, reply: Reply, at_ms: float) -> bool:
    until_ms = reply.done_ms if "done" in call.signals else reply.last_speech_ms + YIELD_MS
    return reply.first_speech_ms <= at_ms <= until_ms


def _close(call: HeardCall, at_ms: float, close: ev.Closed) -> Iterator[Fault]:
    turn, unheard_ms = call.turns[-1], call.unheard_at_close_ms
    if call.settings.drops_queue_at_close and unheard_ms > UNHEARD_MS:
        fault = EARLY_HANG_UP.at(at_ms, unheard_ms, turn.number)
        fault.severity = "fail" if unheard_ms > LOST_WORDS_MS else "warn"
        yield fault
    if not turn.answers:
        return
    reply = turn.answers[-1]
    is_owed = reply.open and "done" in call.signals
    in_speech = reply.open and reply.last_chunk is not None and ends_in_speech(reply.last_chunk)
    if not close.orderly and (is_owed or in_speech or turn.open_tools):
        yield BROKEN.at(at_ms, 0.0, turn.number, reply, how=close.describe())
    # With no audio-done to go by, only the sound checks can tell a cut word from one that was trimmed closely.
    elif is_owed and in_speech and not call.page_hung_up:
        yield CLOSED.at(at_ms, 0.0, turn.number, reply, how=close.describe())


def closed_on_cut_word(call: HeardCall, in_sound: list[Found]) -> Iterator[Found]:
    """Pass on what the sound checks found. A cut word with the close straight after it is `incomplete`."""
    reply = next(reversed(call.turns[-1].answers), None)
    is_told = "done" in call.signals and reply and reply.last_chunk and ends_in_speech(reply.last_chunk)
    if not (call.closed and call.close and reply and reply.open) or is_told or call.page_hung_up:
        yield from in_sound
        return
    last_word_ms = reply.last_heard_ms - UNHEARD_MS
    is_at_once = call.close.orderly and call.closed.at_ms - reply.last_speech_ms < YIELD_MS
    for one in in_sound:
        is_cut = isinstance(one, Fault) and one.kind == "clipped_end" and one.at_ms > last_word_ms
        if is_cut and is_at_once:
            yield CLOSED.at(call.closed.at_ms, 0.0, call.turns[-1].number, reply, how=call.close.describe())
        else:
            yield one
