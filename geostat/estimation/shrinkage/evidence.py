"""The strengths that maximise the evidence, with the log loss taken as quadratic about one point."""

from dataclasses import dataclass, replace

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.shrinkage.curvature import Curvature, Posterior
from geostat.estimation.shrinkage.likelihood import Point
from geostat.estimation.shrinkage.prior import Prior, part_sizes, part_sums, per_parameter

# A prior a thousand times as wide as the median is flat. A wider one would only let rounding error in.
_HIGHEST_LEVEL = 7.0


@dataclass(frozen=True)
class Evidence:
    """The Laplace approximation at one prior. ``value`` includes the prior on the standard deviations."""

    prior: Prior
    posterior: Posterior
    value: float
    slope: FloatArray  # In the prior's levels.
    effective: FloatArray  # The effective number of parameters in a, v, M and b.

    @classmethod
    def of(cls, point: Point, curvature: Curvature, prior: Prior) -> "Evidence":
        precisions, sizes = prior.precisions, part_sizes(prior.c)
        posterior = curvature.with_prior(precisions)
        pull = per_parameter(precisions, prior.c) * point.theta
        gradient = point.gradient + pull
        step = posterior.solve(gradient)
        least = point.loss + (pull @ point.theta - gradient @ step) / 2
        occam = (posterior.log_determinant - sizes @ np.log(precisions)) / 2
        effective = np.maximum(sizes - precisions * posterior.variances, 0.0)
        squares = precisions * part_sums(np.square(point.theta - step), prior.c)
        slope = squares - effective - np.tanh(prior.levels)
        return cls(prior, posterior, float(prior.log_density - least - occam), slope, effective)


def maximize_evidence(
    point: Point, curvature: Curvature, start: Evidence, reach: FloatArray, tolerance: float
) -> Evidence:
    """BFGS on the four levels, each within its ``reach``. The first step is about MacKay's.

    Each value costs a factorisation, and that step is usually enough. SciPy's bounded methods take no
    starting inverse Hessian, and its BFGS, which does, takes no bounds.
    """
    best, prior = start, start.prior
    low, high = prior.levels - reach, np.minimum(prior.levels + reach, _HIGHEST_LEVEL)
    inverse = np.diag(1 / (1 + 2 * best.effective + np.maximum(best.slope, 0.0)))
    for _ in range(30):
        levels = best.prior.levels
        is_free = np.where(best.slope > 0, levels < high, levels > low)
        slope = best.slope * is_free
        step = inverse @ slope * is_free
        if slope @ step < tolerance:
            break
        for length in (1.0, 0.3, 0.1, 0.01):
            moved = np.clip(levels + length * step, low, high)
            trial = Evidence.of(point, curvature, replace(prior, levels=moved))
            if trial.value > best.value:
                break
        else:
            break
        inverse = _updated(inverse, moved - levels, (best.slope - trial.slope) * is_free)
        best = trial
    return best


def _updated(inverse: FloatArray, step: FloatArray, change: FloatArray) -> FloatArray:
    curvature = step @ change
    if curvature <= 1e-12:
        # The evidence is not concave here, so longer steps are safe.
        return 2 * inverse
    left = np.eye(len(step)) - np.outer(step, change) / curvature
    return np.asarray(left @ inverse @ left.T + np.outer(step, step) / curvature)
