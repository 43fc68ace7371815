"""Limits that hold for every value of the other symbols.

sympy finds a limit for *generic* values of them: it says that p/(p + d) tends to 0 with p, which is false at
d = 0. So it is asked only about expressions in the one symbol, and the laws of limits join its answers.
"""

import sympy as sp

from geostat.proofs import exact
from geostat.proofs.exact import Undecided

_INFINITE = (sp.oo, -sp.oo)


def limit(expr: sp.Expr, symbol: sp.Symbol, point: sp.Expr) -> sp.Expr:
    """From above at a finite point, or at infinity. The result is real, or plus or minus infinity.

    Raises
    ------
    Undecided
        If a law's condition is not proved, such as that a denominator does not tend to zero.
    """
    if point.free_symbols or expr.has(sp.Float):
        raise Undecided("A limit needs a constant point and exact numbers.")
    found = _limit(expr, symbol, point)
    if found not in _INFINITE and not exact.is_defined(found):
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
        return _sum(parts) if expr.is_Add else _product(parts)
    parts = [limit(part, symbol, point) for part in expr.args]
    if any(part in _INFINITE for part in parts):
        raise Undecided(f"A part of {expr} is unbounded.")
    if expr.is_Pow:
        base, power = parts
        is_continuous = (
            (expr.exp.is_Integer and (power >= 0 or exact.is_positive(-base)))
            or exact.is_positive(base)
            or (exact.is_positive(expr.base, or_zero=True) and exact.is_positive(power))
        )
    else:
        is_continuous = isinstance(expr, sp.exp) or (isinstance(expr, sp.log) and exact.is_positive(parts[0]))
    if not is_continuous:
        raise Undecided(f"{expr} is not shown to be continuous there.")
    return expr.func(*parts)


def _sum(parts: list[sp.Expr]) -> sp.Expr:
    """Opposite infinities give NaN, which is no limit."""
    return sp.Add(*([part for part in parts if part in _INFINITE] or parts))


def _product(parts: list[sp.Expr]) -> sp.Expr:
    infinite = [part for part in parts if part in _INFINITE]
    rest = sp.Mul(*(part for part in parts if part not in _INFINITE))
    if not infinite:
        return rest
    if not (exact.is_positive(rest) or exact.is_positive(-rest)):
        raise Undecided(f"An unbounded factor multiplies {rest}, which may be zero.")
    return sp.Mul(*infinite) * (1 if exact.is_positive(rest) else -1)
