import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.stats.proportion import confint_proportions_2indep

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError
from geostat.metrics import subgroup_measures

FAIRLEARN = json.loads((Path(__file__).parent.parent / "fixtures/peers/subgroups.json").read_text())
RAND = gs.datasets.load_rand_heavy_use()
PLANS = RAND.frame[["coinsurance"]].astype("category")
LABELS, RISKS = [1, 1, 0, 0] * 30, [0.6, 0.6, 0.1, 0.4] * 20 + [0.6, 0.2, 0.1, 0.4] * 10
SEX = pd.DataFrame({"sex": ["m"] * 80 + ["f"] * 40})


@pytest.mark.parametrize("design", ["plain", "weighted"])
def test_the_estimates_are_fairlearns(design):
    weights = 1 + RAND.groups % 3 if design == "weighted" else None
    found = subgroup_measures(RAND.labels, RAND.probs, PLANS, threshold=0.03, sampling_weights=weights)
    for measure, levels in FAIRLEARN[design].items():
        ours = found.levels.loc["coinsurance"].xs(measure, level="measure")["estimate"]
        assert ours.to_dict() == pytest.approx(levels, abs=1e-12)


def test_a_level_has_the_intervals_of_its_own_rows():
    found = subgroup_measures(RAND.labels, RAND.probs, PLANS, groups=RAND.groups).levels.loc[
        "coinsurance", "25"
    ]
    own = RAND.frame[RAND.frame.coinsurance == 25]
    alone = gs.metrics.risk_measures(own.label, own[["usual", "heavy"]], groups=own.group)
    pd.testing.assert_frame_equal(
        found[2:], alone.loc[found.index[2:]], check_index_type=False, check_names=False
    )
    assert found["estimate"][:2].tolist() == [len(own), (own.label == "heavy").sum()]


def test_a_standard_difference_of_proportions_is_newcombes():
    with pytest.warns(CalibrationWarning):
        found = subgroup_measures(LABELS, RISKS, SEX, threshold=0.5, intervals="standard")
    line = found.differences.loc["sex", "f", "sensitivity"]
    assert [line.low, line.high] == pytest.approx(confint_proportions_2indep(10, 20, 40, 40, "newcomb"))


def test_the_reference_is_the_largest_level_unless_it_is_named():
    largest = subgroup_measures(LABELS, RISKS, SEX).differences["estimate"]
    named = subgroup_measures(LABELS, RISKS, SEX, reference={"sex": "f"}).differences["estimate"]
    assert (largest["sex", "f", "auroc"], named["sex", "m", "auroc"]) == (-0.25, 0.25)
    with pytest.raises(InputError, match="'sex' has no level 'x'"):
        subgroup_measures(LABELS, RISKS, SEX, reference={"sex": "x"})


def test_a_rule_adds_the_share_deferred():
    rule = gs.decisions.cost_rule([[0, 1], [1, 0]], deferral_cost=0.3)
    found = subgroup_measures(LABELS, RISKS, SEX, rule=rule)
    assert found.levels["estimate"].xs("deferral_rate", level="measure").tolist() == [0.5, 0.75]
    assert found.levels.loc[("sex", "f", "automated_error"), "estimate"] == 0.5
    assert "Both include deferred cases" in found.summary().notes[1]
    with pytest.raises(InputError, match="not both"):
        subgroup_measures(LABELS, RISKS, SEX, threshold=0.5, rule=rule)


def test_many_classes_with_no_event_get_the_overall_measures():
    data = gs.datasets.simulate(300)
    found = subgroup_measures(data.labels, data.probs, pd.DataFrame({"x": np.arange(300)}), bands=3)
    loss = found.levels.loc[("x", "100 to 199", "log_loss"), "estimate"]
    assert loss == pytest.approx(gs.metrics.log_loss(data.labels[100:200], data.probs[100:200]))
    assert found.event is None


def test_a_level_with_one_case_or_no_events_keeps_its_line():
    frame = pd.DataFrame({"x": ["one", "rest", "calm", "calm", *["rest"] * 116]})
    found = subgroup_measures(LABELS, RISKS, frame, threshold=0.5)
    estimates = found.levels["estimate"]["x"]
    assert np.isnan([estimates["one", "auroc"], estimates["calm", "sensitivity"]]).all()
    assert (estimates["one", "cases"], estimates["calm", "specificity"]) == (1, 1)
    assert "n/a" in str(found)


def test_the_forest_draws_each_level_under_its_column():
    found = subgroup_measures(LABELS, RISKS, SEX.assign(**{"$site$": list("abc") * 40}), threshold=0.5)
    for differences, expected in [(False, [0.5, 1.0]), (True, [-0.5, 0.0])]:
        ax = gs.plots.subgroup_forest(found, "sensitivity", differences=differences, ax=Figure().subplots())
        (points,) = (line for line in ax.lines if line.get_gid() == "levels")
        assert points.get_xydata()[:2].tolist() == [[expected[0], 1], [expected[1], 2]]
    names = {
        tick: label.get_text() for tick, label in zip(ax.get_yticks(), ax.get_yticklabels(), strict=True)
    }
    assert [names[y] for y in range(4)] == ["sex", "f (20)", "m (40)", "$site$"]
    assert ax.get_title() == "Risk of 1"


def test_the_summary_says_when_groups_tie_two_levels_together():
    for groups, is_said in [(np.arange(120) % 40, True), (np.arange(120) // 2, False)]:
        notes = subgroup_measures(LABELS, RISKS, SEX, groups=groups).summary().notes
        assert any("span levels of 'sex'" in note for note in notes) == is_said
