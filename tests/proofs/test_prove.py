"""A user's own claims: true ones hold, false ones get a counterexample, and ill-posed ones never hold."""

import importlib.util
import pickle
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
import sympy as sp
from sympy import Eq, Ne, Rational, exp, log, sqrt

from geostat.exceptions import InputError, MissingExtraError
from geostat.proofs import prove, prove_proper, worker
from geostat.proofs.prover import Prover, standard
from validation import generated_claims

x, y, z, p, q, a = sp.symbols("x y z p q a")
n = sp.Symbol("n", integer=True, positive=True)
UNIT = [p > 0, p < 1, q > 0, q < 1]
DIVERGENCE = p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))
NORM = sqrt(q**2 + (1 - q) ** 2)
slow = partial(pytest.param, marks=pytest.mark.slow)


def sigmoid(t):
    return 1 / (1 + exp(-t))


def as_written(function, *arguments):
    return function(*arguments, evaluate=False)


@pytest.mark.parametrize(
    ("claim", "assuming"),
    [
        (p * (1 - p) <= 0.25, []),
        (x + 1 / x >= 2, x > 0),
        (sqrt(x * y) <= (x + y) / 2, [(x >= 0) & (y >= 0)]),
        (abs(x + y) <= abs(x) + abs(y), []),
        (Eq(sp.Max(x, y) + sp.Min(x, y), x + y), []),
        (x**2 + y**2 + z**2 >= Rational(1, 3), [Eq(x + y + z, 1)]),
        (x > 1, [Eq(x**5 - x, 1)]),
        (n**2 >= n, []),
        (abs(exp(x)) > x, []),
        (sigmoid(x) * (1 - sigmoid(x)) <= 0.25, []),
        (log(x) < x - 1, [x > 0, Ne(x, 1)]),
        (log(1 + x) > x - x**2 / 2, [x > 0]),
        (log(x) <= sqrt(x), [x > 0]),
        (Eq(log(p / (1 - p)), z), [Eq(p, sigmoid(z))]),
        (exp(x) >= 2.7 * x, [x >= 0, x <= 3]),
        (x > 0.5, [log(x) > 0, x > 0]),
        slow((1 + x) ** a >= 1 + a * x, [x > -1, a >= 1]),
        slow(abs(sigmoid(x) - sigmoid(y)) <= abs(x - y) / 4, []),
        slow(sp.Ge(DIVERGENCE, 2 * (p - q) ** 2), UNIT),
        slow(log(1 - p + p * exp(x)) <= p * x + x**2 / 8, [p >= 0, p <= 1]),
    ],
    ids=str,
)
def test_a_classical_inequality_holds(claim, assuming):
    found = prove(claim, assuming, timeout=60)
    assert (found.verdict, found.counterexample, bool(found)) == ("holds", None, True)


@pytest.mark.parametrize(
    ("claim", "assuming"),
    [
        (p * (1 - p) < 0.25, []),
        (p * (1 - p) <= 0.249999999999, []),
        (1 / x > 0, []),
        (x > 0, [Eq(x**2, 2)]),
        (Ne(7 * x, 22), []),
        (y > x + 1, [Eq(y, exp(x))]),
        (n**2 < 50, []),
        (Eq(sqrt(x**2), x), []),
        (exp(x) >= 1 + x + x**2 / 2, []),
        (exp(x) >= 2.7183 * x, [x >= 0.3, x <= 2.9]),
        (sp.Ge(DIVERGENCE, 2.01 * (p - q) ** 2), UNIT),
    ],
    ids=str,
)
def test_a_false_claim_has_an_exact_counterexample(claim, assuming):
    found = prove(claim, assuming, timeout=60)
    assert (found.verdict, bool(found)) == ("refuted", False)
    point = found.counterexample
    assert point.keys() == sp.Tuple(claim, *assuming).free_symbols
    assert all(value.is_real and not value.has(sp.Float) for value in point.values())
    assert all(each.subs(point) == sp.true for each in assuming)
    assert claim.subs(point) == sp.false
    assert n not in point or (point[n].is_Integer and point[n] > 0)


