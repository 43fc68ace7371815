"""The penalised estimator, from rows to parameters, covariance and findings."""

from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from geostat._types import CovType, FloatArray
from geostat.estimation import covariance
from geostat.estimation.newton import (
    Factor,
    Objective,
    Solution,
    Status,
    minimize,
    minimize_with_bound,
    reach,
)
from geostat.estimation.parameters import (
    IDENTITY,
    STRUCTURES,
    FreeDirections,
    Layout,
    free_directions,
    smallest_eigenvalue,
)
from geostat.estimation.rows import Need, Profile, Rows, Sums
from geostat.exceptions import EstimationError, InputError, SeparationError
from geostat.inputs.options import check_choice, check_positive

# The covariance has (c (c - 1))^2 entries: 48 MB at this limit, and 784 MB at twice it.
MAX_DENSE_CLASSES = 50
# The covariances that allow for groups.
BY_GROUP = ("cluster", "jackknife", "CR2")


@dataclass(frozen=True)
class Specification:
    """The arguments of ``fit``, checked."""

    lambda1: float
    lambda2: float
    penalty_scale: str = "sum"
    structure: str = "full"
    min_eigenvalue: float | None = None
    fix_trace: bool = False
    cov_type: str | None = None
    interactions: bool = False

    def __post_init__(self) -> None:
        check_positive("lambda1", self.lambda1, allow_zero=True)
        check_positive("lambda2", self.lambda2, allow_zero=True)
        check_choice("penalty_scale", self.penalty_scale, ("sum", "mean"))
        if self.structure != IDENTITY:
            check_choice("structure", self.structure, STRUCTURES)
        if self.cov_type is not None:
            check_choice("cov_type", self.cov_type, get_args(CovType))
        for name, flag in (("fix_trace", self.fix_trace), ("interactions", self.interactions)):
            if flag not in (True, False):
                raise InputError(f"{name} must be True or False, not {flag!r}.")
        if self.min_eigenvalue is not None:
            check_positive("min_eigenvalue", self.min_eigenvalue, allow_zero=True)
            if self.min_eigenvalue > 1 and (self.fix_trace or self.structure == "intercept"):
                raise InputError(
                    "No map meets these constraints: with the trace of A fixed, its eigenvalues average 1. "
                    "Lower min_eigenvalue to 1 or less, or free the trace."
                )

    def penalty(self, profile: Profile) -> FloatArray:
        """The penalty's Hessian, against the summed loss.

        With covariates each row has its own A and b, and the penalty is its mean over the rows. So it depends
        neither on a number's units and origin, nor on which level is the reference.
        """
        layout = profile.layout
        base, term = layout.features
        offsets = np.flatnonzero(base == layout.n_ratios)
        term_moments = profile.gram[np.ix_(offsets, offsets)] / profile.gram[offsets[0], offsets[0]]
        strength = np.where(base == layout.n_ratios, self.lambda2, self.lambda1)
        square = np.where(base[:, None] == base, strength * term_moments[np.ix_(term, term)], 0.0)
        factor = 2 * profile.nobs if self.penalty_scale == "mean" else 2.0
        return layout.for_each_row(factor * square)


@dataclass(frozen=True)
class Estimate:
    """A converged fit, and what was found on the way. Arrays are for the parameters of ``profile``."""

    theta: FloatArray
    profile: Profile
    sums: Sums  # Of the log loss alone, at theta.
    free: FreeDirections
    sandwich: FloatArray
    bread: FloatArray
    effective_parameters: float
    optimism: float  # Takeuchi's: how far the summed loss in sample falls short of that on new rows.
    passes: int
    bound_is_active: bool
    is_collinear: bool
    is_separated: bool

    @property
    def layout(self) -> Layout:
        return self.profile.layout

    @property
    def model_covariance(self) -> FloatArray:
        """The covariance if the map is the true one and rows are independent."""
        assert self.sums.hessian is not None
        return covariance.sandwich(self.bread, self.sums.hessian)

    @property
    def events_per_parameter(self) -> float:
        """The least, over classes, of ``sum q (1 - q)`` for each free parameter of a class.

        Rows that the map is sure of carry almost no information, so this counts the uncertain ones.
        """
        assert self.sums.hessian is not None
        d, in_b = self.layout.n_ratios, self.layout.in_b
        information = self.sums.hessian[np.ix_(in_b, in_b)]
        events = np.append(information.diagonal(), information.sum())
        if self.free.count < d:
            return float(events.sum() / 2)
        return float(events.min() * d / self.free.count)


