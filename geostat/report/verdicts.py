"""Compare confidence limits with the plan's acceptance limits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from geostat._types import Label
from geostat.decisions import TriageRule
from geostat.deferral import NeutralZone
from geostat.inference.interval import UNDEFINED, Interval
from geostat.report.assessment import Assessment
from geostat.report.limits import LIMITS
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


def judge_interval(interval: Interval, limit: float, is_maximum: bool) -> str:
    """Only an interval wholly on one side of the limit decides. One that is missing decides nothing."""
    if interval.high <= limit if is_maximum else interval.low >= limit:
        return "pass"
    if interval.low > limit if is_maximum else interval.high < limit:
        return "fail"
    return "inconclusive"


def verdicts_of(study: Study) -> list[Verdict]:
    found = list(_judged(study, study.plan.limits, study.test, None))
    for line in study.subgroups:
        found += _judged(study, study.plan.subgroup_limits, line.assessment, f"{line.column} = {line.level}")
    return found


def overall(verdicts: Sequence[Verdict], controls: Sequence[str]) -> str | None:
    """A study that fails a negative control is at best inconclusive."""
    outcomes = {verdict.verdict for verdict in verdicts} | (
        {"inconclusive"} if verdicts and controls else set()
    )
    return next((outcome for outcome in ORDER if outcome in outcomes), None)


def class_limits(key: str, given: Any, assessment: Assessment) -> dict[int, float]:
    """The classes that a limit is for: those that it names, or else the event, or all."""
    schema = assessment.given.scores.schema
    if isinstance(given, Mapping):
        return {schema.position(name, f"In the plan, {key}'s class"): limit for name, limit in given.items()}
    is_for_all = assessment.event is None or key == "min_class_recall"
    return dict.fromkeys(range(len(schema.classes)) if is_for_all else [assessment.event or 0], given)


def _judged(
    study: Study, limits: Mapping[str, Any], assessment: Assessment, subgroup: str | None
) -> Iterator[Verdict]:
    for key, given in limits.items():
        for column, limit, found in _measured(key, given, assessment):
            # One true class at probability 0 proves an infinite log loss.
            found = Interval(math.inf, math.inf, math.inf) if found.estimate == math.inf else found
            verdict, basis = judge_interval(found, limit, key.startswith("max")), "interval"
            if _is_in_sample(study, key, column):
                if subgroup is None and verdict != "fail" and _is_certified(study, key, limit):
                    verdict, basis = "pass", "certificate"
                else:
                    verdict, basis = verdict.replace("pass", "inconclusive"), "in-sample"
            name = None if column is None else assessment.given.classes[column]
            yield Verdict(key, name, limit, found.estimate, found.low, found.high, verdict, subgroup, basis)


def _measured(key: str, given: Any, assessment: Assessment) -> list[tuple[int | None, float, Interval]]:
    scope, measure = LIMITS[key].scope, LIMITS[key].measure.key
    if assessment.given.design.n_units < 2:
        limits = class_limits(key, given, assessment) if isinstance(given, Mapping) else {None: given}
        return [(column, limit, UNDEFINED) for column, limit in limits.items()]
    stage = assessment.final
    if scope == "class" or isinstance(given, Mapping):
        return [
            (j, limit, stage.of_class(j, measure))
            for j, limit in class_limits(key, given, assessment).items()
        ]
    if scope == "error":
        column, found = stage.worst_error(measure)
        return [(column, given, found)]
    if scope == "change":
        return [(None, given, assessment.log_loss_change)]
    if scope == "overall":
        return [(None, given, stage.metrics[measure])]
    is_at_threshold = scope == "threshold" and assessment.is_judged_at_threshold
    return [
        (
            None,
            given,
            (assessment.at_threshold if is_at_threshold else assessment.of_rule).get(measure, UNDEFINED),
        )
    ]


def _is_in_sample(study: Study, key: str, column: int | None) -> bool:
    """Whether the figure comes from the rows that chose the rule, or fitted the map, and is not corrected."""
    scope, measure = LIMITS[key].scope, LIMITS[key].measure.key
    if study.division.tested_on == "certify":
        is_of_rule = scope == "rule" or (scope == "threshold" and not study.test.is_judged_at_threshold)
        return is_of_rule and key != "max_deferral_rate" and isinstance(study.rule, NeutralZone | TriageRule)
    # A two-class map that keeps the order of the risks keeps their AUROC.
    is_unchanged = measure == "auroc" and len(study.test.given.classes) == 2
    corrected = study.test.optimism
    return (
        bool(corrected)
        and not is_unchanged
        and (measure if column is None else (column, measure)) not in corrected
    )


def _is_certified(study: Study, key: str, limit: float) -> bool:
    rule = study.rule
    if study.settings.delta > study.settings.tail + 1e-12:
        return False
    if isinstance(rule, TriageRule):
        return any(f"min_{p.measure}" == key and p.target >= limit for p in rule.held_promises)
    if (
        isinstance(rule, NeutralZone)
        and key == "max_automated_error"
        and rule.certified
        and rule.estimand == "row"
    ):
        return max(each.alpha or 0.0 for each in rule.rules if each.threshold is not None) <= limit
    return False
