import json
import re
import subprocess
import sys
from dataclasses import replace

import markdown_it
import pandas as pd
import pytest

from geostat.proofs import Ledger, verify
from geostat.proofs.record import recorded_ledger
from validation.ledger_page import pages


def test_the_frame_is_plain_text(ledger):
    frame = ledger.to_frame()
    assert list(frame.columns[:6]) == ["verdict", "evidence", "scope", "passed", "statement", "correction"]
    assert frame.passed.dtype == bool
    assert frame.passed.all()
    text = "".join(frame.drop(columns="passed").to_numpy().ravel())
    assert text.isascii()
    assert not re.search(r"[\\$]|\*\*", text)
    assert (frame[["evidence", "scope", "statement"]] != "").all(axis=None)


def test_every_refutation_has_a_counterexample_and_a_correction(ledger):
    for check in ledger.values():
        assert ("counterexample" in check.evidence) == (check.verdict == "refuted")
        assert check.correction or check.verdict != "refuted"


def test_a_refutation_quotes_the_paper_and_says_what_kind_it_is(ledger):
    kinds = {id: check.finding for id, check in ledger.items() if check.finding}
    assert list(kinds) == [id for id, check in ledger.items() if check.verdict == "refuted"]
    assert all(ledger[id].quote.count('"') >= 2 for id in kinds)
    assert [kinds[id] for id in ("remark-10", "remark-8", "remark-11", "remark-13")] == [
        "slip in a constant",
        "faulty reason",
        "faulty reason",
        "false statement",
    ]
    open_questions = [id for id, kind in kinds.items() if kind == "counterexample to an open question"]
    assert open_questions == ["conjecture-1", "equation-20", "equation-21"]
    assert all(ledger[id].statement.startswith("Posed as a") for id in open_questions)
    assert (
        "Refuted: 4 false statements, 3 slips in a constant, 3 faulty reasons, 3 counterexamples to open "
        "questions." in ledger.to_markdown()
    )


def test_the_ledger_tells_chained_claims_from_those_joined_in_prose(ledger):
    frame = ledger.to_frame()
    own = [
        "binomial-p-value",
        "subgroup-p-value",
        "order-statistic",
        "prediction-sets",
        "prior-shift",
        "bayes-rule",
        "e-detector",
        "limit-factor",
    ]
    central = ["proposition-1", "lemma-2", "lemma-2-sharp", "hoeffding-lemma", "theorem-2", "theorem-2-sharp"]
    assert list(frame.index[frame.origin == "geostat"]) == own
    assert list(frame.index[frame.joined == "chained"]) == [*central, *own]
    assert re.search(r"lemma-2 +holds +passed +chained", str(ledger))
    assert re.search(r"lemma-3 +holds +passed +in prose", str(ledger))


@pytest.mark.parametrize("part", ["statement", "formula"])
def test_a_figure_changed_in_the_printed_statement_fails(ledger, part):
    check = ledger["theorem-2"]
    assert "0.22886" in getattr(check, part)
    assert replace(check, **{part: getattr(check, part).replace("0.22886", "0.32886")}).verdict == "failed"


def test_the_words_before_a_goal_may_hold_no_figure_of_their_own(ledger):
    check = ledger["theorem-2"]
    assert replace(check, statement=f"So it is small. {check.statement}").verdict == "holds"
    assert replace(check, statement=f"So it is 0.1. {check.statement}").verdict == "failed"


def test_the_scope_is_printed_from_the_goal():
    assert replace(verify("lemma-2", c=3), scope="all c").scope == "c = 3"
    assert replace(verify("lemma-2"), scope="c = 3").scope == "all c"


def test_true_steps_do_not_prove_another_goal(ledger):
    weak, sharp = ledger["lemma-2"], ledger["lemma-2-sharp"]
    assert replace(sharp, steps=weak.steps).evidence == "the steps do not reach the statement"
    assert replace(weak, steps=[step for step in weak.steps if step.kind != "goal"]).verdict == "failed"
    assert replace(weak, goals=()).verdict == "failed"


def test_a_cited_statement_is_never_shown_as_checked(ledger):
    assert ledger["theorem-1"].evidence == "citation"
    assert re.search(r"theorem-1 +cited +none +not machine-checked", str(ledger))


def test_the_verdict_follows_from_the_steps(ledger):
    for check in ledger.values():
        for place, step in enumerate(check.steps):
            steps = [*check.steps[:place], replace(step, passed=False), *check.steps[place + 1 :]]
            assert replace(check, steps=steps).verdict == "failed"
    assert replace(ledger["lemma-2"], steps=[]).verdict == "failed"
    assert not Ledger([]).passed


def test_no_claim_leans_on_a_refuted_one_or_in_a_circle(ledger):
    def depth(id, seen=()):
        assert id not in seen
        supports = [name for name in ledger[id].leans_on if re.fullmatch(r"[a-z\d-]+", name)]
        assert all(ledger[name].verdict == "holds" for name in supports)
        return 1 + max((depth(name, (*seen, id)) for name in supports), default=0)

    assert max(map(depth, ledger)) > 2


def test_json_holds_every_step(ledger):
    saved = json.loads(ledger.to_json())
    assert saved["passed"] is True
    assert [(claim["id"], claim["verdict"], len(claim["steps"])) for claim in saved["claims"]] == [
        (check.id, check.verdict, len(check.steps)) for check in ledger.values()
    ]


@pytest.mark.slow
def test_the_terminal_forms_fit_and_show_the_steps(ledger):
    for text in map(str, [ledger, ledger.recheck(), *ledger.values()]):
        assert text.isascii()
        assert max(map(len, text.splitlines())) <= 100
    assert re.search(r"\d\. FAILED +The stated proxy is no", str(verify("hoeffding-lemma", constant="1/5")))


@pytest.mark.parametrize(("form", "width"), [("to_markdown", 5), ("_repr_markdown_", 7)])
def test_markdown_tables_keep_their_cells(ledger, form, width):
    text = getattr(ledger, form)()
    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {width + 1}
    html = markdown_it.MarkdownIt().enable("table").render(text)
    assert html.count("<td") == width * len(ledger)


def test_notebooks_get_mathematics(ledger):
    assert r"\text{then } \mu \ge \epsilon^{2}" in ledger._repr_markdown_()
    for check in ledger.values():
        assert check._repr_markdown_().count("$") % 2 == 0
    assert r"\left(V, 5\right) = 0.22886" in ledger["theorem-2"]._repr_markdown_()


def test_latex_leaves_no_special_character_outside_mathematics(ledger):
    text = ledger.to_latex()
    assert text.count("{") - text.count(r"\{") == text.count("}") - text.count(r"\}")
    prose = re.sub(r"\\\[.*\\\]", "", text)
    assert not re.search(r"(?<!\\)[_^%#$<>|]", prose)


@pytest.mark.slow
def test_the_manual_holds_the_current_ledger(ledger):
    for path, text in pages(ledger).items():
        assert path.read_text(encoding="utf-8") == text, "Run python validation/ledger_page.py."


def test_the_record_in_the_package_is_a_fresh_run(ledger):
    """If it is not, run python validation/ledger_page.py."""
    pd.testing.assert_frame_equal(recorded_ledger(), ledger.to_frame())


@pytest.mark.slow
def test_reading_the_record_does_not_import_sympy():
    program = (
        "import sys; from geostat.proofs.record import recorded_ledger; "
        "assert recorded_ledger().passed.all(); assert 'sympy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
