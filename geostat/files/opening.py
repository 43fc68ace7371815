"""Open a file, a folder, standard input or a data frame as a table, and join it to a table of labels."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from geostat._types import Data, IntArray
from geostat.exceptions import InputError, MissingExtraError
from geostat.files.binary import (
    PARQUET_ENDINGS,
    FrameSource,
    ParquetSource,
    parquet_files,
    read_arrays,
    read_workbook,
)
from geostat.files.cells import is_missing
from geostat.files.columns import Roles
from geostat.files.source import Layout, Numbers, Origin, Scratch, Source
from geostat.files.table import CaseTable
from geostat.files.text import DELIMITERS, JSON_ENDINGS, DelimitedSource, JsonLinesSource
from geostat.inputs.columns import label_key, loose
from geostat.inputs.containers import as_pandas_table

ENDINGS = (*DELIMITERS, *JSON_ENDINGS, *PARQUET_ENDINGS, ".xlsx", ".npz")
# A spreadsheet drops the zeros of 007, and pandas writes 7.0 beside a missing value.
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0+)?")
_ONE_CLASS = (
    "All its labels are the same. If a case that it lacks had no event, give such cases' label in absent=."
)
_OPPOSITES = {"0": "1", "false": "true", "no": "yes"}


def open_table(file: str | os.PathLike[str], layout: Layout | None = None) -> CaseTable:
    """The table at this path, where "-" is standard input."""
    path = Path(file)
    if str(file) == "-":
        origin, ending, is_packed = _kept("standard input", sys.stdin.buffer)
    elif not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    elif path.is_dir():
        origin, ending, is_packed = Origin(path.resolve().name, path, parquet_files(path)), ".parquet", False
    elif not path.is_file() or str(path).startswith("/dev/"):
        with path.open("rb") as stream:
            origin, ending, is_packed = _kept(str(path), stream)
    else:
        origin = Origin(path.name, path, [path])
        ending, is_packed = ending_of(path)
    table = CaseTable(_source(origin, ending, is_packed, layout or Layout()))
    if not any(table.first_texts.values()):
        raise InputError(f"{table.name} has a header but no rows. Pass a file with at least one case.")
    return table


def open_labels(file: Path, layout: Layout) -> CaseTable:
    """A second file shares the first one's encoding, but not its title, totals or choice of sheet."""
    is_delimited = ending_of(file)[0] in DELIMITERS
    return open_table(file, Layout(encoding=layout.encoding) if is_delimited else None)


def table_of_frame(frame: Data, name: str) -> CaseTable:
    return CaseTable(FrameSource(Origin(name), as_pandas_table(frame)))


def with_labels(predictions: CaseTable, labels: CaseTable | None, ids: str | None, roles: Roles) -> CaseTable:
    """The predictions, with their labels if those are in a second table."""
    if labels is None:
        if roles.absent is not None:
            raise InputError("absent= is the label of cases that a second table lacks. Give labels= too.")
        return predictions
    if ids is None:
        raise InputError(
            "Labels in a second table are joined by id. Name the column that both have with ids=."
        )
    return JoinedTable(predictions, labels, ids, roles)


def ending_of(path: Path) -> tuple[str, bool]:
    """The ending that gives the format, and whether .gz follows it."""
    is_packed = path.suffix.lower() == ".gz"
    return (path.with_suffix("") if is_packed else path).suffix.lower(), is_packed


def _kept(name: str, stream: IO[bytes]) -> tuple[Origin, str, bool]:
    """A stream can be read only once, and has no ending: its first bytes give its format."""
    copy = Scratch("input")
    with copy.path.open("w+b") as kept:
        shutil.copyfileobj(stream, kept, 1 << 20)
        kept.seek(0)
        start = kept.read(4).removeprefix(b"\xef\xbb\xbf")
    if start == b"PAR1":
        ending = ".parquet"
    elif start.startswith(b"{"):
        ending = ".jsonl"
    else:
        ending = ".csv"
    return Origin(name, None, [copy.path], copy), ending, start.startswith(b"\x1f\x8b")


