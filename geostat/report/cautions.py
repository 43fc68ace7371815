"""What a reviewer must know before trusting the figures."""

import math

from geostat.deferral.summary import rate
from geostat.inputs.columns import list_names
from geostat.report.plan import TEXTS
from geostat.report.study import Study
from geostat.report.subgroups import is_thin


def cautions_of(study: Study) -> list[str]:
    broken = list(study.ledger.index[~study.ledger["passed"]])
    found = (
        [f"The proof checks of {list_names(broken)} failed: this installation is faulty."] if broken else []
    )
    found += [*_of_the_zone(study), *_of_the_map(study), *_of_the_data(study)]
    absent = [title.lower() for key, title in TEXTS.items() if study.plan.text(key) is None]
    if study.plan.name is not None and absent:
        found.append(f"Missing from the plan: {', '.join(absent)}.")
    return found


def _of_the_zone(study: Study) -> list[str]:
    zone, deferral, found = study.zone, study.deferral, []
    if zone is None or deferral is None:
        return []
    idle = [name for name, rule in zip(zone.classes, zone.rules, strict=False) if rule.threshold is None]
    if zone.method == "plugin":
        found.append("The threshold is a plug-in one, and has no guarantee.")
    elif not zone.certified:
        found.append("No threshold could be certified, so every case is deferred.")
    elif idle:
        found.append(
            f"No threshold could be certified for {list_names(idle)}, so those predictions are all deferred."
        )
    if len(zone.rules) > 1:
        lows = zip(zone.classes, deferral.per_class["automated_error_low"], zone.rules, strict=True)
        broken = [name for name, low, rule in lows if rule.alpha and low > rule.alpha]
        found += [
            f"The error of automated decisions for {list_names(broken)} is clearly above alpha."
        ] * bool(broken)
    elif zone.alpha is not None and deferral.automated_error.low > zone.alpha:
        found.append(
            f"On the test part, the error among automated cases is clearly above {rate(zone.alpha)}."
        )
    most = max(rule.alpha or 1.0 for rule in zone.rules)
    worse = [f"{s.column} = {s.level}" for s in study.subgroups if s.metrics["automated_error"].low > most]
    if worse:
        found.append(
            f"The error among automated cases is clearly above {rate(most)} for {list_names(worse, 4)}. "
            "The guarantee does not cover subgroups."
        )
    for key, own in [("alpha", zone.alpha), ("delta", zone.delta)]:
        planned = study.plan.entries.get(key)
        own = {str(name): value for name, value in own.items()} if hasattr(own, "items") else own
        if study.results is None and planned is not None and planned != own:
            found.append(f"The plan gives {key} = {planned}, but the saved zone was made with {own}.")
    return found


def _of_the_map(study: Study) -> list[str]:
    found = list(study.results.warnings) if study.results else []
    if study.change:
        changes = {"log loss": study.log_loss_change, "Brier score": study.change["brier_score"]}
        if worse := [name for name, change in changes.items() if change.low > 0]:
            found.append(f"Calibration made the {' and the '.join(worse)} on the test part clearly worse.")
    tests = study.final.tests
    # Bonferroni's bound, since any of the tests would raise this warning.
    if min(test.pvalue for test in tests.values()) * len(tests) <= study.settings.tail:
        which = "The calibrated probabilities are still" if study.after else "The probabilities are"
        found.append(f"{which} measurably miscalibrated on the test part; section 5 shows by how much.")
    if math.isinf(study.final.metrics["log_loss"].estimate):
        found.append("Some true class was given probability 0, so the log loss is infinite.")
    return found


def _of_the_data(study: Study) -> list[str]:
    division, test, found = study.division, study.final.sample, [*study.division.cautions, *study.copies]
    if division.dropped:
        found.append(
            f"{division.dropped:,} rows were dropped for a missing value or a weight of 0, which can bias "
            "every figure."
        )
    absent = [name for j, name in enumerate(test.classes) if j not in test.labels]
    if absent:
        found.append(f"The test part has no case of {list_names(absent)}.")
    if is_thin(test):
        found.append("The test part is small, so its intervals are wide and only approximate.")
    if test.groups is None:
        found.append(
            "No groups were named, so rows count as independent. If some share a patient or site, the "
            "intervals are too narrow."
        )
    return found
