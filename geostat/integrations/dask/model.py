"""The model, on a Dask frame or Parquet files. Each pass reads the data again, and keeps none."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, Label, Missing, Scale
from geostat.calibrators.base import Calibrator
from geostat.estimation.estimator import check_dense_limit
from geostat.estimation.rows import MemoryRows, Need, Profile, Rows, Sums
from geostat.exceptions import InputError, warn
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform
from geostat.integrations.dask.applying import predict
from geostat.integrations.dask.partitions import (
    Partitions,
    Reader,
    add_up,
    from_tasks,
    group_products,
    is_lazy,
    make_reader,
    named_in_text,
    open_frame,
)
from geostat.metrics.scores import ScoreTotals
from geostat.model.formula import may_hold_covariates, parse_formula, terms_as_classes
from geostat.model.model import LOOKS_LIKE_PROBABILITIES, SourceModel
from geostat.model.source import SampleSize, Source

_FRACTIONAL = (
    "Some freq_weights are not whole numbers. Dask reads them as counts of rows, so the standard errors are "
    "wrong if they are sampling weights. For those, use sampling_weights= on rows in memory."
)
# The subsample that finds a starting point is held in memory, and has at most this many values.
_SUBSAMPLE_VALUES = 3_000_000

_RowsOf = Callable[[Sample], MemoryRows]


class DaskCalibrationModel(SourceModel):
    """``GeometricCalibrationModel`` for data larger than memory, with the same ``fit`` and results.

    Making it checks every row. The rows are read again for each step of the fit, and for the summary, so
    they must not change meanwhile. ``endog`` and ``exog`` are empty, and ``fit_regularized`` is refused.

    Parameters
    ----------
    data
        A Dask frame, or the path of Parquet files: a file, a folder, a pattern or a list.
    label
        The name of the column of true labels.
    columns
        The names of the columns of scores, or one name, for the second of two classes.
    classes, scale, reference
        As for ``GeometricCalibrationModel``.
    freq_weights
        The name of a column of counts.
    sampling_weights, prevalence
        Refused: they need the rows in memory.
    groups
        The name of a column, or of the index. A group's rows may lie in any partitions.
    covariates
        Refused: fit them in memory, on a sample. ``predict`` and ``score`` take the map that gives.
    floor, missing
        As for ``GeometricCalibrationModel``. The default floor follows from all the rows.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import geostat as gs
    >>> frame = dd.from_pandas(gs.datasets.load_rand_visits().frame, npartitions=2)
    >>> DaskCalibrationModel(frame, "label", ["none", "few", "many"], groups="group").fit().cov_type
    'cluster'
    >>> DaskCalibrationModel.from_formula("label ~ none + few + many", frame).classes
    ('none', 'few', 'many')
    """

    def __init__(
        self,
        data: Data,
        label: Any,
        columns: Any,
        *,
        classes: Iterable[Any] | None = None,
        scale: Scale = "probability",
        reference: Label | None = None,
        freq_weights: Any = None,
        sampling_weights: None = None,
        prevalence: None = None,
        groups: Any = None,
        covariates: None = None,
        floor: float | None = None,
        missing: Missing = "raise",
    ) -> None:
        if sampling_weights is not None or prevalence is not None:
            raise InputError(
                "The Dask model takes neither sampling_weights nor prevalence. Load the sampled rows into "
                "memory, and use GeometricCalibrationModel."
            )
        if covariates is not None:
            raise InputError(
                "The Dask model takes no covariates. Fit GeometricCalibrationModel on a random sample in "
                "memory, and apply its map to all the rows with integrations.dask.predict."
            )
        frame = open_frame(data, label, freq_weights, groups)
        reader = make_reader(frame, label, columns, classes, scale, freq_weights, groups, missing)
        c = len(reader.schema.classes)
        check_dense_limit(c)
        source = DaskSource(frame, reader, floor, reference)
        super().__init__(source, label)
        if source.size.caution:
            warn(source.size.caution)
        if all(held.sums_to_one for held in source.partitions.contents):
            warn(LOOKS_LIKE_PROBABILITIES)

    @classmethod
    def from_formula(cls, formula: str, data: Data, **options: Any) -> Self:
        """Build the model from a formula such as ``"obs ~ VF + F + M + L"``, and the same options.

        Parameters
        ----------
        formula
            The column of labels, ``~``, and the columns of scores with ``+`` between them.
        data
            A Dask frame, or the path of Parquet files.
        **options
            The model's keyword arguments.

        Returns
        -------
        DaskCalibrationModel
            Ready to be fitted.
        """
        frame = open_frame(data)
        label, columns = parse_formula(formula, frame)
        model = cls(frame, label, columns, **options)
        assert isinstance(model._source, DaskSource)
        labels = [each for held in model._source.partitions.contents for each in held.labels]
        is_unchecked = options.get("scale") in ("logit", "unnormalized") and options.get("classes") is None
        if is_unchecked and may_hold_covariates(columns, labels):
            warn(terms_as_classes(columns))
        return model


class DaskSource(Source):
    def __init__(self, frame: Data, reader: Reader, floor: float | None, reference: Label | None) -> None:
        self.schema, c = reader.schema, len(reader.schema.classes)
        self.reference = c - 1 if reference is None else self.schema.position(reference, "reference")
        transform_for = partial(LogTransform.for_data, reader.scale, floor, c)
        transform_for(np.ones((1, 2)))  # Refuses a bad floor before any row is read.
        self.partitions = Partitions(frame, reader, floor)
        self._no_rows: pd.DataFrame = frame._meta[reader.columns]
        contents = self.partitions.contents
        self.transform = transform_for(np.min([held.limits for held in contents], axis=0))
        self.nobs = sum(held.nobs for held in contents)
        n_groups, effective_groups = (None, self.nobs) if reader.groups is None else self._count_groups()
        self.size = SampleSize(
            n_rows=self.partitions.n_rows,
            n_dropped=sum(self.partitions.lengths) - self.partitions.n_rows,
            n_floored=sum(held.n_small for held in contents),
            n_groups=n_groups,
            kish_effective_size=effective_groups,
            has_counts=reader.freq_weights is not None,
            caution=None if all(held.has_whole_weights for held in contents) else _FRACTIONAL,
        )

    @cached_property
    def rows(self) -> Rows:
        return PartitionedRows(self.partitions, self.transform, self.reference)

    def totals(self, calibrator: Calibrator | None) -> ScoreTotals:
        return self.partitions.totals(calibrator)

    def predict(self, calibrator: Calibrator, probs: Data, covariates: Data) -> Data:
        calibrator._check_takes(covariates)
        if probs is None:
            tasks = self.partitions.tasks(partial(_predict_sample, calibrator))
            return from_tasks(tasks, named_in_text(calibrator.predict(self._no_rows)))
        return predict(calibrator, probs) if is_lazy(probs) else super().predict(calibrator, probs, None)

    def _count_groups(self) -> tuple[int, float]:
        tasks = self.partitions.grouped_tasks(_group_sizes)
        n_groups, squares = group_products(tasks, 1, self.partitions.has_numbered_groups)
        return n_groups, self.nobs**2 / float(squares[0, 0])


def _group_sizes(sample: Sample) -> FloatArray:
    return np.bincount(np.asarray(sample.groups), sample.weights).astype(np.float64)[:, None]


def _predict_sample(calibrator: Calibrator, sample: Sample) -> Data:
    return named_in_text(sample.scores.wrap(calibrator._calibrate(sample.scores)))


@dataclass(frozen=True)
class _FirstLook:
    profile: Profile
    subsamples: list[MemoryRows]

    def __add__(self, other: "_FirstLook") -> "_FirstLook":
        return _FirstLook(self.profile + other.profile, self.subsamples + other.subsamples)


class PartitionedRows:
    def __init__(self, partitions: Partitions, transform: LogTransform, reference: int) -> None:
        self._partitions = partitions
        self._rows_of = partial(MemoryRows.of, transform=transform, reference=reference)

    def profile(self) -> Profile:
        return self._first_look.profile

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        sums: Sums = add_up(self._partitions.tasks(partial(_sums, self._rows_of, theta, need)))
        return sums

    def cluster_products(self, theta: FloatArray, mean_score: FloatArray) -> FloatArray:
        tasks = self._partitions.grouped_tasks(partial(_group_scores, self._rows_of, theta, mean_score))
        return group_products(tasks, theta.size, self._partitions.has_numbered_groups)[1]

    def subsample(self) -> MemoryRows | None:
        parts = self._first_look.subsamples
        x, labels = np.hstack([part.x for part in parts]), np.concatenate([part.labels for part in parts])
        if len(labels) < 30 * len(x) ** 2:
            return None
        weights = [part.weights for part in parts if part.weights is not None]
        return MemoryRows(parts[0].layout, x, labels, np.concatenate(weights) if weights else None)

    @cached_property
    def _first_look(self) -> _FirstLook:
        n_values = self._partitions.n_rows * len(self._partitions.reader.schema.classes)
        share = min(_SUBSAMPLE_VALUES / n_values, 0.25)
        look: _FirstLook = add_up(self._partitions.tasks(partial(_first_look, self._rows_of, share)))
        return look


def _sums(rows_of: _RowsOf, theta: FloatArray, need: Need, sample: Sample) -> Sums:
    return rows_of(sample).sums(theta, need)


def _group_scores(rows_of: _RowsOf, theta: FloatArray, mean_score: FloatArray, sample: Sample) -> FloatArray:
    return np.vstack([scores for _, scores in rows_of(sample).group_scores(theta, mean_score)])


def _first_look(rows_of: _RowsOf, share: float, sample: Sample) -> _FirstLook:
    n = len(sample.labels)
    rows = np.random.default_rng(0).choice(n, round(share * n), replace=False)
    return _FirstLook(rows_of(sample).profile(), [rows_of(sample.take(rows))])
