"""Penalised and constrained fits, against the same convex programs in cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import geostat as gs
from geostat.exceptions import CalibrationWarning, InferenceError, InputError

TRUE_A = np.array([[0.3, 0.5, 0.0], [0.2, 0.6, -0.4], [0.0, 0.1, 0.2]])


def rows(c=4, n=150):
    data = gs.datasets.simulate(n, classes=c, A=TRUE_A[: c - 1, : c - 1], b=np.full(c - 1, 0.3))
    return data.labels.to_numpy(), data.probs.to_numpy()


def by_cvxpy(labels, probs, lambda1, lambda2, penalty_scale, structure, min_eigenvalue, fix_trace):
    n, c = probs.shape
    identity, z = np.eye(c - 1), np.log(probs[:, :-1] / probs[:, -1:])
    A, b = cp.Variable((c - 1, c - 1)), cp.Variable((1, c - 1))
    logits = cp.hstack([z @ A.T + np.ones((n, 1)) @ b, np.zeros((n, 1))])
    loss = cp.sum(cp.log_sum_exp(logits, axis=1)) - cp.sum(cp.multiply(np.eye(c)[labels], logits))
    penalty = lambda1 * cp.sum_squares(A - identity) + lambda2 * cp.sum_squares(b)
    constraints = {
        "full": [],
        "diagonal": [cp.multiply(1 - identity, A) == 0],
        "scalar": [cp.Variable() * identity == A],
        "temperature": [cp.Variable() * identity == A, b == 0],
        "intercept": [identity == A],
    }[structure]
    constraints += [cp.trace(A) == c - 1] if fix_trace else []
    constraints += [] if min_eigenvalue is None else [(A + A.T) / 2 >> min_eigenvalue * identity]
    problem = cp.Problem(cp.Minimize(loss + (n if penalty_scale == "mean" else 1) * penalty), constraints)
    # Clarabel, the default, stalls short of this accuracy on some machines.
    problem.solve(solver="SCS", canon_backend="SCIPY", eps=1e-8)
    return np.column_stack([A.value, b.value.T]).ravel()


def options(**changes):
    plain = {"penalty_scale": "sum", "structure": "full", "min_eigenvalue": None, "fix_trace": False}
    return {"lambda1": 0.01, "lambda2": 0.01, **plain, **changes}


@pytest.mark.parametrize("structure", ["full", "diagonal", "scalar", "temperature", "intercept"])
@pytest.mark.parametrize(
    "changes", [{"lambda1": 3, "lambda2": 0.5}, {"penalty_scale": "mean"}, {"fix_trace": True}]
)
def test_linear_constraints_and_penalties_agree_with_cvxpy(structure, changes):
    chosen = options(structure=structure, **changes)
    results = gs.GeometricCalibrationModel(*rows()).fit(**chosen)
    assert_allclose(results.params, by_cvxpy(*rows(), **chosen), atol=2e-5)


@pytest.mark.filterwarnings("ignore::geostat.exceptions.OverfitWarning")
@pytest.mark.parametrize(
    ("c", "changes"),
    [
        (2, {"min_eigenvalue": 0.8}),
        (3, {"min_eigenvalue": 0.4, "lambda1": 0, "lambda2": 0}),
        (4, {"min_eigenvalue": 0.3}),
        (4, {"min_eigenvalue": 2.0}),
        (4, {"min_eigenvalue": 0.9, "fix_trace": True}),
        (4, {"min_eigenvalue": 1.0, "fix_trace": True}),
        (4, {"min_eigenvalue": 0.4, "structure": "diagonal", "penalty_scale": "mean"}),
        (4, {"min_eigenvalue": 0.9, "structure": "temperature"}),
    ],
)
def test_an_active_eigenvalue_bound_agrees_with_cvxpy(c, changes):
    with pytest.warns(CalibrationWarning, match="bound is active"):
        results = gs.GeometricCalibrationModel(*rows(c)).fit(**options(**changes))
    assert_allclose(results.params, by_cvxpy(*rows(c), **options(**changes)), atol=5e-5)
    assert results.smallest_eigenvalue == pytest.approx(changes["min_eigenvalue"], abs=1e-9)


def test_an_inactive_bound_changes_nothing():
    model = gs.GeometricCalibrationModel(*rows(2))
    bounded = model.fit(min_eigenvalue=0.01)
    assert_allclose(bounded.conf_int(), model.fit().conf_int(), atol=1e-12)
    assert "(not active)" in bounded.summary().as_text()


def test_an_active_bound_refuses_wald_inference_but_still_has_a_summary():
    with pytest.warns(CalibrationWarning, match="bound is active"):
        results = gs.GeometricCalibrationModel(*rows()).fit(min_eigenvalue=0.9)
    for call in (results.conf_int, results.cov_params, results.test_identity, results.get_prediction):
        with pytest.raises(InferenceError, match="not asymptotically normal"):
            call()
    assert "std err" not in results.summary().as_text()


def test_a_bound_that_contradicts_the_trace_is_refused():
    with pytest.raises(InputError, match="No map meets"):
        gs.GeometricCalibrationModel(*rows()).fit(min_eigenvalue=1.5, fix_trace=True)
