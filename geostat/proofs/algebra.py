"""What is evident from a list of facts: a normal form for terms, their signs, and whether they are defined.

A term is reduced to a ratio of polynomials in *atoms*: its variables, and its parts that are not arithmetic,
such as a logarithm or a sum. Of those, the normal form knows only that exp(x + y) = exp(x) exp(y).
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from geostat.proofs import exact
from geostat.proofs.goal import spell_out
from geostat.proofs.terms import (
    GivenPast,
    Operator,
    OrderStatistic,
    Rounded,
    SampleMean,
    Unproved,
    free_generics,
    gap,
    omega,
    plain,
    substitute,
)


class Sign(IntEnum):
    UNKNOWN, NONNEGATIVE, POSITIVE, ZERO = range(4)

    def gives(self, wanted: "Sign") -> bool:
        return self == wanted or (wanted == Sign.NONNEGATIVE and self != Sign.UNKNOWN)


class Condition(NamedTuple):
    """A ``part`` must have a ``sign`` for the ``whole`` to be defined."""

    part: sp.Expr
    sign: Sign
    whole: sp.Expr

    def at(self, values: Mapping[sp.Expr, sp.Expr]) -> "Condition":
        return self._replace(part=substitute(self.part, values))


def sign_of(relation: sp.Rel) -> Sign:
    """What a relation says of its gap."""
    if relation.rel_op == "!=":
        raise Unproved(f"{plain(relation)} gives its gap no sign")
    if relation.rel_op == "==":
        return Sign.ZERO
    return Sign.POSITIVE if relation.rel_op in ("<", ">") else Sign.NONNEGATIVE


def facts_in(term: sp.Basic) -> list[sp.Symbol]:
    """The symbols of the facts that a certificate cites."""
    return sorted((each for each in term.atoms(sp.Dummy) if each.name == "fact"), key=_order)


@dataclass(frozen=True)
class KnownSign:
    """A sign, and the facts that it rests on."""

    sign: Sign
    facts: tuple[sp.Rel, ...] = ()


class Facts:
    """Relations that hold for every value of the generic symbols, each with a symbol for its gap."""

    def __init__(self) -> None:
        self.by_symbol: dict[sp.Symbol, sp.Rel] = {}
        self._by_gap: dict[sp.Expr, list[sp.Rel]] = {}

    def add(self, relation: sp.Rel) -> sp.Symbol:
        symbol = _handle(relation)
        self.by_symbol[symbol] = relation
        # A relation with no normal form is not defined, so the step that offered it has already failed.
        with suppress(Unproved):
            for side in (1, -1) if sign_of(relation) == Sign.ZERO else (1,):
                key = _key(side * gap(relation))
                self._by_gap[key] = [*self._by_gap.get(key, ()), relation]
        return symbol

    def copy(self) -> "Facts":
        other = Facts()
        other.by_symbol, other._by_gap = dict(self.by_symbol), dict(self._by_gap)
        return other

    def show(self, term: sp.Expr, wanted: Sign) -> tuple[sp.Rel, ...] | None:
        """The facts that give a defined term this sign as it is written, or in its normal form."""
        for relation in self._by_gap.get(_key(term), ()):
            if sign_of(relation).gives(wanted):
                return (relation,)
        found = self.sign(term)
        if not found.sign.gives(wanted):
            top, bottom = (part.xreplace(_MEANING) for part in normal_form(term))
            found = self.sign(top)
            if top != 0:
                below = self.sign(bottom)
                if below.sign != Sign.POSITIVE:
                    found, below = self.sign(-top), self.sign(-bottom)
                if below.sign != Sign.POSITIVE:
                    return None
                found = KnownSign(found.sign, found.facts + below.facts)
        return found.facts if found.sign.gives(wanted) else None

    def sign(self, term: sp.Expr) -> KnownSign:
        """By the rules of signs alone, for a defined term."""
        if term in self.by_symbol:
            return KnownSign(sign_of(self.by_symbol[term]), (self.by_symbol[term],))
        if term.is_number:
            return KnownSign(_sign_of_constant(term))
        found = self._by_structure(term)
        if found.sign < Sign.POSITIVE and self.by_symbol.keys().isdisjoint(term.free_symbols):
            for relation in self._by_gap.get(_key(term), ()):
                if sign_of(relation) > found.sign:
                    found = KnownSign(sign_of(relation), (relation,))
        return found

    def meet(self, conditions: Iterable[Condition]) -> tuple[sp.Rel, ...]:
        """The facts that show every condition.

        Raises
        ------
        Unproved
            If a denominator is not shown to be positive, or a logarithm, root or arccosine to exist.
        """
        found: list[sp.Rel] = []
        for part, wanted, whole in conditions:
            facts = self.show(part, wanted)
            if facts is None:
                raise Unproved(f"{plain(whole)} is not shown to be defined")
            found += facts
        return tuple(dict.fromkeys(found))

    def _by_structure(self, term: sp.Expr) -> KnownSign:
        if isinstance(term, sp.exp):
            return KnownSign(Sign.POSITIVE)
        if term.is_Pow:
            base = self.sign(term.base)
            is_square = term.exp.is_even and base.sign == Sign.UNKNOWN
            return KnownSign(Sign.NONNEGATIVE) if is_square else base
        # A count has a sign by its sort, and so has a count less 1.
        if term.as_coeff_Add()[1].is_Symbol and term.is_nonnegative:
            return KnownSign(Sign.POSITIVE if term.is_positive else Sign.NONNEGATIVE)
        if not (term.is_Add or term.is_Mul):
            return KnownSign(Sign.UNKNOWN)
        parts = [self.sign(argument) for argument in term.args]
        signs = {part.sign for part in parts}
        if term.is_Mul and Sign.ZERO in signs:
            return next(part for part in parts if part.sign == Sign.ZERO)
        if Sign.UNKNOWN in signs:
            return KnownSign(Sign.UNKNOWN)
        sign = min(signs) if term.is_Mul or Sign.POSITIVE not in signs else Sign.POSITIVE
        return KnownSign(sign, tuple(fact for part in parts for fact in part.facts))


@lru_cache(maxsize=2**14)
def normal_form(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The numerator and denominator, in lowest terms. Equal forms mean equal values, wherever defined."""
    ratio = _in_atoms(term)
    if ratio.is_Rational or ratio.is_Symbol:
        return sp.fraction(ratio)  # type: ignore[no-any-return]
    try:
        value = sp.field(sorted(ratio.free_symbols, key=_order), sp.QQ)[0].from_expr(ratio)
    except (ZeroDivisionError, ValueError):
        raise Unproved(f"{plain(term)} divides by zero") from None
    return value.numer.as_expr(), value.denom.as_expr()


