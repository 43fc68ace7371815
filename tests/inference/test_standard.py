"""intervals="standard", held to R's pROC, glm and survey, and to SciPy's bootstrap."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.metrics import average_precision_score

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.sample import read_sample
from geostat.metrics.binary import read_event
from geostat.metrics.decisions import Cut
from geostat.metrics.measures import AT_THRESHOLD, ONE_CLASS
from geostat.metrics.per_class import threshold_measures

R = json.loads((Path(__file__).parents[1] / "fixtures" / "peers" / "standard.json").read_text())
ROWS = pd.read_csv(Path(gs.__file__).parent / "datasets" / "rand_visits.csv", nrows=3000)
EVENT, RISK = (ROWS.label == "many").to_numpy(), 0.01 + 0.98 * ROWS.many.to_numpy()
WEIGHTS = 1.0 + 4 * (np.arange(1, 3001) % 3 == 0) + 2 * (ROWS.health == "good").to_numpy()
DESIGNS = {
    "simple": {},
    "weighted": {"sampling_weights": WEIGHTS},
    "clustered": {"sampling_weights": WEIGHTS, "groups": ROWS.group.to_numpy()},
    "stratified": {"prevalence": {True: 0.05}},
}


def risks(event=EVENT, risk=RISK, **design):
    return read_event(read_sample(event, risk, **design).with_intervals("standard"), True)


def ends(interval):
    return [interval.low, interval.high]


@pytest.mark.parametrize("design", DESIGNS)
def test_standard_intervals_are_those_of_r(design):
    one = risks(**DESIGNS[design])
    for key, expected in R[design].items():
        if key == "auroc_difference":
            rival = risks(risk=0.01 + 0.98 * (1 - ROWS.none.to_numpy()))
            found = ONE_CLASS["auroc"].compare(one, rival, 0.05)
        elif key in AT_THRESHOLD:
            found = AT_THRESHOLD[key].compute(Cut.at(one, 0.2), 0.05)
        else:
            found = ONE_CLASS[key].compute(one, 0.05)
        assert_allclose(ends(found), expected, rtol=0, atol=1e-7, err_msg=key)


@pytest.mark.slow
def test_the_rest_get_the_percentile_bootstrap():
    event, risk = EVENT[:1000], RISK[:1000]
    statistics = {
        "brier_score": lambda y, p: np.mean((y - p) ** 2),
        "scaled_brier": lambda y, p: 1 - np.mean((y - p) ** 2) / y.var(),
        "average_precision": average_precision_score,
    }
    for key, statistic in statistics.items():
        found = ONE_CLASS[key].compute(risks(event, risk), 0.2)
        peer = stats.bootstrap(
            (event, risk),
            statistic,
            paired=True,
            method="percentile",
            n_resamples=400,
            confidence_level=0.8,
            random_state=1,
        )
        assert found.method == "percentile bootstrap"
        assert_allclose(ends(found), peer.confidence_interval, atol=0.3 * peer.standard_error)


@pytest.mark.slow
def test_a_calibration_error_is_resampled_by_whole_groups():
    """Each case is in its group four times, so the groups' bootstrap is that of the cases."""
    risk, event = np.full(1000, 0.3), np.arange(1000) < 500
    rows = np.repeat(np.arange(1000), 4)
    one = risks(event[rows], risk[rows], groups=rows)
    margin = 1.96 * 0.5 / 1000**0.5
    for key in ("ece", "l2_error", "ici", "e90"):
        assert_allclose(ends(ONE_CLASS[key].compute(one, 0.05)), [0.2 - margin, 0.2 + margin], atol=0.006)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.filterwarnings("ignore:A calibration error here is partly noise")
def test_every_table_takes_the_option_and_keeps_its_estimates(design):
    ours = ("adjusted", "Clopper", "Korn", "inversion", "MOVER", "profile", "bound")
    for table, more in [
        (gs.metrics.risk_measures, []),
        (gs.metrics.evaluate, []),
        (gs.metrics.class_calibration, []),
        (gs.metrics.class_discrimination, []),
        (gs.metrics.calibration_table, []),
        (threshold_measures, [0.2]),
    ]:
        default, standard = (
            table(EVENT, RISK, *more, intervals=kind, **DESIGNS[design]) for kind in ("adjusted", "standard")
        )
        same = [name for name in default if not name.endswith(("low", "high", "method"))]
        pd.testing.assert_frame_equal(default[same], standard[same])
        methods = str(standard.attrs.get("method") or standard["method"].tolist())
        assert not any(word in methods for word in ours)


def test_twenty_events_get_a_warning():
    risk = np.linspace(0.01, 0.1, 400)
    with pytest.warns(CalibrationWarning, match="worth only 20 cases of the rarest class"):
        table = gs.metrics.class_calibration(np.arange(400) % 20 == 0, risk, intervals="standard")
    assert table.attrs["method"]["slope"][True] == "Wald, GLM"


def test_the_bootstrap_of_an_error_that_is_noise_gets_a_warning():
    rng = np.random.default_rng(0)
    risk = rng.random(1000)
    with pytest.warns(CalibrationWarning, match="partly noise"):
        assert gs.metrics.evaluate(rng.random(1000) < risk, risk, intervals="standard").low["ece"] > 0


def test_a_large_sample_is_not_resampled_and_the_methods_say_so():
    rng = np.random.default_rng(0)
    risk = expit(rng.standard_normal(30_000))
    methods = gs.metrics.risk_measures(rng.random(30_000) < risk, risk, intervals="standard").method
    assert methods[["auroc", "brier_score", "ici"]].tolist() == [
        "DeLong",
        "survey linearisation",
        "loess, by test inversion",
    ]


def test_psus_that_are_numbered_within_strata_get_a_warning():
    with pytest.warns(CalibrationWarning, match="only 3 groups.*start again within each stratum"):
        gs.metrics.risk_measures(EVENT, RISK, groups=ROWS.group.to_numpy() % 3)
    with warnings.catch_warnings(action="error"):
        gs.metrics.risk_measures(EVENT, RISK, groups=ROWS.group.to_numpy() % 12)


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="intervals must be one of 'adjusted', 'standard'"):
        gs.metrics.evaluate(EVENT, RISK, intervals="delong")


@pytest.mark.parametrize("design", [{}, {"prevalence": {True: 0.05}}])
def test_the_bootstrap_does_not_depend_on_the_order_of_the_rows(design):
    given, backwards = (
        ONE_CLASS["brier_score"].compute(risks(EVENT[::step], RISK[::step] / 5, **design), 0.05)
        for step in (1, -1)
    )
    assert_allclose(ends(given), ends(backwards))
