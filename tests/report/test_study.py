import hashlib
import inspect
import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geostat as gs
from geostat.exceptions import InputError
from geostat.metrics import Interval
from geostat.metrics.measures import LIMITS
from geostat.report.plan import read_plan
from geostat.report.settings import OPTIONS, PLAN_OPTIONS
from geostat.report.verdicts import judge_interval

CLASSES = ["a", "b", "c"]
FRAME = gs.datasets.simulate(
    4500, classes=CLASSES, A=[[0.6, 0.0], [0.0, 0.6]], spread=5.0, group_size=3
).frame
FRAME = FRAME.assign(id=range(4500), part=np.repeat(["fit", "Certify", "test "], 1500))
FRAME["site"] = np.where(FRAME.index % 100 == 0, "annex", "main")


def validate(frame=FRAME, **options):
    return gs.validate(frame, label="label", progress=False, **options)


def plan(folder, text):
    (folder / "plan.toml").write_text(text, encoding="utf-8-sig")
    return folder / "plan.toml"


def test_each_part_does_its_own_job_and_no_other():
    report = validate(split="part", groups="group", alpha=0.15, subgroups="site")
    fit, certify, test = (FRAME[start : start + 1500] for start in (0, 1500, 3000))
    results = gs.GeometricCalibrationModel(fit.label, fit[CLASSES], groups=fit.group).fit()
    zone = gs.deferral.fit_neutral_zone(
        certify.label, certify[CLASSES], alpha=0.15, groups=certify.group, calibrator=results
    )
    expected = results.evaluate(test.label, test[CLASSES], groups=test.group).after["log_loss"]
    assert report.figures["calibrator"]["coefficients"]["b[a]"]["se"] == pytest.approx(results.bse["b[a]"])
    assert zone.certified
    assert report.zone.threshold == zone.threshold
    assert report.figures["after"]["metrics"]["log_loss"] == pytest.approx(vars(expected))
    assert [(s["level"], s["cases"], s["thin"]) for s in report.figures["subgroups"]] == [
        ("annex", 15, True),
        ("main", 1485, False),
    ]
    assert report.verdict is None
    assert report.verdicts.empty


def test_separate_tables_equal_a_split_column_whatever_their_column_order():
    tables = {
        name: FRAME[start : start + 1500] for name, start in [("test", 3000), ("fit", 0), ("certify", 1500)]
    }
    tables["test"] = tables["test"][FRAME.columns[::-1]]
    assert validate(tables).figures["after"] == validate(split="part").figures["after"]


@pytest.mark.slow
def test_a_seeded_split_keeps_groups_whole_and_accounts_for_every_row():
    frame = FRAME.assign(a=FRAME["a"].where(FRAME.index >= 7))
    figures = validate(frame, groups="group", missing="drop").figures
    groups = [set(FRAME["group"][rows]) for rows in figures["rows"].values()]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert sorted(row for rows in figures["rows"].values() for row in rows) == list(range(7, 4500))
    assert figures["cases"]["dropped"] == 7
    assert figures == validate(frame, groups="group", missing="drop").figures
    assert figures["rows"] != validate(frame, groups="group", missing="drop", rng=1).figures["rows"]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            FRAME.assign(group=FRAME.group % 1499),
            {"groups": "group", "split": "part"},
            r"group '0' leaks.*fit \(the table, row 0\) and test",
        ),
        (FRAME.assign(id=FRAME.id % 4499), {"ids": "id", "split": "part"}, "id '0' leaks"),
        (FRAME, {"ids": "group"}, "leaks between parts"),
        (FRAME, {"ids": "group", "split": "part"}, "not independent"),
        (FRAME.assign(n=2), {"ids": "id", "freq_weights": "n", "split": "part"}, "stands for several"),
        (
            pd.concat([FRAME[:3000], FRAME[:1500].assign(part="test")[::-1]]),
            {"split": "part"},
            "The fit part and the test part have about 100%",
        ),
        (FRAME.replace({"fit": "train"}), {"split": "part"}, "holds 'train'"),
        (FRAME[:3000], {"split": "part"}, "No row has 'test'"),
        (FRAME, {"subgroups": ["id"]}, "the limit is 50"),
        (FRAME, {"shares": (0.5, 0.5)}, "three fractions"),
        (FRAME, {"groups": FRAME.group}, "must name a column"),
        (FRAME.to_numpy(), {}, "Expected a data frame"),
    ],
)
def test_a_study_that_would_mislead_is_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        validate(frame, **options)


