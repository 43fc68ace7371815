"""The acceptance limits that a plan may set, each with the measure that it bounds."""

from dataclasses import dataclass
from typing import Any, Literal

from geostat.decisions.thresholds import AT_THRESHOLD
from geostat.deferral.evaluation import ZONE
from geostat.metrics.measures import Measure
from geostat.metrics.one_class import CALIBRATION, DISCRIMINATION
from geostat.metrics.overall import OVERALL


@dataclass(frozen=True)
class Limit:
    """``scope`` says what the measure is taken on, and ``is_share`` that it lies between 0 and 1."""

    measure: Measure[Any]
    scope: Literal["overall", "change", "error", "class", "rule", "threshold"]
    is_share: bool = True
    own_title: str = ""

    @property
    def title(self) -> str:
        return self.own_title or self.measure.title


LIMITS = {
    "max_automated_error": Limit(ZONE["automated_error"], "rule"),
    "max_deferral_rate": Limit(ZONE["deferral_rate"], "rule"),
    "min_error_capture": Limit(ZONE["error_capture"], "rule"),
    **{
        f"min_{key}": Limit(AT_THRESHOLD[key], "threshold")
        for key in ("sensitivity", "specificity", "npv", "ppv")
    },
    "min_accuracy": Limit(OVERALL["accuracy"], "overall"),
    "max_log_loss": Limit(OVERALL["log_loss"], "overall", False),
    "max_brier_score": Limit(OVERALL["brier_score"], "overall", False, "Brier score, summed over classes"),
    "max_log_loss_increase": Limit(OVERALL["log_loss"], "change", False, "Change in log loss"),
    "max_calibration_error": Limit(OVERALL["l2_error"], "error", True, "Calibration error (l2)"),
    "max_ece": Limit(OVERALL["ece"], "error", True, "Calibration error (ECE)"),
    "min_class_recall": Limit(DISCRIMINATION["recall"], "class"),
    "min_auroc": Limit(DISCRIMINATION["auroc"], "class"),
    **{f"{side}_calibration_slope": Limit(CALIBRATION["slope"], "class", False) for side in ("min", "max")},
    **{
        f"{side}_observed_expected": Limit(CALIBRATION["observed_expected"], "class", False)
        for side in ("min", "max")
    },
}
