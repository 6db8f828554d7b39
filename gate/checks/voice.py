"""Was there a voice to judge, and did it stand clear of its background?"""

from collections.abc import Iterator

from gate.model.findings import Cause, Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.kinds import KINDS

NO_VOICE = Cause(
    "no_voice",
    "no_voice",
    "the agent made sound from {at} but no voice was heard in it, so its sound was judged as if it were speech",
    "This is expected of a mock that answers with tones. Otherwise listen to `heard.wav`: the agent may be playing "
    "music or noise in place of its speech.",
    blame="agent",
)
_TOO_LOUD = "the agent's background is almost as loud as its voice"


def check(call: HeardCall) -> Iterator[Found]:
    """Warn of an agent with no voice, and list the turns that could not be timed."""
    if stand_in := next((reply for reply in call.replies if reply.stand_in), None):
        at_ms = min(stand_in.first_heard_ms, call.end_ms)
        yield NO_VOICE.at(at_ms, 0.0, call.turn_of(stand_in, at_ms).number)
    if numbers := [str(turn.number) for turn in call.turns[1:] if turn.is_unclear]:
        lines = f"line{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
        yield Unchecked("latency", f"the voice is not clear enough to be timed after {lines}: {_TOO_LOUD}")


def drowned_out(call: HeardCall, failed: list[Fault]) -> str | None:
    """Say why the failing faults prove nothing, if the voice could not be told from its background."""
    if not failed or not any(turn.is_unclear for turn in call.turns):
        return None
    if any(KINDS[fault.kind].stall_proof or _is_hole_in_clear_voice(call, fault) for fault in failed):
        return None
    return (
        f"{_TOO_LOUD}, so the gate could not tell when the agent was speaking. Turn the background down by "
        "10 dB or more for this test, or set `speech_level` to a level between the two"
    )


def _is_hole_in_clear_voice(call: HeardCall, fault: Fault) -> bool:
    """A loud background in one turn does not excuse a voice that broke up in another."""
    turn = call.turn_of(fault.reply, fault.at_ms)
    return KINDS[fault.kind].hole and fault.reply in turn.answers and not turn.is_unclear
