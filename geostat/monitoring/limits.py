"""A rule's guarantees and a plan's limits, in the form that can be bet against.

Each says that the ratio of two means is at most a bound r: ``E[a] <= r E[b]``, with a >= 0 and 0 <= b <= 1.
While it holds, ``1 + s (a / r - b)`` is positive for any stake s below 1, and its mean is at most 1. So it
serves as the factor in ``R = (R + 1) f``, with no reference. For a share, it is a Bernoulli likelihood ratio.
"""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize, special

from geostat._types import BoolArray, Data, FloatArray
from geostat.exceptions import InputError
from geostat.inference.proportions import binomial_limits
from geostat.inputs.columns import Schema
from geostat.inputs.precision import reaches
from geostat.inputs.sample import Sample
from geostat.metrics.measures import LIMITS
from geostat.monitoring.evidence import LOG_ODDS, times_odds
from geostat.rules.base import DecisionRule
from geostat.rules.guarantee import AUTOMATED_ERROR, NPV, PPV, SENSITIVITY, SPECIFICITY, Guarantee, rate
from geostat.tables import percent

# Each case's a and b.
Terms = Callable[[Sample], tuple[Data, Data]]

_STAKES = np.array([[0.06], [0.15], [0.35], [0.7]])
# The log loss takes lower probabilities as this, which is in the limit's favour.
_LEAST_PROBABILITY = 1e-6
_LARGEST_RATIO = 1e6
_RATES = {each.key: each for each in (SENSITIVITY, SPECIFICITY, NPV, PPV)}
_NO_MEAN = "it does not bound a mean over cases"


@dataclass(frozen=True)
class MeanLimit:
    """The sum of the first of the ``terms`` is at most ``bound`` times the sum of the second.

    ``key`` is its name in a plan, and ``breach`` says in words that it is broken. ``measure`` turns that
    ratio into the figure that the user bounded.
    """

    key: str
    breach: str
    bound: float
    terms: Terms
    measure: Callable[[float], float] = float
    is_share: bool = True  # Whether a is 0 or 1, and at most b.
    largest: float = 1.0  # Of a.
    needs_labels: bool = True

    def on(self, sample: Sample) -> FloatArray:
        """A line of each case's a, and one of its b."""
        return np.array(np.broadcast_arrays(*self.terms(sample)), dtype=np.float64)

    def against(self, excess: FloatArray) -> FloatArray:
        """The log factors of the bets that it is broken, from each case's ``a - r b``."""
        bound, stakes = max(self.bound, 1e-9), _STAKES
        if self.is_share:
            stakes = (times_odds(bound, LOG_ODDS) - bound) / (1 - bound)
        return np.asarray(np.log1p(stakes / bound * excess))

    def in_favour(self, excess: FloatArray) -> FloatArray:
        """Those of the bets that it holds."""
        return np.asarray(np.log1p(-_STAKES / self.largest * excess))

    def eased(self, reference: Sample, chance: float) -> "MeanLimit":
        """No stricter than the reference's upper confidence bound, which is too low with this ``chance``."""
        a, b = self.on(reference)

        def surplus(bound: float) -> float:
            evidence = special.logsumexp(self.in_favour(a - bound * b).sum(axis=1), b=1 / len(_STAKES))
            return float(evidence + math.log(chance))

        if self.is_share:
            most = min(float(binomial_limits(float(a.sum()), float(b.sum()), 2 * chance)[1]), 0.999)
        elif surplus(_LARGEST_RATIO) > 0:
            most = float(optimize.brentq(surplus, 0.0, _LARGEST_RATIO))
        else:
            most = _LARGEST_RATIO
        if most <= self.bound:
            return self
        allowed = percent(self.measure(most)) if self.is_share else f"{self.measure(most):.3g}"
        return replace(
            self, breach=f"{self.breach}, and beyond the {allowed} that the reference allows", bound=most
        )


def _share(among: Data, counted: Data) -> tuple[Data, Data]:
    return among & counted, among


def _complement(ratio: float) -> float:
    return 1 - ratio


