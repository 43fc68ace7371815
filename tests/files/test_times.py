"""A log is put in the order of its times, or refused."""

import numpy as np
import pandas as pd
import pytest

from geostat.exceptions import InputError
from geostat.files.columns import Roles
from geostat.files.opening import open_table
from geostat.files.samples import read_log
from geostat.inputs.columns import Schema

DAYS = pd.date_range("2025-10-25", periods=12).repeat(2)


@pytest.fixture
def times(tmp_path):
    def read(cells, time_format=None):
        (tmp_path / "log.csv").write_text("when,p\n" + "".join(f"{cell},0.5\n" for cell in cells))
        roles = Roles(time="when", time_format=time_format)
        return read_log(open_table(tmp_path / "log.csv"), roles, Schema((0, 1), ("p",))).times

    return read


@pytest.mark.parametrize(
    ("cells", "time_format"),
    [
        (DAYS.strftime("%Y-%m-%d 00:00:00 UTC"), None),
        (DAYS.strftime("%Y-%m-%dT02:00:00+02:00"), None),
        (DAYS.strftime("%Y-%m-%d"), "%F"),
        (DAYS.strftime("%m/%d/%y %H:%M:%S"), "%D %T"),
        (DAYS.strftime("%d%m%Y"), "%d%m%Y"),
        (DAYS.strftime("%d%m%Y").astype(int), "%d%m%Y"),
    ],
)
def test_times_as_tools_write_them_are_read(times, cells, time_format):
    np.testing.assert_array_equal(times(cells, time_format), DAYS.to_numpy())


@pytest.mark.parametrize(
    "numbers", [range(24), range(101_100, 101_124), range(10_112_020, 10_112_120), DAYS.strftime("%Y%m%d")]
)
def test_numbers_that_are_in_order_stay_numbers(times, numbers):
    assert times(numbers).tolist() == list(map(int, numbers))


def with_line_7(cells, text):
    return [*cells[:5], text, *cells[6:]]


@pytest.mark.parametrize(
    ("cells", "time_format", "message"),
    [
        (DAYS.strftime("%d%m%Y"), None, "line 2 .* out of order as a number. Pass --time-format '%d%m%Y'"),
        (DAYS.strftime("%m%d%y").astype(int), None, "--time-format '%m%d%y'"),
        (DAYS.strftime("%d/%m/%Y"), "%d/%M/%Y", "%M is the minute.* The month is %m"),
        (DAYS.strftime("%d/%m/%Y %I:%M"), "%d/%m/%Y %I:%M", "no AM or PM"),
        (DAYS.strftime("%d/%m/%Y %H:%m"), "%d/%m/%Y %H:%m", "unknown or a repeated part"),
        (DAYS.strftime("%d/%m/%Y"), "%Q", "unknown or a repeated part"),
        (DAYS.strftime("%d/%m/%Y"), None, "line 2 has the time '25/10/2025'.*--time-format"),
        (with_line_7(range(24), ""), None, "line 7 has the time '', which is no time"),
        (with_line_7(range(24), "x"), None, "line 7 has the time 'x', which is not a number"),
        (with_line_7(DAYS.strftime("%Y-%m-%d"), ""), None, "line 7 has the time ''"),
        (with_line_7(DAYS.strftime("%Y-%m-%d"), "9999-12-31"), None, "line 7 has the time '9999-12-31'"),
        (with_line_7(DAYS.strftime("%Y-%m-%d"), "1970-01-01"), None, "line 7 .* over 50 years from the rest"),
    ],
)
def test_times_that_would_put_the_log_out_of_order_name_their_cause(times, cells, time_format, message):
    with pytest.raises(InputError, match=message):
        times(cells, time_format)
