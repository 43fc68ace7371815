"""A rule's choice as SQL: the place of its decision, or NULL for a deferred case."""

import math
from typing import Any

import numpy as np

from geostat.decisions import CostRule, TriageRule
from geostat.deferral import NeutralZone
from geostat.deferral.base import DecisionRule
from geostat.exceptions import InputError
from geostat.export.syntax import Step, add, extreme, linear, names, number

# A threshold may be the very score of a row that it was chosen on. With coarse scores many later rows have it
# too, and must fall on the same side whatever an engine's last digits are.
_TOLERANCE = 1e-12


def decision_steps(rule: DecisionRule[Any] | None, c: int) -> list[Step]:
    """From the calibrated q to q and ``choice``."""
    q = names("q", c)
    same, best = {v: v for v in q}, extreme(q, ">=", names("", c))
    if rule is None:
        steps = [{"choice": best}]
    elif isinstance(rule, NeutralZone):
        steps = [{"best": best}, {"choice": _zone(rule, q)}]
    elif isinstance(rule, TriageRule):
        steps = [{"choice": _triage(rule, q[rule.classes.index(rule.event)])}]
    elif isinstance(rule, CostRule):
        steps = _costs(rule, q)
    else:
        raise InputError(f"A {type(rule).__name__} cannot be written as SQL.")
    return [same | step for step in [*steps, {"choice": "CASE WHEN q0 IS NOT NULL THEN choice END"}]]


def _zone(zone: NeutralZone, q: list[str]) -> str:
    """By the sum of the other probabilities, which keeps its digits where the confidence is near 1."""
    cases = []
    for j in range(len(q)):
        threshold = zone.rules[j % len(zone.rules)].threshold
        if threshold is not None:
            angle = -math.log(max(threshold, 1e-300)) / (2 * zone.sensitivity) + _TOLERANCE
            doubt = math.sin(min(angle, math.pi / 2)) ** 2
            cases.append(f"WHEN best = {j} AND {add(q[:j] + q[j + 1 :])} <= {number(doubt)} THEN {j}")
    return _case(cases)


def _triage(rule: TriageRule, risk: str) -> str:
    event, cases = rule.decisions.index(rule.event), []

    def cut(value: float) -> str:
        return number(value if rule.calibrator is None else value * (1 - _TOLERANCE))

    if rule.out_below is not None:
        cases.append(f"WHEN {risk} < {cut(rule.out_below)} THEN {1 - event}")
    if rule.in_from is not None:
        cases.append(f"WHEN {risk} >= {cut(rule.in_from)} THEN {event}")
    return _case(cases)


def _costs(rule: CostRule, q: list[str]) -> list[Step]:
    """Costs are compared to 14 decimals of the largest, and ties go to the later class, as in the rule."""
    scale, costs = np.abs(rule.costs).max() or 1.0, names("cost", len(q))
    expected = {
        name: f"ROUND(1e14 * ({linear(column / scale, q)}))"
        for name, column in zip(costs, np.transpose(rule.costs), strict=True)
    }
    best = {"choice": extreme(costs[::-1], "<=", names("", len(q))[::-1])}
    if rule.deferral_cost is None:
        return [expected, best]
    most = number(np.rint(1e14 * (rule.deferral_cost / scale)))
    return [
        expected,
        best | {"lowest": extreme(costs, "<=")},
        {"choice": f"CASE WHEN lowest <= {most} THEN choice END"},
    ]


def _case(cases: list[str]) -> str:
    return f"CASE {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"
