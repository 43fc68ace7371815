"""A table of measures, worded and rounded for a manuscript."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from geostat.exceptions import InputError
from geostat.inference.interval import Interval
from geostat.inputs.options import check_count
from geostat.metrics.measures import MEASURES, describe_methods, show
from geostat.tables import Summary, Table, count, number

# A key's title in the last list that has it, without what only tells two lists apart.
_TITLES = {
    key: measure.title.removesuffix(" (one class)")
    for measures in MEASURES.values()
    for key, measure in measures.items()
}
_COUNTS = ("cases", "events", "count", "errors", "n_sites")


def format_table(frame: pd.DataFrame, title: str = "", *, digits: int = 3) -> Summary:
    r"""Any table of measures with its titles in words, and each estimate beside its interval.

    Parameters
    ----------
    frame
        A table with the columns ``estimate``, ``low`` and ``high``, as from ``risk_measures``; or with
        ``x``, ``x_low`` and ``x_high`` for each measure, as from ``class_calibration``.
    title
        Its heading. By default, it names the event, if the table records one.
    digits
        The decimals of each figure.

    Returns
    -------
    Summary
        With ``as_latex()``, ``to_docx(path)`` and ``as_html()``. A note names the intervals' methods.

    Examples
    --------
    >>> import geostat as gs
    >>> table = format_table(gs.metrics.evaluate([1] * 8 + [0] * 2, [0.8] * 10), digits=2)
    >>> r"{Accuracy} & {0.80 [0.44, 0.97]} \\" in table.as_latex()
    True
    """
    check_count("digits", digits, least=0, most=12)
    if not isinstance(frame, pd.DataFrame) or frame.empty or not frame.columns.is_unique:
        raise InputError(
            "Pass a data frame of measures, such as risk_measures returns. A result that has summary() is "
            "formatted by that."
        )
    ends = _interval_columns(frame)
    hidden = {"method", *(end for pair in ends.values() for end in pair)}
    shown = [name for name in frame.columns if name not in hidden]
    # A level that has no name may hold measures, but a class named "recall" keeps its name.
    is_measure = [name in ("measure", None) for name in frame.index.names]
    rows, methods = [], []
    for key, line in zip(frame.index, frame.to_dict("records"), strict=True):
        keys = key if isinstance(frame.index, pd.MultiIndex) else (key,)
        names = [_title(each) if flag else str(each) for each, flag in zip(keys, is_measure, strict=True)]
        cells = []
        for name in shown:
            measure = keys[-1] if name == "estimate" else name
            cells.append(_cell(line[name], [line[end] for end in ends.get(name, ())], measure, digits))
            if name in ends:
                methods.append((_title(measure).split(" (")[0], _method(frame, key, line, name)))
        rows.append(names + cells)
    header = [_title(name or "") for name in frame.index.names]
    header += ["Estimate [interval]" if name == "estimate" else _title(name) for name in shown]
    note = describe_methods(methods) if any(method for _, method in methods) else ""
    if not title and "event" in frame.attrs:
        title = f"The risk of {frame.attrs['event']}"
    return Summary(title, [Table("", header, rows, note, text_columns=frame.index.nlevels)])


def _interval_columns(frame: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """The columns that hold the ends of each column's interval."""
    ends = {name: (f"{name}_low", f"{name}_high") for name in frame.columns}
    ends["estimate" if "estimate" in frame else "observed"] = ("low", "high")
    return {name: pair for name, pair in ends.items() if {name, *pair} <= set(frame.columns)}


def _title(key: object) -> str:
    text = str(key).replace("_", " ")
    return _TITLES.get(str(key), text[:1].upper() + text[1:])


def _cell(value: object, ends: list[float], measure: object, digits: int) -> str:
    if not isinstance(value, Real) or isinstance(value, bool):
        return str(value)
    estimate = float(value)
    if np.isfinite(estimate) and (measure in _COUNTS or isinstance(value, int)):
        return count(estimate)
    if ends and not np.isnan(estimate):
        return show(Interval(estimate, ends[0], ends[1]), digits)
    return number(estimate, digits)


def _method(frame: pd.DataFrame, key: object, line: Mapping[object, object], column: str) -> str:
    """A table that must stay numeric keeps its methods in ``attrs``, by row or by column and row."""
    if "method" in line:
        return str(line["method"])
    recorded = frame.attrs.get("method", {})
    if column != "estimate":
        recorded = recorded.get(column, {})
    return str(recorded.get(key, ""))
