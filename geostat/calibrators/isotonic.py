"""Isotonic regression of each class against the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geostat import sql
from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence, Scale
from geostat.calibrators.base import Calibrator, as_forecast, class_mix, frozen_array, input_fields
from geostat.estimation.baselines import isotonic_fit
from geostat.exceptions import InputError
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.transform import LogTransform


@dataclass(frozen=True, kw_only=True, eq=False)
class IsotonicCalibrator(Calibrator):
    """For each class, the rising line through its ``knots`` and ``values``; then division by the sum.

    It can return exact zeros, so its log loss on new rows is often infinite.

    Parameters
    ----------
    classes, columns, scale, floor, floor_zeros_only, smoothing, prevalence, metadata, from_vector
        How the input is read, as for every ``Calibrator``.
    knots, values
        For each class, the rising probabilities at which the line bends, and its heights there.

    Examples
    --------
    >>> line = IsotonicCalibrator(knots=[[0, 1]] * 2, values=[[0.2, 0.8]] * 2, classes=["no", "yes"])
    >>> line.predict([1.0])
    array([0.8])
    """

    _kind = "isotonic"
    _takes_logs = False

    knots: Sequence[FloatArray]
    values: Sequence[FloatArray]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.knots) == len(self.values) == len(self.classes):
            raise InputError("knots and values must each hold one array for every class.")
        if self.floor is not None or self.smoothing:
            raise InputError("An isotonic map takes no logarithms, so it has no floor or smoothing.")
        for field in ("knots", "values"):
            pairs = zip(getattr(self, field), self.knots, strict=True)
            arrays = tuple(frozen_array(own, field, (max(len(knots), 1),)) for own, knots in pairs)
            if any((np.diff(array, prepend=0.0) < 0).any() for array in arrays):
                raise InputError(f"{field} must rise from 0 or more.")
            object.__setattr__(self, field, arrays)

    def _map(self, probs: FloatArray, /) -> FloatArray:
        # An exact scaling, so that the slope between two subnormal knots cannot overflow.
        lines = zip(probs.T, self.knots, self.values, strict=True)
        mapped = np.column_stack([np.interp(p * 2.0**200, x * 2.0**200, y) for p, x, y in lines])
        mapped[~mapped.any(axis=1)] = 1.0
        return np.asarray(mapped / mapped.sum(axis=1, keepdims=True))

    def _calibrate_sql(self, x: list[str], q: list[str]) -> list[sql.Step]:
        steps = sql.softmax(x, x) if self.scale == "logit" else []
        lines = dict(zip(sql.names("line", len(x)), map(_line_sql, x, self.knots, self.values), strict=True))
        shares = [
            f"CASE WHEN line_sum = 0 THEN {sql.number(1 / len(x))} ELSE {line} / line_sum END"
            for line in lines
        ]
        return [*steps, lines, {"line_sum": sql.add(lines)}, dict(zip(q, shares, strict=True))]


def _line_sql(x: str, knots: FloatArray, values: FloatArray) -> str:
    cases = [f"WHEN {x} <= {sql.number(knots[0])} THEN {sql.number(values[0])}"]
    for left, right, low, high in zip(knots, knots[1:], values, values[1:], strict=False):
        piece = sql.number(low)
        if high > low and right > left:
            share = f"({x} - {sql.number(left)}) / {sql.number(right - left)}"
            if left < sql.NEGLIGIBLE:
                share += f" + {sql.NEGLIGIBLE}"
            piece += f" + {sql.number(high - low)} * ({share})"
        cases.append(f"WHEN {x} <= {sql.number(right)} THEN {piece}")
    cases.append(f"WHEN {x} > {sql.number(knots[-1])} THEN {sql.number(values[-1])}")
    return "\n    ".join(["CASE", *cases, "END"])


@shared
def fit_isotonic(
    labels: Data,
    probs: Data,
    *,
    scale: Scale = "probability",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> IsotonicCalibrator:
    """The least-squares rising function of each class's probability.

    Returns
    -------
    IsotonicCalibrator
        The fitted map.

    References
    ----------
    Zadrozny and Elkan (2002), Transforming classifier scores into accurate multiclass probability estimates.

    Examples
    --------
    >>> fit_isotonic([0, 1, 0, 1], [0.125, 0.25, 0.5, 0.75]).predict([0.375, 0.625])
    array([0.5 , 0.75])
    """
    return isotonic_for(
        read_sample(
            labels,
            probs,
            classes,
            freq_weights,
            sampling_weights,
            prevalence,
            scale=scale,
            allow_censored=True,
        ),
        scale,
    )


def isotonic_for(sample: Sample, scale: str) -> IsotonicCalibrator:
    known = sample.weights > 0  # A censored case has no weight.
    knots, values = [], []
    for j, forecast in enumerate(as_forecast(sample, scale).probs.T):
        levels, fitted, _ = isotonic_fit(forecast[known], sample.labels[known] == j, sample.weights[known])
        steps = np.diff(fitted, prepend=-1.0, append=2.0) != 0
        corners = steps[:-1] | steps[1:]
        knots.append(levels[corners])
        values.append(np.maximum.accumulate(fitted[corners]))
    return IsotonicCalibrator(
        knots=knots,
        values=values,
        prevalence=class_mix(sample),
        **input_fields(sample.scores.schema, LogTransform(scale)),
    )
