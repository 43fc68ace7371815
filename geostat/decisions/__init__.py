"""Acting on risks: measures at a threshold, certified triage, and decisions under costs."""

from geostat.decisions.costs import CostRule, cost_rule
from geostat.decisions.evaluation import RuleEvaluation
from geostat.decisions.fitting import fit_triage
from geostat.decisions.thresholds import threshold_measures
from geostat.decisions.triage import Promise, TriageRule

__all__ = [
    "CostRule",
    "Promise",
    "RuleEvaluation",
    "TriageRule",
    "cost_rule",
    "fit_triage",
    "threshold_measures",
]
