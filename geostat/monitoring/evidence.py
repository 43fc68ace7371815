"""E-detectors on sequential ranks, on arrays only.

While cases are exchangeable with the reference, each one's rank among all before it, with ties broken at
random, is uniform and independent of the earlier ranks (Vovk's conformal p-values). So for any density f
that those rows did not influence, ``R = (R + 1) f(rank)`` has mean t after t cases, and by Doob's inequality
it reaches ``horizon / delta`` within the horizon with a chance of at most delta. So does any average of such
R's (Shin, Ramdas and Rinaldo 2024). No step assumes that the probabilities are calibrated.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from geostat._types import FloatArray, IntArray
from geostat.inference.design import sum_by

# Scores are cut into this many levels, and f is a step function of as many steps.
_LEVELS = 1024
# Within a block, counts fit a byte.
_BLOCK = 256


@dataclass(frozen=True)
class Bet:
    """The ``scores`` of the ranked rows, and how a score is expected to be distributed.

    ``atoms`` are scores that could occur, and ``mass`` their chances with no change. ``changes`` gives each
    direction of change their chances under it, in a line for each size. All three come from other rows.
    """

    scores: FloatArray
    atoms: FloatArray
    mass: FloatArray
    changes: Mapping[str, FloatArray]
    weight: float

    def log_factors(self, n_reference: int, rng: np.random.Generator) -> dict[str, FloatArray]:
        """For each direction, log f at each size and each row after the reference."""
        if not len(self.atoms):
            n = len(self.scores) - n_reference
            return {name: np.zeros((len(sizes), n)) for name, sizes in self.changes.items()}
        grid = np.arange(1, _LEVELS) / _LEVELS
        edges = np.unique(np.quantile(self.atoms, grid, weights=self.mass, method="inverted_cdf"))
        ranks = sequential_ranks(np.searchsorted(edges, self.scores), n_reference, rng)
        steps, levels = (
            np.minimum(ranks * _LEVELS, _LEVELS - 1).astype(np.intp),
            np.searchsorted(edges, self.atoms),
        )
        return {
            name: np.log([rank_density(levels, self.mass, changed) for changed in sizes]).take(steps, axis=1)
            for name, sizes in self.changes.items()
        }


@dataclass(frozen=True)
class Evidence:
    """The log of the average R after each case, and which of the ``directions`` leads then."""

    log_value: FloatArray
    leading: IntArray
    directions: list[str]


def shiryaev_roberts(log_factors: FloatArray) -> FloatArray:
    """log R along the last axis, for ``R = (R + 1) f`` from 0."""
    total = np.cumsum(log_factors, axis=-1)
    return np.asarray(total + np.logaddexp.accumulate(log_factors - total, axis=-1))


def combine(directions: Iterable[tuple[str, float, FloatArray]], n: int) -> Evidence:
    """The average of R over sizes, and over directions, given each one's name, weight and log factors."""
    total, best, leading = np.full(n, -np.inf), np.full(n, -np.inf), np.zeros(n, dtype=np.intp)
    names: list[str] = []
    weights = 0.0
    for name, weight, log_factors in directions:
        own = np.logaddexp.reduce(shiryaev_roberts(log_factors), axis=0) + np.log(weight / len(log_factors))
        leading[own > best] = len(names)
        total, best, weights = np.logaddexp(total, own), np.maximum(best, own), weights + weight
        names.append(name)
    return Evidence(total - np.log(weights), leading, names)


def sequential_ranks(levels: IntArray, start: int, rng: np.random.Generator) -> FloatArray:
    """From ``start`` on, the share of the rows so far that lie below each, with ties broken at random."""
    counts, rest = np.bincount(levels[:start], minlength=_LEVELS), levels[start:].astype(np.int16)
    below, tied, is_earlier = np.empty(len(rest)), np.empty(len(rest)), np.tri(_BLOCK, k=-1, dtype=bool)
    for first in range(0, len(rest), _BLOCK):
        rows = slice(first, first + _BLOCK)
        block = rest[rows]
        less, equal = (
            (compare(block, block[:, None]) & is_earlier[: len(block), : len(block)])
            .view(np.uint8)
            .sum(axis=1, dtype=np.uint8)
            for compare in (np.less, np.equal)
        )
        below[rows], tied[rows] = (np.cumsum(counts) - counts)[block] + less, counts[block] + equal
        counts += np.bincount(block, minlength=_LEVELS)
    return (below + rng.random(len(rest)) * (tied + 1)) / (start + 1 + np.arange(len(rest)))


def rank_density(levels: IntArray, mass: FloatArray, changed: FloatArray) -> FloatArray:
    """The density of the rank after a change, in equal steps. Its mean is 1, whatever the masses."""
    before, after = (np.cumsum(sum_by(levels + 1, each)) for each in (mass, changed))
    steps = np.diff(np.interp(np.linspace(0, 1, _LEVELS + 1), before / before[-1], after / after[-1]))
    # One surprising rank should not erase all the evidence so far.
    density = np.maximum(steps * _LEVELS, 0.01)
    return np.asarray(density / density.mean())
