"""The measures of one class against the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri

from geostat._process_state import blas_threads
from geostat._types import BoolArray, FloatArray, Label
from geostat.estimation.estimator import Estimate, Specification, estimate
from geostat.estimation.rows import binary_rows
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import EstimationError, InputError
from geostat.inference.design import SamplingDesign
from geostat.inference.interval import (
    UNDEFINED,
    Interval,
    clipped,
    distance_difference,
    transformed,
    without_limits,
)
from geostat.inference.means import Spread, mean_interval, pseudo_observation
from geostat.inference.proportions import proportion_interval
from geostat.inference.standard import (
    can_resample,
    percentile_interval,
    standard_interval,
    survey_df,
    survey_interval,
)
from geostat.inputs.columns import list_names
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.transform import LogTransform, floor_of_true_zeros, lower_limits, one_against_rest
from geostat.metrics.binned import BINS, interval_cells, outcome_weights, variance_if_calibrated
from geostat.metrics.debiased import Gaps, l1_interval, l2_interval, measure_gaps
from geostat.metrics.loess import CalibrationCurve
from geostat.metrics.ranking import auroc_difference, auroc_interval, average_precision_interval


@dataclass(frozen=True)
class OneClass:
    """The class in ``column`` as the event. ``sample`` has been through ``for_inference``."""

    sample: Sample
    column: int
    log_odds: FloatArray

    @cached_property
    def event(self) -> BoolArray:
        return np.asarray(self.sample.labels == self.column)

    @cached_property
    def risk(self) -> FloatArray:
        return np.ascontiguousarray(self.sample.probs[:, self.column])

    @property
    def predicted(self) -> BoolArray:
        return np.asarray(self.sample.predicted == self.column)

    @cached_property
    def outcome_weights(self) -> tuple[FloatArray, FloatArray]:
        return outcome_weights(self.sample, self.column)

    @property
    def name(self) -> Label:
        return self.sample.classes[self.column]

    @property
    def events(self) -> float:
        """Those that were seen, whatever their sampling weights."""
        return float(self.sample.design.row_counts @ self.event)

    @cached_property
    def curve(self) -> CalibrationCurve:
        null_variance = variance_if_calibrated(self.sample, self.column)
        return CalibrationCurve.fit(self.risk, self.event - self.risk, null_variance, self.sample.design)

    @cached_property
    def gaps(self) -> Gaps:
        return measure_gaps(self.sample, [interval_cells(self.sample, self.column, BINS, "width")])

    @property
    def unlikely_outcome(self) -> tuple[FloatArray, FloatArray]:
        """Its chance in each row, and the weight that the case would then have."""
        return np.minimum(self.risk, 1 - self.risk), np.where(self.risk < 0.5, *self.outcome_weights)

    def mean_interval(
        self, if_event: FloatArray, if_not: FloatArray, alpha: float, *, is_sparse: bool = False
    ) -> Interval:
        """For the mean of a value that depends on the outcome. If it ``is_sparse``, it is 0 in most rows."""
        design, (chance, weights) = self.sample.design, self.unlikely_outcome
        change = np.where(self.risk < 0.5, if_event - if_not, if_not - if_event)
        pseudo = pseudo_observation(change, chance, weights, design)
        if is_sparse:
            steps = np.concatenate(
                [v * w for v, w in zip((if_event, if_not), self.outcome_weights, strict=True)]
            )
            pseudo = max(-float(steps.min()), 0.0), max(float(steps.max()), 0.0)
        return mean_interval(np.where(self.event, if_event, if_not), design, alpha, pseudo)


def read_event(sample: Sample, event: Label | None, floor: float | None = None) -> OneClass:
    """The class that the user named, which must occur, and must not be the only one."""
    if event is None and len(sample.classes) > 2:
        raise InputError(
            f"There are {len(sample.classes)} classes, so pass event= with one of "
            f"{list_names(sample.classes)}."
        )
    one = one_class(sample, 1 if event is None else sample.scores.schema.position(event, "event"), floor)
    if one.event.all() or not one.event.any():
        raise InputError(
            f"{'Every' if one.event.any() else 'No'} row has the event {one.name!r}, but judging its risk "
            "needs both events and non-events. Check event= and the labels, or add rows."
        )
    return one


def one_class(sample: Sample, column: int, floor: float | None = None) -> OneClass:
    floored = _transform(sample, floor).floored(sample.probs)
    log_odds = np.log(floored[:, column]) - np.log(floored @ (np.arange(floored.shape[1]) != column))
    return OneClass(for_inference(sample), column, log_odds)


def split_classes(sample: Sample, floor: float | None = None) -> list[OneClass]:
    sample, log_odds = for_inference(sample), one_against_rest(_transform(sample, floor)(sample.probs))
    return [OneClass(sample, j, own) for j, own in enumerate(log_odds.T)]


def _transform(sample: Sample, floor: float | None) -> LogTransform:
    transform = LogTransform.for_data("probability", floor, len(sample.classes), lower_limits(sample.probs))
    return (floor_of_true_zeros(sample, transform) if floor is None else None) or transform


def precision(one: OneClass, alpha: float) -> Interval:
    return proportion_interval(one.event, one.predicted, one.sample.design, alpha, one.outcome_weights)


def recall(one: OneClass, alpha: float) -> Interval:
    weights = one.outcome_weights[0]
    return proportion_interval(one.predicted, one.event, one.sample.design, alpha, (weights, weights))


def f1(one: OneClass, alpha: float) -> Interval:
    """F1 is 2J / (1 + J), and the Jaccard index J is a proportion, with exact limits."""
    design, event, predicted = one.sample.design, one.event, one.predicted
    weights = one.outcome_weights[0], design.case_weights
    jaccard = proportion_interval(event & predicted, event | predicted, design, alpha, weights)
    return transformed(jaccard, lambda value: 2 * value / (1 + value))


def auroc(one: OneClass, alpha: float) -> Interval:
    return auroc_interval(one.risk, one.event, one.sample.design, alpha)


def auroc_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    return auroc_difference(first.risk, second.risk, second.event, second.sample.design, alpha)


def average_precision(one: OneClass, alpha: float) -> Interval:
    return average_precision_interval(one.risk, one.event, one.sample.design, alpha, one.outcome_weights)


def fit_coefficient(one: OneClass, key: str) -> tuple[Uncertainty, int]:
    """The regression behind the ``"slope"`` or the ``"intercept"``, and that one's place in it."""
    design, rows = one.sample.design, binary_rows(one.log_odds, one.event, one.sample.design)
    spec = Specification(0.0, 0.0, structure="full" if key == "slope" else "intercept")
    with blas_threads(2):
        fit = estimate(rows, rows.profile(), spec, design.n_groups)
    return Uncertainty(rows, fit, spec, design.n_groups, design.kish_effective_size), int(key != "slope")


