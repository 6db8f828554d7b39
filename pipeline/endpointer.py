"""Where a caller's utterance begins and ends."""

import re
from collections.abc import Callable
from enum import Enum, auto

from pipeline.audio import FRAME_MS

LONGEST_UTTERANCE_MS = 60_000  # constant noise must not hold the floor for ever

# Given the words so far and how long the utterance has run: a factor for the closing silence.
Patience = Callable[[str, float], float]

_DANGLING = re.compile(r"(\b(a|an|and|because|but|if|my|or|the|uh|um|whether)\W*|,|\.\.\.)$", re.IGNORECASE)


def judge_thought(words: str, elapsed_ms: float) -> float:
    """Wait longer for a thought that dangles, and less after a question."""
    words = words.strip()
    if words.endswith("?"):
        return 0.6
    return 2.0 if _DANGLING.search(words) else 1.0


class Edge(Enum):
    """The start or the end of an utterance."""

    OPENED = auto()
    CLOSED = auto()


class Endpointer:
    """One voiced frame opens an utterance. The frame that completes the run of silence closes it."""

    def __init__(self, silence_ms: float, patience: Patience = judge_thought) -> None:
        self._silence_ms = silence_ms
        self._patience = patience
        self._elapsed_ms = 0.0
        self.quiet_ms = 0.0
        self.open = False

    def push(self, voiced: bool, words: str = "") -> Edge | None:
        if not self.open:
            if not voiced:
                return None
            self.open, self._elapsed_ms, self.quiet_ms = True, FRAME_MS, 0.0
            return Edge.OPENED
        self._elapsed_ms += FRAME_MS
        self.quiet_ms = 0.0 if voiced else self.quiet_ms + FRAME_MS
        over = not voiced and self.quiet_ms >= self._silence_ms * self._patience(words, self._elapsed_ms)
        if over or self._elapsed_ms >= LONGEST_UTTERANCE_MS:
            self.open = False
            return Edge.CLOSED
        return None
