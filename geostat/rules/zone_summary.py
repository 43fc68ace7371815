"""A neutral zone in words: its rule, its evidence, and the limits of its promise."""

import math
from typing import TYPE_CHECKING

import numpy as np

from geostat._types import Label
from geostat.inference.design import sum_by
from geostat.inference.proportions import binomial_limits, flawless_values_needed
from geostat.inputs.columns import list_names
from geostat.rules.certify import POWER, flawless_cases_needed
from geostat.rules.guarantee import describe_need, rate
from geostat.tables import Summary, Table, count, number, percent

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided
    from geostat.rules.zone import NeutralZone, Rule

_MOST_CLASSES_SHOWN = 10
_OTHER_CLASSES = (
    "It defers every case whose most probable class is another. The table leaves those out, so the share of "
    "all cases that is automated can be much lower than the one shown."
)


def describe(zone: "NeutralZone", event: int | None) -> str:
    """The rule as thresholds: on the event's risk where it can be, and else on the confidence."""
    c = len(zone.classes)
    confidences = np.broadcast_to(zone._confidences, c)
    is_automated = [rule.threshold is not None for rule in zone._class_rules]
    least = np.where(is_automated, np.maximum(confidences, 1 / c), np.inf)
    if not any(is_automated):
        return "The rule defers every case."
    if event is None or c > 2:
        if len(zone.rules) > 1:
            return "The rule decides a case when its largest probability is above that class's threshold."
        only = "" if zone.automate is None else f", and is that of {' or '.join(map(repr, zone.automate))}"
        return (
            "The rule decides a case when its largest probability is at least "
            f"{100 * least.min():.4g}%{only}."
        )
    sides = []
    if math.isfinite(least[1 - event]):
        sides.append(f"ruled out at a risk of at most {100 * (1 - least[1 - event]):.4g}%")
    if math.isfinite(least[event]):
        sides.append(f"ruled in at a risk of at least {100 * least[event]:.4g}%")
    return f"The event is {', and '.join(sides)}."


def hidden_misses(zone: "NeutralZone", decided: "Decided") -> list[str]:
    """The ways in which a low error among automated cases hides that a class is being missed."""
    sample, c = decided.sample, len(zone.classes)
    totals = sum_by(sample.labels, sample.weights, c)
    if decided.deferred.all() or np.count_nonzero(totals) < 2:
        return []
    commonest, found = int(totals.argmax()), []
    alpha, blind = zone._class_rules[commonest].alpha, 1 - totals[commonest] / totals.sum()
    if alpha is not None and alpha >= blind:
        found.append(
            f"Always deciding {zone.classes[commonest]!r} is wrong for only {percent(blind)} of cases, so an "
            f"error of {rate(alpha)} can be met without the classifier."
        )
    errors = sum_by(sample.labels, sample.weights * (~decided.deferred & decided.wrong), c)
    if missed := [zone.classes[j] for j in np.flatnonzero(errors > totals / 2).tolist()]:
        found.append(f"Most cases of {list_names(missed)} are automated as another class.")
    if not found:
        return []
    return [f"{' '.join(found)} To limit the cases of a class that are missed, use gs.decisions.fit_triage."]


def summarize(zone: "NeutralZone") -> Summary:
    names = [str(name) for name in zone.classes]
    if len(zone.rules) == 1:
        names = [", ".join(map(str, zone.automate or ["any"]))]
    rows = [
        [name, "n/a" if rule.alpha is None else rate(rule.alpha), *_outcome(rule, confidence)]
        for name, rule, confidence in zip(names, zone.rules, zone._confidences, strict=True)
    ]
    header = ["predicted", "alpha", "R at least", "confidence", "cases", "automated", "errors"]
    if zone.automate is not None:
        header[header.index("cases")] = "cases so predicted"
    note = f"R = exp(-{zone.sensitivity:g} x Fisher-Rao distance to the nearest vertex). "
    note += zone._counts_note
    if zone.estimand == "group":
        note += " Each group counts as one case, shared among its rows."
    failures = [
        _failure(rule, zone, "" if len(names) == 1 else f" for class {name!r}")
        for name, rule in zip(zone.classes, zone.rules, strict=False)
        if rule.threshold is None and rule.alpha is not None
    ]
    title = "Neutral zone, certified" if zone.certified else "Neutral zone, not certified"
    return Summary(
        title,
        [Table("", header, rows, note)],
        [*zone._warning_notes, *failures, *_promise(zone), *_automated_as(zone)],
    )


def _automated_as(zone: "NeutralZone") -> list[str]:
    """One error rate over all decisions would hide that some of them are not wanted at all."""
    if len(zone.rules) > 1 or not any(zone.automated_as or ()):
        return []
    pairs = sorted(zip(zone.automated_as or (), zone.classes, strict=True), key=lambda pair: -pair[0])
    shown = [
        f"{count(cases)} as {name!r}"
        for cases, name in pairs[:_MOST_CLASSES_SHOWN]
        if cases or zone.automate is None
    ]
    if len(pairs) > _MOST_CLASSES_SHOWN and pairs[_MOST_CLASSES_SHOWN][0]:
        shown.append("and so on")
    text = f"Of these cases, it decides {', '.join(shown)}."
    if zone.automate is None:
        return [f"{text} If only some of these decisions should be automated, list them in automate=."]
    return [f"{text} {_OTHER_CLASSES}"]


