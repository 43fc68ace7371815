"""The binned estimator's consistency, on generated laws whose calibration function r is known.

A law has finitely many forecasts, so its population is a table of weighted rows, and a sample of any size
is one multinomial draw of those weights.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from geostat.metrics import calibration_error

DISCREPANCIES = {
    "l1": lambda v, g: np.abs(v - g).sum(),
    "squared_l2": lambda v, g: ((v - g) ** 2).sum(),
    "total_variation": lambda v, g: np.abs(v - g).sum() / 2,
    "fisher_rao": lambda v, g: 4 * np.arcsin(np.linalg.norm(np.sqrt(v) - np.sqrt(g)) / 2),
    "hellinger": lambda v, g: ((np.sqrt(v) - np.sqrt(g)) ** 2).sum(),
}
KINDS = st.sampled_from(["top", "classwise", "full"])
ANY = st.sampled_from(list(DISCREPANCIES))
CONVEX = st.sampled_from([name for name in DISCREPANCIES if name != "fisher_rao"])
SEEDS, BINS = st.integers(0, 2**32), st.integers(1, 12)
examples = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@dataclass
class Law:
    mass: np.ndarray
    forecast: np.ndarray
    truth: np.ndarray

    def estimate(self, kind, bins, name, *, n=None, seed=0):
        """The package's figure for a sample of n rows, or for the whole population."""
        size, c = self.forecast.shape
        weights = (self.mass[:, None] * self.truth).ravel()
        if n is not None:
            weights = np.random.default_rng(seed).multinomial(n, weights)
        labels, probs = np.tile(np.arange(c), size), np.repeat(self.forecast, c, axis=0)
        discrepancy = DISCREPANCIES[name] if name == "hellinger" else name
        return calibration_error(
            labels, probs, kind=kind, bins=bins, discrepancy=discrepancy, sampling_weights=weights
        )

    def error(self, kind, bins, name):
        """The binned population value from its definition, or with no bins, the true error."""
        if kind == "full":
            return self._error(self.forecast, self.truth, bins, DISCREPANCIES[name])

        def binary(v, g):
            pair = (v, g) if name in ("l1", "squared_l2") else (np.append(v, 1 - v), np.append(g, 1 - g))
            return DISCREPANCIES[name](*pair)

        rows = np.arange(len(self.mass))
        columns = [self.forecast.argmax(1)] if kind == "top" else range(self.forecast.shape[1])
        pairs = [(self.forecast[rows, j, None], self.truth[rows, j, None]) for j in columns]
        return np.mean([self._error(*pair, bins, binary) for pair in pairs])

    def _error(self, forecast, truth, bins, discrepancy):
        cells = defaultdict(list)
        for row, value in enumerate(forecast):
            cells[tuple(value if bins is None else np.ceil(value * bins))].append(row)
        return sum(
            self.mass[r].sum() * discrepancy(*(np.average(p[r], 0, self.mass[r]) for p in (truth, forecast)))
            for r in cells.values()
        )


@st.composite
def laws(draw):
    """r(p) = softmax(W p + b), which is Lipschitz."""
    rng, c, size = np.random.default_rng(draw(SEEDS)), draw(st.integers(2, 5)), draw(st.integers(1, 30))
    forecast = rng.dirichlet(np.ones(c), size)
    truth = softmax(forecast @ rng.uniform(-3, 3, (c, c)) + rng.uniform(-1, 1, c), axis=1)
    return Law(rng.dirichlet(np.full(size, 3.0)), forecast, truth)


@examples
@given(laws(), KINDS, BINS, ANY)
def test_on_the_population_the_estimator_is_the_binned_value(law, kind, bins, name):
    assert law.estimate(kind, bins, name) == pytest.approx(law.error(kind, bins, name), abs=1e-10)


@examples
@given(laws(), KINDS, BINS, ANY, SEEDS)
def test_with_fixed_bins_it_converges_to_the_binned_value_at_root_n(law, kind, bins, name, seed):
    target = law.error(kind, bins, name)
    for n in (10**4, 10**7, 10**10):
        # The sample's expected l1 distance from the law is at most the root of its cells over n.
        assert abs(law.estimate(kind, bins, name, n=n, seed=seed) - target) < 5 * np.sqrt(law.truth.size / n)


