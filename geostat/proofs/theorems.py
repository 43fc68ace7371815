"""The classical theorems that chained proofs may use, each stated formally. They are trusted, not proved.

This file, the kernel and sympy are all that a chained verdict rests on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from geostat.proofs.goal import Goal
from geostat.proofs.steps import Step, reach
from geostat.proofs.terms import (
    AtMost,
    Below,
    BinomialCdf,
    Exceeds,
    Expectation,
    GivenPast,
    OrderStatistic,
    Peak,
    Quantile,
    Reaches,
    SampleMean,
    Unproved,
    count,
    eq,
    functions,
    ge,
    gt,
    h,
    i,
    j,
    k,
    le,
    lt,
    omega,
    reals,
    substitute,
)

x, y, z, share = reals("x y z a")
n, rank = count("n"), count("r")
time = sp.Symbol("t", integer=True, nonnegative=True)
X, Y, Z = (variable(omega) for variable in functions("X Y Z"))
K = sp.Function("K", integer=True)(omega)
process = functions("W")

_TAYLOR, _LINEARITY = "Taylor's theorem", "linearity and monotonicity of the expectation"


@dataclass(frozen=True)
class Theorem:
    """A goal with the steps that reach it, or one of this file's classical theorems, which has no steps.

    The steps of a lemma with no name are shown in the proof that uses it. ``arguments`` are those from which
    ``taylor`` or ``linearity`` made it.
    """

    goal: Goal
    name: str = ""
    steps: Sequence[Step] = ()
    leans_on: Sequence[str] = ()
    arguments: tuple[Any, ...] = ()

    @property
    def is_sound(self) -> bool:
        if self.steps:
            return reach(self.steps, self.goal)
        if self.arguments and self.name in _FAMILIES:
            return self == _FAMILIES[self.name](*self.arguments)
        return self in CLASSICAL


def _named(name: str, hypotheses: list[sp.Rel], *conclusions: sp.Rel) -> Theorem:
    return Theorem(Goal(tuple(hypotheses), conclusions), name)


def _angle(value: sp.Expr) -> sp.Expr:
    return sp.acos(sp.sqrt(value))


_UNIT = [ge(share, 0), le(share, 1)]

EXP_RISES = _named("the exponential rises", [le(x, y)], le(sp.exp(x), sp.exp(y)))
EXP_RISES_STRICTLY = _named("the exponential rises", [lt(x, y)], lt(sp.exp(x), sp.exp(y)))
EXP_IS_CONVEX = _named(
    "the exponential is convex",
    _UNIT,
    le(sp.exp((1 - share) * x + share * y), (1 - share) * sp.exp(x) + share * sp.exp(y)),
)
LOG_OF_PRODUCT = _named(
    "the logarithm of a product", [gt(x, 0), gt(y, 0)], eq(sp.log(x * y), sp.log(x) + sp.log(y))
)
ARCCOS_FALLS = _named("arccos(sqrt(x)) falls", [ge(x, 0), le(x, y), le(y, 1)], ge(_angle(x), _angle(y)))
ARCCOS_FALLS_STRICTLY = _named(
    "arccos(sqrt(x)) falls", [ge(x, 0), lt(x, y), le(y, 1)], gt(_angle(x), _angle(y))
)

MARKOV = _named(
    "Markov's inequality", [gt(x, 0)], le(Exceeds(X, y), sp.exp(-x * y) * Expectation(sp.exp(x * X)))
)
UNION_BOUND = _named("the union bound", [], le(Exceeds(abs(X), y), Exceeds(X, y) + Exceeds(-X, y)))
INDEPENDENCE = _named(
    "the expectation of a product of independent variables",
    [le(Expectation(sp.exp(x * (X - share))), sp.exp(y))],
    le(Expectation(sp.exp(n * x * (SampleMean(X, n, omega) - share))), sp.exp(n * y)),
)
PROBABILITY_IS_MONOTONE = _named("monotonicity of probability", [le(X, Y)], le(AtMost(Y, x), AtMost(X, x)))
PROBABILITY_IS_AT_MOST_1 = _named("monotonicity of probability", [], le(AtMost(X, x), 1))
NEGATION = _named("an event may be restated", [], eq(Below(x - X, y), Exceeds(X, x - y)))

NO_TRIALS = _named(
    "the definition of the binomial law",
    [*_UNIT, ge(x, 0), le(x, 1)],
    eq(BinomialCdf(j, 0, share), BinomialCdf(j, 0, x)),
    ge(BinomialCdf(j, 0, share), BinomialCdf(j - 1, 0, share)),
)
ONE_MORE_TRIAL = _named(
    "the definition of the binomial law",
    _UNIT,
    eq(
        BinomialCdf(j, k + 1, share),
        share * BinomialCdf(j - 1, k, share) + (1 - share) * BinomialCdf(j, k, share),
    ),
)
PROBABILITY_TRANSFORM = _named(
    "the probability integral transform",
    [*_UNIT, eq(AtMost(K, j), BinomialCdf(j, n, share)), ge(x, 0)],
    le(AtMost(BinomialCdf(K, n, share), x), x),
)
QUANTILE = _named(
    "the definition of a quantile",
    [gt(share, 0), lt(share, 1)],
    ge(AtMost(X, Quantile(X, share)), share),
    eq(Exceeds(Below(X, Y), share), Exceeds(Y, Quantile(X, share))),
)
ORDER_STATISTIC = _named(
    "the law of an order statistic",
    [le(rank, n)],
    eq(Exceeds(OrderStatistic(X, rank, n, omega), x), BinomialCdf(rank - 1, n, AtMost(X, x))),
)

KNOWN_FACTOR = _named(
    "a known factor leaves a conditional expectation",
    [eq(GivenPast(X, time, omega), X), eq(Z, (X + x) * Y)],
    eq(GivenPast(Z, time, omega), (X + x) * GivenPast(Y, time, omega)),
)
LINEARITY_GIVEN_PAST = _named(
    "linearity and monotonicity of the conditional expectation",
    [ge(share + x * X + y * Y + z * Z, 0)],
    ge(
        share + x * GivenPast(X, time, omega) + y * GivenPast(Y, time, omega) + z * GivenPast(Z, time, omega),
        0,
    ),
)
TOWER_RULE = _named("the tower rule", [], eq(Expectation(GivenPast(X, time, omega)), Expectation(X)))
MAXIMAL_INEQUALITY = _named(
    "optional stopping, with Markov's inequality",
    [
        ge(process(k, omega), 0),
        eq(GivenPast(process(k, omega), k, omega), process(k, omega)),
        ge(y, 0),
        le(GivenPast(process(k + 1, omega), k, omega), process(k, omega) + y),
        gt(x, 0),
    ],
    le(Reaches(Peak(process(i, omega), n), x), (Expectation(process(0, omega)) + n * y) / x),
)

# The list is closed here. A theorem that is made anywhere else needs steps, whatever its name.
CLASSICAL = tuple(value for value in globals().copy().values() if isinstance(value, Theorem))


def taylor(f: sp.Expr, bound: sp.Expr) -> Theorem:
    """Taylor's theorem about 0, for a function of h that is smooth wherever the kernel finds it defined."""
    smooth = all(
        not node.has(h)
        or node.is_Symbol
        or node.is_Add
        or node.is_Mul
        or (node.is_Pow and node.exp.is_Integer)
        or isinstance(node, sp.exp | sp.log)
        for node in sp.preorder_traversal(f)
    )
    if not smooth or sp.sympify(bound).has(h):
        raise Unproved("Taylor's theorem needs a smooth function and a constant bound")
    value, slope = (substitute(each, {h: 0}) for each in (f, f.diff(h)))
    theorem = _named(_TAYLOR, [le(f.diff(h).diff(h), bound)], le(f, value + slope * h + bound * h**2 / 2))
    return replace(theorem, arguments=(f, bound))


def linearity(terms: int, relation: Any = ge) -> Theorem:
    """If ``a + a1 X1 + a2 X2 + ...`` is surely nonnegative, or zero, so is the same sum of expectations."""
    if relation not in (ge, eq):
        raise Unproved("linearity is stated for >= and = only")
    pairs = linear_terms(terms)
    theorem = _named(
        _LINEARITY,
        [relation(share + sum(factor * variable for factor, variable in pairs), 0)],
        relation(share + sum(factor * Expectation(variable) for factor, variable in pairs), 0),
    )
    return replace(theorem, arguments=(terms, relation))


def linear_terms(terms: int) -> list[tuple[sp.Symbol, sp.Expr]]:
    return [(reals(f"a{place}"), functions(f"X{place}")(omega)) for place in range(1, terms + 1)]


_FAMILIES: dict[str, Callable[..., Theorem]] = {_TAYLOR: taylor, _LINEARITY: linearity}
