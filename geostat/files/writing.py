"""Write a table with some columns added: to a file whose ending gives its format, or to standard output."""

import codecs
import datetime
import decimal
import errno
import gzip
import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import duckdb
import numpy as np
import pandas as pd

from geostat._extras import require
from geostat._files import replacing
from geostat.exceptions import InputError
from geostat.files.binary import PARQUET_ENDINGS, FrameSource, ParquetSource, Percentage
from geostat.files.cells import NO_VALUE, Notation, is_nested, is_numeric
from geostat.files.opening import ending_of
from geostat.files.source import cause_of, connect, evaluate, literal
from geostat.files.table import CaseTable
from geostat.files.text import DELIMITERS, JSON_ENDINGS, DelimitedSource, JsonLinesSource
from geostat.tables import escape_formula

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_575, 16_384
# ``escape_formula``, for DuckDB.
_FORMULA = r"^[\s\pZ\x0b\x1c-\x1f\x85]*[=+\-@]"
_NUMBER = r"[\s\pZ]*[-+]?((\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?)?[\s\pZ]*"


@dataclass(frozen=True)
class Output:
    """A table and the columns to add, each of which is floats or a Categorical. ``added`` has no rows.

    ``blocks`` takes SQL on the table's columns. It gives, for each block, those values and the added ones.
    """

    table: CaseTable
    probs: Sequence[str]
    added: pd.DataFrame
    blocks: Callable[[Sequence[str]], Iterator[tuple[Sequence[pd.Series], pd.DataFrame]]]

    @property
    def notation(self) -> Notation:
        return self.table.notation(self.probs)

    def types(self) -> list[str]:
        places = [place for place, name in enumerate(self.table.columns) if name in self.probs]
        return self.table.source.types(self.notation, places)

    def keys(self) -> list[str]:
        """The table's own names, for a format in which no two may be the same."""
        names = [name or f"Unnamed: {place}" for place, name in enumerate(self.table.source.header)]
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(
                    f"{self.table.name} has {count} columns named {name!r}, and this format would keep only "
                    "one. Rename them, or write .csv or .xlsx."
                )
        return names

    def value(self, place: int, kind: str) -> str:
        """SQL for a column's values, from its text."""
        cell = f"c{place}"
        if self.table.source.is_typed:
            if kind == "JSON":
                return cell
            return f"{cell}::JSON::{kind}" if is_nested(kind) else f"{cell}::{kind}"
        if kind == "VARCHAR":
            return f"nullif({cell}, '')"
        value = f"trim({cell})"
        if kind == "DOUBLE":
            value = self.notation.sql(value)
        return f"CASE WHEN trim({cell}) NOT IN {NO_VALUE} THEN ({value})::{kind} END"

    def typed_blocks(self, places: Sequence[int], kinds: Sequence[str]) -> Iterator[tuple[Any, pd.DataFrame]]:
        """These columns as a DuckDB relation, or None. They travel as text, which is exact."""
        values = [self.value(place, kinds[place]) for place in places]
        with connect() as connection:
            for texts, added in self.blocks([f"c{place}" for place in places]):
                cells = dict(zip(places, texts, strict=True))
                yield evaluate(connection, cells, values) if places else None, added


def write_output(output: Output, path: Path | None) -> None:
    """A file appears only when it is whole. With no path, CSV goes to standard output as it is made."""
    if path is None:
        sys.stdout.flush()
        _write_bytes(_delimited(output, ".csv", line_end="\n"), sys.stdout.buffer)
        sys.stdout.flush()
        return
    ending, is_packed = ending_of(path)
    if ending in (*DELIMITERS, *JSON_ENDINGS):
        with replacing(path) as scratch, scratch.open("wb") as stream, ExitStack() as stack:
            target: Any = stream
            if is_packed:
                target = stack.enter_context(gzip.GzipFile(path.name, "wb", compresslevel=3, fileobj=stream))
            _write_bytes(
                _json_lines(output) if ending in JSON_ENDINGS else _delimited(output, ending), target
            )
    elif ending in (*PARQUET_ENDINGS, ".xlsx") and not is_packed:
        write = _write_workbook if ending == ".xlsx" else _write_parquet
        with replacing(path) as scratch:
            write(output, scratch)
    else:
        raise InputError(
            f"Cannot write {path.name}. Give it the ending .csv, .tsv, .jsonl, .xlsx or .parquet; text may "
            "also be packed as .gz."
        )


