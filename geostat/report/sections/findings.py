"""What the first page says in words. Each sentence reads the same intervals as the verdicts."""

import math

import numpy as np

from geostat.decisions import CostRule, TriageRule
from geostat.decisions.triage import TARGETS, describe_triage
from geostat.deferral import NeutralZone
from geostat.deferral.summary import rate
from geostat.inference.interval import Interval
from geostat.metrics.measures import describe_rows
from geostat.report.assessment import Stage
from geostat.report.sections.wording import headline_class, in_words
from geostat.report.study import Study
from geostat.tables import count, number, percent


def assessed(study: Study) -> str:
    test, plan, event = study.test.given, study.plan, study.test.event
    text = f"Judged on {describe_rows(test.design, plan.cases, plan.groups)}"
    if event is None:
        text += f", of {len(test.classes)} classes. "
    else:
        name, share = test.classes[event], test.mean(test.labels == event)
        text += (
            f", of which {count(test.class_counts[event])} had the event, {name} "
            f"({percent(share)}{' of the population' * test.design.is_weighted}). "
        )
    sizes = {name: count(part.sample.nobs) for name, part in study.division.parts.items()}
    if study.is_review:
        return text + "Nothing was fitted here."
    if study.division.tested_on == "fit":
        corrected = (
            "the accuracy, the losses and an event's slope are corrected for optimism by the bootstrap; the "
            "rest flatter it"
        )
        return text + (
            f"The map was fitted on the same {plan.cases}, so {corrected}."
            if study.test.optimism
            else "No update was called for."
        )
    steps = [f"The map was fitted on {sizes['fit']} others."] if "fit" in sizes else []
    if study.division.tested_on == "certify":
        steps.append(f"The rule was chosen on these same {plan.cases}, so its figures are in-sample.")
    elif "certify" in sizes:
        steps.append(f"The rule was chosen on {sizes['certify']} {'more' if steps else 'others'}.")
    return text + " ".join(steps)


def calibration(study: Study) -> str:
    test = study.test
    if test.after is None or (study.results is not None and study.results.structure == "identity"):
        return f"As given, {_direction(test.before)}"
    change, after = test.log_loss_change, test.after.metrics["log_loss"].estimate
    text = f"As given, {_direction(test.before)} After calibration, {_direction(test.after)} "
    if not math.isfinite(change.estimate):
        return text + "The log loss is infinite where some true class is given probability 0."
    remark = (
        "a clear gain" if change.high < 0 else "a clear loss" if change.low > 0 else "which may be chance"
    )
    floored = " with its zeros floored" * math.isinf(test.before.metrics["log_loss"].estimate)
    return text + (
        f"The log loss, where lower is better, went from {number(after - change.estimate, 3)}{floored} "
        f"to {number(after, 3)}, {remark}."
    )


def _direction(stage: Stage) -> str:
    j = headline_class(stage)
    one, (ratio, slope, error) = (
        stage.ones[j],
        (stage.of_class(j, key) for key in ("observed_expected", "slope", "l2_error")),
    )
    subject = "the risks" if stage.event is not None else f"the probabilities of {one.name}, the worst class,"
    faults = ["too low"] * bool(ratio.low > 1) + ["too high"] * bool(ratio.high < 1)
    faults += (
        ["against the outcome"]
        if slope.high < 0
        else ["too extreme"] * bool(slope.high < 1) + ["too cautious"] * bool(slope.low > 1)
    )
    verdict = (
        f"run {' and '.join(faults)}"
        if faults
        else "are off in places"
        if error.low > 0
        else "show no clear bias"
    )
    predicted, observed = (percent(stage.sample.mean(values)) for values in (one.risk, one.event))
    text = f"{subject} {verdict}: they average {predicted}, where {observed} was observed"
    text += f", and their slope is {number(slope.estimate, 2)}." if slope.high < 1 or slope.low > 1 else "."
    if stage.metrics["l2_error"].low > error.high:
        confidence, right = (
            percent(stage.sample.mean(v)) for v in (stage.sample.confidence, stage.sample.correct)
        )
        text += f" The predicted class is given {confidence} on average, and is right {right} of the time."
    return text