def check_dense_limit(c: int) -> None:
    if c > MAX_DENSE_CLASSES:
        raise InputError(
            f"This forms a dense matrix of the full map's parameters, and takes at most {MAX_DENSE_CLASSES} "
            f"classes; there are {c}. Use fit_regularized(), or a fit() of a smaller structure in memory."
        )


def estimate(rows: Rows, profile: Profile, spec: Specification, n_groups: int | None) -> Estimate:
    """``n_groups`` is None to treat the rows as independent."""
    free = free_directions(profile.layout, spec.structure, spec.fix_trace)
    penalty = spec.penalty(profile)
    is_collinear = _is_collinear(profile, free, np.zeros(profile.layout.size))
    if is_collinear and _is_collinear(profile, free, penalty.diagonal()):
        raise _unidentified(profile, free)
    solution, bound_is_active = _solve(rows, profile, free, penalty, spec.min_eigenvalue)
    theta, sums = solution.theta, solution.sums.unpenalised
    assert sums is not None
    assert sums.hessian is not None
    meat = covariance.meat(rows, theta, sums, profile.nobs, n_groups, free.count)
    bread = covariance.bread(sums.hessian, penalty, free)
    rests_on_penalty = penalty.any() and not is_collinear and not bound_is_active
    return Estimate(
        theta=theta,
        profile=profile,
        sums=sums,
        free=free,
        sandwich=covariance.sandwich(bread, meat),
        bread=bread,
        effective_parameters=float(np.vdot(bread, sums.hessian)),
        optimism=float(np.vdot(bread, meat)),
        passes=solution.passes,
        bound_is_active=bound_is_active,
        is_collinear=is_collinear,
        is_separated=bool(rests_on_penalty and _is_separated(rows, profile, free, theta, sums)),
    )


def penalised_sums(
    loss: Objective, penalty: FloatArray, centre: FloatArray, theta: FloatArray, need: Need
) -> Sums:
    sums = loss(theta, need)
    pull = penalty @ (theta - centre)
    hessian = None if sums.hessian is None else sums.hessian + penalty
    total = sums.loss + float(pull @ (theta - centre)) / 2
    return Sums(total, sums.gradient + pull, hessian, sums.score_products, unpenalised=sums)


def penalised_loss(rows: Rows, penalty: FloatArray, profile: Profile) -> Objective:
    return partial(penalised_sums, rows.sums, penalty, profile.layout.null)


def _solve(
    rows: Rows, profile: Profile, free: FreeDirections, penalty: FloatArray, delta: float | None
) -> tuple[Solution, bool]:
    """The minimum, and whether the eigenvalue bound holds it there."""
    objective = penalised_loss(rows, penalty, profile)
    start = _start(rows, profile, free, penalty)
    solution = minimize(objective, start, free, profile, finish=Need.SCORE_PRODUCTS)
    converged = solution.status == Status.CONVERGED
    bound_is_active = False
    if delta is not None and (
        not converged or smallest_eigenvalue(profile.layout.split(solution.theta)[0]) < delta
    ):
        solution = minimize_with_bound(
            objective, solution.theta if converged else start, free, profile, delta
        )
        bound_is_active = True
    if solution.status == Status.DIVERGED:
        raise SeparationError(
            "No finite estimate exists, because of separation: some map predicts a set of labels perfectly "
            "(or too nearly so to tell), as when every prediction is right or rows are fewer than "
            "parameters. Use a larger lambda1 and lambda2, or fit_regularized()."
        )
    if solution.status == Status.FAILED:
        raise EstimationError(
            f"The solver did not converge in {solution.passes} passes over the rows. Look for extreme "
            "log-ratios and set floor=, or use a larger lambda1 and lambda2."
        )
    return solution, bound_is_active


