"""The three detectors: of the outputs, of calibration, and of a rule's error.

``pilot`` holds probabilities of reference rows that are not ranked against. They decide how soon a change is
seen, and have no bearing on false alarms.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray, Label
from geostat.inference.proportions import binomial_limits
from geostat.inputs.sample import Sample
from geostat.inputs.transform import softmax
from geostat.monitoring.cases import Cases
from geostat.monitoring.evidence import Bet, Evidence, combine
from geostat.rules.base import DecisionRule
from geostat.tables import percent

Bets = Callable[[FloatArray, FloatArray, IntArray, Sequence[Label]], Iterator[Bet]]
Stratum = Callable[[Cases], BoolArray]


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
    return range(1 if len(classes) == 2 else 0, len(classes))


@dataclass(frozen=True)
class ErrorLimit:
    """The share of ``wrong`` cases ``among`` some is promised to be at most ``limit``."""

    name: str
    limit: float
    among: BoolArray
    wrong: BoolArray


def cases_settled(log: Cases, due: BoolArray) -> int:
    """The cases before the first whose label is due and has not come.

    Skipping that case would favour the outcomes that are known soonest.
    """
    waiting = due & ~log.is_labelled
    return int(waiting.argmax()) if waiting.any() else len(log)


def rank_evidence(
    bets: Bets,
    pilot: Cases,
    reference: Cases,
    log: Cases,
    used: BoolArray,
    strata: Sequence[Stratum],
    classes: Sequence[Label],
    rng: np.random.Generator,
) -> Evidence:
    """Each ``used`` case is ranked within its stratum, so strata may be labelled at different rates."""
    parts = []
    for stratum in strata:
        rows, earlier = np.flatnonzero(used & stratum(log)), reference[stratum(reference)]
        probs, labels = (
            np.vstack([earlier.probs, log.probs[rows]]),
            np.append(earlier.labels, log.labels[rows]),
        )
        parts.append((rows, len(earlier), bets(pilot.probs[stratum(pilot)], probs, labels, classes)))

    def directions() -> Iterator[tuple[str, float, FloatArray]]:
        for same in zip(*(own for _, _, own in parts), strict=True):
            # A generator of its own gives each ranking the same past on a longer log.
            factors = [bet.log_factors(n, *rng.spawn(1)) for bet, (_, n, _) in zip(same, parts, strict=True)]
            for name, sizes in same[0].changes.items():
                merged = np.zeros((len(sizes), len(log)))
                for own, (rows, _, _) in zip(factors, parts, strict=True):
                    merged[:, rows] = own[name]
                yield name, same[0].weight, merged

    return combine(directions(), len(log))


def error_limits(rule: DecisionRule[Any], cases: Sample) -> list[ErrorLimit]:
    """The rule's targets that decide some cases, certified or not."""
    decided = rule._decided(cases)
    return [
        ErrorLimit(target.breach, target.most_error, *target.errors(decided))
        for target in rule._targets
        if target.is_in_force
    ]


def needs_deferred_cases(rule: DecisionRule[Any] | None) -> bool:
    """Whether a guarantee is a share of a true class, to which deferred cases belong too."""
    return rule is not None and any(each.rate.includes_deferred for each in rule._guarantees)


def at_least_usual(
    limits: Sequence[ErrorLimit], earlier: Sequence[ErrorLimit], delta: float
) -> list[ErrorLimit]:
    """Each limit, raised to the upper confidence limit of the same error in the reference."""
    raised = []
    for own, usual in zip(limits, earlier, strict=True):
        errors, n = float((usual.wrong & usual.among).sum()), float(usual.among.sum())
        most = min(float(binomial_limits(errors, n, 2 * delta / len(limits))[1]), 0.999)
        name = f"{own.name}, with errors beyond the {percent(most)} that the reference allows"
        raised.append(own if most <= own.limit else replace(own, name=name, limit=most))
    return raised


def error_evidence(limits: Sequence[ErrorLimit], used: BoolArray, share: float = 1.0) -> Evidence:
    """Bernoulli likelihood ratios, whose mean is at most 1 for any error up to the limit."""

    def log_factors(each: ErrorLimit) -> FloatArray:
        higher, n = times_odds(each.limit, LOG_ODDS), len(used)
        ratios = np.where(
            each.wrong[:n], np.log(higher / each.limit), np.log((1 - higher) / (1 - each.limit))
        )
        return np.asarray(ratios * (used & each.among[:n]))

    found = combine(((each.name, 1.0, log_factors(each)) for each in limits), len(used))
    return replace(found, log_value=found.log_value + np.log(share))
