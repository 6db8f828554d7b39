"""Sounds that are not the agent's voice: ambience, and what plays while a tool runs. All are synthesised."""

from collections.abc import Callable
from functools import cache

import numpy as np
import soxr
from numpy.typing import NDArray

from pipeline.providers.scripted import recordings

Wave = NDArray[np.float64]
LOOP_S = 12  # two rings


def _hiss(time_s: Wave, rate: int, random: np.random.Generator) -> Wave:
    return random.normal(size=len(time_s))


def _room(time_s: Wave, rate: int, random: np.random.Generator) -> Wave:
    hertz = np.fft.rfftfreq(len(time_s), 1 / rate)
    return np.fft.irfft(np.fft.rfft(random.normal(size=len(time_s))) / np.sqrt(hertz.clip(80)), len(time_s))


def _voices(count: int) -> Callable[[Wave, int, np.random.Generator], Wave]:
    """Sentences played backwards at other pitches, so that they are voices but not the agent's."""

    def make(time_s: Wave, rate: int, random: np.random.Generator) -> Wave:
        wave = np.zeros(len(time_s))
        for index, clip in enumerate(list(recordings().values())[:count]):
            from_rate = clip.rate * random.uniform(0.7, 1.1)
            voice = soxr.resample(clip.samples[::-1].astype(np.float32), from_rate, rate, "LQ")
            wave += np.roll(np.pad(voice, (0, len(wave) - len(voice))), index * len(wave) // count)
        return wave

    return make


def _music(time_s: Wave, rate: int, random: np.random.Generator) -> Wave:
    wave, note_s = np.zeros(len(time_s)), time_s[: 2 * rate]
    for beat, hertz in enumerate(random.choice([262, 294, 330, 392, 440, 523], 2 * LOOP_S)):
        tone = sum(np.sin(2 * np.pi * hertz * harmonic * note_s) / harmonic**2 for harmonic in (1, 2, 3))
        note = tone * np.exp(-note_s / 0.4) * (note_s / 0.01).clip(max=1)
        wave[(np.arange(len(note)) + beat * rate // 2) % len(wave)] += note
    return wave


def _typing(time_s: Wave, rate: int, random: np.random.Generator) -> Wave:
    wave, key, at = np.zeros(len(time_s)), np.exp(-time_s[: rate // 20] / 0.008), 0
    while (at := at + int(rate * random.uniform(0.07, 0.22))) < len(wave) - len(key):
        wave[at : at + len(key)] += key * random.normal(size=len(key)) * random.uniform(0.5, 1)
    return wave


def _ringback(time_s: Wave, rate: int, random: np.random.Generator) -> Wave:
    """North America's: 440 and 480 Hz, for 2 s in every 6."""
    wave: Wave = (np.sin(2 * np.pi * 440 * time_s) + np.sin(2 * np.pi * 480 * time_s)) * (time_s % 6 < 2)
    return wave


_MAKERS = {
    "hiss": _hiss,
    "room": _room,
    "office": _voices(12),
    "crowd": _voices(24),
    "music": _music,
    "typing": _typing,
    "ringback": _ringback,
}


@cache
def _unit_loop(name: str, rate: int) -> Wave:
    wave = _MAKERS[name](np.arange(LOOP_S * rate) / rate, rate, np.random.default_rng(0))
    scaled: Wave = wave / wave.std()
    return scaled


class Loop:
    """A sound without end, at an average level in dBFS."""

    def __init__(self, name: str, level_dbfs: float) -> None:
        self._name = name
        self._gain = 32768 * 10 ** (level_dbfs / 20)
        self._taken = 0

    def take(self, count: int, rate: int) -> Wave:
        """Return the next `count` samples."""
        places = np.arange(self._taken, self._taken + count)
        self._taken += count
        return _unit_loop(self._name, rate).take(places, mode="wrap") * self._gain
