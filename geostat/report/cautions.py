"""What a reviewer must know before trusting the figures, gravest first."""

import math

from geostat.decisions import TriageRule
from geostat.decisions.triage import TARGETS
from geostat.deferral.fitting import flattery
from geostat.deferral.summary import rate
from geostat.inference.design import FEW_UNITS
from geostat.inputs.columns import list_names
from geostat.metrics.measures import interval_in
from geostat.report.plan import TEXTS
from geostat.report.study import Study
from geostat.tables import count, percent

# With no event named, a class's own figures are rough below this many cases.
_FEW_OF_A_CLASS = 20


def cautions_of(study: Study) -> list[str]:
    broken = list(study.ledger.index[~study.ledger["passed"]])
    found = [f"The proof checks of {list_names(broken)} failed: this installation is faulty."] * bool(broken)
    found += [*study.division.cautions, *study.copies, *_of_errors(study), *_of_the_map(study)]
    found += [*_of_the_certificate(study), *_of_the_data(study), *_of_the_size(study)]
    absent = [title.lower() for key, title in TEXTS.items() if study.plan.text(key) is None]
    if study.plan.name is not None and absent:
        found.append(f"Missing from the plan: {', '.join(absent)}.")
    return list(dict.fromkeys(found))


def _of_errors(study: Study) -> list[str]:
    """What the rule was seen to do badly."""
    rule, zone, deferral, cases = study.rule, study.zone, study.deferral, study.plan.cases
    if isinstance(rule, TriageRule):
        return [
            f"On the test {cases}, the "
            f"{TARGETS[p.measure][2]} is clearly below the "
            f"{rate(p.target)} that was certified."
            for p in rule.held_promises
            if study.test.of_rule[p.measure].high < p.target
        ]
    if zone is None or deferral is None:
        return []
    found = [
        text.replace("use gs.decisions.fit_triage", "set [triage] targets in the plan")
        for text in flattery(zone, study.test.final.sample)
    ]
    if len(zone.rules) == 1 and zone.alpha is not None and deferral.automated_error.low > zone.alpha:
        found.append(
            f"On the test part, the error among automated {cases} is clearly above {rate(zone.alpha)}."
        )
    worse = []
    for j, (name, line) in enumerate(deferral.per_class.iterrows()):
        alpha, error = zone.rules[j % len(zone.rules)].alpha, interval_in(line, "automated_error")
        errors = error.estimate * deferral.confusion.iloc[:, j].sum()
        if alpha is not None and (error.low > alpha or (error.estimate > 2 * alpha and errors >= 5)):
            worse.append((error.estimate, f"{name!r} ({percent(error.estimate)})"))
    if worse:
        names = ", ".join(
            text for _, text in sorted(worse, reverse=True)[:4]
        ) + f" and {len(worse) - 4} more" * (len(worse) > 4)
        found.append(
            f"Automated decisions for {names} are wrong well above alpha."
            + " The guarantee covers all classes together, not each." * (len(zone.rules) == 1)
        )
    most = max(each.alpha or 0.0 for each in zone.rules) or 1.0
    if levels := [
        f"{s.column} = {s.level}" for s in study.subgroups if s.metrics["automated_error"].low > most
    ]:
        found.append(
            f"The error among automated {cases} is clearly above {rate(most)} for {list_names(levels, 4)}. "
            "The guarantee does not cover subgroups."
        )
    return found


def _of_the_certificate(study: Study) -> list[str]:
    rule, zone, found = study.rule, study.zone, []
    if isinstance(rule, TriageRule):
        return [note.split(" Use fresh")[0] for note in rule.summary().notes if "cannot be certified" in note]
    if zone is None:
        return []
    idle = [
        name
        for name, each in zip(zone.classes, zone.rules, strict=False)
        if each.threshold is None and each.alpha
    ]
    if zone.method == "plugin":
        found.append("The threshold is a plug-in one, and has no guarantee.")
    elif not zone.certified:
        found.append("No threshold could be certified, so every case is deferred.")
    elif idle:
        found.append(
            f"No threshold could be certified for {list_names(idle)}, so those predictions are all deferred."
        )
    for key, own in [("alpha", zone.alpha), ("delta", zone.delta)]:
        planned = study.plan.entries.get(key)
        own = {str(name): value for name, value in own.items()} if hasattr(own, "items") else own
        if study.is_review and planned is not None and planned != own:
            found.append(f"The plan gives {key} = {planned}, but the saved zone was made with {own}.")
    return found


def _of_the_map(study: Study) -> list[str]:
    test, found = study.test, []
    if test.change:
        changes = {"log loss": test.log_loss_change, "Brier score": test.change["brier_score"]}
        if worse := [name for name, change in changes.items() if change.low > 1e-9]:
            found.append(f"Calibration made the {' and the '.join(worse)} on the test part clearly worse.")
    if math.isinf(test.final.metrics["log_loss"].estimate):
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


def _of_the_data(study: Study) -> list[str]:
    division, test, found = study.division, study.test.given, []
    if division.dropped:
        found.append(
            f"{division.dropped:,} rows were dropped for a missing value or a weight of 0, which can bias "
            "every figure."
        )
    if absent := [name for name, n in zip(test.classes, test.class_counts, strict=True) if not n]:
        found.append(f"The test part has no case of {list_names(absent)}.")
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
    seen, enough = test.class_counts[rarest], FEW_UNITS if event is not None else _FEW_OF_A_CLASS
    parts = [part.sample for part in study.division.parts.values()]
    is_three_way, remedy = len(parts) == 3, ""
    if test.design.has_few_groups:
        cause = (
            f"The test part has only {test.n_groups:,} {plan.groups}, and more rows in each would not help "
            "much"
        )
        remedy = (
            f" To use all {sum(part.n_groups or 0 for part in parts):,}, assess the probabilities as given "
            "(raw=True)."
        )
    elif test.design.kish_effective_size < FEW_UNITS:
        cause = f"The test part is small, with {count(test.nobs)} {plan.cases}"
    elif seen < enough:
        kind = "events" if rarest == event else f"{plan.cases} of {test.classes[rarest]!r}"
        cause = f"The test part has only {count(seen)} {kind}"
    elif is_three_way and not getattr(study.rule, "certified", True):
        return [
            "With shares=0.35,0.65,0 nearly twice as many cases would certify the rule. Fix that before "
            "looking at new ones."
        ]
    else:
        return []
    total = sum(part.class_counts[rarest] for part in parts)
    if not remedy and 0.65 * total >= enough:
        remedy = (
            " With shares=0.35,0.65,0 there would be about twice as many, and the guarantee would stay exact."
        )
    elif not remedy:
        remedy = (
            f" There are {count(total)} of the rarest class in all, so use every row: shares=1,0,0 with "
            'fit="update", or raw=True.'
        )
    return [f"{cause}, so its intervals are wide.{remedy * is_three_way}"]
