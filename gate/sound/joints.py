"""Tells whether one piece of speech is the very continuation of another.

Inside a vowel, each pitch period is much like the one before. Other speech does not fit on like that, since
it would need the same pitch, phase, level and timbre. A joint in a pause or a hiss shows nothing.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from player.codecs import Samples

SIDE_MS = 30
"""How much of each piece is needed."""
_PERIOD_MS = (2.5, 15)
_MATCH_MS = 8
_FAINTEST_DBFS = -50
_MOST_ERROR = 0.25


def goes_on(before: Samples, after: Samples, rate: int) -> bool:
    """Return whether the voice's pitch periods run on from the end of `before` into `after`."""
    side, size = rate * SIDE_MS // 1000, rate * _MATCH_MS // 1000
    if min(len(before), len(after)) < side:
        return False
    wave = np.concatenate((before[-side:], after[:side])) / 32768
    if wave[side - size : side + size].var() < 10 ** (_FAINTEST_DBFS / 10):
        return False
    pieces = sliding_window_view(wave, size)
    lags = np.arange(*(round(rate * ms / 1000) for ms in _PERIOD_MS))
    # One period must fit before the joint, across it and after it.
    errors = [
        ((pieces[at] - pieces[at - lags]) ** 2).sum(axis=1) / ((pieces[at] ** 2).sum() + 1e-12)
        for at in (side - size, side - size // 2, side)
    ]
    return bool(np.max(errors, axis=0).min() < _MOST_ERROR)
