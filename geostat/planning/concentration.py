"""Theorem 2: how closely a sample's mean reliability score estimates the population's."""

import math

from geostat._docstrings import shared
from geostat.inputs.options import check_count, check_fraction, check_positive


@shared
def reliability_range(sensitivity: float = 1.0, n_classes: int | None = None) -> tuple[float, float]:
    """The range of the reliability score.

    Parameters
    ----------
    n_classes
        The number of classes, which makes the range sharp. By default it holds for any number.

    Returns
    -------
    tuple of float
        The least score and the greatest.

    Examples
    --------
    >>> [round(reliability_range(n_classes=c)[0], 4) for c in (None, 2, 3)]
    [0.0432, 0.2079, 0.148]
    """
    check_positive("sensitivity", sensitivity)
    if n_classes is not None:
        check_count("n_classes", n_classes, least=2)
    farthest = math.pi if n_classes is None else 2 * math.acos(n_classes**-0.5)
    return math.exp(-sensitivity * farthest), 1.0


@shared
def sub_gaussian_variance(sensitivity: float = 1.0, n_classes: int | None = None) -> float:
    """Hoeffding's variance proxy ``sigma^2`` for the reliability score.

    Parameters
    ----------
    n_classes
        As in ``reliability_range``.

    Returns
    -------
    float
        A quarter of the squared range.

    Examples
    --------
    >>> round(sub_gaussian_variance(), 5)
    0.22886
    """
    low, high = reliability_range(sensitivity, n_classes)
    return (high - low) ** 2 / 4


@shared
def reliability_tail_bound(
    precision: float, n: int = 1, sensitivity: float = 1.0, n_classes: int | None = None
) -> float:
    """A bound on the chance that a sample's mean reliability score is off by over ``precision``.

    Parameters
    ----------
    precision
        The distance from the population's mean.
    n
        The number of independent cases.
    n_classes
        As in ``reliability_range``.

    Returns
    -------
    float
        Hoeffding's ``2 exp(-n precision^2 / (2 sigma^2))``, or 1 if that is less.

    References
    ----------
    Das, Dasgupta and Dutta (2025), arXiv:2511.20960, Theorem 2.

    Examples
    --------
    >>> round(reliability_tail_bound(0.1, n=61), 3)
    0.528
    """
    check_positive("precision", precision)
    check_count("n", n)
    return min(2 * math.exp(-n * precision**2 / (2 * sub_gaussian_variance(sensitivity, n_classes))), 1.0)


@shared
def reliability_sample_size(
    precision: float = 0.1, delta: float = 0.01, n_classes: int | None = None, sensitivity: float = 1.0
) -> int:
    """The cases that bring ``reliability_tail_bound`` down to ``delta``.

    This is four times the paper's figure. It concerns the mean score, not any error rate.

    Parameters
    ----------
    precision, delta
        The sample's mean may be off by over ``precision`` with at most the chance ``delta``.
    n_classes
        As in ``reliability_range``.

    Returns
    -------
    int
        ``2 sigma^2 log(2 / delta) / precision^2``, rounded up.

    Examples
    --------
    >>> reliability_sample_size(precision=0.1, delta=0.01), reliability_sample_size(n_classes=3)
    (243, 193)
    """
    check_positive("precision", precision)
    check_fraction("delta", delta)
    return math.ceil(2 * sub_gaussian_variance(sensitivity, n_classes) * math.log(2 / delta) / precision**2)
