"""The chosen columns as checked values: a sample of labelled cases, or the log of a deployed classifier."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray, Label
from geostat.exceptions import InputError
from geostat.files.cells import is_missing, plain_text
from geostat.files.columns import (
    OTHER_ROLES,
    ChosenColumns,
    Names,
    Roles,
    choose_columns,
    columns_for,
    distinctive_parts,
    find_columns,
    status_name,
)
from geostat.files.source import Numbers
from geostat.files.table import CaseTable
from geostat.files.times import column_times, read_start
from geostat.inputs.censoring import CensoredOutcome, censored
from geostat.inputs.columns import Schema, is_whole_number, label_key, list_names, loose
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.inputs.vectors import match_labels, unknown_label

_CENSORING_HINT = (
    " If labels are missing because follow-up ended early, leaving them out biases the result: give the "
    "status in label=, with follow_up= and horizon=."
)
_FLAGS = dict.fromkeys(["1", "true", "yes", "y"], True) | dict.fromkeys(["0", "false", "no", "n", ""], False)


@dataclass(frozen=True)
class Log:
    """Checked arrays, or None for a column that was not named. ``rows`` are positions in the table."""

    rows: IntArray
    probs: Data
    labels: Data
    times: Data
    audited: Data
    groups: Data
    covariates: pd.DataFrame | None

    def since(self, start: str | None) -> IntArray:
        """Places in the log from this time on, in order of time. Cases of one time are shuffled."""
        if self.times is None:
            return np.arange(len(self.rows))
        order = np.lexsort((np.random.default_rng(0).random(len(self.times)), self.times))
        if start is None:
            return order
        return np.asarray(order[self.times[order] >= read_start(start, self.times)])


def read_predictions(table: CaseTable, roles: Roles, known: Schema | None = None) -> Sample:
    """The table's labelled rows, indexed by position. ``known`` holds classes that are already fixed."""
    drop = roles.missing == "drop"
    chosen = choose_columns(table, roles, known)
    chosen.load(table)
    rows = _rows_with_outcomes(table, chosen, roles)
    probs = _matrix(table, chosen.probs, drop, rows)
    others, covariates = _other_columns(table, chosen, roles, drop, rows), _covariates(table, chosen, rows)
    labels: Data
    if roles.follow_up is not None:
        labels = _censored_outcome(table, chosen, roles, others, rows)
    else:
        labels = _labels(table, chosen, drop, rows)
        if (roles.probs is None or known is not None) and not drop:
            # A mistyped label is the cause, and a sum that then lacks its column only the effect.
            _check_labels(table, labels, chosen.schema, rows, is_saved=known is not None)
    table.forget_numbers()
    with table.located(rows):
        sample = read_sample(
            labels,
            probs,
            chosen.schema,
            others.get("freq_weights"),
            others.get("sampling_weights"),
            roles.prevalence,
            others.get("groups"),
            scale=roles.scale,
            missing=roles.missing,
            covariates=covariates,
            allow_censored=True,
        )
    # Nothing else holds these values, so a model need not copy them.
    sample.probs.flags.writeable = False
    index = pd.RangeIndex(len(probs)) if rows is None else pd.Index(rows)
    if sample.kept is not None:
        index = index[sample.kept]
    return replace(sample, scores=replace(sample.scores, index=index))


def read_log(table: CaseTable, roles: Roles, known: Schema, *, needs_labels: bool = False) -> Log:
    """Every case that is not void, for a saved map or rule. A label that has not come is None."""
    chosen = choose_columns(table, roles, known)
    chosen.load(table)
    rows = _rows_with_outcomes(table, chosen, roles)
    probs, labels = _matrix(table, chosen.probs, False, rows), None
    with table.located(rows):
        read_scores(probs, classes=known, scale=roles.scale)
    if chosen.outcome:
        found = _labels(table, chosen, not needs_labels, rows)
        _check_labels(table, found, known, rows, is_saved=True)
        labels = np.array([*found.categories, None], dtype=object)[found.codes]
    others = _other_columns(table, chosen, roles, False, rows)
    positions = np.arange(len(probs)) if rows is None else rows
    times, audited, groups = map(others.get, ("time", "audited", "groups"))
    return Log(positions, probs, labels, times, audited, groups, _covariates(table, chosen, rows))


