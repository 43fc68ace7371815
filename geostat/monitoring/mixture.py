"""New outputs as a mixture of those of the labelled classes, on arrays only."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from geostat._types import FloatArray
from geostat.exceptions import EstimationError
from geostat.inference.design import SamplingDesign, sum_by

# The rows that a predicted class needs in both samples to be tested on its own.
_LEAST_IN_CELL = 50


def adjusted(probs: FloatArray, ratio: FloatArray) -> FloatArray:
    """Bayes's rule, for class shares that are multiplied by ``ratio``."""
    return np.asarray(probs * ratio / (probs @ ratio)[:, None])


def em_shares(probs: FloatArray, source: FloatArray) -> FloatArray:
    """The shares of greatest likelihood. They only set the weighting, so full convergence is not needed."""
    shares = source
    for _ in range(200):
        ratio, last = shares / source, shares
        shares = ratio * ((1 / (probs @ ratio)) @ probs) / len(probs)
        if np.abs(shares - last).max() < 1e-5:
            break
    return shares


class Mixture:
    """Solves ``M shares = the new rows' mean``, where column k of M is the mean of ``old`` in class k."""

    def __init__(
        self, labelled: SamplingDesign, unlabelled: SamplingDesign, old: FloatArray, new: FloatArray
    ) -> None:
        self._labelled, self._unlabelled, means = labelled, unlabelled, class_means(old, labelled)
        own = (labelled.take(labelled.labels == k) for k in range(len(means)))
        self._class_units = np.array([each.kish_effective_size for each in own])
        if np.linalg.svd(means, compute_uv=False)[-1] < 1e-7:
            raise EstimationError(
                "The outputs do not tell some classes apart, so their shares cannot be estimated."
            )
        # Each row's own unbiased estimate of its one-hot label.
        self._old, self._new = (np.asarray(np.linalg.solve(means.T, each.T).T) for each in (old, new))
        self.solution: FloatArray = self._new.mean(axis=0)
        self.shares = _nearest_shares(self.solution, 0.5 / len(new))
        self.covariance = self._covariance(self._old, self._new)
        # Satterthwaite's: the error may rest on the few labelled cases of one class.
        sizes = np.append(self._class_units, unlabelled.kish_effective_size)
        parts = np.append(self.shares**2, 1.0) / sizes
        self.units = float(parts.sum() ** 2 / (parts**2 / np.maximum(sizes - 1, 1)).sum()) + 1

    def misfit(self, old: FloatArray, new: FloatArray) -> tuple[float, int]:
        """Wald's statistic that these further features have the mean that the shares imply, and its rank."""
        means = class_means(old, self._labelled)
        old, new = old - self._old @ means, new - self._new @ means
        variances, axes = np.linalg.eigh(self._covariance(old, new))
        varies = variances > 1e-9 / len(new)
        return float(((new.mean(axis=0) @ axes[:, varies]) ** 2 / variances[varies]).sum()), int(varies.sum())

    def _covariance(self, old: FloatArray, new: FloatArray) -> FloatArray:
        """Of the new rows' mean, less the mixture of the classes' means."""
        labelled, unlabelled = self._labelled, self._unlabelled
        labels, sizes = labelled.labels, sum_by(labelled.labels, labelled.weights)
        # Bessel's correction, for each class's mean.
        scale = self.shares / sizes / np.sqrt(1 - 1 / units_of_each_class(labelled, len(sizes)))
        means, middle = class_means(old, labelled), np.average(old, axis=0, weights=labelled.weights)
        residuals = (old - means[labels]) * scale[labels, None]
        # A small class may show no error. So each gets one more case, with the outputs of a random labelled
        # row.
        steps = (self.shares / self._class_units) ** 2
        unseen = steps.sum() * ((old - middle).T * labelled.weights @ (old - middle)) / sizes.sum()
        unseen += (means - middle).T * steps @ (means - middle)
        centred = (new - new.mean(axis=0)) / len(new) / np.sqrt(1 - 1 / unlabelled.n_units)
        return np.asarray(_outer_sum(residuals, labelled) + _outer_sum(centred, unlabelled) + unseen)


def _nearest_shares(solution: FloatArray, least: float) -> FloatArray:
    """The Euclidean projection on the simplex. A class with no share could never be predicted again."""
    least = min(least, 0.1 / len(solution))
    falling = np.sort(solution - least)[::-1]
    shift = ((np.cumsum(falling) - (1 - least * len(solution))) / np.arange(1, len(falling) + 1)).max()
    return np.asarray(np.maximum(solution - shift, least))


def units_of_each_class(design: SamplingDesign, c: int) -> FloatArray:
    return replace(design, prevalence=np.ones(c)).stratum_units


def class_means(values: FloatArray, design: SamplingDesign) -> FloatArray:
    """A line for each class."""
    members = sparse.csr_array((design.weights, (design.labels, np.arange(len(values)))))
    return np.asarray(members @ values / members.sum(axis=1)[:, None])


def rank_features(
    old: FloatArray, new: FloatArray, counts: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """The rank of the confidence within each predicted class, and its square over all of them."""
    probs, n = np.vstack([old, new]), len(old)
    predicted, confidence = probs.argmax(axis=1), probs.max(axis=1)
    sizes = np.minimum(
        sum_by(predicted[:n], counts, probs.shape[1]), sum_by(predicted[n:], None, probs.shape[1])
    )
    cell = np.unique(np.where(sizes[predicted] >= _LEAST_IN_CELL, predicted, -1), return_inverse=True)[1]
    weights = np.append(np.ones(n) if counts is None else counts, np.ones(len(new)))
    features = np.zeros((len(probs), cell.max() + 2))
    for j in range(cell.max() + 1):
        level = np.unique(confidence[cell == j], return_inverse=True)[1]
        mass = sum_by(level, weights[cell == j])
        features[cell == j, j] = ((np.cumsum(mass) - mass / 2) / mass.sum() - 0.5)[level]
    features[:, -1] = np.square(features).sum(axis=1)
    return features[:n], features[n:]


def _outer_sum(values: FloatArray, design: SamplingDesign) -> FloatArray:
    units = np.column_stack([design.unit_sums(column) for column in values.T])
    return np.asarray(units.T * design.unit_counts @ units)
