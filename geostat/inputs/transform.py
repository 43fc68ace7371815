"""From probabilities or logits to finite logarithms, and the floor that zeros are raised to."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from geostat._types import FloatArray
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.inputs.scores import SCALES

_TINY = float(np.finfo(np.float64).tiny)
# A few steps below 1, in bfloat16 and in float32.
_HALF_PRECISION, _SINGLE_PRECISION = 2.0**-7, 2.0**-21


@dataclass(frozen=True)
class LogTransform:
    """Raise probabilities to ``floor``, add ``smoothing``, and take logarithms. Logits pass through.

    With ``zeros_only``, positive values are left as they are, and a zero becomes the smaller of the
    floor and half its row's smallest positive value, so that it stays the least of its row.

    Percentages and unnormalized scores are probabilities by the time that they get here, so ``scale`` becomes
    ``"probability"`` or ``"logit"``, and ``input_scale`` keeps what the user gave.
    """

    scale: str = "probability"
    floor: float | None = None
    zeros_only: bool = False
    smoothing: float = 0.0
    input_scale: str = ""

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)
        object.__setattr__(self, "input_scale", self.input_scale or self.scale)
        object.__setattr__(self, "scale", "logit" if self.scale == "logit" else "probability")
        check_fraction("smoothing", self.smoothing, allow_zero=True)
        if self.floor is not None:
            check_fraction("floor", self.floor, below=0.5)
            if self.scale == "logit":
                raise InputError('Logits need no floor. Leave floor= out when scale="logit".')

    @classmethod
    def for_data(cls, scale: str, floor: float | None, c: int, limits: FloatArray) -> "LogTransform":
        """The default floor is half the smallest positive value: a zero is what rounded below that."""
        if scale == "logit" or floor is not None:
            if floor is not None and scale != "logit":
                check_fraction("floor", floor, below=1 / c)
            return cls(scale, floor)
        (lowest, resolution), (coarse_lowest, coarse) = limits.min(axis=0), limits[limits[:, 1].argmax()]
        # Of two classes, one is known only as 1 - p, and so no finer than the numbers near 1 are spaced.
        widest_spacing = _HALF_PRECISION if coarse_lowest == 0 else _SINGLE_PRECISION
        if 1000 * resolution < coarse <= widest_spacing:
            return cls(scale, float(coarse) / 2, zeros_only=True)
        return cls(scale, max(min(float(resolution), 1 / c) / 2, _TINY), zeros_only=bool(lowest > 0))

    def __call__(self, values: FloatArray) -> FloatArray:
        if self.scale == "logit":
            if not self.smoothing:
                return values
            values = softmax(values)
        raised = self.floored(values)
        return np.log(raised + self.smoothing if self.smoothing else raised)

    def floored(self, probs: FloatArray) -> FloatArray:
        if self.floor is None or (lowest := probs.min(initial=1.0)) >= self.floor:
            return probs
        if not self.zeros_only:
            return np.maximum(probs, self.floor)
        if lowest > 0:
            return probs
        least = probs.min(axis=1, keepdims=True, initial=1.0, where=probs > 0)
        return np.where(probs > 0, probs, np.clip(least / 2, _TINY, self.floor))

    def count_floored(self, values: FloatArray) -> int:
        if self.floor is None:
            return 0
        return int(np.count_nonzero(values == 0 if self.zeros_only else values < self.floor))


def lower_limits(values: FloatArray) -> FloatArray:
    """The smallest value and the smallest positive one: a line for each of two columns, or one for all."""
    parts = values.T if values.shape[1] == 2 else [values]
    lines = []
    for part in parts:
        lowest = part.min(initial=1.0)
        lines.append((lowest, lowest or part.min(initial=1.0, where=part > 0)))
    return np.array(lines)


def softmax(logits: FloatArray) -> FloatArray:
    if len(logits) > 100 and logits.shape[1] < 8:
        # A few long columns are several times as fast as many short rows, and add up in the same order.
        weights = np.exp(logits - reduce(np.maximum, logits.T)[:, None])
        weights /= reduce(np.add, weights.T)[:, None]
        return np.asarray(weights)
    top = max(logits.tolist()[0]) if len(logits) == 1 else logits.max(axis=1, keepdims=True)
    weights = np.exp(logits - top)
    weights /= np.add.reduce(weights, axis=1, keepdims=True)
    return np.asarray(weights)


def one_against_rest(logs: FloatArray) -> FloatArray:
    """``logit(p_j)`` for each class, from log-probabilities or logits, with no loss near 0 or 1."""
    from_left = np.logaddexp.accumulate(logs, axis=1)
    from_right = np.logaddexp.accumulate(logs[:, ::-1], axis=1)[:, ::-1]
    between = np.logaddexp(from_left[:, :-2], from_right[:, 2:])
    return np.asarray(logs - np.column_stack([from_right[:, 1], between, from_left[:, -2]]))


def floor_of_true_zeros(sample: Sample, transform: LogTransform) -> LogTransform | None:
    """A lower floor, if classes at probability 0 came true far less often than ``transform``'s floor says.

    It is Jeffreys' estimate of how often they do: ``(events + 1/2) / zeros``.
    """
    if transform.floor is None or sample.probs.all():
        return None
    zeros = float(sample.weights @ np.count_nonzero(sample.probs == 0, axis=1))
    events = float(sample.weights @ (sample.probability_of(sample.labels) == 0))
    unseen = float(sample.design.case_weights.max())
    if 4 * (events + unseen) > transform.floor * zeros:
        return None
    return replace(transform, floor=(events + unseen / 2) / zeros, zeros_only=True)


def true_zeros_caution(sample: Sample, transform: LogTransform, loss: float) -> str | None:
    """For a map whose mean log ``loss`` on its own rows is above that of no map, because of its floor."""
    lower = floor_of_true_zeros(sample, transform)
    if lower is None:
        return None
    floored = lower.floored(sample.probs)
    true = np.take_along_axis(floored, sample.labels[:, None], axis=1)[:, 0]
    before = sample.mean(np.log(floored.sum(axis=1) / true))
    if loss <= 1.01 * before:
        return None
    return (
        "The zeros look true, not rounded: those classes almost never occur. Raising them to "
        f"{transform.floor:.3g} does harm, and the map takes the log loss from {before:.3f} to {loss:.3f}. "
        f"Use fit_regularized(), which chooses the floor, or pass floor={lower.floor:.0e}."
    )
