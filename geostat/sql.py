"""What maps and rules write their SQL with. It is standard SQL, which ``export`` shortens and translates.

Columns have lower-case names, and keywords and functions upper-case ones. A row that cannot be used is NULL
in every column of scores, and each step must keep it so. PostgreSQL takes a product that underflows to zero
for an error, which would stop the whole query, so no step may multiply or divide a tiny number unguarded.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from geostat._types import Label

# New columns, as expressions in those of any earlier step. A name that is used again replaces the old column.
Step: TypeAlias = dict[str, str]

# Smaller numbers count as zero where that cannot show. A product of three larger ones does not underflow.
NEGLIGIBLE = 1e-100


class Covariate(NamedTuple):
    """A column of the table: a number, or with ``levels``, the place of its level, or -1 for a new one."""

    name: str
    levels: Sequence[str] | None = None


def names(stem: str, n: int) -> list[str]:
    return [f"{stem}{j}" for j in range(n)]


def literal(value: Label) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return str(value).upper()


def number(value: float) -> str:
    """With an exponent, or some engines would read it as a decimal of fewer digits."""
    text = repr(float(value))
    if "e" not in text:
        text += "e0"
    return f"({text})" if value < 0 else text


def add(terms: Iterable[str]) -> str:
    return " + ".join(terms)


def linear(weights: Iterable[float], columns: Sequence[str]) -> str:
    pairs = zip(weights, columns, strict=True)
    terms = [f"{number(weight)} * {column}" for weight, column in pairs if abs(weight) >= NEGLIGIBLE]
    return add(terms) or f"0 * {columns[0]}"


def greatest(columns: Sequence[str]) -> str:
    """Of plain names. Engines differ on a NULL among numbers, so all or none must be NULL."""
    return f"GREATEST({', '.join(columns)})" if len(columns) > 1 else columns[0]


def least(columns: Sequence[str]) -> str:
    return f"LEAST({', '.join(columns)})" if len(columns) > 1 else columns[0]


def place_of_largest(columns: Sequence[str], order: Sequence[int]) -> str:
    """A tie goes to the first in that order."""
    return f"CASE {greatest(columns)} {' '.join(f'WHEN {columns[j]} THEN {j}' for j in order)} END"


def first_place(cases: Sequence[tuple[str, int]]) -> str:
    """The place beside the first condition that holds, or NULL."""
    if not cases:
        return "NULLIF(0, 0)"  # Engines name the type of integers differently.
    return f"CASE {' '.join(f'WHEN {condition} THEN {place}' for condition, place in cases)} END"


def pick(place: str, labels: Sequence[Label]) -> str:
    """The label in that place. A column has one type, so if any is text, all are."""
    if any(isinstance(name, str) for name in labels):
        labels = [str(name) for name in labels]
    return f"CASE {place} {' '.join(f'WHEN {j} THEN {literal(name)}' for j, name in enumerate(labels))} END"


def exp_below(value: str, top: str) -> str:
    """``exp(value - top)``, where that is at most 1."""
    return f"CASE WHEN {value} - {top} < -700 THEN 0 ELSE EXP({value} - {top}) END"


def softmax(scores: Sequence[str], q: Sequence[str]) -> list[Step]:
    if len(scores) == 2:
        limits = "CASE WHEN log_odds > 700 THEN {} WHEN log_odds < -700 THEN {} ELSE"
        return [
            {"log_odds": f"{scores[1]} - {scores[0]}"},
            {
                q[0]: f"{limits.format(0, 1)} 1 / (1 + EXP(log_odds)) END",
                q[1]: f"{limits.format(1, 0)} 1 / (1 + EXP(-log_odds)) END",
            },
        ]
    powers = names("power", len(scores))
    return [
        {"top": greatest(scores)},
        {power: exp_below(score, "top") for power, score in zip(powers, scores, strict=True)},
        {"power_sum": add(powers)},
        {new: f"{power} / power_sum" for new, power in zip(q, powers, strict=True)},
    ]
