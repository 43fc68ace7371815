"""What a model needs to know of its rows, whether they are in memory or not."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from geostat._moved import moved_from
from geostat._process_state import blas_threads
from geostat._types import Data, FloatArray, Label
from geostat.calibrators.base import Calibrator, as_forecast, class_mix, input_fields
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.covariates import CovariateRows
from geostat.estimation.estimator import MAX_DENSE_CLASSES
from geostat.estimation.parameters import Layout
from geostat.estimation.rows import DiagonalRows, MemoryRows, Profile, Rows
from geostat.exceptions import InputError
from geostat.inputs.columns import Schema
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores
from geostat.inputs.transform import LogTransform, lower_limits
from geostat.metrics.scores import ScoreTotals, score_totals
from geostat.model.terms import Terms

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
    n_censored: float = 0.0  # Cases that were lost before the horizon.

    @property
    def is_weighted(self) -> bool:
        return self.effective_size is not None


class Source(ABC):
    schema: Schema
    transform: LogTransform
    reference: int
    size: SampleSize
    nobs: float
    terms: Terms | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Earlier releases pickled the size under another name.
        vars(self).update({"size": state.pop("census", None)} | state)

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """Without the covariates."""

    @abstractmethod
    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        """The scores of these rows after ``calibrator``, or as given."""

    def rows_for(self, layout: Layout, terms: Terms | None) -> Rows:
        """With the features of all these parameters."""
        return self.rows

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

    def parameter_names(self, layout: Layout) -> list[str]:
        names = layout.names(self.ordered_classes[:-1])
        if len(set(names)) < len(names):
            raise InputError(
                "Commas or brackets make two parameters share a name. Rename a class or a covariate."
            )
        return names

    @cached_property
    def class_mix(self) -> FloatArray:
        """In the order of the columns."""
        shares = self.profile.class_totals / self.profile.nobs
        return np.insert(shares[:-1], self.reference, shares[-1])

    @property
    def absent_classes(self) -> list[Label]:
        return [name for name, share in zip(self.schema.classes, self.class_mix, strict=True) if share == 0]

    def calibrator_at(self, theta: FloatArray, transform: LogTransform | None = None) -> GeometricCalibrator:
        """The map without covariates."""
        matrix, shift = Layout(len(self.schema.classes)).split(theta)
        fields = input_fields(self.schema, transform or self.transform)
        reference = self.schema.classes[self.reference]
        return GeometricCalibrator(
            A=matrix, b=shift, reference=reference, prevalence=list(self.class_mix), **fields
        )

    def scores(self, calibrator: Calibrator, probs: Data, covariates: Data) -> Scores:
        """The input that the map needs, checked; or with no ``probs``, the model's own rows."""
        if probs is None:
            raise InputError("This model's rows are not in memory. Pass the probabilities to predict for.")
        return calibrator._read_scores(probs, covariates)

    def predict(self, calibrator: Calibrator, probs: Data, covariates: Data) -> Data:
        scores = self.scores(calibrator, probs, covariates)
        return scores.wrap(calibrator._calibrate(scores))


class MemorySource(Source):
    def __init__(self, sample: Sample, scale: str, floor: float | None, reference: Label | None) -> None:
        # Fits and summaries come later, by when the caller may have changed the array.
        is_frozen = sample.probs.flags.owndata and not sample.probs.flags.writeable
        sample = sample if is_frozen else sample.with_probs(sample.probs.copy())
        if sample.covariates:
            self.terms = Terms.of(sample)
            copies = {name: column.copy() for name, column in sample.covariates.items()}
            sample = replace(sample, scores=replace(sample.scores, covariates=copies))
        self.sample, self.schema = sample, sample.scores.schema
        c, self.nobs = len(sample.classes), sample.nobs
        self.transform = LogTransform.for_data(scale, floor, c, lower_limits(sample.probs))
        self.has_default_floor = floor is None
        self.reference = c - 1 if reference is None else self.schema.position(reference, "reference")
        censoring = sample.design.censoring
        self.size = SampleSize(
            n_rows=len(sample.labels),
            n_dropped=sample.n_dropped,
            n_floored=self.transform.count_floored(sample.probs),
            n_groups=sample.n_groups,
            kish_effective_size=sample.design.kish_effective_size,
            has_counts=sample.design.counts is not None,
            effective_size=sample.design.effective_size if sample.design.is_weighted else None,
            caution=sample.caution,
            n_censored=0.0 if censoring is None else float(sample.design.row_counts @ censoring.is_lost),
        )

    @cached_property
    def rows(self) -> MemoryRows:
        kind = MemoryRows if len(self.schema.classes) <= MAX_DENSE_CLASSES else DiagonalRows
        return kind.of(self.sample, self.transform, self.reference)

    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        sample, scale = self.sample, self.transform.scale
        # With no design effect the totals add up, and blocks spare several copies of the whole.
        step = max(_BLOCK_CELLS // len(self.schema.classes), 1000)
        if not sample.design.is_simple or len(sample.labels) <= step:
            return score_totals(as_forecast(sample, scale, calibrator))

        def totals_of(start: int) -> ScoreTotals:
            rows = slice(start, start + step)
            part = Sample(sample.scores.take(rows), sample.design.take(rows))
            return score_totals(as_forecast(part, scale, calibrator))

        # NumPy lets go of the interpreter, so a second thread nearly halves the time.
        with blas_threads(len(self.schema.classes)), ThreadPoolExecutor(2) as pool:
            return reduce(add, pool.map(totals_of, range(0, len(sample.labels), step)))

    def rows_for(self, layout: Layout, terms: Terms | None) -> Rows:
        rows = self.rows
        if rows.layout.is_diagonal:
            rows = MemoryRows.of(self.sample, self.transform, self.reference)
        if terms is None:
            return rows
        return CovariateRows.extending(rows, layout, terms.matrix(self.sample.covariates))

    @cached_property
    def class_mix(self) -> FloatArray:
        return np.array(class_mix(self.sample))

    def scores(self, calibrator: Calibrator, probs: Data, covariates: Data) -> Scores:
        if probs is not None:
            return super().scores(calibrator, probs, covariates)
        if covariates is not None:
            raise InputError("Pass the probabilities that these covariates belong to.")
        return self.sample.scores


__getattr__ = moved_from(__name__)
