"""A negative control: could a rule that ignores the classifier meet the plan's limits on decisions?

Such a rule tosses a coin for each case, so each limit is a linear constraint on the coin.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import linprog

from geostat._types import FloatArray
from geostat.inference.design import sum_by
from geostat.metrics.measures import LIMITS
from geostat.report.assessment import Assessment

# The least share of cases that counts as acting on some.
_SOME = 1e-4


def limits_met_blindly(limits: Mapping[str, Any], test: Assessment) -> dict[str, tuple[list[str], bool]]:
    """For each way of deciding that the plan limits, the names of its limits and whether a coin meets them.

    A limit on one way of deciding says nothing of another, so each is controlled by its own.
    """
    names: dict[str, list[str]] = {"predicted class": [], "threshold": [], "rule": []}
    for name in limits:
        if name in ("min_accuracy", "min_class_recall"):
            names["predicted class"].append(name)
        elif test.is_at_threshold(LIMITS[name]):
            names["threshold"].append(name)
        elif LIMITS[name].scope in ("rule", "threshold"):
            names["rule"].append(name)
    shares = sum_by(test.given.labels, test.given.weights, len(test.given.classes))
    shares, found = shares / shares.sum(), {}
    for subject, own in names.items():
        bounds = {name: limits[name] for name in own}
        if subject == "predicted class":
            are_met = _can_guess_classes(bounds, shares, test)
        elif subject == "threshold":
            are_met = _can_decide(bounds | {"max_deferral_rate": 0.0}, shares, test)
        else:
            are_met = _can_decide(bounds, shares, test)
        if own:
            found[subject] = own, are_met
    return found


def _can_guess_classes(limits: Mapping[str, Any], shares: FloatArray, test: Assessment) -> bool:
    """A coin's recall of a class is its chance of naming it. What is left over goes to the commonest."""
    chances = np.zeros(len(shares))
    for j, recall in test.bounds("min_class_recall", limits.get("min_class_recall", 0.0)).items():
        chances[j] = recall
    accuracy = chances @ shares + (1 - chances.sum()) * shares.max()
    return bool(chances.sum() <= 1 and accuracy >= limits.get("min_accuracy", 0.0))


def _can_decide(limits: Mapping[str, float], shares: FloatArray, test: Assessment) -> bool:
    """The unknowns are the chances of deciding each class, and the rest is deferred."""
    decided = np.ones(len(shares))
    ruled_in = (np.arange(len(shares)) == test.event).astype(float)
    ruled_out, rate = 1 - ruled_in, float(shares @ ruled_in)
    # Each pair says that the chances, weighted by the first, add up to at most the second.
    constraints = [(decided, 1.0)]
    for name, limit in limits.items():
        if name == "max_automated_error":
            # Scaled up, so that the solver's tolerance does not let a small share of cases through.
            constraints += [((1 - shares - limit) / _SOME, 0.0), (-decided, -_SOME)]
        elif name == "max_deferral_rate":
            constraints.append((-decided, limit - 1))
        elif name == "min_error_capture":
            constraints.append((decided, 1 - limit))
        elif name == "min_sensitivity":
            constraints.append((ruled_out, 1 - limit))
        elif name == "min_specificity":
            constraints.append((ruled_in, 1 - limit))
        elif name == "min_net_benefit":
            odds = 0.0 if test.cut is None else test.cut.odds
            constraints.append((ruled_in * ((1 - rate) * odds - rate), -limit))
        elif name == "min_npv" and limit <= 1 - rate:
            constraints.append((-ruled_out, -_SOME))
        elif name == "min_ppv" and limit <= rate:
            constraints.append((-ruled_in, -_SOME))
        else:
            # A coin's predictive values are the rates of the outcomes themselves.
            return False
    matrix, bounds = zip(*constraints, strict=True)
    return bool(linprog(np.zeros(len(shares)), A_ub=np.array(matrix), b_ub=bounds).status == 0)