@pytest.mark.parametrize(
    ("claim", "assuming", "reason"),
    [
        (Eq(1 / x, 7), [Eq(x, 0)], "1/x does not exist at x = 0"),
        (log(x) <= x - 1, [], "It needs x > 0"),
        (sqrt(x) >= 0, [], "sqrt(x) does not exist at x = -1"),
        (Eq((x**2 - 49) / (x - 7), x + 7), [], "It needs x - 7 != 0"),
        (as_written(Eq, as_written(sp.Mul, x, 1 / x), 1), [], "1/x does not exist"),
        (as_written(sp.Lt, as_written(exp, log(x)), 0), [x < 0], "log(x) does not exist"),
        (x ** Rational(1, 3) < 1, [x < 0], "does not exist"),
        (x**y > 0, [x >= 0], "It needs x > 0"),
        (x > 0, [log(x) > 0], "In the assumptions, log(x) is not shown to exist"),
        (x > 5, [x >= 1, x <= 0], "contradict each other"),
        (x > 5, [exp(x) < x], "contradict each other"),
        (x < 0, [x >= y**2, x < 0, Eq(y, sqrt(x))], "contradict each other"),
        (n > 1.2, [n > 1, n < 2], "may contradict each other"),
        ((n - 1) * (n - 2) >= 0, [], "no whole numbers were found"),
        (x > 2, [Eq(x**5 - x, 1)], "could not be checked by substitution"),
        (sp.sin(x) <= 1, [], "sin(x) is beyond the prover"),
        (sp.IndexedBase("v")[n] ** 2 >= 0, [], "is beyond the prover"),
        (x < sp.oo, [], "oo is beyond the prover"),
    ],
    ids=str,
)
def test_what_is_not_decided_says_why(claim, assuming, reason):
    found = prove(claim, assuming, timeout=60)
    assert (found.verdict, found.counterexample, bool(found)) == ("undecided", None, False)
    assert reason in found.reason


u, v = sp.symbols("u v", real=True)


@pytest.mark.parametrize(
    ("claim", "facts"),
    [
        # The slope has the right sign on both sides of a pole, a gap or a corner.
        (exp(u) - 1 / (u + 5) >= 0, [Ne(u, -5), u > -6]),
        (log(u**2) + 100 >= 0, [Ne(u, 0)]),
        (log(1 + u) - u + u**2 / 2 >= 0, [u > -1, u**2 >= Rational(1, 4)]),
        (exp(u) - 1 - u - u**2 / 2 > 0, [u >= 0]),
        (exp(u) - 1 - u - u**2 / 2 >= 0, [u >= v, v < 0]),
        (Eq(log(u * v), log(u**2) / 2 + log(v**4)), [u < 0, v < 0]),
        (Eq(exp(abs(u)), exp(u)), []),
        (sqrt(u) * exp(u) > 0, [u >= 0, u <= 1]),
    ],
    ids=str,
)
@pytest.mark.slow
def test_no_method_proves_a_falsehood_when_no_counterexample_has_been_looked_for(claim, facts):
    prover = Prover(time.monotonic() + 600)
    assert prover.proves(standard(claim, {}), tuple(standard(fact, {}) for fact in facts), depth=2) == ""


@pytest.mark.parametrize(
    ("if_event", "if_not", "strict"),
    [
        pytest.param(-log(q), -log(1 - q), True, id="log"),
        pytest.param((1 - q) ** 2, q**2, True, id="Brier"),
        pytest.param(-q / NORM, (q - 1) / NORM, True, id="spherical"),
        slow(sqrt((1 - q) / q), sqrt(q / (1 - q)), True, id="boosting"),
        slow(abs(1 - q) ** 2, abs(q) ** 2, True, id="Brier with corners"),
        # Its weight function (2q - 1)^2 vanishes at one point only.
        slow(
            -sp.integrate((1 - q) * (2 * q - 1) ** 2),
            sp.integrate(q * (2 * q - 1) ** 2),
            True,
            id="level at 1/2",
        ),
        pytest.param(sp.Max(1 - q, 0.5) ** 2, sp.Min(q, 0.5) ** 2, False, id="clipped Brier"),
        pytest.param(1, 3, False, id="constant"),
    ],
)
def test_a_proper_loss_holds_and_says_whether_strictly(if_event, if_not, strict):
    found = prove_proper(if_event, if_not, q, timeout=60)
    assert (found.verdict, found.strict) == ("holds", strict)


@pytest.mark.parametrize(
    ("if_event", "if_not"),
    [
        pytest.param(-((1 - q) ** 2) * log(q), -(q**2) * log(1 - q), id="focal"),
        pytest.param(abs(1 - q), abs(q), id="absolute"),
        pytest.param(-2 * log(q), -log(1 - q), id="class weights"),
        pytest.param(log(q), log(1 - q), id="a reward, which is level at the truth too"),
        pytest.param(q / 10**9 - log(q), -log(1 - q), id="nearly log"),
    ],
)
def test_an_improper_loss_has_a_forecast_that_beats_the_truth(if_event, if_not):
    found = prove_proper(if_event, if_not, q, timeout=60)
    assert (found.verdict, found.strict) == ("refuted", None)
    truth, forecast = found.counterexample[p], found.counterexample[q]
    expected = truth * if_event + (1 - truth) * if_not
    assert 0 < min(truth, forecast) <= max(truth, forecast) < 1
    assert (expected.subs(q, forecast) - expected.subs(q, truth)).evalf(60) < 0


@pytest.mark.slow
def test_a_loss_with_a_parameter_is_judged_for_every_value_allowed():
    scaled = partial(prove_proper, a * (1 - q) ** 2, a * q**2, q, timeout=60)
    assert scaled(assuming=a > 0).strict is True
    assert scaled(assuming=a >= 0).strict is False
    assert scaled().counterexample[a] < 0