def test_rows_copied_between_parts_are_pointed_out():
    frame = pd.concat([FRAME[:4200], FRAME[:300].assign(part="test")])
    assert any("about 20% of their rows" in warning for warning in validate(frame, split="part").warnings)


def test_fitted_results_are_not_assessed_on_their_own_rows():
    results = gs.GeometricCalibrationModel(FRAME.label[:1500], FRAME[CLASSES][:1500]).fit()
    with pytest.raises(InputError, match="calibrator's own sample have about 100%"):
        validate(calibrator=results)


def test_one_raw_zero_does_not_pass_a_map_that_ruins_the_other_cases(tmp_path):
    frame = FRAME.copy()
    frame.loc[0, ["label", *CLASSES]] = ["a", 0.0, 0.5, 0.5]
    ruin = gs.calibrators.TemperatureCalibrator(classes=CLASSES, inverse_temperature=10, floor=1e-6)
    report = validate(frame, calibrator=ruin, plan=plan(tmp_path, "[limits]\nmax_log_loss_increase = 0"))
    assert report.figures["change"]["log_loss"]["estimate"] == "-inf"
    assert report.verdict == "fail"
    assert any("log loss and the Brier score on the test part" in warning for warning in report.warnings)


@pytest.mark.slow
def test_power_counts_the_weakest_class_and_the_worth_of_unequal_groups(tmp_path):
    path = plan(tmp_path, "[sample_size]\nerror_rate = 0.02\nautomated_share = 0.6")
    by_class = validate(split="part", plan=path, alpha={"a": 0.2, "b": 0.04, "c": 0.2})
    size, n = by_class.figures["sample_size"], int(by_class.zone.rules[1].cases)
    assert (size["predicted_class"], size["certify_units"]) == ("b", n)
    rates = {"error_rate": 0.02, "automated_share": 0.6, "search": True}
    assert size["power"] == gs.planning.certification_power(n, 0.04, delta=0.05 / 3, **rates)
    # One group of 100 rows and 1,400 of one row: 1500^2 / (100^2 + 1400) = 197.4.
    uneven = FRAME.assign(group=FRAME.id.where(~FRAME.id.between(1500, 1599), -1))
    assert validate(uneven, split="part", groups="group").figures["sample_size"]["certify_units"] == 197


def test_a_saved_zone_is_assessed_without_refitting_and_drift_is_flagged(tmp_path):
    first = validate(split="part", alpha=0.1)
    gs.save(first.zone, tmp_path / "calibrator.json")
    again = validate(split="part", calibrator=tmp_path / "calibrator.json")
    assert again.results is None
    assert again.figures["deferral"] == first.figures["deferral"]
    assert again.figures["cases"]["unused"] == 3000
    digest = hashlib.sha256((tmp_path / "calibrator.json").read_bytes()).hexdigest()
    assert again.figures["provenance"]["calibrator_sha256"] == digest
    with pytest.raises(InputError, match="one of the inputs"):
        again.save(tmp_path)
    drifted = validate(FRAME.assign(label=FRAME.label.to_numpy()[::-1]), calibrator=first.zone)
    assert any("clearly above 10%" in warning for warning in drifted.warnings)


def test_a_raw_assessment_leaves_no_stale_calibrator_beside_it(tmp_path):
    (tmp_path / "calibrator.json").write_text("{}")
    with pytest.raises(InputError, match="does not describe"):
        validate(raw=True).save(tmp_path)


def test_few_rows_for_many_classes_get_the_regularized_fit():
    report = validate(gs.datasets.simulate(900, classes=10, spread=4.0).frame)
    assert report.results.cov_type is None
    assert report.figures["calibrator"]["coefficients"] is None


