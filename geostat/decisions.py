"""Acting on risks: measures at a threshold, certified triage, and decisions under costs."""

from geostat.metrics.per_class import threshold_measures
from geostat.rules.costs import CostRule, cost_rule
from geostat.rules.evaluation import RuleEvaluation
from geostat.rules.triage import Promise, TriageRule
from geostat.rules.triage_fitting import fit_triage

__all__ = [
    "CostRule",
    "Promise",
    "RuleEvaluation",
    "TriageRule",
    "cost_rule",
    "fit_triage",
    "threshold_measures",
]
