"""Another voice takes over. It only warns, since a transfer to a colleague sounds the same."""

from collections.abc import Iterator
from math import log2

import numpy as np

from gate.model.findings import Cause
from gate.sound.arrays import percentile
from gate.sound.check import Check
from gate.sound.clip import Flaw
from gate.sound.window import Window

CHANGE = Cause(
    "voice_change",
    "other_pitch",
    "the voice changes at {at}: its pitch goes from {before_hz:.0f} Hz to {after_hz:.0f} Hz",
    "Unless the call was transferred, the TTS probably fell back to another voice. Pin the voice and the provider.",
)

_SEMITONES = 7
_FEWEST_FRAMES = 80  # A few words may be all exclamation.


class VoiceChange(Check):
    """Compares each utterance's median pitch with that of the few before it."""

    def __init__(self) -> None:
        self._pitches: dict[str | None, list[float]] = {}

    def hear(self, window: Window) -> Iterator[Flaw]:
        pitches = self._pitches.setdefault(window.clip.speaker, [])
        for frames in window.utterances:
            voiced = window.voice[frames] & (window.pitch.voicing[frames] > 0.45)
            if np.count_nonzero(voiced) < _FEWEST_FRAMES:
                continue
            hz = percentile(window.pitch.hz[frames][voiced], 50)
            if pitches and all(abs(12 * log2(hz / before)) > _SEMITONES for before in pitches[-3:]):
                yield window.flaw_in(CHANGE, frames, sure=False, before_hz=pitches[-1], after_hz=hz)
            pitches.append(hz)
