"""The log loss and the Brier score: by row, as means, as sums over blocks, and split into parts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import xlogy

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, Prevalence
from geostat.estimation.baselines import isotonic_fit
from geostat.exceptions import InputError
from geostat.inference.design import Numbers
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.inputs.vectors import read_vectors
from geostat.metrics.binned import BINS, bin_totals, chance_error, describe_kind, event, event_columns

ScoreName = Literal["log", "brier"]
SCORES = get_args(ScoreName)


@shared
def log_loss(
    labels: Data,
    probs: Data,
    *,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    floor: float | None = None,
) -> float:
    """The mean of ``-log p[true class]``.

    Parameters
    ----------
    floor
        Lower probabilities are raised to this. By default none is, and a zero on a true class gives infinity.

    Returns
    -------
    float
        The loss, in nats.

    Examples
    --------
    >>> round(log_loss(["low"], [[0.8, 0.1, 0.1]], classes=["low", "mid", "high"]), 4)
    0.2231
    """
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, allow_censored=True
    )
    return sample.mean(row_log_loss(sample, floor=floor))


@shared
def brier_score(
    labels: Data,
    probs: Data,
    *,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> float:
    """The mean of ``sum_j (p_j - y_j)^2``.

    Returns
    -------
    float
        From 0 to 2. For two classes it is twice the usual binary score.

    Examples
    --------
    >>> brier_score([1], [0.75])
    0.125
    """
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, allow_censored=True
    )
    return sample.mean(row_brier(sample))


@shared
def row_scores(
    labels: Data,
    probs: Data,
    *,
    score: ScoreName = "log",
    classes: Iterable[Any] | None = None,
    floor: float | None = None,
) -> FloatArray | pd.Series:
    """Each row's loss.

    Parameters
    ----------
    score
        The loss of ``log_loss`` or of ``brier_score``.
    floor
        As in ``log_loss``. The Brier score takes none.

    Returns
    -------
    ndarray or Series
        A Series if ``probs`` is pandas.

    Examples
    --------
    >>> row_scores([1, 0], [0.75, 0.5], score="brier")
    array([0.125, 0.5  ])
    """
    check_choice("score", score, SCORES)
    if score == "brier" and floor is not None:
        raise InputError("floor applies only to the log loss. Leave it out for the Brier score.")
    sample = read_sample(labels, probs, classes=classes)
    values = row_log_loss(sample, floor=floor) if score == "log" else row_brier(sample)
    return sample.scores.wrap_rows(values, score)


@shared
def expected_score(truth: Data, probs: Data, *, score: ScoreName = "log") -> FloatArray | pd.Series:
    """Each row's expected loss ``sum_j truth_j S(probs, j)``, where ``0 * inf`` is 0.

    Parameters
    ----------
    truth
        The distribution that each row's label follows, with the classes of ``probs``.
    score
        The loss S, as in ``row_scores``.

    Returns
    -------
    ndarray or Series
        A Series if ``probs`` is pandas.

    Examples
    --------
    >>> expected_score([[0.5, 0.5]], [[1.0, 0.0]], score="brier")
    array([1.])
    """
    check_choice("score", score, SCORES)
    forecast = read_scores(probs)
    actual = read_scores(truth, classes=forecast.schema)
    order = read_vectors(
        {"true distributions": actual.wrap_rows(np.arange(len(actual.values)), None)}, forecast
    )
    p, q = actual.values[order["true distributions"]], forecast.values
    values = -xlogy(p, q).sum(axis=1) if score == "log" else ((p - q) ** 2 + p * (1 - p)).sum(axis=1)
    return forecast.wrap_rows(values + 0.0, score)


def row_log_loss(sample: Sample, labels: IntArray | None = None, floor: float | None = None) -> FloatArray:
    """Each row's loss, had these been its labels."""
    true = sample.probability_of(sample.labels if labels is None else labels)
    if floor is not None:
        check_fraction("floor", floor)
        true = np.maximum(true, floor)
    with np.errstate(divide="ignore"):
        return np.asarray(0.0 - np.log(true))


def row_brier(sample: Sample, labels: IntArray | None = None) -> FloatArray:
    true = sample.probability_of(sample.labels if labels is None else labels)
    others = np.einsum("ij,ij->i", sample.probs, sample.probs) - true**2
    return np.asarray(np.maximum(others, 0.0) + (1 - true) ** 2)


