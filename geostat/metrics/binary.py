"""The measures of one class against the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from geostat._process_state import blas_threads
from geostat._types import BoolArray, FloatArray, Label
from geostat.estimation.estimator import Estimate, Specification, estimate
from geostat.estimation.rows import binary_rows
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import EstimationError, InputError
from geostat.inference.design import Numbers, SamplingDesign
from geostat.inference.interval import (
    UNDEFINED,
    Interval,
    clipped,
    distance_difference,
    transformed,
    without_limits,
)
from geostat.inference.means import (
    UNSEEN_BRIER,
    UNSEEN_LOG_LOSS,
    PseudoObservation,
    Spread,
    difference_interval,
    mean_interval,
    pseudo_observation,
)
from geostat.inference.proportions import proportion_interval
from geostat.inference.standard import (
    can_resample,
    percentile_interval,
    standard_interval,
    survey_df,
    survey_interval,
    wald_interval,
)
from geostat.inputs.sample import Sample, choose_event, for_inference
from geostat.inputs.transform import LogTransform, floor_of_true_zeros, lower_limits, one_against_rest
from geostat.metrics.binned import BINS, interval_cells, outcome_weights, variance_if_calibrated
from geostat.metrics.debiased import Gaps, l1_interval, l2_interval, measure_gaps
from geostat.metrics.loess import CalibrationCurve
from geostat.metrics.ranking import auroc_difference, auroc_interval, average_precision_interval

# With fewer events, or with weights, Wald's limits for a slope run short, whatever the covariance.
_EVENTS_FOR_CR2 = 50
_FARTHEST = 50.0  # No limit for an intercept is sought beyond it.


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
        return float(self.sample.class_counts[self.column])

    @property
    def rarer_cases(self) -> float:
        """The events or the non-events, whichever are fewer."""
        counts = self.sample.class_counts
        return float(min(counts[self.column], np.delete(counts, self.column).sum()))

    @cached_property
    def curve(self) -> CalibrationCurve:
        design = self.sample.design
        # Risks near 0 may be wrong too, so allow for one more event, anywhere.
        unseen = design.weights * self.outcome_weights[0] / design.effective_size
        null_variance = variance_if_calibrated(self.sample, self.column) + unseen
        return CalibrationCurve.fit(self.risk, self.event - self.risk, null_variance, design)

    @cached_property
    def gaps(self) -> Gaps:
        return measure_gaps(self.sample, [interval_cells(self.sample, self.column, BINS, "width")])

    def pseudo_observation(self, if_event: Numbers, if_not: Numbers) -> PseudoObservation:
        """For the sum of a value that depends on the outcome: one more row has its less likely one.

        If the sample lacks an outcome altogether, it is that one.
        """
        is_low = self.risk < 0.5
        if self.event.all() or not self.event.any():
            is_low = ~self.event
        change = np.where(is_low, if_event - if_not, if_not - if_event)
        chance, weights = np.minimum(self.risk, 1 - self.risk), np.where(is_low, *self.outcome_weights)
        return pseudo_observation(change, chance, weights, self.sample.design)

    def event_share(self, rows: BoolArray, alpha: float, *, is_certified: bool = False) -> Interval:
        """The share of events among the ``rows``, which the scores chose."""
        if_event, if_not = self.outcome_weights
        weights = if_event[rows], if_not[rows]
        return proportion_interval(
            self.event, rows, self.sample.design, alpha, weights, assume_unseen_clusters=is_certified
        )

    def share_of(
        self, outcome: bool, rows: BoolArray, alpha: float, *, is_certified: bool = False
    ) -> Interval:
        """The share of the events, or of the non-events, that lie in the ``rows``."""
        own = self.outcome_weights[0 if outcome else 1]
        among, weights = self.event == outcome, (own[rows], own[~rows])
        return proportion_interval(
            rows, among, self.sample.design, alpha, weights, assume_unseen_clusters=is_certified
        )

    def mean_interval(
        self, if_event: FloatArray, if_not: FloatArray, alpha: float, steps: FloatArray | None = None
    ) -> Interval:
        """For the mean of a value that depends on the outcome.

        If it is a change from another model, ``steps`` are those of ``unseen_difference``.
        """
        design, values = self.sample.design, np.where(self.event, if_event, if_not)
        pseudo = self.pseudo_observation(if_event, if_not)
        if steps is None:
            return mean_interval(values, design, alpha, pseudo)
        return difference_interval(values, design, alpha, pseudo, steps)


def read_event(sample: Sample, event: Label | None, floor: float | None = None) -> OneClass:
    """The class that is the event, which must occur, and must not be the only one."""
    one = one_class(sample, choose_event(sample, event), floor)
    if one.rarer_cases == 0:
        raise InputError(
            f"{'Every' if one.events else 'No'} row has the event {one.name!r}, but judging its risk "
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
    if floor is not None:
        return transform
    return floor_of_true_zeros(sample, transform) or transform


def precision(one: OneClass, alpha: float) -> Interval:
    return one.event_share(one.predicted, alpha)


def recall(one: OneClass, alpha: float) -> Interval:
    return one.share_of(True, one.predicted, alpha)


def f1(one: OneClass, alpha: float) -> Interval:
    """F1 is 2J / (1 + J), and the Jaccard index J is a proportion, with exact limits."""
    design, event, predicted = one.sample.design, one.event, one.predicted
    weights = one.outcome_weights[0][predicted], design.case_weights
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
    place = ("slope", "intercept").index(key)
    spec = Specification(0.0, 0.0, structure="full" if key == "slope" else "intercept")
    is_plentiful = one.rarer_cases >= _EVENTS_FOR_CR2
    if key == "slope" and design.has_few_groups and not design.is_weighted and is_plentiful:
        spec = replace(spec, cov_type="CR2")
    with blas_threads(2):
        fit = estimate(rows, rows.profile(), spec, design.n_groups)
    return Uncertainty(rows, fit, spec, design.n_groups, design.kish_effective_size), place


def coefficient(key: str, one: OneClass, alpha: float) -> Interval:
    try:
        uncertainty, place = fit_coefficient(one, key)
    except EstimationError:
        return UNDEFINED
    design, fit = one.sample.design, uncertainty.fit
    value = float(fit.theta[place])
    if design.is_standard and design.is_simple:
        return wald_interval(value, float(fit.bread[place, place]), alpha, "Wald, GLM")
    if design.is_standard:
        errors = design.case_errors(_coefficient_influence(one, fit, place))
        df = survey_df(design) - 1 if key == "slope" else survey_df(design)
        return survey_interval(value, errors, design, alpha, df)
    low, high = uncertainty.limits_of(place, alpha)
    found = Interval(value, low, high, uncertainty.method_of(place))
    if key == "intercept" and design.sampling_weights is not None and design.prevalence is None:
        return _with_unseen_outcome(found, one, alpha)
    return found


def _with_unseen_outcome(found: Interval, one: OneClass, alpha: float) -> Interval:
    """An audit may see no event among its heavy rows, and the likelihood takes their risks at their word.

    The intercept makes the expected share of events the observed one, so limits for that share bound it too.
    """
    from scipy import optimize

    design, step = one.sample.design, 1 / one.sample.nobs
    spread = Spread.of((one.event - expit(one.log_odds + found.estimate)) * step, design)
    pseudo = one.pseudo_observation(step, 0.0)
    if spread.is_near_normal(pseudo):
        return found

    def share(intercept: float) -> float:
        return design.mean(expit(one.log_odds + intercept))

    least, fitted, most = share(-_FARTHEST), share(found.estimate), share(_FARTHEST)

    def limit(own: float, change: float) -> float:
        target = fitted + change
        if not least < target < most:
            return own
        return float(optimize.brentq(lambda intercept: share(intercept) - target, -_FARTHEST, _FARTHEST))

    below, above, _ = spread.margins(alpha, pseudo)
    low, high = min(found.low, limit(found.low, -below)), max(found.high, limit(found.high, above))
    return Interval(found.estimate, low, high, f"{found.method}, with a pseudo-observation")


def _coefficient_influence(one: OneClass, fit: Estimate, place: int) -> FloatArray:
    slope, intercept = fit.theta
    residual = one.event - expit(slope * one.log_odds + intercept)
    return np.asarray(residual * (fit.bread[place, 0] * one.log_odds + fit.bread[place, 1]))


def observed_expected(one: OneClass, alpha: float) -> Interval:
    design, event, risk = one.sample.design, one.event, one.risk
    observed, expected = design.mean(event), design.at_entry.mean(risk)
    if expected == 0:
        return UNDEFINED
    if observed == 0 or event.all():
        return transformed(proportion_interval(event, None, design, alpha), lambda rate: rate / expected)
    ratio, events, share = observed / expected, observed * design.nobs, risk / (expected * design.nobs)
    # On the logarithm of the ratio. Every case has a risk, even if it was lost.
    errors = design.case_errors(event / events) - design.at_entry.case_errors(share)
    if design.is_standard:
        if design.is_simple:
            found = wald_interval(0.0, (1 - observed) / events, alpha, "Wald")
        else:
            found = survey_interval(0.0, errors, design, alpha)
        low, high = ratio * np.exp([found.low, found.high])
        return Interval(ratio, float(low), float(high), f"{found.method}, log")
    spread = Spread.of_errors(errors, design, share)
    if spread.units < 1 + 1e-9:
        return without_limits(ratio)
    if design.prevalence is None:
        pseudo = one.pseudo_observation(1 / events, 0.0)
    else:
        # The design fixes the observed share, so either outcome only adds to the expected one.
        pseudo = one.pseudo_observation(np.where(risk < 0.5, -share, share), 0.0)
    below, above, method = spread.margins(alpha, pseudo)
    if spread.is_near_normal(pseudo):
        fall, rise, scale = float(np.exp(-below)), float(np.exp(above)), "log"
    else:
        # A small count is closer to normal on its square root.
        fall, rise, scale = max(1 - below / 2, 0.0) ** 2, (1 + above / 2) ** 2, "square root"
    return Interval(ratio, ratio * fall, min(ratio * rise, 1 / expected), f"{method}, {scale}")


def log_loss(one: OneClass, alpha: float) -> Interval:
    return clipped(_log_loss_less(np.zeros((2, 1)), one, alpha, None), 0.0, np.inf)


def log_loss_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    steps = UNSEEN_LOG_LOSS * second.sample.design.heaviest_weights
    return _log_loss_less(_log_losses(first), second, alpha, steps)


def _log_losses(one: OneClass) -> FloatArray:
    """Each row's, if it is an event and if it is not."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.log([one.risk, np.delete(one.sample.probs, one.column, axis=1).sum(axis=1)]))


