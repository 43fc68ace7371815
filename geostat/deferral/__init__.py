"""Send doubtful cases to a person, so that the error among automated ones is at most alpha."""

from geostat.rules.base import DecisionRule
from geostat.rules.curve import risk_coverage_curve
from geostat.rules.evaluation import ZoneEvaluation
from geostat.rules.zone import NeutralZone, Rule
from geostat.rules.zone_fitting import fit_neutral_zone

__all__ = ["DecisionRule", "NeutralZone", "Rule", "ZoneEvaluation", "fit_neutral_zone", "risk_coverage_curve"]
