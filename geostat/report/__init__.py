"""The validation report: a study of a file of predictions, as HTML, PDF and JSON."""

from geostat.report.plan import plan_template
from geostat.report.validation import Report, validate

__all__ = ["Report", "plan_template", "validate"]
