"""Geometry of the probability simplex.

Every function works along the last axis of an array of probability vectors, and returns NumPy values.
"""

import numpy as np
from numpy.typing import ArrayLike

from geostat._docstrings import shared
from geostat._types import FloatArray
from geostat.exceptions import InputError
from geostat.inputs.options import check_count, check_positive
from geostat.inputs.scores import as_probabilities

__all__ = [
    "alr",
    "alr_inverse",
    "bhattacharyya_coefficient",
    "confidence_to_reliability",
    "fisher_rao_distance",
    "reliability_score",
    "reliability_to_confidence",
]


def alr(p: ArrayLike, *, reference: int = -1) -> FloatArray:
    """Additive log-ratios ``log(p_j / p_reference)`` of the other classes, in their order.

    A zero gives an infinite ratio, and ``0 / 0`` gives NaN: nothing is floored here.

    Parameters
    ----------
    p
        Probability vectors.
    reference
        The position of the reference class.

    Returns
    -------
    ndarray
        With one entry fewer on the last axis.

    Examples
    --------
    >>> alr([0.5, 0.25, 0.25]).round(4)
    array([0.6931, 0.    ])
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(_points(p))
        position = _position(reference, logs.shape[-1])
        return np.asarray(np.delete(logs, position, axis=-1) - logs[..., [position]])


def alr_inverse(z: ArrayLike, *, reference: int = -1) -> FloatArray:
    """The probabilities ``softmax(z, 0)``.

    Parameters
    ----------
    z
        Log-ratios, as ``alr`` gives them.
    reference
        The position of the zero.

    Returns
    -------
    ndarray
        With one entry more on the last axis.

    Examples
    --------
    >>> alr_inverse([0.0, 800.0])
    array([0., 1., 0.])
    """
    ratios = np.atleast_1d(np.asarray(z, dtype=np.float64))
    logits = np.insert(ratios, _position(reference, ratios.shape[-1] + 1), 0.0, axis=-1)
    top = logits.max(axis=-1, keepdims=True)
    if np.isnan(top).any() or (np.isposinf(logits).sum(axis=-1) > 1).any():
        raise InputError(
            "A NaN, or two log-ratios of +inf, fix no probabilities. Choose a reference class above zero."
        )
    weights = np.exp(np.subtract(logits, top, out=np.zeros_like(logits), where=logits != top))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def bhattacharyya_coefficient(p: ArrayLike, q: ArrayLike) -> FloatArray:
    """The overlap ``sum(sqrt(p q))``.

    Parameters
    ----------
    p, q
        Probability vectors, which are broadcast together.

    Returns
    -------
    ndarray
        From 0 for disjoint vectors to 1 for equal ones.

    Examples
    --------
    >>> bhattacharyya_coefficient([0.25, 0.75], [1.0, 0.0])
    np.float64(0.5)
    """
    u, v = _on_sphere(p, q)
    overlap: FloatArray = np.minimum((u * v).sum(axis=-1), 1.0)
    return overlap


def fisher_rao_distance(p: ArrayLike, q: ArrayLike) -> FloatArray:
    """Geodesic distance ``2 arccos(sum(sqrt(p q)))``.

    Parameters
    ----------
    p, q
        Probability vectors, which are broadcast together.

    Returns
    -------
    ndarray
        From 0 to pi.

    Examples
    --------
    >>> fisher_rao_distance([1.0, 0.0], [0.0, 1.0]).round(4)
    np.float64(3.1416)
    """
    # Half the angle between two unit vectors is atan(|u - v| / |u + v|). Unlike arccos, it keeps
    # every digit for nearby points.
    u, v = _on_sphere(p, q)
    distance: FloatArray = 4 * np.arctan2(np.linalg.norm(u - v, axis=-1), np.linalg.norm(u + v, axis=-1))
    return np.minimum(distance, np.pi)


@shared
def reliability_score(p: ArrayLike, *, sensitivity: float = 1.0) -> FloatArray:
    """The reliability score R.

    It is an increasing function of ``max(p)``, so it ranks cases exactly as the confidence does.

    Parameters
    ----------
    p
        Probability vectors.

    Returns
    -------
    ndarray
        One score for each vector, which is 1 at a vertex.

    References
    ----------
    Das, Dasgupta and Dutta (2025), arXiv:2511.20960.

    Examples
    --------
    >>> reliability_score([[1.0, 0.0], [0.5, 0.5]]).round(4)
    array([1.    , 0.2079])
    """
    points = _points(p)
    top = np.take_along_axis(points, points.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
    rest = np.asarray(1 - top)
    # Near a vertex 1 - max(p) has lost its digits, so add up the small entries. Elsewhere the
    # subtraction is kept, because it gives rows with equal confidence exactly equal scores.
    near = rest < 1e-6
    close = points[near]
    rest[near] = close.sum(axis=-1, where=close < 0.5)
    return _reliability(top, rest, sensitivity)


@shared
def confidence_to_reliability(confidence: ArrayLike, *, sensitivity: float = 1.0) -> FloatArray:
    """The reliability score that goes with a confidence.

    Parameters
    ----------
    confidence
        The largest probability of a vector.

    Returns
    -------
    ndarray
        ``exp(-2 sensitivity arccos(sqrt(confidence)))``.

    Examples
    --------
    >>> confidence_to_reliability(0.84495).round(4)
    np.float64(0.4451)
    """
    top = _unit_interval(confidence, "confidence")
    return _reliability(top, 1 - top, sensitivity)


@shared
def reliability_to_confidence(reliability: ArrayLike, *, sensitivity: float = 1.0) -> FloatArray:
    """The largest probability of a vector that has this reliability score.

    Parameters
    ----------
    reliability
        The score R, from 0 to 1.

    Returns
    -------
    ndarray
        ``cos(log(R) / (2 sensitivity))^2``, or 0 below the least possible score, ``exp(-sensitivity pi)``.

    Examples
    --------
    >>> reliability_to_confidence(0.4451).round(5)
    np.float64(0.84495)
    """
    with np.errstate(divide="ignore"):
        distance = -np.log(_unit_interval(reliability, "reliability")) / _checked(sensitivity)
    confidence: FloatArray = (1 + np.cos(np.minimum(distance, np.pi))) / 2
    return confidence


def _reliability(top: FloatArray, rest: FloatArray, sensitivity: float) -> FloatArray:
    score: FloatArray = np.exp(-2 * _checked(sensitivity) * np.arctan2(np.sqrt(rest), np.sqrt(top)))
    return score


def _checked(sensitivity: float) -> float:
    check_positive("sensitivity", sensitivity)
    return sensitivity


def _position(reference: int, c: int) -> int:
    check_count("reference", reference, least=-c, most=c - 1)
    return reference % c


def _on_sphere(p: ArrayLike, q: ArrayLike) -> tuple[FloatArray, FloatArray]:
    first, second = (list(getattr(table, "columns", ())) for table in (p, q))
    if first != second and set(first) == set(second):
        raise InputError("The two tables have their columns in different orders. Put them in one order.")
    u, v = np.sqrt(_points(p)), np.sqrt(_points(q))
    if u.shape[-1] != v.shape[-1]:
        raise InputError(f"p has {u.shape[-1]} classes and q has {v.shape[-1]}. Give both the same classes.")
    return u, v


def _unit_interval(values: ArrayLike, name: str) -> FloatArray:
    array = np.asarray(values, dtype=np.float64)
    if not ((array >= 0) & (array <= 1)).all():
        raise InputError(f"{name} must lie between 0 and 1.")
    return array


def _points(p: ArrayLike) -> FloatArray:
    points = np.atleast_1d(np.asarray(p, dtype=np.float64))
    remedy = "Give one probability for every class, along the last axis."
    if points.shape[-1] < 2:
        raise InputError(f"A probability vector has at least two entries. {remedy}")
    rows = as_probabilities(points.reshape(-1, points.shape[-1]), remedy=remedy)
    return rows.reshape(points.shape)
