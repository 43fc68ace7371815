"""How many rows a command can hold, from the memory that it takes for each and the memory that there is."""

import sys
from dataclasses import dataclass

from geostat.exceptions import InputError
from geostat.files.engine import connect

# Unpacked. A workbook takes about 3 times as much in memory, and a minute for each 50 MB.
MAX_WORKBOOK_BYTES = 250_000_000
MAX_ARRAY_BYTES = 1_000_000_000
_REMEDY = "Pass a sample of the rows, or fit from Python with gs.integrations.dask."
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}


@dataclass(frozen=True)
class Footprint:
    """A command's peak memory in bytes: ``fixed + rows * (per_row + per_number * columns of numbers)``.

    validation/file_speed.py measures it.
    """

    fixed: int
    per_row: int
    per_number: int

    def most_rows(self, numbers: int) -> int:
        room = max(memory_available() - self.fixed, self.fixed // 10)
        return room // (self.per_row + self.per_number * max(numbers, 2))

    def refusal(self, name: str, rows: str, numbers: int) -> InputError:
        return InputError(
            f"{name} has {rows} rows, and the limit is {self.most_rows(numbers):,}: no more fit in the "
            f"{memory_available() / 1e9:.1f} GB of memory that this process may use. {_REMEDY}"
        )


FITTING = Footprint(fixed=600_000_000, per_row=40, per_number=40)
STUDYING = Footprint(fixed=700_000_000, per_row=200, per_number=100)


def memory_available() -> int:
    """The least of the machine's memory, a container's share of it, and this process's own limits."""
    with connect() as connection:
        size, unit = connection.sql("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
    # DuckDB allows itself 80% of what the machine or the container has.
    caps = [int(float(size) * _UNITS.get(unit, 1) / 0.8)]
    if sys.platform != "win32":
        import resource

        caps += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(cap for cap in caps if cap > 0)


def check_bytes(name: str, size: int, limit: int) -> None:
    limit = min(limit, memory_available() // 5)
    if size > limit:
        raise InputError(
            f"{name} holds {size:,} bytes when unpacked, and the limit is {limit:,}. Save it as .csv or "
            ".parquet, which are read in blocks."
        )
