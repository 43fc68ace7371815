"""The harms that every study is searched for, whatever its plan asks. Each is one entry of ``CHECKS``."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from geostat.calibrators.base import as_forecast
from geostat.inference.interval import Interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.copies import repeats_caution
from geostat.inputs.event import guessed_event_caution
from geostat.inputs.sample import predicted_labels_caution
from geostat.metrics.measures import LIMITS, Limit, show
from geostat.report import part_checks
from geostat.report.assessment import Assessment, Stage
from geostat.report.blind import limits_met_blindly
from geostat.report.findings import FALSE_ALARM, Check, Comparison, Fact, measure_name
from geostat.report.settings import in_prose
from geostat.report.study import Study
from geostat.rules.guarantee import rate
from geostat.tables import number

# Two probabilities within this ratio are nearly tied, and the larger is then right about half of the time.
_NEAR_TIE, _MOST_RIGHT_AT_A_TIE = 1.1, 0.75


# The data


def _common_event(study: Study) -> Iterator[Fact]:
    if study.is_event_guessed:
        yield Fact(guessed_event_caution(study.test.given.scores, study.test.given.design))


def _predicted_labels(study: Study) -> Iterator[Fact | Comparison]:
    samples = (as_forecast(part.sample, study.settings.scale) for part in study.division.parts.values())
    cautions = [predicted_labels_caution(sample) for sample in samples]
    yield Fact(next(filter(None, reversed(cautions)), None))
    # However good a classifier is, it cannot be right where it cannot choose. This sees a partial copy too.
    sample = study.test.before.sample
    runner_up, top = np.partition(sample.probs, -2, axis=1)[:, -2:].T
    is_tied = (top < _NEAR_TIE * runner_up) & (top > runner_up)
    if is_tied.any():
        yield Comparison(
            "",
            partial(proportion_interval, sample.correct, is_tied, sample.design),
            "Where the two most probable classes are nearly tied, the label is the first in a share of",
            "so many labels may be the model's own predictions",
            most=_MOST_RIGHT_AT_A_TIE,
        )


def _repeated_rows(study: Study) -> Iterator[Fact]:
    if study.test.given.groups is None:
        cautions = [repeats_caution(part.sample) for part in study.division.parts.values()]
        yield Fact(next(filter(None, reversed(cautions)), None))


# The probabilities


def _no_skill(study: Study) -> Iterator[Fact]:
    stages = [stage for stage in study.test.stages.values() if not _beats_chance(stage)]
    if not stages:
        yield Fact(None)
    elif (event := study.test.event) is None:
        yield Fact(
            "The classifier is not shown to beat chance: no class's AUROC is clearly above 0.5, or their "
            "mean is not above it."
        )
    else:
        area = show(stages[0].of_class(event, "auroc", FALSE_ALARM), 2)
        yield Fact(f"The classifier is not shown to beat chance: its AUROC is {area}.")


def _beats_chance(stage: Stage) -> bool:
    if stage.event is not None:
        return stage.of_class(stage.event, "auroc", FALSE_ALARM).low > 0.5
    areas = np.array([stage.of_class(j, "auroc").estimate for j in range(len(stage.binary))])
    if np.isnan(areas).all() or np.nanmean(areas) <= 0.5:
        return False
    # Any one class will do, so its interval allows for their number.
    return any(stage.of_class(j, "auroc", FALSE_ALARM / len(areas)).low > 0.5 for j in np.argsort(-areas))


# Decisions


def _blind_rule(study: Study) -> Iterator[Fact]:
    for subject, (names, are_met) in limits_met_blindly(study.plan.limits, study.test).items():
        limits = ", ".join(f"{name} = {in_prose(study.plan.limits[name])}" for name in names)
        text = (
            f"A rule that ignores the classifier would meet the plan's limits on the {subject} ({limits}), "
            "so they show nothing until the plan also limits what such a rule does badly."
        )
        yield Fact(text if are_met else None, subject)


def _worse_than_default(study: Study) -> Iterator[Comparison]:
    test, cut, threshold = study.test, study.test.cut, study.settings.threshold
    if cut is not None and threshold is not None:
        for name, positive in [("all", True), ("none", False)]:
            default = replace(cut, positive=np.full_like(cut.positive, positive))
            own, other = (each.net_benefit(FALSE_ALARM) for each in (cut, default))
            yield Comparison(
                "threshold",
                partial(default.net_benefit_change, cut),
                f"Acting from a risk of {rate(threshold)} has a net benefit of {number(own.estimate, 3)}, "
                f"against {number(other.estimate, 3)} for acting on {name}: a difference of",
                "so it clearly does harm",
                least=0.0,
            )
    if test.decided is not None and "cost_difference" in test.evaluation.to_frame().index:
        before = "The rule's cost for each case exceeds that of taking one action for all by"
        yield Comparison("rule", partial(_extra_cost, test), before, "so it clearly does harm", most=0.0)


def _extra_cost(test: Assessment, tail: float) -> Interval:
    assert test.decided is not None
    found: Interval = test.decided.rule._evaluate(test.decided, tail).cost_difference
    return found


def _missed_class(study: Study) -> Iterator[Comparison]:
    """An error rate over all classes can be met by giving up on a rare one."""
    decided, limits = study.test.decided, study.plan.limits
    if decided is None or not decided.rule._is_fitted or decided.rule._event is not None:
        return
    if not any(LIMITS[name].scope == "rule" for name in limits):
        return
    sample, is_missed = decided.sample, decided.wrong & ~decided.deferred
    is_stated = "min_sensitivity" in limits and not study.test.is_at_threshold(LIMITS["min_sensitivity"])
    for j, name in enumerate(sample.classes):
        if j != decided.event or not is_stated:
            yield Comparison(
                str(name),
                partial(proportion_interval, is_missed, sample.labels == j, sample.design),
                f"Of the cases of {name!r}, the share that the rule decides as another class is",
                "clearly most of them",
                most=0.5,
            )


def _broken_guarantee(study: Study) -> Iterator[Comparison]:
    decided = study.test.decided
    if decided is None or study.division.tested_on != "test":
        return
    for each in decided.rule._guarantees:
        if each.basis.estimand == "row":
            before = f"The rule was certified so that {each.statement}, but here it is"
            found = Comparison(
                each.part, partial(each.interval, decided), before, "which is worse beyond chance"
            )
            yield replace(found, most=each.bound) if each.rate.is_error else replace(found, least=each.bound)


# The second model


def _second_model(study: Study) -> Iterator[Comparison]:
    test = study.test
    if test.second is None:
        return
    # A limit against the second model states the margin that is allowed.
    margins = [name for name, limit in LIMITS.items() if limit.scope == "second"]
    names = [name for name in margins if name not in study.plan.limits]
    has_margin = names != margins
    for name in sorted(names, key=lambda name: not LIMITS[name].is_by_class):
        for column in test.bounds(name, 0.0):
            yield _against_second(study, test, LIMITS[name], column, "", "This model")
    if test.cut is not None and test.second_cut is not None and not has_margin:
        yield Comparison(
            "",
            partial(test.cut.net_benefit_change, test.second_cut),
            "This model is clearly worse than the second at the threshold: the second's net benefit is "
            "higher by",
            "so replacing it would do harm",
            most=0.0,
        )
    for subgroup in study.subgroups:
        for name in names:
            limit, own = LIMITS[name], subgroup.assessment
            is_asked = test.event is not None or not limit.is_by_class
            if is_asked and own.is_measurable and name not in study.plan.subgroup_limits:
                column = test.event if limit.is_by_class else None
                opening = f"Where {subgroup.name}, this model"
                yield _against_second(study, own, limit, column, subgroup.name, opening)


def _against_second(
    study: Study, test: Assessment, limit: Limit, column: int | None, subject: str, opening: str
) -> Comparison:
    assert test.second is not None
    key, figures = limit.measure.key, []
    for stage in (test.final, test.second):
        found = stage.overall(key) if column is None else stage.of_class(column, key)
        figures.append(number(found.estimate, 3))
    return Comparison(
        subject,
        partial(test.limited, limit, column),
        f"{opening} is clearly worse than the second: {measure_name(study, limit.measure.title, column)} is "
        f"{figures[0]} against {figures[1]}, worse by",
        "and the plan allows no margin",
        most=0.0,
        within=["second_model"],
        family="subgroup" if subject else "",
    )


CHECKS = (
    Check(
        "common_event",
        "The event was guessed, and is the common class",
        "a guessed event",
        _common_event,
    ),
    Check("predicted_labels", "The labels look like the model's own predictions", "", _predicted_labels),
    Check("repeated_rows", "Many rows are copies of others", "rows without groups", _repeated_rows),
    Check(
        "untested_subgroup",
        "A subgroup is in the data, but was hardly judged",
        "subgroups",
        part_checks.untested_subgroup,
    ),
    Check("no_skill", "The classifier is not shown to beat chance", "", _no_skill),
    Check(
        "class_calibration", "A class's O:E or slope is outside 2/3 to 3/2", "", part_checks.class_calibration
    ),
    Check(
        "subgroup",
        "A subgroup misses a limit that holds overall, is grossly miscalibrated, or has little skill",
        "subgroups",
        part_checks.subgroups,
    ),
    Check(
        "within_sites",
        "Pooled within sites, a limit that holds overall is missed, or there is little skill",
        "sites and an event",
        part_checks.within_sites,
    ),
    Check(
        "worse_than_default",
        "The rule is worse than acting on all or on none",
        "a threshold or costs",
        _worse_than_default,
    ),
    Check(
        "blind_rule",
        "A rule that ignores the classifier meets the limits on a rule",
        "limits on decisions",
        _blind_rule,
    ),
    Check(
        "missed_class",
        "The rule decides most cases of one class as another",
        "limits on a neutral zone",
        _missed_class,
    ),
    Check(
        "broken_guarantee",
        "A certified guarantee fails on new cases",
        "a certified rule and a test part",
        _broken_guarantee,
    ),
    Check("second_model", "The model is worse than the second model", "a second model", _second_model),
)
