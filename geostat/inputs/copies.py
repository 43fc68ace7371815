"""Rows that are copies of others, in one sample or across two, and so are no new evidence."""

import math

import numpy as np
import pandas as pd

from geostat._types import FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.inputs.sample import Sample

_REFUSED_SHARE = 0.5
# Fewer copies than this narrow an interval by about a tenth at most, if each row recurs only once.
_NOTABLE_SHARE = 0.1
_LEAST_EXPECTED_MIXED, _STRAY_SHARE = 20, 0.05


def copied_share(first: Sample, second: Sample) -> float:
    """About what share of the smaller sample is in the other too; 0 unless that is clearly beyond chance.

    Rounded probabilities also recur by chance. But then a row that occurs twice in all is as likely to fall
    in either sample each time, so the rows seen once in each number about twice the geometric mean of those
    seen twice in one. Copies are the excess.
    """
    hashes = [_hashes(sample.probs, sample.labels) for sample in (first, second)]
    keys, values = pd.factorize(np.concatenate(hashes))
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
    if not share:
        return None
    return f"{finding}. They may be copies, which would flatter the results and void any guarantee."


def repeats_caution(sample: Sample) -> str | None:
    """Rows that count as independent, but recur with the same probabilities and never another label.

    Rounded probabilities recur too, but then with the mix of labels that they forecast.
    """
    keys = pd.factorize(_hashes(sample.probs))[0]
    firsts, sizes = np.unique(keys, return_index=True)[1], np.bincount(keys, sample.design.row_counts)
    if len(sizes) > (1 - _NOTABLE_SHARE) * sample.nobs:
        return None
    n_mixed = len(np.unique(keys[sample.labels != sample.labels[firsts][keys]]))
    # Wrong probabilities can promise a mix that the labels' own shares do not.
    shares = np.bincount(sample.labels, sample.design.row_counts) / sample.nobs
    expected = min(_expected_mixed(sample.probs[firsts], sizes), _expected_mixed(shares, sizes))
    if expected < _LEAST_EXPECTED_MIXED or n_mixed > _STRAY_SHARE * expected:
        return None
    return (
        f"The {sample.nobs:,.0f} rows hold only {len(sizes):,} different predictions, and rows that share "
        "one share their label too, far beyond chance. They seem to be copies, which makes every interval "
        "too narrow. Remove the copies, or name the column that identifies a case as the groups."
    )


def _expected_mixed(chances: FloatArray, sizes: np.ndarray) -> float:
    """How many sets of these sizes would hold more than one label, if each row drew its own."""
    all_alike = (chances ** sizes[:, None]).sum(axis=1)
    return float(np.sum(1 - all_alike))


def _hashes(probs: FloatArray, labels: IntArray | int = 0) -> np.ndarray:
    # Single precision, since a copy may have been through a file.
    with np.errstate(over="ignore"):
        rows = pd.DataFrame(probs.astype(np.float32)).assign(label=labels)
    return np.asarray(pd.util.hash_pandas_object(rows, index=False))
