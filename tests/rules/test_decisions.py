import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import geostat as gs
from geostat.cli import main
from geostat.decisions import cost_rule, fit_triage, threshold_measures
from geostat.exceptions import CalibrationWarning, InputError

DATA = gs.datasets.load_rand_heavy_use()
EVENT, RISK = (DATA.labels == "heavy").to_numpy(), DATA.frame.heavy.to_numpy()


def cases(n, centre=-1.0, sd=2.0, seed=0):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(centre, sd, n))
    return rng.random(n) < risk, risk


def run(*words, capsys):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    assert stop.value.code == 0
    return capsys.readouterr().out


def test_shares_at_a_threshold_have_exact_limits():
    table, positive = threshold_measures(DATA.labels, DATA.probs, [0.02, 0.05]).loc[0.05], RISK >= 0.05
    shares = {
        "sensitivity": positive[EVENT],
        "specificity": ~positive[~EVENT],
        "ppv": EVENT[positive],
        "npv": ~EVENT[~positive],
    }
    for key, hits in shares.items():
        expected = [hits.mean(), *stats.binomtest(hits.sum(), len(hits)).proportion_ci()]
        assert table.loc[key, ["estimate", "low", "high"]].tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_net_benefit_is_that_of_dcurves(prevalence):
    peer = json.loads((Path(__file__).parents[1] / "fixtures" / "peers" / "net_benefit.json").read_text())
    table = threshold_measures(
        EVENT, RISK, [0.02, 0.05], prevalence=prevalence and {1: prevalence}
    ).estimate.unstack()
    assert_allclose(table.net_benefit, peer[str(prevalence)], atol=1e-9)
    assert_allclose(table.standardized_net_benefit * (prevalence or EVENT.mean()), table.net_benefit)


def test_a_risk_at_the_threshold_is_positive():
    assert threshold_measures([1, 0], [0.2, 0.1], 0.2).estimate[0.2, "sensitivity"] == 1


@pytest.mark.parametrize(
    "options", [{}, {"prevalence": {1: 0.001}}, {"sampling_weights": np.full(2000, 7.0)}]
)
def test_sensitivity_and_specificity_take_the_exact_order_statistics(options):
    event, risk = cases(2000)
    rule = fit_triage(event, risk, min_sensitivity=0.9, min_specificity=0.95, **options)
    missed, alarmed = (
        np.flatnonzero(stats.binom.cdf(np.arange(n), n, alpha) <= 0.025)[-1]
        for n, alpha in [(event.sum(), 0.1), ((~event).sum(), 0.05)]
    )
    assert rule.rule_out == np.sort(risk[event])[missed]
    assert 0 < rule.rule_in - np.sort(risk[~event])[::-1][alarmed] < 1e-6
    assert rule.decide([rule.rule_out / 2, rule.rule_out, rule.rule_in]).tolist() == [0, None, 1]
    found = rule.evaluate(event, risk)
    assert (found.confusion.loc[1, 0], found.confusion.loc[0, 1]) == (missed, alarmed)
    assert found.sensitivity.estimate == pytest.approx(1 - missed / event.sum())


def test_tied_risks_are_not_ruled_out_together():
    rule = fit_triage([1] * 100 + [0] * 100, [0.1] * 20 + [0.5] * 80 + [0.05] * 100, min_sensitivity=0.9)
    assert rule.rule_out == 0.1


@pytest.mark.slow
def test_predictive_values_keep_their_promises():
    event, risk = cases(200_000, seed=1)
    rules = [fit_triage(*cases(3000, seed=seed), min_npv=0.95, min_ppv=0.7) for seed in range(2, 62)]
    assert (
        np.mean(
            [
                (event - 0.05) @ (risk < rule.rule_out) > 0 or (event - 0.7) @ (risk >= rule.rule_in) < 0
                for rule in rules
            ]
        )
        <= 0.05
    )
    assert np.mean([np.mean(~rule.defer(risk[:2000])) for rule in rules]) > 0.45


def test_repeated_events_certify_no_more_than_their_patients():
    event, risk = cases(600)
    alone = fit_triage(event, risk, min_sensitivity=0.9)
    grouped = fit_triage(
        event, risk, min_sensitivity=0.9, freq_weights=np.full(600, 5), groups=np.arange(600)
    )
    assert grouped.rule_out == alone.rule_out > 0


