"""The second checker, which decides implications by z3's procedure for the real numbers.

It is given a step's premises and conclusion, never its certificate, and uses none of the first checker's
decision procedures. The two share the terms as sympy built them, derivatives included, and the kernel's
bookkeeping.

A part that is not algebraic becomes an unknown. That can hide a truth, but cannot prove a falsehood.
"""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp
import z3

from geostat.proofs import balls
from geostat.proofs.steps import Implication
from geostat.proofs.terms import ge, gt

# A count of z3's own operations and not a time, so that the answer is the same on every machine.
_EFFORT = 1_000_000
# exp(n x) is read as a power of exp(x) up to this n.
_HIGHEST_POWER = 64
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
    """True if no real values break it, False if some do, and None if z3 cannot tell.

    It is None too unless the premises show that every term of the conclusion exists.
    """
    premises, conclusion = implication.premises, implication.conclusion
    if not all(_follows(premises, condition) for condition, _ in existence_conditions(conclusion)):
        return None
    return _follows(premises, conclusion)


@lru_cache(maxsize=2**12)
def existence_conditions(term: sp.Basic) -> tuple[tuple[sp.Rel, sp.Expr], ...]:
    """What makes a term a real number, innermost first: each condition, and the part that needs it."""
    found = [pair for part in term.args for pair in existence_conditions(part)]
    if term.is_Pow and term.exp.is_Integer:
        if term.exp <= 0:
            found.append((sp.Ne(term.base, 0, evaluate=False), term))
    elif term.is_Pow:
        allows_zero = term.exp.is_Rational and term.exp > 0
        found.append((ge(term.base, 0) if allows_zero else gt(term.base, 0), term))
    elif isinstance(term, sp.log):
        found.append((gt(term.args[0], 0), term))
    elif isinstance(term, sp.acos):
        found.append((ge(1, term.args[0] ** 2), term))
    return tuple(dict.fromkeys(found))


def negation(relation: sp.Rel) -> sp.Rel:
    opposite = {"==": "!=", "!=": "==", ">=": "<", "<": ">=", "<=": ">", ">": "<="}
    return sp.Rel(*relation.args, opposite[relation.rel_op], evaluate=False)


@lru_cache(maxsize=2**12)
def _follows(premises: tuple[sp.Rel, ...], conclusion: sp.Rel) -> bool | None:
    """For a conclusion whose terms exist."""
    compared = balls.compare(conclusion)
    if compared or (compared is False and not premises):
        return compared
    problem = Problem()
    is_broken = problem.is_satisfiable([[relation] for relation in (*premises, negation(conclusion))])
    if is_broken is False:
        return True
    return False if is_broken and problem.is_exact else None


@dataclass(frozen=True)
class _Ratio:
    """A polynomial over a product of others, which are counted by their place in ``Problem.divisors``."""

    top: Any
    bottom: Counter[int]


