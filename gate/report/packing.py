"""Bulk data for the page: deflated, in base64. `assets/packing.js` undoes it."""

import base64
import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


def pack(pieces: Iterable[bytes]) -> str:
    """Compress bytes into text that a page can hold."""
    deflater = zlib.compressobj(4)
    return base64.b64encode(
        b"".join([*filter(None, map(deflater.compress, pieces)), deflater.flush()])
    ).decode()


def pack_series(values: ArrayLike) -> str:
    """Whole numbers, each as its step from the one before, which deflates far better."""
    return pack([np.diff(np.rint(values), prepend=0).astype("<i4").tobytes()])
