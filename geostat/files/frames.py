"""A table in memory, as a source of blocks: a data frame, a workbook's sheet, or an npz file."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import FloatArray
from geostat.files.cells import Notation
from geostat.files.engine import connect
from geostat.files.source import Block, Origin, Request, Source
from geostat.inputs.columns import as_label

_TYPES_BY_CONTENT = {
    "integer": "BIGINT",
    "floating": "DOUBLE",
    "mixed-integer-float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    "time": "TIME",
}


class FrameSource(Source):
    """A table in memory. ``lines`` numbers its rows, if it came from a file."""

    def __init__(self, origin: Origin, cells: pd.DataFrame, lines: Sequence[int] | None = None) -> None:
        self.origin, self.header, self._lines = origin, list(map(str, cells.columns)), lines
        self.cells = cells.reset_index(drop=True)

    def blocks(self, request: Request) -> Iterator[Block]:
        step, cells = self.block_rows(request), self.cells.iloc[: request.most_rows]
        for start in range(0, len(cells), step):
            part, carried = cells.iloc[start : start + step], []
            if request.carried:
                texts = {f"c{place}": _texts(part.iloc[:, place]) for place in range(part.shape[1])}
                carried = _evaluate(texts, request.carried)
            yield Block(
                range(start, start + len(part)),
                {place: _texts(part.iloc[:, place], as_labels=True) for place in request.texts},
                {place: _numbers(part.iloc[:, place]) for place in request.numbers},
                carried,
            )

    def types(self, notation: Notation) -> list[str]:
        def own(cells: pd.Series) -> str:
            sized = {"float32": "FLOAT", "uint64": "UBIGINT"}.get(str(cells.dtype))
            return sized or _TYPES_BY_CONTENT.get(pd.api.types.infer_dtype(cells), "VARCHAR")

        return [own(cells) for _, cells in self.cells.items()]

    def expected_rows(self) -> int:
        return len(self.cells)

    def line(self, row: int) -> int:
        return row if self._lines is None else self._lines[row]

    def sha256(self) -> str:
        if self.origin.files:
            return self.origin.sha256()
        return hashlib.sha256(self.cells.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def _evaluate(texts: Mapping[str, pd.Series], expressions: Sequence[str]) -> list[pd.Series]:
    with connect() as connection:
        connection.register("cells", pd.DataFrame(texts, dtype=object))
        typed = ", ".join(f"{name}::VARCHAR AS {name}" for name in texts)
        frame = connection.sql(f"SELECT {', '.join(expressions)} FROM (SELECT {typed} FROM cells)").df()
    return [column for _, column in frame.items()]


def _texts(cells: pd.Series, as_labels: bool = False) -> pd.Series:
    """The cells as text, or None. ``as_labels``: the number 1.0 is "1"."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple | np.ndarray | dict):
            plain = value.tolist() if isinstance(value, np.ndarray) else value
            return json.dumps(plain, default=as_label, skipkeys=True)
        return str(as_label(value) if as_labels else value)

    if cells.dtype == object or str(cells.dtype).endswith(">[pyarrow]"):
        texts = np.array([*map(text, cells.tolist()), None], dtype=object)[:-1]
        texts[cells.isna().to_numpy()] = None
    else:
        codes, values = pd.factorize(cells)
        own = values.to_numpy() if cells.dtype == np.float32 else values
        texts = np.array([*map(text, own), None], dtype=object)[codes]
    return pd.Series(texts, cells.index, dtype=object)


def _numbers(cells: pd.Series) -> tuple[FloatArray, pd.Series]:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=np.float64, na_value=np.nan), pd.Series(dtype=object)
    values = np.array([cell if isinstance(cell, int | float) else np.nan for cell in cells], dtype=np.float64)
    return values, _texts(cells[np.isnan(values)]).dropna()
