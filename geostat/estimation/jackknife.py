"""Covariances for small samples: HC3, the jackknife over groups, and CR2."""

from collections.abc import Iterator

import numpy as np

from geostat._types import FloatArray, IntArray
from geostat.estimation.covariance import mean_scores, whitener
from geostat.estimation.estimator import Estimate, Specification
from geostat.estimation.rows import MemoryRows
from geostat.inference.censoring import KaplanMeier
from geostat.inference.design import sum_by

_MOST_STEPS = 40
_CACHE = 200_000


def row_moments(rows: MemoryRows, fit: Estimate, *, is_centred: bool) -> tuple[FloatArray, FloatArray]:
    """The summed products of the cases' weighted deviations, and each parameter's summed fourth powers.

    Deviations are taken about their stratum's mean; without strata, only if ``is_centred``.
    """
    design, size = rows.design, fit.theta.size
    assert design is not None
    if design.censoring is not None:
        errors = rows.case_errors(np.hstack([part for _, part in _row_deviations(rows, fit)]))
        return (errors * design.row_counts) @ errors.T, np.square(np.square(errors)) @ design.row_counts
    strata = np.zeros_like(design.labels) if design.prevalence is None else design.labels
    means = np.zeros((size, strata.max() + 1))
    if is_centred or design.prevalence is not None:
        shares = design.weights / sum_by(strata, design.weights)[strata]
        for block, deviations in _row_deviations(rows, fit):
            means += (deviations * shares[block]) @ (strata[block, None] == np.arange(means.shape[1]))
    products, fourth = np.zeros((size, size)), np.zeros(size)
    for block, deviations in _row_deviations(rows, fit):
        deviations = (deviations - means[:, strata[block]]) * design.case_weights[block]
        products += (deviations * design.row_counts[block]) @ deviations.T
        fourth += np.square(np.square(deviations)) @ design.row_counts[block]
    return products, fourth


def _row_deviations(rows: MemoryRows, fit: Estimate) -> Iterator[tuple[slice, FloatArray]]:
    """``(H - H_i)^-1 s_i`` for one case of each row, in blocks, with a line for each parameter.

    By Woodbury's identity the residual is divided by one less its leverage, here a matrix over the classes.
    """
    d, n_features = rows.layout.shape
    bread = _by_feature_pair(fit)
    for block in rows.blocks(n_features**2):
        _, q, residual = rows.fitted(fit.theta, block)
        leverage = _leverages(rows, block, q, bread)
        # A row that alone decides a direction has leverage 1, and would make the matrix singular.
        inflated = np.linalg.solve((1 + 1e-9) * np.eye(d) - leverage, residual[:-1].T[:, :, None])
        residual[:-1] = inflated[:, :, 0].T
        yield block, fit.bread @ rows.times_features(residual, block)


def has_leverage_above(most: float, rows: MemoryRows, fit: Estimate) -> bool:
    """Whether one case's leverage is higher. With several log-ratios, that is the trace of its matrix."""
    assert rows.design is not None
    d, n_features = rows.layout.shape
    bread = _by_feature_pair(fit)
    # The labels' covariance has no eigenvalue above 1/2, which gives a bound that is quick to take.
    half_trace = (bread @ np.eye(d).ravel()).reshape(n_features, n_features) / 2
    extent = fit.profile.extent
    heaviest = rows.design.case_weights.max() if rows.design.is_weighted else 1.0
    if heaviest * extent @ np.abs(half_trace) @ extent <= most:
        return False
    for block in rows.blocks(n_features):
        x = rows.features(block)
        bound = rows.design.case_weights[block] * np.einsum("ij,ij->j", half_trace @ x, x)
        suspects = block.start + np.flatnonzero(bound > most)
        if len(suspects):
            leverages = _leverages(rows, suspects, rows.fitted(fit.theta, suspects)[1], bread)
            if np.trace(leverages, axis1=1, axis2=2).max() > most:
                return True
    return False


