"""Scores and calibration errors, for any classifier's probabilities."""

from geostat.inference.interval import Interval
from geostat.metrics.binned import calibration_error, calibration_error_if_calibrated, calibration_table
from geostat.metrics.debiased import calibration_error_interval
from geostat.metrics.evaluation import Evaluation, evaluate
from geostat.metrics.formatting import format_table
from geostat.metrics.per_class import class_breakdown, class_calibration, class_discrimination, risk_measures
from geostat.metrics.properness import Counterexample, PropernessSearch, check_properness
from geostat.metrics.scores import brier_score, expected_score, log_loss, row_scores, score_decomposition
from geostat.metrics.sites import SiteMeasures, site_measures
from geostat.metrics.subgroups import SubgroupMeasures, subgroup_measures

__all__ = [
    "Counterexample",
    "Evaluation",
    "Interval",
    "PropernessSearch",
    "SiteMeasures",
    "SubgroupMeasures",
    "brier_score",
    "calibration_error",
    "calibration_error_if_calibrated",
    "calibration_error_interval",
    "calibration_table",
    "check_properness",
    "class_breakdown",
    "class_calibration",
    "class_discrimination",
    "evaluate",
    "expected_score",
    "format_table",
    "log_loss",
    "risk_measures",
    "row_scores",
    "score_decomposition",
    "site_measures",
    "subgroup_measures",
]
