"""Choose the threshold of a neutral zone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator, as_forecast, read_with, rows_fitted_on
from geostat.deferral.base import DEFERRED, choose
from geostat.deferral.rule import Rule
from geostat.deferral.search import Target, certified_rule, plugin_rule
from geostat.deferral.summary import rate
from geostat.deferral.zone import ESTIMANDS, METHODS, NeutralZone, check_sensitivity
from geostat.exceptions import InputError, warn
from geostat.inference.design import sum_by
from geostat.inference.shares import EstimatedShares
from geostat.inputs.columns import list_names
from geostat.inputs.copies import copies_caution
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.simplex import reliability_score
from geostat.tables import percent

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
    zone = replace(zone, warnings=doubts + flattery(zone, sample))
    for message in zone.warnings:
        warn(message)
    return zone


def flattery(zone: NeutralZone, calibrated: Sample) -> list[str]:
    """The ways in which a low error among automated cases hides that a class is being missed."""
    choices, totals = (
        choose(zone, calibrated.probs),
        sum_by(calibrated.labels, calibrated.weights, len(zone.classes)),
    )
    if (choices == DEFERRED).all() or np.count_nonzero(totals) < 2:
        return []
    commonest, found = int(totals.argmax()), []
    alpha, blind = zone.rules[commonest % len(zone.rules)].alpha, 1 - totals[commonest] / totals.sum()
    if alpha is not None and alpha >= blind:
        found.append(
            f"Always deciding {zone.classes[commonest]!r} is wrong for only {percent(blind)} of cases, so an "
            f"error of {rate(alpha)} can be met without the classifier."
        )
    wrong = sum_by(
        calibrated.labels,
        calibrated.weights * ((choices != DEFERRED) & (choices != calibrated.labels)),
        len(totals),
    )
    if missed := [
        name for name, errors, total in zip(zone.classes, wrong, totals, strict=True) if errors > total / 2
    ]:
        found.append(f"Most cases of {list_names(missed)} are automated as another class.")
    return [
        f"{' '.join(found)} To limit the cases of a class that are missed, use gs.decisions.fit_triage."
    ] * bool(found)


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


def check_unseen(fitted: Any, sample: Sample) -> None:
    names = "The sample that the calibrator was fitted on and this one"
    remedy = "Certify on other rows, or let gs.calibrate_and_certify split them."
    seen = rows_fitted_on(fitted)
    if seen is not None and (caution := copies_caution(seen, sample, names, remedy)):
        warn(caution)
