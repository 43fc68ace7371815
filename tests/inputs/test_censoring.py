import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inference.means import Spread
from geostat.inputs.censoring import censored
from geostat.inputs.sample import read_sample

PEERS = Path(__file__).parent.parent / "fixtures" / "peers"
R = json.loads((PEERS / "censoring.json").read_text())["mgus2"]
MGUS = pd.read_csv(PEERS / "mgus2.csv")
STATES = pd.DataFrame({0: 1 - MGUS.malignancy - MGUS.death, 1: MGUS.malignancy, 2: MGUS.death})
TIME, STATUS, RISK = [1, 2, 2, 4, 5, 5, 9], [1, 0, 1, 0, 0, 1, 1], [0.5] * 7


def read(outcome, probs, **options):
    return read_sample(outcome, probs, allow_censored=True, **options)


def incidences(sample):
    return [sample.mean(sample.labels == cause) for cause in (1, 2)]


def test_an_event_comes_before_a_censoring_at_the_same_time_and_the_horizon_is_included():
    # One of the 5 left after the event at 2 is lost then, and one of the 4 left at 4.
    sample = read(censored(TIME, STATUS, 5), RISK)
    assert sample.labels.tolist() == [1, 0, 1, 0, 0, 1, 0]
    assert sample.weights == pytest.approx([1, 0, 1, 0, 5 / 3, 5 / 3, 5 / 3])
    assert sample.class_counts.tolist() == [2, 3]


@pytest.mark.parametrize("key", ["incidence", "weighted"])
def test_the_weighted_shares_and_their_errors_are_aalen_and_johansens(key):
    weights = np.where(MGUS.sex == "F", 3, 1) if key == "weighted" else None
    sample = read(censored(MGUS.time, MGUS.status, 120), STATES, sampling_weights=weights)
    assert incidences(sample) == pytest.approx(R[key]["estimate"], abs=1e-9)
    for cause, share, error in zip((1, 2), incidences(sample), R[key]["se"], strict=True):
        spread = Spread.of(((sample.labels == cause) - share) / sample.nobs, sample.design)
        assert spread.variance**0.5 == pytest.approx(error, rel=0.05)


def test_censoring_is_estimated_within_levels_and_anew_in_each_part():
    whole = read(censored(MGUS.time, MGUS.status, 120), STATES)
    within = read(censored(MGUS.time, MGUS.status, 120, by=MGUS.sex), STATES)
    mixture = sum(np.mean(MGUS.sex == sex) * np.array(R["by_sex"][sex]["estimate"]) for sex in "FM")
    assert incidences(within) == pytest.approx(mixture, abs=1e-9)
    women = whole.take((MGUS.sex == "F").to_numpy())
    assert incidences(women) == pytest.approx(R["by_sex"]["F"]["estimate"], abs=1e-9)


def test_one_cause_against_the_rest_keeps_its_incidence():
    sample = read(censored(MGUS.time, MGUS.status, 120, event=2), MGUS.death)
    assert sample.mean(sample.labels == 1) == pytest.approx(R["incidence"]["estimate"][1], abs=1e-9)


def test_a_status_may_be_text_and_its_columns_in_any_order():
    status = MGUS.status.map({0: "lost", 1: "malignancy", 2: "death"})
    probs = STATES.set_axis(["alive", "malignancy", "death"], axis=1)[["death", "alive", "malignancy"]]
    sample = read(censored(MGUS.time, status, 120, censored_as="lost"), probs[::-1])
    shares = [sample.mean(sample.labels == column) for column in (2, 0)]
    assert shares == pytest.approx(R["incidence"]["estimate"], abs=1e-9)


@pytest.mark.parametrize(
    "status", [np.array(STATUS, bool), np.array(STATUS, float), pl.Series(STATUS), list(map(str, STATUS))]
)
def test_a_status_is_read_from_any_container(status):
    assert read(censored(pl.Series(TIME), status, 5), RISK).labels.tolist() == [1, 0, 1, 0, 0, 1, 0]


def test_the_event_is_the_yes_column_in_either_order():
    probs = pd.DataFrame({"yes": RISK, "no": RISK})
    assert read(censored(TIME, STATUS, 5), probs).labels.tolist() == [0, 1, 0, 1, 1, 0, 1]


def test_a_time_in_single_precision_still_ties_with_the_horizon():
    outcome = censored(np.float32([0.1, 0.1, 0.3]), [1, 0, 0], 0.1)
    assert read(outcome, [0.5] * 3).labels.tolist() == [1, 0, 0]


def test_counts_equal_repeated_rows():
    counts = np.array([2, 1, 3, 0, 1, 1, 2])
    counted = read(censored(TIME, STATUS, 5), RISK, freq_weights=counts)
    repeated = read(censored(np.repeat(TIME, counts), np.repeat(STATUS, counts), 5), [0.5] * 10)
    assert counted.mean(counted.labels) == pytest.approx(repeated.mean(repeated.labels))


def test_with_nobody_censored_the_design_is_that_of_plain_labels():
    sample = read(censored(TIME, STATUS, 1.5), RISK)
    assert sample.design.is_simple
    assert sample.labels.tolist() == [1, 0, 0, 0, 0, 0, 0]


