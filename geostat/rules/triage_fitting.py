"""Certify the two thresholds of a triage rule.

Each side is the same problem. Cases are acted on (ruled out, or in) from some score on, and are wrong if they
are of the other kind. A sensitivity or specificity bounds the share of the wrong kind that is acted on, and a
predictive value the share of those acted on that are wrong.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from scipy.special import expit, logit

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.exceptions import InputError
from geostat.inputs.options import check_fraction
from geostat.inputs.precision import least_reaching, tie_margin
from geostat.inputs.sample import Sample
from geostat.metrics.binary import read_event
from geostat.rules import certify
from geostat.rules.base import FittedRule
from geostat.rules.search import Search, first_only, last_of, passed_in_all, read_for_rule
from geostat.rules.subgroups import SubgroupRule
from geostat.rules.tally import Need, Tally, Trial
from geostat.rules.triage import OF_RULING_IN, OF_RULING_OUT, PREDICTIVE_VALUES, Promise, TriageRule


@overload
def fit_triage(
    labels: Data, probs: Data, event: Label | None = None, *, by: str, **options: Any
) -> SubgroupRule: ...
@overload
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
    covariates: Data = None,
    by: None = None,
    shared_threshold: bool = False,
) -> TriageRule: ...
@shared  # type: ignore[misc]  # The first overload does not spell out the options again.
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
    covariates: Data = None,
    by: str | None = None,
    shared_threshold: bool = False,
) -> TriageRule | SubgroupRule:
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
    covariates
        A frame with the column ``by``, and any that the calibrator reads.
    by
        A column, such as an age band, in each of whose levels the guarantee must hold. The levels share
        delta.
    shared_threshold
        With ``by``, find thresholds that hold in every level at once, so that no decision depends on the
        level.

    Returns
    -------
    TriageRule or SubgroupRule
        The second with ``by``. A triage rule's ``held_promises`` are the targets that were certified.

    References
    ----------
    Tong, Feng and Li (2018), for the order statistic. Angelopoulos et al. (2021), Learn then Test.

    Examples
    --------
    >>> risks = np.append(np.linspace(0.2, 0.9, 29), np.linspace(0.0, 0.5, 200))
    >>> fit_triage([1] * 29 + [0] * 200, risks, min_sensitivity=0.9).rule_out
    0.2
    """
    given = {"sensitivity": min_sensitivity, "npv": min_npv, "specificity": min_specificity, "ppv": min_ppv}
    targets = {measure: target for measure, target in given.items() if target is not None}
    check_targets(targets, rule_out, rule_in)
    design = freq_weights, sampling_weights, prevalence, groups
    sample, fitted = read_for_rule(labels, probs, calibrator, classes, design, covariates, by)
    rule: TriageRule | SubgroupRule = triage_for(
        sample, fitted, event, targets, delta, rule_out, rule_in, by=by, shared_threshold=shared_threshold
    )
    return rule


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
    **options: Any,
) -> Any:
    """For a classifier's checked outputs. The ``options`` are those of ``Search``."""
    calibrated = as_forecast(sample, "probability", calibrator)
    name = read_event(calibrated, event).name
    search = TriageSearch(
        event=name, targets=targets, delta=delta, rule_out=rule_out, rule_in=rule_in, **options
    )
    return search.run(calibrated, calibrator)


@dataclass(frozen=True, kw_only=True)
class TriageSearch(Search):
    event: Label
    targets: Mapping[str, float]
    rule_out: float | None = None
    rule_in: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimated is not None and self.targets.keys() & PREDICTIVE_VALUES:
            raise InputError("A predictive value can be certified only for a known mix. Give --prevalence.")

    def fewest_cases(self) -> int:
        return certify.flawless_cases_needed(1 - min(self.targets.values()), self.delta / len(self.targets))

    def record(self, sample: Sample) -> dict[str, Any]:
        # A sensitivity or a specificity is the same under any class mix, so an estimate's error is no matter.
        return super().record(sample) | {"prevalence_estimated": False}

    def first_errors(self, calibrated: Sample) -> dict[str, tuple[FloatArray, BoolArray]]:
        column, found = calibrated.classes.index(self.event), {}
        risk, is_event = calibrated.probs[:, column], calibrated.labels == column
        if self.targets.keys() & OF_RULING_OUT:
            found["events with the lowest risks"] = -risk, is_event
        if self.targets.keys() & OF_RULING_IN:
            found["non-events with the highest risks"] = risk, ~is_event
        return found

    def rules(self, parts: Sequence[Sample]) -> list[FittedRule[Any]]:
        column, delta = parts[0].classes.index(self.event), self.delta / len(self.targets)
        sides = []
        for keys, fixed in [(OF_RULING_OUT, self.rule_out), (OF_RULING_IN, self.rule_in)]:
            targets = {key: value for key, value in self.targets.items() if key in keys}
            sides.append(_Side(parts, column, keys == OF_RULING_OUT, targets, delta, fixed))
        (out, first), (into, second) = (side.certify() for side in sides)
        if out is not None and into is not None and out > into:
            # The targets are met with room to spare, so the thresholds are moved towards each other.
            halfway = float(expit(logit(np.clip([out, into], 1e-300, 1 - 1e-16)).mean()))
            meeting = min(max(self.rule_out or self.rule_in or halfway, into), out)
            (out, first), (into, second) = (side.certify(meeting) for side in sides)
        return [
            TriageRule(
                **self.record(part),
                event=self.event,
                out_below=out,
                in_from=into,
                promises=[*of_out, *of_in],
                delta=float(self.delta),
            )
            for part, of_out, of_in in zip(parts, first, second, strict=True)
        ]


