"""Run the study: every number of the report is computed here, once."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from geostat import comparison, planning
from geostat._process_state import ignoring
from geostat._types import BoolArray, FloatArray
from geostat.calibrators import TemperatureCalibrator
from geostat.calibrators.base import Calibrator, as_calibrator, as_forecast, input_fields, transform_of
from geostat.decisions import TriageRule, cost_rule
from geostat.decisions.fitting import check_targets, triage_for
from geostat.deferral import NeutralZone, ZoneEvaluation
from geostat.deferral.base import DEFERRED, DecisionRule, choose
from geostat.deferral.fitting import check_estimand, read_alphas, zone_for
from geostat.exceptions import CalibrationWarning, EstimationError, InputError
from geostat.files.predictions import read_probabilities
from geostat.inputs.columns import Schema
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.transform import LogTransform
from geostat.metrics.sites import SiteMeasures, measure_sites
from geostat.model import GeometricCalibrationResults
from geostat.model.penalized import PenalizedResults
from geostat.model_comparison import ModelComparison, compare_samples
from geostat.proofs import verify_all
from geostat.report.assessment import Assessment
from geostat.report.limits import LIMITS
from geostat.report.optimism import optimism
from geostat.report.parts import Division, Part
from geostat.report.plan import Plan
from geostat.report.settings import Settings
from geostat.report.sizing import independent_units, weakest_rule
from geostat.report.subgroups import Subgroup, in_order, read_levels
from geostat.workflow import fit_sample

MAX_CLASSES = 200
_MOST_CLASSES_FOR_FULL = 20


@dataclass(frozen=True)
class Study:
    """``results`` is None unless the map was fitted here. A review fits and certifies nothing."""

    plan: Plan
    settings: Settings
    division: Division
    saved: Mapping[str, str] | None
    copies: Sequence[str]
    is_review: bool
    results: GeometricCalibrationResults | None
    test: Assessment
    baselines: tuple[pd.DataFrame, pd.DataFrame, Mapping[str, str]] | None
    subgroups: Sequence[Subgroup]
    sites: Mapping[str, SiteMeasures]
    comparison: ModelComparison | None
    ledger: pd.DataFrame

    @property
    def calibrator(self) -> Calibrator | None:
        return self.test.calibrator

    @property
    def rule(self) -> DecisionRule[Any] | None:
        return self.test.rule

    @property
    def zone(self) -> NeutralZone | None:
        return self.rule if isinstance(self.rule, NeutralZone) else None

    @property
    def deferral(self) -> ZoneEvaluation | None:
        return self.test.evaluation if isinstance(self.test.evaluation, ZoneEvaluation) else None

    @property
    def deployable(self) -> DecisionRule[Any] | Calibrator | None:
        return self.rule or self.calibrator

    @cached_property
    def sample_size(self) -> dict[str, Any]:
        """What each part's size allows."""
        parts, metrics = self.division.parts, self.test.final.metrics
        found = {
            "independent_units": {name: independent_units(part.sample) for name, part in parts.items()},
            "accuracy_margin": (metrics["accuracy"].high - metrics["accuracy"].low) / 2,
            "ece_if_calibrated": metrics["ece_if_calibrated"].estimate,
            "reliability_sample_size": planning.reliability_sample_size(
                0.1, 0.01, len(self.test.final.sample.classes)
            ),
        }
        if "certify" not in parts or self.zone is None:
            return found
        expected = self.plan.entries.get("sample_size", {})
        return found | weakest_rule(self.zone, parts["certify"].sample, self.settings.scale, expected)

    def account(self) -> dict[str, dict[str, Any]]:
        """For each part, its rows, cases, groups, floored cells, deferred cases and cases of each class."""
        lines = {}
        for name, part in self.division.parts.items():
            sample, deferred = part.sample, None
            if self.rule is not None and name != "fit":
                deferred = float(sample.design.row_counts @ self.deferred(sample))
            lines[name] = {
                "rows": len(np.unique(part.rows)),
                "cases": sample.nobs,
                "groups": sample.n_groups,
                "floored_cells": transform_of(self.calibrator).count_floored(sample.probs)
                if self.calibrator
                else 0,
                "deferred": deferred,
                "class_counts": sample.class_counts.tolist(),
                "effective_size": sample.design.effective_size,
            }
        return lines

    def deferred(self, sample: Sample) -> BoolArray:
        assert self.rule is not None
        return np.asarray(
            choose(self.rule, as_forecast(sample, self.settings.scale, self.calibrator).probs) == DEFERRED
        )