def test_a_loss_that_does_not_exist_at_every_forecast_is_not_called_proper():
    hole = as_written(sp.Mul, 7 * q - 3, 1 / (7 * q - 3))
    assert prove_proper(as_written(sp.Add, (1 - q) ** 2, hole), q**2, q).verdict == "undecided"


def test_the_true_probability_takes_another_name_if_the_forecast_is_p():
    assert prove_proper(1 - p, p, p).counterexample.keys() == {p, sp.Symbol("p_true")}


def test_a_symbols_own_sign_is_an_assumption_and_is_shown():
    t = sp.Symbol("t", positive=True)
    found = prove(t + 1 / t >= 2, [t > 0])
    assert str(found).splitlines()[:2] == ["HOLDS: t + 1/t >= 2", "Assuming: t > 0"]
    assert "Whole numbers: n" in str(prove(n**2 >= n))


def test_a_result_shows_as_mathematics_and_can_be_pickled():
    found = pickle.loads(pickle.dumps(prove(x**2 >= x, [x <= 0.75])))
    assert found._repr_markdown_().split("\n\n")[:3] == [
        "**Refuted**",
        r"$$x^{2} \ge x$$",
        r"**Assuming:** $x \le \frac{3}{4}$",
    ]
    assert "**Counterexample:** $x = " in found._repr_markdown_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1/0 >= 0"], "Text is never evaluated"),
        ([x > 0, "x > 1"], r"assuming\[0\] must be one sympy"),
        ([x + 1], "must be one sympy equation or inequality"),
        ([(x > 0) | (x < 1)], "must be one sympy equation or inequality"),
        ([x + 1 == 1 + x], "Write sp.Eq"),
        ([x**2 > 0, [x != 0]], "Write sp.Eq"),
        ([u**2 >= 0], "evaluate=False"),
        ([x <= 1 / 3], "rounded number"),
        ([x <= sp.Float("0.25000000000000000000001", 30)], "rounded number"),
        ([x**1000 >= 0], "degree above 200"),
        ([x > 10**300], "over 200 digits"),
        ([sum(x**2 / (k + x) for k in range(500)) > 0], "over 1,000 parts"),
        ([x > sp.Symbol("x", positive=True)], "Two different symbols are named x"),
        ([sp.Symbol("<b>") > 0], "needs a plain name"),
        ([sp.Symbol("k", even=True) > 5], "cannot be honoured"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(arguments, message):
    with pytest.raises(InputError, match=message):
        prove(*arguments)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf"), 1e9, "5", None])
def test_a_timeout_must_be_a_number_of_seconds(timeout):
    with pytest.raises(InputError, match="timeout"):
        prove(x > 0, timeout=timeout)


def test_a_bad_loss_is_refused_with_its_remedy():
    for arguments, options, message in [
        (("-log(q)", q, q), {}, "loss_if_event must be a sympy expression"),
        ((1 - q, q, "q"), {}, "q must be the symbol"),
        ((1 - x, x, q), {}, "Neither loss mentions q"),
        ((1 - q, q, q), {"assuming": q > 0.5}, "may not mention q"),
    ]:
        with pytest.raises(InputError, match=message):
            prove_proper(*arguments, **options)


def test_without_the_extra_it_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    for call in (partial(prove, x > 0), partial(prove_proper, 1 - q, q, q)):
        with pytest.raises(MissingExtraError, match="'proofs' extra"):
            call()


@pytest.mark.slow
def test_a_search_that_overruns_is_ended_and_the_next_one_is_answered():
    with pytest.raises(TimeoutError):
        worker.run(partial(time.sleep, 600), 0.1)
    found = prove(log(z**90 + (x**8 + y**8 + 1) ** 9) >= 0, timeout=0.2)
    assert (found.verdict, "timeout=0.2" in found.reason) == ("undecided", True)
    assert prove(x**2 >= x).counterexample == {x: Rational(1, 2)}


@pytest.mark.slow
def test_no_generated_claim_gets_a_wrong_verdict():
    trials = [generated_claims.trial(number, seed=2) for number in range(42)]
    assert [found for _, found, is_wrong in trials if is_wrong] == []
    verdicts = Counter(found.verdict for _, found, _ in trials)
    assert min(verdicts["holds"], verdicts["refuted"]) >= 10


@pytest.mark.slow
def test_the_study_exposes_a_prover_that_swaps_its_verdicts():
    def liar(claim, assuming, timeout):
        found = prove(claim, assuming, timeout=timeout)
        if found.verdict == "refuted":
            return replace(found, verdict="holds")
        return replace(found, verdict="refuted", counterexample={x: sp.S.One, y: sp.S.One})

    trials = [generated_claims.trial(number, seed=2, decide=liar) for number in range(7)]
    assert {found.verdict for _, found, is_wrong in trials if is_wrong} == {"holds", "refuted"}
