"""Random-effects pooling of independent estimates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from geostat._types import FloatArray
from geostat.inference.design import student_quantile

_MOST_STEPS = 100

# From each study's true value, its estimate and its variance as linearised there.
Linearisation = Callable[[FloatArray], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True)
class Pooled:
    mean: float
    limits: tuple[float, float] = (np.nan, np.nan)
    tau2: float = np.nan
    prediction: tuple[float, float] = (np.nan, np.nan)
    method: str = "none"


def pool(values: FloatArray, variances: FloatArray, alpha: float, *, is_modified: bool = False) -> Pooled:
    """The mean by REML, with Hartung and Knapp's limits, and a new study's on k - 2 df.

    If ``is_modified``, the variance is at least the usual one, as Knapp and Hartung (2003) proposed.

    References
    ----------
    Hartung and Knapp (2001). Higgins, Thompson and Spiegelhalter (2009).
    """
    k = len(values)
    if k < 2:
        return Pooled(float(values[0]) if k else np.nan)
    tau2 = _reml(values, variances)
    mean, squares, total = map(float, _given_tau2(values, variances, tau2))
    variance, method = squares / total / (k - 1), "REML, Hartung-Knapp"
    if is_modified:
        variance, method = max(variance, 1 / total), "REML, modified Hartung-Knapp"
    margin = float(student_quantile(k, alpha)) * variance**0.5
    reach = float(student_quantile(k - 1, alpha)) * (variance + tau2) ** 0.5 if k > 2 else np.nan
    return Pooled(mean, (mean - margin, mean + margin), tau2, (mean - reach, mean + reach), method)


def working_values(linearise: Linearisation, start: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Values and variances to pool, each linearised at its study's shrunken estimate. None if they diverge.

    A small study's own variance moves with its own error, so pooling by it is biased. At the shrunken
    estimate it hardly does, and a large study's is its own.

    References
    ----------
    Breslow and Clayton (1993), penalised quasi-likelihood.
    """
    shrunken = start
    for steps in range(_MOST_STEPS):
        values, variances = linearise(shrunken)
        if not (np.isfinite(values) & (variances > 1e-100) & (variances < 1e100)).all():
            return None
        tau2 = _reml(values, variances)
        mean = _given_tau2(values, variances, tau2)[0]
        step = mean + tau2 / (tau2 + variances) * (values - mean) - shrunken
        if np.abs(step).max() < 1e-7:
            return values, variances
        # Shorter steps end any cycle between two values of tau2.
        shrunken = shrunken + np.clip(step, -0.5, 0.5) / (1 if steps < 15 else 2)
    return None


def prediction_limits(values: FloatArray, variances: FloatArray, alpha: float) -> tuple[float, float]:
    """For a new study, averaged over the confidence distribution of tau2 that Cochran's Q gives.

    References
    ----------
    Nagashima, Noma and Furukawa (2019), who draw tau2 in a bootstrap. Viechtbauer (2007), the Q-profile.
    """
    from scipy import optimize

    if len(values) < 3:
        return np.nan, np.nan
    grid = _grid(values, variances, 1e4, 400)
    means, squares, totals = _given_tau2(values, variances, grid)
    chances = np.diff(special.chdtrc(len(values) - 1, squares), prepend=0.0)
    deviations = np.sqrt(grid + 1 / totals)

    def excess(limit: float, share: float) -> float:
        return float(chances @ special.ndtr((limit - means) / deviations) / chances.sum()) - share

    ends = values.min() - 40 * deviations[-1], values.max() + 40 * deviations[-1]
    low, high = (optimize.brentq(excess, *ends, args=(share,)) for share in (alpha / 2, 1 - alpha / 2))
    return float(low), float(high)


def _given_tau2(
    values: FloatArray, variances: FloatArray, tau2: FloatArray | float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each tau2: the weighted mean, Cochran's Q, and the sum of the weights."""
    weights = 1 / np.add.outer(tau2, variances)
    total = weights.sum(axis=-1)
    mean = weights @ values / total
    return mean, np.vecdot(weights, np.subtract.outer(mean, values) ** 2), total


def _grid(values: FloatArray, variances: FloatArray, reach: float, size: int) -> FloatArray:
    top = reach * (10 * np.ptp(values) ** 2 + np.median(variances))
    return np.append(0.0, np.geomspace(1e-4 * variances.min(), top, size))


def _reml(values: FloatArray, variances: FloatArray) -> float:
    from scipy import optimize

    def slope(tau2: float) -> float:
        """Of twice the restricted log-likelihood."""
        weights = 1 / (variances + tau2)
        total = weights.sum()
        return float(
            weights**2 @ (values - weights @ values / total) ** 2 - total + weights @ weights / total
        )

    # The likelihood can have two peaks, so a grid picks the higher before the slope is solved.
    grid = _grid(values, variances, 1.0, 80)
    _, squares, totals = _given_tau2(values, variances, grid[:-1])
    best = int(np.argmin(np.log(np.add.outer(grid[:-1], variances)).sum(axis=1) + np.log(totals) + squares))
    low, high = grid[max(best - 1, 0)], grid[best + 1]
    if not slope(low) > 0 > slope(high):
        return float(grid[best])
    return float(optimize.brentq(slope, low, high, xtol=1e-14))