@dataclass(frozen=True)
class LimitReader:
    """Turns a plan's limits into ratios of means, for these classes and this rule, event and threshold."""

    schema: Schema
    rule: DecisionRule[Any] | None
    event: int | None
    threshold: float | None

    def guarantees(self) -> list[MeanLimit]:
        """The rule's targets that decide some cases, certified or not."""
        if self.rule is None:
            return []
        return [_guarantee_limit(self.rule, target) for target in self.rule._targets if target.is_in_force]

    def assumes_event(self, *tables: Mapping[str, Any] | None) -> bool:
        """Whether some limit is about the default event, and names no class."""
        if self.rule is not None and self.rule._event is not None:
            return False
        return any(
            LIMITS[key].scope in ("class", "threshold") and not isinstance(given, Mapping)
            for table in tables
            for key, given in (table or {}).items()
        )

    def read(self, *tables: Mapping[str, Any] | None) -> tuple[list[MeanLimit], dict[str, str]]:
        """The limits that can be watched, and the reason for each that cannot. A later table overrules."""
        limits: dict[str, Any] = {}
        for table in tables:
            if not isinstance(table, Mapping | None):
                raise InputError('Give the limits as a dict, such as {"max_observed_expected": 1.25}.')
            limits.update(table or {})
        watched, reasons = [], {}
        for key, given in limits.items():
            if key not in LIMITS:
                near = difflib.get_close_matches(str(key), LIMITS, 1)
                hint = f"Did you mean {near[0]}?" if near else f"The limits are {', '.join(LIMITS)}."
                raise InputError(f"{key!r} is not a limit. {hint}")
            for column, value in self._by_class(key, given).items():
                found = self._limit(key, _checked(key, value), column)
                if isinstance(found, str):
                    reasons[key] = found
                elif found.bound >= (1 if found.is_share else math.inf):
                    reasons[key] = "nothing could break it"
                else:
                    watched.append(found)
        return watched, reasons

    def _by_class(self, key: str, given: Any) -> Mapping[int, Any]:
        """The classes that it names, or else the event, or all. The class of any other limit is unused."""
        if LIMITS[key].scope not in ("class", "error"):
            return {0: given}
        if isinstance(given, Mapping):
            return {self.schema.position(name, f"The class of {key}"): own for name, own in given.items()}
        if self.event is None or key == "min_class_recall":
            return dict.fromkeys(range(len(self.schema.classes)), given)
        return {self.event: given}

    def _limit(self, key: str, value: float, j: int) -> MeanLimit | str:
        name, limit = self.schema.classes[j], partial(MeanLimit, key)
        at_least = partial(limit, bound=1 - value, measure=_complement)
        if LIMITS[key].scope == "threshold" and LIMITS[key].measure.key in _RATES:
            share = _RATES[LIMITS[key].measure.key]
            return at_least(f"{share.name} below {rate(value)}", terms=self._event_terms(key, share.cases))
        if LIMITS[key].scope == "rule":
            return self._limit_of_rule(key, value)
        match key:
            case "min_accuracy":
                return at_least(f"accuracy below {rate(value)}", terms=lambda s: (~s.correct, True))
            case "min_class_recall":
                breach = f"recall of {name!r} below {rate(value)}"
                return at_least(breach, terms=lambda s: _share(s.labels == j, ~s.correct))
            case "min_net_benefit":
                return self._net_benefit(key, value)
            case "max_brier_score":
                return limit(f"Brier score above {value:g}", value, _brier, is_share=False, largest=2.0)
            case "max_log_loss":
                most = -math.log(_LEAST_PROBABILITY)
                return limit(f"log loss above {value:g}", value, _log_loss, is_share=False, largest=most)
            case "max_observed_expected":
                breach = f"O:E of {name!r} above {value:g}"
                return limit(breach, value, lambda s: (s.labels == j, s.probs[:, j]), is_share=False)
            case "min_observed_expected":
                breach, bound = f"O:E of {name!r} below {value:g}", _inverse(value)
                return limit(breach, bound, lambda s: (s.probs[:, j], s.labels == j), _inverse, False)
        return _NO_MEAN

    def _net_benefit(self, key: str, value: float) -> MeanLimit:
        """One less a case's benefit is never negative."""
        event, threshold = self.event, self.threshold
        if event is None or threshold is None:
            raise InputError(f"{key} needs a threshold, which says what a false positive costs.")
        if value >= 1:
            raise InputError(f"{key} must be below 1, not {value:g}.")
        odds = threshold / (1 - threshold)

        def terms(sample: Sample) -> tuple[Data, Data]:
            benefit = np.where(sample.labels == event, 1.0, -odds)
            return 1 - benefit * reaches(sample.probs[:, event], threshold), True

        return MeanLimit(key, f"net benefit below {value:g}", 1 - value, terms, _complement, False, 1 + odds)

    def _limit_of_rule(self, key: str, value: float) -> MeanLimit | str:
        if self.rule is None:
            raise InputError(f"{key} is a limit on a rule. Give the rule, or leave that limit out.")
        decide = self.rule._decided
        match key:
            case "max_deferral_rate":
                breach = f"share deferred above {rate(value)}"
                return MeanLimit(key, breach, value, lambda s: (decide(s).deferred, True), needs_labels=False)
            case "max_automated_error":
                breach = f"error above {rate(value)} among automated cases"
                return MeanLimit(key, breach, value, lambda s: _share(*AUTOMATED_ERROR.cases(decide(s))))
            case "min_error_capture":
                breach = f"share of errors deferred below {rate(value)}"
                return MeanLimit(
                    key, breach, 1 - value, lambda s: _share(~s.correct, ~decide(s).deferred), _complement
                )
        return _NO_MEAN

    def _event_terms(self, key: str, cases: Callable[[Any], tuple[BoolArray, BoolArray]]) -> Terms:
        """As in a report: under a rule about the event, or else at the threshold, or else under the rule."""
        rule, event, threshold = self.rule, self.event, self.threshold
        if event is None:
            raise InputError(f"{key} is about one class, so name the event.")
        if rule is not None and (threshold is None or rule._event is not None):
            return lambda sample: _share(*cases(rule._decided(sample, event)))
        if threshold is None:
            raise InputError(f"{key} needs a threshold or a rule, to say which cases are called positive.")

        def terms(sample: Sample) -> tuple[Data, Data]:
            return _share(*cases(_Called(sample.labels == event, reaches(sample.probs[:, event], threshold))))

        return terms


