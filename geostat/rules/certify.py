"""Learn-then-Test (Angelopoulos et al., 2021) along a grid of thresholds that no row has influenced.

Each threshold has the hypothesis "the error among the cases it automates is above alpha". Given how many
rows it automates, its errors are binomial, so its p-value is exact. The hypotheses are tested from strict
to lenient by Wiens's fallback procedure: a few starts each bring a share of delta, and a rejection hands
its level on. That holds the chance of any false rejection to delta, whether or not the risk is monotone.

A start chosen from the rows' own probabilities would void that proof, because the same rows give the
p-values. So the starts depend only on alpha, delta and the number of rows.
"""

import math

import numpy as np
from scipy import special

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.simplex import confidence_to_reliability

# Calibrated probabilities make a test most powerful where 1 - confidence is halfway between alpha and
# the risk there, so between alpha / 2 and alpha.
MAIN_DOUBT = 0.75
# Shares of delta, by distance from the main start in the log-odds of 1 - confidence. The starts below 0
# serve over-confident probabilities, and those above it under-confident ones.
_STARTS = {-20.0: 0.01, -12.0: 0.01, -6.0: 0.04, -3.0: 0.05, -1.2: 0.1, 0.0: 0.7, 1.2: 0.04, 3.0: 0.03}
_STEP, _FARTHEST = 0.02, 16.0
# Advice on sample sizes aims at this power, and gives up past this size.
POWER, MOST_CASES = 0.8, 10**9


def doubt_grid(main: float) -> FloatArray:
    """Rising values of 1 - confidence, with the main start at ``main``."""
    offsets = np.arange(round(min(_STARTS) / _STEP), round(_FARTHEST / _STEP) + 1) * _STEP
    return np.asarray(special.expit(special.logit(main) + offsets))


def grid(alpha: float, sensitivity: float) -> FloatArray:
    """Thresholds on R, from strict to lenient. The last, 0, automates everything."""
    return np.append(
        confidence_to_reliability(1 - doubt_grid(MAIN_DOUBT * alpha), sensitivity=sensitivity), 0.0
    )


def shares(alpha: float, delta: float, n: float) -> FloatArray:
    """The share of delta that each threshold of the grid brings."""
    weights = np.zeros(round((_FARTHEST - min(_STARTS)) / _STEP) + 2)
    for offset, share in _STARTS.items():
        weights[round((offset - min(_STARTS)) / _STEP)] = share
    # Automating everything gets at least what n right answers need, so that no sample large enough to
    # prove anything is wasted on the search.
    last, flawless = 1 - weights.sum(), (1 - alpha) ** n / delta * (1 + 1e-9)
    # If even all of delta would not do, that start is hopeless, and the others keep their shares.
    if flawless <= 1 + 2e-9:
        last = min(max(last, flawless), 1.0)
    weights *= (1 - last) / weights.sum()
    weights[-1] = last
    return weights


def main_share(alpha: float, delta: float, n: float) -> float:
    return float(shares(alpha, delta, n)[round(-min(_STARTS) / _STEP)])


def rejections(pvalues: FloatArray, levels: FloatArray) -> BoolArray:
    """Each level is handed on from its start until a test fails."""
    rejected, level = np.zeros(len(pvalues), dtype=bool), 0.0
    starts = np.flatnonzero(levels)
    for start, end in zip(starts, [*starts[1:], len(levels)], strict=True):
        level += levels[start]
        rejected[start:end] = np.logical_and.accumulate(pvalues[start:end] <= level)
        if not rejected[end - 1]:
            level = 0.0
    return rejected


def flawless_cases_needed(alpha: float, delta: float) -> int:
    """The fewest automated cases that can certify alpha: all of them right."""
    return math.ceil(math.log(delta) / math.log1p(-alpha) - 1e-12)


def power_at(n: int, alpha: float, level: float, error_rate: float, share: float) -> float:
    """The chance of certifying from n cases, of which a binomial number is automated."""
    # Imported here because applying a saved zone should not wait for scipy.stats.
    from scipy.stats import binom

    if share == 1:
        return float(_power_given_automated(np.array([n]), alpha, level, error_rate)[0])
    low, high = binom.ppf([1e-9, 1 - 1e-9], n, share)
    # A huge study's counts are thinned out; its power barely changes from one count to the next.
    counts = np.arange(int(low), int(high) + 1, max(1, int(high - low) // 2000))
    mass = binom.pmf(counts, n, share)
    return float(mass @ _power_given_automated(counts, alpha, level, error_rate) / mass.sum())


def cases_for_power(alpha: float, level: float, error_rate: float, share: float, power: float) -> int | None:
    """The size from which the power stays at or above ``power``, or None if that is past the limit."""

    def is_enough(n: int) -> bool:
        return power_at(n, alpha, level, error_rate, share) >= power

    low = flawless_cases_needed(alpha, level) - 1
    high = low + 1
    while not is_enough(high):
        low, high = high, 2 * high
        if low > MOST_CASES:
            return None
    while high - low > 1:
        middle = (low + high) // 2
        if is_enough(middle):
            high = middle
        else:
            low = middle
    return _past_the_last_dip(high, alpha, level, error_rate, share, power)


def _past_the_last_dip(n: int, alpha: float, level: float, rate: float, share: float, power: float) -> int:
    """A binomial test's power is a saw-tooth in n, with a tooth for each further error that it allows."""
    tooth = 1 / (alpha * share)
    if share == 1:
        sizes = np.arange(n, n + min(int(tooth * (5 + np.sqrt(n * alpha))), 200_000))
        powers = _power_given_automated(sizes, alpha, level, rate)
    else:
        sizes = np.unique(np.linspace(n, n + 3 * tooth, 25).astype(np.intp))
        powers = np.array([power_at(int(size), alpha, level, rate, share) for size in sizes])
    dips = np.flatnonzero(powers < power)
    return int(sizes[min(dips[-1] + 1, len(sizes) - 1)]) if len(dips) else n


def _power_given_automated(counts: IntArray, alpha: float, level: float, error_rate: float) -> FloatArray:
    from scipy.stats import binom

    allowed = binom.ppf(level, counts, alpha)
    allowed -= binom.cdf(allowed, counts, alpha) > level
    return np.asarray(binom.cdf(allowed, counts, error_rate))