def decisions(study: Study) -> str:
    test, rule, cases = study.test, study.rule, study.plan.cases
    text = _at_threshold(study)
    if rule is None or test.cases_decided is None:
        return text + "No deferral rule was assessed."
    table, rates = test.cases_decided.to_numpy(), test.of_rule
    deferred, total = table[:, -1].sum(), table.sum()
    if deferred == total:
        return text + f"The rule automated none of the {cases}: all go to a person."
    weighted = " of the population" * test.given.design.is_weighted
    text += (
        f"{in_risks(study)} It decided {count(total - deferred)} {cases} "
        f"({1 - rates['deferral_rate'].estimate:.1%}{weighted}), and sent {count(deferred)} to a person. "
    )
    if test.event is not None:
        line = table[test.event]
        missed = line[:-1].sum() - line[rule.decisions.index(rule.classes[test.event])]
        text += f"It missed {count(missed)} of the {count(line.sum())} events. "
    if not isinstance(rule, TriageRule):
        text += f"Of those it decided, {in_words(rates['automated_error'], study)} were wrong. "
    return (text + _promise(study)).strip()


def in_risks(study: Study) -> str:
    """The rule as thresholds: on the event's risk where it can be, and else on the confidence."""
    rule, event = study.rule, study.test.event
    if isinstance(rule, TriageRule):
        return describe_triage(rule)
    if isinstance(rule, CostRule):
        return next(iter(rule.summary().notes[:-1]), "The rule takes the decision of least expected cost.")
    assert isinstance(rule, NeutralZone)
    least = np.maximum(np.broadcast_to(rule.confidence_threshold, len(rule.classes)), 1 / len(rule.classes))
    if event is None or len(rule.classes) > 2:
        each = f"at least {100 * least[0]:.4g}%" if len(rule.rules) == 1 else "above that class's threshold"
        return f"The rule decides a case when its largest probability is {each}."
    sides = [f"out at a risk of at most {100 * (1 - least[1 - event]):.4g}%"] * math.isfinite(
        least[1 - event]
    )
    sides += [f"in from {100 * least[event]:.4g}%"] * math.isfinite(least[event])
    return f"The rule decides the event {', and '.join(sides)}." if sides else "The rule defers every case."


def acting_from(study: Study, threshold: float) -> str:
    return f"Acting from a {'calibrated ' * (study.calibrator is not None)}risk of {rate(threshold)}"


def _at_threshold(study: Study) -> str:
    test, threshold = study.test, study.settings.threshold
    if threshold is None or test.event is None:
        return ""
    one, counts = test.final.ones[test.event], test.given.design.row_counts
    missed, alarms = (
        float(counts @ rows)
        for rows in (one.event & (one.risk < threshold), ~one.event & (one.risk >= threshold))
    )
    return (
        f"{acting_from(study, threshold)} would miss {count(missed)} of the {count(one.events)} "
        f"events, and flag {count(alarms)} of the {count(test.given.nobs - one.events)} others. "
    )


def _promise(study: Study) -> str:
    rule, rates = study.rule, study.test.of_rule

    def today(key: str, promised: float, sign: int = 1) -> str:
        found: Interval = rates[key]
        if not sign * found.estimate < sign * promised:
            return f" (here {percent(found.estimate)})"
        verdict = (
            "which chance can explain"
            if found.low <= promised <= found.high
            else "which is worse beyond chance"
        )
        return f" (here {percent(found.estimate)}, {verdict})"

    if isinstance(rule, TriageRule) and rule.certified:
        bound = " and ".join(
            f"its {TARGETS[p.measure][2]} is at least {rate(p.target)}{today(p.measure, p.target)}"
            for p in rule.held_promises
        )
    elif isinstance(rule, NeutralZone) and rule.certified:
        bound = "the error among the cases decided as each class is at most its alpha"
        bound = (
            f"that error is at most {rate(rule.alpha)}{today('automated_error', rule.alpha, -1)}"
            if len(rule.rules) == 1
            else bound
        )
    else:
        return ""
    kind = " (approximately, since rows are grouped or weighted)" * bool(rule.n_groups or rule.effective_size)
    kind = " (with each group counted once)" if getattr(rule, "estimand", "row") == "group" else kind
    return (
        f"It {'was certified earlier' if study.is_review else 'is certified'}: with {rate(1 - rule.delta)} "
        f"confidence{kind}, {bound}."
    )
