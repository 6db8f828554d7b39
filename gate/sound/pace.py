"""Whether a stretch of speech is long enough to hold a text."""

import re

_MOST_LETTERS_A_SECOND = 25
_SPARE_LETTERS = 12  # A few short words can be said faster than a sentence can.
# Tags, stage directions and addresses, which a TTS does not read out letter for letter.
_UNSPOKEN = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}|\*[^*\s][^*]*\*|\w+://\S+")


def spoken_part(text: str) -> str:
    """Return a text without what may rightly be left unsaid."""
    return _UNSPOKEN.sub(" ", text)


def letters(text: str) -> int:
    """Return how long a text is, in Latin letters. Where scripts differ, it errs on the short side."""
    text = re.sub(r"(?<=\d)[0,.]+\b", "", spoken_part(text))  # "1,000,000" is two words
    # A digit is a word, and a Chinese, Japanese or Korean character a syllable.
    return sum(3 if each.isdigit() else 2 if each >= "\u3040" else 1 for each in text if each.isalnum())


def letters_a_second(text: str, speech_ms: float) -> float:
    """Return the pace at which a text would have to be spoken. Most voices do 12 to 18."""
    return letters(text) * 1000 / speech_ms


def too_fast_to_be_whole(text: str, speech_ms: float, pace: float = _MOST_LETTERS_A_SECOND) -> bool:
    """Return whether a voice at `pace` letters a second would leave some words of the text unsaid."""
    return letters(text) - _SPARE_LETTERS > pace * speech_ms / 1000
