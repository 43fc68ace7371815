"""Run a study: read the cases, divide them, fit the map and certify the rule."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from geostat import storage
from geostat._process_state import ignoring
from geostat._types import Data, IntArray
from geostat.calibrators import TemperatureCalibrator
from geostat.calibrators.base import Calibrator, as_forecast, input_fields, rows_fitted_on
from geostat.exceptions import CalibrationWarning, EstimationError, InputError
from geostat.inputs.covariates import subgroup_factors
from geostat.inputs.event import event_column
from geostat.inputs.order import canonical_order
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.transform import LogTransform
from geostat.metrics.binary import fit_coefficient, one_class
from geostat.metrics.measures import LIMITS
from geostat.metrics.scores import row_brier, row_log_loss
from geostat.model import GeometricCalibrationResults
from geostat.model.results import PenalizedResults
from geostat.report.assessment import Assessment
from geostat.report.checks import CHECKS
from geostat.report.parts import BANDS, ONE_OR_THREE, Division, check_copies, divide, open_tables
from geostat.report.plan import Plan, read_plan
from geostat.report.settings import Settings, settle
from geostat.report.study import SavedFile, Study
from geostat.rules.base import DecisionRule, parts_of
from geostat.rules.costs import cost_rule
from geostat.rules.triage_fitting import check_targets, triage_for
from geostat.rules.zone_fitting import check_estimand, read_alphas, read_automate, zone_for
from geostat.workflow import fit_sample

MAX_CLASSES = 200
_MOST_CLASSES_FOR_FULL = 20
_RESAMPLES = 200


def run_study(
    data: Data,
    *,
    plan: str | os.PathLike[str] | None = None,
    calibrator: Any = None,
    labels: Data = None,
    rng: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Study:
    """Takes the arguments of ``validate``. ``options`` are those that are fields of ``Settings``."""
    agreed, saved = read_plan(plan), None
    if isinstance(calibrator, str | os.PathLike):
        path, calibrator = Path(calibrator), storage.load(calibrator)
        saved = SavedFile(path.resolve(), hashlib.sha256(path.read_bytes()).hexdigest())
    rule, fitted = (None, None) if calibrator is None else parts_of(calibrator)
    given = rule or fitted
    if given is not None:
        if options.get("scale") not in (None, given.scale):
            raise InputError(
                f"The calibrator takes the scale {given.scale!r}, not {options['scale']!r}. Leave scale= out."
            )
        options["scale"] = given.scale
    are_apart = isinstance(data, Mapping)
    settings = settle(
        options | {"seed": rng}, agreed.entries, is_saved=given is not None, are_apart=are_apart
    )
    is_review = settings.raw or given is not None
    if is_review and are_apart:
        raise InputError(ONE_OR_THREE)
    _check_plan(agreed, settings)

    tables = open_tables(data, labels, settings, progress)
    division = divide(tables, settings, given)
    copies = check_copies(division, rows_fitted_on(calibrator))
    parts, tested = division.parts, division.parts[division.tested_on]
    # The report's first page carries the warnings.
    with ignoring(CalibrationWarning):
        sample = _checked(tested.sample).with_intervals(settings.intervals)
    event = _event(sample, settings, agreed, rule)
    is_stated = settings.event is not None or sample.outcome is not None
    is_guessed = event is not None and not is_stated and (rule is None or rule._event is None)
    levels = {column: tested.levels(column) for column in settings.subgroups}
    factors = dict(levels)
    if others := {name: own for name, own in sample.covariates.items() if name not in levels}:
        factors |= subgroup_factors(others, sample.design.row_counts, BANDS)
    if settings.sites is not None and settings.sites not in levels:
        factors[settings.sites] = tested.levels(settings.sites, are_sites=True)
    second = None
    if settings.second_model is not None:
        second = tested.other_probabilities(settings.second_model, settings.scale)

    results, corrections = None, {}
    with ignoring(CalibrationWarning):
        if "certify" in parts and not settings.is_rule_planned:
            read_alphas(settings.alpha, sample, read_automate(settings.automate, sample))
            check_estimand(settings.estimand, sample)
        if "fit" in parts:
            results = _fit(parts["fit"].sample, settings, event)
            fitted = results.calibrator
            if division.tested_on == "fit" and results.structure != "identity":
                corrections = _optimism(
                    sample, lambda rows: _fit(rows, settings, event).calibrator, event, settings.seed
                )
        rule = rule or _rule(division, fitted, event, settings)
    test = Assessment(sample, settings, event, fitted, rule, second, corrections)
    return Study(
        agreed, settings, division, is_review, saved, copies, results, test, levels, factors, is_guessed
    )


def _check_plan(plan: Plan, settings: Settings) -> None:
    """Refuse what the study could not honour."""
    if plan.subgroup_limits and not settings.subgroups:
        raise InputError("The plan has [subgroup_limits], but no subgroups. Name their columns.")
    for name in (*plan.limits, *plan.subgroup_limits):
        if LIMITS[name].scope == "second" and settings.second_model is None:
            raise InputError(f"{name} is a margin against a second model. Name its columns in second_model.")
        if name == "min_net_benefit" and settings.threshold is None:
            raise InputError(f"{name} is about acting from some risk on. Give that risk as threshold.")
    known = [check.name for check in CHECKS]
    for name in settings.accept:
        if name.partition(":")[0].strip().lower() not in known:
            raise InputError(
                f"accept lists {name!r}, which is not a finding. The checks are {', '.join(known)}."
            )


def _event(sample: Sample, settings: Settings, plan: Plan, rule: DecisionRule[Any] | None) -> int | None:
    """The class that is judged alone: the one named, or the saved rule's, or the default of two."""
    own = None if rule is None else rule._event
    columns = {
        sample.scores.schema.position(name, "event") for name in (settings.event, own) if name is not None
    }
    if len(columns) > 1:
        raise InputError(f"The saved rule is for the event {own!r}. Leave event= out.")
    if columns:
        return columns.pop()
    if len(sample.classes) == 2:
        causes = () if sample.outcome is None else sample.outcome.causes
        if len(named := [j for j, name in enumerate(sample.classes) if name in causes]) == 1:
            return named[0]
        return event_column(sample.scores)
    options = {"threshold": settings.threshold, "[triage]": settings.triage}
    needs = [name for name, value in options.items() if value]
    needs += [key for key in (*plan.limits, *plan.subgroup_limits) if LIMITS[key].scope == "threshold"]
    if needs:
        raise InputError(
            f"{needs[0]} is about one event. There are {len(sample.classes)} classes, so name it with event=."
        )
    return None


