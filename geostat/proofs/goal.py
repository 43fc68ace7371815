"""What a chained claim asserts, as sympy objects. Its printed forms are made from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp

from geostat.proofs.terms import (
    GENERIC,
    eq,
    free_generics,
    latex,
    omega,
    plain,
    substitute,
)


@dataclass(frozen=True, repr=False)
class Goal:
    """Whenever the ``hypotheses`` hold, so do the ``conclusions``.

    ``where`` holds abbreviations. Each may use those before it.
    """

    hypotheses: Sequence[sp.Rel]
    conclusions: Sequence[sp.Rel]
    where: Mapping[sp.Expr, Any] = field(default_factory=dict)

    def spelled_out(self) -> "Goal":
        """The same goal with no abbreviation."""
        hypotheses, conclusions = (
            [spell_out(relation, self.where) for relation in part]
            for part in (self.hypotheses, self.conclusions)
        )
        return Goal(hypotheses, conclusions)

    @cached_property
    def text(self) -> str:
        hypotheses, conclusions, where = self._parts(plain, "{} for all {}", "{} is a {}")
        text = f"Suppose {'; '.join(hypotheses)}. Then " if hypotheses else "Exactly, "
        return text + "; ".join(conclusions) + (f". Here {'; '.join(where)}." if where else ".")

    @cached_property
    def latex(self) -> list[str]:
        """Lines, each short enough for a page."""
        parts = self._parts(latex, r"{} \ (\forall {})", r"{} \text{{ is a {}}}")
        lines = []
        for word, relations in zip(("if", "then", "where"), parts, strict=True):
            rows: list[str] = []
            for relation in relations:
                if rows and len(rows[-1] + relation) < 130:
                    rows[-1] += rf", \quad {relation}"
                else:
                    rows.append(relation)
            if rows:
                lines += [rf"\text{{{word} }} {rows[0]}", *rows[1:]]
        return lines

    def __repr__(self) -> str:
        return f"<Goal: {self.text}>"

    def _parts(self, show: Callable[[Any], str], for_all: str, is_a: str) -> tuple[list[str], ...]:
        def quantified(relation: sp.Rel) -> str:
            generics = ", ".join(sorted(map(show, free_generics(relation) - {omega})))
            return for_all.format(show(relation), generics) if generics else show(relation)

        whole = self.spelled_out()
        relations = sp.Tuple(*whole.hypotheses, *whole.conclusions)
        # A sort is a hypothesis too, so it is printed.
        variables = (relations.free_symbols - GENERIC) | relations.atoms(sp.core.function.AppliedUndef)
        sorts = sorted(is_a.format(show(each), name) for each in variables if (name := _sort(each)))
        return (
            [*sorts, *map(quantified, self.hypotheses)],
            [*map(quantified, self.conclusions)],
            [show(eq(name, value)) for name, value in self.where.items()],
        )


def spell_out(term: Any, where: Mapping[sp.Expr, Any]) -> Any:
    return _spell_out(sp.sympify(term, strict=True), tuple(map(_strictly, where.items())))


@lru_cache(maxsize=2**12)
def _spell_out(term: sp.Basic, where: tuple[tuple[sp.Expr, Any], ...]) -> sp.Basic:
    for name, value in reversed(where):
        term = substitute(term, {name: value})
    return term


def _strictly(pair: tuple[sp.Expr, Any]) -> tuple[sp.Expr, sp.Expr]:
    return pair[0], sp.sympify(pair[1], strict=True)


def _sort(variable: sp.Expr) -> str:
    """What is assumed of a variable, or nothing if it is any real number."""
    noun = "whole number" if variable.is_integer else "number"
    if variable.is_positive:
        return f"positive {noun}"
    if variable.is_nonnegative:
        return f"nonnegative {noun}"
    return noun if variable.is_integer else ""
