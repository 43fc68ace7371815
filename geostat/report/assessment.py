"""What is measured on a set of rows: the test part, or one subgroup of it.

Each figure is computed once, when it is first asked for. A ``tail`` asks for it at another level than the
study's own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import BoolArray, FloatArray
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.diagnostics.cumulative import run_cumulative_test
from geostat.diagnostics.kernel import run_kernel_test
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import UNDEFINED, Interval, transformed
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import Sample
from geostat.metrics.binary import OneClass, split_classes
from geostat.metrics.decisions import Cut
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import (
    AT_THRESHOLD,
    CALIBRATION,
    DISCRIMINATION,
    ERRORS,
    LIMITS,
    ONE_CLASS,
    OVERALL,
    RISK,
    Limit,
    Measure,
    compare_all,
)
from geostat.metrics.sites import within_site
from geostat.report.settings import Settings
from geostat.rules.base import DecisionRule
from geostat.rules.evaluation import Decided
from geostat.rules.guarantee import Guarantee

Intervals = Mapping[str, Interval]
BY_CLASS = DISCRIMINATION | CALIBRATION | ERRORS


@dataclass(frozen=True)
class Stage:
    """The probabilities before or after calibration. ``optimism`` is taken off figures that are in-sample."""

    forecasts: Forecasts
    settings: Settings
    event: int | None
    optimism: Mapping[Any, float] = field(default_factory=dict)
    _known: dict[tuple[object, float], Interval] = field(default_factory=dict)

    @property
    def sample(self) -> Sample:
        return self.forecasts.sample

    @cached_property
    def binary(self) -> list[OneClass]:
        """Each class against the rest."""
        return split_classes(self.sample)

    def overall(self, key: str, tail: float | None = None) -> Interval:
        return self._once(key, partial(OVERALL[key].compute, self.forecasts), tail)

    def of_class(self, j: int, key: str, tail: float | None = None) -> Interval:
        return self._once((j, key), partial(ONE_CLASS[key].compute, self.binary[j]), tail)

    @property
    def metrics(self) -> Intervals:
        return {key: self.overall(key) for key in OVERALL}

    @property
    def by_class(self) -> list[Intervals]:
        return [{key: self.of_class(j, key) for key in BY_CLASS} for j in range(len(self.binary))]

    @property
    def risk(self) -> Intervals | None:
        """The event's measures, if there is an event, and both outcomes occur."""
        if self.event is None or not 0 < self.binary[self.event].events < self.sample.nobs:
            return None
        return {key: self.of_class(self.event, key) for key in RISK}

    def worst_error(self, key: str, tail: float | None = None) -> tuple[int | None, Interval]:
        """The event's calibration error; or with more classes the largest of theirs and the top label's.

        The top label's alone can cancel a shift between classes. The lower end allows for their number.
        """
        if len(self.binary) == 2:
            return self.event, self.overall(key, tail)
        errors: dict[int | None, Callable[[float], Interval]] = {
            **{j: partial(self.of_class, j, key) for j in range(len(self.binary))},
            None: partial(self.overall, key),
        }
        tail = tail or self.settings.tail
        worst = max(errors, key=lambda j: errors[j](tail).estimate)
        own = errors[worst](tail / len(errors))
        return worst, Interval(own.estimate, own.low, max(e(tail).high for e in errors.values()), own.method)

    @cached_property
    def tests(self) -> Mapping[str, Any]:
        found: dict[str, Any] = {
            kind: run_cumulative_test(self.sample, kind) for kind in ("top", "classwise")
        }
        # The kernel test pairs the cases' own labels, which a censored case lacks.
        if self.sample.design.censoring is None:
            found["kernel"] = run_kernel_test(self.sample, np.random.default_rng(self.settings.seed))
        return found

    def corrected(self, key: object, interval: Interval) -> Interval:
        if key not in self.optimism:
            return interval
        moved = transformed(interval, lambda value: value - self.optimism[key])
        return Interval(moved.estimate, moved.low, moved.high, f"{moved.method}, less bootstrap optimism")

    def _once(self, key: object, compute: Callable[[float], Interval], tail: float | None) -> Interval:
        tail = tail or self.settings.tail
        if (key, tail) not in self._known:
            self._known[key, tail] = self.corrected(key, compute(tail))
        return self._known[key, tail]


