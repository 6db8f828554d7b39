"""What a line carries besides the voice. None of it is made by the code that makes the nets' examples."""

from collections.abc import Callable
from functools import cache

import numpy as np
import soundfile
import soxr
from numpy.random import Generator

from benchmarks.sound_faults import background
from training.voices import debian_files, lines_of

Maker = Callable[[int, int, Generator], np.ndarray]


def room(count: int, rate: int, random: Generator) -> np.ndarray:
    """Pink noise with mains hum."""
    return background(count, rate, 1, random)


def office(count: int, rate: int, random: Generator) -> np.ndarray:
    """Five people who talk some way off, over room noise."""
    talk = sum(_part(_talk(), 16000 * random.uniform(0.7, 1.15), count, rate, random) for _ in range(5))
    return _unit(_unit(talk) + 0.3 * room(count, rate, random))


def music(count: int, rate: int, random: Generator) -> np.ndarray:
    """Real hold music: Asterisk's."""
    pieces = _music()
    return _unit(_part(pieces[random.integers(len(pieces))], 8000, count, rate, random))


def typing(count: int, rate: int, random: Generator) -> np.ndarray:
    """Keys that are pressed and let go."""
    track, at, size = np.zeros(count + rate), 0, rate // 20
    while (at := at + int(rate * random.uniform(0.06, 0.3))) < count:
        for delay, strength in (0, 1), (int(rate * random.uniform(0.04, 0.09)), 0.4):
            key = np.convolve(random.standard_normal(size), np.hanning(random.integers(3, 9)), "same")
            track[at + delay :][:size] += key * np.exp(-np.arange(size) / rate / 0.007) * strength
    return _unit(track[:count])


def ringback(count: int, rate: int, random: Generator) -> np.ndarray:
    """The North American, British or European tone."""
    seconds = np.arange(count) / rate
    tones, is_on = [
        ((440, 480), seconds % 6 < 2),
        ((400, 450), (seconds % 3 < 1) & (seconds % 3 % 0.6 < 0.4)),
        ((425,), seconds % 5 < 1),
    ][random.integers(3)]
    return _unit(sum(np.sin(2 * np.pi * hz * seconds) for hz in tones)) * is_on


def _unit(wave: np.ndarray) -> np.ndarray:
    return wave / (wave.std() + 1e-9)


def _part(wave: np.ndarray, own_rate: float, count: int, rate: int, random: Generator) -> np.ndarray:
    places = random.integers(len(wave)) + np.arange(int(count * own_rate / rate) + 100)
    return soxr.resample(np.take(wave, places, mode="wrap"), own_rate, rate)[:count]


@cache
def _talk() -> np.ndarray:
    return np.concatenate([_unit(line.wave) for line in lines_of("recorded:allison-es", 60)])


@cache
def _music() -> list[np.ndarray]:
    paths = debian_files("asterisk-moh-opsound-wav", "usr/share/asterisk/moh/*.wav")
    return [soundfile.read(path, dtype="float32")[0][80_000:-80_000] for path in paths]
