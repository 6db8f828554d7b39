"""Finds digital silence: runs of samples that are exactly zero."""

import numpy as np
from numpy.typing import NDArray

from player.codecs import Samples


def zero_runs(samples: Samples, shortest: int) -> NDArray[np.intp]:
    """The start and end of each run of digital silence, a row each."""
    silent = np.zeros(len(samples) + 2, bool)
    silent[1:-1] = samples == 0
    runs = np.flatnonzero(silent[1:] != silent[:-1]).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= shortest]
