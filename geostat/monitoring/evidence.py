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
# The sizes of change in a chance, as the logarithms of factors of its odds.
LOG_ODDS = np.log([[1.4], [2.0], [3.0], [5.0]])
_TILT = 3.2
# Scores this close are tied, so that coarse ones rank alike whatever their last digits.
_TIE = 1e-9


@dataclass(frozen=True)
class Bet:
    """The ``scores`` of the ranked rows, and how a score is expected to be distributed.

    ``atoms`` are scores that could occur, and ``mass`` their chances with no change. ``changes`` names a rise
    and then a fall, each with the atoms' chances under it, in a line for each size. All three come from other
    rows. ``also_tilts`` adds a size that needs none of them: a strong tilt of the ranks, which shows scores
    that those rows never had.
    """

    scores: FloatArray
    atoms: FloatArray
    mass: FloatArray
    changes: Mapping[str, FloatArray]
    weight: float
    also_tilts: bool = False

    def log_factors(self, n: int, rng: np.random.Generator) -> dict[str, FloatArray]:
        """For each direction, log f at each size and each of the last ``n`` rows."""
        if not len(self.atoms):
            return {name: np.zeros((len(sizes) + self.also_tilts, n)) for name, sizes in self.changes.items()}
        grid = np.arange(1, _LEVELS - 1) / (_LEVELS - 1)
        edges = np.unique(np.quantile(self.atoms, grid, weights=self.mass, method="inverted_cdf"))
        # A score below all that were expected must not be tied with the least of them.
        edges = np.append(edges[0] - _TIE, edges + _TIE)
        ranks = sequential_ranks(np.searchsorted(edges, self.scores), len(self.scores) - n, rng)
        steps = np.minimum(ranks * _LEVELS, _LEVELS - 1).astype(np.intp)
        levels, found = np.searchsorted(edges, self.atoms), {}
        for sign, (name, sizes) in zip((1, -1), self.changes.items(), strict=True):
            densities = [rank_density(levels, self.mass, changed) for changed in sizes]
            if self.also_tilts:
                tilted = np.exp(sign * _TILT * np.arange(_LEVELS) / _LEVELS)
                densities.append(tilted / tilted.mean())
            found[name] = np.log(densities).take(steps, axis=1)
        return found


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


def log_evidence(log_factors: FloatArray) -> FloatArray:
    """The log of the average R, over the lines of ``log_factors``."""
    each = shiryaev_roberts(log_factors)
    top = each.max(axis=0)
    return np.asarray(top + np.log(np.exp(each - top).mean(axis=0)))


def times_odds(chance: FloatArray | float, log_factor: FloatArray) -> FloatArray:
    return np.asarray(chance * np.exp(log_factor) / (1 + chance * np.expm1(log_factor)))


def combine(directions: Iterable[tuple[str, float, FloatArray]], n: int) -> Evidence:
    """The average of R over sizes, and over directions, given each one's name, weight and log factors."""
    total, best, leading = np.full(n, -np.inf), np.full(n, -np.inf), np.zeros(n, dtype=np.intp)
    names: list[str] = []
    weights = 0.0
    for name, weight, log_factors in directions:
        own = log_evidence(log_factors) + np.log(weight)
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
