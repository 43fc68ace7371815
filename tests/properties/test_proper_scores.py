import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import geostat as gs
from tests.properties.strategies import points, seeded, shares

METRICS = {"log": gs.metrics.log_loss, "brier": gs.metrics.brier_score}


@pytest.mark.parametrize("score", METRICS)
@seeded
@given(pair=points(2))
@example(pair=np.array([[1.0, 0.0], [0.0, 1.0]]))
@example(pair=np.array([[0.5, 0.5, 0.0], [0.4, 0.4, 0.2]]))
def test_a_false_forecast_costs_more_by_its_distance(score, pair):
    p, q = pair
    truthful, other = gs.metrics.expected_score([p, p], [p, q], score=score)
    # Pinsker's inequality, and the Brier identity: both are positive unless q = p.
    margin = np.abs(p - q).sum() ** 2 / 2 if score == "log" else ((p - q) ** 2).sum()
    assert np.isfinite(truthful)
    assert other - truthful >= margin - 1e-12


@seeded
@given(points(2))
def test_the_log_loss_is_infinite_exactly_when_a_possible_label_is_ruled_out(pair):
    p, q = pair
    assert np.isinf(gs.metrics.expected_score([p], [q])[0]) == ((p > 0) & (q == 0)).any()


@pytest.mark.parametrize("score", METRICS)
@seeded
@given(vectors=points(6), mass=shares(3))
def test_the_posterior_minimises_proper_risk(score, vectors, mass):
    posterior, other, c = vectors[:3], vectors[3:], vectors.shape[1]

    def risk(forecast):
        labels, joint = np.tile(np.arange(c), 3), (mass[:, None] * posterior).ravel()
        return METRICS[score](labels, forecast.repeat(c, axis=0), sampling_weights=joint)

    assert risk(other) - risk(posterior) >= mass @ ((posterior - other) ** 2).sum(axis=1) - 1e-12


DISCREPANCIES = {
    "total variation": lambda u, v: np.abs(u - v).sum(axis=-1) / 2,
    "squared Hellinger": lambda u, v: 1 - gs.simplex.bhattacharyya_coefficient(u, v),
    "Brier excess": lambda u, v: (
        gs.metrics.expected_score(u, v, score="brier") - gs.metrics.expected_score(u, u, score="brier")
    ),
}


@pytest.mark.parametrize("name", DISCREPANCIES)
@seeded
@given(vectors=points(6), mass=shares(3))
def test_jensen_for_pairs(name, vectors, mass):
    u, v, discrepancy = vectors[:3], vectors[3:], DISCREPANCIES[name]
    assert discrepancy(mass[None] @ u, mass[None] @ v)[0] <= mass @ discrepancy(u, v) + 1e-12


@pytest.mark.parametrize("score", METRICS)
@seeded
@given(probs=points(4), data=st.data())
def test_scores_ignore_the_order_of_the_classes(score, probs, data):
    c = probs.shape[1]
    order, labels = data.draw(st.permutations(range(c))), np.arange(4) % c
    relabelled = METRICS[score](np.argsort(order)[labels], probs[:, order])
    assert relabelled == pytest.approx(METRICS[score](labels, probs))
