import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geostat as gs
from geostat.decisions import fit_triage
from geostat.deferral import fit_neutral_zone
from geostat.exceptions import CalibrationWarning, InputError


def wards(n, seed=0):
    """The doubt is uniform up to 0.5. The error is half of it in the east, and all of it in the west."""
    rng = np.random.default_rng(seed)
    ward, doubt, side = rng.choice(["east", "west"], n), rng.uniform(0, 0.5, n), rng.random(n) < 0.5
    wrong = rng.random(n) < np.where(ward == "east", doubt / 2, doubt)
    return (side ^ wrong).astype(int), np.where(side, 1 - doubt, doubt), pd.DataFrame({"ward": ward})


LABELS, RISKS, FRAME = wards(8000)
BY = {"covariates": FRAME, "by": "ward"}
WEST = (FRAME.ward == "west").to_numpy()


def sized(**sizes):
    """Cases that are all right, and equally confident."""
    frame = pd.DataFrame({"ward": np.repeat(list(sizes), list(sizes.values()))})
    return {"labels": [1] * len(frame), "probs": [0.9] * len(frame), "covariates": frame, "by": "ward"}


def test_each_level_gets_the_rule_of_its_own_rows_at_its_share_of_delta():
    zone = fit_neutral_zone(LABELS, RISKS, alpha=0.1, **BY)
    triage = fit_triage(LABELS, RISKS, min_sensitivity=0.95, min_ppv=0.9, **BY)
    for level, rows in [("east", ~WEST), ("west", WEST)]:
        own = LABELS[rows], RISKS[rows]
        alone = fit_neutral_zone(*own, alpha=0.1, delta=0.025)
        assert zone.threshold[level] == alone.threshold
        assert zone.decide(RISKS, covariates=FRAME)[rows].tolist() == alone.decide(RISKS[rows]).tolist()
        alone = fit_triage(*own, min_sensitivity=0.95, min_ppv=0.9, delta=0.025)
        assert (triage.rule_out[level], triage.rule_in[level]) == (alone.rule_out, alone.rule_in)


def test_one_zone_for_all_fails_the_harder_level_and_a_shared_threshold_does_not():
    # The error in the west is half the doubt that is allowed, so 10% there means a confidence of 80%.
    assert fit_neutral_zone(LABELS, RISKS, alpha=0.1).confidence_threshold < 0.8
    shared = fit_neutral_zone(LABELS, RISKS, alpha=0.1, shared_threshold=True, **BY)
    assert shared.confidence_threshold.nunique() == 1
    assert 0.8 < shared.confidence_threshold["east"] < 0.85


def test_a_shared_threshold_is_the_strictest_of_the_levels_own_at_all_of_delta():
    shared = fit_triage(LABELS, RISKS, min_sensitivity=0.95, shared_threshold=True, **BY)
    own = [fit_triage(LABELS[rows], RISKS[rows], min_sensitivity=0.95).rule_out for rows in (WEST, ~WEST)]
    assert shared.rule_out.tolist() == [min(own)] * 2


def test_a_shared_threshold_never_reads_the_level(in_sql):
    shared = fit_neutral_zone(LABELS, RISKS, alpha=0.1, shared_threshold=True, **BY)
    expected = shared.decide(RISKS).tolist()
    assert in_sql(shared, pd.DataFrame({"p": RISKS}), columns=["p"])["decision"].tolist() == expected
    with pytest.warns(CalibrationWarning, match="not seen: 'north'. They are decided with no guarantee"):
        assert shared.decide(RISKS, covariates=FRAME.assign(ward="north")).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("shared_threshold", [False, True])
def test_some_level_is_over_alpha_no_more_often_than_delta(shared_threshold):
    broken = 0
    for seed in range(150):
        labels, risks, frame = wards(1500, seed)
        zone = fit_neutral_zone(
            labels,
            risks,
            alpha=0.1,
            delta=0.1,
            covariates=frame,
            by="ward",
            shared_threshold=shared_threshold,
        )
        broken += (zone.confidence_threshold < [0.6, 0.8]).any()
    assert 0 < broken <= stats.binom.isf(0.01, 150, 0.1)


def test_levels_share_delta_but_one_too_small_to_use_it_gets_none():
    # With all of delta, 59 right cases certify 5%; with half of it, 72.
    assert fit_neutral_zone(**sized(a=72, b=71)).threshold.tolist() == [0, np.inf]
    assert fit_neutral_zone(**sized(a=72, b=72, c=5)).threshold.tolist() == [0, 0, np.inf]
    assert fit_neutral_zone(**sized(a=59, b=58)).threshold.tolist() == [0, np.inf]
    assert fit_neutral_zone(**sized(a=59, b=59), shared_threshold=True).threshold.tolist() == [0, 0]


def test_with_groups_the_levels_sizes_do_not_decide_their_shares_of_delta():
    zone = fit_neutral_zone(**sized(a=200, b=5), groups=np.arange(205), estimand="group")
    assert [rule.delta for rule in zone.rules] == [0.025, 0.025]


def test_a_level_that_is_not_certified_or_not_seen_is_deferred():
    zone = fit_neutral_zone(**sized(a=100, b=20))
    with pytest.warns(CalibrationWarning, match="not seen: 'c'. They are deferred"):
        assert zone.decide([1.0] * 3, covariates=pd.DataFrame({"ward": list("abc")})).tolist() == [
            1,
            None,
            None,
        ]
    assert zone.summary().tables[1].rows[1][-1] == "about 72 cases"
    assert fit_neutral_zone(**sized(a=100, b=72)).threshold["b"] == 0


