"""Tables whose cells have types: Parquet, and the three that are held in memory: frames, xlsx and npz."""

import hashlib
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import duckdb
import numpy as np
import pandas as pd

from geostat._extras import require
from geostat._process_state import ignoring
from geostat.exceptions import InputError
from geostat.files import limits
from geostat.files.cells import Notation, is_nested, is_numeric, natural_order
from geostat.files.source import (
    Block,
    Layout,
    Numbers,
    Origin,
    QuerySource,
    Request,
    Source,
    connect,
    evaluate,
    file_literal,
    literal,
)
from geostat.files.text import header_hint
from geostat.inputs.columns import as_label, list_names

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")
# In a cell's format, a sign in quotation marks or after a backslash is only shown, and scales nothing.
_FORMAT_TEXT = re.compile(r'"[^"]*"|\\.')
_TYPES_BY_CONTENT = {
    "integer": "BIGINT",
    "floating": "DOUBLE",
    "mixed-integer-float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    "time": "TIME",
}


class ParquetSource(QuerySource):
    """Folders named ``site=a`` below the one given add a column, as Spark and pandas mean them to."""

    def __init__(self, origin: Origin, layout: Layout) -> None:
        layout.allow(".parquet")
        self.origin = origin
        files = f"[{', '.join(map(file_literal, origin.files))}]"
        # DuckDB would take partitions from the whole path, also from above the folder that was given.
        self._rows = f"read_parquet({files}, union_by_name = true, hive_partitioning = false"
        with self.reading() as connection:
            described = connection.sql(f"DESCRIBE FROM {self._rows})").fetchall()
            self.expected_rows = connection.sql(f"SELECT count(*) FROM {self._rows})").fetchall()[0][0]
            names = f"SELECT name, max(precision) FROM parquet_schema({files}) GROUP BY name"
            digits = dict(connection.sql(names).fetchall())
        # Beside "Id", DuckDB calls "id" "id_1".
        self.header = [name if name in digits else name.rpartition("_")[0] for name, *_ in described]
        self._too_wide = [place for place, name in enumerate(self.header) if (digits.get(name) or 0) > 38]
        self._types = [kind for _, kind, *_ in described]
        self._values = [f"#{place + 1}" for place in range(len(described))]
        partitions = {str(file.absolute()): _partitions(file, origin.path) for file in origin.files}
        for name in dict.fromkeys(name for own in partitions.values() for name in own):
            if name not in self.header:
                pairs = (f"{literal(file)}: {own.get(name, 'NULL')}" for file, own in partitions.items())
                self._values.append(f"MAP {{{', '.join(pairs)}}}[geostat_file]")
                self.header.append(name)
                self._types.append("VARCHAR")

    def query(self, request: Request) -> str:
        if request.most_rows is None:
            self._refuse_wide_decimals(request)
        items = ["false AS irregular"]
        for place, (value, kind) in enumerate(zip(self._values, self._types, strict=True)):
            text = f"to_json({value})" if is_nested(kind) else value
            if kind == "BOOLEAN":
                text = f"CASE {value} WHEN true THEN 'True' WHEN false THEN 'False' END"
            items += [f"{text}::VARCHAR AS c{place}", f"{value} AS value{place}"]
        return f"SELECT {', '.join(items)} FROM {self._rows}, filename = 'geostat_file')"

    def number(self, place: int, notation: Notation) -> str:
        if is_numeric(self._types[place]):
            return f"value{place}::DOUBLE"
        return super().number(place, notation)

    def types(self, notation: Notation, numbers: Collection[int]) -> list[str]:
        return self._types

    def stored_as(self, place: int) -> Literal["text"] | None:
        is_partition = not self._values[place].startswith("#")
        return "text" if self._types[place] == "VARCHAR" and not is_partition else None

    def _refuse_wide_decimals(self, request: Request) -> None:
        """DuckDB rounds a decimal of over 38 digits, and before version 2 it misreads some."""
        expressions, is_old = " ".join(request.expressions), int(duckdb.__version__.partition(".")[0]) < 2
        for place in self._too_wide:
            if place in request.texts or re.search(rf"\bc{place}\b", expressions):
                remedy = "Save it as text, or let apply write .parquet."
            elif is_old and place in request.numbers:
                remedy = "Save it as floating-point numbers, or install DuckDB 2 or later."
            else:
                continue
            raise InputError(
                f"The column {self.header[place]!r} of {self.origin.name} holds decimals of over 38 digits, "
                f"which cannot be read exactly. {remedy}"
            )