def _start(rows: Rows, profile: Profile, free: FreeDirections, penalty: FloatArray) -> FloatArray:
    """A rough fit to a subsample, or else the identity, cooled if its logits are extreme."""
    start = profile.layout.null.copy()
    sample = rows.subsample()
    if sample is not None:
        small = sample.profile()
        share = penalty * small.nobs / profile.nobs
        start = _start(sample, small, free, share)
        # A slight ridge keeps the start finite when only the subsample is separated.
        ridged = share + 1e-2 * np.eye(len(share))
        rough = minimize(penalised_loss(sample, ridged, small), start, free, small, tolerance=0.1)
        hessian = np.asarray(rough.sums.hessian) * profile.nobs / small.nobs
        return _polish(
            penalised_loss(rows, penalty, profile),
            rough.theta,
            Factor(free.restrict(hessian)),
            free,
            profile,
        )
    typical = np.sqrt(profile.gram.diagonal()[: profile.layout.n_ratios].mean() / profile.nobs)
    scale_is_free = free.restrict(start).any()
    if typical > 5 and scale_is_free:
        return start * 5 / float(typical)
    return start


def _polish(
    objective: Objective, theta: FloatArray, factor: Factor, free: FreeDirections, profile: Profile
) -> FloatArray:
    """Short steps on all the rows with a subsample's Hessian. With many classes, these are far cheaper."""
    layout, best, lowest = profile.layout, theta, np.inf
    for _ in range(1 if layout.n_classes < 6 else 2):
        sums = objective(theta, Need.GRADIENT)
        if not sums.loss < lowest:
            return best
        step = free.expand(factor.solve(free.restrict(sums.gradient)))
        change = step.reshape(layout.shape)
        if not np.vdot(change @ profile.gram, change) < layout.n_ratios * profile.nobs:
            return theta
        best, lowest, theta = theta, sums.loss, theta - step
    return theta


def _is_collinear(profile: Profile, free: FreeDirections, strengths: FloatArray) -> bool:
    """Whether some free direction changes neither a row's logits nor the penalty."""
    if not is_singular(profile.gram):
        return False
    information = profile.information_bound
    scale = np.maximum(information.diagonal(), 1.0)
    return is_singular(free.restrict(information + np.diag(scale * (strengths > 0))))


def is_singular(matrix: FloatArray) -> bool:
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-200))
    return bool(np.linalg.eigvalsh(matrix * scale * scale[:, None]).min(initial=1.0) < 1e-11)


def _unidentified(profile: Profile, free: FreeDirections) -> EstimationError:
    if profile.nobs < profile.layout.shape[1]:
        return SeparationError(
            f"No finite estimate exists: {profile.nobs:g} rows are separated by {free.count} parameters. "
            "Use positive lambda1 and lambda2, or fit_regularized()."
        )
    return EstimationError(
        "A is not identified: the log-ratios are constant or collinear, so many maps fit equally well. "
        'Use structure="temperature" or "intercept", a positive lambda1, or fit_regularized().'
    )


def _is_separated(rows: Rows, profile: Profile, free: FreeDirections, theta: FloatArray, sums: Sums) -> bool:
    """Whether the fit would run off to infinity without its penalty."""
    assert sums.hessian is not None
    factor = Factor(free.restrict(sums.hessian))
    if not factor.is_singular and reach(free.expand(factor.solve(free.restrict(sums.gradient))), profile) < 1:
        return False
    return minimize(rows.sums, theta, free, profile).status != Status.CONVERGED
