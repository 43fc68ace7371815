"""From a sheet to a checked sample."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geostat._types import Data, Label, Prevalence
from geostat.exceptions import InputError
from geostat.files.naming import (
    Naming,
    columns_for,
    find_columns,
    infer_columns,
    label_key,
    name_classes,
    stems,
)
from geostat.files.sheet import Sheet, is_missing, loose
from geostat.inputs.columns import Schema, list_names
from geostat.inputs.options import check_choice
from geostat.inputs.sample import Sample, read_sample

Names = str | Sequence[str]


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
        check_choice("missing", self.missing, ("raise", "drop"))
        for name in ("label", "probs", "groups", "freq_weights", "sampling_weights"):
            value = getattr(self, name)
            several = name in ("label", "probs") and isinstance(value, list | tuple | pd.Index)
            if not (value is None or isinstance(value, str) or several):
                raise InputError(f"{name} must name a column of the table, not be a {type(value).__name__}.")


def read_predictions(sheet: Sheet, roles: Roles, known: Schema | None = None) -> Sample:
    """The sheet's labelled rows, indexed by line. ``known`` holds classes that are already fixed."""
    outcome, others, naming = _find(sheet, roles, known)
    drop = roles.missing == "drop"
    probs = probability_frame(sheet, naming, drop)
    classes = list(known.classes if known else roles.classes or naming.classes)
    if len(outcome) > 1:
        labels = _one_hot_labels(sheet, outcome, naming, classes, drop)
    else:
        labels = _labels(sheet, outcome[0], classes, drop)
    with sheet.located():
        counts, weights = (
            None if name is None else sheet.numbers(sheet.find(name), drop)
            for name in (roles.freq_weights, roles.sampling_weights)
        )
        return read_sample(
            labels,
            _as_given(probs, known),
            classes=known or classes,
            scale=roles.scale,
            freq_weights=counts,
            sampling_weights=weights,
            prevalence=roles.prevalence,
            groups=None if roles.groups is None else identifiers(sheet, others[0], drop).to_numpy(),
            missing=roles.missing,
        )


def columns_read(sheet: Sheet, roles: Roles, known: Schema | None = None) -> dict[str, str]:
    """What each column was read as."""
    outcome, _, naming = _find(sheet, roles, known)
    classes = list(known.classes if known else roles.classes or naming.classes)[-len(naming.columns) :]
    found = dict.fromkeys(outcome, "the true label")
    found |= {
        column: f"the {roles.scale} of {name}" for column, name in zip(naming.columns, classes, strict=True)
    }
    others = {
        "the group": roles.groups,
        "the count": roles.freq_weights,
        "the sampling weight": roles.sampling_weights,
    }
    return found | {sheet.find(name): role for role, name in others.items() if name is not None}


def _find(sheet: Sheet, roles: Roles, known: Schema | None) -> tuple[list[str], list[str], Naming]:
    """The columns of the outcome, those of groups and weights, and those of the probabilities."""
    outcome = find_columns(sheet, roles.label)
    others = [
        sheet.find(name)
        for name in (roles.groups, roles.freq_weights, roles.sampling_weights)
        if name is not None
    ]
    seen = stems(outcome) if len(outcome) > 1 else _distinct(sheet.texts(outcome[0]))
    naming = _naming(sheet, roles, known, seen, [*outcome, *others], is_one_hot=len(outcome) > 1)
    if set(naming.columns) & {*outcome, *others}:
        raise InputError("A column cannot hold both probabilities and labels, groups or weights.")
    return outcome, others, naming


def read_models(sheet: Sheet, roles: Roles, columns: Mapping[str, Names]) -> dict[str, Sample]:
    """Several classifiers' outputs for the same rows, with the first one's classes."""
    samples: dict[str, Sample] = {}
    for name, own in columns.items():
        sample = read_predictions(sheet, replace(roles, probs=own))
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


def read_probabilities(sheet: Sheet, known: Schema, given: Names | None, allow_missing: bool) -> Data:
    """The outputs for a saved calibrator, in its order of the classes."""
    return _as_given(
        probability_frame(sheet, columns_for(sheet, _as_naming(known), given, []), allow_missing), known
    )


def probability_frame(sheet: Sheet, naming: Naming, allow_missing: bool) -> pd.DataFrame:
    values = {column.strip(): sheet.numbers(column, allow_missing) for column in naming.columns}
    return pd.DataFrame(values, index=sheet.cells.index)


