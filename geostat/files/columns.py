"""A column's blocks as numbers, or as categories of text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geostat._types import FloatArray, IntArray
from geostat.files.cells import Notation, parse_vector
from geostat.files.head import Element, entry
from geostat.files.source import Block


@dataclass(frozen=True)
class Numbers:
    """``values`` is NaN where a cell holds no number, and ``unread`` has such cells' texts, by row."""

    rows: range | IntArray
    values: FloatArray
    unread: pd.Series

    @classmethod
    def join(cls, parts: Sequence["Numbers"]) -> "Numbers":
        values = np.concatenate([np.empty(0), *(part.values for part in parts)])
        unread = [part.unread for part in parts if len(part.unread)]
        return cls(range(len(values)), values, pd.concat(unread) if unread else pd.Series(dtype=object))

    def take(self, rows: IntArray) -> "Numbers":
        return Numbers(rows, self.values[rows], self.unread[self.unread.index.isin(rows)])


def block_numbers(
    block: Block,
    names: Sequence[str],
    places: Mapping[str, int],
    elements: Mapping[str, Element],
    notation: Notation,
) -> dict[str, Numbers]:
    found, lists = {}, dict.fromkeys(element.column for element in elements.values())
    texts = {column: block.texts[places[column]].fillna("") for column in lists}
    vectors = {column: [parse_vector(text.strip()) for text in own.tolist()] for column, own in texts.items()}
    for name in names:
        if element := elements.get(name):
            entries = np.array([entry(vector, element) for vector in vectors[element.column]], dtype=object)
            unread = texts[element.column][np.equal(entries, None)]  # type: ignore[call-overload]
            found[name] = Numbers(block.rows, entries.astype(np.float64), unread.astype(object))
            continue
        values, unread = block.numbers[places[name]]
        if len(unread):
            codes, distinct = pd.factorize(unread)
            parsed, values = np.array(list(map(notation.parse, distinct)), np.float64)[codes], values.copy()
            values[unread.index - block.rows.start] = parsed
            unread = unread[np.isnan(parsed)]
        found[name] = Numbers(block.rows, values, unread)
    return found


class TextCollector:
    """Gathers a column as codes, so that a label that occurs a million times is kept once."""

    def __init__(self) -> None:
        self._codes: list[IntArray] = [np.empty(0, np.int32)]
        self._texts: list[str] = []

    def add(self, cells: pd.Series) -> None:
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        self._codes.append((codes + len(self._texts)).astype(np.int32))
        self._texts += [text.strip() if isinstance(text, str) else "" for text in distinct.tolist()]

    def finish(self) -> pd.Series:
        merged, distinct = pd.factorize(np.array(self._texts, dtype=object))
        codes = merged.astype(np.int32)[np.concatenate(self._codes)]
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object), validate=False))
