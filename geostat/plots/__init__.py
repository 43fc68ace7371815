"""Plots on matplotlib. Each draws on ``ax``, or on a new figure if there is none, and returns the axes."""

from geostat.plots.calibration import cumulative_differences, reliability_diagram
from geostat.plots.deferral import confusion_matrix, error_detection, reliability_histogram, risk_coverage
from geostat.plots.forest import coefficients, covariate_shifts, site_forest, subgroup_forest
from geostat.plots.monitoring import monitoring_evidence
from geostat.plots.risk import calibration_curve, decision_curve, roc_curve
from geostat.plots.ternary import simplex_map, simplex_zone

__all__ = [
    "calibration_curve",
    "coefficients",
    "confusion_matrix",
    "covariate_shifts",
    "cumulative_differences",
    "decision_curve",
    "error_detection",
    "monitoring_evidence",
    "reliability_diagram",
    "reliability_histogram",
    "risk_coverage",
    "roc_curve",
    "simplex_map",
    "simplex_zone",
    "site_forest",
    "subgroup_forest",
]
