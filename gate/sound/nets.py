"""Loads the weights of the two nets, which `python -m training` builds. See docs/model-card.md."""

from functools import cache
from pathlib import Path

import numpy as np

from gate.sound.arrays import Floats

FOLDER = Path(__file__).with_name("weights")


@cache
def weights(net: str) -> dict[str, Floats]:
    """Return the arrays of the `voice` or the `faults` net, by name."""
    with np.load(FOLDER / f"{net}.npz") as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}
