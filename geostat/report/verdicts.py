"""The study's judgement: each of the plan's limits, the findings and the warnings."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from geostat._types import Label
from geostat.inference.interval import Interval
from geostat.metrics.measures import LIMITS, Limit
from geostat.report.assessment import Assessment
from geostat.report.cautions import cautions_of
from geostat.report.checks import CHECKS
from geostat.report.findings import Finding, Search, search
from geostat.report.study import Study

ORDER = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class Verdict:
    """``basis`` is "interval", or for an in-sample figure, "certificate" or "in-sample"."""

    criterion: str
    for_class: Label | None
    limit: float
    estimate: float
    low: float
    high: float
    verdict: str
    subgroup: str | None = None
    basis: str = "interval"
    method: str = ""


@dataclass(frozen=True)
class Judgement:
    verdicts: Sequence[Verdict]
    search: Search
    warnings: Sequence[str]

    @property
    def open_findings(self) -> list[Finding]:
        """Those that the plan does not accept."""
        return [finding for finding in self.search.findings if not finding.accepted]

    @property
    def outcome(self) -> str | None:
        """The worst verdict. A study with an open finding is at best inconclusive."""
        worst = min((each.verdict for each in self.verdicts), key=ORDER.index, default=None)
        return "inconclusive" if worst == "pass" and self.open_findings else worst


def judge(study: Study) -> Judgement:
    found = search(study, CHECKS)
    # The library warns of these two, so a program that reads only the warnings should see them too.
    of_data = [each.text for each in found.findings if each.check in ("common_event", "predicted_labels")]
    return Judgement(verdicts_of(study), found, [*of_data, *cautions_of(study)])


def judge_interval(interval: Interval, limit: float, is_maximum: bool) -> str:
    """Only an interval wholly on one side of the limit decides. One that is missing decides nothing."""
    if interval.high <= limit if is_maximum else interval.low >= limit:
        return "pass"
    if interval.low > limit if is_maximum else interval.high < limit:
        return "fail"
    return "inconclusive"


def verdicts_of(study: Study) -> list[Verdict]:
    found = list(_judged(study, study.plan.limits, study.test, None))
    for subgroup in study.subgroups:
        found += _judged(study, study.plan.subgroup_limits, subgroup.assessment, subgroup.name)
    return found


def _judged(
    study: Study, limits: Mapping[str, Any], assessment: Assessment, subgroup: str | None
) -> Iterator[Verdict]:
    for key, given in limits.items():
        limit = LIMITS[key]
        for column, bound in assessment.bounds(key, given).items():
            found = assessment.limited(limit, column)
            if found.estimate == math.inf:
                # One true class at probability 0 proves an infinite log loss.
                found = Interval(math.inf, math.inf, math.inf)
            if column is None and limit.scope == "error" and assessment.is_measurable:
                column = assessment.final.worst_error(limit.measure.key)[0]
            verdict, basis = judge_interval(found, bound, limit.side == "max"), "interval"
            if _is_in_sample(study, limit, column, subgroup):
                if verdict != "fail" and _is_certified(study, limit, bound, subgroup):
                    verdict, basis = "pass", "certificate"
                else:
                    verdict, basis = verdict.replace("pass", "inconclusive"), "in-sample"
            name = None if column is None else assessment.given.classes[column]
            figures = found.estimate, found.low, found.high
            yield Verdict(key, name, bound, *figures, verdict, subgroup, basis, found.method)


def _is_in_sample(study: Study, limit: Limit, column: int | None, subgroup: str | None) -> bool:
    """Whether the figure comes from the rows that chose the rule, or fitted the map, and is not corrected."""
    key, test = limit.measure.key, study.test
    if study.division.tested_on == "certify":
        is_of_rule = limit.scope == "rule" or (limit.scope == "threshold" and not test.is_at_threshold(limit))
        return is_of_rule and key != "deferral_rate" and study.rule is not None and study.rule._is_fitted
    has_covariates = study.calibrator is not None and bool(study.calibrator._needs)
    if test.optimism and has_covariates and (key == "auroc" or subgroup is not None):
        # Covariates reorder the risks, and flatter a level by more than the whole's optimism.
        return True
    if key == "auroc" and len(test.given.classes) == 2:
        # A two-class map that keeps the order of the risks keeps their AUROC.
        return False
    if limit.scope == "second":
        return bool(test.optimism)
    return bool(test.optimism) and (key if column is None else (column, key)) not in test.optimism


def _is_certified(study: Study, limit: Limit, bound: float, subgroup: str | None) -> bool:
    """Whether the rule's guarantees imply the limit, with at least the confidence of the intervals."""
    if study.rule is None or study.test.is_at_threshold(limit):
        return False
    own = [each for each in study.rule._guarantees if each.key == limit.measure.key]
    own = [each for each in own if (each.level and " = ".join(each.level)) == subgroup]
    for guarantee in own:
        is_enough = guarantee.bound <= bound if limit.side == "max" else guarantee.bound >= bound
        is_sure = guarantee.delta <= study.settings.tail + 1e-12
        if not (is_enough and is_sure and guarantee.basis.estimand == "row"):
            return False
    return bool(own)
