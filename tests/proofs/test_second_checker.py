"""z3 and python-flint decide the steps again, and catch what a faulty first checker lets through."""

import importlib.util
import json
import subprocess
import sys

import flint
import pytest
import sympy as sp

from geostat.exceptions import MissingExtraError
from geostat.proofs import algebra, exact, solver, verify
from geostat.proofs.steps import Implication
from geostat.proofs.terms import Rounded, count, eq, ge, gt, le, reals

x, y = reals("x y")


@pytest.mark.slow
def test_both_checkers_confirm_every_chained_claim(ledger):
    both = ledger.recheck()
    assert [check.verdict for check in both.values()] == [check.verdict for check in ledger.values()]
    assert {check.second_checker for check in both.values() if check.goals} == {"confirmed"}
    assert {"z3-solver", "python-flint"} <= json.loads(both.to_json())["versions"].keys()
    assert "Both checkers" in both.to_markdown()
    assert "Both checkers" not in ledger.to_markdown()


def test_what_only_sympy_computed_is_not_called_confirmed(ledger):
    """The curvature's steps reach the second checker as 1/4 = 1/4, and a limit does not reach it at all."""
    assert ledger["curvature"].recheck().second_checker == "0 of 4 steps"
    assert ledger["theorem-1"].recheck().second_checker == ""
    assert [step.confirmed for step in ledger["log-proper"].recheck().steps if step.kind == "limit"] == [
        False
    ] * 2


@pytest.mark.parametrize(
    ("id", "change"),
    [("lemma-2", {"constant": 100}), ("hoeffding-lemma", {"constant": "1/5"}), ("e-detector", {"mean": 2})],
)
def test_a_false_step_that_the_kernel_lets_through_is_not_confirmed(monkeypatch, id, change):
    honest = algebra.Facts.show
    monkeypatch.setattr(algebra.Facts, "show", lambda *arguments: honest(*arguments) or ())
    check = verify(id, **change)
    assert check.verdict == "holds"
    assert check.recheck().second_checker != "confirmed"


def test_a_false_constant_that_the_first_checker_lets_through_fails(monkeypatch):
    monkeypatch.setattr(exact, "is_positive", lambda *arguments, **options: True)
    check = verify("remark-10", n=61)
    assert check.verdict == "holds"
    assert check.recheck().verdict == "failed"
    assert "The second checker finds this false" in check.recheck().steps[0].text


@pytest.mark.parametrize(
    ("premises", "conclusion", "answer"),
    [
        ([ge(x, 1), ge(y, 1)], ge(x * y, 1), True),
        ([ge(x, 1)], ge(x * y, 1), False),
        ([le(x, -1)], le(1 / x, 0), True),
        ([le(x, -1)], ge(1 / x**3, 0), False),
        ([ge(x, 0)], le(2 * sp.sqrt(x), 1 + x), True),
        ([], eq(sp.sqrt(x**2 + 2 * x + 1), x + 1), False),
        ([], eq(sp.exp(x + y / 2) ** 2, sp.exp(2 * x) * sp.exp(y)), True),
        ([gt(x, 0), gt(y, 0)], eq(sp.log(x * (y + 1)), sp.log(x * y + x)), True),
        ([gt(x, 0)], gt(sp.pi * x, 3 * x), True),
        ([], ge(abs(x) + abs(y), abs(x + y)), True),
        # A term is not taken to exist.
        ([eq(x, 0)], eq(1 / x, 7), None),
        ([le(x, -1)], eq(sp.sqrt(x), 7), None),
        ([], eq(sp.log(x * (y + 1)), sp.log(x * y + x)), None),
        # An abstraction's counterexample may be spurious, so it disproves nothing.
        ([], ge(sp.exp(x), 1 + x), None),
        ([], eq(sp.exp(x), sp.exp(y)), None),
        ([], ge((count("n") - 1) * (count("n") - 2), 0), None),
        ([], eq(Rounded(sp.pi, 4), sp.Rational("3.1416")), True),
        ([], eq(Rounded(sp.pi, 4), sp.Rational("3.1415")), False),
        ([], gt(sp.exp(sp.pi * sp.sqrt(163)), 640320**3 + 744), False),
        ([], gt(sp.acos(2), 0), None),
    ],
)
def test_known_implications(premises, conclusion, answer):
    precision = flint.ctx.prec
    assert solver.decide(Implication(tuple(premises), conclusion)) is answer
    assert flint.ctx.prec == precision


def test_without_the_extra_a_recheck_names_it(monkeypatch, ledger):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="'proofs' extra"):
        ledger.recheck()


@pytest.mark.slow
def test_the_first_checker_needs_neither_library():
    program = (
        "import sys; sys.modules.update(z3=None, flint=None)\n"
        "from geostat.proofs import verify; print(verify('theorem-2').verdict)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "holds\n"


def test_the_command_line_rechecks_on_request(capsys):
    from geostat.cli import main

    for flags, expected in [([], ""), (["--recheck"], "confirmed")]:
        with pytest.raises(SystemExit, match="0"):
            main(["prove", "lemma-2", "--json", *flags])
        assert json.loads(capsys.readouterr().out)["claims"][0]["second_checker"] == expected
