import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError
from geostat.monitoring import monitor
from geostat.monitoring.evidence import rank_density, sequential_ranks, shiryaev_roberts


def draw(n, seed, slope=1.0, shift=0.0, centre=0.0):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(centre, 2.5, n))
    return 1.0 * (rng.random(n) < expit(slope * logit(risk) + shift)), risk


def changed(seed=1, n=3000, **change):
    return tuple(map(np.append, draw(1000, seed), draw(n, seed + 100, **change)))


REFERENCE = draw(2000, 0)
ZONE = gs.deferral.fit_neutral_zone(*draw(4000, 50), alpha=0.08)


def test_the_recursion_is_the_one_stated():
    r, expected, factors = 0.0, [], [0.5, 3.0, 0.1, 2.0]
    for f in factors:
        r = (r + 1) * f
        expected.append(r)
    assert_allclose(np.exp(shiryaev_roberts(np.log(factors))), expected)


def test_sequential_ranks_count_what_came_before():
    levels = np.random.default_rng(0).integers(40, size=900)
    ranks, jitter = (
        sequential_ranks(levels, 100, np.random.default_rng(1)),
        np.random.default_rng(1).random(800),
    )
    expected = [
        ((levels[:t] < levels[t]).sum() + u * (levels[: t + 1] == levels[t]).sum()) / (t + 1)
        for t, u in enumerate(jitter, 100)
    ]
    assert_allclose(ranks, expected)


def test_ranks_are_uniform_even_when_nearly_all_are_tied():
    levels = 1 * (np.random.default_rng(0).random(20_000) < 0.03)
    assert stats.kstest(sequential_ranks(levels, 10, np.random.default_rng(1)), "uniform").pvalue > 0.01


def test_a_rank_density_is_the_likelihood_ratio_in_score_order():
    density = rank_density(np.array([1, 0]), np.array([1.0, 3.0]), np.array([5.0, 5.0]))
    assert_allclose([density[0], density[-1], density.mean()], [0.5 / 0.75, 0.5 / 0.25, 1])


def test_a_map_that_was_always_wrong_raises_few_alarms():
    """With delta = 20%, more than 15 alarms in 40 runs has a chance under 0.3%."""
    runs = [
        monitor(*draw(1500, seed, 0.5, 1), reference=draw(400, 1000 + seed, 0.5, 1), horizon=1500, delta=0.2)
        for seed in range(40)
    ]
    assert sum(len(watch.alarms) > 0 for watch in runs) <= 15


@pytest.mark.parametrize(
    ("change", "detector", "direction"),
    [
        ({"slope": 0.6}, "calibration", "more over-confident"),
        ({"slope": 2.0}, "calibration", "more under-confident"),
        ({"shift": 1.0}, "calibration", "more cases of 1"),
        ({"shift": -1.0}, "calibration", "fewer cases of 1"),
        ({"centre": 1.0}, "outputs", "higher probabilities of 1"),
    ],
)
def test_a_change_is_seen_after_it_starts_and_is_named(change, detector, direction):
    alarms = monitor(*changed(**change), reference=REFERENCE).alarms
    assert list(alarms.index) == [detector]
    assert alarms.loc[detector, "case"] >= 1000
    assert alarms.loc[detector, "direction"].startswith(direction)


def test_the_error_detector_is_an_average_of_bernoulli_ratios():
    watch = monitor([0] * 8, np.linspace(0.99, 0.999, 8), reference=REFERENCE, rule=ZONE)
    ratios = np.array([1.4, 2, 3, 5]) / (1 + 0.08 * np.array([0.4, 1, 2, 4]))
    assert_allclose(
        10 ** watch.evidence["error"], np.cumsum(ratios ** np.arange(1, 9)[:, None], axis=0).mean(axis=1)
    )
    assert watch.alarm_line == pytest.approx(np.log10(3 * 100_000 / 0.05))


def test_each_promise_of_a_triage_rule_is_watched():
    rule = gs.decisions.fit_triage(*draw(4000, 50), min_sensitivity=0.95, min_ppv=0.9)
    assert monitor(*changed(), reference=REFERENCE, rule=rule).alarms.empty
    for shift, direction in [(2.0, "sensitivity below 95%"), (-2.0, "PPV below 90%")]:
        alarms = monitor(*changed(shift=shift), reference=REFERENCE, rule=rule).alarms
        assert alarms.loc["error", "direction"] == direction
    labels, risk = changed()
    audited = (np.arange(4000) % 5 == 0) & ~rule.defer(risk)
    with pytest.raises(InputError, match="Draw the audit from all of them"):
        monitor(labels, risk, reference=REFERENCE, rule=rule, audited=audited)


