from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError
from geostat.metrics.measures import LIMITS
from geostat.monitoring import monitor

BOTH_SIDES = {"min_observed_expected": 0.8, "max_observed_expected": 1.25}


def draw(n, seed, slope=1.0, shift=0.0, centre=-1.0):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(centre, 2.0, n))
    return 1.0 * (rng.random(n) < expit(slope * logit(risk) + shift)), risk


def joined(*parts):
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


REFERENCE = draw(2000, 0)
ZONE = gs.deferral.fit_neutral_zone(*draw(4000, 50), alpha=0.1)
# Four cases: their labels, their risks, and whether the rule below decides them.
Y, Q = np.array([1, 0, 1, 0]), np.array([0.9, 0.7, 0.15, 0.4])
COSTS = gs.decisions.cost_rule([[0, 1], [1, 0]], deferral_cost=0.35)
STAKES = np.array([0.06, 0.15, 0.35, 0.7])


def recursion(factors):
    r, means = np.zeros(4), []
    for own in factors:
        r = (r + 1) * own
        means.append(r.mean())
    return means


@pytest.mark.parametrize(
    ("limits", "excess"),
    [
        ({"max_observed_expected": 1.25}, Y / 1.25 - Q),
        ({"max_observed_expected": {0: 2.0}}, (1 - Y) / 2 - (1 - Q)),
        ({"min_observed_expected": 0.8}, 0.8 * Q - Y),
        ({"max_brier_score": 0.3}, 2 * (Y - Q) ** 2 / 0.3 - 1),
        ({"min_net_benefit": 0.1}, (1 - np.array([1, -0.25, 0, -0.25])) / 0.9 - 1),
        ({"max_log_loss": 0.5}, -np.log([0.9, 0.3, 0.15, 0.6]) / 0.5 - 1),
    ],
)
def test_a_limit_on_a_ratio_bets_on_each_cases_excess(limits, excess):
    watch = monitor(Y, Q, reference=REFERENCE, limits=limits, threshold=0.2)
    assert_allclose(10 ** watch.evidence["limits"], recursion(1 + np.outer(excess, STAKES)))
    assert watch.alarm_line == pytest.approx(np.log10(3 * 100_000 / 0.05))


@pytest.mark.parametrize(
    ("limits", "options", "counted"),
    [
        ({"min_accuracy": 0.8}, {}, [0, 1, 1, 0]),
        ({"min_class_recall": {0: 0.8}}, {}, [None, 1, None, 0]),
        ({"min_sensitivity": 0.8}, {"threshold": 0.4}, [0, None, 1, None]),
        ({"min_specificity": 0.8}, {"threshold": 0.4}, [None, 1, None, 1]),
        ({"min_ppv": 0.8}, {"threshold": 0.4}, [0, 1, None, 1]),
        ({"min_npv": 0.8}, {"threshold": 0.4}, [None, None, 1, None]),
        ({"min_sensitivity": 0.8}, {"threshold": 0.4, "event": 0}, [None, 1, None, 0]),
        ({"min_specificity": 0.8}, {"rule": COSTS}, [None, 1, None, 0]),
        ({"max_automated_error": 0.2}, {"rule": COSTS}, [0, 1, 1, None]),
        ({"max_deferral_rate": 0.2}, {"rule": COSTS}, [0, 0, 0, 1]),
        ({"min_error_capture": 0.8}, {"rule": COSTS}, [None, 1, 1, None]),
    ],
)
def test_a_limit_on_a_share_is_a_bernoulli_likelihood_ratio(limits, options, counted):
    odds = 0.25 * np.array([1.4, 2, 3, 5])
    ratios = {1: odds / (1 + odds) / 0.2, 0: 1 / (1 + odds) / 0.8, None: np.ones(4)}
    watch = monitor(Y, Q, reference=REFERENCE, limits=limits, **options)
    assert_allclose(10 ** watch.evidence["limits"], recursion(ratios[each] for each in counted))


