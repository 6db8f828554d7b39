"""What the connection itself showed: the build, errors, floods, and how it closed."""

from collections.abc import Iterator

from gate import events as ev
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall
from player.chunks import ends_in_speech

# A phone line drops what is still queued at a hang-up. Less than this is the tail of a word.
UNHEARD_MS = 300.0
_MOST_PROTOCOL_FINDINGS = 20

WRONG_BUILD = Cause(
    "stale_build",
    "wrong_build",
    "the agent is build {shown!r}, and {expected!r} was expected",
    "The address still serves another release. Wait for the deployment to finish, and call again.",
    blame="agent",
)
NO_STAMP = Cause(
    "stale_build",
    "no_stamp",
    "the agent showed no build stamp (see `build_from`), and {expected!r} was expected",
    "Most protocols carry no build stamp. Say where yours is with `agent.build_from`, or name the release "
    "with `--label` in place of `--build`.",
    blame="agent",
)
FLOOD = Cause(
    "overload",
    "flood",
    "the gate hung up on the agent at {at}: {what}",
    "The agent is probably sending in a loop with no pacing. Find what keeps sending in its log at that time.",
    blame="agent",
)
REPORTED_ERROR = Cause(
    "protocol",
    "reported_error",
    "at {at} the agent reported an error ({what}){again}",
    "The agent or its provider refused something. Look the error up in its log: the report has the whole message.",
    blame="agent",
)
MALFORMED = Cause(
    "protocol",
    "malformed",
    "at {at} the agent sent {what}{again}",
    "A real client would drop this message too. Check `agent.protocol`, and the message in the report's events.",
    blame="agent",
)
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


def check(call: HeardCall) -> Iterator[Fault]:
    """Find a wrong build, errors, floods and a bad close."""
    expected, stamp = call.settings.expected_build, call.stamp
    if expected and stamp != expected and (stamp or call.turns[0].outcome != "open"):
        yield (WRONG_BUILD if stamp else NO_STAMP).at(0.0, 0.0, 0, shown=stamp, expected=expected)
    yield from _complaints(call)
    if call.closed and call.close:
        yield from _close(call, call.closed.at_ms, call.close)


def _complaints(call: HeardCall) -> Iterator[Fault]:
    times_ms: dict[tuple[Cause, str], list[float]] = {}
    for received in call.events:
        match received.event:
            case ev.Overload(message):
                yield FLOOD.at(received.at_ms, 0.0, call.turn_at(received.at_ms).number, what=message)
            case ev.AgentError(message) | ev.CutOff(message):
                times_ms.setdefault((REPORTED_ERROR, message[:300]), []).append(received.at_ms)
            case ev.Malformed(message):
                times_ms.setdefault((MALFORMED, message), []).append(received.at_ms)
    for (cause, what), (at_ms, *later) in list(times_ms.items())[:_MOST_PROTOCOL_FINDINGS]:
        again = f", {len(later) + 1} times in all" if later else ""
        yield cause.at(at_ms, 0.0, call.turn_at(at_ms).number, what=what, again=again)


def _close(call: HeardCall, at_ms: float, close: ev.Closed) -> Iterator[Fault]:
    turn = call.turns[-1]
    if call.settings.drops_queue_at_close and call.unheard_at_close_ms > UNHEARD_MS:
        yield EARLY_HANG_UP.at(at_ms, call.unheard_at_close_ms, turn.number)
    if not close.orderly and turn.answers:
        reply = turn.answers[-1]
        cut = reply.open and (
            "done" in call.signals or (reply.last_chunk and ends_in_speech(reply.last_chunk))
        )
        if cut or turn.open_tools:
            yield BROKEN.at(at_ms, 0.0, turn.number, how=close.describe())
