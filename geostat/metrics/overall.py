"""The measures of a whole set of forecasts."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from geostat._types import FloatArray, IntArray
from geostat.inference.effects import intraclass_correlation
from geostat.inference.interval import (
    Interval,
    clipped,
    distance_difference,
    without_limits,
)
from geostat.inference.means import mean_interval, paired_proportions_interval, pseudo_observation
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binning import outcome_weights
from geostat.metrics.debiased import Gaps, l1_interval, l2_interval, measure_gaps
from geostat.metrics.measures import Measure, by_key
from geostat.metrics.scores import row_brier, row_log_loss
from geostat.metrics.totals import error_if_calibrated

BINS = 15
Loss = Callable[[Sample, IntArray], FloatArray]


class Forecasts:
    """A sample of probabilities, with what its measures share."""

    def __init__(self, sample: Sample) -> None:
        self.sample = for_inference(sample)

    @cached_property
    def gaps(self) -> Gaps:
        return measure_gaps(self.sample, "top", BINS)


def accuracy_interval(sample: Sample, alpha: float) -> Interval:
    return proportion_interval(sample.correct, None, sample.design, alpha, outcome_weights(sample, None))


def accuracy_difference(first: Sample, second: Sample, alpha: float) -> Interval:
    design = second.design
    if design.groups is not None:
        # Few predictions change, but the doubtful tenth, which nearly did, shows how those cluster.
        confidence = np.minimum(first.confidence, second.confidence)
        tenth = np.quantile(confidence, 0.1, weights=design.row_counts, method="inverted_cdf")
        is_near = (first.predicted != second.predicted) | (confidence <= tenth)
        design = replace(design, intraclass_correlation=intraclass_correlation(1.0 * is_near, design))
    return paired_proportions_interval(1.0 * second.correct - first.correct, design, alpha)


def loss_interval(loss: Loss, sample: Sample, alpha: float, baseline: Sample | None = None) -> Interval:
    """For the mean loss, less that of ``baseline``. The pseudo-observation is a runner-up that comes true."""

    def values(labels: IntArray) -> FloatArray:
        return loss(sample, labels) if baseline is None else loss(sample, labels) - loss(baseline, labels)

    probs = sample.probs if baseline is None else (sample.probs + baseline.probs) / 2
    rows, first = np.arange(len(probs)), probs.argmax(axis=1)
    second = np.where(first[:, None] == np.arange(probs.shape[1]), -1.0, probs).argmax(axis=1)
    with np.errstate(invalid="ignore"):
        seen, change = values(sample.labels), values(second) - values(first)
        if not np.isfinite(change).any():
            return without_limits(sample.mean(seen))
    # Among other rows, one that gives its runner-up probability 0 is taken at its word.
    change, design = np.where(np.isfinite(change), change, 0.0), sample.design
    pseudo = pseudo_observation(change, probs[rows, second], design.weights_if(second), design)
    return mean_interval(seen, design, alpha, pseudo)


def log_loss_interval(sample: Sample, alpha: float, baseline: Sample | None = None) -> Interval:
    """No sample shows that a forecast of 0 never comes true, so its expected loss has no upper limit."""
    found = loss_interval(row_log_loss, sample, alpha, baseline)
    if np.isnan(found.low):
        return found
    low = max(found.low, 0.0) if baseline is None else found.low if baseline.probs.all() else -np.inf
    return Interval(found.estimate, low, found.high if sample.probs.all() else np.inf, found.method)


def _error_change(
    interval: Callable[[Gaps, float], Interval], a: Forecasts, b: Forecasts, alpha: float
) -> Interval:
    design = b.sample.design
    correlation = design.correlation(a.gaps.influence, b.gaps.influence)
    return distance_difference(
        interval(a.gaps, alpha), interval(b.gaps, alpha), correlation, has_few_groups=design.has_few_groups
    )


def _noise(forecasts: Forecasts) -> float:
    return error_if_calibrated(forecasts.sample, None, BINS)


OVERALL: dict[str, Measure[Forecasts]] = by_key(
    Measure(
        "accuracy",
        "Accuracy",
        "high",
        lambda f, alpha: accuracy_interval(f.sample, alpha),
        lambda f, g, alpha: accuracy_difference(f.sample, g.sample, alpha),
    ),
    Measure(
        "log_loss",
        "Log loss",
        "low",
        lambda f, alpha: log_loss_interval(f.sample, alpha),
        lambda f, g, alpha: log_loss_interval(g.sample, alpha, f.sample),
    ),
    Measure(
        "brier_score",
        "Brier score",
        "low",
        lambda f, alpha: clipped(loss_interval(row_brier, f.sample, alpha), 0.0, 2.0),
        lambda f, g, alpha: loss_interval(row_brier, g.sample, alpha, f.sample),
    ),
    Measure(
        "ece",
        "Top-label ECE",
        "low",
        lambda f, alpha: l1_interval(f.gaps, alpha),
        partial(_error_change, l1_interval),
    ),
    Measure(
        "ece_if_calibrated",
        "ECE if calibrated",
        "low",
        lambda f, _: without_limits(_noise(f)),
        lambda f, g, _: without_limits(_noise(g) - _noise(f)),
    ),
    Measure(
        "l2_error",
        "Debiased l2 error",
        "low",
        lambda f, alpha: l2_interval(f.gaps, alpha),
        partial(_error_change, l2_interval),
    ),
)
