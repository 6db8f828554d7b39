"""What the connection itself showed: the build, errors, floods, and how it closed."""

from collections.abc import Iterator

from gate import events as ev
from gate.call.engine import Call
from gate.model.findings import Fault
from gate.model.turns import ReceivedEvent
from gate.model.wording import clock, counted, span
from player.chunks import ends_in_speech

# A phone line drops what is still queued at a hang-up. Less than this is the tail of a word.
UNHEARD_MS = 300.0
_MOST_PROTOCOL_FINDINGS = 20


def check(call: Call) -> Iterator[Fault]:
    expected, stamp = call.settings.expected_build, call.stamp
    if expected and stamp != expected and (stamp or call.turns[0].outcome != "open"):
        shown = f"is build {stamp!r}" if stamp else "showed no build stamp (see `build_from`)"
        yield Fault(
            "stale_build", 0.0, 0.0, 0, f"the agent {shown}, and {expected!r} was expected", blame="agent"
        )
    yield from _complaints(call)
    if call.closed:
        yield from _close(call, call.closed)


def _complaints(call: Call) -> Iterator[Fault]:
    alike: dict[str, list[ReceivedEvent]] = {}
    for seen in call.events:
        match seen.event:
            case ev.Overload(message):
                line = call.turn_at(seen.at_ms).number
                message = f"the gate hung up on the agent at {clock(seen.at_ms)}: {message}"
                yield Fault("overload", seen.at_ms, 0.0, line, message, blame="agent")
            case ev.AgentError(message):
                alike.setdefault(f"reported an error ({message[:300]})", []).append(seen)
            case ev.Malformed(message):
                alike.setdefault(f"sent {message}", []).append(seen)
    for what, times in list(alike.items())[:_MOST_PROTOCOL_FINDINGS]:
        at_ms = times[0].at_ms
        again = f", {counted(len(times), 'time')} in all" if len(times) > 1 else ""
        message = f"at {clock(at_ms)} the agent {what}{again}"
        yield Fault("protocol", at_ms, 0.0, call.turn_at(at_ms).number, message, blame="agent")


def _close(call: Call, closed: ReceivedEvent) -> Iterator[Fault]:
    assert isinstance(closed.event, ev.Closed)
    turn = call.turns[-1]
    if call.settings.drops_queue_at_close and call.unheard_at_close_ms > UNHEARD_MS:
        message = (
            f"the agent hung up at {clock(closed.at_ms)} with {span(call.unheard_at_close_ms)} of its speech "
            "still queued, which a phone line drops. It should wait for a mark"
        )
        yield Fault("clipped_end", closed.at_ms, call.unheard_at_close_ms, turn.number, message)
    if not closed.event.orderly and turn.answers:
        reply = turn.answers[-1]
        cut = reply.open and (
            "done" in call.signals or (reply.last_chunk and ends_in_speech(reply.last_chunk))
        )
        if cut or turn.open_tools:
            message = (
                f"the connection broke at {clock(closed.at_ms)} in mid-reply ({closed.event.describe()})"
            )
            yield Fault("incomplete", closed.at_ms, 0.0, turn.number, message, blame="agent")
