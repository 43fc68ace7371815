"""A column of times or of case numbers, read so that its order is the order in which the cases came."""

import re

import numpy as np
import pandas as pd

from geostat._types import Data
from geostat.exceptions import InputError
from geostat.files.cells import is_missing
from geostat.files.table import CaseTable
from geostat.inputs.times import digit_formats, far_from_the_rest, parse_times

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d"}
# A part of a format, what must stand beside it, and what is wrong if nothing does.
_COMPANIONS = [
    ("M", "HI", "%M is the minute, but there is no hour. The month is %m"),
    ("d", "mbB", "there is a day, but no month, %m"),
    ("I", "p", "%I is an hour up to 12, but there is no AM or PM, %p. An hour up to 23 is %H"),
]


def column_times(table: CaseTable, texts: pd.Series, time_format: str | None) -> Data:
    """Plain numbers as they are, and anything else as times in UTC. Each distinct text is read once."""
    codes, found = pd.factorize(texts)
    distinct = pd.Index(np.asarray(found, dtype=object), dtype=object)

    def error(is_bad: Data, problem: str) -> InputError:
        first = int(np.argmax(np.asarray(is_bad)[codes]))
        place, text = table.place(int(texts.index[first])), texts.iloc[first]
        return InputError(f"{place} has the time {text!r}, which {problem}")

    if time_format is None:
        times = pd.to_numeric(distinct, errors="coerce")
        is_numbered = bool(times.notna()[codes].mean() > 0.5)
    else:
        time_format, is_numbered = _checked_format(time_format), False
    if not is_numbered:
        times = parse_times(distinct, time_format)
    if times.hasnans:
        if is_missing(distinct[np.argmax(times.isna())]):
            raise error(times.isna(), "is no time. Give every case its time, or remove the row.")
        if is_numbered:
            raise error(times.isna(), "is not a number, as the others are. Correct it.")
        raise error(
            times.isna(),
            f"is not like {time_format or '2026-01-31 14:05'}. Correct it, or say how times are written: "
            "with a --time-format such as '%d/%m/%Y' or '%m/%d/%Y %H:%M:%S'.",
        )
    if is_numbered:
        if formats := digit_formats(distinct, has_ties=len(distinct) < len(texts)):
            raise error(
                np.ones(len(distinct), dtype=bool),
                "looks like a date that starts with its day or month, and so is out of order as a number. "
                f"Pass --time-format {' or '.join(map(repr, formats))}.",
            )
    elif (is_stray := far_from_the_rest(times, np.bincount(codes))).any():
        raise error(
            is_stray, "is over 50 years from the rest. If it stands for no time, correct or remove the row."
        )
    return times.to_numpy()[codes]


def read_start(text: str, times: Data) -> Data:
    """The value of ``--since``, in the kind of these times."""
    start = pd.Index([text], dtype=object)
    found = parse_times(start, None) if times.dtype.kind == "M" else pd.to_numeric(start, errors="coerce")
    if found.hasnans:
        raise InputError(f"--since must be like 2026-01-31, or a number if the times are, not {text!r}.")
    return found.to_numpy()[0]


def _checked_format(given: str) -> str:
    time_format = re.sub("%.", lambda part: _SHORTHANDS.get(part[0], part[0]), given)
    parts = set(re.findall("%(.)", time_format))
    for part, companions, problem in _COMPANIONS:
        if part in parts and not parts & set(companions):
            raise InputError(f"In --time-format {given!r}, {problem}.")
    try:
        parse_times(pd.Index(["1"], dtype=object), time_format)
    except (ValueError, re.error):
        raise InputError(
            f"--time-format {given!r} has an unknown or a repeated part. Use %Y, %m and %d for the year, "
            "month and day, and %H, %M and %S for the hour, minute and second."
        ) from None
    return time_format
