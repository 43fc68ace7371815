"""Tables about one class at a time: an event's risks, its thresholds, and each class in turn."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, IntervalKind, Label, Prevalence
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.metrics.binary import OneClass, read_event, split_classes
from geostat.metrics.binned import BINS, error_if_calibrated, partitions
from geostat.metrics.decisions import Cut, read_thresholds
from geostat.metrics.measures import (
    AT_THRESHOLD,
    CALIBRATION,
    DISCRIMINATION,
    RISK,
    Measure,
    about_event,
    interval_frame,
    measure_all,
    measure_frame,
)
from geostat.metrics.scores import row_brier, row_log_loss


@shared
def risk_measures(
    labels: Data,
    probs: Data,
    event: Label | None = None,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """Discrimination and calibration of the risks of one event, with intervals.

    Parameters
    ----------
    floor
        For the intercept and the slope, as in ``class_calibration``.

    Returns
    -------
    DataFrame
        ``estimate``, ``low``, ``high`` and ``method`` for ``auroc``, ``average_precision``,
        ``observed_expected``, the ``intercept`` with the slope held at 1, the ``slope``, the one-class
        ``brier_score`` (0 to 1), ``scaled_brier`` (1 less its ratio to that of the event's rate), and the
        mean, median and 90th percentile of the distance from a loess curve: ``ici``, ``e50`` and ``e90``.

    References
    ----------
    Van Calster et al. (2019), Calibration: the Achilles heel of predictive analytics.

    Austin and Steyerberg (2019), The Integrated Calibration Index.

    Examples
    --------
    >>> table = risk_measures([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.7, 0.8])
    >>> table.loc[["auroc", "observed_expected"], "estimate"].round(3).tolist()
    [0.889, 1.2]
    """
    check_fraction("alpha", alpha)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    one = read_event(sample.with_intervals(intervals), event, floor)
    return about_event(measure_frame(measure_all(RISK, one, alpha), ["measure"]), one.name)


@shared
def threshold_measures(
    labels: Data,
    probs: Data,
    thresholds: float | Iterable[float],
    event: Label | None = None,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """Sensitivity, specificity, predictive values and net benefit, where a risk >= threshold is positive.

    Parameters
    ----------
    thresholds
        Risks between 0 and 1, fixed before the rows were seen. For one chosen from them, use ``fit_triage``.

    Returns
    -------
    DataFrame
        Indexed by threshold and measure: ``sensitivity``, ``specificity``, ``ppv``, ``npv``, ``net_benefit``
        (true positives less false ones times the threshold's odds, for each case) and
        ``standardized_net_benefit`` (for each event).

    References
    ----------
    Vickers and Elkin (2006), Decision curve analysis.

    Examples
    --------
    >>> table = threshold_measures([0, 0, 0, 1, 1], [0.1, 0.1, 0.3, 0.1, 0.6], [0.2])
    >>> table.loc[0.2, "estimate"][["sensitivity", "npv", "net_benefit"]].round(3).tolist()
    [0.5, 0.667, 0.15]
    """
    check_fraction("alpha", alpha)
    cuts = read_thresholds(thresholds)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    one = read_event(sample.with_intervals(intervals), event)
    lines = {
        (cut, key): found
        for cut in cuts
        for key, found in measure_all(AT_THRESHOLD, Cut.at(one, cut), alpha).items()
    }
    return about_event(measure_frame(lines, ["threshold", "measure"]), one.name)


@shared
def class_discrimination(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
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
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    return _by_class(DISCRIMINATION, sample.with_intervals(intervals), alpha)


@shared
def class_calibration(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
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
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    return _by_class(CALIBRATION, sample.with_intervals(intervals), alpha, floor)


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
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    c, weights = len(sample.classes), sample.weights
    counts, is_known = np.bincount(sample.labels, weights, c), weights > 0
    table = pd.DataFrame({"count": sample.class_counts}, index=pd.Index(sample.classes, name="class"))
    for name, losses in [("log_loss", row_log_loss(sample)), ("brier", row_brier(sample))]:
        totals = np.bincount(sample.labels, weights * np.where(is_known, losses, 0.0), c)
        table[f"{name}_given_true_class"] = totals / np.where(counts > 0, counts, np.nan)
    table["classwise_ece"] = [cells.error("l1") for cells in partitions(sample, "classwise", BINS, "width")]
    table["ece_if_calibrated"] = [error_if_calibrated(sample, j, BINS) for j in range(c)]
    return table


def _by_class(
    measures: Mapping[str, Measure[OneClass]], sample: Sample, alpha: float, floor: float | None = None
) -> pd.DataFrame:
    rows = {one.name: measure_all(measures, one, alpha) for one in split_classes(sample, floor)}
    table = interval_frame(rows).rename_axis("class")
    table.insert(0, "count", sample.class_counts)
    return table
