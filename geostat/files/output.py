"""What ``apply`` adds to each row, and what a writer of any format offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from geostat._types import FloatArray, IntArray, Label
from geostat.files.cells import Notation
from geostat.files.source import NO_VALUE, Source
from geostat.files.typed import is_nested, is_numeric


@dataclass(frozen=True)
class AddedColumns:
    """``notation`` is the input's."""

    numbers: Sequence[str]
    decision: str
    decisions: Sequence[Label]
    deferred: str | None
    notation: Notation

    @property
    def names(self) -> list[str]:
        return [*self.numbers, self.decision, *([self.deferred] if self.deferred else [])]


@dataclass(frozen=True)
class Added:
    """A block's values: a column for each of the numbers, and each row's place among the decisions, or -1."""

    numbers: FloatArray
    choices: IntArray


class Writer(ABC):
    """``carried`` is the SQL for what it needs of the input's own columns."""

    carried: Sequence[str]

    @abstractmethod
    def write(self, carried: Sequence[pd.Series], added: Added) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Complete the file, after the last block."""

    def release(self) -> None:  # noqa: B027
        """Let go of what is open, whether or not the file is complete."""


def typed(source: Source, place: int, kind: str, notation: Notation) -> str:
    """SQL for a column's values, from its text."""
    cell = f"c{place}"
    if not source.is_typed:
        if kind == "VARCHAR":
            return f"nullif({cell}, '')"
        value = f"replace(trim({cell}), ',', '.')" if notation.decimal == "," else f"trim({cell})"
        if kind == "DOUBLE":
            value = Notation(notation.decimal).sql(f"trim({cell})")
        return f"CASE WHEN trim({cell}) NOT IN {NO_VALUE} THEN ({value})::{kind} END"
    if kind == "JSON":
        return cell
    return f"{cell}::JSON::{kind}" if is_nested(kind) else f"{cell}::{kind}"


def is_fractional(kind: str) -> bool:
    return is_numeric(kind) and "INT" not in kind
