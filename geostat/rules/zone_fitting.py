"""Choose the threshold of a neutral zone."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.exceptions import InputError
from geostat.inference.design import EstimatedShares, sum_by
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.rules import certify
from geostat.rules.base import FittedRule
from geostat.rules.curve import running_counts
from geostat.rules.search import Search, last_of, passed_in_all, read_for_rule
from geostat.rules.subgroups import SubgroupRule
from geostat.rules.tally import Need, Tally, Trial
from geostat.rules.zone import (
    ESTIMANDS,
    METHODS,
    NeutralZone,
    Rule,
    check_sensitivity,
    least_reliability,
    most_doubt,
)
from geostat.simplex import reliability_score

Alpha = float | Mapping[Any, float | None]


@overload
def fit_neutral_zone(labels: Data, probs: Data, *, by: str, **options: Any) -> SubgroupRule: ...
@overload
def fit_neutral_zone(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha | None = None,
    delta: float = 0.05,
    automate: Iterable[Label] | None = None,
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
    covariates: Data = None,
    by: None = None,
    shared_threshold: bool = False,
) -> NeutralZone: ...
@shared  # type: ignore[misc]  # The first overload does not spell out the options again.
def fit_neutral_zone(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha | None = None,
    delta: float = 0.05,
    automate: Iterable[Label] | None = None,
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
    covariates: Data = None,
    by: str | None = None,
    shared_threshold: bool = False,
) -> NeutralZone | SubgroupRule:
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
    automate
        The only classes that may be decided; every other case is deferred. If the labels say whether an
        answer was right, ``[True]`` keeps the answers that are surely right, and not also those that are
        surely wrong.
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
    covariates
        A frame with the column ``by``, and any that the calibrator reads.
    by
        A column, such as an age band, in each of whose levels the guarantee must hold. The levels share
        delta.
    shared_threshold
        With ``by``, find thresholds that hold in every level at once, so that no decision depends on the
        level.

    Returns
    -------
    NeutralZone or SubgroupRule
        The second with ``by``. Both have ``decide``, ``evaluate`` and ``summary``.

    References
    ----------
    Angelopoulos, Bates, Candes, Jordan and Lei (2021), Learn then Test.

    Examples
    --------
    >>> [fit_neutral_zone([1] * n, [0.9] * n, alpha=0.05).certified for n in (58, 59)]
    [False, True]
    """
    estimated = prevalence if isinstance(prevalence, EstimatedShares) else None
    shares = prevalence.estimate if isinstance(prevalence, EstimatedShares) else prevalence
    design = freq_weights, sampling_weights, shares, groups
    sample, fitted = read_for_rule(
        labels, probs, calibrator, classes, design, covariates, by, must_be_unseen=method == "certified"
    )
    if alpha is not None and deferral_rate is not None and method == "plugin":
        raise InputError("alpha and deferral_rate each fix the threshold. Give only one of them.")
    zone: NeutralZone | SubgroupRule = zone_for(
        sample,
        fitted,
        0.05 if alpha is None else alpha,
        delta,
        estimand,
        automate=automate,
        method=method,
        sensitivity=sensitivity,
        threshold=threshold,
        deferral_rate=deferral_rate,
        estimated=estimated,
        by=by,
        shared_threshold=shared_threshold,
    )
    return zone


def zone_for(
    sample: Sample,
    calibrator: Calibrator | None,
    alpha: Alpha,
    delta: float,
    estimand: str = "row",
    *,
    automate: Iterable[Label] | None = None,
    **options: Any,
) -> Any:
    """For a classifier's checked outputs. The ``options`` are those of ``ZoneSearch``."""
    check_estimand(estimand, sample)
    chosen = read_automate(automate, sample)
    alphas = read_alphas(alpha, sample, chosen)
    if len(alphas) > 1:
        chosen = None
    search = ZoneSearch(alphas=alphas, automate=chosen, delta=delta, estimand=estimand, **options)
    return search.run(as_forecast(sample, "probability", calibrator), calibrator)


