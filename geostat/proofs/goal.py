"""What a chained claim asserts, as sympy objects. Its printed forms are made from them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from geostat.proofs.terms import (
    GENERIC,
    Operator,
    Unproved,
    eq,
    free_generics,
    is_known_sort,
    latex,
    omega,
    plain,
    substitute,
)

_NAME = re.compile(r"[A-Za-z][A-Za-z\d]*(_[A-Za-z\d]+)?")
_RESERVED = {"E", "pi", "exp", "log", "sqrt", "acos", "sum", "max", "mean", "round", "quantile", "Binomial"}


@dataclass(frozen=True, repr=False)
class Goal:
    """Whenever the ``hypotheses`` hold, so do the ``conclusions``.

    ``where`` holds abbreviations. Each may use those before it. ``varying`` has the variables that the scope
    names. ``witness`` offers values that meet the hypotheses, where simple ones such as 0 and 1 do not.
    """

    hypotheses: Sequence[sp.Rel]
    conclusions: Sequence[sp.Rel]
    where: Mapping[sp.Expr, Any] = field(default_factory=dict)
    varying: Sequence[sp.Symbol] = ()
    witness: Mapping[sp.Expr, Any] | None = None

    def spelled_out(self) -> "Goal":
        """The same goal with no abbreviation."""
        hypotheses, conclusions = (
            [spell_out(relation, self.where) for relation in part]
            for part in (self.hypotheses, self.conclusions)
        )
        return Goal(hypotheses, conclusions)

    @cached_property
    def text(self) -> str:
        hypotheses, conclusions, where = self._parts(plain, "{} for all {}", "{} is {}")
        text = f"Suppose {'; '.join(hypotheses)}. Then " if hypotheses else "Exactly, "
        return text + "; ".join(conclusions) + (f". Here {'; '.join(where)}." if where else ".")

    @cached_property
    def latex(self) -> list[str]:
        """Lines, each short enough for a page."""
        parts = self._parts(latex, r"{} \ (\forall {})", r"{} \text{{ is {}}}")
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

    @property
    def scope(self) -> str:
        """Of the ``varying`` variables, which are fixed and which are general, and any bound on a size."""
        whole = self.spelled_out()
        variables = sp.Tuple(*whole.hypotheses, *whole.conclusions).free_symbols
        parts = [plain(eq(each, self.where[each])) for each in self.varying if each in self.where]
        if general := [each for each in self.varying if each in variables]:
            sizes = [{each} for each in general if each.is_integer]
            bounds = [
                each for each in whole.hypotheses if each.free_symbols in sizes and not each.has(AppliedUndef)
            ]
            text = f"all {_listed(list(map(plain, general)))}"
            parts.append(f"{text}, with {_listed(list(map(plain, bounds)))}" if bounds else text)
        return "; ".join(parts)

    def check_notation(self) -> None:
        """Refuse a goal whose printed form would say something else than the goal does."""
        written = sp.Tuple(
            *self.hypotheses,
            *self.conclusions,
            *(part for pair in map(_strictly, self.where.items()) for part in pair),
        )
        _check_names(written)
        for operator in written.atoms(Operator):
            if operator.binds == omega and omega not in free_generics(operator.args[0]):
                raise Unproved(f"{plain(operator)} reads as if {plain(operator.args[0])} were random")
        keys = list(self.where)
        for place, (key, value) in enumerate(map(_strictly, self.where.items())):
            check_variable(key)
            if free_generics(value) - set(key.args):
                raise Unproved(f"{plain(key)} reads as a constant, but {plain(value)} varies")
            if value.has(*(later if later.is_Symbol else later.func for later in keys[place:])):
                raise Unproved(f"{plain(key)} may use only the abbreviations before it")

    def __repr__(self) -> str:
        return f"<Goal: {self.text}>"

    def _parts(self, show: Callable[[Any], str], for_all: str, is_a: str) -> tuple[list[str], ...]:
        def quantified(relation: sp.Rel) -> str:
            generics = ", ".join(sorted(map(show, free_generics(relation) - {omega})))
            return for_all.format(show(relation), generics) if generics else show(relation)

        whole = self.spelled_out()
        relations = sp.Tuple(*whole.hypotheses, *whole.conclusions)
        # A sort is a hypothesis too, so it is printed.
        variables = (relations.free_symbols - GENERIC) | relations.atoms(AppliedUndef)
        sorts = sorted(is_a.format(show(each), f"a {name}") for each in variables if (name := _sort(each)))
        # The outcome omega is never printed, so nothing else tells a random variable from a constant.
        random = {each.name for each in relations.atoms(AppliedUndef) if omega in each.args}
        sorts += [is_a.format(show(sp.Symbol(name)), "random") for name in sorted(random)]
        return (
            [*sorts, *map(quantified, self.hypotheses)],
            [*map(quantified, self.conclusions)],
            [show(eq(name, value)) for name, value in self.where.items()],
        )


def check_variable(key: sp.Expr) -> None:
    """Only a variable, or a function of distinct generic symbols, can be given a value."""
    is_function = isinstance(key, AppliedUndef) and len(GENERIC & set(key.args)) == len(key.args)
    if not is_function and (not key.is_Symbol or key in GENERIC):
        raise Unproved(f"{key} is not a variable")


def spell_out(term: Any, where: Mapping[sp.Expr, Any]) -> Any:
    return _spell_out(sp.sympify(term, strict=True), tuple(map(_strictly, where.items())))


@lru_cache(maxsize=2**12)
def _spell_out(term: sp.Basic, where: tuple[tuple[sp.Expr, Any], ...]) -> sp.Basic:
    for name, value in reversed(where):
        term = substitute(term, {name: value})
    return term


def _strictly(pair: tuple[sp.Expr, Any]) -> tuple[sp.Expr, sp.Expr]:
    return pair[0], sp.sympify(pair[1], strict=True)


def _check_names(written: sp.Basic) -> None:
    """Each name has one meaning, and no constant is named like something that varies."""
    generic_names = {generic.name for generic in GENERIC}
    meanings: dict[str, object] = {generic.name: generic for generic in GENERIC & written.free_symbols}
    meanings |= {each.binds.name: each.binds for each in written.atoms(Operator) if each.binds is not None}
    for variable in written.atoms(sp.Symbol, AppliedUndef) - GENERIC:
        name = variable.name
        if not _NAME.fullmatch(name) or name in _RESERVED or isinstance(variable, sp.Dummy):
            raise Unproved(f"{name!r} cannot name a variable")
        if variable.is_Symbol and name.rpartition("_")[2] in generic_names:
            raise Unproved(f"the constant {name} reads as if it varied")
        if not is_known_sort(variable):
            raise Unproved(f"{name} carries assumptions that would not be printed")
        meaning = (
            variable if variable.is_Symbol else (variable.func, [each == omega for each in variable.args])
        )
        if meanings.setdefault(name, meaning) != meaning:
            raise Unproved(f"{name} names two different things")


def _listed(words: Sequence[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def _sort(variable: sp.Expr) -> str:
    """What is assumed of a variable, or nothing if it is any real number."""
    noun = "whole number" if variable.is_integer else "number"
    if variable.is_positive:
        return f"positive {noun}"
    if variable.is_nonnegative:
        return f"nonnegative {noun}"
    return noun if variable.is_integer else ""