# What each atom's symbol stands for.
_MEANING: dict[sp.Symbol, sp.Expr] = {}


@cache
def _atom(head: Any, *arguments: sp.Expr) -> sp.Symbol:
    symbol = sp.Dummy("atom", real=True)
    _MEANING[symbol] = head(*(argument.xreplace(_MEANING) for argument in arguments))
    return symbol


@lru_cache(maxsize=2**14)
def _in_atoms(term: sp.Expr) -> sp.Expr:
    if term.is_Rational or term.is_Symbol:
        return term
    if term.is_Add or term.is_Mul:
        return term.func(*map(_in_atoms, term.args))
    if term.is_Pow and term.exp.is_Integer:
        return _in_atoms(term.base) ** term.exp
    if isinstance(term, sp.exp) or term == sp.E:
        top, bottom = normal_form(term.args[0] if term.args else sp.S.One)
        scale, bottom = bottom.as_content_primitive()
        powers = ((each / scale).as_coeff_Mul() for each in sp.Add.make_args(top))
        return math.prod(_atom(sp.exp, rest / bottom / n.q) ** n.p for n, rest in powers)
    if isinstance(term, Rounded) and term.args[0].is_number and term.args[1].is_Integer:
        try:
            return sp.Rational(exact.decimal(term.args[0], int(term.args[1])))
        except exact.Undecided as error:
            raise Unproved(str(error)) from None
    if not term.args and term != sp.pi:
        raise Unproved(f"{term} is not an exact real number")
    return _atom(term.func, *(top / bottom for top, bottom in map(normal_form, term.args)))


@lru_cache(maxsize=2**14)
def _key(term: sp.Expr) -> sp.Expr:
    """The same for terms that differ by a positive rational factor."""
    top, bottom = (part.as_content_primitive()[1] for part in normal_form(term))
    return sp.Tuple(top, bottom)


