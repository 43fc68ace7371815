"""The measures of one class against the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geostat._types import BoolArray, FloatArray
from geostat.estimation.estimator import Specification, estimate
from geostat.estimation.rows import binary_rows
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import EstimationError
from geostat.inference.interval import UNDEFINED, Interval, transformed, without_limits
from geostat.inference.means import Spread, pseudo_observation
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.transform import LogTransform, lower_limits, one_against_rest
from geostat.inputs.zeros import floor_of_true_zeros
from geostat.metrics.binning import outcome_weights
from geostat.metrics.measures import Measure, by_key, measure_all
from geostat.metrics.ranking import auroc_interval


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


def split_classes(sample: Sample, floor: float | None = None) -> list[OneClass]:
    sample, c = for_inference(sample), len(sample.classes)
    transform = LogTransform.for_data("probability", floor, c, lower_limits(sample.probs))
    if floor is None:
        transform = floor_of_true_zeros(sample, transform) or transform
    log_odds = one_against_rest(transform(sample.probs))
    return [OneClass(sample, j, log_odds[:, j]) for j in range(c)]


def measure_classes(
    measures: Mapping[str, Measure[OneClass]], sample: Sample, alpha: float, floor: float | None = None
) -> list[dict[str, Interval]]:
    return [measure_all(measures, one, alpha) for one in split_classes(sample, floor)]


def _precision(one: OneClass, alpha: float) -> Interval:
    return proportion_interval(one.event, one.predicted, one.sample.design, alpha, one.outcome_weights)


def _recall(one: OneClass, alpha: float) -> Interval:
    weights = one.outcome_weights[0]
    return proportion_interval(one.predicted, one.event, one.sample.design, alpha, (weights, weights))


def _f1(one: OneClass, alpha: float) -> Interval:
    """F1 is 2J / (1 + J), and the Jaccard index J is a proportion, with exact limits."""
    design, event, predicted = one.sample.design, one.event, one.predicted
    weights = one.outcome_weights[0], design.case_weights
    jaccard = proportion_interval(event & predicted, event | predicted, design, alpha, weights)
    return transformed(jaccard, lambda value: 2 * value / (1 + value))


def _auroc(one: OneClass, alpha: float) -> Interval:
    return auroc_interval(one.risk, one.event, one.sample.design, alpha)


def _coefficient(one: OneClass, structure: str, place: int, alpha: float) -> Interval:
    design = one.sample.design
    rows, spec = binary_rows(one.log_odds, one.event, design), Specification(0.0, 0.0, structure=structure)
    try:
        fit = estimate(rows, rows.profile(), spec, design.n_groups)
    except EstimationError:
        return UNDEFINED
    uncertainty = Uncertainty(rows, fit, spec, design.n_groups, design.kish_effective_size)
    return Interval(
        float(fit.theta[place]), *uncertainty.limits_of(place, alpha), uncertainty.method_of(place)
    )


def _observed_expected(one: OneClass, alpha: float) -> Interval:
    design, event, risk = one.sample.design, one.event, one.risk
    observed, expected = design.mean(event), design.mean(risk)
    if expected == 0:
        return UNDEFINED
    if observed == 0:
        return transformed(proportion_interval(event, None, design, alpha), lambda rate: rate / expected)
    ratio, events, share = observed / expected, observed * design.nobs, risk / (expected * design.nobs)
    spread = Spread.of(event / events - share, design, share)  # On the logarithm of the ratio.
    if spread.units < 1 + 1e-9:
        return without_limits(ratio)
    (if_event, if_not), is_low = one.outcome_weights, risk < 0.5
    # With the observed share fixed by the design, only the expected one can move.
    change = np.where(is_low, 1.0, -1.0) / events if design.prevalence is None else -share
    pseudo = pseudo_observation(
        change, np.minimum(risk, 1 - risk), np.where(is_low, if_event, if_not), design
    )
    below, above, method = spread.margins(alpha, pseudo)
    # Like a small count's, the upper limit is closer to symmetric on the plain scale.
    rise = float(np.exp(above)) if spread.is_near_normal(pseudo) else 1 + above
    return Interval(ratio, ratio * float(np.exp(-below)), min(ratio * rise, 1 / expected), f"{method}, log")


DISCRIMINATION: dict[str, Measure[OneClass]] = by_key(
    Measure("precision", "Precision", "high", _precision),
    Measure("recall", "Recall", "high", _recall),
    Measure("f1", "F1", "high", _f1),
    Measure("auroc", "AUROC", "high", _auroc),
)
CALIBRATION: dict[str, Measure[OneClass]] = by_key(
    Measure(
        "intercept", "Calibration intercept", 0.0, lambda one, alpha: _coefficient(one, "intercept", 1, alpha)
    ),
    Measure("slope", "Calibration slope", 1.0, lambda one, alpha: _coefficient(one, "full", 0, alpha)),
    Measure("observed_expected", "Observed / expected (O:E)", 1.0, _observed_expected),
)
