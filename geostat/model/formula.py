"""Formulas of the form ``label ~ first + second + third``, whose terms are column names."""

import re

import pandas as pd

from geostat._types import Data
from geostat.exceptions import InputError
from geostat.inputs.columns import as_label, list_names
from geostat.inputs.containers import as_array

_NAME = r"""\s*(?:`([^`]+)`|Q\(\s*"([^"]+)"\s*\)|Q\(\s*'([^']+)'\s*\)|([^+~`]+?))\s*"""
TERMS_ARE_CLASSES = (
    "Each term of a formula is the score of one class. Pass other columns as covariates, as in "
    'from_formula("y ~ score", data, covariates=["age"]).'
)


def parse_formula(formula: str, data: Data) -> tuple[Data, list[Data]]:
    """The label column and the probability columns. A formula is never evaluated as code."""
    if not isinstance(formula, str) or not re.fullmatch(rf"{_NAME}~{_NAME}(?:\+{_NAME})*", formula):
        raise InputError(
            f'Cannot read the formula {formula!r}. Write "label ~ first + second + third", with backticks '
            "around a name that holds + or ~."
        )
    names = ["".join(groups) for groups in re.findall(rf"{_NAME}(?:[~+]|$)", formula)]
    label, *columns = (find_column(name, data) for name in names)
    return label, columns


def find_column(name: str, data: Data) -> Data:
    if not hasattr(data, "columns"):
        raise InputError("data must be a pandas or polars data frame.")
    for column in data.columns:
        if str(column) == name:
            return column
    raise InputError(
        f"The data has no column {name!r}; its columns are {list_names(list(data.columns))}. "
        "A formula takes column names only, with no intercept or transformation."
    )


def may_hold_covariates(columns: list[Data], labels: Data) -> bool:
    """Whether nothing shows that each term is a class's score: no label names one, nor are they numbered."""
    names = [str(name).lower() for name in columns]
    if len({re.sub(r"\d+", "", name) for name in names}) == 1:
        return False
    words = {word for name in names for word in (name, *re.split(r"[\W_]+", name))}
    return words.isdisjoint(str(as_label(label)).lower() for label in pd.unique(as_array(labels)))


def terms_as_classes(columns: list[Data]) -> str:
    return (
        f"The columns {list_names(columns)} were read as the scores of {len(columns)} classes, though no "
        f"label names them. {TERMS_ARE_CLASSES} If they are the classes' scores, pass classes= to say so."
    )
