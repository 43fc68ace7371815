"""The errors and warnings that geostat raises."""

import inspect
import warnings

__all__ = [
    "CalibrationWarning",
    "EstimationError",
    "InferenceError",
    "InputError",
    "MissingExtraError",
    "OverfitWarning",
    "SeparationError",
]


class InputError(ValueError):
    """Data, a file or an argument cannot be used as given."""


class EstimationError(ValueError):
    """These data do not determine the requested fit, or the solver did not reach it."""


class SeparationError(EstimationError):
    """Some labels are predicted perfectly, so no finite unpenalised estimate exists."""


class InferenceError(ValueError):
    """An interval or test was asked of a fit for which it would not be valid."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class CalibrationWarning(UserWarning):
    """A result was computed, but needs the stated care."""


class OverfitWarning(CalibrationWarning):
    """The fitted map has more freedom than the rows can support."""


def warn(message: str | CalibrationWarning) -> None:
    """Warn at the first line outside this package, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("geostat."):
        frame, level = frame.f_back, level + 1
    warnings.warn(CalibrationWarning(message) if isinstance(message, str) else message, stacklevel=level)