def parquet_files(folder: Path) -> list[Path]:
    """In the order of their numbers, and without markers such as _SUCCESS."""
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    ]
    strangers = [path for path in files if path.suffix.lower() not in (*PARQUET_ENDINGS, "")]
    if strangers or not files:
        content = f"holds {strangers[0].name}" if strangers else "has no files"
        raise InputError(f"The folder {folder} {content}. Pass one file, or a folder of Parquet files alone.")
    return sorted(files, key=lambda path: natural_order(str(path)))


def _partitions(file: Path, given: Path | None) -> dict[str, str]:
    """The columns that the folders between the given path and the file stand for, as SQL constants."""
    found = {}
    for folder in file.relative_to(given or file).parts[:-1]:
        name, equals, value = folder.partition("=")
        if equals:
            is_null = value in ("__HIVE_DEFAULT_PARTITION__", "NULL")
            found[unquote(name)] = "NULL" if is_null else literal(unquote(value))
    return found


class Percentage(float):
    """A workbook's 0.59 that is shown as 59%."""

    @property
    def as_shown(self) -> str:
        return f"{Decimal(repr(self)).scaleb(2):f}"


class FrameSource(Source):
    """A table in memory. ``lines`` numbers its rows, if it came from a file."""

    def __init__(self, origin: Origin, cells: pd.DataFrame, lines: Sequence[int] | None = None) -> None:
        self.origin, self.header, self.expected_rows = origin, list(map(str, cells.columns)), len(cells)
        self.cells, self._lines = cells.reset_index(drop=True), lines

    def blocks(self, request: Request) -> Iterator[Block]:
        step, cells = self.block_rows(request), self.cells.iloc[: request.most_rows]
        for start in range(0, len(cells), step):
            part, expressions = cells.iloc[start : start + step], []
            if request.expressions:
                texts = {place: _texts(part.iloc[:, place]) for place in range(len(self.header))}
                with connect() as connection:
                    found = evaluate(connection, texts, request.expressions).df()
                expressions = [column for _, column in found.items()]
            yield Block(
                pd.RangeIndex(start, start + len(part)),
                {place: _texts(part.iloc[:, place], as_labels=True) for place in request.texts},
                {place: _numbers(part.iloc[:, place], request.notation) for place in request.numbers},
                expressions,
            )

    def types(self, notation: Notation, numbers: Collection[int]) -> list[str]:
        def own(cells: pd.Series) -> str:
            sized = {"float32": "FLOAT", "uint64": "UBIGINT"}.get(str(cells.dtype))
            return sized or _TYPES_BY_CONTENT.get(pd.api.types.infer_dtype(cells), "VARCHAR")

        return [own(cells) for _, cells in self.cells.items()]

    def stored_as(self, place: int) -> Literal["text", "category"] | None:
        if self.unit == "line":
            # A workbook's numbers are often stored as text by accident.
            return None
        cells = self.cells.iloc[:, place]
        is_category = isinstance(cells.dtype, pd.CategoricalDtype)
        if pd.api.types.infer_dtype(cells.cat.categories if is_category else cells) == "string":
            return "text"
        return "category" if is_category else None

    def line(self, row: int) -> int:
        return row if self._lines is None else self._lines[row]

    def sha256(self) -> str:
        if self.origin.files:
            return super().sha256()
        return hashlib.sha256(self.cells.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def _texts(cells: pd.Series, as_labels: bool = False) -> pd.Series:
    """The cells as text, or None. ``as_labels``: the number 1.0 is "1"."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple | np.ndarray | dict):
            plain = value.tolist() if isinstance(value, np.ndarray) else value
            return json.dumps(plain, default=as_label, skipkeys=True)
        if not as_labels:
            return str(value)
        return f"{value.as_shown}%" if isinstance(value, Percentage) else str(as_label(value))

    if cells.dtype == object or str(cells.dtype).endswith(">[pyarrow]"):
        texts = np.array([*map(text, cells.tolist()), None], dtype=object)[:-1]
        texts[cells.isna().to_numpy()] = None
    else:
        codes, values = pd.factorize(cells)
        own = values.to_numpy() if cells.dtype == np.float32 else values
        texts = np.array([*map(text, own), None], dtype=object)[codes]
    return pd.Series(texts, cells.index, dtype=object)


def _numbers(cells: pd.Series, notation: Notation) -> Numbers:
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        return Numbers(pd.Series(values, cells.index), pd.Series(dtype=object))
    if notation.in_percent:
        cells = cells.map(lambda cell: float(cell.as_shown) if isinstance(cell, Percentage) else cell)
    values = np.array([cell if isinstance(cell, int | float) else np.nan for cell in cells], dtype=np.float64)
    return Numbers(pd.Series(values, cells.index), _texts(cells[np.isnan(values)]).dropna())


def read_workbook(origin: Origin, layout: Layout) -> FrameSource:
    layout.allow(".xlsx", "decimal", "sheet", "skip_rows", "skip_footer")
    require("files", "openpyxl")
    import openpyxl

    _check_unpacked(origin, limits.MAX_WORKBOOK_BYTES)
    # openpyxl remarks on styles and extensions, which hold no data.
    with ignoring(UserWarning), origin.files[0].open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheet = _chosen_sheet(book, origin.name, layout.sheet)
        lines = enumerate(() if sheet is None else sheet.iter_rows(), 1)
        rows = [(line, [_shown(cell) for cell in cells]) for line, cells in lines if line > layout.skip_rows]
    rows = [(line, cells) for line, cells in rows if any(map(_is_filled, cells))]
    rows = rows[: max(len(rows) - layout.skip_footer, 0)]
    if not rows:
        raise InputError(f"{origin.name} is empty. Pass a file with a header and a row for each case.")
    width = max(len(cells) for _, cells in rows)
    header, *body = ([*cells, *[None] * (width - len(cells))] for _, cells in rows)
    names = ["" if name is None else str(name) for name in header]
    source = FrameSource(origin, pd.DataFrame(body, columns=names, dtype=object), [n for n, _ in rows[1:]])
    source.unit, source.header_hint, source.decimal = "line", header_hint(rows, None), layout.decimal
    return source


def read_arrays(origin: Origin, layout: Layout) -> FrameSource:
    layout.allow(".npz")
    _check_unpacked(origin, limits.MAX_ARRAY_BYTES)
    try:
        with np.load(origin.files[0], allow_pickle=False) as archive:
            arrays = dict(archive)
    except ValueError as error:
        raise InputError(
            f"{origin.name} holds an array that cannot be read safely ({error}). Save text as "
            "np.array(values, dtype=str), not as Python objects."
        ) from None
    arrays |= {name: array.astype(str) for name, array in arrays.items() if array.dtype.kind == "S"}
    classes = [str(as_label(name)) for name in arrays.pop("classes", np.empty(0)).ravel()]
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    if len({shape[0] for shape in shapes.values()}) != 1 or any(len(shape) > 2 for shape in shapes.values()):
        raise InputError(
            f"Each array of {origin.name} must have a row for each case, but their shapes are {shapes}."
        )
    columns, matrices = {}, {}
    for name, shape in shapes.items():
        if len(shape) == 1 or shape[1] == 1:
            columns[name] = arrays[name].ravel()
        else:
            names = classes if len(set(classes)) == shape[1] else map(str, range(shape[1]))
            matrices[name] = {label: f"{name}_{label}" for label in names}
            columns |= zip(matrices[name].values(), arrays[name].T, strict=True)
    frame = pd.DataFrame(columns)
    source = FrameSource(origin, frame, range(1, len(frame) + 1))
    source.matrices = matrices
    return source


def _check_unpacked(origin: Origin, limit: int) -> None:
    with zipfile.ZipFile(origin.files[0]) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    limit = min(limit, limits.memory_available() // 5)
    if size > limit:
        raise InputError(
            f"{origin.name} holds {size:,} bytes when unpacked, and the limit is {limit:,}. Save it as .csv "
            "or .parquet, which are read in blocks."
        )


def _chosen_sheet(book: Any, name: str, wanted: str | None) -> Any:
    for sheet in book.worksheets:
        # Some writers state a wrong size, which would cut the table short.
        sheet.reset_dimensions()
    sheets = {sheet.title: sheet for sheet in book.worksheets if any(map(_has_content, sheet.values))}
    tables = [title for title, sheet in sheets.items() if _is_table(sheet)]
    # Beside one table, a sheet of notes is no choice.
    if wanted is None and len(tables) == 1:
        wanted = tables[0]
    if wanted not in sheets and (wanted is not None or len(sheets) > 1):
        raise InputError(f"{name} has the sheets {list_names(list(sheets))}. Choose one with --sheet.")
    return sheets[wanted] if wanted else next(iter(sheets.values()), None)


def _is_table(sheet: Any) -> bool:
    rows = filter(_has_content, sheet.values)
    return sum(sum(map(_is_filled, cells)) > 1 for cells in islice(rows, 50)) > 1


def _has_content(cells: Sequence[object]) -> bool:
    return any(map(_is_filled, cells))


def _is_filled(cell: object) -> bool:
    return cell is not None and (not isinstance(cell, str) or bool(cell.strip()))


def _shown(cell: Any) -> Any:
    """A whole number that the sheet pads with zeros is an identifier, and keeps them."""
    if type(cell.value) in (int, float) and "%" in _FORMAT_TEXT.sub("", cell.number_format):
        return Percentage(cell.value)
    if type(cell.value) is int and len(cell.number_format) > 1 and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
