"""Discrimination and calibration, class by class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, Prevalence
from geostat.inference.interval import Interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.metrics.binned import gaps
from geostat.metrics.binning import partitions
from geostat.metrics.measures import interval_frame
from geostat.metrics.one_class import CALIBRATION, DISCRIMINATION, measure_classes
from geostat.metrics.scores import row_brier, row_log_loss
from geostat.metrics.totals import error_if_calibrated


@shared
def class_discrimination(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """Each class's ``precision``, ``recall``, ``f1`` and one-against-rest ``auroc``.

    Returns
    -------
    DataFrame
        A line for each class, with its ``count``. Each measure has ``_low`` and ``_high`` limits, whose
        methods are in ``attrs["method"]``. What is undefined, such as an absent class's recall, is NaN.

    Examples
    --------
    >>> table = class_discrimination([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.8])
    >>> table.loc[1, ["precision", "recall", "f1", "auroc"]].round(3).tolist()
    [0.667, 1.0, 0.8, 1.0]
    """
    check_fraction("alpha", alpha)
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    return _by_class(sample, measure_classes(DISCRIMINATION, sample, alpha))


@shared
def class_calibration(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """Each class's calibration ``intercept``, ``slope`` and ``observed_expected`` ratio.

    The slope is from a logistic regression of the outcome on ``logit(p)``. The intercept is from one with the
    slope held at 1 (calibration in the large). A calibrated class has 0, 1 and 1.

    Parameters
    ----------
    floor
        The regressions raise lower probabilities to this, since a zero has no logit. By default zeros get
        half the smallest positive value, or less if classes at 0 occur far less often than that.

    Returns
    -------
    DataFrame
        Laid out as that of ``class_discrimination``. The limits of the slope and the intercept are those of a
        two-class ``fit``.

    Examples
    --------
    >>> table = class_calibration([1, 0, 0, 0, 1, 1, 1, 0], [0.1] * 4 + [0.9] * 4)
    >>> table.loc[1, ["slope", "observed_expected"]].round(3).tolist()
    [0.5, 1.0]
    """
    check_fraction("alpha", alpha)
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    return _by_class(sample, measure_classes(CALIBRATION, sample, alpha, floor))


@shared
def class_breakdown(
    labels: Data,
    probs: Data,
    *,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """The paper's Table 3: the losses among the rows of each true class, and each class's ECE.

    The losses are conditional on the true class, so they are not proper scores: a forecast improves them just
    by favouring that class.

    Returns
    -------
    DataFrame
        Each class's ``count``, ``log_loss_given_true_class`` and ``brier_given_true_class``; its
        ``classwise_ece``, over all rows in 15 bins of its probability; and ``ece_if_calibrated``, which a
        perfect model would average. Only that depends on ``groups``.

    Examples
    --------
    >>> class_breakdown([0, 1], [0.5, 0.75])["brier_given_true_class"].tolist()
    [0.5, 0.125]
    """
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    c, weights = len(sample.classes), sample.weights
    counts = np.bincount(sample.labels, weights, c)
    table = pd.DataFrame({"count": sample.class_counts}, index=pd.Index(sample.classes, name="class"))
    for name, losses in [("log_loss", row_log_loss(sample)), ("brier", row_brier(sample))]:
        totals = np.bincount(sample.labels, weights * losses, c)
        table[f"{name}_given_true_class"] = totals / np.where(counts > 0, counts, np.nan)
    table["classwise_ece"] = [
        cells.size @ gaps(cells.means(cells.outcome), cells.means(cells.forecast), "l1") / sample.nobs
        for cells in partitions(sample, "classwise", 15, "width")
    ]
    table["ece_if_calibrated"] = [error_if_calibrated(sample, j, 15) for j in range(c)]
    return table


def _by_class(sample: Sample, rows: list[dict[str, Interval]]) -> pd.DataFrame:
    table = interval_frame(dict(zip(sample.classes, rows, strict=True))).rename_axis("class")
    table.insert(0, "count", sample.class_counts)
    return table
