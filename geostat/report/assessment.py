"""What is measured on a set of rows: the test part, or one subgroup of it. Each figure is computed once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import BoolArray, IntArray
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.decisions import RuleEvaluation, TriageRule
from geostat.decisions.thresholds import AT_THRESHOLD, Cut
from geostat.decisions.triage import TARGETS
from geostat.deferral import ZoneEvaluation
from geostat.deferral.base import DEFERRED, DecisionRule, choose, evaluate_rule
from geostat.deferral.evaluation import ZONE, Decisions, confusion_table
from geostat.diagnostics.cumulative import run_cumulative_test
from geostat.diagnostics.kernel import run_kernel_test
from geostat.inference.interval import UNDEFINED, Interval, transformed
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import Sample
from geostat.metrics.measures import compare_all, measure_all
from geostat.metrics.one_class import CALIBRATION, DISCRIMINATION, ERRORS, OneClass, split_classes
from geostat.metrics.overall import OVERALL, Forecasts, log_loss_interval
from geostat.metrics.risk import RISK
from geostat.metrics.sites import within_site
from geostat.report.settings import Settings

Intervals = Mapping[str, Interval]
BY_CLASS = DISCRIMINATION | CALIBRATION | ERRORS


@dataclass(frozen=True)
class Stage:
    """The probabilities before or after calibration. ``optimism`` is taken off figures that are in-sample."""

    forecasts: Forecasts
    settings: Settings
    event: int | None
    optimism: Mapping[Any, float] = field(default_factory=dict)
    _known: dict[tuple[int, str], Interval] = field(default_factory=dict)

    @property
    def sample(self) -> Sample:
        return self.forecasts.sample

    @cached_property
    def metrics(self) -> Intervals:
        found = measure_all(OVERALL, self.forecasts, self.settings.tail)
        return {key: self.corrected(key, interval) for key, interval in found.items()}

    @cached_property
    def ones(self) -> list[OneClass]:
        return split_classes(self.sample)

    def of_class(self, j: int, key: str) -> Interval:
        if (j, key) not in self._known:
            self._known[j, key] = self.corrected(
                (j, key), (RISK | BY_CLASS)[key].compute(self.ones[j], self.settings.tail)
            )
        return self._known[j, key]

    @cached_property
    def classes(self) -> list[Intervals]:
        return [{key: self.of_class(j, key) for key in BY_CLASS} for j in range(len(self.ones))]

    @cached_property
    def risk(self) -> Intervals | None:
        """The event's measures, if there is an event, and both outcomes occur."""
        if self.event is None or not 0 < self.ones[self.event].events < self.sample.nobs:
            return None
        return {key: self.of_class(self.event, key) for key in RISK}

    def worst_error(self, key: str) -> tuple[int | None, Interval]:
        """The largest of the top label's and each class's calibration errors, and whose it is.

        The top label's alone can cancel a shift between classes. The lower limit allows for their number.
        """
        columns = [self.event or 0] if len(self.ones) == 2 else range(len(self.ones))
        found: dict[int | None, Interval] = {
            **{j: self.of_class(j, key) for j in columns},
            None: self.metrics[key],
        }
        worst, tail = max(found, key=lambda j: found[j].estimate), self.settings.tail / len(found)
        own = (
            OVERALL[key].compute(self.forecasts, tail)
            if worst is None
            else ERRORS[key].compute(self.ones[worst], tail)
        )
        return worst, Interval(own.estimate, own.low, max(each.high for each in found.values()), own.method)

    @cached_property
    def tests(self) -> Mapping[str, Any]:
        return {
            "top": run_cumulative_test(self.sample, "top"),
            "classwise": run_cumulative_test(self.sample, "classwise"),
            "kernel": run_kernel_test(self.sample, np.random.default_rng(self.settings.seed)),
        }

    def corrected(self, key: object, interval: Interval) -> Interval:
        if key not in self.optimism:
            return interval
        moved = transformed(interval, lambda value: value - self.optimism[key])
        return Interval(moved.estimate, moved.low, moved.high, f"{moved.method}, less bootstrap optimism")


