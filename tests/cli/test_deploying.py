import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy.special import expit, logit

import geostat as gs
from geostat.cli import main


def draw(n, seed, share=0.3, distance=2.5):
    """The risks are right for a share of 30%, and a distance of 2.5."""
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < share
    risk = expit(2.5 * (rng.standard_normal(n) + distance * (ill - 0.5)) + logit(0.3))
    days = pd.Timestamp(2026, 1, 1) + pd.to_timedelta(np.arange(n) // 25, "D")
    return pd.DataFrame(
        {"id": range(n), "day": days, "truth": np.where(ill, "ill <b>", "well"), "score": risk}
    )


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    old = draw(3000, 0)
    gs.save(
        gs.calibrate_and_certify(old["truth"], old[["score"]], classes=["well", "ill <b>"], fit="full").zone,
        "zone.json",
        metadata={"version": "2.1"},
    )
    draw(2000, 1).to_csv("reference.csv", index=False)
    draw(2000, 2).to_csv("log.csv", index=False)

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return command


WATCH = "monitor zone.json reference.csv log.csv --label truth --time day"


def test_a_quiet_log_ends_with_0_however_it_is_saved(run):
    status, out, said = run(f"{WATCH} --json")
    assert (status, json.loads(out)["status"]) == (0, "no alarm")
    assert "'score' as the probability of ill <b>" in said
    log = draw(2000, 2).sort_values("day", ascending=False, kind="stable")
    log.drop(columns="truth").to_csv("log.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    log[["id", "truth"]].sample(frac=1, random_state=0).to_csv("labels.csv", index=False)
    status, _, said = run(f"{WATCH} --labels labels.csv --id id")
    assert (status, "log.csv, line 2 has the time '21.03.2026'" in said) == (2, True)
    again = run(f"{WATCH} --labels labels.csv --id id --time-format %d.%m.%Y --json")[1]
    assert json.loads(again)["periods"] == json.loads(out)["periods"]


@pytest.mark.slow
def test_an_alarm_ends_with_1_and_is_on_the_first_page(run, tmp_path):
    draw(2000, 2, distance=1.0).to_csv("log.csv", index=False)
    assert run(f"{WATCH} -o out")[0] == 1
    content = json.loads((tmp_path / "out/monitor.json").read_text())
    assert set(content["alarms"]) == {"outputs", "calibration", "error"}
    assert content["alarms"]["error"]["time"].startswith("2026-01")
    assert content["settings"]["metadata"] == {"version": "2.1"}
    assert (
        "A limit is broken: error above 5%" in PdfReader(tmp_path / "out/monitor.pdf").pages[0].extract_text()
    )
    page = (tmp_path / "out/monitor.html").read_text()
    assert ("ill &lt;b&gt;" in page, "<b>" in page) == (True, False)
    assert ("metadata: version" in page, "columns: truth" in page) == (True, True)


def test_labels_of_an_audit_are_inconclusive_until_it_is_named(run):
    log = draw(2000, 2).assign(audit=np.where(np.arange(2000) % 5, "no", "Yes"))
    log["truth"] = log["truth"].where((log["audit"] == "Yes") | gs.load("zone.json").defer(log[["score"]]))
    log.to_csv("log.csv", index=False)
    assert (run(WATCH)[0], run(f"{WATCH} --audited audit")[0]) == (3, 0)
    assert run("monitor zone.json reference.csv log.csv --time day")[0] == 0


def test_a_tie_is_refused_or_counted_as_void(run):
    log = draw(2000, 2)
    log.loc[40, "truth"] = "tie"
    log.to_csv("log.csv", index=False)
    status, _, said = run(WATCH)
    assert (status, "log.csv, line 42 has the label 'tie'" in said) == (2, True)
    status, out, _ = run(f"{WATCH} --void tie --json")
    assert (status, json.loads(out)["settings"]["void_cases"], json.loads(out)["cases_read"]["outputs"]) == (
        0,
        1,
        1999,
    )


def test_the_classifier_can_be_watched_as_it_is(run):
    for name, seed in [("reference", 1), ("log", 2)]:
        draw(2000, seed).eval("truth = truth != 'well'").to_csv(f"{name}.csv", index=False)
    status, out, _ = run(
        "monitor raw reference.csv log.csv --label truth --probs score --time id --period 2000 --json"
    )
    (period,) = json.loads(out)["periods"].values()
    expected = next(
        line for key, line in period.items() if key.lower() in ("expected_share[true]", "expected_share[1]")
    )
    assert (status, expected["estimate"]) == (0, pytest.approx(draw(2000, 2)["score"].mean()))


@pytest.mark.parametrize("columns", ["--label won --probs p_won", "--label won,lost --probs p_won,p_lost"])
def test_ties_may_be_in_the_reference_and_in_one_hot_columns(run, columns):
    for name, seed in [("reference", 1), ("log", 2)]:
        games = draw(1000, seed).eval("won = 1.0 * (truth != 'well')").rename(columns={"score": "p_won"})
        games.loc[7, "won"] = 0.5
        games.eval("lost = 1 - won").eval("p_lost = 1 - p_won").to_csv(f"{name}.csv", index=False)
    status, out, _ = run(f"monitor raw reference.csv log.csv {columns} --time day --void 0.5 --json")
    assert (status, json.loads(out)["cases_read"]["calibration"]) == (0, 999)


def test_recertifying_for_a_mix_moves_the_map_once(run):
    again = "reference.csv --label truth"
    assert run(f"recertify zone.json {again} --source well=0.7 --prevalence well=0.5 -o half.json")[0] == 0
    assert run(f"recertify half.json {again} --prevalence well=0.7 -o back.json")[0] == 0
    old, half, back = map(gs.load, ["zone.json", "half.json", "back.json"])
    assert half.calibrator.b == pytest.approx(old.calibrator.b - np.log(7 / 3))
    assert back.calibrator.b == pytest.approx(old.calibrator.b)
    assert (half.alpha, half.prevalence, half.metadata, half.columns) == (
        0.05,
        (0.5, 0.5),
        old.metadata,
        ("score",),
    )


def test_a_map_that_was_fitted_for_a_mix_is_not_moved_to_it_again(run):
    for name, seed in [("fit", 3), ("certify", 4)]:
        draw(3000, seed, share=0.5).eval("truth = 1 * (truth != 'well')").to_csv(f"{name}.csv", index=False)
    mix = "--label truth --probs score --prevalence 1=0.1"
    assert run(f"fit fit.csv {mix} -o map.json")[0] == 0
    status, _, said = run(f"recertify map.json certify.csv {mix} --alpha 0.05 -o new.json")
    assert (status, "1 10.0%" in said, "assumed" in said) == (0, True, False)
    assert gs.load("new.json").calibrator.b == pytest.approx(gs.load("map.json").b)


def test_a_triage_rule_that_is_recertified_twice_is_moved_once(run):
    old, zone = draw(2000, 7), gs.load("zone.json")
    unrecorded = replace(zone.calibrator, prevalence=None)
    gs.save(
        gs.decisions.fit_triage(old["truth"], old[["score"]], min_sensitivity=0.9, calibrator=unrecorded),
        "0.json",
    )
    said = [
        run(f"recertify {k}.json reference.csv --label truth --prevalence well=0.9 -o {k + 1}.json")[2]
        for k in (0, 1)
    ]
    assert ["reference.csv is assumed" in text for text in said] == [True, False]
    assert gs.load("2.json").calibrator.b == pytest.approx(gs.load("1.json").calibrator.b)


def test_a_plan_s_limits_tell_harm_from_change(run, tmp_path):
    (tmp_path / "plan.toml").write_text("[limits]\nmin_sensitivity = 0.8\nmin_auroc = 0.7\n")
    line = f"{WATCH} --plan plan.toml --json"
    draw(2000, 2, distance=3.5).to_csv("log.csv", index=False)
    status, out, _ = run(f"{line} --fail-on harm")
    content = json.loads(out)
    assert (status, run(line)[0]) == (0, 1)
    assert (content["verdict"], content["status"]) == ("changed, with no limit broken", "alarm")
    assert (list(content["unwatched"]), content["inputs"][-1]["role"]) == (["min_auroc"], "plan")
    draw(2000, 2, distance=0.0).to_csv("log.csv", index=False)
    status, out, _ = run(f"{line} --fail-on harm")
    alarm = json.loads(out)["alarms"]["limits"]
    assert (status, alarm["direction"], alarm["ended"]) == (1, "sensitivity below 80%", None)
    assert alarm["onset_time"].startswith("2026-01-0")
    assert run("monitor zone.json reference.csv log.csv --time day --fail-on harm")[0] == 3


@pytest.mark.slow
def test_a_broken_segment_is_named_though_some_labels_are_lost(run, tmp_path):
    log = draw(6000, 2).assign(shop=np.arange(6000) % 20, other=1)
    log.loc[(log["shop"] == 7) & (log.index > 2000), "score"] = 0.001
    log.loc[[100, 900], "truth"] = None
    log.to_csv("log.csv", index=False)
    assert run(f"{WATCH} --by shop --covariates other --label-delay 7d --fail-on harm -o out")[0] == 1
    content = json.loads((tmp_path / "out/monitor.json").read_text())
    assert content["episodes"][0]["direction"].endswith("where shop is '7'")
    assert (content["labels_lost"], content["cases_read"]["calibration"]) == (2, 6000)


def test_an_audit_of_no_case_ends_with_3(run):
    draw(2000, 2).assign(audit=0).to_csv("log.csv", index=False)
    assert run(f"{WATCH} --audited audit")[0] == 3


@pytest.mark.slow
def test_a_rule_by_subgroup_on_a_map_with_covariates_is_watched_and_recertified(run):
    def cases(seed):
        return draw(3000, seed).assign(site=np.arange(3000) % 2, age=np.arange(3000) % 50)

    old, new, classes = cases(5), cases(6), ["well", "ill <b>"]
    model = gs.GeometricCalibrationModel(
        old["truth"], old[["score"]], classes=classes, covariates=old[["age"]]
    )
    options = {"alpha": 0.1, "calibrator": model.fit(), "covariates": new, "by": "site"}
    gs.save(gs.deferral.fit_neutral_zone(new["truth"], new[["score"]], **options), "zone.json")
    cases(1).to_csv("reference.csv", index=False)
    log = cases(2)
    log.to_csv("log.csv", index=False)
    assert run(WATCH)[0] == 0
    log.assign(score=log["score"].where(log["site"] == 0, 0.001)).to_csv("log.csv", index=False)
    episodes = json.loads(run(f"{WATCH} --json")[1])["episodes"]
    assert any("site" in each["direction"] and "1" in each["direction"] for each in episodes)
    for alpha in ("", "--alpha 0.12"):
        assert run(f"recertify zone.json reference.csv --label truth {alpha} -o new.json")[0] == 0
        assert gs.load("new.json").levels == ("0", "1")


def test_recertifying_estimates_the_mix_and_doubts_any_other_change(run):
    line = "recertify zone.json reference.csv --label truth --unlabelled log.csv -o new.json"
    draw(4000, 2, share=0.7).drop(columns="truth").to_csv("log.csv", index=False)
    assert run(line)[0] == 0
    assert gs.load("new.json").prevalence[1] == pytest.approx(0.7, abs=0.04)
    assert gs.load("new.json").prevalence_estimated
    draw(4000, 2, distance=1.0).to_csv("log.csv", index=False)
    assert run(line)[0] == 3


def test_a_log_that_spans_a_change_is_not_taken_for_one_mix(run):
    after = draw(800, 3, share=0.9).assign(day=pd.Timestamp(2026, 9, 1))
    pd.concat([draw(4000, 2), after]).to_csv("log.csv", index=False)
    line = "recertify zone.json reference.csv --label truth --unlabelled log.csv -o new.json"
    status, _, said = run(line)
    assert (status, "--since" in said) == (2, True)
    assert run(f"{line} --time day --since 2026-09-01")[0] == 0
    assert gs.load("new.json").prevalence[1] == pytest.approx(0.9, abs=0.05)


@pytest.mark.slow
def test_the_file_that_a_study_was_fitted_on_cannot_certify_it_again(run):
    draw(1500, 5).eval("truth = 1 * (truth != 'well')").to_csv("cases.csv", index=False)
    assert run("validate cases.csv --label truth --probs score --alpha 0.1 -o study")[0] == 0
    status, _, said = run("recertify study/calibrator.json cases.csv --label truth -o new.json")
    assert (status, "fitted the map" in said) == (2, True)


def test_a_triage_rule_keeps_its_targets_and_a_failure_ends_with_3(run):
    old, new = draw(3000, 0), draw(2000, 1)
    options = {"classes": ["well", "ill <b>"], "min_sensitivity": 0.95}
    gs.save(gs.decisions.fit_triage(old["truth"], old[["score"]], **options), "triage.json")
    assert run("recertify triage.json reference.csv --label truth -o new.json")[0] == 0
    assert gs.load("new.json").rule_out == pytest.approx(
        gs.decisions.fit_triage(new["truth"], new["score"], **options).rule_out
    )
    assert run("recertify zone.json reference.csv --label truth --alpha 0.0001 -o new.json")[0] == 3
    assert run("recertify zone.json reference.csv --label truth -o zone.json")[0] == 2


def test_the_exported_query_passes_the_exported_vectors(run, tmp_path):
    assert run("export zone.json -o port --keep id")[0] == 0
    vectors = json.loads((tmp_path / "port/test-vectors.json").read_text())
    cases = pd.DataFrame(vectors["cases"])
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame(cases["input"].tolist(), columns=vectors["columns"]).to_sql(
            "predictions", database, index_label="id"
        )
        found = sorted(database.execute((tmp_path / "port/score.sql").read_text()))
    assert [line[3] for line in found] == [case["decision"] for case in vectors["cases"]]
    np.testing.assert_allclose(
        [line[1:3] for line in found], cases["calibrated"].tolist(), rtol=0, atol=1e-12
    )


def test_recertifying_is_allowed_the_memory_that_certifying_takes(run, monkeypatch):
    monkeypatch.setattr("geostat.files.limits.memory_available", lambda: 400_000_000)
    status, _, said = run("recertify zone.json reference.csv --label truth -o again.json")
    assert (status, "needs 450 MB" in said) == (2, True)
