"""Covariates: a frame of other columns, read as numbers and factors."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.inputs.columns import as_label, check_unique, list_names
from geostat.inputs.containers import as_array, column_names, table_column
from geostat.inputs.options import check_count

# A factor's levels are text, so that they are the same in every format, and none of its values is missing.
Covariate: TypeAlias = FloatArray | pd.Categorical
Covariates: TypeAlias = Mapping[str, Covariate]

MISSING_LEVEL = "(missing)"
MOST_COVARIATES = 100
MOST_LEVELS = 200
# With fewer rows of a class than this, a covariate can set them apart by chance.
_ENOUGH_ROWS = 20
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time")


def read_covariates(
    frame: Data, needs: Sequence[str] | None = None, factors: Collection[str] = ()
) -> dict[str, Covariate]:
    """The columns that a map or a rule ``needs``, or all of them, in the frame's own order of rows.

    Text, booleans, categories and the columns named in ``factors`` are factors. A missing number is NaN.
    """
    if frame is None:
        if needs:
            raise InputError(f"This needs the covariates {list_names(needs)}. Pass them as covariates=.")
        return {}
    if isinstance(frame, pd.Series) and frame.name is not None:
        frame = frame.to_frame()
    names = column_names(frame)
    if not names:
        raise InputError(
            "covariates must be a pandas, polars or Arrow data frame with at least one column, such as "
            'frame[["sex", "age"]], since they are matched by name.'
        )
    names = [str(as_label(name)) for name in names]
    wanted = names if needs is None else list(needs)
    if absent := [name for name in dict.fromkeys([*wanted, *factors]) if name not in names]:
        raise InputError(
            f"The covariates have no column {list_names(absent)}; their columns are {list_names(names)}."
        )
    if len(wanted) > MOST_COVARIATES:
        raise InputError(f"There are {len(wanted):,} covariates. Pass at most {MOST_COVARIATES}.")
    check_unique([name for name in names if name in wanted])
    return {name: _read_column(_column(frame, names.index(name)), name, name in factors) for name in wanted}


def is_factor(covariate: Covariate) -> bool:
    return isinstance(covariate, pd.Categorical)


def as_factor(values: Data) -> pd.Categorical:
    """The levels that occur: sorted, or in a category's own order, and the missing level last.

    The number 1, the number 1.0 and the text "1" are one level. Booleans are "false" and "true", and empty
    text is missing.
    """
    try:
        codes, distinct = pd.factorize(values, sort=True)
    except TypeError:
        codes, distinct = pd.factorize(pd.Series(values).map(_level_name, na_action="ignore"), sort=True)
    names = [_level_name(value) for value in distinct]
    if (codes < 0).any():
        names.append(MISSING_LEVEL)
    levels = pd.Index(sorted(dict.fromkeys(names), key=lambda name: name == MISSING_LEVEL), dtype=object)
    return pd.Categorical.from_codes(levels.get_indexer(pd.Index(names, dtype=object))[codes], levels)


def level_codes(covariate: Covariate, levels: Sequence[str]) -> IntArray:
    """Each row's place among the ``levels`` that were fitted, or -1 for a level that was not."""
    factor = covariate if isinstance(covariate, pd.Categorical) else as_factor(covariate)
    # Unicode can write an accented letter in two ways that look the same.
    places = {normalize("NFC", level): place for place, level in enumerate(levels)}
    places |= {level: place for place, level in enumerate(levels)}
    found = [places.get(name, places.get(normalize("NFC", name), -1)) for name in factor.categories]
    codes: IntArray = np.array(found, dtype=np.intp)[factor.codes]
    return codes


def as_numbers(covariate: Covariate, name: str) -> FloatArray:
    """A covariate that was fitted as a number, though it may since have been read as text."""
    if not isinstance(covariate, pd.Categorical):
        return covariate
    numbers = np.asarray(pd.to_numeric(covariate.categories, errors="coerce"), dtype=np.float64)
    is_bad = (~np.isfinite(numbers) & (covariate.categories != MISSING_LEVEL))[covariate.codes]
    if is_bad.any():
        row = int(np.argmax(is_bad))
        raise InputError(f"The covariate {name!r} must be a number, but row {row} has {covariate[row]!r}.")
    return np.asarray(numbers[covariate.codes])


def check_levels(covariates: Covariates, most: int = MOST_LEVELS) -> None:
    """Refuse a factor with too many levels to estimate anything for each."""
    for name, factor in covariates.items():
        if not isinstance(factor, pd.Categorical):
            continue
        n_levels = np.count_nonzero(np.bincount(factor.codes))
        if n_levels > max(len(factor) / 2, 20):
            raise InputError(
                f"The covariate {name!r} has {n_levels:,} levels in {len(factor):,} rows, as an id has. "
                "Leave it out; if rows that share an id are related, pass it as groups=. If it holds "
                "numbers, convert it from text."
            )
        if n_levels > most:
            raise InputError(
                f"The covariate {name!r} has {n_levels:,} levels, and the limit is {most:,}. Merge its rare "
                "levels; or if it holds numbers, convert it from text."
            )


