"""Recalibrate a classifier's probabilities, say how sure the correction is, and defer doubtful cases.

The parts load on first use, so applying a saved map imports neither statsmodels, sympy nor matplotlib.
"""

import importlib
from typing import TYPE_CHECKING, Any

from geostat._moved import stand_in_for_gone_modules
from geostat._version import __version__

if TYPE_CHECKING:
    from geostat import (
        calibrators,
        datasets,
        decisions,
        deferral,
        diagnostics,
        exceptions,
        integrations,
        metrics,
        monitoring,
        planning,
        plots,
        proofs,
        report,
        simplex,
        surrogate,
    )
    from geostat.comparison import Comparison, compare
    from geostat.export import to_sql
    from geostat.inputs.censoring import CensoredOutcome, censored
    from geostat.model import (
        GeometricCalibrationModel,
        GeometricCalibrationResults,
        Prediction,
        RegularizedResults,
        WaldTest,
    )
    from geostat.model_comparison import ModelComparison, compare_models
    from geostat.report import validate
    from geostat.storage import load, save
    from geostat.tables import Summary, Table
    from geostat.workflow import CertifiedCalibration, calibrate_and_certify

__all__ = [
    "CensoredOutcome",
    "CertifiedCalibration",
    "Comparison",
    "GeometricCalibrationModel",
    "GeometricCalibrationResults",
    "ModelComparison",
    "Prediction",
    "RegularizedResults",
    "Summary",
    "Table",
    "WaldTest",
    "__version__",
    "calibrate_and_certify",
    "calibrators",
    "censored",
    "compare",
    "compare_models",
    "datasets",
    "decisions",
    "deferral",
    "diagnostics",
    "exceptions",
    "integrations",
    "load",
    "metrics",
    "monitoring",
    "planning",
    "plots",
    "proofs",
    "report",
    "save",
    "simplex",
    "surrogate",
    "to_sql",
    "validate",
]

_HOMES = {
    "CensoredOutcome": "inputs.censoring",
    "CertifiedCalibration": "workflow",
    "Comparison": "comparison",
    "GeometricCalibrationModel": "model",
    "GeometricCalibrationResults": "model",
    "ModelComparison": "model_comparison",
    "Prediction": "model",
    "RegularizedResults": "model",
    "Summary": "tables",
    "Table": "tables",
    "WaldTest": "model",
    "calibrate_and_certify": "workflow",
    "censored": "inputs.censoring",
    "compare": "comparison",
    "compare_models": "model_comparison",
    "load": "storage",
    "save": "storage",
    "to_sql": "export",
    "validate": "report",
}


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"geostat.{_HOMES[name]}"), name)
        if name in __all__:
            return importlib.import_module(f"geostat.{name}")
        raise AttributeError(f"module 'geostat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


stand_in_for_gone_modules()
