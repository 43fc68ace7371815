"""The joint test of a fit, with its guards for few groups and few informative rows."""

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.estimator import Estimate
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import InferenceError
from geostat.model.source import Census
from geostat.model.wald import (
    NO_VARIATION,
    WaldTest,
    check_enough_groups,
    chi2_test,
    coefficient_test,
    quadratic_form,
    rao_scott_test,
)

# With fewer groups for each restriction, Hotelling's test rejects too often; see validation/inference.py.
_GROUPS_PER_RESTRICTION = 50


def joint_test(errors: Uncertainty, census: Census, contrasts: FloatArray) -> WaldTest:
    """That these contrasts of the free parameters are as in the identity map."""
    fit = errors.fit
    effect = contrasts @ fit.free.restrict(fit.theta - fit.profile.identity)

    def test(name: str, covariance: FloatArray, n_groups: int | None) -> WaldTest:
        chi2, df = quadratic_form(effect, covariance)
        if df == 0:
            raise InferenceError(NO_VARIATION)
        return chi2_test(chi2, df, n_groups, name)

    is_weighted = census.effective_size is not None
    if fit.is_collinear:
        raise InferenceError("A is not identified, so it cannot be tested. Fit a smaller structure.")
    check_enough_groups(len(contrasts), errors.n_groups)
    if len(contrasts) == 1 and errors.cov_type in ("HC3", "jackknife"):
        place = int(np.abs(fit.free.expand(contrasts[0])).argmax())
        return coefficient_test(errors.statistic_of(place), errors.df[place], errors.cov_type)
    name, covariance = errors.cov_type, fit.sandwich
    if errors.spec.cov_type is None and not is_weighted:
        # The guards below hold the level by themselves, and a jackknife on top would leave little power.
        name = "HC0" if errors.n_groups is None else "cluster"
    else:
        covariance = errors.covariance
    robust, working = (of_contrasts(fit, contrasts, v) for v in (covariance, fit.model_covariance))
    is_noisy = census.kish_effective_size < _GROUPS_PER_RESTRICTION * len(contrasts) and errors.n_groups
    if len(contrasts) > 1 and (is_noisy or is_weighted):
        tests = [rao_scott_test(effect, working, robust, errors.n_groups or round(fit.profile.nobs))]
    else:
        tests = [test(name, robust, errors.n_groups)]
    if is_thin(fit) or is_weighted:
        tests.append(test("nonrobust", of_contrasts(fit, contrasts, errors.model_covariance), None))
    return max(tests, key=lambda result: (result.pvalue, -result.statistic))


def is_thin(fit: Estimate) -> bool:
    """Whether the sandwich is too noisy to carry a joint test alone; see validation/inference.py."""
    return fit.events_per_parameter < 4 * len(fit.profile.gram)


def of_contrasts(fit: Estimate, contrasts: FloatArray, covariance: FloatArray) -> FloatArray:
    return contrasts @ fit.free.restrict(covariance) @ contrasts.T
