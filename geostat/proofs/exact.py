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
_INFINITE = (sp.oo, -sp.oo)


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
    sign = "-" if units < 0 else ""
    return f"{sign}{whole}.{part:0{places}d}"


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


def limit(expr: sp.Expr, symbol: sp.Symbol, point: sp.Expr) -> sp.Expr:
    """From above at a finite point, or at infinity. The result is real, or plus or minus infinity.

    The limit holds for every value of the other symbols. sympy finds one for *generic* values of them: it
    says that p/(p + d) tends to 0 with p, which is false at d = 0. So it is asked only about expressions in
    the one symbol, and the laws of limits join its answers.

    Raises
    ------
    Undecided
        If a law's condition is not proved, such as that a denominator does not tend to zero.
    """
    if point.free_symbols or expr.has(sp.Float):
        raise Undecided("A limit needs a constant point and exact numbers.")
    found = _limit(expr, symbol, point)
    if found not in _INFINITE and not is_defined(found):
        raise Undecided(f"{expr} is not shown to have a limit for every value of its symbols.")
    return found


def _limit(expr: sp.Expr, symbol: sp.Symbol, point: sp.Expr) -> sp.Expr:
    if not expr.has(symbol):
        return expr
    if expr.free_symbols == {symbol}:
        return sp.limit(expr, symbol, point)
    if expr.is_Add or expr.is_Mul:
        alone = [part for part in expr.args if part.free_symbols == {symbol}]
        groups = [expr.func(*alone), *(part for part in expr.args if part not in alone)]
        parts = [limit(part, symbol, point) for part in groups]
        return _limit_of_sum(parts) if expr.is_Add else _limit_of_product(parts)
    parts = [limit(part, symbol, point) for part in expr.args]
    if any(part in _INFINITE for part in parts):
        raise Undecided(f"A part of {expr} is unbounded.")
    if expr.is_Pow:
        base, power = parts
        is_continuous = (
            (expr.exp.is_Integer and (power >= 0 or is_positive(-base)))
            or is_positive(base)
            or (is_positive(expr.base, or_zero=True) and is_positive(power))
        )
    else:
        is_continuous = isinstance(expr, sp.exp) or (isinstance(expr, sp.log) and is_positive(parts[0]))
    if not is_continuous:
        raise Undecided(f"{expr} is not shown to be continuous there.")
    return expr.func(*parts)


def _limit_of_sum(parts: list[sp.Expr]) -> sp.Expr:
    """Opposite infinities give NaN, which is no limit."""
    return sp.Add(*([part for part in parts if part in _INFINITE] or parts))


def _limit_of_product(parts: list[sp.Expr]) -> sp.Expr:
    infinite = [part for part in parts if part in _INFINITE]
    rest = sp.Mul(*(part for part in parts if part not in _INFINITE))
    if not infinite:
        return rest
    if not (is_positive(rest) or is_positive(-rest)):
        raise Undecided(f"An unbounded factor multiplies {rest}, which may be zero.")
    return sp.Mul(*infinite) * (1 if is_positive(rest) else -1)
