"""One record for each measure, and tables of their intervals."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import pandas as pd

from geostat.inference.design import SamplingDesign
from geostat.inference.interval import Interval
from geostat.tables import count, number

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Measure(Generic[Subject]):
    """``best`` is the direction that is better, or the ideal value. The functions also take alpha.

    ``compare`` gives the second subject's value less the first's, on the same rows.
    """

    key: str
    title: str
    best: Literal["low", "high"] | float
    compute: Callable[[Subject, float], Interval]
    compare: Callable[[Subject, Subject, float], Interval] | None = None


def by_key(*measures: Measure[Subject]) -> dict[str, Measure[Subject]]:
    return {measure.key: measure for measure in measures}


def measure_all(
    measures: Mapping[str, Measure[Subject]], subject: Subject, alpha: float
) -> dict[str, Interval]:
    return {key: measure.compute(subject, alpha) for key, measure in measures.items()}


def compare_all(
    measures: Mapping[str, Measure[Subject]], first: Subject, second: Subject, alpha: float
) -> dict[str, Interval]:
    return {key: each.compare(first, second, alpha) for key, each in measures.items() if each.compare}


def measure_frame(intervals: Mapping[Any, Interval], names: Iterable[str] = ()) -> pd.DataFrame:
    """A line for each interval, with ``estimate``, ``low``, ``high`` and ``method``."""
    lines = [(*astuple(interval), interval.method) for interval in intervals.values()]
    table = pd.DataFrame(
        lines, index=pd.Index(list(intervals)), columns=["estimate", "low", "high", "method"]
    )
    return table.rename_axis(names) if (names := list(names)) else table


def numeric_frame(intervals: Mapping[str, Interval]) -> pd.DataFrame:
    """``measure_frame`` with the methods in ``attrs["method"]``, for tables promised to hold only numbers."""
    table = measure_frame(intervals)
    table.attrs["method"] = table.pop("method").to_dict()
    return table


def interval_frame(rows: Mapping[Any, Mapping[str, Interval]]) -> pd.DataFrame:
    """The columns ``name``, ``name_low`` and ``name_high``, and the methods in ``attrs["method"][name]``."""
    lines = [
        {
            name + suffix: value
            for name, interval in intervals.items()
            for suffix, value in zip(("", "_low", "_high"), astuple(interval), strict=True)
        }
        for intervals in rows.values()
    ]
    table, names = pd.DataFrame(lines, index=list(rows)), next(iter(rows.values()), {})
    table.attrs["method"] = {name: {row: line[name].method for row, line in rows.items()} for name in names}
    return table


def interval_in(line: Mapping[str, float], name: str) -> Interval:
    """One interval out of a line of ``interval_frame``."""
    return Interval(line[name], line[f"{name}_low"], line[f"{name}_high"])


def show(interval: Interval, digits: int = 3) -> str:
    estimate, low, high = (f"{v:z.{digits}f}" if abs(v) < 1e6 else number(v) for v in astuple(interval))
    return estimate if np.isnan(interval.low) else f"{estimate} [{low}, {high}]"


def describe_methods(intervals: Iterable[tuple[str, str]]) -> str:
    """From pairs of a title and a method, each method with what it was used for."""
    uses: dict[str, dict[str, None]] = {}
    for title, method in intervals:
        if method not in ("", "none"):
            uses.setdefault(method, {})[title] = None
    return "Methods: " + "; ".join(f"{method} ({', '.join(titles)})" for method, titles in uses.items()) + "."


def describe_rows(design: SamplingDesign, noun: str = "rows", groups: str = "groups") -> str:
    text = f"{count(design.nobs)} {noun}" + (
        "" if design.n_groups is None else f" in {design.n_groups:,} {groups}"
    )
    return text + f", weighted (effective size {design.effective_size:,.0f})" * design.is_weighted
