"""Measures one channel of a recording in a single pass: where its voice is, its spectrum and its pitch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gate.sound import Clip
from gate.sound.arrays import fourier
from gate.sound.voice import Span, find_spans, frame_levels
from player.codecs import Resampler, Samples

Floats = NDArray[np.float32]

FRAME_MS = 10
_RATE, _HOP, _WINDOW, _FFT = 8000, 80, 320, 512
_TAPER = np.hanning(_WINDOW).astype(np.float32)
_BAND_EDGES = [round(hz * _FFT / _RATE) for hz in (200, 400, 600, 850, 1150, 1550, 2050, 2650, 3400)]
_PITCH_LAGS = slice(_RATE // 400, _RATE // 65)
_PITCHED = 0.23  # Coloured noise seldom repeats itself this well, and about half of the frames of speech do.
_SILENT_POWER = 1e-10


@dataclass(frozen=True)
class Channel:
    """What one channel holds. The arrays have a row for each 10 ms."""

    spans: list[Span]
    bands: Floats
    """The power in each of eight bands of the telephone range, with full scale at 1."""
    pitched: NDArray[np.bool_]
    """Whether the frame has a pitch, as a vowel has and a cough or a rustle has not."""
    levels_db: Floats
    """The level of the frame alone, at all frequencies."""
    duration_ms: float

    def level_db(self, start_ms: float, end_ms: float) -> float:
        """Return the level of the loud frames between two moments."""
        power = self.bands[frames(start_ms, end_ms)].sum(axis=1)
        return float(10 * np.log10(np.quantile(power, 0.9))) if len(power) else -100.0


def frames(start_ms: float, end_ms: float) -> slice:
    """Return the rows that lie between two moments."""
    return slice(max(0, round(start_ms / FRAME_MS)), max(0, round(end_ms / FRAME_MS)))


def measure(clip: Clip) -> Channel:
    """Read the clip once, and measure it."""
    meter = _Meter(clip.rate)
    spans = find_spans(meter.passing(clip.blocks()), clip.rate)
    bands, levels_db = np.concatenate(meter.bands), np.concatenate(meter.levels_db)
    return Channel(spans, bands, np.concatenate(meter.pitched), levels_db, meter.count * 1000 / clip.rate)


class _Meter:
    def __init__(self, rate: int) -> None:
        self.bands = [np.zeros((0, len(_BAND_EDGES) - 1), np.float32)]
        self.pitched = [np.zeros(0, np.bool_)]
        self.levels_db = [np.zeros(0, np.float32)]
        self.count = 0
        self._rate = rate
        self._unmeasured: Floats = np.zeros(0, np.float32)
        self._resampler = Resampler(rate, _RATE)
        self._spare: Floats = np.zeros((_WINDOW - _HOP) // 2, np.float32)  # centres each window on its frame

    def passing(self, blocks: Iterator[Samples]) -> Iterator[Samples]:
        for block in blocks:
            self._add_levels(block)
            self._add(self._resampler.convert(block))
            yield block
        self._add(
            np.append(self._resampler.convert(np.zeros(0, np.int16), last=True), np.zeros(_WINDOW, np.int16))
        )

    def _add_levels(self, samples: Samples) -> None:
        first, self.count = self._frame_at(self.count), self.count + len(samples)
        wave = np.concatenate((self._unmeasured, samples / 32768), dtype=np.float32)
        if count := self._frame_at(self.count) - first:
            self.levels_db.append(frame_levels(wave, self._rate, first, count))
        spare = self.count - (first + count) * self._rate * FRAME_MS // 1000
        self._unmeasured = wave[len(wave) - spare :]

    def _frame_at(self, sample: int) -> int:
        return sample * 1000 // (self._rate * FRAME_MS)

    def _add(self, samples: Samples) -> None:
        wave = np.concatenate((self._spare, samples / 32768), dtype=np.float32)
        count = max(0, (len(wave) - _WINDOW) // _HOP + 1)
        self._spare = wave[count * _HOP :]
        if not count:
            return
        sizes = np.abs(fourier(sliding_window_view(wave, _WINDOW)[::_HOP] * _TAPER, _FFT))
        power = np.add.reduceat(sizes**2, _BAND_EDGES, axis=1)[:, :-1] * (2 / _FFT / (_TAPER @ _TAPER))
        self.bands.append((power + _SILENT_POWER).astype(np.float32))
        # Of the sizes and not their squares, so that one strong resonance does not pass for a pitch.
        sizes[:, :5] = sizes[:, _BAND_EDGES[5] :] = 0
        likeness = np.fft.irfft(sizes.astype(np.complex64), _FFT)
        self.pitched.append(likeness[:, _PITCH_LAGS].max(axis=1) > _PITCHED * likeness[:, 0] + _SILENT_POWER)
