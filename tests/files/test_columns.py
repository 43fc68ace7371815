"""The right column is read, or none."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geostat as gs
from geostat.calibrators import GeometricCalibrator
from geostat.exceptions import InputError
from geostat.files.columns import Roles
from geostat.files.opening import open_table, table_of_frame
from geostat.files.samples import read_log, read_predictions
from geostat.inputs.columns import Schema

RNG = np.random.default_rng(0)
RISK = RNG.uniform(0.02, 0.98, 600).round(4)
EVENT = (RNG.random(600) < RISK).astype(int)
SCORED = pd.DataFrame({"y": EVENT, "score": RISK})


def read(text, tmp_path, label="y", **roles):
    (tmp_path / "p.csv").write_text(text)
    return read_predictions(open_table(tmp_path / "p.csv"), Roles(label, **roles))


def nameless(classes):
    gs.save(GeometricCalibrator(A=[[1.0]], b=[0.0], classes=classes, floor=1e-6), "old.json")


def test_a_map_remembers_its_one_column_and_every_command_names_it(geostat):
    SCORED.to_csv("p.csv", index=False)
    Path("new.csv").write_text("score,stage_1\n0.05,1\n0.95,0\n")
    fitted = geostat("fit p.csv --label y --probs score -o map.json")
    applied = geostat("apply map.json new.csv")
    assert pd.read_csv(io.StringIO(applied.out))["decision"].tolist() == [0, 1]
    assert gs.load("map.json").columns == ("score",)
    # Version 1 cannot hold a single column.
    assert json.loads(Path("map.json").read_text())["version"] >= 2
    compared = geostat("compare p.csv --label y --probs score --methods temperature")
    for printed in (fitted, applied, compared):
        assert "'score' as the probability of 1" in printed.err
    Path("other.csv").write_text("risk,p_1\n0.05,0.9\n0.95,0.1\n")
    assert (
        "fitted on 'score', but other.csv has no column 'score'" in geostat("apply map.json other.csv", 2).err
    )
    assert geostat("apply map.json other.csv --probs risk").out.splitlines()[1].endswith(",0")


@pytest.mark.parametrize(
    "text",
    [
        "score,stage_1\n0.05,1\n0.95,0\n",
        "score,stage_0,stage_1\n0.05,0,1\n0.95,1,0\n",
        "score,0,1\n0.05,0,1\n0.95,1,0\n",
        "score,pred_1\n0.05,1\n0.95,0\n",
        "score,p_1\n0.05,0.3\n0.95,0.2\n",
        "id,dose_1\n1,0.3\n2,0.2\n",
    ],
)
def test_a_map_with_no_name_never_guesses(geostat, text):
    nameless([0, 1])
    Path("new.csv").write_text(text)
    assert "does not say which columns" in geostat("apply old.json new.csv", 2).err


@pytest.mark.slow
def test_an_indicator_named_for_a_class_is_never_read_as_its_risk(geostat, monkeypatch):
    monkeypatch.setattr(gs.report.Report, "save", lambda self, folder, **options: [])
    frame = SCORED.assign(y=np.where(EVENT, "fraud", "ok"), is_fraud=EVENT)
    frame.to_csv("p.csv", index=False)
    nameless(["ok", "fraud"])
    for options in ("--calibrator old.json", "--raw"):
        assert "'is_fraud', is not enough" in geostat(f"validate p.csv --label y -o out {options}", 2).err
    geostat("fit p.csv --label y --probs score --classes ok,fraud -o map.json")
    printed = geostat("validate p.csv --label y --calibrator map.json -o out --json")
    expected = {"y": "the true label", "score": "the probability of fraud"}
    assert json.loads(printed.out)["cases"]["columns"] == expected
    assert "'score' as the probability of fraud" in printed.err


@pytest.mark.parametrize("classes", ["high,low,mid", "low,mid,high"])
def test_names_that_contradict_the_order_of_the_classes_are_honoured_on_both_paths(classes):
    frame = pd.DataFrame(np.full((3, 3), 0.1) + 0.7 * np.eye(3), columns=["p_low", "p_mid", "p_high"])
    labels, names = ["low", "mid", "high"], classes.split(",")
    assert gs.metrics.log_loss(labels, frame, classes=names) == pytest.approx(-np.log(0.8))
    roles = Roles("y", list(frame.columns), names)
    sample = read_predictions(table_of_frame(frame.assign(y=labels), "t"), roles)
    assert sample.probability_of(sample.labels) == pytest.approx([0.8] * 3)


@pytest.mark.parametrize("prefix", ["", "p_"])
def test_a_class_that_is_never_the_label_is_kept(tmp_path, prefix):
    header = f"y,{prefix}cat,{prefix}dog,{prefix}fox,age\n"
    sample = read(header + "cat,0.795,0.2,0.005,0.31\ndog,0.3,0.695,0.005,0.2\n", tmp_path)
    assert (sample.classes, sample.probs[0].tolist()) == (("cat", "dog", "fox"), [0.795, 0.2, 0.005])


def test_such_a_class_is_kept_even_if_the_first_rows_do_not_show_it(tmp_path):
    text = "y,cat,dog,fox\n" + "cat,0.8,0.2,0\n" * 2500 + "dog,0.3,0.695,0.005\n"
    assert read(text, tmp_path).classes == ("cat", "dog", "fox")


@pytest.mark.parametrize("more", ["", "cat,0.7,0.2,0.1\n"])
def test_a_mistyped_label_is_named(tmp_path, more):
    text = "y,cat,dog,fox\ndog,0.1,0.8,0.1\nCat.,0.8,0.1,0.1\nfox,0.1,0.1,0.8\n" + more
    with pytest.raises(InputError, match=r"line 3 has the label 'Cat\.'"):
        read(text, tmp_path)


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        pytest.param("y,0,1\n1,0.2,0.8\n0,0.7,0.3\n", [0, 1], id="scikit-learn"),
        pytest.param("y,predict,p0,p1\n1,0,0.2,0.8\n0,0,0.7,0.3\n", [0, 1], id="H2O"),
        pytest.param("y,predict,a,b\nb,b,0.2,0.8\na,a,0.7,0.3\n", "ab", id="H2O, named"),
        pytest.param("y,patient_id,p0,p1\n1,1,0.2,0.8\n0,0,0.7,0.3\n", [0, 1], id="an id"),
        pytest.param("y,.pred_class,.pred_a,.pred_b\nb,b,0.2,0.8\na,a,0.7,0.3\n", "ab", id="tidymodels"),
        pytest.param(
            "y,.pred_class,.pred_0,.pred_1\n1,0,0.2,0.8\n0,0,0.7,0.3\n", [0, 1], id="tidymodels, 0/1"
        ),
        pytest.param('"",pred,y,a,b,rowIndex\n"1",b,b,0.2,0.8,1\n"2",a,a,0.7,0.3,2\n', "ab", id="caret"),
        pytest.param("y,X0,X1\n1,0.2,0.8\n0,0.7,0.3\n", [0, 1], id="R's make.names"),
        pytest.param(
            "y,prediction_label,prediction_score_a,prediction_score_b\nb,b,0.2,0.8\na,a,0.7,0.3\n",
            "ab",
            id="PyCaret",
        ),
        pytest.param(
            'y,rawPrediction,probability,prediction\n1.0,"[-1.4,1.4]","[0.2,0.8]",1.0\n'
            '0.0,"[0.8,-0.8]","[0.7,0.3]",0.0\n',
            [0, 1],
            id="Spark",
        ),
        pytest.param("y,p_a,p_b,p_value\nb,0.2,0.8,0.03\na,0.7,0.3,0.5\n", "ab", id="a p-value"),
        pytest.param("y,a,b,p_a,p_b\nb,0,1,0.2,0.8\na,1,0,0.7,0.3\n", "ab", id="dummies"),
        pytest.param("y,z_a,z_b,p_a,p_b\nb,-1,0.4,0.2,0.8\na,2,1.2,0.7,0.3\n", "ab", id="logits too"),
        pytest.param("y,stage_0,stage_1,p_1\n1,1,0,0.8\n0,0,1,0.3\n", [0, 1], id="a dummy-coded feature"),
        pytest.param("y,p_0,p_1\nTrue,0.2,0.8\nFalse,0.7,0.3\n", [False, True], id="booleans"),
    ],
)
def test_the_usual_outputs_of_other_tools_need_no_flag(tmp_path, text, classes):
    sample = read(text, tmp_path)
    assert (sample.classes, sample.labels.tolist()) == (tuple(classes), [1, 0])
    np.testing.assert_allclose(sample.probs, [[0.2, 0.8], [0.7, 0.3]])


@pytest.mark.parametrize("probs", [None, "prediction_score"])
def test_pycarets_default_output_gets_its_real_cause(tmp_path, probs):
    with pytest.raises(InputError, match=r"whichever class won.*raw_score=True"):
        read("y,prediction_label,prediction_score\nb,b,0.8\na,a,0.7\n", tmp_path, probs=probs)


def test_the_winners_score_is_warned_of_in_the_summary(geostat):
    SCORED.assign(score=np.maximum(RISK, 1 - RISK)).to_csv("p.csv", index=False)
    assert "whichever class won" in " ".join(geostat("fit p.csv --label y --probs score").out.split())


def test_the_entries_of_a_list_follow_the_order_of_the_classes_given(tmp_path):
    sample = read('y,p\n1,"[0.8, 0.2]"\n0,[0.3 0.7]\n', tmp_path, probs="p", classes=["1", "0"])
    assert sample.probability_of(sample.labels).tolist() == [0.8, 0.7]
    with pytest.raises(InputError, match=r"line 3.*not 2 numbers"):
        read('y,p\n1,"[0.8, 0.2]"\n0,"[0.3, 0.7, 0.001]"\n', tmp_path)


@pytest.mark.parametrize(("scale", "factors"), [("percent", 100), ("unnormalized", RNG.uniform(0.1, 3, 600))])
@pytest.mark.parametrize("fit", ["full", "regularized"])
def test_scores_that_do_not_sum_to_one_are_normalised_on_request_and_the_map_remembers(
    geostat, scale, factors, fit
):
    probs = pd.DataFrame({"p0": 1 - RISK, "p1": RISK})
    probs.assign(y=EVENT).to_csv("clean.csv", index=False)
    probs.mul(factors, axis=0).assign(y=EVENT).to_csv("p.csv", index=False)
    assert f"--scale {scale}" in geostat("fit p.csv --label y", 2).err
    geostat(f"fit clean.csv --label y --fit {fit} -o clean.json")
    geostat(f"fit p.csv --label y --fit {fit} --scale {scale} -o map.json")
    geostat("apply map.json p.csv -o out.csv")
    expected = gs.load("clean.json").predict(probs)[1]
    np.testing.assert_allclose(pd.read_csv("out.csv")["calibrated_1"], expected, atol=1e-7)
    losses = [
        json.loads(geostat(f"compare {given} --label y --methods temperature --json").out)["scores"]
        for given in ("clean.csv", f"p.csv --scale {scale}")
    ]
    assert losses[1]["temperature"]["log_loss"] == pytest.approx(losses[0]["temperature"]["log_loss"])


def test_a_percent_sign_is_not_divided_by_100_twice(tmp_path):
    assert read("y,p_1\n1,80%\n0,30\n", tmp_path, scale="percent").probs[:, 1].tolist() == [0.8, 0.3]


def test_a_log_keeps_every_row_and_its_other_columns(tmp_path):
    (tmp_path / "p.csv").write_text("when;p_b;p_a;y\n2026-01-02;0,8;0,2;B\n2026-01-03;0,3;0,7;\n")
    saved = GeometricCalibrator(A=[[1.0]], b=[0.0], classes=["a", "b"], columns=["p_a", "p_b"])
    table, known = open_table(tmp_path / "p.csv"), Schema(saved.classes, saved.columns)
    log = read_log(table, Roles("y", time="When"), known)
    assert log.labels.tolist() == ["b", None]
    assert log.times.astype("M8[D]").astype(str).tolist() == ["2026-01-02", "2026-01-03"]
    np.testing.assert_allclose(saved.predict(log.probs), [[0.2, 0.8], [0.7, 0.3]])
    with pytest.raises(InputError, match="line 3, column 'y' is empty"):
        read_log(table, Roles("y"), known, needs_labels=True)


@pytest.mark.parametrize("probs", ["", "--probs p_1", "--probs p_0,p_1"])
def test_void_labels_are_left_out_and_counted(geostat, probs):
    frame = pd.DataFrame({"y": EVENT.astype(str), "p_0": 1 - RISK, "p_1": RISK})
    frame[400:].to_csv("clean.csv", index=False)
    frame.loc[:399, "y"] = ["unknown", "Unknown ", "unknown", "pending"] * 100
    frame.loc[3, "p_1"] = np.nan
    frame.drop(index=3).to_csv("p.csv", index=False)
    assert "--void" in geostat(f"fit p.csv --label y {probs}", 2).err
    frame.to_csv("p.csv", index=False)
    said = geostat(f"fit p.csv --label y {probs} --void unknown --void pending -o void.json").err
    geostat(f"fit clean.csv --label y {probs} -o clean.json")
    assert ("void: 400." in said, gs.load("void.json")) == (True, gs.load("clean.json"))


def test_an_error_after_a_void_row_names_its_own_line(tmp_path):
    with pytest.raises(InputError, match="line 4 sums"):
        read("y,a,b\n?,0.5,0.5\na,0.5,0.5\nb,0.5,0.1\n", tmp_path, probs="a,b", void="?")


def test_the_output_of_apply_reads_as_the_raw_file(geostat):
    classes = ["neutral", "+ve", "-ve"]
    gs.datasets.simulate(300, classes=classes, A=[[0.5, 0], [0, 0.5]]).frame.to_csv("raw.csv", index=False)
    geostat("fit raw.csv --label label -o raw.json")
    geostat("apply raw.json raw.csv -o out.csv")
    geostat("fit out.csv --label label -o again.json")
    assert gs.load("again.json") == gs.load("raw.json")
    logs = [
        read_log(open_table(name), Roles("label"), Schema(tuple(classes))) for name in ("raw.csv", "out.csv")
    ]
    assert logs[0].labels.tolist() == logs[1].labels.tolist()
    np.testing.assert_array_equal(logs[0].probs, logs[1].probs)
    pd.read_csv("out.csv").filter(like="calibrated").to_csv("only.csv", index=False)
    assert "already calibrated" in geostat("apply raw.json only.csv --prefix new_", 2).err


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("classes", [[0, 1], [False, True], ["0", "1"]], ids=repr)
def test_a_saved_map_has_the_classes_that_pandas_reads(geostat, ending, classes):
    frame = pd.DataFrame(
        {"y": np.array(classes)[EVENT], f"p_{classes[0]}": 1 - RISK, f"p_{classes[1]}": RISK}
    )
    if ending == "jsonl":
        frame.to_json("p.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{ending.replace('xlsx', 'excel')}")(f"p.{ending}", index=False)
    geostat(f"fit p.{ending} --label y -o map.json")
    # In these two, pandas too takes digits for numbers.
    expected = [0, 1] if ending in ("csv", "xlsx") and classes[0] == "0" else classes
    assert list(map(repr, gs.load("map.json").classes)) == list(map(repr, expected))


def test_cases_with_several_labels_get_a_remedy_that_works(tmp_path):
    text = "a,b,p_a,p_b\n1,1,0.9,0.8\n0,1,0.2,0.7\n"
    with pytest.raises(InputError, match=r"line 2.*each as its own two-class problem"):
        read(text, tmp_path, label="a,b", probs="p_a,p_b")
    assert read(text, tmp_path, label="a", probs="p_a").probs[:, 1].tolist() == [0.9, 0.2]
