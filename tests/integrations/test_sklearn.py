import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine, make_classification
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import geostat as gs
from geostat.exceptions import CalibrationWarning, InferenceError, InputError
from geostat.integrations.sklearn import GeometricCalibratedClassifier as Calibrated

X, CODES = make_classification(1200, 20, n_informative=5, n_redundant=15, n_classes=3, random_state=0)
NAMES = np.array(["low", "mid", "high"])[CODES]
X, NEW_X, Y, NEW_Y = X[:600], X[600:], NAMES[:600], NAMES[600:]
CLASSES = ["high", "low", "mid"]


def by_hand(labels, scores, **options):
    return gs.GeometricCalibrationModel(labels, scores, classes=CLASSES, **options)


@pytest.mark.slow
# The checks use tiny and degenerate data, which both libraries rightly warn of.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classifier", [Calibrated(), Calibrated(GaussianNB(), regularized=False)], ids=str)
def test_it_passes_the_checks_of_scikit_learn(classifier):
    outcomes = check_estimator(classifier)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 50


def test_the_map_is_fitted_out_of_fold_and_the_classifier_on_all_rows():
    classifier = Calibrated(GaussianNB()).fit(X, Y)
    results = by_hand(Y, cross_val_predict(GaussianNB(), X, Y, method="predict_proba")).fit_regularized()
    raw = GaussianNB().fit(X, Y).predict_proba(NEW_X)
    np.testing.assert_allclose(classifier.predict_proba(NEW_X), results.predict(raw), atol=1e-9)
    assert classifier.results_.params.index[0] == "A[high,high]"
    assert log_loss(NEW_Y, classifier.predict_proba(NEW_X)) < 0.9 * log_loss(NEW_Y, raw)


def test_a_frozen_classifier_is_not_refitted_and_its_classes_may_be_absent():
    trained = GaussianNB().fit(X, Y)
    rows = NEW_Y != "low"
    with pytest.warns(CalibrationWarning, match="class 'low'"):
        classifier = Calibrated(FrozenEstimator(trained)).fit(NEW_X[rows], NEW_Y[rows])
    with pytest.warns(CalibrationWarning, match="class 'low'"):
        results = by_hand(NEW_Y[rows], trained.predict_proba(NEW_X[rows])).fit_regularized()
    assert classifier.classes_.tolist() == CLASSES
    np.testing.assert_allclose(classifier.predict_proba(X), results.predict(trained.predict_proba(X)))


def test_the_plain_fit_takes_its_options_and_gives_tests():
    classifier = Calibrated(GaussianNB(), regularized=False, fit_options={"structure": "temperature"})
    results = classifier.fit(X, Y).results_
    assert (results.b == 0).all()
    assert results.test_identity().pvalue < 0.001


@pytest.mark.parametrize("binary", [False, True])
def test_a_decision_function_is_read_as_logits(binary):
    y = Y == "low" if binary else Y
    classifier = Calibrated(RidgeClassifier()).fit(X, y)
    scores = cross_val_predict(RidgeClassifier(), X, y, method="decision_function")
    model = gs.GeometricCalibrationModel(y, scores, classes=np.unique(y), scale="logit")
    np.testing.assert_allclose(classifier.results_.params, model.fit_regularized().params, atol=1e-8)


def test_a_precomputed_kernel_gives_the_answer_of_the_kernel_itself():
    x, y = X[:150] / 5, Y[:150]
    kernel = Calibrated(SVC(kernel="precomputed")).fit(x @ x.T, y).predict_proba(NEW_X @ x.T / 5)
    direct = Calibrated(SVC(kernel="linear")).fit(x, y).predict_proba(NEW_X / 5)
    np.testing.assert_allclose(kernel, direct, atol=1e-3)


def test_groups_stay_within_a_fold_and_reach_the_map():
    groups = np.repeat(np.arange(200), 3)
    x, y, nearest = X[groups], Y[groups], KNeighborsClassifier(9)
    classifier = Calibrated(nearest).fit(x, y, groups=groups)
    probs = cross_val_predict(nearest, x, y, groups=groups, cv=StratifiedGroupKFold(), method="predict_proba")
    expected = by_hand(y, probs, groups=groups).fit_regularized()
    np.testing.assert_allclose(classifier.results_.params, expected.params, atol=1e-8)
    assert classifier.results_.design_effect == pytest.approx(3, rel=0.01)


