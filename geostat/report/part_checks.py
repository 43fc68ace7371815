"""The checks for harm in one part of the cases: a class, a subgroup or a site."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from geostat.exceptions import EstimationError
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import Interval, without_limits
from geostat.metrics.binary import fit_coefficient
from geostat.metrics.measures import LIMITS, ONE_CLASS, Limit
from geostat.metrics.sites import POOLED
from geostat.report.assessment import Assessment, Stage, Subgroup
from geostat.report.findings import Comparison, Fact, measure_name, name_of
from geostat.report.study import Study
from geostat.tables import number, percent

# An O:E or a slope outside this range is a gross error.
LEAST_RATIO, MOST_RATIO = 2 / 3, 3 / 2
# A subgroup's AUROC shows little skill if it is below this, and also nearer to 0.5 than to the overall one.
_LITTLE_SKILL = 0.6
# A class's ratios are not judged in a subgroup where it is, and is said to be, this rare relative to overall.
_NEGLIGIBLE = 0.1
# Nor is its slope fitted, or its AUROC measured, on fewer cases of it than this.
_FEWEST_EVENTS = 10
# A low slope must not rest on this many of the most surprising events, or non-events.
_SURPRISES = 3
# A subgroup is hardly tested if it has less than this part of its fair share of the judged rows.
_HARDLY_TESTED = 0.25


def class_calibration(study: Study) -> Iterator[Comparison]:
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
    gross = partial(
        Comparison,
        subject,
        after="clearly outside 2/3 to 3/2",
        least=LEAST_RATIO,
        most=MOST_RATIO,
        within=within,
    )
    before = f"{risks} average {percent(expected)} where {percent(observed)} was observed, an O:E of"
    yield gross(partial(stage.of_class, j, "observed_expected"), before)
    if _has_own_ranking(study, stage, j):
        yield gross(partial(_slope, stage, j), f"{risks} have a calibration slope of")


def _slope(stage: Stage, j: int, tail: float) -> Interval:
    """A calibration slope, with an interval that also covers the slope without the most surprising cases.

    One event at a risk near 0 can pull a slope to 0, and its interval does not show how little that rests on.
    """
    one = stage.binary[j]
    # An interval takes many fits, and a slope that is in range needs none.
    with suppress(EstimationError):
        uncertainty, place = fit_coefficient(one, "slope")
        if not stage.optimism and LEAST_RATIO <= (slope := uncertainty.fit.theta[place]) <= MOST_RATIO:
            return without_limits(slope)
    found = stage.of_class(j, "slope", tail)
    if not found.high < LEAST_RATIO:
        return found
    events, others = np.sort(one.log_odds[one.event]), np.sort(one.log_odds[~one.event])[::-1]
    lowest, highest = (own[min(_SURPRISES, len(own) - 1)] for own in (events, others))
    tamed = np.where(one.event, np.maximum(one.log_odds, lowest), np.minimum(one.log_odds, highest))
    robust = ONE_CLASS["slope"].compute(replace(one, log_odds=tamed), tail)
    return Interval(found.estimate, found.low, float(np.maximum(found.high, robust.high)), found.method)


def _has_own_ranking(study: Study, stage: Stage, j: int) -> bool:
    """Whether a class's slope and AUROC are worth measuring. With two classes, they are the event's."""
    if len(stage.binary) == 2 and j != study.test.event:
        return False
    events = stage.binary[j].events
    return min(events, stage.sample.nobs - events) >= _FEWEST_EVENTS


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


def subgroups(study: Study) -> Iterator[Comparison | Fact]:
    limits = [line for line in _limits_that_hold(study) if line[0] not in study.plan.subgroup_limits]
    for subgroup in study.subgroups:
        for _, limit, column, bound, overall in limits:
            measure = partial(subgroup.assessment.limited, limit, column)
            before = f"Where {subgroup.name}, {measure_name(study, study.test.title_of(limit), column)} is"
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
                f"{opening} {measure_name(study, 'AUROC', j)} is",
                f"little better than chance, against {number(overall, 2)} overall",
                least=min(_LITTLE_SKILL, (0.5 + overall) / 2),
                within=within,
            )
        yield from _gross_errors(study, stage, j, subgroup.name, f"{opening} the", within)


def within_sites(study: Study) -> Iterator[Comparison | Fact]:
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
            before = f"{opening} {measure_name(study, limit.title, own)} is"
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


def untested_subgroup(study: Study) -> Iterator[Fact]:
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