def _log_loss_less(baseline: FloatArray, one: OneClass, alpha: float, steps: FloatArray | None) -> Interval:
    """A risk of exactly 0 or 1 may yet be wrong, which leaves that model's loss with no upper limit."""
    own = _log_losses(one)
    with np.errstate(invalid="ignore"):
        pair = own - baseline
        seen = np.where(one.event, *pair)
        if not np.isfinite(one.sample.mean(seen)):
            return without_limits(one.sample.mean(seen))
    if_event, if_not = np.where(np.isfinite(pair), pair, np.nan_to_num(seen, posinf=0.0, neginf=0.0))
    found = one.mean_interval(if_event, if_not, alpha, steps)
    low = found.low if np.isfinite(baseline).all() else -np.inf
    high = found.high if np.isfinite(own).all() else np.inf
    return Interval(found.estimate, low, high, found.method)


def squared_errors(one: OneClass) -> tuple[FloatArray, FloatArray]:
    """Each row's, if it is an event and if it is not."""
    return (1 - one.risk) ** 2, one.risk**2


def brier_score(one: OneClass, alpha: float) -> Interval:
    return clipped(one.mean_interval(*squared_errors(one), alpha), 0.0, 1.0)


def brier_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    if_event, if_not = np.subtract(squared_errors(second), squared_errors(first))
    return second.mean_interval(
        if_event, if_not, alpha, UNSEEN_BRIER / 2 * second.sample.design.heaviest_weights
    )


