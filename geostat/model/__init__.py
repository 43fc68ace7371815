"""The statsmodels-style model and its results."""

from geostat.model.model import GeometricCalibrationModel
from geostat.model.prediction import Prediction
from geostat.model.regularized import RegularizedResults
from geostat.model.results import GeometricCalibrationResults
from geostat.model.wald import WaldTest

__all__ = [
    "GeometricCalibrationModel",
    "GeometricCalibrationResults",
    "Prediction",
    "RegularizedResults",
    "WaldTest",
]
