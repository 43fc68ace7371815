"""Fitted results without the rows behind them, so that a pickle is small and gives no case away."""

import copy
from contextlib import suppress
from typing import Any, NoReturn

from geostat._process_state import ignoring
from geostat.calibrators.base import Calibrator
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import CalibrationWarning, InferenceError
from geostat.metrics.scores import ScoreTotals
from geostat.model.model import SourceModel
from geostat.model.results import GeometricCalibrationResults
from geostat.model.source import MemorySource, Source

_GONE = "These results were pickled or copied without their rows, which this needs. Fit again."


class _NoRows:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else InferenceError(_GONE)


class _DetachedSource(Source):
    """What a source had worked out from its rows."""

    def __init__(self, source: Source) -> None:
        self.schema, self.transform, self.reference = source.schema, source.transform, source.reference
        self.size, self.nobs, self.totals_before = source.size, source.nobs, source.totals_before
        self.terms = source.terms

    @property
    def rows(self) -> Any:
        return _NoRows()

    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        raise InferenceError(_GONE)


class _DetachedUncertainty(Uncertainty):
    """Limits by profile likelihood need the rows, so only the 95% ones are kept."""

    _informative_rows: float
    _statistics: list[float]
    _limits: list[tuple[float, float]]

    def __init__(self, whole: Uncertainty) -> None:
        places = range(whole.fit.theta.size if whole.uses_profile else 0)
        kept = {
            "_informative_rows": whole.informative_rows,
            "_statistics": [whole.statistic_of(place) for place in places],
            "_limits": [whole.limits_of(place, 0.05) for place in places],
            "model_covariance": whole.model_covariance,
        }
        vars(self).update(vars(whole) | kept, rows=_NoRows())

    @property
    def informative_rows(self) -> float:
        return self._informative_rows

    def statistic_of(self, place: int) -> float:
        return self._statistics[place] if self.uses_profile else super().statistic_of(place)

    def limits_of(self, place: int, alpha: float) -> tuple[float, float]:
        if self.uses_profile and alpha != 0.05:
            raise InferenceError(_GONE)
        return self._limits[place] if self.uses_profile else super().limits_of(place, alpha)


def without_rows(results: GeometricCalibrationResults) -> GeometricCalibrationResults:
    """A copy whose predictions, intervals, tests and summary are those of the original."""
    source = results._source
    if not isinstance(source, MemorySource):
        return results
    # A summary works out, and keeps, all that is computed from the rows on first use.
    with ignoring(CalibrationWarning), suppress(InferenceError):
        results.summary()
    detached = _DetachedSource(source)
    model = SourceModel(detached, results.model.data.ynames)
    substitutes: dict[int, Any] = {id(source): detached, id(results.model): model}
    for part in vars(results).values():
        if isinstance(part, Uncertainty):
            substitutes[id(part)] = _DetachedUncertainty(part)
    return copy.deepcopy(results, substitutes)
