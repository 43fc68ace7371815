"""Choose the threshold of a neutral zone."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator, as_forecast, read_with
from geostat.exceptions import InputError, warn
from geostat.inference.design import EstimatedShares, sum_by
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.metrics.binned import outcome_weights
from geostat.rules import certify
from geostat.rules.base import check_unseen
from geostat.rules.curve import running_counts
from geostat.rules.tally import Tally
from geostat.rules.zone import ESTIMANDS, METHODS, NeutralZone, Rule, check_sensitivity
from geostat.simplex import reliability_score

Alpha = float | Mapping[Any, float | None]


@shared
def fit_neutral_zone(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha | None = None,
    delta: float = 0.05,
    method: Literal["certified", "plugin"] = "certified",
    estimand: Literal["row", "group"] = "row",
    sensitivity: float = 1.0,
    threshold: float | None = None,
    deferral_rate: float | None = None,
    calibrator: Any = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | EstimatedShares | None = None,
    groups: Data = None,
) -> NeutralZone:
    """Find a threshold on the reliability score R, below which cases go to a person.

    The rows must be ones that neither the classifier nor the calibrator was fitted on;
    ``gs.calibrate_and_certify`` sees to the second.

    Parameters
    ----------
    alpha
        The error rate allowed among automated cases, 0.05 by default, or a mapping that gives one for each
        predicted class. There, None means that the class is never automated.
    delta
        The chance allowed that the promise is broken, over all classes together.
    method
        ``"certified"``: with probability at least ``1 - delta``, the true error is at most alpha. That is
        exact for independent rows of equal weight, and otherwise approximate. If no threshold can be
        certified, the zone defers everything. ``"plugin"``: the smallest threshold whose error on these
        rows is at most alpha, which is the paper's rule and misses alpha up to half the time.
    estimand
        With ``groups``, whose error is bounded. ``"row"``: that of a random row, which assumes that no kind
        of group much larger than those seen was missed. ``"group"``: that of a random row of a random group,
        so that each group counts once. This holds in finite samples.
    sensitivity
        The lambda of R. It rescales the threshold, and changes no decision.
    threshold
        A value of R fixed before the rows were seen, to certify with all of delta in place of a search.
    deferral_rate
        With ``method="plugin"``, defer at most this share of the rows, in place of aiming at alpha.
    calibrator
        A calibrator or fitted results. ``probs`` are then the classifier's own outputs, here and in the
        zone's methods, and the zone is saved with the calibrator.
    prevalence
        The class shares of the population to certify for, if they are not those of the rows. What
        ``gs.monitoring.estimate_prevalence`` returns brings its error with it, and that is allowed for. Move
        the map to those shares first, with ``gs.calibrators.shift_prevalence``, or less will be automated.

    Returns
    -------
    NeutralZone
        With ``decide``, ``evaluate`` and ``summary``.

    References
    ----------
    Angelopoulos, Bates, Candes, Jordan and Lei (2021), Learn then Test.

    Examples
    --------
    >>> [fit_neutral_zone([1] * n, [0.9] * n, alpha=0.05).certified for n in (58, 59)]
    [False, True]
    """
    fitted = as_calibrator(calibrator)
    estimated = prevalence if isinstance(prevalence, EstimatedShares) else None
    shares = prevalence.estimate if isinstance(prevalence, EstimatedShares) else prevalence
    sample = read_with(fitted, labels, probs, classes, freq_weights, sampling_weights, shares, groups)
    if method == "certified":
        check_unseen(calibrator, sample)
    _check_target(alpha, method, threshold, deferral_rate)
    alpha = 0.05 if alpha is None else alpha
    return zone_for(
        sample, fitted, alpha, delta, estimand, method, sensitivity, threshold, deferral_rate, estimated
    )


def zone_for(
    sample: Sample,
    calibrator: Calibrator | None,
    alpha: Alpha,
    delta: float,
    estimand: str = "row",
    method: str = "certified",
    sensitivity: float = 1.0,
    threshold: float | None = None,
    deferral_rate: float | None = None,
    estimated: EstimatedShares | None = None,
) -> NeutralZone:
    check_choice("method", method, METHODS)
    check_fraction("delta", delta)
    check_sensitivity(sensitivity)
    check_estimand(estimand, sample)
    alphas = read_alphas(alpha, sample)
    sample = sample if calibrator is None else as_forecast(sample, calibrator.scale, calibrator)
    scores = reliability_score(sample.probs, sensitivity=sensitivity)
    rules, covariance = [], None
    if estimated is not None:
        order = np.argsort(
            [sample.scores.schema.position(name, "prevalence's key") for name in estimated.estimate.index]
        )
        covariance = estimated.covariance.to_numpy()[np.ix_(order, order)]
    for j, own in enumerate(alphas):
        if own is None:
            cases = float(sample.weights @ (sample.predicted == j))
            rules.append(Rule(threshold=None, alpha=None, cases=cases, automated=0.0, errors=0.0))
            continue
        target = Target(
            own,
            delta / (len(alphas) - alphas.count(None)),
            None if len(alphas) == 1 else j,
            estimand,
            covariance,
        )
        if method == "plugin":
            rules.append(plugin_rule(sample, scores, target, deferral_rate))
        else:
            rules.append(certified_rule(sample, scores, target, sensitivity, threshold))
    zone = NeutralZone(
        classes=sample.classes,
        columns=sample.scores.schema.columns,
        rules=rules,
        method=method,
        delta=float(delta),
        sensitivity=float(sensitivity),
        n_groups=sample.n_groups,
        estimand=estimand,
        effective_size=sample.design.effective_size if sample.design.is_weighted else None,
        prevalence=None if sample.design.prevalence is None else sample.design.prevalence.tolist(),
        prevalence_estimated=estimated is not None,
        calibrator=calibrator,
    )
    doubts = [estimated.caution] if estimated is not None and estimated.caution else []
    zone = replace(zone, warnings=doubts + zone._cautions(zone._decided(sample)))
    for message in zone.warnings:
        warn(message)
    return zone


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
    if found is not None:
        place, needed = found, None
    elif target.estimand == "group" or target.share_covariance is not None:
        place, needed = int(np.argmin(counts.pvalues(alpha, error_weight))), None
    else:
        place, needed = certify.advice(counts, error_weight, cases, alpha, delta, is_search=fixed is None)
    automated = weights * (tally.scores >= thresholds[place])
    return Rule(
        threshold=None if found is None else float(thresholds[found]),
        alpha=alpha,
        cases=cases,
        automated=float(automated.sum()),
        errors=float(automated @ tally.wrong),
        cases_needed=needed,
    )


def check_estimand(estimand: str, sample: Sample) -> None:
    check_choice("estimand", estimand, ESTIMANDS)
    if estimand == "group" and sample.groups is None:
        raise InputError('estimand="group" counts each group once, so it needs groups=.')
    if estimand == "group" and sample.design.is_weighted:
        raise InputError(
            'estimand="group" holds for groups drawn at random, not with sampling_weights or prevalence. '
            "Leave one of them out."
        )


def read_alphas(alpha: Alpha, sample: Sample) -> list[float | None]:
    """One alpha, or one for each class in the order of the columns."""
    if not isinstance(alpha, Mapping | pd.Series):
        check_fraction("alpha", alpha)
        return [float(alpha)]
    given = {sample.scores.schema.position(name, "alpha's key"): value for name, value in alpha.items()}
    absent: list[Label] = [name for j, name in enumerate(sample.classes) if j not in given]
    if absent:
        raise InputError(f"alpha has no value for class {list_names(absent)}. Give one for every class.")
    alphas = [
        None if isinstance(alpha, pd.Series) and pd.isna(given[j]) else given[j] for j in range(len(given))
    ]
    for name, value in zip(sample.classes, alphas, strict=True):
        if value is not None:
            check_fraction(f"alpha[{name!r}]", value)
    if alphas.count(None) == len(alphas):
        raise InputError("Every class's alpha is None, so nothing could be automated. Give one a value.")
    return [value and float(value) for value in alphas]


def _check_target(
    alpha: Alpha | None, method: str, threshold: float | None, deferral_rate: float | None
) -> None:
    if threshold is not None:
        check_fraction("threshold", threshold, allow_zero=True)
        if method != "certified":
            raise InputError('threshold= is a value to certify. Leave it out, or use method="certified".')
    if deferral_rate is not None:
        check_fraction("deferral_rate", deferral_rate, allow_zero=True)
        if method != "plugin":
            raise InputError('A deferral rate promises nothing about errors. Pass method="plugin" with it.')
        if alpha is not None:
            raise InputError("alpha and deferral_rate each fix the threshold. Give only one of them.")
