"""One threshold on the reliability score: certified, or plugged in."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from geostat._types import BoolArray, FloatArray
from geostat.deferral import certify
from geostat.deferral.curve import running_counts
from geostat.deferral.power import cases_for_power
from geostat.deferral.rule import Rule
from geostat.deferral.tally import Tally
from geostat.inference.design import sum_by
from geostat.inference.proportions import Counts
from geostat.inputs.sample import Sample
from geostat.metrics.binning import outcome_weights

POWER = 0.8


@dataclass(frozen=True)
class Target:
    """The error allowed among the cases predicted as ``column``, or with None, among all."""

    alpha: float
    delta: float
    column: int | None
    estimand: str
    share_covariance: FloatArray | None = None  # If the prevalence was estimated.

    def weights(self, sample: Sample) -> FloatArray:
        """What each row counts for."""
        if self.estimand == "row" or sample.groups is None:
            return sample.weights
        return np.asarray(sample.weights / sum_by(sample.groups, sample.weights)[sample.groups])

    def rows(self, sample: Sample) -> BoolArray:
        return np.full(len(sample.labels), True) if self.column is None else sample.predicted == self.column


def plugin_rule(sample: Sample, scores: FloatArray, target: Target, deferral_rate: float | None) -> Rule:
    rows, weights = target.rows(sample), target.weights(sample)
    scores, wrong, cases = scores[rows], ~sample.correct[rows], float(weights @ rows)
    levels, automated, errors = running_counts(scores, wrong, weights[rows])
    if deferral_rate is None:
        places = np.flatnonzero(errors <= target.alpha * automated * (1 + 1e-12))[-1:]
    else:
        places = np.flatnonzero(automated[-1] - automated <= deferral_rate * automated[-1] * (1 + 1e-12))[:1]
    return Rule(
        threshold=float(levels[places[0]]) if len(places) else None,
        alpha=target.alpha if deferral_rate is None else None,
        cases=cases,
        automated=float(automated[places].sum()),
        errors=float(errors[places].sum()),
    )


def certified_rule(
    sample: Sample, scores: FloatArray, target: Target, sensitivity: float, fixed: float | None
) -> Rule:
    rows, alpha, delta = target.rows(sample), target.alpha, target.delta
    if not rows.any():
        return Rule(threshold=None, alpha=alpha, cases=0.0, automated=0.0, errors=0.0)
    own = sample.design if target.column is None else sample.design.without_strata().take(rows)
    if fixed is None:
        # The betting test gains nothing from the share that lets a flawless sample certify.
        units = math.inf if target.estimand == "group" else own.kish_effective_size
        thresholds, levels = certify.grid(alpha, sensitivity), delta * certify.shares(alpha, delta, units)
    else:
        thresholds, levels = np.array([float(fixed)]), np.array([delta])
    tally = Tally(np.where(rows, scores, -1.0), ~sample.correct, thresholds, sample.design)
    counts, error_weight = tally.counts(delta), float(outcome_weights(sample, target.column)[1].max())
    pvalues = (
        tally.group_pvalues(alpha) if target.estimand == "group" else counts.pvalues(alpha, error_weight)
    )
    if target.share_covariance is not None:
        pvalues = tally.with_share_error(pvalues, alpha, target.share_covariance)
    weights = target.weights(sample)
    found, cases = certify.most_lenient_certified(pvalues, levels), float(weights @ rows)
    place, needed = found, None
    if place is None:
        place, needed = advice(counts, error_weight, cases, target, is_search=fixed is None)
    automated = weights * (tally.scores >= thresholds[place])
    return Rule(
        threshold=None if found is None else float(thresholds[found]),
        alpha=alpha,
        cases=cases,
        automated=float(automated.sum()),
        errors=float(automated @ tally.wrong),
        cases_needed=needed,
    )


def advice(
    counts: Counts, weight: float, cases: float, target: Target, *, is_search: bool
) -> tuple[int, int | None]:
    """The most promising threshold, and the cases that certify it with ``POWER``, at its rates.

    The search certifies something just when one of its starts is rejected at its own level, so only they
    count.
    """
    alpha, delta, rate = target.alpha, target.delta, counts.rate
    levels = delta * (certify.shares(alpha, delta, math.inf) if is_search else np.ones(1))
    levels[-1] = delta if counts.events[-1] == 0 else levels[-1]
    # A handful of cases at the very top says nothing of the rates that a larger sample would have.
    starts = np.flatnonzero((levels > 0) & (rate < alpha) & (counts.total >= min(10, cases)))
    if not len(starts) or target.estimand == "group" or target.share_covariance is not None:
        return int(np.argmin(counts.pvalues(alpha, weight))), None
    share = np.minimum(counts.total / (counts.effect * weight * cases), 1.0)
    divergence = special.rel_entr(rate, alpha) + special.rel_entr(1 - rate, 1 - alpha)
    place = int(starts[np.argmin(-np.log(levels[starts]) / (divergence * share)[starts])])
    needed = cases_for_power(alpha, float(levels[place]), float(rate[place]), 1.0, POWER)
    return place, needed if needed is None else max(
        math.ceil(needed / share[place] - 1e-9), math.floor(cases) + 1
    )
