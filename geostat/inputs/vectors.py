"""Labels, weights and groups, each checked and lined up with the rows of scores."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.inputs.containers import as_array, column_names, table_column
from geostat.inputs.probabilities import RowNamer
from geostat.inputs.scores import Scores

_WEIGHTS = {"freq_weights": "counts of 0 or more", "sampling_weights": "finite numbers of 0 or more"}


def read_rows(
    given: dict[str, Data], scores: Scores, scale: str, missing: str
) -> tuple[Scores, dict[str, Data], BoolArray | None, RowNamer]:
    """The checks that concern one row at a time, and so can be made on any part of the data.

    Returns the usable rows' scores and vectors, which rows they were, and their names in the input.
    """
    present = {name: data for name, data in given.items() if data is not None or name == "labels"}
    vectors = read_vectors(present, scores)
    vectors |= {name: _as_weights(vectors[name], name, scores) for name in _WEIGHTS if name in vectors}
    kept = _usable_rows(vectors, scores, missing)
    name_row = scores.name_row
    if kept is not None:
        original, positions = scores, np.flatnonzero(kept)
        vectors = {name: vector[kept] for name, vector in vectors.items()}
        index = None if scores.index is None else scores.index[kept]
        scores = replace(scores, values=scores.values[kept], index=index)

        def name_row(row: int) -> str:
            return original.name_row(int(positions[row]))

    return scores.checked(scale, name_row), vectors, kept, name_row


def read_vectors(given: dict[str, Data], scores: Scores) -> dict[str, Data]:
    """Each vector as an array in the row order of the scores. Series are aligned by their index."""
    index, vectors = scores.index, {}
    for name, data in given.items():
        if isinstance(data, pd.DataFrame) and data.shape[1] == 1:
            data = data.iloc[:, 0]
        vector = _as_vector(data, name)
        if len(vector) != len(scores.values):
            raise InputError(
                f"There are {len(vector):,} {name} for {len(scores.values):,} rows of probabilities. "
                "Pass one for each row."
            )
        if isinstance(data, pd.Series):
            if index is None:
                index = data.index
            elif not data.index.equals(index):
                vector = vector[_alignment(data.index, index, name, scores.index is not None)]
        vectors[name] = vector
    return vectors


def _alignment(own: Data, target: Data, name: str, target_is_scores: bool) -> IntArray:
    if target_is_scores and own.is_unique and target.is_unique:
        order = own.get_indexer(target)
        if (order >= 0).all():
            return np.asarray(order)
    raise InputError(
        f"The index of the {name} does not match that of the other inputs, so rows cannot be paired. "
        "Give them one index, or pass .to_numpy() to pair by position."
    )


def _as_vector(data: Data, name: str) -> Data:
    if np.ma.isMaskedArray(data):
        data = np.where(np.ma.getmaskarray(data), np.array(None), np.ma.getdata(data))
    if name == "labels" and isinstance(getattr(data, "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(data)
    if isinstance(data, Mapping):
        raise InputError(f"The {name} are a dict. Pass a list, array or column, in the order of the rows.")
    if (names := column_names(data)) is not None and len(names) == 1:
        data = table_column(data, 0)
    vector = as_array(data)
    if vector.dtype == object and vector.ndim == 1 and len(vector) and np.ndim(vector[0]):
        vector = np.array(vector.tolist(), dtype=object)
        vector = vector if vector.ndim > 1 else np.empty((len(vector), 0))
    elif isinstance(data, list | tuple) and name != "groups" and not pd.isna(vector).any():
        # Ids stay as they are: beside one float, long ones would merge.
        vector = pd.Series(vector.tolist()).to_numpy()
    if vector.ndim == 2 and vector.shape[1] == 1:
        return vector[:, 0]
    if vector.ndim != 1:
        remedy = "Pass a list, array or Series; only from_formula takes the name of a column."
        if name == "labels" and vector.ndim:
            remedy = "Labels come first and probabilities second; for one-hot labels, pass each row's argmax."
        raise InputError(
            f"The {name} must be one value for each row, but have the shape {vector.shape}. {remedy}"
        )
    return vector


def _as_weights(vector: Data, name: str, scores: Scores) -> FloatArray:
    weights = np.array(pd.to_numeric(vector, errors="coerce"), dtype=np.float64)
    bad = ~((weights >= 0) & (weights < np.inf)) & ~pd.isna(vector)
    if bad.any():
        row = int(np.argmax(bad))
        raise InputError(
            f"{scores.name_row(row)} has the weight {vector[row]}. {name} must be {_WEIGHTS[name]}."
        )
    return weights


def _usable_rows(vectors: dict[str, Data], scores: Scores, missing: str) -> BoolArray | None:
    """The rows to keep, or None for all of them."""
    gaps = {name: pd.isna(vector) for name, vector in vectors.items() if vector.dtype.kind not in "iubU"}
    if np.isnan(scores.values.min(initial=0.0)):
        gaps["probabilities"] = np.isnan(scores.values).any(axis=1)
    drop = np.zeros(len(scores.values), dtype=bool)
    for name, gap in gaps.items():
        if missing == "raise" and gap.any():
            count = f" ({gap.sum():,} such rows)" if scores.first_row is None and gap.sum() > 1 else ""
            raise InputError(
                f"{scores.name_row(int(np.argmax(gap)))} has a missing value in the {name}"
                f'{count}. Fill or remove such rows, or give the model missing="drop".'
            )
        drop |= gap
    for name in _WEIGHTS.keys() & vectors.keys():
        drop |= vectors[name] == 0
    return ~drop if drop.any() else None