def test_groups_arrive_by_metadata_routing():
    with config_context(enable_metadata_routing=True):
        classifier = Calibrated(GaussianNB()).set_fit_request(groups=True)
        params = {"groups": np.arange(600) // 2}
        fitted = cross_validate(classifier, X, Y, cv=KFold(2), params=params, return_estimator=True)
    assert "150 groups" in fitted["estimator"][0].results_.summary().as_text()


def test_weights_reach_a_pipeline_step_by_name_and_otherwise_warn():
    weights = 1 + 3 * (Y == "low")
    pipeline = make_pipeline(StandardScaler(), GaussianNB())
    named = Calibrated(pipeline).fit(X, Y, weights, gaussiannb__sample_weight=weights)
    direct = Calibrated(GaussianNB()).fit(X, Y, weights)
    assert direct.results_.nobs == weights.sum()
    np.testing.assert_allclose(named.predict_proba(NEW_X), direct.predict_proba(NEW_X), atol=1e-5)
    with pytest.warns(CalibrationWarning, match="only the calibration map is weighted"):
        Calibrated(pipeline).fit(X, Y, weights)


def test_rows_that_are_never_tested_are_left_out_of_the_map():
    assert Calibrated(GaussianNB(), cv=TimeSeriesSplit(5)).fit(X, Y).results_.nobs == 500


@pytest.mark.parametrize("inner", [GaussianNB(), RidgeClassifier()], ids=str)
def test_a_training_fold_that_lacks_a_class_is_refused(inner):
    y = np.where(np.arange(600) >= 550, "extra", Y)
    with pytest.raises(InputError, match=r"no row of class 'extra'.*stratified"):
        Calibrated(inner, cv=KFold(5)).fit(X, y)


@pytest.mark.parametrize("request_", [True, False])
@pytest.mark.parametrize("is_pipeline", [True, False])
def test_routed_weights_reach_the_classifier_as_in_scikit_learns_own(request_, is_pipeline):
    weights = 1 + 3 * (Y == "low")
    with config_context(enable_metadata_routing=True):
        inner = GaussianNB().set_fit_request(sample_weight=request_)
        if is_pipeline:
            inner = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), inner)
        ours = Calibrated(inner).fit(X, Y, sample_weight=weights)
        peer = CalibratedClassifierCV(inner, ensemble=False).fit(X, Y, sample_weight=weights)
    expected = peer.calibrated_classifiers_[0].estimator.predict_proba(NEW_X)
    np.testing.assert_allclose(ours.estimator_.predict_proba(NEW_X), expected)
    share = (ours.estimator_[-1] if is_pipeline else ours.estimator_).class_prior_[1]
    assert share == pytest.approx(np.average(Y == "low", weights=weights if request_ else None))
    assert ours.results_.nobs == weights.sum()


def test_routed_weights_that_the_classifier_has_not_decided_on_are_an_error():
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        Calibrated(GaussianNB()).fit(X, Y, sample_weight=np.ones(600))


@pytest.mark.parametrize("is_routed", [True, False])
def test_groups_reach_an_inner_search(is_routed):
    groups, grid = np.arange(600) // 3, {"var_smoothing": [1e-9, 1.0]}
    with config_context(enable_metadata_routing=is_routed):
        search = GridSearchCV(GaussianNB(), grid, cv=GroupKFold(3))
        ours = Calibrated(search, cv=GroupKFold(2)).fit(X, Y, groups=groups)
        expected = search.fit(X, Y, groups=groups).cv_results_["mean_test_score"]
    np.testing.assert_allclose(ours.estimator_.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("regularized", [True, False])
@pytest.mark.parametrize("n_groups", [None, 20, 2000])
def test_a_pickle_holds_no_rows_and_gives_the_same_answers(regularized, n_groups, tmp_path):
    x, y = make_classification(6000, 6, n_informative=4, n_classes=3, random_state=1)
    groups = n_groups and np.arange(6000) % n_groups
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        classifier = Calibrated(GaussianNB(), regularized=regularized).fit(x, y, groups=groups)
    data = pickle.dumps(classifier)
    # One byte for each row would take 6,000 more, and their outputs 144,000.
    assert len(data) < 12_000
    loaded = pickle.loads(pickle.dumps(pickle.loads(data)))
    np.testing.assert_array_equal(loaded.predict_proba(x), classifier.predict_proba(x))
    assert loaded.results_.summary().as_text() == classifier.results_.summary().as_text()
    gs.save(loaded.results_, tmp_path / "map.json")
    assert gs.load(tmp_path / "map.json") == classifier.results_.calibrator
    assert classifier.results_.predict().shape == (6000, 3)
    with pytest.raises(InputError, match="not in memory"):
        loaded.results_.predict()


def test_a_pickle_keeps_profile_limits_and_refuses_those_that_need_its_rows():
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        classifier = Calibrated(GaussianNB(), regularized=False).fit(X[:90], Y[:90] == "low")
    results, loaded = classifier.results_, pickle.loads(pickle.dumps(classifier)).results_
    assert "profile" in results.summary().as_text()
    assert loaded.summary().as_text() == results.summary().as_text()
    with pytest.raises(InferenceError, match="without their rows"):
        loaded.conf_int(0.1)


def test_it_works_in_a_pipeline_in_a_grid_search_on_a_data_frame():
    x, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), Calibrated(LogisticRegression())
    )
    grid = {"geometriccalibratedclassifier__estimator": [KNeighborsClassifier(80), LogisticRegression()]}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", error_score="raise").fit(x, y)
    assert search.best_index_ == 1
    assert search.best_estimator_[-1].feature_names_in_.tolist() == x.columns.tolist()


