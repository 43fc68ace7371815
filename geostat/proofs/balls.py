"""Constants, by the ball arithmetic of python-flint."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import flint
import sympy as sp

from geostat.proofs.terms import Rounded

_BITS = 256
_FUNCTIONS = {sp.exp: "exp", sp.log: "log", sp.acos: "acos"}


def bounds(constant: sp.Expr) -> tuple[Fraction, Fraction] | None:
    """Two fractions with the constant between them, or None if it has no finite ball."""
    if constant.is_Rational:
        return Fraction(constant.p, constant.q), Fraction(constant.p, constant.q)
    if isinstance(constant, Rounded):
        return _rounded(*constant.args)
    with _precision():
        ball = _ball(constant)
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
    allowed = {"==": {0}, "!=": {-1, 1}, ">=": {0, 1}, ">": {1}, "<=": {-1, 0}, "<": {-1}}[relation.rel_op]
    if signs <= allowed:
        return True
    return None if signs & allowed else False


def _rounded(constant: sp.Expr, places: sp.Expr) -> tuple[Fraction, Fraction] | None:
    ends = bounds(constant)
    if ends is None or not places.is_Integer:
        return None
    scale = Fraction(10) ** int(places)
    low, high = (math.floor(end * scale + Fraction(1, 2)) / scale for end in ends)
    return low, high


def _ball(node: sp.Expr) -> Any:
    if node.is_Rational:
        return flint.arb(int(node.p)) / flint.arb(int(node.q))
    if node in (sp.pi, sp.E):
        return flint.arb.pi() if node == sp.pi else flint.arb(1).exp()
    if not (node.is_Add or node.is_Mul or node.is_Pow or node.func in _FUNCTIONS):
        return flint.arb("nan")
    first, *rest = map(_ball, node.args)
    if node.is_Add or node.is_Mul:
        return sum(rest, first) if node.is_Add else math.prod(rest, start=first)
    if node.is_Pow:
        return first ** int(node.exp) if node.exp.is_Integer else (rest[0] * first.log()).exp()
    return getattr(first, _FUNCTIONS[node.func])()


def _fraction(exact: Any) -> Fraction:
    mantissa, exponent = map(int, exact.man_exp())
    return mantissa * Fraction(2) ** exponent


@contextmanager
def _precision() -> Iterator[None]:
    """flint's precision is global, so the caller's is put back."""
    before, flint.ctx.prec = flint.ctx.prec, _BITS
    try:
        yield
    finally:
        flint.ctx.prec = before
