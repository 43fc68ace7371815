"""What a reviewer must know before trusting the figures, gravest first."""

import math
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from geostat.exceptions import InputError
from geostat.inference.design import FEW_UNITS
from geostat.inference.standard import interval_cautions
from geostat.inputs.columns import list_names
from geostat.inputs.dropout import covariate_cautions
from geostat.metrics.loess import ERRATIC
from geostat.report.checks import CHECKS
from geostat.report.findings import search
from geostat.report.plan import STATEMENTS
from geostat.report.study import MOST_COPIED, Study
from geostat.rules.base import FittedRule
from geostat.rules.evaluation import Decided
from geostat.rules.guarantee import Guarantee, rate
from geostat.tables import count, percent

# With no event named, a class's own figures are rough below this many cases.
_FEW_OF_A_CLASS = 20
_MOST_NAMED = 4
_MOST_OTHER_COLUMNS, _MOST_OTHER_LEVELS = 8, 20
_LEAST_CONFIDENCE = 0.9


def cautions_of(study: Study) -> list[str]:
    found = []
    if broken := list(study.ledger.index[~study.ledger["passed"]]):
        found.append(f"The proof checks of {list_names(broken)} failed: this installation is faulty.")
    if (
        isinstance(study.rule, FittedRule)
        and study.rule.horizon is not None
        and study.test.given.outcome is None
    ):
        found.append(
            f"The rule was chosen for the outcome by {study.rule.horizon:g}, but no follow-up was given. "
            "Unless each label is the state at that time, give the times followed and that horizon."
        )
    found += [
        *study.division.cautions,
        *study.copies,
        *_of_other_columns(study),
        *_of_errors(study),
        *_of_the_map(study),
    ]
    found += [*_of_the_guarantee(study), *_of_the_plan(study), *_of_the_data(study), *_of_the_size(study)]
    absent = [title.lower() for key, title in STATEMENTS.items() if study.plan.text(key) is None]
    if study.plan.name is not None and absent:
        found.append(f"Missing from the plan: {', '.join(absent)}.")
    return list(dict.fromkeys(found))


