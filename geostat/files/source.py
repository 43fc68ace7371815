"""A source gives a table a block of rows at a time. DuckDB reads every format that is not held in memory."""

import glob
import hashlib
import json
import os
import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
import pandas as pd

from geostat._types import IntArray
from geostat.exceptions import InputError
from geostat.files.cells import Notation
from geostat.inputs.options import check_choice, check_count

_BLOCK_CELLS, _BLOCK_BYTES = 800_000, 32_000_000
_MOST_BUFFER_BYTES = 2_000_000_000
VECTOR_ROWS = 2048  # DuckDB hands over rows in multiples of this.


@dataclass(frozen=True)
class Layout:
    """How a file was saved, where its name and content do not say. None leaves the matter to the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int = 0
    skip_footer: int = 0

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("--decimal", self.decimal, (".", ","))
        check_count("--skip-rows", self.skip_rows, least=0)
        check_count("--skip-footer", self.skip_footer, least=0)
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one character, or the word tab, not {self.delimiter!r}.")

    def allow(self, ending: str, *allowed: str) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            is_idle = value == option.default or (option.name, value) == ("decimal", ".")
            if option.name not in allowed and not is_idle:
                flag = "--" + option.name.replace("_", "-")
                raise InputError(f"{flag} does not apply to a {ending} file. Leave it out.")


class Scratch:
    """A temporary file, which goes when this object does."""

    def __init__(self, name: str) -> None:
        folder = tempfile.mkdtemp(prefix="geostat-")
        self.path = Path(folder) / name
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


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


@dataclass(frozen=True)
class Request:
    """Columns by their places. ``expressions`` are SQL on c0, c1, ..., the text of every column.

    ``usual`` may list, for a column of ``texts``, the values that nearly all its rows have.
    """

    texts: Sequence[int] = ()
    numbers: Sequence[int] = ()
    notation: Notation = field(default_factory=Notation)
    expressions: Sequence[str] = ()
    usual: Mapping[int, Sequence[str]] = field(default_factory=dict)
    most_rows: int | None = None


@dataclass(frozen=True)
class Numbers:
    """Both by row. ``values`` is NaN where no number was read, and ``unread`` has those cells' texts."""

    values: pd.Series
    unread: pd.Series

    def take(self, rows: IntArray | None) -> "Numbers":
        """None stands for all rows."""
        if rows is None:
            return self
        return Numbers(self.values.iloc[rows], self.unread[self.unread.index.isin(rows)])


@dataclass(frozen=True)
class Block:
    """The answer to a request, for some rows."""

    rows: pd.RangeIndex
    texts: Mapping[int, pd.Series]
    numbers: Mapping[int, Numbers]
    expressions: Sequence[pd.Series]


class Source(ABC):
    """``header_hint`` says how to mend a header that seems misread.

    ``matrices`` names the columns that each matrix of an npz file became, by class.
    """

    origin: Origin
    header: list[str]
    expected_rows: int  # About how many rows there are, as far as is known without reading them.
    row_bytes = 1.0
    unit = "row"
    is_typed = True
    header_hint = ""
    decimal: str | None = None
    matrices: Mapping[str, Mapping[str, str]] = {}

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]: ...

    @abstractmethod
    def types(self, notation: Notation, numbers: Collection[int]) -> list[str]:
        """The SQL type of each column. Those at the places ``numbers`` are known to hold quantities."""

    def stored_as(self, place: int) -> Literal["text", "category"] | None:
        """What the file itself says of a column, by which 1 and 2 in it are not numbers."""
        return None

    def line(self, row: int) -> int:
        """What a person would call the row at this position."""
        return row + 1

    def sha256(self) -> str:
        """Of a file; or of a folder's files, one after another."""
        digest = hashlib.sha256()
        for file in self.origin.files:
            with file.open("rb") as stream:
                while block := stream.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()

    def always(self, conditions: Sequence[str]) -> list[bool]:
        """For each condition in SQL, whether no row makes it false."""
        found = np.ones(len(conditions), dtype=bool)
        for block in self.blocks(Request(expressions=[f"({each}) IS NOT false" for each in conditions])):
            found &= [column.all() for column in block.expressions]
        return list(map(bool, found))

    def block_rows(self, request: Request) -> int:
        width = len(self.header) if request.expressions else len(request.texts) + len(request.numbers)
        rows = min(_BLOCK_CELLS / max(width, 4), _BLOCK_BYTES / self.row_bytes)
        return VECTOR_ROWS * max(int(rows / VECTOR_ROWS), 1)


