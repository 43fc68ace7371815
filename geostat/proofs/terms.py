"""The language of formal goals: real variables, sequences, random variables, operators, and their notation.

There is no quantifier. A few symbols are *generic*, and a relation that mentions one holds for all its
values: ``p(i) >= eps`` holds for every i, and ``X(omega) <= 1`` at every outcome. Every other symbol is a
variable, with one value throughout a goal. Random variables are bounded, so every expectation exists.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from geostat.proofs import exact

i = sp.Symbol("i", integer=True, positive=True)
k = sp.Symbol("k", integer=True, nonnegative=True)
j = sp.Symbol("j", integer=True)
s, h, omega = sp.symbols("s h omega", real=True)
GENERIC = frozenset({i, j, k, s, h, omega})

LATEX_RELATIONS = {"=": "=", ">=": r"\ge", ">": ">", "<=": r"\le", "<": "<", "!=": r"\ne"}
_MOST_PLACES = 8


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


def plain(term: Any) -> str:
    if getattr(term, "is_Relational", False):
        return f"{plain(term.lhs)} {relation_sign(term)} {plain(term.rhs)}"
    if isinstance(term, sp.MatrixBase):
        return f"({', '.join(map(plain, term))})"
    return _decimal(term) or str(_Plain().doprint(term)).replace("**", "^")


def latex(term: Any) -> str:
    if getattr(term, "is_Relational", False):
        return f"{latex(term.lhs)} {LATEX_RELATIONS[relation_sign(term)]} {latex(term.rhs)}"
    return term if isinstance(term, str) else _decimal(term) or str(_Latex().doprint(term))


def relation_sign(relation: sp.Rel) -> str:
    return "=" if relation.rel_op == "==" else str(relation.rel_op)


def _decimal(term: Any) -> str:
    """A fraction such as 109/50 as the decimal that it is exactly. Simple fractions are left alone."""
    if isinstance(term, sp.Rational) and term.q > 16:
        for places in range(1, _MOST_PLACES + 1):
            if 10**places % term.q == 0:
                return exact.decimal(term, places)
    return ""


def _indices(term: sp.Expr) -> list[sp.Expr]:
    return [argument for argument in term.args if argument != omega]


class _Plain(StrPrinter):  # type: ignore[misc]
    def _print_Operator(self, term: Any) -> str:
        return str(term.plain.format(*map(self._print, term.args)))

    def _print_Function(self, term: Any) -> str:
        if hasattr(term, "plain"):
            return self._print_Operator(term)
        if not isinstance(term, AppliedUndef):
            return str(super()._print_Function(term))
        indices = _indices(term)
        inner = ", ".join(map(self._print, indices))
        if not indices:
            return str(term.name)
        if not all(index.is_integer for index in indices):
            return f"{term.name}({inner})"
        return f"{term.name}_{inner}" if inner.isalnum() else f"{term.name}_({inner})"

    def _print_Abs(self, term: Any) -> str:
        return f"|{self._print(term.args[0])}|"

    def _print_Dummy(self, term: Any) -> str:
        return str(term.name)


class _Latex(LatexPrinter):  # type: ignore[misc]
    def _print_Function(self, term: Any, exp: str | None = None) -> str:
        if hasattr(term, "latex"):
            parts = [self._print(argument) for argument in term.args]
            if term.binds is not None and term.binds != omega and term.args[0].is_Add:
                parts[0] = rf"\left({parts[0]}\right)"
            text = str(term.latex.format(*parts))
        elif isinstance(term, AppliedUndef):
            indices = _indices(term)
            text, inner = self._print(sp.Symbol(term.name)), ", ".join(map(self._print, indices))
            if indices:
                text += f"_{{{inner}}}" if all(index.is_integer for index in indices) else f"({inner})"
        else:
            return str(super()._print_Function(term, exp))
        return text if exp is None else f"{{{text}}}^{{{exp}}}"

    def _print_Symbol(self, term: Any, style: str = "plain") -> str:
        return str(super()._print_Symbol(sp.Symbol("epsilon") if term.name == "eps" else term, style))

    def _print_Abs(self, term: Any, exp: str | None = None) -> str:
        # A bare bar would end a cell of a Markdown table.
        text = rf"\left\lvert {self._print(term.args[0])} \right\rvert"
        return text if exp is None else f"{text}^{{{exp}}}"