def test_the_level_that_blocks_a_shared_threshold_is_named():
    zone = fit_neutral_zone(**sized(a=100, b=20), shared_threshold=True)
    assert not zone.certified
    assert "for ward = 'b', and a shared threshold" in zone.summary().notes[0]


def test_a_level_with_no_event_rules_nothing_out():
    frame = FRAME.mask(pd.DataFrame({"ward": (LABELS == 0) & (np.arange(8000) < 50)}), "north")
    rule = fit_triage(LABELS, RISKS, min_sensitivity=0.9, covariates=frame, by="ward")
    assert (rule.rule_out > 0).to_dict() == {"east": True, "north": False, "west": True}
    assert "some events" in str(rule)


def test_an_evaluation_gives_each_levels_error_with_its_exact_interval():
    zone, (labels, risks, frame) = fit_neutral_zone(LABELS, RISKS, alpha=0.1, **BY), wards(3000, seed=1)
    rows = ~zone.defer(risks, covariates=frame) & (frame.ward == "west")
    wrong = (labels != (risks > 0.5))[rows]
    found = zone.evaluate(labels, risks, covariates=frame).parts.loc["ward = west", "automated_error"]
    expected = [wrong.mean(), *stats.binomtest(wrong.sum(), len(wrong)).proportion_ci()]
    assert found[["estimate", "low", "high"]].tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*has not seen")
@pytest.mark.parametrize("levels", [("it's", None), (1, 2.5), (True, False)], ids=str)
@pytest.mark.parametrize(
    "targets", [{}, {"min_sensitivity": 0.95, "min_specificity": 0.95}], ids=["zone", "triage"]
)
def test_it_decides_alike_when_saved_applied_and_exported(targets, levels, in_sql, applied, tmp_path):
    frame = pd.DataFrame({"ward": [levels[int(is_west)] for is_west in WEST]})
    fit = fit_triage if targets else fit_neutral_zone
    rule = fit(LABELS, RISKS, covariates=frame, by="ward", **targets)
    cases = frame.assign(p=RISKS)[:300]
    expected = rule.decide(cases.p.to_numpy(), covariates=cases).tolist()
    assert in_sql(rule, cases, columns=["p"])["decision"].tolist() == expected
    assert applied(rule, cases, "--probs", "p")["decision"].tolist() == expected
    assert gs.load(tmp_path / "saved.json") == rule == pickle.loads(pickle.dumps(rule))


def test_a_rule_takes_a_map_with_covariates_of_its_own(in_sql, applied):
    frame = FRAME.assign(age=np.arange(8000) % 50 + 20.0, sex=np.where(np.arange(8000) % 3, "f", "m"))
    found = gs.calibrate_and_certify(LABELS, RISKS, alpha=0.1, fit="full", covariates=frame, by="ward")
    assert [effect.name for effect in found.zone.calibrator.effects] == ["age", "sex"]
    assert "tested on the other 4,800" in " ".join(found.summary().notes)
    assert "The map also reads 'age', 'sex'." in " ".join(found.summary().notes)
    cases = frame.assign(p=RISKS)[:300]
    expected = found.zone.decide(cases.p.to_numpy(), covariates=cases).tolist()
    assert set(expected) == {0, 1, None}
    assert in_sql(found.zone, cases, columns=["p"])["decision"].tolist() == expected
    assert applied(found.zone, cases, "--probs", "p")["decision"].tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "ward"}, "needs the covariates 'ward'"),
        ({"covariates": FRAME, "by": "sex"}, "no column 'sex'"),
        ({"covariates": FRAME}, "name it as by="),
        ({"covariates": FRAME, "by": ["ward"]}, "name of one column"),
        ({"shared_threshold": True}, "Name it as by="),
        ({"covariates": pd.DataFrame({"id": range(8000)}), "by": "id"}, "8,000 levels"),
        ({**BY, "method": "plugin"}, "cannot give"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_neutral_zone(LABELS, RISKS, **options)


def test_covariates_are_needed_just_where_they_are_read():
    with pytest.raises(InputError, match="needs the covariates 'ward'"):
        fit_neutral_zone(**sized(a=100)).decide([0.9])
    with pytest.raises(InputError, match="reads no covariates"):
        fit_neutral_zone(LABELS, RISKS).decide(RISKS, covariates=FRAME)


def test_every_kind_of_rule_prints_with_a_map_that_has_covariates():
    calibrator = gs.GeometricCalibrationModel(LABELS, RISKS, covariates=FRAME).fit().calibrator
    labels, risks, frame = wards(2000, seed=1)
    options = {"calibrator": calibrator, "covariates": frame}
    rules = [
        fit_triage(labels, risks, min_sensitivity=0.9, min_specificity=0.9, **options),
        fit_neutral_zone(labels, risks, alpha=0.15, **options),
        gs.deferral.fit_prediction_sets(labels, risks, **options),
        gs.decisions.cost_rule([[0, 1], [3, 0]], 0.5, calibrator),
    ]
    for rule in rules:
        assert "own risks" not in str(rule)
        assert "2,000 rows" in str(rule.evaluate(labels, risks, covariates=frame))