def _write_bytes(pieces: Iterable[bytes], stream: IO[bytes]) -> None:
    for piece in pieces:
        # An unbuffered standard output may take only part, and raise nothing.
        rest = memoryview(piece)
        while rest:
            rest = rest[stream.write(rest) :]


def _lines(output: Output, copied: Sequence[str], added: Sequence[str]) -> Iterator[bytes]:
    """DuckDB renders each row in two halves: the table's own columns, and the added ones, x0, x1, ..."""
    with connect() as connection:
        for (starts,), block in output.blocks([f"encode(concat({', '.join(copied)}))"]):
            columns = {}
            for place, (_, column) in enumerate(block.items()):
                columns[f"x{place}"] = column if column.dtype == float else column.cat.codes
            connection.register("added", pd.DataFrame(columns))
            ends = connection.sql(f"SELECT encode(concat({', '.join(added)})) AS x FROM added").fetchnumpy()
            yield b"".join(np.column_stack([starts.to_numpy(), ends["x"]]).ravel().tolist())


def _looked_up(place: int, texts: Iterable[str]) -> str:
    """SQL for the text of an added category. The first text is for no value."""
    return f"[{', '.join(map(literal, texts))}][x{place}::INTEGER + 2]"


def _delimited(output: Output, ending: str, line_end: str | None = None) -> Iterator[bytes]:
    """With the input's delimiter, decimal mark, encoding, byte-order mark and, by default, line ends."""
    source = output.table.source
    delimiter, encoding, start, needs_quotes = DELIMITERS[ending], "utf-8", "", True
    if isinstance(source, DelimitedSource):
        if delimiter != "\t" and (source.layout.delimiter or DELIMITERS[source.ending] != "\t"):
            delimiter = source.delimiter
        encoding, line_end = source.encoding, line_end or source.line_end
        start = "\ufeff" if source.has_byte_order_mark else ""
        needs_quotes = source.delimiter != delimiter or source.has_quotes
    line_end, has_decimal_comma = line_end or "\r\n", output.notation.decimal == ","

    cells = [f"c{place}" for place in range(len(source.header))]
    if has_decimal_comma and source.is_typed:
        for place, kind in enumerate(output.types()):
            if is_numeric(kind):
                cells[place] = f"replace(c{place}, '.', ',')"
    copied = []
    for cell in cells:
        text = _disarmed(cell)
        copied += [_quoted(text, cell, delimiter) if needs_quotes else text, literal(delimiter)]

    added = []
    for place, (_, column) in enumerate(output.added.items()):
        if column.dtype != float:
            text = _looked_up(place, ["", *(_field(str(name), delimiter) for name in column.cat.categories)])
        elif has_decimal_comma:
            text = f"replace(x{place}::VARCHAR, '.', ',')"
            text = _quoted(text, text, delimiter)
        else:
            text = f"x{place}::VARCHAR"
        added += [text, literal(delimiter)]
    added[-1] = literal(line_end)

    start += delimiter.join(_field(name, delimiter) for name in [*source.header, *output.added]) + line_end
    encoder = codecs.getincrementalencoder(encoding)()
    try:
        for lines in _lines(output, copied, added):
            # The header waits for the first block, so that an early error leaves standard output empty.
            yield encoder.encode(start)
            yield lines if encoding == "utf-8" else encoder.encode(lines.decode())
            start = ""
    except UnicodeEncodeError as error:
        raise InputError(
            f"The letter {error.object[error.start]!r} of a class's name cannot be written in the input's "
            "encoding. Save the input as UTF-8, or write .xlsx."
        ) from None