def test_each_limit_of_a_plan_is_watched_or_listed():
    watch = monitor(Y, Q, reference=REFERENCE, rule=COSTS, threshold=0.4, limits=dict.fromkeys(LIMITS, 0.5))
    assert {"min_auroc", "max_ece", "min_calibration_slope", "max_log_loss_increase"} <= set(watch.unwatched)
    assert not {"min_accuracy", "max_brier_score", "min_npv", *BOTH_SIDES} & set(watch.unwatched)
    assert "min_auroc" in watch.summary().as_text()


def test_a_new_class_mix_that_stays_calibrated_is_change_and_no_harm():
    watch = monitor(*joined(draw(2000, 1), draw(4000, 2, centre=0.5)), reference=REFERENCE, limits=BOTH_SIDES)
    assert (watch.verdict, watch.is_harmed) == ("changed, with no limit broken", False)
    onset, ended = watch.alarms.loc["outputs", ["onset", "ended"]]
    assert (abs(onset - 2000) < 100, pd.isna(ended)) == (True, True)


def test_with_no_limit_a_change_is_not_said_to_be_harmless():
    watch = monitor(*draw(2000, 2, centre=0.5), reference=REFERENCE)
    assert watch.summary().title.endswith("changed, with no limit broken (none is watched)")


@pytest.mark.parametrize(("shift", "direction"), [(2.0, "above 1.25"), (-2.0, "below 0.8")])
def test_a_breach_has_an_onset_and_ends_only_once_the_limit_is_shown_to_hold(shift, direction):
    log = joined(draw(3000, 1), draw(2000, 2, shift=shift), draw(4000, 3))
    watch = monitor(*log, reference=REFERENCE, limits=BOTH_SIDES)
    alarm = watch.alarms.loc["limits"]
    assert (watch.verdict, alarm["direction"]) == ("a limit is broken", f"O:E of 1 {direction}")
    assert [alarm["onset"], alarm["ended"]] == pytest.approx([3000, 5000], abs=100)
    rows = slice(alarm["onset"], alarm["ended"])
    assert watch.episodes.loc[0, "estimate"] == pytest.approx(log[0][rows].sum() / log[1][rows].sum())
    soon = monitor(log[0][:5050], log[1][:5050], reference=REFERENCE, limits=BOTH_SIDES)
    assert pd.isna(soon.alarms.loc["limits", "ended"])


def test_a_breach_that_shrinks_or_comes_back_has_not_ended():
    first = draw(2000, 2, shift=2.0)
    smaller = joined(first, draw(20_000, 3, shift=0.75))
    assert smaller[0][2000:].sum() / smaller[1][2000:].sum() > 1.25
    assert monitor(*smaller, reference=REFERENCE, limits=BOTH_SIDES).episodes["ended"].isna()[0]
    again = monitor(
        *joined(first, draw(4000, 3), draw(1000, 4, shift=2.0)), reference=REFERENCE, limits=BOTH_SIDES
    )
    assert pd.isna(again.alarms.loc["limits", "ended"])
    assert again.episodes["onset"][:2].tolist() == pytest.approx([6000, 0], abs=100)


def test_a_short_episode_inside_a_lasting_change_is_found_with_the_column_that_moved():
    parts = [draw(4000, 1), draw(6000, 2, centre=-0.6), draw(1500, 3, centre=-4), draw(6000, 4, centre=-0.6)]
    rng, cases = np.random.default_rng(0), np.arange(17_500)
    is_during = (cases >= 10_000) & (cases < 11_500)
    frame = pd.DataFrame(
        {
            "shop": np.where(rng.random(17_500) < np.where(is_during, 0.6, 0.1), "new", "old"),
            "age": rng.normal(50, 10, 17_500),
            "id": cases.astype(str)[rng.permutation(17_500)],
        }
    )
    watch = monitor(None, joined(*parts)[1], reference=REFERENCE, covariates=frame)
    short, lasting = (watch.episodes.loc[place] for place in (0, 1))
    assert [short["onset"], short["ended"]] == pytest.approx([10_000, 11_500], abs=30)
    assert (abs(lasting["onset"] - 4000) < 500, pd.isna(lasting["ended"])) == (True, True)
    assert watch.moved.loc[0].index.tolist() == ["shop"]
    assert watch.moved.loc[(0, "shop")].tolist() == [
        "new",
        pytest.approx(0.1, abs=0.02),
        pytest.approx(0.6, abs=0.04),
    ]


