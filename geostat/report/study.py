"""Run the study: read the cases, fit the map, certify the rule, and hold what is measured of both."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geostat import comparison, proofs, storage
from geostat._process_state import ignoring
from geostat._types import Data
from geostat.calibrators import TemperatureCalibrator
from geostat.calibrators.base import Calibrator, as_forecast, input_fields, rows_fitted_on, transform_of
from geostat.deployable import DEFERRED, Deployable
from geostat.exceptions import CalibrationWarning, EstimationError, InputError
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.transform import LogTransform
from geostat.metrics.measures import LIMITS
from geostat.metrics.sites import SiteMeasures, measure_sites
from geostat.model import GeometricCalibrationResults
from geostat.model.penalized import PenalizedResults
from geostat.model_comparison import ModelComparison, compare_samples
from geostat.proofs.record import recorded_ledger
from geostat.report.assessment import Assessment, Subgroup
from geostat.report.optimism import optimism
from geostat.report.parts import ONE_OR_THREE, Division, check_copies, divide, open_tables
from geostat.report.plan import Plan, read_plan
from geostat.report.settings import Settings, settle
from geostat.rules.base import DecisionRule, parts_of
from geostat.rules.costs import cost_rule
from geostat.rules.triage_fitting import check_targets, triage_for
from geostat.rules.zone import NeutralZone
from geostat.rules.zone_fitting import check_estimand, read_alphas, zone_for
from geostat.workflow import fit_sample

MAX_CLASSES = 200
_MOST_CLASSES_FOR_FULL = 20


@dataclass(frozen=True)
class SavedFile:
    path: Path
    sha256: str


@dataclass(frozen=True)
class Baselines:
    """Other methods, fitted and scored on the same parts. ``failures`` says why one could not be fitted."""

    scores: pd.DataFrame
    differences: pd.DataFrame
    failures: Mapping[str, str]


@dataclass(frozen=True)
class Study:
    """A review fits and certifies nothing. ``results`` is None unless the map was fitted here."""

    plan: Plan
    settings: Settings
    division: Division
    is_review: bool
    saved: SavedFile | None
    copies: Sequence[str]  # Cautions on rows that recur across the parts.
    results: GeometricCalibrationResults | None
    test: Assessment
    levels: Mapping[str, pd.Categorical]  # Of each subgroup column, on the test part.

    @property
    def calibrator(self) -> Calibrator | None:
        return self.test.calibrator

    @property
    def rule(self) -> DecisionRule[Any] | None:
        return self.test.rule

    @property
    def zone(self) -> NeutralZone | None:
        """The rule, if it is a neutral zone, for which ``Report`` and report.json have entries of its own."""
        return self.rule if isinstance(self.rule, NeutralZone) else None

    @property
    def deployable(self) -> Deployable | None:
        return self.rule or self.calibrator

    @property
    def paths(self) -> list[Path]:
        """The files that were read, which saving the report must not replace."""
        paths = [each.path for table in self.division.tables.values() for each in table.inputs.values()]
        paths += [self.plan.path, self.saved.path if self.saved else None]
        return [path.resolve() for path in paths if path is not None]

    @cached_property
    def ledger(self) -> pd.DataFrame:
        return proofs.verify_all().to_frame() if self.settings.ledger else recorded_ledger()

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        return [
            Subgroup(column, level, self.test.subgroup(np.asarray(levels == level)))
            for column, levels in self.levels.items()
            for level in levels.categories
        ]

    @cached_property
    def sites(self) -> dict[str, SiteMeasures]:
        """The event's measures at each level of each subgroup column."""
        if self.test.event is None or self.test.final.risk is None:
            return {}
        whole = self.test.final.binary[self.test.event]
        return {
            column: measure_sites(whole, levels.codes, list(levels.categories), self.settings.tail)
            for column, levels in self.levels.items()
        }

    @cached_property
    def comparison(self) -> ModelComparison | None:
        test, settings = self.test, self.settings
        if test.second is None or test.event is None or test.final.risk is None:
            return None
        models = {"second model": test.second.sample, "this model": test.final.sample}
        event = test.given.classes[test.event]
        return compare_samples(models, "probability", event, settings.threshold, settings.tail)

    @cached_property
    def baselines(self) -> Baselines | None:
        if self.results is None or self.division.tested_on == "fit":
            return None
        fit, settings = self.division.parts["fit"].sample, self.settings
        forecasts, failures = {"geometric": self.test.final.sample}, {}
        for name in ("uncalibrated", "temperature", "platt", "isotonic"):
            try:
                calibrator = comparison.fit_method(name, fit, settings.scale, settings.floor)
            except EstimationError as error:
                failures[name] = str(error)
            else:
                forecasts[name] = as_forecast(self.test.given, settings.scale, calibrator)
        one_fold = np.zeros(len(self.test.given.labels), dtype=np.intp)
        tables = comparison.tabulate(forecasts, "geometric", one_fold, 0.345, settings.tail)
        scores, differences = (table.filter(regex="^(?!error_capture)") for table in tables)
        return Baselines(scores, differences, failures)

    @cached_property
    def account(self) -> dict[str, dict[str, Any]]:
        """For each part, its rows, cases, groups, floored cells, deferred cases and cases of each class."""
        lines = {}
        for name, part in self.division.parts.items():
            sample, floored, deferred = part.sample, 0, None
            if self.calibrator is not None:
                floored = transform_of(self.calibrator).count_floored(sample.probs)
            if self.rule is not None and name != "fit":
                choices = self.rule._choose(as_forecast(sample, self.settings.scale, self.calibrator).scores)
                deferred = float(sample.design.row_counts @ (choices == DEFERRED))
            lines[name] = {
                "rows": len(np.unique(part.rows)),
                "cases": sample.nobs,
                "groups": sample.n_groups,
                "floored_cells": floored,
                "deferred": deferred,
                "class_counts": sample.class_counts.tolist(),
                "effective_size": sample.design.effective_size,
            }
        return lines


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
    if agreed.subgroup_limits and not settings.subgroups:
        raise InputError("The plan has [subgroup_limits], but no subgroups. Name their columns.")

    tables = open_tables(data, labels, settings, progress)
    known = None if given is None else given._schema
    division = divide(tables, settings, known, ["test"] if is_review else settings.parts)
    copies = check_copies(division, rows_fitted_on(calibrator))
    parts, tested = division.parts, division.parts[division.tested_on]
    sample = _checked(tested.sample)
    event = _event(sample, settings, agreed, rule)
    levels = {column: tested.levels(column) for column in settings.subgroups}
    second = None
    if settings.second_model is not None:
        second = tested.other_probabilities(settings.second_model, settings.scale)

    results, corrections = None, {}
    # The report's first page carries the warnings.
    with ignoring(CalibrationWarning):
        if "certify" in parts and not settings.is_rule_planned:
            read_alphas(settings.alpha, sample)
            check_estimand(settings.estimand, sample)
        if "fit" in parts:
            results = _fit(parts["fit"].sample, settings, event)
            fitted = results.calibrator
            if division.tested_on == "fit" and results.structure != "identity":
                corrections = optimism(
                    sample, lambda rows: _fit(rows, settings, event).calibrator, event, settings.seed
                )
        rule = rule or _rule(division, fitted, event, settings)
    test = Assessment(sample, settings, event, fitted, rule, second, corrections)
    return Study(agreed, settings, division, is_review, saved, copies, results, test, levels)


