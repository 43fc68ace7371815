"""Text files: CSV and its kin, and JSON Lines. DuckDB reads the rows, and Python names a malformed line."""

import codecs
import csv
import gzip
import io
import json
import re
import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import IO, Any, Literal

import duckdb

from geostat._process_state import long_csv_fields
from geostat.exceptions import InputError
from geostat.files.cells import NO_VALUE, Notation
from geostat.files.source import (
    VECTOR_ROWS,
    Block,
    Layout,
    Origin,
    QuerySource,
    Request,
    Scratch,
    connect,
    file_literal,
    literal,
)

JSON_ENDINGS = (".jsonl", ".ndjson")
DELIMITERS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
MAX_ROW_BYTES = 4_000_000
# Every option that DuckDB would otherwise guess, and by which it could skip a row.
_DIALECT = (
    "skip = 0, quote = '\"', escape = '\"', comment = '', "
    f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {2 * MAX_ROW_BYTES}"
)
# The line by which a file tells Excel its delimiter.
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)
_SAMPLE_BYTES = 1 << 18

# A row's cells, and the line that it starts on.
Record = tuple[int, list[str]]


class TextSource(QuerySource):
    """A file is read where it lies, unless DuckDB needs a copy: one in UTF-8 that starts at the header.

    A packed one is copied too, since DuckDB would keep in memory all that it had unpacked.
    """

    unit = "line"

    def __init__(self, origin: Origin, is_packed: bool, layout: Layout) -> None:
        self.origin, self.layout, self.decimal = origin, layout, layout.decimal
        self._path, self._is_packed = origin.files[0], is_packed
        try:
            self.encoding = codecs.lookup(layout.encoding or "utf-8").name
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding {layout.encoding} is unknown. Try utf-8, cp1252 or utf-16."
            ) from None
        with self._open(self.encoding) as stream:
            start = stream.read(_SAMPLE_BYTES)
        if "\0" in start:
            raise InputError(
                f"{origin.name} holds null characters. If it is UTF-16, pass --encoding utf-16-le."
            )
        self.has_byte_order_mark = start.startswith("\ufeff")
        self._first_line = next(iter(io.StringIO(start, newline="")), "")
        self.line_end = self._first_line[len(self._first_line.rstrip("\r\n")) :] or "\r\n"
        self.row_bytes = max(len(start.encode()), 1) / max(start.count(self.line_end[-1]), 1)

    def _prepare(self, skip_rows: int, needs_copy: bool = False, newline: str | None = "") -> None:
        if needs_copy or skip_rows or self._is_packed or self.encoding != "utf-8":
            self._copy = Scratch("text")
            with (
                self._open(self.encoding, newline) as stream,
                self._copy.path.open("w", encoding="utf-8", newline="") as out,
            ):
                if self.has_byte_order_mark:
                    stream.read(1)
                for _ in islice(stream, skip_rows):
                    pass
                shutil.copyfileobj(stream, out, 1 << 20)
            self._path, self._is_packed = self._copy.path, False
        self.expected_rows = round(self._path.stat().st_size / self.row_bytes)
        # The first arguments of DuckDB's readers. A folder named like site=a would otherwise set a column.
        self._file = f"{file_literal(self._path)}, compression = 'uncompressed', hive_partitioning = false"

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        try:
            with gzip.open(self._path) if self._is_packed else self._path.open("rb") as stream:
                yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(
                f"{self.origin.name} cannot be unpacked ({error}). Save or copy it again."
            ) from None

    @contextmanager
    def _open(self, encoding: str, newline: str | None = "") -> Iterator[IO[str]]:
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, encoding, newline=newline) as stream:
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.origin.name}, line {self._undecodable_line(encoding)} is not {self.encoding} text. "
                "Pass --encoding: cp1252 for Excel's plain CSV on Western Windows, or utf-16 for its "
                "Unicode text."
            ) from None

    def _undecodable_line(self, encoding: str) -> int:
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, encoding, "replace", newline="") as stream:
                return next((number for number, line in enumerate(stream, 1) if "\ufffd" in line), 1)
        except UnicodeError:
            return 1