@pytest.mark.parametrize(
    ("classifier", "options", "message"),
    [
        (Calibrated(FrozenEstimator(GaussianNB().fit(X, Y)), cv=3), {}, "not refitted"),
        (Calibrated(GaussianNB(), cv=ShuffleSplit(random_state=0)), {}, "more than once"),
        (Calibrated(cv=[(np.arange(600), np.arange(300))]), {}, "also trains on"),
        (Calibrated(cv=list(KFold().split(X))), {"groups": np.arange(600) % 50}, "both sides"),
        (Calibrated(SVC(decision_function_shape="ovo")), {}, "ovr"),
        (Calibrated(regularized="no"), {}, "True or False"),
    ],
)
def test_what_would_mislead_is_refused(classifier, options, message):
    with pytest.raises(InputError, match=message):
        classifier.fit(X, Y, **options)


def test_a_regressor_is_refused():
    with pytest.raises(InputError, match="neither predict_proba nor decision_function"):
        Calibrated(LinearRegression()).fit(X, CODES[:600])


@pytest.mark.slow
def test_scikit_learn_is_imported_only_on_first_use():
    code = "import sys, geostat as gs; gs.integrations; assert 'sklearn' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_under_routing_weights_and_groups_need_no_request():
    groups, weights = np.arange(600) // 3, 1 + np.arange(600) % 2
    with config_context(enable_metadata_routing=True):
        assert Calibrated().fit(X, Y, sample_weight=weights).results_.nobs == 900
        found = cross_validate(
            Calibrated(), X, Y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    assert "100 groups" in found["estimator"][0].results_.summary().as_text()


def test_one_number_is_the_weight_of_every_row():
    scalar, vector = (Calibrated(GaussianNB()).fit(X, Y, sample_weight=w) for w in (2, np.full(600, 2)))
    np.testing.assert_array_equal(scalar.predict_proba(X), vector.predict_proba(X))


def test_a_tuple_with_a_value_for_each_row_is_split_as_a_list_is():
    weights = [1.0, 3.0] * 300
    fits = [
        Calibrated(make_pipeline(GaussianNB())).fit(X, Y, gaussiannb__sample_weight=kind(weights))
        for kind in (list, tuple)
    ]
    np.testing.assert_array_equal(*(each.predict_proba(X) for each in fits))


def test_covariates_are_columns_of_the_features_and_survive_a_pickle():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"score": rng.standard_normal(2000), "site": rng.choice(["a", "b"], 2000)})
    y = x["score"] + 2.0 * (x["site"] == "b") + rng.logistic(size=2000) > 1
    blind = make_pipeline(make_column_transformer(("passthrough", ["score"])), LogisticRegression())
    fitted = pickle.loads(pickle.dumps(Calibrated(blind, covariates=["site"]).fit(x, y)))
    means = pd.Series(fitted.predict_proba(x)[:, 1] - y).groupby(x["site"]).mean()
    np.testing.assert_allclose(means, 0, atol=0.01)
    assert "Shifts by covariate" in fitted.results_.summary().as_text()
    with pytest.raises(InputError, match="data frame"):
        Calibrated(covariates=["site"]).fit(X, Y)
