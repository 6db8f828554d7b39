"""What a script asks of a reply: who speaks, or that nobody does."""

from collections.abc import Iterator

from gate.call.engine import Call
from gate.model.findings import Fault
from gate.model.wording import clock


def check(call: Call) -> Iterator[Fault]:
    for turn in call.turns:
        line = turn.line
        silent = line.expect_silence if line else call.settings.greeting == "forbidden"
        expected = line.expect_speaker if line else None
        for reply in turn.answers:
            at_ms = min(reply.first_heard_ms, call.end_ms)
            length_ms = max(0.0, reply.last_heard_ms - at_ms)
            if silent:
                occasion = f"after line {turn.number}" if line else "before the caller"
                message = f"the agent spoke at {clock(at_ms)}, {occasion}, where it should stay silent"
                yield Fault("unexpected_speech", at_ms, length_ms, turn.number, message, blame="agent")
                break
            if expected and not _same_name(expected, reply.speaker or ""):
                who = repr(reply.speaker) if reply.speaker else "a reply that names no speaker"
                message = f"line {turn.number} should be answered by {expected!r}, and was answered by {who}"
                yield Fault("wrong_speaker", at_ms, length_ms, turn.number, message, blame="agent")
                break


def _same_name(expected: str, speaker: str) -> bool:
    """The whole name, or its first word."""
    wanted, words = expected.casefold().split(), speaker.casefold().split()
    return wanted in (words, words[:1])
