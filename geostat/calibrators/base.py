"""What every fitted map has in common."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from geostat import sql
from geostat._types import Data, FloatArray, Label, Prevalence, Scale
from geostat.deployable import Deployable, fields_of
from geostat.exceptions import InputError, warn
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema, as_label, check_unique, list_names
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import Scores
from geostat.inputs.transform import LogTransform, softmax, true_zeros_caution
from geostat.tables import Table

_BLOCK_CELLS = 65_536
_TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibrator(Deployable):
    """An immutable map from a classifier's outputs to calibrated probabilities.

    Attributes
    ----------
    classes
        The classes, in the order of the columns.
    columns
        The names that the input columns had, if they were not the classes. One name for two classes is that
        of a single column, which held the second.
    scale
        What the input is: ``"probability"``, ``"logit"``, ``"percent"`` or ``"unnormalized"``.
    floor, floor_zeros_only
        Probabilities below ``floor`` are raised to it. With ``floor_zeros_only``, only zeros are.
    smoothing
        Added to every probability before its logarithm is taken.
    prevalence
        Each class's share of the population that it is calibrated for, in the order of ``classes``, or None
        if that is not known. It plays no part in predictions or equality.
    metadata
        What ``gs.save`` was given to keep with it. It plays no part in predictions or equality.
    from_vector
        Whether it was fitted on one unnamed column, so that two values cannot be meant as one case. It only
        spares a warning, and is not saved.
    """

    classes: Sequence[Label]
    columns: Sequence[Label] | None = None
    scale: Scale = "probability"
    floor: float | None = None
    floor_zeros_only: bool = False
    smoothing: float = 0.0
    prevalence: Sequence[float] | None = field(default=None, compare=False, repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    from_vector: bool = field(default=False, compare=False, repr=False, metadata={"saved": False})
    _takes_logs: ClassVar[bool] = True
    _method: ClassVar[str | None] = None  # Its name in a report's list of methods.

    def __post_init__(self) -> None:
        classes = _distinct_names(self.classes)
        if len(classes) < 2:
            raise InputError("classes must name each of two or more classes.")
        object.__setattr__(self, "classes", classes)
        if self.columns is not None:
            columns = _distinct_names(self.columns)
            if len(columns) != len(classes) and (len(columns), len(classes)) != (1, 2):
                raise InputError("columns must name each of two or more classes.")
            object.__setattr__(self, "columns", columns)
        if self.prevalence is not None:
            shares = frozen_array(self.prevalence, "prevalence", (len(classes),))
            if shares.min() < 0 or abs(shares.sum() - 1) > 1e-6:
                raise InputError("prevalence must hold a share for each class, and they must sum to 1.")
            object.__setattr__(self, "prevalence", tuple(shares.tolist()))
        transform_of(self)

    @cached_property
    def _schema(self) -> Schema:
        return Schema(tuple(self.classes), tuple(self.columns) if self.columns else None, self.from_vector)

    @cached_property
    def _transform(self) -> LogTransform:
        return LogTransform(self.scale, self.floor, self.floor_zeros_only, self.smoothing)

    def predict(self, probs: Data, *, covariates: Data = None) -> FloatArray | pd.DataFrame | pd.Series:
        """Calibrated probabilities, in the shape of ``probs``. Named columns are matched by name.

        Parameters
        ----------
        probs
            The classifier's outputs, on the map's ``scale``.
        covariates
            A frame with the other columns that the map was fitted with, if any. They are matched by name.

        Returns
        -------
        ndarray, DataFrame or Series
            A pandas object, with its index, for a pandas object; otherwise an array.
        """
        scores = self._read_scores(probs, covariates)
        return scores.wrap(self._calibrate(scores))

    def _calibrate(self, scores: Scores) -> FloatArray:
        if scores.values.size > _BLOCK_CELLS and len(self.classes) <= 128:
            return _calibrate_in_blocks(self, scores)
        if self._takes_logs:
            return self._map(finite_logs(self, scores))
        return self._map(softmax(scores.values) if self.scale == "logit" else scores.values)

    @abstractmethod
    def _map(self, logs: FloatArray, /) -> FloatArray:
        """Calibrate finite log-probabilities or logits; or without ``_takes_logs``, probabilities."""

    def _logs_sql(self, x: list[str], logs: list[str]) -> list[sql.Step]:
        """``finite_logs`` as SQL."""
        if self.scale == "logit" and not self.smoothing:
            return [dict(zip(logs, x, strict=True))]
        steps = sql.softmax(x, x) if self.scale == "logit" else []
        floor = sql.number(self.floor or 0.0)
        if self.floor is None:
            raised = [f"NULLIF({v}, 0)" if not self.smoothing else v for v in x]
        elif not self.floor_zeros_only:
            raised = [f"CASE WHEN {v} < {floor} THEN {floor} ELSE {v} END" for v in x]
        else:
            for_zero = floor  # Of two classes, the other is then 1.
            if len(x) > 2:
                positive, for_zero = {f"{v}_or_1": f"COALESCE(NULLIF({v}, 0), 1)" for v in x}, "for_zero"
                limits = f"WHEN smallest > 2 * {floor} THEN {floor} WHEN smallest < {2 * _TINY} THEN {_TINY}"
                steps += [
                    positive,
                    {"smallest": sql.least(list(positive))},
                    {for_zero: f"CASE {limits} ELSE smallest / 2 END"},
                ]
            raised = [f"CASE WHEN {v} = 0 THEN {for_zero} ELSE {v} END" for v in x]
        smoothing = f" + {sql.number(self.smoothing)}" if self.smoothing else ""
        return [*steps, {log: f"LN({v}{smoothing})" for log, v in zip(logs, raised, strict=True)}]

    def _describe(self, event: int | None = None) -> str:
        return f"A saved {type(self).__name__} was applied; calibrator.json holds it."

    def _formula(self, event: int | None = None) -> str | None:
        """The formula that ``_describe`` explains, if any."""
        return None

    def _coefficients(self) -> Table | None:
        """The numbers in that formula."""
        return None

    def _figures(self) -> dict[str, Any]:
        """The same, for report.json."""
        return {}

    def _freeze(self, name: str, shape: tuple[int, ...]) -> None:
        object.__setattr__(self, name, frozen_array(getattr(self, name), name, shape))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fields_of(self) == fields_of(other)

    def __hash__(self) -> int:
        return hash((type(self), tuple(self.classes)))


def _distinct_names(given: Iterable[Any]) -> tuple[Label, ...]:
    names = tuple(map(as_label, given))
    check_unique(names)
    return names


def frozen_array(values: Any, name: str, shape: tuple[int, ...]) -> FloatArray:
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers in the shape {shape}.")
    array.flags.writeable = False
    return array


def input_fields(schema: Schema, transform: LogTransform) -> dict[str, Any]:
    """The arguments that tell a calibrator how to read its input."""
    return {
        "classes": schema.classes,
        "columns": schema.columns,
        "from_vector": schema.from_vector,
        "scale": transform.input_scale,
        "floor": transform.floor,
        "floor_zeros_only": transform.zeros_only,
        "smoothing": transform.smoothing,
    }


def class_mix(sample: Sample) -> list[float]:
    """Each class's share of the population that these rows stand for."""
    totals = np.bincount(sample.labels, sample.weights, len(sample.classes))
    return [float(total) for total in totals / totals.sum()]


