"""The cases needed to validate a risk model, with no pilot data."""

import math

import numpy as np
from scipy.special import expit, logit, ndtri

from geostat._docstrings import shared
from geostat.exceptions import InputError
from geostat.inputs.options import check_fraction, check_positive
from geostat.planning.certification import certification_sample_size

_Z = 1.96


def validation_sample_size(
    prevalence: float,
    c_statistic: float,
    *,
    observed_expected_width: float | None = 0.2,
    slope_width: float | None = 0.2,
    auroc_width: float | None = 0.1,
) -> int:
    """The independent cases at which the 95% intervals of O:E, the slope and the AUROC are all narrow enough.

    Parameters
    ----------
    prevalence, c_statistic
        The event's rate and the AUROC that you expect. The model is taken as calibrated, with log-odds that
        are normal among events and among non-events.
    observed_expected_width, slope_width, auroc_width
        The width wanted of each interval, from end to end, or None to leave that one out.

    Returns
    -------
    int
        The largest of the sizes that they call for.

    References
    ----------
    Riley et al. (2021), Minimum sample size for external validation of a clinical prediction model with a
    binary outcome.

    Examples
    --------
    >>> validation_sample_size(0.018, 0.8, observed_expected_width=1.0, slope_width=None)
    4252
    """
    return max(
        validation_sizes(prevalence, c_statistic, observed_expected_width, slope_width, auroc_width).values()
    )


def validation_sizes(
    prevalence: float,
    c_statistic: float,
    ratio_width: float | None = 0.2,
    slope_width: float | None = 0.2,
    auroc_width: float | None = 0.1,
) -> dict[str, int]:
    check_fraction("prevalence", prevalence)
    check_fraction("c_statistic", c_statistic)
    if c_statistic <= 0.5:
        raise InputError(f"c_statistic must be above 0.5, which is chance, not {c_statistic!r}.")
    criteria = [
        ("observed_expected", ratio_width, _for_ratio),
        ("slope", slope_width, _for_slope),
        ("auroc", auroc_width, _for_auroc),
    ]
    sizes = {}
    for key, width, size in criteria:
        if width is not None:
            check_positive(f"{key}_width", width)
            sizes[key] = math.ceil(size(prevalence, c_statistic, width))
    if not sizes:
        raise InputError("Every width is None. Give at least one.")
    return sizes


@shared
def sensitivity_sample_size(
    min_sensitivity: float, *, expected_sensitivity: float = 1.0, power: float = 0.8, delta: float = 0.05
) -> int:
    """The independent events needed for ``fit_triage`` to certify a sensitivity.

    Parameters
    ----------
    min_sensitivity
        The sensitivity to certify.
    expected_sensitivity, power
        The true sensitivity of a threshold, and the chance wanted that it is certified. The default gives the
        fewest events that can certify anything: the threshold is then the lowest of their risks.

    Returns
    -------
    int
        A number of events, not of cases.

    Examples
    --------
    >>> sensitivity_sample_size(0.9), sensitivity_sample_size(0.95)
    (29, 59)
    """
    check_fraction("min_sensitivity", min_sensitivity)
    if not min_sensitivity < expected_sensitivity <= 1:
        raise InputError(
            f"expected_sensitivity must be above min_sensitivity and at most 1, not {expected_sensitivity!r}."
        )
    return certification_sample_size(
        1 - min_sensitivity, error_rate=1 - expected_sensitivity, power=power, delta=delta
    )


def _for_ratio(prevalence: float, _: float, width: float) -> float:
    # The published sizes round this error up to four decimals.
    error = math.ceil(1e4 * math.asinh(width / 2) / _Z) / 1e4
    return (1 - prevalence) / (prevalence * error**2)


def _for_slope(prevalence: float, c_statistic: float, width: float) -> float:
    nodes, mass = np.polynomial.hermite_e.hermegauss(80)
    distance = math.sqrt(2) * ndtri(c_statistic)
    x = logit(prevalence) + distance * np.append(nodes + distance / 2, nodes - distance / 2)
    information = np.append(prevalence * mass, (1 - prevalence) * mass) / mass.sum() * expit(x) * expit(-x)
    return float((2 * _Z / width) ** 2 / (information @ (x - np.average(x, weights=information)) ** 2))


def _for_auroc(prevalence: float, c: float, width: float) -> float:
    """Newcombe's variance, ``c (1 - c) (1 + (n/2 - 1) k) / (events x non-events)``, solved for n."""
    k = (1 - c) / (2 - c) + c / (1 + c)
    a = (width / (2 * _Z)) ** 2 * prevalence * (1 - prevalence) / (c * (1 - c))
    return (k / 2 + math.sqrt(k**2 / 4 + 4 * a * (1 - k))) / (2 * a)
