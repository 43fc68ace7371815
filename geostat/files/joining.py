"""Predictions in one table, and their labels in another, joined by id."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from geostat._types import IntArray
from geostat.exceptions import InputError
from geostat.files.cells import is_missing
from geostat.files.columns import Numbers
from geostat.files.sheet import Sheet
from geostat.inputs.naming import loose

# A spreadsheet drops the zeros of 007, and pandas writes 7.0 beside a missing value.
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0+)?")


class JoinedSheet(Sheet):
    """The predictions' rows, with the outcome from the second table, and any column that only it has.

    A prediction with no label has an empty one if ``allows_unlabelled``. Several predictions may share an id
    only if ``allows_repeats``, since they are not independent.
    """

    def __init__(
        self,
        predictions: Sheet,
        labels: Sheet,
        ids: str,
        outcome: Sequence[str],
        allows_unlabelled: bool,
        allows_repeats: bool,
    ) -> None:
        self._labels, self._added = labels, []
        super().__init__(predictions.source)
        self.footprint, self.shows_progress = predictions.footprint, predictions.shows_progress
        own, wanted = {loose(name) for name in predictions.columns}, {loose(name) for name in outcome}
        self._added = [name for name in labels.columns if loose(name) in wanted or loose(name) not in own]
        self._hidden = wanted
        self._rows = self._match(ids, outcome, allows_unlabelled, allows_repeats)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.source.header if loose(name) not in self._hidden] + self._added

    @property
    def inputs(self) -> dict[str, Sheet]:
        return {"": self, "labels": self._labels}

    def load(self, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> None:
        super().load(*([name for name in own if name not in self._added] for own in (texts, numbers)))

    def texts(self, column: str) -> pd.Series:
        if column not in self._added:
            return super().texts(column)
        texts = self._labels.texts(column)
        texts = texts if "" in texts.cat.categories else texts.cat.add_categories("")
        found = texts.array.take(self._rows, allow_fill=True, fill_value="")
        return pd.Series(found.remove_unused_categories(), name=column)

    def first_texts(self, column: str) -> list[str]:
        return (self._labels.head if column in self._added else self.head).texts(column)

    def raw_numbers(self, column: str) -> Numbers:
        if column not in self._added:
            return super().raw_numbers(column)
        values = np.append(self._labels.numbers(column, allow_missing=True), np.nan)[self._rows]
        return Numbers(range(len(values)), values, pd.Series(dtype=object))

    def error(self, row: int, column: str, problem: str) -> InputError:
        if column in self._added and self._rows[row] >= 0:
            return self._labels.error(int(self._rows[row]), column, problem)
        return super().error(row, column, problem)

    def _match(
        self, ids: str, outcome: Sequence[str], allows_unlabelled: bool, allows_repeats: bool
    ) -> IntArray:
        """The row of the second table for each prediction, or -1."""
        labels, own_column, their_column = self._labels, self.find(ids), self._labels.find(ids)
        labels.load(texts=[their_column, *outcome])
        own, theirs = _keys(self, own_column), _keys(labels, their_column)
        if not allows_repeats and (repeats := own.duplicated()).any():
            problem = (
                f"repeats an id ({repeats.sum():,} such rows), so one label would count several times. "
                "Remove the repeats; or if they are one patient's, name the column in groups= too."
            )
            raise self.error(int(np.argmax(repeats)), own_column, problem)
        stated = pd.DataFrame({place: labels.texts(name) for place, name in enumerate(outcome)})
        copies, is_repeated = stated.assign(id=theirs).duplicated().to_numpy(), theirs.duplicated()
        if (conflicts := is_repeated & ~copies).any():
            problem = (
                f"repeats an id with another label ({conflicts.sum():,} such rows). Keep one label for each."
            )
            raise labels.error(int(np.argmax(conflicts)), their_column, problem)
        firsts = np.flatnonzero(~is_repeated)
        rows = np.append(firsts, -1)[theirs[firsts].get_indexer(own)]
        unlabelled, unused = int((rows < 0).sum()), len(firsts) - len(np.unique(rows[rows >= 0]))
        if unlabelled == len(rows):
            raise InputError(
                f"No id of {self.name}, such as {own[0]!r}, is among those of {labels.name}, such as "
                f"{theirs[0]!r}. Check that {ids!r} holds the same ids in both."
            )
        if unlabelled and not allows_unlabelled:
            problem = (
                f"holds {own[np.argmax(rows < 0)]!r}, which has no label in {labels.name} ({unlabelled:,} "
                "such "
                'rows). Add their labels, or leave such rows out with missing="drop".'
            )
            raise self.error(int(np.argmax(rows < 0)), own_column, problem)
        self.read_as[own_column] = "the id"
        self.remarks.append(
            f"Labels came from {labels.name}, by {own_column!r}. Predictions with a label: "
            f"{len(rows) - unlabelled:,}; with none: {unlabelled:,}. Labels with no prediction: {unused:,}; "
            f"listed again: {copies.sum():,}."
        )
        return np.asarray(rows)


def _keys(sheet: Sheet, column: str) -> pd.Index:
    """Letter case counts, since a wrong match would give a case another's label."""
    texts = sheet.texts(column)
    distinct, codes = texts.cat.categories.tolist(), texts.cat.codes.to_numpy()
    blank = np.array([len(text) < 8 and not text.isdigit() and is_missing(text) for text in distinct])[codes]
    if blank.any():
        raise sheet.error(int(np.argmax(blank)), column, "has no id, so its row cannot be joined. Add one.")
    keys = [found[1] if (found := _WHOLE_NUMBER.fullmatch(text)) else text for text in distinct]
    return pd.Index(np.array(keys, dtype=object)[codes], dtype=object)
