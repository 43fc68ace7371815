"""A file of a deployed classifier's predictions, whose labels may not have come."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, IntArray
from geostat.calibrators.base import Calibrator, schema_of
from geostat.calibrators.temperature import TemperatureCalibrator
from geostat.deferral.base import DecisionRule
from geostat.exceptions import InputError
from geostat.files.labels import identifiers, one_hot_labels, read_labels
from geostat.files.naming import Naming, find_columns
from geostat.files.predictions import Roles, read_predictions, saved_columns
from geostat.files.reading import sheet_of_frame
from geostat.files.sheet import Sheet
from geostat.inputs.labels import encode_labels
from geostat.inputs.naming import label_key
from geostat.inputs.scores import read_scores
from geostat.monitoring.times import read_times

_FLAGS = dict.fromkeys(["1", "true", "yes", "y"], True) | dict.fromkeys(["0", "false", "no", "n", ""], False)


@dataclass(frozen=True)
class LogColumns:
    """``void`` is a label that marks a case with no outcome, such as a tie."""

    label: str | None = None
    probs: str | None = None
    time: str | None = None
    time_format: str | None = None
    audited: str | None = None
    groups: str | None = None
    void: str | None = None


@dataclass(frozen=True)
class Log:
    """Checked arrays, or None for a column that was not named. ``rows`` are positions in the sheet."""

    rows: IntArray
    probs: Data
    labels: Data
    times: Data
    audited: Data
    groups: Data


def read_log(
    sheet: Sheet, saved: Calibrator | DecisionRule[object], columns: LogColumns, *, needs_labels: bool = False
) -> Log:
    schema, outcome = schema_of(saved), [] if columns.label is None else find_columns(sheet, columns.label)
    named = {"the time": columns.time, "the audit": columns.audited, "the group": columns.groups}
    others = {role: sheet.find(name) for role, name in named.items() if name is not None}
    scores = saved_columns(sheet, schema, columns.probs, saved.scale, [*outcome, *others.values()])
    sheet.load([*others.values(), *outcome[: len(outcome) == 1]], scores)
    sheet.read_as |= dict.fromkeys(outcome, "the true label") | {name: role for role, name in others.items()}
    probs = np.column_stack([sheet.numbers(name, False) for name in scores])
    rows, labels = _outcomes(
        sheet, outcome, Naming(scores, list(map(str, saved.classes))), saved, columns.void, needs_labels
    )
    with sheet.located():
        read_scores(probs, classes=schema, scale=saved.scale)
        if labels is not None and len(known := np.flatnonzero(~pd.isna(labels))):
            try:
                encode_labels(labels[known], schema, lambda row: f"Row {rows[known[row]]}")
            except InputError as error:
                cause = str(error).partition(" Correct the label")[0].partition(" Pass classes=")[0]
                raise InputError(
                    f"{cause} Correct it; or if such a case has no outcome, name its label in --void."
                ) from None
        times = None if columns.time is None else _times(sheet, others["the time"], columns.time_format)[rows]
    audited = None if columns.audited is None else _flags(sheet, others["the audit"])[rows]
    groups = (
        None if columns.groups is None else identifiers(sheet, others["the group"], False).to_numpy()[rows]
    )
    return Log(rows, probs[rows], labels, times, audited, groups)


def _outcomes(
    sheet: Sheet,
    outcome: list[str],
    naming: Naming,
    saved: Calibrator | DecisionRule[object],
    void: str | None,
    needs_labels: bool,
) -> tuple[IntArray, Data]:
    """The rows that are not void, and their labels."""
    rows = np.arange(sheet.n_rows)
    if not outcome:
        return rows, None
    if void is not None:
        if label_key(void) in map(label_key, saved.classes):
            raise InputError(f"--void {void} names a class. Give the label of cases that have no outcome.")
        is_void = _is_void(sheet, outcome, void)
        rows = rows[~is_void]
        sheet.remarks.append(f"Cases left out as void: {is_void.sum():,}.")
        if len(outcome) > 1:
            marks = pd.DataFrame({name: sheet.numbers(name, not needs_labels) for name in outcome})
            marks.loc[is_void] = np.tile(np.eye(len(outcome))[0], (is_void.sum(), 1))  # Any will do.
            sheet = sheet_of_frame(marks, sheet.name)
    if len(outcome) > 1:
        return rows, one_hot_labels(sheet, outcome, naming, saved.classes, not needs_labels)[rows]
    labels = read_labels(sheet, outcome[0], saved.classes, not needs_labels)
    return rows, np.array([*labels.categories, None], dtype=object)[labels.codes[rows]]


def _is_void(sheet: Sheet, outcome: list[str], void: str) -> BoolArray:
    texts = sheet.texts(outcome[0])
    return np.asarray(
        texts.isin([text for text in texts.cat.categories if label_key(text) == label_key(void)])
    )


def identity_for(reference: Sheet, columns: LogColumns) -> Calibrator:
    """A map that changes nothing, and reads the columns that the reference has."""
    if columns.label is None or (columns.void is not None and columns.probs is None):
        raise InputError(
            "With raw, the classes are found from the reference. Give --label, and with --void, --probs too."
        )
    if columns.void is not None and columns.probs is not None:
        outcome, scores = (find_columns(reference, names) for names in (columns.label, columns.probs))
        cells = {name: reference.texts(name).astype(object) for name in outcome}
        frame = pd.DataFrame(cells | {name: reference.numbers(name, False) for name in scores})
        reference = sheet_of_frame(
            frame[~_is_void(reference, outcome, columns.void)], f"{reference.name} less void rows"
        )
    schema = read_predictions(reference, Roles(columns.label, columns.probs)).scores.schema
    return TemperatureCalibrator(
        inverse_temperature=1.0,
        classes=schema.classes,
        columns=schema.columns,
        floor=1e-300,
        floor_zeros_only=True,
    )


def _times(sheet: Sheet, column: str, time_format: str | None) -> Data:
    """Each distinct text is read once. Plain numbers only put the cases in order."""
    codes, texts = pd.factorize(sheet.texts(column).astype(object))
    numbers = pd.to_numeric(texts, errors="coerce")
    is_number = time_format is None and not numbers.isna().any()
    return read_times(
        np.asarray(numbers if is_number else texts), lambda k: f"Row {np.argmax(codes == k)}", time_format
    )[codes]


def _flags(sheet: Sheet, column: str) -> Data:
    texts = sheet.texts(column)
    meanings = [_FLAGS.get(label_key(text)) for text in texts.cat.categories]
    if (unknown := pd.isna(np.array(meanings, dtype=object))[texts.cat.codes]).any():
        row = int(unknown.argmax())
        problem = (
            f"holds {texts.iloc[row]!r}. Give 1, true or yes for an audited case, and 0, false, no or "
            "nothing."
        )
        raise sheet.error(row, column, problem)
    return np.array(meanings, dtype=bool)[texts.cat.codes]


def rows_since(log: Log, since: str | None) -> IntArray:
    """Places in the log, in order of time. Cases of one time are shuffled."""
    if log.times is None:
        return np.arange(len(log.rows))
    order = np.lexsort((np.random.default_rng(0).random(len(log.times)), log.times))
    if since is None:
        return order
    try:
        start = float(since) if log.times.dtype.kind != "M" else read_times(np.array([since]), str)[0]
    except ValueError:
        raise InputError(
            f"--since must be like 2026-01-31, or a number if the times are, not {since!r}."
        ) from None
    return np.asarray(order[log.times[order] >= start])
