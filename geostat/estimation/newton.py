"""Damped Newton minimisation of a convex sum, which tells a minimum from a slope that never ends.

The bound ``(A + A') / 2 >= delta I`` is met exactly by the method of multipliers around it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from geostat._types import FloatArray
from geostat.estimation.parameters import FreeDirections, Layout
from geostat.estimation.rows import Need, Profile, Sums

Objective = Callable[[FloatArray, Need], Sums]

_MAX_PASSES = 400
# For each row; about 1e-9 in a typical logit.
_DECREMENT_TOLERANCE = 1e-19


class Bounds(Protocol):
    """What the solver must know of the rows, as ``Profile`` does."""

    @property
    def nobs(self) -> float: ...

    @property
    def extents(self) -> FloatArray: ...

    @property
    def information_bound(self) -> FloatArray: ...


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

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self._lower.diagonal() / self._scale).sum())

    def solve(self, right: FloatArray) -> FloatArray:
        if right.size == 0:
            return right
        scale = self._scale if right.ndim == 1 else self._scale[:, None]
        return np.asarray(scale * lapack.dpotrs(self._lower, scale * right, lower=True)[0])

    def inverse(self) -> FloatArray:
        inverse = self.solve(np.eye(len(self._scale)))
        return (inverse + inverse.T) / 2


def reach(step: FloatArray, profile: Bounds) -> float:
    """A bound on how far ``step`` moves any row's log-odds between two classes.

    A Newton step of the log loss with a reach below 1 proves that a finite minimum exists: the
    probabilities that it predicts, ``q_j (1 + change_j - mean change)``, are positive and solve the
    score equations, which is impossible under separation.
    """
    extent = profile.extents
    return 2 * float(np.vecdot(np.abs(step).reshape(extent.shape), extent).max())


def minimize(
    objective: Objective,
    start: FloatArray,
    free: FreeDirections,
    profile: Bounds,
    *,
    finish: Need = Need.HESSIAN,
    tolerance: float | None = None,
) -> Solution:
    """Minimise from ``start`` along ``free``. The last pass computes ``finish``.

    With a ``tolerance`` it stops once Newton's decrement, the squared distance left in standard errors, is
    below that. By default it goes on to the precision of the sums.
    """
    rough = tolerance is not None
    if tolerance is None:
        tolerance = _DECREMENT_TOLERANCE * profile.nobs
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
        is_stalled = decrement < flat and (moved > 0.5 or factor.is_singular)
        stalls = stalls + 1 if is_stalled else 0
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
            passes, damping = passes + extra, 0.0
            if arrived:
                need = finish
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
                if damping:
                    least_damping = min(least_damping, max(damping / 10, 1e-24))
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


def minimize_with_bound(
    objective: Objective, start: FloatArray, free: FreeDirections, profile: Profile, delta: float
) -> Solution:
    """Minimise the augmented Lagrangian, and update the multiplier until it stops moving.

    A still multiplier is the Karush-Kuhn-Tucker condition: the bound holds, and only its active
    directions push back.
    """
    layout = profile.layout
    multiplier = np.zeros((layout.n_ratios, layout.n_ratios))
    weight = profile.gram.diagonal()[: layout.n_classes].mean()
    theta, passes, previous = start, 0, np.inf
    for _ in range(60):
        augmented = partial(_augmented, objective, layout, multiplier, weight, delta)
        solution = minimize(augmented, theta, free, profile)
        theta, passes = solution.theta, passes + solution.passes
        if solution.status != Status.CONVERGED:
            return replace(solution, passes=passes)
        values, vectors = _shortfall(layout.split(theta)[0], multiplier / weight, delta)
        updated = weight * (vectors * np.maximum(values, 0)) @ vectors.T
        change = np.abs(updated - multiplier).max() / weight
        if change < 1e-10 * max(1.0, delta):
            return Solution(theta, objective(theta, Need.SCORE_PRODUCTS), Status.CONVERGED, passes + 1)
        if change > previous / 10:
            weight *= 10
        multiplier, previous = updated, change
    return Solution(theta, solution.sums, Status.FAILED, passes)


def _shortfall(matrix: FloatArray, shift: FloatArray, delta: float) -> tuple[FloatArray, FloatArray]:
    """The eigenvalues and vectors of ``shift + delta I - (A + A') / 2``."""
    values, vectors = np.linalg.eigh(shift + delta * np.eye(len(matrix)) - (matrix + matrix.T) / 2)
    return values, vectors


def _augmented(
    objective: Objective,
    layout: Layout,
    multiplier: FloatArray,
    weight: float,
    delta: float,
    theta: FloatArray,
    need: Need,
) -> Sums:
    """The objective plus ``weight / 2`` times the squared norm of the shortfall's positive part."""
    sums = objective(theta, need)
    values, vectors = _shortfall(layout.split(theta)[0], multiplier / weight, delta)
    positive = np.maximum(values, 0)
    in_a = layout.in_a
    gradient = sums.gradient.copy()
    gradient[in_a] -= weight * ((vectors * positive) @ vectors.T).ravel()
    hessian = None
    if sums.hessian is not None:
        hessian = sums.hessian.copy()
        hessian[np.ix_(in_a, in_a)] += weight * _projection_derivative(values, vectors)
    return Sums(sums.loss + weight / 2 * float(positive @ positive), gradient, hessian)


def _projection_derivative(values: FloatArray, vectors: FloatArray) -> FloatArray:
    """The derivative of a symmetrised matrix's positive part: divided differences in its eigenbasis."""
    d = len(values)
    positive, size = np.maximum(values, 0), np.abs(values)
    slopes = (positive[:, None] + positive) / np.maximum(size[:, None] + size, 1e-300)
    rotation = np.kron(vectors, vectors).reshape(d, d, d * d)
    symmetrised = ((rotation + rotation.transpose(1, 0, 2)) / 2).reshape(d * d, d * d)
    return np.asarray((symmetrised * slopes.ravel()) @ symmetrised.T)
