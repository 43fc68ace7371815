"""The solver, the covariances and the jackknife take any number of features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.discrete.discrete_model import MNLogit

from geostat.estimation.estimator import Specification, estimate
from geostat.estimation.parameters import Layout, free_directions
from geostat.estimation.rows import MemoryRows
from geostat.estimation.uncertainty import Uncertainty
from geostat.inference.design import SamplingDesign

N, GROUPS = 600, np.arange(600) % 12


def problem(c, has_slopes):
    rng = np.random.default_rng(c)
    z, terms = rng.standard_normal((c - 1, N)), rng.standard_normal((2, N))
    x = np.vstack([z, np.ones(N), terms, *(term * z for term in terms if has_slopes)])
    labels = (np.vstack([z + 0.3 * terms[0], np.zeros(N)]) + rng.gumbel(size=(c, N))).argmax(axis=0)
    return Layout(c, ("u", "v"), has_slopes), x, labels


def uncertainty(layout, x, labels, cov_type):
    n_groups = 12 if cov_type in ("cluster", "jackknife") else None
    rows = MemoryRows(layout, x, labels, None, SamplingDesign(labels, groups=GROUPS if n_groups else None))
    spec = Specification(0, 0, cov_type=cov_type)
    return Uncertainty(rows, estimate(rows, rows.profile(), spec, n_groups), spec, n_groups, n_groups or N)


def peer(layout, x, labels, **options):
    # Its reference is the first label.
    return MNLogit((labels + 1) % layout.n_classes, x.T).fit(disp=False, tol=1e-12, **options)


@pytest.mark.parametrize(("c", "has_slopes"), [(2, False), (3, False), (3, True)])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_more_features_than_classes_give_the_fit_of_statsmodels(c, has_slopes, cov_type):
    rows = problem(c, has_slopes)
    ours = uncertainty(*rows, cov_type)
    options = {"cov_kwds": {"groups": GROUPS}} if cov_type == "cluster" else {}
    theirs = peer(*rows, cov_type=cov_type, **options)
    assert_allclose(ours.fit.theta, theirs.params.T.ravel(), atol=1e-9)
    assert_allclose(ours.covariance, theirs.cov_params(), atol=1e-9)


def test_the_jackknife_refits_every_feature():
    layout, x, labels = problem(3, True)
    refits = [peer(layout, x[:, g != GROUPS], labels[g != GROUPS]).params.T.ravel() for g in range(12)]
    deviations = refits - peer(layout, x, labels).params.T.ravel()
    found = uncertainty(layout, x, labels, "jackknife").covariance
    assert_allclose(found, 11 / 12 * deviations.T @ deviations, atol=1e-7)


def test_hc3_takes_each_rows_leverage_over_every_feature():
    layout, x, labels = problem(3, False)
    theirs = peer(layout, x, labels)
    q, scores = theirs.predict()[:, 1:], theirs.model.score_obs(theirs.params.T.ravel())
    whole = -theirs.model.hessian(theirs.params.T.ravel())
    own = [np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in zip(q, x.T, strict=True)]
    deviations = np.linalg.solve(whole - own, scores[:, :, None])[:, :, 0]
    assert_allclose(
        uncertainty(layout, x, labels, "HC3")._leave_one_out[0], deviations.T @ deviations, atol=1e-9
    )


def test_a_terms_slopes_have_the_structure_of_a_and_its_offsets_are_free():
    layout = Layout(3, ("age",), has_slopes=True)
    names = np.array(layout.names(["x", "y"]))
    assert list(names[:6]) == ["A[x,x]", "A[x,y]", "b[x]", "b[x]:age", "A[x,x]:age", "A[x,y]:age"]
    assert [list(names[column > 0]) for column in free_directions(layout, "temperature", False).basis.T] == [
        ["A[x,x]", "A[y,y]"],
        ["A[x,x]:age", "A[y,y]:age"],
        ["b[x]:age"],
        ["b[y]:age"],
    ]
