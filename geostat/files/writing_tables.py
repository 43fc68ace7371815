"""Parquet and xlsx, in which every column has a type."""

import datetime
import decimal
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from geostat._extras import require
from geostat.exceptions import InputError
from geostat.files.engine import connect, first_line
from geostat.files.frames import FrameSource
from geostat.files.output import Added, AddedColumns, Writer, typed
from geostat.files.source import Source
from geostat.files.typed import ParquetSource, is_numeric
from geostat.inputs.columns import check_unique

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_575, 16_384


class _TableWriter(Writer):
    """The cells of ``places`` travel as text, which is exact, and get their types back here."""

    def __init__(self, source: Source, added: AddedColumns, places: Sequence[int], kinds: list[str]) -> None:
        self._source, self._added, self._places = source, added, places
        self.carried = [f"c{place}" for place in places]
        self._values = [typed(source, place, kinds[place], added.notation) for place in places]
        self._resources = ExitStack()
        self._connection = self._resources.enter_context(connect())

    def release(self) -> None:
        self._resources.close()

    def _typed(self, carried: Sequence[pd.Series]) -> duckdb.DuckDBPyRelation:
        self._connection.register(
            "cells", pd.DataFrame(dict(zip(self.carried, carried, strict=True)), dtype=object)
        )
        texts = ", ".join(f"{name}::VARCHAR AS {name}" for name in self.carried)
        values = ", ".join(f"{value} AS v{place}" for place, value in enumerate(self._values))
        return self._connection.sql(f"SELECT {values} FROM (SELECT {texts} FROM cells)")


class ParquetWriter(_TableWriter):
    """Parquet's own columns are copied by Arrow, with their categories, time zones and pandas' index."""

    def __init__(self, path: Path, source: Source, added: AddedColumns) -> None:
        require("files", "pyarrow")
        self._path, self._writer = path, None
        self._copied = _ArrowRows(source.origin.files) if isinstance(source, ParquetSource) else None
        width = len(self._copied.schema) if self._copied else 0
        # A folder's partitions follow the files' columns.
        super().__init__(source, added, range(width, len(source.header)), source.types(added.notation))
        self._names = [source.header[place] or f"Unnamed: {place}" for place in self._places]
        check_unique(self._names)

    def write(self, carried: Sequence[pd.Series], added: Added) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        try:
            own = self._copied.take(len(added.choices)) if self._copied else pa.table({})
            columns = pa.table(self._typed(carried)).columns if carried else []
            columns += [pa.array(column, from_pandas=True) for column in added.numbers.T]
            names = list(self._added.decisions)
            names = names if len(set(map(type, names))) == 1 else list(map(str, names))
            columns.append(pa.array(names).take(pa.array(added.choices, mask=added.choices < 0)))
            columns += [pa.array(added.choices < 0)] if self._added.deferred else []
            new = zip([*self._names, *self._added.names], columns, strict=True)
            schema = pa.schema(
                [*own.schema, *((name, column.type) for name, column in new)], own.schema.metadata
            )
            if self._writer is None:
                self._writer = self._resources.enter_context(parquet.ParquetWriter(self._path, schema))
            self._writer.write_table(pa.table([*own.columns, *columns], schema=schema))  # type: ignore[attr-defined]
        except (duckdb.Error, pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"These columns cannot be stored in Parquet ({first_line(error)}). Write .csv or .xlsx."
            ) from None

    def finish(self) -> None:
        self.release()


