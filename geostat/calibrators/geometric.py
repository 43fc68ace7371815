"""The affine map of log-ratios."""

from dataclasses import dataclass

import numpy as np

from geostat._types import FloatArray, Label
from geostat.calibrators.base import Calibrator, schema_of
from geostat.inputs.transform import softmax


@dataclass(frozen=True, kw_only=True, eq=False)
class GeometricCalibrator(Calibrator):
    """The map ``p -> ALR^-1(A ALR(p) + b)``, with log-ratios against ``reference`` (default: last).

    Parameters
    ----------
    classes, columns, scale, floor, floor_zeros_only, smoothing, metadata, from_vector
        How the input is read, as for every ``Calibrator``.
    A
        The matrix, with a row and a column for each class but the reference.
    b
        The intercepts, for the same classes.
    reference
        The class that log-ratios are taken against.

    Examples
    --------
    >>> halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> halve.predict([[0.9, 0.1]])
    array([[0.75, 0.25]])
    """

    A: FloatArray
    b: FloatArray
    reference: Label | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        d = len(self.classes) - 1
        self._freeze("A", (d, d))
        self._freeze("b", (d,))
        place = d if self.reference is None else schema_of(self).position(self.reference, "reference")
        object.__setattr__(self, "reference", self.classes[place])

    def _map(self, logs: FloatArray) -> FloatArray:
        return softmax(mapped_logits(self, log_ratios(self, logs)))


def log_ratios(calibrator: GeometricCalibrator, logs: FloatArray) -> FloatArray:
    place = calibrator.classes.index(calibrator.reference)
    is_last = place == len(calibrator.b)
    others = logs[:, :place] if is_last else np.concatenate([logs[:, :place], logs[:, place + 1 :]], axis=1)
    return np.asarray(np.subtract(others, logs[:, place, None], order="C"))


def mapped_logits(calibrator: GeometricCalibrator, z: FloatArray) -> FloatArray:
    # einsum gives equal rows equal results to the last bit, wherever they stand, so ties stay ties.
    # BLAS does not promise that, and is used only where einsum would be slow.
    mapped = np.einsum("nk,jk->nj", z, calibrator.A) if len(calibrator.b) <= 128 else z @ calibrator.A.T
    mapped += calibrator.b
    place, logits = calibrator.classes.index(calibrator.reference), np.zeros((len(z), len(calibrator.b) + 1))
    logits[:, :place] = mapped[:, :place]
    if place < len(calibrator.b):
        logits[:, place + 1 :] = mapped[:, place:]
    return logits
