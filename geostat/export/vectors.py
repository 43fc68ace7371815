"""Inputs with their right outputs, for checking a port."""

from typing import Any

import numpy as np

from geostat._types import FloatArray, IntArray
from geostat.calibrators.base import Calibrator
from geostat.inputs.scores import Scores, read_scores
from geostat.inputs.transform import softmax
from geostat.rules.base import DecisionRule, as_deployable

_SIMULATED, _MOST_PAIRS, _HALVINGS = 120, 20, 16


def vectors_for(
    rule: DecisionRule[Any] | None, calibrator: Calibrator | None, width: int
) -> list[dict[str, Any]]:
    """Simulated rows, the edge cases, and pairs of rows on either side of a change of decision."""
    fitted = as_deployable(rule or calibrator)
    takes_zeros = calibrator is None or bool(calibrator.floor or calibrator.smoothing)
    rows = _inputs(len(fitted.classes), fitted.scale, width, takes_zeros)

    def calibrated(inputs: FloatArray) -> Scores:
        return fitted._calibrated(read_scores(inputs, classes=fitted._schema, scale=fitted.scale))

    def choices(inputs: FloatArray) -> IntArray:
        return fitted._choose(calibrated(inputs))

    # Halve the line between two rows that are decided differently, stopping well short of rounding error.
    differs = np.flatnonzero(np.diff(choices(rows[:_SIMULATED])))[:_MOST_PAIRS]
    if len(differs):
        first, second = rows[differs], rows[differs + 1]
        for _ in range(_HALVINGS):
            middle = (first + second) / 2
            is_first = choices(middle) == choices(first)
            first[is_first], second[~is_first] = middle[is_first], middle[~is_first]
        rows = np.concatenate([rows, first, second])
    decisions = [*fitted._decisions, None]
    return [
        {"input": np.atleast_1d(row).tolist(), "calibrated": probs.tolist(), "decision": decisions[choice]}
        for row, probs, choice in zip(rows, calibrated(rows).values, choices(rows), strict=True)
    ]


def _inputs(c: int, scale: str, width: int, takes_zeros: bool) -> FloatArray:
    logits = np.random.default_rng(0).standard_normal((_SIMULATED, c))
    logits *= np.geomspace(0.1, 20, _SIMULATED)[:, None]
    if scale == "logit":
        rows = np.vstack([logits, np.zeros(c), 800 * np.eye(c)[[0, -1]]])
        return rows[:, 1] - rows[:, 0] if width == 1 else rows
    probs = softmax(logits)
    edges = [np.full(c, 1 / c), 0.995 * probs[40], np.append(np.full(c - 1, 1 / (c - 1)), 1e-300)]
    if takes_zeros:
        edges += list(np.eye(c)[[0, -1]])
    if takes_zeros and c > 2:
        edges.append(np.append([0.0, 1e-30], np.full(c - 2, 1 / (c - 2))))
    rows = np.vstack([probs, edges])
    if scale == "percent":
        rows *= 100
    elif scale == "unnormalized" and width > 1:
        rows *= 3
    return rows[:, 1] if width == 1 else rows
