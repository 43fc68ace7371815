"""The report's figures in words. Each sentence of the first page reads the same intervals as the verdicts."""

import math

import numpy as np

from geostat._types import BoolArray
from geostat.inference.interval import Interval
from geostat.inputs.columns import list_names
from geostat.metrics.measures import LIMITS, describe_rows, show
from geostat.report.assessment import Stage
from geostat.report.part_checks import LEAST_RATIO, MOST_RATIO
from geostat.report.study import Study
from geostat.report.verdicts import Verdict
from geostat.rules.guarantee import Guarantee, rate
from geostat.tables import count, number, percent

MOST_CLASSES_SHOWN = 8
_RARE = 0.05
_MOST_PARTS = 6
_BASES = {"interval": "", "certificate": " (certified)", "in-sample": " (in-sample)"}


def level(study: Study) -> str:
    return rate(study.settings.confidence)


def share(interval: Interval) -> str:
    if math.isnan(interval.low):
        return percent(interval.estimate)
    digits = 1 if interval.high >= 0.01 else 3
    return (
        f"{interval.estimate:.{digits}%} [{100 * interval.low:.{digits}f}, {100 * interval.high:.{digits}f}]"
    )


def in_words(interval: Interval, study: Study) -> str:
    return (
        f"{percent(interval.estimate)} ({level(study)} interval {percent(interval.low)} to "
        f"{percent(interval.high)})"
    )


def verdict_cells(verdict: Verdict) -> list[str]:
    """The limit, the figure and the verdict."""
    side = "most" if LIMITS[verdict.criterion].side == "max" else "least"
    found = show(Interval(verdict.estimate, verdict.low, verdict.high))
    if math.isnan(verdict.estimate):
        found = "not measured"
    return [f"at {side} {verdict.limit:g}", found, verdict.verdict + _BASES[verdict.basis]]


def whose(study: Study, verdict: Verdict) -> list[str]:
    """The class that a verdict is about, unless that is the event, and its subgroup."""
    event, names = study.test.event, []
    is_of_event = event is not None and verdict.for_class == study.test.given.classes[event]
    if verdict.for_class is not None and (not is_of_event or verdict.criterion == "min_class_recall"):
        names.append(str(verdict.for_class))
    return names if verdict.subgroup is None else [*names, verdict.subgroup]


def is_rare(stage: Stage) -> bool:
    return stage.event is not None and stage.sample.mean(stage.binary[stage.event].event) < _RARE


def headline_class(stage: Stage) -> int:
    """The event; or the class whose O:E is most grossly off; or else the one with the surest large error."""
    if stage.event is not None:
        return stage.event

    def badness(j: int) -> tuple[float, float, float]:
        ratio, error = stage.of_class(j, "observed_expected"), stage.of_class(j, "l2_error")
        excess = max(1.0, ratio.low / MOST_RATIO, LEAST_RATIO / max(ratio.high, 1e-9))
        return excess, error.low, error.estimate

    return max(range(len(stage.binary)), key=badness)


def how_many(study: Study, rows: BoolArray) -> str:
    """The cases that were seen in these rows of the test part, whatever their sampling weights."""
    return count(float(study.test.given.design.row_counts @ rows))


def how_many_known(study: Study, rows: BoolArray) -> str:
    """The same for rows that are picked by their outcome, which for censored cases must be estimated."""
    design = study.test.given.design
    if design.follow_up is None:
        return how_many(study, rows)
    return f"about {float(design.row_counts * design.follow_up.factors @ rows):,.0f}"


def censoring_note(study: Study) -> str:
    if study.test.given.design.follow_up is None:
        return ""
    return (
        "The outcomes of censored cases are estimated from those of the cases that were followed for longer."
    )


def acting_from(study: Study, threshold: float) -> str:
    kind = "risk" if study.calibrator is None else "calibrated risk"
    return f"Acting from a {kind} of {rate(threshold)}"


def shown_classes(study: Study) -> tuple[list[int], str]:
    """The columns of the classes that a table has room for, and a note if some are left out."""
    test, c = study.test, len(study.test.given.classes)
    if c <= MOST_CLASSES_SHOWN:
        return list(range(c)), ""
    worst, lines = [headline_class(stage) for stage in (test.before, test.final)], test.final.by_class
    if study.zone is not None:
        errors = test.evaluation.per_class["automated_error_low"].fillna(0).to_numpy()
        worst += np.argsort(-errors, kind="stable")[:2].tolist()
    for key in (LIMITS[name].measure.key for name in study.plan.limits if LIMITS[name].scope == "class"):
        lows, highs = np.nan_to_num([(line[key].low, line[key].high) for line in lines], nan=1.0).T
        worst += [int(lows.argmin()), int(highs.argmax())]
    worst += np.argsort([line["recall"].estimate for line in lines], kind="stable").tolist()
    note = (
        f" These are the {MOST_CLASSES_SHOWN} worst classes, in calibration, errors or recall; report.json "
        f"has all {c}."
    )
    return sorted(list(dict.fromkeys(worst))[:MOST_CLASSES_SHOWN]), note