@dataclass(frozen=True)
class Assessment:
    """``given`` holds the classifier's own outputs. ``event`` is a column, if one class is judged alone."""

    given: Sample
    settings: Settings
    event: int | None
    calibrator: Calibrator | None
    rule: DecisionRule[Any] | None
    optimism: Mapping[Any, float] = field(default_factory=dict)

    def subgroup(self, rows: BoolArray) -> "Assessment":
        return replace(self, given=within_site(self.given.subpopulation(rows)))

    @cached_property
    def before(self) -> Stage:
        return Stage(Forecasts(as_forecast(self.given, self.settings.scale)), self.settings, self.event)

    @cached_property
    def after(self) -> Stage | None:
        if self.calibrator is None:
            return None
        forecasts = Forecasts(as_forecast(self.given, self.settings.scale, self.calibrator))
        return Stage(forecasts, self.settings, self.event, self.optimism)

    @property
    def final(self) -> Stage:
        return self.after or self.before

    @cached_property
    def change(self) -> Intervals | None:
        if self.after is None:
            return None
        found = compare_all(OVERALL, self.before.forecasts, self.after.forecasts, self.settings.tail)
        return {key: self.after.corrected(key, interval) for key, interval in found.items()}

    @cached_property
    def floored_change(self) -> Interval | None:
        """If the raw probabilities hold zeros, the change in log loss with those at the map's floor.

        Any map beats an infinite loss. The other probabilities stay as they are, so the baseline is never the
        worse for it.
        """
        raw = self.before.sample
        if self.calibrator is None or self.calibrator.floor is None or raw.probs.all():
            return None
        baseline = raw.with_probs(np.where(raw.probs > 0, raw.probs, self.calibrator.floor))
        return self.final.corrected(
            "log_loss", log_loss_interval(self.final.sample, self.settings.tail, baseline)
        )

    @property
    def log_loss_change(self) -> Interval:
        """The change that the verdict, the warnings and the first page go by."""
        return self.floored_change or (self.change["log_loss"] if self.change else UNDEFINED)

    @cached_property
    def choices(self) -> IntArray | None:
        return None if self.rule is None else choose(self.rule, self.final.sample.probs)

    @cached_property
    def evaluation(self) -> ZoneEvaluation | RuleEvaluation | None:
        return None if self.rule is None else evaluate_rule(self.rule, self.final.sample, self.settings.tail)

    @cached_property
    def cases_decided(self) -> pd.DataFrame | None:
        """The confusion table of the cases that were seen, whatever their sampling weights."""
        if self.rule is None or self.choices is None:
            return None
        design = replace(self.given.design, sampling_weights=None, prevalence=None)
        return confusion_table(replace(self.given, design=design), self.choices, self.rule.decisions)

    @cached_property
    def of_rule(self) -> Intervals:
        """The figures that any rule has; with an event, also those of ruling it out and in."""
        if self.rule is None or self.choices is None:
            return {}
        sample, tail, automated = self.final.sample, self.settings.tail, self.choices != DEFERRED
        decisions, found = Decisions(sample, self.choices), {}
        for key in ("deferral_rate", "automated_error", "error_capture"):
            found[key] = ZONE[key].compute(decisions, tail)
        if self.event is not None:
            one = self.final.ones[self.event]
            ruled_in = self.choices == self.rule.decisions.index(one.name)
            for key, (is_out, *_) in TARGETS.items():
                found[key] = AT_THRESHOLD[key].compute(
                    Cut(one, ruled_in | ~automated if is_out else ruled_in, True), tail
                )
            if isinstance(self.rule, TriageRule) and len(sample.classes) > 2:
                wrong = ruled_in != one.event
                found["automated_error"] = proportion_interval(
                    wrong, automated, sample.design, tail, assume_unseen_clusters=True
                )
        return found

    @cached_property
    def at_threshold(self) -> Intervals:
        if self.event is None or self.settings.threshold is None:
            return {}
        one = self.final.ones[self.event]
        measures = {key: each for key, each in AT_THRESHOLD.items() if one.events or key in TARGETS}
        return measure_all(measures, Cut.at(one, self.settings.threshold), self.settings.tail)

    @property
    def is_judged_at_threshold(self) -> bool:
        """Whether sensitivity and its kin are those of the plan's threshold, and not of the rule."""
        return self.settings.threshold is not None and not isinstance(self.rule, TriageRule)
