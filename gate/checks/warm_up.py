"""Some frameworks are deaf on purpose while the agent first speaks. A line that fails then gets its own advice."""

from math import inf

from gate.model.findings import Cause
from gate.model.heard import HeardCall
from gate.model.turns import Turn

# By protocol: how long the stock agent is deaf from its first word on, and what to do about it.
_WARM_UPS = {
    "livekit": (
        3000.0,
        "A stock LiveKit agent ignores the caller for 3 s after it first starts to speak, and this line began "
        "within them. Pass `aec_warmup_duration=None` to `AgentSession`, or interrupt later.",
    )
}


def in_warm_up(cause: Cause, call: HeardCall, turn: Turn) -> Cause:
    """Return the cause with the advice for a warm-up, if this line cut into one, and else unchanged."""
    length_ms, advice = _WARM_UPS.get(call.settings.protocol, (-inf, ""))
    first_ms = min((reply.first_speech_ms for reply in call.replies), default=inf)
    if turn.cut_into and first_ms <= turn.voiced_from_ms < first_ms + length_ms:
        return cause.because("warm_up", advice)
    return cause
