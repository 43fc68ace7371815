"""Exact values for a claim's variables: which ones to try, and whether they meet a relation."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import sympy as sp

from geostat.proofs import balls, exact
from geostat.proofs.solver import existence_conditions
from geostat.proofs.terms import gap

Point = Mapping[sp.Symbol, sp.Expr]
Range = tuple[Fraction | None, Fraction | None]

# Simplest first, so that a counterexample is easy to check by hand.
_SHARES = [Fraction(each) for each in ("1/2", "1/4", "3/4", "1/3", "2/3", "1/10", "9/10", "1/100", "99/100")]
_SIZES = [
    Fraction(each) for each in ("1", "2", "1/2", "3", "1/4", "5", "10", "1/10", "100", "1/1000", "1000")
]
_GRID_POINTS, _RANDOM_POINTS = 100, 150
_LONGEST_EXPONENT = 1000


def substituted(term: sp.Expr, values: Point) -> sp.Expr:
    """The term at these values, as sympy evaluates it. It must be known to exist there.

    Raises
    ------
    Undecided
        If sympy would have to write out a huge power, or leaves the real numbers.
    """
    if not term.args:
        return values.get(term, term)
    parts = [substituted(part, values) for part in term.args]
    if term.is_Pow or (isinstance(term, sp.exp) and parts[0].has(sp.log)):
        multiples = [each.as_coeff_Mul()[0] for each in sp.Add.make_args(parts[-1])]
        if any(max(abs(each.p), each.q) > _LONGEST_EXPONENT for each in multiples):
            raise exact.Undecided("A power in it is too large to work out exactly.")
    if isinstance(term, sp.Abs | sp.Max | sp.Min) and any(part.free_symbols for part in parts):
        # sympy cannot know that the parts are real, and would bring in complex numbers.
        return term.func(*parts, evaluate=False)
    value = term.func(*parts)
    if value.has(sp.I, sp.zoo, sp.nan):
        raise exact.Undecided("sympy does not write one of its terms as a real number.")
    return value


def meets(relation: sp.Rel, point: Point) -> bool:
    """Whether every term of the relation is shown to exist at the point, and the relation to be true."""
    conditions = [condition for condition, _ in existence_conditions(relation)]
    return all(_is_true(each, point) for each in (*conditions, relation))


def _is_true(relation: sp.Rel, point: Point) -> bool:
    allowed, possible = balls.SIGNS[relation.rel_op], balls.signs_at(relation, point)
    if possible <= allowed:
        return True
    if 0 not in allowed or 0 not in possible:
        return False
    # A ball cannot show that two sides are equal.
    try:
        difference = substituted(relation.lhs, point) - substituted(relation.rhs, point)
    except exact.Undecided:
        return False
    return sp.sign(difference) in allowed if difference.is_Rational else exact.is_zero(difference)


def linear_in(relation: sp.Rel, variable: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """The slope and the root of a relation's gap, if that is a sloping line in the variable."""
    line = gap(relation)
    if not line.has(variable) or not line.is_polynomial(variable):
        return None
    slope = line.diff(variable)
    if slope == 0 or slope.has(variable):
        return None
    return slope, -substituted(line, {variable: sp.S.Zero}) / slope


def range_of(variable: sp.Symbol, facts: Sequence[sp.Rel]) -> Range:
    """Constant ends, where there are any, between which the facts keep a variable."""
    lows, highs = [], []
    for fact in facts:
        if fact.free_symbols != {variable} or fact.rel_op in ("==", "!="):
            continue
        if (line := linear_in(fact, variable)) is None:
            continue
        slope, root = map(balls.bounds, line)
        if slope and root and slope[0] > 0:
            lows.append(root[0])
        if slope and root and slope[1] < 0:
            highs.append(root[1])
    return max(lows, default=None), min(highs, default=None)


def trial_points(variables: Sequence[sp.Symbol], facts: Sequence[sp.Rel]) -> Iterator[Point]:
    """A grid of simple values, then a seeded scatter. They keep to the ranges, but may break other facts."""
    choices = [_trial_values(*range_of(variable, facts)) for variable in variables]
    side = max(1, int(_GRID_POINTS ** (1 / max(1, len(variables)))))
    grid = itertools.product(*(values[:side] for values in choices))
    rng = random.Random(0)
    scatter = (tuple(map(rng.choice, choices)) for _ in range(_RANDOM_POINTS))
    for values in dict.fromkeys([*grid, *scatter]):
        yield dict(zip(variables, map(sp.Rational, values), strict=True))


def _trial_values(low: Fraction | None, high: Fraction | None) -> list[Fraction]:
    values = [Fraction(0), *(sign * size for size in _SIZES for sign in (1, -1))]
    if low is not None and high is not None:
        inside = [low + share * (high - low) for share in _SHARES]
        values = [*inside, low, high, *(value for value in values if low <= value <= high)]
    elif low is not None:
        values = [low + value for value in values if value >= 0]
    elif high is not None:
        values = [high - value for value in values if value >= 0]
    return list(dict.fromkeys(map(_shortened, values)))


def _shortened(value: Fraction) -> Fraction:
    """An end such as pi is known only by a long fraction beside it."""
    return value if value.denominator < 10**50 else value.limit_denominator(1000)
