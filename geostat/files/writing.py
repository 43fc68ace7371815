"""Where ``apply`` writes: a file whose ending gives its format, or standard output."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from geostat._files import check_replaceable, replacing
from geostat.exceptions import InputError
from geostat.files.delimited import DELIMITERS, DelimitedSource
from geostat.files.output import AddedColumns, Writer
from geostat.files.reading import JSON_ENDINGS, kind_of
from geostat.files.sheet import Sheet
from geostat.files.source import Source
from geostat.files.typed import PARQUET_ENDINGS
from geostat.files.writing_tables import MAX_SHEET_ROWS, ParquetWriter, WorkbookWriter, check_sheet_size
from geostat.files.writing_text import DelimitedWriter, JsonLinesWriter


def check_not_an_input(output: Path, inputs: Iterable[Path | None]) -> None:
    for path in inputs:
        if path is not None and path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{output} is inside the input {path}, and would join it. Write somewhere else.")
        if path is not None and path.exists() and output.exists() and output.samefile(path):
            raise InputError(
                f"{output} is one of the inputs, and would be overwritten. Write somewhere else."
            )


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Find what would stop a file being written, before the work that fills it."""
    check_not_an_input(output, inputs)
    check_replaceable(output)
    if not os.access(output.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {output}: its folder cannot be written to. Give another.")


@contextmanager
def open_writer(path: Path | None, sheet: Sheet, added: AddedColumns) -> Iterator[Writer]:
    """A file appears only when it is whole. With no path, CSV goes to standard output as it is made."""
    with ExitStack() as stack:
        if path is None:
            sys.stdout.flush()
            delimiter = _delimiter(sheet.source, ".csv")
            writer: Writer = DelimitedWriter(sys.stdout.buffer, sheet.source, added, delimiter, "\n")
        else:
            writer = _file_writer(path, stack, sheet, added)
        stack.callback(writer.release)
        yield writer
        writer.finish()
        sys.stdout.flush()


def _file_writer(path: Path, stack: ExitStack, sheet: Sheet, added: AddedColumns) -> Writer:
    (kind, is_packed), source = kind_of(path), sheet.source
    if kind not in (*DELIMITERS, *JSON_ENDINGS, *(() if is_packed else (*PARQUET_ENDINGS, ".xlsx"))):
        raise InputError(
            f"Cannot write {path.name}. Give it the ending .csv, .tsv, .jsonl, .xlsx or .parquet; text may "
            "also be packed as .gz."
        )
    scratch = stack.enter_context(replacing(path))
    if kind in PARQUET_ENDINGS:
        return ParquetWriter(scratch, source, added)
    if kind == ".xlsx":
        check_sheet_size(sheet.n_rows, MAX_SHEET_ROWS, "rows")
        return WorkbookWriter(scratch, source, added)
    stream: Any = stack.enter_context(scratch.open("wb"))
    if is_packed:
        stream = stack.enter_context(gzip.GzipFile(path.name, "wb", compresslevel=3, fileobj=stream))
    if kind in JSON_ENDINGS:
        return JsonLinesWriter(stream, source, added)
    return DelimitedWriter(stream, source, added, _delimiter(source, kind), None)


def _delimiter(source: Source, kind: str) -> str:
    """The input's, unless one of the two endings says otherwise."""
    if DELIMITERS[kind] == "\t" or not isinstance(source, DelimitedSource):
        return DELIMITERS[kind]
    return source.layout.delimiter or ("," if DELIMITERS[source.kind] == "\t" else source.delimiter)
