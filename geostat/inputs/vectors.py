"""Labels, weights and groups: lined up with the rows of scores, checked, and made a sampling design."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray, Label, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign, sum_by
from geostat.inputs.columns import Schema, as_label, find_name, list_names
from geostat.inputs.containers import alignment, as_array, column_names, table_column
from geostat.inputs.options import check_fraction
from geostat.inputs.order import group_codes
from geostat.inputs.scores import RowNamer, Scores

CENSORING_HINT = (
    "If labels are missing because follow-up ended early, dropping those cases biases the result: pass "
    "gs.censored(time, status, horizon) in place of the labels."
)
_WEIGHTS = {"freq_weights": "counts of 0 or more", "sampling_weights": "finite numbers of 0 or more"}
# Weights are taken to follow the class if its F statistic is this large, and it moves log weights this far.
_CLEAR_F, _LEAST_EFFECT = 10, 0.1
_CONFIDENCE_BANDS = 20
_LARGEST_COUNT = 1e15  # Beyond this, a float cannot add one more case.
_MOST_SCORES = 20  # Each takes a sort, to see whether the weights follow it.
_AFFIRMATIVE = re.compile(r"(.*[\W_])?(yes|y|true|t|pos|positive|event)", re.IGNORECASE)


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
        scores = scores.take(kept)

        def name_row(row: int) -> str:
            return original.name_row(int(positions[row]))

    return scores.checked(scale, name_row), vectors, kept, name_row


def read_vectors(given: dict[str, Data], scores: Scores) -> dict[str, Data]:
    """Each vector as an array in the row order of the scores. Series are aligned by their index."""
    index, vectors = scores.index, {}
    for name, data in given.items():
        if isinstance(data, pd.DataFrame) and data.shape[1] == 1:
            data = data.iloc[:, 0]
        vector = as_vector(data, name)
        if len(vector) != len(scores.values):
            raise InputError(
                f"There are {len(vector):,} {name} for {len(scores.values):,} rows of probabilities. "
                "Pass one for each row."
            )
        if isinstance(data, pd.Series):
            if index is None:
                index = data.index
            elif not data.index.equals(index):
                vector = vector[alignment(data.index, index, name, may_reorder=scores.index is not None)]
        vectors[name] = vector
    return vectors


def as_vector(data: Data, name: str) -> Data:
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
        if vector.ndim == 1:  # The rows differ in length.
            vector = np.empty((len(vector), 0))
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
    if name == "freq_weights" and (weights > _LARGEST_COUNT).any():
        row = int(np.nanargmax(weights))
        raise InputError(
            f"{scores.name_row(row)} has the weight {vector[row]}, but freq_weights count cases, up to "
            f"{_LARGEST_COUNT:g} a row. If they are not counts, pass them as sampling_weights=."
        )
    return weights


def _usable_rows(vectors: dict[str, Data], scores: Scores, missing: str) -> BoolArray | None:
    """The rows to keep, or None for all of them."""
    gaps = {name: pd.isna(vector) for name, vector in vectors.items() if vector.dtype.kind not in "iubU"}
    if np.isnan(scores.values.min(initial=0.0)):
        gaps["probabilities"] = np.isnan(scores.values).any(axis=1)
    if missing == "drop":
        gaps |= {f"covariate {name!r}": pd.isna(column) for name, column in scores.covariates.items()}
    drop = np.zeros(len(scores.values), dtype=bool)
    for name, gap in gaps.items():
        if missing == "raise" and gap.any():
            count = f" ({gap.sum():,} such rows)" if scores.first_row is None and gap.sum() > 1 else ""
            remedy = 'Fill or remove such rows, or give the model missing="drop".'
            if name == "labels":
                remedy += f" {CENSORING_HINT}"
            row = scores.name_row(int(np.argmax(gap)))
            raise InputError(f"{row} has a missing value in the {name}{count}. {remedy}")
        drop |= gap
    for name in _WEIGHTS.keys() & vectors.keys():
        drop |= vectors[name] == 0
    return ~drop if drop.any() else None


def encode_labels(labels: Data, schema: Schema, name_row: RowNamer) -> IntArray:
    """The column of each label. None may be missing."""
    classes = schema.classes
    if labels.dtype.kind in "iub" and schema.is_positional:
        positions = np.array(labels, dtype=np.intp)
        if positions.min() >= 0 and positions.max() < len(classes):
            return positions
    codes, uniques = pd.factorize(labels)
    distinct = [as_label(value) for value in uniques]
    columns = match_labels(distinct, schema)
    if None in columns:
        stranger = columns.index(None)
        raise unknown_label(name_row(int(np.argmax(codes == stranger))), distinct[stranger], schema)
    return np.asarray(np.array(columns, dtype=np.intp)[codes])


def match_labels(distinct: Sequence[Label], schema: Schema) -> list[int | None]:
    """The column for each of the distinct labels of a data set, or None where there is none."""
    columns = [find_name(label, schema.classes) for label in distinct]
    if all(column is None for column in columns) and _can_only_be_positions(distinct, schema.classes):
        return [int(label) for label in distinct]
    return columns


def unknown_label(place: str, label: Label, schema: Schema) -> InputError:
    if schema.is_positional and isinstance(label, float) and 0 < label < 1:
        return InputError(
            f"{place} has the label {label!r}, which looks like a probability. Give the true classes as the "
            "labels: in Python they come first, and the probabilities second."
        )
    if schema.is_positional and (schema.from_vector or schema.single_column is not None):
        return InputError(
            f"{place} has the label {label!r}, but with one column of probabilities the labels must be 0 and "
            "1. Pass classes= with the two labels, and put last the one whose probability the column holds."
        )
    if schema.is_positional:
        return InputError(
            f"{place} has the label {label!r}, but the columns are unnamed, so labels must run from 0 to "
            f"{len(schema.classes) - 1}. Pass classes= with the label of each column, in order."
        )
    return InputError(
        f"{place} has the label {label!r}, which is not one of the classes {list_names(schema.classes)}. "
        "Correct the label, or pass classes= with the label of each column, in order."
    )


def _can_only_be_positions(distinct: Sequence[Label], classes: Sequence[Label]) -> bool:
    if not all(isinstance(label, int) and 0 <= label < len(classes) for label in distinct):
        return False
    # Without a 0 the labels might count from 1.
    if 0 not in distinct or any(re.fullmatch(r"[-+\d.]+", str(name)) for name in classes):
        return False
    # With the columns "yes" and "no", a 1 or True more likely means yes than the second column.
    if len(classes) == 2 and _AFFIRMATIVE.fullmatch(str(classes[0])):
        return False
    # Names such as "p1", "p0" offer a second reading, unless their numbers follow the columns.
    numbers = [re.findall(r"\d+", str(name)) for name in classes]
    if not all(numbers):
        return True
    last = [int(found[-1]) for found in numbers]
    return last == sorted(last) or not set(distinct) <= set(last)


def read_design(
    labels: IntArray, vectors: Mapping[str, Data], prevalence: Prevalence | None, scores: Scores
) -> tuple[SamplingDesign, str | None]:
    """The design, and a caution if its counts may not be counts."""
    schema = scores.schema
    counts, weights, caution = vectors.get("freq_weights"), vectors.get("sampling_weights"), None
    if counts is not None and not are_whole(counts):
        weights = counts if weights is None else counts * weights
        counts = None
        caution = (
            "Some freq_weights are not whole numbers, so they cannot be counts, and are read as sampling "
            "weights. Pass them as sampling_weights= to say so."
        )
    elif counts is not None and weights is None and prevalence is None:
        caution = _resemblance_to_sampling_weights(counts, scores.values)
    shares = None if prevalence is None else read_prevalence(prevalence, schema)
    groups = group_codes(vectors["groups"]) if "groups" in vectors else None
    design = SamplingDesign(labels, counts, weights, shares, groups)
    check_strata(design, schema.classes, "The sample")
    if weights is not None:
        design = replace(design, class_factors=_class_factors(design, weights, scores.values))
    return design, caution


def read_prevalence(prevalence: Prevalence, schema: Schema) -> FloatArray:
    """Each class's share, in the order of the columns. One class may be left out, and has the rest."""
    if not isinstance(prevalence, Mapping | pd.Series):
        raise InputError(
            "prevalence must give each class its share of the population, such as "
            f"{{{schema.classes[-1]!r}: 0.02, ...}}, not {prevalence!r}."
        )
    shares = np.full(len(schema.classes), np.nan)
    for name, share in prevalence.items():
        check_fraction(f"The prevalence of {name!r}", share)
        shares[schema.position(name, "prevalence's key")] = share
    absent, total = np.flatnonzero(np.isnan(shares)), float(np.nansum(shares))
    if len(absent) > 1:
        names = list_names([schema.classes[j] for j in absent])
        raise InputError(f"prevalence has no share for the classes {names}. Give one for every class.")
    adds_up = total < 1 if len(absent) else abs(total - 1) <= 0.0101
    if not adds_up:
        raise InputError(
            f"The shares in prevalence add up to {total:g}. Give all classes shares that add up to 1."
        )
    shares[absent] = 1 - total
    return np.asarray(shares / shares.sum())


