"""From a sheet to a checked sample."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, IntArray, Label, Prevalence
from geostat.calibrators.base import schema_of
from geostat.exceptions import InputError
from geostat.files.discovery import discover_columns
from geostat.files.joining import JoinedSheet
from geostat.files.labels import identifiers, one_hot_labels, read_labels
from geostat.files.layout import Layout
from geostat.files.naming import Names, Naming, columns_for, find_columns, name_classes, stems
from geostat.files.reading import read_sheet
from geostat.files.sheet import Sheet
from geostat.inputs.columns import Schema, as_label, check_unique, list_names
from geostat.inputs.labels import match_labels, unknown_label
from geostat.inputs.options import check_choice
from geostat.inputs.probabilities import SCALES
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores

_QUANTITIES = {"percent": "percentage", "unnormalized": "unnormalized score"}


@dataclass(frozen=True)
class Roles:
    """What the user said of the columns."""

    label: Names
    probs: Names | None = None
    classes: Sequence[Label] | None = None
    groups: str | None = None
    freq_weights: str | None = None
    scale: str = "probability"
    missing: str = "raise"
    sampling_weights: str | None = None
    prevalence: Prevalence | None = None

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)
        check_choice("missing", self.missing, ("raise", "drop"))
        for name in ("label", "probs", "groups", "freq_weights", "sampling_weights"):
            value = getattr(self, name)
            several = name in ("label", "probs") and isinstance(value, list | tuple | pd.Index)
            if not (value is None or isinstance(value, str) or several):
                raise InputError(f"{name} must name a column of the table, not be a {type(value).__name__}.")


@dataclass(frozen=True)
class Cases:
    """A file's rows for a saved map or rule, all indexed by position.

    ``labels`` holds the map's classes, or None. ``probs`` is as the map's ``predict`` takes it. ``extra`` has
    the text of the other columns, under the names asked for; an empty cell is "". ``sheet.error(row, column,
    problem)`` names a row's line, and ``console.say_columns(sheet)`` says what was read.
    """

    labels: pd.Series
    probs: Data
    extra: pd.DataFrame
    sheet: Sheet


def read_cases(
    file: str | os.PathLike[str] | Sheet,
    saved: Any,
    *,
    label: str | None,
    probs: Names | None = None,
    extra: Sequence[str] = (),
    allow_missing_labels: bool = False,
    layout: Layout | None = None,
) -> Cases:
    """Every row of a file, checked, for a saved map or rule. With no ``label``, all labels are None."""
    sheet, known = file if isinstance(file, Sheet) else read_sheet(file, layout), schema_of(saved)
    outcome, others = [] if label is None else [sheet.find(label)], [sheet.find(name) for name in extra]
    columns = saved_columns(sheet, known, probs, saved.scale, [*outcome, *others])
    sheet.load([*outcome, *others], columns)
    values = _values(sheet, columns, False)
    with sheet.located():
        read_scores(values, classes=known, scale=saved.scale)
    labels = np.full(len(values), None)
    if outcome:
        found = read_labels(sheet, outcome[0], known.classes, allow_missing_labels)
        places = _check_labels(sheet, found, known)
        labels = np.array([*(known.classes[place] for place in places), None], dtype=object)[found.codes]
        sheet.read_as = {outcome[0]: "the true label"} | sheet.read_as
    names = list(known.classes if known.single_column is not None else known.columns or known.classes)
    texts = {name: sheet.texts(column).astype(object) for name, column in zip(extra, others, strict=True)}
    return Cases(
        pd.Series(labels, dtype=object),
        pd.Series(values) if values.ndim == 1 else pd.DataFrame(values, columns=names),
        pd.DataFrame(texts, index=range(len(values)), dtype=object),
        sheet,
    )


def with_labels(predictions: Sheet, labels: Sheet | None, ids: str | None, roles: Roles) -> Sheet:
    """The predictions, with their labels if those are in a second table."""
    if labels is None:
        return predictions
    if ids is None:
        raise InputError(
            "Labels in a second table are joined by id. Name the column that both have with ids=."
        )
    outcome = find_columns(labels, roles.label)
    return JoinedSheet(predictions, labels, ids, outcome, roles.missing == "drop", roles.groups is not None)


def read_predictions(sheet: Sheet, roles: Roles, known: Schema | None = None) -> Sample:
    """The sheet's labelled rows, indexed by position. ``known`` holds classes that are already fixed."""
    sheet.in_percent, drop = roles.scale == "percent", roles.missing == "drop"
    outcome = find_columns(sheet, roles.label)
    groups, counts, weights = (
        None if name is None else sheet.find(name)
        for name in (roles.groups, roles.freq_weights, roles.sampling_weights)
    )
    others = {groups: "the group", counts: "the count", weights: "the sampling weight"}
    design = {name: role for name, role in others.items() if name is not None}
    naming = _load(sheet, roles, known, outcome, design)
    schema = known or _schema(naming, roles)
    sheet.read_as |= dict.fromkeys(outcome, "the true label") | _describe(naming, roles.scale) | design
    values = _values(sheet, naming.columns, drop)
    if len(outcome) > 1:
        labels = one_hot_labels(sheet, outcome, naming, schema.classes, drop)
    else:
        labels = read_labels(sheet, outcome[0], schema.classes, drop)
        if roles.probs is None and not drop:
            # A mistyped label is the cause, and a sum that then lacks its column only the effect.
            _check_labels(sheet, labels, schema)
    counted, weighted = (None if name is None else sheet.numbers(name, drop) for name in (counts, weights))
    keys = None if groups is None else identifiers(sheet, groups, drop).to_numpy()
    sheet.forget_numbers()
    with sheet.located():
        sample = read_sample(
            labels,
            values,
            schema,
            counted,
            weighted,
            roles.prevalence,
            keys,
            scale=roles.scale,
            missing=roles.missing,
        )
    # Nothing else holds these values, so a model need not copy them.
    sample.probs.flags.writeable = False
    index = pd.RangeIndex(len(values)) if sample.kept is None else pd.Index(np.flatnonzero(sample.kept))
    return replace(sample, scores=replace(sample.scores, index=index))


