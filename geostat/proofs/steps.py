"""The record of a step, and the steps that stand alone. Each is decided as it is built, or else fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from geostat.proofs import exact
from geostat.proofs.goal import Goal
from geostat.proofs.terms import LATEX_RELATIONS, latex, plain, relation_sign

IDENTITY, SQUARES, SIGN, LIMIT = "identity", "sum of squares", "sign", "limit"
ARITHMETIC, ENCLOSURE, COUNTEREXAMPLE = "exact arithmetic", "interval arithmetic", "counterexample"
CERTIFICATE, INDUCTION, THEOREM, GOAL, NOTATION = "certificate", "induction", "theorem", "goal", "notation"
BOOKKEEPING = (NOTATION, INDUCTION, THEOREM, GOAL)
KINDS = (
    COUNTEREXAMPLE,
    INDUCTION,
    CERTIFICATE,
    THEOREM,
    IDENTITY,
    SQUARES,
    SIGN,
    LIMIT,
    ARITHMETIC,
    ENCLOSURE,
)

_LONGEST_SHOWN = 150


@dataclass(frozen=True)
class Implication:
    """What a step decided, without its certificate, so that another checker can decide it again."""

    premises: tuple[sp.Rel, ...]
    conclusion: sp.Rel


@dataclass(frozen=True, repr=False)
class Step:
    """One relation, ``left relation right``, and whether it was proved.

    ``refutes`` marks the step that contradicts the claim, and ``reaches`` the one that closes a goal.
    ``confirmed`` is the second checker's answer, and None if it was not asked or had nothing to decide.
    """

    text: str
    kind: str
    passed: bool
    left: Any = None
    relation: str = "="
    right: Any = None
    refutes: bool = False
    implications: Sequence[Implication] = ()
    reaches: Goal | None = None
    confirmed: bool | None = None

    def __post_init__(self) -> None:
        # Floats can cancel between the sides, out of sight of the test on their difference.
        if any(hasattr(side, "has") and side.has(sp.Float) for side in (self.left, self.right)):
            object.__setattr__(self, "passed", False)

    @property
    def caption(self) -> str:
        return f"Refutation: {self.text}" if self.refutes else self.text

    def as_text(self) -> str:
        """The relation in plain text, or nothing if it is too long to read."""
        if self.left is None or any(map(_is_huge, (self.left, self.right))):
            return ""
        left, right = plain(self.left), plain(self.right)
        text = f"both sides are {left}" if self._is_evaluated() else f"{left} {self.relation} {right}"
        return text if len(text) <= _LONGEST_SHOWN else ""

    def as_latex(self) -> str:
        """The relation as mathematics, or nothing if it is too long to read."""
        if not self.as_text():
            return ""
        left, right = latex(self.left), latex(self.right)
        if self._is_evaluated():
            return rf"\text{{both sides are }} {left}"
        return f"{left} {LATEX_RELATIONS[self.relation]} {right}"

    def _is_evaluated(self) -> bool:
        """Whether sympy reduced the two sides to one expression as it built them."""
        return self.relation in ("=", "!=") and bool(self.left == self.right)

    def __repr__(self) -> str:
        return f"<Step {'ok' if self.passed else 'FAILED'}: {self.text}>"


def reach(steps: Sequence[Step], goal: Goal) -> bool:
    """Whether every step passed, and one of them closed this very goal."""
    return all(step.passed for step in steps) and any(step.reaches == goal for step in steps)


def shown(
    text: str,
    kind: str,
    relation: sp.Rel | None,
    fault: str = "",
    implications: Sequence[Implication] = (),
    reaches: Goal | None = None,
) -> Step:
    """The record of a step that the kernel decided."""
    sides = () if relation is None else (relation.lhs, relation_sign(relation), relation.rhs)
    step = Step(f"{text} Not proved: {fault}." if fault else text, kind, not fault, *sides)
    return replace(step, implications=tuple(dict.fromkeys(implications)), reaches=reaches)


def equal(text: str, left: Any, right: Any) -> Step:
    """Both sides are defined, and ``left - right`` reduces to zero. Matrices and lists go entry by entry."""
    left, right = _expression(left), _expression(right)
    gap = left - right
    entries = list(gap) if isinstance(gap, sp.MatrixBase) else [gap]
    kind = IDENTITY if left.free_symbols or right.free_symbols else ARITHMETIC
    sides = [*left, *right] if isinstance(gap, sp.MatrixBase) else [left, right]
    passed = bool(entries) and _are_defined(*sides) and all(map(exact.is_zero, entries))
    return _step(text, kind, passed, left, "=", right)


def at_least(text: str, left: Any, right: Any = 0) -> Step:
    left, right = _expression(left), _expression(right)
    passed = _are_defined(left, right) and exact.is_positive(left - right, or_zero=True)
    return _step(text, _kind_of_sign(left, right), passed, left, ">=", right)


def greater(text: str, left: Any, right: Any = 0) -> Step:
    left, right = _expression(left), _expression(right)
    passed = _are_defined(left, right) and exact.is_positive(left - right)
    return _step(text, _kind_of_sign(left, right), passed, left, ">", right)


def different(text: str, left: Any, right: Any) -> Step:
    left, right = _expression(left), _expression(right)
    apart = exact.is_positive(left - right) or exact.is_positive(right - left)
    return _step(text, _kind_of_sign(left, right), _are_defined(left, right) and apart, left, "!=", right)


def sum_of_squares(
    text: str, value: Any, certificate: Any, where: Mapping[sp.Symbol, Any] | None = None
) -> Step:
    """``value`` equals a ``certificate`` that is nonnegative term by term.

    ``where`` spells out symbols of the certificate. Each value must be proved to have its symbol's sign.
    """
    value, certificate = _expression(value), _expression(certificate)
    meanings = {symbol: _expression(meaning) for symbol, meaning in (where or {}).items()}
    spelled = certificate.xreplace(meanings)
    passed = (
        all(exact.can_stand_for(meaning, symbol) for symbol, meaning in meanings.items())
        and _are_defined(value, spelled)
        and exact.is_zero(value - spelled)
        and bool(certificate.is_nonnegative)
    )
    implications = (_implication(value, "=", spelled), _implication(spelled, ">=", sp.S.Zero))
    return Step(text, SQUARES, passed, value, "=", certificate, implications=implications)


def tends_to(text: str, expr: sp.Expr, symbol: sp.Symbol, point: Any, value: Any) -> Step:
    """The limit from above at a finite point, or at infinity, for every value of the other symbols."""
    value = _expression(value)
    try:
        found = exact.limit(expr, symbol, _expression(point))
        passed = bool(found == value) if value.is_infinite else exact.is_zero(found - value)
    except exact.Undecided:
        passed = False
    return Step(text, LIMIT, passed, sp.Limit(expr, symbol, point), "=", value)


def refuting(step: Step) -> Step:
    return replace(step, refutes=True)


def _step(text: str, kind: str, passed: bool, left: Any, relation: str, right: Any) -> Step:
    pairs = zip(left, right, strict=True) if isinstance(left, sp.MatrixBase) else [(left, right)]
    implications = tuple(_implication(one, relation, other) for one, other in pairs) if passed else ()
    return Step(text, kind, passed, left, relation, right, implications=implications)


def _implication(left: sp.Expr, relation: str, right: sp.Expr) -> Implication:
    return Implication((), sp.Rel(left, right, "==" if relation == "=" else relation, evaluate=False))


def _are_defined(*sides: sp.Expr) -> bool:
    return all(map(exact.is_defined, sides))


def _expression(value: Any) -> Any:
    return sp.Matrix(value) if isinstance(value, list) else sp.sympify(value, strict=True)


def _kind_of_sign(*sides: sp.Expr) -> str:
    if any(side.free_symbols for side in sides):
        return SIGN
    return ARITHMETIC if all(side.is_Rational for side in sides) else ENCLOSURE


def _is_huge(side: Any) -> bool:
    """Python refuses to print an integer of thousands of digits, and a binomial tail can hold one."""
    return isinstance(side, sp.Rational) and max(abs(side.p), side.q).bit_length() > 4 * _LONGEST_SHOWN
