"""Each rule of the kernel proves what follows, and refuses the fallacy nearest to it."""

from dataclasses import replace

import pytest
import sympy as sp

from geostat.proofs import theorems
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, Theorem
from geostat.proofs.terms import (
    Expectation,
    Rounded,
    Total,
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
    omega,
    reals,
    s,
    substitute,
)
from geostat.proofs.theorems import X, take_expectation

a, b, x, y = reals("a b x y")
p, n = functions("p"), count("n")


def follows(hypotheses, conclusion, certificate=lambda *given: 0):
    proof = Proof(Goal(hypotheses, [conclusion]))
    proof.have("", conclusion, certificate(*proof.given))
    return proof.conclude().is_sound


def test_a_certificate_must_equal_the_gap_and_have_its_sign():
    assert follows([ge(x, 1), ge(y, 1)], ge(x * y + 1, x + y), lambda one, other: one * other)
    assert not follows([ge(x, 1), ge(y, 1)], ge(x * y, x + y), lambda one, other: one * other)
    assert not follows([ge(x, 1)], le(x, 1), lambda one: -one)
    assert not follows([ge(x, 1)], ge(x * y, y), lambda one: one * y)
    assert follows([eq(x, 1)], ge(x * y, y), lambda one: one * y)


def test_a_weak_inequality_gives_neither_a_strict_one_nor_an_equation():
    assert follows([gt(x, 1)], gt(2 * x, 2), lambda one: 2 * one)
    assert not follows([ge(x, 1)], gt(2 * x, 2), lambda one: 2 * one)
    assert not follows([gt(x, 1)], gt(x * y**2, y**2), lambda one: one * y**2)
    assert not follows([ge(x, 1)], eq(x, 1), lambda one: one)
    assert not follows([gt(x, 1)], eq(x, 1), lambda one: one)


def test_one_may_divide_only_by_what_is_positive():
    assert follows([gt(y, 0), ge(x * y, 0)], ge(x, 0), lambda scale, product: product / scale)
    assert not follows([ge(y, 0), ge(x * y, 0)], ge(x, 0), lambda scale, product: product / scale)
    assert not follows([eq(y, 0), eq(x * y, 0)], eq(x, 0), lambda scale, product: product / scale)


@pytest.mark.parametrize(
    "term", [1 / x, sp.log(x), sp.sqrt(x - 1), sp.acos(x), x**y, 0.5 * x, sp.I * x, sp.sin(x)]
)
def test_an_undefined_or_inexact_term_is_not_even_equal_to_itself(term):
    assert not follows([ge(x, 0)], eq(term, term))
    assert not follows([ge(x, 0), ge(term, 0)], ge(x, 0))


def test_a_random_variable_must_stay_bounded():
    assert not follows([gt(X, 0)], gt(1 / X, 0))
    assert follows([gt(x, 0)], gt(1 / x, 0))


def test_exponentials_multiply_and_constants_are_rounded():
    assert follows([], eq(sp.exp(x * (y + 1) / 2), sp.exp(x * y / 2) * sp.exp(x / 2)))
    assert not follows([], eq(sp.exp(x * y), sp.exp(x) * sp.exp(y)))
    assert not follows([], eq(sp.exp(x / 2), sp.exp(x / 3)))
    assert follows([], eq(Rounded(sp.pi, 3), sp.Rational("3.142")))
    assert not follows([], eq(Rounded(sp.pi, 3), sp.Rational("3.141")))


def test_a_failed_step_spoils_a_proof_that_goes_on_to_use_it():
    proof = Proof(Goal([], [ge(x, 0)]))
    proof.have("", ge(x, 0))
    theorem = proof.conclude()
    assert [step.passed for step in theorem.steps] == [False, False]
    assert not theorem.is_sound
    user = Proof(Goal([], [ge(y, 0)]))
    user.use("", replace(theorem, name="lemma"), {x: y})
    assert not user.conclude().is_sound


def test_the_goal_must_be_reached_as_it_is_written():
    assert not Proof(Goal([ge(x, 0)], [ge(x, 0), ge(x, 1)])).conclude().is_sound
    assert not Proof(Goal([ge(x, 0)], [])).conclude().is_sound
    abbreviated = Proof(Goal([], [ge(x, 0)]), {x: 1})
    abbreviated.have("", ge(x, 0))
    assert not abbreviated.conclude().is_sound
    sound = Proof(Goal([], [ge(x**2, 0)])).conclude()
    assert sound.is_sound
    assert not replace(sound, goal=Goal([], [ge(x, 0)])).is_sound
    assert not Theorem(sound.goal).is_sound


def test_a_fact_from_another_proof_cannot_be_cited():
    (foreign,) = Proof(Goal([ge(x, 1)], [])).given
    assert not follows([], ge(x, 1), lambda: foreign)


def by_induction(relation, step, hypotheses=()):
    proof = Proof(Goal(hypotheses, [relation]))
    proof.induction("", relation, lambda m, before: step(proof, m, before))
    return [each.passed for each in proof.conclude().steps[:2]]


