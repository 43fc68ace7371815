"""Inputs with their right outputs, for checking a port."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geostat._types import FloatArray
from geostat.calibrators.base import Calibrator
from geostat.deferral.base import DecisionRule, choose
from geostat.inputs.transform import softmax


def vectors_for(
    rule: DecisionRule[Any] | None, calibrator: Calibrator | None, width: int
) -> list[dict[str, Any]]:
    """Simulated rows, the edge cases, and pairs of rows on either side of a change of decision."""
    fitted = rule or calibrator
    assert fitted is not None
    c, rng = len(fitted.classes), np.random.default_rng(0)
    logits = rng.standard_normal((120, c)) * np.geomspace(0.1, 20, 120)[:, None]
    rows = logits if fitted.scale == "logit" else softmax(logits)
    if fitted.scale == "logit":
        edges = [np.zeros(c), np.append(800.0, np.zeros(c - 1)), np.append(np.zeros(c - 1), 800.0)]
    else:
        edges = [np.full(c, 1 / c), 0.995 * rows[40], np.append(np.full(c - 1, 1 / (c - 1)), 1e-300)]
        if calibrator is None or calibrator.floor or calibrator.smoothing:
            edges += [*np.eye(c)[[0, -1]], np.append([0.0, 1e-30], np.full(c - 2, 1 / max(c - 2, 1)))][
                : c if c == 2 else 3
            ]
    rows = np.vstack([rows, edges])
    rows = rows * {"percent": 100, "unnormalized": 3 if width > 1 else 1}.get(fitted.scale, 1)
    if width == 1:
        rows = rows[:, 1] - rows[:, 0] if fitted.scale == "logit" else rows[:, 1]

    def choices(inputs: FloatArray) -> Any:
        calibrated = _as_table(fitted.predict(inputs))
        return calibrated.argmax(axis=1) if rule is None else choose(rule, calibrated)

    # Halve the line between two rows that are decided differently, stopping well short of rounding error.
    differs = np.flatnonzero(np.diff(choices(rows[:120])))[:20]
    first, second = rows[differs], rows[differs + 1]
    for _ in range(16 * bool(len(differs))):
        middle = (first + second) / 2
        is_first = choices(middle) == choices(first)
        first[is_first], second[~is_first] = middle[is_first], middle[~is_first]
    rows = np.concatenate([rows, first, second])
    decisions: Sequence[Any] = [*(fitted.classes if rule is None else rule.decisions), None]
    return [
        {
            "input": np.atleast_1d(row).tolist(),
            "calibrated": calibrated.tolist(),
            "decision": decisions[choice],
        }
        for row, calibrated, choice in zip(rows, _as_table(fitted.predict(rows)), choices(rows), strict=True)
    ]


def _as_table(calibrated: FloatArray) -> FloatArray:
    return calibrated if calibrated.ndim == 2 else np.column_stack([1 - calibrated, calibrated])