@dataclass(frozen=True)
class Assessment:
    """``given`` holds the classifier's own outputs. ``event`` is a column, if one class is judged alone."""

    given: Sample
    settings: Settings
    event: int | None
    calibrator: Calibrator | None
    rule: DecisionRule[Any] | None
    second_outputs: FloatArray | None = None  # A second model's, for the same rows.
    optimism: Mapping[Any, float] = field(default_factory=dict)

    def subgroup(self, rows: BoolArray) -> "Assessment":
        second = None if self.second_outputs is None else self.second_outputs[rows]
        return replace(self, given=within_site(self.given.subpopulation(rows)), second_outputs=second)

    @property
    def is_measurable(self) -> bool:
        """Whether there are the two independent units that any interval needs, and enough follow-up."""
        return self.given.design.n_units > 1 and self.given.reaches_horizon

    @property
    def is_thin(self) -> bool:
        return self.given.design.kish_effective_size < FEW_UNITS

    @cached_property
    def before(self) -> Stage:
        return self._stage(as_forecast(self.given, self.settings.scale))

    @cached_property
    def after(self) -> Stage | None:
        if self.calibrator is None:
            return None
        return self._stage(as_forecast(self.given, self.settings.scale, self.calibrator), self.optimism)

    @cached_property
    def second(self) -> Stage | None:
        if self.second_outputs is None:
            return None
        return self._stage(as_forecast(self.given.with_probs(self.second_outputs), self.settings.scale))

    def _stage(self, sample: Sample, optimism: Mapping[Any, float] | None = None) -> Stage:
        return Stage(Forecasts(sample, self.event), self.settings, self.event, optimism or {})

    @property
    def final(self) -> Stage:
        return self.after or self.before

    @property
    def stages(self) -> dict[str, Stage]:
        """By the names that tables and charts give them."""
        if self.after is None:
            return {"as given": self.before}
        return {"as given": self.before, "recalibrated": self.after}

    @cached_property
    def change(self) -> Intervals | None:
        if self.after is None:
            return None
        found = compare_all(OVERALL, self.before.forecasts, self.after.forecasts, self.settings.tail)
        return {key: self.after.corrected(key, interval) for key, interval in found.items()}

    @property
    def has_floored_zeros(self) -> bool:
        """Whether the raw probabilities hold zeros, which the map raises to its floor."""
        has_floor = self.calibrator is not None and self.calibrator.floor is not None
        return has_floor and not self.before.sample.probs.all()

    def log_loss_change(self, tail: float | None = None) -> Interval:
        """The change that the verdict, the warnings and the first page go by.

        Any map beats an infinite loss, so raw zeros are first raised to the map's floor. The other
        probabilities stay as they are, so the baseline is never the worse for it.
        """
        if self.calibrator is None:
            return UNDEFINED
        baseline, raw = self.before.forecasts, self.before.sample
        if self.has_floored_zeros:
            baseline = Forecasts(
                raw.with_probs(np.where(raw.probs > 0, raw.probs, self.calibrator.floor or 0))
            )
        change = baseline.log_loss_change(self.final.forecasts, tail or self.settings.tail)
        return self.final.corrected("log_loss", change)

    @cached_property
    def cut(self) -> Cut | None:
        """The cases that acting from the plan's threshold would flag."""
        if self.event is None or self.settings.threshold is None:
            return None
        return Cut.at(self.final.binary[self.event], self.settings.threshold)

    @cached_property
    def at_threshold(self) -> Intervals:
        if self.cut is None:
            return {}
        keys = AT_THRESHOLD if self.cut.one.events else ("sensitivity", "specificity", "ppv", "npv")
        return {key: AT_THRESHOLD[key].compute(self.cut, self.settings.tail) for key in keys}

    @cached_property
    def beside_acting_on_all(self) -> Intervals:
        if self.cut is None:
            return {}
        everyone, tail = replace(self.cut, positive=np.ones_like(self.cut.positive)), self.settings.tail
        return {
            "net_benefit": everyone.net_benefit(tail),
            "gain": everyone.net_benefit_change(self.cut, tail),
        }

    @property
    def second_cut(self) -> Cut | None:
        if self.second is None or self.event is None or self.settings.threshold is None:
            return None
        return Cut.at(self.second.binary[self.event], self.settings.threshold)

    def is_at_threshold(self, limit: Limit) -> bool:
        """Whether a limit is on the plan's threshold. A rule for one event takes those that it can have."""
        if limit.scope != "threshold" or self.cut is None:
            return False
        return limit.measure.key == "net_benefit" or self.rule is None or self.rule._event is None

    @cached_property
    def decided(self) -> Decided | None:
        return None if self.rule is None else self.rule._decided(self.final.sample, self.event)

    @cached_property
    def of_rule(self) -> Intervals:
        """The figures that any rule has; with an event, also those of ruling it out and in."""
        return {} if self.decided is None else self.decided.main_measures(self.settings.tail)

    @cached_property
    def of_parts(self) -> list[tuple[Guarantee, Interval]]:
        """Each target that is about one class or one level, with its figure."""
        if self.decided is None:
            return []
        targets = [target for target in self.decided.rule._targets if target.part]
        return [(target, target.interval(self.decided, self.settings.tail)) for target in targets]

    @cached_property
    def among_decided(self) -> Intervals:
        """The sensitivity and specificity without the deferred cases, which otherwise count as right."""
        decided = self.decided
        if decided is None or decided.event is None or not decided.deferred.any():
            return {}
        shares = {
            "sensitivity": (decided.ruled_in, decided.is_event),
            "specificity": (decided.ruled_out, ~decided.is_event),
        }
        return {
            key: proportion_interval(
                right, among & ~decided.deferred, decided.sample.design, self.settings.tail
            )
            for key, (right, among) in shares.items()
        }

    @property
    def rule_titles(self) -> dict[str, str]:
        """Of the rule's measures. With deferral, "sensitivity" and "specificity" would flatter it."""
        titles = {} if self.decided is None else self.decided.titles
        if self.among_decided:
            titles |= {"sensitivity": "Events not ruled out", "specificity": "Non-events not ruled in"}
        return titles

    def title_of(self, limit: Limit) -> str:
        if limit.scope == "threshold" and not self.is_at_threshold(limit):
            return self.rule_titles.get(limit.measure.key, limit.title)
        return limit.title

    @cached_property
    def evaluation(self) -> Any:
        """What the rule's own ``evaluate`` gives."""
        if self.decided is None:
            return None
        return self.decided.rule._evaluate(self.decided, self.settings.tail)

    @cached_property
    def cases_decided(self) -> pd.DataFrame | None:
        """The confusion table of the cases that were seen, whatever their sampling weights."""
        if self.decided is None:
            return None
        design = replace(self.given.design, sampling_weights=None, prevalence=None)
        return replace(self.decided, sample=replace(self.given, design=design)).confusion

    def bounds(self, name: str, given: Any) -> dict[int | None, float]:
        """A plan's limit by the class that it is for: those that it names, or else the event, or all."""
        schema = self.given.scores.schema
        if isinstance(given, Mapping):
            return {schema.position(key, f"In the plan, {name}'s class"): own for key, own in given.items()}
        if not LIMITS[name].is_by_class or not self.is_measurable:
            return {None: given}
        if self.event is None or name == "min_class_recall":
            return dict.fromkeys(range(len(schema.classes)), given)
        return {self.event: given}

    def limited(self, limit: Limit, column: int | None, tail: float | None = None) -> Interval:
        """The figure that a plan's limit is on, for the class in ``column`` if there is one."""
        key, tail = limit.measure.key, tail or self.settings.tail
        if not self.is_measurable:
            return UNDEFINED
        if limit.scope == "second":
            return self._worse_than_second(limit.measure, column, tail)
        if column is not None:
            return self.final.of_class(column, key, tail)
        if limit.scope == "error":
            return self.final.worst_error(key, tail)[1]
        if limit.scope == "change":
            return self.log_loss_change(tail)
        if limit.scope == "overall":
            return self.final.overall(key, tail)
        if self.is_at_threshold(limit):
            return limit.measure.compute(self.cut, tail)
        if self.decided is None:
            return UNDEFINED
        found = self.of_rule if tail == self.settings.tail else self.decided.main_measures(tail)
        return found.get(key, UNDEFINED)

    def _worse_than_second(self, measure: Measure[Any], column: int | None, tail: float) -> Interval:
        """By how much, so that a positive figure is bad whichever way the measure runs."""
        assert self.second is not None
        assert measure.compare is not None
        pair = [s.forecasts if column is None else s.binary[column] for s in (self.second, self.final)]
        change = measure.compare(pair[0], pair[1], tail)
        return change if measure.best == "low" else transformed(change, lambda value: -value)


@dataclass(frozen=True)
class Subgroup:
    """The test part's cases at one level of a column. ``among`` is a subgroup that they are also of."""

    column: str
    level: str
    assessment: Assessment
    among: "Subgroup | None" = None

    @property
    def name(self) -> str:
        return " and ".join(self.within) or f"{self.column} = {self.level}"

    @property
    def within(self) -> list[str]:
        """The names of the two subgroups that it is the overlap of, if it is one."""
        return [] if self.among is None else [self.among.name, f"{self.column} = {self.level}"]

    @cached_property
    def metrics(self) -> Intervals:
        own = self.assessment
        if own.is_measurable:
            return {**own.final.metrics, **own.of_rule, "worst_error": own.final.worst_error("l2_error")[1]}
        keys = ("accuracy", "log_loss", "l2_error", "worst_error", "deferral_rate", "automated_error")
        return dict.fromkeys((*keys, "sensitivity"), UNDEFINED)