def check_not_outcome(covariates: Covariates, labels: IntArray, weights: FloatArray) -> None:
    """Given the whole table, a map would read the labels, and a rule would be certified as never wrong."""
    is_known = weights > 0
    for name, column in covariates.items():
        if _gives_labels_away(column[is_known], labels[is_known]):
            raise InputError(
                f"The covariate {name!r} tells the classes apart without one error, so it seems to be the "
                "outcome itself, or to be made from it. Use only the columns that are known before the "
                "outcome, and not the whole table."
            )


def _gives_labels_away(column: Covariate, labels: IntArray) -> bool:
    """Each level has one class; or a cut on the number sets a class apart from all the others."""
    sizes = np.bincount(labels)
    if isinstance(column, pd.Categorical):
        n_levels = np.count_nonzero(np.bincount(column.codes))
        n_pairs = len(pd.unique(column.codes.astype(np.intp) * len(sizes) + labels))
        # A level's first row cannot disagree with it, and so is no evidence.
        return n_pairs == n_levels and len(labels) - sizes.max() - n_levels >= _ENOUGH_ROWS
    if np.isnan(column).any():
        return False
    for values in (column, -column):
        is_top = labels == labels[values.argmax()]
        has_enough = min(is_top.sum(), (~is_top).sum()) >= _ENOUGH_ROWS
        if has_enough and values[is_top].min() > values[~is_top].max():
            return True
    return False


def subgroup_factors(covariates: Covariates, counts: FloatArray, bands: int) -> dict[str, pd.Categorical]:
    """Every covariate as a factor of the levels that occur, with numbers in bands."""
    check_count("bands", bands, least=2, most=MOST_LEVELS)
    if not covariates:
        raise InputError('Pass a data frame of covariates, such as frame[["sex", "age"]].')
    check_levels(covariates)
    factors = {}
    for name, column in covariates.items():
        if isinstance(column, pd.Categorical):
            factors[name] = column.remove_unused_categories()
        else:
            factors[name] = as_bands(column, counts, bands)
    return factors


def as_bands(numbers: FloatArray, counts: FloatArray, bands: int) -> pd.Categorical:
    """Bands of about equal size, each named by its least and greatest value. Ties stay in one band."""
    is_known = ~np.isnan(numbers)
    values, place = np.unique(numbers[is_known], return_inverse=True)
    if len(values) <= bands:
        return as_factor(numbers)
    # A value goes to the band of its middle case, so one that most cases share does not absorb the rest.
    sizes = np.bincount(place, counts[is_known])
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    _, first, band = np.unique((middles * bands).astype(np.intp), return_index=True, return_inverse=True)
    ends = np.column_stack([values[first], values[np.append(first[1:], len(values)) - 1]])
    for digits in range(4, 18):
        texts = {
            end: np.format_float_positional(end, digits, fractional=False, trim="-") for end in ends.flat
        }
        # Whole numbers, such as years and incomes, keep every digit.
        texts |= {end: f"{end:z.0f}" for end in texts if end.is_integer()}
        if len(set(texts.values())) == len(texts):
            break
    names = [" to ".join(dict.fromkeys([texts[low], texts[high]])) for low, high in ends]
    codes = np.full(len(numbers), len(names))
    codes[is_known] = band[place]
    return pd.Categorical.from_codes(codes, pd.Index([*names, MISSING_LEVEL])).remove_unused_categories()


def _level_name(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    # A float32 is named by its own shortest digits, and so as the same number in a CSV file is.
    plain = float(str(value)) if isinstance(value, np.floating) else value
    name = str(as_label(plain))
    return name if name.strip() else MISSING_LEVEL


def _column(frame: Data, place: int) -> pd.Series:
    if isinstance(frame, pd.DataFrame):
        return frame.iloc[:, place]
    kind = frame.schema.types[place] if hasattr(frame, "column_names") else frame.dtypes[place]
    values = table_column(frame, place)
    column = pd.Series(list(values) if values.ndim > 1 else values)
    if str(kind).startswith("Enum"):
        return column.astype(pd.CategoricalDtype(list(kind.categories)))
    return column.astype("category") if str(kind).startswith("dictionary") else column


def _read_column(column: pd.Series, name: str, is_forced_factor: bool) -> Covariate:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in _TIMES and not is_forced_factor:
        raise InputError(
            f"The covariate {name!r} holds dates or times. Turn it into a number, such as the days since a "
            "start, or into text, such as the year."
        )
    if kind == "mixed" and not all(map(pd.api.types.is_scalar, column)):
        raise InputError(f"The covariate {name!r} holds lists or records. Give it one value in each row.")
    if is_forced_factor or kind not in _NUMBERS:
        return as_factor(column.array if kind == "categorical" else as_array(column))
    numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        raise InputError(
            f"The covariate {name!r} is infinite in row {np.argmax(np.isinf(numbers))}. Correct the value."
        )
    return np.asarray(numbers)
