"""The cases needed to certify an error rate."""

from geostat._docstrings import shared
from geostat.exceptions import InputError
from geostat.inputs.options import check_count, check_fraction, check_positive
from geostat.rules.certify import MOST_CASES, cases_for_power, main_share, power_at


def certification_power(
    n: int,
    alpha: float = 0.05,
    *,
    error_rate: float = 0.0,
    automated_share: float = 1.0,
    delta: float = 0.05,
    search: bool = False,
) -> float:
    """The chance that n independent cases certify alpha.

    Parameters
    ----------
    n
        The number of cases, automated or not.
    alpha, error_rate, automated_share, delta, search
        As in ``certification_sample_size``.

    Returns
    -------
    float
        The power of the exact binomial test.

    Examples
    --------
    >>> round(certification_power(59, error_rate=0.01), 3)
    0.553
    """
    check_count("n", n, most=MOST_CASES)
    _check(alpha, error_rate, automated_share, delta)
    level = delta * main_share(alpha, delta, n) if search else delta
    return power_at(n, alpha, level, error_rate, automated_share)


@shared
def certification_sample_size(
    alpha: float = 0.05,
    *,
    error_rate: float = 0.0,
    automated_share: float = 1.0,
    power: float = 0.8,
    delta: float = 0.05,
    search: bool = False,
) -> int:
    """The independent cases needed to certify alpha, by the exact binomial test.

    With several rows for each patient, multiply by the design effect, which is at most the rows a patient.

    Parameters
    ----------
    alpha
        The error rate allowed among automated cases.
    error_rate, automated_share
        What you expect of the threshold: the true error among the cases that it automates, and their share.
    power
        The chance wanted of a certificate.
    search
        False plans for a threshold fixed beforehand (``fit_neutral_zone(threshold=...)``). True plans for
        the default search, whose main start, at a confidence of ``1 - 0.75 alpha``, has 70% of delta. Give
        the rates at that confidence; the search's other starts can only add power.

    Returns
    -------
    int
        The power of a binomial test rises in a saw-tooth; this is the size past its last dip below ``power``.

    Examples
    --------
    >>> certification_sample_size(0.05), certification_sample_size(0.01)
    (59, 299)
    """
    check_fraction("power", power)
    _check(alpha, error_rate, automated_share, delta)
    if error_rate >= alpha:
        raise InputError(
            f"No sample can certify {alpha:g} for a true error of {error_rate:g}. Plan for a stricter "
            "threshold, whose error is below alpha."
        )
    level = delta * main_share(alpha, delta, MOST_CASES) if search else delta
    needed = cases_for_power(alpha, level, error_rate, automated_share, power)
    if search and needed is not None:
        # A small sample leaves the main start a smaller share.
        level = delta * main_share(alpha, delta, needed)
        needed = cases_for_power(alpha, level, error_rate, automated_share, power)
    if needed is None:
        raise InputError(f"That needs over {MOST_CASES:,} cases. Plan for an error rate further below alpha.")
    return needed


def _check(alpha: float, error_rate: float, share: float, delta: float) -> None:
    check_fraction("alpha", alpha)
    check_fraction("delta", delta)
    check_fraction("error_rate", error_rate, allow_zero=True)
    check_positive("automated_share", share)
    if share > 1:
        raise InputError(f"automated_share must be at most 1, not {share!r}.")
