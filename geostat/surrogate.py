"""Margin losses for two classes, and how far they control the error rate.

Labels are -1 and +1, ``eta`` is the chance of +1, and a score h predicts its own sign. A score of 0 counts
as an error whatever the label. Scores may be infinite, and ``0 * inf`` is 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice

__all__ = [
    "ExcessRisk",
    "SurrogateBound",
    "conditional_minimizer",
    "conditional_risk",
    "excess_risk",
    "margin_loss",
    "surrogate_bound",
    "surrogate_risk",
    "zero_one_risk",
]

LossName = Literal["hinge", "exponential", "logistic", "truncated_square"]


@dataclass(frozen=True)
class ExcessRisk:
    """The identity ``risk - bayes_risk = wrong_sign + tie``.

    Attributes
    ----------
    risk, bayes_risk
        The error rate of the scores, and the least possible one.
    wrong_sign
        ``E[|2 eta - 1| 1{h (2 eta - 1) <= 0}]``.
    tie
        ``E[min(eta, 1 - eta) 1{h = 0}]``.
    """

    risk: float
    bayes_risk: float
    wrong_sign: float
    tie: float

    @property
    def excess(self) -> float:
        """Either side of the identity."""
        return self.wrong_sign + self.tie


@dataclass(frozen=True)
class SurrogateBound:
    """The inequality ``excess <= bound``.

    Attributes
    ----------
    excess, tie
        As in ``ExcessRisk``.
    bound
        ``constant * surrogate_excess^(1/exponent) + tie``.
    surrogate_excess
        The mean conditional risk, less the least possible one.
    constant, exponent
        Those of the loss.
    """

    excess: float
    bound: float
    surrogate_excess: float
    tie: float
    constant: float
    exponent: int


def margin_loss(margins: Data, *, loss: LossName = "logistic") -> FloatArray | pd.Series:
    """The loss of each margin.

    Parameters
    ----------
    margins
        The label times the score, ``y h``, which is positive when the prediction is right.
    loss
        With u = -y h: hinge, ``max(0, 1 + u)``; exponential, ``exp(u)``; logistic, ``log(1 + exp(u))``; or
        truncated square, ``max(0, 1 + u)^2``.

    Returns
    -------
    ndarray or Series
        A Series if one came in.

    Examples
    --------
    >>> margin_loss([2.0, 0.0, -1.0], loss="hinge")
    array([0., 1., 2.])
    """
    (values,), index = _read(margins=margins)
    return _like(_loss(loss).of(-values), index)


def conditional_risk(eta: Data, scores: Data, *, loss: LossName = "logistic") -> FloatArray | pd.Series:
    """Each score's expected loss, ``eta loss(h) + (1 - eta) loss(-h)``.

    Parameters
    ----------
    eta, scores
        Each row's chance of the label +1, and its score h.
    loss
        As in ``margin_loss``.

    Returns
    -------
    ndarray or Series
        A Series if one came in.

    Examples
    --------
    >>> conditional_risk([0.75, 1.0], [0.5, np.inf], loss="truncated_square")
    array([0.75, 0.  ])
    """
    (chance, h), index = _read(eta=eta, scores=scores)
    return _like(_loss(loss).risk(chance, h), index)


def conditional_minimizer(eta: Data, *, loss: LossName = "logistic") -> FloatArray | pd.Series:
    """A score of least conditional risk, on the extended reals.

    Parameters
    ----------
    eta
        Each row's chance of the label +1.
    loss
        As in ``margin_loss``.

    Returns
    -------
    ndarray or Series
        Where several scores tie, the nearest to 0.

    Examples
    --------
    >>> conditional_minimizer([0.0, 0.5, 0.8], loss="exponential").round(4)
    array([  -inf, 0.    , 0.6931])
    """
    (chance,), index = _read(eta=eta)
    return _like(_loss(loss).best(chance), index)


@shared
def zero_one_risk(labels: Data, scores: Data, *, freq_weights: Data = None) -> float:
    """The error rate of the scores' signs.

    Parameters
    ----------
    labels, scores
        Each row's label y, which is -1 or +1, and its score h.

    Returns
    -------
    float
        The share of rows with ``y h <= 0``.

    Examples
    --------
    >>> zero_one_risk([1, -1, 1, -1], [2.0, -1.0, 0.0, 3.0])
    0.5
    """
    y, h, weights = _read_rows(freq_weights, labels=labels, scores=scores)
    return _mean(y * h <= 0, weights)


@shared
def surrogate_risk(
    labels: Data, scores: Data, *, loss: LossName = "logistic", freq_weights: Data = None
) -> float:
    """The mean margin loss.

    Parameters
    ----------
    labels, scores
        Each row's label y, which is -1 or +1, and its score h.
    loss
        As in ``margin_loss``.

    Returns
    -------
    float
        The mean of ``margin_loss(y h)``.

    Examples
    --------
    >>> surrogate_risk([1, -1], [0.5, 1.0], loss="hinge")
    1.25
    """
    y, h, weights = _read_rows(freq_weights, labels=labels, scores=scores)
    return _mean(_loss(loss).of(-y * h), weights)


@shared
def excess_risk(eta: Data, scores: Data, *, freq_weights: Data = None) -> ExcessRisk:
    """How far the error rate is above the least possible one, in a population with these true chances.

    Parameters
    ----------
    eta, scores
        Each row's chance of the label +1, and its score h.

    Returns
    -------
    ExcessRisk
        The excess, in its two parts.

    Examples
    --------
    >>> excess_risk([0.75, 0.25], [-1.0, 0.0])
    ExcessRisk(risk=0.875, bayes_risk=0.25, wrong_sign=0.5, tie=0.125)
    """
    return _excess_risk(*_read_rows(freq_weights, eta=eta, scores=scores))


@shared
def surrogate_bound(
    eta: Data, scores: Data, *, loss: LossName = "logistic", freq_weights: Data = None
) -> SurrogateBound:
    """The bound that the excess surrogate risk puts on the excess error rate, given the true chances.

    Parameters
    ----------
    eta, scores
        Each row's chance of the label +1, and its score h.
    loss
        As in ``margin_loss``.

    Returns
    -------
    SurrogateBound
        Both sides of the bound.

    References
    ----------
    Mohri, Rostamizadeh and Talwalkar, Foundations of Machine Learning, chapter 4. The term for ties is added
    because a score of 0 counts as an error here.

    Examples
    --------
    >>> result = surrogate_bound([0.75, 0.5], [-0.5, 0.0], loss="hinge")
    >>> result.excess, result.bound, result.tie
    (0.5, 0.625, 0.25)
    """
    chosen = _loss(loss)
    chance, h, weights = _read_rows(freq_weights, eta=eta, scores=scores)
    errors, gap = _excess_risk(chance, h, weights), _mean(chosen.regret(chance, h), weights)
    bound = chosen.constant * gap ** (1 / chosen.exponent) + errors.tie
    return SurrogateBound(errors.excess, bound, gap, errors.tie, chosen.constant, chosen.exponent)


@dataclass(frozen=True)
class _Loss:
    """``close`` is the regret of a score within 1 of the best one, in a form that keeps its digits."""

    phi: Callable[[FloatArray], FloatArray]
    best: Callable[[FloatArray], FloatArray]
    close: Callable[[FloatArray, FloatArray], FloatArray]
    constant: float
    exponent: int

    def of(self, u: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return self.phi(u)

    def risk(self, eta: FloatArray, h: FloatArray) -> FloatArray:
        return _times(eta, self.of(-h)) + _times(1 - eta, self.of(h))

    def regret(self, eta: FloatArray, h: FloatArray) -> FloatArray:
        best = self.best(eta)
        regret = self.risk(eta, h) - self.risk(eta, best)
        # Near eta = 1/2 that subtraction loses the digits that the bound's square root needs.
        near = (np.abs(h) <= 1) & (np.abs(best) <= 1)
        regret[near] = self.close(2 * eta[near] - 1, h[near] - best[near])
        return np.asarray(np.maximum(regret, 0.0))


def _log_odds(eta: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        middle = np.abs(eta - 0.5) < 0.25
        return np.where(middle, 2 * np.arctanh(2 * eta - 1), np.log(eta) - np.log1p(-eta))


def _logistic_regret(t: FloatArray, d: FloatArray) -> FloatArray:
    return np.asarray(np.log1p(2 * np.sinh(d / 4) ** 2 + t * np.sinh(d / 2)) - t * d / 2)


# In ``close``, t is 2 eta - 1 and d is the score less the best one.
_LOSSES = {
    "hinge": _Loss(
        lambda u: np.maximum(1 + u, 0.0), lambda eta: np.sign(2 * eta - 1), lambda t, d: -t * d, 1.0, 1
    ),
    "exponential": _Loss(
        np.exp,
        lambda eta: _log_odds(eta) / 2,
        lambda t, d: 2 * np.sqrt(1 - t**2) * np.sinh(d / 2) ** 2,
        math.sqrt(2),
        2,
    ),
    "logistic": _Loss(lambda u: np.logaddexp(0.0, u), _log_odds, _logistic_regret, math.sqrt(2), 2),
    "truncated_square": _Loss(
        lambda u: np.maximum(1 + u, 0.0) ** 2, lambda eta: 2 * eta - 1, lambda t, d: d**2, 1.0, 2
    ),
}


def _loss(name: str) -> _Loss:
    check_choice("loss", name, _LOSSES)
    return _LOSSES[name]


def _excess_risk(eta: FloatArray, h: FloatArray, weights: FloatArray) -> ExcessRisk:
    margin, least = 2 * eta - 1, np.minimum(eta, 1 - eta)
    return ExcessRisk(
        risk=_mean(eta * (h <= 0) + (1 - eta) * (h >= 0), weights),
        bayes_risk=_mean(least, weights),
        wrong_sign=_mean(np.abs(margin) * (np.sign(h) * np.sign(margin) <= 0), weights),
        tie=_mean(least * (h == 0), weights),
    )


def _times(weight: FloatArray, values: FloatArray | BoolArray) -> FloatArray:
    return np.asarray(weight * np.where(weight > 0, values, 0.0))


def _mean(values: FloatArray | BoolArray, weights: FloatArray) -> float:
    return float(_times(weights / weights.sum(), values).sum())


_RULES: dict[str, tuple[Callable[[FloatArray], BoolArray], str]] = {
    "eta": (lambda x: (x >= 0) & (x <= 1), "It is the chance of the label +1, from 0 to 1."),
    "labels": (lambda x: np.abs(x) == 1, "Labels are -1 and +1; for labels of 0 and 1, pass 2 * labels - 1."),
    "freq_weights": (lambda x: (x >= 0) & (x < np.inf), "Weights are finite counts of 0 or more."),
}


def _read(**given: Data) -> tuple[list[FloatArray], Data]:
    """Arrays of one length, and the index of any Series among them. A single number stands for every row."""
    indexes = [data.index for data in given.values() if isinstance(data, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(
            "The Series have different indexes, so rows cannot be paired. "
            "Give them one index, or pass .to_numpy() to pair by position."
        )
    arrays = {name: _numbers(name, data) for name, data in given.items()}
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The inputs differ in length: {found}. Pass one value for each row.")
    return list(np.broadcast_arrays(*arrays.values())), indexes[0] if indexes else None


def _read_rows(freq_weights: Data, **given: Data) -> list[FloatArray]:
    arrays, _ = _read(**given, freq_weights=1.0 if freq_weights is None else freq_weights)
    *values, weights = (np.atleast_1d(array) for array in arrays)
    if not weights.any():
        raise InputError("There are no usable rows. Pass at least one row of positive weight.")
    return [*values, weights / weights.max()]


def _numbers(name: str, data: Data) -> FloatArray:
    try:
        if np.iscomplexobj(data):
            raise TypeError
        array = np.asarray(np.ma.filled(np.ma.asarray(data, dtype=np.float64), np.nan))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers, one for each row, with none missing.") from None
    if array.ndim > 1:
        raise InputError(f"{name} must be one value for each row, but has the shape {array.shape}.")
    allowed, remedy = _RULES.get(name, (lambda x: ~np.isnan(x), "Fill or remove the row."))
    bad = np.flatnonzero(~allowed(array))
    if bad.size:
        raise InputError(f"Row {bad[0]} of {name} is {array.flat[bad[0]]:g}. {remedy}")
    return array


def _like(values: FloatArray, index: Data) -> Data:
    return np.asarray(values)[()] if index is None else pd.Series(values, index=index)
