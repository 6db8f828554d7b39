"""Holds the agent's own text against what Whisper heard, for `words`."""

from collections.abc import Iterator, Mapping

from gate.checks.clips import HeardReply
from gate.checks.stale import CARRIED_OVER, interrupted_before
from gate.checks.unspoken import TOO_LITTLE_SPEECH, whole_answers
from gate.model.findings import Cause, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.wording import reply_to
from gate.sound import Clip
from gate.sound.words import compare, is_plausible

WORDS_MISSING = Cause(
    "unspoken_text",
    "words_missing",
    "about {count} words of the text of {reply} were not heard",
    TOO_LITTLE_SPEECH.advice,
    blame="agent",
)
OTHER_WORDS_FIRST = Cause(
    "stale_audio",
    "other_words_first",
    "after line {line} interrupted, the next reply opens at {at} with {count} words that are not in its text",
    CARRIED_OVER.advice,
    blame="agent",
)

_DOUBTFUL_WORDS, _SURE_WORDS = 3, 4


def check(
    call: HeardCall, heard: list[HeardReply], clips: list[Clip], transcripts: Mapping[str, str]
) -> Iterator[Found]:
    """Compare each whole answer with its text. `transcripts` are by `HeardReply.name`."""
    for answer in whole_answers(heard, clips):
        if not answer.text.strip():
            continue
        first, which = answer.replies[0], reply_to(answer.line)
        if any(one.name not in transcripts for one in answer.replies):
            yield Unchecked("words", f"the run holds no transcript of {which}")
            continue
        said = " ".join(transcripts[one.name] for one in answer.replies)
        difference = compare(answer.text, said) if is_plausible(said, answer.speech_ms) else None
        if difference is None:
            yield Unchecked("words", f"Whisper's transcript of {which} does not fit its length or its text")
            continue
        before = difference.before if interrupted_before(call, heard, heard.index(first)) else 0
        for cause, count in (WORDS_MISSING, difference.unspoken), (OTHER_WORDS_FIRST, before):
            if count >= _DOUBTFUL_WORDS:
                fault = cause.at(first.reply.first_heard_ms, answer.speech_ms, answer.line, count=count)
                fault.severity = None if count >= _SURE_WORDS else "warn"
                yield fault
