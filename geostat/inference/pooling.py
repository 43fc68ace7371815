"""Random-effects pooling of independent estimates."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from geostat._types import FloatArray
from geostat.inference.effects import student_quantile

_NONE = (np.nan, np.nan)


@dataclass(frozen=True)
class Pooled:
    mean: float
    limits: tuple[float, float] = _NONE
    tau2: float = np.nan
    prediction: tuple[float, float] = _NONE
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
    weights = 1 / (variances + tau2)
    mean = float(np.average(values, weights=weights))
    variance = float(np.average((values - mean) ** 2, weights=weights)) / (k - 1)
    variance = max(variance, 1 / float(weights.sum())) if is_modified else variance
    margin = float(student_quantile(k, alpha)) * variance**0.5
    reach = float(student_quantile(k - 1, alpha)) * (variance + tau2) ** 0.5 if k > 2 else np.nan
    return Pooled(
        mean,
        (mean - margin, mean + margin),
        tau2,
        (mean - reach, mean + reach),
        f"REML, {'modified ' * is_modified}Hartung-Knapp",
    )


def _reml(values: FloatArray, variances: FloatArray) -> float:
    def terms(tau2: float) -> tuple[float, float]:
        """Twice the restricted log-likelihood, and its slope."""
        weights = 1 / (variances + tau2)
        squares, total = (values - np.average(values, weights=weights)) ** 2, weights.sum()
        value = np.log(weights).sum() - np.log(total) - weights @ squares
        return float(value), float(weights**2 @ squares - total + weights @ weights / total)

    # The likelihood can have two peaks, so a grid picks the higher before the slope is solved.
    grid = np.append(0.0, (10 * np.ptp(values) ** 2 + variances.max()) * np.geomspace(1e-9, 1, 80))
    best = int(np.argmax([terms(tau2)[0] for tau2 in grid[:-1]]))
    low, high = grid[max(best - 1, 0)], grid[best + 1]
    if not terms(low)[1] > 0 > terms(high)[1]:
        return float(grid[best])
    return float(optimize.brentq(lambda tau2: terms(tau2)[1], low, high, xtol=1e-14))
