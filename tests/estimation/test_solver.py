"""The solver finds the minimum when there is one, and says so when there is none."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import geostat as gs
from geostat.estimation import newton
from geostat.estimation.parameters import STRUCTURES, Layout, free_directions
from geostat.exceptions import CalibrationWarning, EstimationError, SeparationError


def is_separated(labels, logits, structure):
    """Whether some direction lowers no row's margin over any rival class, and raises one."""
    n, c = logits.shape
    x, unit = np.column_stack([logits[:, :-1] - logits[:, -1:], np.ones(n)]), np.eye(c, c - 1)
    margins = np.concatenate([np.einsum("nj,nk->njk", unit[labels] - rival, x) for rival in unit])
    basis = free_directions(Layout(c), structure, False).basis
    margins = margins.reshape(n * c, -1) if basis is None else margins.reshape(n * c, -1) @ basis
    return -linprog(-margins.sum(axis=0), -margins, np.zeros(n * c), bounds=(-1, 1)).fun > 1e-7


@pytest.mark.slow
def test_separation_is_found_exactly_when_a_linear_program_finds_it():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(150):
        c, structure = rng.integers(2, 5), str(rng.choice(STRUCTURES))
        normals = rng.standard_normal((rng.integers(4 * c, 15 * c), c))
        # Ties put rows on the separating plane, which is the hard case.
        normals = np.round(1.5 * normals) if rng.random() < 0.4 else normals
        labels = (rng.choice([1, 3, 10]) * normals + rng.gumbel(size=normals.shape)).argmax(axis=1)
        logits = rng.choice([0.5, 2, 20]) * normals
        model = gs.GeometricCalibrationModel(labels, logits, scale="logit")
        verdicts.append(is_separated(labels, logits, structure))
        with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
            penalised = model.fit(structure=structure)
            assert any("separation" in message for message in penalised.warnings) == verdicts[-1]
            if verdicts[-1]:
                with pytest.raises(SeparationError):
                    model.fit(0, 0, structure=structure)
            else:
                assert np.isfinite(model.fit(0, 0, structure=structure).bse).all()
    assert 30 < sum(verdicts) < 120


def test_one_separable_class_among_many_noisy_rows_is_found():
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((30_000, 3))
    labels = np.where(logits[:, 0] - logits[:, 2] > 7, 0, rng.integers(1, 3, 30_000))
    with pytest.raises(SeparationError):
        gs.GeometricCalibrationModel(labels, logits, scale="logit").fit(0, 0)


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
@pytest.mark.parametrize("structure", ["full", "temperature"])
@pytest.mark.parametrize("size", [700, 1e6])
def test_a_few_extreme_rows_that_are_right_do_not_move_the_fit(structure, size):
    data = gs.datasets.simulate(300, A=0.7 * np.eye(2))
    labels, logits = data.labels.to_numpy(), np.log(data.probs.to_numpy())
    expected = gs.GeometricCalibrationModel(labels, logits, scale="logit").fit(0, 0, structure=structure)
    model = gs.GeometricCalibrationModel([*labels, 0, 1], [*logits, *size * np.eye(2, 3)], scale="logit")
    assert_allclose(model.fit(0, 0, structure=structure).params, expected.params, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-4, 1e-2, 1e3, 1e6])
def test_scaling_the_logits_divides_a_and_leaves_b(factor):
    data = gs.datasets.simulate(500)
    plain, scaled = (
        gs.GeometricCalibrationModel(data.labels, k * np.log(data.probs), scale="logit").fit(0, 0)
        for k in (1, factor)
    )
    assert_allclose(scaled.A * factor, plain.A, atol=1e-7)
    assert_allclose(scaled.b, plain.b, atol=1e-7)


@pytest.mark.parametrize(("n", "c"), [(25_000, 2), (25_000, 6)])
def test_a_start_from_a_subsample_that_misses_a_class_still_reaches_the_minimum(n, c):
    data = gs.datasets.simulate(n, classes=c, A=0.5 * np.eye(c - 1))
    labels = data.labels.to_numpy().copy()
    labels[::13] = np.maximum(labels[::13], 1)
    model = gs.GeometricCalibrationModel(labels, data.probs)
    assert np.abs(model.score(model.fit(0, 0).params)).max() < 1e-9 * n


def test_a_fit_that_runs_out_of_passes_raises(monkeypatch):
    monkeypatch.setattr(newton, "_MAX_PASSES", 2)
    data = gs.datasets.simulate(300, A=0.1 * np.eye(2))
    with pytest.raises(EstimationError, match="did not converge"):
        gs.GeometricCalibrationModel(data.labels, data.probs).fit()
