"""Labels, scores and their sampling design as one validated sample, and what looks suspect in one."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray, IntervalKind, Label, Prevalence
from geostat.exceptions import InputError, warn
from geostat.inference.design import SamplingDesign, error_correlation
from geostat.inference.standard import interval_cautions
from geostat.inputs.censoring import (
    CensoredOutcome,
    check_follow_up,
    follow_up_cautions,
    follow_up_problem,
    state_columns,
)
from geostat.inputs.columns import Schema
from geostat.inputs.containers import pandas_index
from geostat.inputs.covariates import Covariates
from geostat.inputs.dropout import dropout_cautions
from geostat.inputs.event import event_column, guessed_event_caution, most_probable
from geostat.inputs.options import check_choice
from geostat.inputs.order import canonical_order
from geostat.inputs.scores import SCALES, Scores, unchecked_scores
from geostat.inputs.vectors import check_strata, encode_labels, read_design, read_rows

NO_ROWS = "There are no usable rows. Pass at least one complete row of positive weight."
# Fewer rows than this can look so by chance.
_ENOUGH_ROWS = 10
# Where the second class is this common, high scores suit it, as a confidence suits "the label was right".
_CLEAR_MAJORITY = 2 / 3
# A calibrated model that expects this many errors makes none in under 1 sample of 20,000.
_LEAST_EXPECTED_ERRORS = 10
# In standard errors: a useless score is this far against the labels in 1 sample of 3 million.
_CLEARLY_REVERSED = 5
_STRAY_SHARE = 0.01


@dataclass(frozen=True)
class Sample:
    """Rows that are ready to use."""

    scores: Scores
    design: SamplingDesign
    kept: BoolArray | None = None  # Which input rows these are, if any were dropped.
    caution: str | None = None  # The warning that reading them gave.
    outcome: CensoredOutcome | None = None  # The follow-up of these rows, if it stood in for labels.

    @property
    def labels(self) -> IntArray:
        """As column numbers."""
        return self.design.labels

    @property
    def probs(self) -> FloatArray:
        return self.scores.values

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.scores.schema.classes

    @property
    def covariates(self) -> Covariates:
        return self.scores.covariates

    @property
    def n_dropped(self) -> int:
        return 0 if self.kept is None else len(self.kept) - len(self.labels)

    @property
    def groups(self) -> IntArray | None:
        return self.design.groups

    @property
    def n_groups(self) -> int | None:
        return self.design.n_groups

    @property
    def weights(self) -> FloatArray:
        return self.design.weights

    @property
    def nobs(self) -> float:
        return self.design.nobs

    @cached_property
    def predicted(self) -> IntArray:
        """The most probable class. Ties go to the first column, or to the no of a pair."""
        return most_probable(self.probs, self.classes)

    @property
    def confidence(self) -> FloatArray:
        return self.probability_of(self.predicted)

    @property
    def correct(self) -> BoolArray:
        return np.asarray(self.predicted == self.labels)

    @property
    def one_hot(self) -> BoolArray:
        return np.asarray(self.labels[:, None] == np.arange(len(self.classes)))

    @property
    def class_counts(self) -> FloatArray:
        """The cases of each class that were seen, whatever their sampling weights."""
        counts = self.design.row_counts
        if self.design.censoring is not None:
            counts = np.where(self.design.censoring.is_lost, 0.0, counts)
        return np.bincount(self.labels, counts, len(self.classes)).astype(np.float64)

    @property
    def reaches_horizon(self) -> bool:
        """Whether some case stands for those that were censored. If not, nothing can be estimated."""
        return self.design.follow_up is None or self.design.follow_up.reaches_horizon

    def probability_of(self, classes: IntArray) -> FloatArray:
        return np.take_along_axis(self.probs, classes[:, None], axis=1)[:, 0]

    def mean(self, values: Data) -> float:
        return self.design.mean(values)

    def with_probs(self, probs: FloatArray) -> "Sample":
        return replace(self, scores=replace(self.scores, values=probs))

    def take(self, rows: IntArray | BoolArray) -> "Sample":
        """A random part, which stands for the same population. Its censoring weights are its own."""
        part = self._part(rows, self.design)
        check_strata(part.design, self.classes, "One part of the split")
        if part.outcome is not None and not part.reaches_horizon:
            check_follow_up(part.outcome, "One part of the split")
        return part

    def subpopulation(self, rows: BoolArray) -> "Sample":
        """The rows of one site, subgroup or decision, whose class shares are their own."""
        part = self._part(rows, self.design.without_strata())
        if part.outcome is not None and not part.reaches_horizon:
            warn(f"{follow_up_problem(part.outcome, 'A site or subgroup')} Its figures cannot be relied on.")
        return part

    def _part(self, rows: IntArray | BoolArray, design: SamplingDesign) -> "Sample":
        outcome = None if self.outcome is None else self.outcome[rows]
        return Sample(self.scores.take(rows), design.take(rows), outcome=outcome)

    def with_intervals(self, intervals: IntervalKind) -> "Sample":
        """The sample whose measures all get these intervals, with a warning where they may mislead."""
        check_choice("intervals", intervals, get_args(IntervalKind))
        design = replace(self.design, intervals=intervals)
        if design.is_standard:
            design = replace(design, row_ranks=np.argsort(canonical_order(self)))
        for caution in interval_cautions(design, self.probs):
            warn(caution)
        return replace(self, design=design)

    def without_groups(self) -> "Sample":
        return replace(self, design=replace(self.design, groups=None))

    def expanded(self, limit: int = 20_000_000) -> "Sample":
        """Each row repeated as often as its count says."""
        if self.design.counts is None:
            return self
        if self.nobs > limit:
            raise InputError(
                f"The weights add up to {self.nobs:,.0f} cases, but this method repeats each row and takes "
                f"at most {limit:,}. Pass a random sample of the cases."
            )
        repeated = self.take(np.repeat(np.arange(len(self.labels)), self.design.counts.astype(np.intp)))
        return replace(repeated, design=replace(repeated.design, counts=None))


def read_sample(
    labels: Data,
    probs: Data,
    classes: Iterable[Any] | Schema | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    *,
    scale: str = "probability",
    missing: str = "raise",
    covariates: Data = None,
    needs: Sequence[str] | None = None,
    factors: Collection[str] = (),
    allow_censored: bool = False,
) -> Sample:
    """Check everything once. Rows of zero weight are dropped, as a row repeated zero times would be.

    ``needs`` and ``factors`` are those of ``read_covariates``. A covariate's missing number stays as NaN,
    unless ``missing="drop"``. A censored outcome is refused, unless the caller allows for its weights.
    """
    check_choice("scale", scale, SCALES)
    check_choice("missing", missing, ("raise", "drop"))
    outcome = labels if allow_censored and isinstance(labels, CensoredOutcome) else None
    given = {
        "labels": labels if outcome is None else outcome._rows,
        "freq_weights": freq_weights,
        "sampling_weights": sampling_weights,
        "groups": groups,
    }
    scores = unchecked_scores(probs, classes, scale).with_covariates(covariates, needs, factors)
    if scores.covariates and scores.index is None and (index := pandas_index(covariates)) is not None:
        # With no index on the scores to settle the order, the other inputs must agree on one.
        given["covariates"] = pd.Series(0, index=index)
    scores, vectors, kept, name_row = read_rows(given, scores, scale, missing)
    if len(scores.values) == 0:
        raise InputError(NO_ROWS)
    if outcome is None:
        codes = encode_labels(vectors["labels"], scores.schema, name_row)
    else:
        outcome, columns = outcome[vectors["labels"]], state_columns(outcome, scores)
        codes = columns[outcome._states]
    design, caution = read_design(codes, vectors, prevalence, scores)
    found = [caution, winners_score_caution(scores, codes, scale), percent_caution(scores, scale)]
    if outcome is None:
        found.append(reversed_classes_caution(scores, codes))
    else:
        design = _with_censoring(design, outcome)
        found += follow_up_cautions(outcome, design, scores.values, columns[0])
        found += dropout_cautions(design, scores, columns[0])
    cautions = [text for text in found if text]
    for text in cautions:
        warn(text)
    return Sample(scores, design, kept, " ".join(cautions) or None, outcome)


def _with_censoring(design: SamplingDesign, outcome: CensoredOutcome) -> SamplingDesign:
    if design.prevalence is not None:
        raise InputError(
            "prevalence= weights cases by their class, and a censored case has none. If cases were sampled "
            "by their outcome, pass the inverse of each one's chance of inclusion as sampling_weights=."
        )
    check_follow_up(outcome, "The sample")
    return replace(design, censoring=outcome._censoring)


def choose_event(sample: Sample, event: Label | None) -> int:
    """``event_column``, with a warning if the event was guessed and is clearly the common class."""
    column = event_column(sample.scores, event)
    if event is None and (caution := guessed_event_caution(sample.scores, sample.design)):
        warn(caution)
    return column


def for_inference(sample: Sample) -> Sample:
    """The sample with its intraclass correlation measured, once it is sure to have two independent units."""
    if sample.design.n_units < 2:
        unit = "rows" if sample.groups is None else "groups"
        raise InputError(f"Intervals and tests need at least two {unit}, and there is only one.")
    if sample.groups is None:
        return sample
    correlation = error_correlation(sample.probability_of(sample.labels), sample.labels, sample.design)
    return replace(sample, design=replace(sample.design, intraclass_correlation=correlation))


def winners_score_caution(scores: Scores, labels: IntArray, scale: str) -> str | None:
    """One column that is never below 0.5, though the first class is common."""
    if not scores.is_vector or scale == "logit" or len(labels) < _ENOUGH_ROWS:
        return None
    second = scores.values[:, 1]
    if second.min() < 0.5 or second.min() == second.max() or not 0 < labels.mean() < _CLEAR_MAJORITY:
        return None
    return (
        "The one column of probabilities is never below 0.5, so it may be the score of whichever class won, "
        f"as PyCaret's prediction_score is. It was read as the probability of {scores.schema.classes[1]!r}. "
        "If it is the winner's score, use 1 - score where the other class won."
    )


def reversed_classes_caution(scores: Scores, labels: IntArray) -> str | None:
    """One column that is clearly higher for the first of two named classes, as if they had been sorted."""
    if not scores.is_vector or scores.schema.is_positional:
        return None
    risk, n = scores.values[:, 1], len(labels)
    # With no association, this sum has mean 0 and variance n var(risk) var(labels).
    products = (risk - risk.mean()) @ (labels - labels.mean())
    if products >= -_CLEARLY_REVERSED * math.sqrt(n * risk.var() * labels.var()):
        return None
    first, second = scores.schema.classes
    return (
        f"The one column was read as the probability of {second!r}, the second class, but it is clearly "
        f"higher for the cases of {first!r}. If it is the probability of {first!r}, give the classes in the "
        "other order."
    )


def percent_caution(scores: Scores, scale: str) -> str | None:
    """One column of percentages that is never above 1. With more columns, their sum would tell."""
    if scale != "percent" or not scores.is_vector or len(scores.values) < _ENOUGH_ROWS:
        return None
    if scores.values[:, 1].max() > 0.01:
        return None
    return (
        "These percentages are all 1 or less, and were divided by 100. Check that they are not probabilities."
    )


def predicted_labels_caution(sample: Sample) -> str | None:
    """Labels that a rule on the probabilities reproduces, where the probabilities themselves expect errors.

    A classifier that is this good and this modest is possible, so it is for a reader to accept.
    """
    counts, of_label = sample.design.row_counts, sample.probability_of(sample.labels)
    errors, expected = float(counts @ (of_label < sample.confidence)), float(counts @ (1 - sample.confidence))
    # Rounding, or a few later corrections, can leave a copied column with a stray error.
    if errors <= _STRAY_SHARE * expected:
        rows = "all" if errors == 0 else f"all but {errors:,.0f} of"
        finding = f"The label is the most probable class in {rows} {sample.nobs:,.0f} rows"
    elif len(sample.classes) == 2 and _is_separated(sample.probs[:, 1], sample.labels == 1):
        expected = float(counts @ (1 - of_label))
        finding = f"One threshold on the risk gives the label of all {sample.nobs:,.0f} rows"
    else:
        return None
    if expected < _LEAST_EXPECTED_ERRORS:
        return None
    return (
        f"{finding}, though the probabilities expect about {expected:,.0f} errors. Check that the labels are "
        "the true outcomes, and not the model's own predictions."
    )


def _is_separated(risk: FloatArray, event: BoolArray) -> bool:
    """With a handful of either outcome, that can be luck."""
    if min(event.sum(), (~event).sum()) < _ENOUGH_ROWS:
        return False
    return bool(risk[event].min() > risk[~event].max())