def run_study(
    division: Division,
    plan: Plan,
    settings: Settings,
    given: DecisionRule[Any] | Calibrator | None,
    saved: Mapping[str, str] | None,
    copies: Sequence[str],
    is_review: bool,
    announce: Callable[[str], None],
) -> Study:
    parts, part = division.parts, division.parts[division.tested_on]
    sample, rule = _checked(part.sample), given if isinstance(given, DecisionRule) else None
    event = _event(sample, settings, plan, rule)
    levels = {column: read_levels(part, column) for column in settings.subgroups}
    second = _second_model(part, settings)
    announce("fitting")
    results, calibrator, flattery = None, rule.calibrator if rule else as_calibrator(given), {}
    # The report's first page carries the warnings.
    with ignoring(CalibrationWarning):
        if "certify" in parts and not settings.triage and "costs" not in plan.entries:
            read_alphas(settings.alpha, sample)
            check_estimand(settings.estimand, sample)
        if "fit" in parts:
            results = _fit(parts["fit"].sample, settings, event)
            calibrator = results.calibrator
            if division.tested_on == "fit" and results.structure != "identity":
                flattery = optimism(
                    sample, lambda rows: _fit(rows, settings, event).calibrator, event, settings.seed
                )
        rule = rule or _rule(parts.get("certify"), sample, calibrator, event, settings, plan)
    test = Assessment(sample, settings, event, calibrator, rule, flattery)
    announce("baselines")
    is_held_out = results is not None and division.tested_on != "fit"
    baselines = _baselines(parts["fit"].sample, sample, test.final.sample, settings) if is_held_out else None
    announce("subgroups")
    names = {column: in_order(own) for column, own in levels.items()}
    subgroups = [
        Subgroup(column, name, test.subgroup(np.asarray(own == name)))
        for column, own in levels.items()
        for name in names[column]
    ]
    sites, compared = {}, None
    if event is not None and test.final.risk is not None:
        for column, own in levels.items():
            sites[column] = measure_sites(
                test.final.ones[event],
                pd.Index(names[column]).get_indexer(own),
                list(names[column]),
                settings.tail,
            )
        if second is not None:
            models = {
                "second model": as_forecast(sample.with_probs(second), settings.scale),
                "this model": test.final.sample,
            }
            compared = compare_samples(
                models, "probability", sample.classes[event], settings.threshold, settings.tail
            )
    announce("proofs")
    ledger = verify_all().to_frame()
    return Study(
        plan,
        settings,
        division,
        saved,
        copies,
        is_review,
        results,
        test,
        baselines,
        subgroups,
        sites,
        compared,
        ledger,
    )


def _event(sample: Sample, settings: Settings, plan: Plan, rule: DecisionRule[Any] | None) -> int | None:
    """The class that is judged alone: the one named, or a triage rule's, or the second of two."""
    schema, own = sample.scores.schema, rule.event if isinstance(rule, TriageRule) else None
    columns = {schema.position(name, "event") for name in (settings.event, own) if name is not None}
    if len(columns) > 1:
        raise InputError(f"The saved rule is for the event {own!r}. Leave event= out.")
    if columns or len(sample.classes) == 2:
        return columns.pop() if columns else 1
    wanted = {
        "threshold": settings.threshold,
        "[triage]": settings.triage,
        "second_model": settings.second_model,
    }
    needs = [name for name, value in wanted.items() if value]
    needs += [key for key in (*plan.limits, *plan.subgroup_limits) if LIMITS[key].scope == "threshold"]
    if needs:
        raise InputError(
            f"{needs[0]} is about one event. There are {len(sample.classes)} classes, so name it with event=."
        )
    return None