def _rule(
    division: Division, calibrator: Calibrator | None, event: int | None, settings: Settings
) -> DecisionRule[Any] | None:
    sample = division.parts.get("certify", division.parts[division.tested_on]).sample
    if calibrator is None and settings.scale == "logit":
        # A rule reads logits only through a calibrator.
        calibrator = TemperatureCalibrator(
            inverse_temperature=1.0, **input_fields(sample.scores.schema, LogTransform("logit"))
        )
    if settings.costs is not None:
        classes = None if calibrator else sample.classes
        return cost_rule(settings.costs, settings.deferral_cost, calibrator, classes=classes)
    if "certify" not in division.parts:
        return None
    levels: dict[str, Any] = {"by": settings.by, "shared_threshold": settings.shared_threshold}
    if not settings.triage or event is None:
        alpha, automate = settings.alpha, settings.automate
        zone = zone_for(
            sample, calibrator, alpha, settings.delta, settings.estimand, automate=automate, **levels
        )
        return cast(DecisionRule[Any], zone)
    targets = {
        key.removeprefix("min_"): value for key, value in settings.triage.items() if key.startswith("min_")
    }
    fixed = settings.triage.get("rule_out"), settings.triage.get("rule_in")
    check_targets(targets, *fixed)
    triage = triage_for(sample, calibrator, sample.classes[event], targets, settings.delta, *fixed, **levels)
    return cast(DecisionRule[Any], triage)