def coefficient(key: str, one: OneClass, alpha: float) -> Interval:
    try:
        uncertainty, place = fit_coefficient(one, key)
    except EstimationError:
        return UNDEFINED
    design, fit = one.sample.design, uncertainty.fit
    value = float(fit.theta[place])
    if design.is_standard and design.is_simple:
        margin = float(ndtri(1 - alpha / 2) * np.sqrt(fit.bread[place, place]))
        return Interval(value, value - margin, value + margin, "Wald, GLM")
    if design.is_standard:
        errors = design.case_errors(_coefficient_influence(one, fit, place))
        df = survey_df(design) - 1 if key == "slope" else survey_df(design)
        return survey_interval(value, errors, design, alpha, df)
    low, high = uncertainty.limits_of(place, alpha)
    return Interval(value, low, high, uncertainty.method_of(place))


def _coefficient_influence(one: OneClass, fit: Estimate, place: int) -> FloatArray:
    slope, intercept = fit.theta
    residual = one.event - expit(slope * one.log_odds + intercept)
    return np.asarray(residual * (fit.bread[place, 0] * one.log_odds + fit.bread[place, 1]))


def observed_expected(one: OneClass, alpha: float) -> Interval:
    design, event, risk = one.sample.design, one.event, one.risk
    observed, expected = design.mean(event), design.at_entry.mean(risk)
    if expected == 0:
        return UNDEFINED
    if observed == 0:
        return transformed(proportion_interval(event, None, design, alpha), lambda rate: rate / expected)
    ratio, events, share = observed / expected, observed * design.nobs, risk / (expected * design.nobs)
    # On the logarithm of the ratio. Every case has a risk, even if it was lost.
    errors = design.case_errors(event / events) - design.at_entry.case_errors(share)
    if design.is_standard:
        if design.is_simple:
            margin = float(ndtri(1 - alpha / 2)) * np.sqrt((1 - observed) / events)
            found = Interval(0.0, -margin, margin, "Wald")
        else:
            found = survey_interval(0.0, errors, design, alpha)
        return Interval(
            ratio, ratio * float(np.exp(found.low)), ratio * float(np.exp(found.high)), f"{found.method}, log"
        )
    spread = Spread.of_errors(errors, design, share)
    if spread.units < 1 + 1e-9:
        return without_limits(ratio)
    # With the observed share fixed by the design, only the expected one can move.
    change = np.where(risk < 0.5, 1.0, -1.0) / events if design.prevalence is None else -share
    pseudo = pseudo_observation(change, *one.unlikely_outcome, design)
    below, above, method = spread.margins(alpha, pseudo)
    # Like a small count's, the upper limit is closer to symmetric on the plain scale.
    rise = float(np.exp(above)) if spread.is_near_normal(pseudo) else 1 + above
    return Interval(ratio, ratio * float(np.exp(-below)), min(ratio * rise, 1 / expected), f"{method}, log")