def read_models(table: CaseTable, roles: Roles, columns: Mapping[str, Names]) -> dict[str, Sample]:
    """Several classifiers' outputs for the same rows, with the first one's classes."""
    samples: dict[str, Sample] = {}
    for name, own in columns.items():
        sample = read_predictions(table, replace(roles, probs=own))
        for column in find_columns(table, own):
            table.read_as[column] += f", by {name}"
        first = next(iter(samples.values()), sample)
        if set(sample.classes) != set(first.classes) or not sample.scores.index.equals(first.scores.index):
            raise InputError(
                f"The model {name!r} has other classes, or other missing rows, than the first. Give each the "
                "same, and remove rows that any lacks."
            )
        order = [sample.classes.index(each) for each in first.classes]
        samples[name] = first.with_probs(sample.probs[:, order])
    return samples


def read_probabilities(
    table: CaseTable, known: Schema, given: Names, scale: str, rows: IntArray
) -> FloatArray:
    """Some rows of another model's outputs, checked, in the order of these classes."""
    columns = columns_for(table, known, given, [], scale, is_saved=False).columns
    table.load(numbers=columns)
    probs = _matrix(table, columns, False, rows)
    with table.located(rows):
        return read_scores(probs, classes=Schema(tuple(range(len(known.classes)))), scale=scale).values


def identifiers(
    table: CaseTable, column: str, allow_missing: bool, rows: IntArray | None = None
) -> pd.Series:
    """Keys under which "P01" and "p01", or "007" and 7, are one patient. Joining two is the safe mistake.

    "NA" is a name, as of North America, among words; among numbered ids it is R's missing value.
    """
    texts = table.texts(column, rows)
    distinct = texts.cat.categories.tolist()
    named = (text for text in distinct if not is_missing(text))
    are_words = "NA" in distinct and not all(re.search(r"\d", text) for text in named)

    def key(text: str) -> str | None:
        if text.isascii() and text.isdigit():
            return text.lstrip("0") or "0"
        if is_missing(text) and not (are_words and text == "NA"):
            return None
        return re.sub(r"^0+(?=\d+$)", "", label_key(text))

    keys = np.array(list(map(key, distinct)), dtype=object)
    if not allow_missing:
        _refuse_gaps(table, texts, pd.isna(keys)[texts.cat.codes])
    return pd.Series(keys[texts.cat.codes], texts.index, dtype=object)


def as_levels(texts: pd.Series, is_text: bool) -> pd.Categorical:
    """A factor, with the levels that it would have in a data frame: 1.0 is 1, TRUE is true, and "" is none.

    If the file itself says that the column ``is_text``, nothing in it is a number.
    """
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    names = [plain_text(text) for text in distinct]
    if not is_text:
        keys = map(label_key, names)
        names = [
            key if is_whole_number(key) or key in ("false", "true") else name
            for key, name in zip(keys, names, strict=True)
        ]
    levels = sorted(set(names) - {""})
    if not is_text and all(map(is_whole_number, levels)):
        levels.sort(key=int)
    index = pd.Index(levels, dtype=object)
    return pd.Categorical.from_codes(index.get_indexer(pd.Index(names, dtype=object))[codes], index)


def covariate_numbers(table: CaseTable, found: Numbers, column: str) -> FloatArray:
    try:
        return table.checked(found, column, allow_missing=True)
    except InputError as error:
        raise InputError(f"{error} To fit its values as names, list the column in factors=.") from None


def _covariates(table: CaseTable, chosen: ChosenColumns, rows: IntArray | None) -> pd.DataFrame | None:
    found = {}
    for name, (column, is_factor) in chosen.covariates.items():
        if is_factor:
            found[name] = as_levels(table.texts(column, rows), table.stored_as(column) == "text")
        else:
            found[name] = covariate_numbers(table, table.raw_numbers(column).take(rows), column)
    return pd.DataFrame(found) if found else None


