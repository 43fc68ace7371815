"""Send doubtful cases to a person, so that the error among automated ones is at most alpha."""

from geostat.rules.base import DecisionRule
from geostat.rules.curve import risk_coverage_curve
from geostat.rules.evaluation import ZoneEvaluation
from geostat.rules.sets import PredictionSets, fit_prediction_sets
from geostat.rules.subgroups import SubgroupRule
from geostat.rules.zone import NeutralZone, Rule
from geostat.rules.zone_fitting import fit_neutral_zone

__all__ = [
    "DecisionRule",
    "NeutralZone",
    "PredictionSets",
    "Rule",
    "SubgroupRule",
    "ZoneEvaluation",
    "fit_neutral_zone",
    "fit_prediction_sets",
    "risk_coverage_curve",
]
