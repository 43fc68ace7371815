"""The detectors of change: in the outputs, and in calibration.

Each bets on the ranks of some scores. The ``pilot`` is a part of the reference that is not ranked against. It
shapes the bets, so it decides how soon a change is seen, and has no bearing on false alarms.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray, Label
from geostat.inputs.event import default_event
from geostat.inputs.transform import softmax
from geostat.monitoring.cases import Cases
from geostat.monitoring.episodes import Episode, find_changes
from geostat.monitoring.evidence import LOG_ODDS, Bet, Evidence, combine, times_odds

Bets = Callable[[Cases, FloatArray, IntArray, Sequence[Label]], Iterator[Bet]]

# The sizes of change, as logarithms: a factor of the slope, and a tilt of the ranks.
_LOG_SLOPES = -np.log([[0.87], [0.75], [0.6], [0.4]])
_TILTS = np.array([[0.4], [0.8], [1.6], [3.2]])
_NOISE_SHARES = np.append(0.0, 0.5 ** np.arange(1, 11))


def calibration_bets(
    pilot: Cases, probs: FloatArray, labels: IntArray, classes: Sequence[Label]
) -> Iterator[Bet]:
    """The score statistics of the slope, which has half the weight, and of each class's intercept."""
    pilot_logs, logs = _logs(pilot.probs), _logs(probs)
    chances = _label_chances(pilot)
    changes = {
        name: np.array([softmax(slope * _logs(chances)).ravel() for slope in np.exp(sign * _LOG_SLOPES)])
        for sign, name in [(1, "more under-confident"), (-1, "more over-confident")]
    }
    scores = logs[np.arange(len(logs)), labels] - np.einsum("ij,ij->i", probs, logs)
    atoms = pilot_logs - np.einsum("ij,ij->i", pilot.probs, pilot_logs)[:, None]
    yield Bet(scores, atoms.ravel(), chances.ravel(), changes, 1.0, also_tilts=True)
    watched = _watched(classes)
    for j in watched:
        risk, chance, changes = pilot.probs[:, j], chances[:, j], {}
        for sign, word in [(1, "more"), (-1, "fewer")]:
            moved = times_odds(chance, sign * LOG_ODDS)
            name = f"{word} cases of {classes[j]!r} for the same probabilities"
            changes[name] = np.hstack([moved, 1 - moved])
        scores, atoms = (labels == j) - probs[:, j], np.append(1 - risk, -risk)
        yield Bet(scores, atoms, np.append(chance, 1 - chance), changes, 1 / len(watched))


def output_bets(pilot: Cases, probs: FloatArray, _: IntArray, classes: Sequence[Label]) -> Iterator[Bet]:
    """The confidence, and each class's probability, as a new class mix or a drift would move them."""
    even, watched = np.ones(len(pilot)), _watched(classes)
    sides = [(1, "higher"), (-1, "lower")]
    confidence = pilot.probs.max(axis=1)
    changes = {f"{word} confidence": _tilted(confidence, sign * _TILTS) for sign, word in sides}
    yield Bet(probs.max(axis=1), confidence, even, changes, 0.5, also_tilts=True)
    for j in watched:
        risk, changes = pilot.probs[:, j], {}
        for sign, word in sides:
            new_mix = 1 + np.expm1(sign * LOG_ODDS[:3]) * risk
            drift = _tilted(risk, sign * _TILTS[1:3])
            changes[f"{word} probabilities of {classes[j]!r}"] = np.vstack([new_mix, drift])
        yield Bet(probs[:, j], risk, even, changes, 1 / len(watched))


def _logs(probs: FloatArray) -> FloatArray:
    return np.log(np.maximum(probs, 1e-12))


def _label_chances(pilot: Cases) -> FloatArray:
    """The probabilities, mixed with the share of random labels that explains the pilot's labels best.

    Outputs of 0 and 1 would otherwise rule out every error, and no bet would be placed on more of them.
    """
    given, c = pilot.probs[np.arange(len(pilot)), pilot.labels], pilot.probs.shape[1]
    likelihoods = [_logs((1 - noise) * given + noise / c).sum() for noise in _NOISE_SHARES]
    noise = _NOISE_SHARES[np.argmax(likelihoods)]
    return np.asarray((1 - noise) * pilot.probs + noise / c)


def _tilted(scores: FloatArray, tilts: FloatArray) -> FloatArray:
    return np.asarray(np.exp(tilts * np.argsort(np.argsort(scores)) / max(len(scores), 1)))


def _watched(classes: Sequence[Label]) -> Sequence[int]:
    """Of two classes, each mirrors the other."""
    return [default_event(classes)] if len(classes) == 2 else range(len(classes))


@dataclass(frozen=True)
class ChangeDetector:
    """Ranks each case among the ``reference`` and the earlier cases, and fires at the log value ``line``."""

    pilot: Cases
    reference: Cases
    classes: Sequence[Label]
    line: float

    def watch(
        self, bets: Bets, log: Cases, used: BoolArray, rng: np.random.Generator, *, by_deferral: bool = False
    ) -> tuple[Evidence, list[Episode]]:
        """The evidence after each case, and if it fires, the episodes. Only ``used`` cases are ranked.

        With ``by_deferral``, deferred and automated cases are ranked apart, so that they may be labelled at
        different rates.
        """

        def strata(cases: Cases) -> list[BoolArray]:
            return [cases.deferred, ~cases.deferred] if by_deferral else [np.full(len(cases), True)]

        parts = []
        for piloted, earlier, later in zip(*map(strata, (self.pilot, self.reference, log)), strict=True):
            rows = np.flatnonzero(used & later)
            parts.append((rows, self._bets(bets, self.pilot[piloted], self.reference[earlier], log[rows])))

        def directions() -> Iterator[tuple[str, float, FloatArray]]:
            for same in zip(*(own for _, own in parts), strict=True):
                merged: dict[str, FloatArray] = {}
                for bet, (rows, _) in zip(same, parts, strict=True):
                    # A generator of its own gives each ranking the same past on a longer log.
                    for name, log_factors in bet.log_factors(len(rows), *rng.spawn(1)).items():
                        merged.setdefault(name, np.zeros((len(log_factors), len(log))))[:, rows] = log_factors
                for name, log_factors in merged.items():
                    yield name, same[0].weight, log_factors

        evidence = combine(directions(), len(log))
        if not len(over := np.flatnonzero(evidence.log_value >= self.line)):
            return evidence, []
        case, rows = int(over[0]), np.flatnonzero(used)
        placed = list(self._bets(bets, self.pilot, self.reference, log[rows]))
        scores = [bet.scores for bet in placed]
        if by_deferral:
            # A new rate of audit would otherwise look like a change.
            stratum = np.append(self.reference.deferred, log.deferred[rows]).astype(np.intp)
            n = len(self.reference)
            sizes = np.maximum(np.bincount(stratum[:n], minlength=2), 1)
            scores = [each - (np.bincount(stratum[:n], each[:n], 2) / sizes)[stratum] for each in scores]
        direction = evidence.directions[evidence.leading[case]]
        return evidence, find_changes(scores, [list(bet.changes) for bet in placed], rows, case, direction)

    def _bets(self, bets: Bets, pilot: Cases, reference: Cases, log: Cases) -> Iterator[Bet]:
        probs, labels = np.vstack([reference.probs, log.probs]), np.append(reference.labels, log.labels)
        return bets(pilot, probs, labels, self.classes)
