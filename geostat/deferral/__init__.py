"""Send doubtful cases to a person, so that the error among automated ones is at most alpha."""

from geostat.deferral.base import DecisionRule
from geostat.deferral.curve import risk_coverage_curve
from geostat.deferral.evaluation import ZoneEvaluation
from geostat.deferral.fitting import fit_neutral_zone
from geostat.deferral.rule import Rule
from geostat.deferral.zone import NeutralZone

__all__ = ["DecisionRule", "NeutralZone", "Rule", "ZoneEvaluation", "fit_neutral_zone", "risk_coverage_curve"]
