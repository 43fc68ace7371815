"""When each case was predicted, read so that the order of the times is the order of the cases."""

import re

import numpy as np
import pandas as pd

from geostat._types import Data
from geostat.exceptions import InputError
from geostat.inputs.scores import RowNamer

# Dates that look like numbers, but whose order as numbers is not their order in time.
_DIGIT_FORMATS = ["%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y"]
_DIGIT_FORMATS += [f"{date}{time}" for date in _DIGIT_FORMATS[:2] for time in ("%H%M", "%H%M%S")]
_LONGEST_GAP = pd.Timedelta(days=50 * 365)


def read_times(values: Data, name_row: RowNamer) -> Data:
    """Numbers as they are, and dates or ISO 8601 text as times in UTC."""
    codes, distinct = pd.factorize(values)
    if values.dtype.kind in "iuf":
        # The first of them are enough to tell.
        texts = pd.Index([f"{each:.15g}" for each in distinct[:50_000]], dtype=object)
        if len(texts) and (formats := digit_formats(texts, has_ties=len(distinct) < len(values))):
            raise InputError(
                f"Times such as {texts[0]} look like dates that start with the day or the month, which are "
                "out of order as numbers. Convert them with pandas.to_datetime, and the format "
                f"{formats[0]!r}."
            )
        return values
    if pd.api.types.infer_dtype(distinct) == "string":
        times = parse_times(pd.Index(distinct, dtype=object), None)
    else:
        times = pd.to_datetime(distinct, format="ISO8601", utc=True, errors="coerce").tz_localize(None)
    is_bad, problem = times.isna(), "is not like 2026-01-31 14:05. Correct it, or use pandas.to_datetime."
    if len(times) and not is_bad.any():
        is_bad = far_from_the_rest(times, np.bincount(codes))
        problem = "is over 50 years from the rest. If it stands for no time, correct or remove the row."
    if is_bad.any():
        row = int(is_bad[codes].argmax())
        raise InputError(f"{name_row(row)} has the time {str(values[row])!r}, which {problem}")
    return times.to_numpy()[codes]


def parse_times(texts: pd.Index, time_format: str | None) -> pd.DatetimeIndex:
    if time_format is None:
        # As BigQuery exports them.
        texts = texts.str.removesuffix(" UTC")
    elif re.fullmatch("(%[dmYyHMS])+", time_format):
        # A spreadsheet drops the zero of 01112025, and 1112025 could then be read as 11 January.
        texts = texts.str.zfill(_width(time_format))
    return pd.to_datetime(texts, format=time_format or "ISO8601", utc=True, errors="coerce").tz_localize(None)


def _width(digit_format: str) -> int:
    return len(digit_format) + 2 * digit_format.count("%Y")


def digit_formats(texts: pd.Index, has_ties: bool) -> list[str]:
    """The formats under which every one of these numbers is a recent date."""
    formats = []
    for each in _DIGIT_FORMATS:
        # A run of case numbers can pass for dates of six digits, but has no ties.
        if len(texts[0]) in (_width(each) - 1, _width(each)) and (has_ties or "%Y" in each):
            parts = (parse_times(part, each).year for part in (texts[:200], texts))
            if all(((years >= 1960) & (years <= 2070)).all() for years in parts):
                formats.append(each)
    return formats


def far_from_the_rest(times: pd.DatetimeIndex, counts: Data) -> Data:
    """Databases write 9999-12-31, 1900-01-01 or 1970-01-01 for no date."""
    seconds = times.as_unit("s").asi8
    order = np.argsort(seconds)
    era = np.empty(len(times), dtype=np.intp)
    era[order] = np.cumsum(np.diff(seconds[order], prepend=seconds.min()) > _LONGEST_GAP.total_seconds())
    return era != np.bincount(era, counts).argmax()
