"""Studies that meet every limit of their plan, and that a careful reviewer would still stop."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import geostat as gs
from geostat.datasets.simulation import draw_labels
from geostat.exceptions import InputError
from geostat.metrics import Interval
from geostat.report.findings import Check, Comparison, search
from geostat.report.running import run_study
from tests.report.test_verdicts import risks, words

RANKS_WELL = "[limits]\nmin_auroc = 0.65"


def rescored(frame, log_odds):
    return frame.assign(well=expit(-log_odds), ill=expit(log_odds))


def useless_in_women(n=6000):
    frame = risks(n, centre=-1.5, sd=1.5).assign(sex=np.where(np.arange(n) < 0.15 * n, "f", "m"))
    x = logit(frame.ill.to_numpy())
    x[frame.sex == "f"] = np.random.default_rng(1).permutation(x[frame.sex == "f"])
    return rescored(frame, x)


def stopped_by(report):
    """The findings of a study whose limits all pass."""
    assert set(report.verdicts.verdict) == {"pass"}
    assert report.verdict == "inconclusive"
    label, text = report.summary().tables[0].rows[0]
    assert (label, text.startswith(report.failed_controls[0])) == ("Finding", True)
    return report.findings.name.tolist()


@pytest.mark.slow
def test_a_sound_model_has_no_finding(study):
    frame = risks(4000, centre=-1).assign(sex=np.arange(4000) % 2, age=np.linspace(20, 90, 4000))
    frame["old"] = expit(logit(frame.ill) + np.random.default_rng(1).normal(0, 0.5, 4000))
    plan = f"threshold = 0.2\nsubgroups = ['sex', 'age']\nsecond_model = 'old'\n{RANKS_WELL}"
    report = study(frame, plan, raw=True)
    assert (report.verdict, report.failed_controls, len(report.findings)) == ("pass", [], 0)
    assert [line["cases"] for line in report.figures["subgroups"]] == [2000] * 2 + [1000] * 4


@pytest.mark.parametrize("options", [{"raw": True}, {}])
def test_a_model_that_is_useless_in_women_is_found(study, options):
    report = study(useless_in_women(), f"subgroups = ['sex']\n{RANKS_WELL}", **options)
    assert stopped_by(report) == ["subgroup: sex = f"]
    assert "the worst calibrated is sex = f" in words(report)


def test_a_useless_subgroup_is_found_with_no_limit_on_its_measures(study):
    report = study(useless_in_women(), "subgroups = ['sex']\n[limits]\nmax_log_loss = 0.9", raw=True)
    assert stopped_by(report) == ["subgroup: sex = f"]
    assert "little better than chance" in report.failed_controls[0]


def test_subgroup_limits_say_what_is_required_there(study):
    """Both subgroups are calibrated, but the risks of one vary less, for an AUROC of about 0.68."""
    frame = pd.concat(
        [risks(3000, 0, 2.5).assign(age="young"), risks(3000, 0, 0.7, seed=1).assign(age="old")]
    )
    plan = "subgroups = ['age']\n[limits]\nmin_auroc = 0.75"
    assert stopped_by(study(frame, plan, raw=True)) == ["subgroup: age = old"]
    assert study(frame, f"{plan}\n[subgroup_limits]\nmin_auroc = 0.6", raw=True).verdict == "pass"


@pytest.mark.slow
def test_a_harm_where_two_subgroups_overlap_is_found(study):
    frame = risks(12_000, centre=-1).assign(a=np.arange(12_000) % 4, b=np.arange(12_000) % 5)
    frame = rescored(frame, logit(frame.ill) - 1.5 * ((frame.a == 1) & (frame.b == 2)))
    report = study(frame, f"subgroups = ['a', 'b']\n{RANKS_WELL}", raw=True)
    assert stopped_by(report) == ["subgroup: a = 1 and b = 2"]


@pytest.mark.parametrize("accepted", ["subgroup", "subgroup: sex = f", "Subgroup:sex=f"])
@pytest.mark.slow
def test_an_accepted_finding_lets_the_study_pass_and_still_shows(study, accepted):
    report = study(
        useless_in_women(), f"subgroups = ['sex']\naccept = ['{accepted}']\n{RANKS_WELL}", raw=True
    )
    assert (report.verdict, report.failed_controls, report.findings.accepted.tolist()) == ("pass", [], [True])
    assert report.summary().tables[0].rows[0][0] == "Accepted"
    assert "Pass, with a finding that the plan accepts" in words(report)


def test_a_finding_lists_all_that_accepting_it_would_accept(study):
    (also,) = study(useless_in_women(), f"subgroups = ['sex']\n{RANKS_WELL}", raw=True).findings.also
    assert ["little better than chance" in also[0], "calibration slope" in also[1]] == [True, True]


def test_accepting_one_subgroup_does_not_accept_another(study):
    plan = f"subgroups = ['sex']\naccept = ['subgroup: sex = m']\n{RANKS_WELL}"
    assert study(useless_in_women(), plan, raw=True).verdict == "inconclusive"


@pytest.mark.parametrize("setting", ["confidence = 0.999", "intervals = 'standard'"])
@pytest.mark.slow
def test_no_plan_can_blunt_the_search(study, setting):
    frame, plan = useless_in_women(2000), "subgroups = ['sex']\n"
    expected = study(frame, plan, raw=True).failed_controls
    assert study(frame, plan + setting, raw=True).failed_controls == expected != []


@pytest.mark.parametrize("spread", [0.0, 0.05])
@pytest.mark.parametrize("named", [{"sites": "site"}, {"subgroups": "site"}, {"groups": "site"}])
@pytest.mark.slow
def test_a_model_that_only_tells_the_sites_apart_is_found(study, named, spread):
    rng, site = np.random.default_rng(0), np.arange(6000) % 8
    x = np.linspace(-3, 1, 8)[site]
    frame = pd.DataFrame({"label": np.where(rng.random(6000) < expit(x), "ill", "well"), "site": site})
    frame = rescored(frame, x + rng.normal(0, spread, 6000))
    found = stopped_by(study(frame, "[limits]\nmin_auroc = 0.55", raw=True, **named))
    assert any(name.startswith("subgroup" if "subgroups" in named else "within_sites") for name in found)


@pytest.mark.slow
def test_a_rare_class_that_is_underpredicted_fourfold_is_named(study):
    rng = np.random.default_rng(0)
    true = softmax(rng.normal([0, 0, -3.6], 1.0, (6000, 3)), axis=1)
    probs = true * [1, 1, 0.25]
    frame = pd.DataFrame(probs / probs.sum(axis=1, keepdims=True), columns=["a", "b", "fatal"])
    frame["label"] = frame.columns[draw_labels(true, rng.random(6000))]
    for event in ("", "event = 'a'\n"):
        report = study(frame, f"{event}[limits]\nmax_calibration_error = 0.06", raw=True)
        assert stopped_by(report) == ["class_calibration: fatal"]
        assert event or "fatal, the worst class" in words(report)


@pytest.mark.slow
def test_a_rare_events_slope_is_found_and_its_page_leads_with_ratios(study):
    frame = risks(30_000, centre=-5.2, sd=1.0)
    report = study(rescored(frame, 2 * logit(frame.ill) + 3.8), "[limits]\nmax_ece = 0.02", raw=True)
    assert stopped_by(report) == ["class_calibration: ill"]
    assert "slope of 0.5" in report.failed_controls[0] or "slope of 0.4" in report.failed_controls[0]
    assert "an O:E of" in words(report)
    assert report.summary().tables[-1].header == ["", "AUROC", "O:E", "slope"]
    assert any("max_ece = 0.02 says little" in warning for warning in report.warnings)


def test_a_rule_that_is_worse_than_acting_on_all_is_found(study):
    frame = risks(6000, centre=-1, sd=1.5)
    frame = rescored(frame, logit(frame.ill) - 2)
    plan = "threshold = 0.03\n[limits]\nmin_auroc = 0.75\nmin_sensitivity = 0.8\nmin_specificity = 0.4"
    report = study(frame, f"accept = ['class_calibration']\n{plan}", raw=True)
    assert stopped_by(report) == ["class_calibration: ill", "worse_than_default: threshold"]
    ill, missed = frame.label == "ill", frame.ill < 0.03
    gain = ((missed & ~ill).sum() * 0.03 / 0.97 - (missed & ill).sum()) / 6000
    assert report.figures["acting_on_all"]["gain"]["estimate"] == pytest.approx(gain)


def test_costs_that_one_action_for_all_beats_are_found(study):
    frame = risks(4000, centre=-1, sd=1.5)
    frame = rescored(frame, logit(frame.ill) - 3)
    report = study(frame, f"costs = [[0, 1], [20, 0]]\n{RANKS_WELL}", raw=True)
    assert "worse_than_default: rule" in stopped_by(report)


@pytest.mark.parametrize("other", ["", "min_accuracy = 0.75"])
def test_a_limit_on_another_rule_does_not_disarm_the_control(study, other):
    plan = f"threshold = 0.00001\n[limits]\nmin_sensitivity = 0.95\n{other}"
    assert stopped_by(study(risks(4000, centre=-1, sd=2), plan, raw=True)) == ["blind_rule: threshold"]


@pytest.mark.parametrize(("limit", "is_blind"), [(0.1, True), (0.16, False)])
def test_a_net_benefit_that_acting_on_all_reaches_shows_nothing(study, limit, is_blind):
    """With 31% events and a threshold of 0.2, acting on all is worth 0.31 - 0.69 / 4 = 0.14."""
    report = study(risks(8000, centre=-1), f"threshold = 0.2\n[limits]\nmin_net_benefit = {limit}", raw=True)
    assert report.verdicts.verdict.tolist() == ["pass"]
    assert report.findings.check.tolist() == ["blind_rule"] * is_blind


@pytest.mark.slow
def test_a_zone_that_gives_up_on_the_rare_class_is_found(study):
    plan = "alpha = 0.03\n[limits]\nmax_automated_error = 0.037\nmax_deferral_rate = 0.2"
    assert stopped_by(study(risks(40_000, centre=-3.8, sd=1.3), plan)) == ["missed_class: ill"]


def test_a_saved_rule_that_breaks_its_guarantee_is_found(study):
    before, now = risks(4000, centre=0, sd=4), risks(4000, centre=0, sd=4, seed=1)
    zone = gs.deferral.fit_neutral_zone(before.label, before[["well", "ill"]], alpha=0.02)
    report = study(rescored(now, 1.4 * logit(now.ill)), RANKS_WELL, calibrator=zone)
    assert stopped_by(report) == ["broken_guarantee"]


def worse_than_old(n=6000):
    frame = risks(n, centre=-1, sd=2.5)
    return rescored(frame, logit(frame.ill) + np.random.default_rng(1).normal(0, 1.5, n)).assign(
        old=frame.ill
    )


def test_a_model_that_is_worse_than_the_old_is_found(study):
    frame = worse_than_old()
    frame = rescored(frame, logit(frame.ill) - 1)
    report = study(frame, "second_model = 'old'\n[limits]\nmax_log_loss_increase = 0")
    assert stopped_by(report) == ["second_model"]
    assert "against the second model's" in words(report)


@pytest.mark.parametrize(("margin", "verdict"), [(0.01, "fail"), (0.3, "pass")])
def test_a_release_gate_judges_the_loss_against_its_margin(study, margin, verdict):
    frame, names = worse_than_old(), ["auroc_below", "accuracy_below", "log_loss_above"]
    limits = "\n".join(f"max_{name}_second = {margin}" for name in names)
    report = study(
        frame, f"second_model = 'old'\naccept = ['class_calibration']\n[limits]\n{limits}", raw=True
    )
    ill = frame.label == "ill"
    ranks = [risk.rank()[ill].mean() / (~ill).sum() for risk in (frame.old, frame.ill)]
    right = [((risk > 0.5) == ill).mean() for risk in (frame.old, frame.ill)]
    losses = [-np.log(risk.where(ill, 1 - risk)).mean() for risk in (frame.old, frame.ill)]
    expected = [ranks[0] - ranks[1], right[0] - right[1], losses[1] - losses[0]]
    assert report.verdicts.estimate.tolist() == pytest.approx(expected)
    assert (report.verdicts.verdict.tolist(), report.verdict) == ([verdict] * 3, verdict)


@pytest.mark.slow
def test_many_classes_are_compared_with_no_event(study):
    frame = gs.datasets.simulate(3000, classes=["a", "b", "c"], spread=3.0).frame
    blurred = softmax(
        np.log(frame[["a", "b", "c"]]) + np.random.default_rng(1).normal(0, 1, (3000, 3)), axis=1
    )
    frame[["old_a", "old_b", "old_c"]], frame[["a", "b", "c"]] = frame[["a", "b", "c"]].to_numpy(), blurred
    report = study(frame, f"second_model = 'old_a,old_b,old_c'\n{RANKS_WELL}", probs="a,b,c")
    assert stopped_by(report) == ["second_model"]
    assert report.figures["second_model"]["differences"]["this model"]["log_loss"]["low"] > 0


def test_labels_that_are_the_predictions_do_not_pass_unless_accepted(study):
    frame = risks(1899, centre=0, sd=3)
    frame["label"] = np.where(frame.ill > 0.5, "ill", "well")
    report = study(frame, RANKS_WELL)
    assert stopped_by(report) == ["predicted_labels"]
    assert "most probable class in all" in report.warnings[0]
    assert study(frame, f"accept = ['predicted_labels']\n{RANKS_WELL}").verdict == "pass"


def test_copied_rows_do_not_pass_until_their_groups_are_named(study):
    frame = risks(600, centre=-1).assign(case=np.arange(600))
    copies = pd.concat([frame] * 5, ignore_index=True)
    report = study(copies, RANKS_WELL, raw=True)
    assert stopped_by(report) == ["repeated_rows"]
    assert "3,000 rows hold only 600 different predictions" in report.failed_controls[0]
    assert study(copies, RANKS_WELL, raw=True, groups="case").verdict == "pass"


def test_a_guessed_event_that_is_the_common_class_does_not_pass_until_it_is_named(study):
    frame = risks(4000, centre=-2)[["label", "ill", "well"]]
    assert stopped_by(study(frame, RANKS_WELL, raw=True)) == ["common_event"]
    assert study(frame, f"event = 'well'\n{RANKS_WELL}", raw=True).verdict == "pass"


@pytest.mark.parametrize("names", [("0", "1"), ("no", "yes"), ("negative", "positive")])
def test_the_order_of_the_columns_does_not_choose_the_event(study, names):
    frame = risks(2000, centre=-1).replace({"well": names[0], "ill": names[1]})
    frame = frame.rename(columns={"well": f"p_{names[0]}", "ill": f"p_{names[1]}"})
    plan = "threshold = 0.5\n[limits]\nmin_sensitivity = 0.7\nmin_specificity = 0.35"
    first, second = (study(frame.iloc[:, order], plan, raw=True) for order in ([0, 1, 2], [0, 2, 1]))
    assert (str(second.figures["event"]), second.verdict) == (names[1], "fail")
    pd.testing.assert_frame_equal(first.verdicts, second.verdicts)


def test_the_checks_and_their_comparisons_share_the_chance_of_a_false_finding():
    tails = []

    def comparisons(n, **bounds):
        def measure(tail):
            tails.append(tail)
            return Interval(0.5, 0.4, 0.6)

        return Check(
            f"of_{n}", "", "", lambda _: [Comparison(str(k), measure, "", "", **bounds) for k in range(n)]
        )

    checks = [
        comparisons(1, most=0.45),
        comparisons(5, least=0, most=1),
        comparisons(0),
        comparisons(2, most=0.3),
    ]
    found = search(run_study(risks(200, centre=0), label="label", raw=True), checks)
    # Each bound can be crossed by one end of an interval, which has half of the tail.
    assert np.dot(tails, [1] + [2] * 5 + [1] * 2) / 2 == pytest.approx(0.05)
    assert [finding.name for finding in found.findings] == ["of_2: 0", "of_2: 1"]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("accept = ['subgrup']", "not a finding.*subgroup"),
        ("accept = 'subgroup'", "must be a list"),
        ("[limits]\nmax_auroc_below_second = 0.01", "Name its columns in second_model"),
        ("[limits]\nmin_net_benefit = 0.01", "Give that risk as threshold"),
        ("intervals = 'delong'", "'adjusted', 'standard'"),
    ],
)
def test_a_slip_in_these_entries_is_refused(study, plan, message):
    with pytest.raises(InputError, match=message):
        study(risks(200, centre=0), plan)


def test_labels_that_are_mostly_the_predictions_are_found(study):
    frame = risks(6000, centre=0, sd=1)
    frame["label"] = frame.label.where(np.arange(6000) % 10 == 0, np.where(frame.ill > 0.5, "ill", "well"))
    assert stopped_by(study(frame, RANKS_WELL, raw=True))[0] == "predicted_labels"


def test_a_subgroup_that_is_kept_from_being_judged_is_found(study):
    frame = useless_in_women(3000)
    frame["label"] = frame.label.where(frame.sex == "m", "unknown")
    report = study(frame, f"subgroups = ['sex']\nvoid = ['unknown']\n{RANKS_WELL}", raw=True)
    assert stopped_by(report) == ["untested_subgroup: sex = f"]
    assert (report.figures["cases"]["void"], report.figures["cases"]["parts"]["test"]["rows"]) == (450, 2550)
    assert any("450 rows were left out as void" in warning for warning in report.warnings)


def test_harm_in_a_column_that_the_plan_does_not_name_is_the_first_warning(study):
    report = study(useless_in_women(), RANKS_WELL, raw=True)
    assert report.verdict == "pass"
    assert report.warnings[0].startswith("The plan does not name these subgroups. Where sex = f, the AUROC")


def test_a_subgroup_limit_that_chance_meets_does_not_excuse_a_useless_subgroup(study):
    frame = useless_in_women()
    frame.loc[frame.sex == "f", ["well", "ill"]] = [0.75, 0.25]
    report = study(frame, f"subgroups = ['sex']\n{RANKS_WELL}\n[subgroup_limits]\nmin_auroc = 0", raw=True)
    assert stopped_by(report) == ["subgroup: sex = f"]


@pytest.mark.slow
def test_a_guarantee_that_holds_only_on_average_is_found_and_can_be_asked_of_each_level(study):
    """The young are easy, and make up for the errors among the old."""
    frame = pd.concat([risks(6000, 0, 8).assign(age="young"), risks(6000, 0, 2, seed=1).assign(age="old")])
    plan = "alpha = 0.1\nsubgroups = ['age']\n"
    assert stopped_by(study(frame, plan + RANKS_WELL)) == ["subgroup: age = old"]
    report = study(frame, f"{plan}by = 'age'\n{RANKS_WELL}")
    assert report.verdict == "pass"
    assert [line["estimate"] < 0.1 for line in report.figures["decisions"]["parts"]] == [True, True]


def test_one_surprising_case_does_not_make_a_finding_of_the_slope(study):
    frame = risks(600, centre=-1, sd=0.6)
    frame.loc[0, ["label", "well", "ill"]] = ["ill", 1 - 1e-30, 1e-30]
    report = study(frame, raw=True)
    assert report.figures["before"]["risk"]["slope"]["estimate"] < 0.2
    assert report.findings.empty
