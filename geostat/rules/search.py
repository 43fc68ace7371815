"""What fitting any rule has in common: its rows, its levels, and sharing delta among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geostat._types import BoolArray, Data, FloatArray, Prevalence
from geostat.calibrators.base import Calibrator, as_calibrator, read_with, rows_fitted_on
from geostat.exceptions import InputError, warn
from geostat.inference.design import EstimatedShares, SamplingDesign
from geostat.inputs.copies import copies_caution
from geostat.inputs.covariates import as_factor, check_levels, check_not_outcome
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample
from geostat.rules.base import FittedRule
from geostat.rules.certify import rejections
from geostat.rules.subgroups import SubgroupRule
from geostat.rules.tally import Trial

_ENOUGH_HEAVY_CASES, _FIRST_SHARE = 10, 0.25


@dataclass(frozen=True, kw_only=True)
class Search(ABC):
    """The targets that a rule is to meet, and how its thresholds are found.

    With ``by``, they are met within each level of that covariate. ``estimated`` weighted the rows.
    """

    delta: float
    estimated: EstimatedShares | None = None
    by: str | None = None
    shared_threshold: bool = False

    def __post_init__(self) -> None:
        check_fraction("delta", self.delta)
        if self.shared_threshold and self.by is None:
            raise InputError(
                "shared_threshold=True is one threshold for every level of a column. Name it as by=."
            )
        if self.by is not None and self.estimated is not None:
            raise InputError(
                "Estimated class shares are those of the whole population, so they cannot vouch for each "
                "level. Give a known prevalence, or leave by= out."
            )

    @abstractmethod
    def rules(self, parts: Sequence[Sample]) -> list[FittedRule[Any]]:
        """Thresholds that meet the targets in all these calibrated samples, with each one's own evidence."""

    def fewest_cases(self) -> int:
        """Independent cases that are fewer than this can certify nothing."""
        return 0

    def cautions(self, calibrated: Sample) -> list[str]:
        """Reasons to doubt the guarantee."""
        found = []
        if self.estimated is not None and self.estimated.caution:
            found.append(self.estimated.caution)
        if calibrated.design.sampling_weights is not None:
            for name, (scores, rows) in self.first_errors(calibrated).items():
                if _are_few_and_heavy(calibrated.design.at_entry, scores, rows):
                    found.append(
                        f"The {name} have the largest sampling weights, and few of them were sampled. "
                        "Heavier ones may have gone unseen, so the guarantee can fail more often than "
                        "delta. Sample more such cases."
                    )
        return found

    @abstractmethod
    def first_errors(self, calibrated: Sample) -> dict[str, tuple[FloatArray, BoolArray]]:
        """By name: the rows that can be errors, with a score that is highest for the first to become one."""

    def run(self, calibrated: Sample, calibrator: Calibrator | None) -> Any:
        """The rule, with the map that calibrated the sample."""
        rule = self.rules([calibrated])[0] if self.by is None else self._by_level(calibrated, self.by)
        warnings = self.cautions(calibrated) + rule._cautions(rule._decided(calibrated))
        for message in warnings:
            warn(message)
        return replace(rule, calibrator=calibrator, warnings=warnings)

    def record(self, sample: Sample) -> dict[str, Any]:
        """The fields of a ``FittedRule`` that was chosen on this sample."""
        design = sample.design
        return {
            "classes": sample.classes,
            "columns": sample.scores.schema.columns,
            "n_groups": design.n_groups,
            "effective_size": design.effective_size if design.is_weighted else None,
            "prevalence": None if design.prevalence is None else design.prevalence.tolist(),
            "prevalence_estimated": self.estimated is not None,
            "horizon": None if design.censoring is None else float(design.censoring.horizon),
            "ties_tested": True,
        }

    def _by_level(self, sample: Sample, by: str) -> SubgroupRule:
        if by not in sample.covariates:
            raise InputError(
                f"A guarantee for each level of {by!r} needs that column. Pass it in covariates=."
            )
        factor = as_factor(sample.covariates[by])
        check_levels({by: factor})
        check_not_outcome({by: factor}, sample.labels, sample.weights)
        parts = [sample.subpopulation(factor.codes == code) for code in range(len(factor.categories))]
        if self.shared_threshold:
            # A threshold is wrong if it is wrong in any level, so the largest p-value tests it with all of
            # delta.
            rules = self.rules(parts)
        else:
            sharers, rules = self._sharers(parts), []
            each = replace(self, delta=self.delta / sharers)
            # A level that is too small is told what it needs once all are large enough to share delta.
            if_all_share = replace(self, delta=self.delta / len(parts))
            for part in parts:
                search = each if part.nobs >= each.fewest_cases() else if_all_share
                rules += search.rules([part])
        return SubgroupRule(
            **self.record(sample),
            by=by,
            levels=list(factor.categories),
            rules=rules,
            shared_threshold=self.shared_threshold,
            delta=float(self.delta),
        )

    def _sharers(self, parts: Sequence[Sample]) -> int:
        """How many levels share delta. One that is too small to certify anything cannot spend its share.

        Given the levels' sizes, each level's rows are still independent draws, so the sizes may decide this.
        That is not so of groups, whose sizes may go with their errors.
        """
        if all(part.design.is_simple for part in parts):
            for sharers in range(1, len(parts)):
                fewest = replace(self, delta=self.delta / sharers).fewest_cases()
                if sum(part.nobs >= fewest for part in parts) <= sharers:
                    return sharers
        return len(parts)


