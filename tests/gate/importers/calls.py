"""Puts recorded calls together from the project's own speech, so that every moment of them is known."""

from functools import cache

import numpy as np
import soundfile

from gate.sound.files import read_audio
from player.codecs import resample
from player.speech import voiced_span
from tests.harness import EXAMPLE_LINES, LINES, ROOT

RATE = 8000


@cache
def speech(path):
    """From its first voice to its last, with soft edges."""
    samples = resample(*read_audio(path), RATE)
    start_ms, end_ms = voiced_span(samples, RATE)
    wave = samples[round(start_ms * 8) : round(end_ms * 8) + 400]
    return wave * np.minimum(1, np.arange(len(wave)) / 160) ** 2


def agent_says(number):
    return speech(ROOT / "pipeline" / "speech" / f"{number:02}.flac")


def caller_says(line):
    """One of the demo's lines by number, or an example's by name."""
    return speech(LINES / f"{line:02}.flac" if isinstance(line, int) else EXAMPLE_LINES / f"{line}.flac")


def cough(seed=0):
    """Two bursts of noise, coloured by a throat."""
    from scipy.signal import butter, lfilter

    noise = lfilter(
        *butter(2, (300, 1800), "bandpass", fs=RATE), np.random.default_rng(seed).normal(size=4400)
    )
    fall = np.exp(-np.arange(2200) / 650)
    return 12_000 * noise * np.r_[fall, 0.7 * fall]


def keys(count):
    """The tones of a telephone's key, pressed once a second."""
    times_s = np.arange(count * RATE - 6400) / RATE
    return (
        3000 * (np.sin(2 * np.pi * 770 * times_s) + np.sin(2 * np.pi * 1336 * times_s)) * (times_s % 1 < 0.15)
    )


def cut_in_a_word(wave, after_s=2.0):
    """Stop at the loudest moment of the next second."""
    start = round(after_s * RATE)
    return wave[
        : start + int(np.convolve(wave[start : start + RATE] ** 2, np.ones(1200), "valid").argmax()) + 600
    ]


def echo_of(wave, level_db, delay_ms, seed=0):
    """As through a small loudspeaker and a room."""
    from scipy.signal import butter, fftconvolve, lfilter

    room = np.random.default_rng(seed).normal(size=2000) * np.exp(-np.arange(2000) / 350) * 0.05
    room[0] = 1
    played = lfilter(*butter(2, (400, 3000), "bandpass", fs=RATE), np.tanh(wave / 12_000))
    echo = np.r_[np.zeros(round(delay_ms * 8)), fftconvolve(played, room)][: len(wave)]
    return echo * 10 ** (level_db / 20) * wave.std() / max(echo.std(), 1e-9)


class Call:
    """Each sound starts `after_s` after the last voice of the one before, or at `at_s`."""

    def __init__(self):
        self.sounds = []
        self.starts_s = []
        self.now_s = 0.0

    def _add(self, side, wave, after_s, at_s):
        start_s = self.now_s + after_s if at_s is None else at_s
        self.sounds.append((side, round(start_s * RATE), wave))
        self.starts_s.append(start_s)
        self.now_s = max(self.now_s, start_s + (len(wave) - 400) / RATE)
        return self

    def agent(self, said, after_s=1.0, at_s=None):
        return self._add(1, agent_says(said) if isinstance(said, int) else said, after_s, at_s)

    def caller(self, said, after_s=0.8, at_s=None):
        return self._add(0, said if isinstance(said, np.ndarray) else caller_says(said), after_s, at_s)

    def channels(self, tail_s=1.0):
        """The caller on channel 0 and the agent on channel 1, as most providers have them."""
        both = np.zeros((round((self.now_s + tail_s) * RATE) + 400, 2))
        for side, start, wave in self.sounds:
            both[start : start + len(wave), side] += wave
        return both


def save(path, channels):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.clip(channels / 32768, -1, 1), RATE, "ULAW", format="WAV")
    return path
