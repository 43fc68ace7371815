"""Each verdict, and a change that overturns it."""

import inspect
import itertools
import json
import math
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

from geostat.exceptions import InputError
from geostat.proofs import formulas, theorems, verify, verify_all
from geostat.proofs.claims import CLAIMS, calibration
from geostat.proofs.claims.concentration import failure_probability
from geostat.proofs.claims.deferral import dirichlet_accuracy

# The values that break each claim's check. Where a constant is sharp, it is missed by a hair.
HOLDS = {
    "proposition-1": {"reference": 1},
    "lemma-2": {"constant": "1.000001"},
    "lemma-2-sharp": {"constant": "1.000001"},
    "hoeffding-lemma": {"constant": "0.249999"},
    "theorem-2": {"constant": "2.185"},
    "theorem-2-sharp": {"constant": "1.000001"},
    "lemma-3": {"constant": "1/4"},
    "curvature": {"constant": 1},
    "score-hessian": {"constant": -1},
    "lemma-1": {"constant": "1.999999"},
    "log-proper": {"constant": -1},
    "brier-proper": {"constant": 1},
    "power-convex": {"constant": "0.999999"},
    "excess-risk": {"constant": 0},
    "surrogate-bound": {"constant": "1.414"},
    "conjecture-1-calibrated": {"alpha": -1},
    "equation-18": {"constant": "2.829"},
    "equation-19": {"constant": "0.999999"},
    "binomial-p-value": {"constant": "0.999999"},
    "subgroup-p-value": {"constant": "0.999999"},
    "order-statistic": {"extra": 1},
    "prediction-sets": {"extra": 1},
    "prior-shift": {"constant": "1.000001"},
    "bayes-rule": {"constant": "1.000001"},
    "e-detector": {"mean": "1.000001"},
    "limit-factor": {"constant": "1.000001"},
}
REFUTED = {
    "remark-10": {"n": 200},
    "lemma-2-full": {"dropped": 1},
    "definition-1": {"constant": 1},
    "trace-constraint": {"inputs": 2},
    "penalty-scale": {"constant": 0},
    "remark-8": {"inputs": 2},
    "remark-4": {"constant": "1/2"},
    "remark-11": {"rows": 10**6},
    "threshold-sup": {"alpha": "1/100"},
    "conjecture-1": {"accuracy": "9/10"},
    "remark-13": {"sensitivity": 0},
    "equation-20": {"c": 2},
    "equation-21": {"threshold": "1/4"},
}


def fails_by_a_step(check):
    """A crash also turns a row red, but would show nothing about the check."""
    return (
        check.verdict == "failed" and not check.passed and all(step.kind != "error" for step in check.steps)
    )


def test_every_claim_has_its_verdict(ledger):
    verdicts = ledger.to_frame().verdict
    assert list(verdicts[verdicts == "holds"].index) == list(HOLDS)
    assert list(verdicts[verdicts == "refuted"].index) == list(REFUTED)
    assert set(verdicts.drop([*HOLDS, *REFUTED])) == {"cited"}
    assert verdicts["theorem-1"] == "cited"


@pytest.mark.slow
@pytest.mark.parametrize(("id", "change"), (HOLDS | REFUTED).items())
def test_a_changed_constant_or_hypothesis_fails_the_check(id, change):
    check = verify(id, **change)
    assert fails_by_a_step(check)
    assert check.correction == ""
    assert "FAILED" in str(check)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "readers"),
    [
        ("alr", ["proposition-1", "equation-21"]),
        ("alr_inverse", ["proposition-1", "score-hessian", "equation-21"]),
        ("softmax_hessian", ["lemma-2", "lemma-2-sharp", "score-hessian", "equation-18", "lemma-2-full"]),
        ("log_loss", ["score-hessian", "lemma-1", "log-proper", "surrogate-bound"]),
        ("brier_loss", ["brier-proper"]),
        ("score", ["score-hessian"]),
        ("hessian", ["score-hessian", "remark-8"]),
        ("penalty", ["penalty-scale", "remark-4"]),
        ("distance", ["lemma-3", "remark-13"]),
        ("reliability", ["theorem-2", "theorem-2-sharp", "remark-13", "equation-21"]),
        ("least_reliability", ["theorem-2", "theorem-2-sharp"]),
        ("variance_proxy", ["theorem-2", "theorem-2-sharp"]),
        ("tail_bound", ["theorem-2", "remark-10"]),
        ("sample_size", ["remark-10"]),
        ("conditional_risk", ["surrogate-bound"]),
        ("minimizer", ["surrogate-bound"]),
        ("zero_one_risk", ["excess-risk"]),
        ("bayes_risk", ["excess-risk"]),
        ("beta_tail", ["binomial-p-value"]),
        ("shifted_intercept", ["prior-shift"]),
        ("threshold_odds", ["bayes-rule"]),
        ("net_benefit", ["bayes-rule"]),
        ("shiryaev_roberts", ["e-detector"]),
    ],
)
def test_a_wrong_formula_fails_the_claims_about_it(monkeypatch, formula, readers):
    right = getattr(formulas, formula)

    def wrong(*args):
        value = right(*args) * 2
        return value + sp.eye(value.rows) if formula == "softmax_hessian" else value

    monkeypatch.setattr(formulas, formula, wrong)
    assert [id for id in readers if verify(id).passed] == []