def check_strata(design: SamplingDesign, classes: Sequence[Label], place: str) -> None:
    if design.prevalence is not None and design.stratum_units.min() < 2:
        lonely = list_names([name for name, n in zip(classes, design.stratum_units, strict=True) if n < 2])
        raise InputError(
            f"{place} has fewer than two {'rows' if design.groups is None else 'groups'} of class {lonely}, "
            "which cannot stand for its prevalence. Add such rows."
        )


def _class_factors(design: SamplingDesign, weights: FloatArray, scores: FloatArray) -> FloatArray | None:
    """How much a case's class multiplies its weight, or None if there is no clear sign that it does.

    That says what an unseen case would weigh.
    """
    logs, counts, n_classes = np.log(weights / weights.max()), design.row_counts, scores.shape[1]
    sizes = sum_by(design.labels, counts, n_classes)
    effects = sum_by(design.labels, counts * logs, n_classes) / np.maximum(sizes, 1)
    if not np.allclose(effects[design.labels], logs, rtol=0, atol=1e-9):
        # An audit's weights follow the confidence, which follows the class, so hold the confidence fixed.
        confidence = scores.max(axis=1) - scores.mean(axis=1)
        effects, f_statistic = _two_way_anova(logs, design, n_classes, confidence)
        if f_statistic <= _CLEAR_F or np.ptp(effects) < _LEAST_EFFECT:
            return None
        if any(_follows(logs, score) for score in (confidence, *scores.T[:_MOST_SCORES])):
            return None
    effects = np.where(sizes > 0, effects, effects[sizes > 0].max())
    return np.asarray(np.exp(effects - effects.max())) if np.ptp(effects) > 1e-9 else None


