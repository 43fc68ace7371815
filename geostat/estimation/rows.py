"""The log loss and its derivatives, for rows in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.estimation.objective import Need, Profile, Sums
from geostat.inference.design import SamplingDesign
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform


@dataclass(frozen=True)
class MemoryRows:
    """Rows in memory. ``x`` is class-major, c x n, so that every operation runs along long rows."""

    x: FloatArray
    labels: IntArray
    weights: FloatArray | None = None
    design: SamplingDesign | None = None

    @classmethod
    def of(cls, sample: Sample, transform: LogTransform, reference: int) -> Self:
        n, c = sample.probs.shape
        order = np.append(np.delete(np.arange(c), reference), reference)
        labels = sample.labels if reference == c - 1 else np.argsort(order)[sample.labels]
        made = cls(np.empty((c, n)), labels, sample.design.unequal_weights, sample.design)
        for rows in made.blocks(c):
            logs = transform(sample.probs[rows]).T
            np.subtract(logs[order[:-1]], logs[reference], out=made.x[:-1, rows])
        made.x[-1] = 1.0
        return made

    def profile(self) -> Profile:
        c = len(self.x)
        totals = np.bincount(self.labels, self.weights, minlength=c).astype(np.float64)
        gram = np.zeros((c, c))
        for rows in self.blocks(c):
            gram += _inner(self._weighted(rows), self.x[:, rows])
        extent = np.maximum(self.x.max(axis=1, initial=0.0), -self.x.min(axis=1, initial=0.0))
        return Profile(totals, gram, extent)

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        c = len(self.x)
        loss, gradient = 0.0, np.zeros((c - 1, c))
        n_pairs, n_moments = c * (c - 1) // 2, c * (c + 1) // 2
        moments = np.zeros((need - 1, n_pairs, n_moments))
        for rows in self.blocks(c if need == Need.GRADIENT else n_moments):
            losses, q, residual = self.fitted(theta, rows)
            weighted = self._weighted(rows)
            loss += float(losses.sum() if self.weights is None else losses @ self.weights[rows])
            gradient += _inner(residual[:-1], weighted)
            if need >= Need.HESSIAN:
                xx = _pair_products(weighted, self.x[:, rows], offset=0)
                for moment, u in zip(moments, (q, residual), strict=False):
                    moment += _inner(_pair_products(u, u, offset=1), xx)
        hessian = _assemble(moments[0], c) if need >= Need.HESSIAN else None
        products = -_assemble(moments[1], c) if need >= Need.SCORE_PRODUCTS else None
        return Sums(loss, gradient.ravel(), hessian, products)

    def cluster_products(self, theta: FloatArray, mean_score: FloatArray) -> FloatArray:
        products = np.zeros((theta.size, theta.size))
        for _, totals in self.group_scores(theta, mean_score):
            products += totals.T @ totals
        return products

    def group_scores(
        self, theta: FloatArray, mean_score: FloatArray
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Groups and their summed centred scores, a few whole groups at a time.

        ``mean_score`` is one vector, or a column for each stratum.
        """
        assert self.design is not None
        assert self.design.groups is not None
        order = np.argsort(self.design.groups, kind="stable")
        ordered = self.design.groups[order]
        unfinished = np.zeros(theta.size)
        for block in self.blocks(theta.size):
            rows, groups = order[block], ordered[block]
            residual = self.fitted(theta, rows)[2]
            scores = self.times_features(residual, rows)
            scores -= mean_score[:, None] if mean_score.ndim == 1 else mean_score[:, self.design.labels[rows]]
            if self.weights is not None:
                scores *= self.weights[rows]
            starts = np.flatnonzero(np.diff(groups, prepend=-1))
            totals = np.add.reduceat(scores, starts, axis=1).T
            totals[0] += unfinished
            runs_on = block.stop < len(ordered) and ordered[block.stop] == groups[-1]
            unfinished = totals[-1] * runs_on
            whole = slice(-1 if runs_on else None)
            yield groups[starts][whole], totals[whole]

    def times_features(self, values: FloatArray, rows: slice | IntArray) -> FloatArray:
        """A line for each parameter: its class's value times its feature. Residuals give the scores."""
        products = values[:-1, None] * self.x[None, :, rows]
        return products.reshape(-1, products.shape[-1])

    def take(self, rows: slice | BoolArray) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self,
            x=np.ascontiguousarray(self.x[:, rows]),
            labels=self.labels[rows].copy(),
            weights=weights,
            design=None,
        )

    def subsample(self) -> Self | None:
        c, n = self.x.shape
        # A prime stride steps over the periods that sorted or interleaved files have.
        return None if n < max(20_000, 400 * c * c) else self.take(slice(None, None, 13))

    def _logits(self, theta: FloatArray, x: FloatArray, out: FloatArray) -> None:
        np.matmul(theta.reshape(len(out), -1), x, out=out)

    def blocks(self, width: int) -> Iterator[slice]:
        """Runs of rows whose working arrays, ``width`` values to a row, stay in the cache."""
        step = min(max(512, 120_000 // width), 12_000)
        return (slice(start, start + step) for start in range(0, len(self.labels), step))

    def _weighted(self, rows: slice) -> FloatArray:
        return self.x[:, rows] if self.weights is None else self.x[:, rows] * self.weights[rows]

    def fitted(self, theta: FloatArray, rows: slice | IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each row's loss, its probabilities q, and q - y."""
        x, labels = self.x[:, rows], self.labels[rows]
        c, n = x.shape
        logits = np.empty((c, n))
        self._logits(theta, x, logits[:-1])
        logits[-1] = 0.0
        logits -= logits.max(axis=0)
        true_cells = labels * n + np.arange(n)
        true_logits = logits.take(true_cells)
        # exp is far slower on results too small for a normal double, and 1e-130 is zero to every sum.
        if logits.min() < -300.0:
            np.maximum(logits, -300.0, out=logits)
        q = np.exp(logits, out=logits)
        total = q.sum(axis=0)
        q *= 1 / total
        residual = q.copy()
        np.subtract.at(residual.ravel(), true_cells, 1.0)
        return np.log(total) - true_logits, q, residual


class DiagonalRows(MemoryRows):
    """The same sums for a diagonal A alone, which take O(c^2) for a row where a full one takes O(c^4)."""

    def profile(self) -> Profile:
        return replace(super().profile(), is_diagonal=True)

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        loss, gradient, squares = 0.0, np.zeros(theta.size), np.zeros((2, theta.size, theta.size))
        same_class = np.arange(theta.size)[:, None] // 2 == np.arange(theta.size) // 2
        for rows in self.blocks(theta.size):
            losses, q, residual = self.fitted(theta, rows)
            weights = np.ones(len(losses)) if self.weights is None else self.weights[rows]
            scores, means, features = (self.times_features(v, rows) for v in (residual, q, np.ones_like(q)))
            loss, gradient = loss + float(losses @ weights), gradient + scores @ weights
            if need >= Need.HESSIAN:
                squares[0] += (means * weights) @ features.T * same_class - (means * weights) @ means.T
            if need >= Need.SCORE_PRODUCTS:
                squares[1] += (scores * weights) @ scores.T
        return Sums(loss, gradient, *squares[: need - 1])

    def times_features(self, values: FloatArray, rows: slice | IntArray) -> FloatArray:
        return np.stack([values[:-1] * self.x[:-1, rows], values[:-1]], axis=1).reshape(-1, values.shape[1])

    def subsample(self) -> None:
        return None

    def _logits(self, theta: FloatArray, x: FloatArray, out: FloatArray) -> None:
        np.add(theta[::2, None] * x[:-1], theta[1::2, None], out=out)


def binary_rows(log_odds: FloatArray, event: BoolArray, design: SamplingDesign) -> MemoryRows:
    """The rows for a logistic regression of ``event`` on ``log_odds``."""
    x = np.vstack([log_odds, np.ones(len(log_odds))])
    return MemoryRows(x, (~event).astype(np.intp), design.unequal_weights, design)


def _inner(u: FloatArray, v: FloatArray) -> FloatArray:
    """``u v'``. For a few long rows, separate dot products are faster than a matrix product."""
    return np.asarray(np.vecdot(u[:, None], v) if len(u) * len(v) <= 20 else u @ v.T)


def _pair_products(u: FloatArray, v: FloatArray, offset: int) -> FloatArray:
    """The rows ``u[j] * v[k]`` for ``k >= j + offset``, in the order of ``np.triu_indices``."""
    size = len(u) - offset
    products = np.empty((size * (size + 1) // 2, u.shape[1]))
    start = 0
    for j in range(size):
        np.multiply(u[j], v[j + offset :], out=products[start : start + size - j])
        start += size - j
    return products


def _assemble(moments: FloatArray, c: int) -> FloatArray:
    """The sum of ``L kron x x'``, where L has ``-u_j u_k`` off its diagonal and rows that sum to zero.

    For u = q, L is ``diag(q) - q q'``; for u = q - y, which sums to zero, L is ``-u u'``. Working from
    the distinct pairs takes a quarter of the products, and never subtracts q^2 from a q near 1.
    """
    (j, k), symmetric = _pair_indices(c)
    blocks = np.zeros((c, c, moments.shape[1]))
    blocks[j, k] = blocks[k, j] = -moments
    blocks[np.arange(c), np.arange(c)] = -blocks.sum(axis=1)
    return np.asarray(blocks[:-1, :-1][:, :, symmetric].transpose(0, 2, 1, 3).reshape(c * (c - 1), -1))


@cache
def _pair_indices(c: int) -> tuple[tuple[IntArray, IntArray], IntArray]:
    a, b = np.triu_indices(c)
    symmetric = np.empty((c, c), dtype=np.intp)
    symmetric[a, b] = symmetric[b, a] = np.arange(len(a))
    j, k = np.triu_indices(c, 1)
    return (j, k), symmetric