def test_a_lower_alarm_level_fails_the_false_alarm_bound(monkeypatch):
    monkeypatch.setattr(formulas, "alarm_level", lambda horizon, delta: 1 / delta)
    assert fails_by_a_step(verify("e-detector"))


def test_the_zone_of_definition_4_has_a_step_of_its_own():
    """At this alpha nothing is deferred, before or after, so only the fixed threshold's steps remain."""
    failed = [step.text for step in verify("equation-21", alpha="1/2").steps if not step.passed]
    assert "Definition 4" in failed[0]
    assert not any("threshold" in text for text in failed)


def test_a_loss_that_is_not_convex_fails_the_surrogate_bound(monkeypatch):
    monkeypatch.setitem(formulas.MARGIN_LOSSES, "hinge", lambda u: sp.sqrt(sp.Max(0, sp.factor(1 + u))))
    steps = verify("surrogate-bound", loss="hinge").steps
    assert "Hinge: it is convex right of -1." in [step.text for step in steps if not step.passed]


@pytest.mark.parametrize("id", ["lemma-2", "lemma-2-sharp"])
@pytest.mark.parametrize("c", [2, 3, 8])
def test_lemma_2_has_a_tight_certificate_for_each_c(id, c):
    check = verify(id, c=c)
    assert (check.verdict, check.scope) == ("holds", f"c = {c}")
    assert fails_by_a_step(verify(id, c=c, constant="1.001"))


@pytest.mark.parametrize(
    ("id", "params"),
    [
        ("lemma-2", {"constant": "1/2"}),
        ("hoeffding-lemma", {"constant": 1}),
        ("curvature", {"c": 4}),
        ("theorem-2-sharp", {"c": 1000}),
        ("equation-18", {"c": 2, "constant": 4}),
        ("equation-18", {"constant": "2.828"}),
        ("surrogate-bound", {"constant": "1.415"}),
        ("surrogate-bound", {"loss": "truncated_square", "constant": 1}),
        ("remark-10", {"n": 243}),
    ],
)
def test_other_true_statements_hold(id, params):
    assert verify(id, **params).verdict == "holds"


@pytest.mark.parametrize(
    ("id", "params"),
    [
        ("surrogate-bound", {"loss": "hinge", "constant": "0.999"}),
        ("surrogate-bound", {"loss": "exponential", "constant": "1.414"}),
        ("surrogate-bound", {"loss": "logistic", "constant": "1.414"}),
        ("surrogate-bound", {"loss": "truncated_square", "constant": "0.999"}),
        ("equation-18", {"c": 2, "constant": "4.001"}),
        ("remark-10", {"n": 242}),
    ],
)
def test_each_constant_is_the_last_that_passes(id, params):
    assert fails_by_a_step(verify(id, **params))


def test_the_central_results_are_checked_in_general(ledger):
    for id in ("lemma-2", "lemma-2-sharp"):
        assert (ledger[id].scope, ledger[id].leans_on) == ("all c", [])
        assert "induction" in ledger[id].evidence
    assert "hoeffding-lemma" in ledger["theorem-2"].leans_on


@pytest.mark.slow
def test_a_step_changed_to_suit_a_false_bound_does_not_prove_it(monkeypatch):
    """Lemma 2's last inequality, with 100 eps N in place of eps N, would give the bound 100 eps^2."""
    source = inspect.getsource(calibration.eigenvalue_bound)
    edits = {
        "eps * N(k)": "100 * eps * N(k)",
        "eps**2 * N(n)": "100 * eps**2 * N(n)",
        "eps * length": "100 * eps * length",
    }
    for size in range(1, len(edits) + 1):
        for chosen in itertools.combinations(edits, size):
            changed, scope = source, dict(vars(calibration))
            for old in chosen:
                assert old in changed
                changed = changed.replace(old, edits[old])
            exec(changed, scope)
            monkeypatch.setattr(calibration, "eigenvalue_bound", scope["eigenvalue_bound"])
            assert fails_by_a_step(verify("lemma-2", constant=100))


def test_theorem_2_falls_with_the_lemma_that_it_uses(monkeypatch):
    monkeypatch.setattr(theorems, "EXP_IS_CONVEX", replace(theorems.EXP_IS_CONVEX, name=""))
    assert not verify("hoeffding-lemma").passed
    assert "hoeffding-lemma was not proved" in " ".join(step.text for step in verify("theorem-2").steps)


