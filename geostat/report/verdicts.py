"""Compare confidence limits with the plan's acceptance limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from geostat._types import Label
from geostat.deferral.evaluation import ZONE
from geostat.inference.interval import UNDEFINED, Interval
from geostat.metrics.overall import OVERALL
from geostat.report.plan import LIMITS
from geostat.report.study import Study


@dataclass(frozen=True)
class Verdict:
    criterion: str
    for_class: Label | None
    limit: float
    estimate: float
    low: float
    high: float
    verdict: str


def judge_interval(interval: Interval, limit: float, is_maximum: bool) -> str:
    """Only an interval wholly on one side of the limit decides. One that is missing decides nothing."""
    if interval.high <= limit if is_maximum else interval.low >= limit:
        return "pass"
    if interval.low > limit if is_maximum else interval.high < limit:
        return "fail"
    return "inconclusive"


def verdicts_of(study: Study) -> list[Verdict]:
    return [
        Verdict(
            key,
            name,
            limit,
            found.estimate,
            found.low,
            found.high,
            judge_interval(found, limit, key[:3] == "max"),
        )
        for key, limit in study.plan.limits.items()
        for name, found in _measured(study, key)
    ]


def overall(verdicts: Sequence[Verdict]) -> str | None:
    outcomes = {verdict.verdict for verdict in verdicts}
    return next((outcome for outcome in ("fail", "inconclusive", "pass") if outcome in outcomes), None)


def _measured(study: Study, limit: str) -> list[tuple[Label | None, Interval]]:
    stage, measure = study.final, LIMITS[limit]
    if measure in ZONE.values():
        return [(None, getattr(study.deferral, measure.key, UNDEFINED))]
    if measure not in OVERALL.values():
        return [
            (name, line[measure.key]) for name, line in zip(stage.sample.classes, stage.classes, strict=True)
        ]
    found = study.log_loss_change if limit == "max_log_loss_increase" else stage.metrics[measure.key]
    # One true class at probability 0 proves an infinite log loss.
    if found.estimate == math.inf:
        found = Interval(found.estimate, found.estimate, found.estimate)
    return [(None, found)]
