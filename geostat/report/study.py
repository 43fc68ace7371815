"""A study that has been run. It computes each figure once, when a verdict or a page first asks for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geostat import comparison, proofs
from geostat.calibrators.base import Calibrator, as_forecast, transform_of
from geostat.deployable import DEFERRED, Deployable
from geostat.diagnostics.audit import SubgroupAudit, run_audit
from geostat.exceptions import EstimationError
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import Interval
from geostat.inputs.columns import loose
from geostat.metrics.binary import OneClass
from geostat.metrics.sites import SiteMeasures, measure_sites, pool_sites, split_sites
from geostat.metrics.subgroups import SubgroupMeasures, measure_subgroups
from geostat.model import GeometricCalibrationResults
from geostat.model_comparison import ModelComparison, compare_samples
from geostat.proofs.record import recorded_ledger
from geostat.report.assessment import Assessment, Subgroup
from geostat.report.parts import Division
from geostat.report.plan import Plan
from geostat.report.settings import Settings
from geostat.rules.base import DecisionRule
from geostat.rules.zone import NeutralZone

# Groups are taken as sites if they are at most this many, and hold at least this many cases on average.
_MOST_GROUPS_AS_SITES, _LEAST_SITE = 200, 50
# Overlaps of two subgroups are searched, largest first, while they times the classes are within this.
_MOST_OVERLAPS = 600
# The most probabilities that are copied to search subgroups that the plan does not name.
MOST_COPIED = 2_000_000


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
    factors: Mapping[str, pd.Categorical]  # The same, with the sites and the map's covariates.
    is_event_guessed: bool
    _pooled: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    def with_adjusted_intervals(self) -> "Study":
        """Standard intervals run short in the far tails that a search needs."""
        given = self.test.given
        if not given.design.is_standard:
            return self
        given = replace(given, design=replace(given.design, intervals="adjusted"))
        return replace(self, test=replace(self.test, given=given))

    @property
    def is_recalibrated(self) -> bool:
        """Whether the figures are those of a map's probabilities, and not of the classifier's own."""
        return self.calibrator is not None and (self.results is None or self.results.structure != "identity")

    @property
    def unused_columns(self) -> list[str]:
        table, settings = self.division.parts[self.division.tested_on].table, self.settings
        second = settings.second_model or []
        named = [
            settings.split,
            settings.ids,
            *self.factors,
            *(second.split(",") if isinstance(second, str) else second),
        ]
        used = {loose(str(name)) for name in (*table.read_as, *named)}
        return [name for name in table.columns if name and loose(name) not in used]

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
        return self._levels_of(self.levels)

    @cached_property
    def other_subgroups(self) -> list[Subgroup]:
        """Those that the plan does not name: sites, the levels of covariates, and overlaps of two."""
        others = [column for column in self.factors if column not in self.levels]
        named, overlaps = {(each.column, each.level): each for each in self.subgroups}, []
        for first, second in combinations(self.levels, 2):
            pairs = pd.DataFrame({"first": self.levels[first], "second": self.levels[second]})
            sizes = (
                pd.Series(self.test.given.design.row_counts)
                .groupby([pairs["first"], pairs["second"]], observed=True)
                .sum()
            )
            overlaps += [(n, named[first, a], second, b) for (a, b), n in sizes.items() if n >= FEW_UNITS]
        overlaps.sort(key=lambda overlap: -overlap[0])
        c = len(self.test.given.classes)
        overlaps = overlaps[: _MOST_OVERLAPS // c]
        # Each is a copy of its rows. A harm in the largest ones shows in their subgroups too.
        while c * sum(overlap[0] for overlap in overlaps) > MOST_COPIED:
            del overlaps[0]
        found = self._levels_of(others)
        for _, among, column, level in overlaps:
            rows = (self.levels[among.column] == among.level) & (self.levels[column] == level)
            found.append(Subgroup(column, level, self.test.subgroup(np.asarray(rows)), among))
        return found

    def _levels_of(self, columns: Iterable[str]) -> list[Subgroup]:
        return [
            Subgroup(column, level, self.test.subgroup(np.asarray(self.factors[column] == level)))
            for column in columns
            for level in self.factors[column].categories
        ]

    @cached_property
    def subgroup_measures(self) -> dict[str, SubgroupMeasures]:
        """Those of the probabilities, with the threshold's; and apart, since they share names, the rule's."""
        test, tail = self.test, self.settings.tail
        if not self.levels:
            return {}
        whole = None if test.event is None else test.final.binary[test.event]
        measure = partial(measure_subgroups, test.final.sample, whole, self.levels, tail)
        found = {"probabilities": measure(self.settings.threshold)}
        if test.decided is not None and not test.decided.deferred.all():
            own, keys = measure(None, self.rule), [key for key in test.of_rule if key != "error_capture"]
            tables = (
                table[table.index.isin(keys, level="measure")] for table in (own.levels, own.differences)
            )
            sizes = own.levels[own.levels.index.isin(["cases", "events"], level="measure")]
            found["rule"] = replace(own, levels=pd.concat([sizes, next(tables)]), differences=next(tables))
        return found

    @cached_property
    def audit(self) -> SubgroupAudit | None:
        if not self.factors:
            return None
        sample = self.test.final.sample
        sample = replace(sample, scores=replace(sample.scores, covariates=self.factors))
        return run_audit(sample, self.test.event, self.settings.seed)

    @cached_property
    def site_column(self) -> str | None:
        """The plan's sites; or else its groups, if they are named as subgroups, or are few and large."""
        settings, test = self.settings, self.test.given
        if settings.sites is not None or test.n_groups is None:
            return settings.sites
        are_large = test.n_groups <= _MOST_GROUPS_AS_SITES and test.nobs >= _LEAST_SITE * test.n_groups
        return settings.groups if are_large or settings.groups in self.levels else None

    @cached_property
    def sites(self) -> dict[str, SiteMeasures]:
        """The event's measures at each level of the sites, and, for report.json, of each subgroup column."""
        if self.test.event is None or self.test.final.risk is None:
            return {}
        whole = self.test.final.binary[self.test.event]
        return {
            column: measure_sites(whole, levels.codes, list(levels.categories), self.settings.tail)
            for column, levels in self.factors.items()
            if column in self.levels or column == self.settings.sites
        }

    @cached_property
    def each_site(self) -> list[OneClass]:
        """The event's risks at each level of ``site_column``."""
        assert self.test.event is not None
        codes = self.factors[self.settings.sites].codes if self.settings.sites else self.test.given.groups
        return split_sites(self.test.final.binary[self.test.event], np.asarray(codes))

    def within_sites(self, key: str, tail: float) -> Interval:
        """One of the event's measures, pooled over ``site_column``."""
        if tail not in self._pooled:
            # With two or three sites, a far tail's end can be beyond any number.
            with np.errstate(over="ignore"):
                self._pooled[tail] = pool_sites(self.each_site, tail)[0]
        return Interval(*self._pooled[tail].loc[key, ["estimate", "low", "high", "method"]])

    @cached_property
    def comparison(self) -> ModelComparison | None:
        test, settings = self.test, self.settings
        if test.second is None or (test.event is not None and test.final.risk is None):
            return None
        models = {"second model": test.second.sample, "this model": test.final.sample}
        event = None if test.event is None else test.given.classes[test.event]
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