def transform_of(calibrator: Calibrator) -> LogTransform:
    return calibrator._transform


def finite_logs(calibrator: Calibrator, scores: Scores) -> FloatArray:
    # For one row, a Python list is the quickest way to see that the floor has nothing to do.
    is_plain_row = len(scores.values) == 1 and calibrator.scale == "probability" and not calibrator.smoothing
    if is_plain_row and min(scores.values.tolist()[0]) > (calibrator.floor or 0.0):
        return np.log(scores.values)
    is_unguarded = calibrator.scale != "logit" and not calibrator.floor and not calibrator.smoothing
    if is_unguarded and not scores.values.all():
        row = scores.name_row(int(np.argmin(scores.values.all(axis=1))))
        raise InputError(f"{row} holds a zero, which has no log-ratio. Give the calibrator a floor.")
    return transform_of(calibrator)(scores.values)


def _calibrate_in_blocks(calibrator: Calibrator, scores: Scores) -> FloatArray:
    """The same numbers, with the steps between held in the cache and not in five arrays of the whole."""
    calibrated, step = np.empty(scores.values.shape), _BLOCK_CELLS // scores.values.shape[1]
    for start in range(0, len(calibrated), step):
        rows = slice(start, start + step)
        calibrated[rows] = calibrator._calibrate(scores.take(rows))
    return calibrated