@dataclass(frozen=True)
class _Side:
    """Ruling out, or ruling in, by one threshold for all the ``parts``. ``delta`` is that of each target."""

    parts: Sequence[Sample]
    column: int
    is_out: bool
    targets: Mapping[str, float]
    delta: float
    fixed: float | None

    def certify(self, farthest: float | None = None) -> tuple[float | None, list[list[Promise]]]:
        """The most lenient risk that meets the targets, short of ``farthest``, and each part's evidence."""
        if not self.targets:
            return None, [[] for _ in self.parts]
        risks, starts = self._candidates(farthest)
        allowed = np.full(len(risks), True)
        if farthest is not None:
            allowed = risks <= farthest if self.is_out else risks >= farthest
        levels, trials = {}, {}
        for key in self.targets:
            levels[key] = (
                self.delta * starts if key in PREDICTIVE_VALUES else first_only(self.delta, len(risks))
            )
            trials[key] = [self._trial(part, key, risks) for part in self.parts]
            allowed &= passed_in_all(trials[key], levels[key])
        place = last_of(allowed)
        promises = [
            [self._promise(key, trials[key][j], levels[key], place) for key in self.targets]
            for j in range(len(self.parts))
        ]
        return None if place is None else float(risks[place]), promises

    def _wrong(self, part: Sample) -> BoolArray:
        return np.asarray((part.labels == self.column) == self.is_out)

    def _candidates(self, farthest: float | None) -> tuple[FloatArray, FloatArray]:
        """Thresholds from strict to lenient, and each one's share of delta for a predictive value."""
        if self.fixed is not None:
            return np.array([float(self.fixed)]), np.ones(1)
        if predictive := self.targets.get("npv" if self.is_out else "ppv"):
            # The search starts at three quarters of the odds that are allowed, where it has most power.
            doubt = np.append(certify.doubt_grid(float(expit(logit(1 - predictive) + np.log(0.75)))), 2.0)
            starts = certify.shares(1 - predictive, self.delta, math.inf)
            # Acting on every case is hopeless as a start, so its share goes to acting on the likelier
            # outcome.
            last, starts[-1] = starts[-1], 0.0
            starts[np.searchsorted(doubt, 0.5)] += last
            return (doubt if self.is_out else np.maximum(1 - doubt, 0.0)), starts
        risks = self._steps()
        risks = np.unique(risks if farthest is None else np.append(risks, farthest))
        return (risks if self.is_out else risks[::-1]), np.zeros(len(risks))

    def _steps(self) -> FloatArray:
        """A share changes only at the risks of the wrong kind of case, which a threshold must not act on."""
        risk = np.concatenate([part.probs[:, self.column] for part in self.parts])
        wrong = np.concatenate([self._wrong(part) & (part.weights > 0) for part in self.parts])
        if not wrong.any():
            return np.array([0.5])
        if self.is_out:
            return np.asarray(risk[wrong])
        distinct, place = np.unique(risk, return_inverse=True)
        above = np.maximum(distinct + 2 * tie_margin(distinct), 1e-300)
        # Where cases share a score, halfway to the next says plainly that they are not ruled in.
        is_shared = np.bincount(place, np.concatenate([part.design.row_counts for part in self.parts])) > 1
        halfway = (distinct + np.append(distinct[1:], 1.0)) / 2
        return np.asarray(np.where(is_shared, np.maximum(halfway, above), above)[place[wrong]])

    def _trial(self, part: Sample, key: str, risks: FloatArray) -> Trial:
        risk, cuts = part.probs[:, self.column], least_reaching(risks)
        if self.is_out:
            risk, cuts = -risk, np.nextafter(-cuts, np.inf)
        tally, alpha = Tally(risk, self._wrong(part), cuts, part.design), 1 - self.targets[key]
        error_weights = part.design.weights_if(self.column, other=not self.is_out)
        if key in PREDICTIVE_VALUES:
            return tally.error_trial(alpha, self.delta, error_weights, part.nobs)
        return tally.share_trial(alpha, self.delta, error_weights)

    def _promise(self, key: str, trial: Trial, levels: FloatArray, place: int | None) -> Promise:
        alone = last_of(passed_in_all([trial], levels))
        if place is None:
            place = alone
        need = trial.need(levels) if place is None else Need(place)
        return Promise(
            measure=key,
            target=self.targets[key],
            met=alone is not None,
            cases=float(trial.counts.total[need.place]),
            errors=float(trial.counts.events[need.place]),
            needed=need.cases,
            groups_needed=need.groups,
        )
