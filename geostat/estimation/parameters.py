"""The layout of the parameters, and the directions that a restricted map may move in."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray, Label

STRUCTURES = ("full", "diagonal", "scalar", "temperature", "intercept")
# Only the closed test fits this one.
IDENTITY = "identity"


@dataclass(frozen=True)
class Layout:
    """The one place that knows the shape of the parameters.

    They are a matrix, flattened row by row, with a row for each class but the reference, which comes last,
    and a column for each feature. The features are the log-ratios z and a constant, which give ``[A | b]``;
    then each of the covariates' ``terms``, for its offset; then, with ``has_slopes``, each term times z.

    With ``is_diagonal`` only each row's entry of the diagonal of A, and of b, is kept.
    """

    n_classes: int
    terms: tuple[str, ...] = ()
    has_slopes: bool = False
    is_diagonal: bool = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # What is cached would make a pickle far larger.
        return Layout, astuple(self)

    @property
    def n_ratios(self) -> int:
        return self.n_classes - 1

    @cached_property
    def features(self) -> tuple[IntArray, IntArray]:
        """Each feature as a product: its place in ``(z, 1)``, and its term, counted from 1, or 0 for none."""
        ratios = range(self.n_ratios)
        terms = range(1, len(self.terms) + 1)
        pairs = [(k, 0) for k in range(self.n_classes)] + [(self.n_ratios, term) for term in terms]
        if self.has_slopes:
            pairs += [(k, term) for term in terms for k in ratios]
        base, term = np.array(pairs).T
        return base, term

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_ratios, len(self.features[0])

    @cached_property
    def columns(self) -> IntArray:
        """The feature of each parameter, with a line for each row of the matrix."""
        if self.is_diagonal:
            return np.column_stack([np.arange(self.n_ratios), np.full(self.n_ratios, self.n_ratios)])
        return np.tile(np.arange(self.shape[1]), (self.n_ratios, 1))

    @property
    def size(self) -> int:
        return self.columns.size

    @cached_property
    def term(self) -> IntArray:
        """The term of each parameter. Those of A and b have 0."""
        return self.features[1][self.columns.ravel()]

    @cached_property
    def is_offset(self) -> BoolArray:
        """Whether a parameter is in b, or is a term's offset. The others are slopes."""
        return np.asarray(self.features[0][self.columns.ravel()] == self.n_ratios)

    @cached_property
    def on_diagonal(self) -> BoolArray:
        """Whether a parameter is the slope of a class on its own log-ratio."""
        return np.asarray(self.features[0][self.columns] == np.arange(self.n_ratios)[:, None]).ravel()

    @property
    def in_a(self) -> BoolArray:
        return np.asarray(~self.is_offset & (self.term == 0))

    @property
    def in_b(self) -> BoolArray:
        return np.asarray(self.is_offset & (self.term == 0))

    @cached_property
    def null(self) -> FloatArray:
        """The identity map, which penalties pull towards and tests are against."""
        return np.asarray(self.on_diagonal & (self.term == 0), dtype=np.float64)

    def names(self, classes: Sequence[Label]) -> list[str]:
        """For the whole matrix, given the classes but the reference."""
        names = []
        for row in classes:
            for base, term in zip(*(part.tolist() for part in self.features), strict=True):
                name = f"b[{row}]" if base == self.n_ratios else f"A[{row},{classes[base]}]"
                names.append(f"{name}:{self.terms[term - 1]}" if term else name)
        return names

    def in_full(self, values: FloatArray | BoolArray, fill: float = 0.0) -> FloatArray:
        """A value for each parameter that is kept, as one for each entry of the matrix."""
        matrix = np.full(self.shape, fill)
        np.put_along_axis(matrix, self.columns, values.reshape(self.columns.shape), axis=1)
        return matrix.ravel()

    def split(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A and b, from the whole matrix."""
        matrix = theta.reshape(self.shape)
        return matrix[:, : self.n_ratios], matrix[:, self.n_ratios]

    def split_terms(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What each term adds to b, and to A, with the terms along the first axis."""
        d, n_terms = self.n_ratios, len(self.terms)
        _, offsets, slopes = np.hsplit(theta.reshape(self.shape), [self.n_classes, self.n_classes + n_terms])
        if not self.has_slopes:
            return offsets.T, np.zeros((n_terms, d, d))
        return offsets.T, slopes.reshape(d, n_terms, d).transpose(1, 0, 2)

    def join(self, a: FloatArray, b: FloatArray, offsets: FloatArray, slopes: FloatArray) -> FloatArray:
        """The inverse of ``split`` and ``split_terms``, for a layout with slopes."""
        return np.column_stack([a, b, offsets.T, *slopes]).ravel()

    def for_each_row(self, square: FloatArray) -> FloatArray:
        """``I kron square``: a matrix over the features, as one over the parameters."""
        rows = np.arange(self.n_ratios)
        blocks = np.zeros(self.columns.shape * 2)
        blocks[rows, :, rows] = square[self.columns[:, :, None], self.columns[:, None]]
        return blocks.reshape(self.size, self.size)


def smallest_eigenvalue(matrix: FloatArray) -> float:
    """Of ``(A + A') / 2``, which is how "A >= delta I" reads for an A that is not symmetric."""
    return float(np.linalg.eigvalsh((matrix + matrix.T) / 2)[0])


@dataclass(frozen=True)
class FreeDirections:
    """The maps ``identity + Z u``. A ``basis`` of None stands for Z = I."""

    size: int
    basis: FloatArray | None = None

    @property
    def count(self) -> int:
        return self.size if self.basis is None else self.basis.shape[1]

    def restrict(self, array: FloatArray) -> FloatArray:
        """``Z'g`` for a vector, ``Z'HZ`` for a matrix."""
        if self.basis is None:
            return array
        return self.basis.T @ array if array.ndim == 1 else self.basis.T @ array @ self.basis

    def expand(self, array: FloatArray) -> FloatArray:
        """``Zu`` for a vector, ``ZVZ'`` for a matrix."""
        if self.basis is None:
            return array
        return self.basis @ array if array.ndim == 1 else self.basis @ array @ self.basis.T


def free_directions(layout: Layout, structure: str, fix_trace: bool) -> FreeDirections:
    """A term's slopes have the structure of A. Its offsets are always free."""
    if structure == "full" and not fix_trace:
        return FreeDirections(layout.size)
    unit = np.eye(layout.size)
    directions = [unit[:0]]
    for term in np.unique(layout.term[layout.on_diagonal]):
        diagonal = unit[layout.on_diagonal & (layout.term == term)]
        if structure in ("full", "diagonal"):
            directions.append(diagonal[:-1] - diagonal[-1] if fix_trace else diagonal)
        elif structure in ("scalar", "temperature") and not fix_trace:
            directions.append(diagonal.sum(axis=0, keepdims=True))
    if structure == "full":
        directions.append(unit[~layout.on_diagonal & ~layout.is_offset])
    if structure not in ("temperature", IDENTITY):
        directions.append(unit[layout.in_b])
    directions.append(unit[layout.is_offset & ~layout.in_b])
    return FreeDirections(layout.size, np.concatenate(directions).T)