def read_models(sheet: Sheet, roles: Roles, columns: Mapping[str, Names]) -> dict[str, Sample]:
    """Several classifiers' outputs for the same rows, with the first one's classes."""
    samples: dict[str, Sample] = {}
    for name, own in columns.items():
        sample = read_predictions(sheet, replace(roles, probs=own))
        sheet.read_as |= {
            column: f"{sheet.read_as[column]}, by {name}" for column in find_columns(sheet, own)
        }
        first = next(iter(samples.values()), sample)
        if set(sample.classes) != set(first.classes) or not sample.scores.index.equals(first.scores.index):
            raise InputError(
                f"The model {name!r} has other classes, or other missing rows, than the first. Give each the "
                "same, and remove rows that any lacks."
            )
        samples[name] = first.with_probs(
            sample.probs[:, [sample.classes.index(each) for each in first.classes]]
        )
    return samples


def read_probabilities(sheet: Sheet, known: Schema, given: Names, scale: str, rows: IntArray) -> FloatArray:
    """Some rows of another model's outputs, checked, in the order of these classes."""
    columns = columns_for(sheet, known, given, [], scale, is_saved=False).columns
    sheet.load(numbers=columns)
    frame = pd.DataFrame(_values(sheet, columns, False, rows), index=rows)
    with sheet.located():
        return read_scores(frame, classes=Schema(tuple(range(len(known.classes)))), scale=scale).values


def saved_columns(
    sheet: Sheet, known: Schema, given: Names | None, scale: str, taken: Sequence[str] = ()
) -> Sequence[str]:
    """The columns that a saved map reads, in its order of the classes."""
    sheet.in_percent = scale == "percent"
    naming = columns_for(sheet, known, given, taken, scale, is_saved=True)
    _check_roles_differ(naming, taken)
    sheet.read_as |= _describe(naming, scale)
    return naming.columns


