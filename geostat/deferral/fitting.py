"""Choose the threshold of a neutral zone."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import pandas as pd

from geostat._types import Data, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator, as_forecast, read_with, rows_fitted_on
from geostat.deferral.search import Target, certified_rule, plugin_rule
from geostat.deferral.zone import ESTIMANDS, METHODS, NeutralZone, check_sensitivity
from geostat.exceptions import InputError, warn
from geostat.inputs.columns import list_names
from geostat.inputs.copies import copies_caution
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.simplex import reliability_score

Alpha = float | Mapping[Any, float]


def fit_neutral_zone(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha | None = None,
    delta: float = 0.05,
    method: str = "certified",
    estimand: Literal["row", "group"] = "row",
    sensitivity: float = 1.0,
    threshold: float | None = None,
    deferral_rate: float | None = None,
    calibrator: Any = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> NeutralZone:
    """Find a threshold on the reliability score R, below which cases go to a person.

    The rows must be ones that neither the classifier nor the calibrator was fitted on;
    ``gs.calibrate_and_certify`` sees to the second.

    Parameters
    ----------
    alpha
        The error rate allowed among automated cases, 0.05 by default, or a mapping that gives one for each
        predicted class.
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

    Examples
    --------
    >>> [fit_neutral_zone([1] * n, [0.9] * n, alpha=0.05).certified for n in (58, 59)]
    [False, True]
    """
    fitted = as_calibrator(calibrator)
    sample = read_with(fitted, labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    if method == "certified":
        check_unseen(calibrator, sample)
    _check_target(alpha, method, threshold, deferral_rate)
    alpha = 0.05 if alpha is None else alpha
    return zone_for(sample, fitted, alpha, delta, estimand, method, sensitivity, threshold, deferral_rate)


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
) -> NeutralZone:
    check_choice("method", method, METHODS)
    check_fraction("delta", delta)
    check_sensitivity(sensitivity)
    check_estimand(estimand, sample)
    alphas = read_alphas(alpha, sample)
    sample = sample if calibrator is None else as_forecast(sample, calibrator.scale, calibrator)
    scores = reliability_score(sample.probs, sensitivity=sensitivity)
    rules = []
    for j, own in enumerate(alphas):
        target = Target(own, delta / len(alphas), None if len(alphas) == 1 else j, estimand)
        if method == "plugin":
            rules.append(plugin_rule(sample, scores, target, deferral_rate))
        else:
            rules.append(certified_rule(sample, scores, target, sensitivity, threshold))
    return NeutralZone(
        classes=sample.classes,
        columns=sample.scores.schema.columns,
        rules=rules,
        method=method,
        delta=float(delta),
        sensitivity=float(sensitivity),
        n_groups=sample.n_groups,
        estimand=estimand,
        effective_size=sample.design.effective_size if sample.design.is_weighted else None,
        calibrator=calibrator,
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


def read_alphas(alpha: Alpha, sample: Sample) -> list[float]:
    """One alpha, or one for each class in the order of the columns."""
    if not isinstance(alpha, Mapping | pd.Series):
        check_fraction("alpha", alpha)
        return [float(alpha)]
    given = {sample.scores.schema.position(name, "alpha's key"): value for name, value in alpha.items()}
    absent: list[Label] = [name for j, name in enumerate(sample.classes) if j not in given]
    if absent:
        raise InputError(f"alpha has no value for class {list_names(absent)}. Give one for every class.")
    for j, value in given.items():
        check_fraction(f"alpha[{sample.classes[j]!r}]", value)
    return [float(given[j]) for j in range(len(given))]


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