def _by_feature_pair(fit: Estimate) -> FloatArray:
    """The bread, with a line for each pair of features and a column for each pair of log-ratios."""
    d, n_features = fit.layout.shape
    return fit.bread.reshape(d, n_features, d, n_features).transpose(1, 3, 0, 2).reshape(-1, d * d)


def _leverages(rows: MemoryRows, chosen: slice | IntArray, q: FloatArray, bread: FloatArray) -> FloatArray:
    """A matrix for one case of each chosen row, whose fitted probabilities are ``q``."""
    assert rows.design is not None
    x, p, d = rows.features(chosen).T, q[:-1].T[:, :, None], len(q) - 1
    spread = ((x[:, :, None] * x[:, None]).reshape(len(x), -1) @ bread).reshape(-1, d, d)
    weights = rows.design.case_weights[chosen][:, None, None]
    return np.asarray(weights * p * (spread - p.transpose(0, 2, 1) @ spread))


def group_deviations(rows: MemoryRows, fit: Estimate, spec: Specification) -> tuple[FloatArray, FloatArray]:
    """A line for each group: the estimate without it, less the estimate; and that one's working variance.

    The second is ``K^-1 H_g K^-1``, with H_g the group's information, and K that of all the others.
    """
    assert rows.design is not None
    groups, free = np.arange(rows.design.n_groups or 0), fit.free
    basis = np.eye(fit.theta.size) if free.basis is None else free.basis
    size = max(1, _CACHE // max(len(rows.labels), fit.theta.size**2))
    batches = (groups[start : start + size] for start in range(0, len(groups), size))
    deviations = [_refit(rows, fit, spec, basis, batch) - fit.theta for batch in batches]
    whole, variances = np.asarray(fit.sums.hessian) + spec.penalty(fit.profile), []
    for own in rows.group_hessians(fit.theta):
        inverse = basis @ np.linalg.inv(_ridged(basis.T @ (whole - own) @ basis)) @ basis.T
        variances.append(np.vecdot(inverse @ own, inverse))
    return np.vstack(deviations), np.vstack(variances)


def bias_reduced(rows: MemoryRows, fit: Estimate) -> tuple[FloatArray, FloatArray]:
    """The CR2 covariance, and each parameter's degrees of freedom by Satterthwaite's approximation.

    With the bread as ``R R'``, a group's leverage is ``L = R' H_g R``, and its summed score s counts as
    ``R (I - L)^-1/2 R' s``. That is CR2 on the Pearson residuals of the last weighted least-squares step
    (Bell and McCaffrey, 2002), in matrices over the parameters, so that large groups cost no more.
    """
    root = fit.bread @ whitener(fit.bread).T
    scores = np.vstack([part for _, part in rows.group_scores(fit.theta, mean_scores(rows, fit.theta))])
    size, rank = root.shape
    covariance, done = np.zeros((size, size)), 0
    # Each variance is a quadratic form in the groups' errors, with the matrix diag(own) - P P'.
    trace, squares, crossed = np.zeros(size), np.zeros(size), np.zeros((size, rank, rank))
    for hessians in rows.group_hessians(fit.theta):
        leverages, directions = np.linalg.eigh(root.T @ hessians @ root)
        # A direction that one group decides alone has no residual, and gets none.
        inflation = np.where(leverages < 1 - 1e-10, np.maximum(1 - leverages, 1e-10) ** -0.5, 0.0)
        adjusted = root @ directions * inflation[:, None]
        rotated = np.einsum("gf,gfk->gk", scores[done : done + len(hessians)] @ root, directions)
        deviations = np.einsum("gpk,gk->gp", adjusted, rotated)
        covariance += deviations.T @ deviations
        done += len(hessians)
        own = np.einsum("gpk,gk->gp", np.square(adjusted), leverages)
        shared = (adjusted * leverages[:, None]) @ directions.transpose(0, 2, 1)
        lengths = np.square(shared).sum(axis=2)
        trace += (own - lengths).sum(axis=0)
        squares += (own * (own - 2 * lengths)).sum(axis=0)
        crossed += shared.transpose(1, 2, 0) @ shared.transpose(1, 0, 2)
    squares += np.square(crossed).sum(axis=(1, 2))
    return covariance, np.maximum(trace**2 / np.maximum(squares, 1e-300), 1.0)


def _ridged(hessians: FloatArray) -> FloatArray:
    """Invertible, even where one group alone decides a direction."""
    return np.asarray(hessians + np.eye(hessians.shape[-1]) * (1e-12 * np.abs(hessians) + 1e-12))


def _replicate_weights(rows: MemoryRows, groups: IntArray, keeps_total: bool) -> FloatArray:
    design = rows.design
    assert design is not None
    weights = design.at_entry.weights * (design.groups != groups[:, None])
    if design.censoring is not None:
        weights *= np.array([KaplanMeier(design.censoring, line).factors for line in weights])
    if design.prevalence is not None:
        left = np.array([sum_by(design.labels, line) for line in weights])
        weights *= (sum_by(design.labels, design.weights) / np.where(left > 0, left, 1.0))[:, design.labels]
    elif keeps_total:
        weights *= design.nobs / weights.sum(axis=1, keepdims=True)
    return np.asarray(weights)


def _refit(
    rows: MemoryRows, fit: Estimate, spec: Specification, basis: FloatArray, groups: IntArray
) -> FloatArray:
    """Newton's method with step halving, for several groups at once, since each fit alone is mostly overhead.

    validation/solvers.py measures what that saves. Where the other groups are separated and no penalty holds
    them, the answer is merely far away.
    """
    penalty, null = spec.penalty(fit.profile), fit.layout.null
    weights = _replicate_weights(rows, groups, spec.penalty_scale == "mean")
    theta = np.tile(fit.theta, (len(groups), 1))
    step, lowest, active = np.zeros_like(theta), np.full(len(groups), np.inf), np.arange(len(groups))
    for _ in range(_MOST_STEPS):
        trial = theta[active] + step[active]
        loss, gradient, hessian = _batched_sums(rows, trial, weights[active])
        pull = (trial - null) @ penalty
        loss += np.vecdot(pull, trial - null) / 2
        gradient = (gradient + pull) @ basis
        hessian = _ridged(basis.T @ (hessian + penalty) @ basis)
        newton = -np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
        fell = loss <= lowest[active] * (1 + 1e-12)
        theta[active[fell]], lowest[active[fell]] = trial[fell], loss[fell]
        step[active] = np.where(fell[:, None], newton @ basis.T, step[active] / 4)
        # The step that is still to be taken leaves about the square of this.
        arrived = fell & (-np.vecdot(gradient, newton) < 1e-7)
        theta[active[arrived]] += step[active[arrived]]
        active = active[~arrived]
        if not len(active):
            break
    return theta


def _batched_sums(
    rows: MemoryRows, theta: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The loss, gradient and Hessian for each line of ``theta`` and of ``weights``."""
    (d, n_features), size = rows.layout.shape, len(theta)
    loss, gradient = np.zeros(size), np.zeros((size, d, n_features))
    hessian = np.zeros((size, d * d, n_features**2))
    for block in rows.blocks(size * n_features**2):
        x, w = rows.features(block), weights[:, None, block]
        logits, is_true = theta.reshape(gradient.shape) @ x, rows.labels[block] == np.arange(d)[:, None]
        top = np.maximum(logits.max(axis=1, keepdims=True), 0.0)
        q = np.exp(np.maximum(logits - top, -300.0))
        total = q.sum(axis=1, keepdims=True) + np.exp(-np.minimum(top, 300.0))
        q /= total
        loss += np.vecdot(w, np.log(total) + top - (logits * is_true).sum(axis=1, keepdims=True))[:, 0]
        gradient += ((q - is_true) * w) @ x.T
        information = (q * w)[:, :, None] * (np.eye(d)[:, :, None] - q[:, None])
        hessian += information.reshape(size, -1, x.shape[1]) @ (x[:, None] * x).reshape(-1, x.shape[1]).T
    square = hessian.reshape(size, d, d, n_features, n_features).transpose(0, 1, 3, 2, 4)
    return loss, gradient.reshape(size, -1), square.reshape(size, theta.shape[1], -1)
