"""Notice rows that were copied from one sample into another.

Rounded probabilities also recur by chance. But then a row that occurs twice in all is as likely to fall in
either sample each time, so the rows seen once in each number about twice the geometric mean of those seen
twice in one. Copies are the excess.
"""

import math

import numpy as np
import pandas as pd

from geostat.exceptions import InputError
from geostat.inputs.sample import Sample

_REFUSED_SHARE = 0.5


def copied_share(first: Sample, second: Sample) -> float:
    """About what share of the smaller sample is in the other too; 0 unless that is clearly beyond chance."""
    keys, values = pd.factorize(np.concatenate([_hashes(first), _hashes(second)]))
    here, there = (
        np.bincount(own, sample.design.counts, len(values))
        for own, sample in zip(np.split(keys, [len(first.labels)]), (first, second), strict=True)
    )
    shared, twice_here, twice_there = (
        math.sqrt(np.count_nonzero((here == a) & (there == b))) for a, b in [(1, 1), (2, 0), (0, 2)]
    )
    # The root of a Poisson count has a standard deviation of 1/2, so each count gives way by four of them.
    if max(shared - 2, 0) ** 2 <= 2 * (twice_here + 2) * (twice_there + 2):
        return 0.0
    singles = min(np.count_nonzero(here == 1), np.count_nonzero(there == 1))
    return float((shared**2 - 2 * twice_here * twice_there) / singles)


def copies_caution(first: Sample, second: Sample, names: str, remedy: str) -> str | None:
    """Refuse samples that are mostly the same rows, and describe a smaller overlap."""
    is_same = np.array_equal(first.probs, second.probs) and np.array_equal(first.labels, second.labels)
    share = 1.0 if is_same else copied_share(first, second)
    finding = f"{names} have about {share:.0%} of their rows in common, by probabilities and label"
    if share > _REFUSED_SHARE:
        raise InputError(f"{finding}, so they are not separate evidence. {remedy}")
    return (
        f"{finding}. They may be copies, which would flatter the results and void any guarantee."
        if share
        else None
    )


def _hashes(sample: Sample) -> np.ndarray:
    # Single precision, since a copy may have been through a file.
    with np.errstate(over="ignore"):
        rows = pd.DataFrame(sample.probs.astype(np.float32)).assign(label=sample.labels)
    return np.asarray(pd.util.hash_pandas_object(rows, index=False))
