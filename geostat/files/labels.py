"""A sheet's outcomes as classes, and its ids as keys."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from geostat._types import Data, IntArray, Label
from geostat.exceptions import InputError
from geostat.files.cells import is_missing
from geostat.files.naming import Naming, stems
from geostat.files.sheet import Sheet
from geostat.inputs.columns import list_names
from geostat.inputs.naming import label_key, loose


def read_labels(sheet: Sheet, column: str, classes: Sequence[Label], allow_missing: bool) -> pd.Categorical:
    """Each row's class. A label that is no class's is left for the library to refuse."""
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

    merged, distinct = pd.factorize(np.array([read(text) for text in texts.cat.categories], dtype=object))
    codes = merged.astype(np.int32)[texts.cat.codes]
    if not allow_missing and (blank := codes < 0).any():
        row = int(np.argmax(blank))
        raise sheet.no_value(row, column, texts.iloc[row], int(blank.sum()))
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))


def identifiers(sheet: Sheet, column: str, allow_missing: bool, rows: IntArray | None = None) -> pd.Series:
    """Keys under which "P01" and "p01", or "007" and 7, are one patient. Joining two is the safe mistake.

    "NA" is a name, as of North America, among words; among numbered ids it is R's missing value.
    """
    texts = sheet.texts(column)
    distinct = texts.cat.categories.tolist()
    named = (text for text in distinct if not is_missing(text))
    are_words = "NA" in distinct and not all(re.search(r"\d", text) for text in named)

    def key(text: str) -> str | None:
        if text.isascii() and text.isdigit():
            return text.lstrip("0") or "0"
        if is_missing(text) and not (are_words and text == "NA"):
            return None
        return re.sub(r"^0+(?=\d+$)", "", label_key(text))

    texts = texts if rows is None else texts.iloc[rows]
    keys = np.array(list(map(key, distinct)), dtype=object)
    if not allow_missing and (blank := pd.isna(keys)[texts.cat.codes]).any():
        first = int(np.argmax(blank))
        raise sheet.no_value(int(texts.index[first]), column, texts.iloc[first], int(blank.sum()))
    return pd.Series(keys[texts.cat.codes], texts.index, dtype=object)


def one_hot_labels(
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
