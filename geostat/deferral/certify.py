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

from geostat._types import BoolArray, FloatArray
from geostat.simplex import confidence_to_reliability

# Calibrated probabilities make a test most powerful where 1 - confidence is halfway between alpha and
# the risk there, so between alpha / 2 and alpha.
_MAIN_DOUBT = 0.75
# Shares of delta, by distance from the main start in the log-odds of 1 - confidence. The starts below 0
# serve over-confident probabilities, and those above it under-confident ones.
_STARTS = {-20.0: 0.01, -12.0: 0.01, -6.0: 0.04, -3.0: 0.05, -1.2: 0.1, 0.0: 0.7, 1.2: 0.04, 3.0: 0.03}
_STEP, _FARTHEST = 0.02, 16.0


def doubt_grid(main: float) -> FloatArray:
    """Rising values of 1 - confidence, with the main start at ``main``."""
    offsets = np.arange(round(min(_STARTS) / _STEP), round(_FARTHEST / _STEP) + 1) * _STEP
    return np.asarray(special.expit(special.logit(main) + offsets))


def grid(alpha: float, sensitivity: float) -> FloatArray:
    """Thresholds on R, from strict to lenient. The last, 0, automates everything."""
    return np.append(
        confidence_to_reliability(1 - doubt_grid(_MAIN_DOUBT * alpha), sensitivity=sensitivity), 0.0
    )


def shares(alpha: float, delta: float, n: float) -> FloatArray:
    """The share of delta that each threshold of the grid brings."""
    weights = np.zeros(round((_FARTHEST - min(_STARTS)) / _STEP) + 2)
    for offset, share in _STARTS.items():
        weights[round((offset - min(_STARTS)) / _STEP)] = share
    # Automating everything gets at least what n right answers need, so that no sample large enough to
    # prove anything is wasted on the search.
    last = min(max(1 - weights.sum(), (1 - alpha) ** n / delta * (1 + 1e-9)), 1.0)
    weights *= (1 - last) / weights.sum()
    weights[-1] = last
    return weights


def main_share(alpha: float, delta: float, n: float) -> float:
    return float(shares(alpha, delta, n)[round(-min(_STARTS) / _STEP)])


def rejections(pvalues: FloatArray, levels: FloatArray) -> BoolArray:
    level, rejected = 0.0, []
    for pvalue, brought in zip(pvalues.tolist(), levels.tolist(), strict=True):
        level = level + brought if pvalue <= level + brought else 0.0
        rejected.append(level > 0)
    return np.array(rejected)


def most_lenient_certified(pvalues: FloatArray, levels: FloatArray) -> int | None:
    certified = np.flatnonzero(rejections(pvalues, levels))
    return int(certified[-1]) if len(certified) else None


def flawless_cases_needed(alpha: float, delta: float) -> int:
    """The fewest automated cases that can certify alpha: all of them right."""
    return math.ceil(math.log(delta) / math.log1p(-alpha) - 1e-12)
