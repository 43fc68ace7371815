"""Inputs with their right outputs, for checking a port."""

from typing import Any

import numpy as np
import pandas as pd

from geostat._process_state import ignoring
from geostat._types import BoolArray, FloatArray, IntArray
from geostat.deployable import Deployable
from geostat.exceptions import CalibrationWarning
from geostat.inputs.covariates import MISSING_LEVEL
from geostat.inputs.scores import Scores, read_scores
from geostat.inputs.transform import softmax
from geostat.rules.base import parts_of

_SIMULATED, _MOST_PAIRS, _HALVINGS = 120, 20, 16


def vectors_for(fitted: Deployable, width: int) -> list[dict[str, Any]]:
    """Simulated rows, the edge cases, and pairs of rows on either side of a change of decision."""
    calibrator = parts_of(fitted)[1]
    takes_zeros = (
        calibrator is None or not calibrator._takes_logs or bool(calibrator.floor or calibrator.smoothing)
    )
    rows = _inputs(len(fitted.classes), fitted.scale, width, takes_zeros)
    covariates = _covariates(fitted, len(rows))

    def calibrated(inputs: FloatArray, places: IntArray) -> Scores:
        """With the covariates of the rows in those places."""
        frame = covariates.iloc[places] if covariates.shape[1] else None
        return fitted._calibrated(
            read_scores(inputs, classes=fitted._schema, scale=fitted.scale, covariates=frame)
        )

    def differ(first: FloatArray, second: FloatArray, places: IntArray) -> BoolArray:
        before, after = (
            pd.DataFrame(fitted._decision_outputs(calibrated(each, places))) for each in (first, second)
        )
        return np.asarray((before.astype(object).map(str) != after.astype(object).map(str)).any(axis=1))

    # A new level is among the cases on purpose.
    with ignoring(CalibrationWarning):
        places = np.arange(_SIMULATED - 1)
        places = places[differ(rows[places], rows[places + 1], places)][:_MOST_PAIRS]
        first, second = rows[places], rows[places + 1]
        # Halve the line between two rows that are decided differently, stopping well short of rounding error.
        for _ in range(_HALVINGS if len(places) else 0):
            middle = (first + second) / 2
            is_second = differ(first, middle, places)
            first[~is_second], second[is_second] = middle[~is_second], middle[is_second]
        places = np.concatenate([np.arange(len(rows)), places, places])
        rows = np.concatenate([rows, first, second])
        scores = calibrated(rows, places)
        outputs, choices = fitted._decision_outputs(scores), fitted._choose(scores)
    decisions = [*fitted._decisions, None]
    others = {name: column for name, column in outputs.items() if name not in ("decision", "deferred")}
    cases = []
    for k, (row, probs, choice) in enumerate(zip(rows, scores.values, choices, strict=True)):
        case = {
            "input": np.atleast_1d(row).tolist(),
            "calibrated": probs.tolist(),
            "decision": decisions[choice],
        }
        if covariates.shape[1]:
            case["covariates"] = covariates.iloc[places[k]].to_dict()
        cases.append(case | {name: column[k].item() for name, column in others.items()})
    return cases


def _covariates(fitted: Deployable, n: int) -> pd.DataFrame:
    """Levels and numbers at random. Each column has one row with a new level, and one with no value."""
    rng, columns = np.random.default_rng(1), {}
    for k, (name, levels) in enumerate(fitted._covariates_sql().values()):
        values: list[Any] = rng.normal(0, 3, n).round(2).tolist()
        if levels is not None:
            known = [None if level == MISSING_LEVEL else level for level in levels]
            values = [known[place] for place in rng.integers(len(known), size=n)]
            values[(2 * k + 1) % n] = "a new level"
        values[2 * k % n] = None
        columns[name] = values
    return pd.DataFrame(columns, dtype=object)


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