class QuerySource(Source):
    """A file that DuckDB reads. ``buffer_bytes`` caps a reader that would keep all that it has read."""

    buffer_bytes: int | None = None

    @abstractmethod
    def query(self, request: Request) -> str:
        """Gives the text of each column as c0, c1, ..., and ``irregular``, for a row that needs a look."""

    def number(self, place: int, notation: Notation) -> str:
        return notation.sql(f"c{place}")

    def check_rows(self) -> None:
        """Raise an error that names the line, if some row is malformed."""

    def blocks(self, request: Request) -> Iterator[Block]:
        start = 0
        while True:
            try:
                with self.reading() as connection:
                    result = connection.execute(self._selection(request, start))
                    while len(frame := result.fetch_df_chunk(self.block_rows(request) // VECTOR_ROWS)):
                        if request.most_rows is None and frame["irregular"].any():
                            self.check_rows()
                        frame.index = pd.RangeIndex(start, start + len(frame))
                        yield _as_block(frame, request)
                        start += len(frame)
                return
            except MemoryError:
                # A run of long rows needs a larger buffer than the first rows promised.
                if self.buffer_bytes is None or self.buffer_bytes > _MOST_BUFFER_BYTES:
                    raise
                self.buffer_bytes *= 3

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection whose errors name the file, and which notices if the file changes between passes."""
        name, before = self.origin.name, self._first_state
        try:
            with connect(self.buffer_bytes) as connection:
                yield connection
        except duckdb.OutOfMemoryException:
            raise MemoryError from None
        except duckdb.Error as error:
            self.check_rows()
            raise InputError(f"{name} cannot be read ({cause_of(error)}). Save it again.") from None
        if self.origin.state != before:
            raise InputError(f"{name} changed while it was being read. Let it be finished, or pass a copy.")

    @cached_property
    def _first_state(self) -> list[tuple[int, int]]:
        return self.origin.state

    def _selection(self, request: Request, start: int) -> str:
        """Python's strings are slow to make, so a number or a usual value travels as a number.

        The rare row with any other cell brings its texts as one list, ``unread``.
        """
        items = {f"text{place}": f"c{place}" for place in request.texts}
        for place, usual in request.usual.items():
            cases = " ".join(f"WHEN {literal(text)} THEN {code}" for code, text in enumerate(usual))
            items[f"text{place}"] = f"CASE c{place} {cases} ELSE -1 END"
        items |= {f"number{place}": self.number(place, request.notation) for place in request.numbers}
        items |= {f"expression{place}": sql for place, sql in enumerate(request.expressions)}
        wanted = ["irregular", *items]
        if request.usual or request.numbers:
            gaps = [f"text{place} = -1" for place in request.usual]
            gaps += [f"number{place} IS NULL" for place in request.numbers]
            cells = ", ".join(f"coalesce(c{place}, '')" for place in [*request.usual, *request.numbers])
            wanted.append(f"CASE WHEN {' OR '.join(gaps)} THEN to_json([{cells}])::VARCHAR END AS unread")
        values = ", ".join(f"{sql} AS {name}" for name, sql in items.items())
        selection = f"SELECT {', '.join(wanted)} FROM (SELECT *, {values} FROM ({self.query(request)}))"
        if request.most_rows is not None:
            selection += f" LIMIT {request.most_rows - start}"
        return f"{selection} OFFSET {start}" if start else selection


def _as_block(frame: pd.DataFrame, request: Request) -> Block:
    lists = frame["unread"].dropna() if "unread" in frame else pd.Series(dtype=object)
    shape = len(lists), len(request.usual) + len(request.numbers)
    cells = np.array(json.loads(f"[{','.join(lists.tolist())}]"), dtype=object).reshape(shape)
    rare_rows, rare_cells = lists.index.to_numpy(dtype=np.intp) - frame.index.start, iter(cells.T)
    texts = {place: frame[f"text{place}"] for place in request.texts}
    for place, usual in request.usual.items():
        own, names = pd.factorize(np.array([*usual, *next(rare_cells)], dtype=object))
        codes = texts[place].to_numpy(copy=True)
        codes[rare_rows] = own[len(usual) :]
        texts[place] = pd.Series(pd.Categorical.from_codes(codes, pd.Index(names, dtype=object)), frame.index)
    numbers = {}
    for place in request.numbers:
        values = frame[f"number{place}"].to_numpy(dtype=np.float64, na_value=np.nan)
        unread = pd.Series(next(rare_cells), lists.index, object)[np.isnan(values[rare_rows])]
        numbers[place] = Numbers(pd.Series(values, frame.index, copy=False), unread)
    expressions = [frame[f"expression{place}"] for place in range(len(request.expressions))]
    return Block(frame.index, texts, numbers, expressions)


@contextmanager
def connect(most_bytes: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """DuckDB, set up to stream in little memory, and never to download anything."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        # Each thread has its own buffers, and more than two gain nothing on one block at a time.
        "threads": min(os.cpu_count() or 1, 2),
        # By default it would spill into the working folder.
        "temp_directory": "",
        "enable_external_file_cache": False,
    }
    if most_bytes is not None:
        settings["memory_limit"] = f"{most_bytes}B"
    if int(duckdb.__version__.partition(".")[0]) >= 2:
        # These wait on networks. Each reserves 70 MB of addresses, which a cap on memory counts.
        settings["async_threads"] = 1
    with duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield connection


def evaluate(
    connection: duckdb.DuckDBPyConnection, texts: Mapping[int, pd.Series], expressions: Sequence[str]
) -> duckdb.DuckDBPyRelation:
    """SQL on c0, c1, ..., for columns of text that are in memory."""
    connection.register("cells", pd.DataFrame({f"c{k}": cells for k, cells in texts.items()}, dtype=object))
    cells = ", ".join(f"c{place}::VARCHAR AS c{place}" for place in texts)
    values = ", ".join(f"{sql} AS v{place}" for place, sql in enumerate(expressions))
    return connection.sql(f"SELECT {values} FROM (SELECT {cells} FROM cells)")


def literal(text: str) -> str:
    """Text as an SQL constant."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def file_literal(path: Path) -> str:
    """A path as an SQL constant that names just that file, whatever brackets or stars it holds."""
    return literal(glob.escape(str(path.absolute())))


def cause_of(error: Exception) -> str:
    line = str(error).partition("\n")[0]
    return line.partition("Error: ")[2] or line
