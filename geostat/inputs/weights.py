"""From counts, sampling weights, class shares and groups to a sampling design."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, IntArray, Label, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema, list_names
from geostat.inputs.options import check_fraction
from geostat.inputs.scores import Scores


def read_design(
    labels: IntArray, vectors: Mapping[str, Data], prevalence: Prevalence | None, scores: Scores
) -> tuple[SamplingDesign, str | None]:
    """The design, and a caution if its counts may not be counts."""
    schema = scores.schema
    counts, weights, caution = vectors.get("freq_weights"), vectors.get("sampling_weights"), None
    if counts is not None and not are_whole(counts):
        counts, weights = None, counts if weights is None else counts * weights
        caution = (
            "Some freq_weights are not whole numbers, so they cannot be counts, and are read as sampling "
            "weights. Pass them as sampling_weights= to say so."
        )
    elif counts is not None and weights is None and prevalence is None:
        caution = _resemblance_to_sampling_weights(counts, scores.values)
    shares = None if prevalence is None else read_prevalence(prevalence, schema)
    groups = pd.factorize(vectors["groups"])[0] if "groups" in vectors else None
    design = SamplingDesign(labels, counts, weights, shares, groups)
    check_strata(design, schema.classes, "There is no row")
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
    if total >= 1 if len(absent) else abs(total - 1) > 0.0101:
        raise InputError(
            f"The shares in prevalence add up to {total:g}. Give all classes shares that add up to 1."
        )
    shares[absent] = 1 - total
    return np.asarray(shares / shares.sum())


def check_strata(design: SamplingDesign, classes: Sequence[Label], place: str) -> None:
    if (
        design.prevalence is not None
        and not (seen := np.bincount(design.labels, minlength=len(classes))).all()
    ):
        absent = list_names([name for name, n in zip(classes, seen, strict=True) if not n])
        raise InputError(f"{place} of class {absent}, so nothing stands for its prevalence. Add such rows.")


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