@shared
def score_decomposition(
    labels: Data,
    probs: Data,
    *,
    score: ScoreName = "brier",
    kind: Literal["classwise", "top"] = "classwise",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> pd.DataFrame:
    """Split a score as ``miscalibration - discrimination + uncertainty``.

    Miscalibration is what isotonic recalibration gains on these rows, so it is above 0 even for a calibrated
    model. Discrimination is what the recalibrated forecast gains over the base rate, whose score is the
    uncertainty.

    Parameters
    ----------
    score
        The Brier lines add up to ``brier_score``; the binary log losses do not add up to ``log_loss``.
    kind
        A line for each class against the rest, or one for the confidence as a forecast of being right.

    Returns
    -------
    DataFrame
        The columns are ``score`` and its three parts.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021), Stable reliability diagrams for probabilistic classifiers.

    Examples
    --------
    >>> score_decomposition([0, 1], [0.25, 0.75]).loc[1].to_dict()
    {'score': 0.0625, 'miscalibration': 0.0625, 'discrimination': 0.25, 'uncertainty': 0.25}
    """
    check_choice("score", score, SCORES)
    check_choice("kind", kind, ("classwise", "top"))
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, allow_censored=True
    )
    lines, is_known = {}, sample.weights > 0
    weights = sample.weights[is_known]
    for column in event_columns(sample, kind):
        forecast, outcome = event(sample, column)
        forecast, outcome = forecast[is_known], outcome[is_known]
        _, fitted, place = isotonic_fit(forecast, outcome, weights)
        base_rate = np.full(len(forecast), np.average(outcome, weights=weights))
        given, best, base = (
            float(np.average(_binary_loss(p, outcome, score), weights=weights))
            for p in (forecast, fitted[place], base_rate)
        )
        name = "top" if column is None else sample.classes[column]
        lines[name] = (given, max(given - best, 0.0), max(base - best, 0.0), base)
    columns = ["score", "miscalibration", "discrimination", "uncertainty"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns)


def _binary_loss(forecast: FloatArray, outcome: BoolArray, score: str) -> FloatArray:
    if score == "brier":
        return np.asarray((forecast - outcome) ** 2)
    with np.errstate(divide="ignore"):
        return np.asarray(-np.log(np.where(outcome, forecast, np.maximum(1 - forecast, 0.0))))


@dataclass(frozen=True)
class ScoreTotals:
    """Summed losses, and for each bin its weight, its summed forecast and how often that came true.

    Blocks of rows can be scored apart and added.
    """

    summed_log_loss: float
    summed_brier: float
    size: FloatArray
    confidence: FloatArray
    correct: FloatArray
    design_effect: Numbers | None = None  # Of each bin. Lost on adding, since a group may span blocks.
    right_answers: float | None = None  # None in a result that was pickled when all bins were top-label.
    kind: str = "top-label"

    def __add__(self, other: "ScoreTotals") -> "ScoreTotals":
        return ScoreTotals(
            self.summed_log_loss + other.summed_log_loss,
            self.summed_brier + other.summed_brier,
            self.size + other.size,
            self.confidence + other.confidence,
            self.correct + other.correct,
            right_answers=self.accuracy * self.nobs + other.accuracy * other.nobs,
            kind=self.kind,
        )

    @property
    def nobs(self) -> float:
        return float(self.size.sum())

    @property
    def log_loss(self) -> float:
        return self.summed_log_loss / self.nobs

    @property
    def brier_score(self) -> float:
        return self.summed_brier / self.nobs

    @property
    def accuracy(self) -> float:
        right = self.correct.sum() if self.right_answers is None else self.right_answers
        return float(right) / self.nobs

    @property
    def ece(self) -> float:
        return float(np.abs(self.correct - self.confidence).sum()) / self.nobs

    @property
    def ece_if_calibrated(self) -> float:
        return chance_error(self.size, self.confidence, self.design_effect)


def score_totals(sample: Sample, bins: int = BINS) -> ScoreTotals:
    log_loss, brier = (sample.mean(loss(sample)) * sample.nobs for loss in (row_log_loss, row_brier))
    (column,) = event_columns(sample, None)
    right, kind = float(sample.weights @ sample.correct), describe_kind(sample.classes, column)
    return ScoreTotals(log_loss, brier, *bin_totals(sample, column, bins), right, kind)
