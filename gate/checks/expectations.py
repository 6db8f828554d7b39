"""What a script asks of a reply: who speaks, or that nobody does."""

from collections.abc import Iterator

from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall

SPOKE = Cause(
    "unexpected_speech",
    "spoke",
    "the agent spoke at {at}, {occasion}, where it should stay silent",
    "The scenario asks for silence here. Check the agent's greeting, and its rule for speech that is not meant for it.",
    blame="agent",
)
WRONG_SPEAKER = Cause(
    "wrong_speaker",
    "wrong_speaker",
    "line {line} should be answered by {expected!r}, and was answered by {who}",
    "The line was routed to another speaker. Check how the agent transcribed the name in it.",
    blame="agent",
)


def check(call: HeardCall) -> Iterator[Fault]:
    """Hold each reply to its line's `expect`."""
    for turn in call.turns:
        line = turn.line
        silent = line.expect_silence if line else call.settings.greeting == "forbidden"
        expected = line.expect_speaker if line else None
        for reply in turn.answers:
            at_ms = min(reply.first_heard_ms, call.end_ms)
            length_ms = max(0.0, reply.last_heard_ms - at_ms)
            if silent:
                occasion = f"after line {turn.number}" if line else "before the caller"
                yield SPOKE.at(at_ms, length_ms, turn.number, occasion=occasion)
                break
            if expected and not _same_name(expected, reply.speaker or ""):
                who = repr(reply.speaker) if reply.speaker else "a reply that names no speaker"
                yield WRONG_SPEAKER.at(at_ms, length_ms, turn.number, expected=expected, who=who)
                break


def _same_name(expected: str, speaker: str) -> bool:
    """The whole name, or its first word."""
    wanted, words = expected.casefold().split(), speaker.casefold().split()
    return wanted in (words, words[:1])
