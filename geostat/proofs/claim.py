"""A claim is a function from its parameters to a derivation.

A parameter given as text is parsed as a fraction, and never evaluated.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from string import ascii_lowercase
from typing import Any, Literal

import sympy as sp

from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_count
from geostat.proofs.goal import Goal
from geostat.proofs.steps import Step
from geostat.proofs.theorems import Theorem

# Fraction would spend minutes on "1e999999999", so lengths and exponents are limited first.
_NUMBER = re.compile(r"[-+]?(\d{1,30}/\d{1,30}|(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?)")


@dataclass(frozen=True)
class Number:
    """An exact fraction, strictly between ``above`` and ``below`` where those are given."""

    meaning: str
    default: str | None = None
    above: int | None = None
    below: int | None = None

    def read(self, name: str, value: object) -> sp.Rational:
        number = _fraction(name, value)
        if self.above is not None and number <= self.above:
            raise InputError(f"{name} must be above {self.above}, not {number}.")
        if self.below is not None and number >= self.below:
            raise InputError(f"{name} must be below {self.below}, not {number}.")
        return sp.Rational(number.numerator, number.denominator)


@dataclass(frozen=True)
class Whole:
    """A whole number. ``most`` keeps the check to seconds."""

    meaning: str
    least: int
    most: int
    default: int | None = None

    def read(self, name: str, value: object) -> int:
        number = _fraction(name, value)
        check_count(name, int(number) if number.denominator == 1 else value, least=self.least, most=self.most)
        return int(number)


@dataclass(frozen=True)
class Choice:
    meaning: str
    choices: tuple[str, ...]
    default: str | None = None

    def read(self, name: str, value: object) -> str:
        check_choice(name, value, self.choices)
        return str(value)


Parameter = Number | Whole | Choice


def classes(most: int, least: int = 2, default: int | None = None) -> Whole:
    return Whole("the number of classes", least, most, default)


def _fraction(name: str, value: object) -> Fraction:
    # A float is read by its printed digits, so that 0.1 is a tenth.
    if isinstance(value, str | Real | Decimal) and _NUMBER.fullmatch(text := str(value).strip()):
        try:
            return Fraction(text)
        except ZeroDivisionError:
            pass
    raise InputError(
        f"{name} must be a number such as 7, 0.25 or 1/4, of at most 30 digits, not {str(value)[:40]!r}."
    )


Finding = Literal[
    "false statement", "slip in a constant", "faulty reason", "counterexample to an open question"
]
Origin = Literal["sources", "geostat"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Derivation:
    """A statement and its decided steps. All text is plain, except ``formula``, which is LaTeX."""

    statement: str
    scope: str = ""
    formula: str = ""
    assumptions: Sequence[str] = ()
    steps: Sequence[Step] = ()
    leans_on: Sequence[str] = ()
    correction: str = ""
    unchecked: str = ""
    source: str = ""
    goals: Sequence[Goal] = ()
    quote: str = ""
    finding: Finding | None = None

    def __post_init__(self) -> None:
        # The scope of a chained claim is printed from its goals, so that words cannot widen it.
        if self.goals:
            scopes = dict.fromkeys(goal.scope for goal in self.goals if goal.scope)
            object.__setattr__(self, "scope", "; ".join(scopes) or "as stated")


def chained(words: str, *theorems: Theorem, also: Sequence[Step] = (), **remarks: Any) -> Derivation:
    """A claim that is its theorems' goals. ``words`` introduce them, and may hold no number.

    The steps in ``also`` lie outside the chain: they tie it to a formula, or show a constant to be the best.
    """
    goals = [theorem.goal for theorem in theorems]
    return Derivation(
        statement=f"{words} {formal_statement(goals)}",
        formula=formal_formula(goals),
        goals=goals,
        # A lemma that two theorems share is shown once.
        steps=[*{id(step): step for theorem in theorems for step in theorem.steps}.values(), *also],
        leans_on=list(dict.fromkeys(name for theorem in theorems for name in theorem.leans_on)),
        **remarks,
    )


def fixed(variable: sp.Symbol, value: int | None) -> dict[sp.Expr, int]:
    """The abbreviation that fixes a goal's variable, unless it is left general."""
    return {} if value is None else {variable: value}


def formal_statement(goals: Sequence[Goal]) -> str:
    if len(goals) == 1:
        return goals[0].text
    return " ".join(f"({letter}) {goal.text}" for letter, goal in zip(ascii_lowercase, goals, strict=False))


def formal_formula(goals: Sequence[Goal]) -> str:
    lines = r" \\ ".join(line for goal in goals for line in goal.latex)
    return rf"\begin{{gathered}} {lines} \end{{gathered}}"


@dataclass(frozen=True)
class Claim:
    id: str
    derive: Callable[..., Derivation]
    parameters: Mapping[str, Parameter]
    origin: Origin = "sources"

    def read(self, given: Mapping[str, object]) -> dict[str, object]:
        """The value of every parameter. None asks for the default."""
        for name in given:
            if name not in self.parameters:
                known = "; ".join(f"{key}, {kind.meaning}" for key, kind in self.parameters.items())
                remedy = f"It takes: {known}." if known else "It takes none."
                raise InputError(f"{self.id} has no parameter {name!r}. {remedy}")
        values: dict[str, object] = {}
        for name, kind in self.parameters.items():
            value = kind.default if given.get(name) is None else given[name]
            values[name] = None if value is None else kind.read(name, value)
        return values


def claim(id: str, **parameters: Parameter) -> Callable[[Callable[..., Derivation]], Claim]:
    return lambda derive: Claim(id, derive, parameters)


def guarantee(id: str, **parameters: Parameter) -> Callable[[Callable[..., Derivation]], Claim]:
    """A claim that geostat itself makes."""
    return lambda derive: Claim(id, derive, parameters, "geostat")


def times(constant: object) -> str:
    """A factor as it is written before a term: nothing for 1, and in brackets unless it is a whole number."""
    text = str(constant)
    if text == "1":
        return ""
    return f"{text} " if text.isdigit() else f"({text}) "


def over(constant: object, name: str) -> str:
    return f"{constant}/{name}" if str(constant).isdigit() else f"({constant})/{name}"


def listed(sizes: Sequence[int]) -> str:
    return "c = " + ", ".join(map(str, sizes))
