"""The validation report: a study of a file of predictions, as HTML, PDF and JSON."""

from geostat.report.plan import plan_template
from geostat.report.results import Report
from geostat.report.validation import validate

__all__ = ["Report", "plan_template", "validate"]
