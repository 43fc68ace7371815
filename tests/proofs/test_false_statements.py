"""Seeded random statements, most of them false, offered to each kind of step and to the second checker.

A statement is known to be false when exact evaluation at a point breaks it. The points include 0 and 1, where
cancelled factors and side conditions go wrong. Each test also counts true statements that pass, so that a
step which refuses everything cannot satisfy it.
"""

import itertools
import operator
import random

import pytest
import sympy as sp

from geostat.proofs import solver, steps, theorems
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof
from geostat.proofs.steps import Implication
from geostat.proofs.terms import Rounded, Total, eq, ge, gt, i, k, le, reals

x, y = reals("x y")
p, d = sp.Symbol("p", positive=True), sp.Symbol("d", nonnegative=True)
HALF = sp.S.Half
POINTS = {x: (-2, -HALF, 0, 1, 3), y: (-1, 0, HALF, 2), p: (HALF**9, 1, 3), d: (0, HALF, 1, 2)}
HOLDS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge, ">": operator.gt, "<=": operator.le}


def term(rng, symbols, depth=2, partial=True):
    if depth == 0:
        return sp.S(rng.choice([*symbols, *symbols, 1, 2, -1]))
    one, other = (term(rng, symbols, depth - 1, partial) for _ in range(2))
    kinds = [one + other, one + other, one * other, one - other, one**2]
    return rng.choice(kinds + [one / (other or 1)] * partial)


def points(*terms):
    symbols = sorted(set().union(*(each.free_symbols for each in terms)), key=str)
    return [
        dict(zip(symbols, map(sp.S, point), strict=True))
        for point in itertools.product(*map(POINTS.get, symbols))
    ]


def is_true_at(relation, point):
    left, right = (side.xreplace(point) for side in relation.args)
    return bool(left.is_real and right.is_real and HOLDS[relation.rel_op](left, right))


def is_false(conclusion, hypotheses=()):
    return any(
        all(is_true_at(each, point) for each in hypotheses) and not is_true_at(conclusion, point)
        for point in points(conclusion, *hypotheses)
    )


def offer(make, trials=80):
    """``make`` returns whether a statement passed, and whether it is false."""
    rng = random.Random(make.__name__)
    outcomes = [make(rng) for _ in range(trials)]
    assert (True, True) not in outcomes
    assert outcomes.count((False, True)) >= trials // 8
    assert outcomes.count((True, False)) >= trials // 16


def test_identities():
    def identity(rng):
        left = term(rng, [x, y, p], 3, partial=rng.choice([False, True]))
        right = sp.cancel(left) + rng.choice([0, 1]) * term(rng, [x, y], 1, partial=False) / 10**30
        return steps.equal("", left, right).passed, is_false(eq(left, right))

    offer(identity)


@pytest.mark.parametrize(
    ("step", "relation"), [(steps.at_least, ">="), (steps.greater, ">"), (steps.different, "!=")]
)
def test_signs(step, relation):
    def sign(rng):
        left, right = term(rng, [x, p, d, d]), term(rng, [p, d], 1) * rng.choice([0, 0, 1])
        return step("", left, right).passed, is_false(sp.Rel(left, right, relation, evaluate=False))

    offer(sign)


def test_sums_of_squares():
    def squares(rng):
        name = rng.choice([sp.Dummy(nonnegative=True), sp.Dummy(positive=True)])
        meaning = term(rng, [x, p, d], 1)
        certificate = rng.choice([name * y**2, name + y**2, 1 / name, name - y**2])
        value = certificate.xreplace({name: meaning})
        return steps.sum_of_squares("", value, certificate, {name: meaning}).passed, (
            not value.is_finite and value.is_number
        ) or is_false(sp.Ge(value, 0, evaluate=False))

    offer(squares)


def test_limits():
    def limit(rng):
        expr = (p * rng.choice([1, d, x]) + rng.choice([0, 1, d])) / (p + term(rng, [d, x], 1, partial=False))
        offered = sp.cancel(expr).subs(p, 0)
        # With the other symbols fixed first, a rational function's limit is its value in lowest terms.
        fixed = [
            {key: value for key, value in point.items() if key != p}
            for point in points(expr.subs(p, 1) + d + x)
        ]
        wrong = any(sp.cancel(expr.xreplace(at)).subs(p, 0) != offered.xreplace(at) for at in fixed[::3])
        return steps.tends_to("", expr, p, 0, offered).passed, wrong

    offer(limit, trials=48)


