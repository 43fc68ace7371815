"""Joint Wald tests, with a small-sample reference distribution for clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from geostat._types import FloatArray
from geostat.estimation.covariance import whitener
from geostat.exceptions import InferenceError

RAO_SCOTT = "cluster (Rao-Scott)"
NO_VARIATION = "The rows show no variation to test against. Use more rows."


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
        return WaldTest(float(chi2), float(stats.chi2.sf(chi2, df)), df, None, covariance)
    check_enough_groups(df, n_groups)
    # Hotelling's T^2: the covariance is itself estimated from only n_groups vectors.
    statistic = float(chi2) * (n_groups - df) / (df * (n_groups - 1))
    return WaldTest(statistic, float(stats.f.sf(statistic, df, n_groups - df)), df, n_groups - df, covariance)


def coefficient_test(t: float, df: float, covariance: str) -> WaldTest:
    if np.isnan(t):
        raise InferenceError(NO_VARIATION)
    return WaldTest(
        t**2, float(2 * special.stdtr(df, -abs(t))), 1, None if np.isinf(df) else float(df), covariance
    )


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
    return WaldTest(statistic, float(stats.f.sf(statistic, df, n_groups - 1)), df, n_groups - 1, RAO_SCOTT)
