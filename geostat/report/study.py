"""Run the study: every number of the report is computed here, once."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geostat import comparison, planning
from geostat._types import BoolArray, Prevalence
from geostat.calibrators.base import Calibrator, as_forecast, transform_of
from geostat.deferral import NeutralZone, ZoneEvaluation
from geostat.deferral.base import DEFERRED, choose, evaluate_rule
from geostat.deferral.fitting import Alpha, check_estimand, read_alphas, zone_for
from geostat.diagnostics.cumulative import run_cumulative_test
from geostat.diagnostics.kernel import run_kernel_test
from geostat.exceptions import CalibrationWarning, EstimationError, InputError
from geostat.inference.interval import UNDEFINED, Interval
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.evaluation import measure
from geostat.metrics.measures import compare_all
from geostat.metrics.one_class import CALIBRATION, DISCRIMINATION, measure_classes
from geostat.metrics.overall import OVERALL, Forecasts, log_loss_interval
from geostat.model import GeometricCalibrationResults
from geostat.model.penalized import PenalizedResults
from geostat.proofs import verify_all
from geostat.report.parts import Division
from geostat.report.plan import Plan
from geostat.report.sizing import independent_units, weakest_rule
from geostat.report.subgroups import Subgroup, measure_subgroups, read_levels
from geostat.workflow import fit_sample

MAX_CLASSES = 200
_MOST_CLASSES_FOR_FULL = 20

Intervals = Mapping[str, Interval]


@dataclass(frozen=True)
class Settings:
    """Every choice that the figures depend on."""

    alpha: Alpha
    delta: float
    confidence: float
    fit: str
    scale: str
    floor: float | None
    seed: int
    groups: str | None
    ids: str | None
    subgroups: Sequence[str]
    estimand: str
    sampling_weights: str | None
    prevalence: Prevalence | None

    @property
    def tail(self) -> float:
        return round(1 - self.confidence, 12)


@dataclass(frozen=True)
class Stage:
    """The test part's probabilities before or after calibration, and what was measured on them."""

    sample: Sample
    metrics: Intervals
    classes: Sequence[Intervals]
    tests: Mapping[str, Any]

    @classmethod
    def of(cls, sample: Sample, settings: Settings) -> "Stage":
        tail = settings.tail
        tests = {
            "top": run_cumulative_test(sample, "top"),
            "classwise": run_cumulative_test(sample, "classwise"),
            "kernel": run_kernel_test(sample, np.random.default_rng(settings.seed)),
        }
        return cls(
            sample, measure(sample, tail), measure_classes(DISCRIMINATION | CALIBRATION, sample, tail), tests
        )


