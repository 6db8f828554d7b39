"""Why a call is inconclusive, apart from stalls: it never began, or it did not test what it was to test."""

from gate.checks.interruptions import untested
from gate.checks.turns import maybe_answered
from gate.events import AgentError, Blocked
from gate.model.findings import Fault, failing
from gate.model.heard import HeardCall
from gate.model.kinds import KINDS
from gate.model.page import OPAQUE, speech_ms
from gate.model.wording import span

# No codec in use carries speech in less: 4 kbit/s.
_LEAST_BYTES_PER_MS = 0.5


def nothing_to_judge(call: HeardCall) -> str | None:
    """Say why no verdict can stand, whatever the faults."""
    if call.ended and call.ended.outcome != "complete":
        return call.ended.message or "the call was broken off"
    events = [received.event for received in call.events]
    if blocked := next((event for event in events if isinstance(event, Blocked)), None):
        return blocked.message
    errors = [event.message for event in events if isinstance(event, AgentError)]
    said = f": {errors[-1][:300]}" if errors else ""
    if call.closed and call.close and len(call.turns) <= 2 and not call.played:
        heard_caller = len(call.turns) == 2 and call.closed.arrived_ms > call.turns[1].voiced_to_ms
        if not heard_caller and (errors or not call.close.orderly or not call.ready):
            return f"the agent closed the connection before the call began ({call.close.describe()}){said}"
    if not call.ready:
        return f"the agent never finished the `{call.settings.protocol}` handshake{said}"
    return None


def page_not_heard(call: HeardCall, faults: list[Fault]) -> str | None:
    """Say why the tap of a page is no evidence of the call that was asked for."""
    page, settings = call.page, call.settings
    if page is None or any(KINDS[fault.kind].stall_proof for fault in failing(faults)):
        return None
    sent_ms, heard_ms = sum(speech_ms(one.chunk) for one in page.deliveries.all), page.heard_ms
    # Only an agent that is known to have sent no speech can fail on an empty tap.
    if not heard_ms and (sent_ms or page.by_sound or not failing(faults)):
        reached = f", though {span(sent_ms)} of speech reached it" if sent_ms else ""
        return f"the page played nothing that the tap could hear{reached}"
    if heard_ms and not sent_ms and not page.by_sound:
        return (
            f"the page played sound, but no `{settings.protocol}` speech came on its WebSocket. Correct "
            "`agent.protocol` or `client.socket`, or drop the protocol to judge by sound alone"
        )
    shaped_bytes = sum(record.bytes for record in call.received if record.raw == OPAQUE)
    if call.shaped and shaped_bytes < heard_ms * _LEAST_BYTES_PER_MS and not sent_ms:
        return (
            f"the page's audio did not come over a WebSocket, so the profile `{settings.profile}` "
            "did not act on it. Gate this page on `clean`"
        )
    return None


def left_open(call: HeardCall) -> str | None:
    """Say why a call with no failing fault is still no pass."""
    if call.recorded:
        return call.recorded.doubt
    if turns := untested(call):
        return f"line {turns[0].number} was to interrupt, but found nothing playing. Shorten its `interrupt`"
    for turn in call.turns:
        if maybe_answered(call, turn):
            return (
                f"the agent spoke after calling {turn.open_tools[0]!r} for line {turn.number}, but never showed "
                "a result, so the tool may have hung. If a `realtime` relay hides results, set "
                "`agent.options: {hidden_results: true}`"
            )
    return None
