"""Holds the agent's own text against the length of its speech."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

from gate.checks.clips import HeardReply
from gate.model.findings import Cause, Found, Unchecked
from gate.model.heard import HeardCall
from gate.sound import Clip, Flaw
from gate.sound.pace import letters, letters_a_second, too_fast_to_be_whole

TOO_LITTLE_SPEECH = Cause(
    "unspoken_text",
    "too_little_speech",
    "{reply} has {duration} of speech, but its text would take about {expected_ms}",
    "Part of the text was probably never spoken. Look for a TTS request that failed or timed out, "
    "or a last sentence that was never flushed to the TTS.",
    blame="agent",
)

_USUAL_PACE, _DOUBTFUL_PACE = 15, 22  # letters a second
_OWN_PACE_TIMES = 1.5
_PAUSE_MS = 500


@dataclass(frozen=True)
class Answer:
    """All the replies to one line, none of them interrupted."""

    line: int
    replies: tuple[HeardReply, ...]
    text: str
    speech_ms: float


def check(call: HeardCall, heard: list[HeardReply], clips: list[Clip], flaws: list[Flaw]) -> Iterator[Found]:
    """Judge each turn as a whole, since some protocols do not say which reply a text belongs to."""
    if "text" not in call.signals or not any(clip.voice for clip in clips):
        return  # A protocol that carries no text has it under `unobservable`.
    if not any(reply.text.strip() for reply in call.replies):
        yield Unchecked(
            "unspoken_text", "no text came with the agent's audio, so a lost sentence would not show"
        )
        return
    if any(flaw.kind == "wrong_speed" and flaw.sure for flaw in flaws):
        yield Unchecked("unspoken_text", "the voice is at the wrong speed, so its length says nothing")
        return
    answers = list(whole_answers(heard, clips))
    paces = {one.line: letters_a_second(one.text, one.speech_ms) for one in answers if one.speech_ms > 1500}
    for one in answers:
        others = [pace for line, pace in paces.items() if line != one.line and 8 < pace < _DOUBTFUL_PACE]
        own_pace = median(others) if len(others) > 1 else _USUAL_PACE
        if too_fast_to_be_whole(one.text, one.speech_ms, min(_DOUBTFUL_PACE, _OWN_PACE_TIMES * own_pace)):
            reply, expected_ms = one.replies[-1].reply, round(1000 * letters(one.text) / own_pace, -2)
            fault = TOO_LITTLE_SPEECH.at(
                reply.first_heard_ms, one.speech_ms, one.line, reply, expected_ms=expected_ms
            )
            fault.severity = None if too_fast_to_be_whole(one.text, one.speech_ms) else "warn"
            yield fault


def whole_answers(heard: list[HeardReply], clips: list[Clip]) -> Iterator[Answer]:
    """Yield the answers whose whole text should have been spoken."""
    for line, group in groupby(zip(heard, clips, strict=True), lambda pair: pair[1].turn):
        replies, own = zip(*group, strict=True)
        if line is not None and all(clip.whole_end and clip.voice for clip in own):
            text = " ".join(clip.text for clip in own)
            yield Answer(line, replies, text, sum(map(_speech_ms, own)))


def _speech_ms(clip: Clip) -> float:
    voice = clip.voice or ()
    pauses_ms = (min(after[0] - before[1], _PAUSE_MS) for before, after in pairwise(voice))
    return sum(end - start for start, end in voice) + sum(pauses_ms)