def _censored_outcome(
    table: CaseTable, chosen: ChosenColumns, roles: Roles, others: Mapping[str, Data], rows: IntArray | None
) -> CensoredOutcome:
    assert roles.horizon is not None
    classes = chosen.schema.classes
    spelling = {label_key(name): name for name in (roles.censoring_code, *classes)}

    def read(text: str) -> Label | None:
        key = label_key(status_name(text))
        if is_whole_number(key):
            return int(key)
        return spelling.get(key, None if is_missing(text) else text)

    texts = table.texts(chosen.outcome[0], rows)
    status = np.array(list(map(read, texts.cat.categories)), dtype=object)[texts.cat.codes]
    # Among more classes than two, the event is only the one that a report or a comparison is about.
    cause = read(str(roles.event)) if roles.event is not None and len(classes) == 2 else None
    code = read(roles.censoring_code)
    with table.located(rows):
        return censored(
            others["follow_up"],
            status,
            roles.horizon,
            event=cause,
            censored_as=0 if code is None else code,
            by=others.get("censoring_by"),
        )


def _rows_with_outcomes(table: CaseTable, chosen: ChosenColumns, roles: Roles) -> IntArray | None:
    """The rows that are not void. None stands for all."""
    if roles.void is None or not chosen.outcome:
        return None
    for name in chosen.schema.classes:
        if roles.is_void(str(name)):
            raise InputError(f"void= names a class, {name!r}. Give the label of cases that have no outcome.")
    texts = table.texts(chosen.outcome[0])
    is_void = texts.isin([text for text in texts.cat.categories if roles.is_void(text)]).to_numpy()
    remark = f"Cases left out as void: {is_void.sum():,}."
    if remark not in table.remarks:
        table.remarks.append(remark)
    return np.flatnonzero(~is_void)


def _matrix(
    table: CaseTable, columns: Sequence[str], allow_missing: bool, rows: IntArray | None
) -> FloatArray:
    values = [table.numbers(column, allow_missing, rows) for column in columns]
    return values[0][:, None] if len(values) == 1 else np.column_stack(values)


def _other_columns(
    table: CaseTable, chosen: ChosenColumns, roles: Roles, allow_missing: bool, rows: IntArray | None
) -> dict[str, Data]:
    found: dict[str, Data] = {}
    for role, column in chosen.others.items():
        match OTHER_ROLES[role].content:
            case "numbers":
                # A censored outcome has its own advice for a missing time.
                found[role] = table.numbers(column, allow_missing or role == "follow_up", rows)
            case "ids":
                found[role] = identifiers(table, column, allow_missing, rows).to_numpy()
            case "times":
                found[role] = column_times(table, table.texts(column, rows), roles.time_format)
            case "levels":
                found[role] = as_levels(table.texts(column, rows), table.stored_as(column) == "text")
            case "flags":
                found[role] = _flags(table, table.texts(column, rows))
    return found


def _labels(
    table: CaseTable, chosen: ChosenColumns, allow_missing: bool, rows: IntArray | None
) -> pd.Categorical:
    """Each row's class. A label that is no class's is kept, to be refused later."""
    if len(chosen.outcome) > 1:
        return _one_hot_labels(table, chosen, allow_missing, rows)
    texts, classes = table.texts(chosen.outcome[0], rows), chosen.schema.classes
    keys = [label_key(name) for name in classes]
    exact = {str(name): name for name in classes}
    near = {key: name for key, name in zip(keys, classes, strict=True) if keys.count(key) == 1}
    for own, other in [("0", "false"), ("false", "0"), ("1", "true"), ("true", "1")]:
        if own in near:
            near.setdefault(other, near[own])

    def read(text: str) -> Label | None:
        key = label_key(text)
        if text in exact:
            return exact[text]
        if key in near:
            return near[key]
        if is_missing(text):
            return None
        # A whole number is left to the library, which knows when it can only be a column's position.
        return int(key) if key.isdecimal() else text

    merged, distinct = pd.factorize(np.array([read(text) for text in texts.cat.categories], dtype=object))
    codes = merged.astype(np.int32)[texts.cat.codes]
    if not allow_missing:
        _refuse_gaps(table, texts, codes < 0, _CENSORING_HINT)
    labels = pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))
    return labels if rows is None else labels.remove_unused_categories()