class _ArrowRows:
    """The rows of Parquet files in turn, in one schema."""

    def __init__(self, files: Sequence[Path]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        try:
            self.schema = pa.unify_schemas(
                list(map(parquet.read_schema, files)), promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(f"The Parquet files' columns do not agree ({error}). Write .csv.") from None
        self._pending, self._tables = self.schema.empty_table(), self._read(files)

    def take(self, count: int) -> Any:
        import pyarrow as pa

        while len(self._pending) < count:
            self._pending = pa.concat_tables(
                [self._pending, next(self._tables)], promote_options="permissive"
            )
        taken, self._pending = self._pending.slice(0, count), self._pending.slice(count)
        return taken

    @staticmethod
    def _read(files: Sequence[Path]) -> Iterator[Any]:
        import pyarrow as pa
        from pyarrow import parquet

        for file in files:
            with parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as opened:
                yield from (pa.table(batch) for batch in opened.iter_batches(16_384))


class WorkbookWriter(_TableWriter):
    def __init__(self, path: Path, source: Source, added: AddedColumns) -> None:
        require("files", "openpyxl")
        from openpyxl import Workbook

        check_sheet_size(len(source.header) + len(added.names), MAX_SHEET_COLUMNS, "columns")
        self._own = source.cells if isinstance(source, FrameSource) else None
        fitting = ("BOOLEAN", "DATE", "TIME", "TIMESTAMP")
        kinds = [
            "TIMESTAMP" if kind.startswith("TIMESTAMP_") else kind for kind in source.types(added.notation)
        ]
        kinds = [kind if is_numeric(kind) or kind in fitting else "VARCHAR" for kind in kinds]
        super().__init__(source, added, range(len(kinds) if self._own is None else 0), kinds)
        self._path, self._book, self._rows = path, Workbook(write_only=True), 0
        self._page = self._book.create_sheet("calibrated")

    def write(self, carried: Sequence[pd.Series], added: Added) -> None:
        if not self._rows:
            self._append([*self._source.header, *self._added.names])
        if self._own is None:
            rows = self._typed(carried).fetchall()
        else:
            rows = self._own.iloc[self._rows - 1 :][: len(added.choices)].to_numpy(dtype=object).tolist()
        decisions = [*self._added.decisions, None]
        for own, numbers, choice in zip(rows, added.numbers.tolist(), added.choices.tolist(), strict=True):
            self._append([*own, *numbers, decisions[choice], *[choice < 0] * bool(self._added.deferred)])

    def finish(self) -> None:
        from zipfile import ZIP_DEFLATED, ZipFile

        from openpyxl.writer.excel import ExcelWriter

        # ``Workbook.save`` would leave its archive open after an error, to fail again when it is collected.
        with ZipFile(self._path, "w", ZIP_DEFLATED) as archive:
            ExcelWriter(self._book, archive).save()

    def release(self) -> None:
        super().release()
        # After an error openpyxl's generators are still open, and on a full disk closing them fails too.
        writer = self._page._writer
        for generator in (self._page._rows, writer and writer.xf):
            with suppress(Exception):
                generator.close()
        with suppress(Exception):
            writer.cleanup()

    def _append(self, values: Sequence[Any]) -> None:
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

        cells, self._rows = list(map(_for_a_sheet, values)), self._rows + 1
        for place, value in enumerate(cells):
            if isinstance(value, str):
                if len(value) > 32_767 or ILLEGAL_CHARACTERS_RE.search(value):
                    raise InputError(
                        f"Row {self._rows} holds a control character, or text too long for a cell. Write "
                        ".csv."
                    )
                # openpyxl would take "=..." for a formula, and "#N/A" for an error.
                cells[place] = WriteOnlyCell(self._page, value)
                cells[place].data_type = "s"
        self._page.append(cells)


def check_sheet_size(count: int, most: int, unit: str) -> None:
    if count > most:
        raise InputError(
            f"{count:,} {unit} do not fit a sheet, which takes {most:,}. Write .csv or .parquet."
        )


def _for_a_sheet(value: Any) -> Any:
    """The value, or its text where a spreadsheet's own types would change it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, int | decimal.Decimal):
        return value if sum(map(str.isdigit, str(value))) <= 15 else str(value)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return value if value is None or (is_time and getattr(value, "tzinfo", None) is None) else str(value)
