import numpy as np
import pandas as pd
import pytest
from mapie.classification import SplitConformalClassifier
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin

import geostat as gs
from geostat.deferral import fit_prediction_sets
from geostat.exceptions import InputError

CLASSES = ["a", "b", "c"]
DATA = gs.datasets.simulate(1500, classes=CLASSES, spread=3.0)
CODES = DATA.labels.map(CLASSES.index).to_numpy(int)
TRUE = DATA.probs.to_numpy()[np.arange(1500), CODES]


class AsGiven(ClassifierMixin, BaseEstimator):
    classes_, n_features_in_ = np.arange(3), 3

    def fit(self, probs, labels):
        return self

    def predict_proba(self, probs):
        return probs

    def predict(self, probs):
        return probs.argmax(axis=1)

    def __sklearn_is_fitted__(self):
        return True


def most_misses(n, alpha, delta):
    return np.flatnonzero(stats.binom.cdf(np.arange(n), n, alpha) <= delta)[-1]


def test_the_threshold_is_the_exact_order_statistic():
    sets = fit_prediction_sets(DATA.labels, DATA.probs, coverage=0.9)
    assert sets.thresholds == (np.sort(TRUE)[most_misses(1500, 0.1, 0.05)],)
    pd.testing.assert_frame_equal(sets.members(DATA.probs), DATA.probs >= sets.thresholds[0])


def test_each_class_has_its_own_order_statistic_at_its_share_of_delta():
    sets = fit_prediction_sets(DATA.labels, DATA.probs, coverage=0.9, per_class=True)
    own = [np.sort(TRUE[j == CODES]) for j in range(3)]
    assert list(sets.thresholds) == [true[most_misses(len(true), 0.1, 0.05 / 3)] for true in own]


@pytest.mark.parametrize(("n", "coverage"), [(99, 0.9), (100, 0.9), (731, 0.95), (40, 0.8)])
def test_split_conformal_sets_are_mapies(n, coverage):
    probs = DATA.probs.to_numpy()
    peer = SplitConformalClassifier(AsGiven(), confidence_level=coverage).conformalize(probs[:n], CODES[:n])
    sets = fit_prediction_sets(CODES[:n], probs[:n], coverage, delta=None)
    np.testing.assert_array_equal(sets.members(probs), peer.predict_set(probs)[1][:, :, 0])
    assert not sets.certified


@pytest.mark.parametrize("delta", [0.05, None])
def test_copies_of_a_row_in_one_group_count_once(delta):
    alone = fit_prediction_sets(DATA.labels, DATA.probs, 0.9, delta)
    copies = {"freq_weights": np.full(1500, 5), "groups": np.arange(1500)}
    assert fit_prediction_sets(DATA.labels, DATA.probs, 0.9, delta, **copies).thresholds == alone.thresholds


def test_weights_give_the_populations_coverage():
    """Only a fifth of the hard cases are sampled. The true class's probability is uniform."""
    true = np.random.default_rng(0).random(60_000)
    chance = np.where(true < 0.3, 0.2, 1.0)
    kept = np.random.default_rng(1).random(60_000) < chance
    sets = fit_prediction_sets([1] * kept.sum(), true[kept], 0.9, sampling_weights=1 / chance[kept])
    assert 0.09 < sets.thresholds[0] < 0.1


def test_heavy_rows_of_another_class_show_what_a_missed_case_could_weigh():
    """100 rows of weight 50 show no event, though two in 100 may be: a quarter of events, or 2% of all."""
    event, weights = np.arange(500) < 300, np.repeat([1.0, 50.0], [400, 100])
    risk = np.concatenate([np.linspace(0.5, 0.99, 300), np.linspace(0.5, 0.7, 100), np.full(100, 0.001)])
    assert (
        fit_prediction_sets(event, risk, 0.8, per_class=True, sampling_weights=weights).thresholds[1] is None
    )
    assert fit_prediction_sets(event, risk, 0.985, sampling_weights=weights).thresholds == (None,)


@pytest.mark.parametrize(("delta", "needed"), [(0.05, 72), (None, 19)])
def test_a_class_with_too_few_cases_is_in_every_set(delta, needed):
    labels, risks = [0] * 500 + [1] * 10, [0.1] * 500 + [0.9] * 10
    sets = fit_prediction_sets(labels, risks, delta=delta, per_class=True)
    assert sets.members([0.0, 1.0, 0.1]).tolist() == [[True, True], [False, True], [True, True]]
    assert sets.summary().tables[1].rows[1][-1] == f"about {needed} cases"


def test_an_evaluation_gives_the_coverage_and_the_size():
    sets = fit_prediction_sets(DATA.labels[:700], DATA.probs[:700], 0.9, per_class=True)
    members, found = (
        sets.members(DATA.probs[700:]).to_numpy(),
        sets.evaluate(DATA.labels[700:], DATA.probs[700:]),
    )
    covered = members[np.arange(800), CODES[700:]]
    limits = stats.binomtest(covered.sum(), 800).proportion_ci()
    assert (found.coverage.low, found.coverage.high) == pytest.approx(tuple(limits))
    assert found.size.estimate == pytest.approx(members.sum() / 800)
    assert found.parts["estimate"]["class b", "coverage"] == pytest.approx(covered[CODES[700:] == 1].mean())


def test_sets_are_saved_applied_and_exported_like_a_rule(in_sql, applied, tmp_path):
    calibrator = gs.calibrators.TemperatureCalibrator(inverse_temperature=0.8, classes=CLASSES, floor=1e-9)
    sets = fit_prediction_sets(DATA.labels, DATA.probs, per_class=True, calibrator=calibrator)
    members = sets.members(DATA.probs)
    only = [
        name if size == 1 else None
        for name, size in zip(members.idxmax(axis=1), members.sum(axis=1), strict=True)
    ]
    for found in (in_sql(sets, DATA.probs), applied(sets, DATA.probs)):
        np.testing.assert_array_equal(found[[f"in_set_{name}" for name in CLASSES]].astype(bool), members)
        assert found["decision"].tolist() == only
    assert gs.load(tmp_path / "saved.json") == sets


def test_the_monitor_watches_the_coverage():
    sets, rest = fit_prediction_sets(DATA.labels[:700], DATA.probs[:700], 0.9), slice(700, None)
    reference = DATA.labels[:700], DATA.probs[:700]
    watch = gs.monitoring.monitor(
        np.roll(DATA.labels[rest], 1), DATA.probs[rest], reference=reference, rule=sets
    )
    assert "coverage below 90%" in watch.alarms.loc["error", "direction"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coverage": 95}, "coverage must be"),
        ({"delta": 0}, "delta must be"),
        ({"covariates": DATA.probs}, "reads"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit_prediction_sets(DATA.labels, DATA.probs, **options)
