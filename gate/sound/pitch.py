"""The pitch of telephone-band sound, frame by frame."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gate.sound.arrays import Floats, fourier

_RATE, _HOP, _SIZE = 8000, 80, 320
_SHORTEST, _LONGEST = 16, 160  # periods, in samples: 500 Hz and 50 Hz


class Pitch(NamedTuple):
    """Two values for each 10 ms frame."""

    hz: Floats
    voicing: Floats
    """How nearly the sound repeats at that pitch: about 0.2 for a hiss and 0.7 for a vowel."""


def pitch_of(narrow: Floats, frames: int) -> Pitch:
    """Measure the first `frames` frames of a wave at 8 kHz. Every other frame copies the one before it."""
    pieces = sliding_window_view(np.pad(narrow, ((_SIZE - _HOP) // 2, _SIZE)), _SIZE)[:: 2 * _HOP]
    spectra = np.abs(fourier(pieces - pieces.mean(axis=1, keepdims=True), 512))
    # An autocorrelation, of a spectrum flattened a little so that a strong formant is not taken for the pitch.
    echo = np.fft.irfft((spectra * np.sqrt(spectra)).astype(np.complex64))[:, : _LONGEST + 2]
    near, middle, far = (echo[:, _SHORTEST + shift : _LONGEST + 1 + shift] for shift in (-1, 0, 1))
    tops = middle * ((middle > near) & (middle >= far))
    hz, voicing = _RATE / (tops.argmax(axis=1) + _SHORTEST), tops.max(axis=1) / (echo[:, 0] + 1e-12)
    return Pitch(np.repeat(hz, 2)[:frames], np.repeat(voicing, 2)[:frames])
