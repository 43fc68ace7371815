"""What every fitted map has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, Label, Prevalence, Scale
from geostat.exceptions import InputError, warn
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema, as_label, check_unique, list_names
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import Scores, read_scores
from geostat.inputs.transform import LogTransform, softmax
from geostat.inputs.zeros import true_zeros_caution

_BLOCK_CELLS = 65_536


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibrator(ABC):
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
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    from_vector: bool = field(default=False, compare=False, repr=False)
    _takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for key in ("classes", "columns"):
            if key == "classes" or self.columns is not None:
                names = tuple(map(as_label, getattr(self, key)))
                check_unique(names)
                is_single = (key, len(names), len(self.classes)) == ("columns", 1, 2)
                if not is_single and (len(names) < 2 or len(names) != len(self.classes)):
                    raise InputError(f"{key} must name each of two or more classes.")
                object.__setattr__(self, key, names)
        transform_of(self)

    @cached_property
    def _transform(self) -> LogTransform:
        return LogTransform(self.scale, self.floor, self.floor_zeros_only, self.smoothing)

    def predict(self, probs: Data) -> FloatArray | pd.DataFrame | pd.Series:
        """Calibrated probabilities, in the shape of ``probs``. Named columns are matched by name.

        Parameters
        ----------
        probs
            The classifier's outputs, on the map's ``scale``.

        Returns
        -------
        ndarray, DataFrame or Series
            A pandas object, with its index, for a pandas object; otherwise an array.
        """
        scores = read_scores(probs, classes=schema_of(self), scale=self.scale)
        return scores.wrap(calibrate(self, scores))

    @abstractmethod
    def _map(self, logs: FloatArray, /) -> FloatArray:
        """Calibrate finite log-probabilities or logits; or without ``_takes_logs``, probabilities."""

    def _freeze(self, name: str, shape: tuple[int, ...]) -> None:
        object.__setattr__(self, name, frozen_array(getattr(self, name), name, shape))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fields_of(self) == fields_of(other)

    def __hash__(self) -> int:
        return hash((type(self), tuple(self.classes)))


def frozen_array(values: Any, name: str, shape: tuple[int, ...]) -> FloatArray:
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers in the shape {shape}.")
    array.flags.writeable = False
    return array


def fields_of(record: Any) -> dict[str, Any]:
    """The fields that a dataclass is compared by, with arrays and tuples as lists."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return [plain(item) for item in value] if isinstance(value, tuple) else value

    return {each.name: plain(getattr(record, each.name)) for each in fields(record) if each.compare}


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


def schema_of(fitted: Any) -> Schema:
    """The columns that a calibrator or a zone expects."""
    from_vector = getattr(getattr(fitted, "calibrator", fitted), "from_vector", False)
    return Schema(tuple(fitted.classes), tuple(fitted.columns) if fitted.columns else None, from_vector)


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


def calibrate(calibrator: Calibrator, scores: Scores) -> FloatArray:
    """``predict``, for scores that are already checked."""
    if scores.values.size > _BLOCK_CELLS and len(calibrator.classes) <= 128:
        return _calibrate_in_blocks(calibrator, scores)
    if calibrator._takes_logs:
        return calibrator._map(finite_logs(calibrator, scores))
    return calibrator._map(softmax(scores.values) if calibrator.scale == "logit" else scores.values)


def _calibrate_in_blocks(calibrator: Calibrator, scores: Scores) -> FloatArray:
    """The same numbers, with the steps between held in the cache and not in five arrays of the whole."""
    calibrated, step = np.empty(scores.values.shape), _BLOCK_CELLS // scores.values.shape[1]
    for start in range(0, len(calibrated), step):
        rows = slice(start, start + step)
        index = None if scores.index is None else scores.index[rows]
        part = Scores(scores.values[rows], scores.schema, index, False, (scores.first_row or 0) + start)
        calibrated[rows] = calibrate(calibrator, part)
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
) -> Sample:
    """Labelled rows in the columns, and on the scale, of a calibrator or a rule, if there is one."""
    if fitted is not None and classes is not None and tuple(map(as_label, classes)) != tuple(fitted.classes):
        raise InputError(
            f"classes= differs from the fitted classes, {list_names(fitted.classes)}. Leave classes= out."
        )
    names, scale = (classes, "probability") if fitted is None else (schema_of(fitted), fitted.scale)
    return read_sample(labels, probs, names, freq_weights, sampling_weights, prevalence, groups, scale=scale)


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
        return sample.with_probs(calibrate(calibrator, sample.scores))
    return sample.with_probs(softmax(sample.probs)) if scale == "logit" else sample


def warn_of_true_zeros(calibrator: Calibrator, sample: Sample) -> None:
    """If the floor makes this map worse than none, on the rows that it was fitted on."""
    if calibrator.floor is not None and not sample.probs.all():
        true = as_forecast(sample, calibrator.scale, calibrator).probability_of(sample.labels)
        loss = sample.mean(-np.log(np.maximum(true, 1e-300)))
        if caution := true_zeros_caution(sample, transform_of(calibrator), loss):
            warn(caution)
