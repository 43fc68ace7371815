from itertools import product

import calibration as peer
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geostat as gs
from geostat.exceptions import InputError
from geostat.metrics import calibration_error, calibration_error_if_calibrated, calibration_table

DATA = gs.datasets.simulate(503, classes=4, A=0.6 * np.eye(3))
LABELS, PROBS = DATA.labels.to_numpy(), DATA.probs.to_numpy()
KINDS = ("top", "classwise", "full")
# Twentieths, so that many rows tie and sit on the edges of 10 bins.
COARSE = np.random.default_rng(0).multinomial(20, PROBS) / 20


@pytest.mark.parametrize(("kind", "mode"), [("top", "top-label"), ("classwise", "marginal")])
@pytest.mark.parametrize(("binning", "theirs"), [("width", peer.get_ece), ("mass", peer.get_ece_em)])
@pytest.mark.parametrize(("probs", "bins"), [(PROBS, 15), (COARSE, 10)])
def test_the_ece_agrees_with_uncertainty_calibration(kind, mode, binning, theirs, probs, bins):
    ours = calibration_error(LABELS, probs, kind=kind, bins=bins, binning=binning)
    assert ours == pytest.approx(theirs(probs, LABELS, num_bins=bins, mode=mode), abs=1e-10)


def test_the_squared_error_agrees_with_uncertainty_calibration():
    theirs = peer.lower_bound_scaling_ce(PROBS, LABELS, 2, False, 15, peer.get_equal_prob_bins, "marginal")
    ours = calibration_error(LABELS, PROBS, kind="classwise", discrepancy="squared_l2")
    assert ours == pytest.approx(theirs**2, abs=1e-10)


DISCREPANCIES = {
    "l1": lambda v, g: np.abs(v - g).sum(),
    "squared_l2": lambda v, g: ((v - g) ** 2).sum(),
    "total_variation": lambda v, g: np.abs(v - g).sum() / 2,
    "fisher_rao": lambda v, g: 2 * np.arccos(np.sqrt(v * g).sum()),
}


@pytest.mark.parametrize(("name", "function"), DISCREPANCIES.items())
def test_the_full_error_follows_its_definition(name, function):
    cells = pd.DataFrame(np.ceil(PROBS * 4)).groupby([0, 1, 2, 3]).indices.values()
    expected = sum(len(r) * function(np.eye(4)[LABELS[r]].mean(0), PROBS[r].mean(0)) for r in cells) / 503
    for discrepancy in (name, function):
        found = calibration_error(LABELS, PROBS, kind="full", bins=4, discrepancy=discrepancy)
        assert found == pytest.approx(expected, abs=1e-10)


def test_the_full_partition_of_many_classes_stores_only_its_occupied_cells():
    probs = np.tile(0.5 * np.eye(200) + 0.0025, (2, 1))
    table = calibration_table(np.arange(400) % 200, probs, kind="full")
    assert table["bin"].nunique() == 200
    assert table["contribution"].sum() == pytest.approx(2 * (1 - 0.5025))


def test_a_confidence_of_one_shares_the_last_bin():
    probs = [[0.05, 0.95]] * 10 + [[0.0, 1.0]] * 10
    assert calibration_error([1] * 19 + [0], probs, bins=10) == pytest.approx(0.025)


@pytest.mark.parametrize("bins", [10, 15, 49, 100, 1000])
def test_every_edge_belongs_to_the_bin_below_it_however_it_was_computed(bins):
    table = calibration_table([0] * (bins + 1), np.arange(bins + 1) / bins, kind="classwise", bins=bins)
    assert table["count"].tolist() == 2 * ([2] + [1] * (bins - 1))


def test_a_value_just_past_an_edge_is_in_the_next_bin():
    assert calibration_table([1, 1], [0.8, 0.8 + 1e-12], bins=10)["upper"].tolist() == [0.8, 0.9]


def test_tied_probabilities_go_to_the_first_class():
    assert calibration_error([0], [[0.4, 0.4, 0.2]]) == pytest.approx(0.6)
    assert calibration_error([1], [[0.4, 0.4, 0.2]]) == pytest.approx(0.4)


def test_ties_at_an_equal_mass_edge_stay_together():
    table = calibration_table([1, 1, 0, 1, 0, 1], [0.6, 0.7, 0.7, 0.7, 0.7, 0.9], bins=2, binning="mass")
    assert table["count"].tolist() == [5, 1]


def test_a_confidence_and_its_mirror_image_are_a_tie():
    table = calibration_table([1, 0], [0.82, 0.18], kind="top", bins=2, binning="mass")
    assert table["count"].tolist() == [2]


@pytest.mark.parametrize(("kind", "binning"), list(product(KINDS, ("width", "mass"))))
def test_row_order_changes_nothing_and_a_weight_is_a_repeated_row(kind, binning):
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, 503)
    rows = rng.permutation(np.repeat(np.arange(503), weights))
    options = {"kind": kind, "binning": binning, "bins": 7}
    table = calibration_table(LABELS, COARSE, freq_weights=weights, **options)
    pd.testing.assert_frame_equal(table, calibration_table(LABELS[rows], COARSE[rows], **options))
    assert table["contribution"].sum() == pytest.approx(
        calibration_error(LABELS[rows], COARSE[rows], **options)
    )


def test_top_label_and_classwise_errors_differ_and_the_table_says_which_it_is():
    labels, probs = [0] * 10 + [1] * 6 + [0] * 4, [0.2] * 10 + [0.8] * 10
    for kind, expected in [("top", 0.0), ("classwise", 0.2)]:
        assert calibration_error(labels, probs, kind=kind) == pytest.approx(expected)
        assert set(calibration_table(labels, probs, kind=kind)["kind"]) == {kind}


def test_a_thin_bin_shows_its_count_and_exact_limits():
    line = calibration_table([0, 0], [0.3, 0.3], kind="classwise").iloc[1]
    assert line[["class", "count", "low", "high"]].tolist() == pytest.approx([1, 2, 0, 1 - 0.025**0.5])


def test_groups_of_identical_rows_count_once_in_the_limits():
    rows = np.repeat(np.arange(503), 4)
    grouped, plain = (
        calibration_table(LABELS[rows], PROBS[rows], groups=rows),
        calibration_table(LABELS, PROBS),
    )
    np.testing.assert_allclose(grouped[["low", "high"]], plain[["low", "high"]], atol=1e-10)


@pytest.mark.parametrize(("n", "p"), [(1, 0.6), (10, 0.7), (310, 0.93), (5, 1.0)])
def test_the_error_if_calibrated_is_the_binomial_mean_deviation(n, p):
    k = np.arange(n + 1)
    expected = stats.binom.pmf(k, n, p) @ np.abs(k / n - p)
    for kind in ("top", "classwise"):
        assert calibration_error_if_calibrated([1] * n, [p] * n, kind=kind) == pytest.approx(
            expected, abs=1e-12
        )


@pytest.mark.parametrize("kind", ["top", "classwise"])
def test_the_error_if_calibrated_is_what_redrawn_labels_average(kind):
    rng = np.random.default_rng(0)
    errors = [calibration_error(rng.multinomial(1, PROBS).argmax(1), PROBS, kind=kind) for _ in range(400)]
    assert calibration_error_if_calibrated(LABELS, PROBS, kind=kind) == pytest.approx(
        np.mean(errors), rel=0.04
    )


def test_copying_rows_within_groups_does_not_lower_the_error_if_calibrated():
    rows = np.repeat(np.arange(503), 4)
    found = calibration_error_if_calibrated(LABELS[rows], PROBS[rows], groups=rows)
    assert found == pytest.approx(calibration_error_if_calibrated(LABELS, PROBS), rel=0.02)


@pytest.mark.parametrize(
    "option",
    [
        {"kind": "marginal"},
        {"bins": 0},
        {"bins": 2.5},
        {"binning": "quantile"},
        {"discrepancy": "l2"},
        {"discrepancy": lambda v, g: -1.0},
        {"discrepancy": lambda v, g: np.nan},
        {"discrepancy": lambda v, g: v - g},
        {"discrepancy": lambda v, g: "far"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        calibration_error(LABELS, PROBS, **option)