@dataclass(frozen=True, kw_only=True)
class ZoneSearch(Search):
    """``alphas`` holds one for all the classes in ``automate``, or one for each class."""

    alphas: Sequence[float | None]
    automate: Sequence[Label] | None = None
    estimand: str = "row"
    method: str = "certified"
    sensitivity: float = 1.0
    threshold: float | None = None
    deferral_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, METHODS)
        check_sensitivity(self.sensitivity)
        if self.threshold is not None:
            check_fraction("threshold", self.threshold, allow_zero=True)
            if self.method != "certified":
                raise InputError('threshold= is a value to certify. Leave it out, or use method="certified".')
        if self.deferral_rate is not None:
            check_fraction("deferral_rate", self.deferral_rate, allow_zero=True)
            if self.method != "plugin":
                raise InputError(
                    'A deferral rate promises nothing about errors. Pass method="plugin" with it.'
                )
            if self.automate is not None:
                raise InputError("automate= defers whole classes, whatever the deferral_rate. Give only one.")
        if self.by is not None and self.method != "certified":
            raise InputError('by= asks for a guarantee in each level, which method="plugin" cannot give.')

    @property
    def _each_delta(self) -> float:
        return self.delta / sum(alpha is not None for alpha in self.alphas)

    def fewest_cases(self) -> int:
        return certify.flawless_cases_needed(max(alpha or 0.0 for alpha in self.alphas), self._each_delta)

    def first_errors(self, calibrated: Sample) -> dict[str, tuple[FloatArray, BoolArray]]:
        if self.method == "plugin":
            return {}
        return {"most confident errors": (calibrated.confidence, ~calibrated.correct)}

    def rules(self, parts: Sequence[Sample]) -> list[FittedRule[Any]]:
        classes = parts[0].classes
        if len(self.alphas) == 1:
            columns = [[classes.index(name) for name in self.automate or classes]]
        else:
            columns = [[j] for j in range(len(classes))]
        predictions = [_Predictions.of(part, self.sensitivity, self.estimand) for part in parts]
        by_class = [
            self._rules([each.only(own) for each in predictions], alpha)
            for own, alpha in zip(columns, self.alphas, strict=True)
        ]
        zones: list[FittedRule[Any]] = []
        for each, rules in zip(predictions, zip(*by_class, strict=True), strict=True):
            zone = NeutralZone(
                **self.record(each.sample),
                rules=rules,
                method=self.method,
                delta=float(self.delta),
                sensitivity=float(self.sensitivity),
                estimand=self.estimand,
                automate=self.automate,
            )
            # The first place counts the deferred.
            counts = sum_by(zone._choices(each.predicted, each.scores) + 1, each.weights, len(classes) + 1)
            zones.append(replace(zone, automated_as=counts[1:].tolist()))
        return zones

    def _rules(self, parts: Sequence["_Predictions"], alpha: float | None) -> list[Rule]:
        """One threshold, with its evidence in each part."""
        if alpha is None:
            return [Rule(threshold=None, alpha=None, cases=p.cases, automated=0.0, errors=0.0) for p in parts]
        if self.method == "plugin":
            return [self._plugin_rule(part, alpha) for part in parts]
        thresholds = (
            certify.grid(alpha, self.sensitivity)
            if self.threshold is None
            else np.array([float(self.threshold)])
        )
        cuts = self._cuts(thresholds)
        trials = [self._trial(part, cuts, alpha) for part in parts]
        fewest = min(part.flawless_units for part in parts)
        found, rules = last_of(passed_in_all(trials, self._levels(alpha, fewest))), []
        for part, trial in zip(parts, trials, strict=True):
            if found is not None:
                need = Need(found)
            elif (
                alone := last_of(passed_in_all([trial], self._levels(alpha, part.flawless_units)))
            ) is not None:
                need = Need(alone, math.floor(part.cases))
            else:
                need = trial.need(self._levels(alpha, math.inf))
            automated = part.weights * (part.scores >= cuts[need.place])
            rules.append(
                Rule(
                    threshold=None if found is None else float(thresholds[found]),
                    alpha=alpha,
                    cases=part.cases,
                    automated=float(automated.sum()),
                    errors=float(automated @ part.wrong),
                    cases_needed=need.cases,
                    groups_needed=need.groups,
                )
            )
        return rules

    def _levels(self, alpha: float, units: float) -> FloatArray:
        """The part of delta that each threshold brings."""
        if self.threshold is not None:
            return np.array([self._each_delta])
        if self.estimand == "group":
            # The betting test gains nothing from the share that lets a flawless sample certify.
            units = math.inf
        return self._each_delta * certify.shares(alpha, self._each_delta, units)

    def _cuts(self, thresholds: FloatArray) -> FloatArray:
        """The least R that each threshold automates."""
        return least_reliability(most_doubt(thresholds, self.sensitivity), self.sensitivity)

    def _trial(self, part: "_Predictions", cuts: FloatArray, alpha: float) -> Trial:
        tally = Tally(part.scores, part.wrong, cuts, part.sample.design)
        trial = tally.error_trial(alpha, self._each_delta, part.error_weights, part.cases)
        if self.estimand == "group":
            return replace(trial, pvalues=tally.group_pvalues(alpha), is_binomial=False)
        if self.estimated is None:
            return trial
        schema = part.sample.scores.schema
        order = np.argsort(
            [schema.position(name, "prevalence's key") for name in self.estimated.estimate.index]
        )
        covariance = self.estimated.covariance.to_numpy()[np.ix_(order, order)]
        return replace(
            trial, pvalues=tally.with_share_error(trial.pvalues, alpha, covariance), is_binomial=False
        )

    def _plugin_rule(self, part: "_Predictions", alpha: float) -> Rule:
        rows = part.rows & (part.weights > 0)
        levels, automated, errors = running_counts(part.scores[rows], part.wrong[rows], part.weights[rows])
        last_tie = np.searchsorted(-levels, -self._cuts(levels), side="right") - 1
        automated, errors = automated[last_tie], errors[last_tie]
        if self.deferral_rate is None:
            places = np.flatnonzero(errors <= alpha * automated * (1 + 1e-12))[-1:]
        else:
            deferred = automated[-1] - automated
            places = np.flatnonzero(deferred <= self.deferral_rate * automated[-1] * (1 + 1e-12))[:1]
        return Rule(
            threshold=float(levels[places[0]]) if len(places) else None,
            alpha=alpha if self.deferral_rate is None else None,
            cases=part.cases,
            automated=float(automated[places].sum()),
            errors=float(errors[places].sum()),
        )