def _follows(values: FloatArray, score: FloatArray) -> bool:
    """Whether they are a function of the score that turns at most twice, as a chance set by the risk is."""
    order = np.argsort(score)
    steps = np.abs(np.diff(values[order]))
    is_function = not steps[np.diff(score[order]) == 0].any()
    return bool(is_function and steps.sum() <= 3 * np.ptp(values))


def _two_way_anova(
    values: FloatArray, design: SamplingDesign, n_classes: int, confidence: FloatArray
) -> tuple[FloatArray, float]:
    """The classes' effects on ``values`` within bands of the confidence, and their F statistic."""
    counts, n_bands = design.row_counts, _CONFIDENCE_BANDS
    edges = np.quantile(confidence, np.arange(1, n_bands) / n_bands, weights=counts, method="inverted_cdf")
    band = np.searchsorted(edges, confidence)
    table = sum_by(design.labels * n_bands + band, counts, n_bands * n_classes).reshape(n_classes, n_bands)
    band_sizes = np.maximum(table.sum(axis=0), 1)
    within = values - (sum_by(band, counts * values, n_bands) / band_sizes)[band]
    totals = sum_by(design.labels, counts * within, n_classes)
    # The effects are known only up to a constant, which the ridge settles.
    gram = np.diag(table.sum(axis=1) + 1e-6) - (table / band_sizes) @ table.T
    effects = np.linalg.solve(gram, totals)
    explained = float(effects @ totals)
    residual = max(float(counts @ within**2) - explained, 1e-300)
    return effects, (explained / n_classes) / (residual / design.nobs)


def are_whole(counts: FloatArray) -> bool:
    return bool((counts == np.rint(counts)).all())


def _resemblance_to_sampling_weights(counts: FloatArray, scores: FloatArray) -> str | None:
    """True counts scatter, but a sampling fraction gives many rows one large value, far from the others."""
    values, rows = np.unique(counts, return_counts=True)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    suspect = (values >= 5) & (rows >= 10) & (gaps[:-1] > 1) & (gaps[1:] > 1)
    if len(values) == 1 or not suspect.any():
        return None
    place = int(np.flatnonzero(suspect)[-1])
    # Identical cases are common only where the scores are coarse.
    if len(np.unique(scores[counts == values[place], -1])) < min(rows[place] / 2, 20):
        return None
    return (
        f"{rows[place]:,} rows have freq_weights of exactly {values[place]:g}, as a sample of one case in "
        f"{values[place]:g} would. If they are not counts of identical cases, pass sampling_weights= "
        "instead, or intervals will be too narrow and certificates false."
    )
