import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import geostat as gs

Model = gs.GeometricCalibrationModel


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("matrix", "shift", "structure"),
    [
        (np.eye(2), 0, "identity"),
        (np.eye(2), 0.6, "intercept"),
        (0.6 * np.eye(2), 0.3, "scalar"),
        ([[1, -0.4], [0, 0.6]], 0, "full"),
    ],
)
def test_the_closed_test_finds_the_simplest_true_structure(matrix, shift, structure, size):
    data = gs.datasets.simulate(6000, A=matrix, b=[shift, 0], group_size=size, rng=2)
    model = Model(data.labels, data.probs, groups=data.groups if size > 1 else None)
    results = model.fit_update()
    assert results.structure == structure
    assert "ignore this choice" in " ".join(results.summary().as_text().split())
    expected = data.probs if structure == "identity" else model.fit(structure=structure).predict()
    np.testing.assert_allclose(results.predict(), expected, atol=1e-12)


def test_two_classes_are_left_alone_just_when_the_likelihood_ratio_test_says_so():
    rng = np.random.default_rng(0)
    x = rng.normal(-3, 1, 1000)
    event = 1 * (rng.random(1000) < expit(x + 0.2))
    deviance = 2 * (
        sm.GLM(event, sm.add_constant(x), sm.families.Binomial()).fit().llf
        - stats.bernoulli.logpmf(event, expit(x)).sum()
    )
    pvalue, model = stats.chi2.sf(deviance, 2), Model(event, expit(x))
    assert model.fit_update(0.99 * pvalue).structure == "identity"
    assert model.fit_update(1.01 * pvalue).structure != "identity"
    assert (model.fit_update(0.99 * pvalue).bse == 0).all()
