"""CSV and JSON Lines. DuckDB renders each row in two halves: the input's columns, and the added ones."""

import codecs
import json
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np
import pandas as pd

from geostat.exceptions import InputError
from geostat.files.delimited import DelimitedSource
from geostat.files.engine import connect, literal
from geostat.files.output import Added, AddedColumns, Writer, is_fractional, typed
from geostat.files.source import Source
from geostat.files.typed import JsonLinesSource, is_nested
from geostat.tables import escape_formula

# ``escape_formula``, for DuckDB.
_FORMULA = r"^[\s\pZ\x0b\x1c-\x1f\x85]*[=+\-@]"
_NUMBER = r"[\s\pZ]*[-+]?((\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?)?[\s\pZ]*"


class _LineWriter(Writer):
    """``carried`` is the first half, as bytes; ``ending`` the second, from x0, x1, ... and ``choice``."""

    def __init__(self, stream: IO[bytes], encoding: str, start: str, ending: str) -> None:
        self._stream, self._start, self._ending = stream, start, ending
        self._encoder, self._is_utf8 = codecs.getincrementalencoder(encoding)(), encoding == "utf-8"
        self._resources = ExitStack()
        self._connection = self._resources.enter_context(connect())

    def write(self, carried: Sequence[pd.Series], added: Added) -> None:
        columns = {f"x{place}": column for place, column in enumerate(added.numbers.T)}
        self._connection.register("added", pd.DataFrame(columns | {"choice": added.choices}))
        endings = self._connection.sql(f"SELECT encode({self._ending}) AS x FROM added").fetchnumpy()["x"]
        halves = np.column_stack([carried[0].to_numpy(), endings]).ravel().tolist()
        lines = b"".join([self._start.encode(), *halves])
        try:
            rest = memoryview(lines if self._is_utf8 else self._encoder.encode(lines.decode()))
        except UnicodeEncodeError as error:
            raise InputError(
                f"The letter {error.object[error.start]!r} of a class's name cannot be written in the "
                "input's encoding. Save the input as UTF-8, or write .xlsx."
            ) from None
        self._start = ""
        # An unbuffered standard output may take only part, and raise nothing.
        while rest:
            rest = rest[self._stream.write(rest) :]

    def release(self) -> None:
        self._resources.close()


class DelimitedWriter(_LineWriter):
    """With the input's decimal mark, encoding and byte-order mark, and by default its line ends."""

    def __init__(
        self, stream: IO[bytes], source: Source, added: AddedColumns, delimiter: str, line_end: str | None
    ) -> None:
        text = source.text if isinstance(source, DelimitedSource) else None
        line_end = line_end or (text.line_end if text else "\r\n")
        self._delimiter, between, mark = delimiter, literal(delimiter), added.notation.decimal
        cells = [f"c{place}" for place in range(len(source.header))]
        if mark == "," and source.is_typed:
            kinds = zip(cells, source.types(added.notation), strict=True)
            cells = [f"replace({cell}, '.', ',')" if is_fractional(kind) else cell for cell, kind in kinds]
        # A file with no quotation mark has no cell that needs one.
        is_plain = isinstance(source, DelimitedSource) and source.delimiter == delimiter
        is_plain = is_plain and text is not None and not text.has_quotes
        cells = [_disarmed(cell) if is_plain else self._quoted(_disarmed(cell), cell) for cell in cells]
        self.carried = [f"encode(concat({f', {between}, '.join(cells)}))"]
        numbers = [f"x{place}::VARCHAR" for place in range(len(added.numbers))]
        if mark == ",":
            numbers = [f"replace({number}, '.', ',')" for number in numbers]
            numbers = [self._quoted(number, number) for number in numbers] if delimiter == "," else numbers
        ends = [[self._cell(str(name)), "False"] for name in added.decisions]
        ends = [[*end[: 1 + bool(added.deferred)]] for end in [["", "True"], *ends]]
        choices = ", ".join(literal(delimiter.join(end) + line_end) for end in ends)
        ending = f"concat({between}, {f', {between}, '.join(numbers)}, {between}, [{choices}][choice + 2])"
        header = delimiter.join(map(self._cell, [*source.header, *added.names])) + line_end
        start = "\ufeff" * bool(text and text.has_mark) + header
        super().__init__(stream, text.encoding if text else "utf-8", start, ending)

    def _cell(self, text: str) -> str:
        text = escape_formula(text)
        return '"' + text.replace('"', '""') + '"' if set(text) & {*'"\r\n', self._delimiter} else text

    def _quoted(self, text: str, cell: str) -> str:
        marks = " OR ".join(f"contains({cell}, {literal(mark)})" for mark in '"\r\n' + self._delimiter)
        return f"""CASE WHEN {marks} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END"""


class JsonLinesWriter(_LineWriter):
    def __init__(self, stream: IO[bytes], source: Source, added: AddedColumns) -> None:
        parts = []
        for place, (name, kind) in enumerate(zip(source.header, source.types(added.notation), strict=True)):
            value = f"to_json({typed(source, place, kind, added.notation)})"
            if isinstance(source, JsonLinesSource):
                value = f"j{place}"
            elif is_nested(kind) or kind == "JSON":
                value = f"c{place}"
            elif kind in ("FLOAT", "DOUBLE"):
                # JSON has no NaN or infinity.
                value = f"CASE WHEN isfinite({typed(source, place, kind, added.notation)}) THEN {value} END"
            parts.append(f"{_key(name, ', ' if place else '{')}, coalesce({value}::VARCHAR, 'null')")
        self.carried = [f"encode(concat({', '.join(parts)}))"]
        numbers = [f"{_key(name)}, coalesce(x{k}::VARCHAR, 'null')" for k, name in enumerate(added.numbers)]
        ends = [
            {added.decision: name} | ({added.deferred: name is None} if added.deferred else {})
            for name in [None, *added.decisions]
        ]
        choices = ", ".join(literal(", " + json.dumps(end, ensure_ascii=False)[1:] + "\n") for end in ends)
        super().__init__(stream, "utf-8", "", f"concat({', '.join(numbers)}, [{choices}][choice + 2])")


def _key(name: str, before: str = ", ") -> str:
    return literal(f"{before}{json.dumps(name, ensure_ascii=False)}: ")


def _disarmed(cell: str) -> str:
    """The first test spares nearly every cell the other two."""
    return (
        f"CASE WHEN ascii({cell}) BETWEEN 46 AND 60 OR ascii({cell}) BETWEEN 65 AND 126 THEN {cell} "
        f"WHEN regexp_matches({cell}, '{_FORMULA}') AND NOT regexp_full_match({cell}, '{_NUMBER}') "
        f"THEN '''' || {cell} ELSE {cell} END"
    )
