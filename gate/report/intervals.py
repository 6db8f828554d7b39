"""Confidence intervals for the difference between two sets of takes: after, less before.

`alpha` is the chance that the true difference lies beyond one given end of the interval.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from math import hypot, sqrt

import numpy as np

Interval = tuple[float, float]
_SHUFFLES = 1000
_MOST_EXACT_PAIRS = 2500


def rate_interval(before: Sequence[float], after: Sequence[float], alpha: float) -> Interval:
    """Return Newcombe's interval for a change in a rate. Each value is 0 or 1."""
    (old, old_low, old_high), (new, new_low, new_high) = (
        _wilson(int(sum(values)), len(values), alpha) for values in (before, after)
    )
    return new - old - hypot(new - new_low, old_high - old), new - old + hypot(new_high - new, old - old_low)


@cache
def _wilson(hits: int, total: int, alpha: float) -> tuple[float, float, float]:
    from scipy import stats

    low, high = stats.binomtest(hits, total).proportion_ci(1 - 2 * alpha, "wilson")
    return hits / total, low, high


def median_interval(
    before: Sequence[float], after: Sequence[float], alpha: float, least_noise: float
) -> Interval:
    """Return an interval for a change in the median. It needs three values in all.

    It is Hodges and Lehmann's, which a few stalled takes cannot move and which assumes no distribution.
    Below about six takes a side ranks cannot reach `alpha`, and it is Student's. `least_noise` is the
    smallest standard deviation to believe, since a few takes can agree by chance.
    """
    from scipy import stats

    n, m = len(before), len(after)
    change = float(np.median(after) - np.median(before))
    if rank := _critical_rank(n, m, alpha):
        differences = np.sort(np.subtract.outer(after, before), axis=None)
        return min(change, float(differences[rank - 1])), max(change, float(differences[-rank]))
    noise = max(least_noise, sqrt((n * np.var(before) + m * np.var(after)) / (n + m - 2)))
    reach = float(stats.t.isf(alpha, n + m - 2)) * noise * sqrt(1 / n + 1 / m)
    shift = float(np.mean(after) - np.mean(before))
    return min(change, shift - reach), max(change, shift + reach)


@cache
def _critical_rank(n: int, m: int, alpha: float) -> int:
    """Count the values of Mann and Whitney's U, from 0 up, that are rarer than `alpha`."""
    from scipy import stats

    random = np.random.default_rng(0)
    before, after = random.random(n), random.random(m)
    # Each step along these shifts adds one to U.
    shifts = np.sort(np.subtract.outer(after, before), axis=None) - 1e-12
    method = "exact" if n * m <= _MOST_EXACT_PAIRS else "asymptotic"

    def likely(shift: float) -> bool:
        return bool(
            stats.mannwhitneyu(after - shift, before, alternative="greater", method=method)[1] > alpha
        )

    return bisect_left(shifts, True, key=likely)


def p95_interval(
    before: Sequence[float], after: Sequence[float], alpha: float, least_noise: float
) -> Interval:
    """Return an interval for a change in the 95th percentile.

    To the median's interval it adds how far the two tails differ when takes are dealt to the sides at random.
    A bootstrap would be far too sure here: of ten takes, this percentile is nearly the slowest one.
    """
    low, high = median_interval(before, after, alpha, least_noise)
    old, new = (np.subtract(values, np.median(values)) for values in (before, after))
    dealt = np.random.default_rng(0).permuted(np.tile(np.append(old, new), (_SHUFFLES, 1)), axis=1)
    tails = [np.percentile(side, 95, axis=1) for side in np.hsplit(dealt, [len(old)])]
    reach = float(np.quantile(np.abs(tails[1] - tails[0]), 1 - 2 * alpha))
    change = float(np.percentile(new, 95) - np.percentile(old, 95))
    return low + change - reach, high + change + reach
