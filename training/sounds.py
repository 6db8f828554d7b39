"""Synthesises everything that is not speech: music, tones, typing and noise. Each has a power of about 1."""

from collections.abc import Callable

import numpy as np
import soxr
from scipy.signal import fftconvolve, lfilter

from training.chance import below, chance, hiss, log_uniform, pick, uniform

RATE = 8000
_SCALES = ([0, 2, 4, 5, 7, 9, 11], [0, 2, 3, 5, 7, 8, 10], [0, 3, 5, 7, 10])
_LINE_TONES = ([440, 480], [425], [400, 450], [480, 620], [350, 440], [697, 1209], [852, 1336], [941, 1477])


def unit(wave: np.ndarray) -> np.ndarray:
    """Scale a wave to a power of 1."""
    return (wave / (wave.std() + 1e-9)).astype(np.float32)


def part(wave: np.ndarray, length: int) -> np.ndarray:
    """Take `length` samples from anywhere in a wave, going round at its end."""
    return np.take(wave, below(len(wave)) + np.arange(length), mode="wrap")


def faster(wave: np.ndarray, speed: float) -> np.ndarray:
    """Play a wave at another speed, which moves its pitch too."""
    return soxr.resample(wave.astype(np.float32), RATE * speed, RATE, "LQ")


def add(track: np.ndarray, at: int, wave: np.ndarray) -> None:
    """Mix as much of a wave into a track as fits."""
    track[at : at + len(wave)] += wave[: max(0, len(track) - at)]


def colour(wave: np.ndarray) -> np.ndarray:
    """Tilt the spectrum, and perhaps add a peak or a notch, as a microphone or a line would."""
    wave = unit(lfilter([1, uniform(-0.9, 0.7)], [1, uniform(-0.8, 0.4)], wave))
    if chance(0.5):
        return wave
    return unit(wave + uniform(-0.7, 1.5) * _ring(wave, log_uniform(100, 3500), log_uniform(100, 800)))


def room(wave: np.ndarray, longest_s: float) -> np.ndarray:
    """Add reverberation."""
    times = _times(int(RATE * log_uniform(0.05, longest_s)))
    tail = hiss(len(times)) * np.exp(-6 * times / times[-1])
    return unit(wave + log_uniform(0.1, 1.5) * fftconvolve(wave, tail / np.linalg.norm(tail))[: len(wave)])