def assessed(study: Study) -> str:
    test, plan, event = study.test.given, study.plan, study.test.event
    rows = describe_rows(test.design.at_entry, plan.cases, plan.groups)
    if event is None:
        sentences = [f"Judged on {rows}, of {len(test.classes)} classes."]
    else:
        share = _share_of_cases(study, test.mean(test.labels == event))
        if test.design.censoring is not None:
            share = f"an estimated {share}"
        sentences = [
            f"Judged on {rows}, of which {count(test.class_counts[event])} had the event, "
            f"{test.classes[event]} ({share})."
        ]
    sentences += [*_follow_up(study), _what_was_fitted(study)]
    if test.design.is_standard:
        sentences.append('The intervals are the standard ones of other software, which "Methods" names.')
    return " ".join(filter(None, sentences))


def _follow_up(study: Study) -> list[str]:
    outcome = study.test.given.outcome
    if outcome is None:
        return []
    text = f"The outcome is the state at time {outcome.horizon:g}"
    if not outcome._is_lost.any():
        return [f"{text}, before which none was censored."]
    return [
        f"{text}. The figures allow for the {how_many(study, outcome._is_lost)} who were censored before it, "
        "assuming that censoring tells nothing about the outcome."
    ]


def _share_of_cases(study: Study, share: float) -> str:
    design = study.test.given.design
    return f"{percent(share)} of the population" if design.at_entry.is_weighted else percent(share)


def _what_was_fitted(study: Study) -> str:
    cases, tested_on = study.plan.cases, study.division.tested_on
    sizes = {name: count(part.sample.nobs) for name, part in study.division.parts.items()}
    if study.is_review:
        return "Nothing was fitted here."
    if tested_on == "fit" and not study.test.optimism:
        return "No update was called for."
    if tested_on == "fit":
        return (
            f"The map was fitted on the same {cases}, so the accuracy, the losses and an event's slope are "
            "corrected for optimism by the bootstrap; the rest flatter it."
        )
    steps = []
    if "fit" in sizes:
        needs = study.calibrator._needs if study.calibrator else ()
        name = f"The map, which also reads {', '.join(needs)}," if needs else "The map"
        steps.append(f"{name} was fitted on {sizes['fit']} others.")
    if study.rule is not None and study.rule._is_fitted:
        if tested_on == "certify":
            steps.append(f"The rule was chosen on these same {cases}, so its figures are in-sample.")
        else:
            steps.append(f"The rule was chosen on {sizes['certify']} {'more' if steps else 'others'}.")
    return " ".join(steps)


def calibration(study: Study) -> str:
    return " ".join([_before_and_after(study), *_beside_second(study)])


def _beside_second(study: Study) -> list[str]:
    test = study.test
    if test.second is None:
        return []
    name, stages = "accuracy", (test.final, test.second)
    ranks = [stage.overall("accuracy") for stage in stages]
    if test.event is not None:
        name, ranks = "AUROC", [stage.of_class(test.event, "auroc") for stage in stages]
    losses = [number(stage.overall("log_loss").estimate, 3).replace("inf", "infinity") for stage in stages]
    return [
        f"The {name} is {number(ranks[0].estimate, 3)} against the second model's "
        f"{number(ranks[1].estimate, 3)}, with a log loss of {losses[0]} against "
        f"{losses[1]}."
    ]


def _before_and_after(study: Study) -> str:
    test = study.test
    text = f"As given, {_direction(test.before)}"
    if test.after is None or not study.is_recalibrated:
        return text
    text += f" After recalibration, {_direction(test.after)} "
    change, after = test.log_loss_change(), test.after.overall("log_loss").estimate
    if not math.isfinite(change.estimate):
        return text + "The log loss is infinite where some true class is given probability 0."
    before, remark = number(after - change.estimate, 3), "which may be chance"
    if math.isinf(test.before.overall("log_loss").estimate):
        before += " with its zeros floored"
    if change.high < 0:
        remark = "a clear gain"
    elif change.low > 0:
        remark = "a clear loss"
    return text + f"The log loss, where lower is better, went from {before} to {number(after, 3)}, {remark}."


