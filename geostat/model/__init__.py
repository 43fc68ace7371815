"""The statsmodels-style model and its results. They load on first use: ``fitting`` needs neither."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geostat.model.hypotheses import WaldTest
    from geostat.model.model import GeometricCalibrationModel
    from geostat.model.prediction import Prediction
    from geostat.model.results import GeometricCalibrationResults, RegularizedResults

__all__ = [
    "GeometricCalibrationModel",
    "GeometricCalibrationResults",
    "Prediction",
    "RegularizedResults",
    "WaldTest",
]

_HOMES = {
    "GeometricCalibrationModel": "model",
    "GeometricCalibrationResults": "results",
    "Prediction": "prediction",
    "RegularizedResults": "results",
    "WaldTest": "hypotheses",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