def as_calibrator(fitted: Any) -> Calibrator | None:
    """The map of a calibrator or of fitted results, or None for None."""
    if fitted is None or isinstance(fitted, Calibrator):
        return fitted
    calibrator = getattr(fitted, "calibrator", None)
    if not isinstance(calibrator, Calibrator):
        raise InputError(
            f"calibrator must be a geostat calibrator or fitted results, not a {type(fitted).__name__}."
        )
    return calibrator


def read_with(
    fitted: Any,
    labels: Data,
    probs: Data,
    classes: Iterable[Any] | None,
    freq_weights: Data,
    sampling_weights: Data,
    prevalence: Prevalence | None,
    groups: Data,
    covariates: Data = None,
    by: str | None = None,
    *,
    allow_censored: bool = False,
) -> Sample:
    """Labelled rows in the columns, and on the scale, of a calibrator or a rule, if there is one.

    Of the ``covariates``, those that it needs are read, and the column ``by``.
    """
    if fitted is not None and classes is not None and tuple(map(as_label, classes)) != tuple(fitted.classes):
        raise InputError(
            f"classes= differs from the fitted classes, {list_names(fitted.classes)}. Leave classes= out."
        )
    names, scale = (classes, "probability") if fitted is None else (fitted._schema, fitted.scale)
    design = freq_weights, sampling_weights, prevalence, groups
    needs = [] if fitted is None else list(fitted._needs)
    if by is not None and by not in needs:
        needs.append(by)
    return read_sample(
        labels,
        probs,
        names,
        *design,
        scale=scale,
        covariates=covariates,
        needs=needs,
        allow_censored=allow_censored,
    )


def rows_fitted_on(fitted: Any) -> Sample | None:
    """The rows behind fitted results, from their model's attributes. A bare calibrator holds none."""
    model = getattr(getattr(fitted, "results", fitted), "model", None)
    if model is None or not len(model.endog):
        return None
    scores = Scores(model.exog, Schema(model.classes), None, False)
    return Sample(scores, SamplingDesign(model.endog, model.freq_weights))


def as_forecast(sample: Sample, scale: str, calibrator: Calibrator | None = None) -> Sample:
    """The sample with probabilities in place of its scores: the calibrator's, or its own."""
    if calibrator is not None:
        return sample.with_probs(calibrator._calibrate(sample.scores))
    return sample.with_probs(softmax(sample.probs)) if scale == "logit" else sample


def warn_of_true_zeros(calibrator: Calibrator, sample: Sample) -> None:
    """If the floor makes this map worse than none, on the rows that it was fitted on."""
    if calibrator.floor is not None and not sample.probs.all():
        true = as_forecast(sample, calibrator.scale, calibrator).probability_of(sample.labels)
        loss = sample.mean(-np.log(np.maximum(true, 1e-300)))
        if caution := true_zeros_caution(sample, transform_of(calibrator), loss):
            warn(caution)
