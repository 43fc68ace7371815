import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import binom, t
from sklearn import metrics as sk

import geostat as gs
from geostat.exceptions import InputError
from geostat.inference.pooling import prediction_limits
from geostat.inputs.sample import read_sample
from geostat.metrics import risk_measures, site_measures
from geostat.metrics.binary import read_event
from geostat.metrics.sites import pool_sites, split_sites

R = json.loads((Path(__file__).parents[1] / "fixtures" / "peers" / "risk.json").read_text())
DATA = gs.datasets.load_rand_heavy_use()
EVENT, RISK, RIVAL = (
    (DATA.labels == "heavy").to_numpy(),
    DATA.frame.heavy.to_numpy(),
    DATA.frame.naive_bayes.to_numpy(),
)
TABLE = risk_measures(DATA.labels, DATA.probs)


def test_each_measure_is_its_peers():
    brier = sk.brier_score_loss(EVENT, RISK)
    expected = {key: R[key] for key in ("auroc", "intercept", "slope", "brier_score")} | {
        "average_precision": sk.average_precision_score(EVENT, RISK),
        "observed_expected": EVENT.sum() / RISK.sum(),
        "scaled_brier": 1 - brier / EVENT.var(),
    }
    assert_allclose(TABLE.estimate[list(expected)], list(expected.values()), rtol=0, atol=1e-6)
    assert ((TABLE.low <= TABLE.estimate) & (TABLE.estimate < TABLE.high)).all()


@pytest.mark.parametrize("model", R["distances"])
@pytest.mark.filterwarnings("ignore:Most of the risks are crowded")
def test_the_distances_from_the_curve_are_those_of_rs_loess(model):
    found = risk_measures(EVENT, DATA.frame[model].to_numpy()).estimate[["ici", "e50", "e90"]]
    assert_allclose(found, R["distances"][model], rtol=0, atol=0.001)


def test_a_few_distinct_risks_are_compared_with_their_own_frequencies():
    table = risk_measures([1, 0, 1, 0], [0.1, 0.1, 0.5, 0.5], freq_weights=[12, 48, 20, 20])
    assert table.estimate[["ici", "e50", "e90"]].tolist() == pytest.approx([0.06, 0.1, 0.1])


def test_one_class_of_many_is_judged_against_the_rest_with_one_interval():
    data = gs.datasets.load_rand_visits()
    table = risk_measures(data.labels, data.probs, "few", groups=data.groups)
    line = gs.metrics.class_calibration(data.labels, data.probs, groups=data.groups).loc["few"]
    for key in ("intercept", "slope", "observed_expected"):
        assert table.loc[key, ["low", "high"]].tolist() == pytest.approx(
            line[[f"{key}_low", f"{key}_high"]].tolist()
        )
    assert table.estimate["brier_score"] == pytest.approx(
        sk.brier_score_loss(data.labels == "few", data.probs.few), abs=1e-5
    )


@pytest.mark.parametrize("grouped", [False, True])
def test_counts_equal_repeated_rows_and_weights_give_their_estimates(grouped):
    counts = np.random.default_rng(0).integers(1, 4, 3000)
    rows, groups = (
        np.repeat(np.arange(3000), counts),
        DATA.groups.to_numpy() if grouped else np.full(3000, None),
    )
    repeated = risk_measures(EVENT[rows], RISK[rows], groups=groups[rows] if grouped else None)
    found = risk_measures(
        EVENT[:3000], RISK[:3000], freq_weights=counts, groups=groups[:3000] if grouped else None
    )
    pd.testing.assert_frame_equal(found, repeated, rtol=1e-5)
    weighted = risk_measures(EVENT[:3000], RISK[:3000], sampling_weights=counts)
    assert_allclose(weighted.estimate[:7], repeated.estimate[:7], atol=1e-9)
    assert_allclose(weighted.estimate[7:], repeated.estimate[7:], atol=2e-4)


