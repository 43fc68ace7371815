"""What a plan or an argument asks of the map, the rule, the outcome and the intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import geostat as gs
from geostat.cli import main
from geostat.exceptions import InputError
from tests.report.test_verdicts import risks, words


def tables_of(report):
    sections = json.loads(report.to_json())["document"]["sections"]
    return [block for section in sections for block in section["blocks"] if block["kind"] == "grid"]


def answers(n=4000):
    rng = np.random.default_rng(0)
    confidence = rng.random(n)
    return pd.DataFrame({"label": rng.random(n) < confidence, "confidence": confidence})


def by_sex(n=9000):
    """The women's log-odds are 1.5 too low."""
    frame = risks(n, centre=-1, sd=1.5).assign(sex=np.where(np.arange(n) % 2, "f", "m"))
    x = logit(frame.ill) - 1.5 * (frame.sex == "f")
    return frame.assign(ill=expit(x), well=expit(-x))


def cohort(n=4000):
    """The risks are the true ones at time 1, before which about a third of the cases are censored."""
    rng = np.random.default_rng(0)
    hazard = np.exp(rng.normal(-0.7, 1, n))
    event, leaves = rng.exponential(1 / hazard), rng.exponential(1.6, n)
    return pd.DataFrame(
        {
            "label": (event < leaves).astype(int),
            "time": np.minimum(event, leaves),
            "risk": 1 - np.exp(-hazard),
        }
    )


@pytest.mark.parametrize(
    ("plan", "options"),
    [("automate = [true]", {}), ("", {"automate": True}), ("automate = [true]", {"automate": ["true"]})],
)
def test_automate_keeps_only_the_answers_that_are_surely_right(study, plan, options):
    report = study(answers(), plan, probs="confidence", alpha=0.1, **options)
    assert report.rule.decide([0.001, 0.5, 0.999]).tolist() == [None, None, True]
    assert "if the labels are true" in words(report)


@pytest.mark.slow
def test_standard_intervals_are_wilsons_and_are_named(study):
    frame = risks(300, centre=0)
    report = study(frame, "intervals = 'standard'\n[limits]\nmin_accuracy = 0.6", raw=True)
    right = int(((frame.ill > 0.5) == (frame.label == "ill")).sum())
    wilson = stats.binomtest(right, 300).proportion_ci(method="wilson")
    assert report.verdicts.loc[0, ["low", "high", "method"]].tolist() == [
        *map(pytest.approx, wilson),
        "Wilson",
    ]
    assert "intervals are the standard ones" in words(report)
    assert any("Standard intervals can cover less often" in warning for warning in report.warnings)


@pytest.mark.slow
def test_covariates_mend_a_subgroup_and_the_saved_rule_reads_them_again(study):
    plan = "subgroups = ['sex']\n[limits]\nmin_observed_expected = 0.85\nmax_observed_expected = 1.18"
    assert set(study(by_sex(), plan).findings.check) == {"subgroup"}
    report = study(by_sex(), f"covariates = ['sex']\n{plan}")
    assert report.verdict == "pass"
    risk = report.results.predict(
        pd.DataFrame({"well": [0.5] * 2, "ill": 0.5}), covariates=pd.DataFrame({"sex": ["f", "m"]})
    )
    assert logit(risk.ill).tolist() == pytest.approx([1.5, 0], abs=0.25)
    assert study(by_sex(3000), f"covariates = ['sex']\n{plan}", calibrator=report.rule).findings.empty
    with pytest.raises(InputError, match="sex"):
        study(by_sex(300).drop(columns="sex"), calibrator=report.rule)


@pytest.mark.parametrize("shared", [False, True])
def test_a_rule_by_subgroup_is_the_librarys_and_its_column_stays_out_of_the_map(study, shared):
    frame, plan = (
        by_sex(3000),
        f"by = 'sex'\nshared_threshold = {str(shared).lower()}\n[triage]\nmin_sensitivity = 0.9",
    )
    report = study(frame, plan)
    rows = frame.iloc[report.figures["rows"]["certify"]]
    expected = gs.decisions.fit_triage(
        rows.label,
        rows[["well", "ill"]],
        min_sensitivity=0.9,
        calibrator=report.results.calibrator,
        covariates=rows[["sex"]],
        by="sex",
        shared_threshold=shared,
    )
    assert [rule.rule_out for rule in report.rule.rules] == [rule.rule_out for rule in expected.rules]
    assert type(report.results.calibrator) is gs.calibrators.GeometricCalibrator
    assert "its targets hold for each of 'sex = f', 'sex = m'" in words(report)


def test_a_censored_cohort_has_kaplan_and_meiers_risk_and_says_how_it_was_followed(study):
    frame = cohort()
    plan = (
        "follow_up = 'time'\nhorizon = 1\n[limits]\nmin_observed_expected = 0.9\nmax_observed_expected = 1.1"
    )
    report = study(frame, plan, probs="risk", raw=True)
    curve = stats.ecdf(stats.CensoredData.right_censored(frame.time, frame.label == 0))
    leaving = stats.ecdf(stats.CensoredData.right_censored(frame.time, frame.label == 1))
    assert report.verdicts.estimate[0] == pytest.approx(curve.cdf.evaluate(1) / frame.risk.mean())
    assert report.verdict == "pass"
    early = frame[frame.time < 1]
    assert report.figures["follow_up"] == {
        "horizon": 1,
        "events": {"1": early.label.sum()},
        "censored": (early.label == 0).sum(),
        "still_followed": len(frame) - len(early),
        "largest_weight": pytest.approx(1 / leaving.sf.evaluate(1)),
    }
    assert "assuming that censoring tells nothing about the outcome" in words(report)