def log_loss(one: OneClass, alpha: float) -> Interval:
    return clipped(_log_loss_less(np.zeros((2, 1)), one, alpha), 0.0, np.inf)


def log_loss_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    return _log_loss_less(_log_losses(first), second, alpha)


def _log_losses(one: OneClass) -> FloatArray:
    """Each row's, if it is an event and if it is not."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.log([one.risk, np.delete(one.sample.probs, one.column, axis=1).sum(axis=1)]))


def _log_loss_less(baseline: FloatArray, one: OneClass, alpha: float) -> Interval:
    """A risk of exactly 0 or 1 may yet be wrong, which leaves that model's loss with no upper limit."""
    own = _log_losses(one)
    with np.errstate(invalid="ignore"):
        pair = own - baseline
        seen = np.where(one.event, *pair)
        if not np.isfinite(one.sample.mean(seen)):
            return without_limits(one.sample.mean(seen))
    if_event, if_not = np.where(np.isfinite(pair), pair, np.nan_to_num(seen, posinf=0.0, neginf=0.0))
    found = one.mean_interval(if_event, if_not, alpha)
    low = found.low if np.isfinite(baseline).all() else -np.inf
    high = found.high if np.isfinite(own).all() else np.inf
    return Interval(found.estimate, low, high, found.method)


def squared_errors(one: OneClass) -> tuple[FloatArray, FloatArray]:
    """Each row's, if it is an event and if it is not."""
    return (1 - one.risk) ** 2, one.risk**2


def brier_score(one: OneClass, alpha: float) -> Interval:
    return clipped(one.mean_interval(*squared_errors(one), alpha), 0.0, 1.0)


def brier_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    (a, b), (c, d) = squared_errors(first), squared_errors(second)
    return second.mean_interval(c - a, d - b, alpha)


def scaled_brier(one: OneClass, alpha: float) -> Interval:
    design, event = one.sample.design, one.event
    rate, (if_event, if_not) = design.mean(event), squared_errors(one)
    null = rate * (1 - rate)
    ratio = design.mean(np.where(event, if_event, if_not)) / null
    # The null model's score is that of the event's rate, whose own error has no first-order effect.
    pair = [(own - ratio * (y - rate) ** 2) / (null * design.nobs) for own, y in [(if_event, 1), (if_not, 0)]]
    if design.is_standard:
        seen = np.where(event, if_event, if_not)

        def scaled(resample: SamplingDesign) -> float:
            own_rate = np.float64(resample.mean(event))
            return float(1 - resample.mean(seen) / (own_rate * (1 - own_rate)))

        return standard_interval(scaled, -np.where(event, *pair), design, alpha)
    spread = Spread.of(np.where(event, *pair), design)
    sign = np.where(one.risk < 0.5, 1.0, -1.0)
    pseudo = pseudo_observation(sign * (pair[0] - pair[1]), *one.unlikely_outcome, design)
    above, below, method = spread.margins(alpha, pseudo)
    return Interval(1 - ratio, 1 - ratio - below, min(1 - ratio + above, 1.0), method)


def curve_distance(quantile: float | None, one: OneClass, alpha: float) -> Interval:
    return one.curve.distance(quantile, alpha)


def ici_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    design, pair = first.sample.design, (first, second)
    before, after = (one.curve.distance(None, alpha) for one in pair)
    if can_resample(design):
        # One design draws the same resamples for both.
        changes = (
            second.curve.replicates[None] - replace(first.curve, design=second.sample.design).replicates[None]
        )
        return percentile_interval(after.estimate - before.estimate, changes, alpha)
    influences = [np.sign(one.curve.gap(one.risk)) * (one.event - one.risk) for one in pair]
    correlation = design.correlation(*influences)
    return distance_difference(before, after, correlation, has_few_groups=design.has_few_groups)


def ece(one: OneClass, alpha: float) -> Interval:
    return l1_interval(one.gaps, alpha)


def l2_error(one: OneClass, alpha: float) -> Interval:
    return l2_interval(one.gaps, alpha)
