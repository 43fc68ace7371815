"""Evaluate a formal goal in floating point, on a small model, with none of the checkers' code.

A model gives each variable a number, and each function a Python function. An outcome is a few independent
draws from a finite law. A random variable of one case reads the first draw, and copies of it read the others.
"""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from scipy import special

from geostat.proofs import terms
from geostat.proofs.terms import h, i, j, k, omega, s

TOLERANCE = 1e-9
_ELEMENTARY = {sp.exp: lambda x: math.exp(min(x, 300)), sp.log: math.log, sp.acos: math.acos, sp.Abs: abs}
_EVENTS = {
    terms.Exceeds: lambda gap: gap > TOLERANCE,
    terms.Reaches: lambda gap: gap >= -TOLERANCE,
    terms.AtMost: lambda gap: gap <= TOLERANCE,
    terms.Below: lambda gap: gap < -TOLERANCE,
}


@dataclass
class Model:
    """``values`` go by name. ``length`` is how far the indices i and k are tried."""

    values: dict
    chances: tuple = (1.0,)
    draws: int = 1
    length: int = 3
    _known: dict = field(default_factory=dict)

    def __post_init__(self):
        cases = itertools.product(range(len(self.chances)), repeat=self.draws)
        self.outcomes = {case: math.prod(self.chances[draw] for draw in case) for case in cases}

    def judge(self, goal):
        """True if the model meets the goal, False if it breaks it, and None if it fails a hypothesis.

        The goal must be spelled out.
        """
        if not all(map(self.satisfies, goal.hypotheses)):
            return None
        return all(map(self.satisfies, goal.conclusions))

    def satisfies(self, relation):
        """At every value of the generic symbols that is tried. What is undefined is not satisfied."""
        reals = (-4.0, -0.5, 0.0, 0.05, 1.0, 3.0)
        ranges = {i: range(1, self.length + 1), k: range(self.length), j: range(-2, 6), s: reals, h: reals}
        ranges[omega] = self.outcomes
        generics = sorted(terms.free_generics(relation), key=str)
        for point in itertools.product(*(ranges[generic] for generic in generics)):
            try:
                left, right = (
                    self.value(side, dict(zip(generics, point, strict=True))) for side in relation.args
                )
            except (ValueError, ZeroDivisionError, OverflowError):
                return False
            gap, slack = left - right, TOLERANCE * max(1, abs(left), abs(right))
            outcome = {
                "==": abs(gap) <= slack,
                ">=": gap >= -slack,
                "<=": gap <= slack,
                ">": gap > 0,
                "<": gap < 0,
            }
            if not outcome[relation.rel_op]:
                return False
        return True

    def value(self, term, at):
        if term.is_Atom:
            if term.is_Symbol:
                return at[term] if term in terms.GENERIC else self.values[term.name]
            if not term.is_real:
                raise ValueError(term)
            return int(term) if term.is_Integer else float(term)
        if isinstance(term, terms.Operator):
            key = term, *((generic, at[generic]) for generic in terms.free_generics(term))
            if key not in self._known:
                self._known[key] = self._operate(term, at)
            return self._known[key]
        parts = [self.value(part, at) for part in term.args]
        if term.is_Add:
            # 2 - sqrt(2)**2 is 0, which has a root and no reciprocal. Rounding would say the opposite.
            total = sum(parts)
            return 0 if abs(total) < 1e-14 * max(map(abs, parts)) else total
        if term.is_Mul:
            return math.prod(parts)
        if term.is_Pow:
            return math.pow(*parts)
        return (_ELEMENTARY.get(term.func) or self.values[term.name])(*parts)

    def _operate(self, term, at):
        kind, (body, *others) = term.func, term.args
        rest = [self.value(other, at) for other in others]
        if kind is terms.BinomialCdf:
            events, (n, rate) = math.floor(self.value(body, at)), rest
            return 0.0 if events < 0 else 1.0 if events >= n else float(special.bdtr(events, n, min(rate, 1)))
        if kind is terms.Rounded:
            return round(self.value(body, at), rest[0])
        if kind in (terms.Total, terms.Peak):
            entries = [self.value(body, at | {i: index + 1}) for index in range(int(rest[0]))]
            return sum(entries) if kind is terms.Total else max(entries)
        if kind in (terms.SampleMean, terms.OrderStatistic):
            *_, n, case = rest
            copies = [self.value(body, at | {omega: case[copy:] + case[:copy]}) for copy in range(int(n))]
            return np.mean(copies) if kind is terms.SampleMean else sorted(copies)[rest[0] - 1]
        law = {case: (self.value(body, at | {omega: case}), chance) for case, chance in self.outcomes.items()}
        if kind in _EVENTS:
            return sum(chance for value, chance in law.values() if _EVENTS[kind](value - rest[0]))
        if kind is terms.Quantile:
            values = [value for value, _ in law.values()]
            return max(
                x for x in values if sum(chance for value, chance in law.values() if value < x) <= rest[0]
            )
        time, seen = rest if kind is terms.GivenPast else (0, ())
        values, chances = zip(
            *(pair for case, pair in law.items() if case[:time] == seen[:time]), strict=True
        )
        return float(np.dot(values, chances) / sum(chances))


def cyclic(entries):
    """A list as a sequence from 1 that repeats, so that what holds of its entries holds for every i."""
    return lambda index: entries[(int(index) - 1) % len(entries)]


def of_first_draw(values):
    return lambda case: values[case[0]]
