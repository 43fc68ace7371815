"""What the estimator asks of rows, wherever they are kept: the log loss and its derivatives, as sums."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.estimation.parameters import identity_parameters, intercept_mask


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
    """What is known of the rows before any fit, and which parameters their sums are for.

    Those are all of ``[A | b]``, row by row, or with ``is_diagonal``, each row's entry of the diagonal and of
    b.
    """

    class_totals: FloatArray
    gram: FloatArray  # The sum of x x'.
    extent: FloatArray  # The largest size of each entry of x.
    is_diagonal: bool = False

    def __add__(self, other: "Profile") -> "Profile":
        extent = np.maximum(self.extent, other.extent)
        return Profile(self.class_totals + other.class_totals, self.gram + other.gram, extent)

    @property
    def nobs(self) -> float:
        return float(self.class_totals.sum())

    @cached_property
    def places(self) -> IntArray:
        """Where those parameters stand in ``[A | b]``, with a line for each of its rows."""
        c = len(self.gram)
        places = np.arange(c * (c - 1)).reshape(c - 1, c)
        return np.column_stack([places.diagonal(), places[:, -1]]) if self.is_diagonal else places

    @cached_property
    def identity(self) -> FloatArray:
        return identity_parameters(len(self.gram))[self.places.ravel()]

    @property
    def in_b(self) -> BoolArray:
        return intercept_mask(len(self.gram))[self.places.ravel()]

    @property
    def information_bound(self) -> FloatArray:
        """``I kron gram``, half of which bounds the Hessian everywhere."""
        row, column = np.divmod(self.places.ravel(), len(self.gram))
        return np.asarray(self.gram[np.ix_(column, column)] * (row[:, None] == row))


class Rows(Protocol):
    """Rows that the estimator can add up, wherever they are kept."""

    def profile(self) -> Profile: ...

    def sums(self, theta: FloatArray, need: Need) -> Sums: ...

    def cluster_products(self, theta: FloatArray, mean_score: FloatArray) -> FloatArray:
        """The sum over groups of u u', where u adds up a group's centred scores."""

    def subsample(self) -> "Rows | None":
        """Far fewer rows, to find a starting point with, or None if there are few already."""


def blas_threads(c: int) -> AbstractContextManager[object]:
    """One BLAS thread while the products are so small that sharing them out costs more than it saves."""
    return _thread_pools().limit(limits=1, user_api="blas") if c <= 30 else nullcontext()


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