@dataclass(frozen=True)
class Study:
    """``results`` is None unless the map was fitted here; ``after`` is None for raw probabilities."""

    plan: Plan
    settings: Settings
    division: Division
    saved: Mapping[str, str] | None
    copies: Sequence[str]
    results: GeometricCalibrationResults | None
    calibrator: Calibrator | None
    zone: NeutralZone | None
    before: Stage
    after: Stage | None
    change: Intervals | None
    baselines: tuple[pd.DataFrame, pd.DataFrame, Mapping[str, str]] | None
    deferral: ZoneEvaluation | None
    subgroups: Sequence[Subgroup]
    ledger: pd.DataFrame

    @property
    def final(self) -> Stage:
        return self.after or self.before

    @property
    def deployable(self) -> NeutralZone | Calibrator | None:
        return self.zone or self.calibrator

    @cached_property
    def floored_change(self) -> Interval | None:
        """If the raw probabilities hold zeros, the change in log loss once they have the map's own floor.

        Any map beats an infinite loss, so the plain change would pass even one that ruins the other cases.
        """
        raw = self.before.sample
        if self.calibrator is None or self.calibrator.floor is None or raw.probs.all():
            return None
        floored = transform_of(self.calibrator).floored(raw.probs)
        baseline = raw.with_probs(floored / floored.sum(axis=1, keepdims=True))
        return log_loss_interval(for_inference(self.final.sample), self.settings.tail, baseline)

    @property
    def log_loss_change(self) -> Interval:
        """The change that the verdict, the warnings and the first page go by."""
        return self.floored_change or (self.change["log_loss"] if self.change else UNDEFINED)

    @cached_property
    def sample_size(self) -> dict[str, Any]:
        """What each part's size allows."""
        parts, metrics = self.division.parts, self.final.metrics
        found = {
            "independent_units": {name: independent_units(part.sample) for name, part in parts.items()},
            "accuracy_margin": (metrics["accuracy"].high - metrics["accuracy"].low) / 2,
            "ece_if_calibrated": metrics["ece_if_calibrated"].estimate,
            "reliability_sample_size": planning.reliability_sample_size(
                0.1, 0.01, len(self.final.sample.classes)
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
            if self.zone is not None and name != "fit":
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
        assert self.zone is not None
        return np.asarray(
            choose(self.zone, as_forecast(sample, self.settings.scale, self.calibrator).probs) == DEFERRED
        )


def run_study(
    division: Division,
    plan: Plan,
    settings: Settings,
    given: NeutralZone | Calibrator | None,
    saved: Mapping[str, str] | None,
    copies: Sequence[str],
    announce: Callable[[str], None],
) -> Study:
    parts, scale, tail = division.parts, settings.scale, settings.tail
    test = _checked(parts["test"].sample)
    levels = {column: read_levels(parts["test"], column) for column in settings.subgroups}
    results, baselines = None, None
    zone, calibrator = (given, given.calibrator) if isinstance(given, NeutralZone) else (None, given)
    announce("fitting")
    if "fit" in parts:
        read_alphas(settings.alpha, test)
        check_estimand(settings.estimand, test)
        results = _fit(parts["fit"].sample, settings)
        calibrator = results.calibrator
        zone = zone_for(
            parts["certify"].sample, calibrator, settings.alpha, settings.delta, settings.estimand
        )
    announce("measuring")
    before = Stage.of(as_forecast(test, scale), settings)
    after = Stage.of(as_forecast(test, scale, calibrator), settings) if calibrator else None
    final = (after or before).sample
    announce("baselines")
    if "fit" in parts:
        baselines = _baselines(parts["fit"].sample, test, final, settings)
    announce("subgroups")
    choices = None if zone is None else choose(zone, final.probs)
    subgroups = [
        line for name in levels for line in measure_subgroups(name, levels[name], final, choices, tail)
    ]
    announce("proofs")
    return Study(
        plan=plan,
        settings=settings,
        division=division,
        saved=saved,
        copies=copies,
        results=results,
        calibrator=calibrator,
        zone=zone,
        before=before,
        after=after,
        change=compare_all(OVERALL, Forecasts(before.sample), Forecasts(final), tail) if after else None,
        baselines=baselines,
        deferral=None if zone is None else evaluate_rule(zone, final, tail),
        subgroups=subgroups,
        ledger=verify_all().to_frame(),
    )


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


def _fit(sample: Sample, settings: Settings) -> GeometricCalibrationResults:
    """With ``"auto"``, the full map if the rows support its intervals, and else the regularized one."""
    with warnings.catch_warnings():
        # The report's first page carries them.
        warnings.simplefilter("ignore", CalibrationWarning)
        if settings.fit != "auto":
            return fit_sample(sample, settings.fit, settings.scale, settings.floor)
        if len(sample.classes) <= _MOST_CLASSES_FOR_FULL and (sample.n_groups or 2) > 1:
            try:
                full = fit_sample(sample, "full", settings.scale, settings.floor)
            except EstimationError:
                full = None
            if isinstance(full, PenalizedResults) and full.supports_intervals:
                return full
        return fit_sample(sample, "regularized", settings.scale, settings.floor)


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
