"""The full map, shrunk towards temperature scaling by strengths that the data choose.

``posterior`` defines the model. Its solver is not that of ``newton``: it retunes the prior at each step, and
with many classes forms no Hessian. validation/solvers.py measures what that saves.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.posterior import (
    Curvature,
    Likelihood,
    Observations,
    Point,
    Posterior,
    Prior,
    curvature_at,
    is_exact,
    part_sizes,
    part_sums,
    per_parameter,
    weight_matrix,
)
from geostat.exceptions import EstimationError, InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform

# The map has c^2 entries, and each has a name: about 1 GB at this limit.
MAX_CLASSES = 3000
# Beyond this many rows, rounding error in the Hessian rivals the prior.
MAX_WEIGHT = 1e10
# A prior a thousand times as wide as the median is flat. A wider one would only let rounding error in.
_HIGHEST_LEVEL = 7.0
# The quadratic holds only nearby, so one step changes a standard deviation by at most a factor of e.
_REACH = 1.0
# Strengths that have not settled by then lie on a ridge of the evidence, where any will do.
_MAX_TUNING_STEPS = 25
_MAX_STEPS = 200
# Longer runs of conjugate gradients magnify rounding error, until the order of the classes shows.
_MAX_PRODUCTS = 12
# The mass added to a row, which is c times the smoothing.
_MASSES = (1e-32, 1e-16, 1e-11, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 1.5)
# Smoothing is one more fitted parameter, so it must gain what Akaike charges for one.
_SMOOTHING_COST = 1.0


@dataclass(frozen=True)
class ShrunkFit:
    """``deviations`` (of the prior) and ``effective`` (parameters) are for a, v, M and b in turn."""

    matrix: FloatArray  # [a I + diag(v) + M | b]
    a: float
    transform: LogTransform
    deviations: FloatArray
    effective: FloatArray
    design_effect: float

    def log_ratio_parameters(self, reference: int) -> FloatArray:
        """The same map as ``[A | b]``, flattened."""
        matrix = self.matrix.copy()
        matrix[:, :-1] -= matrix[:, :-1].mean(axis=1, keepdims=True)
        ratios = np.delete(matrix - matrix[reference], reference, axis=0)
        return np.asarray(np.delete(ratios, reference, axis=1).ravel())


def shrink(
    sample: Sample,
    transform: LogTransform,
    tick: Callable[[], object] = lambda: None,
    lower: LogTransform | None = None,
) -> ShrunkFit:
    """Fit the map, with the floor of ``lower`` if that suits a temperature better.

    ``tick`` is called for each pass over the rows, or each temperature fitted.
    """
    c = len(sample.classes)
    if c > MAX_CLASSES:
        raise InputError(
            f"fit_regularized() takes at most {MAX_CLASSES:,} classes; there are {c:,}. Merge rare classes, "
            "or use temperature scaling."
        )
    if sample.nobs > MAX_WEIGHT:
        raise InputError(
            f"The weights add up to {sample.nobs:.3g} rows; this fit takes at most {MAX_WEIGHT:.0e}. "
            "If they are counts there is nothing to shrink, so use fit(); if not, pass them as "
            "sampling_weights=."
        )
    rows, effect = Observations.of(sample.probs, transform, sample.labels, sample.weights), 1.0
    if lower is not None:
        others = Observations.of(sample.probs, lower, sample.labels, sample.weights)
        usual = Search(rows, tick).first.loss
        if Search(others, tick).first.loss < usual - 3 * negligible(usual):
            rows, transform = others, lower
    if sample.groups is not None or sample.design.is_weighted:
        effect = score_design_effect(rows, Search(rows, tick).first, sample.design)
    smoothing, mode = Search(rows.discounted(effect), tick).run()
    return ShrunkFit(
        matrix=weight_matrix(mode.theta, c),
        a=1 + float(mode.theta[0]),
        transform=replace(transform, smoothing=smoothing),
        deviations=mode.prior.deviations,
        # The pooled Hessian also counts the c directions that change no probability.
        effective=mode.effective * min(1.0, c * (c - 1) / max(mode.effective.sum(), 1.0)),
        design_effect=effect,
    )


@dataclass(frozen=True)
class LaplaceEvidence:
    """The Laplace approximation at one prior. ``value`` includes the prior on the standard deviations."""

    prior: Prior
    posterior: Posterior
    value: float
    slope: FloatArray  # In the prior's levels.
    effective: FloatArray  # The effective number of parameters in a, v, M and b.

    @classmethod
    def of(cls, point: Point, curvature: Curvature, prior: Prior) -> "LaplaceEvidence":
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
    point: Point, curvature: Curvature, start: LaplaceEvidence, reach: FloatArray, tolerance: float
) -> LaplaceEvidence:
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
            trial = LaplaceEvidence.of(point, curvature, replace(prior, levels=moved))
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
            start = LaplaceEvidence.of(point, curvature, prior)
            evidence = maximize_evidence(point, curvature, start, reach, tolerance / 10)
            moved, before, prior = evidence.prior.levels - prior.levels, moved, evidence.prior
            reach = _adapted(reach, moved, before) if count < _MAX_TUNING_STEPS else np.zeros(4)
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


@dataclass(frozen=True)
class Candidate:
    """A smoothing, with the best map ``a u`` for it and that map's summed loss."""

    smoothing: float
    spread: float
    a: float
    loss: float

    def resembles(self, other: "Candidate") -> bool:
        return (
            abs(self.loss - other.loss) < negligible(self.loss) and abs(self.spread / other.spread - 1) < 0.02
        )

    def parameters(self, c: int) -> FloatArray:
        theta = np.zeros(1 + c * (c + 1))
        theta[0] = self.a - 1
        return theta


