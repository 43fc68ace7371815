"""The kernel test of full calibration (SKCE)."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist, pdist

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntArray, Prevalence, Seed
from geostat.inference.design import sum_by
from geostat.inputs.options import check_count, check_positive
from geostat.inputs.order import canonical_order
from geostat.inputs.sample import Sample, for_inference, read_sample

_EXACT = _POOLS = 384
_LANDMARKS = 256
_BLOCK = 1024


@dataclass(frozen=True)
class KernelTest:
    """What ``kernel_test`` returns.

    Attributes
    ----------
    statistic
        An estimate of the squared kernel calibration error, which can be negative. Up to 384 rows it is the
        unbiased one. Past that it is for a projected kernel, so a little low.
    pvalue
        At least ``1 / (resamples + 1)``. It varies a little with ``rng`` and with the order of the rows.
    bandwidth
        The one that was used.
    """

    statistic: float
    pvalue: float
    bandwidth: float


@shared
def kernel_test(
    labels: Data,
    probs: Data,
    *,
    bandwidth: float | None = None,
    resamples: int = 999,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    rng: Seed = 0,
) -> KernelTest:
    """Test that the whole probability vector is calibrated, which top-label tests cannot see.

    The statistic is the mean of ``k(p_i, p_j) (y_i - p_i)'(y_j - p_j)`` over pairs of rows from different
    groups, with ``k(p, q) = exp(-|p - q| / bandwidth)``. Past 384 rows, the kernel is projected on random
    landmark rows and the groups are pooled at random, so time is linear in the rows.

    Parameters
    ----------
    bandwidth
        By default, the median distance between rows that differ.
    resamples
        How many times the signs of whole pools are flipped at random, from 19 to 100,000.

    Returns
    -------
    KernelTest
        The statistic and its p-value.

    References
    ----------
    Widmann, Lindsten and Zachariah (2019), Calibration tests in multi-class classification.

    Examples
    --------
    >>> kernel_test([0, 1] * 100, [[0.5, 0.1, 0.4]] * 200).pvalue
    0.001
    """
    check_count("resamples", resamples, least=19, most=100_000)
    if bandwidth is not None:
        check_positive("bandwidth", bandwidth)
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    return run_kernel_test(for_inference(sample), np.random.default_rng(rng), bandwidth, resamples)


def run_kernel_test(
    sample: Sample, rng: np.random.Generator, bandwidth: float | None = None, resamples: int = 999
) -> KernelTest:
    sample = sample.expanded()
    sample = sample.take(canonical_order(sample))
    n, c = sample.probs.shape
    is_exact = n <= _EXACT
    n_landmarks = min(_LANDMARKS, max(16, 32 * _LANDMARKS // c))
    chosen = rng.choice(n, n if is_exact else n_landmarks, replace=False)
    if bandwidth is None:
        distances = pdist(sample.probs[chosen])
        # Distances that are only rounding would make the kernel blind to everything but ties.
        distances = distances[distances > 1e-12]
        bandwidth = float(np.median(distances)) if distances.size else 1.0
    pool = rng.permutation(sample.n_groups or n) % _POOLS
    if sample.groups is not None:
        pool = pool[sample.groups]

    if is_exact:
        products, others = _exact(sample, pool, bandwidth), chosen
    else:
        products = _projected(sample, pool, chosen, bandwidth)
        others = rng.choice(n, min(n, _BLOCK), replace=False)
    np.fill_diagonal(products, 0.0)
    observed, n_pairs = float(products.sum()), n**2 - float(np.sum(sum_by(pool, sample.weights) ** 2))
    # When the rare outcomes happen not to occur, the residuals understate their own spread. The
    # forecasts say what it must at least be.
    least = n_pairs * _pair_variance(sample, pool, chosen, others, bandwidth)
    seen = float(np.vdot(products, products))
    stretch = np.sqrt(least / seen) if 1e-300 < seen < least else 1.0

    exceeding = 0
    for start in range(0, resamples, _BLOCK):
        signs = rng.choice([-1.0, 1.0], size=(min(_BLOCK, resamples - start), len(products)))
        flipped = stretch * np.einsum("bg,bg->b", signs @ products, signs)
        exceeding += int(np.count_nonzero(flipped >= observed - 1e-12 * abs(observed)))
    return KernelTest(observed / n_pairs, (1 + exceeding) / (1 + resamples), bandwidth)


def _kernel(p: FloatArray, q: FloatArray, bandwidth: float) -> FloatArray:
    return np.asarray(np.exp(cdist(p, q) / -bandwidth))


def _exact(sample: Sample, pool: IntArray, bandwidth: float) -> FloatArray:
    """For each two pools, the sum over their pairs of rows of kernel times residual times residual."""
    residual = (sample.one_hot - sample.probs) * sample.weights[:, None]
    terms = _kernel(sample.probs, sample.probs, bandwidth) * (residual @ residual.T)
    size = int(pool.max()) + 1
    return sum_by((size * pool[:, None] + pool).ravel(), terms.ravel()).reshape(size, size)


def _projected(sample: Sample, pool: IntArray, chosen: IntArray, bandwidth: float) -> FloatArray:
    """The same sums, with the kernel projected on the span of the ``chosen`` rows (Nystrom's method)."""
    landmarks, c = sample.probs[chosen], len(sample.classes)
    sums = np.zeros((pool.max() + 1, c, len(chosen)))
    order = np.argsort(pool, kind="stable")
    for start in range(0, len(order), _BLOCK):
        rows = order[start : start + _BLOCK]
        kernel = _kernel(sample.probs[rows], landmarks, bandwidth)
        residual = (sample.labels[rows, None] == np.arange(c)) - sample.probs[rows]
        residual *= sample.weights[rows, None]
        edges = np.flatnonzero(np.diff(pool[rows], prepend=-1, append=-1))
        for first, last in pairwise(edges):
            sums[pool[rows[first]]] += residual[first:last].T @ kernel[first:last]
    # The ridge only lets landmarks coincide.
    factor = np.linalg.cholesky(_kernel(landmarks, landmarks, bandwidth) + 1e-10 * np.eye(len(chosen)))
    features = solve_triangular(factor, sums.reshape(-1, len(chosen)).T, lower=True).T.reshape(len(sums), -1)
    return np.asarray(features @ features.T)


def _pair_variance(
    sample: Sample, pool: IntArray, rows: IntArray, others: IntArray, bandwidth: float
) -> float:
    """The mean variance of the term of two rows from different pools, if the forecasts are calibrated."""
    p, q = sample.probs[rows], sample.probs[others]
    overlap = p @ q.T
    traces = overlap + overlap**2 - p @ (q**2).T - p**2 @ q.T  # tr(W W*) for W = diag(p) - pp'.
    apart = pool[rows, None] != pool[others]
    design, squares = sample.design, sample.weights
    if design.is_weighted:
        # Whatever its label had been, a case would have weighed at least this much.
        squares = squares * reduce(np.minimum, map(design.weights_if, range(p.shape[1])))
    traces *= np.outer(squares[rows], squares[others])
    return float(np.vdot(_kernel(p, q, bandwidth) ** 2 * apart, traces)) / max(int(apart.sum()), 1)
