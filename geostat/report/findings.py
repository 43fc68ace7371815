"""Negative controls: could a classifier with no skill have passed?"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linprog

from geostat._types import FloatArray
from geostat.inference.design import sum_by
from geostat.metrics.measures import LIMITS
from geostat.report.assessment import Stage
from geostat.report.study import Study


def failed_controls(study: Study) -> list[str]:
    """A sentence for each control that the study fails."""
    found = []
    if not all(_beats_chance(stage) for stage in (study.test.before, study.test.final)):
        found.append(
            "The classifier is not shown to beat chance: no AUROC is clearly above 0.5, or their mean is not "
            "above it."
        )
    if _blind_rule_passes(study):
        found.append(
            "A rule that ignores the classifier would meet all of the plan's limits on decisions, so they "
            "show nothing. Limit what such a rule does badly, such as the cases of a class that are missed, "
            "or the share deferred."
        )
    return found


def _beats_chance(stage: Stage) -> bool:
    if stage.event is not None:
        return stage.of_class(stage.event, "auroc").low > 0.5
    areas = np.array([stage.of_class(j, "auroc").estimate for j in range(len(stage.binary))])
    if np.isnan(areas).all() or np.nanmean(areas) <= 0.5:
        return False
    # Any one class will do, so its limit allows for their number.
    tail, order = stage.settings.tail / len(areas), np.argsort(-areas)
    return any(stage.of_class(j, "auroc", tail).low > 0.5 for j in order)


def _blind_rule_passes(study: Study) -> bool:
    """Such a rule tosses a coin for each case, so each limit is a linear constraint on the coin."""
    test, limits = study.test, study.plan.limits
    shares = sum_by(test.given.labels, test.given.weights, len(test.given.classes)) / test.given.nobs
    of_risk = {key: value for key, value in limits.items() if LIMITS[key].scope == "threshold"}
    of_rule = {key: value for key, value in limits.items() if LIMITS[key].scope == "rule"}
    checks = []
    if "min_accuracy" in limits or "min_class_recall" in limits:
        least = np.zeros(len(shares))
        for j, limit in test.bounds("min_class_recall", limits.get("min_class_recall", 0.0)).items():
            least[j] = limit
        accuracy = least @ shares + (1 - least.sum()) * shares.max()
        checks.append(least.sum() <= 1 and accuracy >= limits.get("min_accuracy", 0.0))
    if of_risk and test.is_judged_at_threshold:
        checks.append(_coin_exists(of_risk | {"max_deferral_rate": 0.0}, shares, test.event))
        of_risk = {}
    if of_rule or of_risk:
        checks.append(_coin_exists(of_rule | of_risk, shares, test.event))
    return bool(checks) and all(checks)


def _coin_exists(limits: Mapping[str, float], shares: FloatArray, event: int | None) -> bool:
    """The unknowns are the chances of deciding each class. The rest is deferred."""
    everything, is_event = np.ones(len(shares)), 1.0 * (np.arange(len(shares)) == event)
    rate, rows = float(shares @ is_event), [(everything, 1.0)]
    for key, limit in limits.items():
        # A share of the cases that are acted on is met only if some are.
        some = {"max_automated_error": everything, "min_npv": 1 - is_event, "min_ppv": is_event}.get(key)
        rows += [] if some is None else [(-some, -1e-4)]
        rows.append(
            {
                "max_automated_error": (1e4 * (1 - shares - limit), 0.0),
                "max_deferral_rate": (-everything, limit - 1),
                "min_error_capture": (everything, 1 - limit),
                "min_sensitivity": (1 - is_event, 1 - limit),
                "min_specificity": (is_event, 1 - limit),
                "min_npv": ((1 - is_event) * (limit > 1 - rate), 0.0),
                "min_ppv": (is_event * (limit > rate), 0.0),
            }[key]
        )
    matrix, bounds = zip(*rows, strict=True)
    return bool(linprog(0 * everything, A_ub=np.array(matrix), b_ub=bounds).status == 0)
