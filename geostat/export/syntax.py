"""Pieces of SQL that SQLite and DuckDB read alike."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from geostat._types import Label
from geostat.exceptions import InputError

# Each column of one SELECT, as an expression in those of the one before.
Step: TypeAlias = dict[str, str]


def names(stem: str, n: int) -> list[str]:
    return [f"{stem}{j}" for j in range(n)]


def identifier(name: str) -> str:
    return _quoted(str(name), '"')


def literal(value: Label) -> str:
    return _quoted(value, "'") if isinstance(value, str) else str(value).upper()


def number(value: float) -> str:
    """With an exponent, or DuckDB would read it as a decimal of fewer digits."""
    text = repr(float(value))
    return f"({text}{'e0' * ('e' not in text)})" if value < 0 else f"{text}{'e0' * ('e' not in text)}"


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


def _quoted(text: str, mark: str) -> str:
    if "\0" in text or (mark == '"' and not text):
        raise InputError(f"SQL cannot hold the name {text!r}. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark
