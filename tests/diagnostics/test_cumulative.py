import numpy as np
import pytest
from scipy.integrate import quad
from statsmodels.stats.multitest import multipletests

import geostat as gs
from geostat.diagnostics import cumulative_test
from geostat.diagnostics.cumulative import brownian_range_tail
from geostat.exceptions import InputError


def test_the_statistic_is_the_range_of_the_path_in_standard_deviations():
    # The path is 0, 0.4, -0.3, -0.1.
    found = cumulative_test([0, 1, 1], [0.7, 0.8, 0.6])
    assert found.statistic == pytest.approx(0.7 / np.sqrt(0.24 + 0.21 + 0.16))


def test_the_law_of_the_range_has_fellers_moments():
    assert quad(brownian_range_tail, 0, 10)[0] == pytest.approx(np.sqrt(8 / np.pi), abs=1e-8)
    assert quad(lambda x: 2 * x * brownian_range_tail(x), 0, 10)[0] == pytest.approx(4 * np.log(2), abs=1e-8)


@pytest.mark.parametrize("kind", ["top", "classwise"])
@pytest.mark.parametrize("right", [500, 200])
def test_under_and_over_confidence_are_both_rejected(kind, right):
    weights = [right, 500 - right] * 2
    assert cumulative_test([0, 1, 1, 0], [0.3, 0.3, 0.7, 0.7], kind=kind, freq_weights=weights).pvalue < 1e-10


def test_errors_that_cancel_overall_are_rejected():
    assert (
        cumulative_test([1, 0, 1, 0], [0.6, 0.6, 0.9, 0.9], freq_weights=[750, 250, 750, 250]).pvalue < 1e-10
    )


def test_ties_are_pooled_so_that_sorted_labels_change_nothing():
    found = cumulative_test([1] * 700 + [0] * 300, [0.7] * 1000)
    assert (found.statistic, found.pvalue) == pytest.approx((0, 1), abs=1e-9)


def test_mirrored_confidences_are_pooled_and_only_the_classwise_test_rejects():
    rows = {"labels": [0, 1, 0], "probs": [0.18, 0.82, 0.82], "freq_weights": [1000, 640, 360]}
    assert cumulative_test(**rows, kind="top").pvalue == 1
    assert cumulative_test(**rows, kind="classwise").pvalue < 1e-10


def test_classwise_p_values_are_holms():
    data = gs.datasets.simulate(600, classes=["c", "a", "b", "d"], b=[0.5, 0, -0.3])
    found = cumulative_test(data.labels, data.probs, kind="classwise")
    alone = [cumulative_test(data.labels == c, data.probs[c], kind="classwise").pvalue for c in data.classes]
    assert list(found.class_pvalues) == list(data.classes)
    assert list(found.class_pvalues.values()) == pytest.approx(multipletests(alone, method="holm")[1])
    assert found.pvalue == pytest.approx(4 * min(alone))


def test_certain_forecasts_are_rejected_only_if_one_is_wrong():
    assert [cumulative_test(labels, [0.0, 1.0]).pvalue for labels in ([0, 1], [1, 1])] == [1, 0]


def test_one_event_among_rare_forecasts_is_not_overstated():
    assert cumulative_test([1, 0], [1e-3, 1e-3], freq_weights=[1, 99]).pvalue > 1 - 0.999**100


def test_copying_rows_within_groups_adds_no_evidence():
    data, rows = gs.datasets.simulate(300, A=0.7 * np.eye(2)), np.repeat(np.arange(300), 5)
    labels, probs = data.labels.to_numpy(), data.probs.to_numpy()
    grouped, plain = cumulative_test(labels[rows], probs[rows], groups=rows), cumulative_test(labels, probs)
    assert (grouped.statistic, grouped.pvalue) == pytest.approx((plain.statistic, plain.pvalue))


def test_a_calibrated_model_is_rejected_at_close_to_the_level():
    rng = np.random.default_rng(0)
    probs = rng.random((1500, 400))
    pvalues = np.array([cumulative_test(rng.random(400) < p, p).pvalue for p in probs])
    assert 0.02 < np.mean(pvalues <= 0.05) < 0.065


def test_the_full_notion_is_refused():
    with pytest.raises(InputError, match="kind"):
        cumulative_test([0, 1], [0.5, 0.5], kind="full")


def test_with_two_classes_a_bias_in_the_risk_does_not_cancel():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.3, 0.7, 20_000)
    labels = rng.random(len(risk)) < risk - 0.25
    found = cumulative_test(labels, risk)
    assert found.kind == "event"
    assert found.statistic == pytest.approx(0.25 * len(risk) / np.sqrt(risk @ (1 - risk)), rel=0.03)
    assert cumulative_test(labels, risk, kind="top").statistic < 3
