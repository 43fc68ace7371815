"""The estimator's sums, added up over partitions. Each pass reads the data again, and keeps none."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.objective import Need, Profile, Sums
from geostat.estimation.rows import MemoryRows
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform
from geostat.integrations.dask import frames
from geostat.integrations.dask.partitions import Partitions

# The subsample that finds a starting point is held in memory, and has at most this many values.
_SUBSAMPLE_VALUES = 3_000_000


@dataclass(frozen=True)
class _PartitionSums:
    """What a worker computes from one partition."""

    transform: LogTransform
    reference: int

    def sums(self, theta: FloatArray, need: Need, sample: Sample) -> Sums:
        return self._design(sample).sums(theta, need)

    def group_scores(self, theta: FloatArray, mean_score: FloatArray, sample: Sample) -> FloatArray:
        totals = np.empty((sample.n_groups or 0, theta.size))
        for groups, scores in self._design(sample).group_scores(theta, mean_score):
            totals[groups] = scores
        return totals

    def first_look(self, share: float, sample: Sample) -> "_FirstLook":
        n = len(sample.labels)
        rows = np.random.default_rng(0).choice(n, round(share * n), replace=False)
        return _FirstLook(self._design(sample).profile(), [self._design(sample.take(rows))])

    def _design(self, sample: Sample) -> MemoryRows:
        return MemoryRows.of(sample, self.transform, self.reference)


@dataclass(frozen=True)
class _FirstLook:
    profile: Profile
    subsamples: list[MemoryRows]

    def __add__(self, other: "_FirstLook") -> "_FirstLook":
        return _FirstLook(self.profile + other.profile, self.subsamples + other.subsamples)


class PartitionedRows:
    def __init__(self, partitions: Partitions, transform: LogTransform, reference: int) -> None:
        self._partitions, self._each = partitions, _PartitionSums(transform, reference)

    def profile(self) -> Profile:
        return self._first_look.profile

    def sums(self, theta: FloatArray, need: Need) -> Sums:
        sums: Sums = frames.add_up(self._partitions.tasks(partial(self._each.sums, theta, need)))
        return sums

    def cluster_products(self, theta: FloatArray, mean_score: FloatArray) -> FloatArray:
        tasks = self._partitions.grouped_tasks(partial(self._each.group_scores, theta, mean_score))
        return frames.group_products(tasks, theta.size, self._partitions.has_numbered_groups)[1]

    def subsample(self) -> MemoryRows | None:
        parts = self._first_look.subsamples
        x, labels = np.hstack([part.x for part in parts]), np.concatenate([part.labels for part in parts])
        if len(labels) < 30 * len(x) ** 2:
            return None
        weights = [part.weights for part in parts if part.weights is not None]
        return MemoryRows(x, labels, np.concatenate(weights) if weights else None)

    @cached_property
    def _first_look(self) -> _FirstLook:
        n_values = self._partitions.n_rows * len(self._partitions.reader.schema.classes)
        share = min(_SUBSAMPLE_VALUES / n_values, 0.25)
        look: _FirstLook = frames.add_up(self._partitions.tasks(partial(self._each.first_look, share)))
        return look
