"""Labels, scores and their sampling design as one validated sample."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from geostat._types import BoolArray, Data, FloatArray, IntArray, Label, Prevalence
from geostat.exceptions import InputError, warn
from geostat.inference.design import SamplingDesign
from geostat.inference.effects import error_correlation
from geostat.inputs.cautions import percent_caution, winners_score_caution
from geostat.inputs.columns import Schema
from geostat.inputs.labels import encode_labels
from geostat.inputs.options import check_choice
from geostat.inputs.probabilities import SCALES
from geostat.inputs.scores import Scores, unchecked_scores
from geostat.inputs.vectors import read_rows
from geostat.inputs.weights import check_strata, read_design

NO_ROWS = "There are no usable rows. Pass at least one complete row of positive weight."


@dataclass(frozen=True)
class Sample:
    """Rows that are ready to use."""

    scores: Scores
    design: SamplingDesign
    kept: BoolArray | None = None  # Which input rows these are, if any were dropped.
    caution: str | None = None  # The warning that reading them gave.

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
        """The most probable class. Ties go to the first column."""
        return np.asarray(self.probs.argmax(axis=1))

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
        return np.bincount(self.labels, self.design.row_counts, len(self.classes)).astype(np.float64)

    def probability_of(self, classes: IntArray) -> FloatArray:
        return np.take_along_axis(self.probs, classes[:, None], axis=1)[:, 0]

    def mean(self, values: Data) -> float:
        return self.design.mean(values)

    def with_probs(self, probs: FloatArray) -> "Sample":
        return replace(self, scores=replace(self.scores, values=probs))

    def take(self, rows: IntArray | BoolArray) -> "Sample":
        """A random part, which stands for the same population."""
        index = None if self.scores.index is None else self.scores.index[rows]
        design = self.design.take(rows)
        check_strata(design, self.classes, "One part of the split")
        return Sample(replace(self.scores, values=self.probs[rows], index=index), design)

    def subpopulation(self, rows: BoolArray) -> "Sample":
        """The rows of one site, subgroup or decision, whose class shares are their own."""
        return replace(self, design=self.design.without_strata()).take(rows)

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
) -> Sample:
    """Check everything once. Rows of zero weight are dropped, as a row repeated zero times would be."""
    check_choice("scale", scale, SCALES)
    check_choice("missing", missing, ("raise", "drop"))
    given = {
        "labels": labels,
        "freq_weights": freq_weights,
        "sampling_weights": sampling_weights,
        "groups": groups,
    }
    scores, vectors, kept, name_row = read_rows(
        given, unchecked_scores(probs, classes, scale), scale, missing
    )
    if len(scores.values) == 0:
        raise InputError(NO_ROWS)
    codes = encode_labels(vectors["labels"], scores.schema, name_row)
    design, caution = read_design(codes, vectors, prevalence, scores)
    found = (caution, winners_score_caution(scores, codes, scale), percent_caution(scores, scale))
    cautions = [text for text in found if text]
    for text in cautions:
        warn(text)
    return Sample(scores, design, kept, " ".join(cautions) or None)


def for_inference(sample: Sample) -> Sample:
    """The sample, once it is sure to have two independent units, and with its groups' likeness measured."""
    if sample.design.n_units < 2:
        unit = "rows" if sample.groups is None else "groups"
        raise InputError(f"Intervals and tests need at least two {unit}, and there is only one.")
    if sample.groups is None:
        return sample
    correlation = error_correlation(sample.probability_of(sample.labels), sample.labels, sample.design)
    return replace(sample, design=replace(sample.design, intraclass_correlation=correlation))
