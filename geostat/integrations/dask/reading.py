"""One partition at a time: what it holds, and its rows as a sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, Label
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema, as_label
from geostat.inputs.probabilities import RowNamer
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores, unchecked_scores
from geostat.inputs.transform import LogTransform, lower_limits
from geostat.inputs.vectors import read_rows
from geostat.inputs.weights import are_whole

CHANGED = (
    "The data changed between two passes over them. Leave the files alone while the model is in use, and "
    "give any random step that makes the frame a seed."
)


@dataclass(frozen=True)
class Survey:
    """What the first pass finds in a partition's usable rows."""

    n_rows: int
    nobs: float
    labels: dict[Label, str]  # Each distinct label, and the name of its first row.
    limits: FloatArray
    n_small: int  # Cells below the given floor, or else too small to have a logarithm.
    has_whole_weights: bool
    sums_to_one: bool


@dataclass(frozen=True)
class Reader:
    """Which column holds what. It is sent to the workers, so it holds no rows."""

    label: Any
    columns: list[Any]
    freq_weights: Any
    groups: Any
    schema: Schema
    scale: str
    missing: str

    @property
    def used(self) -> list[Any]:
        names = [self.label, *self.columns, self.freq_weights, self.groups]
        return [name for name in dict.fromkeys(names) if name is not None]

    def try_survey(self, floor: float | None, part: pd.DataFrame) -> tuple[int, Survey | None]:
        """The length and survey. A fault is not yet raised, since no partition knows where it starts."""
        try:
            return len(part), self.survey(floor, 0, part)
        except InputError:
            return len(part), None

    def survey(self, floor: float | None, first_row: int, part: pd.DataFrame) -> Survey:
        (scores, vectors, _, name_row), names = self._read(part, first_row)
        values, weights = scores.values, vectors.get("freq_weights")
        # Each class has at most a few spellings, so any labels past these cannot be the first stranger.
        firsts = pd.Series(vectors["labels"]).drop_duplicates().iloc[: 4 * values.shape[1]]
        counter = LogTransform(floor=floor or float(np.finfo(np.float64).tiny))
        return Survey(
            n_rows=len(values),
            nobs=float(len(values) if weights is None else weights.sum()),
            labels={as_label(names[int(code)]): name_row(row) for row, code in firsts.items()},
            limits=lower_limits(values),
            n_small=0 if self.scale == "logit" else counter.count_floored(values),
            has_whole_weights=weights is None or are_whole(weights),
            sums_to_one=self.scale == "logit"
            and bool(values.min(initial=0.0) >= 0 and np.allclose(values.sum(axis=1), 1, atol=0.01)),
        )

    def sample(self, positions: Mapping[Label, int], n_rows: int, part: pd.DataFrame) -> tuple[Sample, Data]:
        """The usable rows, without their groups, and the group of each."""
        try:
            (scores, vectors, kept, _), names = self._read(part, 0)
        except InputError as error:
            raise InputError(CHANGED) from error
        lookup = np.array([positions.get(as_label(name), -1) for name in names], dtype=np.intp)
        labels = lookup[vectors["labels"].astype(np.intp, copy=False)]
        if len(labels) != n_rows or labels.min(initial=0) < 0:
            raise InputError(CHANGED)
        return Sample(scores, SamplingDesign(labels, vectors.get("freq_weights")), kept), vectors.get(
            "groups"
        )

    def _read(
        self, part: pd.DataFrame, first_row: int
    ) -> tuple[tuple[Scores, dict[str, Data], BoolArray | None, RowNamer], Data]:
        """Checked rows whose labels are codes, and the label behind each code."""
        codes, names = pd.factorize(part[self.label])
        given = {
            "labels": codes if codes.min(initial=0) >= 0 else np.where(codes < 0, np.nan, codes),
            "freq_weights": None if self.freq_weights is None else part[self.freq_weights],
            "groups": None if self.groups is None else part[self.groups],
        }
        scores = unchecked_scores(part[self.columns], self.schema, self.scale, first_row)
        return read_rows(given, scores, self.scale, self.missing), names