@pytest.mark.slow
def test_the_average_precision_has_the_jackknifes_error():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(0, 1.5, 1500))
    event = rng.random(1500) < risk
    line = risk_measures(event, risk).loc["average_precision"]
    left_out = [
        sk.average_precision_score(np.delete(event, i), np.delete(risk, i)) for i in range(0, 1500, 3)
    ]
    error = np.sqrt(1499 * np.var(left_out)) / (line.estimate * (1 - line.estimate))
    assert (logit(line.high) - logit(line.low)) / 2 / 1.96 == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize(
    ("key", "back"),
    [("auroc", expit), ("observed_expected", np.exp), ("intercept", np.array), ("slope", np.array)],
)
def test_sites_are_pooled_as_by_rs_metafor(key, back):
    line = site_measures(DATA.labels, DATA.probs, DATA.groups % 8, intervals="standard").pooled.loc[key]
    mean, low, high, tau2, *prediction = R["pooled"][key]
    assert_allclose(
        line[["estimate", "low", "high", "prediction_low", "prediction_high"]].tolist(),
        back([mean, low, high, *prediction]),
        atol=1e-6,
    )
    assert line.tau2 == pytest.approx(tau2, abs=1e-6)


def test_small_sites_that_agree_by_chance_do_not_narrow_the_pooled_interval():
    found = site_measures(np.tile(EVENT[:300], 4), np.tile(RISK[:300], 4), np.repeat(list("abcd"), 300))
    error = np.sqrt((1 / EVENT[:300].sum() - 1 / 300) / 4)
    assert np.log(
        found.pooled.high["observed_expected"] / found.pooled.estimate["observed_expected"]
    ) == pytest.approx(3.182446 * error)


def test_a_site_with_no_events_is_shown_and_sites_as_groups_change_nothing():
    sites = np.where((np.arange(len(EVENT)) < 200) & ~EVENT, "quiet", (DATA.groups % 3).astype(str))
    found = site_measures(EVENT, RISK, sites)
    quiet = found.sites.loc["quiet"]
    assert (quiet.estimate["events"], quiet.estimate["observed_expected"]) == (0, 0)
    assert quiet.estimate[["auroc", "intercept", "slope"]].isna().all()
    assert found.pooled.n_sites.tolist() == [3, 4, 4, 3]
    assert "quiet" in str(found)
    pd.testing.assert_frame_equal(site_measures(EVENT, RISK, sites, groups=sites).sites, found.sites)


@pytest.mark.filterwarnings("ignore:Most of the risks are crowded")
def test_two_models_differ_by_paired_intervals():
    rival = np.clip(RIVAL, 1e-6, 1 - 1e-6)
    models = {"old": pd.Series(RIVAL), "new": pd.Series(RISK).iloc[::-1], "clipped": pd.Series(rival)}
    found = gs.compare_models(pd.Series(EVENT), models, threshold=0.05).differences
    assert_allclose(found.loc[("new", "auroc"), ["low", "high"]].tolist(), R["auroc_difference"], atol=1e-9)
    assert found.estimate["new", "log_loss"] == -np.inf
    found = (
        gs.compare_models(EVENT, {"old": rival, "new": RISK}, threshold=0.05).differences.loc["new"].estimate
    )
    assert found["log_loss"] == pytest.approx(sk.log_loss(EVENT, RISK) - sk.log_loss(EVENT, rival))
    assert found["brier_score"] == pytest.approx(R["brier_score"] - sk.brier_score_loss(EVENT, rival))
    benefits = [np.mean((risk >= 0.05) * np.where(EVENT, 1, -1 / 19)) for risk in (rival, RISK)]
    assert found["net_benefit"] == pytest.approx(benefits[1] - benefits[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: risk_measures([0, 0], [0.1, 0.2]), "No row has the event 1"),
        (lambda: risk_measures([1, 1], [0.1, 0.2]), "Every row has the event 1"),
        (lambda: risk_measures(DATA.labels, DATA.probs, "dead"), "event='dead' is not one of the classes"),
        (lambda: risk_measures([0, 1, 2], np.eye(3)), "3 classes, so pass event="),
        (lambda: site_measures([0, 1], [0.1, 0.2], ["a", None]), "Row 1 has no site"),
        (lambda: site_measures(EVENT, RISK, DATA.groups), "limit is 1,000"),
        (lambda: gs.compare_models(EVENT, {"one": RISK}), "at least two models"),
        (lambda: gs.compare_models(EVENT, {"old": RISK, "new": RISK[1:]}), "In the model 'new'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.slow
def test_the_median_distance_is_not_overstated_where_half_of_the_curve_is_right():
    """The risks are right up to 0.5, and ever more too high beyond it."""
    rng = np.random.default_rng(0)

    def median_distance(n):
        risk = rng.uniform(0.2, 0.8, n)
        event = rng.random(n) < risk - 4 * np.maximum(risk - 0.5, 0) ** 2
        return risk_measures(event, risk).loc["e50"]

    truth = median_distance(400_000)["estimate"]
    assert sum(median_distance(1500)["low"] > truth for _ in range(120)) <= binom.ppf(0.99, 120, 0.025)


@pytest.mark.slow
def test_many_small_sites_that_are_alike_pool_to_the_figures_of_all_their_cases():
    """Pooled by their own variances, the sites with more events count for more, and O:E is 8% too high."""
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-4, 1.1, 30_000))
    event, sites = rng.random(30_000) < risk, np.arange(30_000) // 200
    whole = read_event(read_sample(event, risk), None)
    pooled = pool_sites(split_sites(whole, sites), 0.05)[0].estimate
    expected = risk_measures(event, risk).estimate[pooled.index]
    assert_allclose(pooled, expected, atol=0.02)
    standard = read_event(whole.sample.with_intervals("standard"), None)
    with pytest.warns(gs.exceptions.CalibrationWarning, match="standard pooling is biased"):
        pool_sites(split_sites(standard, sites)[:5], 0.05)


