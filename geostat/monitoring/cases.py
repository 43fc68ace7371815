"""A log or a reference as checked arrays, in order of prediction."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray
from geostat.deployable import DEFERRED, Deployable
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema, list_names
from geostat.inputs.covariates import Covariates
from geostat.inputs.event import default_event, most_probable
from geostat.inputs.options import check_count
from geostat.inputs.precision import matched
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores, read_scores
from geostat.inputs.times import read_times
from geostat.inputs.vectors import encode_labels, read_vectors
from geostat.rules.base import parts_of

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
    covariates: Covariates = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release's pickles have no covariates.
        vars(self).update({"covariates": {}} | state)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Cases":
        return Cases(
            self.rows[rows],
            self.probs[rows],
            self.labels[rows],
            self.choices[rows],
            self.audited[rows],
            None if self.groups is None else self.groups[rows],
            None if self.times is None else self.times[rows],
            {name: column[rows] for name, column in self.covariates.items()},
        )

    @property
    def deferred(self) -> BoolArray:
        return np.asarray(self.choices == DEFERRED)

    @property
    def is_labelled(self) -> BoolArray:
        return np.asarray(self.labels != UNLABELLED)

    def as_sample(self, schema: Schema, weights: FloatArray | None = None) -> Sample:
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        design = SamplingDesign(self.labels, None, weights, None, groups)
        return Sample(Scores(self.probs, schema, None, False, covariates=self.covariates), design)


def read_cases(
    probs: Data,
    vectors: dict[str, Data],
    classes: Iterable[Any] | Schema | None,
    deployed: Deployable | None,
    covariates: Data,
    by: Sequence[str] = (),
    reference: Scores | None = None,
) -> tuple[Cases, Scores]:
    """The cases in the order given, and the classifier's own scores."""
    scores = read_scores(probs, classes=classes, scale="probability" if deployed is None else deployed.scale)
    if reference is not None:
        scores = replace(scores, values=_as_in_reference(scores.values, reference.values))
    scores = scores.with_covariates(covariates, factors=by)
    if absent := [name for name in covariates_read_by(deployed) if name not in scores.covariates]:
        raise InputError(
            f"The map or rule needs the covariates {list_names(absent)}. Pass the log's as covariates=, and "
            "the reference's as reference_covariates=."
        )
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
        most_probable(scores.values, scores.schema.classes)
        if deployed is None
        else deployed._choose(calibrated),
        _read_flags(given["audited"], scores) if "audited" in given else np.full(n, True),
        given.get("groups"),
        read_times(given["times"], scores.name_row) if "times" in given else None,
        scores.covariates,
    )
    return cases, scores


def covariates_read_by(deployed: Deployable | None) -> list[str]:
    """Those that it decides by, and the column for whose levels it has guarantees."""
    if deployed is None:
        return []
    rule = parts_of(deployed)[0]
    by = [] if rule is None or rule._by is None else [rule._by]
    return list(dict.fromkeys([*deployed._needs, *by]))


def _as_in_reference(values: FloatArray, reference: FloatArray) -> FloatArray:
    """A coarse score must tie with the same one in the reference, even if only one went through float32."""
    values = values.copy()
    for j, column in enumerate(reference.T):
        distinct, counts = np.unique(column, return_counts=True)
        if (counts > 1).any():
            values[:, [j]] = matched(values[:, [j]], distinct[counts > 1, None])
    return values


def lost_labels(log: Cases, due: BoolArray, delay: int | str | timedelta | None) -> BoolArray:
    """The labels that are due and have not come, though the log has gone on for longer than the delay."""
    if delay is None:
        return np.full(len(log), False)
    if isinstance(delay, str):
        found = re.fullmatch(r"\s*(\d{1,5}(?:\.\d+)?) *(h|d|w|hours?|days?|weeks?)\s*", delay.lower())
        if found is None:
            raise InputError(f"label_delay must be a number of cases, or like '30 days', not {delay!r}.")
        unit = {"h": "hours", "d": "days", "w": "weeks"}[found[2][0]]
        delay = timedelta(**{unit: float(found[1])})
    if isinstance(delay, timedelta | np.timedelta64):
        if log.times is None or log.times.dtype.kind != "M":
            raise InputError("A label_delay in time needs dates as times. Give those, or a number of cases.")
        seconds = pd.Timedelta(delay).total_seconds()
        if not seconds >= 0:
            raise InputError(f"label_delay cannot be negative, as {delay} is.")
        is_overdue = (log.times[-1] - log.times) / np.timedelta64(1, "s") > seconds
    else:
        check_count("label_delay", delay, least=0)
        is_overdue = np.arange(len(log))[::-1] >= delay
    return np.asarray(is_overdue & due & ~log.is_labelled)


def in_order_of_time(
    reference: Cases, log: Cases, schema: Schema, rng: np.random.Generator
) -> tuple[Cases, BoolArray, BoolArray]:
    """The sorted log, and which cases of the reference and of it are the first of their group.

    Cases of one time are shuffled, since a file may list them by score or outcome. First cases are picked
    before that, or large groups would come sooner, and with a later case than those of the reference.
    """
    if log.times is not None:
        log = log[np.argsort(log.times, kind="stable")]
    in_reference, is_first = _first_of_each_group(reference, log)
    if log.times is None or (log.times[1:] != log.times[:-1]).all():
        return log, in_reference, is_first
    # By their contents first, so that the file's own order plays no part.
    risk = log.probs[:, default_event(schema.classes)] if len(schema.classes) == 2 else log.probs.max(axis=1)
    is_right = log.labels == most_probable(log.probs, schema.classes)
    order = np.lexsort((is_right, risk, log.times))
    order = order[np.lexsort((rng.random(len(log)), log.times))]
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