def _checked(test: Sample) -> Sample:
    if len(test.classes) > MAX_CLASSES:
        raise InputError(
            f"The report takes at most {MAX_CLASSES} classes, and there are {len(test.classes):,}. Merge "
            "rare classes; or measure the map with geostat compare, or in Python with gs.metrics.evaluate."
        )
    try:
        return for_inference(test)
    except InputError as error:
        raise InputError(f"The test part is too small. {error}") from None


def _fit(sample: Sample, settings: Settings, event: int | None) -> GeometricCalibrationResults:
    """With ``"auto"``, the full map if the rows support its intervals, and else the regularized one.

    Covariates also get that one, which shrinks away those that do not help.
    """
    covariates = {name: sample.covariates[name] for name in (*settings.covariates, *settings.factors)}
    sample = replace(sample, scores=replace(sample.scores, covariates=covariates))
    # Against another class, the coefficients are the event's own.
    reference = sample.classes[-1]
    if event == len(sample.classes) - 1:
        reference = sample.classes[-2]
    fit = partial(fit_sample, sample, scale=settings.scale, floor=settings.floor, reference=reference)
    if settings.fit != "auto":
        return fit(settings.fit)
    if not covariates and len(sample.classes) <= _MOST_CLASSES_FOR_FULL and (sample.n_groups or 2) > 1:
        with suppress(EstimationError):
            full = fit("full")
            if isinstance(full, PenalizedResults) and full.supports_intervals:
                return full
    return fit("regularized")


def _optimism(
    sample: Sample, fit: Callable[[Sample], Calibrator], event: int | None, seed: int
) -> dict[Any, float]:
    """How much a map's own rows flatter it, by the bootstrap (Harrell, Lee and Mark, 1996).

    That is each figure on a resample, less that of the resample's map on the sample itself.
    ``fit`` is repeated whole, with any choice of structure. The keys are measures, or the event with a
    measure.
    """
    sample = sample.take(canonical_order(sample))
    rng, gaps = np.random.default_rng(seed), []
    for _ in range(_RESAMPLES):
        with suppress(EstimationError, InputError):
            resample = _resample(sample, rng)
            calibrator = fit(resample)
            apparent, tested = (
                _figures(as_forecast(each, calibrator.scale, calibrator), event)
                for each in (resample, sample)
            )
            gaps.append({key: apparent[key] - tested[key] for key in apparent})
    if len(gaps) < 0.9 * _RESAMPLES:
        raise InputError(
            "The cases are too few to refit the map on resamples of them. Assess them with raw=True."
        )
    return {key: float(pd.Series([gap[key] for gap in gaps]).mean()) for key in gaps[0]}


def _resample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Whole groups; or cases, within each class if the rows were sampled by class."""
    if sample.groups is None:
        strata = np.zeros_like(sample.labels) if sample.design.prevalence is None else sample.labels
        return sample.take(np.concatenate([rng.choice(rows, len(rows)) for rows in _members(strata)]))
    members = _members(sample.groups)
    drawn = [members[group] for group in rng.integers(len(members), size=len(members))]
    taken = sample.take(np.concatenate(drawn))
    return replace(
        taken, design=replace(taken.design, groups=np.repeat(np.arange(len(drawn)), list(map(len, drawn))))
    )


def _members(codes: IntArray) -> list[IntArray]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _figures(sample: Sample, event: int | None) -> dict[Any, float]:
    found: dict[Any, float] = {
        "accuracy": sample.mean(sample.correct),
        "log_loss": sample.mean(row_log_loss(sample, floor=1e-300)),
        "brier_score": sample.mean(row_brier(sample)),
    }
    if event is not None:
        one = one_class(sample.without_groups(), event)
        found[event, "brier_score"] = sample.mean((one.event - one.risk) ** 2)
        uncertainty, place = fit_coefficient(one, "slope")
        found[event, "slope"] = float(uncertainty.fit.theta[place])
    return found
