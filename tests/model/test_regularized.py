import pickle

import numpy as np
import pytest
from scipy.special import softmax

import geostat as gs
from geostat.exceptions import CalibrationWarning, InferenceError, InputError
from geostat.model import regularized

ABSENT = pytest.mark.filterwarnings("ignore:No row has the label")


def fit(labels, probs, **options):
    return gs.GeometricCalibrationModel(labels, probs, **options).fit_regularized()


def draw(n, c, slope=0.5, mixing=0.0, seed=0):
    """Labels, outputs and true probabilities. The true map depends on c alone."""
    fixed, rng = np.random.default_rng(c), np.random.default_rng(seed)
    logits = 3 * rng.standard_normal((n, c))
    matrix = slope * np.eye(c) + mixing * fixed.standard_normal((c, c)) / np.sqrt(c)
    true = (logits - logits.mean(axis=1, keepdims=True)) @ matrix + mixing * fixed.standard_normal(c)
    return (true + rng.gumbel(size=(n, c))).argmax(axis=1), softmax(logits, axis=1), softmax(true, axis=1)


def divergence(true, probs):
    return (true * np.log(true / probs)).sum(axis=1).mean()


def votes(probs, voters=10):
    return np.random.default_rng(0).multinomial(voters, probs) / voters


@ABSENT
@pytest.mark.parametrize(("n", "c"), [(40, 2), (500, 4), (300, 12), (8000, 15), (30, 60), (1500, 60)])
@pytest.mark.parametrize("rounded", [False, True])
def test_the_order_of_the_classes_changes_nothing(n, c, rounded):
    labels, probs, _ = draw(n, c, mixing=0.5)
    probs = votes(probs) if rounded else probs
    order = np.roll(np.random.default_rng(0).permutation(c), c == 2)
    assert (order != np.arange(c)).any()
    permuted = fit(np.argsort(order)[labels], probs[:, order])
    np.testing.assert_allclose(permuted.predict(), fit(labels, probs).predict()[:, order], atol=1e-9)


@pytest.mark.parametrize("c", [3, 20])
def test_the_reference_and_the_order_of_the_rows_change_nothing(c):
    labels, probs, _ = draw(600, c, mixing=0.3)
    results = fit(labels, probs)
    assert fit(labels, probs).calibrator == results.calibrator
    other = fit(labels[::-1], probs[::-1], reference=1)
    np.testing.assert_allclose(other.predict(probs), results.predict(), atol=1e-9)


@pytest.mark.parametrize("c", [2, 4, 20])
@pytest.mark.parametrize("grouped", [False, True])
def test_weights_equal_repeated_rows(c, grouped):
    labels, probs, _ = draw(600, c, mixing=0.3)
    probs, weights, groups = votes(probs), np.arange(600) % 4, np.arange(600) // 5
    rows = np.repeat(np.arange(600), weights)
    weighted = fit(labels, probs, freq_weights=weights, groups=groups if grouped else None)
    repeated = fit(labels[rows], probs[rows], groups=groups[rows] if grouped else None)
    np.testing.assert_allclose(weighted.params, repeated.params, atol=1e-8)
    np.testing.assert_allclose(weighted.shrinkage, repeated.shrinkage, rtol=1e-7)


@pytest.mark.parametrize("c", [3, 20])
def test_copies_of_a_row_in_one_group_count_as_one_row(c):
    labels, probs, _ = draw(400, c, mixing=0.1)
    rows = np.repeat(np.arange(400), 10)
    once, grouped = fit(labels, probs), fit(labels[rows], probs[rows], groups=rows)
    assert grouped.design_effect == pytest.approx(10, rel=0.005)
    np.testing.assert_allclose(grouped.predict(probs), once.predict(), atol=2e-3)
    assert np.abs(fit(labels[rows], probs[rows]).predict(probs) - once.predict()).max() > 0.02
    assert "Design effect" in grouped.summary().as_text()


