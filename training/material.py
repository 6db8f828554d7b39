"""What both nets' examples are made of: lines of speech, and other sounds."""

from collections.abc import Callable, Mapping

import numpy as np
import soxr

from training import sounds
from training.chance import below, chance, log_uniform, pick
from training.sounds import RATE, colour, faster, part, room, unit
from training.voices import Line, lines_of

Maker = Callable[[int], np.ndarray]
EITHER = -1
"""The label where neither answer is wrong."""


class Material:
    """Draws speech and other sound at random."""

    def __init__(self, voices: Mapping[str, int]) -> None:
        self._lines = {voice: list(lines_of(voice, count)) for voice, count in voices.items()}
        # A voice with many lines comes up more often, but not so much as to drown the rest.
        self._voices = [
            voice
            for voice, lines in self._lines.items()
            for _ in range(round(len(lines) ** 0.5 * (0.35 if voice.startswith("espeak") else 1)))
        ]
        self._talk = np.concatenate([unit(self._narrow(log_uniform(0.75, 1.3))) for _ in range(150)])
        self._made: dict[Maker, list[np.ndarray]] = {}

    def voice(self) -> str:
        """Draw the name of a voice."""
        return pick(self._voices)

    def line(self, voice: str, longest_s: float) -> Line:
        """Draw a line of a voice. One that is too long is cut down at its quietest moments."""
        line = pick(self._lines[voice])
        wave, frame = line.wave, line.rate // 10
        while len(wave) > longest_s * line.rate:
            power = wave[: len(wave) // frame * frame].reshape(-1, frame).var(axis=1)
            at = (10 + int(power[10:-10].argmin())) * frame + frame // 2
            wave = wave[:at] if chance(0.5) else wave[at:]
        return Line(wave, line.rate)

    def crowd(self, length: int) -> np.ndarray:
        """Mix several people who talk at once, at 8 kHz."""
        talk = self._talk[::-1] if chance(0.2) else self._talk
        mix = sum(part(talk, length) for _ in range(pick([4, 5, 6, 8, 4 + below(12)])))
        return room(mix, 1.2) if chance(0.6) else unit(mix)

    def other(self, make: Maker, length: int) -> np.ndarray:
        """Draw a sound at 8 kHz. Making one is slow, so most are an earlier one in disguise."""
        made = self._made.setdefault(make, [])
        if not made or chance(0.25):
            made.append(make(6 * RATE))
            return part(made[-1], length)
        return part(colour(faster(pick(made), log_uniform(0.7, 1.4))), length)

    def background(self, length: int) -> np.ndarray:
        """Draw a sound that goes on behind a voice, at 8 kHz."""
        makers = [sounds.music] * 3 + [sounds.noise] * 3 + [self.crowd] * 2 + [sounds.typing]
        return self.other(pick(makers), length)

    def _narrow(self, speed: float) -> np.ndarray:
        line = self.line(self.voice(), 6)
        return soxr.resample(line.wave, line.rate * speed, RATE, "LQ")


def paced(wave: np.ndarray, pace: float, rate: int) -> np.ndarray:
    """Change the pace and keep the pitch, by overlapping pieces where their waves agree."""
    size, reach = rate // 50, rate * 3 // 400
    pieces, at, window = [], 0, np.hanning(2 * size)
    for aim in np.arange(reach, len(wave) - 4 * size, size * pace).astype(int):
        fits = np.correlate(wave[aim - reach : aim + reach + size], wave[at + size : at + 2 * size])
        at = aim - reach + int(fits.argmax())
        pieces.append(wave[at : at + 2 * size] * window)
    return (np.array(pieces)[1:, :size] + np.array(pieces)[:-1, size:]).ravel() if len(pieces) > 4 else wave
