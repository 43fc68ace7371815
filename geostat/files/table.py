"""A table of cases, whose columns are read when they are first needed, and whose errors name the line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from geostat._progress import progress_bar
from geostat._types import FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.files.cells import (
    Element,
    Notation,
    decimal_mark,
    is_missing,
    parse_vector,
    plain_text,
    without_apostrophe,
)
from geostat.files.limits import FITTING, Footprint
from geostat.files.source import Block, Numbers, Request, Source
from geostat.inputs.columns import list_names, loose

_FIRST_ROWS, _FIRST_CELLS = 2000, 100_000
_MOST_USUAL = 20


class CaseTable:
    """Rows are known by their positions, from 0. The first rows are read at once, to show what is where.

    Before reading columns, set ``in_percent`` if "5%" is to be 5, and ``footprint`` for a command that needs
    more memory than a fit. ``read_as`` gathers what each column was read as, and ``remarks`` what else the
    user should be told.
    """

    def __init__(self, source: Source) -> None:
        self.source, self.columns = source, list(map(without_apostrophe, source.header))
        self.in_percent, self.shows_progress = False, True
        self.footprint: Footprint = FITTING
        self.read_as: dict[str, str] = {}
        self.remarks: list[str] = []
        self._places = {name: place for place, name in enumerate(self.columns)}
        self._decimal = source.decimal
        self._n_rows: int | None = None
        self._texts: dict[str, pd.Series] = {}
        self._numbers: dict[str, Numbers] = {}
        self._first_numbers: dict[str, FloatArray | None] = {}
        self.first_texts: dict[str, list[str]] = {name: [] for name in self.columns}
        most = min(_FIRST_ROWS, max(_FIRST_CELLS // max(len(self.columns), 1), 20))
        for block in source.blocks(Request(texts=range(len(self.columns)), most_rows=most)):
            for name, place in self._places.items():
                self.first_texts[name] += map(plain_text, block.texts[place].tolist())

    @property
    def name(self) -> str:
        return self.source.origin.name

    @property
    def path(self) -> Path | None:
        return self.source.origin.path

    @cached_property
    def elements(self) -> dict[str, Element]:
        """The entries of each column of lists or objects, which stand as columns named like ``p[cat]``."""
        found: dict[str, Element] = {}
        for column, texts in self.first_texts.items():
            first = parse_vector(next((text for text in texts if text.startswith(("[", "{"))), ""))
            if first is not None and len(first) > 1:
                found |= {f"{column}[{key}]": Element(column, key, len(first)) for key in first}
        return {name: element for name, element in found.items() if name not in self._places}

    @cached_property
    def vectors(self) -> Mapping[str, Mapping[str, str]]:
        """For each matrix, or column of lists or objects, the name that stands for each class's column."""
        found: dict[str, dict[str, str]] = {}
        for name, element in self.elements.items():
            found.setdefault(element.column, {})[str(element.key)] = name
        return {**self.source.matrices, **found}

    @property
    def n_rows(self) -> int:
        if self._n_rows is None:
            self._n_rows = sum(len(block.rows) for block in self.source.blocks(Request()))
        return self._n_rows

    @cached_property
    def sha256(self) -> str:
        return self.source.sha256()

    @property
    def inputs(self) -> dict[str, "CaseTable"]:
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
        texts = (text for name in columns for text in self.first_texts.get(name, ()))
        self._decimal = self._decimal or decimal_mark(texts)
        return Notation(self._decimal or ".", self.in_percent)

    def stored_as(self, column: str) -> str | None:
        return self.source.stored_as(self._places[column]) if column in self._places else None

    def texts_in(self, block: Block, column: str) -> pd.Series:
        return block.texts[self._places[column]]

    def first_numbers(self, column: str) -> FloatArray | None:
        """None for a column that is mostly something else. Reading it in full finds any stray cell."""
        if column not in self._first_numbers:
            if element := self.elements.get(column):
                found = [element.of(parse_vector(text)) for text in self.first_texts[element.column]]
            else:
                texts = self.first_texts[column] if column in self._places else []
                found = list(map(Notation(decimal_mark(texts) or ".", self.in_percent).parse, texts))
            values = np.array(found, dtype=np.float64)
            self._first_numbers[column] = values if np.isfinite(values).sum() > found.count(None) else None
        return self._first_numbers[column]

    def stream(
        self, texts: Sequence[str], numbers: Sequence[str], expressions: Sequence[str] = ()
    ) -> Iterator[tuple[Block, dict[str, Numbers]]]:
        """One pass over the file, which keeps nothing."""
        elements = {name: self.elements[name] for name in numbers if name in self.elements}
        lists = list(dict.fromkeys(element.column for element in elements.values()))
        plain = [name for name in dict.fromkeys(numbers) if name not in elements]
        usual = {self._places[name]: self._usual(name) for name in texts if name not in lists}
        request = Request(
            texts=[self._places[name] for name in dict.fromkeys([*texts, *lists])],
            numbers=[self._places[name] for name in plain],
            notation=self.notation(numbers),
            expressions=expressions,
            usual={place: values for place, values in usual.items() if values},
        )
        rows, total = 0, self.source.expected_rows
        with progress_bar(
            self.shows_progress, self.name, total=total, unit=" rows", unit_scale=True, delay=3
        ) as bar:
            for block in self.source.blocks(request):
                found = {name: _parsed(block.numbers[self._places[name]], request.notation) for name in plain}
                for column in lists:
                    found |= _entries(self.texts_in(block, column), column, elements)
                yield block, found
                rows = block.rows.stop
                bar.update(len(block.rows))
        self._n_rows = rows

    def load(self, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> None:
        """Read, in one pass, those of these columns that are not yet in memory."""
        text_parts = {name: [_as_categories(pd.Series([]))] for name in texts if name not in self._texts}
        number_parts: dict[str, list[Numbers]] = {name: [] for name in numbers if name not in self._numbers}
        if not text_parts and not number_parts:
            return
        width = len(number_parts) + 2 * max(len(text_parts) - 1, 0)
        most = self._most_rows(width)
        for block, found in self.stream(list(text_parts), list(number_parts)):
            if block.rows.stop > most:
                raise self.footprint.refusal(self.name, f"over {most:,}", width)
            for name, categories in text_parts.items():
                categories.append(_as_categories(self.texts_in(block, name)))
            for name, parts in number_parts.items():
                parts.append(found[name])
        for name, categories in text_parts.items():
            self._texts[name] = pd.Series(union_categoricals(categories), name=name)
        for name in list(number_parts):
            self._numbers[name] = _joined(number_parts.pop(name))

    def forget_numbers(self) -> None:
        """Free their memory, once a sample holds them."""
        self._numbers.clear()

    def texts(self, column: str, rows: IntArray | None = None) -> pd.Series:
        """A categorical column of text without surrounding spaces, which is empty where there is no value."""
        self.load(texts=[column])
        return self._texts[column] if rows is None else self._texts[column].iloc[rows]

    def raw_numbers(self, column: str) -> Numbers:
        self.load(numbers=[column])
        return self._numbers[column]

    def numbers(self, column: str, allow_missing: bool, rows: IntArray | None = None) -> FloatArray:
        return self.checked(self.raw_numbers(column).take(rows), column, allow_missing)

    def checked(self, found: Numbers, column: str, allow_missing: bool) -> FloatArray:
        for row, text in found.unread.drop_duplicates().items():
            if not is_missing(text):
                raise self.error(row, column, self._not_a_number(text, column))
        values: FloatArray = found.values.to_numpy()
        if not allow_missing and (gaps := np.isnan(values)).any():
            row = int(found.values.index[np.argmax(gaps)])
            how_many = int(gaps.sum()) if len(values) == self._n_rows else 1
            raise self.no_value(row, column, found.unread.get(row, ""), how_many)
        return values

    def no_value(self, row: int, column: str, text: str, how_many: int, hint: str = "") -> InputError:
        found = f"holds {text.strip()!r} in place of a value" if text.strip() else "is empty"
        others = f" ({how_many:,} such rows)" if how_many > 1 else ""
        return self.error(
            row, column, f'{found}{others}. Correct it, or leave such rows out with missing="drop".{hint}'
        )

    def place(self, row: int) -> str:
        return f"{self.name}, {self.source.unit} {self.source.line(row)}"

    def error(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.place(row)}, column {column!r} {problem}{self._footer_hint(row)}")

    @contextmanager
    def located(self, rows: IntArray | None = None) -> Iterator[None]:
        """Turn the library's "Row 5", which counts among ``rows``, into this file's name and line."""
        try:
            yield
        except InputError as error:
            found = re.match(r"Row (\d+)(?: \(index (\d+)\))?", str(error))
            if found is None:
                raise
            row, rest = int(found[2] or found[1]), str(error)[found.end() :]
            if rows is not None:
                row = int(rows[row])
            if rest.startswith(" has the label"):
                rest += " If such a case has no outcome, leave it out by naming its label in void=."
            raise InputError(f"{self.place(row)}{rest}{self._footer_hint(row)}") from None

    @cached_property
    def _by_name(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        exact: dict[str, list[str]] = {}
        near: dict[str, list[str]] = {}
        for column in [*self.columns, *self.elements]:
            exact.setdefault(column, []).append(column)
            near.setdefault(loose(column), []).append(column)
        return exact, near

    def _usual(self, column: str) -> list[str]:
        """The values of a column that has only a few, as labels do."""
        texts = self.first_texts[column]
        values = [text for text in dict.fromkeys(texts) if text]
        return values if len(values) <= _MOST_USUAL and len(texts) >= 5 * _MOST_USUAL else []

    def _most_rows(self, numbers: int) -> float:
        """A table that is plainly too long is refused before it is read."""
        expected = self.source.expected_rows
        if not self.source.origin.files:
            return np.inf
        most = self.footprint.most_rows(numbers)
        if expected > 1.5 * most:
            raise self.footprint.refusal(self.name, f"about {expected:,}", numbers)
        return most

    def _not_a_number(self, text: str, column: str) -> str:
        if column in self.elements:
            size = self.elements[column].size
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
        is_far = self._n_rows is None and self.source.expected_rows > 2 * row + 100_000
        if self.source.unit != "line" or row == 0 or is_far or (rest := self.n_rows - row) > 3:
            return ""
        return f" If that is a totals row or a note below the table, pass --skip-footer {rest}."


def _as_categories(cells: pd.Series) -> pd.Categorical:
    """A label that occurs a million times is kept once."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    merged, texts = pd.factorize(np.array(list(map(plain_text, distinct.tolist())), dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(texts, dtype=object), validate=False)


def _parsed(found: Numbers, notation: Notation) -> Numbers:
    """Python reads the few cells that the source could not."""
    if not len(found.unread):
        return found
    codes, distinct = pd.factorize(found.unread)
    parsed = np.array(list(map(notation.parse, distinct)), np.float64)[codes]
    values = found.values.copy()
    values.loc[found.unread.index] = parsed
    return Numbers(values, found.unread[np.isnan(parsed)])


def _entries(cells: pd.Series, column: str, elements: Mapping[str, Element]) -> dict[str, Numbers]:
    texts, found = cells.fillna("").astype(object), {}
    vectors = [parse_vector(text.strip()) for text in texts]
    for name, element in elements.items():
        if element.column == column:
            entries = [element.of(vector) for vector in vectors]
            unread = texts[[entry is None for entry in entries]]
            found[name] = Numbers(pd.Series(entries, cells.index, np.float64), unread)
    return found


def _joined(parts: Sequence[Numbers]) -> Numbers:
    values = np.concatenate([np.empty(0), *(part.values for part in parts)])
    unread = [part.unread for part in parts if len(part.unread)]
    return Numbers(pd.Series(values, copy=False), pd.concat(unread) if unread else pd.Series(dtype=object))
