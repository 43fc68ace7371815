"""A neutral zone in words: its rule, its evidence, and the limits of its promise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geostat.deferral.certify import flawless_cases_needed
from geostat.deferral.rule import Rule
from geostat.deferral.search import POWER
from geostat.inference.betting import flawless_values_needed
from geostat.inference.design import FEW_UNITS
from geostat.inference.proportions import binomial_limits
from geostat.tables import Summary, Table, count, number, percent


def zone_summary(zone: Any, confidences: Sequence[float]) -> Summary:
    names = ["any"] if len(zone.rules) == 1 else [str(name) for name in zone.classes]
    rows = [
        [name, "n/a" if rule.alpha is None else rate(rule.alpha), *_outcome(rule, confidence)]
        for name, rule, confidence in zip(names, zone.rules, confidences, strict=True)
    ]
    header = ["predicted", "alpha", "R at least", "confidence", "cases", "automated", "errors"]
    note = f"R = exp(-{zone.sensitivity:g} x Fisher-Rao distance to the nearest vertex). "
    note += "The counts are from the rows that tested or chose the threshold; use evaluate() on others."
    if zone.estimand == "group":
        note += " Each group counts as one case, shared among its rows."
    if zone.effective_size is not None:
        note += f" They are weighted to the population, and the effective size is {zone.effective_size:,.0f}."
    failures = [
        _failure(rule, zone, "" if len(names) == 1 else f" for class {name!r}")
        for name, rule in zip(zone.classes, zone.rules, strict=False)
        if rule.threshold is None and rule.alpha is not None
    ]
    title = "Neutral zone, certified" if zone.certified else "Neutral zone, not certified"
    return Summary(
        title,
        [Table("", header, rows, note)],
        [*(f"Warning: {text}" for text in zone.warnings), *failures, *_promise(zone)],
    )


def rate(value: float) -> str:
    """A rate that the user chose, with all its digits."""
    return f"{100 * value:.10g}%"


def _outcome(rule: Rule, confidence: float) -> list[str]:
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


def _failure(rule: Rule, zone: Any, where: str) -> str:
    assert rule.alpha is not None
    if zone.method == "plugin":
        return (
            f"No threshold{where} has an error of at most {rate(rule.alpha)}, so such cases are all deferred."
        )
    text = f"No threshold can be certified{where}, so {'such' if where else 'all'} cases are deferred. "
    fewest = flawless_values_needed if zone.estimand == "group" else flawless_cases_needed
    least = fewest(rule.alpha, zone.delta / sum(each.alpha is not None for each in zone.rules))
    unit = "cases" if zone.n_groups is None else "groups"
    text += f"Certifying {rate(rule.alpha)} takes at least {least:,} automated {unit}, all of them right. "
    if zone.prevalence_estimated:
        return (
            text + "Weighting to estimated shares takes far more. Label some new cases, and certify on those."
        )
    if rule.cases_needed is not None:
        return text + (
            f"The closest threshold had {count(rule.errors)} errors in {count(rule.automated)} automated "
            f"cases. If those rates are the true ones, about {rule.cases_needed:,} cases are needed in place "
            f"of {count(rule.cases)}, for a power of {POWER:.0%}. Certify on fresh rows: adding to these and "
            "trying again spends delta twice."
        )
    if rule.cases < least:
        return text + f"There are only {count(rule.cases)} cases."
    if zone.estimand == "group":
        return text + "Each error calls for more."
    return text + "No threshold's error here is clearly below alpha, so more rows may not be enough."


def _promise(zone: Any) -> list[str]:
    if zone.method == "plugin":
        return [_no_promise(zone)]
    if not zone.certified:
        return []
    bound = (
        f"automated cases is at most {rate(zone.rules[0].alpha)}"
        if len(zone.rules) == 1
        else "the cases automatically decided as each class is at most that class's alpha"
    )
    promise = (
        f"With probability at least {rate(1 - zone.delta)} over the draw of these rows, the true error among "
        f"{bound}{', with each group counted once' * (zone.estimand == 'group')} (Learn-then-Test). "
    )
    promise += basis_of_promise(zone.n_groups, zone.effective_size is not None, zone.estimand)
    unit = "rows" if zone.n_groups is None else "groups"
    if zone.prevalence is not None:
        unit += " of each class"
        shares = [
            f"{name} {percent(share)}" for name, share in zip(zone.classes, zone.prevalence, strict=True)
        ]
        promise += f" It is for the class shares {', '.join(shares[:10])}{' and so on' * (len(shares) > 10)}"
        promise += (
            ", which are estimates; their error is allowed for, approximately."
            if zone.prevalence_estimated
            else "."
        )
    assumptions = (
        f"It assumes that the {unit} are independent draws from the population that the rule will meet; "
        "that neither the classifier nor the calibrator was fitted on them; and that alpha, delta and any "
        "threshold that you gave were fixed before these rows were seen. It says nothing of a single case, a "
        "subgroup or the deferred cases"
    )
    assumptions += "." if len(zone.rules) == 1 else ", nor of how often a true class is missed."
    return [promise, assumptions]


def basis_of_promise(n_groups: int | None, is_weighted: bool, estimand: str = "row") -> str:
    """How far a certificate is proved."""
    if estimand == "group":
        return (
            f"Each of the {n_groups:,} groups counts once, whatever its size: the error is that of a random "
            "case of a random group. This holds in finite samples (a betting bound). The error over all rows "
            "is higher if large groups do worse."
        )
    texts = []
    if is_weighted:
        texts.append(
            "With sampling weights the binomial tests are weighted ones, whose level is measured by "
            "simulation but not proved."
        )
    if n_groups is not None:
        texts.append(
            f"With groups this is asymptotic, not exact: the binomial tests use an effective sample size "
            f"estimated from {n_groups:,} "
            f"groups.{' That is few, so treat it with caution.' * (n_groups < FEW_UNITS)} It also assumes "
            "that the population has no rare groups much larger than those seen, which could "
            'hold most of the errors. estimand="group" needs no such assumption.'
        )
    return " ".join(texts) or "This is exact in finite samples."


def _no_promise(zone: Any) -> str:
    text = "The plug-in threshold has no guarantee"
    rule = zone.rules[0]
    text += (
        "."
        if all(each.alpha is None for each in zone.rules)
        else ": its true error is above alpha in up to half of all samples."
    )
    if len(zone.rules) == 1 and rule.automated and zone.effective_size is None and zone.estimand == "row":
        limit = binomial_limits(np.array(rule.errors), np.array(rule.automated), 2 * zone.delta)[1]
        text += (
            " Even if it had been fixed beforehand and the rows were independent, the "
            f"{rate(1 - zone.delta)} upper limit of its error would be {percent(float(limit))}."
        )
    return text
