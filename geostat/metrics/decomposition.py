"""The isotonic (CORP) split of a score."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Prevalence
from geostat.estimation.isotonic import isotonic_fit
from geostat.inputs.options import check_choice
from geostat.inputs.sample import read_sample
from geostat.metrics.binning import event, event_columns
from geostat.metrics.scores import SCORES, ScoreName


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
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence)
    lines = {}
    for column in event_columns(sample, kind):
        forecast, outcome = event(sample, column)
        _, fitted, place = isotonic_fit(forecast, outcome, sample.weights)
        base_rate = np.full(len(forecast), sample.mean(outcome))
        given, best, base = (
            sample.mean(_binary_loss(p, outcome, score)) for p in (forecast, fitted[place], base_rate)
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
