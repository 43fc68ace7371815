"""Offsets and slopes for covariates on top of a fitted map, shrunk by the evidence.

With m a row's mapped log-ratios, each of its terms t adds ``t (u + s (m - centre))``: an offset u for each
class, and one slope s. A covariate's offsets share a normal prior, and so do its slopes. Each standard
deviation maximises the Laplace approximation to the evidence, under an exponential prior.

A last term is 1 in every row. It lets the common map move too, as it must where a covariate is correlated
with the scores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, hstack

from geostat._types import FloatArray, IntArray
from geostat.estimation.baselines import exponentiate
from geostat.estimation.covariates import largest_entries, long_blocks, sparse_gram
from geostat.estimation.estimator import penalised_sums
from geostat.estimation.newton import Factor, Status, minimize
from geostat.estimation.parameters import FreeDirections
from geostat.estimation.rows import Need, Sums
from geostat.exceptions import EstimationError

# Of the exponential prior on each standard deviation, whose mean is then 0.2 in the log-odds. Without it a
# useless covariate costs small samples some accuracy; validation/covariates.py measures how much.
_PRIOR_RATE = 5.0
# The search starts high, since the prior gives the evidence a second peak at 0. The least stands for 0.
_START, _LEAST, _MOST = 0.3, 1e-4, 20.0
_MOST_ROUNDS, _MOST_UPDATES = 8, 50


@dataclass(frozen=True)
class RandomEffects:
    """A term adds ``offsets + slopes * m``. The rest have a line for each covariate: offsets, slopes.

    In each, the common term comes last.
    """

    offsets: FloatArray
    slopes: FloatArray
    deviations: FloatArray
    effective: FloatArray


def shrink_effects(
    mapped: FloatArray,
    labels: IntArray,
    weights: FloatArray,
    terms: csr_array,
    covariate: IntArray,
    tick: Callable[[], object],
) -> RandomEffects:
    """``mapped`` has a line for each class but the reference, and ``covariate`` says whose each term is."""
    terms = hstack([terms, csr_array(np.ones((len(labels), 1)))], format="csr")
    covariate = np.append(covariate, covariate.max() + 1)
    likelihood = _Likelihood(mapped, labels, weights, terms, tick)
    # Parameters are a line of offsets for each contrast of the classes, and then the line of slopes.
    part = np.concatenate([np.tile(2 * covariate, len(mapped)), 2 * covariate + 1])
    theta, deviations = np.zeros(len(part)), np.full(part.max() + 1, _START)
    sums = likelihood.sums(theta, Need.HESSIAN)
    for _ in range(_MOST_ROUNDS):
        previous, deviations = deviations, _best_deviations(theta, sums, part, deviations)
        penalty = np.diag(deviations[part] ** -2.0)
        objective = partial(penalised_sums, likelihood.sums, penalty, np.zeros(len(part)))
        solution = minimize(objective, theta, FreeDirections(len(part)), likelihood, tolerance=1e-3)
        if solution.status != Status.CONVERGED or solution.sums.unpenalised is None:
            raise EstimationError(
                "The covariates' effects did not converge. Look for extreme values of a number among them."
            )
        theta, sums = solution.theta, solution.sums.unpenalised
        if np.allclose(deviations, previous, rtol=0.02, atol=1e-3):
            break
    is_used = deviations > 2 * _LEAST
    explained = 1 - np.linalg.inv(np.asarray(sums.hessian) + penalty).diagonal() * penalty.diagonal()
    offsets, slopes = likelihood.effects(np.where(is_used[part], theta, 0.0))
    return RandomEffects(
        offsets.T,
        slopes,
        np.where(is_used, deviations, 0.0).reshape(-1, 2),
        np.where(is_used, np.bincount(part, explained), 0.0).reshape(-1, 2),
    )


def _best_deviations(theta: FloatArray, sums: Sums, part: IntArray, deviations: FloatArray) -> FloatArray:
    """Those that maximise the evidence, with the loss taken as quadratic about ``theta``.

    MacKay's update moves each towards its nearest peak. A gradient method's first step can leap over that
    peak onto the plateau at 0, and stay there.
    """
    hessian = np.asarray(sums.hessian)
    pull = hessian @ theta - sums.gradient

    def posterior(deviations: FloatArray) -> tuple[FloatArray, Factor]:
        """The mode and the precision, in units of the prior's deviations."""
        scale = deviations[part]
        precision = Factor(np.eye(len(part)) + hessian * scale * scale[:, None])
        return precision.solve(scale * pull), precision

    def log_evidence(deviations: FloatArray) -> float:
        mode, precision = posterior(deviations)
        gain = mode @ (deviations[part] * pull)
        return float((gain - precision.log_determinant) / 2 - _PRIOR_RATE * deviations.sum())

    for _ in range(_MOST_UPDATES):
        mode, precision = posterior(deviations)
        effective = np.bincount(part, 1 - precision.inverse().diagonal())
        ratio = np.bincount(part, mode**2) / np.maximum(effective + _PRIOR_RATE * deviations, 1e-300)
        previous, deviations = deviations, np.clip(deviations * np.sqrt(ratio), _LEAST, _MOST)
        if np.allclose(deviations, previous, rtol=3e-3, atol=0):
            break
    # A peak that is lower than the one at 0 is given up, for the narrowest prior first.
    best = log_evidence(deviations)
    for place in sorted(np.flatnonzero(deviations > _LEAST), key=deviations.__getitem__):
        without = np.where(np.arange(len(deviations)) == place, _LEAST, deviations)
        value = log_evidence(without)
        if value >= best:
            deviations, best = without, value
    return deviations