def need(rule: "Rule", zone: "NeutralZone", decided_as: Label | None) -> str:
    """In a few words, what would certify a rule that was not. Nothing, if another level was at fault."""
    if rule.cases_needed is not None:
        if rule.cases_needed <= rule.cases:
            return ""
        unit, classes = "cases", zone.automate if decided_as is None else [decided_as]
        if classes is not None:
            unit += f" predicted as {' or '.join(map(str, classes))}"
        return describe_need(rule.cases_needed, rule.groups_needed, unit)
    least, unit = _fewest(rule, zone)
    if zone.method == "certified" and (zone.n_groups or rule.cases) < least:
        return f"at least {least:,} {unit}"
    return "fewer errors"


def _fewest(rule: "Rule", zone: "NeutralZone") -> tuple[int, str]:
    assert rule.alpha is not None
    fewest = flawless_values_needed if zone.estimand == "group" else flawless_cases_needed
    sharers = sum(each.alpha is not None for each in zone.rules)
    return fewest(rule.alpha, zone.delta / sharers), "cases" if zone.n_groups is None else "groups"


def _outcome(rule: "Rule", confidence: float) -> list[str]:
    if rule.threshold is None:
        return ["defers all", "", count(rule.cases), "0", ""]
    return [
        _near_one(rule.threshold),
        _near_one(confidence),
        count(rule.cases),
        f"{count(rule.automated)} ({percent(rule.automated / rule.cases)})",
        f"{count(rule.errors)} ({percent(rule.errors / rule.automated)})",
    ]


def _near_one(value: float) -> str:
    return f"1 - {1 - value:.2g}" if 0.9995 < value < 1 else number(value)


def _failure(rule: "Rule", zone: "NeutralZone", where: str) -> str:
    assert rule.alpha is not None
    if zone.method == "plugin":
        return (
            f"No threshold{where} has an error of at most {rate(rule.alpha)}, so such cases are all deferred."
        )
    text = f"No threshold can be certified{where}, so {'such' if where else 'all'} cases are deferred. "
    least, unit = _fewest(rule, zone)
    text += f"Certifying {rate(rule.alpha)} takes at least {least:,} automated {unit}, all of them right. "
    if zone.prevalence_estimated:
        return (
            text + "Weighting to estimated shares takes far more. Label some new cases, and certify on those."
        )
    if rule.cases_needed is not None:
        needed = f"about {rule.cases_needed:,} cases are needed in place of {count(rule.cases)}"
        if rule.groups_needed is not None:
            needed = (
                f"about {rule.groups_needed:,} groups like these are needed in place of {zone.n_groups:,}"
            )
        elif zone.n_groups is not None:
            needed += ", in groups no larger than these"
        return text + (
            f"The closest threshold had {count(rule.errors)} errors in {count(rule.automated)} automated "
            f"cases. If those rates are the true ones, {needed}, for a power of {POWER:.0%}. Certify on "
            "fresh rows: adding to these and trying again spends delta twice."
        )
    if rule.cases and zone.n_groups is not None and zone.n_groups < least:
        return text + f"There are only {zone.n_groups:,} groups."
    if rule.cases < least:
        return text + f"There are only {count(rule.cases)} cases."
    if zone.estimand == "group":
        return text + "Each error calls for more."
    return text + "No threshold's error here is clearly below alpha, so more rows may not be enough."


def _promise(zone: "NeutralZone") -> list[str]:
    if zone.method == "plugin":
        return [_no_promise(zone)]
    if not zone.certified:
        return []
    if len(zone.rules) == 1:
        bound = f"automated cases is at most {rate(zone.alpha)}"
    else:
        bound = "the cases automatically decided as each class is at most that class's alpha"
    if zone.estimand == "group":
        bound += ", with each group counted once"
    promise = (
        f"With probability at least {rate(1 - zone.delta)} over the draw of these rows, the true error among "
        f"{bound} (Learn-then-Test). {zone._basis.explain()}"
    )
    if zone.n_groups is not None and zone.estimand == "row":
        promise += ' estimand="group" needs no such assumption.'
    assumptions = (
        f"{zone._basis.assumptions()} It says nothing of a single case, a subgroup or the deferred cases"
    )
    assumptions += "." if len(zone.rules) == 1 else ", nor of how often a true class is missed."
    return [promise, assumptions]


def _no_promise(zone: "NeutralZone") -> str:
    if not zone._targets:
        return "The plug-in threshold has no guarantee."
    text = (
        "The plug-in threshold has no guarantee: its true error is above alpha in up to half of all samples."
    )
    rule = zone.rules[0]
    if len(zone.rules) == 1 and rule.automated and zone.effective_size is None and zone.estimand == "row":
        limit = binomial_limits(np.array(rule.errors), np.array(rule.automated), 2 * zone.delta)[1]
        text += (
            " Even if it had been fixed beforehand and the rows were independent, the "
            f"{rate(1 - zone.delta)} upper limit of its error would be {percent(float(limit))}."
        )
    return text
