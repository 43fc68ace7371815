"""The command line gives the library's results with covariates, rules, a follow-up and standard intervals."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import geostat as gs
from geostat.cli import main

RNG = np.random.default_rng(0)
N = 2500
Z = RNG.normal(0, 3.5, N)
CASES = pd.DataFrame({"p_1": expit(Z), "sex": RNG.choice(["f", "m"], N), "age": RNG.integers(20, 90, N)})
CASES["site"] = RNG.integers(1, 4, N)
CASES["y"] = 1 * (RNG.random(N) < expit(0.8 * Z + 0.5 * (CASES["sex"] == "f")))
CASES["old"] = expit(Z + RNG.normal(0, 2, N))
ENDS, LEAVES = RNG.exponential(5 / expit(Z / 3)), RNG.exponential(12, N)
CASES["years"], CASES["died"] = np.minimum(ENDS, LEAVES), 1 * (ENDS <= LEAVES)
Y, P = CASES["y"], CASES[["p_1"]]
FIT = "fit p.csv --label y -o saved.json"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CASES.to_csv("p.csv", index=False)

    def command(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        printed = capsys.readouterr()
        assert end.value.code == status, printed.err
        return printed

    return command


def applied(run, file="p.csv"):
    run(f"apply saved.json {file} -o out.parquet")
    return pd.read_parquet("out.parquet")


def queried(run):
    with closing(sqlite3.connect(":memory:")) as database:
        CASES.to_sql("predictions", database, index_label="id")
        return pd.read_sql(run("export saved.json --keep id").out, database).sort_values("id")


@pytest.mark.parametrize("flag", ["", "--interactions", "--fit regularized"])
def test_a_map_with_covariates_is_the_librarys_and_is_applied_by_name(run, flag):
    frame = CASES[["sex", "age", "site"]].astype({"site": "category"})
    model = gs.GeometricCalibrationModel(Y, P, covariates=frame)
    results = model.fit_regularized() if "--fit" in flag else model.fit(interactions=bool(flag))
    said = run(f"{FIT} --covariates SEX,age --factors site {flag}").err
    assert "'sex' as a factor; 'age' as a numeric covariate; 'site' as a factor" in said
    CASES[CASES.columns[::-1]].to_csv("new.csv", index=False, sep=";", decimal=",")
    expected = results.predict(P, covariates=frame)
    np.testing.assert_allclose(applied(run, "new.csv")["calibrated_1"], expected, atol=1e-7)
    np.testing.assert_allclose(gs.load("saved.json").predict(P, covariates=frame), expected, atol=1e-7)


def test_apply_names_a_missing_covariate_and_warns_of_a_new_level(run):
    run(f"{FIT} --covariates sex")
    CASES.drop(columns="sex").to_csv("new.csv", index=False)
    assert "new.csv has no column 'sex'" in run("apply saved.json new.csv", 2).err
    CASES.assign(sex="x").to_csv("new.csv", index=False)
    assert (
        "Warning: The covariate 'sex' has levels that the fit did not see: 'x'"
        in run("apply saved.json new.csv").err
    )


def test_a_missing_number_is_placed_or_dropped(run):
    CASES.assign(age=CASES["age"].where(CASES.index != 5)).to_csv("p.csv", index=False)
    said = run(f"{FIT} --covariates age", 2).err
    assert ("p.csv, line 7" in said, "--missing drop" in said) == (True, True)
    assert json.loads(run(f"{FIT} --covariates age --missing drop --json").out)["dropped"] == 1


def test_only_the_answers_that_are_surely_right_are_automated(run):
    CASES.assign(y=CASES["y"] == 1).to_csv("p.csv", index=False)
    run(f"{FIT} --probs p_1 --alpha 0.1 --automate true")
    expected = gs.calibrate_and_certify(Y == 1, P, alpha=0.1, automate=[True]).zone
    found = applied(run)
    assert found["deferred"].tolist() == expected.defer(P).tolist()
    assert found["decision"].dropna().unique().tolist() == [True]


@pytest.mark.parametrize("flag", ["", "--shared-threshold"])
def test_a_rule_for_each_level_is_saved_applied_and_exported(run, flag):
    figures = json.loads(run(f"{FIT} --alpha 0.12 --by site {flag} --json").out)
    rule, found = gs.load("saved.json"), applied(run)
    assert (figures["rule"]["certified"], rule.by, list(rule.levels)) == (True, "site", ["1", "2", "3"])
    assert type(rule.calibrator) is gs.calibrators.GeometricCalibrator
    assert found["deferred"].tolist() == rule.defer(P, covariates=CASES[["site"]]).tolist()
    assert found["deferred"].tolist() == queried(run)["deferred"].astype(bool).tolist()
    automated = found[~found["deferred"]]
    assert 0 < len(automated) < N
    assert (automated["decision"] != automated["y"]).groupby(automated["site"]).mean().max() < 0.12


def test_prediction_sets_are_saved_applied_and_exported(run):
    run(f"{FIT} --coverage 0.95 --per-class")
    columns, found = ["in_set_0", "in_set_1"], applied(run)
    np.testing.assert_array_equal(found[columns], gs.load("saved.json").members(P))
    np.testing.assert_array_equal(found[columns], queried(run)[columns])
    for label in (0, 1):
        assert 0.95 < found.loc[label == Y, f"in_set_{label}"].mean() < 0.995


def test_a_rule_that_certifies_nothing_ends_with_3(run):
    run(f"{FIT} --alpha 0.0001", 3)
    assert applied(run)["deferred"].all()


@pytest.mark.slow
def test_a_follow_up_gives_the_librarys_fit_and_comparisons(run):
    outcome, flags = (
        gs.censored(CASES["years"], CASES["died"], 5),
        "p.csv --label died --follow-up years --horizon 5",
    )
    found = json.loads(run(f"fit {flags} --json").out)["coefficients"]
    expected = gs.GeometricCalibrationModel(outcome, P).fit()
    assert [line["se"] for line in found.values()] == pytest.approx(expected.bse.tolist())
    found = json.loads(run(f"compare {flags} --model old --model p_1 --json").out)["scores"]["p_1"]
    scores = gs.compare_models(outcome, {"old": CASES["old"], "p_1": CASES["p_1"]}).scores
    assert found["auroc"]["low"] == pytest.approx(scores.loc[("p_1", "auroc"), "low"])
    found = json.loads(run(f"compare {flags} --methods platt --json").out)["scores"]["platt"]
    assert found == pytest.approx(gs.compare(outcome, P, methods=["platt"]).scores.loc["platt"].to_dict())


@pytest.mark.slow
def test_compare_takes_standard_intervals_and_covariates(run):
    models = {"old": CASES["old"], "p_1": CASES["p_1"]}
    found = json.loads(run("compare p.csv --label y --model old --model p_1 --intervals standard --json").out)
    expected = gs.compare_models(Y, models, intervals="standard").differences.loc[("p_1", "auroc")]
    assert "DeLong" in found["differences"]["p_1"]["auroc"]["method"]
    assert found["differences"]["p_1"]["auroc"]["low"] == pytest.approx(expected["low"])
    found = json.loads(
        run("compare p.csv --label y --covariates sex --folds 2 --methods covariates --json").out
    )["scores"]
    scores = gs.compare(Y, P, covariates=CASES[["sex"]], folds=2, methods=["covariates"]).scores["log_loss"]
    assert {name: float(line["log_loss"]) for name, line in found.items()} == pytest.approx(scores.to_dict())


def test_models_of_many_classes_are_compared_with_no_event(run):
    data = gs.datasets.simulate(600, classes=["a", "b", "c"])
    flat = pd.DataFrame(softmax(np.log(data.probs) / 4, axis=1), columns=data.probs.columns)
    pd.concat([data.frame, flat.add_prefix("flat_")], axis=1).to_csv("p.csv", index=False)
    line = "compare p.csv --label label --model old=a,b,c --model new=flat_c,flat_b,flat_a --json"
    found = json.loads(run(line).out)["differences"]["new"]
    true = pd.get_dummies(data.labels).to_numpy()
    losses = [-np.log(probs.to_numpy()[true]).mean() for probs in (data.probs, flat)]
    assert (found["log_loss"]["estimate"], found["accuracy"]["estimate"]) == pytest.approx(
        (losses[1] - losses[0], 0)
    )


def test_a_warning_is_said_once_whatever_the_output(run):
    CASES.assign(p_1=np.maximum(CASES["p_1"], 1 - CASES["p_1"])).to_csv("p.csv", index=False)
    text, as_json = run("fit p.csv --label y"), run("compare p.csv --label y --methods platt --json")
    assert " ".join((text.out + text.err).split()).count("whichever class won") == 1
    assert as_json.err.count("whichever class won") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --automate 1", "--automate has no use without --alpha"),
        (f"{FIT} --alpha 0.1 --coverage 0.9", "Give only one"),
        (f"{FIT} --alpha 0.1 --automate maybe", "not one of the classes"),
        (f"{FIT} --alpha 0.1 --seed -1", "--seed"),
        (f"{FIT} --coverage 95", "--coverage must"),
        (f"{FIT} --seed 1", "--seed has no use"),
        (f"{FIT} --event 0", "--event has no use"),
        (f"{FIT} --interactions", "Pass --covariates"),
        (f"{FIT} --covariates y", "part of the outcome"),
        (f"{FIT} --horizon 5", "--follow-up and --horizon go together"),
        ("compare p.csv --label y --intervals exact", "must be one of"),
        ("compare p.csv --label y --model old --model p_1 --covariates sex", "--covariates has no use"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(run, line, message):
    assert message in run(line, 2).err
