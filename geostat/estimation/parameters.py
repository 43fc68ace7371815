"""The layout of the parameters, and the directions that a restricted map may move in."""

from dataclasses import dataclass

import numpy as np

from geostat._types import BoolArray, FloatArray

STRUCTURES = ("full", "diagonal", "scalar", "temperature", "intercept")
# Only the closed test fits this one.
IDENTITY = "identity"


def identity_parameters(c: int) -> FloatArray:
    return np.eye(c - 1, c).ravel()


def intercept_mask(c: int) -> BoolArray:
    return np.asarray(np.arange(c * (c - 1)) % c == c - 1)


def split_parameters(theta: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A and b."""
    matrix = theta.reshape(int(np.sqrt(theta.size)), -1)
    return matrix[:, :-1], matrix[:, -1]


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


def free_directions(identity: FloatArray, in_b: BoolArray, structure: str, fix_trace: bool) -> FreeDirections:
    size = len(identity)
    if structure == "full" and not fix_trace:
        return FreeDirections(size)
    unit = np.eye(size)
    on_diagonal = identity == 1
    diagonal = unit[on_diagonal]
    directions = [unit[:0]]
    if structure in ("full", "diagonal"):
        directions.append(diagonal[:-1] - diagonal[-1] if fix_trace else diagonal)
    elif structure in ("scalar", "temperature") and not fix_trace:
        directions.append(diagonal.sum(axis=0, keepdims=True))
    if structure == "full":
        directions.append(unit[~on_diagonal & ~in_b])
    if structure not in ("temperature", IDENTITY):
        directions.append(unit[in_b])
    return FreeDirections(size, np.concatenate(directions).T)
