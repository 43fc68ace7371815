"""Studies whose figures are all true, and which must still not read as a pass."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy import stats
from scipy.special import expit

import geostat as gs
from geostat.exceptions import InputError
from geostat.plots.canvas import short_names
from geostat.tables import printable
from tests.inputs.test_zeros import votes


def risks(n=10_000, centre=-4.6, sd=1.3, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(centre, sd, n)
    label = np.where(rng.random(n) < expit(x + shift), "ill", "well")
    return pd.DataFrame({"label": label, "well": expit(-x), "ill": expit(x), "site": np.arange(n) % 16})


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("limit", ["max_calibration_error", "max_ece"])
def test_a_shift_that_the_top_label_cancels_fails(study, limit):
    frame = pd.DataFrame(
        {"label": np.repeat([1, 0, 1, 0], [700, 1300, 1900, 100]), "p": np.repeat([0.2, 0.8], 2000)}
    )
    report = study(frame, f"[limits]\n{limit} = 0.05", probs="p", raw=True)
    assert report.verdict == "fail"
    assert report.verdicts.estimate[0] == pytest.approx(0.15, abs=0.001)
    assert "risks run too low" in words(report)


def test_the_first_page_shows_the_worst_classs_gain(study):
    report = study(gs.datasets.simulate_aav(n_train=12_000)[0].frame)
    assert "ssDNA, the worst class, run too low" in words(report)
    before, after = (float(row[-1].split()[0]) for row in report.summary().tables[-1].rows)
    assert before > 3 * after


def test_a_rule_that_misses_every_event_does_not_pass(study):
    report = study(risks(), "[limits]\nmax_automated_error = 0.05")
    events = int(report.figures["cases"]["parts"]["test"]["class_counts"][1])
    assert (report.verdicts.verdict[0], report.verdict) == ("pass", "inconclusive")
    assert "ignores the classifier" in words(report)
    assert int(re.search(rf"missed (\d+) of {events} events", words(report))[1]) >= events - 2


@pytest.mark.parametrize(
    "spoil", [lambda p: p.sample(frac=1, random_state=0).to_numpy(), lambda p: p.to_numpy()[:, ::-1]]
)
def test_shuffled_or_reversed_risks_do_not_pass(study, spoil):
    frame = risks(centre=-1)
    frame[["well", "ill"]] = spoil(frame[["well", "ill"]])
    report = study(frame, "[limits]\nmax_log_loss_increase = 0")
    assert (report.verdicts.verdict[0], report.verdict) == ("pass", "inconclusive")
    assert "not shown to beat chance" in words(report)


@pytest.mark.parametrize(
    ("limits", "is_blind"),
    [
        ("min_sensitivity = 0.9", True),
        ("min_sensitivity = 0.7\nmin_specificity = 0.25", True),
        ("min_sensitivity = 0.7\nmin_specificity = 0.35", False),
        ("min_ppv = 0.2", True),
        ("min_ppv = 0.4", False),
        ("min_accuracy = 0.6", True),
        ("min_accuracy = 0.6\nmin_class_recall = { ill = 0.4 }", False),
        ("max_automated_error = 0.2", False),
        ("max_deferral_rate = 0.6\nmin_error_capture = 0.5", True),
        ("max_deferral_rate = 0.4\nmin_error_capture = 0.5", False),
    ],
)
def test_the_control_knows_what_a_coin_can_do(study, limits, is_blind):
    """About 31% of the cases are events."""
    report = study(risks(1000, centre=-1), f"threshold = 0.3\n[limits]\n{limits}", raw=True)
    assert bool(report.failed_controls) == is_blind


@pytest.mark.slow
def test_a_map_that_its_floor_harms_fails_and_the_words_agree(study):
    labels, probs = votes(6000, 0)
    frame, plan = pd.DataFrame(probs).assign(label=labels), "[limits]\nmax_log_loss_increase = 0"
    report = study(frame, plan, fit="full")
    before, after = (
        report.figures[stage]["metrics"]["log_loss"]["estimate"] for stage in ("before", "after")
    )
    assert report.verdict == "fail"
    assert report.verdicts.estimate[0] == pytest.approx(after - before)
    assert f"from {before:.3f} to {after:.3f}, a clear loss" in words(report)
    assert study(frame, plan).results.cov_type is None


@pytest.mark.slow
def test_a_site_that_is_its_own_group_is_judged_on_its_cases(study):
    frame = risks(48_000, centre=-2)
    line = study(frame, groups="site", subgroups="site", raw=True).figures["subgroups"][0]
    own = frame[frame.site == 0]
    exact = stats.binomtest(int(((own.ill > 0.5) == (own.label == "ill")).sum()), 3000).proportion_ci()
    assert (line["metrics"]["accuracy"]["low"], line["metrics"]["accuracy"]["high"]) == pytest.approx(exact)
    assert not line["thin"]


@pytest.mark.slow
def test_a_small_study_names_its_cause_and_a_design(study):
    assert re.search(r"only \d+ events.*shares=1,0,0", " ".join(study(risks(600, centre=-3.8)).warnings))
    assert re.search(
        r"only 5 groups.*all 16", " ".join(study(risks(8000, centre=-1), groups="site").warnings)
    )
    assert re.search(r"only \d+ events.*shares=0.35,0.65,0", " ".join(study(risks(800, centre=-1)).warnings))


@pytest.mark.parametrize("columns", [["well", "ill"], ["ill", "well"]])
def test_the_intercept_is_the_events(study, columns):
    report = study(risks(4000, centre=-2, shift=1.0)[["label", *columns]], fit="intercept", event="ill")
    assert report.figures["calibrator"]["coefficients"]["b[ill]"]["estimate"] == pytest.approx(1, abs=0.25)
    assert "risks run too low" in words(report)


@pytest.mark.slow
def test_a_bad_class_among_many_is_on_the_first_page_and_in_the_tables(study):
    names = [f"comp.system.{name}.hardware.misc" for name in "abcdefghij"]
    frame = gs.datasets.simulate(9000, classes=names, spread=14.0).frame
    spoilt = (frame.label == names[7]) & (np.arange(9000) % 6 == 0)
    report = study(frame.assign(label=frame.label.where(~spoilt, names[2])), alpha=0.08)
    assert f"decisions for '{names[7]}'" in report.warnings[0]
    blocks = [
        block
        for section in json.loads(report.to_json())["document"]["sections"]
        for block in section["blocks"]
    ]
    tables = {block["title"]: block["rows"] for block in blocks if block["kind"] == "grid"}
    assert re.search(r"of (\S+), the worst class", words(report))[1] in [
        row[0] for row in tables["Calibration"]
    ]
    assert tables["The commonest confusions"][0][:2] == [names[2], names[7]]
    assert len(set(short_names(names, 14))) == 10


def test_names_keep_their_own_spaces_and_joiners():
    assert printable("a\xa0b\u200cc") == "a\xa0b\u200cc"
    assert printable("a\n\u202e") == "a\\n\\u202e"


@pytest.mark.parametrize("fault", [PermissionError(13, "Permission denied"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_set(study, fault, tmp_path, monkeypatch):
    folder, replace = tmp_path / "out", Path.replace
    folder.mkdir()
    for name in gs.report.validation.OUTPUTS:
        (folder / name).write_text("old")
    report = study(risks(600, centre=-1))
    for method in ("to_html", "to_json"):
        monkeypatch.setattr(report, method, lambda: "new")
    monkeypatch.setattr(report, "to_pdf", lambda: b"new")

    def failing(self, target):
        if ".new." in self.name and target.name == "report.pdf":
            raise fault
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(InputError if isinstance(fault, OSError) else KeyboardInterrupt) as raised:
        report.save(folder)
    assert "report.pdf" in str(raised.value) or isinstance(fault, KeyboardInterrupt)
    assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys(
        gs.report.validation.OUTPUTS, "old"
    )


def test_two_parts_certify_on_the_rows_that_are_tested_and_pass_only_by_the_certificate(study):
    frame = risks(1500, centre=0, sd=4)
    report = study(
        frame, "[limits]\nmax_automated_error = 0.05\nmin_error_capture = 0.1", shares=(0.35, 0.65, 0)
    )
    rows = frame.iloc[report.figures["rows"]["certify"]]
    zone = gs.deferral.fit_neutral_zone(
        rows.label, rows[["well", "ill"]], calibrator=report.results.calibrator
    )
    assert (len(rows), report.zone.threshold) == (975, zone.threshold)
    assert report.verdicts[["verdict", "basis"]].to_numpy().tolist() == [
        ["pass", "certificate"],
        ["inconclusive", "in-sample"],
    ]
    assert "in-sample" in words(report)
    assert study(frame, shares=(0.5, 0, 0.5)).rule is None


@pytest.mark.slow
def test_a_map_on_all_rows_is_corrected_by_about_akaikes_optimism(study):
    frame = risks(800, centre=-1, shift=1.0)
    report = study(frame, "[limits]\nmax_observed_expected = 1.5", shares=(1, 0, 0), fit="scalar")
    apparent = gs.metrics.log_loss(frame.label, report.results.predict(frame[["well", "ill"]]))
    assert report.figures["after"]["metrics"]["log_loss"]["estimate"] - apparent == pytest.approx(
        2 / 800, abs=0.0025
    )
    assert (report.verdict, report.verdicts.basis[0]) == ("inconclusive", "in-sample")


@pytest.mark.slow
def test_a_risk_report_has_the_librarys_figures_and_fits_its_first_page(study, tmp_path):
    frame = risks(12_000, centre=-3)
    frame["old"] = frame.ill.sample(frac=1, random_state=0).to_numpy()
    frame.loc[frame.site == 3, ["ill", "well"]] = np.outer(
        frame.ill[frame.site == 3], [0.25, -0.25]
    ) + np.array([0, 1])
    plan = """
        model = { name = "MORT", version = "2.1" }
        cases = "admissions"
        threshold = 0.1
        second_model = "old"
        subgroups = ["site"]
        triage = { min_sensitivity = 0.9, min_ppv = 0.2 }
        limits = { min_auroc = 0.7, min_sensitivity = 0.8, max_deferral_rate = 0.7 }
        subgroup_limits = { max_observed_expected = 1.5 }
    """
    report = study(frame, plan)
    rows = frame.iloc[report.figures["rows"]["test"]]
    calibrated = report.results.predict(rows[["well", "ill"]])
    expected = gs.metrics.risk_measures(rows.label, calibrated)
    assert [line["high"] for line in report.figures["after"]["risk"].values()] == pytest.approx(
        expected.high.tolist()
    )
    assert report.verdicts.query("verdict == 'fail'").subgroup.tolist() == ["site = 3"]
    assert report.verdicts.query("criterion == 'min_auroc'").for_class.tolist() == ["ill"]
    assert report.figures["second_model"]["differences"]["this model"]["auroc"]["low"] > 0.2
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(report.to_pdf())).pages]
    assert "does not say that anything complies" in pages[0]
    assert "Contents" in pages[1]
    assert all("MORT, version 2.1" in page for page in pages)
    assert "refuted" not in " ".join(pages)
    review = study(risks(4000, centre=-3, seed=1), calibrator=report.rule)
    assert re.search(r"certified earlier.*not ruled out is at least 90% \(here \d", words(review))


@pytest.mark.slow
def test_costs_in_the_plan_are_the_rule_that_is_saved(study, tmp_path):
    frame = gs.datasets.simulate(1500, classes=["a", "b", "c"]).frame
    report = study(
        frame, "costs = [[0, 1, 1], [5, 0, 1], [1, 1, 0]]\ndeferral_cost = 0.3\nledger = true", raw=True
    )
    report.save(tmp_path / "out")
    assert gs.load(tmp_path / "out" / "calibrator.json") == report.rule
    assert "no eigenvalue" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        ("[limits]\nmin_sensitivity = 0.9", {}, "about one event.*event="),
        ("[limits]\nmin_auroc = { d = 0.7 }", {}, "min_auroc's class='d' is not one of"),
        ("[limits]\nmin_accuracy = { a = 0.7 }", {}, "must be a number"),
        ("[subgroup_limits]\nmin_auroc = 0.7", {}, "no subgroups"),
        ("costs = [[0, 1], [1, 0]]", {}, r"shape \(2, 2\)"),
        ("event = 'a'\n[triage]\nmin_npv = 0.9", {"shares": (0.5, 0, 0.5)}, "no share to certify"),
    ],
)
def test_a_plan_that_cannot_be_honoured_is_refused(study, plan, options, message):
    with pytest.raises(InputError, match=message):
        study(gs.datasets.simulate(600, classes=["a", "b", "c"]).frame, plan, **options)
