"""When each case was predicted, and the periods that a log is reported by."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from geostat._types import Data
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_count
from geostat.inputs.probabilities import RowNamer

Period: TypeAlias = Literal["day", "week", "month", "quarter", "year"] | int
_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 5000


def read_times(values: Data, name_row: RowNamer, time_format: str | None = None) -> Data:
    """Numbers as they are, and anything else as times in UTC. Only a format says which part is the day."""
    if values.dtype.kind in "iuf" and time_format is None:
        return values
    times = pd.to_datetime(values, format=time_format or "ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        row = int(times.isna().argmax())
        raise InputError(
            f"{name_row(row)} has the time {str(values[row])!r}, which is not like "
            f"{time_format or '2026-01-31 14:05'}. Correct it, or say how times are written: with a "
            "--time-format such as '%d/%m/%Y' or '%m/%d/%Y %H:%M:%S', or pandas.to_datetime."
        )
    return times.tz_localize(None).to_numpy()


def _calendar_period(times: Data) -> Period:
    days = (times[-1] - times[0]) / np.timedelta64(1, "D")
    if days > 92:
        return "month"
    return "week" if days > 14 else "day"


def split_periods(times: Data, n: int, period: Period | None, horizon: int) -> dict[str, slice]:
    """Each period's name and cases. One with no case is kept, since a gap in a log is worth seeing."""
    has_dates = times is not None and times.dtype.kind == "M"
    if period is None:
        period = _calendar_period(times) if has_dates else max(horizon // 20, 500)
    if not isinstance(period, str):
        check_count("period", period)
        _check_number(-(-n // period), f"The log has {n:,} cases")
        return {
            f"{at:,} to {min(at + period, n) - 1:,}": slice(at, at + period) for at in range(0, n, period)
        }
    check_choice("period", period, _FREQUENCIES)
    if not has_dates:
        raise InputError(f"period={period!r} needs dates as times. Give those, or a number of cases.")
    periods = pd.DatetimeIndex(times).to_period(_FREQUENCIES[period])
    _check_number(
        periods[-1].ordinal - periods[0].ordinal + 1, f"The log runs from {periods[0]} to {periods[-1]}"
    )
    span = pd.period_range(periods[0], periods[-1])
    ends = np.searchsorted(periods.asi8, span.asi8, side="right").tolist()
    return dict(zip(map(str, span), map(slice, [0, *ends], ends), strict=False))


def _check_number(periods: int, cause: str) -> None:
    if periods > _MOST_PERIODS:
        raise InputError(
            f"{cause}, which makes {periods:,} periods; the limit is {_MOST_PERIODS:,}. Choose a longer "
            "period."
        )
