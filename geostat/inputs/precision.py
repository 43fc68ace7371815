"""One rule for ties, so that no decision depends on how a score was stored.

1. A score that is exactly the float32 form of a number with up to four decimals is read as that number.
2. A probability within ``tie_margin`` of a threshold counts as equal to it, and so reaches it.

The first makes every result the same for rounded scores. The second covers the rest: fractions such as 5/6,
text with eight digits, ``1 - p``, and the last digits of another engine's arithmetic.
"""

import numpy as np

from geostat._types import BoolArray, FloatArray

DECIMALS = 4
# Beyond this size, float32 cannot tell numbers of four decimals apart.
LARGEST_DECIMAL = 1024.0
# Four steps of float32 just below 1. It is under 1e-6, so that scores of six decimals are never confused.
_MARGIN = 2.0**-22
# The bits that a float64 has and a float32 lacks.
_EXTRA_BITS = np.uint64(2**29 - 1)
# ``v * SPLIT - (v * SPLIT - v)`` is v rounded to float32's digits (Veltkamp's splitting).
SPLIT = 2.0**29 + 1
_FEW_CELLS, _BLOCK_CELLS = 16, 65_536


def as_written(values: FloatArray) -> FloatArray:
    """With float32's form of each short decimal replaced by that decimal. ``values`` is never changed."""
    # A server sends single rows, and plain Python sees soonest that one holds no float32.
    if values.size <= _FEW_CELLS and all(v != v * SPLIT - (v * SPLIT - v) for v in values.ravel().tolist()):
        return values
    restored, step = values, max(_BLOCK_CELLS // values.shape[1], 1)
    for start in range(0, len(values), step):
        block = values[start : start + step]
        if (block.view(np.uint64) & _EXTRA_BITS).all():
            continue
        decimals = np.round(np.clip(block, -LARGEST_DECIMAL, LARGEST_DECIMAL), DECIMALS)
        was_narrowed = (decimals.astype(np.float32) == block) & (decimals != block)
        if was_narrowed.any():
            if restored is values:
                restored = values.copy()
            restored[start : start + step] = np.where(was_narrowed, decimals, block)
    return restored


def complement(values: FloatArray, total: float) -> FloatArray:
    """``total - values``, as it would be written: 1 - 0.9 is 0.1, and not 0.09999999999999998."""
    rest = total - values
    with np.errstate(over="ignore", invalid="ignore"):
        is_short = np.round(values, DECIMALS) == values
        return np.where(is_short, np.round(rest, DECIMALS), rest) if is_short.any() else rest


def tie_margin(threshold: FloatArray | float) -> FloatArray:
    """How far from this probability another still counts as equal to it.

    Near 0 and 1 it shrinks with the distance left, since an over-confident classifier's scores differ only
    there. It is never below a part in 1e12, which covers rounding in double precision.
    """
    threshold = np.clip(threshold, 0.0, 1.0)
    room = np.minimum(threshold, 1 - threshold)
    return np.asarray(np.maximum(np.minimum(_MARGIN, 1e-4 * room), 1e-12 * threshold))


def least_reaching(threshold: FloatArray | float) -> FloatArray:
    """The lowest probability that reaches this threshold."""
    return np.asarray(threshold - tie_margin(threshold))


def reaches(probs: FloatArray, threshold: FloatArray | float) -> BoolArray:
    """``probs >= threshold``, with ties."""
    return np.asarray(probs >= least_reaching(threshold))


def matched(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Each score that ties with one in the same column of ``reference`` replaced by it.

    Two samples that were stored differently can then be ranked together.
    """
    columns = []
    for own, known in zip(values.T, reference.T, strict=True):
        known = np.unique(known)
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, own)]
        margin = np.maximum(tie_margin(nearest), _MARGIN * np.abs(nearest))
        columns.append(np.where(np.abs(own - nearest) <= margin, nearest, own))
    return np.column_stack(columns)
