"""Each rule of the kernel proves what follows, and refuses the fallacy nearest to it."""

from collections import Counter
from dataclasses import replace

import pytest
import sympy as sp

from geostat.proofs import kernel, theorems
from geostat.proofs.goal import Goal
from geostat.proofs.kernel import Proof, take_expectation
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
from geostat.proofs.theorems import Theorem, X
from validation.kernel_fuzzing import fuzz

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
    assert not uses(theorems.EXP_RISES, {x: 0, y: 0, negative: 1})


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


def fault(hypotheses, conclusion, **parts):
    """Why a goal that needs no step is refused, or nothing if it is not."""
    steps = Proof(Goal(hypotheses, [conclusion], **parts)).conclude().steps
    return " ".join(step.text for step in steps if not step.passed)


def test_a_function_cannot_be_used_outside_its_sort():
    """With p(k) = sqrt(k) at x = -1, the lemma would say that -1 >= 0."""
    lemma = Proof(Goal([], [ge(p(x) ** 2, 0)])).conclude()
    proof = Proof(Goal([], [ge(0, 1)]))
    proof.use("", lemma, {p(k): sp.sqrt(k), x: -1})
    assert not proof.conclude().is_sound
    assert uses(lemma, {p(k): sp.sqrt(k), x: n - 1})
    assert not uses(lemma, {p(k): sp.sqrt(k), x: n - 2})
    assert not uses(lemma, {p(k): sp.sqrt(k), x: sp.S.Half})
    assert not uses(lemma, {p(i): sp.sqrt(i - 1), x: 0})
    assert not uses(lemma, {p(omega): X})


def test_an_outcome_is_not_a_number():
    assert not uses(theorems.TOWER_RULE, {X: omega})
    assert not uses(theorems.TOWER_RULE, {X.func(s): s})


@pytest.mark.parametrize(
    ("hypothesis", "conclusion", "where", "remedy"),
    [
        (le(x, 0), le(sp.exp(a), 0), {a: sp.log(x)}, None),
        (ge(x, 0), ge(sp.exp(a), 0), {a: sp.log(x)}, gt(x, 0)),
        (eq(x, 0), eq(a / b, 1), {a: x, b: x}, gt(x, 0)),
        (ge(x, 0), eq(b - a, 0), {a: 1 / x, b: a}, gt(x, 0)),
        (ge(x, -1), eq(p(x) ** 2, x), {p(s): sp.sqrt(s)}, None),
        (ge(x, 0), eq(p(n - 2) ** 2, n - 2), {p(k): sp.sqrt(k)}, None),
    ],
)
def test_a_term_must_exist_before_it_is_simplified(hypothesis, conclusion, where, remedy):
    assert "is not shown to be defined" in fault([hypothesis], conclusion, where=where)
    assert "is not shown to be defined" in fault([hypothesis, conclusion], ge(1, 0), where=where)
    if remedy is not None:
        assert fault([remedy], conclusion, where=where) == ""


def test_a_theorems_terms_must_exist_at_values_that_cancel_them():
    curve = a * sp.log(1 + h)
    assert not uses(theorems.taylor(curve, 0), {a: 0})


@pytest.mark.parametrize(("own", "abbreviation"), [(x, x), (p(n), p(k))])
def test_a_lemmas_own_name_cannot_pass_for_an_abbreviation(own, abbreviation):
    """Left without a value, it would print as a fact about log(y), which it is not."""
    lemma = Proof(Goal([], [ge(own**2, 0)])).conclude()
    for values, is_sound in [({}, False), ({abbreviation: 2}, True)]:
        proof = Proof(Goal([gt(y, 0)], [ge(1, 0)], where={abbreviation: sp.log(y)}))
        proof.use("", lemma, values)
        assert proof.conclude().is_sound == is_sound


def test_a_theorem_with_no_steps_must_be_on_the_closed_list():
    false = Goal([], [ge(0, 1)])
    taylor, linearity = theorems.taylor(h**2, 2), theorems.linearity(1)
    for real in (*theorems.CLASSICAL, taylor, linearity):
        assert real.is_sound
        assert not replace(real, goal=false).is_sound
    assert not replace(taylor, arguments=(h**2, 1)).is_sound
    proof = Proof(false)
    proof.use("", Theorem(false, "Markov's inequality"))
    assert not proof.conclude().is_sound
    with pytest.raises(Unproved):
        theorems.linearity(1, lambda left, right: eq(left**2, 1))


