"""After deployment: alarms whose false rate is bounded, and the class mix of unlabelled cases."""

from geostat.monitoring.monitoring import monitor
from geostat.monitoring.prevalence import PrevalenceEstimate, estimate_prevalence
from geostat.monitoring.watch import Watch

__all__ = ["PrevalenceEstimate", "Watch", "estimate_prevalence", "monitor"]