class DelimitedSource(TextSource):
    is_typed = False

    def __init__(self, origin: Origin, ending: str, is_packed: bool, layout: Layout) -> None:
        layout.allow(ending, "delimiter", "decimal", "encoding", "skip_rows", "skip_footer")
        super().__init__(origin, is_packed, layout)
        declared = None if layout.skip_rows else _DECLARATION.fullmatch(self._first_line)
        self.ending, self._skipped = ending, 1 if declared else layout.skip_rows
        self._prepare(self._skipped)
        self.delimiter = layout.delimiter or (declared[1] if declared else self._sniffed())
        self._is_checked = False
        with self._records() as records:
            first = list(islice(records, 20 + layout.skip_footer))
        first = first[: max(len(first) - layout.skip_footer, 0)]
        if not first:
            raise InputError(f"{origin.name} is empty. Pass a file with a header and a row for each case.")
        self.header, self.header_hint = first[0][1], header_hint(first, self.delimiter)
        self.buffer_bytes = 64_000_000 + 500_000 * len(self.header) + round(8_000 * self.row_bytes)
        if any(self._is_ragged(cells) for _, cells in first):
            self.check_rows()

    def query(self, request: Request) -> str:
        width = len(self.header)
        names = [f"c{place}" for place in range(width + 1)]
        # Strict mode refuses mixed line ends and spare delimiters, so ``check_rows`` takes its place.
        # No cell is the null string, so only a short row has nulls. Only a long one fills the last column.
        rows = (
            f"read_csv({self._file}, {_DIALECT}, auto_detect = false, header = false, strict_mode = "
            f"false, delim = {literal(self.delimiter)}, null_padding = true, parallel = false, "
            f"nullstr = {literal(chr(0x10FFFF))}, columns = {dict.fromkeys(names, 'VARCHAR')})"
        )
        is_filled = (
            "CASE WHEN ascii(c0) BETWEEN 33 AND 126 THEN true "
            rf"ELSE regexp_matches(concat({', '.join(names)}), '[^\s\pZ\x0b\x1c-\x1f\x85]') END"
        )
        return (
            f"SELECT * EXCLUDE (c{width}), c{width - 1} IS NULL OR c{width} IS NOT NULL AS irregular "
            f"FROM {rows} WHERE {is_filled} {self._footer_limit} OFFSET 1"
        )

    def blocks(self, request: Request) -> Iterator[Block]:
        # DuckDB reads past a stray quotation mark, and can so lose whole rows without a word.
        if request.most_rows is None and self.has_quotes:
            self.check_rows()
        return super().blocks(request)

    def check_rows(self) -> None:
        if self._is_checked:
            return
        with self._records() as records:
            for place, (line, cells) in enumerate(records):
                if len(cells) != len(self.header) and self._is_ragged(cells):
                    rest = 1 + sum(1 for _ in islice(records, self.layout.skip_footer + 3))
                    if rest > self.layout.skip_footer:
                        raise self._ragged_error(line, len(cells), place, rest)
        self._is_checked = True

    def types(self, notation: Notation, numbers: Collection[int]) -> list[str]:
        """A column is typed only if every cell survives it: 007, 12E3, 250.10 and a 20-digit id stay text."""
        mark, whole = rf"\{notation.decimal}", r"-?(0|[1-9]\d{0,14})"
        fraction = rf"-?0{mark}\d*[1-9]|-?[1-9]({mark}\d*[1-9])?[eE][-+]\d\d?\d?|{whole}{mark}\d*[1-9]"
        patterns = [
            ("VARCHAR", ""),
            ("BIGINT", r"0|-?[1-9]\d{0,18}"),
            # Whole numbers end in .0 throughout or nowhere, or 250 and 250.0 would become one.
            ("DOUBLE", f"{fraction}|{whole}"),
            ("DOUBLE", f"{fraction}|{whole}{mark}0"),
            ("BOOLEAN", "(?i)true|false"),
            ("DATE", r"\d{4}-\d\d-\d\d"),
            ("TIMESTAMP", r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"),
        ]
        candidates, conditions = [], []
        for place in range(len(self.header)):
            cell = f"trim(c{place})"
            for kind, pattern in patterns:
                fits = f"regexp_full_match({cell}, '{pattern}')"
                if kind == "DOUBLE" and place in numbers:
                    fits = f"{notation.sql(cell)} IS NOT NULL"
                elif kind == "DOUBLE":
                    # A double holds 17 digits at most.
                    fits += rf" AND NOT regexp_matches({cell}, '[1-9][\d.,]{{18}}')"
                else:
                    fits = f"CASE WHEN {fits} THEN TRY_CAST({cell} AS {kind}) IS NOT NULL ELSE false END"
                candidates.append((place, kind))
                conditions.append(f"{cell} IN {NO_VALUE} OR {fits}")
        found: dict[int, str] = {}
        for (place, kind), holds in zip(candidates, self.always(conditions), strict=True):
            if holds:
                found.setdefault(place, kind)
        return [found.get(place, "VARCHAR") for place in range(len(self.header))]

    @cached_property
    def has_quotes(self) -> bool:
        with self._bytes() as stream:
            return any(b'"' in block for block in iter(lambda: stream.read(1 << 20), b""))

    def line(self, row: int) -> int:
        with self._records() as records:
            return next(islice(records, row + 1, None))[0]

    @cached_property
    def _footer_limit(self) -> str:
        if not self.layout.skip_footer:
            return ""
        with self._records() as records:
            return f"LIMIT {sum(1 for _ in records) - 1 - self.layout.skip_footer}"

    def _sniffed(self) -> str:
        """From the header alone, which has no decimal commas, free text or malformed rows to mislead."""
        header = ""
        with self._open("utf-8-sig") as stream:
            for line in islice(filter(str.strip, stream), 20):
                header += line.rstrip("\r\n")
                if header.count('"') % 2 == 0:
                    break
        usual = DELIMITERS[self.ending]
        if usual in header and (usual == "\t" or not set(header) & set(";|\t")):
            return usual
        sample = Scratch("header.csv")
        sample.path.write_text(header + "\n", encoding="utf-8")
        options = f"{_DIALECT}, header = true, all_varchar = true"
        with connect() as connection, suppress(duckdb.Error):
            sql = f"SELECT Delimiter, len(Columns) FROM sniff_csv({file_literal(sample.path)}, {options})"
            delimiter, width = connection.sql(sql).fetchall()[0]
            if width > 1:
                return str(delimiter)
        return usual

    @contextmanager
    def _records(self) -> Iterator[Iterator[Record]]:
        """The rows that are not blank, each with the line that it starts on."""
        line = first = self._skipped + 1

        def numbered() -> Iterator[Record]:
            nonlocal line
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield line, cells
                line = first + reader.line_num

        with long_csv_fields(MAX_ROW_BYTES), self._open("utf-8-sig") as stream:
            reader = csv.reader(stream, delimiter=self.delimiter, strict=True)
            try:
                yield numbered()
            except csv.Error as error:
                cause = "a stray or unclosed quotation mark"
                if "field limit" in str(error):
                    cause = f"a cell of over {MAX_ROW_BYTES:,} characters, or {cause}"
                raise InputError(
                    f"{self.origin.name}, line {line} has {cause} ({error}). Correct it, or if the fields "
                    f"are not separated by {self.delimiter!r}, pass --delimiter."
                ) from None

    def _is_ragged(self, cells: Sequence[str]) -> bool:
        return len(cells) < len(self.header) or bool("".join(cells[len(self.header) :]).strip())

    def _ragged_error(self, line: int, found: int, place: int, rest: int) -> InputError:
        width = len(self.header)
        hint = self.header_hint if place <= 3 else ""
        if rest <= self.layout.skip_footer + 3 and found < width:
            hint = (
                "If the file was cut short, save it again; if that is a note or a total, pass --skip-footer "
                f"{rest}."
            )
        elif not hint or hint.endswith("--skip-rows."):
            hint = "Give every row the same fields, and put text that holds the delimiter in quotation marks."
        return InputError(
            f"{self.origin.name}, line {line} has {found} fields, but the header has {width}. {hint}"
        )


class JsonLinesSource(TextSource):
    """The query also gives each value as JSON, in j0, j1, ...; the keys are matched exactly."""

    def __init__(self, origin: Origin, is_packed: bool, layout: Layout) -> None:
        layout.allow(".jsonl", "decimal", "encoding")
        super().__init__(origin, is_packed, layout)
        # DuckDB's JSON reader takes neither a byte-order mark nor a lone carriage return.
        self._prepare(0, self.has_byte_order_mark or self.line_end == "\r", newline=None)
        self._objects = f"read_ndjson_objects({self._file})"
        # Every line is looked at, since a key may first occur in the last.
        lines = f"SELECT json_keys(json) AS keys, row_number() OVER () AS place FROM {self._objects}"
        with self.reading() as connection:
            found = connection.sql(f"SELECT keys FROM ({lines}) GROUP BY keys ORDER BY min(place)").fetchall()
        if any(not keys or len(set(keys)) < len(keys) for (keys,) in found):
            self.check_rows()
        self.header = list(dict.fromkeys(key for (keys,) in found for key in keys))
        if not self.header:
            raise InputError(f"{origin.name} is empty. Pass a file with an object on each line.")

    def query(self, request: Request) -> str:
        places = range(len(self.header)) if request.expressions else [*{*request.texts, *request.numbers}]
        keys = (self.header[place].replace("~", "~0").replace("/", "~1") for place in places or [0])
        pointers = ", ".join(literal(f"/{key}") for key in keys)
        items = ["false AS irregular"]
        for entry, place in enumerate(places, 1):
            items += [f"found[{entry}] AS j{place}", f"found[{entry}] ->> '$' AS c{place}"]
        found = f"SELECT json_extract(json, [{pointers}]) AS found FROM {self._objects}"
        return f"SELECT {', '.join(items)} FROM ({found})"

    def check_rows(self) -> None:
        for number, line in self._lines():
            try:
                # An object becomes a tuple of its pairs.
                found = json.loads(line, object_pairs_hook=tuple, parse_int=str)
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", "it is nested too deeply")
            else:
                if isinstance(found, tuple) and len(dict(found)) == len(found):
                    continue
                problem = "it repeats a key" if isinstance(found, tuple) else "it is no object"
            raise InputError(
                f"{self.origin.name}, line {number} is not one JSON object ({problem}). Put each case on a "
                "line of its own; if the file was cut short, save it again."
            )

    def types(self, notation: Notation, numbers: Collection[int]) -> list[str]:
        """A column stays text if it has a whole number that its type cannot hold."""
        structures = [f"json_group_structure(j{place})" for place in range(len(self.header))]
        rows = self.query(Request(expressions=structures))
        with self.reading() as connection:
            found = connection.sql(f"SELECT {', '.join(structures)} FROM ({rows})").fetchall()[0]
        kinds = [_sql_type(json.loads(structure or '"NULL"')) for structure in found]
        fits = ["true"] * len(kinds)
        for place, kind in enumerate(kinds):
            if kind == "BIGINT":
                fits[place] = f"c{place} IS NULL OR TRY_CAST(c{place} AS BIGINT) IS NOT NULL"
            elif "DOUBLE" in kind:
                fits[place] = rf"NOT regexp_matches(c{place}, '(^|[:,\[])-?\d{{16,}}($|[,\]}}])')"
        return [kind if holds else "VARCHAR" for kind, holds in zip(kinds, self.always(fits), strict=True)]

    def stored_as(self, place: int) -> Literal["text"] | None:
        first = next(self.blocks(Request(expressions=[f"json_type(j{place})"], most_rows=VECTOR_ROWS)))
        return "text" if first.expressions[0].eq("VARCHAR").any() else None

    def line(self, row: int) -> int:
        return next(islice(self._lines(), row, None))[0]

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._open("utf-8-sig") as stream:
            yield from ((number, line) for number, line in enumerate(stream, 1) if line.strip())


def _sql_type(structure: Any) -> str:
    """The type for what DuckDB's ``json_structure`` found."""
    if isinstance(structure, list):
        return f"{_sql_type(structure[0])}[]"
    if isinstance(structure, str):
        return {"UBIGINT": "BIGINT", "HUGEINT": "BIGINT", "NULL": "JSON"}.get(structure, structure)
    members = ['"' + key.replace('"', '""') + f'" {_sql_type(own)}' for key, own in structure.items()]
    return f"STRUCT({', '.join(members)})" if members else "JSON"


def header_hint(rows: Sequence[tuple[int, Sequence[object]]], delimiter: str | None) -> str:
    """Why the first of these numbered rows may not have given the columns, and the flag that mends it."""
    line, header = rows[0]
    filled = [(number, sum(cell not in (None, "") for cell in cells)) for number, cells in rows[:20]]
    for other, flag in [(";", "';'"), ("\t", "tab"), ("|", "'|'"), (",", "','")]:
        is_unsplit = len(header) == 1 and all(other in str(cells[0]) for _, cells in rows[:2])
        if delimiter not in (None, other) and is_unsplit:
            return f"Line {line} seems to be separated by {other!r}: pass --delimiter {flag}."
    widest = max(width for _, width in filled)
    if filled[0][1] <= widest / 2:
        first = next(number for number, width in filled if width > widest / 2)
        return (
            f"Line {line} was read as the header, but looks like a title. If the header is on line {first}, "
            f"pass --skip-rows {first - 1}."
        )
    return f"Line {line} was read as the header; if that is not it, pass --skip-rows."