def music(length: int) -> np.ndarray:
    """Compose a piece for up to four instruments and drums."""
    piece = np.zeros(length, np.float32)
    step, root_hz, scale = int(RATE * log_uniform(0.09, 0.4)), log_uniform(50, 100), pick(_SCALES)
    for _ in range(pick([1, 1, 2, 2, 3, 4])):
        piece += unit(_effects(_melody(length, step, root_hz, scale))) * log_uniform(0.3, 1)
    for _ in range(pick([0, 0, 2, 3, 4])):
        drum, busy = _knock() * log_uniform(0.15, 1.5), uniform(0.15, 0.8)
        for beat in np.flatnonzero(np.resize([chance(busy) for _ in range(8)], length // step)):
            add(piece, beat * step, drum * uniform(0.6, 1))
    return room(piece, 1.5) if chance(0.55) else unit(piece)


def tones(length: int) -> np.ndarray:
    """Make what mock agents send in place of speech, or ringback, a busy tone or DTMF."""
    track, at = np.zeros(length, np.float32), 0
    play, hz, burst_s = _instrument(plain=True), log_uniform(90, 1400), log_uniform(0.05, 3)
    chord = pick([[1], [1], [1], [1, uniform(1.05, 2)], [1, 1.26, 1.5, 2]])
    has_tune, is_line = chance(0.4), chance(0.25)
    while at < length:
        size, note_hz = int(RATE * burst_s * uniform(0.7, 1.3)), hz * 2 ** (has_tune * uniform(0, 1))
        if is_line:
            add(track, at, sum(np.sin(2 * np.pi * each * _times(size)) for each in pick(_LINE_TONES)))
        else:
            add(track, at, sum(play(note_hz * ratio, size) for ratio in chord))
        at += size + int(RATE * log_uniform(0.015, 0.5))
    return unit(track)


def typing(length: int) -> np.ndarray:
    """Make keys, knocks or footsteps."""
    track, at = hiss(length) * log_uniform(0.001, 0.1) * chance(0.7), 0
    keys, gap_s = [_knock() for _ in range(5)], log_uniform(0.06, 0.5)
    while at < length:
        add(track, at, pick(keys) * log_uniform(0.2, 1))
        at += int(RATE * gap_s * log_uniform(0.3, 2.5))
    return room(track, 0.6) if chance(0.5) else unit(track)


def breaths(length: int) -> np.ndarray:
    """Make puffs of shaped noise, like breaths, coughs and rustling."""
    track, at = np.zeros(length, np.float32), 0
    while at < length:
        times = _times(int(RATE * log_uniform(0.1, 0.6)))
        puff = sum(_ring(hiss(len(times)), log_uniform(300, 3500), log_uniform(150, 1200)) for _ in range(3))
        swell = np.minimum(1, times / log_uniform(0.005, 0.2)) * (1 - times / times[-1]) ** uniform(1, 4)
        add(track, at, puff * swell * log_uniform(0.3, 1))
        at += len(times) + int(RATE * log_uniform(0.05, 1))
    return unit(track)


def noise(length: int) -> np.ndarray:
    """Make hiss, rumble, wind or traffic, perhaps with mains hum."""
    if chance(0.3):
        return unit(lfilter([1], [1, -pick([0, uniform(0, 0.99)])], hiss(length)))
    track = sum(
        _ring(hiss(length), log_uniform(30, 3500), log_uniform(30, 3000))
        * np.exp(_wander(length, log_uniform(0.3, 10)) * pick([0, 0, 0.3, 1]))
        for _ in range(pick([1, 2, 4]))
    )
    hum = unit(_instrument(plain=True)(pick([50, 60, 100, 120]), length)) if chance(0.25) else 0
    return unit(unit(track) + hum)


def _times(length: int) -> np.ndarray:
    return np.arange(length, dtype=np.float32) / RATE


def _wander(length: int, hz: float) -> np.ndarray:
    points = int(length / RATE * hz) + 2
    return np.interp(_times(length) * hz, np.arange(points), hiss(points)).astype(np.float32)


def _ring(wave: np.ndarray, hz: float, width_hz: float) -> np.ndarray:
    radius = np.exp(-np.pi * width_hz / RATE)
    return unit(lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * hz / RATE), radius**2], wave))


def _knock() -> np.ndarray:
    times = _times(int(RATE * log_uniform(0.02, 0.4)))
    if chance(0.25):
        hz = log_uniform(45, 220) * (1 + uniform(0, 2) * np.exp(-30 * times))
        wave = np.sin(2 * np.pi * np.cumsum(hz) / RATE)
    else:
        wave = sum(_ring(hiss(len(times)), log_uniform(100, 3800), log_uniform(20, 2000)) for _ in range(3))
    return unit(wave * np.exp(-uniform(4, 9) * times / times[-1]))


