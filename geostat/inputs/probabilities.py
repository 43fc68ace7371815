"""Which arrays count as probabilities or logits."""

from collections.abc import Callable
from functools import reduce
from typing import get_args

import numpy as np

from geostat._types import BoolArray, FloatArray, Scale
from geostat.exceptions import InputError

RowNamer = Callable[[int], str]

SCALES: tuple[str, ...] = get_args(Scale)
LOGIT_REMEDY = (
    'If a class column is missing, add it. If these are logits, pass scale="logit" to the model, or apply a '
    'softmax first. For percentages, divide by 100 or pass scale="percent"; and to divide each row by its '
    'sum, as for a language model\'s options, scale="unnormalized".'
)

# Squares and sums of larger logits would swamp the other rows in double precision.
LARGEST_LOGIT = 1e8
# Sums this close to 1 are left alone: dividing would move values across bin edges and break ties.
_EXACT = 1e-12
# Covers float16, bfloat16 and values such as 1.00001.
SUM_SLACK = 0.01 + 1e-6
NEGATIVE_SLACK = 1e-4


def row_by_position(row: int) -> str:
    return f"Row {row}"


def needs_no_check(row: list[float], scale: str) -> bool:
    """Whether the checks below are sure to leave this row as it is. A NaN fails both sums."""
    if scale == "logit":
        return sum(map(abs, row)) <= LARGEST_LOGIT
    return scale == "probability" and abs(sum(row) - 1) <= _EXACT / 2 and min(row) >= 0


def as_probabilities(
    values: FloatArray, name_row: RowNamer = row_by_position, remedy: str = LOGIT_REMEDY
) -> FloatArray:
    """Rows that sum to 1, with rounding undone. ``values`` itself is never changed."""
    lowest = values.min(initial=0.0)
    if lowest < -NEGATIVE_SLACK:
        row = int(np.argmax((values < -NEGATIVE_SLACK).any(axis=1)))
        raise InputError(
            f"{name_row(row)} holds or implies the negative probability {values[row].min():.4g}. {remedy}"
        )
    values = np.ascontiguousarray(np.maximum(values, 0.0) if lowest < 0 else values)
    # Adding a few long columns is several times as fast as adding along many short rows.
    totals = reduce(np.add, values.T) if values.shape[1] <= 4 else np.einsum("ij->i", values)
    if max(totals.max(initial=1.0) - 1, 1 - totals.min(initial=1.0)) <= _EXACT:
        return values
    gap = np.abs(totals - 1)
    suspects = np.flatnonzero(~(gap <= SUM_SLACK))
    bad = suspects[~_explained_by_rounding(values[suspects], gap[suspects])]
    if bad.size:
        row = int(bad[0])
        if not np.isfinite(totals[row]):
            raise InputError(f"{name_row(row)} holds a missing or infinite value. Correct or remove the row.")
        raise InputError(f"{name_row(row)} sums to {totals[row]:.2f}, not 1. {remedy}")
    return np.asarray(values / np.where(gap <= _EXACT, 1.0, totals)[:, None])


def on_scale(values: FloatArray, scale: str, name_row: RowNamer) -> FloatArray:
    """Checked logits, or on any other scale, probabilities."""
    if scale == "logit":
        return as_logits(values, name_row)
    if scale == "percent":
        remedy = 'That is after scale="percent" divided it by 100. Check that these are percentages.'
        return as_probabilities(values / 100, name_row, remedy)
    return _normalized(values, name_row) if scale == "unnormalized" else as_probabilities(values, name_row)


def _normalized(values: FloatArray, name_row: RowNamer) -> FloatArray:
    with np.errstate(over="ignore", invalid="ignore"):
        totals = values.sum(axis=1, keepdims=True)
    bad = ~((totals[:, 0] > 0) & (totals[:, 0] < np.inf) & (values >= 0).all(axis=1))
    if bad.any():
        row = int(np.argmax(bad))
        if (values[row] < 0).any():
            raise InputError(
                f"{name_row(row)} holds the negative score {np.nanmin(values[row]):.4g}. If these are logits "
                'or log-probabilities, pass scale="logit".'
            )
        raise InputError(
            f"{name_row(row)} sums to {totals[row, 0]:g}, so it cannot be normalised. Correct or remove the "
            "row."
        )
    return np.ascontiguousarray(values / totals)


def as_logits(values: FloatArray, name_row: RowNamer) -> FloatArray:
    if not max(values.max(initial=0.0), -values.min(initial=0.0)) <= LARGEST_LOGIT:
        row = int(np.argmin((np.abs(values) <= LARGEST_LOGIT).all(axis=1)))
        raise InputError(
            f"{name_row(row)} holds a logit that is missing, infinite or beyond {LARGEST_LOGIT:g} in size. "
            "Correct or remove the row. If such values mask classes, pass the softmax as probabilities."
        )
    return np.ascontiguousarray(values)


def _explained_by_rounding(rows: FloatArray, gap: FloatArray) -> BoolArray:
    """Whether rows of two or three decimals are no further from 1 than such rounding allows."""
    explained = np.zeros(len(rows), dtype=bool)
    for step in (0.01, 0.001):
        with np.errstate(invalid="ignore", over="ignore"):
            on_grid = (np.abs(rows / step - np.rint(rows / step)) < 0.05).all(axis=1)
        explained |= on_grid & (gap <= min(rows.shape[1] * step / 2, 0.25) + 1e-3)
    return explained
