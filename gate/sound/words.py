"""Compares what a recogniser heard with the agent's own text."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher

from gate.sound.pace import letters_a_second, spoken_part

_SHORTEST_MATCH = 2  # words in a row: one alone matches by chance


@dataclass(frozen=True)
class Difference:
    """How many words are amiss. A word that was misheard counts for nothing."""

    unspoken: int
    """The longest stretch of the text that has no speech in its place."""
    before: int
    """Those that were spoken before the text begins."""


def compare(text: str, heard: str) -> Difference | None:
    """Line a transcript up with the text. None if they share too little for that, as in another language."""
    said, got = _words(spoken_part(text)), _words(heard)
    matches = SequenceMatcher(None, said, got, autojunk=False).get_matching_blocks()
    anchors = [match for match in matches[:-1] if match.size >= _SHORTEST_MATCH]
    if sum(match.size for match in matches) < 0.5 * min(len(said), len(got)) or not (said and got):
        return None
    excess, said_to, got_to = [], 0, 0
    for said_at, got_at, size in [*anchors, matches[-1]]:
        excess.append(_excess(said[said_to:said_at], got[got_to:got_at]))
        said_to, got_to = said_at + size, got_at + size
    return Difference(unspoken=max(0, *excess), before=max(0, -excess[0]) if anchors else 0)


def is_plausible(heard: str, speech_ms: float) -> bool:
    """Return whether a transcript fits the length of its speech. If not, the recogniser skipped or looped."""
    return speech_ms < 1500 or 8 < letters_a_second(heard, speech_ms) < 27


def _excess(said: list[str], got: list[str]) -> int:
    """How many more words the text has here. "9:30" and "half past nine" cannot be counted against each other."""
    difference = len(said) - len(got)
    if any(word.isdigit() for word in (got if difference > 0 else said)):
        return 0
    # A code that is spelt out comes back as one word, so the letters must be fewer too.
    by_letters = round((len("".join(said)) - len("".join(got))) / 3)
    return min(difference, by_letters, key=abs) if difference * by_letters > 0 else 0


def _words(text: str) -> list[str]:
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    # Chinese and Japanese put no spaces between words, so each character stands for one.
    return re.findall(r"\d+|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+", text)
