"""What the text of a cell means: no value, a number, or a number for each class."""

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geostat.inputs.columns import loose
from geostat.tables import escape_formula

# As SQL: what stands for no value in a column of text that is otherwise numbers or dates.
NO_VALUE = "('', 'NA', 'NaN', 'nan')"
# How R, pandas, databases and spreadsheets write "no value". As a label, a class's name comes first.
_MISSING = re.compile(
    r"|na|n/a|nan|<na>|null|none|-|\.|\\n|#n/a|#(div/0|value|ref|num|null)!|#name\?", re.IGNORECASE
)
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+(e[-+]?\d+)?\s*%?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\xa0\u202f\u2009](?=\d{3}(?!\d))")
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
# A minus sign, and the full-width point, minus and per cent. ``float`` itself reads any script's digits.
_TYPOGRAPHY = str.maketrans("\u2212\uff0e\uff0d\uff05", "-.-%")

# The numbers in one cell, by class or by place.
Vector = dict[str | int, float]


def plain_text(cell: object) -> str:
    """Without surrounding spaces, or the apostrophe that ``apply`` puts before what looks like a formula."""
    return without_apostrophe(cell.strip()) if isinstance(cell, str) else ""


def without_apostrophe(text: str) -> str:
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def natural_order(text: str) -> str:
    """A key by which "part 2" comes before "part 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text.strip()) is not None


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of most of these numbers. "1,234" may be a thousand, and so says nothing."""
    marks = [
        found[1]
        for text in texts
        if (found := _FRACTION.fullmatch(text)) is not None and not _THOUSANDS.fullmatch(text)
    ]
    return max(".,", key=marks.count) if marks else None


@dataclass(frozen=True)
class Notation:
    """How numbers are written. ``in_percent``: they are wanted as percentages, so "5%" is 5."""

    decimal: str = "."
    in_percent: bool = False

    @property
    def other_mark(self) -> str:
        return "," if self.decimal == "." else "."

    def parse(self, text: str) -> float | None:
        """The number; NaN for no value; or None for any other text."""
        # Weka puts a star before the largest probability of a row.
        plain = _THOUSANDS_SPACE.sub("", text.strip().removeprefix("*").translate(_TYPOGRAPHY))
        if self.other_mark not in plain and "_" not in plain:
            plain = plain.replace(",", ".")
            try:
                if not plain.endswith("%"):
                    return float(plain)
                # An exponent gives the very number that 0.194 does, which 19.4 / 100 is not.
                digits, _, power = plain[:-1].rstrip().lower().partition("e")
                return float(f"{digits}e{int(power or 0) - (0 if self.in_percent else 2)}")
            except ValueError:
                pass
        if is_missing(text):
            return np.nan
        return {"true": 1.0, "false": 0.0}.get(loose(text))

    def sql(self, text: str) -> str:
        """``parse`` for the usual cells of a column, and NULL for those that it leaves to ``parse``."""
        plain = text if self.decimal == "." else f"translate({text}, ',.', '._')"
        shift = "" if self.in_percent else "e-2"
        percentage = (
            f"CASE WHEN suffix({text}, '%') THEN TRY_CAST(rtrim({plain}[:-2]) || '{shift}' AS DOUBLE) END"
        )
        number = f"coalesce(TRY_CAST({plain} AS DOUBLE), {percentage})"
        # DuckDB would read 1_000 as a thousand.
        return f"CASE WHEN NOT contains({plain}, '_') THEN {number} END"


@dataclass(frozen=True)
class Element:
    """One class's entry in a column of lists or objects, each of which has ``size`` entries."""

    column: str
    key: str | int
    size: int

    def of(self, vector: Vector | None) -> float | None:
        """None unless the vector has the very classes of the first."""
        if vector is None or len(vector) != self.size:
            return None
        return vector.get(self.key)


def parse_vector(text: str) -> Vector | None:
    """The numbers of a list as JSON, NumPy or Spark prints it, or of an object with one for each class.

    Hugging Face's pipelines give a list of objects, each with a ``label`` and a ``score``, best first.
    """
    try:
        if text.startswith("[") and "{" in text:
            entries = _json_or_python(text)
            if len(entries) == 1 and isinstance(entries[0], list):
                entries = entries[0]
            scores = {str(entry["label"]): float(entry["score"]) for entry in entries}
            return {name: scores[name] for name in sorted(scores, key=natural_order)}
        if text.startswith("[") and text.endswith("]"):
            items = text[1:-1].replace(",", " ").replace("null", "nan").replace("None", "nan")
            return dict(enumerate(map(float, items.split())))
        if text.startswith("{"):
            found = _json_or_python(text)
            if found.keys() == {"type", "size", "indices", "values"}:
                return _spark_vector(found["size"], found["indices"], found["values"])
            return {name: np.nan if value is None else float(value) for name, value in found.items()}
    except (ValueError, TypeError, LookupError, AttributeError, SyntaxError, RecursionError):
        pass
    return None


def _json_or_python(text: str) -> Any:
    """pandas writes a cell that holds objects as Python prints it."""
    try:
        return json.loads(text.replace("'", '"') if '"' not in text else text)
    except ValueError:
        return ast.literal_eval(text)


def _spark_vector(size: int | None, indices: list[int] | None, values: list[float]) -> Vector:
    if indices is None:
        return dict(enumerate(map(float, values)))
    entries = dict(zip(indices, values, strict=True))
    return {place: float(entries.get(place, 0.0)) for place in range(min(size or 0, 100_000))}


def is_numeric(sql_type: str) -> bool:
    return _NUMERIC_TYPE.fullmatch(sql_type) is not None


def is_nested(sql_type: str) -> bool:
    return sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP", "UNION"))