def _are_few_and_heavy(design: SamplingDesign, scores: FloatArray, rows: BoolArray) -> bool:
    """The tests allow for one more error of the largest weight seen. This asks if that weight is in doubt."""
    weights, counts = design.case_weights, design.row_counts
    heaviest = int(weights.argmax())
    is_heavy = weights > 0.8 * weights[heaviest]
    # A heavy case that cannot be an error shows that the weight does not come from being one.
    if (is_heavy & ~rows).any() or counts @ is_heavy >= _ENOUGH_HEAVY_CASES:
        return False
    own = counts * rows
    is_among_first = own @ (scores > scores[heaviest]) < _FIRST_SHARE * own.sum()
    return bool(is_among_first and weights[heaviest] > 2 * np.average(weights, weights=own))


def passed_in_all(trials: Sequence[Trial], levels: FloatArray) -> BoolArray:
    """The thresholds that are certified for every sample together (Berger's intersection-union test)."""
    return rejections(np.max([trial.pvalues for trial in trials], axis=0), levels)


def first_only(delta: float, size: int) -> FloatArray:
    """The levels for a rate that can only rise along the thresholds: all of delta, from the strictest."""
    return np.append(delta, np.zeros(size - 1))


def last_of(passed: BoolArray) -> int | None:
    return int(np.flatnonzero(passed)[-1]) if passed.any() else None


def read_for_rule(
    labels: Data,
    probs: Data,
    calibrator: Any,
    classes: Iterable[Any] | None,
    design: tuple[Data, Data, Prevalence | None, Data],
    covariates: Data,
    by: str | None = None,
    *,
    must_be_unseen: bool = True,
) -> tuple[Sample, Calibrator | None]:
    """The rows and the map. ``design`` is the frequency weights, sampling weights, prevalence and groups."""
    fitted = as_calibrator(calibrator)
    check_by(by, covariates, has_use=fitted is not None and bool(fitted._needs))
    sample = read_with(fitted, labels, probs, classes, *design, covariates, by, allow_censored=True)
    if must_be_unseen and (seen := rows_fitted_on(calibrator)) is not None:
        names = "The sample that the calibrator was fitted on and this one"
        remedy = "Certify on other rows, or let gs.calibrate_and_certify split them."
        if caution := copies_caution(seen, sample, names, remedy):
            warn(caution)
    return sample, fitted


def check_by(by: str | None, covariates: Data, *, has_use: bool) -> None:
    """``has_use`` says whether the covariates serve anything but ``by``."""
    if by is not None and not isinstance(by, str):
        raise InputError(
            f"by must be the name of one column of covariates=, not a {type(by).__name__}. To cross two "
            "columns, join their values in a new one."
        )
    if by is None and covariates is not None and not has_use:
        raise InputError(
            "Nothing here reads covariates=. For a guarantee in each level of a column, name it as by=; or "
            "pass a calibrator that was fitted with them."
        )
