"""The rules that came with format 3. Their files are never edited, and never written again."""

from pathlib import Path

import pandas as pd

import geostat as gs

# The map takes the root of the odds, so these risks become 1/10, 1/4, 2/3, 3/4 and 9/10.
RISKS = [1 / 82, 0.1, 0.8, 0.9, 81 / 82]


def load(name):
    return gs.load(Path(__file__).parents[1] / "fixtures" / "version-3" / f"{name}.json")


def test_a_zone_that_automates_one_class_opens_whole():
    zone = load("zone-automate")
    assert zone.decide(RISKS).tolist() == [None, None, None, "ill", "ill"]
    assert (zone.automated_as, zone.calibrator.prevalence) == ((0, 250), (0.9, 0.1))


def test_a_zone_for_each_level_opens_whole():
    zone = load("subgroups")
    decided = {
        level: zone.decide(RISKS, covariates=pd.DataFrame({"ward": [level] * 5}))
        for level in ("east", 1, None)
    }
    assert decided["east"].tolist() == ["well", "well", None, "ill", "ill"]
    assert decided[1].tolist() == ["well", None, None, None, "ill"]
    assert decided[None].tolist() == [None] * 5
    assert "about 45 groups" in str(zone)


def test_a_shared_triage_rule_for_a_censored_outcome_opens_whole():
    rule = load("subgroups-shared")
    assert rule.decide([0.19, 0.2, 1.0]).tolist() == ["well", None, None]
    assert (rule.horizon, rule.warnings) == (5, ("A warning of the fit.",))
    assert [each.promises[0].cases for each in rule.rules] == [100, 120]


def test_prediction_sets_open_whole():
    sets = load("sets")
    members = sets.members([[0.3, 0.09, 0.61], [0.29, 0.71, 0.0]])
    assert members.tolist() == [[True, False, True], [False, True, True]]
    assert (sets.coverage, sets.needed) == (0.9, (None, None, 39))
