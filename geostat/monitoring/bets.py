"""The changes that the detectors look for, each with the score that shows it best.

``pilot`` holds probabilities of reference rows that are not ranked against. They decide how soon a change is
seen, and have no bearing on false alarms.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from geostat._types import FloatArray, IntArray, Label
from geostat.inputs.transform import softmax
from geostat.monitoring.evidence import Bet

# The sizes of change, as logarithms: a factor of the odds, a factor of the slope, and a tilt of the ranks.
LOG_ODDS = np.log([[1.4], [2.0], [3.0], [5.0]])
_LOG_SLOPES = -np.log([[0.87], [0.75], [0.6], [0.4]])
_TILTS = np.array([[0.4], [0.8], [1.6], [3.2]])


def calibration_bets(
    pilot: FloatArray, probs: FloatArray, labels: IntArray, classes: Sequence[Label]
) -> Iterator[Bet]:
    """The score statistics of the slope, which has half the weight, and of each class's intercept."""
    pilot_logs, logs = (np.log(np.maximum(each, 1e-12)) for each in (pilot, probs))
    yield Bet(
        logs[np.arange(len(logs)), labels] - np.einsum("ij,ij->i", probs, logs),
        (pilot_logs - np.einsum("ij,ij->i", pilot, pilot_logs)[:, None]).ravel(),
        pilot.ravel(),
        {
            name: np.array([softmax(slope * pilot_logs).ravel() for slope in np.exp(sign * _LOG_SLOPES)])
            for sign, name in [(-1, "more over-confident"), (1, "more under-confident")]
        },
        1.0,
    )
    watched = _watched(classes)
    for j in watched:
        risk, changes = pilot[:, j], {}
        for sign, word in [(1, "more"), (-1, "fewer")]:
            moved = times_odds(risk, sign * LOG_ODDS)
            changes[f"{word} cases of {classes[j]!r} for the same probabilities"] = np.hstack(
                [moved, 1 - moved]
            )
        scores = (labels == j) - probs[:, j]
        yield Bet(scores, np.append(1 - risk, -risk), np.append(risk, 1 - risk), changes, 1 / len(watched))


def output_bets(pilot: FloatArray, probs: FloatArray, _: IntArray, classes: Sequence[Label]) -> Iterator[Bet]:
    """The confidence, and each class's probability, as a new class mix or a drift would move them."""
    even, watched = np.ones(len(pilot)), _watched(classes)
    sides = [(1, "higher"), (-1, "lower")]
    confidence = pilot.max(axis=1)
    changes = {f"{word} confidence": _tilted(confidence, sign * _TILTS) for sign, word in sides}
    yield Bet(probs.max(axis=1), confidence, even, changes, 0.5)
    for j in watched:
        risk = pilot[:, j]
        changes = {
            f"{word} probabilities of {classes[j]!r}": np.vstack(
                [1 + np.expm1(sign * LOG_ODDS[:3]) * risk, _tilted(risk, sign * _TILTS[1:3])]
            )
            for sign, word in sides
        }
        yield Bet(probs[:, j], risk, even, changes, 1 / len(watched))


def times_odds(chance: FloatArray | float, log_factor: FloatArray) -> FloatArray:
    return np.asarray(chance * np.exp(log_factor) / (1 + chance * np.expm1(log_factor)))


def _tilted(scores: FloatArray, tilts: FloatArray) -> FloatArray:
    return np.asarray(np.exp(tilts * np.argsort(np.argsort(scores)) / max(len(scores), 1)))


def _watched(classes: Sequence[Label]) -> range:
    """Of two classes, each mirrors the other."""
    return range(len(classes) == 2, len(classes))