@dataclass(frozen=True)
class _Predictions:
    """Each row's most probable class, its R, and what it counts for. R is -1 in a row that is left out."""

    sample: Sample
    predicted: IntArray
    scores: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, sample: Sample, sensitivity: float, estimand: str) -> "_Predictions":
        weights = sample.weights
        if estimand == "group" and sample.groups is not None:
            weights = weights / sum_by(sample.groups, weights)[sample.groups]
        scores = reliability_score(sample.probs, sensitivity=sensitivity)
        return cls(sample, sample.predicted, scores, weights)

    def only(self, columns: Sequence[int]) -> "_Predictions":
        if len(columns) == len(self.sample.classes):
            return self
        return replace(self, scores=np.where(np.isin(self.predicted, columns), self.scores, -1.0))

    @cached_property
    def rows(self) -> BoolArray:
        return np.asarray(self.scores >= 0)

    @property
    def wrong(self) -> BoolArray:
        return np.asarray(self.predicted != self.sample.labels)

    @cached_property
    def cases(self) -> float:
        return float(self.weights @ self.rows)

    @cached_property
    def error_weights(self) -> FloatArray:
        """What each row would weigh, had it been wrongly predicted as a class that is left in."""
        predicted = np.where(self.rows, self.predicted, self.predicted[self.rows.argmax()])
        return self.sample.design.weights_if(predicted, other=True)

    @cached_property
    def flawless_units(self) -> float:
        """The independent cases that these rows would be worth if all were right."""
        design, weights = self.sample.design, self.weights * self.rows
        if not weights.any():
            return 0.0
        units = self.cases / float(self.error_weights.max())
        if design.groups is None:
            return units
        return (
            units
            * float(weights @ design.case_weights)
            / float(np.square(sum_by(design.groups, weights)).sum())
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


def read_automate(automate: Iterable[Label] | None, sample: Sample) -> list[Label] | None:
    """The classes that may be decided, in the order of the columns, or None for all."""
    if automate is None:
        return None
    if isinstance(automate, str | Mapping) or not isinstance(automate, Iterable):
        raise InputError(
            f"automate must be a list of classes, such as [{sample.classes[-1]!r}], not {automate!r}."
        )
    columns = sorted({sample.scores.schema.position(name, "automate") for name in automate})
    if not columns:
        raise InputError("automate lists no class, so nothing could be automated. List one, or leave it out.")
    return [sample.classes[j] for j in columns]


def read_alphas(alpha: Alpha, sample: Sample, automate: Sequence[Label] | None = None) -> list[float | None]:
    """One alpha, or one for each class in the order of the columns."""
    if not isinstance(alpha, Mapping | pd.Series):
        check_fraction("alpha", alpha)
        return [float(alpha)]
    given: dict[Label, float | None] = {}
    for key, value in alpha.items():
        name = sample.classes[sample.scores.schema.position(key, "alpha's key")]
        if value is None or (isinstance(alpha, pd.Series) and pd.isna(value)):
            given[name] = None
        else:
            check_fraction(f"alpha[{name!r}]", value)
            given[name] = float(value)
    if absent := [name for name in automate or sample.classes if name not in given]:
        raise InputError(f"alpha has no value for class {list_names(absent)}. Give one for every class.")
    with_alpha = [name for name in sample.classes if given.get(name) is not None]
    if not with_alpha:
        raise InputError("Every class's alpha is None, so nothing could be automated. Give one a value.")
    if automate is not None and with_alpha != list(automate):
        raise InputError(
            f"automate lists {list_names(automate)}, but alpha has values for {list_names(with_alpha)}. Make "
            "them agree."
        )
    return [given.get(name) for name in sample.classes]
