"""Temperature scaling, for any number of classes."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geostat import sql
from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence, Scale
from geostat.calibrators.base import Calibrator, class_mix, input_fields, warn_of_true_zeros
from geostat.estimation.baselines import TemperatureLoss
from geostat.exceptions import CalibrationWarning, EstimationError, InputError, SeparationError
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.transform import LogTransform, lower_limits, softmax
from geostat.tables import number


@dataclass(frozen=True, kw_only=True, eq=False)
class TemperatureCalibrator(Calibrator):
    """The map ``p -> softmax(inverse_temperature * log p)``.

    Parameters
    ----------
    classes, columns, scale, floor, floor_zeros_only, smoothing, prevalence, metadata, from_vector
        How the input is read, as for every ``Calibrator``.
    inverse_temperature
        Below 1 it softens the probabilities, and above 1 it sharpens them.

    Examples
    --------
    >>> TemperatureCalibrator(inverse_temperature=0.5, classes=["no", "yes"]).predict([0.9])
    array([0.75])
    """

    _kind = "temperature"

    inverse_temperature: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.inverse_temperature):
            raise InputError("inverse_temperature must be a finite number.")

    @property
    def temperature(self) -> float:
        """What the logits are divided by."""
        return 1 / self.inverse_temperature if self.inverse_temperature else math.inf

    def _map(self, logs: FloatArray) -> FloatArray:
        return softmax(self.inverse_temperature * logs)

    def _calibrate_sql(self, x: list[str], q: list[str]) -> list[sql.Step]:
        logs, scores = sql.names("log", len(x)), sql.names("score", len(x))
        scaled = [f"{sql.number(self.inverse_temperature)} * {log}" for log in logs]
        return [*self._logs_sql(x, logs), dict(zip(scores, scaled, strict=True)), *sql.softmax(scores, q)]

    def _describe(self, event: int | None = None) -> str:
        return f"{super()._describe()} Its temperature is {number(self.temperature)}."


@shared
def fit_temperature(
    labels: Data,
    probs: Data,
    *,
    scale: Scale = "probability",
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> TemperatureCalibrator:
    """The maximum-likelihood temperature. For its interval, use ``fit(structure="temperature")``.

    Returns
    -------
    TemperatureCalibrator
        The fitted map.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks.

    Examples
    --------
    >>> round(fit_temperature([0] * 90 + [1, 2] * 5, [[0.6, 0.2, 0.2]] * 100).temperature, 3)
    0.38
    """
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, scale=scale, allow_censored=True
    )
    calibrator = temperature_for(sample, scale, floor)
    warn_of_true_zeros(calibrator, sample)
    if calibrator.inverse_temperature < 0:
        message = "The temperature is negative: the scores run against the labels. Check the columns' order."
        warnings.warn(message, CalibrationWarning, stacklevel=2)
    return calibrator


def temperature_for(sample: Sample, scale: str, floor: float | None) -> TemperatureCalibrator:
    transform = LogTransform.for_data(scale, floor, len(sample.classes), lower_limits(sample.probs))
    logs = transform(sample.probs)
    margins = logs - np.take_along_axis(logs, sample.labels[:, None], axis=1)
    # A censored row has no weight, and its label means nothing.
    margins[sample.weights == 0] = 0.0
    if not margins.any():
        raise EstimationError("No temperature is identified: every row gives all classes the same score.")
    if margins.max() <= 0 or margins.min() >= 0:
        raise SeparationError(
            "No finite temperature is best, because of separation: every prediction is right, or every one "
            'is the worst. Use the model\'s fit(structure="temperature"), which has a penalty.'
        )
    spread = float(np.sqrt(np.mean(np.square(margins))))
    best, _ = TemperatureLoss([np.ascontiguousarray(margins.T)], [sample.weights], 0.0, spread).minimize()
    return TemperatureCalibrator(
        inverse_temperature=best,
        prevalence=class_mix(sample),
        **input_fields(sample.scores.schema, transform),
    )