def test_triage_shows_the_figures_among_decided_cases_beside_those_that_count_the_deferred(study):
    frame = risks(6000, centre=-1, sd=0.35)
    targets = "min_sensitivity = 0.9\nmin_specificity = 0.9"
    report = study(frame, f"[triage]\n{targets}\n[limits]\n{targets}")
    rows = frame.iloc[report.figures["rows"]["test"]]
    decided = report.rule.decide(rows[["well", "ill"]])[rows.label == "ill"].dropna()
    share = (decided == "ill").mean()
    assert report.figures["decisions"]["among_decided"]["sensitivity"]["estimate"] == pytest.approx(share)
    assert report.summary().tables[1].rows[0][0] == f"Events not ruled out ({share:.1%} among those decided)"
    assert report.summary().tables[1].header[0] == "after recalibration"


@pytest.mark.slow
@pytest.mark.parametrize("raw", [False, True])
def test_the_first_page_tells_the_plans_threshold_from_the_rule(study, raw):
    text = " ".join(str(study(risks(3000), "threshold = 0.3", raw=raw).summary()).split())
    assert ("others. The deferral rule is a separate one." in text) is not raw


@pytest.mark.slow
def test_only_sites_are_pooled_and_the_counts_at_the_threshold_are_shown(study):
    frame = risks(3000, centre=-1).assign(band=np.arange(3000) % 5)
    tables = tables_of(study(frame, "threshold = 0.3\nsubgroups = ['band']\nsites = 'site'", raw=True))
    pooled = [table["header"][0] for table in tables if "A new site" in [row[0] for row in table["rows"]]]
    assert pooled == ["site"]
    (counts,) = (table["rows"] for table in tables if "acted on" in table["header"])
    assert int(counts[0][1]) == ((frame.ill >= 0.3) & (frame.label == "ill")).sum()


@pytest.mark.slow
def test_the_command_takes_a_cohort_with_covariates_into_word(tmp_path):
    cohort().assign(ward=np.arange(4000) % 3).to_csv(tmp_path / "cohort.csv", index=False)
    flags = "--label label --probs risk --follow-up time --horizon 1 --factors ward --by ward --automate 0"
    flags += " --alpha 0.3 --subgroups ward --docx --figures svg"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["validate", str(tmp_path / "cohort.csv"), "-o", str(tmp_path / "out"), *flags.split()])
    assert set(
        gs.load(tmp_path / "out" / "calibrator.json").decide(
            [0.01, 0.99], covariates=pd.DataFrame({"ward": [0, 1]})
        )
    ) == {0, None}
    assert (tmp_path / "out" / "figures" / "first-page-1.svg").read_text(encoding="utf-8").startswith("<svg")
    assert (tmp_path / "out" / "report.docx").is_file()


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        ("automate = 'ill'", {}, "must be a list of classes"),
        ("automate = ['sick']", {}, "'sick'"),
        ("automate = ['ill']\n[triage]\nmin_npv = 0.9", {}, "automate= has no use with the plan's own rule"),
        ("covariates = ['site']", {"shares": (0, 1, 0)}, "covariates= has no use with no share to fit"),
        ("", {"covariates": "site", "raw": True}, "covariates= has no use when nothing is fitted"),
        ("by = 'site'\ncosts = [[0, 1], [1, 0]]", {}, "by= has no use with costs"),
        ("shared_threshold = true", {}, "no use without by="),
        ("horizon = 5", {}, "follow_up= and horizon= go together"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(study, plan, options, message):
    with pytest.raises(InputError, match=message):
        study(risks(300, centre=0), plan, **options)


def test_a_subgroup_with_shorter_follow_up_is_warned_of_until_censoring_is_estimated_within_it(study):
    frame = cohort(2000).assign(ward=np.where(np.arange(2000) % 2, "east", "west"))
    leaves = np.where(frame.ward == "east", np.random.default_rng(1).exponential(1, 2000), np.inf)
    frame = frame.assign(label=frame.label * (frame.time < leaves), time=np.minimum(frame.time, leaves))
    for by, is_warned in [(None, True), ("ward", False)]:
        options = {"follow_up": "time", "horizon": 1, "subgroups": ["ward"], "censoring_by": by}
        report = study(frame, probs="risk", raw=True, **options)
        assert any("Censoring depends on 'ward'" in text for text in report.warnings) == is_warned


@pytest.mark.slow
def test_covariates_fitted_on_the_judged_rows_cannot_pass_a_limit_on_the_auroc_or_in_a_level(study):
    plan = "subgroups = ['sex']\n[limits]\nmin_auroc = 0.6\n[subgroup_limits]\nmax_log_loss = 2"
    report = study(by_sex(600), plan, factors=["sex"], shares=(1, 0, 0), fit="full")
    assert report.verdicts[["verdict", "basis"]].to_numpy().tolist() == [["inconclusive", "in-sample"]] * 3