def _one_hot_labels(
    table: CaseTable, chosen: ChosenColumns, allow_missing: bool, rows: IntArray | None
) -> pd.Categorical:
    outcome = _in_order_of_classes(chosen)
    marks = _matrix(table, outcome, allow_missing, rows)
    is_blank = np.isnan(marks).any(axis=1)
    is_one_hot = np.isin(marks, (0, 1)).all(axis=1) & (marks.sum(axis=1) == 1)
    if (is_bad := ~is_blank & ~is_one_hot).any():
        first = int(np.argmax(is_bad))
        problem = f"and the other outcome columns hold {marks[first].tolist()}. "
        if np.isin(marks[first], (0, 1)).all() and marks[first].sum() > 1:
            problem += (
                "Exactly one must be 1. If a case can have several labels, treat each as its own two-class "
                "problem: pass one outcome column in label=, and its column in probs=."
            )
        else:
            problem += "Exactly one must be 1, and the rest 0."
        raise table.error(first if rows is None else int(rows[first]), outcome[0], problem)
    codes = np.where(is_blank, -1, marks.argmax(axis=1))
    return pd.Categorical.from_codes(codes, pd.Index(chosen.schema.classes, dtype=object))


def _in_order_of_classes(chosen: ChosenColumns) -> Sequence[str]:
    """The one-hot columns, paired with the probabilities by name if that can be done."""
    outcome, classes = chosen.outcome, chosen.schema.classes
    if len(outcome) != len(classes):
        raise InputError(
            f"There are {len(outcome)} outcome columns for the {len(classes)} classes {list_names(classes)}. "
            "Name one for each class, or one column of labels."
        )
    own = distinctive_parts(outcome)
    for names in (chosen.probs, list(map(str, classes))):
        theirs = distinctive_parts(names)
        if sorted(theirs) == sorted(own) and len(set(own)) == len(own):
            return [outcome[own.index(part)] for part in theirs]
    for column, own_class in zip(outcome, classes, strict=True):
        words = re.split(r"[\W_]+", loose(column))
        if any(loose(name) in words for name in classes) and loose(own_class) not in words:
            raise InputError(f"List the outcome columns in the order of the classes, {list_names(classes)}.")
    return outcome


def _check_labels(
    table: CaseTable, labels: pd.Categorical, schema: Schema, rows: IntArray | None, is_saved: bool
) -> None:
    places = match_labels(labels.categories.tolist(), schema)
    strangers = [code for code, place in enumerate(places) if place is None]
    if not strangers:
        return
    first = int(np.argmax(np.isin(labels.codes, strangers)))
    with table.located(rows):
        if is_saved or schema.is_positional:
            raise InputError(
                f"Row {first} has the label {labels[first]!r}, which is not one of the classes "
                f"{list_names(schema.classes)}. Correct it."
            )
        raise unknown_label(f"Row {first}", labels[first], schema)


def _refuse_gaps(table: CaseTable, texts: pd.Series, is_gap: BoolArray, hint: str = "") -> None:
    if is_gap.any():
        first = int(np.argmax(is_gap))
        raise table.no_value(int(texts.index[first]), texts.name, texts.iloc[first], int(is_gap.sum()), hint)


def _flags(table: CaseTable, texts: pd.Series) -> BoolArray:
    meanings = np.array([_FLAGS.get(label_key(text)) for text in texts.cat.categories], dtype=object)
    if (is_unknown := pd.isna(meanings)[texts.cat.codes]).any():
        first = int(np.argmax(is_unknown))
        problem = (
            f"holds {texts.iloc[first]!r}. Give 1, true or yes for an audited case, and 0, false, no or "
            "nothing."
        )
        raise table.error(int(texts.index[first]), texts.name, problem)
    return np.asarray(meanings.astype(bool)[texts.cat.codes])