def test_an_induction_needs_its_base_and_its_step():
    assert by_induction(eq(Total(2 * i - 1, k), k**2), lambda proof, m, before: before) == [True, True]
    assert by_induction(eq(Total(2 * i - 1, k), k**2 + 1), lambda proof, m, before: before) == [False, True]
    assert by_induction(eq(Total(2 * i - 1, k), k**3), lambda proof, m, before: before) == [True, False]


def test_the_induction_hypothesis_is_about_one_number_only():
    def circular(proof, m, before):
        return proof.at(before, {k: m + 1})

    assert by_induction(le(k, 0), circular) == [True, False]
    with pytest.raises(Unproved, match="only a generic symbol"):
        by_induction(le(k, 0), lambda proof, m, before: proof.at(before, {m: m + 1}))


def test_the_induction_hypothesis_ends_with_its_step():
    proof, kept = Proof(Goal([], [])), []
    proof.induction("", ge(Total(p(i) ** 2, k), 0), lambda m, before: kept.extend([m, before]) or before)
    m, before = kept
    with pytest.raises(Unproved, match="not established"):
        proof.at(before, {})
    # Nor can a hypothesis speak of the step's number.
    assert by_induction(le(k, 1), lambda proof, *_: proof.given[0], [le(m, 0)]) == [True, False]


@pytest.mark.parametrize(
    ("generic", "value", "allowed"),
    [
        (k, n - 1, True),
        (k, n - 2, False),
        (k, x, False),
        (i, n - 1, False),
        (j, -n, True),
        (j, n / 2, False),
        (s, 1 / x, False),
    ],
)
def test_a_generic_symbol_takes_only_values_of_its_sort(generic, value, allowed):
    proof = Proof(Goal([ge(p(generic), 0)], [ge(1, 0)]))
    try:
        proof.at(proof.given[0], {generic: value})
    except Unproved:
        assert not allowed
    else:
        assert proof.conclude().is_sound == allowed


def uses(theorem, values, hypotheses=()):
    proof = Proof(Goal(hypotheses, [ge(1, 0)]))
    proof.use("", theorem, values)
    return proof.conclude().is_sound


def test_a_theorems_hypotheses_and_sorts_must_be_met():
    assert uses(theorems.EXP_RISES, {x: a, y: b}, [le(a, b)])
    assert not uses(theorems.EXP_RISES, {x: b, y: a}, [le(a, b)])
    assert not uses(theorems.EXP_RISES_STRICTLY, {x: a, y: b}, [le(a, b)])
    assert uses(theorems.TOWER_RULE, {theorems.time: n})
    assert not uses(theorems.TOWER_RULE, {theorems.time: -n})
    assert not uses(theorems.TOWER_RULE, {theorems.time: sp.S.Half})
    negative = sp.Symbol("z", negative=True)
    assert not uses(Theorem(Goal([], [le(negative, 0)]), "a sort"), {negative: 1})


def test_a_theorems_constant_may_not_vary_where_the_theorem_ranges():
    """With a = -X, linearity would say that every variable is at most its mean."""
    proof = Proof(Goal([], [ge(Expectation(X), X)]))
    take_expectation(proof, "", -X, (1, X))
    assert "may not depend on omega" in proof.conclude().steps[0].text
    assert uses(theorems.EXP_RISES, {x: X, y: X + s**2})
    assert not uses(theorems.ONE_MORE_TRIAL, {theorems.share: 1 / (k + 1) / 2, k: 0})


def test_sums_and_expectations_do_not_capture():
    assert substitute(Total(p(i), i) + p(i), {i: 3}) == Total(p(i), 3) + p(3)
    assert substitute(p(k + 1) + Total(p(i), k), {p(i): i * x}) == (k + 1) * x + Total(i * x, k)
    for term, value in [(Total(x * p(i), k), p(i)), (Expectation(x * X), X)]:
        with pytest.raises(Unproved):
            substitute(term, {x: value})
    proof = Proof(Goal([ge(X, 0)], []))
    with pytest.raises(Unproved):
        proof.at(proof.given[0], {omega: 0})


def test_taylors_theorem_needs_a_function_that_is_smooth_everywhere():
    assert uses(theorems.taylor(h**2 - sp.exp(h), 2), {})
    assert not uses(theorems.taylor(h**2 - sp.exp(h), 1), {})
    assert not uses(theorems.taylor(sp.log(1 + h), 0), {})
    for function, bound in [(abs(h), 0), (h**3, 6 * h)]:
        with pytest.raises(Unproved):
            theorems.taylor(function, bound)


def test_a_goal_prints_its_sorts_its_quantifiers_and_its_numbers():
    goal = Goal([ge(p(i), a)], [ge(Total(p(i), n), n * a)], where={a: sp.Rational(109, 50)})
    assert goal.text == (
        "Suppose n is a positive whole number; p_i >= a for all i. Then sum(p_i, i <= n) >= a*n. Here a = "
        "2.18."
    )
    assert r"\text{where } a = 2.18" in goal.latex