def _field(text: str, delimiter: str) -> str:
    text = escape_formula(text)
    if set(text) & {*'"\r\n', delimiter}:
        return '"' + text.replace('"', '""') + '"'
    return text


def _quoted(text: str, cell: str, delimiter: str) -> str:
    needs_quotes = " OR ".join(f"contains({cell}, {literal(mark)})" for mark in '"\r\n' + delimiter)
    return f"""CASE WHEN {needs_quotes} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END"""


def _disarmed(cell: str) -> str:
    """The first test spares nearly every cell the other two."""
    return (
        f"CASE WHEN ascii({cell}) BETWEEN 46 AND 60 OR ascii({cell}) BETWEEN 65 AND 126 THEN {cell} "
        f"WHEN regexp_matches({cell}, '{_FORMULA}') AND NOT regexp_full_match({cell}, '{_NUMBER}') "
        f"THEN '''' || {cell} ELSE {cell} END"
    )


def _json_lines(output: Output) -> Iterator[bytes]:
    def as_json(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    source, values = output.table.source, []
    if isinstance(source, JsonLinesSource):
        values = [f"j{place}" for place in range(len(source.header))]
    else:
        for place, kind in enumerate(output.types()):
            value = output.value(place, kind)
            if is_nested(kind) or kind == "JSON":
                values.append(f"c{place}")
            elif kind in ("FLOAT", "DOUBLE"):
                # JSON has no NaN or infinity.
                values.append(f"CASE WHEN isfinite({value}) THEN to_json({value}) END")
            else:
                values.append(f"to_json({value})")
    for place, (_, column) in enumerate(output.added.items()):
        if column.dtype == float:
            values.append(f"x{place}")
        else:
            values.append(_looked_up(place, map(as_json, [None, *column.cat.categories.tolist()])))
    # A key may be empty, if it is the only such one.
    keys = source.header if len(set(source.header)) == len(source.header) else output.keys()
    members: list[str] = []
    for name, value in zip([*keys, *output.added], values, strict=True):
        key = literal(f"{', ' if members else '{'}{as_json(name)}: ")
        members.append(f"{key}, coalesce({value}::VARCHAR, 'null')")
    width = len(source.header)
    return _lines(output, members[:width], [*members[width:], literal("}\n")])


def _write_parquet(output: Output, path: Path) -> None:
    """Parquet's own columns are copied by Arrow, with their categories, time zones and pandas' index."""
    require("files", "pyarrow")
    import pyarrow as pa
    from pyarrow import parquet

    source = output.table.source
    files = source.origin.files if isinstance(source, ParquetSource) else ()
    try:
        with ExitStack() as stack:
            schemas = list(map(parquet.read_schema, files)) or [pa.schema([])]
            pending = pa.unify_schemas(schemas, promote_options="permissive").empty_table()
            own, batches, writer = pending.schema, _parquet_batches(files), None
            # A folder's partitions follow the files' columns.
            places = range(len(own), len(source.header))
            names = output.keys()[len(own) :] if places else []
            for typed, added in output.typed_blocks(places, output.types()):
                while files and len(pending) < len(added):
                    pending = pa.concat_tables(
                        [pending, pa.table(next(batches))], promote_options="permissive"
                    )
                copied, pending = pending.slice(0, len(added)), pending.slice(len(added))
                columns = pa.table(typed).columns if places else []
                columns += [_arrow_column(column) for _, column in added.items()]
                fields = zip([*names, *added], [column.type for column in columns], strict=True)
                schema = pa.schema([*own, *fields], own.metadata)
                writer = writer or stack.enter_context(parquet.ParquetWriter(path, schema))
                writer.write_table(pa.table([*copied.columns, *columns], schema=schema))
    except (duckdb.Error, pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"These columns cannot be stored in Parquet ({cause_of(error)}). Write .csv or .xlsx."
        ) from None


def _parquet_batches(files: Sequence[Path]) -> Iterator[Any]:
    from pyarrow import parquet

    for file in files:
        with parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as opened:
            yield from opened.iter_batches(16_384)


def _arrow_column(column: pd.Series) -> Any:
    import pyarrow as pa

    if column.dtype == float:
        return pa.array(column, from_pandas=True)
    names, codes = column.cat.categories.tolist(), column.cat.codes.to_numpy()
    if len(set(map(type, names))) > 1:
        names = list(map(str, names))
    return pa.array(names).take(pa.array(codes, mask=codes < 0))


def _write_workbook(output: Output, path: Path) -> None:
    require("files", "openpyxl")
    from openpyxl import Workbook
    from openpyxl.writer.excel import ExcelWriter

    header = [*output.table.source.header, *output.added]
    sizes = [(output.table.n_rows, MAX_SHEET_ROWS, "rows"), (len(header), MAX_SHEET_COLUMNS, "columns")]
    for size, most, unit in sizes:
        if size > most:
            raise InputError(
                f"{size:,} {unit} do not fit a sheet, which takes {most:,}. Write .csv or .parquet."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("calibrated")
    try:
        sheet.append([_sheet_cell(sheet, name, 1) for name in header])
        for line, values in enumerate(_sheet_rows(output), 2):
            sheet.append([_sheet_cell(sheet, value, line) for value in values])
        # ``Workbook.save`` would leave its archive open after an error, to fail again when it is collected.
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).save()
    except Exception as error:
        # Where lxml is installed, openpyxl writes through it, and it has its own words for a full disk.
        if str(error) in ("IO_ENOSPC", "IO_EFBIG"):
            raise OSError(errno.ENOSPC, "There is no room for the sheet") from error
        raise
    finally:
        # After an error openpyxl's generators are still open, and on a full disk closing them fails too.
        for generator in (sheet._rows, sheet._writer and sheet._writer.xf):
            with suppress(Exception):
                generator.close()
        with suppress(Exception):
            sheet._writer.cleanup()


def _sheet_rows(output: Output) -> Iterator[list[Any]]:
    source, kinds = output.table.source, []
    # A workbook's own cells are copied one by one, since each has its type.
    if not isinstance(source, FrameSource):
        for kind in output.types():
            if kind.startswith("TIMESTAMP_"):
                kind = "TIMESTAMP"
            fits = is_numeric(kind) or kind in ("BOOLEAN", "DATE", "TIME", "TIMESTAMP")
            kinds.append(kind if fits else "VARCHAR")
    for typed, added in output.typed_blocks(range(len(kinds)), kinds):
        if isinstance(source, FrameSource):
            rows = source.cells.iloc[added.index].astype(object).to_numpy()
        else:
            rows = typed.fetchall()
        for own, new in zip(rows, added.astype(object).to_numpy(), strict=True):
            yield [*own, *new]


def _sheet_cell(sheet: Any, value: Any, line: int) -> Any:
    """The value, or its text where a spreadsheet's own types would change it."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, Percentage):
        cell = WriteOnlyCell(sheet, float(value))
        cell.number_format = "0.0#####%"
        return cell
    if isinstance(value, float) and math.isfinite(value):
        return value
    text = str(value)
    if isinstance(value, int | decimal.Decimal) and sum(map(str.isdigit, text)) <= 15:
        return value
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if is_time and getattr(value, "tzinfo", None) is None:
        return value
    if len(text) > 32_767 or ILLEGAL_CHARACTERS_RE.search(text):
        raise InputError(f"Row {line} holds a control character, or text too long for a cell. Write .csv.")
    # openpyxl would take "=..." for a formula, and "#N/A" for an error.
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell
