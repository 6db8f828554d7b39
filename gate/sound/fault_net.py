"""A small convolutional net that hears where speech was cut: holes, cut starts and ends, and splices.

It gives a score for every 8 ms, from half a second of sound on each side. Tones and music set it off, so
its scores mean something only where there is a voice.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from gate.sound.arrays import Floats, fourier
from gate.sound.nets import weights

Head = Literal["fall", "rise", "hole", "splice"]
"""Speech stops in mid-sound; starts in mid-sound; stops and is back within 250 ms; jumps to another sound."""
HEADS: tuple[Head, ...] = get_args(Head)
STEP_MS = 8
PAD_MS = 320
"""Silence is taken to lie before and after the wave, so that its own ends are judged too."""
DILATIONS = (1, 2, 4, 8, 16, 32, 1)

_RATE, _HOP = 16000, 64
_ORDER = 16
_TOEPLITZ = np.abs(np.subtract.outer(np.arange(_ORDER), np.arange(_ORDER)))
_APART = 8  # steps between two peaks
_FAINTEST = -2.0


class Peak(NamedTuple):
    """A moment at which the net hears a cut, and the log odds that it gives."""

    at_ms: float
    odds: float


def _band_sums(size: int, starts: Floats, stop: int) -> Floats:
    """A matrix that sums the squared real and imaginary parts of a spectrum into bands."""
    band = np.searchsorted(starts, np.arange(stop), "right") - 1
    return np.repeat(band[:, None] == np.arange(len(starts)), 2, axis=0).astype(np.float32) * (8 / size**2)


# 8 ms windows show the instant of a cut. 32 ms windows show whether the partials go on across it.
_BANDS = {
    128: _band_sums(128, np.unique(np.geomspace(1, 64, 24).astype(int)), 65),
    512: _band_sums(512, np.r_[2:40, 40:64:3, 64:128:8], 129),
}


def features(wave: Floats, rate: int) -> Floats:
    """Return a row for every 4 ms of the wave and its padding. Levels are against the wave's loud frames."""
    wave = wave.astype(np.float32) - wave.mean(dtype=np.float32)
    wave = wave if rate == _RATE else soxr.resample(wave, rate, _RATE)
    pad = PAD_MS * _RATE // 1000
    wave = np.pad(wave, (pad, pad + -len(wave) % (2 * _HOP)))
    power = np.sort((wave * wave).reshape(-1, 2 * _HOP).mean(axis=1))
    wave /= np.sqrt(np.quantile(power[power >= power[-10] / 300], 0.9)) + 1e-9
    parts = [*(_bands(wave, size) for size in _BANDS), _by_ms(wave), *map(_by_ms, _residuals(wave))]
    return np.concatenate([*parts, _periodicity(wave)], axis=1, dtype=np.float32)


def scores(wave: Floats, rate: int, net: dict[str, Floats] | None = None) -> Floats:
    """Return log odds, with a column for each of `HEADS`. Row 0 is `PAD_MS` before the wave begins."""
    net = net or weights("faults")
    rows = np.pad((features(wave, rate) - net["mean"]) / net["std"], ((2, 2), (0, 0)))
    state = np.maximum(_convolve(rows.reshape(len(rows) // 2, -1), net["first"], 1) + net["first_bias"], 0)
    for kernel, bias, dilation in zip(net["middle"], net["middle_bias"], DILATIONS, strict=True):
        padded = np.pad(state, ((dilation, dilation), (0, 0)))
        state += np.maximum(_convolve(padded, kernel, dilation) + bias, 0)
    odds: Floats = state @ net["last"] + net["last_bias"]
    return odds


def peaks(odds: Floats) -> Iterator[tuple[Head, float, float]]:
    """Yield the head, the time from the wave's start, and the height of each peak in what `scores` gave."""
    for step, column in np.argwhere(odds > _FAINTEST).tolist():
        first = max(0, step - _APART)
        if first + odds[first : step + _APART + 1, column].argmax() == step:
            yield HEADS[column], (step + 0.5) * STEP_MS - PAD_MS, float(odds[step, column])


def _convolve(rows: Floats, kernel: Floats, dilation: int) -> Floats:
    count = len(rows) - 2 * dilation
    before, here, after = (rows[tap * dilation :][:count] @ kernel[tap] for tap in range(3))
    total: Floats = before + here + after
    return total


def _log(power: Floats) -> Floats:
    scaled: Floats = np.log(power + np.float32(1e-7)) * np.float32(0.217) + np.float32(1.5)
    return scaled


def _by_ms(wave: Floats) -> Floats:
    ticks = wave.reshape(-1, 4, _HOP // 4)
    return _log(np.einsum("rts,rts->rt", ticks, ticks) / (_HOP // 4))


def _bands(wave: Floats, size: int) -> Floats:
    frames = sliding_window_view(np.pad(wave, size // 2), size)[_HOP // 2 :: _HOP][: len(wave) // _HOP]
    parts = fourier(frames * np.hanning(size).astype(np.float32)).view(np.float32)
    return _log(parts[:, : len(_BANDS[size])] ** 2 @ _BANDS[size])


def _residuals(wave: Floats) -> tuple[Floats, Floats]:
    """What linear prediction misses of each sample, from those before it and from those after it."""
    block = 2 * _HOP
    frames = sliding_window_view(np.pad(wave, 192), 512)[::block] * np.hanning(512)
    products = np.stack([np.vecdot(frames[:, lag:], frames[:, : 512 - lag]) for lag in range(_ORDER + 1)], 1)
    products[:, 0] = products[:, 0] * (1 + 1e-6) + 1e-6
    taps = np.linalg.solve(products[:, _TOEPLITZ], products[:, 1:, None])[:, :, 0].astype(np.float32)
    rows = sliding_window_view(np.pad(wave, _ORDER), block + 2 * _ORDER)[::block]
    shifted = sliding_window_view(rows, block, axis=1)
    from_before = np.einsum("fl,fls->fs", taps[:, ::-1], shifted[:, :_ORDER])
    from_after = np.einsum("fl,fls->fs", taps, shifted[:, _ORDER + 1 :])
    return wave - from_before.ravel(), wave - from_after.ravel()


def _periodicity(wave: Floats) -> Floats:
    """How well each 8 ms matches one pitch period earlier and later, and at what lag. It survives Opus."""
    low = soxr.resample(wave, _RATE, 4000, "LQ")[: len(wave) // 4]
    pieces = sliding_window_view(np.pad(low, 72), 32)
    count = len(low) // 16
    strength = sliding_window_view(np.sqrt(np.einsum("ts,ts->t", pieces, pieces) + 1e-5), 129)[::16][:count]
    around = sliding_window_view(pieces, 129, axis=0)[::16][:count]
    likeness = np.einsum("tsl,ts->tl", around, around[:, :, 64]) / (strength * strength[:, 64:65])
    columns = []
    for side in likeness[:, 56::-1], likeness[:, 72:]:
        lag = np.log2((side - np.arange(57, dtype=np.float32) * 0.002).argmax(axis=1) + 8.0)
        columns += [
            -np.log10(1.003 - side.max(axis=1)) - 1,
            lag - 4.5,
            np.tanh(8 * np.diff(lag, prepend=lag[0])),
        ]
    return np.stack(columns, axis=1)
