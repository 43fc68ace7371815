"""A table whose columns are read when they are first needed, and whose errors name the line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from geostat._types import FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.files.cells import Notation, is_missing
from geostat.files.columns import Numbers, TextCollector, block_numbers
from geostat.files.head import Head
from geostat.files.limits import FITTING, Footprint
from geostat.files.source import Block, Request, Source
from geostat.inputs.columns import list_names
from geostat.inputs.naming import loose

# So few fit in any memory that holds the libraries.
_FEW_CELLS = 1_000_000


class Sheet:
    """Rows are known by their positions, from 0.

    Before reading columns, set ``in_percent`` if "5%" is to be 5, and ``footprint`` for a command that needs
    more memory than a fit. ``read_as`` gathers what each column was read as, and ``remarks`` what else the
    user should be told.
    """

    def __init__(self, source: Source) -> None:
        self.source, self.head = source, Head(source)
        self.in_percent, self.shows_progress = False, True
        self.footprint: Footprint = FITTING
        self.read_as: dict[str, str] = {}
        self.remarks: list[str] = []
        self._decimal, self._n_rows = source.decimal, -1
        self._texts: dict[str, pd.Series] = {}
        self._numbers: dict[str, Numbers] = {}

    @property
    def name(self) -> str:
        return self.source.origin.name

    @property
    def path(self) -> Path | None:
        return self.source.origin.path

    @property
    def columns(self) -> list[str]:
        return self.source.header

    @property
    def arrays(self) -> Mapping[str, Mapping[str, str]]:
        """For each matrix, or column of lists, the name that stands for each class's column."""
        return {**self.source.arrays, **self.head.vectors}

    @property
    def n_rows(self) -> int:
        if self._n_rows < 0:
            self._n_rows = sum(len(block.rows) for block in self.source.blocks(Request()))
        return self._n_rows

    @cached_property
    def sha256(self) -> str:
        return self.source.sha256()

    @property
    def inputs(self) -> dict[str, "Sheet"]:
        """The tables behind this one, by what each adds to its role."""
        return {"": self}

    def matches(self, name: object) -> list[str]:
        """The columns of exactly this name, or failing that, of nearly this name."""
        exact, near = self._by_name
        return exact.get(str(name)) or near.get(loose(name), [])

    def find(self, name: object) -> str:
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
        if not found:
            raise InputError(
                f"{self.name} has no column {name!r}; its columns are {list_names(self.columns, 12)}. "
                f"{self.source.header_hint or 'Name one of those.'}"
            )
        return found[0]

    def notation(self, columns: Sequence[str]) -> Notation:
        """A file has one decimal mark: that of the first columns of numbers that show one."""
        self._decimal = self._decimal or self.head.decimal(columns)
        return Notation(self._decimal or ".", self.in_percent)

    def stream(
        self, texts: Sequence[str], numbers: Sequence[str], carried: Sequence[str] = ()
    ) -> Iterator[tuple[Block, dict[str, Numbers]]]:
        """One pass over the file, which keeps nothing."""
        elements = {name: self.head.elements[name] for name in numbers if name in self.head.elements}
        lists = [element.column for element in elements.values()]
        places = {name: place for place, name in enumerate(self.source.header)}
        request = Request(
            texts=[places[name] for name in dict.fromkeys([*texts, *lists])],
            numbers=[places[name] for name in numbers if name not in elements],
            notation=self.notation(numbers),
            carried=carried,
            usual={
                places[name]: own for name in texts if name not in lists and (own := self.head.usual(name))
            },
        )
        total, rows, is_quiet = self.source.expected_rows(), 0, not self.shows_progress
        with tqdm(
            desc=self.name,
            total=total,
            unit=" rows",
            unit_scale=True,
            delay=3,
            mininterval=0.5,
            leave=False,
            disable=is_quiet,
        ) as bar:
            for block in self.source.blocks(request):
                yield block, block_numbers(block, numbers, places, elements, request.notation)
                rows = block.rows.stop
                bar.update(len(block.rows))
        self._n_rows = rows

    def load(self, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> None:
        """Read, in one pass, those of these columns that are not yet in memory."""
        collectors = {name: TextCollector() for name in texts if name not in self._texts}
        parts: dict[str, list[Numbers]] = {name: [] for name in numbers if name not in self._numbers}
        if not collectors and not parts:
            return
        width = len(parts) + 2 * max(len(collectors) - 1, 0)
        most = self._most_rows(width)
        for block, found in self.stream(list(collectors), list(parts)):
            if block.rows.stop > most:
                raise self.footprint.refusal(self.name, f"over {most:,}", width)
            for name, collector in collectors.items():
                collector.add(block.texts[self.source.header.index(name)])
            for name, own in parts.items():
                own.append(found[name])
        self._texts |= {name: collector.finish().rename(name) for name, collector in collectors.items()}
        self._numbers |= {name: Numbers.join(parts.pop(name)) for name in list(parts)}

    def forget_numbers(self) -> None:
        """Free their memory, once a sample holds them."""
        self._numbers.clear()

    def texts(self, column: str) -> pd.Series:
        """A categorical column of text without surrounding spaces, which is empty where there is no value."""
        self.load(texts=[column])
        return self._texts[column]

    def first_texts(self, column: str) -> list[str]:
        return self.head.texts(column)

    def raw_numbers(self, column: str) -> Numbers:
        self.load(numbers=[column])
        return self._numbers[column]

    def numbers(self, column: str, allow_missing: bool, rows: IntArray | None = None) -> FloatArray:
        found = self.raw_numbers(column)
        return self.checked(found if rows is None else found.take(rows), column, allow_missing)

    def checked(self, found: Numbers, column: str, allow_missing: bool) -> FloatArray:
        strange = [text for text in found.unread.unique() if not is_missing(text)]
        if strange:
            row = int(found.unread.index[found.unread == strange[0]][0])
            raise self.error(row, column, self._not_a_number(strange[0], column))
        if not allow_missing and (gaps := np.isnan(found.values)).any():
            row = int(found.rows[int(np.argmax(gaps))])
            how_many = int(gaps.sum()) if len(found.rows) == self._n_rows else 1
            raise self.no_value(row, column, found.unread.get(row, ""), how_many)
        return found.values

    def no_value(self, row: int, column: str, text: str, how_many: int) -> InputError:
        found = f"holds {text.strip()!r} in place of a value" if text.strip() else "is empty"
        others = f" ({how_many:,} such rows)" if how_many > 1 else ""
        return self.error(
            row, column, f'{found}{others}. Correct it, or leave such rows out with missing="drop".'
        )

    def place(self, row: int) -> str:
        return f"{self.name}, {self.source.unit} {self.source.line(row)}"

    def error(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.place(row)}, column {column!r} {problem}{self._footer_hint(row)}")

    @contextmanager
    def located(self) -> Iterator[None]:
        """Turn the library's "Row 5 (index 7)" into this file's name and line."""
        try:
            yield
        except InputError as error:
            found = re.match(r"Row (\d+)(?: \(index (\d+)\))?", str(error))
            if found is None:
                raise
            row, rest = int(found[2] or found[1]), str(error)[found.end() :]
            raise InputError(f"{self.place(row)}{rest}{self._footer_hint(row)}") from None

    @cached_property
    def _by_name(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        exact: dict[str, list[str]] = {}
        near: dict[str, list[str]] = {}
        for column in [*self.columns, *self.head.elements]:
            exact.setdefault(column, []).append(column)
            near.setdefault(loose(column), []).append(column)
        return exact, near

    def _most_rows(self, numbers: int) -> float:
        """A table that is plainly too long is refused before it is read."""
        expected = self.source.expected_rows()
        if not self.source.origin.files or (expected is not None and expected * max(numbers, 2) < _FEW_CELLS):
            return np.inf
        most = self.footprint.most_rows(numbers)
        if expected is not None and expected > 1.5 * most:
            raise self.footprint.refusal(self.name, f"about {expected:,}", numbers)
        return most

    def _not_a_number(self, text: str, column: str) -> str:
        if column in self.head.elements:
            size = self.head.elements[column].size
            return f"holds {text[:80]!r}, which is not {size} numbers like the first row's. Correct it."
        remedy, other = "Correct it.", Notation(self._decimal or ".").other_mark
        if loose(text) == loose(column):
            remedy = "The header is repeated there, as when files are joined. Remove that row."
        elif other in text and self.source.origin.files:
            remedy = (
                f"If {other!r} is the file's decimal mark, pass --decimal {other!r}; if it separates "
                "thousands, save the numbers without it."
            )
        return f"holds {text[:80]!r}, which is not a number. {remedy}"

    def _footer_hint(self, row: int) -> str:
        expected = self.source.expected_rows() or 0
        is_far = self._n_rows < 0 and expected > 2 * row + 100_000
        if self.source.unit != "line" or row == 0 or is_far or (rest := self.n_rows - row) > 3:
            return ""
        return f" If that is a totals row or a note below the table, pass --skip-footer {rest}."
