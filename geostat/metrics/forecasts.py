"""The measures of a whole set of forecasts."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from geostat._types import FloatArray, IntArray
from geostat.inference.design import intraclass_correlation
from geostat.inference.interval import Interval, clipped, distance_difference, without_limits
from geostat.inference.means import (
    UNSEEN_BRIER,
    UNSEEN_LOG_LOSS,
    difference_interval,
    mean_interval,
    paired_proportions_interval,
    pseudo_observation,
)
from geostat.inference.proportions import proportion_interval
from geostat.inference.standard import can_resample, percentile_interval
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binned import (
    BINS,
    describe_kind,
    error_if_calibrated,
    event_columns,
    interval_cells,
    outcome_weights,
)
from geostat.metrics.debiased import Gaps, l1_interval, l2_interval, measure_gaps
from geostat.metrics.scores import row_brier, row_log_loss

Loss = Callable[[Sample, IntArray], FloatArray]


class Forecasts:
    """A sample of probabilities. A method ``x_change`` gives the ``second``'s x less this one's.

    Calibration errors are those of the ``event``'s column with two classes, and of the top label with more.
    """

    def __init__(self, sample: Sample, event: int | None = None) -> None:
        self.sample = for_inference(sample)
        (self.column,) = event_columns(sample, None)
        if event is not None and self.column is not None:
            self.column = event

    @property
    def kind(self) -> str:
        return describe_kind(self.sample.classes, self.column)

    @cached_property
    def gaps(self) -> Gaps:
        return measure_gaps(self.sample, [interval_cells(self.sample, self.column, BINS, "width")])

    def accuracy(self, alpha: float) -> Interval:
        sample = self.sample
        return proportion_interval(sample.correct, None, sample.design, alpha, outcome_weights(sample, None))

    def accuracy_change(self, second: "Forecasts", alpha: float) -> Interval:
        before, after, design = self.sample, second.sample, second.sample.design
        if design.groups is not None:
            # Few predictions change, but the doubtful tenth, which nearly did, shows how those cluster.
            confidence = np.minimum(before.confidence, after.confidence)
            tenth = np.quantile(confidence, 0.1, weights=design.row_counts, method="inverted_cdf")
            is_near = (before.predicted != after.predicted) | (confidence <= tenth)
            design = replace(design, intraclass_correlation=intraclass_correlation(1.0 * is_near, design))
        return paired_proportions_interval(1.0 * after.correct - before.correct, design, alpha)

    def log_loss(self, alpha: float) -> Interval:
        return log_loss_interval(self.sample, alpha)

    def log_loss_change(self, second: "Forecasts", alpha: float) -> Interval:
        return log_loss_interval(second.sample, alpha, self.sample)

    def brier_score(self, alpha: float) -> Interval:
        return clipped(loss_interval(row_brier, self.sample, alpha), 0.0, 2.0)

    def brier_change(self, second: "Forecasts", alpha: float) -> Interval:
        return loss_interval(row_brier, second.sample, alpha, self.sample)

    def ece(self, alpha: float) -> Interval:
        return l1_interval(self.gaps, alpha)

    def ece_change(self, second: "Forecasts", alpha: float) -> Interval:
        return self._error_change("ece", self.ece(alpha), second.ece(alpha), second, alpha)

    def l2_error(self, alpha: float) -> Interval:
        return l2_interval(self.gaps, alpha)

    def l2_change(self, second: "Forecasts", alpha: float) -> Interval:
        return self._error_change("l2_error", self.l2_error(alpha), second.l2_error(alpha), second, alpha)

    def noise(self, alpha: float) -> Interval:
        return without_limits(error_if_calibrated(self.sample, self.column, BINS))

    def noise_change(self, second: "Forecasts", alpha: float) -> Interval:
        return without_limits(second.noise(alpha).estimate - self.noise(alpha).estimate)

    def _error_change(
        self, key: str, before: Interval, after: Interval, second: "Forecasts", alpha: float
    ) -> Interval:
        design = second.sample.design
        if can_resample(design):
            # One design draws the same resamples for both.
            changes = second.gaps.replicates[key] - replace(self.gaps, design=design).replicates[key]
            return percentile_interval(after.estimate - before.estimate, changes, alpha)
        correlation = design.correlation(self.gaps.influence, second.gaps.influence)
        return distance_difference(before, after, correlation, has_few_groups=design.has_few_groups)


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
    if baseline is None:
        return mean_interval(seen, design, alpha, pseudo)
    unseen = UNSEEN_BRIER if loss is row_brier else UNSEEN_LOG_LOSS
    return difference_interval(seen, design, alpha, pseudo, unseen * design.heaviest_weights)


def log_loss_interval(sample: Sample, alpha: float, baseline: Sample | None = None) -> Interval:
    """No sample shows that a forecast of 0 never comes true, so its expected loss has no upper limit."""
    found = loss_interval(row_log_loss, sample, alpha, baseline)
    if np.isnan(found.low):
        return found
    low, high = found.low, found.high
    if baseline is None:
        low = max(low, 0.0)
    elif not baseline.probs.all():
        low = -np.inf
    if not sample.probs.all():
        high = np.inf
    return Interval(found.estimate, low, high, found.method)
