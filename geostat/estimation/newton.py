"""Damped Newton minimisation of a convex sum, which tells a minimum from a slope that never ends."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.linalg import lapack

from geostat._types import FloatArray
from geostat.estimation.objective import Need, Profile, Sums
from geostat.estimation.parameters import FreeDirections

Objective = Callable[[FloatArray, Need], Sums]

_MAX_PASSES = 400
# For each row; about 1e-9 in a typical logit.
_DECREMENT_TOLERANCE = 1e-19


class Status(Enum):
    CONVERGED = auto()
    DIVERGED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Solution:
    theta: FloatArray
    sums: Sums
    status: Status
    passes: int


class Factor:
    """A Cholesky factor of a positive semi-definite matrix, scaled to a unit diagonal."""

    def __init__(self, matrix: FloatArray) -> None:
        self._scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-200))
        scaled = matrix * self._scale * self._scale[:, None]
        ridge = 0.0
        while True:
            self._lower, failed = lapack.dpotrf(scaled + ridge * np.eye(len(scaled)), lower=True)
            if not failed or ridge > 1:
                break
            ridge = max(100 * ridge, 1e-14)
        self.is_singular = bool(ridge or self._lower.diagonal().min(initial=1.0) ** 2 < 1e-13)

    def solve(self, right: FloatArray) -> FloatArray:
        if right.size == 0:
            return right
        scale = self._scale if right.ndim == 1 else self._scale[:, None]
        return np.asarray(scale * lapack.dpotrs(self._lower, scale * right, lower=True)[0])

    def inverse(self) -> FloatArray:
        inverse = self.solve(np.eye(len(self._scale)))
        return (inverse + inverse.T) / 2


def reach(step: FloatArray, profile: Profile) -> float:
    """A bound on how far ``step`` moves any row's log-odds between two classes.

    A Newton step of the log loss with a reach below 1 proves that a finite minimum exists: the
    probabilities that it predicts, ``q_j (1 + change_j - mean change)``, are positive and solve the
    score equations, which is impossible under separation.
    """
    extent = profile.extent[profile.places % len(profile.extent)]
    return 2 * float(np.vecdot(np.abs(step).reshape(extent.shape), extent).max())


def minimize(
    objective: Objective,
    start: FloatArray,
    free: FreeDirections,
    profile: Profile,
    *,
    finish: Need = Need.HESSIAN,
    rough: bool = False,
) -> Solution:
    """Minimise from ``start`` along ``free``. The last pass computes ``finish``.

    A ``rough`` answer stops within a fraction of a standard error, which is enough for a start.
    """
    tolerance = 0.1 if rough else _DECREMENT_TOLERANCE * profile.nobs
    flat = min(1e-12 * profile.nobs, 1e-6)
    theta, sums = start, objective(start, Need.HESSIAN)
    passes, stalls, damping, least_damping = 1, 0, 0.0, 1e-8
    while passes < _MAX_PASSES and np.isfinite(sums.loss):
        assert sums.hessian is not None
        gradient, hessian = free.restrict(sums.gradient), free.restrict(sums.hessian)
        factor = Factor(hessian)
        with np.errstate(over="ignore", invalid="ignore"):
            step = -free.expand(factor.solve(gradient))
            decrement, moved = -float(sums.gradient @ step), reach(step, profile)
        # Under separation the gain dwindles while the steps stay long.
        stalls = stalls + 1 if decrement < flat and (moved > 0.5 or factor.is_singular) else 0
        if stalls == 3:
            return Solution(theta, sums, Status.DIVERGED, passes)
        if decrement < tolerance and (rough or not stalls):
            if finish == Need.SCORE_PRODUCTS and sums.score_products is None:
                theta = theta + step
                sums, passes = objective(theta, finish), passes + 1
            return Solution(theta, sums, Status.CONVERGED, passes)
        need = Need.HESSIAN
        if moved < 2 and not rough and not factor.is_singular:
            step, extra, arrived = _refine(objective, theta, step, free, factor, decrement, tolerance)
            passes, need, damping = passes + extra, finish if arrived else need, 0.0
        elif not moved < 1e4:
            damping = max(damping, least_damping)
        while passes < _MAX_PASSES:
            if damping:
                # Enough of a bound on the Hessian ensures descent.
                bound = free.restrict(profile.information_bound)
                step = -free.expand(Factor(hessian + damping * bound).solve(gradient))
            trial, passes = objective(theta + step, need), passes + 1
            if _is_descent(sums, trial, step, profile.nobs):
                theta, sums = theta + step, trial
                # A few extreme rows can swell the bound so much that any fixed damping would crawl.
                least_damping = min(least_damping, max(damping / 10, 1e-24)) if damping else least_damping
                damping = damping / 10 if damping > 1e-7 else 0.0
                break
            damping = 10 * max(damping, least_damping)
    return Solution(theta, sums, Status.FAILED, passes)


def _is_descent(before: Sums, after: Sums, step: FloatArray, nobs: float) -> bool:
    rounding = 1e-14 * (abs(before.loss) + nobs)
    sufficient = after.loss <= before.loss + 1e-4 * float(before.gradient @ step) + rounding
    # A convex function that still slopes down at the end of the step has fallen all the way.
    return sufficient or float(after.gradient @ step) <= 0


def _refine(
    objective: Objective,
    theta: FloatArray,
    step: FloatArray,
    free: FreeDirections,
    factor: Factor,
    decrement: float,
    tolerance: float,
) -> tuple[FloatArray, int, bool]:
    """Extend a short step with the Hessian in hand, for as long as gradients alone converge quickly."""
    passes = 0
    while True:
        gradient, passes = objective(theta + step, Need.GRADIENT).gradient, passes + 1
        correction = -free.expand(factor.solve(free.restrict(gradient)))
        remaining = -float(gradient @ correction)
        if not remaining < decrement / 100:
            return step, passes, False
        step = step + correction
        if remaining * (remaining / decrement) < tolerance / 30:
            return step, passes, True
        decrement = remaining
