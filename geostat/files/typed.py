"""Files whose columns have types of their own: JSON Lines, and Parquet files and folders."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from geostat.exceptions import InputError
from geostat.files.cells import Notation
from geostat.files.engine import file_literal, literal
from geostat.files.layout import Layout
from geostat.files.source import Origin, QuerySource
from geostat.files.text import TextFile

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")


def is_numeric(kind: str) -> bool:
    return _NUMERIC.fullmatch(kind) is not None


def is_nested(kind: str) -> bool:
    return kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION"))


class JsonLinesSource(QuerySource):
    unit = "line"

    def __init__(self, origin: Origin, is_packed: bool, layout: Layout) -> None:
        layout.allow(".jsonl", "decimal", "encoding")
        self.origin, self.decimal = origin, layout.decimal
        self.text = TextFile(origin, is_packed, layout.encoding, 0, is_json=True)
        self._reader = f"read_json({self.text.sql}, format = 'newline_delimited', records = true"
        if next(self._lines(), None) is None:
            raise InputError(f"{origin.name} is empty. Pass a file with an object on each line.")
        # Every line is looked at, since a key may first occur in the last.
        options = "sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
        with self.reading() as connection:
            found = connection.sql(f"DESCRIBE FROM {self._reader}, hive_partitioning = false, {options})")
            described = found.fetchall()
        self.header = [name for name, *_ in described]
        # A string that looks like a date or a UUID stays the string that it is.
        self._types = [
            kind if is_numeric(kind) or is_nested(kind) or kind in ("BOOLEAN", "JSON") else "VARCHAR"
            for _, kind, *_ in described
        ]

    def query(self) -> str:
        columns = ", ".join(f"{literal(name)}: 'JSON'" for name in self.header)
        names = [f"j{place}" for place in range(len(self.header))]
        texts = ", ".join(f"j{place} ->> '$' AS c{place}" for place in range(len(names)))
        rows = f"{self._reader}, hive_partitioning = false, columns = {{{columns}}})"
        return f"SELECT *, {texts}, false AS irregular FROM {rows} AS t({', '.join(names)})"

    def check_rows(self) -> None:
        for number, line in self._lines():
            try:
                problem = None if isinstance(json.loads(line), dict) else "it is no object"
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", "it is nested too deeply")
            if problem:
                raise InputError(
                    f"{self.origin.name}, line {number} is not one JSON object ({problem}). Put each case on "
                    "a line of its own; if the file was cut short, save it again."
                )

    def types(self, notation: Notation) -> list[str]:
        return self._types

    def expected_rows(self) -> int:
        return self.text.expected_lines()

    def line(self, row: int) -> int:
        return next(islice(self._lines(), row, None))[0]

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.text.lines() as stream:
            yield from ((number, line) for number, line in enumerate(stream, 1) if line.strip())


class ParquetSource(QuerySource):
    """Folders named ``site=a`` below the one given add a column, as Spark and pandas mean them to."""

    def __init__(self, origin: Origin, layout: Layout) -> None:
        layout.allow(".parquet")
        self.origin, folder = origin, origin.path if origin.path and origin.path.is_dir() else None
        below = _partition_keys(origin.files[0].relative_to(folder).parent) if folder else set()
        above = _partition_keys(folder.absolute()) - below if folder and below else set()
        options = "hive_partitioning = " + ("true, hive_types_autocast = false" if below else "false")
        files = ", ".join(map(file_literal, origin.files))
        self._rows = f"read_parquet([{files}], union_by_name = true, {options})"
        with self.reading() as connection:
            described = connection.sql(f"DESCRIBE FROM {self._rows}").fetchall()
            self._n_rows: int = connection.sql(f"SELECT count(*) FROM {self._rows}").fetchall()[0][0]
        self._kept = [place for place, (name, *_) in enumerate(described) if name not in above]
        self.header, self._types = ([described[place][part] for place in self._kept] for part in (0, 1))

    def query(self) -> str:
        items = []
        for place, (own, kind) in enumerate(zip(self._kept, self._types, strict=True)):
            value = f"#{own + 1}"
            text = f"to_json({value})" if is_nested(kind) else value
            if kind == "BOOLEAN":
                text = f"CASE {value} WHEN true THEN 'True' WHEN false THEN 'False' END"
            items.append(f"{text}::VARCHAR AS c{place}, {value} AS value{place}")
        return f"SELECT {', '.join(items)}, false AS irregular FROM {self._rows}"

    def number(self, place: int, notation: Notation) -> str:
        is_typed = is_numeric(self._types[place])
        return f"value{place}::DOUBLE" if is_typed else super().number(place, notation)

    def types(self, notation: Notation) -> list[str]:
        return self._types

    def expected_rows(self) -> int:
        return self._n_rows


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
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _partition_keys(folder: Path) -> set[str]:
    return {part.partition("=")[0] for part in folder.parts if "=" in part}
