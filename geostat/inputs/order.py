"""An order of the rows that their contents fix, so that a seeded draw does not depend on how they came.

Sorting a file, reordering its columns or renaming its classes then changes no split and no resample.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geostat._types import FloatArray, IntArray, Seed

if TYPE_CHECKING:
    from geostat.inputs.sample import Sample

Hashes = NDArray[np.uint64]

# The bits of a double that are hashed: its sign, its exponent and 32 of the 52 that follow. The last ones
# depend on the order in which a row was added up.
_DROPPED_BITS = np.uint64(20)


def group_codes(groups: np.ndarray) -> IntArray:
    """Each row's group, numbered in the order of the ids, whether those came as numbers or as text."""
    if groups.dtype.kind in "iuf":
        return np.asarray(pd.factorize(groups, sort=True)[0])
    codes, ids = pd.factorize(groups)
    # Shorter texts come first, which puts "9" before "10".
    keys = [(len(text), text) for text in map(str, ids)]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return np.asarray(np.argsort(order)[codes])


def canonical_order(sample: "Sample") -> IntArray:
    """The rows by group, and then by a hash of their contents. Rows that tie are interchangeable."""
    order = _order_by(_row_hashes(sample), sample)
    if sample.groups is None:
        return order
    return np.asarray(order[np.argsort(sample.groups[order], kind="stable")])


def shuffled_rows(sample: "Sample", rng: Seed) -> IntArray:
    """The rows in a uniformly random order, which the seed and the rows' contents fix.

    The contents enter the seed. Otherwise a default seed would deal coarse scores and their labels in much
    the same way in every sample, and its luck would not average out as a guarantee needs.
    """
    hashes = _row_hashes(sample)
    seed = [int(np.random.default_rng(rng).integers(2**63)), int(hashes.sum())]
    return np.random.default_rng(seed).permutation(_order_by(hashes, sample))


def _order_by(hashes: Hashes, sample: "Sample") -> IntArray:
    """Covariates only settle ties, so adding one leaves the same scores and labels in each part."""
    keys = []
    for name in sorted(sample.covariates):
        column = sample.covariates[name]
        keys.append(pd.util.hash_array(column) if isinstance(column, pd.Categorical) else column)
    return np.lexsort([*keys, hashes])


def _row_hashes(sample: "Sample") -> Hashes:
    """Of each row's scores, outcome and weights."""
    design, labels = sample.design, sample.labels
    numbers = []
    if design.counts is not None:
        numbers.append(design.counts)
    if design.sampling_weights is not None:
        numbers.append(design.at_entry.case_weights)  # As given, they are known only up to a constant.
    if design.censoring is not None:
        numbers.append(design.censoring.time)
        labels = np.where(design.censoring.is_lost, -1, labels)
    hashes = np.zeros(len(labels), dtype=np.uint64)
    for place, scores in enumerate(sample.probs.T):
        cells = _hash_numbers(scores) + (labels == place)
        # A class is known by the sum of its column, and not by its name or place.
        hashes += pd.util.hash_array(cells + pd.util.hash_array(cells).sum())
    for column in numbers:
        hashes = pd.util.hash_array(hashes + _hash_numbers(column))
    return hashes


def _hash_numbers(values: FloatArray) -> Hashes:
    bits = (values + 0.0).view(np.uint64)  # Adding zero makes -0.0 into 0.0.
    half = np.uint64(1) << (_DROPPED_BITS - np.uint64(1))
    return np.asarray(pd.util.hash_array((bits + half) >> _DROPPED_BITS))