def test_a_lasting_change_is_not_seen_to_end_as_the_ranks_get_used_to_it():
    watch = monitor(None, draw(40_000, 2, centre=-0.3)[1], reference=draw(200, 0))
    assert watch.episodes["ended"].isna().all()


def test_a_break_in_a_small_segment_is_caught_and_named():
    (labels, risk), rng = draw(30_000, 1), np.random.default_rng(0)
    shops = pd.DataFrame({"shop": rng.choice(list("abcd"), 30_000, p=[0.03, 0.32, 0.32, 0.33])})
    broken = np.flatnonzero((shops["shop"] == "a") & (shops.index >= 10_000))
    risk[broken] = rng.permutation(risk[broken])
    assert not monitor(labels, risk, reference=REFERENCE, rule=ZONE).is_harmed
    alarm = monitor(labels, risk, reference=REFERENCE, rule=ZONE, covariates=shops, by="shop").alarms.loc[
        "error"
    ]
    assert alarm["direction"] == "error above 10% among automated cases, where shop is 'a'"
    assert 10_000 < alarm["case"] < 15_000


def test_a_segment_has_half_the_weight_and_only_its_own_cases():
    shops, limits = pd.DataFrame({"shop": [1, None, 1, None]}), {"max_observed_expected": 1.25}
    options = {"reference": REFERENCE, "covariates": shops, "by": "shop"}
    factors = 1 + np.outer(Y / 1.25 - Q, STAKES)
    (a, c), (b, d) = recursion(factors[::2]), recursion(factors[1::2])
    own = np.array([a, max(a, b), max(b, c), max(c, d)])
    assert_allclose(10 ** monitor(Y, Q, subgroup_limits=limits, **options).evidence["limits"], own)
    both = 10 ** monitor(Y, Q, limits=limits, **options).evidence["limits"]
    assert_allclose(both, np.maximum(own, recursion(factors)) / 2)


def test_a_few_lost_labels_do_not_hide_a_break():
    labels, risk = joined(draw(10_000, 1), draw(20_000, 2, slope=0.0))
    labels[np.random.default_rng(0).choice(30_000, 25)] = np.nan
    watch = monitor(labels, risk, reference=REFERENCE, rule=ZONE, label_delay=500)
    assert watch.alarms.loc[["error", "calibration"], "case"].between(10_000, 10_100).all()
    assert watch.labels_lost == np.isnan(labels[:-500]).sum()
    assert watch.periods.xs("labels_lost", level="measure")["estimate"].sum() == watch.labels_lost
    assert watch.periods.xs("accuracy", level="measure")["estimate"][:-1].notna().all()
    with pytest.warns(CalibrationWarning, match="say in label_delay"):
        waiting = monitor(labels, risk, reference=REFERENCE, rule=ZONE)
    assert waiting.alarms.loc["error", "case"] == watch.alarms.loc["error", "case"]


def test_a_missing_label_counts_as_the_one_that_suits_the_limit():
    for limits, label in [({"max_observed_expected": 1.25}, 0), ({"min_observed_expected": 0.8}, 1)]:
        gap, filled = (
            monitor([1, own, 1, 0], Q, reference=REFERENCE, limits=limits, label_delay=0)
            for own in (None, label)
        )
        assert gap.evidence["limits"].equals(filled.evidence["limits"])


