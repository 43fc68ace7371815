"""The harms that every study is searched for, whatever its plan asks. Each is one entry of ``CHECKS``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from geostat.calibrators.base import as_forecast
from geostat.exceptions import EstimationError
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import Interval, without_limits
from geostat.inference.proportions import proportion_interval
from geostat.inputs.event import guessed_event_caution
from geostat.inputs.sample import predicted_labels_caution
from geostat.metrics.binary import fit_coefficient
from geostat.metrics.measures import LIMITS, Limit, show
from geostat.metrics.sites import POOLED
from geostat.report.assessment import Assessment, Stage, Subgroup
from geostat.report.blind import limits_met_blindly
from geostat.report.findings import FALSE_ALARM, Check, Comparison, Fact, name_of
from geostat.report.settings import in_prose
from geostat.report.study import Study
from geostat.rules.guarantee import rate
from geostat.tables import number, percent

# An O:E or a slope outside this range is a gross error.
LEAST_RATIO, MOST_RATIO = 2 / 3, 3 / 2
# A subgroup's AUROC shows little skill if it is below this, and also nearer to 0.5 than to the overall one.
_LITTLE_SKILL = 0.6
# A class's ratios are not judged in a subgroup where it is, and is said to be, this rare relative to overall.
_NEGLIGIBLE = 0.1
# Nor is its slope fitted, or its AUROC measured, on fewer cases of it than this.
_FEWEST_EVENTS = 10
# Two probabilities within this ratio are nearly tied, and the larger is then right about half of the time.
_NEAR_TIE, _MOST_RIGHT_AT_A_TIE = 1.1, 0.75
# A subgroup is hardly tested if it has less than this part of its fair share of the judged rows.
_HARDLY_TESTED = 0.25


def _in_sentence(title: str) -> str:
    if title[:2].isupper() or title.startswith("Brier"):
        return title
    text = title[0].lower() + title[1:]
    return f"share of {text}" if "not ruled" in text else text.replace("observed / expected (O:E)", "O:E")


def _of_class(study: Study, title: str, column: int | None) -> str:
    """Such as "the AUROC", or "the AUROC of 'cat'" where that is not the event."""
    if column is None or column == study.test.event:
        return f"the {_in_sentence(title)}"
    return f"the {_in_sentence(title)} of {study.test.given.classes[column]!r}"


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


def _untested_subgroup(study: Study) -> Iterator[Fact]:
    """A split, or rows without labels, can keep a subgroup from being judged. Sites may be held out."""
    tables, judged = study.division.tables.values(), study.division.parts[study.division.tested_on]
    share = len(np.unique(judged.rows)) / study.division.rows_read
    for column in study.levels:
        if column in (study.settings.sites, study.settings.groups):
            continue
        sizes = judged.level_sizes(column, tables)
        yield Fact(None)
        for level, (rows, tested) in sizes.iterrows():
            if rows >= FEW_UNITS > tested and tested < _HARDLY_TESTED * share * rows:
                yield Fact(
                    f"Where {column} = {level}, only {tested:,} of the data's {rows:,} rows were judged, "
                    f"against {percent(share)} of all rows, so the figures do not speak for them.",
                    f"{column} = {level}",
                )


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


def _class_calibration(study: Study) -> Iterator[Comparison]:
    for j in _event_first(study):
        yield from _gross_errors(study, study.test.final, j, str(study.test.given.classes[j]), "The")


def _event_first(study: Study) -> list[int]:
    return sorted(range(len(study.test.given.classes)), key=lambda j: j != study.test.event)


def _gross_errors(
    study: Study, stage: Stage, j: int, subject: str, opening: str, within: Sequence[str] = ()
) -> Iterator[Comparison]:
    """Of one class's O:E and slope."""
    one, whole, classes = stage.binary[j], study.test.final.binary[j], stage.sample.classes
    observed, expected = stage.sample.mean(one.event), stage.sample.design.at_entry.mean(one.risk)
    if max(observed, expected) < _NEGLIGIBLE * whole.sample.mean(whole.event):
        return
    # A class that is off overall is off in each subgroup, and of two classes, both are off together.
    alike = classes if len(classes) == 2 else [one.name]
    within = [*within, *(name_of("class_calibration", name) for name in alike)]
    risks = f"{opening} {'risks' if study.calibrator is None else 'recalibrated risks'} of {one.name!r}"
    sentences = {
        "observed_expected": (
            f"{risks} average {percent(expected)} where {percent(observed)} was observed, an O:E of"
        )
    }
    if _has_own_ranking(study, stage, j):
        sentences["slope"] = f"{risks} have a calibration slope of"
    for key, before in sentences.items():
        measure, after = partial(_ratio, stage, j, key), "clearly outside 2/3 to 3/2"
        yield Comparison(subject, measure, before, after, LEAST_RATIO, MOST_RATIO, within)