def _second_model(part: Part, settings: Settings) -> FloatArray | None:
    if settings.second_model is None:
        return None
    schema, rows = Schema(part.sample.classes), np.unique(part.rows)
    values = read_probabilities(part.sheet, schema, settings.second_model, settings.scale, rows)
    return np.asarray(values[np.unique(part.rows, return_inverse=True)[1]])


def _rule(
    certify: Part | None,
    test: Sample,
    calibrator: Calibrator | None,
    event: int | None,
    settings: Settings,
    plan: Plan,
) -> DecisionRule[Any] | None:
    if calibrator is None and settings.scale == "logit":
        # A rule reads logits only through a calibrator.
        calibrator = TemperatureCalibrator(
            inverse_temperature=1.0, **input_fields(test.scores.schema, LogTransform("logit"))
        )
    if "costs" in plan.entries:
        classes = None if calibrator else test.classes
        return cost_rule(
            plan.entries["costs"], plan.entries.get("deferral_cost"), calibrator, classes=classes
        )
    if certify is None:
        return None
    if not settings.triage or event is None:
        return zone_for(certify.sample, calibrator, settings.alpha, settings.delta, settings.estimand)
    targets = {
        key.removeprefix("min_"): value for key, value in settings.triage.items() if key.startswith("min_")
    }
    fixed = settings.triage.get("rule_out"), settings.triage.get("rule_in")
    check_targets(targets, *fixed)
    return triage_for(certify.sample, calibrator, test.classes[event], targets, settings.delta, *fixed)


def _checked(test: Sample) -> Sample:
    if len(test.classes) > MAX_CLASSES:
        raise InputError(
            f"The report takes at most {MAX_CLASSES} classes, and there are {len(test.classes):,}. Use "
            "fit_regularized() and evaluate() directly."
        )
    try:
        return for_inference(test)
    except InputError as error:
        raise InputError(f"The test part is too small. {error}") from None


def _fit(sample: Sample, settings: Settings, event: int | None) -> GeometricCalibrationResults:
    """With ``"auto"``, the full map if the rows support its intervals, and else the regularized one."""
    # Against another class, the coefficients are the event's own.
    last = len(sample.classes) - 1
    fit = partial(
        fit_sample,
        sample,
        scale=settings.scale,
        floor=settings.floor,
        reference=sample.classes[last - (event == last)],
    )
    if settings.fit != "auto":
        return fit(settings.fit)
    if len(sample.classes) <= _MOST_CLASSES_FOR_FULL and (sample.n_groups or 2) > 1:
        with suppress(EstimationError):
            full = fit("full")
            if isinstance(full, PenalizedResults) and full.supports_intervals:
                return full
    return fit("regularized")


def _baselines(
    fit: Sample, test: Sample, final: Sample, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    forecasts, failures = {"geometric": final}, {}
    for name in ("uncalibrated", "temperature", "platt", "isotonic"):
        try:
            calibrator = comparison.fit_method(name, fit, settings.scale, settings.floor)
        except EstimationError as error:
            failures[name] = str(error)
        else:
            forecasts[name] = as_forecast(test, settings.scale, calibrator)
    one_fold = np.zeros(len(test.labels), dtype=np.intp)
    scores, differences = comparison.tabulate(forecasts, "geometric", one_fold, 0.345, settings.tail)
    kept = [column for column in scores.columns if not column.startswith("error_capture")]
    return scores[kept], differences[[column for column in kept if column in differences]], failures