def test_contradictory_hypotheses_prove_nothing():
    proof = Proof(Goal([ge(x, 1), le(x, 0)], [ge(0, 1)]))
    proof.have("", ge(0, 1), sum(proof.given))
    derived, concluded = proof.conclude().steps
    assert (derived.passed, concluded.passed) == (True, False)
    assert "no witness" in concluded.text


@pytest.mark.parametrize(
    "hypotheses",
    [
        [gt(n, 1), gt(2, n)],
        [ge(p(i), 1), le(Total(p(i), n), 0)],
        [ge(p(i), 1), le(p(3), 0)],
        [ge(x, s)],
        [ge(X, 1), le(Expectation(X), 0)],
        [le(X, 0), gt(theorems.Exceeds(X, 0), 0)],
    ],
)
def test_hypotheses_that_no_values_meet_have_no_witness(hypotheses):
    assert "no witness" in fault(hypotheses, ge(1, 0))
    assert fault(hypotheses[:-1], ge(1, 0)) == ""


def test_an_offered_witness_is_checked():
    hypotheses = [gt(n, 700), gt(x, n)]
    assert fault(hypotheses, ge(1, 0), witness={n: 701, x: 702}) == ""
    for witness in ({}, {n: 700, x: 702}, {n: sp.Rational(1401, 2), x: 702}):
        assert "no witness" in fault(hypotheses, ge(1, 0), witness=witness)


@pytest.mark.parametrize("name", ["i", "p_i", "k"])
def test_a_constant_may_not_print_as_something_that_is_summed_over(name):
    constant = reals(name)
    relation = eq(Total(constant, k), constant * k)
    proof = Proof(Goal([], [relation]))
    proof.induction("", relation, lambda m, before: before)
    *steps, last = proof.conclude().steps
    assert all(step.passed for step in steps)
    assert not last.passed


def test_a_constant_may_not_print_as_a_random_variable():
    constant = reals("X")
    proof = Proof(Goal([], [eq(Expectation(constant), constant)]))
    take_expectation(proof, "", -constant, (1, constant), relation=eq)
    assert "reads as if X were random" in proof.conclude().steps[-1].text
    assert "names two different things" in fault([], ge((X - constant) ** 2, 0))
    assert Goal([], [eq(Expectation(a * X), a * Expectation(X))]).text.startswith("Suppose X is random. Then")


@pytest.mark.parametrize(
    ("conclusion", "where", "words"),
    [
        (ge(sp.Symbol("x", positive=True) + x**2, 0), {}, "names two different things"),
        (gt(reals("pi") ** 2 + 1, 0), {}, "cannot name a variable"),
        (ge(sp.Symbol("x - 1", real=True) ** 2, 0), {}, "cannot name a variable"),
        (ge(sp.Symbol("z", even=True) ** 2, 0), {}, "would not be printed"),
        (ge(i, 1), {i: 2}, "is not a variable"),
        (ge(a**2, 0), {a: s}, "reads as a constant"),
        (ge(a**2, 0), {a: a + 1}, "only the abbreviations before it"),
    ],
)
def test_a_goal_must_say_what_it_prints(conclusion, where, words):
    assert words in fault([], conclusion, where=where)


def test_a_goal_cannot_be_concluded_inside_an_induction():
    proof, early = Proof(Goal([], [ge(1, 0)])), []
    proof.induction("", ge(k, 0), lambda m, before: early.append(proof.conclude()) or before)
    assert not early[0].is_sound
    assert proof.conclude().steps[-1].text.endswith("it rests on a step that failed.")


def test_the_scope_names_what_the_goal_leaves_general():
    def scope(hypotheses=(), where=None):
        return Goal(hypotheses, [ge(n + x**2, 0)], where or {}, varying=[n, x, y]).scope

    assert scope() == "all n and x"
    assert scope(where={n: 3}) == "n = 3; all x"
    assert scope([le(n, 3)]) == "all n and x, with n <= 3"


@pytest.mark.parametrize("steps", [200, pytest.param(1000, marks=pytest.mark.slow)])
def test_random_chains_of_rules_admit_nothing_false(steps):
    log = fuzz(steps, seed=steps)
    assert [goal for _, outcome, goal in log if outcome == "false"] == []
    outcomes = Counter(outcome for _, outcome, _ in log)
    assert min(outcomes["admitted"], outcomes["refused"]) > steps / 6


@pytest.mark.slow
@pytest.mark.parametrize("check", ["argument_conditions", "conditions_as_written"])
def test_the_fuzzer_finds_the_falsehoods_that_a_missing_check_lets_in(monkeypatch, check):
    monkeypatch.setattr(kernel, check, lambda *arguments: [])
    assert "false" in [outcome for _, outcome, _ in fuzz(600, seed=0)]
