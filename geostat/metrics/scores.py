"""Proper scores: the log loss and the Brier score."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import xlogy

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntArray, Prevalence
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.inputs.vectors import read_vectors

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
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence)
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
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence)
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
