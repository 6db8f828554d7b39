"""Draws seeded random values: times from a distribution, and which packets are lost or doubled.

Each source has a generator of its own, named by a key, so that no source disturbs another. Only text seeds
and `Random.random` are used, which Python keeps the same from version to version.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import chain, repeat, starmap
from math import floor
from operator import gt
from random import Random
from typing import TypeVar

from netem.link import Chance, FourState, GilbertElliott, Loss, RandomTime

_TABLE_SIZE = 4096
_BLOCK = 64  # times that are drawn at once, which is quicker
_T = TypeVar("_T")


@cache
def _quantiles(distribution: str) -> list[float]:
    """Evenly spaced quantiles in units of the jitter, cut off at 4 as netem's tables are."""
    points = [(index + 0.5) / _TABLE_SIZE for index in range(_TABLE_SIZE)]
    if distribution == "uniform":
        return [2 * point - 1 for point in points]
    from statistics import NormalDist

    normal = map(NormalDist().inv_cdf, points)
    pareto = (min(4.0, ((1 - point) ** (-1 / 3) - 1.5) * 4 / 3) for point in points)
    weight = {"normal": 1.0, "paretonormal": 0.25, "pareto": 0.0}[distribution]
    # Rounding hides the last digit, in which maths libraries differ.
    return [round(weight * n + (1 - weight) * p, 6) for n, p in zip(normal, pareto, strict=True)]


@lru_cache(maxsize=64)
def table_ms(time: RandomTime) -> list[float]:
    """Return a table of equally likely values of `time`."""
    return [max(0.0, time.mean_ms + time.jitter_ms * value) for value in _quantiles(time.distribution)]


def times_ms(time: RandomTime, key: str) -> Iterator[float]:
    """Yield times drawn from `time` without end. The same key gives the same times."""
    if not time.jitter_ms:
        return repeat(time.mean_ms)
    chance, table = Random(key), table_ms(time)
    # A correlation takes its draws between those of the times.
    block = 1 if time.correlation else _BLOCK
    drawn = chain.from_iterable(map(_pick, repeat(chance.random), repeat(table), repeat(block)))
    return _repeating(drawn, chance.random, time.correlation) if time.correlation else drawn


def _pick(draw: Callable[[], float], table: list[float], count: int) -> list[float]:
    size = float(len(table))
    return [table[floor(draw() * size)] for _ in range(count)]


def _repeating(values: Iterator[_T], draw: Callable[[], float], correlation: float) -> Iterator[_T]:
    for value in values:
        yield value
        # Repeating a value gives that lag-one correlation and leaves the distribution as it is.
        while draw() < correlation:
            yield value


def events(model: Loss, key: str) -> Iterator[bool]:
    """Yield, for each packet in turn, whether the event happens to it."""
    if isinstance(model, Chance):
        draw = Random(key).random
        hits = map(gt, repeat(model.share), starmap(draw, repeat(())))
        return _repeating(hits, draw, model.correlation) if model.correlation else hits
    return _gilbert_elliott(model, key) if isinstance(model, GilbertElliott) else _four_state(model, key)


def _gilbert_elliott(model: GilbertElliott, key: str) -> Iterator[bool]:
    draw, bad = Random(key).random, False
    while True:
        yield draw() < (model.loss_when_bad if bad else model.loss_when_good)
        bad = draw() >= model.to_good if bad else draw() < model.to_bad


def _four_state(model: FourState, key: str) -> Iterator[bool]:
    draw, state = Random(key).random, 1
    while True:
        value = draw()
        if state == 1:
            state = 3 if value < model.p13 else 4 if value < model.p13 + model.p14 else 1
        elif state == 2:
            state = 3 if value < model.p23 else 2
        elif state == 3:
            state = 1 if value < model.p31 else 2 if value < model.p31 + model.p32 else 3
        else:
            state = 1
        yield state >= 3