def _ratio(stage: Stage, j: int, key: str, tail: float) -> Interval:
    """A slope's interval takes many fits, and one that is in range needs none."""
    if key == "slope" and not stage.optimism:
        with suppress(EstimationError):
            uncertainty, place = fit_coefficient(stage.binary[j], key)
            if LEAST_RATIO <= (slope := uncertainty.fit.theta[place]) <= MOST_RATIO:
                return without_limits(slope)
    return stage.of_class(j, key, tail)


def _has_own_ranking(study: Study, stage: Stage, j: int) -> bool:
    """Whether a class's slope and AUROC are worth measuring. With two classes, they are the event's."""
    if len(stage.binary) == 2 and j != study.test.event:
        return False
    events = stage.binary[j].events
    return min(events, stage.sample.nobs - events) >= _FEWEST_EVENTS


# Subgroups and sites


def _limits_that_hold(study: Study) -> Iterator[tuple[str, Limit, int | None, float, float]]:
    """Those that the overall estimate meets: the name, the limit, its class, its bound and that estimate."""
    for name, given in (_guarantees_as_limits(study) | dict(study.plan.limits)).items():
        limit = LIMITS[name]
        for column, bound in study.test.bounds(name, given).items():
            overall = study.test.limited(limit, column).estimate
            if overall <= bound if limit.side == "max" else overall >= bound:
                yield name, limit, column, bound, overall


def _guarantees_as_limits(study: Study) -> dict[str, float]:
    """What the rule guarantees overall, unless it is the default zone of a study that never asks about it."""
    rule = study.rule
    if rule is None:
        return {}
    is_asked = "alpha" in study.plan.entries or any(
        LIMITS[name].scope == "rule" for name in study.plan.limits
    )
    if not (is_asked or study.is_review or study.settings.is_rule_planned):
        return {}
    bounds = {each.key: each.bound for each in rule._guarantees if not each.part}
    return {
        name: bounds[limit.measure.key]
        for name, limit in LIMITS.items()
        if limit.measure.key in bounds and not study.test.is_at_threshold(limit)
    }


def _against_limit(
    subject: str,
    measure: Callable[[float], Interval],
    before: str,
    limit: Limit,
    bound: float,
    overall: float,
) -> Comparison:
    side = "most" if limit.side == "max" else "least"
    after = f"which clearly misses the limit of at {side} {bound:g} that holds overall ({number(overall, 3)})"
    if limit.side == "max":
        return Comparison(subject, measure, before, after, most=bound, family="limit")
    return Comparison(subject, measure, before, after, least=bound, family="limit")


def _subgroups(study: Study) -> Iterator[Comparison | Fact]:
    limits = [line for line in _limits_that_hold(study) if line[0] not in study.plan.subgroup_limits]
    for subgroup in study.subgroups:
        for _, limit, column, bound, overall in limits:
            measure = partial(subgroup.assessment.limited, limit, column)
            before = f"Where {subgroup.name}, {_of_class(study, study.test.title_of(limit), column)} is"
            yield _against_limit(subgroup.name, measure, before, limit, bound, overall)
        yield from _failures_in(study, subgroup)
        if _is_all_tied(subgroup.assessment):
            text = (
                f"Where {subgroup.name}, all cases get the same probabilities, so the model tells none apart."
            )
            yield Fact(text, subgroup.name)
    for subgroup in study.other_subgroups:
        yield from (replace(each, family="unnamed") for each in _failures_in(study, subgroup))