@pytest.mark.parametrize(
    ("interval", "as_maximum", "as_minimum"),
    [
        (Interval(0.03, 0.02, 0.04), "pass", "fail"),
        (Interval(0.03, 0.02, 0.06), "inconclusive", "inconclusive"),
        (Interval(0.07, 0.06, 0.08), "fail", "pass"),
        (Interval(0.0, np.nan, np.nan), "inconclusive", "inconclusive"),
    ],
)
def test_only_a_whole_interval_decides(interval, as_maximum, as_minimum):
    assert (judge_interval(interval, 0.05, True), judge_interval(interval, 0.05, False)) == (
        as_maximum,
        as_minimum,
    )


def test_verdicts_use_the_plans_confidence_and_what_was_not_measured_never_passes(tmp_path):
    text = "confidence = 0.9\n[limits]\nmin_accuracy = 0.5\nmax_automated_error = 1"
    report = validate(raw=True, plan=plan(tmp_path, text))
    exact = stats.binomtest(int((FRAME[CLASSES].idxmax(axis=1) == FRAME.label).sum()), 4500).proportion_ci(
        0.9
    )
    assert report.verdicts["low"][0] == pytest.approx(exact.low)
    assert report.verdicts["verdict"].tolist() == ["pass", "inconclusive"]
    assert report.verdict == "inconclusive"


@pytest.mark.slow
def test_the_template_with_every_line_uncommented_is_a_plan_that_judges_every_limit(tmp_path):
    text = re.sub(r"^# (\w+ = )", r"\1", gs.report.plan_template(), flags=re.MULTILINE)
    others = (
        "sampling_weights prevalence costs deferral_cost covariates factors follow_up horizon automate by"
    )
    for name in [*others.split(), "censored_as", "censoring_by", "shared_threshold"]:
        text = re.sub(rf"^{name} = .*", "", text, flags=re.MULTILINE)
    text = text.split("[triage]")[0].replace('"ill"', '"a"').replace('"sex", "age"', '"site"')
    text = text.replace('"old_risk"', '["old_a", "old_b", "old_c"]')
    frame = FRAME.assign(**{f"old_{name}": FRAME[name] for name in CLASSES})
    assert set(tomllib.loads(text)["limits"]) == set(LIMITS)
    figures = validate(frame, probs=CLASSES, plan=plan(tmp_path, text)).figures
    assert {verdict["criterion"] for verdict in figures["verdicts"]} == set(LIMITS)
    expected = gs.planning.certification_power(1575, error_rate=0.02, automated_share=0.6, search=True)
    assert figures["sample_size"]["power"] == expected
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[limits]\nmax_automated_eror = 0.05", "Did you mean max_automated_error"),
        ("[limits]\nalpha = 0.05", "Move it above"),
        ("[limits]\nmin_accuracy = 80", "For 5%, write 0.05"),
        ("alpha = 0,05", "not valid TOML.*line 1"),
        ('subgroups = "site"', "must be a list"),
    ],
)
def test_a_slip_in_the_plan_is_not_ignored(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_plan(plan(tmp_path, text))


def test_an_argument_cannot_overrule_the_plan(tmp_path):
    with pytest.raises(InputError, match="The plan fixes alpha"):
        validate(plan=plan(tmp_path, "alpha = 0.01"), alpha=0.2)
    with pytest.raises(InputError, match="The plan fixes seed"):
        validate(plan=plan(tmp_path, "seed = 3"), rng=0)
    with pytest.raises(InputError, match="The plan fixes intervals"):
        validate(plan=plan(tmp_path, "intervals = 'standard'"), intervals="adjusted")


def test_every_option_is_declared_alike_in_python_and_on_the_command_line():
    from geostat.cli import validating

    arguments = set(inspect.signature(gs.validate).parameters)
    assert arguments - {"data", "plan", "calibrator", "labels", "rng", "progress"} <= set(OPTIONS)
    assert arguments - set(inspect.signature(validating.validate).parameters) == {"data", "progress"}
    assert all(name in arguments or name in PLAN_OPTIONS for name in OPTIONS)


def test_the_ledger_is_proved_afresh_only_on_request(monkeypatch):
    monkeypatch.setattr("geostat.proofs.verify_all", None)
    report = validate(FRAME[:300], raw=True)
    assert all(line["passed"] is not False for line in report.figures["ledger"].values())
    with pytest.raises(TypeError, match="not callable"):
        validate(FRAME[:300], raw=True, ledger=True)
