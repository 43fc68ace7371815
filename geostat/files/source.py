"""A table that is read a block of rows at a time."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from geostat._types import FloatArray
from geostat.exceptions import InputError
from geostat.files.cells import Notation
from geostat.files.engine import Scratch, connect, first_line, literal

# As SQL: what stands for no value in a column of text that is otherwise numbers or dates.
NO_VALUE = "('', 'NA', 'NaN', 'nan')"
_BLOCK_CELLS = 800_000
_VECTOR_ROWS = 2048  # DuckDB hands over rows in multiples of this.


@dataclass(frozen=True)
class Origin:
    """What the user named, and the files behind it. ``copy`` keeps standard input."""

    name: str
    path: Path | None = None
    files: Sequence[Path] = ()
    copy: Scratch | None = None

    @property
    def state(self) -> list[tuple[int, int]]:
        return [(found.st_size, found.st_mtime_ns) for found in map(Path.stat, self.files)]

    def sha256(self) -> str:
        """Of a file; or of a folder's files, one after another."""
        digest = hashlib.sha256()
        for file in self.files:
            with file.open("rb") as stream:
                while block := stream.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()


@dataclass(frozen=True)
class Request:
    """Columns by their places. ``carried`` holds SQL on c0, c1, ..., the text of every column.

    ``usual`` may list, for a column of ``texts``, the values that nearly all its rows have.
    """

    texts: Sequence[int] = ()
    numbers: Sequence[int] = ()
    notation: Notation = field(default_factory=Notation)
    carried: Sequence[str] = ()
    usual: Mapping[int, Sequence[str]] = field(default_factory=dict)
    most_rows: int | None = None


@dataclass(frozen=True)
class Block:
    """Some rows. Each of ``numbers`` has NaN where the source could not tell, and those cells' texts."""

    rows: range
    texts: Mapping[int, pd.Series]
    numbers: Mapping[int, tuple[FloatArray, pd.Series]]
    carried: Sequence[pd.Series]


class Source(ABC):
    """``header_hint`` says how to mend a header that seems misread.

    ``arrays`` names the columns that each matrix of an npz file became, by class.
    """

    origin: Origin
    header: list[str]
    unit = "row"
    is_typed = True
    header_hint = ""
    decimal: str | None = None
    arrays: Mapping[str, Mapping[str, str]] = {}

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]: ...

    @abstractmethod
    def types(self, notation: Notation) -> list[str]:
        """The SQL type of each column."""

    @abstractmethod
    def expected_rows(self) -> int | None:
        """About how many rows there are, if that is known without reading them."""

    def line(self, row: int) -> int:
        """What a person would call the row at this position."""
        return row + 1

    def sha256(self) -> str:
        return self.origin.sha256()

    def block_rows(self, request: Request) -> int:
        width = len(self.header) if request.carried else len(request.texts) + len(request.numbers)
        return _VECTOR_ROWS * max(_BLOCK_CELLS // max(width, 4) // _VECTOR_ROWS, 1)


class QuerySource(Source):
    """A file that DuckDB reads."""

    @abstractmethod
    def query(self) -> str:
        """Gives the text of each column as c0, c1, ..., and ``irregular``, for a row that needs a look."""

    def number(self, place: int, notation: Notation) -> str:
        return notation.sql(f"c{place}")

    def buffer_bytes(self) -> int | None:
        """A cap on DuckDB's memory, for a reader that would otherwise keep all that it has read."""
        return None

    def check_rows(self) -> None:
        """Raise an error that names the line, if some row is malformed."""

    def blocks(self, request: Request) -> Iterator[Block]:
        start = 0
        with self.reading() as connection:
            result = connection.execute(self._selection(request))
            while len(frame := result.fetch_df_chunk(self.block_rows(request) // _VECTOR_ROWS)):
                if request.most_rows is None and frame["irregular"].any():
                    self.check_rows()
                frame.index = pd.RangeIndex(start, start := start + len(frame))
                yield _block(frame, request)

    def _selection(self, request: Request) -> str:
        items = {f"text{place}": _text(place, request) for place in request.texts}
        items |= {f"number{place}": self.number(place, request.notation) for place in request.numbers}
        items |= {f"carried{place}": sql for place, sql in enumerate(request.carried)}
        wanted = ["irregular", *items]
        if rare := [*request.usual, *request.numbers]:
            # One list for the rare row that needs it costs far less than a column of nulls for each column.
            gaps = [f"text{k} = 0" for k in request.usual] + [f"number{k} IS NULL" for k in request.numbers]
            cells = ", ".join(f"coalesce(c{place}, '')" for place in rare)
            wanted.append(f"CASE WHEN {' OR '.join(gaps)} THEN to_json([{cells}])::VARCHAR END AS unread")
        values = ", ".join(f"{sql} AS {name}" for name, sql in items.items())
        limit = "" if request.most_rows is None else f" LIMIT {request.most_rows}"
        return f"SELECT {', '.join(wanted)} FROM (SELECT *, {values} FROM ({self.query()})){limit}"

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection whose errors name the file, and which notices if the file changes between passes."""
        name, before = self.origin.name, self._first_state
        try:
            with connect(self.buffer_bytes()) as connection:
                yield connection
        except duckdb.OutOfMemoryException:
            raise MemoryError from None
        except duckdb.Error as error:
            self.check_rows()
            raise InputError(f"{name} cannot be read ({first_line(error)}). Save it again.") from None
        if self.origin.state != before:
            raise InputError(f"{name} changed while it was being read. Let it be finished, or pass a copy.")

    @cached_property
    def _first_state(self) -> list[tuple[int, int]]:
        return self.origin.state


def _text(place: int, request: Request) -> str:
    """A usual value travels as its number, from 1, which spares making a Python string for each row."""
    if place not in request.usual:
        return f"c{place}"
    cases = " ".join(f"WHEN {literal(text)} THEN {k}" for k, text in enumerate(request.usual[place], 1))
    return f"CASE c{place} {cases} ELSE 0 END"


def _block(frame: pd.DataFrame, request: Request) -> Block:
    rows = range(frame.index[0], frame.index[-1] + 1)
    unread = frame["unread"].dropna() if "unread" in frame else pd.Series(dtype=object)
    width = len(request.usual) + len(request.numbers)
    cells = np.array(json.loads(f"[{','.join(unread.tolist())}]"), dtype=object).reshape(len(unread), width)
    positions, rare = unread.index.to_numpy(dtype=np.intp) - rows.start, iter(cells.T)
    texts, numbers = {place: frame[f"text{place}"] for place in request.texts}, {}
    for place, usual in request.usual.items():
        own, names = pd.factorize(np.array([*usual, *next(rare)], dtype=object))
        codes = texts[place].to_numpy() - 1
        codes[positions] = own[len(usual) :]
        texts[place] = pd.Series(pd.Categorical.from_codes(codes, pd.Index(names, dtype=object)), frame.index)
    for place in request.numbers:
        values = frame[f"number{place}"].to_numpy(dtype=np.float64, na_value=np.nan)
        numbers[place] = values, pd.Series(next(rare), unread.index, object)[np.isnan(values[positions])]
    return Block(rows, texts, numbers, [frame[f"carried{place}"] for place in range(len(request.carried))])