def _is_all_tied(own: Assessment) -> bool:
    """Then an AUROC's interval is too cautious to show anything, though two classes are there to be told."""
    if not own.is_measurable or np.sort(own.given.class_counts)[-2] < _FEWEST_EVENTS:
        return False
    return not np.ptp(own.final.sample.probs, axis=0).any()


def _is_skill_required(study: Study) -> bool:
    """Whether the plan says what AUROC a subgroup needs. A limit that chance meets says nothing."""
    bounds = study.test.bounds("min_auroc", study.plan.subgroup_limits.get("min_auroc", 0.0))
    return min(bounds.values()) >= 0.5


def _failures_in(study: Study, subgroup: Subgroup) -> Iterator[Comparison]:
    """What is a harm with no limit to say so: gross miscalibration, and the loss of nearly all skill."""
    if not subgroup.assessment.is_measurable:
        return
    stage, opening = subgroup.assessment.final, f"Where {subgroup.name},"
    within = [name_of("subgroup", name) for name in subgroup.within]
    for j in _event_first(study):
        if not _is_skill_required(study) and _has_own_ranking(study, stage, j):
            overall = study.test.final.of_class(j, "auroc").estimate
            yield Comparison(
                subgroup.name,
                partial(stage.of_class, j, "auroc"),
                f"{opening} {_of_class(study, 'AUROC', j)} is",
                f"little better than chance, against {number(overall, 2)} overall",
                least=min(_LITTLE_SKILL, (0.5 + overall) / 2),
                within=within,
            )
        yield from _gross_errors(study, stage, j, subgroup.name, f"{opening} the", within)


def _within_sites(study: Study) -> Iterator[Comparison | Fact]:
    column, event = study.site_column, study.test.event
    if column is None or event is None or study.test.final.risk is None:
        return
    if all(np.ptp(site.risk) == 0 for site in study.each_site):
        # Then no site has an AUROC to pool.
        yield Fact(f"All the cases of one {column} get the same risk, so the model only tells those apart.")
        return
    # Within a patient or a match the outcomes go together, so only the ranking means anything there.
    keys = POOLED if study.settings.sites else ["auroc"]
    opening = f"Pooled within each {column},"
    for name, limit, own, bound, overall in _limits_that_hold(study):
        key = limit.measure.key
        if limit.scope == "class" and own == event and key in keys and name not in study.plan.subgroup_limits:
            before = f"{opening} {_of_class(study, limit.title, own)} is"
            yield _against_limit("", partial(study.within_sites, key), before, limit, bound, overall)
    if not _is_skill_required(study):
        overall = study.test.final.of_class(event, "auroc").estimate
        yield Comparison(
            "",
            partial(study.within_sites, "auroc"),
            f"{opening} the AUROC is",
            f"little better than chance, so the overall {number(overall, 2)} comes from telling them apart",
            least=min(_LITTLE_SKILL, (0.5 + overall) / 2),
        )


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
        f"{opening} is clearly worse than the second: {_of_class(study, limit.measure.title, column)} is "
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
    Check(
        "untested_subgroup",
        "A subgroup is in the data, but was hardly judged",
        "subgroups",
        _untested_subgroup,
    ),
    Check("no_skill", "The classifier is not shown to beat chance", "", _no_skill),
    Check("class_calibration", "A class's O:E or slope is outside 2/3 to 3/2", "", _class_calibration),
    Check(
        "subgroup",
        "A subgroup misses a limit that holds overall, is grossly miscalibrated, or has little skill",
        "subgroups",
        _subgroups,
    ),
    Check(
        "within_sites",
        "Pooled within sites, a limit that holds overall is missed, or there is little skill",
        "sites and an event",
        _within_sites,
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
