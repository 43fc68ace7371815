"""The trade between automation and error, over every threshold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Prevalence
from geostat.inputs.sample import Sample, read_sample
from geostat.simplex import reliability_score, reliability_to_confidence


@shared
def risk_coverage_curve(
    labels: Data,
    probs: Data,
    *,
    sensitivity: float = 1.0,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> pd.DataFrame:
    """What each distinct reliability score would do as a threshold, from strict to lenient.

    Ties stay together. A point picked from this curve has no guarantee.

    Returns
    -------
    DataFrame
        The ``threshold``, the same as a ``confidence``, the ``automated`` share, the ``automated_error``, and
        the ``error_capture``: the share of all errors that is deferred.

    Examples
    --------
    >>> curve = risk_coverage_curve([1, 1, 0, 1], [0.9, 0.8, 0.7, 0.7])
    >>> curve[["confidence", "automated", "automated_error"]].round(3).to_numpy().tolist()
    [[0.9, 0.25, 0.0], [0.8, 0.5, 0.0], [0.7, 1.0, 0.25]]
    """
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, allow_censored=True
    )
    return curve_of(sample, reliability_score(sample.probs, sensitivity=sensitivity), sensitivity)


def curve_of(sample: Sample, scores: FloatArray, sensitivity: float) -> pd.DataFrame:
    known = sample.weights > 0  # A case that was censored is not.
    levels, automated, errors = running_counts(scores[known], ~sample.correct[known], sample.weights[known])
    return pd.DataFrame(
        {
            "threshold": levels,
            "confidence": reliability_to_confidence(levels, sensitivity=sensitivity),
            "automated": automated / sample.nobs,
            "automated_error": errors / automated,
            "error_capture": 1 - errors / (errors[-1] or np.nan),
        }
    )


def running_counts(
    scores: FloatArray, wrong: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The distinct scores in falling order, with the cases and the errors at or above each."""
    levels, level = np.unique(-scores, return_inverse=True)
    cases, errors = (np.cumsum(np.bincount(level, w), dtype=np.float64) for w in (weights, weights * wrong))
    return -levels, cases, errors
