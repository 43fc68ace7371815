"""The posterior mode at one smoothing, by Newton's method with the strengths retuned at each step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.shrinkage.curvature import Posterior, curvature_at, is_exact
from geostat.estimation.shrinkage.evidence import Evidence, maximize_evidence
from geostat.estimation.shrinkage.likelihood import Likelihood, Point
from geostat.estimation.shrinkage.prior import Prior, per_parameter
from geostat.exceptions import EstimationError

# The quadratic holds only nearby, so one step changes a standard deviation by at most a factor of e.
_REACH = 1.0
# Strengths that have not settled by then lie on a ridge of the evidence, where any will do.
_MAX_TUNING_STEPS = 25
_MAX_STEPS = 200
# Longer runs of conjugate gradients magnify rounding error, until the order of the classes shows.
_MAX_PRODUCTS = 12


def negligible(loss: float) -> float:
    """A gain in summed loss that is too small to matter: within its noise, or a sliver of it."""
    return 0.3 + 1e-4 * abs(loss)


@dataclass(frozen=True)
class Mode:
    theta: FloatArray
    prior: Prior
    evidence: float
    effective: FloatArray


@dataclass(frozen=True)
class Solver:
    """``tick`` is called once for each pass over the rows."""

    likelihood: Likelihood
    tick: Callable[[], object]

    def tune(self, point: Point, levels: FloatArray | None, fineness: float) -> Mode:
        """Alternate the strengths and the map, until a step gains a negligible amount over ``fineness``."""
        likelihood = self.likelihood
        prior = Prior.of(likelihood.c, likelihood.spread, np.zeros(4) if levels is None else levels)
        reach, moved = np.full(4, _REACH if levels is None else _REACH / 4), np.zeros(4)
        for count in range(_MAX_STEPS):
            curvature, tolerance = curvature_at(likelihood, point), negligible(point.loss) / fineness
            self.tick()
            start = Evidence.of(point, curvature, prior)
            evidence = maximize_evidence(point, curvature, start, reach, tolerance / 10)
            moved, before, prior = evidence.prior.levels - prior.levels, moved, evidence.prior
            reach = _adapted(reach, moved, before) * (count < _MAX_TUNING_STEPS)
            precisions = per_parameter(prior.precisions, prior.c)
            gradient = point.gradient + precisions * point.theta
            step = self._newton_step(point, gradient, precisions, evidence.posterior, tolerance)
            point = self._descend(point, step, float(gradient @ step), precisions)
            if max(-float(gradient @ step) / 2, evidence.value - start.value) < tolerance:
                return Mode(point.theta, prior, evidence.value, evidence.effective)
        raise _not_converged()

    def at(self, theta: FloatArray) -> Point:
        self.tick()
        return self.likelihood.at(theta)

    def _newton_step(
        self,
        point: Point,
        gradient: FloatArray,
        precisions: FloatArray,
        posterior: Posterior,
        tolerance: float,
    ) -> FloatArray:
        """Exact for a few classes. For many, conjugate gradients, preconditioned by the pooled Hessian.

        SciPy's ``cg`` stops on the residual's plain norm. This stops on the loss still to be gained, which
        does not depend on the scale of the input, and each product saved is a pass over the rows.
        """
        residual = -gradient
        direction = posterior.solve(residual)
        size = float(residual @ direction)
        if is_exact(self.likelihood.c) or size <= 0:
            return direction
        step, enough = np.zeros_like(gradient), max(size / 100, tolerance / 3)
        for _ in range(_MAX_PRODUCTS):
            self.tick()
            product = self.likelihood.hessian_times(point, direction) + precisions * direction
            length = size / float(direction @ product)
            step, residual = step + length * direction, residual - length * product
            solved = posterior.solve(residual)
            size, previous = float(residual @ solved), size
            if size < enough:
                break
            direction = solved + size / previous * direction
        return step

    def _descend(self, point: Point, step: FloatArray, slope: float, precisions: FloatArray) -> Point:
        def objective(at: Point) -> float:
            return at.loss + float((precisions * at.theta) @ at.theta) / 2

        start, length = objective(point), 1.0
        for _ in range(40):
            trial = self.at(point.theta + length * step)
            change = objective(trial) - start
            # A convex function that still slopes down at the end has fallen, whatever rounding says.
            if (
                change <= 0.1 * length * slope + 1e-13 * abs(start)
                or (trial.gradient + precisions * trial.theta) @ step <= 0
            ):
                return trial
            length *= float(np.clip(slope * length / (2 * (slope * length - change)), 0.1, 0.5))
        raise _not_converged()


def _adapted(reach: FloatArray, moved: FloatArray, before: FloatArray) -> FloatArray:
    """Shorter for a level that turned back, which ends cycles, and longer for one that keeps going."""
    goes_on = (moved * before > 0) & (np.abs(moved) > 0.99 * reach)
    return np.where(moved * before < 0, reach / 3, np.minimum(reach * (1 + goes_on), _REACH))


def _not_converged() -> EstimationError:
    return EstimationError(
        "The regularised fit did not converge. Check that any large freq_weights are true counts, and look "
        "for extreme log-ratios and set floor=."
    )