def test_a_fixed_threshold_is_certified_by_its_binomial_tail():
    for errors, expected in [(4, 0.2), (5, 0.0)]:
        assert (stats.binom.cdf(errors, 100, 0.1) <= 0.05) == bool(expected)
        risks = [0.1] * errors + [0.5] * (100 - errors) + [0.1] * 100
        assert (
            fit_triage([1] * 100 + [0] * 100, risks, min_sensitivity=0.9, rule_out=0.2).rule_out == expected
        )


def test_too_few_events_defer_everything_and_say_how_many_are_needed():
    rule = fit_triage([1] * 28 + [0] * 500, np.linspace(0.9, 0.0, 528), min_sensitivity=0.9)
    assert not rule.certified
    assert rule.defer([0.0, 0.5, 1.0]).all()
    assert "needs about 29 events" in " ".join(rule.summary().notes)


def test_targets_that_are_met_with_room_leave_nothing_deferred():
    event, risk = cases(4000, sd=6.0)
    rule = fit_triage(event, risk, min_sensitivity=0.7, min_specificity=0.7)
    found = rule.evaluate(event, risk)
    assert rule.rule_out == rule.rule_in
    assert min(found.sensitivity.low, found.specificity.low) > 0.7


def test_with_many_classes_the_event_is_ruled_out_and_no_other_class_decided():
    data = gs.datasets.simulate(3000, classes=["a", "b", "c"], spread=3.0)
    rule = fit_triage(data.labels, data.probs, "b", min_sensitivity=0.9, min_ppv=0.8)
    assert set(rule.decide(data.probs)) == {"not b", "b", None}
    assert list(rule.evaluate(data.labels, data.probs).confusion.columns) == ["not b", "b", "deferred"]


def test_the_cost_rule_has_the_least_expected_cost():
    costs, data = (
        np.array([[0, 1, 4], [2, 0, 1], [30, 3, 0]]),
        gs.datasets.simulate(2000, classes=["a", "b", "c"]),
    )
    named = pd.DataFrame(costs, index=list("abc"), columns=list("abc")).iloc[::-1, [1, 2, 0]]
    rule, expected = cost_rule(named, 0.6), np.column_stack([data.probs @ costs, np.full(2000, 0.6)])
    assert rule.decide(data.probs).tolist() == [["a", "b", "c", None][k] for k in expected.argmin(axis=1)]
    labels, found = data.labels.map("abc".index).to_numpy(int), rule.evaluate(data.labels, data.probs)
    paid = np.column_stack([costs, np.full(3, 0.6)])[labels]
    assert found.expected_cost.estimate == pytest.approx(
        paid[np.arange(2000), expected.argmin(axis=1)].mean()
    )
    assert found.baseline_cost.estimate == pytest.approx(paid.mean(axis=0).min())
    assert found.cost_difference.high < 0


def test_two_costs_are_a_threshold_on_the_risk():
    rule = cost_rule([[0, 1], [9, 0]], 0.45, classes=["well", "ill"])
    assert "well if its risk of ill is below 5.0%, as ill from 55.0%" in rule.summary().notes[0]
    assert cost_rule([[0, 1], [9, 0]]).decide([0.0999, 0.1]).tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["triage", "costs"])
def test_a_rule_is_saved_with_its_calibrator_and_applied_to_a_file(kind, tmp_path, capsys):
    results = gs.GeometricCalibrationModel(DATA.labels[:5000], DATA.probs[:5000]).fit()
    rule = cost_rule([[0, 1], [40, 0]], 0.8, results)
    if kind == "triage":
        rule = fit_triage(
            DATA.labels[5000:],
            DATA.probs[5000:],
            min_sensitivity=0.9,
            min_specificity=0.9,
            calibrator=results,
        )
    gs.save(rule, tmp_path / "rule.json")
    assert gs.load(tmp_path / "rule.json") == rule
    DATA.frame[:500].to_csv(tmp_path / "cases.csv", index=False)
    run("apply", tmp_path / "rule.json", tmp_path / "cases.csv", "-o", tmp_path / "out.csv", capsys=capsys)
    applied = pd.read_csv(tmp_path / "out.csv")
    assert applied.decision.fillna("").tolist() == rule.decide(DATA.probs[:500]).fillna("").tolist()
    assert 0 < applied.deferred.sum() < 500