@dataclass(frozen=True)
class _Likelihood:
    mapped: FloatArray
    labels: IntArray
    weights: FloatArray
    terms: csr_array
    tick: Callable[[], object]

    @property
    def nobs(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def extents(self) -> FloatArray:
        sizes = np.append(np.ones(len(self.mapped)), np.abs(self.mapped - self._centre[:, None]).max())
        return np.outer(sizes, largest_entries(self.terms)).reshape(1, -1)

    @property
    def information_bound(self) -> FloatArray:
        return np.diag(self.nobs * self.extents[0] ** 2)

    def effects(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A line of the terms' offsets for each log-ratio, and their slopes on the uncentred log-ratios."""
        matrix = theta.reshape(len(self.mapped) + 1, -1)
        return self._contrasts @ matrix[:-1] - np.outer(self._centre, matrix[-1]), matrix[-1]

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        self.tick()
        c, n_terms = len(self.mapped) + 1, self.terms.shape[1]
        offsets, slopes = self.effects(theta)
        loss, gradient, hessian = 0.0, np.zeros((c, n_terms)), np.zeros((c, n_terms, c, n_terms))
        for rows, terms, own_terms in self._blocks:
            mapped, labels, weights = self.mapped[:, rows], self.labels[rows], self.weights[rows]
            losses, q = _softmax(mapped * (1 + terms @ slopes) + (terms @ offsets.T).T, labels)
            centred, residual = mapped - self._centre[:, None], q - (labels == np.arange(c - 1)[:, None])
            loss += float(losses @ weights)
            gradient += (np.vstack([residual, (residual * centred).sum(axis=0)]) * weights) @ terms
            if need == Need.GRADIENT:
                continue
            # The covariance under q of each class's indicator, and of the centred log-ratio.
            with_slope = q * (centred - (q * centred).sum(axis=0))
            for j, k in combinations_with_replacement(range(c), 2):
                if k < c - 1:
                    information = q[j] * (float(j == k) - q[k])
                elif j < c - 1:
                    information = with_slope[j]
                else:
                    information = (with_slope * centred).sum(axis=0)
                information = information * weights
                hessian[j, :-1, k, :-1] += sparse_gram(own_terms, information)
                hessian[j, -1, k] += information @ terms
                hessian[j, :, k, -1] = hessian[j, -1, k]
                hessian[k, :, j] = hessian[j, :, k]
        rotation = block_diag(self._contrasts, 1.0)
        gradient = (rotation.T @ gradient).ravel()
        if need == Need.GRADIENT:
            return Sums(loss, gradient)
        rotated = np.einsum("ja,jskt,kb->asbt", rotation, hessian, rotation, optimize=True)
        return Sums(loss, gradient, rotated.reshape(theta.size, -1))

    @cached_property
    def _blocks(self) -> list[tuple[slice, csr_array, csr_array]]:
        """Rows, their terms, and those less the common one, whose products are quicker to take apart."""
        return [(rows, self.terms[rows], self.terms[rows, :-1]) for rows in long_blocks(len(self.labels))]

    @cached_property
    def _contrasts(self) -> FloatArray:
        """Turns independent parameters into offsets whose law does not depend on the reference class."""
        return np.asarray(np.linalg.cholesky((np.eye(len(self.mapped)) + 1) / 2), dtype=np.float64)

    @cached_property
    def _centre(self) -> FloatArray:
        """The mean where the map is unsure. A slope about it is nearly independent of an offset."""
        q = _softmax(self.mapped, self.labels)[1]
        doubt = 1 - np.square(q).sum(axis=0) - np.square(1 - q.sum(axis=0))
        return np.asarray(np.average(self.mapped, axis=1, weights=self.weights * np.maximum(doubt, 1e-12)))


def _softmax(ratios: FloatArray, labels: IntArray) -> tuple[FloatArray, FloatArray]:
    """Each row's loss, and the probability of each class but the reference."""
    logits = np.vstack([ratios, np.zeros(len(labels))])
    logits -= logits.max(axis=0)
    true = logits[labels, np.arange(len(labels))]
    q = exponentiate(logits)
    total = q.sum(axis=0)
    return np.log(total) - true, q[:-1] / total
