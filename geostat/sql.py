"""Pieces of SQL that SQLite and DuckDB read alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from geostat._types import Label
from geostat.exceptions import InputError

# Each column of one SELECT, as an expression in those of the one before.
Step: TypeAlias = dict[str, str]


class Covariate(NamedTuple):
    """A column of the table: a number, or with ``levels``, the place of its level, or -1 for a new one."""

    name: str
    levels: Sequence[str] | None = None


def names(stem: str, n: int) -> list[str]:
    return [f"{stem}{j}" for j in range(n)]


def identifier(name: str) -> str:
    return _quoted(str(name), '"')


def literal(value: Label) -> str:
    return _quoted(value, "'") if isinstance(value, str) else str(value).upper()


def number(value: float) -> str:
    """With an exponent, or DuckDB would read it as a decimal of fewer digits."""
    text = repr(float(value))
    if "e" not in text:
        text += "e0"
    return f"({text})" if value < 0 else text


def add(terms: Iterable[str]) -> str:
    return " + ".join(terms)


def linear(weights: Iterable[float], columns: Sequence[str]) -> str:
    return add(f"{number(weight)} * {column}" for weight, column in zip(weights, columns, strict=True))


def extreme(columns: Sequence[str], comparison: str, answers: Sequence[str] | None = None) -> str:
    """The greatest or least of the columns, or the answer in its place. A tie goes to the first.

    The two engines have no such function in common.
    """
    answers = answers or columns
    cases = (
        f"WHEN {' AND '.join(f'{column} {comparison} {later}' for later in columns[j + 1 :])} THEN "
        f"{answers[j]}"
        for j, column in enumerate(columns[:-1])
    )
    return f"CASE {' '.join(cases)} ELSE {answers[-1]} END"


def place_of_largest(columns: Sequence[str], order: Sequence[int]) -> str:
    """A tie goes to the first in that order."""
    return extreme([columns[j] for j in order], ">=", [str(j) for j in order])


def first_place(cases: Sequence[tuple[str, int]]) -> str:
    """The place beside the first condition that holds, or NULL."""
    if not cases:
        return "CAST(NULL AS INTEGER)"
    return f"CASE {' '.join(f'WHEN {condition} THEN {place}' for condition, place in cases)} END"


def pick(place: str, labels: Sequence[Label]) -> str:
    """The label in that place. A column has one type, so if any is text, all are."""
    if any(isinstance(name, str) for name in labels):
        labels = [str(name) for name in labels]
    return f"CASE {place} {' '.join(f'WHEN {j} THEN {literal(name)}' for j, name in enumerate(labels))} END"


def carry(columns: Iterable[str]) -> Step:
    return {name: name for name in columns}


def softmax(x: Sequence[str], q: Sequence[str]) -> list[Step]:
    return [
        carry(x) | {"top": extreme(x, ">=")},
        # Some engines take an underflow for an error.
        {v: f"CASE WHEN {v} - top < -700 THEN 0 ELSE EXP({v} - top) END" for v in x},
        carry(x) | {"total": add(x)},
        {new: f"{v} / total" for new, v in zip(q, x, strict=True)},
    ]


def _quoted(text: str, mark: str) -> str:
    if "\0" in text or (mark == '"' and not text):
        raise InputError(f"SQL cannot hold the name {text!r}. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark
