"""Platt scaling of each class against the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geostat import sql
from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence, Scale
from geostat.calibrators.base import Calibrator, class_mix, input_fields, warn_of_true_zeros
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.transform import LogTransform, lower_limits, one_against_rest, softmax


@dataclass(frozen=True, kw_only=True, eq=False)
class PlattCalibrator(Calibrator):
    """``sigmoid(slope_j logit(p_j) + intercept_j)`` for each class j, divided by their sum.

    Parameters
    ----------
    classes, columns, scale, floor, floor_zeros_only, smoothing, prevalence, metadata, from_vector
        How the input is read, as for every ``Calibrator``.
    slope, intercept
        One for each class.

    Examples
    --------
    >>> PlattCalibrator(slope=[0.5, 0.5], intercept=[0, 0], classes=["no", "yes"]).predict([0.9])
    array([0.75])
    """

    _kind = "platt"

    slope: FloatArray
    intercept: FloatArray

    def __post_init__(self) -> None:
        super().__post_init__()
        self._freeze("slope", (len(self.classes),))
        self._freeze("intercept", (len(self.classes),))

    def _map(self, logs: FloatArray) -> FloatArray:
        return softmax(-np.logaddexp(0.0, -self.slope * one_against_rest(logs) - self.intercept))

    def _calibrate_sql(self, x: list[str], q: list[str]) -> list[sql.Step]:
        logs, scores = sql.names("log", len(x)), sql.names("score", len(x))
        tops, mapped, log_risks = {}, {}, {}
        for j, log in enumerate(logs):
            others = [each for each in logs if each != log]
            rest = others[0]
            if len(others) > 1:
                tops[f"top{j}"] = sql.greatest(others)
                rest = f"top{j} - LN({sql.add(sql.exp_below(each, f'top{j}') for each in others)})"
            u = f"u{j}"
            mapped[u] = f"{sql.number(self.slope[j])} * ({log} - {rest}) + {sql.number(self.intercept[j])}"
            log_risks[scores[j]] = (
                f"CASE WHEN {u} < -40 THEN {u} WHEN {u} > 40 THEN 0 ELSE -LN(1 + EXP(-{u})) END"
            )
        return [*self._logs_sql(x, logs), tops, mapped, log_risks, *sql.softmax(scores, q)]


@shared
def fit_platt(
    labels: Data,
    probs: Data,
    *,
    scale: Scale = "probability",
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> PlattCalibrator:
    """A logistic regression for each class on its log-odds, with Platt's targets, which keep it finite.

    The targets are ``(N+ + 1) / (N+ + 2)`` for the class's N+ rows, and ``1 / (N- + 2)`` for the others.

    Returns
    -------
    PlattCalibrator
        The fitted map.

    References
    ----------
    Platt (1999), Probabilistic outputs for support vector machines and comparisons to regularized
    likelihood methods.

    Examples
    --------
    >>> fit_platt([0, 0, 1, 1], [0.1, 0.1, 0.9, 0.9]).predict([0.9]).round(4)
    array([0.75])
    """
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, scale=scale, allow_censored=True
    )
    calibrator = platt_for(sample, scale, floor)
    warn_of_true_zeros(calibrator, sample)
    return calibrator


def platt_for(sample: Sample, scale: str, floor: float | None) -> PlattCalibrator:
    # Imported here because applying a saved map needs no solver.
    from geostat.estimation.estimator import Specification, estimate
    from geostat.estimation.parameters import Layout
    from geostat.estimation.rows import MemoryRows

    n, c = sample.probs.shape
    transform = LogTransform.for_data(scale, floor, c, lower_limits(sample.probs))
    log_odds = one_against_rest(transform(sample.probs))
    # The slight penalty only picks one slope when a class's log-odds are constant.
    spec = Specification(1e-8, 0.0)
    fits = np.empty((c, 2))
    for j in range(c):
        event = sample.labels == j
        # With sampling weights, the case that the targets add to each side has the least weight.
        total, light = float(sample.weights @ event), float(sample.design.at_entry.case_weights.min())
        target = np.where(event, 1 - light / (total + 2 * light), light / (sample.nobs - total + 2 * light))
        # A soft target is each row twice: once as an event, and once not.
        x = np.tile([log_odds[:, j], np.ones(n)], 2)
        weights = np.tile(sample.weights, 2) * np.append(target, 1 - target)
        rows = MemoryRows(Layout(2), x, np.repeat([0, 1], n), weights)
        fits[j] = estimate(rows, rows.profile(), spec, None).theta
    return PlattCalibrator(
        slope=fits[:, 0],
        intercept=fits[:, 1],
        prevalence=class_mix(sample),
        **input_fields(sample.scores.schema, transform),
    )