class Search:
    """Choose the smoothing: a constant added to the probabilities, below which they mean nothing.

    Each choice needs its own fit, so the search tries few. It climbs the evidence from the smoothing that
    suits a temperature, and compares the top with none.
    """

    def __init__(self, rows: Observations, tick: Callable[[], object]) -> None:
        self._rows, self._tick = rows, tick
        self._candidates = self._screen()
        self._modes: dict[int, Mode] = {}
        least = min(candidate.loss for candidate in self._candidates)
        self.first = next(each for each in self._candidates if each.loss < least + negligible(least))

    def run(self) -> tuple[float, Mode]:
        start = best = self._candidates.index(self.first)
        for direction in (-1, 1):
            while 0 <= best + direction < len(self._candidates):
                here = self._evidence(best)
                if self._evidence(best + direction) < here + negligible(here) / 3:
                    break
                best += direction
            if best != start:
                break
        if best and self._evidence(0) > self._evidence(best) - _SMOOTHING_COST:
            best = 0
        return self._candidates[best].smoothing, self._fit(best, fineness=30.0)

    def _screen(self) -> list[Candidate]:
        """No smoothing, and then each that changes the fit, until they clearly do harm."""
        c, lowest = self._rows.values.shape[1], min(float(block.min()) for block in self._rows.probs)
        kept = [self._candidate(0.0, None)]
        for smoothing in (mass / c for mass in _MASSES if mass / c > lowest):
            candidate = self._candidate(smoothing, kept[-1].a)
            if not candidate.resembles(kept[-1]):
                kept.append(candidate)
            if candidate.loss > 1.02 * min(each.loss for each in kept) + 10:
                break
        return kept

    def _candidate(self, smoothing: float, start: float | None) -> Candidate:
        self._tick()
        likelihood = self._rows.likelihood(smoothing)
        a, loss = likelihood.of_temperature().minimize(start, rough=True)
        return Candidate(smoothing, likelihood.spread, a, loss)

    def _evidence(self, place: int) -> float:
        if place not in self._modes:
            self._modes[place] = self._fit(place, fineness=1.0)
        return self._modes[place].evidence

    def _fit(self, place: int, fineness: float) -> Mode:
        solver = Solver(self._rows.likelihood(self._candidates[place].smoothing), self._tick)
        return solver.tune(*self._start(solver, place), fineness)

    def _start(self, solver: Solver, place: int) -> tuple[Point, FloatArray | None]:
        """The nearest fit so far, rescaled as the temperatures are, unless the temperature does better."""
        candidate, c = self._candidates[place], solver.likelihood.c
        if not self._modes:
            return solver.at(candidate.parameters(c)), None
        nearest = min(self._modes, key=lambda other: abs(other - place))
        mode, other = self._modes[nearest], self._candidates[nearest]
        ratio = candidate.a / other.a if candidate.a * other.a > 0 else 1.0
        theta = mode.theta * per_parameter(np.array([ratio, ratio, ratio, 1.0]), c)
        theta[0] += ratio - 1
        point = solver.at(theta)
        precisions = per_parameter(Prior.of(c, candidate.spread, mode.prior.levels).precisions, c)
        if nearest != place and point.loss + precisions[1:] @ np.square(theta[1:]) / 2 > candidate.loss:
            point = solver.at(candidate.parameters(c))
        return point, mode.prior.levels


def score_design_effect(rows: Observations, candidate: Candidate, design: SamplingDesign) -> float:
    """The variance of the summed scores under the design, over that in a simple random sample.

    It is the mean of that ratio for b and for v at the candidate's temperature, and at least 1.
    """
    likelihood = rows.likelihood(candidate.smoothing)
    point = likelihood.at(candidate.parameters(likelihood.c))
    w = rows.weights
    between, within = np.zeros(2), np.zeros(2)
    for j in range(likelihood.c):
        residual = np.concatenate([q[j] for q in point.fitted]) - (rows.labels == j)
        u = np.concatenate([x[j] for x in likelihood.blocks])
        for part, score in enumerate((residual, residual * u)):
            centred = score - score @ w / likelihood.nobs
            between[part] += design.unit_counts @ np.square(design.unit_sums(centred))
            within[part] += np.square(centred) @ w
    # Centring takes this share out of each sum of squares, on average.
    between /= max(1 - 1 / design.kish_effective_size, 1e-12)
    within /= 1 - 1 / max(likelihood.nobs, 2)
    varies = within > 1e-20 * likelihood.nobs
    return max(float(np.mean(between[varies] / within[varies])), 1.0) if varies.any() else 1.0
