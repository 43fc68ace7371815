"""Sample sizes from a pilot fit, whose covariance falls in proportion to the rows."""

import math
import warnings
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from scipy import special, stats

from geostat._docstrings import shared
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_count, check_fraction, check_positive


@shared
def interval_sample_size(
    results: Any, width: float, *, parameters: str | Sequence[str] | None = None, alpha: float = 0.05
) -> int:
    """The rows at which each parameter's interval is expected to be narrow enough.

    Parameters
    ----------
    results
        A pilot ``fit()``. The new rows are taken to be like its own, in groups of the same size.
    width
        The most that is wanted, from end to end.
    parameters
        Names from ``results.params``. By default, all.

    Returns
    -------
    int
        The size at which the widest Wald interval has this width.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1000)
    >>> pilot = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    >>> round(interval_sample_size(pilot, 0.1) / interval_sample_size(pilot, 0.2))
    4
    """
    check_positive("width", width)
    check_fraction("alpha", alpha)
    errors = _checked(results).bse
    if parameters is not None:
        names = [parameters] if isinstance(parameters, str) else list(parameters)
        if not names or not set(names) <= set(errors.index):
            raise InputError(f"parameters must be among {list_names(list(errors.index))}.")
        errors = errors[names]
    needed = results.nobs * (2 * special.ndtri(1 - alpha / 2) * errors.max() / width) ** 2
    return _noted(math.ceil(needed), results)


def identity_test_power(results: Any, n: int, *, alpha: float = 0.05) -> float:
    """The power of ``test_identity`` on n rows, if the miscalibration is as the pilot estimates it.

    Parameters
    ----------
    results
        A pilot ``fit()`` whose ``test_identity`` rejects at 5%.
    n
        The number of rows, in groups like the pilot's.
    alpha
        The level of the test.

    Returns
    -------
    float
        A large-sample approximation.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1000, A=[[0.7, 0], [0, 0.7]])
    >>> pilot = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    >>> identity_test_power(pilot, 100) < 0.8 < identity_test_power(pilot, 1000)
    True
    """
    check_count("n", n)
    check_fraction("alpha", alpha)
    effect, df = _effect(results)
    return _power(results, n, effect, df, alpha)


def identity_test_sample_size(results: Any, *, power: float = 0.8, alpha: float = 0.05) -> int:
    """The rows at which ``test_identity`` has this power against the pilot's miscalibration.

    The pilot's own noise is taken off its statistic, but the answer is still only as sure as the pilot.

    Parameters
    ----------
    results
        As in ``identity_test_power``.
    power, alpha
        The chance wanted of a rejection, and the level of the test.

    Returns
    -------
    int
        The least such number of rows.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(2000, A=[[0.8, 0], [0, 0.8]])
    >>> pilot = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    >>> round(identity_test_power(pilot, identity_test_sample_size(pilot, power=0.9)), 2)
    0.9
    """
    check_fraction("power", power)
    check_fraction("alpha", alpha)
    effect, df = _effect(results)
    low, high = 0, 1
    while _power(results, high, effect, df, alpha) < power:
        low, high = high, 2 * high
    fewest = bisect_left(range(high), power, lo=low + 1, key=lambda n: _power(results, n, effect, df, alpha))
    return _noted(fewest, results)


def _checked(results: Any) -> Any:
    if not hasattr(results, "test_identity"):
        raise InputError(f"Pass the results of a pilot fit(), not a {type(results).__name__}.")
    if results.effective_parameters < 0.95 * results.df_model:
        raise InputError(
            "The pilot's penalty shrinks its errors, and would shrink a larger sample's less, so the plan "
            "would be too small. Refit the pilot with a smaller penalty."
        )
    return results


def _effect(results: Any) -> tuple[float, int]:
    """The test's noncentrality for each row, and its degrees of freedom."""
    test = _checked(results).test_identity()
    if test.pvalue > 0.05:
        raise InputError(
            f"The pilot shows no clear miscalibration (p = {test.pvalue:.2f}), so it gives no effect to plan "
            "for. Use a larger pilot, or plan for an interval's width with interval_sample_size."
        )
    chi2 = test.statistic
    if test.df_denom is not None:
        chi2 *= test.df * (1 - 2 / max(test.df_denom, 3))
    return max(chi2 - test.df, 1e-9) / results.nobs, test.df


def _power(results: Any, n: int, effect: float, df: int, alpha: float) -> float:
    if results.cov_type not in ("cluster", "jackknife"):
        return float(1 - special.chndtr(special.chdtri(df, alpha), df, n * effect))
    spare = (results.df_resid_inference + 1) * n / results.nobs - df
    if spare < 1:
        return 0.0
    return float(stats.ncf.sf(special.fdtri(df, spare, 1 - alpha), df, spare, n * effect))


def _noted(n: int, results: Any) -> int:
    if n < 30 * results.df_model:
        message = f"{n} rows are few for {results.df_model} parameters, so this large-sample plan is rough."
        warnings.warn(message, CalibrationWarning, stacklevel=3)
    return n