class Problem:
    """One question for z3, in which every term is taken to exist.

    It ``is_exact`` while nothing has been abstracted. ``seconds`` limits each call of z3.
    """

    def __init__(self, seconds: float | None = None, effort: int = _EFFORT) -> None:
        self.context = z3.Context()
        self._solver = z3.Tactic("qfnra-nlsat", self.context).solver()
        self._timeout = {} if seconds is None else {"timeout": max(1, round(1000 * seconds))}
        self._solver.set(rlimit=effort, **self._timeout)
        self.constraints: list[Any] = []
        self.divisors: list[Any] = []
        self.is_exact = True
        self._seen: dict[sp.Expr, _Ratio] = {}
        self._unknowns: list[tuple[Any, list[_Ratio], Any]] = []

    def is_satisfiable(self, clauses: Sequence[Sequence[sp.Rel]]) -> bool | None:
        """Whether some values meet at least one relation of each clause, or None if z3 cannot tell."""
        try:
            translated = [z3.Or([self._relation(each) for each in clause]) for clause in clauses]
            self._solver.add(*translated, *self.constraints)
            answer = self._solver.check()
        except z3.Z3Exception:  # It ran out of time or memory while expanding a polynomial.
            return None
        return None if answer == z3.unknown else bool(answer == z3.sat)

    def solution(self) -> dict[sp.Symbol, sp.Expr]:
        """The values that were found. A root that has no form in radicals is rounded."""
        model = self._solver.model()
        return {
            symbol: _as_sympy(model.eval(ratio.top, model_completion=True))
            for symbol, ratio in self._seen.items()
            if symbol.is_Symbol
        }

    def _relation(self, relation: sp.Rel) -> Any:
        return self._compare(self._difference(*map(self._term, relation.args)), relation.rel_op)

    def _compare(self, gap: _Ratio, sign: str) -> Any:
        # Multiplying by even powers of the divisors clears them, and keeps the sign.
        odd = Counter({place: power % 2 for place, power in gap.bottom.items()})
        is_sign = sign not in ("==", "!=")
        return _RELATIONS[sign](self._expanded(gap.top * self._product(odd) if is_sign else gap.top), 0)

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
        if term.is_Pow:
            return self._exponential(term.exp * sp.log(term.base, evaluate=False))
        if isinstance(term, sp.exp) or term == sp.E:
            return self._exponential(term.exp if term.args else sp.S.One)
        if isinstance(term, sp.Abs):
            return self._extreme(sp.Max, [term.args[0], -term.args[0]])
        if isinstance(term, sp.Max | sp.Min):
            return self._extreme(term.func, term.args)
        return self._opaque(term.func, *term.args)

    def _exponential(self, exponent: sp.Expr) -> _Ratio:
        """A product of powers of unknowns, so that exp(x + y) = exp(x) exp(y)."""
        factors = []
        for part in sp.Add.make_args(sp.expand_mul(exponent)):
            multiple, rest = part.as_coeff_Mul()
            if abs(multiple.p) > _HIGHEST_POWER:
                factors.append(self._opaque(sp.exp, part))
            elif isinstance(rest, sp.log) and multiple.is_Integer:
                factors.append(self._power(self._term(rest.args[0]), multiple.p))
            else:
                factors.append(self._power(self._opaque(sp.exp, rest / multiple.q), multiple.p))
        return self._multiply(factors)

    def _extreme(self, head: Any, terms: Sequence[sp.Expr]) -> _Ratio:
        """The largest or smallest of the terms is one of them, and bounds them all."""
        arguments = [self._term(term) for term in terms]
        value, is_new = self._unknown(head, arguments)
        if is_new:
            gaps = [self._difference(value, argument) for argument in arguments]
            self.constraints += [self._compare(gap, ">=" if head == sp.Max else "<=") for gap in gaps]
            self.constraints.append(z3.Or([self._compare(gap, "==") for gap in gaps]))
        return value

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
        if is_new and all(each.is_number for each in arguments):
            constant = head(*arguments, evaluate=False) if arguments else head()
            if ends := balls.bounds(constant):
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
        return bool(self._expanded(self._difference(one, other).top).eq(self._number(0)))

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
            top = self._expanded(base.top)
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

    def _expanded(self, polynomial: Any) -> Any:
        return z3.simplify(polynomial, som=True, som_blowup=10**6, sort_sums=True, **self._timeout)


def _as_sympy(value: Any) -> sp.Expr:
    if z3.is_rational_value(value):
        return sp.Rational(value.numerator_as_long(), value.denominator_as_long())
    near, coefficients = _as_sympy(value.approx(30)), [_as_sympy(each) for each in value.poly()]
    if len(coefficients) != 3 and any(coefficients[1:-1]):
        return near
    roots = sp.Poly(coefficients[::-1], sp.Dummy()).real_roots()
    root = min(roots, key=lambda each: abs(each.evalf(40) - near))
    return near if root.has(sp.CRootOf) else root
