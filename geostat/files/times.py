"""A column of times or of case numbers, read so that its order is the order in which the cases came."""

import re

import numpy as np
import pandas as pd

from geostat._types import Data
from geostat.exceptions import InputError
from geostat.files.cells import is_missing
from geostat.files.table import CaseTable

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d"}
# A part of a format, what must stand beside it, and what is wrong if nothing does.
_COMPANIONS = [
    ("M", "HI", "%M is the minute, but there is no hour. The month is %m"),
    ("d", "mbB", "there is a day, but no month, %m"),
    ("I", "p", "%I is an hour up to 12, but there is no AM or PM, %p. An hour up to 23 is %H"),
]
# Dates that look like numbers, but whose order as numbers is not their order in time.
_DIGIT_FORMATS = ["%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y"]
_DIGIT_FORMATS += [f"{date}{time}" for date in _DIGIT_FORMATS[:2] for time in ("%H%M", "%H%M%S")]
_LONGEST_GAP = pd.Timedelta(days=50 * 365)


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
        times = _parse(distinct, time_format)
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
        if formats := _digit_formats(distinct, has_ties=len(distinct) < len(texts)):
            raise error(
                np.ones(len(distinct), dtype=bool),
                "looks like a date that starts with its day or month, and so is out of order as a number. "
                f"Pass --time-format {' or '.join(map(repr, formats))}.",
            )
    elif (is_stray := _far_from_the_rest(times, np.bincount(codes))).any():
        raise error(
            is_stray, "is over 50 years from the rest. If it stands for no time, correct or remove the row."
        )
    return times.to_numpy()[codes]


def read_start(text: str, times: Data) -> Data:
    """The value of ``--since``, in the kind of these times."""
    start = pd.Index([text], dtype=object)
    found = _parse(start, None) if times.dtype.kind == "M" else pd.to_numeric(start, errors="coerce")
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
        _parse(pd.Index(["1"], dtype=object), time_format)
    except (ValueError, re.error):
        raise InputError(
            f"--time-format {given!r} has an unknown or a repeated part. Use %Y, %m and %d for the year, "
            "month and day, and %H, %M and %S for the hour, minute and second."
        ) from None
    return time_format


def _parse(texts: pd.Index, time_format: str | None) -> pd.DatetimeIndex:
    if time_format is None:
        # As BigQuery exports them.
        texts = texts.str.removesuffix(" UTC")
    elif re.fullmatch("(%[dmYyHMS])+", time_format):
        # A spreadsheet drops the zero of 01112025, and 1112025 could then be read as 11 January.
        texts = texts.str.zfill(_width(time_format))
    return pd.to_datetime(texts, format=time_format or "ISO8601", utc=True, errors="coerce").tz_localize(None)


def _width(digit_format: str) -> int:
    return len(digit_format) + 2 * digit_format.count("%Y")


def _digit_formats(texts: pd.Index, has_ties: bool) -> list[str]:
    """The formats under which every one of these numbers is a recent date."""
    formats = []
    for each in _DIGIT_FORMATS:
        # A run of case numbers can pass for dates of six digits, but has no ties.
        if len(texts[0]) in (_width(each) - 1, _width(each)) and (has_ties or "%Y" in each):
            parts = (_parse(part, each).year for part in (texts[:200], texts))
            if all(((years >= 1960) & (years <= 2070)).all() for years in parts):
                formats.append(each)
    return formats


def _far_from_the_rest(times: pd.DatetimeIndex, counts: Data) -> Data:
    """Databases write 9999-12-31, 1900-01-01 or 1970-01-01 for no date."""
    seconds = times.as_unit("s").asi8
    order = np.argsort(seconds)
    era = np.empty(len(times), dtype=np.intp)
    era[order] = np.cumsum(np.diff(seconds[order], prepend=seconds.min()) > _LONGEST_GAP.total_seconds())
    return era != np.bincount(era, counts).argmax()
