"""The log loss and its derivatives, as sums over rows: all that the estimator asks of its data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cache
from typing import Any, Protocol, Self

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.estimation.parameters import Layout
from geostat.inference.design import SamplingDesign
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform

# No block of rows takes more than 80 MB, however many values each row has.
_MOST_CELLS = 10_000_000


class Need(IntEnum):
    """How much one pass over the rows computes. Each level includes those before it."""

    GRADIENT = 1
    HESSIAN = 2
    SCORE_PRODUCTS = 3


@dataclass(frozen=True)
class Sums:
    """Weighted sums of the loss, the scores s, their derivatives, and the products s s'."""

    loss: float
    gradient: FloatArray
    hessian: FloatArray | None = None
    score_products: FloatArray | None = None
    unpenalised: "Sums | None" = None  # The data's own part, once a penalty has been added.

    def __add__(self, other: "Sums") -> "Sums":
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        totals: list[Any] = [mine if mine is None else mine + theirs for mine, theirs in pairs]
        return Sums(*totals)


@dataclass(frozen=True)
class Profile:
    """What is known of the rows before any fit, and which parameters their sums are for."""

    layout: Layout
    class_totals: FloatArray
    gram: FloatArray  # The sum of x x'.
    extent: FloatArray  # The largest size of each entry of x.

    def __add__(self, other: "Profile") -> "Profile":
        extent = np.maximum(self.extent, other.extent)
        return Profile(self.layout, self.class_totals + other.class_totals, self.gram + other.gram, extent)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from before there were covariates hold no layout.
        layout = Layout(len(state["class_totals"]), is_diagonal=state.get("is_diagonal", False))
        vars(self).update({"layout": layout} | state)

    @property
    def nobs(self) -> float:
        return float(self.class_totals.sum())

    @property
    def extents(self) -> FloatArray:
        """That of each parameter's feature, with a line for each log-ratio."""
        return np.asarray(self.extent[self.layout.columns])

    @property
    def information_bound(self) -> FloatArray:
        """``I kron gram``, half of which bounds the Hessian everywhere."""
        return self.layout.for_each_row(self.gram)


class Rows(Protocol):
    """Rows that the estimator can add up, wherever they are kept."""

    def profile(self) -> Profile: ...

    def sums(self, theta: FloatArray, need: Need) -> Sums: ...

    def cluster_products(self, theta: FloatArray, mean_score: FloatArray) -> FloatArray:
        """The sum over groups of u u', where u adds up a group's centred scores."""

    def subsample(self) -> "Rows | None":
        """Far fewer rows, to find a starting point with, or None if there are few already."""


