"""The two fits that need no matrix: a temperature, and isotonic regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray


def exponentiate(shifted: FloatArray) -> FloatArray:
    """``exp`` in place. It is far slower on results near underflow, which are zero to every sum."""
    return np.exp(np.maximum(shifted, -200.0, out=shifted), out=shifted)


@dataclass(frozen=True)
class TemperatureLoss:
    """The summed log loss of the logits ``a u``, as a function of a."""

    blocks: Sequence[FloatArray]  # Of u, with a line for each class.
    weights: Sequence[FloatArray]
    observed: float  # The weighted sum of the true class's u.
    spread: float  # The root mean square of u.

    def minimize(self, start: float | None = None, *, rough: bool = False) -> tuple[float, float]:
        """a and its loss, by Newton's method inside a bracket. The minimum must be finite.

        A ``rough`` answer stops once the loss is known well enough to rank it. SciPy's root finders stop on
        a, not on the loss, and would not return the loss with it.
        """
        a = min(1.0, 5 / self.spread) if start is None else start
        low, high = -np.inf, np.inf
        for _ in range(500):
            loss, slope, curvature = self._derivatives(a)
            if slope < 0:
                low = a
            else:
                high = a
            limit = 2 * abs(a) + 1 / self.spread
            step = min(max(-slope / max(curvature, 1e-300), -limit), limit)
            if rough and -slope * step < 0.01 + 1e-5 * loss:
                is_short = abs(step) < 0.1 * abs(a)
                return (a + step, loss + slope * step / 2) if is_short else (a, loss)
            if min(abs(step), high - low) < 1e-13 * limit:
                return a, loss
            a = a + step if low < a + step < high else (low + high) / 2
        return a, loss

    def _derivatives(self, a: float) -> tuple[float, float, float]:
        loss, slope, curvature = -a * self.observed, -self.observed, 0.0
        for block, w in zip(self.blocks, self.weights, strict=True):
            top = block.max(axis=0) if a >= 0 else block.min(axis=0)
            u = block - top
            terms = exponentiate(a * u)
            total = terms.sum(axis=0)
            terms *= u
            mean = terms.sum(axis=0) / total
            loss += float((np.log(total) + a * top) @ w)
            slope += float((mean + top) @ w)
            curvature += float((np.einsum("jn,jn->n", terms, u) / total - mean**2) @ w)
        return loss, slope, curvature


def isotonic_fit(
    forecast: FloatArray, outcome: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, IntArray]:
    """The distinct forecasts, the non-decreasing frequency fitted to each, and each row's place in them."""
    # Imported here because applying a saved map should not wait for scipy.optimize.
    from scipy.optimize import isotonic_regression

    levels, place = np.unique(forecast, return_inverse=True)
    size = np.bincount(place, weights)
    fitted = isotonic_regression(np.bincount(place, weights * outcome) / size, weights=size).x
    return levels, np.clip(fitted, 0.0, 1.0), place
