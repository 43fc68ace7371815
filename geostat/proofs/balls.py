"""Enclosures of a term, at a point or over a box, by the ball arithmetic of python-flint."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce
from typing import Any

import flint
import sympy as sp

from geostat.proofs.terms import Rounded

Box = Mapping[sp.Symbol, tuple[Fraction, Fraction]]
# The signs of left - right that each relation allows.
SIGNS = {"==": {0}, "!=": {-1, 1}, ">=": {0, 1}, ">": {1}, "<=": {-1, 0}, "<": {-1}}

_BITS = 256
# Beyond this, a ball's ends are too long to write as fractions.
_LARGEST_EXPONENT = 10**5


def bounds(constant: sp.Expr) -> tuple[Fraction, Fraction] | None:
    """Two fractions with the constant between them, or None if it has no finite ball."""
    if constant.is_Rational:
        return Fraction(constant.p, constant.q), Fraction(constant.p, constant.q)
    if isinstance(constant, Rounded):
        return _rounded(*constant.args)
    with _precision():
        ball = _ball(constant, {})
        if not ball.is_finite():
            return None
        middle, radius = _fraction(ball.mid()), _fraction(ball.rad())
    return middle - radius, middle + radius


def compare(relation: sp.Rel) -> bool | None:
    """Whether a relation between constants holds, or None if their balls cannot tell."""
    left, right = map(bounds, relation.args)
    if left is None or right is None:
        return None
    low, high = left[0] - right[1], left[1] - right[0]
    signs = {sign for sign, can in ((-1, low < 0), (0, low <= 0 <= high), (1, high > 0)) if can}
    if signs <= SIGNS[relation.rel_op]:
        return True
    return None if signs & SIGNS[relation.rel_op] else False


def signs_at(relation: sp.Rel, point: Mapping[sp.Symbol, sp.Expr]) -> set[int]:
    """The signs that left - right may have at a point where it exists."""
    with _precision(4 * _BITS):
        return _signs(_gap(relation, {symbol: _ball(value, {}) for symbol, value in point.items()}))


def signs_over(relation: sp.Rel, box: Box) -> set[int]:
    """The signs that left - right may have in a closed box, wherever it exists."""
    with _precision():
        return _signs(
            _gap(relation, {symbol: _number(low).union(_number(high)) for symbol, (low, high) in box.items()})
        )


def gap_at(relation: sp.Rel, point: Mapping[sp.Symbol, Fraction]) -> float:
    """Roughly left - right, to steer a search."""
    with _precision():
        return float(_gap(relation, {symbol: _number(value) for symbol, value in point.items()}).mid())


def _gap(relation: sp.Rel, values: Mapping[sp.Symbol, Any]) -> Any:
    return _ball(relation.lhs, values) - _ball(relation.rhs, values)


def _signs(ball: Any) -> set[int]:
    """A comparison of balls is true only if it is so at all their points."""
    is_ruled_out = {-1: ball >= 0, 0: ball > 0 or ball < 0, 1: ball <= 0}
    return {sign for sign in (-1, 0, 1) if not is_ruled_out[sign]}


def _rounded(constant: sp.Expr, places: sp.Expr) -> tuple[Fraction, Fraction] | None:
    ends = bounds(constant)
    if ends is None or not places.is_Integer:
        return None
    scale = Fraction(10) ** int(places)
    low, high = (math.floor(end * scale + Fraction(1, 2)) / scale for end in ends)
    return low, high


def _ball(node: sp.Expr, values: Mapping[sp.Symbol, Any]) -> Any:
    if node.is_Rational:
        return _number(node)
    if node in values:
        return values[node]
    if node in (sp.pi, sp.E):
        return flint.arb.pi() if node == sp.pi else flint.arb(1).exp()
    parts = [_ball(part, values) for part in node.args]
    if not parts or not all(part.is_finite() for part in parts):
        return flint.arb("nan")
    first, *rest = parts
    if node.is_Add:
        return sum(rest, first)
    if node.is_Mul:
        return math.prod(rest, start=first)
    if node.is_Pow:
        return first ** int(node.exp) if node.exp.is_Integer else _real_power(first, rest[0])
    if isinstance(node, sp.Max):
        return reduce(lambda one, other: (one + other + abs(one - other)) / 2, parts)
    if isinstance(node, sp.Min):
        return reduce(lambda one, other: (one + other - abs(one - other)) / 2, parts)
    functions: dict[Any, Any] = {sp.exp: _exp, sp.log: flint.arb.log, sp.acos: flint.arb.acos, sp.Abs: abs}
    return functions[node.func](first) if node.func in functions and not rest else flint.arb("nan")


def _real_power(base: Any, exponent: Any) -> Any:
    if base > 0 or not exponent > 0:
        return _exp(exponent * base.log())
    # The power exists only on the part of the ball from 0 up, where it rises from 0.
    if base == 0:
        return base
    return flint.arb(0).union(_exp(exponent * base.upper().log()))


def _exp(power: Any) -> Any:
    return power.exp() if abs(power) < _LARGEST_EXPONENT else flint.arb("nan")


def _number(value: Fraction | sp.Rational) -> Any:
    return flint.arb(int(value.numerator)) / flint.arb(int(value.denominator))


def _fraction(exact: Any) -> Fraction:
    mantissa, exponent = map(int, exact.man_exp())
    return mantissa * Fraction(2) ** exponent


@contextmanager
def _precision(bits: int = _BITS) -> Iterator[None]:
    """flint's precision is global, so the caller's is put back."""
    before, flint.ctx.prec = flint.ctx.prec, bits
    try:
        yield
    finally:
        flint.ctx.prec = before
