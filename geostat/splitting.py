"""Split rows into parts at random, keeping each group whole."""

from collections.abc import Sequence

import numpy as np

from geostat._types import IntArray, Seed
from geostat.exceptions import InputError
from geostat.inputs.order import shuffled_rows
from geostat.inputs.sample import Sample


def split_by_group(sample: Sample, shares: Sequence[float], rng: Seed) -> IntArray:
    """The part of each row. Shares are of the groups, and every such split is as likely as any other.

    Stratifying by label would make the parts depend on each other, which the certified threshold forbids.
    """
    assert sample.design.counts is None or sample.groups is not None
    n_units = sample.n_groups or len(sample.labels)
    ends = np.rint(np.cumsum(shares) / sum(shares) * n_units)
    if np.diff(ends, prepend=0)[np.array(shares) > 0].min() < 1:
        kind = "rows" if sample.groups is None else "groups"
        raise InputError(
            f"{n_units:,} {kind} are too few to split into these {np.count_nonzero(shares)} parts. Add more."
        )
    if sample.groups is None:
        places = np.argsort(shuffled_rows(sample, rng))
    else:
        places = np.random.default_rng(rng).permutation(n_units)[sample.groups]
    return np.searchsorted(ends, places, side="right")


def as_cases(sample: Sample) -> Sample:
    """A weighted row stands for several independent cases, which may fall in different parts."""
    return sample.expanded() if sample.groups is None else sample
