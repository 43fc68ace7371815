"""An estimate with its limits, and limits for the difference or ratio of two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True, init=False)
class Interval:
    """An estimate with two-sided confidence limits, and the name of the ``method`` that made them.

    Attributes
    ----------
    estimate, low, high
        The estimate and its limits, which are the dataclass's fields. A limit that cannot be had is NaN.
    method
        The method's name, as the manual's page of methods lists it.
    """

    estimate: float
    low: float
    high: float
    method: ClassVar[str] = ""

    def __init__(self, estimate: float, low: float, high: float, method: str = "") -> None:
        vars(self).update(estimate=estimate, low=low, high=high, method=method)

    def __repr__(self) -> str:
        return f"Interval(estimate={self.estimate}, low={self.low}, high={self.high}, method={self.method!r})"


def without_limits(estimate: float) -> Interval:
    return Interval(float(estimate), np.nan, np.nan, "none")


UNDEFINED = without_limits(np.nan)


def transformed(interval: Interval, monotone: Callable[[float], float]) -> Interval:
    estimate, a, b = (float(monotone(v)) for v in (interval.estimate, interval.low, interval.high))
    return Interval(estimate, min(a, b), max(a, b), interval.method)


def clipped(interval: Interval, least: float, most: float) -> Interval:
    return transformed(interval, lambda value: float(np.clip(value, least, most)))


def mover_difference(first: Interval, second: Interval, correlation: float = 0.0) -> Interval:
    """Limits for ``second - first``, which combine each one's margins as if they were standard errors.

    References
    ----------
    Zou and Donner (2008), the method of variance estimates recovery (MOVER).
    """

    def margin(a: float, b: float) -> float:
        return float(np.sqrt((a - b) ** 2 + 2 * (1 - correlation) * a * b))

    change = second.estimate - first.estimate
    below = margin(second.estimate - second.low, first.high - first.estimate)
    above = margin(second.high - second.estimate, first.estimate - first.low)
    return Interval(change, change - below, change + above, "MOVER")


def distance_difference(
    first: Interval, second: Interval, correlation: float, *, has_few_groups: bool
) -> Interval:
    """For calibration errors. One near 0 is far from normal, so a positive correlation is not credited.

    Few groups cannot show the correlation, so the worst is taken, which joins the intervals' far ends.
    """
    return mover_difference(first, second, -1.0 if has_few_groups else min(correlation, 0.0))


def mover_ratio(top: Interval, bottom: Interval) -> Interval:
    """The same on the log scale, which is conservative for two rates that rise together."""
    if not bottom.estimate > 0 or np.isnan(top.estimate):
        return UNDEFINED
    if top.estimate == 0:
        return Interval(0.0, 0.0, top.high / bottom.low, "MOVER")
    with np.errstate(divide="ignore"):
        return transformed(mover_difference(transformed(bottom, np.log), transformed(top, np.log)), np.exp)
