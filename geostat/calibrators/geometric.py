"""The affine map of log-ratios."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from geostat import sql
from geostat._types import FloatArray, Label
from geostat.calibrators.base import Calibrator
from geostat.inputs.transform import softmax
from geostat.tables import Table, number


@dataclass(frozen=True, kw_only=True, eq=False)
class GeometricCalibrator(Calibrator):
    """The map ``p -> ALR^-1(A ALR(p) + b)``, with log-ratios against ``reference`` (default: last).

    Parameters
    ----------
    classes, columns, scale, floor, floor_zeros_only, smoothing, prevalence, metadata, from_vector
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

    _kind = "geometric"
    _method = "geometric calibration"

    A: FloatArray
    b: FloatArray
    reference: Label | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        d = len(self.classes) - 1
        self._freeze("A", (d, d))
        self._freeze("b", (d,))
        place = d if self.reference is None else self._schema.position(self.reference, "reference")
        object.__setattr__(self, "reference", self.classes[place])

    def _map(self, logs: FloatArray) -> FloatArray:
        return softmax(mapped_logits(self, log_ratios(self, logs)))

    def _calibrate_sql(self, x: list[str], q: list[str]) -> list[sql.Step]:
        logs, scores, z = sql.names("log", len(x)), sql.names("score", len(x)), sql.names("z", len(x) - 1)
        base = self.classes.index(self.reference)
        ratios = [f"{log} - {logs[base]}" for log in logs if log != logs[base]]
        mapped = self._mapped_sql(z)
        mapped.insert(base, "0")
        return [
            *self._logs_sql(x, logs),
            dict(zip(z, ratios, strict=True)),
            dict(zip(scores, mapped, strict=True)),
            *sql.softmax(scores, q),
        ]

    def _mapped_sql(self, z: list[str]) -> list[str]:
        return [f"{sql.linear(row, z)} + {sql.number(b)}" for row, b in zip(self.A, self.b, strict=True)]

    def _formula(self, event: int | None = None) -> str:
        if event is None or len(self.classes) > 2:
            return "z = log(p / p_ref),    q = softmax(A z + b, 0)"
        shift = -self.b[0] if self.reference == self.classes[event] else self.b[0]
        sign = "+" if shift >= 0 else "-"
        return f"logit(calibrated risk) = {number(self.A[0, 0])} logit(risk) {sign} {number(abs(shift))}"

    def _describe(self, event: int | None = None) -> str:
        if event is None or len(self.classes) > 2:
            text = (
                "The classifier's probabilities p become log-ratios z against the reference class, "
                f"{self.reference!r}. The matrix A and the vector b move them, and the softmax, with 0 for "
                "the reference, gives the calibrated probabilities q. A = I and b = 0 change nothing."
            )
        else:
            text = (
                f"The risk is that of {self.classes[event]}. A slope of 1 and an intercept of 0 change "
                "nothing; a positive intercept raises the risks."
            )
        if self.scale == "logit":
            text += " The inputs are logits, whose softmax is p."
        elif self.floor and self.floor_zeros_only:
            text += f" First, zeros are raised to at most {self.floor:.3g}."
        elif self.floor:
            text += f" First, smaller probabilities are raised to {self.floor:.3g}."
        if self.smoothing:
            text += f" Then {self.smoothing:.3g} is added to every entry of p."
        return text

    def _coefficients(self) -> Table:
        others = [str(name) for name in self.classes if name != self.reference]
        lines = zip(others, self.A, self.b, strict=True)
        rows = [[name, *map(number, line), number(b)] for name, line, b in lines]
        return Table("Coefficients", ["", *(f"A[., {name}]" for name in others), "b"], rows)

    def _figures(self) -> dict[str, Any]:
        return {"A": self.A, "b": self.b, "reference": self.reference}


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