def constant(rng):
    ratio = sp.Rational(rng.randint(1, 98), 99)
    return rng.choice([sp.exp, sp.log, sp.acos, sp.sqrt])(ratio) * rng.choice([1, sp.pi, -sp.E])


def test_rounding():
    def rounding(rng):
        value, error = constant(rng), rng.choice([-1, 0, 1])
        digits = f"{round(float(value), 6) + error / 10**6:.6f}"
        return Proof(Goal([], [eq(Rounded(value, 6), sp.Rational(digits))])).conclude().is_sound, error != 0

    offer(rounding)


@pytest.mark.parametrize("checker", ["first", "second"])
def test_constants_that_differ_in_the_fiftieth_place(checker):
    def comparison(rng):
        value, error = constant(rng), rng.choice([-1, 1])
        near = sp.Rational(str(value.evalf(70))) + sp.Rational(error, 10**50)
        passed = (
            steps.greater("", value, near).passed
            if checker == "first"
            else solver.decide(Implication((), gt(value, near)))
        )
        return passed, error > 0

    offer(comparison, trials=32)


def certified(rng):
    """Hypotheses, and a conclusion whose gap is a random expression in theirs, sound or not."""
    gaps = [term(rng, [x, y], 1, partial=False) + rng.choice([x, y]) for _ in range(2)]
    hypotheses = [rng.choice([ge, ge, gt, eq])(gap, 0) for gap in gaps]
    one, other = sp.symbols("one other", real=True)
    shape = term(rng, [one, other, one, other, x], rng.choice([1, 2]))
    value = shape.xreplace({one: gaps[0], other: gaps[1]})
    conclusion = rng.choice([ge, ge, gt, eq])(
        value if value.is_finite is not False and value is not sp.nan else x, 0
    )
    return hypotheses, conclusion, lambda given: shape.xreplace(dict(zip((one, other), given, strict=True)))


@pytest.mark.slow
def test_certificates():
    def certificate(rng):
        hypotheses, conclusion, write = certified(rng)
        proof = Proof(Goal(hypotheses, [conclusion]))
        proof.have("", conclusion, write(proof.given))
        return proof.conclude().is_sound, is_false(conclusion, hypotheses)

    offer(certificate, trials=300)


@pytest.mark.slow
def test_the_second_checkers_implications():
    def implication(rng):
        hypotheses, conclusion, _ = certified(rng)
        if not conclusion.lhs.is_polynomial():
            return False, False
        answer = solver.decide(Implication(tuple(hypotheses), conclusion))
        assert answer is not None
        return answer, is_false(conclusion, hypotheses)

    offer(implication)


@pytest.mark.slow
def test_inductions():
    def induction(rng):
        summand = term(rng, [i], 2, partial=False)
        closed = sp.interpolate([(n, sum(summand.subs(i, m + 1) for m in range(n))) for n in range(6)], k)
        closed += rng.choice([0, 0, 1, -1, k, -k, k * (k - 1) * (k - 2), -k * (k - 1) * (k - 2)])
        relation = rng.choice([eq, ge, le, gt])(Total(summand, k), closed)
        proof = Proof(Goal([], [relation]))
        proof.induction("", relation, lambda m, before: before)
        sums = [sum(summand.subs(i, m + 1) for m in range(n)) for n in range(6)]
        wrong = not all(HOLDS[relation.rel_op](total, closed.subs(k, n)) for n, total in enumerate(sums))
        return proof.conclude().is_sound, wrong

    offer(induction, trials=48)


def test_uses_of_a_theorem():
    def use(rng):
        low = term(rng, [x, y], 1, partial=False)
        high = low + term(rng, [x, y], 1)
        conclusion, hypotheses = le(sp.exp(low), sp.exp(high)), [ge(y, 0)]
        proof = Proof(Goal(hypotheses, [conclusion]))
        proof.use("", theorems.EXP_RISES, {x: low, y: high})
        return proof.conclude().is_sound, is_false(le(low, high), hypotheses)

    offer(use)