def _of_other_columns(study: Study) -> list[str]:
    """Harm where the plan does not look. It is no finding, since a column may come with the outcome."""
    part = study.division.parts[study.division.tested_on]
    factors: dict[str, pd.Categorical] = {}
    if not study.plan.limits:
        return []
    most = min(_MOST_OTHER_COLUMNS, MOST_COPIED // part.sample.probs.size)
    for column in study.unused_columns:
        if len(factors) < most and len(set(part.table.first_texts[column])) <= _MOST_OTHER_LEVELS:
            with suppress(InputError):
                factors[column] = part.levels(column)
    if not factors:
        return []
    checks = [check for check in CHECKS if check.name in ("class_calibration", "subgroup")]
    found = search(replace(study, levels={}, factors=factors), checks).findings
    found = [each for each in found if each.check == "subgroup"]
    if not found:
        return []
    text = f"The plan does not name these subgroups. {found[0].text}"
    if len(found) > 1:
        text += f" There is also harm where {list_names([each.subject for each in found[1:]], _MOST_NAMED)}."
    return [f"{text} If such a column is known before the outcome, add it to subgroups."]


def _of_errors(study: Study) -> list[str]:
    """What the rule was seen to do badly."""
    decided, cases = study.test.decided, study.plan.cases
    if decided is None:
        return []
    found = [
        text.replace("use gs.decisions.fit_triage", "set [triage] targets in the plan")
        for text in decided.rule._cautions(decided)
    ]
    targets = [target for target in decided.rule._targets if target.is_in_force]
    for target in targets:
        own = study.test.of_rule[target.key]
        is_broken = own.low > target.bound if target.rate.is_error else own.high < target.bound
        if is_broken and not target.part:
            side = "above" if target.rate.is_error else "below"
            name = target.rate.title.lower()
            found.append(f"On the test {cases}, the {name} is clearly {side} {rate(target.bound)}.")
    errors = [target for target in targets if target.key == "automated_error"]
    if not errors:
        return found
    found += _of_decisions(decided, errors, study.settings.tail)
    most = max(target.bound for target in errors)
    uncovered = [each for each in study.subgroups if each.column != decided.rule._by]
    if levels := [each.name for each in uncovered if each.metrics["automated_error"].low > most]:
        found.append(
            f"The error among automated {cases} is clearly above {rate(most)} for "
            f"{list_names(levels, _MOST_NAMED)}. The guarantee does not cover them; by= gives one that does."
        )
    return found


def _of_decisions(decided: Decided, targets: list[Guarantee], tail: float) -> list[str]:
    """The decisions that are wrong far more often than the error allowed."""
    bounds, worse = {target.decided_as: target.bound for target in targets}, {}
    for j, (name, cases) in enumerate(zip(decided.decisions, decided.confusion.sum(), strict=False)):
        bound = bounds.get(name, bounds.get(None))
        if bound is not None and cases:
            error = decided.automated_error(tail, j)
            if error.low > bound or (error.estimate > 2 * bound and error.estimate * cases >= 5):
                worse[f"{name!r} ({percent(error.estimate)})"] = error.estimate
    if not worse:
        return []
    names = ", ".join(sorted(worse, key=worse.__getitem__, reverse=True)[:_MOST_NAMED])
    if len(worse) > _MOST_NAMED:
        names += f" and {len(worse) - _MOST_NAMED} more"
    text = f"Automated decisions for {names} are wrong well above alpha."
    if None in bounds:
        text += " The guarantee covers all classes together, not each."
    return [text]


def _of_the_guarantee(study: Study) -> list[str]:
    found = [] if study.rule is None else study.rule._shortfalls()
    if study.zone is not None and study.is_review:
        for key in ("alpha", "delta"):
            own, planned = getattr(study.zone, key), study.plan.entries.get(key)
            if hasattr(own, "items"):
                own = {str(name): value for name, value in own.items()}
            if planned is not None and planned != own:
                found.append(f"The plan gives {key} = {planned}, but the saved zone was made with {own}.")
    return found


def _of_the_map(study: Study) -> list[str]:
    test, found = study.test, []
    if test.change:
        changes = {"log loss": test.log_loss_change(), "Brier score": test.change["brier_score"]}
        if worse := [name for name, change in changes.items() if change.low > 1e-9]:
            found.append(f"Calibration made the {' and the '.join(worse)} on the test part clearly worse.")
    if math.isinf(test.final.overall("log_loss").estimate):
        found.append("Some true class was given probability 0, so the log loss is infinite.")
    tests = test.final.tests
    # Bonferroni's bound, since any of the tests would raise this warning.
    if min(each.pvalue for each in tests.values()) * len(tests) <= study.settings.tail:
        which = "The calibrated probabilities are still" if test.after else "The probabilities are"
        found.append(f'{which} measurably miscalibrated; "Calibration and discrimination" shows by how much.')
    for column, sites in study.sites.items():
        # The intervals are not adjusted for their number, so only a gross departure is pointed out.
        ratios = sites.sites.xs("observed_expected", level="measure")
        if off := list(ratios.index[(ratios["low"] > 1.25) | (ratios["high"] < 0.8)]):
            found.append(f"The risks are clearly too high or too low where {column} is {list_names(off, 4)}.")
    return found + (list(study.results.warnings) if study.results else [])


def _of_the_plan(study: Study) -> list[str]:
    """What makes a pass mean less than it seems to."""
    test, limits, found = study.test, study.plan.limits, []
    if limits and study.settings.confidence < _LEAST_CONFIDENCE:
        found.append(
            f"The intervals have only {rate(study.settings.confidence)} confidence, so limits pass easily."
        )
    for_fitting = [
        name for name in ("covariates", "automate", "by", "triage") if study.plan.entries.get(name)
    ]
    if study.settings.raw and for_fitting:
        found.append(
            f"Nothing was fitted, so these entries of the plan had no use: {', '.join(for_fitting)}."
        )
    if test.event is not None:
        share = test.given.mean(test.given.labels == test.event)
        for name in ("max_calibration_error", "max_ece"):
            if isinstance(limits.get(name), float | int) and limits[name] > 2 * min(share, 1 - share):
                found.append(
                    f"{name} = {limits[name]:g} says little where the event's rate is {percent(share)}. "
                    "Limit the O:E and the slope."
                )
    return found


def _of_the_data(study: Study) -> list[str]:
    division, test, found = study.division, study.test.given, []
    if division.dropped:
        found.append(
            f"{division.dropped:,} rows were dropped for a missing value or a weight of 0, which can bias "
            "every figure."
        )
    if division.void:
        found.append(
            f"{division.void:,} rows were left out as void, which can bias every figure unless that has "
            "nothing to do with their outcomes."
        )
    if absent := [name for name, n in zip(test.classes, test.class_counts, strict=True) if not n]:
        found.append(f"The test part has no case of {list_names(absent)}.")
    if unseen := [each.name for each in study.subgroups if not each.assessment.given.reaches_horizon]:
        found.append(f"No case was followed to the horizon where {list_names(unseen, _MOST_NAMED)}.")
    # Reading the cases has tested the covariates.
    others = {name: levels for name, levels in study.factors.items() if name not in test.covariates}
    found += [
        text.replace("as the levels of by=", "with censoring_by=")
        for text in covariate_cautions(test.design, others)
    ]
    found += interval_cautions(test.design, test.probs)
    if (event := study.test.event) is not None:
        stages = [stage for stage in (study.test.before, study.test.final) if stage.risk is not None]
        if any(stage.binary[event].curve.is_erratic for stage in stages):
            found.append(ERRATIC)
    if thin := [each.name for each in study.subgroups if each.assessment.is_thin]:
        found.append(
            f"There are too few {study.plan.cases} to find most harms where {list_names(thin, _MOST_NAMED)}."
        )
    if test.groups is None:
        found.append(
            "No groups were named, so rows count as independent. If some come from one person or place, the "
            "intervals are too narrow."
        )
    return found


def _of_the_size(study: Study) -> list[str]:
    """Which count is small, and the design that would serve."""
    test, plan, event = study.test.given, study.plan, study.test.event
    rarest = int(test.class_counts.argmin())
    enough = _FEW_OF_A_CLASS if event is None else FEW_UNITS
    is_three_way = len(study.division.used) == 3
    if test.design.has_few_groups:
        cause = f"has only {test.n_groups:,} {plan.groups}, and more rows in each would not help much"
    elif study.test.is_thin:
        cause = f"is small, with {count(test.nobs)} {plan.cases}"
    elif test.class_counts[rarest] < enough:
        kind = "events" if rarest == event else f"{plan.cases} of {test.classes[rarest]!r}"
        cause = f"has only {count(test.class_counts[rarest])} {kind}"
    elif is_three_way and study.rule and study.rule._targets and not study.rule._guarantees:
        return [
            "With shares=0.35,0.65,0 nearly twice as many cases would certify the rule. Fix that before "
            "looking at new ones."
        ]
    else:
        return []
    text = f"The test part {cause}, so its intervals are wide."
    return [f"{text} {_better_design(study, rarest, enough)}" if is_three_way else text]


def _better_design(study: Study, rarest: int, enough: int) -> str:
    parts = [part.sample for part in study.division.parts.values()]
    if study.test.given.design.has_few_groups:
        groups = sum(part.n_groups or 0 for part in parts)
        return f"To use all {groups:,}, assess the probabilities as given (raw=True)."
    total = sum(part.class_counts[rarest] for part in parts)
    if 0.65 * total >= enough:
        return (
            "With shares=0.35,0.65,0 there would be about twice as many, and the guarantee would stay exact."
        )
    return (
        f"There are {count(total)} of the rarest class in all, so use every row: shares=1,0,0 with "
        'fit="update", or raw=True.'
    )
