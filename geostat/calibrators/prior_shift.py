"""Move a map to a population with other class shares."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from geostat._types import FloatArray, Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.calibrators.temperature import TemperatureCalibrator
from geostat.exceptions import InputError, warn
from geostat.inference.design import EstimatedShares
from geostat.inputs.vectors import read_prevalence

_LEAST_SURE_SHARE = 0.04


def shift_prevalence(
    calibrator: Any, source: Prevalence | EstimatedShares | None, target: Prevalence | EstimatedShares
) -> GeometricCalibrator:
    """The map for a new class mix, where each class's outputs are distributed as before.

    By Bayes's rule each class's probability is multiplied by ``target / source``, which changes only b.
    A rule's threshold does not carry over: certify it anew, with ``prevalence=target``.

    Parameters
    ----------
    calibrator
        A geometric or temperature map, or fitted results.
    source
        Each class's share of the population that the map was fitted for. One class may be left out. With
        None, the map's own ``prevalence``, which a fit records and this function keeps up to date.
    target
        Its share now, or the result of ``gs.monitoring.estimate_prevalence``.

    Returns
    -------
    GeometricCalibrator
        It reads its input as the given map does.

    References
    ----------
    Saerens, Latinne and Decaestecker (2002), Adjusting the outputs of a classifier to new a priori
    probabilities.

    Examples
    --------
    >>> same = GeometricCalibrator(A=[[1.0]], b=[0.0], classes=["well", "ill"])
    >>> moved = shift_prevalence(same, {"ill": 0.5}, {"ill": 0.1})
    >>> moved.predict([0.9]), moved.prevalence
    (array([0.5]), (0.9, 0.1))
    >>> shift_prevalence(moved, None, {"ill": 0.1}).predict([0.9])
    array([0.5])
    """
    fitted = as_geometric(as_calibrator(calibrator), "moved to a new class mix")
    old = _recorded_mix(fitted) if source is None else _read_mix(source, fitted)
    _check_source(old, fitted)
    new = _read_mix(target, fitted)
    change, place = np.log(new / old), fitted.classes.index(fitted.reference)
    return replace(fitted, b=fitted.b + np.delete(change, place) - change[place], prevalence=new.tolist())


def _read_mix(mix: Prevalence | EstimatedShares, fitted: Calibrator) -> FloatArray:
    return read_prevalence(mix.estimate if isinstance(mix, EstimatedShares) else mix, fitted._schema)


def _recorded_mix(fitted: Calibrator) -> FloatArray:
    if fitted.prevalence is None:
        raise InputError("This map does not record the class mix that it is for. Give that mix as source.")
    if min(fitted.prevalence) == 0:
        name = fitted.classes[int(np.argmin(fitted.prevalence))]
        raise InputError(
            f"The map was fitted on no case of {name!r}, so it cannot be moved from its own class mix. Refit "
            "it with such cases, or give a source."
        )
    return np.array(fitted.prevalence)


def _check_source(source: FloatArray, fitted: Calibrator) -> None:
    """A source that is far from the map's own mix most often means that the map was already moved."""
    if fitted.prevalence is None:
        return
    larger, smaller = np.maximum(source, fitted.prevalence), np.minimum(source, fitted.prevalence)
    # A rare class's share of the fitted rows can be off by that much by chance.
    is_far = (larger > 2 * smaller) & (larger > _LEAST_SURE_SHARE)
    if is_far.any():
        j = int(is_far.argmax())
        warn(
            f"The map is for a population with {fitted.prevalence[j]:.1%} of {fitted.classes[j]!r}, but "
            f"source says {source[j]:.1%}. If it was already moved, this moves it twice. Pass source=None to "
            "start from its own mix."
        )


def as_geometric(calibrator: Calibrator | None, use: str) -> GeometricCalibrator:
    if isinstance(calibrator, GeometricCalibrator):
        return calibrator
    if not isinstance(calibrator, TemperatureCalibrator):
        raise InputError(
            f"Only a geometric or temperature map can be {use}, not {type(calibrator).__name__}. Fit a "
            "GeometricCalibrationModel."
        )
    d, common = len(calibrator.classes) - 1, {f.name: getattr(calibrator, f.name) for f in fields(Calibrator)}
    return GeometricCalibrator(A=calibrator.inverse_temperature * np.eye(d), b=np.zeros(d), **common)