def scaled_brier(one: OneClass, alpha: float) -> Interval:
    """One less the Brier score's ratio to that of the event's rate."""
    design, event = one.sample.design, one.event
    if_event, if_not = squared_errors(one)
    errors = np.where(event, if_event, if_not)

    def scaled(resample: SamplingDesign) -> float:
        rate = np.float64(resample.mean(event))
        return float(1 - resample.mean(errors) / (rate * (1 - rate)))

    rate = design.mean(event)
    if not 0 < rate < 1:
        return UNDEFINED
    estimate = scaled(design)
    # The rate's own error has no first-order effect on its score.
    null_total = rate * (1 - rate) * design.nobs
    as_event = ((1 - estimate) * (1 - rate) ** 2 - if_event) / null_total
    as_other = ((1 - estimate) * rate**2 - if_not) / null_total
    influence = np.where(event, as_event, as_other)
    if design.is_standard:
        return standard_interval(scaled, influence, design, alpha)
    below, above, method = Spread.of(influence, design).margins(
        alpha, one.pseudo_observation(as_event, as_other)
    )
    return Interval(estimate, estimate - below, min(estimate + above, 1.0), method)


def curve_distance(quantile: float | None, one: OneClass, alpha: float) -> Interval:
    return one.curve.distance(quantile, alpha)


def ici_change(first: OneClass, second: OneClass, alpha: float) -> Interval:
    design, pair = first.sample.design, (first, second)
    before, after = (one.curve.distance(None, alpha) for one in pair)
    if can_resample(design):
        # One design draws the same resamples for both.
        paired = replace(first.curve, design=second.sample.design)
        changes = second.curve.replicates[None] - paired.replicates[None]
        return percentile_interval(after.estimate - before.estimate, changes, alpha)
    influences = [np.sign(one.curve.gap(one.risk)) * (one.event - one.risk) for one in pair]
    correlation = design.correlation(*influences)
    return distance_difference(before, after, correlation, has_few_groups=design.has_few_groups)


def ece(one: OneClass, alpha: float) -> Interval:
    return l1_interval(one.gaps, alpha)


def l2_error(one: OneClass, alpha: float) -> Interval:
    return l2_interval(one.gaps, alpha)
