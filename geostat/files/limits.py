"""How many rows a command can hold, from the memory that it takes for each and the memory that there is."""

import sys
from dataclasses import dataclass
from functools import cache

from geostat.exceptions import InputError
from geostat.files.source import connect

# Unpacked. These two are read whole.
MAX_WORKBOOK_BYTES = 250_000_000
MAX_ARRAY_BYTES = 1_000_000_000
# Libraries and threads reserve this many addresses that they never use, and ``ulimit -v`` counts them.
_RESERVED_ADDRESSES = 650_000_000
_REMEDY = "Pass a sample of the rows, or fit from Python with gs.integrations.dask."
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}


@dataclass(frozen=True)
class Footprint:
    """A command's peak memory in bytes: ``fixed + rows * (per_row + per_number * columns of numbers)``.

    A column of text beside the labels counts as two of numbers. validation/memory_limits.py tries it.
    """

    fixed: int
    per_row: int
    per_number: int
    least: int = 0  # With less, not even its libraries load.

    def most_rows(self, numbers: int) -> int:
        available = memory_available()
        if available < self.least:
            raise InputError(
                f"This needs {self.least // 10**6} MB of memory, and the process may use "
                f"{available // 10**6}. Raise its limit; under ulimit -v, libraries take another "
                f"{_RESERVED_ADDRESSES // 10**6} MB."
            )
        room = max(available - self.fixed, self.fixed // 10)
        return room // (self.per_row + self.per_number * max(numbers, 2))

    def refusal(self, name: str, rows: str, numbers: int) -> InputError:
        return InputError(
            f"{name} has {rows} rows, and the limit is {self.most_rows(numbers):,}: no more fit in the "
            f"memory that this process may use. {_REMEDY}"
        )


FITTING = Footprint(fixed=300_000_000, per_row=30, per_number=35)
STUDYING = Footprint(fixed=550_000_000, per_row=400, per_number=80, least=450_000_000)
MONITORING = Footprint(fixed=550_000_000, per_row=300, per_number=60, least=450_000_000)


def memory_available() -> int:
    """The least of the machine's memory, a container's share of it, and this process's own limits."""
    caps = [_machine_memory()]
    if sys.platform != "win32":
        import resource

        addresses, data = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        caps += [data, max(addresses - _RESERVED_ADDRESSES, addresses // 4)]
    return min(cap for cap in caps if cap > 0)


@cache
def _machine_memory() -> int:
    """DuckDB allows itself 80% of what the machine or the container has."""
    with connect() as connection:
        size, unit = connection.sql("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
    return int(float(size) * _UNITS.get(unit, 1) / 0.8)