def test_only_the_kernel_makes_theorems_and_steps():
    for path in Path(calibration.__file__).parent.glob("*.py"):
        assert not re.search(r"\b(Theorem|Step|shown|_named)\(|proof\._", path.read_text(encoding="utf-8")), (
            path.name
        )


@pytest.mark.parametrize(("n", "c"), [(61, 3), (61, 2), (1, 3), (100, 10), (243, 3)])
def test_the_failure_probability_is_scipys_binomial_tail(n, c):
    k, width = np.arange(n + 1), 1 - math.exp(-2 * math.acos(c**-0.5))
    expected = stats.binom.pmf(k, n, 0.5)[abs(k / n - 0.5) * width > 0.1].sum()
    assert float(failure_probability(n, sp.Rational(1, 10), c)) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("m", [0.4, 0.5])
def test_the_dirichlet_accuracy_agrees_with_quadrature(m):
    def density(alpha):
        return integrate.quad(lambda x: stats.dirichlet.pdf([m, x, 1 - m - x], alpha), 1 - 2 * m, m)[0]

    cases = [np.roll(alpha, k) for alpha in ([30, 10, 10], [24, 24, 2]) for k in range(3)]
    expected = np.average([alpha[0] / 50 for alpha in cases], weights=[density(alpha) for alpha in cases])
    assert float(dirichlet_accuracy(sp.Rational(str(m)))) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("id", "figures"),
    [
        ("remark-10", ["= 61 ", "= 243 ", "193", "167", "0.0722", "2,615", "1.28"]),
        ("theorem-2-sharp", ["0.15686", "0.18148"]),
        ("remark-11", ["-0.797", "5.79, 5.72, 5.58, 5.57, 5.53"]),
        ("trace-constraint", ["2.226"]),
        ("definition-1", ["curvature 1 ", "diameter pi/2"]),
    ],
)
def test_the_figures_in_the_text(id, figures):
    check = verify(id)
    assert [figure for figure in figures if figure not in check.statement + check.correction] == []


@pytest.mark.parametrize(
    "value", ["1/4", " 0.25 ", "25e-2", 0.25, Fraction(1, 4), np.float64(0.25), sp.Rational(1, 4)]
)
def test_a_number_is_read_exactly(value):
    check = verify("hoeffding-lemma", constant=value)
    assert (check.passed, check.parameters) == (True, {"constant": "1/4"})


@pytest.mark.parametrize(
    "value", ["pi", "1+1", "1/0", "", "nan", math.inf, True, [1], "1e999999999", "9" * 99]
)
def test_anything_else_is_refused_and_never_evaluated(value):
    with pytest.raises(InputError, match="constant must be a number such as"):
        verify("hoeffding-lemma", constant=value)


@pytest.mark.parametrize(
    ("id", "params", "message"),
    [
        ("lemma2", {}, "Did you mean 'lemma-2'"),
        (None, {}, "There is no claim None"),
        ("lemma-2", {"k": 2}, "no parameter 'k'. It takes: c, the number of classes; constant"),
        ("lemma-2", {"id": 2}, "no parameter 'id'"),
        ("theorem-1", {"c": 2}, "It takes none"),
        ("lemma-2", {"c": "1"}, "c must be a whole number from 2 to"),
        ("lemma-2", {"c": "5/2"}, "c must be a whole number"),
        ("lemma-2", {"c": 10**6}, "c must be a whole number"),
        ("remark-10", {"delta": 1}, "delta must be below 1"),
        ("remark-10", {"precision": 0}, "precision must be above 0"),
        ("remark-10", {"precision": "1e-99"}, "the exact sum is limited"),
        ("remark-8", {"inputs": 4}, "inputs must be at most c"),
        ("surrogate-bound", {"loss": "ramp"}, "loss must be one of"),
    ],
)
def test_bad_requests_are_refused(id, params, message):
    with pytest.raises(InputError, match=message):
        verify(id, **params)


def test_a_tail_of_thousands_of_digits_still_prints():
    check = verify("remark-10", precision="0.012")
    assert check.verdict == "refuted"
    assert len(str(check)) < 3000


def test_one_broken_derivation_turns_only_its_row_red(monkeypatch):
    monkeypatch.setattr(formulas, "brier_loss", lambda y, q: 1 / 0)
    kept = {id: CLAIMS[id] for id in ("log-proper", "brier-proper", "power-convex")}
    monkeypatch.setattr("geostat.proofs.ledger.CLAIMS", kept)
    ledger = verify_all()
    frame = ledger.to_frame()
    assert list(frame.index[~frame.passed]) == ["brier-proper"]
    assert len(frame) == len(kept)
    assert not ledger.passed
    assert not ledger
    assert json.loads(ledger.to_json())["passed"] is False
    for text in (str(ledger), ledger.to_markdown(), ledger.to_latex()):
        assert "1 FAILED" in text
        assert "ZeroDivisionError" in text
