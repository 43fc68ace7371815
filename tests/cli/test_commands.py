import csv
import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import geostat as gs
from geostat._progress import progress_bar
from geostat.cli import main

DATA = gs.datasets.simulate(3000, classes=["cat", "=dog", "NA"], A=[[0.6, 0.0], [0.0, 0.6]], spread=5.0)
FRAME = DATA.frame.rename(columns=lambda name: name if name == "label" else f"p_{name}")
FRAME = FRAME.assign(id=[f"{row:05}" for row in range(3000)], note=["=1+1", "-1.50", 'a,"b"\nc'] * 1000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("p.csv", index=False)
    return tmp_path


@pytest.fixture
def run(capsys):
    def invoke(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        out, err = capsys.readouterr()
        assert end.value.code == status, err
        assert "Traceback" not in err
        return out if status != 2 else err

    return invoke


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def test_fit_prints_and_saves_the_librarys_own_fit(run):
    expected = gs.GeometricCalibrationModel(DATA.labels, DATA.probs).fit()
    assert f"{expected.params.iloc[0]:.4f}" in run("fit p.csv --label label -o map.json")
    np.testing.assert_allclose(gs.load("map.json").A, expected.A, atol=1e-12)
    found = json.loads(run("fit p.csv --label label --json"))
    assert found["coefficients"]["b[cat]"]["se"] == pytest.approx(expected.bse["b[cat]"])


def test_apply_keeps_every_cell_and_disarms_formulas(run):
    run("fit p.csv --label label -o map.json")
    FRAME[FRAME.columns[::-1]].to_csv("new.csv", index=False)
    run("apply map.json new.csv -o out.csv")
    given, written = rows_of("new.csv"), rows_of("out.csv")
    disarmed = [["'" + cell if cell.startswith("=") else cell for cell in row] for row in given]
    assert [row[:6] for row in written] == disarmed
    assert written[0][6:] == ["calibrated_cat", "calibrated_=dog", "calibrated_NA", "reliability", "decision"]
    expected = gs.load("map.json").predict(DATA.probs)
    np.testing.assert_allclose(
        [[float(cell) for cell in row[6:9]] for row in written[1:]], expected, atol=1e-15
    )
    assert [row[-1].lstrip("'") for row in written[1:]] == expected.idxmax(axis=1).tolist()


def test_apply_writes_text_as_text_in_a_workbook_and_keeps_parquets_types(run):
    run("fit p.csv --label label -o map.json")
    FRAME[:6].to_csv("few.csv", index=False)
    run("apply map.json few.csv -o out.xlsx")
    page = openpyxl.load_workbook("out.xlsx").active
    assert [(page[cell].value, page[cell].data_type) for cell in ("E2", "F2")] == [
        ("00000", "s"),
        ("=1+1", "s"),
    ]
    typed = FRAME[:3].assign(big=pd.array([2**62 + 1, None, 3], dtype="Int64"))
    typed.to_parquet("few.parquet")
    run("apply map.json few.parquet -o out.parquet")
    found = pd.read_parquet("out.parquet", dtype_backend="numpy_nullable")
    assert found["big"].tolist() == typed["big"].tolist()
    assert found["note"].tolist() == typed["note"].tolist()


def test_apply_answers_in_the_inputs_own_dialect_and_defers_an_incomplete_row(run, folder):
    gs.save(gs.deferral.fit_neutral_zone(["y"] * 99, [0.9] * 99, classes=["n", "y"]), "zone.json")
    (folder / "de.csv").write_text("id;p_y\n01;0,75\n02;#DIV/0!\n")
    lines = run("apply zone.json de.csv --delimiter ; --decimal , --missing drop").splitlines()
    assert lines[1].startswith("01;0,75;0,25;0,75;")
    assert lines[1].endswith(";y;False")
    assert lines[2] == "02;#DIV/0!;;;;;True"


@pytest.mark.slow
def test_apply_with_the_written_calibrator_reproduces_the_reports_figures(run, folder):
    run("validate p.csv --label label --id id --alpha 0.1 -o out")
    assert sorted(path.name for path in (folder / "out").iterdir()) == sorted(
        ["calibrator.json", "report.html", "report.json", "report.pdf"]
    )
    run("apply out/calibrator.json p.csv -o out.parquet")
    report = json.loads((folder / "out/report.json").read_text())
    test = pd.read_parquet("out.parquet").iloc[report["rows"]["test"]]
    true = [row[f"calibrated_{row['label']}"] for _, row in test.iterrows()]
    automated = test[~test["deferred"]]
    assert 0 < len(automated) < len(test)
    assert report["after"]["metrics"]["log_loss"]["estimate"] == pytest.approx(
        -np.log(true).mean(), abs=1e-12
    )
    assert report["deferral"]["deferral_rate"]["estimate"] == test["deferred"].mean()
    assert (
        report["deferral"]["automated_error"]["estimate"]
        == (automated["decision"] != automated["label"]).mean()
    )


@pytest.mark.parametrize(("limit", "status"), [(0.5, 0), (0.99, 1), (None, 3)])
def test_the_status_tells_pass_fail_and_inconclusive_apart(run, folder, monkeypatch, limit, status):
    monkeypatch.setattr(gs.report.Report, "save", lambda self, folder, **options: [])
    accuracy = (DATA.probs.idxmax(axis=1) == DATA.labels).mean()
    (folder / "plan.toml").write_text(f"[limits]\nmin_accuracy = {limit or accuracy}")
    found = json.loads(run("validate p.csv --label label --raw --plan plan.toml -o out --json", status))
    assert found["verdict"] == {0: "pass", 1: "fail", 3: "inconclusive"}[status]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit none.csv --label label", "There is no file"),
        ("fit p.csv --label truth", "no column 'truth'"),
        ("fit p.csv --label label -o ./p.csv", "one of the inputs"),
        ("fit p.csv --label label -o no/map.json", "folder does not exist"),
        ("fit p.csv --label label --probs p_cat,p_NA", "--scale logit"),
        ("fit p.csv --label label --fit best", "must be one of"),
        ("apply none.json p.csv", "none.json: No such file"),
        ("validate p.csv --label label -o p.csv", "needs a folder"),
        ("validate p.csv --label label -o out --raw --alpha 0.1", "--alpha has no use"),
        ("validate p.csv p.csv p.csv --label label -o out", "same table"),
        ("plan --error-rate 0.1", "No sample can certify"),
        ("plan -o p.csv", "exists"),
        ("prove lemma-9", "There is no claim"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2_and_harms_nothing(run, folder, line, message):
    before = (folder / "p.csv").read_bytes()
    assert message in run(line, 2)
    assert (folder / "p.csv").read_bytes() == before
    assert [path.name for path in folder.iterdir()] == ["p.csv"]


def test_a_fault_is_not_mistaken_for_a_failed_verdict(monkeypatch):
    monkeypatch.setattr(gs.proofs, "verify_all", lambda: 1 / 0)
    with pytest.raises(SystemExit, match="70"):
        main(["prove"])


def test_compare_prints_the_librarys_own_comparison(run):
    found = json.loads(run("compare p.csv --label label --methods temperature --json"))
    expected = gs.compare(DATA.labels, DATA.probs, methods=["temperature"]).scores.loc["temperature"]
    assert found["scores"]["temperature"] == pytest.approx(expected.to_dict())


def test_plan_gives_the_sizes_and_a_template_that_holds_the_same_numbers(run):
    found = json.loads(run("plan --alpha 0.01 --n-classes 3 -o plan.toml --json"))
    assert (found["certify_fixed_threshold"], found["mean_reliability"]) == (299, 193)
    assert gs.report.plan.read_plan("plan.toml").entries["alpha"] == 0.01


def test_a_planned_sensitivity_becomes_the_templates_triage_target(run):
    run("plan --min-sensitivity 0.85 -o plan.toml")
    assert gs.report.plan.read_plan("plan.toml").entries["triage"] == {"min_sensitivity": 0.85}


def test_prove_fails_when_a_check_does(run):
    assert "lemma-2" in run("prove lemma-2 c=7")
    run("prove hoeffding-lemma constant=1/5", 1)


@pytest.mark.parametrize("name", ["other.csv", "other.jsonl", "plan.toml"])
def test_a_saved_map_replaces_only_a_saved_map(run, folder, name):
    text = '{"a": 1}\n' if name.endswith("jsonl") else "a\n1\n"
    (folder / name).write_text(text)
    assert "is no saved map" in run(f"fit p.csv --label label -o {name}", 2)
    assert (folder / name).read_text() == text
    for _ in range(2):
        run("fit p.csv --label label --fit temperature -o map.json")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with progress_bar(True, "Reading", total=2) as bar:
        bar.update()
    assert ("Reading" in stream.getvalue()) == is_terminal