def _event(sample: Sample, settings: Settings, plan: Plan, rule: DecisionRule[Any] | None) -> int | None:
    """The class that is judged alone: the one named, or the saved rule's, or the second of two."""
    own = None if rule is None else rule._event
    columns = {
        sample.scores.schema.position(name, "event") for name in (settings.event, own) if name is not None
    }
    if len(columns) > 1:
        raise InputError(f"The saved rule is for the event {own!r}. Leave event= out.")
    if columns:
        return columns.pop()
    if len(sample.classes) == 2:
        return 1
    options = {
        "threshold": settings.threshold,
        "[triage]": settings.triage,
        "second_model": settings.second_model,
    }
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
    if not settings.triage or event is None:
        return zone_for(sample, calibrator, settings.alpha, settings.delta, settings.estimand)
    targets = {
        key.removeprefix("min_"): value for key, value in settings.triage.items() if key.startswith("min_")
    }
    fixed = settings.triage.get("rule_out"), settings.triage.get("rule_in")
    check_targets(targets, *fixed)
    return triage_for(sample, calibrator, sample.classes[event], targets, settings.delta, *fixed)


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
    """With ``"auto"``, the full map if the rows support its intervals, and else the regularized one."""
    # Against another class, the coefficients are the event's own.
    reference = sample.classes[-1]
    if event == len(sample.classes) - 1:
        reference = sample.classes[-2]
    fit = partial(fit_sample, sample, scale=settings.scale, floor=settings.floor, reference=reference)
    if settings.fit != "auto":
        return fit(settings.fit)
    if len(sample.classes) <= _MOST_CLASSES_FOR_FULL and (sample.n_groups or 2) > 1:
        with suppress(EstimationError):
            full = fit("full")
            if isinstance(full, PenalizedResults) and full.supports_intervals:
                return full
    return fit("regularized")
