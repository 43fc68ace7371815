"""Weights for cases that left before the horizon, and the error of having estimated them.

A case whose state at the horizon is known stands in for those like it that were lost, so it is weighted by
one over the Kaplan-Meier chance of still being followed. At a tie, the event comes first.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Censoring:
    """When each case's follow-up ended. ``time`` is infinite for a case that was followed to the horizon."""

    time: FloatArray
    is_lost: BoolArray  # Censored, so that its state at the horizon is unknown.
    strata: IntArray | None = None  # Censoring is estimated within each.
    horizon: float = np.nan

    def take(self, rows: IntArray | BoolArray | slice) -> "Censoring":
        strata = None if self.strata is None else self.strata[rows]
        return replace(self, time=self.time[rows], is_lost=self.is_lost[rows], strata=strata)

    @cached_property
    def steps(self) -> tuple[IntArray, IntArray, IntArray]:
        """Each row's step in time, and for each step the first and the last of its stratum.

        A step holds the cases that were lost at one time, and those whose state became known since the last.
        """
        times = np.unique(self.time[self.is_lost])
        step = np.searchsorted(times, self.time)
        stratum = np.zeros(len(times) + 1, dtype=np.intp)
        if self.strata is not None:
            keys, step = np.unique(self.strata * len(stratum) + step, return_inverse=True)
            stratum = keys // len(stratum)
        return step, np.searchsorted(stratum, stratum), np.searchsorted(stratum, stratum, "right") - 1


class KaplanMeier:
    """The chance of still being followed, from rows of these ``weights``."""

    def __init__(self, censoring: Censoring, weights: FloatArray) -> None:
        self.is_lost = censoring.is_lost
        self.step, self._first, self._last = censoring.steps
        lost, later = self._by_step(weights * self.is_lost), self._after(self._by_step(weights))
        has_later = later > 0
        self._per_later = np.divide(1.0, later, out=np.zeros(len(later)), where=has_later)
        self._hazard = lost * self._per_later / (1 + lost * self._per_later)
        # The inverse of the chance, just before each step.
        self._inverse = np.exp(self._before(np.log1p(lost * self._per_later)))
        # Where a stratum's last case was lost, nobody stands for those who reach the horizon.
        self.reaches_horizon = not lost[~has_later].any()

    @cached_property
    def factors(self) -> FloatArray:
        """What each case's weight is multiplied by."""
        return np.where(self.is_lost, 0.0, self._inverse[self.step])

    @property
    def factors_at_horizon(self) -> FloatArray:
        """The same, had each case been followed throughout."""
        return np.asarray(self._inverse[self._last[self.step]])

    @cached_property
    def expected_losses(self) -> FloatArray:
        """The hazard of censoring that each case lived through, which is what a log-rank test expects."""
        own = np.where(self.is_lost, self._hazard[self.step], 0.0)
        return np.asarray(self._before(self._hazard)[self.step] + own)

    def martingale_term(self, totals: FloatArray) -> FloatArray:
        """How a unit of each row's weight moves the sum of the weighted ``totals``, through the factors.

        References
        ----------
        Blanche, Dartigues and Jacqmin-Gadda (2013).
        """
        mean_later = self._after(self._by_step(totals)) * self._per_later
        expected = self._hazard * mean_later
        at_loss = np.where(self.is_lost, (mean_later - expected)[self.step], 0.0)
        return np.asarray(at_loss - self._before(expected)[self.step])

    def _by_step(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self.step, values, len(self._first)), dtype=np.float64)

    def _before(self, values: FloatArray) -> FloatArray:
        running = np.cumsum(values) - values
        return np.asarray(running - running[self._first])

    def _after(self, values: FloatArray) -> FloatArray:
        running = np.cumsum(values)
        return np.asarray(running[self._last] - running)