def test_lost_events_raise_no_alarm_of_harm_and_no_all_clear():
    labels, risk = draw(10_000, 1)
    labels[(labels == 1) & (np.arange(10_000) % 3 > 0)] = np.nan
    with pytest.warns(CalibrationWarning, match="The lost labels could hide a breach"):
        watch = monitor(labels, risk, reference=REFERENCE, limits=BOTH_SIDES, label_delay=100)
    assert watch.verdict == "cannot tell"


def test_errors_that_lose_their_labels_give_no_all_clear():
    labels, risk = draw(6000, 1, slope=0.5)
    labels[(labels != (risk > 0.5)) & ~ZONE.defer(risk)] = np.nan
    with pytest.warns(CalibrationWarning, match="at worst they would show error above 10%"):
        assert monitor(labels, risk, reference=REFERENCE, rule=ZONE, label_delay=100).verdict == "cannot tell"


@pytest.mark.parametrize("delay", ["2 days", "48h", timedelta(days=2), np.timedelta64(2, "D"), 30])
def test_a_label_is_lost_once_its_delay_has_passed(delay):
    labels, risk = draw(100, 1)
    labels[[60, 69, 70, 99]] = np.nan
    times = pd.Timestamp(2026, 1, 1) + pd.to_timedelta(np.arange(100) // 10, "D")
    options = {} if isinstance(delay, int) else {"times": times}
    assert monitor(labels, risk, reference=REFERENCE, label_delay=delay, **options).labels_lost == 2


def test_an_audit_of_no_case_cannot_tell():
    with pytest.warns(CalibrationWarning, match="No audited case has a label"):
        watch = monitor(*draw(2000, 1), reference=REFERENCE, rule=ZONE, audited=np.zeros(2000))
    assert (watch.verdict, watch.is_blind) == ("cannot tell", True)


def test_an_audit_of_automated_cases_alone_says_nothing_of_a_limit_on_all():
    labels, risk = draw(4000, 1)
    limits = {"min_accuracy": 0.5, "max_automated_error": 0.2}
    with pytest.warns(CalibrationWarning, match="cannot watch min_accuracy"):
        watch = monitor(
            labels, risk, reference=REFERENCE, rule=ZONE, audited=~ZONE.defer(risk), limits=limits
        )
    assert (list(watch.unwatched), watch.verdict) == (["min_accuracy"], "cannot tell")


def test_with_no_labels_only_the_share_deferred_is_watched():
    limits = {"max_deferral_rate": 0.6, "min_accuracy": 0.7}
    quiet = monitor(None, draw(2000, 1)[1], reference=REFERENCE, rule=ZONE, limits=limits)
    assert (quiet.verdict, quiet.unwatched["min_accuracy"]) == ("cannot tell", "it needs labels")
    doubtful = monitor(None, np.full(200, 0.5), reference=REFERENCE, rule=ZONE, limits=limits)
    assert doubtful.alarms.loc["limits", "direction"] == "share deferred above 60%"


@pytest.mark.parametrize("limits", [{"max_brier_score": 0.25}, {"min_accuracy": 0.8}])
def test_harder_first_cases_of_groups_break_no_limit_until_they_get_worse(limits):
    def visits(seed, slope=1.0):
        rng = np.random.default_rng(seed)
        z = rng.normal(0, np.tile([1.0, 6, 6], 3000))
        return rng.random(9000) < expit(slope * z), expit(z), seed * 3000 + np.arange(9000) // 3

    for slope, is_harmed in [(1.0, False), (-1.0, True)]:
        labels, risk, groups = visits(2, slope)
        assert monitor(labels, risk, groups=groups, reference=visits(1), limits=limits).is_harmed is is_harmed


def test_each_period_shows_what_its_probabilities_expect():
    watch = monitor(None, Q, reference=REFERENCE, rule=COSTS, threshold=0.4)
    found = watch.periods["estimate"].droplevel("period")
    expected = {
        "accuracy": (0.9 + 0.7 + 0.85 + 0.6) / 4,
        "automated_error": (0.1 + 0.3 + 0.15) / 3,
        "brier_score": np.mean(2 * Q * (1 - Q)),
        "log_loss": -np.mean(Q * np.log(Q) + (1 - Q) * np.log(1 - Q)),
        "auroc": roc_auc_score([1] * 4 + [0] * 4, np.tile(Q, 2), sample_weight=np.append(Q, 1 - Q)),
        "sensitivity": 2.0 / 2.15,
        "specificity": 0.85 / 1.85,
        "ppv": 2.0 / 3,
        "npv": 0.85,
    }
    assert {key: found[f"expected_{key}"] for key in expected} == pytest.approx(expected)
    assert "raise no alarm and clear none" in " ".join(watch.summary().as_text().split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"min_acuracy": 0.8}}, "Did you mean min_accuracy"),
        ({"limits": {"min_accuracy": 80}}, "For 5%, write 0.05"),
        ({"limits": {"max_log_loss": "low"}}, "must be a number"),
        ({"limits": {"max_observed_expected": {"ill": 2}}}, "The class of max_observed_expected"),
        ({"limits": [0.8]}, "as a dict"),
        ({"limits": {"min_sensitivity": 0.9}}, "needs a threshold or a rule"),
        ({"limits": {"max_deferral_rate": 0.2}}, "a limit on a rule"),
        ({"by": "shop"}, "Pass those as covariates="),
        ({"by": "shop", "covariates": pd.DataFrame({"town": Y})}, "no column 'shop'"),
        ({"by": "shop", "covariates": pd.DataFrame({"shop": Y})}, "there are none"),
        ({"subgroup_limits": BOTH_SIDES}, "Name the column of segments"),
        ({"label_delay": "a month"}, "like '30 days'"),
        ({"label_delay": "30 days"}, "needs dates"),
        ({"label_delay": -1}, "label_delay"),
        ({"threshold": 10}, "threshold"),
    ],
)
def test_a_limit_or_option_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        monitor(Y, Q, reference=REFERENCE, **options)


