"""Rows with covariates, whose terms are a sparse matrix: a factor has one entry in a row, of many columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.estimation.parameters import Layout
from geostat.estimation.rows import MemoryRows, Need, Profile, Sums

# SciPy's sparse products have a fixed cost, so these blocks are longer than the cache would like.
_BLOCK_ROWS = 60_000


@dataclass(frozen=True)
class CovariateRows(MemoryRows):
    """``x`` holds the features ``(z, 1)``, and ``rest`` the others, with a row for each case."""

    rest: csr_array = field(kw_only=True)

    @classmethod
    def extending(cls, rows: MemoryRows, layout: Layout, terms: csr_array) -> Self:
        if layout.has_slopes:
            d = layout.n_ratios
            ratios = np.repeat(rows.x[:-1].T, np.diff(terms.indptr), axis=0)
            columns = d * terms.indices[:, None] + np.arange(d)
            entries = ((terms.data[:, None] * ratios).ravel(), columns.ravel(), d * terms.indptr)
            products = csr_array(entries, shape=(terms.shape[0], d * terms.shape[1]))
            terms = hstack([terms, products], format="csr")
        return cls(layout, rows.x, rows.labels, rows.weights, rows.design, rest=terms)

    def profile(self) -> Profile:
        totals = np.bincount(self.labels, self.weights, minlength=self.layout.n_classes).astype(np.float64)
        gram = sum(part._gram(part._row_weights) for part in self._parts)
        extent = np.concatenate([np.abs(self.x).max(axis=1), largest_entries(self.rest)])
        return Profile(self.layout, totals, np.asarray(gram), extent)

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        pairs, upper = np.triu_indices(self.layout.n_classes, 1), np.triu_indices(self.layout.shape[1])
        loss, gradient = 0.0, np.zeros(self.layout.shape)
        moments = np.zeros((need - 1, len(pairs[0]), len(upper[0])))
        for part in self._parts:
            losses, q, residual = part.fitted(theta, slice(None))
            weights = part._row_weights
            loss += float(losses @ weights)
            weighted = residual[:-1] * weights
            gradient += np.hstack([weighted @ part.x.T, weighted @ part.rest])
            for moment, u in zip(moments, (q, residual), strict=False):
                for pair, (j, k) in enumerate(zip(*pairs, strict=True)):
                    moment[pair] += part._gram(u[j] * u[k] * weights)[upper]
        return self._assembled(loss, gradient, moments)

    def features(self, rows: slice | IntArray) -> FloatArray:
        return np.vstack([self.x[:, rows], self.rest[rows].toarray().T])

    def take(self, rows: slice | BoolArray) -> Self:
        return replace(super().take(rows), rest=self.rest[rows])

    def _logits(self, theta: FloatArray, rows: slice | IntArray, out: FloatArray) -> None:
        dense, sparse = np.hsplit(theta.reshape(self.layout.shape), [len(self.x)])
        is_whole = isinstance(rows, slice) and rows == slice(None)
        rest = self.rest if is_whole else self.rest[rows]
        np.add(dense @ self.x[:, rows], (rest @ sparse.T).T, out=out)

    @property
    def _row_weights(self) -> FloatArray:
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    @cached_property
    def _parts(self) -> list[Self]:
        return [self.take(rows) for rows in long_blocks(len(self.labels))]

    def _gram(self, weights: FloatArray) -> FloatArray:
        weighted = self.x * weights
        across = weighted @ self.rest
        return np.block([[weighted @ self.x.T, across], [across.T, sparse_gram(self.rest, weights)]])


def long_blocks(n: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, n, _BLOCK_ROWS)]


def sparse_gram(terms: csr_array, weights: FloatArray) -> FloatArray:
    """``terms' diag(weights) terms``."""
    counts = np.diff(terms.indptr)
    entries = terms.data * np.repeat(weights, counts)
    if counts.max(initial=0) <= 1:
        # The levels of one factor never meet in a row.
        return np.diag(np.bincount(terms.indices, entries * terms.data, terms.shape[1]))
    weighted = csr_array((entries, terms.indices, terms.indptr), shape=terms.shape)
    return np.asarray((terms.T @ weighted).toarray())


def largest_entries(terms: csr_array) -> FloatArray:
    """In size, for each column."""
    largest = np.zeros(terms.shape[1])
    np.maximum.at(largest, terms.indices, np.abs(terms.data))
    return largest