def _instrument(*, plain: bool = False) -> Callable[[float, int], np.ndarray]:
    """Invent something plucked, blown, bowed or struck, or with `plain` a bare oscillator."""
    partials = np.arange(1, pick([2, 3, 5, 8, 13, 25, 40]), pick([1, 1, 1, 2]), dtype=np.float32)[:, None]
    gains = partials ** -uniform(0.3, 2) * np.exp(hiss(partials.shape) * pick([0, 0 if plain else 0.8]))
    stiff, bell = partials * np.sqrt(1 + 4e-4 * partials**2), partials ** uniform(0.3, 1.5)
    partials = pick([partials, partials, partials, stiff, bell])
    body = np.exp(hiss(14) * (0 if plain else pick([0, 0.5, 1])))
    attack_s, release_s = (
        log_uniform(0.001, 0.03 if plain else 0.15),
        log_uniform(0.001, 0.03 if plain else 0.2),
    )
    decay, damping = pick([0, log_uniform(0.5, 14)]), pick([0, log_uniform(0.1, 3)]) * (not plain)
    vibrato = pick([0, 0, log_uniform(0.003, 0.3 if plain else 0.03)])
    tremolo, swing_hz = pick([0, 0, uniform(0.1, 1.1)]), uniform(1.5, 9)
    bend, sweep = pick([0, 0, 0, uniform(-0.2, 0.1)]), plain * chance(0.15) * uniform(-0.5, 0.5)
    roughness = pick([0, 0, log_uniform(0.001, 0.008)]) * (not plain)
    breath = pick([0, log_uniform(0.01, 0.2)]) * (not plain)
    fm_depth, fm_ratio, is_driven = chance(0.12) * uniform(0.5, 4), pick([1, 2, 1.41, 3.5]), chance(0.1)

    def play(hz: float, length: int) -> np.ndarray:
        times = _times(length)
        swing = np.sin(2 * np.pi * swing_hz * times)
        drift = bend * np.exp(-times * 18) + roughness * _wander(length, 25) + sweep * times / times[-1]
        phase = np.cumsum(2 * np.pi / RATE * hz * (1 + vibrato * swing + drift), dtype=np.float32)
        phase = phase + fm_depth * np.sin(fm_ratio * phase) * np.exp(-3 * times)
        kept = partials[: max(1, int((partials * hz < 3900).sum()))]
        loudness = gains[: len(kept)] * np.interp(kept * hz, np.linspace(0, 4000, 14), body).astype(
            np.float32
        )
        wave = (loudness * np.sin(kept * phase) * np.exp(-damping * kept * times)).sum(axis=0)
        wave = (unit(wave) + breath * hiss(length)) * np.exp(-decay * times) * (1 + tremolo * swing)
        envelope = np.minimum(1, np.minimum(times / attack_s, times[::-1] / release_s))
        return (np.tanh(3 * wave) if is_driven else wave) * envelope

    return play


def _melody(length: int, step: int, root_hz: float, scale: list[int]) -> np.ndarray:
    play, track, at = _instrument(), np.zeros(length, np.float32), 0
    notes: dict[tuple[int, int], np.ndarray] = {}
    home, chord, strum = below(4 * len(scale)), pick([1, 1, 1, 2, 3, 4]), pick([1, 1, 200])
    hold, rests = pick([0.6, 0.9, 1.1, 1.1, 2, 3]), pick([0, 0.15, 0.4])
    beats = pick([[1], [1, 1, 2], [1, 2, 4], [2, 4], [8]])
    while at < length:
        size, lowest = pick(beats) * step, home + below(6)
        for degree in range(lowest, lowest + 2 * chord * (not chance(rests)), 2):
            if (degree, size) not in notes:
                hz = root_hz * 2 ** (degree // len(scale) + scale[degree % len(scale)] / 12)
                notes[degree, size] = play(hz, min(int(size * hold), 2 * RATE))
            add(track, at + (degree - lowest) * strum // 2, notes[degree, size] * uniform(0.5, 1))
        at += size
    return track


def _effects(track: np.ndarray) -> np.ndarray:
    """Chorus and wah, which move partials and formants as a voice does."""
    places = np.arange(len(track))
    if chance(0.25):
        track = track + np.interp(places + 20 * _wander(len(track), 2), places, track)
    if chance(0.12):
        mix = np.clip(0.5 + _wander(len(track), uniform(2, 8)) / 2, 0, 1)
        track = mix * _ring(track, uniform(300, 700), 200) + (1 - mix) * _ring(track, uniform(900, 2200), 300)
    return track
