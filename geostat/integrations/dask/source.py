"""What the model needs to know of rows that are kept in partitions."""

from functools import cached_property, partial

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, Label
from geostat.calibrators.base import Calibrator, calibrate
from geostat.estimation.objective import Rows
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform
from geostat.integrations.dask import frames
from geostat.integrations.dask.applying import predict
from geostat.integrations.dask.partitions import Partitions
from geostat.integrations.dask.reading import Reader
from geostat.integrations.dask.rows import PartitionedRows
from geostat.metrics.totals import ScoreTotals
from geostat.model.source import Census, Source

_FRACTIONAL = (
    "Some freq_weights are not whole numbers. Dask reads them as counts of rows, so the standard errors are "
    "wrong if they are sampling weights. For those, use sampling_weights= on rows in memory."
)


class DaskSource(Source):
    def __init__(self, frame: Data, reader: Reader, floor: float | None, reference: Label | None) -> None:
        self.schema, c = reader.schema, len(reader.schema.classes)
        self.reference = c - 1 if reference is None else self.schema.position(reference, "reference")
        transform_for = partial(LogTransform.for_data, reader.scale, floor, c)
        transform_for(np.ones((1, 2)))  # Refuses a bad floor before any row is read.
        self.partitions = Partitions(frame, reader, floor)
        self._no_rows: pd.DataFrame = frame._meta[reader.columns]
        surveys = self.partitions.surveys
        self.transform = transform_for(np.min([survey.limits for survey in surveys], axis=0))
        self.nobs = sum(survey.nobs for survey in surveys)
        n_groups, effective_groups = (None, self.nobs) if reader.groups is None else self._count_groups()
        self.census = Census(
            n_rows=self.partitions.n_rows,
            n_dropped=sum(self.partitions.lengths) - self.partitions.n_rows,
            n_floored=sum(survey.n_small for survey in surveys),
            n_groups=n_groups,
            kish_effective_size=effective_groups,
            has_counts=reader.freq_weights is not None,
            caution=None if all(survey.has_whole_weights for survey in surveys) else _FRACTIONAL,
        )

    @cached_property
    def rows(self) -> Rows:
        return PartitionedRows(self.partitions, self.transform, self.reference)

    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        return self.partitions.totals(calibrator)

    def predict(self, calibrator: Calibrator, probs: Data) -> Data:
        if probs is None:
            tasks = self.partitions.tasks(partial(_predict_sample, calibrator))
            return frames.from_tasks(tasks, frames.named_in_text(calibrator.predict(self._no_rows)))
        return predict(calibrator, probs) if frames.is_lazy(probs) else super().predict(calibrator, probs)

    def _count_groups(self) -> tuple[int, float]:
        tasks = self.partitions.grouped_tasks(_group_sizes)
        n_groups, squares = frames.group_products(tasks, 1, self.partitions.has_numbered_groups)
        return n_groups, self.nobs**2 / float(squares[0, 0])


def _group_sizes(sample: Sample) -> FloatArray:
    return np.bincount(np.asarray(sample.groups), sample.weights).astype(np.float64)[:, None]


def _predict_sample(calibrator: Calibrator, sample: Sample) -> Data:
    return frames.named_in_text(sample.scores.wrap(calibrate(calibrator, sample.scores)))
