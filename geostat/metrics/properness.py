"""A search for a case in which a score rewards a forecast other than the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, Seed
from geostat.exceptions import InputError
from geostat.inputs.options import check_count

Score = Callable[[IntArray, FloatArray], Data]

_CENTRES = 120
# A slightly improper score is beaten only by a forecast close to the truth.
_NUDGES = (0.1, 0.01, 0.001, 0.0001)
# Closer forecasts than this can tie under a strictly proper score, by rounding alone.
_DISTINCT = 0.05
_CALL = (
    "It is called as score(labels, probs), with labels of shape (1,) and probs of shape (1, n_classes), "
    "and must return that row's loss."
)


@dataclass(frozen=True)
class Counterexample:
    """A forecast that does at least as well as the truth.

    Attributes
    ----------
    truth, forecast
        The distribution that labels follow, and the one reported in its place.
    truthful_loss, forecast_loss
        The expected loss of reporting each.
    """

    truth: tuple[float, ...]
    forecast: tuple[float, ...]
    truthful_loss: float
    forecast_loss: float

    def __str__(self) -> str:
        truth, forecast = (", ".join(f"{p:.4g}" for p in point) for point in (self.truth, self.forecast))
        return (
            f"if the truth is ({truth}), reporting ({forecast}) has the expected loss "
            f"{self.forecast_loss:.10g}, and reporting the truth has {self.truthful_loss:.10g}"
        )


@dataclass(frozen=True)
class PropernessSearch:
    """What a search found. Finding nothing does not prove that the score is proper.

    Attributes
    ----------
    counterexample
        The forecast that beat the truth by most, or None.
    tie
        If none beat it, a distant forecast that equalled it to within rounding, or None.
    n_pairs
        How many pairs of a truth and a forecast were compared.
    """

    counterexample: Counterexample | None
    tie: Counterexample | None
    n_pairs: int

    def __str__(self) -> str:
        if self.counterexample:
            return f"Not proper: {self.counterexample}."
        if self.tie:
            return f"Not strictly proper, to within rounding: {self.tie}."
        return f"No counterexample in {self.n_pairs:,} pairs. That is evidence, and not a proof."


@shared
def check_properness(
    score: Score, *, n_classes: int = 3, boundary: bool = True, rng: Seed = 0
) -> PropernessSearch:
    """Search for a truth p and a forecast q whose expected loss is lower than that of reporting p.

    Parameters
    ----------
    score
        A loss, so lower is better; negate a reward. It is called as ``score(labels, probs)`` on one row at
        a time, with labels from 0, and returns a number or an array of one. It may be infinite.
    n_classes
        From 2 to 50. A score can be proper for two classes and not for three.
    boundary
        Whether to try forecasts that hold zeros.

    Returns
    -------
    PropernessSearch
        Any counterexample that was found.

    Examples
    --------
    >>> import geostat as gs
    >>> check_properness(gs.metrics.brier_score).counterexample is None
    True
    >>> found = check_properness(lambda labels, probs: 1 - probs[0, labels]).counterexample
    >>> found.forecast_loss < found.truthful_loss, max(found.forecast)
    (True, 1.0)
    """
    if not callable(score):
        raise InputError(f"score must be a function. {_CALL}")
    check_count("n_classes", n_classes, least=2, most=50)
    if not isinstance(boundary, bool | np.bool_):
        raise InputError(f"boundary must be True or False, not {boundary!r}.")
    points = _forecasts(n_classes, boundary, np.random.default_rng(rng))
    losses, precision = _losses(score, points)
    finite = np.where(np.isinf(losses), 0.0, losses)
    # Row: the truth. Column: the forecast. A label of probability 0 adds nothing, even at infinite loss.
    expected = np.where(points @ np.isinf(losses).T > 0, np.inf, points @ finite.T)
    truthful, size = expected.diagonal()[:, None], points @ np.abs(finite).T
    rounding = precision * (size + size.diagonal()[:, None] + np.median(size))
    gain = np.subtract(truthful, expected, out=np.zeros_like(expected), where=truthful != expected)

    def worst(among: BoolArray, measure: FloatArray) -> Counterexample | None:
        if not among.any():
            return None
        i, j = divmod(int(np.where(among, measure, -np.inf).argmax()), len(points))
        truth, forecast = (tuple(points[k].tolist()) for k in (i, j))
        return Counterexample(truth, forecast, float(expected[i, i]), float(expected[i, j]))

    beaten = worst(gain > 100 * rounding, gain)
    apart = np.array([np.abs(points - point).max(axis=1) for point in points])
    tie = None if beaten else worst((np.abs(gain) <= rounding) & (apart > _DISTINCT), apart)
    return PropernessSearch(beaten, tie, len(points) * (len(points) - 1))


def _forecasts(c: int, boundary: bool, generator: np.random.Generator) -> FloatArray:
    """Points near the centre and near the faces, each with neighbours at several distances."""
    shapes = np.resize([0.2, 1.0, 5.0], _CENTRES)[:, None]
    weights = np.vstack([np.ones(c), generator.gamma(shapes, size=(_CENTRES, c)) + 1e-9])
    centres = weights / weights.sum(axis=1, keepdims=True)
    targets = np.eye(c)[generator.integers(c, size=len(centres))]
    points = [centres, *(centres + nudge * (targets - centres) for nudge in _NUDGES)]
    if boundary:
        faces = centres[: _CENTRES // 3] * (1 - targets[: _CENTRES // 3])
        points += [np.eye(c), faces / faces.sum(axis=1, keepdims=True)]
    return np.unique(np.vstack(points), axis=0)


def _losses(score: Score, points: FloatArray) -> tuple[FloatArray, float]:
    """The loss of every forecast at every label, and the precision that the score works in."""
    losses, precision = np.empty_like(points), float(np.finfo(np.float64).eps)
    for row, label in np.ndindex(*points.shape):
        value = _call(score, label, points[row])
        losses[row, label] = value.item()
        if value.dtype.kind == "f":
            precision = max(precision, float(np.finfo(value.dtype).eps))
    return losses, precision


def _call(score: Score, label: int, point: FloatArray) -> Data:
    def place() -> str:
        return f"for the label {label} and the forecast {point.round(4).tolist()}"

    remedy = "" if point.all() else " If it is undefined at a zero, pass boundary=False."
    try:
        with np.errstate(all="ignore"):
            value = np.asarray(score(np.array([label]), point[None].copy()))
    except Exception as error:
        raise InputError(f"score raised {error!r} {place()}. {_CALL}{remedy}") from error
    if value.size != 1 or value.dtype.kind not in "fiub":
        raise InputError(f"score returned {value!r} {place()}, and not one number. {_CALL}")
    if not value.item() > -np.inf:
        raise InputError(
            f"score returned {value.item()} {place()}. A loss must be a number or +inf, so negate a "
            f"reward.{remedy}"
        )
    return value
