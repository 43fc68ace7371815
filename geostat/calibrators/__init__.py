"""Fitted maps. Each is immutable, holds no training rows, has ``predict``, and can be saved.

The geometric map is fitted by ``GeometricCalibrationModel``, and the baselines by the functions here.
"""

from geostat.calibrators.base import Calibrator
from geostat.calibrators.covariates import CovariateCalibrator, CovariateEffect
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.calibrators.isotonic import IsotonicCalibrator, fit_isotonic
from geostat.calibrators.platt import PlattCalibrator, fit_platt
from geostat.calibrators.prior_shift import shift_prevalence
from geostat.calibrators.temperature import TemperatureCalibrator, fit_temperature

__all__ = [
    "Calibrator",
    "CovariateCalibrator",
    "CovariateEffect",
    "GeometricCalibrator",
    "IsotonicCalibrator",
    "PlattCalibrator",
    "TemperatureCalibrator",
    "fit_isotonic",
    "fit_platt",
    "fit_temperature",
    "shift_prevalence",
]
