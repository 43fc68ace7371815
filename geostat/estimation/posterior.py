"""The likelihood, prior and curvature of the regularised map.


With u the centred log-probabilities of a row, the logits are ``(a I + diag(v) + M) u + b``, where M has
a zero diagonal. That is the family of ``fit``, written without a reference class. The four parts
a - 1, v, M and b each have a zero-mean normal prior. The four standard deviations, and a constant added
to the probabilities before the logarithm, maximise the Laplace approximation to the evidence.

The parameters are a - 1, followed by the c x (c + 1) matrix ``[diag(v) + M | b]`` row by row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from geostat._types import FloatArray, IntArray
from geostat.estimation.baselines import TemperatureLoss, exponentiate
from geostat.estimation.rows import assemble, pair_products
from geostat.exceptions import EstimationError
from geostat.inputs.transform import LogTransform, softmax

MAX_EXACT_CLASSES = 12
# The medians of the standard deviations of a, and of what each of v, M and b adds to a typical logit.
_MEDIANS = np.array([1.0, 0.25, 0.25, 0.25])
# Half a row, spread evenly over the rows and the classes, as in Jeffreys' prior. A sample in which every
# prediction is right then gives an error rate of the order of 1/n, and not 0.
PSEUDO_ROWS = 0.5


def part_sizes(c: int) -> FloatArray:
    """How many entries a, v, M and b have."""
    return np.array([1.0, c, c * (c - 1), c])


def part_sums(values: FloatArray, c: int) -> FloatArray:
    """One value for each parameter, added up over a, v, M and b."""
    matrix = values[1:].reshape(c, c + 1)
    # A view of the entries between one diagonal entry and the next, so that nothing is subtracted.
    between = np.ascontiguousarray(matrix[:, :-1]).ravel()[1:].reshape(c - 1, c + 1)[:, :-1]
    return np.array([values[0], matrix.trace(), between.sum(), matrix[:, -1].sum()])


def per_parameter(values: FloatArray, c: int) -> FloatArray:
    """One value for each of a, v, M and b, repeated for each of its entries."""
    spread = np.full(1 + c * (c + 1), values[2])
    spread[0], spread[1 :: c + 2], spread[c + 1 :: c + 1] = values[0], values[1], values[3]
    return spread


@dataclass(frozen=True)
class Prior:
    """Standard deviations ``medians * exp(levels)``. The levels do not depend on the scale of the input."""

    c: int
    medians: FloatArray
    levels: FloatArray

    @classmethod
    def of(cls, c: int, spread: float, levels: FloatArray) -> "Prior":
        return cls(c, _MEDIANS / np.array([1.0, spread, spread * np.sqrt(c - 1), 1.0]), levels)

    @property
    def deviations(self) -> FloatArray:
        return np.asarray(self.medians * np.exp(self.levels))

    @property
    def precisions(self) -> FloatArray:
        return self.deviations**-2.0

    @property
    def log_density(self) -> float:
        """Of the levels, up to a constant. The logarithm of a half-Cauchy has the density sech."""
        return -float(np.log(np.cosh(self.levels)).sum())


def weight_matrix(theta: FloatArray, c: int, identity: float = 1.0) -> FloatArray:
    """``[a I + diag(v) + M | b]``. With ``identity`` 0, the change in it along the direction theta."""
    matrix = theta[1:].reshape(c, c + 1).copy()
    matrix.ravel()[:: c + 2] += identity + theta[0]
    return matrix


def pull_back(gradient: FloatArray) -> FloatArray:
    """A gradient in the weight matrix, as one in the parameters."""
    return np.append(np.trace(gradient), gradient)


@dataclass(frozen=True)
class Point:
    """The loss at ``theta``, its gradient, and the fitted probabilities of each block."""

    theta: FloatArray
    loss: float
    gradient: FloatArray
    fitted: list[FloatArray]


@dataclass(frozen=True)
class Likelihood:
    """Rows ``x = (u, 1)`` in class-major blocks that fit the cache. The weights include the pseudo-rows."""

    blocks: list[FloatArray]
    weights: list[FloatArray]
    target: FloatArray  # The sum of y x', which is all that the loss needs of the labels.
    spread: float  # The root mean square of u.
    nobs: float

    @property
    def c(self) -> int:
        return len(self.target)

    def at(self, theta: FloatArray) -> Point:
        matrix = weight_matrix(theta, self.c)
        loss, gradient, fitted = -float(np.vdot(matrix, self.target)), -self.target, []
        for x, w in zip(self.blocks, self.weights, strict=True):
            logits = matrix @ x
            top = logits.max(axis=0)
            logits -= top
            q = exponentiate(logits)
            total = q.sum(axis=0)
            q *= 1 / total
            loss += float((np.log(total) + top) @ w)
            gradient += (q * w) @ x.T
            fitted.append(q)
        return Point(theta, loss, pull_back(gradient), fitted)

    def hessian_times(self, point: Point, direction: FloatArray) -> FloatArray:
        matrix, product = weight_matrix(direction, self.c, identity=0.0), np.zeros_like(self.target)
        for x, w, q in self.rows(point):
            change = matrix @ x
            change -= np.einsum("jn,jn->n", q, change)
            change *= q
            change *= w
            product += change @ x.T
        return pull_back(product)

    def of_temperature(self) -> TemperatureLoss:
        """That of the map ``a u``. The pseudo-rows keep its minimum finite."""
        blocks = [x[:-1] for x in self.blocks]
        return TemperatureLoss(blocks, self.weights, float(np.trace(self.target)), self.spread)

    def rows(self, point: Point) -> Iterator[tuple[FloatArray, FloatArray, FloatArray]]:
        return zip(self.blocks, self.weights, point.fitted, strict=True)


@dataclass(frozen=True)
class Observations:
    """Labelled outputs, from which the likelihood at any smoothing is made."""

    values: FloatArray
    transform: LogTransform
    labels: IntArray
    weights: FloatArray
    probs: list[FloatArray]  # Floored, in class-major blocks.

    @classmethod
    def of(
        cls, values: FloatArray, transform: LogTransform, labels: IntArray, weights: FloatArray
    ) -> "Observations":
        as_probs = softmax if transform.scale == "logit" else transform.floored
        probs = [np.ascontiguousarray(as_probs(values[rows]).T) for rows in _runs(*values.shape)]
        return cls(values, transform, labels, weights, probs)

    def discounted(self, factor: float) -> "Observations":
        return replace(self, weights=self.weights / factor)

    def likelihood(self, smoothing: float) -> Likelihood:
        c, nobs = self.values.shape[1], float(self.weights.sum())
        blocks, weights, target, squares = [], [], np.zeros((c, c + 1)), 0.0
        for rows, probs in zip(_runs(*self.values.shape), self.probs, strict=True):
            x = np.empty((c + 1, probs.shape[1]))
            u, w = x[:-1], self.weights[rows]
            if smoothing or self.transform.scale == "probability":
                np.log(np.add(probs, smoothing, out=u), out=u)
            else:
                u[:] = self.values[rows].T
            u -= u.mean(axis=0)
            x[-1] = 1.0
            target += _class_sums(x, self.labels[rows], w)
            squares += float(np.einsum("jn,jn->n", u, u) @ w)
            blocks.append(x)
            weights.append(w * (1 + PSEUDO_ROWS / nobs))
        target += PSEUDO_ROWS / (nobs * c) * target.sum(axis=0)
        # Outputs that are all uniform have no scale, and any serves.
        spread = np.sqrt(squares / (nobs * c))
        return Likelihood(blocks, weights, target, float(spread) if spread > 1e-12 else 1.0, nobs)


def _runs(n: int, c: int) -> list[slice]:
    step = max(1024, 30_000 // c)
    return [slice(start, start + step) for start in range(0, n, step)]


def _class_sums(x: FloatArray, labels: IntArray, weights: FloatArray) -> FloatArray:
    c, n = len(x) - 1, len(labels)
    if c <= 32:
        return np.asarray(((labels == np.arange(c)[:, None]) * weights) @ x.T)
    return np.asarray(csr_array((weights, labels, np.arange(n + 1)), shape=(n, c)).T @ x.T)


def is_exact(c: int) -> bool:
    return c <= MAX_EXACT_CLASSES


class ExactCurvature:
    """The sum of ``(diag q - q q') kron x x'``, with a first row and column for a."""

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        self.c = c = likelihood.c
        moments = np.zeros((c * (c - 1) // 2, (c + 1) * (c + 2) // 2))
        for x, w, q in likelihood.rows(point):
            moments += pair_products(q * w, q, offset=1) @ pair_products(x, x, offset=0).T
        self.hessian = hessian = np.zeros((point.theta.size, point.theta.size))
        hessian[1:, 1:] = assemble(moments, c, c + 1)
        hessian[0] = hessian[1 :: c + 2].sum(axis=0)
        hessian[:, 0] = hessian[:, 1 :: c + 2].sum(axis=1)

    def with_prior(self, precisions: FloatArray) -> "ExactPosterior":
        matrix = self.hessian.copy()
        # The Hessian is singular, and with huge weights its rounding could outweigh the prior.
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-12) + per_parameter(precisions, self.c))
        factor, failed = lapack.dpotrf(matrix)
        if failed:
            raise EstimationError("The fit lost its precision. Look for extreme log-ratios and set floor=.")
        return ExactPosterior(self.c, factor)


@dataclass(frozen=True)
class ExactPosterior:
    """The Hessian plus the prior's precisions. ``variances`` adds up its inverse's diagonal by part."""

    c: int
    factor: FloatArray

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @cached_property
    def variances(self) -> FloatArray:
        return part_sums(np.square(lapack.dtrtri(self.factor)[0]).sum(axis=1), self.c)

    def solve(self, vector: FloatArray) -> FloatArray:
        return np.asarray(lapack.dpotrs(self.factor, vector)[0])


class PooledCurvature:
    """The Hessian's block for each class, and its entry for a, with nothing between them.

    Under the row weights ``q_j (1 - q_j)``, class j keeps its own total ``h_j`` and mean ``m_j`` of u,
    while all classes share one covariance C of u, as in discriminant analysis. Its block is
    ``h_j ((m_j, 1)(m_j, 1)' + C)``. That takes O(n c^2) to form, where the true blocks take O(n c^3).
    """

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        c = likelihood.c
        sums, squares, self.of_a = np.zeros((c, c + 1)), np.zeros((c, c)), 0.0
        for x, w, q in likelihood.rows(point):
            u, information = x[:-1], q * (1 - q) * w
            sums += information @ x.T
            scaled = u * np.sqrt(information.sum(axis=0))
            squares += scaled @ scaled.T
            centred = u - np.einsum("jn,jn->n", q, u)
            self.of_a += float(np.einsum("jn,jn,jn->n", q, centred, centred) @ w)
        self.totals = np.maximum(sums[:, -1], 1e-200)
        means = sums[:, :-1] / self.totals[:, None]
        values, self.basis = np.linalg.eigh((squares - sums[:, :-1].T @ means) / self.totals.sum())
        self.values, self.means = np.maximum(values, 0.0), means @ self.basis

    def with_prior(self, precisions: FloatArray) -> "PooledPosterior":
        return PooledPosterior(self, precisions)


class PooledPosterior:
    """Every class's block, inverted at once.

    With b_j eliminated, and in the eigenvectors of C, a block is a diagonal matrix plus two terms of rank
    one: along m_j, and along the class's own coordinate, whose prior is v's. Woodbury's identity does the
    rest. Arrays have the classes along their first axis.
    """

    def __init__(self, curvature: PooledCurvature, precisions: FloatArray) -> None:
        of_a, of_v, of_m, of_b = self.precisions = precisions
        h, self.basis, self.means = curvature.totals, curvature.basis, curvature.means
        self.of_a, self.of_b = curvature.of_a + of_a, h + of_b
        self.share = h / self.of_b
        self.inverse = 1 / (h[:, None] * curvature.values + of_m)
        directions = np.stack([self.means, self.basis], axis=1)
        self.solved = directions * self.inverse[:, None]
        self.gram = self.solved @ directions.transpose(0, 2, 1)
        strengths = np.column_stack([self.share * of_b, np.full(len(h), of_v - of_m)])[:, :, None]
        self.core = np.eye(2) + strengths * self.gram
        self.correction = np.linalg.solve(self.core, strengths * np.eye(2))

    @property
    def log_determinant(self) -> float:
        blocks = np.linalg.slogdet(self.core)[1].sum() + np.log(self.of_b).sum() - np.log(self.inverse).sum()
        return float(np.log(self.of_a) + blocks)

    @cached_property
    def variances(self) -> FloatArray:
        along = self.gram - self.gram @ self.correction @ self.gram
        trace = self.inverse.sum() - np.vdot(self.correction, self.solved @ self.solved.transpose(0, 2, 1))
        of_v, of_b = along[:, 1, 1].sum(), (1 / self.of_b + self.share**2 * along[:, 0, 0]).sum()
        return np.array([1 / self.of_a, of_v, trace - of_v, of_b])

    def solve(self, vector: FloatArray) -> FloatArray:
        """By blocks, but exactly along the directions that change no probability, which blocks miss."""
        precisions = per_parameter(self.precisions, len(self.basis))
        flat = self._solve_flat(vector)
        rest = self._solve_blocks(vector - precisions * flat)
        return flat + rest - self._solve_flat(precisions * rest)

    def _solve_flat(self, vector: FloatArray) -> FloatArray:
        """Within the directions that only the prior sees: all logits move alike, or a trades against v."""
        c, (of_a, of_v, of_m, of_b) = len(self.basis), self.precisions
        matrix = vector[1:].reshape(c, c + 1)
        columns, of_column = matrix.sum(axis=0), of_v + (c - 1) * of_m
        trade = vector[0] - matrix.trace() + of_v / of_column * columns[:-1].sum()
        trade /= of_a + c * of_v * (c - 1) * of_m / of_column
        common = np.append((columns[:-1] + of_v * trade) / of_column, columns[-1] / (c * of_b))
        solution = np.append(trade, np.broadcast_to(common, matrix.shape))
        solution[1 :: c + 2] -= trade
        return solution

    def _solve_blocks(self, vector: FloatArray) -> FloatArray:
        matrix = vector[1:].reshape(len(self.basis), -1)
        right = matrix[:, :-1] @ self.basis - (self.share * matrix[:, -1])[:, None] * self.means
        along = self.correction @ (self.solved @ right[:, :, None])
        slopes = right * self.inverse - (along.transpose(0, 2, 1) @ self.solved)[:, 0]
        shifts = matrix[:, -1] / self.of_b - self.share * np.einsum("jk,jk->j", self.means, slopes)
        return np.append(vector[0] / self.of_a, np.column_stack([slopes @ self.basis.T, shifts]))


Curvature = ExactCurvature | PooledCurvature
Posterior = ExactPosterior | PooledPosterior


def curvature_at(likelihood: Likelihood, point: Point) -> Curvature:
    if is_exact(likelihood.c):
        return ExactCurvature(likelihood, point)
    return PooledCurvature(likelihood, point)