@pytest.mark.slow
def test_large_sites_that_differ_are_pooled_by_their_own_estimates():
    rng = np.random.default_rng(0)
    sites, log_odds = np.arange(40_000) // 5000, rng.normal(-1, 1.5, 40_000)
    event = rng.random(40_000) < expit(np.linspace(0.5, 1.5, 8)[sites] * log_odds + np.cos(sites))
    ours, metafors = (
        site_measures(event, expit(log_odds), sites, intervals=kind).pooled
        for kind in ("adjusted", "standard")
    )
    assert_allclose(ours[["estimate", "low", "high"]], metafors[["estimate", "low", "high"]], atol=0.005)


def test_with_exact_sites_a_new_one_has_students_prediction_interval():
    values = np.array([0.1, 0.5, -0.3, 0.9, 0.2, 0.0])
    margin = t.ppf(0.975, 5) * values.std(ddof=1) * np.sqrt(1 + 1 / 6)
    assert prediction_limits(values, np.full(6, 1e-6), 0.05) == pytest.approx(
        values.mean() + np.array([-margin, margin]), abs=0.03
    )


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
def test_a_site_of_huge_weight_changes_no_site():
    sites = DATA.groups.to_numpy()[:4000] % 3
    plain, heavy = (
        site_measures(EVENT[:4000], RISK[:4000], sites, sampling_weights=np.where(sites == 0, weight, 1.0))
        for weight in (1.0, 1e200)
    )
    pd.testing.assert_frame_equal(plain.pooled, heavy.pooled)


@pytest.mark.parametrize("function", ["site_measures", "risk_measures", "evaluate", "class_discrimination"])
@pytest.mark.parametrize("heavy", [1, 200])
def test_a_sampling_weight_of_1e200_acts_as_any_very_large_one(function, heavy):
    cases = [np.arange(600) % 4 == 0, RISK[:600]]
    if function == "site_measures":
        cases.append(np.arange(600) // 200)
    huge, large = (
        getattr(gs.metrics, function)(*cases, sampling_weights=np.where(np.arange(600) < heavy, weight, 1))
        for weight in (1e200, 1e31)
    )
    assert str(huge) == str(large)


def test_a_count_of_1e200_is_refused():
    with pytest.raises(InputError, match="Row 1 has the weight 1e\\+200, but freq_weights count cases"):
        risk_measures([0, 1], [0.2, 0.7], freq_weights=[1, 1e200])


def test_a_curve_that_bridges_the_upper_risks_with_one_cubic_is_not_trusted():
    """The true rate rises steeply among the lowest 88% of risks, and loess carries that slope on."""
    rng = np.random.default_rng(0)
    risk = np.append(0.01 * rng.random(8800) ** 3, rng.random(1200))
    event = rng.random(10_000) < np.where(risk < 0.01, 20 * risk, risk)
    with pytest.warns(gs.exceptions.CalibrationWarning, match="can swing far"):
        table = gs.metrics.risk_measures(event, risk)
    assert table.loc["ici", "estimate"] > 2 * np.mean(np.where(risk < 0.01, 19 * risk, 0))
    report = gs.validate(pd.DataFrame({"y": event, "risk": risk}), label="y", probs="risk", raw=True)
    assert any("can swing far" in text for text in report.warnings)