@dataclass(frozen=True)
class MemoryRows:
    """Rows in memory. ``x`` has a line for each feature, so that every operation runs along long lines."""

    layout: Layout
    x: FloatArray
    labels: IntArray
    weights: FloatArray | None = None
    design: SamplingDesign | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from before there were covariates hold no layout.
        layout = Layout(len(state["x"]), is_diagonal=isinstance(self, DiagonalRows))
        vars(self).update({"layout": layout} | state)

    @classmethod
    def of(cls, sample: Sample, transform: LogTransform, reference: int) -> Self:
        n, c = sample.probs.shape
        order = np.append(np.delete(np.arange(c), reference), reference)
        labels = sample.labels if reference == c - 1 else np.argsort(order)[sample.labels]
        layout = Layout(c, is_diagonal=issubclass(cls, DiagonalRows))
        made = cls(layout, np.empty((c, n)), labels, sample.design.unequal_weights, sample.design)
        for rows in made.blocks(c):
            logs = transform(sample.probs[rows]).T
            np.subtract(logs[order[:-1]], logs[reference], out=made.x[:-1, rows])
        made.x[-1] = 1.0
        return made

    def profile(self) -> Profile:
        totals = np.bincount(self.labels, self.weights, minlength=self.layout.n_classes).astype(np.float64)
        gram = np.zeros((len(self.x), len(self.x)))
        for rows in self.blocks(len(self.x)):
            gram += _inner(self._weighted(rows), self.x[:, rows])
        extent = np.maximum(self.x.max(axis=1, initial=0.0), -self.x.min(axis=1, initial=0.0))
        return Profile(self.layout, totals, gram, extent)

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        c, n_features = self.layout.n_classes, len(self.x)
        loss, gradient = 0.0, np.zeros(self.layout.shape)
        n_pairs, n_moments = c * (c - 1) // 2, n_features * (n_features + 1) // 2
        moments = np.zeros((need - 1, n_pairs, n_moments))
        for rows in self.blocks(n_features if need == Need.GRADIENT else n_moments):
            losses, q, residual = self.fitted(theta, rows)
            weighted = self._weighted(rows)
            loss += float(losses.sum() if self.weights is None else losses @ self.weights[rows])
            gradient += _inner(residual[:-1], weighted)
            if need >= Need.HESSIAN:
                xx = pair_products(weighted, self.x[:, rows], offset=0)
                for moment, u in zip(moments, (q, residual), strict=False):
                    moment += _inner(pair_products(u, u, offset=1), xx)
        return self._assembled(loss, gradient, moments)

    def _assembled(self, loss: float, gradient: FloatArray, moments: FloatArray) -> Sums:
        """``moments`` holds those of q, if the Hessian is needed, and then of q - y, for the products."""
        size, c = self.layout.size, self.layout.n_classes
        squares = [assemble(moment, c, self.layout.shape[1])[:size, :size] for moment in moments]
        hessian = np.ascontiguousarray(squares[0]) if squares else None
        products = -squares[1] if len(squares) == 2 else None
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
        design = self.design
        assert design is not None
        if design.censoring is not None:
            errors = self.case_errors(self.scores(theta, slice(None)) - mean_score[:, None])
            return self._sum_by_group(lambda rows: errors[:, rows], theta.size, design.counts)

        def centred_scores(rows: IntArray) -> FloatArray:
            scores = self.scores(theta, rows)
            scores -= mean_score[:, None] if mean_score.ndim == 1 else mean_score[:, design.labels[rows]]
            return scores

        return self._sum_by_group(centred_scores, theta.size, self.weights)

    def scores(self, theta: FloatArray, rows: slice | IntArray) -> FloatArray:
        """The gradient of each row's loss, with a line for each parameter."""
        return self.times_features(self.fitted(theta, rows)[2], rows)

    def case_errors(self, influence: FloatArray) -> FloatArray:
        """The design's, for each line, in place. They allow for censoring weights having been estimated."""
        assert self.design is not None
        for line in influence:
            line[:] = self.design.case_errors(line)
        return influence

    def group_hessians(self, theta: FloatArray) -> Iterator[FloatArray]:
        """Each group's own Hessian, a few whole groups at a time, in their order."""

        def row_hessians(rows: IntArray) -> FloatArray:
            q, x = self.fitted(theta, rows)[1][:-1], self.features(rows)
            spread = q[:, None] * (np.eye(len(q))[:, :, None] - q)
            return np.asarray(spread[:, None, :, None] * (x[:, None, None] * x)).reshape(-1, len(rows))

        for _, totals in self._sum_by_group(row_hessians, theta.size**2, self.weights):
            yield totals.reshape(-1, theta.size, theta.size)

    def _sum_by_group(
        self, values_of: Callable[[IntArray], FloatArray], width: int, weights: FloatArray | None
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Groups, and a line for each with the weighted sums of its rows' ``width`` values."""
        assert self.design is not None
        assert self.design.groups is not None
        order = np.argsort(self.design.groups, kind="stable")
        ordered = self.design.groups[order]
        unfinished = np.zeros(width)
        for block in self.blocks(width):
            rows, groups = order[block], ordered[block]
            values = values_of(rows)
            if weights is not None:
                values *= weights[rows]
            starts = np.flatnonzero(np.diff(groups, prepend=-1))
            totals = np.add.reduceat(values, starts, axis=1).T
            totals[0] += unfinished
            if block.stop < len(ordered) and ordered[block.stop] == groups[-1]:
                unfinished = totals[-1]
                yield groups[starts[:-1]], totals[:-1]
            else:
                unfinished = np.zeros(width)
                yield groups[starts], totals

    def features(self, rows: slice | IntArray) -> FloatArray:
        """A line for each feature."""
        return self.x[:, rows]

    def times_features(self, values: FloatArray, rows: slice | IntArray) -> FloatArray:
        """A line for each parameter: its class's value times its feature. Residuals give the scores."""
        products = values[:-1, None] * self.features(rows)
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
        if len(self.labels) < max(20_000, 400 * self.layout.n_classes * self.layout.shape[1]):
            return None
        # A prime stride steps over the periods that sorted or interleaved files have.
        return self.take(slice(None, None, 13))

    def _logits(self, theta: FloatArray, rows: slice | IntArray, out: FloatArray) -> None:
        np.matmul(theta.reshape(len(out), -1), self.x[:, rows], out=out)

    def blocks(self, width: int) -> Iterator[slice]:
        """Runs of rows whose working arrays, ``width`` values to a row, stay in the cache."""
        step = min(max(512, 120_000 // width), 12_000, max(_MOST_CELLS // width, 1))
        return (slice(start, start + step) for start in range(0, len(self.labels), step))

    def _weighted(self, rows: slice) -> FloatArray:
        return self.x[:, rows] if self.weights is None else self.x[:, rows] * self.weights[rows]

    def fitted(self, theta: FloatArray, rows: slice | IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each row's loss, its probabilities q, and q - y."""
        labels = self.labels[rows]
        n = len(labels)
        logits = np.empty((self.layout.n_classes, n))
        self._logits(theta, rows, logits[:-1])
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

    def _logits(self, theta: FloatArray, rows: slice | IntArray, out: FloatArray) -> None:
        np.add(theta[::2, None] * self.x[:-1, rows], theta[1::2, None], out=out)


def binary_rows(log_odds: FloatArray, event: BoolArray, design: SamplingDesign) -> MemoryRows:
    """The rows for a logistic regression of ``event`` on ``log_odds``."""
    x = np.vstack([log_odds, np.ones(len(log_odds))])
    return MemoryRows(Layout(2), x, (~event).astype(np.intp), design.unequal_weights, design)


def _inner(u: FloatArray, v: FloatArray) -> FloatArray:
    """``u v'``. For a few long rows, separate dot products are faster than a matrix product."""
    return np.asarray(np.vecdot(u[:, None], v) if len(u) * len(v) <= 20 else u @ v.T)


def pair_products(u: FloatArray, v: FloatArray, offset: int) -> FloatArray:
    """The rows ``u[j] * v[k]`` for ``k >= j + offset``, in the order of ``np.triu_indices``."""
    size = len(u) - offset
    products = np.empty((size * (size + 1) // 2, u.shape[1]))
    start = 0
    for j in range(size):
        np.multiply(u[j], v[j + offset :], out=products[start : start + size - j])
        start += size - j
    return products


def assemble(moments: FloatArray, c: int, n_features: int) -> FloatArray:
    """The sum of ``L kron x x'``, where L has ``-u_j u_k`` off its diagonal and rows that sum to zero.

    For u = q, L is ``diag(q) - q q'``; for u = q - y, which sums to zero, L is ``-u u'``. Working from
    the distinct pairs takes a quarter of the products, and never subtracts q^2 from a q near 1.
    """
    blocks = np.zeros((c, c, moments.shape[1]))
    j, k = _upper_triangle(c, 1)
    blocks[j, k] = blocks[k, j] = -moments
    blocks[np.arange(c), np.arange(c)] = -blocks.sum(axis=1)
    a, b = _upper_triangle(n_features, 0)
    symmetric = np.empty((n_features, n_features), dtype=np.intp)
    symmetric[a, b] = symmetric[b, a] = np.arange(len(a))
    return np.asarray(blocks[:, :, symmetric].transpose(0, 2, 1, 3).reshape(c * n_features, -1))


_upper_triangle = cache(np.triu_indices)