def test_censored_outcomes_are_refused_with_the_reason():
    outcome = gs.censored(np.arange(1, 2001), REFERENCE[0].astype(int), horizon=1000)
    for labels, reference in [(outcome, REFERENCE), (None, (outcome, REFERENCE[1]))]:
        with pytest.raises(InputError, match="estimated from all cases"):
            monitor(labels, draw(2000, 1)[1], reference=reference)


def test_the_coverage_of_prediction_sets_is_watched():
    sets = gs.deferral.fit_prediction_sets(*draw(4000, 50), coverage=0.95)
    assert monitor(*draw(4000, 1), reference=REFERENCE, rule=sets).alarms.empty
    alarms = monitor(*draw(4000, 1, slope=0.3), reference=REFERENCE, rule=sets).alarms
    assert alarms.loc["error", "direction"] == "coverage below 95%"


def test_a_map_with_covariates_needs_them_for_the_log_and_the_reference():
    def cases(seed):
        return *joined(draw(1000, seed), draw(1000, seed + 1, shift=2.0)), pd.DataFrame(
            {"sex": np.repeat(["f", "m"], 1000)}
        )

    (*rows, frame), (*earlier, _), (labels, risk, _) = cases(1), cases(3), cases(5)
    fitted = gs.GeometricCalibrationModel(*rows, covariates=frame).fit()
    options = {
        "reference": earlier,
        "calibrator": fitted,
        "limits": BOTH_SIDES,
        "covariates": frame,
        "by": "sex",
    }
    with pytest.raises(InputError, match=r"In the reference: .* reference_covariates="):
        monitor(labels, risk, **options)
    assert not monitor(labels, risk, reference_covariates=frame, **options).is_harmed
    assert monitor(labels, risk, **options | {"calibrator": None}).is_harmed
