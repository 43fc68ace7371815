"""No change to one constant or sign makes a false goal hold."""

from collections import Counter

import pytest

from geostat.proofs import algebra, verify
from validation.proof_mutations import FALSE_GOAL, GOAL, PAGE, SOURCE, TARGETS, mutants, rows_of

pytestmark = pytest.mark.slow
STALE = "Run python -m validation.proof_mutations."
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.id)


@each_target
def test_the_numerical_judge_tells_the_true_goal_from_a_false_one(target):
    assert not target.is_false(target.check({}).goals)
    assert target.is_false(target.check(target.false_values).goals)


@each_target
def test_no_mutant_with_a_false_goal_holds(target):
    found = list(mutants(target))
    outcomes = Counter((mutant.kind, mutant.outcome(target)) for mutant in found)
    assert [kind for kind, outcome in outcomes if outcome == "holds falsely"] == []
    assert min(outcomes[kind, "fails"] for kind in (GOAL, SOURCE, FALSE_GOAL)) > 30
    # Some changes only weaken a goal, so the mutants cannot all be failing for an unrelated reason.
    assert min(outcomes[kind, "holds"] for kind in (GOAL, SOURCE)) > 0
    assert verify(target.id).verdict == "holds"
    assert all(" | ".join(row) in PAGE.read_text(encoding="utf-8") for row in rows_of(target, found)), STALE


def test_the_study_exposes_a_checker_that_accepts_anything(monkeypatch):
    monkeypatch.setattr(algebra.Facts, "show", lambda self, term, wanted: ())
    assert any(mutant.outcome(TARGETS[0]) == "holds falsely" for mutant in mutants(TARGETS[0]))
