"""The one seeded source of randomness for all training data."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")
_generator = np.random.default_rng(0)


def seed(number: int) -> None:
    """Start the random numbers again from a seed."""
    _generator.bit_generator.state = np.random.default_rng(number).bit_generator.state


def uniform(low: float, high: float) -> float:
    """Draw a number between two bounds."""
    return low + (high - low) * _generator.random()


def log_uniform(low: float, high: float) -> float:
    """Draw a number between two bounds, with every octave equally likely."""
    return low * (high / low) ** _generator.random()


def below(count: int) -> int:
    """Draw a whole number from 0 up to, and not including, `count`."""
    return int(_generator.integers(max(count, 1)))


def chance(share: float) -> bool:
    """Return True this share of the time."""
    return _generator.random() < share


def pick(items: Sequence[T]) -> T:
    """Draw one of the items."""
    return items[below(len(items))]


def hiss(shape: int | tuple[int, ...]) -> np.ndarray:
    """Draw white noise with a power of 1."""
    return _generator.standard_normal(shape, np.float32)
