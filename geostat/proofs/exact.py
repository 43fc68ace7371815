"""The decisions that every step rests on.

Each test answers True only when it has a proof. None of them samples, and none accepts a float.
"""

import math
from fractions import Fraction
from typing import Any

import sympy as sp
from mpmath.ctx_iv import MPIntervalContext
from mpmath.libmp import to_rational

# A context of our own, so that nobody's use of mpmath changes its precision.
_INTERVALS = MPIntervalContext()
_INTERVALS.prec = 1000


class Undecided(ArithmeticError):
    """Exact arithmetic did not settle the question."""


def is_zero(expr: sp.Expr) -> bool:
    """Whether ``expr`` vanishes wherever it is defined."""
    if not _is_exact(expr):
        return False
    if expr.is_Rational:
        return bool(expr == 0)
    if expr.free_symbols and _is_rational_function(expr):
        symbols = sorted(expr.free_symbols, key=sp.default_sort_key)
        domain = sp.ring if expr.is_polynomial() else sp.field
        try:
            return not domain(symbols, sp.QQ)[0].from_expr(expr)
        except ZeroDivisionError:
            return False
    numerator, denominator = sp.together(_split_exponentials(_tidy(expr))).as_numer_denom()
    return bool(sp.expand(numerator) == 0 and sp.expand(denominator) != 0)


def is_positive(expr: sp.Expr, *, or_zero: bool = False) -> bool:
    """Whether the sign follows from the assumptions on the symbols, or from an enclosure of a constant."""
    if not _is_exact(expr):
        return False
    if expr.is_number:
        try:
            return enclose(expr)[0] > 0 or (or_zero and is_zero(expr))
        except Undecided:
            return False
    wanted = "is_nonnegative" if or_zero else "is_positive"
    # Factored first: with python-flint installed, sympy 1.13 raises when asked the sign of a hidden zero.
    return bool(getattr(sp.factor(_tidy(expr)), wanted) or getattr(expr, wanted))


def is_defined(expr: sp.Expr) -> bool:
    """Whether ``expr`` is a real number for every value that the assumptions on its symbols allow."""
    return _is_exact(expr) and all(map(_is_in_domain, sp.postorder_traversal(expr)))


def can_stand_for(value: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether ``value`` is proved to have every property that is assumed of ``symbol``."""
    proved = {"real": True, "nonnegative": is_positive(value, or_zero=True), "positive": is_positive(value)}
    like = sp.Dummy(**{name: True for name, holds in proved.items() if holds})
    return is_defined(value) and all(
        holds in (getattr(like, f"is_{name}"), getattr(value, f"is_{name}"))
        for name, holds in symbol.assumptions0.items()
    )


def enclose(constant: sp.Expr) -> tuple[Fraction, Fraction]:
    """Two fractions with the constant between them, by interval arithmetic that rounds outwards."""
    if constant.is_Rational:
        value = Fraction(constant.p, constant.q)
        return value, value
    try:
        interval = _interval(constant)
        if not _INTERVALS.isinf(interval.delta.b):
            low, high = (Fraction(*map(int, to_rational(end))) for end in interval._mpi_)
            return low, high
    except (ValueError, AttributeError, ZeroDivisionError):
        pass  # A root or logarithm of a negative number, which mpmath reports in each of these ways.
    raise Undecided(f"{constant} is not known to be a finite real number.")


def floor(constant: sp.Expr) -> int:
    low, high = map(math.floor, enclose(constant))
    if low != high:
        raise Undecided(f"{constant} is too close to a whole number to be rounded.")
    return low


def ceiling(constant: sp.Expr) -> int:
    return -floor(-constant)


def decimal(constant: sp.Expr, places: int) -> str:
    """The constant, correctly rounded."""
    units = floor(constant * 10**places + sp.S.Half)
    whole, part = divmod(abs(units), 10**places)
    return f"{'-' * (units < 0)}{whole}.{part:0{places}d}"


def _is_exact(expr: sp.Expr) -> bool:
    return not expr.has(sp.Float, sp.nan, sp.zoo, sp.oo, -sp.oo)


def _is_in_domain(node: sp.Expr) -> bool:
    if node.is_Atom or isinstance(node, sp.core.function.AppliedUndef):
        return bool(node.is_real)
    if node.is_Pow:
        if node.exp.is_Integer:
            return bool(node.exp >= 0) or is_positive(node.base) or is_positive(-node.base)
        return is_positive(node.base, or_zero=is_positive(node.exp))
    if isinstance(node, sp.log):
        return is_positive(node.args[0])
    if isinstance(node, sp.acos | sp.atanh):
        return is_positive(1 - node.args[0] ** 2, or_zero=isinstance(node, sp.acos))
    return bool(node.is_Add or node.is_Mul) or isinstance(node, sp.exp | sp.Abs | sp.Max | sp.Min)


def _is_rational_function(expr: sp.Expr) -> bool:
    return all(
        node.is_Symbol
        or node.is_Rational
        or node.is_Add
        or node.is_Mul
        or (node.is_Pow and node.exp.is_Integer)
        for node in sp.preorder_traversal(expr)
    )


def _tidy(expr: sp.Expr) -> sp.Expr:
    """Factor under roots and logarithms, which sympy then splits only where the factors are positive."""
    expr = expr.replace(
        lambda node: node.is_Pow and not node.exp.is_Integer, lambda node: sp.factor(node.base) ** node.exp
    )
    return expr.replace(sp.log, lambda argument: sp.expand_log(sp.log(sp.factor(argument))))


def _split_exponentials(expr: sp.Expr) -> sp.Expr:
    return sp.expand_power_exp(expr.replace(sp.exp, lambda power: sp.exp(sp.expand_mul(power))))


def _interval(node: sp.Expr) -> Any:
    if node.is_Rational:
        return _INTERVALS.mpf(node.p) / node.q
    if node in (sp.pi, sp.E):
        return +_INTERVALS.pi if node == sp.pi else _INTERVALS.exp(1)
    parts = [_interval(argument) for argument in node.args]
    if node.is_Add:
        return sum(parts)
    if node.is_Mul:
        return math.prod(parts)
    if node.is_Pow:
        base, power = parts
        return base ** int(node.exp) if node.exp.is_Integer else _INTERVALS.exp(power * _INTERVALS.ln(base))
    if isinstance(node, sp.exp | sp.log):
        return _INTERVALS.exp(*parts) if isinstance(node, sp.exp) else _INTERVALS.ln(*parts)
    if isinstance(node, sp.acos):
        return _INTERVALS.atan2(_INTERVALS.sqrt(1 - parts[0] ** 2), parts[0])
    raise Undecided(f"There is no enclosure for {node}.")