@examples
@given(laws(), KINDS, BINS, CONVEX)
def test_for_a_convex_discrepancy_finer_bins_rise_towards_the_true_error(law, kind, bins, name):
    values = [law.estimate(kind, bins * k, name) for k in (1, 2, 8)] + [law.error(kind, None, name)]
    assert (np.diff(values) >= -1e-12).all()


@examples
@given(laws(), KINDS, ANY)
def test_refining_the_bins_closes_the_gap_for_any_discrepancy(law, kind, name):
    assert law.estimate(kind, 10**6, name) == pytest.approx(law.error(kind, None, name), abs=1e-6)


@examples
@given(st.floats(0.05, 0.15), st.integers(1, 5))
def test_for_a_lipschitz_r_the_gap_is_at_most_of_the_order_of_the_mesh(height, waves):
    """Uniform forecasts with r(p) = p + height / waves * sin(2 pi waves p), which one bin cannot see."""
    p = (np.arange(2000) + 0.5) / 2000
    r = p + height / waves * np.sin(2 * np.pi * waves * p)
    law = Law(np.full(2000, 1 / 2000), np.column_stack([1 - p, p]), np.column_stack([1 - r, r]))
    assert law.estimate("full", 1, "total_variation") == pytest.approx(0, abs=1e-12)
    for bins in (7, 31, 127, 511):
        gap = 2 / np.pi * height / waves - law.estimate("full", bins, "total_variation")
        assert -1e-6 < gap < 2 * np.pi * height / bins


@pytest.mark.filterwarnings("ignore:.*read as two cases", "ignore:.*never below 0.5")
def test_without_convexity_binning_can_overstate_the_error():
    # Half the rows are calibrated and half are off by 0.4. Pooled, all are off by 0.2.
    labels, probs = [1] * 5 + [0] * 5 + [1] * 2 + [0] * 8, [0.5] * 10 + [0.6] * 10
    options = {"kind": "classwise", "discrepancy": lambda v, g: abs(v[0] - g[0]) ** 0.5}
    found = [calibration_error(labels, probs, bins=bins, **options) for bins in (1, 100)]
    assert found == pytest.approx([0.2**0.5, 0.4**0.5 / 2])


@examples
@given(laws(), KINDS, ANY, st.integers(1, 20), SEEDS)
def test_empty_bins_add_nothing(law, kind, name, n, seed):
    counts = np.random.default_rng(seed).multinomial(n, (law.mass[:, None] * law.truth).ravel())
    counts = counts.reshape(law.truth.shape)
    sizes = counts.sum(1)
    seen = Law(sizes[sizes > 0] / n, law.forecast[sizes > 0], counts[sizes > 0] / sizes[sizes > 0, None])
    assert law.estimate(kind, 1000, name, n=n, seed=seed) == pytest.approx(
        seen.error(kind, 1000, name), abs=1e-7
    )


@examples
@given(laws().filter(lambda law: law.forecast.shape[1] > 2), BINS, ANY)
def test_a_forecast_can_be_calibrated_top_label_but_not_fully(law, bins, name):
    """All that is not on the top label truly belongs to the least likely class."""
    p, c = law.forecast, law.forecast.shape[1]
    top = p.max(1, keepdims=True)
    hidden = Law(law.mass, p, top * np.eye(c)[p.argmax(1)] + (1 - top) * np.eye(c)[p.argmin(1)])
    assert hidden.estimate("top", bins, name) == pytest.approx(0, abs=1e-9)
    moved = law.mass @ (1 - top[:, 0] - p.min(1))
    assert hidden.estimate("full", 10**6, "total_variation") == pytest.approx(moved)
    assert moved > 0


@examples
@given(st.floats(0.02, 0.15), st.floats(0.28, 0.35), st.floats(0.1, 1.0), BINS, ANY)
def test_a_forecast_can_be_calibrated_classwise_but_not_fully(least, middle, share, bins, name):
    """Over the six orders of one vector, the even ones err one way and the odd ones the other."""
    orders, step = np.array(list(permutations(range(3)))), 0.9 * share * least
    signs = np.linalg.det(np.eye(3)[orders])[:, None]
    forecast = np.array([least, middle, 1 - least - middle])[orders]
    law = Law(np.full(6, 1 / 6), forecast, forecast + signs * step * np.array([1, -2, 1])[orders])
    for kind in ("top", "classwise"):
        assert law.estimate(kind, bins, name) == pytest.approx(0, abs=1e-9)
    assert law.estimate("full", 20, "l1") == pytest.approx(4 * step)
