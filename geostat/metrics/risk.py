"""The measures of a risk model: one event against the rest."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Label, Prevalence
from geostat.inference.design import sum_by
from geostat.inference.interval import (
    Interval,
    clipped,
    distance_difference,
    without_limits,
)
from geostat.inference.means import Spread, pseudo_observation
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import read_sample
from geostat.metrics.loess import DISTANCES
from geostat.metrics.measures import Measure, by_key, measure_all, measure_frame
from geostat.metrics.one_class import CALIBRATION, DISCRIMINATION, OneClass, read_event


@shared
def risk_measures(
    labels: Data,
    probs: Data,
    event: Label | None = None,
    *,
    alpha: float = 0.05,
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
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    return measure_frame(measure_all(RISK, read_event(sample, event, floor), alpha), ["measure"])


def _average_precision(one: OneClass, alpha: float) -> Interval:
    """The mean precision at the events' own risks, by its influence values, on the log-odds."""
    design, event = one.sample.design, one.event
    level = np.unique(-one.risk, return_inverse=True)[1]
    events = sum_by(level, design.weights * event)
    hits, called, total = np.cumsum(events), np.cumsum(sum_by(level, design.weights)), float(events.sum())
    precision = hits / called
    area = min(float(events @ precision) / total, 1.0)
    below, precision_below = (np.cumsum((events * v / called)[::-1])[::-1][level] for v in (1.0, precision))
    influence = (event * (precision[level] - area + below) - precision_below) / total
    # The pseudo-observation is one more case, ranked first.
    if_event, if_not = (float(weights.max()) for weights in one.outcome_weights)
    fall = area - float(events @ (hits / (called + if_not))) / total
    rise = (if_event + float(events @ ((hits + if_event) / (called + if_event)))) / (total + if_event) - area
    spread = Spread.of(influence, design, event.astype(np.float64))
    if area > 1 - 1e-9:
        return Interval(
            area, max(1 - 3.7 * max(spread.clustered(fall), 1 / spread.units), 0.0), 1.0, "pseudo-observation"
        )
    if spread.units < 1 + 1e-9:
        return without_limits(area)
    down, up, method = spread.margins(alpha, (fall, rise))
    low, high = expit(logit(area) + np.array([-down, up]) / (area * (1 - area)))
    return Interval(area, float(low), float(high), f"{method}, logit")


def squared_errors(one: OneClass) -> tuple[FloatArray, FloatArray]:
    """Each row's, if it is an event and if it is not."""
    return (1 - one.risk) ** 2, one.risk**2


def _scaled_brier(one: OneClass, alpha: float) -> Interval:
    design, event = one.sample.design, one.event
    rate, (if_event, if_not) = design.mean(event), squared_errors(one)
    null = rate * (1 - rate)
    ratio = design.mean(np.where(event, if_event, if_not)) / null
    # The null model's score is that of the event's rate, whose own error has no first-order effect.
    pair = [(own - ratio * (y - rate) ** 2) / (null * design.nobs) for own, y in [(if_event, 1), (if_not, 0)]]
    spread = Spread.of(np.where(event, *pair), design)
    sign = np.where(one.risk < 0.5, 1.0, -1.0)
    pseudo = pseudo_observation(sign * (pair[0] - pair[1]), *one.unlikely_outcome, design)
    above, below, method = spread.margins(alpha, pseudo)
    return Interval(1 - ratio, 1 - ratio - below, min(1 - ratio + above, 1.0), method)


def _distance(quantile: float | None, one: OneClass, alpha: float) -> Interval:
    return one.curve.distance(quantile, alpha)


def _distance_difference(first: OneClass, second: OneClass, alpha: float) -> Interval:
    design, pair = first.sample.design, (first, second)
    correlation = design.correlation(
        *(np.sign(one.curve.gap(one.risk)) * (one.event - one.risk) for one in pair)
    )
    return distance_difference(
        _distance(None, first, alpha),
        _distance(None, second, alpha),
        correlation,
        has_few_groups=design.has_few_groups,
    )


def _brier_difference(first: OneClass, second: OneClass, alpha: float) -> Interval:
    (a, b), (c, d) = squared_errors(first), squared_errors(second)
    return second.mean_interval(c - a, d - b, alpha)


_TITLES = {
    "ici": "Mean calibration error (ICI)",
    "e50": "Median calibration error (E50)",
    "e90": "90th percentile of it (E90)",
}
RISK: dict[str, Measure[OneClass]] = by_key(
    DISCRIMINATION["auroc"],
    Measure("average_precision", "Average precision", "high", _average_precision),
    *(CALIBRATION[key] for key in ("observed_expected", "intercept", "slope")),
    Measure(
        "brier_score",
        "Brier score (one class)",
        "low",
        lambda one, alpha: clipped(one.mean_interval(*squared_errors(one), alpha), 0.0, 1.0),
        _brier_difference,
    ),
    Measure("scaled_brier", "Scaled Brier score", "high", _scaled_brier),
    *(Measure(key, _TITLES[key], "low", partial(_distance, quantile)) for key, quantile in DISTANCES.items()),
)
RISK["ici"] = replace(RISK["ici"], compare=_distance_difference)
