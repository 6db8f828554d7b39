"""What a script asks of a reply: who speaks and for how long, or that nobody does."""

from collections.abc import Iterator

from gate.model.findings import Cause, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.settings import Line
from gate.model.turns import Turn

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
TOO_SHORT = Cause(
    "too_short",
    "too_short",
    "{reply} has {duration} of speech, and the line expects at least {expected_ms}",
    "Part of the reply was probably lost, or only a filler was said. Listen to it, and if it is whole, lower "
    "`expect.speech`.",
)
NO_PROMPT = Cause(
    "unanswered",
    "no_prompt",
    "the caller said nothing for {duration} from {at}, and the agent did not prompt them",
    "The agent has no idle prompt, or its idle timeout is longer than this `silence`. Shorten the one, or lengthen "
    "the other.",
)


def check(call: HeardCall) -> Iterator[Found]:
    """Hold each reply to its line's `expect`."""
    for turn in call.turns:
        if line := turn.line:
            yield from _enough_speech(call, turn, line)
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


def _enough_speech(call: HeardCall, turn: Turn, line: Line) -> Iterator[Found]:
    spoken = turn.stretches if line.expect_prompt or line.expect_speech_ms else []
    if line.expect_prompt and turn.outcome != "open" and not (spoken and spoken[0][0] <= turn.spoken_ms):
        yield NO_PROMPT.at(turn.start_ms, min(turn.spoken_ms, call.end_ms) - turn.start_ms, turn.number)
    if not line.expect_speech_ms or not spoken or turn.speech_ms >= line.expect_speech_ms:
        return
    following = call.turns[turn.number + 1 : turn.number + 2]
    if turn.outcome == "open" or (
        turn.outcome == "interrupted" and not any(t.backchannel_of for t in following)
    ):
        yield Unchecked("expect.speech", f"the reply to line {turn.number} was interrupted")
    else:
        yield TOO_SHORT.at(spoken[0][0], turn.speech_ms, turn.number, expected_ms=line.expect_speech_ms)


def _same_name(expected: str, speaker: str) -> bool:
    """The whole name, or its first word."""
    wanted, words = expected.casefold().split(), speaker.casefold().split()
    return wanted in (words, words[:1])
