"""A log or a reference as checked arrays, in order of prediction."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray
from geostat.deployable import DEFERRED, Deployable
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema
from geostat.inputs.sample import Sample
from geostat.inputs.scores import RowNamer, Scores, read_scores
from geostat.inputs.vectors import encode_labels, read_vectors

UNLABELLED = -1


@dataclass(frozen=True)
class Cases:
    """``rows`` are places in the input. With no audit, every case is ``audited``."""

    rows: IntArray
    probs: FloatArray
    labels: IntArray
    choices: IntArray
    audited: BoolArray
    groups: Data
    times: Data

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Cases":
        columns = (getattr(self, each.name) for each in fields(self))
        return Cases(*(column if column is None else column[rows] for column in columns))  # type: ignore[arg-type]

    @property
    def deferred(self) -> BoolArray:
        return np.asarray(self.choices == DEFERRED)

    @property
    def is_labelled(self) -> BoolArray:
        return np.asarray(self.labels != UNLABELLED)

    def as_sample(self, schema: Schema, weights: FloatArray | None = None) -> Sample:
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        design = SamplingDesign(self.labels, None, weights, None, groups)
        return Sample(Scores(self.probs, schema, None, False), design)


def read_cases(
    probs: Data, vectors: dict[str, Data], classes: Iterable[Any] | Schema | None, deployed: Deployable | None
) -> tuple[Cases, Scores]:
    """The cases in the order given, and the classifier's own scores."""
    scores = read_scores(probs, classes=classes, scale="probability" if deployed is None else deployed.scale)
    n = len(scores.values)
    given = read_vectors({name: data for name, data in vectors.items() if data is not None}, scores)
    calibrated = scores if deployed is None else deployed._calibrated(scores)
    labels = np.full(n, UNLABELLED)
    if "labels" in given and len(known := np.flatnonzero(~pd.isna(given["labels"]))):
        labels[known] = encode_labels(
            given["labels"][known], scores.schema, lambda row: scores.name_row(int(known[row]))
        )
    for name in given.keys() - {"labels"}:
        if (gaps := pd.isna(given[name])).any():
            raise InputError(f"{scores.name_row(int(gaps.argmax()))} has no value in {name}. Fill it in.")
    cases = Cases(
        np.arange(n),
        calibrated.values,
        labels,
        calibrated.values.argmax(axis=1) if deployed is None else deployed._choose(calibrated),
        _read_flags(given["audited"], scores) if "audited" in given else np.full(n, True),
        given.get("groups"),
        read_times(given["times"], scores.name_row) if "times" in given else None,
    )
    return cases, scores


def read_times(values: Data, name_row: RowNamer, time_format: str | None = None) -> Data:
    """Numbers as they are, and anything else as times in UTC. Only a format says which part is the day."""
    if values.dtype.kind in "iuf" and time_format is None:
        return values
    times = pd.to_datetime(values, format=time_format or "ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        row = int(times.isna().argmax())
        raise InputError(
            f"{name_row(row)} has the time {str(values[row])!r}, which is not like "
            f"{time_format or '2026-01-31 14:05'}. Correct it, or say how times are written: with a "
            "--time-format such as '%d/%m/%Y' or '%m/%d/%Y %H:%M:%S', or pandas.to_datetime."
        )
    return times.tz_localize(None).to_numpy()


def in_order_of_time(
    reference: Cases, log: Cases, rng: np.random.Generator
) -> tuple[Cases, BoolArray, BoolArray]:
    """The sorted log, and which cases of the reference and of it are the first of their group.

    Cases of one time are shuffled, since a file may list them by score or outcome. First cases are picked
    before that, or large groups would come sooner, and with a later case than those of the reference.
    """
    if log.times is not None:
        log = log[np.argsort(log.times, kind="stable")]
    in_reference, is_first = _first_of_each_group(reference, log)
    if log.times is None:
        return log, in_reference, is_first
    order = np.lexsort((rng.random(len(log)), log.times))
    return log[order], in_reference, is_first[order]


def _first_of_each_group(reference: Cases, log: Cases) -> tuple[BoolArray, BoolArray]:
    """Which cases are independent of all before them."""
    if log.groups is None:
        return np.full(len(reference), True), np.full(len(log), True)
    codes, names = pd.factorize(np.concatenate([reference.groups.astype(object), log.groups.astype(object)]))
    # One file may hold an id as a number, and the other as text.
    texts = [str(int(name) if isinstance(name, float) and name.is_integer() else name) for name in names]
    is_first = ~pd.Index(pd.factorize(np.array(texts, dtype=object))[0][codes]).duplicated()
    return is_first[: len(reference)], is_first[len(reference) :]


def _read_flags(flags: Data, scores: Scores) -> BoolArray:
    is_flag = pd.Series(flags, dtype=object if flags.dtype.kind in "US" else None).isin([0, 1, False, True])
    if not is_flag.all():
        row = int(np.argmin(is_flag))
        raise InputError(
            f"{scores.name_row(row)} has {flags[row]!r} in audited. Give True or 1 for a case that was "
            "drawn for the audit, and False or 0 for any other."
        )
    return np.asarray(flags, dtype=bool)