def _direction(stage: Stage) -> str:
    j, sample = headline_class(stage), stage.sample
    one = stage.binary[j]
    ratio, slope, error = (stage.of_class(j, key) for key in ("observed_expected", "slope", "l2_error"))
    subject = "the risks" if stage.event is not None else f"the probabilities of {one.name}, the worst class,"
    text = (
        f"{subject} {_fault(ratio, slope, error)}: they average "
        f"{percent(sample.design.at_entry.mean(one.risk))}, where {percent(sample.mean(one.event))} was "
        "observed"
    )
    if sample.mean(one.event) < _RARE:
        text += f", an O:E of {number(ratio.estimate, 2)}"
    if slope.high < 1 or slope.low > 1:
        text += f", and their slope is {number(slope.estimate, 2)}"
    if stage.overall("l2_error").low > error.high:
        text += (
            f". The predicted class is given {percent(sample.mean(sample.confidence))} on average, and is "
            f"right {percent(sample.mean(sample.correct))} of the time"
        )
    return text + "."


def _fault(ratio: Interval, slope: Interval, error: Interval) -> str:
    signs = {
        "too low": ratio.low > 1,
        "too high": ratio.high < 1,
        "against the outcome": slope.high < 0,
        "too extreme": 0 <= slope.high < 1,
        "too cautious": slope.low > 1,
    }
    if faults := [fault for fault, is_clear in signs.items() if is_clear]:
        return f"run {' and '.join(faults)}"
    return "are off in places" if error.low > 0 else "show no clear bias"


def decisions(study: Study) -> str:
    sentences = _at_threshold(study)
    if sentences and study.test.decided is not None:
        sentences.append("The deferral rule is a separate one.")
    return " ".join([*sentences, *_of_the_rule(study)])


def _at_threshold(study: Study) -> list[str]:
    cut, threshold = study.test.cut, study.settings.threshold
    if cut is None or threshold is None:
        return []
    event = cut.one.event
    return [
        f"{acting_from(study, threshold)} would miss {how_many_known(study, event & ~cut.positive)} of "
        f"{how_many_known(study, event)} events, and flag {how_many_known(study, ~event & cut.positive)} of "
        f"{how_many_known(study, ~event)} others."
    ]


def _of_the_rule(study: Study) -> list[str]:
    decided, rates, cases = study.test.decided, study.test.of_rule, study.plan.cases
    if decided is None:
        return ["No deferral rule was assessed."]
    if decided.deferred.all():
        return [f"The rule automated none of the {cases}: all go to a person."]
    sentences = [
        decided.rule._describe(decided.event),
        f"It decided {how_many(study, ~decided.deferred)} {cases} "
        f"({_share_of_cases(study, 1 - rates['deferral_rate'].estimate)}), and sent "
        f"{how_many(study, decided.deferred)} to a person.",
    ]
    if decided.event is not None and decided.ruled_out.any():
        missed = how_many_known(study, decided.is_event & decided.ruled_out)
        sentences.append(f"It missed {missed} of {how_many_known(study, decided.is_event)} events.")
    if decided.rule._event is None:
        sentences.append(f"Of those it decided, {in_words(rates['automated_error'], study)} were wrong.")
    elif among := study.test.among_decided:
        sentences.append(
            f"Of the events that it decided it ruled in {percent(among['sensitivity'].estimate)}, and of the "
            f"non-events it ruled out {percent(among['specificity'].estimate)}."
        )
    if decided.rule._guarantees:
        sentences.append(_guarantee(study, decided.rule._guarantees))
    return sentences


def _guarantee(study: Study, guarantees: list[Guarantee]) -> str:
    first = guarantees[0]
    confidence = f"{rate(1 - first.delta)} confidence"
    if first.basis.qualifier:
        confidence += f" ({first.basis.qualifier})"
    clauses = [
        f"{_statement(study, each)} (here {_today(study, each)})" for each in guarantees if not each.part
    ]
    if parts := list(dict.fromkeys(each.part for each in guarantees if each.part)):
        clauses.append(f"its targets hold for each of {list_names(parts, _MOST_PARTS)}")
    held = "; and ".join(clauses)
    when = "was certified earlier" if study.is_review else "is certified"
    return f"It {when}: with {confidence}, if the labels are true, {held}."


def _statement(study: Study, guarantee: Guarantee) -> str:
    if guarantee.key in study.test.among_decided:
        return f"the share of {study.test.rule_titles[guarantee.key].lower()} is {guarantee.target}"
    return guarantee.statement


def _today(study: Study, guarantee: Guarantee) -> str:
    found, bound = study.test.of_rule[guarantee.key], guarantee.bound
    is_worse = found.estimate > bound if guarantee.rate.is_error else found.estimate < bound
    if not is_worse:
        return percent(found.estimate)
    if found.low <= bound <= found.high:
        return f"{percent(found.estimate)}, which chance can explain"
    return f"{percent(found.estimate)}, which is worse beyond chance"
