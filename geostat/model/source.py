"""What a model needs to know of its rows, whether they are in memory or not."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

from geostat._moved import moved_from
from geostat._types import Data, FloatArray, Label
from geostat.calibrators.base import Calibrator, as_forecast, input_fields
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.estimator import MAX_DENSE_CLASSES
from geostat.estimation.parameters import Layout
from geostat.estimation.rows import DiagonalRows, MemoryRows, Need, Profile, Rows, Sums
from geostat.exceptions import InputError
from geostat.inputs.columns import Schema
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores, read_scores
from geostat.inputs.transform import LogTransform, lower_limits
from geostat.metrics.scores import ScoreTotals, score_totals

_BLOCK_CELLS = 200_000


@dataclass(frozen=True)
class SampleSize:
    """Every input row accounted for."""

    n_rows: int
    n_dropped: int
    n_floored: int  # Cells, not rows.
    n_groups: int | None
    kish_effective_size: float  # Of the groups, if there are any.
    has_counts: bool
    effective_size: float | None = None  # Of the cases, if they have sampling weights.
    caution: str | None = None

    @property
    def is_weighted(self) -> bool:
        return self.effective_size is not None


class Source(ABC):
    schema: Schema
    transform: LogTransform
    reference: int
    size: SampleSize
    nobs: float

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Earlier releases pickled the size under another name.
        vars(self).update({"size": state.pop("census", None)} | state)

    @property
    @abstractmethod
    def rows(self) -> Rows: ...

    @abstractmethod
    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        """The scores of these rows after ``calibrator``, or as given."""

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        """At any full map."""
        return self.rows.sums(theta, need)

    @cached_property
    def totals_before(self) -> ScoreTotals:
        return self.totals(None)

    @cached_property
    def profile(self) -> Profile:
        return self.rows.profile()

    @property
    def ordered_classes(self) -> list[Label]:
        """The classes in the estimator's order, which has the reference last."""
        classes = list(self.schema.classes)
        classes.append(classes.pop(self.reference))
        return classes

    @property
    def layout(self) -> Layout:
        """Of all the parameters."""
        return Layout(len(self.schema.classes))

    @property
    def parameter_names(self) -> list[str]:
        names = self.layout.names(self.ordered_classes[:-1])
        if len(set(names)) < len(names):
            raise InputError("Commas in the class names make two parameters share a name. Rename a class.")
        return names

    @property
    def absent_classes(self) -> list[Label]:
        totals = self.profile.class_totals
        return [name for name, total in zip(self.ordered_classes, totals, strict=True) if total == 0]

    def calibrator_at(self, theta: FloatArray, transform: LogTransform | None = None) -> GeometricCalibrator:
        matrix, shift = self.layout.split(theta)
        fields = input_fields(self.schema, transform or self.transform)
        return GeometricCalibrator(A=matrix, b=shift, reference=self.schema.classes[self.reference], **fields)

    def scores(self, probs: Data) -> Scores:
        """``probs`` checked against the model's columns, or with None, the model's own rows."""
        if probs is None:
            raise InputError("This model's rows are not in memory. Pass the probabilities to predict for.")
        return read_scores(probs, classes=self.schema, scale=self.transform.input_scale)

    def predict(self, calibrator: Calibrator, probs: Data) -> Data:
        scores = self.scores(probs)
        return scores.wrap(calibrator._calibrate(scores))


class MemorySource(Source):
    def __init__(self, sample: Sample, scale: str, floor: float | None, reference: Label | None) -> None:
        # Fits and summaries come later, by when the caller may have changed the array.
        is_frozen = sample.probs.flags.owndata and not sample.probs.flags.writeable
        sample = sample if is_frozen else sample.with_probs(sample.probs.copy())
        self.sample, self.schema = sample, sample.scores.schema
        c, self.nobs = len(sample.classes), sample.nobs
        self.transform = LogTransform.for_data(scale, floor, c, lower_limits(sample.probs))
        self.has_default_floor = floor is None
        self.reference = c - 1 if reference is None else self.schema.position(reference, "reference")
        self.size = SampleSize(
            n_rows=len(sample.labels),
            n_dropped=sample.n_dropped,
            n_floored=self.transform.count_floored(sample.probs),
            n_groups=sample.n_groups,
            kish_effective_size=sample.design.kish_effective_size,
            has_counts=sample.design.counts is not None,
            effective_size=sample.design.effective_size if sample.design.is_weighted else None,
            caution=sample.caution,
        )

    @cached_property
    def rows(self) -> Rows:
        kind = MemoryRows if len(self.schema.classes) <= MAX_DENSE_CLASSES else DiagonalRows
        return kind.of(self.sample, self.transform, self.reference)

    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        sample, scale = self.sample, self.transform.scale
        if not sample.design.is_simple:
            return score_totals(as_forecast(sample, scale, calibrator))
        # With no design effect the totals add up, and blocks spare several copies of the whole.
        step = max(_BLOCK_CELLS // len(self.schema.classes), 1000)
        blocks = (slice(start, start + step) for start in range(0, len(sample.labels), step))
        parts = (Sample(sample.scores.take(rows), sample.design.take(rows)) for rows in blocks)
        return reduce(add, (score_totals(as_forecast(part, scale, calibrator)) for part in parts))

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        if isinstance(self.rows, DiagonalRows):
            return MemoryRows.of(self.sample, self.transform, self.reference).sums(theta, need)
        return self.rows.sums(theta, need)

    def scores(self, probs: Data) -> Scores:
        return self.sample.scores if probs is None else super().scores(probs)


__getattr__ = moved_from(__name__)
