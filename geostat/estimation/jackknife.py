"""How the estimate moves without each row, to first order (HC3), or refitted without each group."""

from collections.abc import Iterator

import numpy as np

from geostat._types import FloatArray, IntArray
from geostat.estimation.estimator import Estimate, Specification
from geostat.estimation.rows import MemoryRows
from geostat.inference.design import sum_by

_MOST_STEPS = 40
_CACHE = 200_000


def row_moments(rows: MemoryRows, fit: Estimate, *, is_centred: bool) -> tuple[FloatArray, FloatArray]:
    """The summed products of the cases' weighted deviations, and each parameter's summed fourth powers.

    Deviations are taken about their stratum's mean; without strata, only if ``is_centred``.
    """
    design, size = rows.design, fit.theta.size
    assert design is not None
    strata = design.labels * (design.prevalence is not None)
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
    assert rows.design is not None
    c = len(rows.x)
    bread = fit.bread.reshape(c - 1, c, c - 1, c).transpose(1, 3, 0, 2).reshape(c * c, -1)
    for block in rows.blocks(c * c):
        x, weights = rows.x[:, block].T, rows.design.case_weights[block]
        _, q, residual = rows.fitted(fit.theta, block)
        spread = ((x[:, :, None] * x[:, None]).reshape(-1, c * c) @ bread).reshape(-1, c - 1, c - 1)
        p = q[:-1].T[:, :, None]
        leverage = weights[:, None, None] * p * (spread - p.transpose(0, 2, 1) @ spread)
        # A row that alone decides a direction has leverage 1, and would make the matrix singular.
        inflated = np.linalg.solve((1 + 1e-9) * np.eye(c - 1) - leverage, residual[:-1].T[:, :, None])
        residual[:-1] = inflated[:, :, 0].T
        yield block, fit.bread @ rows.times_features(residual, block)


def group_deviations(rows: MemoryRows, fit: Estimate, spec: Specification) -> tuple[FloatArray, FloatArray]:
    """A line for each group: the estimate without it, less the estimate; and that one's working variance.

    The second is ``K^-1 H_g K^-1``, with H_g the group's information, and K that of all the others.
    """
    assert rows.design is not None
    groups, free = np.arange(rows.design.n_groups or 0), fit.free
    basis = np.eye(fit.theta.size) if free.basis is None else free.basis
    whole, deviations, variances = np.asarray(fit.sums.hessian) + np.diag(spec.curvature(fit.profile)), [], []
    size = max(1, _CACHE // max(len(rows.labels), fit.theta.size**2))
    for batch in (groups[start : start + size] for start in range(0, len(groups), size)):
        deviations.append(_refit(rows, fit, spec, basis, batch) - fit.theta)
        own_weights = rows.design.weights * (rows.design.groups == batch[:, None])
        own = _batched_sums(rows, np.tile(fit.theta, (len(batch), 1)), own_weights)[2]
        inverse = basis @ np.linalg.inv(_ridged(basis.T @ (whole - own) @ basis)) @ basis.T
        variances.append(np.vecdot(inverse @ own, inverse))
    return np.vstack(deviations), np.vstack(variances)


def _ridged(hessians: FloatArray) -> FloatArray:
    """Invertible, even where one group alone decides a direction."""
    return np.asarray(hessians + np.eye(hessians.shape[-1]) * (1e-12 * np.abs(hessians) + 1e-12))


def _replicate_weights(rows: MemoryRows, groups: IntArray, keeps_total: bool) -> FloatArray:
    design = rows.design
    assert design is not None
    weights = design.weights * (design.groups != groups[:, None])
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

    Where the other groups are separated and no penalty holds them, the answer is merely far away.
    """
    curvature, identity = spec.curvature(fit.profile), fit.profile.identity
    weights = _replicate_weights(rows, groups, spec.penalty_scale == "mean")
    theta = np.tile(fit.theta, (len(groups), 1))
    step, lowest, active = np.zeros_like(theta), np.full(len(groups), np.inf), np.arange(len(groups))
    for _ in range(_MOST_STEPS):
        trial = theta[active] + step[active]
        loss, gradient, hessian = _batched_sums(rows, trial, weights[active])
        loss += np.square(trial - identity) @ curvature / 2
        gradient = (gradient + curvature * (trial - identity)) @ basis
        hessian = _ridged(basis.T @ (hessian + np.diag(curvature)) @ basis)
        newton = -np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
        fell = loss <= lowest[active] * (1 + 1e-12)
        theta[active[fell]], lowest[active[fell]] = trial[fell], loss[fell]
        step[active] = np.where(fell[:, None], newton @ basis.T, step[active] / 4)
        # The step that is still to be taken leaves about the square of this.
        arrived = fell & (-np.vecdot(gradient, newton) < 1e-7)
        theta[active[arrived]] += step[active[arrived]]
        if not len(active := active[~arrived]):
            break
    return theta


def _batched_sums(
    rows: MemoryRows, theta: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The loss, gradient and Hessian for each line of ``theta`` and of ``weights``."""
    c, size = len(rows.x), len(theta)
    loss, gradient = np.zeros(size), np.zeros((size, c - 1, c))
    hessian = np.zeros((size, (c - 1) ** 2, c * c))
    for block in rows.blocks(size * c * c):
        x, w = rows.x[:, block], weights[:, None, block]
        logits, is_true = theta.reshape(size, c - 1, c) @ x, rows.labels[block] == np.arange(c - 1)[:, None]
        top = np.maximum(logits.max(axis=1, keepdims=True), 0.0)
        q = np.exp(np.maximum(logits - top, -300.0))
        total = q.sum(axis=1, keepdims=True) + np.exp(-np.minimum(top, 300.0))
        q /= total
        loss += np.vecdot(w, np.log(total) + top - (logits * is_true).sum(axis=1, keepdims=True))[:, 0]
        gradient += ((q - is_true) * w) @ x.T
        information = (q * w)[:, :, None] * (np.eye(c - 1)[:, :, None] - q[:, None])
        hessian += information.reshape(size, -1, x.shape[1]) @ (x[:, None] * x).reshape(c * c, -1).T
    square = hessian.reshape(size, c - 1, c - 1, c, c).transpose(0, 1, 3, 2, 4)
    return loss, gradient.reshape(size, -1), square.reshape(size, theta.shape[1], -1)
