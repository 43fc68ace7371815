"""The best map ``a u``, which ranks the smoothings and starts every fit."""

import numpy as np

from geostat.estimation.shrinkage.likelihood import Likelihood, exponentiate


def fit_temperature(likelihood: Likelihood, start: float) -> tuple[float, float]:
    """a and its loss, by Newton's method inside a bracket. The pseudo-rows keep the minimum finite.

    It is run for each smoothing, from the last one's answer, and stops once the loss is known well enough to
    rank them. SciPy's root finders stop on a, not on the loss, and would not return the loss with it.
    """
    a, low, high = start, -np.inf, np.inf
    for _ in range(100):
        loss, slope, curvature = _derivatives(likelihood, a)
        low, high = (a, high) if slope < 0 else (low, a)
        limit = 2 * abs(a) + 1 / likelihood.spread
        # The constant leaves a alone when the outputs are uniform and it has no effect.
        step = float(
            np.clip(-slope / (curvature + 1e-12 * likelihood.nobs * likelihood.spread**2), -limit, limit)
        )
        if -slope * step < 0.01 + 1e-5 * loss:
            return (a + step, loss + slope * step / 2) if abs(step) < 0.1 * abs(a) else (a, loss)
        a = a + step if low < a + step < high else (low + high) / 2
    return a, loss


def _derivatives(likelihood: Likelihood, a: float) -> tuple[float, float, float]:
    observed = float(np.trace(likelihood.target))
    loss, slope, curvature = -a * observed, -observed, 0.0
    for x, w in zip(likelihood.blocks, likelihood.weights, strict=True):
        top = x[:-1].max(axis=0) if a >= 0 else x[:-1].min(axis=0)
        u = x[:-1] - top
        terms = exponentiate(a * u)
        total = terms.sum(axis=0)
        terms *= u
        mean = terms.sum(axis=0) / total
        loss += float((np.log(total) + a * top) @ w)
        slope += float((mean + top) @ w)
        curvature += float((np.einsum("jn,jn->n", terms, u) / total - mean**2) @ w)
    return loss, slope, max(curvature, 0.0)