def _load(
    sheet: Sheet, roles: Roles, known: Schema | None, outcome: list[str], design: dict[str, str]
) -> Naming:
    """Find the columns of probabilities, and read them with the others, in one pass if that can be done."""
    taken, is_one_hot = [*outcome, *design], len(outcome) > 1
    texts = [name for name, role in design.items() if role == "the group"] + outcome * (not is_one_hot)
    numbers = [name for name in taken if name not in texts]
    if known is not None or roles.classes is not None:
        fixed = known or Schema(tuple(map(as_label, roles.classes or ())))
        naming = columns_for(sheet, fixed, roles.probs, taken, roles.scale, is_saved=known is not None)
    elif is_one_hot:
        naming = _one_hot_naming(sheet, roles, stems(outcome), taken)
    else:
        columns = [] if roles.probs is None else find_columns(sheet, roles.probs)
        if not columns:
            # The first rows nearly always show the columns. If they do not, the rest will.
            with suppress(InputError):
                first = _by_frequency(pd.Series(sheet.first_texts(outcome[0]), dtype=object))
                columns = discover_columns(sheet, first, taken, roles.scale, "first rows")
        sheet.load(texts, [*columns, *numbers])
        seen = _by_frequency(sheet.texts(outcome[0]))
        if not seen:
            raise InputError(
                f"The column {outcome[0]!r} of {sheet.name} is empty. Name the column of labels."
            )
        if roles.probs is None:
            columns = discover_columns(sheet, seen, taken, roles.scale, "labels")
        naming = name_classes(sheet, columns, seen)
    _check_roles_differ(naming, taken)
    sheet.load(texts, [*naming.columns, *numbers])
    return naming


def _one_hot_naming(sheet: Sheet, roles: Roles, seen: list[str], taken: list[str]) -> Naming:
    if roles.probs is None:
        columns = discover_columns(sheet, seen, taken, roles.scale, "labels")
    else:
        columns = find_columns(sheet, roles.probs)
    if len(columns) == 1 or columns[0] in sheet.head.elements:
        return name_classes(sheet, columns, seen)
    prefix = re.match(r".*[\W_]", columns[0])
    names = [column.removeprefix(prefix[0] if prefix else "").strip() for column in columns]
    is_shared = prefix is not None and all(column.startswith(prefix[0]) for column in columns) and all(names)
    return Naming(columns, names if is_shared else [column.strip() for column in columns])


def _schema(naming: Naming, roles: Roles) -> Schema:
    """The map remembers its columns, unless they are just the classes."""
    classes = tuple(map(as_label, roles.classes or naming.classes))
    columns = tuple(column.strip() for column in naming.columns)
    check_unique(classes)
    check_unique(columns)
    return Schema(classes, None if columns == tuple(map(str, classes)) else columns)


def _describe(naming: Naming, scale: str) -> dict[str, str]:
    pairs = zip(naming.columns, naming.classes[-len(naming.columns) :], strict=True)
    return {column: f"the {_QUANTITIES.get(scale, scale)} of {name}" for column, name in pairs}


def _values(
    sheet: Sheet, columns: Sequence[str], allow_missing: bool, rows: IntArray | None = None
) -> FloatArray:
    values = [sheet.numbers(column, allow_missing, rows) for column in columns]
    return values[0] if len(values) == 1 else np.column_stack(values)


def _by_frequency(texts: pd.Series) -> list[str]:
    return [text for text in texts.value_counts().index if text]


def _check_roles_differ(naming: Naming, taken: Sequence[str]) -> None:
    if shared := [name for name in naming.columns if name in taken]:
        raise InputError(
            f"The column {list_names(shared)} cannot hold both probabilities and labels, groups or weights."
        )


def _check_labels(sheet: Sheet, labels: pd.Categorical, schema: Schema) -> list[int]:
    """The place of each distinct label among the classes."""
    distinct = labels.categories.tolist()
    places = match_labels(distinct, schema)
    if None in places:
        row = int(np.argmax(np.isin(labels.codes, [k for k, place in enumerate(places) if place is None])))
        with sheet.located():
            raise unknown_label(f"Row {row}", labels[row], schema)
    return [place for place in places if place is not None]
