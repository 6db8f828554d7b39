"""A small recurrent net that says, every 40 ms, whether it hears a voice and how fast that is played.

It hears only the telephone band, so one net serves every codec. It takes its spectra at the audio's own
rate, with windows of a fixed duration, so no resampler delays it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gate.sound.arrays import Floats, fourier
from gate.sound.nets import weights

BLOCK_MS = 40
_HOPS_A_SECOND = 50
_WINDOW_S = 0.064
_BINS = 240
_LAGS = np.array([1, 2, 4, 7, 13])  # in hops
_MEMORY = int(_LAGS[-1])
_HZ = np.arange(_BINS) / _WINDOW_S


def _triangles(centres: Floats, at: Floats) -> Floats:
    return np.stack([np.interp(at, centres, row) for row in np.eye(len(centres))], axis=1).astype(np.float32)


_MEL = _triangles(700 * (np.geomspace(1.08, 6.3, 22) - 1), _HZ[::2])[:, 1:-1].copy()
_NEAR = np.maximum(1 - np.abs(np.subtract.outer(_HZ, _HZ)) / 200, 0)
_DETAIL = (np.eye(_BINS) - _NEAR / _NEAR.sum(axis=0)).astype(np.float32)  # takes the formants out
_THIRDS = ((_HZ[:, None] >= [60, 600, 1500]) & (_HZ[:, None] < [600, 1500, 3400])).astype(np.float32)
_OCTAVES = _triangles(_HZ, np.geomspace(200, 2000, 200)).T.copy()  # A glide in pitch is a shift along this.
_PITCHES = np.geomspace(45, 800, 200)
_COMB = (
    np.cos(2 * np.pi * _HZ[:, None] / _PITCHES) * np.exp(-_HZ[:, None] / 1500) * (_HZ[:, None] > _PITCHES / 2)
).astype(np.float32)
# Slight slopes break ties: in digital silence, rounding would choose the glide and the pitch.
_PREFER_STILL = (np.abs(np.arange(17) - 8) / 1e3).astype(np.float32)
_PREFER_LOW = (_PITCHES / 1e4).astype(np.float32)


class Heard(NamedTuple):
    """What the net makes of some blocks, with one value for each."""

    chance: Floats
    """How likely it is that a voice is speaking."""
    log_speed: Floats
    """0 for a voice played at its own rate, and 0.69 at twice that. It means nothing where no voice is."""


class Features:
    """Measures level, the spectrum's shape, how long partials stay put, how they glide, and pitch."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._size = round(rate * _WINDOW_S / 32) * 32  # a size that the FFT is quick at
        self._long, self._short = (
            (np.hanning(size) * 512 / size).astype(np.float32) for size in (self._size, self._size // 2)
        )
        self._tail = np.zeros(self._size, np.float32)
        self._past = np.zeros((_MEMORY, _BINS), np.float32)
        self._hops = 0

    def rows(self, wave: Floats, blocks: int) -> Floats:
        """Return a row for each block. `wave` holds the stream's next `blocks` blocks, from -1 to 1."""
        count, size = 2 * blocks, self._size
        ends = np.arange(self._hops, self._hops + count + 1) * self._rate // _HOPS_A_SECOND
        wave = np.concatenate([self._tail, wave], dtype=np.float32)
        self._tail, self._hops = wave[-size:], self._hops + count
        frames = sliding_window_view(wave, size)[ends[1:] - ends[0]]

        mel = _strengths(frames[:, size // 2 :] * self._short, _BINS // 2) ** 2 @ _MEL + 1e-7
        total = mel.sum(axis=1, keepdims=True)
        strength = _strengths(frames * self._long, _BINS)
        strength = np.sqrt(strength + strength.max(axis=1, keepdims=True) / 300 + 1e-3)
        partials = strength @ _DETAIL / np.sqrt(np.vecdot(strength, strength) / _BINS)[:, None]

        known = np.concatenate([self._past, partials])
        self._past, power = known[-_MEMORY:], np.sqrt(known * known @ _THIRDS + 1e-3)
        earlier = _MEMORY + np.arange(count)[:, None] - _LAGS
        held = (partials[:, None] * known[earlier]) @ _THIRDS / (power[_MEMORY:, None] * power[earlier])

        octaves = known[_MEMORY - 2 :] @ _OCTAVES
        octaves /= np.sqrt(np.vecdot(octaves, octaves) + 1e-3)[:, None]
        glides = np.vecdot(sliding_window_view(octaves[:-2], 184, axis=1), octaves[2:, None, 8:-8])
        comb = partials @ _COMB
        shift, likeness = (glides - _PREFER_STILL).argmax(axis=1) - 8, glides.max(axis=1)
        glide = [
            likeness,
            likeness - glides[:, 8],
            glides[:, 9] - glides[:, 7],
            shift / 4,
            np.abs(shift) ** 0.5,
        ]
        pitch = [comb.max(axis=1) / 10, (comb - _PREFER_LOW).argmax(axis=1) / 100]

        shape = [np.log10(total) / 3, np.log10(mel / total + 1e-5)]
        parts = [*shape, held.reshape(count, -1), power[_MEMORY:], np.array(glide + pitch).T]
        return np.concatenate(parts, axis=1, dtype=np.float32).reshape(blocks, -1)


def _strengths(frames: Floats, bins: int) -> Floats:
    """The lowest bins of each frame's spectrum. Audio at under 8 kHz lacks the last of them."""
    found: Floats = np.abs(fourier(frames)[:, :bins])
    return found if found.shape[1] == bins else np.pad(found, ((0, 0), (0, bins - found.shape[1])))


class VoiceNet:
    """Hears one stream, in batches of any number of whole blocks."""

    def __init__(self, rate: int) -> None:
        self._weights = weights("voice")
        self._features = Features(rate)
        self._output = self._cell = np.zeros(len(self._weights["last"]), np.float32)

    def hear(self, wave: Floats, blocks: int) -> Heard:
        """Judge the stream's next `blocks` blocks, which `wave` holds as floats from -1 to 1."""
        net = self._weights
        rows = (self._features.rows(wave, blocks) - net["mean"]) / net["std"]
        rows = np.maximum(rows @ net["first"] + net["first_bias"], 0)
        rows = np.maximum(rows @ net["second"] + net["second_bias"], 0)
        output, cell, size = self._output, self._cell, len(self._output)
        outputs = np.empty((blocks, size), np.float32)
        # An LSTM. The weights of its three sigmoid gates come first and are halved, so one tanh serves all.
        for index, inputs in enumerate(rows @ net["input"] + net["bias"]):
            gates = np.tanh(inputs + output @ net["back"])
            opened = 0.5 * gates[: 3 * size] + 0.5
            cell = opened[size : 2 * size] * cell + opened[:size] * gates[3 * size :]
            output = outputs[index] = opened[2 * size :] * np.tanh(cell)
        self._output, self._cell = output, cell
        logit, log_speed = (outputs @ net["last"] + net["last_bias"]).T
        return Heard(0.5 + 0.5 * np.tanh(logit / 2), log_speed)


def block_start(block: int, rate: int) -> int:
    """Return the sample at which a block begins."""
    return block * BLOCK_MS * rate // 1000