def test_the_summary_counts_each_state():
    rows = censored(TIME, STATUS, 5).summary().tables[0].rows
    assert [row[1:] for row in rows] == [["3", "52.4%"], ["2", "47.6%"], ["2", ""]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": [1, -2, *TIME[2:]]}, "Row 1 has the time -2"),
        ({"time": [1, None, *TIME[2:]]}, "Row 1 has no time"),
        ({"time": pd.to_timedelta(TIME, "D")}, r"\(end - start\).dt.days"),
        ({"time": TIME[1:]}, "6 times, 7 statuses"),
        ({"status": [1, np.nan, *STATUS[2:]]}, "Row 1 has no status"),
        ({"status": list("dadaadd")}, "Pass censored_as="),
        ({"time": np.ones(99), "status": np.arange(99)}, "The time comes first"),
        ({"status": [*STATUS[:-1], 0], "horizon": 60}, "longest follow-up is 9"),
        ({"by": list("aaaabbb")}, "no case at the level 'a' that was followed"),
        ({"horizon": 0}, "horizon must be"),
        ({"event": 2}, "not one of the status's causes"),
        ({"time": pd.Series(TIME), "status": pd.Series(STATUS)[::-1]}, "different indexes"),
    ],
)
def test_bad_follow_up_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        censored(**{"time": TIME, "status": STATUS, "horizon": 5} | arguments)


def test_probabilities_that_do_not_fit_the_states_are_refused():
    with pytest.raises(InputError, match=r"censored\(..., event=\)"):
        read(censored(MGUS.time, MGUS.status, 120), MGUS.death)
    with pytest.raises(InputError, match="has two classes, but the probabilities have 3"):
        read(censored(MGUS.time, MGUS.status, 120, event=1), STATES)
    with pytest.raises(InputError, match="Neither of the classes"):
        read(censored(TIME, STATUS, 5), pd.DataFrame({"died": RISK, "survived": RISK}))
    with pytest.raises(InputError, match="a censored case has none"):
        read(censored(TIME, STATUS, 5), RISK, prevalence={1: 0.1})


def test_suspect_follow_up_gets_a_warning():
    with pytest.warns(CalibrationWarning, match="probabilities of survival"):
        read(censored(MGUS.time, MGUS.status, 120, event=2), 1 - MGUS.death)
    with pytest.warns(CalibrationWarning, match=r"Only \d+ cases were still followed"):
        read(censored(MGUS.time, MGUS.status, 300), STATES)
    with pytest.warns(CalibrationWarning, match="No status is 0"):
        censored(TIME, np.add(STATUS, 1), 5, event=2)


def test_a_part_that_does_not_reach_the_horizon_is_not_passed_over():
    sample, early = read(censored(TIME, STATUS, 5), RISK), np.array(TIME) < 5
    with pytest.raises(InputError, match="One part of the split has no case"):
        sample.take(early)
    with pytest.warns(CalibrationWarning, match="A site or subgroup has no case"):
        sample.subpopulation(early)


@pytest.mark.parametrize("use", [read_sample, gs.metrics.row_scores, lambda outcome, _: list(outcome)])
def test_what_has_not_allowed_for_censoring_refuses_it(use):
    with pytest.raises(InputError, match="cannot take a censored outcome"):
        use(censored(TIME, STATUS, 5), RISK)


def test_the_error_for_missing_labels_warns_against_dropping_censored_cases():
    with pytest.raises(InputError, match=r"biases the result: pass gs\.censored"):
        read_sample([1, None], [0.5, 0.5])


def uneven_cohort(loss_rate, n=3000):
    """True risks, and a site that has no bearing on the outcome."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice(["a", "b"], n), "rate": 0.08 * rng.lognormal(0, 0.7, n)})
    event, loss = rng.exponential(1 / frame.rate), rng.exponential(1 / loss_rate(frame))
    return (np.minimum(event, loss), event <= loss, 5), 1 - np.exp(-5 * frame.rate), frame[["site"]]


def test_the_expected_losses_are_each_cases_cumulative_hazard_of_censoring():
    follow_up = read(censored(TIME, STATUS, 5), RISK).design.follow_up
    assert follow_up.expected_losses == pytest.approx([0, 1 / 5, 0, *[1 / 5 + 1 / 4] * 4])


def test_censoring_that_depends_on_a_covariate_warns_until_it_is_estimated_within_its_levels():
    follow_up, risk, sites = uneven_cohort(lambda frame: np.where(frame.site == "a", 0.02, 0.25))
    with pytest.warns(CalibrationWarning, match="Censoring depends on 'site'"):
        biased = gs.GeometricCalibrationModel(censored(*follow_up), risk, covariates=sites).fit()
    sound = gs.GeometricCalibrationModel(censored(*follow_up, by=sites.site), risk, covariates=sites).fit()
    assert biased.test_covariates().pvalue["site"] < 1e-4 < 0.05 < sound.test_covariates().pvalue["site"]


def test_censoring_that_depends_on_the_risk_warns():
    follow_up, risk, _ = uneven_cohort(lambda frame: frame.rate)
    with pytest.warns(CalibrationWarning, match="Censoring depends on the risk"):
        read(censored(*follow_up), risk)
    assert read(censored(*follow_up, by=pd.qcut(risk, 4, labels=False)), risk).caution is None


def test_even_censoring_is_not_remarked_on_though_each_group_leaves_together():
    (time, status, horizon), risk, sites = uneven_cohort(lambda frame: np.full(len(frame), 0.15), n=300)
    rows = np.repeat(np.arange(300), 100)
    outcome, frame = censored(time[rows], status[rows], horizon), sites.iloc[rows].reset_index(drop=True)
    assert read(outcome, risk.to_numpy()[rows], covariates=frame, groups=rows).caution is None
