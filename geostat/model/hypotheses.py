"""Joint Wald tests, with their guards for few groups and few informative rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from geostat._types import FloatArray
from geostat.estimation.covariance import whitener
from geostat.estimation.estimator import Estimate
from geostat.estimation.uncertainty import SMALL_SAMPLE, Uncertainty
from geostat.exceptions import InferenceError
from geostat.model.source import SampleSize

RAO_SCOTT = "cluster (Rao-Scott)"
NO_VARIATION = "The rows show no variation to test against. Use more rows."
# With fewer groups for each restriction, Hotelling's test rejects too often; see validation/inference.py.
_GROUPS_PER_RESTRICTION = 50


@dataclass(frozen=True)
class WaldTest:
    """A joint test of several restrictions.

    Attributes
    ----------
    statistic, pvalue
        The statistic is chi-squared, or F if there is a ``df_denom``.
    df, df_denom
        Its degrees of freedom. ``df`` is the number of restrictions, except in the Rao-Scott test, where it
        is smaller and not whole.
    covariance
        The name of the one that was used.
    """

    statistic: float
    pvalue: float
    df: float
    df_denom: float | None = None
    covariance: str = ""

    @property
    def distribution(self) -> str:
        """The reference distribution, such as ``chi2(6)`` or ``F(4.3, 29)``."""
        df = f"{round(self.df, 1):g}"
        return f"chi2({df})" if self.df_denom is None else f"F({df}, {round(self.df_denom, 1):.12g})"


def chi2_test(chi2: float, df: int, n_groups: int | None, covariance: str = "") -> WaldTest:
    if n_groups is None:
        return WaldTest(float(chi2), float(special.chdtrc(df, chi2)), df, None, covariance)
    check_enough_groups(df, n_groups)
    # Hotelling's T^2: the covariance is itself estimated from only n_groups vectors.
    statistic = float(chi2) * (n_groups - df) / (df * (n_groups - 1))
    return WaldTest(
        statistic, float(special.fdtrc(df, n_groups - df, statistic)), df, n_groups - df, covariance
    )


def coefficient_test(t: float, df: float, covariance: str) -> WaldTest:
    if np.isnan(t):
        raise InferenceError(NO_VARIATION)
    df_denom = None if np.isinf(df) else float(df)
    return WaldTest(t**2, float(2 * special.stdtr(df, -abs(t))), 1, df_denom, covariance)


def check_enough_groups(df: int, n_groups: int | None) -> None:
    if n_groups is not None and n_groups <= df:
        raise InferenceError(
            f"{n_groups} groups are too few to test {df} restrictions jointly. Fit a smaller structure."
        )


def quadratic_form(effect: FloatArray, covariance: FloatArray) -> tuple[float, int]:
    """``effect' covariance^-1 effect`` over the directions that vary, and how many those are."""
    whitening = whitener(covariance)
    return float(np.sum((whitening @ effect) ** 2)), len(whitening)


def rao_scott_test(
    effect: FloatArray, working: FloatArray, covariance: FloatArray, n_groups: int
) -> WaldTest:
    """The Wald statistic under a ``working`` covariance, referred to its law under the cluster one.

    That law is a sum of chi-squares, weighted by the eigenvalues of the design effect
    ``working^-1 covariance``, and is matched on two moments. The cluster covariance is never inverted, so
    the noise in its small eigenvalues, which makes Hotelling's test reject too often, does no harm.
    """
    whitening = whitener(working)
    design_effect = whitening @ covariance @ whitening.T
    total = float(np.trace(design_effect))
    if not total > 0:
        raise InferenceError(NO_VARIATION)
    df = total**2 / float(np.sum(design_effect**2))
    statistic = float(np.sum((whitening @ effect) ** 2)) / total
    return WaldTest(statistic, float(special.fdtrc(df, n_groups - 1, statistic)), df, n_groups - 1, RAO_SCOTT)


def joint_test(errors: Uncertainty, size: SampleSize, contrasts: FloatArray) -> WaldTest:
    """That these contrasts of the free parameters are as in the identity map."""
    fit = errors.fit
    effect = contrasts @ fit.free.restrict(fit.theta - fit.layout.null)

    def test(name: str, covariance: FloatArray, n_groups: int | None) -> WaldTest:
        chi2, df = quadratic_form(effect, covariance)
        if df == 0:
            raise InferenceError(NO_VARIATION)
        return chi2_test(chi2, df, n_groups, name)

    if fit.is_collinear:
        raise InferenceError("A is not identified, so it cannot be tested. Fit a smaller structure.")
    check_enough_groups(len(contrasts), errors.n_groups)
    if len(contrasts) == 1 and errors.cov_type in SMALL_SAMPLE:
        place = int(np.abs(fit.free.expand(contrasts[0])).argmax())
        return coefficient_test(errors.statistic_of(place), errors.df[place], errors.cov_type)
    name, covariance = errors.cov_type, fit.sandwich
    if errors.spec.cov_type is None and not size.is_weighted:
        # The guards below hold the level by themselves, and a jackknife on top would leave little power.
        name = "HC0" if errors.n_groups is None else "cluster"
    else:
        covariance = errors.covariance
    robust, working = (of_contrasts(fit, contrasts, v) for v in (covariance, fit.model_covariance))
    is_noisy = size.kish_effective_size < _GROUPS_PER_RESTRICTION * len(contrasts) and errors.n_groups
    if len(contrasts) > 1 and (is_noisy or errors.has_small_level or size.is_weighted):
        tests = [rao_scott_test(effect, working, robust, errors.n_groups or round(fit.profile.nobs))]
    else:
        tests = [test(name, robust, errors.n_groups)]
    if is_thin(errors) or size.is_weighted:
        tests.append(test("nonrobust", of_contrasts(fit, contrasts, errors.model_covariance), None))
    return max(tests, key=lambda result: (result.pvalue, -result.statistic))


def is_thin(errors: Uncertainty) -> bool:
    """Whether the sandwich is too noisy to carry a joint test alone; see validation/inference.py."""
    fit = errors.fit
    return min(fit.events_per_parameter, errors.level_information / 3) < 4 * fit.layout.n_classes


def of_contrasts(fit: Estimate, contrasts: FloatArray, covariance: FloatArray) -> FloatArray:
    return contrasts @ fit.free.restrict(covariance) @ contrasts.T