@lru_cache(maxsize=2**14)
def _handle(relation: sp.Rel) -> sp.Symbol:
    return sp.Dummy("fact", real=True)


@lru_cache(maxsize=2**12)
def _sign_of_constant(constant: sp.Expr) -> Sign:
    if constant == 0:
        return Sign.ZERO
    return Sign.POSITIVE if exact.is_positive(constant) else Sign.UNKNOWN


def conditions_as_written(term: sp.Basic, where: Mapping[sp.Expr, Any]) -> list[Condition]:
    """What a term with abbreviations needs, gathered before spelling them out can cancel anything."""
    found = [each._replace(part=spell_out(each.part, where)) for each in conditions(term)]
    earlier: dict[sp.Expr, Any] = {}
    for key, value in where.items():
        for use in uses_of(key, term):
            arguments = [spell_out(argument, where) for argument in use.args]
            found += argument_conditions(key, arguments, use)
            inner = conditions_as_written(sp.sympify(value, strict=True), earlier)
            found += [each.at(dict(zip(key.args, arguments, strict=True))) for each in inner]
        earlier[key] = value
    return list(dict.fromkeys(found))


def uses_of(key: sp.Expr, term: sp.Basic) -> list[sp.Expr]:
    """Where a variable, or a function at any arguments, occurs in a term."""
    if key.is_Symbol:
        return [key] if key in term.free_symbols else []
    uses = sorted(term.atoms(key.func), key=sp.default_sort_key)
    if any(len(use.args) != len(key.args) for use in uses):
        raise Unproved(f"{key} is used with another number of arguments")
    return uses


def argument_conditions(key: sp.Expr, arguments: Iterable[sp.Expr], use: sp.Expr) -> list[Condition]:
    """A function is given only for its own generic symbols' sorts, so each argument must be of that sort."""
    found = []
    for generic, argument in zip(key.args, arguments, strict=True):
        if (generic == omega) != (argument == omega) or (generic.is_integer and not argument.is_integer):
            raise Unproved(f"{use} uses {key} outside its sort")
        if generic.is_nonnegative:
            found.append(Condition(argument, Sign.POSITIVE if generic.is_positive else Sign.NONNEGATIVE, use))
    return found


@lru_cache(maxsize=2**14)
def conditions(term: sp.Basic) -> tuple[Condition, ...]:
    """What makes a term a real number, innermost first."""
    if term == omega:
        raise Unproved("an outcome is not a number")
    if term.is_Rational or term in (sp.pi, sp.E) or (term.is_Symbol and term.is_real):
        return ()
    own: list[tuple[sp.Expr, Sign]] = []
    if term.is_Pow and term.exp.is_Rational:
        if term.exp < 0 or not term.exp.is_Integer:
            own = [(term.base, Sign.POSITIVE if term.exp < 0 else Sign.NONNEGATIVE)]
    elif isinstance(term, sp.log):
        own = [(term.args[0], Sign.POSITIVE)]
    elif isinstance(term, sp.acos):
        own = [(1 - term.args[0] ** 2, Sign.NONNEGATIVE)]
    elif isinstance(term, AppliedUndef) and term.is_real:
        pass
    elif not (
        term.is_Add or term.is_Mul or term.is_Relational or isinstance(term, sp.exp | sp.Abs | Operator)
    ):
        raise Unproved(f"{term} is not an exact real term")
    if any(wanted == Sign.POSITIVE and omega in free_generics(part) for part, wanted in own):
        raise Unproved(f"{plain(term)} may be an unbounded random variable")
    parts = list(term.args)
    if isinstance(term, AppliedUndef):
        parts = [part for part in parts if part != omega]
    elif isinstance(term, GivenPast | SampleMean | OrderStatistic) and parts.pop() != omega:
        raise Unproved(f"{term} must be taken at the outcome omega")
    inner = (condition for part in parts for condition in conditions(part))
    return tuple(dict.fromkeys([*inner, *(Condition(part, wanted, term) for part, wanted in own)]))


def _order(symbol: sp.Symbol) -> tuple[str, int]:
    return symbol.name, getattr(symbol, "dummy_index", 0)
