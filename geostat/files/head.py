"""The first rows of a table, which show what each column holds before the rest is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geostat._types import FloatArray
from geostat.files.cells import Notation, decimal_mark, parse_vector
from geostat.files.source import Request, Source

_MOST_ROWS, _MOST_CELLS = 2000, 100_000
_MOST_USUAL = 20


@dataclass(frozen=True)
class Element:
    """One class's entry in a column of lists or objects. A list has ``size`` entries."""

    column: str
    key: str | int
    size: int


class Head:
    def __init__(self, source: Source) -> None:
        places = range(len(source.header))
        most = min(_MOST_ROWS, max(_MOST_CELLS // max(len(places), 1), 20))
        self._texts: dict[str, list[str]] = {name: [] for name in source.header}
        self._places = {name: place for place, name in enumerate(source.header)}
        self._numbers: dict[str, FloatArray | None] = {}
        self.n_rows = 0
        for block in source.blocks(Request(texts=places, most_rows=most)):
            self.n_rows = block.rows.stop
            for name, place in self._places.items():
                cells = block.texts[place].tolist()
                self._texts[name] += [cell.strip() if isinstance(cell, str) else "" for cell in cells]

    def texts(self, column: str) -> list[str]:
        return self._texts[column]

    def usual(self, column: str) -> list[str]:
        """The values of a column that has only a few, as labels do."""
        values = [text for text in dict.fromkeys(self._texts[column]) if text]
        return values if len(values) <= _MOST_USUAL and self.n_rows >= 5 * _MOST_USUAL else []

    def decimal(self, columns: Iterable[str]) -> str | None:
        return decimal_mark(text for name in columns for text in self._texts.get(name, ()))

    def numbers(self, column: str, in_percent: bool) -> FloatArray | None:
        """None for a column that is mostly something else. Reading it in full finds any stray cell."""
        if column not in self._numbers:
            if column in self.elements:
                element = self.elements[column]
                vectors = map(parse_vector, self._texts[element.column])
                found = [entry(vector, element) for vector in vectors]
            else:
                notation = Notation(self.decimal([column]) or ".", in_percent)
                found = list(map(notation.parse, self._texts.get(column, ())))
            values = np.array(found, dtype=np.float64)
            self._numbers[column] = values if np.isfinite(values).sum() > found.count(None) else None
        return self._numbers[column]

    @cached_property
    def vectors(self) -> dict[str, dict[str, str]]:
        """For each column of lists or objects, the name that stands for each class's entry."""
        found: dict[str, dict[str, str]] = {}
        for name, element in self.elements.items():
            found.setdefault(element.column, {})[str(element.key)] = name
        return found

    @cached_property
    def elements(self) -> dict[str, Element]:
        found: dict[str, Element] = {}
        for column, texts in self._texts.items():
            first = parse_vector(next((text for text in texts if text.startswith(("[", "{"))), ""))
            keys: list[str | int] = [*first] if isinstance(first, dict) else [*range(len(first or ()))]
            if len(keys) > 1:
                found |= {f"{column}[{key}]": Element(column, key, len(keys)) for key in keys}
        return {name: element for name, element in found.items() if name not in self._places}


def entry(vector: dict[str, float] | list[float] | None, element: Element) -> float | None:
    """None unless the vector has the very classes of the first."""
    if vector is None or len(vector) != element.size:
        return None
    if isinstance(vector, dict):
        return vector.get(element.key) if isinstance(element.key, str) else None
    return vector[element.key] if isinstance(element.key, int) else None
