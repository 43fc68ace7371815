"""The language of formal goals: real variables, sequences, random variables, and operators on them.

There is no quantifier. A few symbols are *generic*, and a relation that mentions one holds for all its
values: ``p(i) >= eps`` holds for every i, and ``X(omega) <= 1`` at every outcome. Every other symbol is a
variable, with one value throughout a goal. Random variables are bounded, so every expectation exists.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

import sympy as sp
from sympy.core.function import AppliedUndef

i = sp.Symbol("i", integer=True, positive=True)
k = sp.Symbol("k", integer=True, nonnegative=True)
j = sp.Symbol("j", integer=True)
s, h, omega = sp.symbols("s h omega", real=True)
GENERIC = frozenset({i, j, k, s, h, omega})


class Unproved(ArithmeticError):
    """A rule was asked for something that it does not allow."""


class Operator(sp.Function):  # type: ignore[misc]
    """A real-valued term that algebra treats as an unknown. Only named theorems say what it means.

    It ``binds`` a generic symbol in its first argument. ``plain`` and ``latex`` are templates for printing.
    """

    is_real = True
    is_number = False
    binds: ClassVar[sp.Symbol | None] = None
    plain: ClassVar[str]
    latex: ClassVar[str]


class Total(Operator):
    """``Total(f(i), n)`` is f(1) + ... + f(n)."""

    binds, plain, latex = i, "sum({0}, i <= {1})", r"\left(\sum_{{i \le {1}}} {0}\right)"

    @classmethod
    def eval(cls, term: sp.Expr, count: sp.Expr) -> sp.Expr | None:
        return sp.S.Zero if count == 0 else None


class Peak(Operator):
    """``Peak(f(i), n)`` is the largest of f(1), ..., f(n)."""

    binds, plain, latex = i, "max({0}, i <= {1})", r"\max_{{i \le {1}}} {0}"


class Expectation(Operator):
    binds, plain, latex = omega, "E[{0}]", r"E\left[{0}\right]"


class GivenPast(Operator):
    """``GivenPast(X, k, omega)`` is the expectation of X given all that is known at time k."""

    binds, plain, latex = omega, "E[{0} | F_{1}]", r"E\left[{0} \mid \mathcal F_{{{1}}}\right]"


class SampleMean(Operator):
    """``SampleMean(X, n, omega)`` is the mean of n independent copies of X."""

    binds, plain, latex = omega, "mean({0}, {1} copies)", r"\overline{{{0}}}_{{{1}}}"


class OrderStatistic(Operator):
    """``OrderStatistic(X, r, n, omega)`` is the r-th smallest of n independent copies of X."""

    binds, plain, latex = omega, "smallest({0}, rank {1} of {2} copies)", r"{0}_{{({1}:{2})}}"


class Quantile(Operator):
    """``Quantile(X, a)`` is the largest x with P(X < x) <= a."""

    binds, plain, latex = omega, "quantile({0}, {1})", r"Q_{{{0}}}({1})"


class Exceeds(Operator):
    binds, plain, latex = omega, "P({0} > {1})", r"P\left({0} > {1}\right)"


class Reaches(Operator):
    binds, plain, latex = omega, "P({0} >= {1})", r"P\left({0} \ge {1}\right)"


class AtMost(Operator):
    binds, plain, latex = omega, "P({0} <= {1})", r"P\left({0} \le {1}\right)"


class Below(Operator):
    binds, plain, latex = omega, "P({0} < {1})", r"P\left({0} < {1}\right)"


class BinomialCdf(Operator):
    """``BinomialCdf(j, n, rate)`` is the chance of at most j events in n independent trials."""

    plain, latex = "Binomial({0}; {1}, {2})", r"F_{{\mathrm{{Bin}}({1}, {2})}}({0})"


class Rounded(Operator):
    """``Rounded(x, places)`` is the nearest decimal. Of a constant, it is decided by an enclosure."""

    plain, latex = "round({0}, {1})", r"\operatorname{{round}}\left({0}, {1}\right)"


def reals(names: str) -> Any:
    """Variables with no assumption, so that every condition on them has to be a hypothesis."""
    return sp.symbols(names, real=True)


def count(name: str) -> sp.Symbol:
    """A variable that is 1, 2, 3, ..."""
    return sp.Symbol(name, integer=True, positive=True)


def functions(names: str) -> Any:
    """Real sequences, random variables, or both, according to the generic symbols that they are given."""
    return sp.symbols(names, cls=sp.Function, real=True)


def is_known_sort(variable: sp.Expr) -> bool:
    """Whether nothing is assumed of a variable but that it is real, and perhaps whole or not negative."""
    assumed = dict(variable.assumptions0 if variable.is_Symbol else variable.func.default_assumptions)
    sort = {name: True for name in ("real", "integer", "nonnegative", "positive") if assumed.get(name)}
    return bool(sort) and assumed.items() <= sp.Dummy(**sort).assumptions0.items()


def ge(left: Any, right: Any) -> sp.Rel:
    return _relation(sp.Ge, left, right)


def gt(left: Any, right: Any) -> sp.Rel:
    return _relation(sp.Gt, left, right)


def le(left: Any, right: Any) -> sp.Rel:
    return _relation(sp.Le, left, right)


def lt(left: Any, right: Any) -> sp.Rel:
    return _relation(sp.Lt, left, right)


def eq(left: Any, right: Any) -> sp.Rel:
    return _relation(sp.Eq, left, right)


def gap(relation: sp.Rel) -> sp.Expr:
    """What the relation says is zero, nonnegative or positive."""
    left, right = relation.args
    return right - left if relation.rel_op in ("<", "<=") else left - right


@lru_cache(maxsize=2**14)
def free_generics(term: sp.Basic) -> frozenset[sp.Symbol]:
    if term.is_Symbol:
        return GENERIC & {term}
    found = [free_generics(argument) for argument in term.args]
    if isinstance(term, Operator):
        found[0] -= {term.binds}
    return frozenset().union(*found)


def substitute(term: sp.Basic, values: Mapping[sp.Expr, Any]) -> sp.Basic:
    """Replace symbols, and functions such as ``p(i)`` at any argument, all at once.

    Raises
    ------
    Unproved
        If a sum or an expectation would capture a generic symbol of a value.
    """
    return _substitute(term, tuple((key, sp.sympify(value, strict=True)) for key, value in values.items()))


@lru_cache(maxsize=2**15)
def _substitute(term: sp.Basic, values: tuple[tuple[sp.Expr, sp.Expr], ...]) -> sp.Basic:
    values = tuple((key, value) for key, value in values if term.has(key if key.is_Symbol else key.func))
    if not values:
        return term
    if term.is_Symbol:
        return values[0][1]
    first = values
    if isinstance(term, Operator):
        first = tuple((key, value) for key, value in values if key != term.binds)
        for key, value in first:
            if term.binds in free_generics(value) - set(key.args) and term.args[0].has(
                key if key.is_Symbol else key.func
            ):
                raise Unproved(f"{key} cannot depend on {term.binds} here")
    arguments = [_substitute(each, values if place else first) for place, each in enumerate(term.args)]
    if isinstance(term, AppliedUndef):
        for key, value in values:
            if key.func == term.func:
                return _substitute(value, tuple(zip(key.args, arguments, strict=True)))
    return term.func(*arguments, evaluate=False) if term.is_Relational else term.func(*arguments)


def _relation(kind: Any, left: Any, right: Any) -> sp.Rel:
    return kind(sp.sympify(left, strict=True), sp.sympify(right, strict=True), evaluate=False)