def test_groups_of_independent_rows_cost_little_even_when_the_map_is_far_from_a_temperature():
    labels, probs, _ = draw(6000, 4, mixing=1.0)
    assert 1 <= fit(labels, probs, groups=np.arange(6000) // 20).design_effect < 1.2


def test_one_group_is_refused_and_few_are_warned_of():
    labels, probs, _ = draw(100, 3)
    with pytest.raises(InputError, match="one group"):
        fit(labels, probs, groups=np.zeros(100))
    with pytest.warns(CalibrationWarning, match="5 groups"):
        fit(labels, probs, groups=np.arange(100) % 5)


def test_with_many_rows_it_is_maximum_likelihood():
    labels, probs, _ = draw(50_000, 3, mixing=0.4)
    model = gs.GeometricCalibrationModel(labels, probs)
    results, plain = model.fit_regularized(), model.fit(0, 0)
    assert ((results.params - plain.params).abs() < 0.2 * plain.bse).all()
    assert results.effective_parameters == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("c", [10, 30])
def test_it_keeps_to_a_temperature_when_that_is_enough_and_leaves_it_when_not(c):
    for mixing, (least, most) in [(0.0, (0.0, 0.15)), (0.5, (0.7, 1.0))]:
        results = fit(*draw(2000, c, mixing=mixing)[:2])
        _, probs, true = draw(2000, c, mixing=mixing, seed=1)
        assert least < results.effective_parameters / (c * (c - 1)) <= most
        # Maximum likelihood would be c (c - 1) / 2n from the truth.
        assert divergence(true, results.predict(probs)) < (1.1 if mixing else 0.1) * c * (c - 1) / 4000


@ABSENT
@pytest.mark.parametrize("c", [2, 10, 100])
def test_on_30_calibrated_rows_it_costs_no_more_than_three_parameters_would(c):
    _, probs, true = draw(1000, c, slope=1.0, seed=99)
    fits = (fit(*draw(30, c, slope=1.0, seed=seed)[:2]) for seed in range(15))
    assert np.mean([divergence(true, results.predict(probs)) for results in fits]) < 3 / (2 * 30)


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("confidence", [0.9, 1 - 1e-12, 1.0])
def test_when_every_prediction_is_right_the_error_rate_is_of_the_order_of_one_in_n(n, confidence):
    labels = np.arange(n) % 2
    wrong = fit(labels, np.abs(1 - labels - confidence)).predict()[0]
    assert 0.1 / n < wrong < 2 / n


def test_smoothing_is_chosen_when_small_probabilities_mean_nothing():
    labels, probs, _ = draw(4000, 5, slope=1.0)
    assert fit(labels, probs).calibrator.smoothing == 0
    labels[::10] = np.arange(400) % 5
    results = fit(labels, probs)
    # The truth is 0.9 p + 0.02, which is proportional to p + 0.022.
    assert results.calibrator.smoothing == 0.02
    assert "log-ratios of p + 0.02" in results.summary().as_text()


def test_logits_and_their_softmax_give_one_answer():
    labels, probs, _ = draw(500, 4, mixing=0.3)
    logits = np.log(probs) + 100
    np.testing.assert_allclose(fit(labels, logits, scale="logit").predict(), fit(labels, probs).predict())


@pytest.mark.parametrize("factor", [1e-2, 1e3, 1e6])
def test_the_scale_of_the_logits_hardly_matters(factor):
    labels, probs, true = draw(2000, 3)
    assert divergence(true, fit(labels, factor * np.log(probs), scale="logit").predict()) < 0.003


def test_a_given_floor_is_kept():
    labels, probs, _ = draw(300, 3)
    results = fit(labels, probs, floor=0.05)
    low, lower = results.predict([[0.96, 0.04, 0.0], [0.96, 0.01, 0.03]])
    assert results.calibrator.floor == 0.05
    np.testing.assert_allclose(low, lower)


@pytest.mark.parametrize("c", [3, 20])
def test_constant_outputs_are_mapped_to_the_shares_of_the_labels(c):
    counts = 1000 * np.arange(1, c + 1)
    for row in (np.full(c, 1 / c), softmax(np.arange(c) / c)):
        results = fit(np.arange(c), np.tile(row, (c, 1)), freq_weights=counts)
        np.testing.assert_allclose(results.predict()[0], counts / counts.sum(), rtol=0.02)


@pytest.mark.parametrize("c", [4, 15])
def test_hard_predictions_are_mapped_to_the_rows_of_the_confusion_matrix(c):
    counts = np.random.default_rng(0).integers(200, 2000, (c, c)) + 20_000 * np.eye(c)
    predicted, labels = np.divmod(np.arange(c * c), c)
    results = fit(labels, np.eye(c)[predicted], freq_weights=counts.ravel())
    np.testing.assert_allclose(results.predict(np.eye(c)), counts / counts.sum(axis=1)[:, None], atol=1e-3)


@pytest.mark.filterwarnings("ignore:The map reverses")
@pytest.mark.parametrize(("n", "c"), [(1, 2), (2, 3), (5, 200)])
def test_absent_classes_are_named_and_keep_some_probability(n, c):
    labels, probs, _ = draw(n, c)
    with pytest.warns(CalibrationWarning, match="No row has the label of class"):
        results = fit(labels, votes(probs))
    assert results.predict(np.eye(c)).min() > 1e-3 / c
    assert results.warnings[0] in " ".join(results.summary().notes)


def test_reversed_scores_and_fractional_weights_are_warned_of():
    labels, probs, _ = draw(300, 3)
    with pytest.warns(CalibrationWarning, match="reverses"):
        fit(*draw(300, 3, slope=-0.5)[:2])
    with pytest.warns(CalibrationWarning, match="not whole"):
        fit(labels, probs, freq_weights=np.full(300, 0.5))


def test_input_past_the_limits_is_refused():
    with pytest.raises(InputError, match="at most 3,000 classes"):
        fit([0], np.full((1, 3001), 1 / 3001))
    with pytest.raises(InputError, match="weights add up"):
        fit([0, 1], [0.2, 0.7], freq_weights=[1e10, 1e10])


@pytest.mark.parametrize(
    "ask",
    [
        lambda results: results.bse,
        lambda results: results.pvalues,
        lambda results: results.conf_int(),
        lambda results: results.cov_params(),
        lambda results: results.t_test("b[0] = 0"),
        lambda results: results.wald_test(np.eye(6)),
        lambda results: results.test_identity(),
        lambda results: results.test_temperature(),
        lambda results: results.get_prediction(),
        lambda results: results.summary(alpha=0.1),
    ],
)
def test_wald_inference_is_refused_with_the_reason(ask):
    with pytest.raises(InferenceError, match="chosen from the same rows"):
        ask(fit(*draw(100, 3)[:2]))


def test_the_results_save_pickle_and_evaluate_as_those_of_fit_do(tmp_path):
    data = gs.datasets.load_rand_visits()
    results = fit(data.labels[:5000], data.probs[:5000], groups=data.groups[:5000])
    assert isinstance(results, gs.GeometricCalibrationResults)
    assert results.calibrator.smoothing > 0
    gs.save(results, tmp_path / "map.json")
    expected = results.predict(data.probs)
    assert gs.load(tmp_path / "map.json").predict(data.probs).equals(expected)
    assert pickle.loads(pickle.dumps(results)).predict(data.probs).equals(expected)
    assert results.llf == pytest.approx(-5000 * gs.metrics.log_loss(data.labels[:5000], expected[:5000]))
    assert "Log loss" in str(results.evaluate(data.labels[5000:], data.probs[5000:]))


def test_the_summary_of_many_classes_fits_a_page():
    results = fit(*draw(2000, 100)[:2])
    text = results.summary().as_text()
    assert len(text.splitlines()) < 80
    assert f"about {results.effective_parameters:.1f} of 9,900" in text
    assert all(f"{sd:.3g}" in text for sd in results.shrinkage["prior_sd"])
    assert results.shrinkage["entries"].tolist() == [1, 100, 9900, 100]


def test_only_long_fits_show_progress(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    model = gs.GeometricCalibrationModel(*draw(100, 3)[:2])
    monkeypatch.setattr(regularized, "_QUIET_SECONDS", 600)
    model.fit_regularized()
    monkeypatch.setattr(regularized, "_QUIET_SECONDS", 0)
    model.fit_regularized(progress=False)
    assert capsys.readouterr().err == ""
    model.fit_regularized()
    assert "passes" in capsys.readouterr().err
