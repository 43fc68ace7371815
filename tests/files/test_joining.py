"""Labels in a second file."""

import json
from pathlib import Path

import pandas as pd
import pytest

import geostat as gs

FRAME = gs.datasets.simulate(900, classes=["a", "b", "c"]).frame.assign(
    id=range(900), site=["x", "y", "z"] * 300
)
FIT = "fit p.csv --label label --labels truth.csv --id id"


@pytest.fixture
def files(geostat):
    def write(predictions=FRAME, labels=FRAME):
        predictions.drop(columns=["label", "site"]).to_csv("p.csv", index=False)
        shuffled = labels[["id", "label", "site"]][::-1]
        shuffled.assign(id=[f"{number:05}" for number in shuffled["id"]]).to_csv(
            "truth.csv", index=False, sep=";"
        )

    return write


def test_the_joined_files_give_the_fit_of_one_file_and_every_id_is_accounted_for(geostat, files):
    files(FRAME[:850], pd.concat([FRAME[20:], FRAME[30:33]]))
    assert (
        "line 2, column 'id' holds '0', which has no label in truth.csv (20 such rows)" in geostat(FIT, 2).err
    )
    printed = geostat(f"{FIT} --missing drop -o joined.json")
    assert "with a label: 830; with none: 20. Labels with no prediction: 50; listed again: 3." in printed.err
    FRAME[20:850].to_csv("one.csv", index=False)
    geostat("fit one.csv --label label -o one.json")
    assert gs.load("joined.json") == gs.load("one.json")


@pytest.mark.parametrize(
    ("predictions", "labels", "message"),
    [
        (FRAME, pd.concat([FRAME[:1].assign(label="d"), FRAME]), "truth.csv, line 902, column 'id' repeats"),
        (pd.concat([FRAME, FRAME[:2]]), FRAME, "p.csv, line 902, column 'id' repeats an id (2 such rows)"),
        (FRAME, FRAME.assign(id=range(1000, 1900)), "No id of p.csv"),
        (FRAME.assign(id=[None, *range(1, 900)]), FRAME, "line 2, column 'id' has no id"),
        (
            FRAME,
            FRAME.assign(label=[None, *FRAME["label"][1:]]),
            "truth.csv, line 901, column 'label' is empty",
        ),
    ],
)
def test_a_join_that_could_mislead_is_refused(geostat, files, predictions, labels, message):
    files(predictions, labels)
    assert message in geostat(FIT, 2).err


def test_predictions_of_one_patient_may_share_a_label_if_they_are_a_group(geostat, files):
    files(pd.concat([FRAME, FRAME]))
    assert "900 groups" in geostat(f"{FIT} --groups id").out


@pytest.mark.slow
def test_a_report_takes_subgroups_from_the_second_file_and_records_both(geostat, files):
    files()
    report = gs.validate("p.csv", label="label", labels="truth.csv", ids="id", raw=True, subgroups="site")
    whole = gs.validate(FRAME, label="label", raw=True, subgroups="site")
    assert report.figures["subgroups"] == whole.figures["subgroups"]
    assert [each["name"] for each in report.figures["provenance"]["inputs"]] == ["p.csv", "truth.csv"]
    assert "Labels came from truth.csv" in json.dumps(json.loads(report.to_json())["document"])


def test_the_second_file_needs_an_id_and_is_never_overwritten(geostat, files):
    files()
    before = Path("truth.csv").read_bytes()
    assert "with --id" in geostat("fit p.csv --label label --labels truth.csv", 2).err
    assert "one of the inputs" in geostat(f"{FIT} -o truth.csv", 2).err
    assert Path("truth.csv").read_bytes() == before


@pytest.mark.parametrize("columns", [["id", "y"], ["id"]])
def test_a_file_that_lists_only_the_events_gives_the_whole_files_fit(geostat, columns):
    whole = FRAME[["id"]].assign(y=1 * (FRAME["label"] == "a"), p_1=FRAME["a"])
    whole.to_csv("one.csv", index=False)
    whole.drop(columns="y").to_csv("p.csv", index=False)
    whole.loc[whole["y"] == 1, columns].to_csv("events.csv", index=False)
    line = "fit p.csv --label y --labels events.csv --id id"
    if "y" in columns:
        for flag in ("", "--missing drop"):
            assert "give such cases' label in --absent" in geostat(f"{line} {flag}", 2).err
    said = geostat(f"{line} --absent 0 -o joined.json").err
    assert f"with none, and so labelled '0': {(whole['y'] == 0).sum()}." in said
    geostat("fit one.csv --label y -o one.json")
    assert gs.load("joined.json") == gs.load("one.json")
    assert "Give --labels too" in geostat("fit one.csv --label y --absent 0", 2).err
