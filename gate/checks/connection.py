"""What the connection itself showed: the build, errors and floods."""

from collections.abc import Iterator

from gate import events as ev
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall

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


def check(call: HeardCall) -> Iterator[Fault]:
    """Find a wrong build, errors and floods."""
    expected, stamp = call.settings.expected_build, call.stamp
    if expected and stamp != expected and (stamp or call.turns[0].outcome != "open"):
        yield (WRONG_BUILD if stamp else NO_STAMP).at(0.0, 0.0, 0, shown=stamp, expected=expected)
    yield from _complaints(call)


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