def _guarantee_limit(rule: DecisionRule[Any], guarantee: Guarantee) -> MeanLimit:
    def terms(sample: Sample) -> tuple[Data, Data]:
        return _share(*guarantee.errors(rule._decided(sample)))

    measure = float if guarantee.rate.is_error else _complement
    return MeanLimit(
        f"the rule's {guarantee.rate.name}", guarantee.breach, guarantee.most_error, terms, measure
    )


@dataclass(frozen=True)
class _Called:
    """Cases that are called positive at a threshold, in the words of a rule's decisions."""

    is_event: BoolArray
    ruled_in: BoolArray

    @property
    def ruled_out(self) -> BoolArray:
        return ~self.ruled_in


def _checked(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{key} must be a number, not {value!r}.")
    if LIMITS[key].is_share and not 0 <= float(value) <= 1:
        raise InputError(f"{key} must lie between 0 and 1, not {value!r}. For 5%, write 0.05.")
    if float(value) < 0 and LIMITS[key].scope in ("overall", "class"):
        raise InputError(f"{key} cannot be negative, as {value!r} is.")
    return float(value)


def _inverse(value: float) -> float:
    return 1 / value if value > 0 else math.inf


def _brier(sample: Sample) -> tuple[Data, Data]:
    squares = np.einsum("ij,ij->i", sample.probs, sample.probs)
    return np.maximum(squares - 2 * sample.probability_of(sample.labels) + 1, 0.0), True


def _log_loss(sample: Sample) -> tuple[Data, Data]:
    return -np.log(np.maximum(sample.probability_of(sample.labels), _LEAST_PROBABILITY)), True