def identifiers(sheet: Sheet, column: str, allow_missing: bool) -> pd.Series:
    """Keys under which "P01" and "p01", or "007" and 7, are one patient. Joining two is the safe mistake."""
    texts = sheet.texts(column)
    keys = {text: re.sub(r"^0+(?=\d+$)", "", label_key(text)) for text in texts.unique()}
    blank = texts.isin([text for text in keys if is_missing(text)]).to_numpy()
    if blank.any() and not allow_missing:
        raise sheet.no_value(int(np.argmax(blank)), column, int(blank.sum()))
    return texts.map(keys).astype(object).where(~blank, None)


def _as_given(probs: pd.DataFrame, known: Schema | None) -> Data:
    if probs.shape[1] == 1:
        return probs.iloc[:, 0].rename(None)
    return probs if known is None else probs.set_axis(list(known.columns or known.classes), axis=1)


def _as_naming(known: Schema) -> Naming:
    return Naming([str(name) for name in known.columns or ()], [str(name) for name in known.classes])


def _distinct(texts: pd.Series) -> list[str]:
    return [text for text in texts.value_counts().index if text]


def _naming(
    sheet: Sheet, roles: Roles, known: Schema | None, seen: list[str], taken: list[str], is_one_hot: bool
) -> Naming:
    if known is not None or roles.classes is not None:
        fixed = _as_naming(known or Schema(tuple(roles.classes or ())))
        return columns_for(sheet, fixed, roles.probs, taken)
    columns = infer_columns(sheet, seen, taken) if roles.probs is None else find_columns(sheet, roles.probs)
    if not is_one_hot or len(columns) == 1:
        return name_classes(sheet, columns, seen)
    prefix = re.match(r".*[\W_]", columns[0])
    names = [column.removeprefix(prefix[0] if prefix else "").strip() for column in columns]
    is_shared = prefix is not None and all(column.startswith(prefix[0]) for column in columns) and all(names)
    return Naming(columns, names if is_shared else [column.strip() for column in columns])


def _labels(sheet: Sheet, column: str, classes: Sequence[Label], allow_missing: bool) -> Data:
    texts, keys = sheet.texts(column), [label_key(name) for name in classes]
    exact = {str(name): name for name in classes}
    near = {key: name for key, name in zip(keys, classes, strict=True) if keys.count(key) == 1}
    for pair in [("0", "false"), ("1", "true")]:
        near |= {other: near[own] for own, other in (pair, pair[::-1]) if own in near and other not in near}

    def read(text: str) -> Label | None:
        if text in exact or label_key(text) in near:
            return exact[text] if text in exact else near[label_key(text)]
        # A whole number is left to the library, which knows when it can only be a column's position.
        return None if is_missing(text) else int(label_key(text)) if label_key(text).isdecimal() else text

    codes, distinct = pd.factorize(texts)
    labels = np.array([read(text) for text in distinct], dtype=object)[codes]
    blank = pd.isna(labels)
    if blank.any() and not allow_missing:
        raise sheet.no_value(int(np.argmax(blank)), column, int(blank.sum()))
    return labels


def _one_hot_labels(
    sheet: Sheet, outcome: list[str], naming: Naming, classes: Sequence[Label], allow_missing: bool
) -> Data:
    if len(outcome) != len(classes):
        raise InputError(
            f"There are {len(outcome)} outcome columns for the {len(classes)} classes {list_names(classes)}. "
            "Name one for each class, or one column of labels."
        )
    own = stems(outcome)
    for names in (naming.columns, naming.classes):
        if sorted(stems(names)) == sorted(own) and len(set(own)) == len(own):
            outcome = [outcome[own.index(stem)] for stem in stems(names)]
            break
    else:
        for place, column in enumerate(outcome):
            words = re.split(r"[\W_]+", loose(column))
            if any(loose(name) in words for name in classes) and loose(classes[place]) not in words:
                raise InputError(
                    f"List the outcome columns in the order of the classes, {list_names(classes)}."
                )
    marks = np.column_stack([sheet.numbers(column, allow_missing) for column in outcome])
    blank = np.isnan(marks).any(axis=1)
    bad = ~blank & ~(np.isin(marks, (0, 1)).all(axis=1) & (marks.sum(axis=1) == 1))
    if bad.any():
        row = int(np.argmax(bad))
        problem = (
            f"and the other outcome columns hold {marks[row].tolist()}. Exactly one must be 1, and the "
            "rest 0."
        )
        raise sheet.error(row, outcome[0], problem)
    return np.array([*classes, None], dtype=object)[np.where(blank, -1, marks.argmax(axis=1))]
