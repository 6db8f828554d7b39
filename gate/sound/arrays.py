"""Small array tools that every check needs."""

from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

FRAME_MS = 10
SILENT_DB = -100.0


def decibels(power: Any) -> Any:
    # numpy's natural logarithm is several times as fast as its log10.
    return 10 / log(10) * np.log(power + 10 ** (SILENT_DB / 10))


def fourier(frames: Floats, size: int | None = None) -> NDArray[np.complexfloating[Any, Any]]:
    """`np.fft.rfft`, which is three times as fast on float32 when it is asked to scale its result."""
    parts = np.fft.rfft(frames, size, norm="forward")
    parts *= size or frames.shape[-1]
    return parts


def percentile(values: Floats, percent: float) -> float:
    """The nearest of the values. On small arrays this is twenty times as fast as numpy's."""
    return float(np.sort(values)[round((len(values) - 1) * percent / 100)])


def runs(mask: NDArray[np.bool_], bridge: int = 0) -> list[tuple[int, int]]:
    """The start and stop of each run of True, joined across gaps of up to `bridge`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    apart = starts[1:] - stops[:-1] > bridge
    starts, stops = np.append(starts[:1], starts[1:][apart]), np.append(stops[:-1][apart], stops[-1:])
    return list(zip(starts.tolist(), stops.tolist(), strict=True))
