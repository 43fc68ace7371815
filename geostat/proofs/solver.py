"""The second checker, which decides implications by z3's procedure for the real numbers.

It is given a step's premises and conclusion, never its certificate, and uses none of the first checker's
decision procedures. The two share the terms as sympy built them, derivatives included, and the kernel's
bookkeeping.

A part that is not algebraic becomes an unknown. That can hide a truth, but cannot prove a falsehood.
"""

import math
import operator
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp
import z3

from geostat.proofs import balls
from geostat.proofs.steps import Implication

# A count of z3's own operations and not a time, so that the answer is the same on every machine.
_EFFORT = 1_000_000
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
}


@lru_cache(maxsize=2**12)
def decide(implication: Implication) -> bool | None:
    """True if no real values break it, False if some do, and None if z3 cannot tell."""
    if not implication.premises and (compared := balls.compare(implication.conclusion)) is not None:
        return compared
    problem = _Problem()
    premises = [problem.relation(premise) for premise in implication.premises]
    conclusion = problem.relation(implication.conclusion)
    solver = z3.Tactic("qfnra-nlsat", problem.context).solver()
    solver.set("rlimit", _EFFORT)
    solver.add(*premises, z3.Not(conclusion), *problem.constraints)
    answer = solver.check()
    if answer == z3.unsat:
        return True
    return False if answer == z3.sat and problem.is_exact else None


@dataclass(frozen=True)
class _Ratio:
    """A polynomial over a product of others, which are counted by their place in ``_Problem.divisors``."""

    top: Any
    bottom: Counter[int]


class _Problem:
    """The translation of one implication. It ``is_exact`` while nothing has been abstracted."""

    def __init__(self) -> None:
        self.context = z3.Context()
        self.constraints: list[Any] = []
        self.divisors: list[Any] = []
        self.is_exact = True
        self._seen: dict[sp.Expr, _Ratio] = {}
        self._unknowns: list[tuple[Any, list[_Ratio], Any]] = []

    def relation(self, relation: sp.Rel) -> Any:
        gap = self._difference(*map(self._term, relation.args))
        # Multiplying by even powers of the divisors clears them, and keeps the sign.
        odd = Counter({place: power % 2 for place, power in gap.bottom.items()})
        is_sign = relation.rel_op not in ("==", "!=")
        return _RELATIONS[relation.rel_op](_expanded(gap.top * self._product(odd) if is_sign else gap.top), 0)

    def _term(self, term: sp.Expr) -> _Ratio:
        if term not in self._seen:
            self._seen[term] = self._translate(term)
        return self._seen[term]

    def _translate(self, term: sp.Expr) -> _Ratio:
        if term.is_Rational:
            return _Ratio(self._number(term), Counter())
        if term.is_Symbol:
            return self._variable(term)
        if term.is_Add or term.is_Mul:
            return (self._add if term.is_Add else self._multiply)([self._term(part) for part in term.args])
        if term.is_Pow and term.exp.is_Rational:
            base = self._term(term.base) if term.exp.q == 1 else self._root(term.base, term.exp.q)
            return self._power(base, term.exp.p)
        if isinstance(term, sp.exp) or term == sp.E:
            powers = (
                part.as_coeff_Mul() for part in sp.Add.make_args(sp.expand_mul(term.exp if term.args else 1))
            )
            return self._multiply([self._power(self._opaque(sp.exp, rest / n.q), n.p) for n, rest in powers])
        return self._opaque(term.func, *term.args)

    def _variable(self, symbol: sp.Symbol) -> _Ratio:
        value = z3.FreshReal(ctx=self.context)
        self.is_exact &= not symbol.is_integer
        if symbol.is_positive:
            self.constraints.append(value >= 1 if symbol.is_integer else value > 0)
        elif symbol.is_nonnegative:
            self.constraints.append(value >= 0)
        elif symbol.assumptions0 != sp.Dummy(real=True).assumptions0:
            self.is_exact = False
        return _Ratio(value, Counter())

    def _root(self, base: sp.Expr, degree: int) -> _Ratio:
        root, is_new = self._unknown(degree, [self._term(base)])
        if is_new:
            excess = self._difference(self._power(root, degree), self._term(base))
            self.constraints += [root.top >= 0, excess.top == 0]
        return root

    def _opaque(self, head: Any, *arguments: sp.Expr) -> _Ratio:
        self.is_exact = False
        value, is_new = self._unknown(head, [self._term(argument) for argument in arguments])
        if is_new and head == sp.exp:
            self.constraints += [value.top > 0, *self._squares()]
        if is_new and all(each.is_number for each in arguments) and (ends := balls.bounds(head(*arguments))):
            self.constraints += [value.top >= self._number(ends[0]), value.top <= self._number(ends[1])]
        return value

    def _squares(self) -> list[Any]:
        """exp(2x) is the square of exp(x), between the newest exponential and each other."""
        *older, newest = ((power[0], value) for head, power, value in self._unknowns if head == sp.exp)
        pairs = [pair for other in older for pair in ((newest, other), (other, newest))]
        return [whole == half * half for (x, half), (y, whole) in pairs if self._same(self._add([x, x]), y)]

    def _unknown(self, head: Any, arguments: list[_Ratio]) -> tuple[_Ratio, bool]:
        """One unknown for each function and arguments, where z3 says which arguments are the same."""
        for other, others, value in self._unknowns:
            if other == head and len(others) == len(arguments) and all(map(self._same, others, arguments)):
                return _Ratio(value, Counter()), False
        self._unknowns.append((head, arguments, z3.FreshReal(ctx=self.context)))
        return _Ratio(self._unknowns[-1][2], Counter()), True

    def _same(self, one: _Ratio, other: _Ratio) -> bool:
        return bool(_expanded(self._difference(one, other).top).eq(self._number(0)))

    def _difference(self, one: _Ratio, other: _Ratio) -> _Ratio:
        return self._add([one, _Ratio(-other.top, other.bottom)])

    def _add(self, parts: list[_Ratio]) -> _Ratio:
        common = Counter[int]()
        for part in parts:
            common |= part.bottom
        return _Ratio(z3.Sum([part.top * self._product(common - part.bottom) for part in parts]), common)

    def _multiply(self, parts: list[_Ratio]) -> _Ratio:
        top = math.prod((part.top for part in parts), start=self._number(1))
        return _Ratio(top, sum((part.bottom for part in parts), Counter[int]()))

    def _power(self, base: _Ratio, power: int) -> _Ratio:
        if power < 0:
            top = _expanded(base.top)
            if not any(top.eq(divisor) for divisor in self.divisors):
                self.divisors.append(top)
                self.constraints.append(top != 0)
            place = next(place for place, divisor in enumerate(self.divisors) if top.eq(divisor))
            base = _Ratio(self._product(base.bottom), Counter([place]))
        return self._multiply([base] * abs(power))

    def _product(self, divisors: Counter[int]) -> Any:
        return math.prod((self.divisors[place] for place in divisors.elements()), start=self._number(1))

    def _number(self, value: Any) -> Any:
        return z3.RealVal(str(value), self.context)


def _expanded(polynomial: Any) -> Any:
    return z3.simplify(polynomial, som=True, som_blowup=10**6, sort_sums=True)