def test_a_longer_log_has_the_same_past():
    (labels, risk), audited = changed(slope=0.4), np.random.default_rng(0).random(4000) < 0.3
    short, long = (
        monitor(
            labels[:n],
            risk[:n],
            reference=REFERENCE,
            rule=ZONE,
            audited=audited[:n],
            times=np.arange(n) // 10,
        )
        for n in (1700, 4000)
    )
    pd.testing.assert_frame_equal(short.evidence, long.evidence.iloc[:1700], check_exact=True)
    unlabelled = monitor(None, risk, reference=REFERENCE, rule=ZONE, times=np.arange(4000) // 10)
    assert unlabelled.evidence["outputs"].equals(long.evidence["outputs"])
    assert unlabelled.alarm_line == long.alarm_line


def test_late_labels_of_one_class_hold_the_detectors_and_raise_no_alarm():
    labels, risk = changed()
    late = np.where((labels == 1) & (np.arange(4000) >= 3000), np.nan, labels)
    watch = monitor(late, risk, reference=REFERENCE, rule=ZONE, period=1000)
    assert watch.alarms.empty
    assert watch.cases_read["calibration"] == np.isnan(late).argmax()
    assert watch.periods.xs("accuracy", level="measure")["estimate"].isna().tolist() == [False] * 3 + [True]


def test_labels_of_deferred_cases_alone_are_not_taken_for_a_sample():
    labels, risk = changed()
    with pytest.warns(CalibrationWarning, match="say which were audited"):
        watch = monitor(np.where(ZONE.defer(risk), labels, np.nan), risk, reference=REFERENCE, rule=ZONE)
    assert watch.is_blind
    assert watch.summary().title.startswith("Monitoring of 4,000 cases: cannot tell")


def test_an_audit_is_weighted_back_and_complaints_are_left_out():
    labels, risk = changed()
    audited, deferred, wrong = np.arange(4000) % 10 == 0, ZONE.defer(risk), labels != (risk > 0.5)
    known = np.where(audited | deferred | wrong, labels, np.nan)
    watch = monitor(known, risk, reference=REFERENCE, rule=ZONE, audited=audited)
    found, error = watch.periods["estimate"].droplevel("period"), wrong[audited & ~deferred].mean()
    assert watch.alarms.empty
    assert found["automated_error"] == pytest.approx(error)
    assert 1 - found["accuracy"] == pytest.approx((wrong & deferred).mean() + error * (~deferred).mean())
    assert "were not due one" in " ".join(watch.summary().notes)


def test_an_audit_with_no_labels_for_deferred_cases_says_nothing_of_them():
    labels, risk = changed(slope=0.3)
    audited = (np.arange(4000) % 2 == 0) & ~ZONE.defer(risk)
    watch = monitor(
        np.where(audited, labels, np.nan),
        risk,
        reference=REFERENCE,
        rule=ZONE,
        audited=audited,
        deferred_labelled=False,
    )
    assert set(watch.alarms.index) == {"calibration", "error"}
    assert watch.periods.xs("accuracy", level="measure")["estimate"].isna().all()


def test_an_audit_that_picks_doubtful_cases_is_noticed():
    labels, risk = changed()
    with pytest.warns(CalibrationWarning, match="Audited cases are less confident"):
        monitor(labels, risk, reference=REFERENCE, rule=ZONE, audited=np.abs(risk - 0.5) < 0.42)


def test_repeated_rows_of_a_group_raise_no_alarm():
    rows = np.arange(20_000) // 20
    labels, risk = (each[rows] for each in draw(1000, 3))
    assert not monitor(labels, risk, reference=REFERENCE).alarms.empty
    assert monitor(labels, risk, reference=(*REFERENCE, -1 - np.arange(2000)), groups=rows).alarms.empty
    with pytest.warns(CalibrationWarning, match="Every group of the log is in the reference"):
        monitor(None, risk, reference=(*REFERENCE, np.arange(2000).astype(str)), groups=rows)


def test_an_unsorted_log_gives_the_sorted_ones_alarms():
    (labels, risk), times = changed(shift=1.0), pd.date_range("2026-01-01", periods=4000, freq="h")
    order, expected = (
        np.random.default_rng(0).permutation(4000),
        monitor(labels, risk, reference=REFERENCE).alarms,
    )
    alarms = monitor(labels[order], risk[order], reference=REFERENCE, times=times[order].astype(str)).alarms
    assert alarms.drop(columns=["time", "row"]).equals(expected)
    assert (order[alarms["row"]].tolist(), alarms["time"].tolist()) == (
        alarms["case"].tolist(),
        list(times[alarms["case"]]),
    )


def test_a_day_listed_by_score_is_no_change():
    labels, risk = draw(4000, 4)
    order = np.lexsort((risk, np.arange(4000) // 1000))
    assert monitor(
        labels[order], risk[order], reference=REFERENCE, times=np.arange(4000) // 1000
    ).alarms.empty


def test_an_empty_period_and_one_of_a_single_case_are_shown():
    times = ["2026-01-05"] * 50 + ["2026-03-01T00:30+00:00"] + ["2026-04-30 23:59:59"] * 49
    watch = monitor(*draw(100, 5), reference=REFERENCE, rule=ZONE, times=times)
    cases = watch.periods.xs("cases", level="measure")["estimate"]
    assert cases.to_dict() == {"2026-01": 50, "2026-02": 0, "2026-03": 1, "2026-04": 49}
    assert "2026-02" in watch.summary().as_text()


def test_a_log_past_the_horizon_states_its_own_bound():
    with pytest.warns(CalibrationWarning, match="up to 20%"):
        monitor(*changed(), reference=REFERENCE, horizon=1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": draw(199, 0)}, "199 rows, too few"),
        ({"reference": (None, REFERENCE[1])}, "reference needs them too"),
        ({"reference": draw(300, 6)}, "Start the log after the reference"),
        ({"reference": REFERENCE[1]}, "must be \\(labels, probs\\)"),
        ({"reference": (REFERENCE[0], 5 * REFERENCE[1])}, "In the reference: Row"),
        ({"groups": np.arange(300)}, "labels, probs, groups"),
        ({"times": ["2026-01-02"] * 7 + ["03/04/2026"] * 293}, "Row 7 has the time '03/04/2026'"),
        ({"times": [None] + ["2026-01-02"] * 299}, "Row 0 has no value in times"),
        ({"times": ["1996-01-02"] + ["2026-01-02"] * 299, "period": "day"}, "runs from 1996-01-02"),
        ({"times": ["2026-01-02 00:00:00 UTC"] * 299 + ["1900-01-01"]}, "Row 299 .* stands for no time"),
        ({"times": [30102025] * 150 + [1112025] * 150}, "out of order as numbers"),
        ({"period": "month"}, "needs dates"),
        ({"audited": ["no"] * 300}, "Row 0 has .*'no'.* in audited"),
        ({"rule": "zone.json"}, "rule must be"),
        (
            {"rule": gs.deferral.fit_neutral_zone(*REFERENCE, groups=np.arange(2000) // 2)},
            "certified on groups",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        monitor(*draw(300, 6), **{"reference": REFERENCE} | options)


def test_the_rows_that_fitted_the_map_are_no_reference():
    results = gs.GeometricCalibrationModel(*REFERENCE).fit()
    with pytest.raises(InputError, match="fitted on and the reference"):
        monitor(*draw(300, 6), reference=REFERENCE, calibrator=results)


def test_the_plot_crosses_its_line_where_the_alarm_is():
    from matplotlib.figure import Figure

    watch = monitor(*changed(shift=1.0), reference=REFERENCE)
    ax = gs.plots.monitoring_evidence(watch, ax=Figure().subplots())
    x, y = next(line for line in ax.lines if line.get_gid() == "calibration").get_data()
    assert 0 <= watch.alarms["case"].item() - x[np.argmax(y >= watch.alarm_line)] < 4


def visits(n, seed):
    """Three rows a patient, on one day, of which the first is the hardest."""
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(0, np.tile([1.5, 6, 6], n)))
    return rng.random(3 * n) < risk, risk, seed * n + np.arange(3 * n) // 3


def test_harder_first_visits_are_no_change_and_no_broken_promise():
    labels, risk, groups = visits(3000, 1)
    zone = gs.deferral.fit_neutral_zone(labels, risk, groups=groups, alpha=0.1)
    labels, risk, groups = visits(3000, 2)
    assert (labels != (risk > 0.5))[::3][~zone.defer(risk)[::3]].mean() > 0.15
    watch = monitor(labels, risk, reference=visits(3000, 3), rule=zone, groups=groups, times=groups // 100)
    assert watch.alarms.empty


def test_an_audit_may_change_its_rate_while_deferrals_rise():
    rule = gs.decisions.fit_triage(*draw(4000, 50), min_sensitivity=0.97, min_specificity=0.97)
    risk = np.append(np.full(4000, 0.001), draw(4000, 2)[1])
    audited = np.random.default_rng(0).random(8000) < np.repeat([0.5, 0.05], 4000)
    assert list(monitor(None, risk, reference=REFERENCE, rule=rule, audited=audited).alarms.index) == [
        "outputs"
    ]


def test_one_lost_label_late_in_the_log_is_not_passed_over():
    labels, risk = changed()
    labels[3000] = np.nan
    with pytest.warns(CalibrationWarning, match="case 3,000 is due and has not come, so 999 later"):
        assert monitor(labels, risk, reference=REFERENCE).is_blind


def test_the_summary_shows_the_class_that_moved_from_the_reference():
    rng = np.random.default_rng(0)
    before, after = rng.dirichlet(np.ones(8), 500), rng.dirichlet([1, 1, 1, 1, 1, 1, 3, 1], 500)
    titles = [table.title for table in monitor(None, after, reference=(None, before)).summary().tables]
    assert next(title for title in titles if title.startswith("Class")) == "Class 6"


@pytest.mark.parametrize("accuracy", [1.0, 0.9])
def test_outputs_of_0_and_1_whose_labels_flip_raise_an_alarm(accuracy):
    rng = np.random.default_rng(0)
    before, after = rng.integers(2, size=(2, 300))
    reference = (np.where(rng.random(300) < accuracy, before, 1 - before), 1.0 * before)
    assert monitor(1 - after, 1.0 * after, reference=reference).alarms.loc["calibration", "case"] < 50


def test_outputs_of_0_and_1_that_err_twice_as_often_are_soon_seen():
    rng = np.random.default_rng(0)
    decided = rng.integers(2, size=4000)
    labels = decided ^ (rng.random(4000) < np.repeat([0.05, 0.12], 2000))
    watch = monitor(labels[2000:], 1.0 * decided[2000:], reference=(labels[:2000], 1.0 * decided[:2000]))
    assert watch.alarms.loc["calibration", "case"] < 1500


@pytest.mark.parametrize("steps", [10, 7])
def test_coarse_risks_give_the_same_evidence_in_float32(steps):
    (labels, risk), reference = draw(3000, 1), (REFERENCE[0], np.round(REFERENCE[1] * steps) / steps)
    risk = np.round(risk * steps) / steps
    single, double = (monitor(labels, risk.astype(kind), reference=reference) for kind in ("f4", "f8"))
    pd.testing.assert_frame_equal(single.evidence, double.evidence)
    assert single.alarms.empty


def test_the_order_of_the_reference_and_within_a_day_plays_no_part():
    (labels, risk), days = changed(shift=1.0), np.arange(4000) // 100
    rows, earlier = (np.random.default_rng(0).permutation(n) for n in (4000, 2000))
    reference = (REFERENCE[0][earlier], REFERENCE[1][earlier])
    pd.testing.assert_frame_equal(
        monitor(labels[rows], risk[rows], reference=reference, times=days[rows]).evidence,
        monitor(labels, risk, reference=REFERENCE, times=days).evidence,
    )


def test_the_event_is_1_whatever_the_order_of_the_columns():
    def figures(columns):
        log, reference = (
            (y, pd.DataFrame({0: 1 - risk, 1: risk})[columns])
            for y, risk in (draw(500, 1, shift=1), REFERENCE)
        )
        return monitor(*log, reference=reference).periods["estimate"].sort_index()

    pd.testing.assert_series_equal(figures([1, 0]), figures([0, 1]))


def test_a_periods_calibration_error_does_not_cancel_between_two_classes():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.3, 0.7, 20_000)
    watch = monitor(rng.random(20_000) < truth - 0.25, truth, reference=REFERENCE, period=20_000)
    assert watch.periods["estimate"].droplevel("period")["l2_error"] == pytest.approx(0.25, abs=0.01)
