"""Move a map to a population with other class shares."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from geostat._types import Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.calibrators.temperature import TemperatureCalibrator
from geostat.exceptions import InputError
from geostat.inference.design import EstimatedShares
from geostat.inputs.vectors import read_prevalence


def shift_prevalence(
    calibrator: Any, source: Prevalence | EstimatedShares, target: Prevalence | EstimatedShares
) -> GeometricCalibrator:
    """The map for a new class mix, where each class's outputs are distributed as before.

    By Bayes's rule each class's probability is multiplied by ``target / source``, which changes only b.
    A rule's threshold does not carry over: certify it anew, with ``prevalence=target``.

    Parameters
    ----------
    calibrator
        A geometric or temperature map, or fitted results.
    source
        Each class's share of the population that the map was fitted for. One class may be left out.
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
    >>> shift_prevalence(same, {"ill": 0.5}, {"ill": 0.1}).predict([0.9])
    array([0.5])
    """
    fitted = as_geometric(as_calibrator(calibrator), "moved to a new class mix")
    old, new = (
        read_prevalence(mix.estimate if isinstance(mix, EstimatedShares) else mix, fitted._schema)
        for mix in (source, target)
    )
    change, place = np.log(new / old), fitted.classes.index(fitted.reference)
    return replace(fitted, b=fitted.b + np.delete(change, place) - change[place])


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
