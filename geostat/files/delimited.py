"""CSV and its kin. DuckDB finds the delimiter and reads the rows; Python's csv names a malformed line."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice

import duckdb

from geostat._process_state import long_csv_fields
from geostat.exceptions import InputError
from geostat.files.cells import Notation
from geostat.files.engine import Scratch, connect, file_literal, literal
from geostat.files.layout import Layout
from geostat.files.source import NO_VALUE, Block, Origin, QuerySource, Request
from geostat.files.text import TextFile

DELIMITERS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
MAX_ROW_BYTES = 4_000_000
# Every option that DuckDB would otherwise guess, and by which it could skip a row.
_DIALECT = (
    "skip = 0, quote = '\"', escape = '\"', comment = '', "
    f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {2 * MAX_ROW_BYTES}"
)
# The line by which a file tells Excel its delimiter.
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)

Record = tuple[int, list[str]]


class DelimitedSource(QuerySource):
    unit = "line"
    is_typed = False

    def __init__(self, origin: Origin, kind: str, is_packed: bool, layout: Layout) -> None:
        layout.allow(kind, "delimiter", "decimal", "encoding", "skip_rows", "skip_footer")
        self.origin, self.kind, self.layout, self.decimal = origin, kind, layout, layout.decimal
        self.text = TextFile(origin, is_packed, layout.encoding, layout.skip_rows)
        declared = None if layout.skip_rows else _DECLARATION.fullmatch(self.text.first_line)
        if declared:
            self.text = TextFile(origin, is_packed, layout.encoding, 1)
        self.delimiter = (
            layout.delimiter or (declared[1] if declared else self._sniffed()) or DELIMITERS[kind]
        )
        self._is_checked = False
        with self._records() as records:
            first = list(islice(records, 20 + layout.skip_footer))
        first = first[: max(len(first) - layout.skip_footer, 0)]
        if not first:
            raise InputError(f"{origin.name} is empty. Pass a file with a header and a row for each case.")
        self.header, self.header_hint = first[0][1], header_hint(first, self.delimiter)
        if any(self._is_ragged(cells) for _, cells in first):
            self.check_rows()

    def query(self) -> str:
        width = len(self.header)
        names = [f"c{place}" for place in range(width + 1)]
        # Strict mode refuses mixed line ends and spare delimiters, so ``check_rows`` takes its place.
        # No cell is the null string, so only a short row has nulls. Only a long one fills the last column.
        rows = (
            f"read_csv({self.text.sql}, {_DIALECT}, auto_detect = false, header = false, strict_mode = "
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
        if request.most_rows is None and self.text.has_quotes:
            self.check_rows()
        return super().blocks(request)

    def buffer_bytes(self) -> int:
        return 64_000_000 + 500_000 * len(self.header)

    def check_rows(self) -> None:
        if self._is_checked:
            return
        with self._records() as records:
            for place, (line, cells) in enumerate(records):
                if len(cells) != len(self.header) and self._is_ragged(cells):
                    rest = 1 + sum(1 for _ in islice(records, self.layout.skip_footer + 3))
                    if rest > self.layout.skip_footer:
                        raise self._ragged(line, len(cells), place, rest)
        self._is_checked = True

    def types(self, notation: Notation) -> list[str]:
        """A column is typed only if every cell survives it: "007" and a 20-digit id stay text."""
        mark = rf"\{notation.decimal}"
        number = rf"-?((0|[1-9]\d{{0,14}})|(0|[1-9]\d*)?{mark}\d+)([eE][-+]?\d{{1,3}})?\s*%?"
        patterns = {
            "BIGINT": r"-?(0|[1-9]\d{0,18})",
            "DOUBLE": number,
            "BOOLEAN": "(?i)true|false",
            "DATE": r"\d{4}-\d\d-\d\d",
            "TIMESTAMP": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?",
        }
        cells, kinds = [], []
        for place in range(len(self.header)):
            cell = f"c{place}"
            cells.append(f"CASE WHEN trim({cell}) NOT IN {NO_VALUE} THEN trim({cell}) END {cell}")
            tests = " ".join(
                f"WHEN bool_and(regexp_full_match({cell}, '{pattern}')"
                + (
                    ""
                    if kind == "DOUBLE"
                    else f" AND ({cell} IS NULL OR TRY_CAST({cell} AS {kind}) IS NOT NULL)"
                )
                + f") THEN '{kind}'"
                for kind, pattern in patterns.items()
            )
            kinds.append(f"CASE {tests} ELSE 'VARCHAR' END")
        with self.reading() as connection:
            sql = f"SELECT {', '.join(kinds)} FROM (SELECT {', '.join(cells)} FROM ({self.query()}))"
            return list(connection.sql(sql).fetchall()[0])

    def expected_rows(self) -> int:
        return self.text.expected_lines()

    def line(self, row: int) -> int:
        with self._records() as records:
            return next(islice(records, row + 1, None))[0]

    @cached_property
    def _footer_limit(self) -> str:
        if not self.layout.skip_footer:
            return ""
        with self._records() as records:
            return f"LIMIT {sum(1 for _ in records) - 1 - self.layout.skip_footer}"

    def _sniffed(self) -> str | None:
        """From the header alone, which has no decimal commas, free text or malformed rows to mislead."""
        sample, header = Scratch("header.csv"), ""
        with self.text.lines() as stream:
            for line in islice(filter(str.strip, stream), 20):
                header += line.rstrip("\r\n")
                if header.count('"') % 2 == 0:
                    break
        sample.path.write_text(header + "\n", encoding="utf-8")
        options = f"{_DIALECT}, header = true, all_varchar = true"
        with connect() as connection, suppress(duckdb.Error):
            sql = f"SELECT Delimiter, len(Columns) FROM sniff_csv({file_literal(sample.path)}, {options})"
            delimiter, width = connection.sql(sql).fetchall()[0]
            return str(delimiter) if width > 1 else None
        return None

    @contextmanager
    def _records(self) -> Iterator[Iterator[Record]]:
        """The rows that are not blank, each with the line that it starts on."""
        line = first = self.text.skip_rows + 1

        def numbered() -> Iterator[Record]:
            nonlocal line
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield line, cells
                line = first + reader.line_num

        with long_csv_fields(MAX_ROW_BYTES), self.text.lines() as stream:
            reader = csv.reader(stream, delimiter=self.delimiter, strict=True)
            try:
                yield numbered()
            except csv.Error as error:
                cause = f"a cell of over {MAX_ROW_BYTES:,} characters, or " * ("field limit" in str(error))
                raise InputError(
                    f"{self.origin.name}, line {line} has {cause}a stray or unclosed quotation mark "
                    f"({error}). Correct it, or if the fields are not separated by {self.delimiter!r}, pass "
                    "--delimiter."
                ) from None

    def _is_ragged(self, cells: Sequence[str]) -> bool:
        return len(cells) < len(self.header) or bool("".join(cells[len(self.header) :]).strip())

    def _ragged(self, line: int, found: int, place: int, rest: int) -> InputError:
        hint, width = self.header_hint if place <= 3 else "", len(self.header)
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
