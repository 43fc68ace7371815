"""Certify the two thresholds of a triage rule.

Each side is the same problem. Cases are acted on (ruled out, or in) from some score on, and are wrong if they
are of the other kind. A sensitivity or specificity bounds the share of the wrong kind that is acted on, and a
predictive value the share of those acted on that are wrong.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator, as_forecast, read_with
from geostat.exceptions import InputError
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample
from geostat.metrics.binary import OneClass, read_event
from geostat.rules import certify
from geostat.rules.base import check_unseen
from geostat.rules.tally import Tally
from geostat.rules.triage import OF_RULING_IN, OF_RULING_OUT, PREDICTIVE_VALUES, Promise, TriageRule


@shared
def fit_triage(
    labels: Data,
    probs: Data,
    event: Label | None = None,
    *,
    min_sensitivity: float | None = None,
    min_npv: float | None = None,
    min_specificity: float | None = None,
    min_ppv: float | None = None,
    delta: float = 0.05,
    rule_out: float | None = None,
    rule_in: float | None = None,
    calibrator: Any = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> TriageRule:
    """Find a risk below which the event is ruled out, and one from which it is ruled in, with a guarantee.

    The rows must be ones that neither the classifier nor the calibrator was fitted on. A side with no target,
    or whose targets cannot be certified, decides nothing.

    Parameters
    ----------
    min_sensitivity, min_npv
        For ruling out: the least share of events that are not ruled out, and of ruled-out cases that are
        not events.
    min_specificity, min_ppv
        For ruling in: the least share of non-events that are not ruled in, and of ruled-in cases that are
        events.
    delta
        The chance allowed that any promise is broken. The targets share it equally.
    rule_out, rule_in
        Risks fixed before the rows were seen, to certify in place of a search.
    calibrator
        A calibrator or fitted results. Thresholds are then on the calibrated risk.

    Returns
    -------
    TriageRule
        Its ``held_promises`` are the targets that were certified.

    References
    ----------
    Tong, Feng and Li (2018), for the order statistic. Angelopoulos et al. (2021), Learn then Test.

    Examples
    --------
    >>> risks = np.append(np.linspace(0.2, 0.9, 29), np.linspace(0.0, 0.5, 200))
    >>> fit_triage([1] * 29 + [0] * 200, risks, min_sensitivity=0.9).rule_out
    0.2
    """
    fitted = as_calibrator(calibrator)
    given = {"sensitivity": min_sensitivity, "npv": min_npv, "specificity": min_specificity, "ppv": min_ppv}
    targets = {measure: target for measure, target in given.items() if target is not None}
    check_targets(targets, rule_out, rule_in)
    sample = read_with(fitted, labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    check_unseen(calibrator, sample)
    return triage_for(sample, fitted, event, targets, delta, rule_out, rule_in)


def check_targets(targets: Mapping[str, float], rule_out: float | None, rule_in: float | None) -> None:
    if not targets:
        raise InputError("Give at least one target: min_sensitivity, min_npv, min_specificity or min_ppv.")
    for measure, target in targets.items():
        check_fraction(f"min_{measure}", target)
    for name, fixed, pair in [("rule_out", rule_out, OF_RULING_OUT), ("rule_in", rule_in, OF_RULING_IN)]:
        if fixed is not None:
            check_fraction(name, fixed)
            if not targets.keys() & pair:
                raise InputError(f"{name} is a risk to certify, so it needs min_{pair[0]} or min_{pair[1]}.")
    if rule_out is not None and rule_in is not None and rule_out > rule_in:
        raise InputError(
            f"rule_out, {rule_out:g}, is above rule_in, {rule_in:g}, so they conflict. Swap or change them."
        )
    for first, second in [("sensitivity", "specificity"), ("npv", "ppv")]:
        if targets.get(first, 1.0) + targets.get(second, 1.0) <= 1:
            raise InputError(
                f"min_{first} and min_{second} conflict: they add up to 1 or less, so a case could be both "
                "ruled out and ruled in. Raise one of them."
            )


def triage_for(
    sample: Sample,
    calibrator: Calibrator | None,
    event: Label | None,
    targets: Mapping[str, float],
    delta: float,
    rule_out: float | None = None,
    rule_in: float | None = None,
) -> TriageRule:
    check_fraction("delta", delta)
    one = read_event(
        sample if calibrator is None else as_forecast(sample, calibrator.scale, calibrator), event
    )
    sides = [
        _Side(
            one,
            is_out,
            {key: value for key, value in targets.items() if (key in OF_RULING_OUT) == is_out},
            delta / len(targets),
            fixed,
        )
        for is_out, fixed in [(True, rule_out), (False, rule_in)]
    ]
    (out, first), (into, second) = (side.certify() for side in sides)
    if out is not None and into is not None and out > into:
        # The targets are met with room to spare, so the thresholds are moved towards each other.
        meeting = rule_out or rule_in or float(expit(logit(np.clip([out, into], 1e-300, 1 - 1e-16)).mean()))
        meeting = min(max(meeting, into), out)
        (out, first), (into, second) = (side.certify(meeting) for side in sides)
    design = sample.design
    return TriageRule(
        classes=sample.classes,
        columns=sample.scores.schema.columns,
        calibrator=calibrator,
        event=one.name,
        out_below=out,
        in_from=into,
        promises=[*first, *second],
        delta=float(delta),
        n_groups=design.n_groups,
        effective_size=design.effective_size if design.is_weighted else None,
    )


@dataclass(frozen=True)
class _Side:
    one: OneClass
    is_out: bool
    targets: Mapping[str, float]
    delta: float
    fixed: float | None

    @property
    def wrong(self) -> BoolArray:
        return self.one.event if self.is_out else ~self.one.event

    @property
    def error_weight(self) -> float:
        return float(self.one.outcome_weights[not self.is_out].max())

    def certify(self, farthest: float | None = None) -> tuple[float | None, list[Promise]]:
        """The most lenient risk that meets this side's targets, short of ``farthest``."""
        if not self.targets:
            return None, []
        risks, levels = self._candidates(farthest)
        sign = -1.0 if self.is_out else 1.0
        cuts = np.nextafter(-risks, np.inf) if self.is_out else risks
        tally = Tally(sign * self.one.risk, self.wrong, cuts, self.one.sample.design)
        tests = {
            key: (self._predictive if key in PREDICTIVE_VALUES else self._share)(key, tally, levels)
            for key in self.targets
        }
        allowed = np.logical_and.reduce([passed for passed, _ in tests.values()])
        allowed &= True if farthest is None else sign * risks >= sign * farthest
        place = int(np.flatnonzero(allowed)[-1]) if allowed.any() else None
        return None if place is None else float(risks[place]), [
            promise(place) for _, promise in tests.values()
        ]

    def _candidates(self, farthest: float | None) -> tuple[FloatArray, FloatArray]:
        """Thresholds from strict to lenient, and each one's share of delta for a predictive value."""
        if self.fixed is not None:
            return np.array([float(self.fixed)]), np.ones(1)
        if predictive := self.targets.get("npv" if self.is_out else "ppv"):
            # The search starts at three quarters of the odds that are allowed, where it has most power.
            doubt = np.append(certify.doubt_grid(float(expit(logit(1 - predictive) + np.log(0.75)))), 2.0)
            levels = certify.shares(1 - predictive, self.delta, self.one.sample.design.kish_effective_size)
            return (doubt if self.is_out else np.maximum(1 - doubt, 0.0)), levels
        # A share changes only at the risks of the wrong kind of case.
        steps = self.one.risk[self.wrong]
        # Above them by more than rounding error, so that ties stay below wherever the rule is applied.
        steps = steps if self.is_out else np.nextafter(steps * (1 + 2e-12), np.inf)
        risks = np.unique(steps if farthest is None else np.append(steps, farthest))
        return (risks if self.is_out else risks[::-1]), np.zeros(len(risks))

    def _share(self, key: str, tally: Tally, _: FloatArray) -> tuple[BoolArray, Any]:
        """The true share rises along the thresholds, so each is tested with all of delta until one fails."""
        alpha, counts = 1 - self.targets[key], tally.share_of_wrong(self.delta)
        passed = np.logical_and.accumulate(counts.pvalues(alpha, self.error_weight) <= self.delta)

        def promise(place: int | None) -> Promise:
            at, needed = place or 0, None
            if not passed.any() and counts.rate[0] < alpha:
                independent = certify.cases_for_power(
                    alpha, self.delta, float(counts.rate[0]), 1.0, certify.POWER
                )
                seen = float(self.one.sample.design.row_counts @ self.wrong)
                worth = counts.total[0] / (np.ravel(counts.effect)[0] * self.error_weight)
                needed = independent and math.ceil(independent * seen / worth - 1e-9)
            return Promise(
                measure=key,
                target=self.targets[key],
                met=bool(passed.any()),
                cases=float(counts.total[at]),
                errors=float(counts.events[at]),
                needed=needed,
            )

        return passed, promise

    def _predictive(self, key: str, tally: Tally, levels: FloatArray) -> tuple[BoolArray, Any]:
        alpha, counts = 1 - self.targets[key], tally.counts(self.delta)
        passed = certify.rejections(counts.pvalues(alpha, self.error_weight), self.delta * levels)

        def promise(place: int | None) -> Promise:
            needed = None
            if place is None:
                place, needed = certify.advice(
                    counts,
                    self.error_weight,
                    self.one.sample.nobs,
                    alpha,
                    self.delta,
                    is_search=self.fixed is None,
                )
            return Promise(
                measure=key,
                target=self.targets[key],
                met=bool(passed.any()),
                cases=float(counts.total[place]),
                errors=float(counts.events[place]),
                needed=None if passed.any() else needed,
            )

        return passed, promise
