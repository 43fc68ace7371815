import numpy as np
import pandas as pd
import pytest
from model_diagnostics import scoring
from sklearn import metrics as sk

import geostat as gs
from geostat import metrics
from geostat.exceptions import InputError

DATA = gs.datasets.simulate(400, classes=4, A=0.6 * np.eye(3))
LABELS, PROBS = DATA.labels.to_numpy(), DATA.probs.to_numpy()
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 400)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_scores_agree_with_scikit_learn(weights):
    # Before 1.7, scikit-learn's Brier score takes one class at a time.
    brier = sum(sk.brier_score_loss(j == LABELS, p, sample_weight=weights) for j, p in enumerate(PROBS.T))
    log_loss = sk.log_loss(LABELS, PROBS, sample_weight=weights)
    for ours, expected in [(metrics.log_loss, log_loss), (metrics.brier_score, brier)]:
        assert ours(LABELS, PROBS, sampling_weights=weights) == pytest.approx(expected, abs=1e-10)


def test_the_binary_brier_score_is_twice_scikit_learns():
    labels, probs = LABELS == 0, PROBS[:, 0]
    expected = 2 * sk.brier_score_loss(labels, probs)
    assert metrics.brier_score(labels, probs) == pytest.approx(expected, abs=1e-10)


def test_labels_are_matched_to_columns_by_name_and_not_by_sorting():
    probs = pd.DataFrame(0.1 + 0.7 * np.eye(3), columns=["low", "mid", "high"])
    assert metrics.log_loss(["low", "mid", "high"], probs) == pytest.approx(-np.log(0.8))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_zero_on_the_true_class_is_an_infinite_loss(dtype):
    probs = np.array([[1, 0], [0.5, 0.5]], dtype=dtype)
    assert metrics.log_loss([1, 1], probs) == np.inf
    assert metrics.log_loss([1, 1], probs, floor=0.125) == pytest.approx(np.log(4))


def test_row_scores_keep_the_index_and_average_to_the_score():
    probs = pd.DataFrame(PROBS, index=np.arange(400)[::-1])
    for score, function in [("log", metrics.log_loss), ("brier", metrics.brier_score)]:
        rows = metrics.row_scores(LABELS, probs, score=score)
        assert rows.index.equals(probs.index)
        assert rows.mean() == pytest.approx(function(LABELS, PROBS))


def test_a_floor_is_refused_for_the_brier_score():
    with pytest.raises(InputError, match="only to the log loss"):
        metrics.row_scores([0], [0.5], score="brier", floor=0.1)


@pytest.mark.parametrize("score", ["log", "brier"])
def test_the_expected_score_weighs_each_labels_loss_by_its_chance(score):
    truth = PROBS[::-1]
    losses = np.column_stack([metrics.row_scores([j] * 400, PROBS, score=score) for j in range(4)])
    expected = (truth * losses).sum(axis=1)
    np.testing.assert_allclose(metrics.expected_score(truth, PROBS, score=score), expected, atol=1e-12)


def test_the_expected_log_loss_takes_zero_times_infinity_as_zero():
    assert metrics.expected_score([[1, 0], [0.5, 0.5]], [[1, 0], [1, 0]]).tolist() == [0, np.inf]


def test_the_truth_is_matched_by_column_name_and_by_index():
    probs = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["b", "a"], index=["x", "y"])
    truth = pd.DataFrame([[1.0, 0.0], [0.0, 1.0]], columns=["a", "b"], index=["y", "x"])
    assert metrics.expected_score(truth, probs).to_dict() == pytest.approx(
        {"x": -np.log(0.9), "y": -np.log(0.8)}
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(("score", "peer"), [("brier", scoring.SquaredError), ("log", scoring.LogLoss)])
def test_the_decomposition_agrees_with_model_diagnostics(score, peer, weights):
    probs = np.round(0.02 + 0.92 * PROBS[:, 0], 2)
    table = metrics.score_decomposition(LABELS == 0, probs, score=score, sampling_weights=weights)
    expected = scoring.decompose(1.0 * (LABELS == 0), probs, weights, scoring_function=peer())
    assert table.loc[1].to_dict() == pytest.approx(expected.row(0, named=True), abs=1e-10)


def test_the_brier_decomposition_adds_up_to_the_brier_score():
    total = metrics.score_decomposition(LABELS, PROBS).sum()
    parts = total["miscalibration"] - total["discrimination"] + total["uncertainty"]
    assert parts == pytest.approx(metrics.brier_score(LABELS, PROBS), abs=1e-12)


def test_the_top_label_decomposition_is_of_the_confidence():
    table = metrics.score_decomposition([1, 1, 1, 1, 0], [0.8, 0.8, 0.8, 0.2, 0.2], kind="top")
    assert table.loc["top"].tolist() == pytest.approx([0.16, 0, 0, 0.16])