def _source(origin: Origin, ending: str, is_packed: bool, layout: Layout) -> Source:
    if ending in DELIMITERS:
        return DelimitedSource(origin, ending, is_packed, layout)
    if ending in JSON_ENDINGS:
        return JsonLinesSource(origin, is_packed, layout)
    if ending not in ENDINGS or is_packed:
        raise InputError(
            f"{origin.name} is not of a kind that geostat reads. Save it as {', '.join(ENDINGS)}; text may "
            "also be packed as .gz."
        )
    if ending in PARQUET_ENDINGS:
        return ParquetSource(origin, layout)
    read = read_workbook if ending == ".xlsx" else read_arrays
    try:
        return read(origin, layout)
    except (InputError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        # Each library has its own errors for a damaged file, and no base class for them.
        raise InputError(
            f"{origin.name} cannot be read as a {ending} file ({error}). Save it again."
        ) from None


class JoinedTable(CaseTable):
    """The predictions' rows, with the outcome from the second table, and any column that only it has."""

    def __init__(self, predictions: CaseTable, labels: CaseTable, ids: str, roles: Roles) -> None:
        self._absent = None if roles.absent is None else str(roles.absent)
        # A table of ids alone lists the events.
        self._listed = _OPPOSITES.get(label_key(self._absent)) if len(labels.columns) == 1 else None
        self._outcome = outcome = [str(roles.label)] if self._listed else roles.outcome(labels)
        if self._absent is not None and len(outcome) != 1:
            raise InputError("absent= needs one column of labels. Name it with label=.")
        super().__init__(predictions.source)
        self.footprint, self.shows_progress = predictions.footprint, predictions.shows_progress
        replaced = {loose(name) for name in outcome}
        own = [name for name in predictions.columns if loose(name) not in replaced]
        taken = {loose(name) for name in own}
        self._labels, self._added = labels, [name for name in labels.columns if loose(name) not in taken]
        if self._listed:
            self._added = outcome
        self.columns = own + self._added
        self._rows = self._match(ids, [] if self._listed else outcome, roles)
        self._places = {name: place for name, place in self._places.items() if name not in self._added}
        self.first_texts |= {name: labels.first_texts.get(name, []) for name in self._added}
        if self._absent is not None:
            self.first_texts[outcome[0]] = self.texts(outcome[0]).cat.categories.tolist()

    @property
    def inputs(self) -> dict[str, CaseTable]:
        return {"": self, "labels": self._labels}

    def load(self, texts: Sequence[str] = (), numbers: Sequence[str] = ()) -> None:
        super().load(
            [name for name in texts if name not in self._added],
            [name for name in numbers if name not in self._added],
        )

    def texts(self, column: str, rows: IntArray | None = None) -> pd.Series:
        if column not in self._added:
            return super().texts(column, rows)
        unlisted = (self._absent or "") if column in self._outcome else ""
        if self._listed:
            texts = pd.Categorical([self._listed]).repeat(self._labels.n_rows)
        else:
            texts = self._labels.texts(column).array
        if unlisted not in texts.categories:
            texts = texts.add_categories(unlisted)
        found = texts.take(self._rows, allow_fill=True, fill_value=unlisted)
        joined = pd.Series(found.remove_unused_categories(), name=column)
        return joined if rows is None else joined.iloc[rows]

    def stored_as(self, column: str) -> str | None:
        return self._labels.stored_as(column) if column in self._added else super().stored_as(column)

    def raw_numbers(self, column: str) -> Numbers:
        if column not in self._added:
            return super().raw_numbers(column)
        values = np.append(self._labels.numbers(column, allow_missing=True), np.nan)[self._rows]
        return Numbers(pd.Series(values), pd.Series(dtype=object))

    def error(self, row: int, column: str, problem: str) -> InputError:
        if column in self._added and self._rows[row] >= 0:
            return self._labels.error(int(self._rows[row]), column, problem)
        return super().error(row, column, problem)

    def _match(self, ids: str, outcome: Sequence[str], roles: Roles) -> IntArray:
        """The row of the second table for each prediction, or -1."""
        labels, own_column, their_column = self._labels, self.find(ids), self._labels.find(ids)
        labels.load(texts=[their_column, *outcome])
        own, theirs = _keys(self, own_column), _keys(labels, their_column)
        # Several predictions may share an id only in a group, since they are not independent.
        if roles.groups is None and (repeats := own.duplicated()).any():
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
        with_none = "with none"
        if self._absent is not None:
            with_none = f"with none, and so labelled {self._absent!r}"
        elif unlabelled:
            first = int(np.argmax(rows < 0))
            problem = f"holds {own[first]!r}, which has no label in {labels.name} ({unlabelled:,} such rows)."
            lists_one_class = len(stated.drop_duplicates()) == 1
            # In a log, the first labels to come may happen to agree.
            if lists_one_class and roles.time is None:
                raise self.error(first, own_column, f"{problem} {_ONE_CLASS}")
            if lists_one_class:
                self.remarks.append(f"Warning: {labels.name} may list only the events. {_ONE_CLASS}")
            if roles.missing != "drop":
                remedy = 'Add their labels, or leave such rows out with missing="drop".'
                raise self.error(first, own_column, f"{problem} {remedy}")
        self.read_as[own_column] = "the id"
        self.remarks.append(
            f"Labels came from {labels.name}, by {own_column!r}. Predictions with a label: "
            f"{len(rows) - unlabelled:,}; {with_none}: {unlabelled:,}. Labels with no prediction: "
            f"{unused:,}; listed again: {copies.sum():,}."
        )
        return np.asarray(rows)


def _keys(table: CaseTable, column: str) -> pd.Index:
    """Letter case counts, since a wrong match would give a case another's label."""
    texts = table.texts(column)
    distinct, codes = texts.cat.categories.tolist(), texts.cat.codes.to_numpy()
    blank = np.array([len(text) < 8 and not text.isdigit() and is_missing(text) for text in distinct])[codes]
    if blank.any():
        raise table.error(int(np.argmax(blank)), column, "has no id, so its row cannot be joined. Add one.")
    keys = [found[1] if (found := _WHOLE_NUMBER.fullmatch(text)) else text for text in distinct]
    return pd.Index(np.array(keys, dtype=object)[codes], dtype=object)