@pytest.mark.filterwarnings("ignore:Most of the risks are crowded")
def test_compare_and_plan_reach_the_risk_tools(tmp_path, capsys):
    DATA.frame.to_csv(tmp_path / "cases.csv", index=False)
    flags = [
        "--label",
        "label",
        "--classes",
        "usual,heavy",
        "--model",
        "old=naive_bayes",
        "--model",
        "heavy",
        "--json",
    ]
    found = json.loads(run("compare", tmp_path / "cases.csv", *flags, capsys=capsys))["differences"]["heavy"][
        "auroc"
    ]
    expected = gs.compare_models(EVENT, {0: DATA.frame.naive_bayes, 1: DATA.frame.heavy}).differences.loc[
        (1, "auroc")
    ]
    assert (found["low"], found["high"]) == pytest.approx((expected.low, expected.high))
    sizes = json.loads(
        run(
            "plan",
            "--prevalence",
            0.018,
            "--c-statistic",
            0.8,
            "--min-sensitivity",
            0.9,
            "--json",
            capsys=capsys,
        )
    )
    assert (sizes["auroc"], sizes["sensitivity_events"], sizes["sensitivity_cases"]) == (4252, 29, 1612)


def test_a_zone_that_misses_a_rare_event_warns_and_says_so_when_loaded(tmp_path):
    with pytest.warns(CalibrationWarning, match="Always deciding 'usual'.*Most cases of 'heavy'.*fit_triage"):
        gs.save(gs.deferral.fit_neutral_zone(DATA.labels, DATA.probs), tmp_path / "zone.json")
    assert "fit_triage" in gs.load(tmp_path / "zone.json").summary().notes[0]


def test_a_class_with_no_alpha_is_never_automated_and_spends_no_delta():
    zone = gs.deferral.fit_neutral_zone(
        [1] * 59 + [0] * 200, [0.99] * 59 + [0.01] * 200, alpha={1: 0.05, 0: None}
    )
    assert zone.decide([0.99, 0.0]).tolist() == [1, None]
    assert "No threshold can be certified" not in str(zone)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: threshold_measures(EVENT, RISK, [0.1, 5]), "threshold.*above 0 and below 1, not 5"),
        (lambda: threshold_measures(EVENT, RISK, []), "Give from 1"),
        (lambda: fit_triage(EVENT, RISK), "at least one target"),
        (lambda: fit_triage(EVENT, RISK, min_sensitivity=90), "min_sensitivity must be"),
        (lambda: fit_triage(EVENT, RISK, min_npv=0.5, min_ppv=0.4), "conflict"),
        (lambda: fit_triage(EVENT, RISK, min_npv=0.99, min_ppv=0.4, rule_out=0.3, rule_in=0.2), "conflict"),
        (lambda: fit_triage(EVENT, RISK, min_ppv=0.4, rule_out=0.1), "needs min_sensitivity or min_npv"),
        (lambda: fit_triage([0, 0], [0.1, 0.2], min_sensitivity=0.9), "No row has the event"),
        (lambda: cost_rule([[0, 1, 1], [5, 0, 1]]), r"shape \(2, 3\).*deferral_cost"),
        (lambda: cost_rule([[0, np.nan], [5, 0]]), "finite numbers"),
        (lambda: cost_rule([[0, 1], [5, 0]], -1), "deferral_cost must be"),
        (lambda: cost_rule(pd.DataFrame(np.eye(2), ["a", "b"], ["a", "c"])), "Label both"),
        (
            lambda: gs.deferral.fit_neutral_zone(EVENT, RISK, alpha={0: None, 1: None}),
            "Every class's alpha is None",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_triage_rule_gives_its_thresholds_in_the_classifiers_own_risks_too():
    """The map divides the odds by 9, so a calibrated 10% was 50%, and 50% was 90%."""
    ninth = gs.calibrators.GeometricCalibrator(A=[[1.0]], b=[np.log(9)], classes=[0, 1])
    rule = gs.decisions.TriageRule(
        classes=[0, 1], calibrator=ninth, event=1, out_below=0.1, in_from=0.5, promises=[], delta=0.05
    )
    text = rule.summary().tables[0].rows[0][1]
    assert "calibrated risk is below 10%" in text
    assert text.endswith("own risks, that is 50% and 90%.")
