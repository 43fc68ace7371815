"""From counts, sampling weights, class shares and groups to a sampling design."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, IntArray, Label, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign, sum_by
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
    if total >= 1 if len(absent) else abs(total - 1) > 0.0101:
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

    That says what an unseen case would weigh. An audit's weights follow the confidence, which follows the
    class, so the log weights are regressed on the class and on twentieths of the confidence together.
    """
    logs, counts, c = np.log(weights / weights.max()), design.row_counts, scores.shape[1]
    sizes = sum_by(design.labels, counts, c)
    effects = sum_by(design.labels, counts * logs, c) / np.maximum(sizes, 1)
    if not np.allclose(effects[design.labels], logs, rtol=0, atol=1e-9):
        confidence = scores.max(axis=1) - scores.mean(axis=1)
        edges = np.quantile(confidence, np.arange(1, 20) / 20, weights=counts, method="inverted_cdf")
        band = np.searchsorted(edges, confidence)
        table = sum_by(design.labels * 20 + band, counts, 20 * c).reshape(c, 20)
        per_band = 1 / np.maximum(table.sum(axis=0), 1)
        within = logs - (sum_by(band, counts * logs, 20) * per_band)[band]
        totals = sum_by(design.labels, counts * within, c)
        effects = np.linalg.solve(np.diag(sizes + 1e-6) - (table * per_band) @ table.T, totals)
        # An F statistic of 10 or more, for a tenth or more of the weight.
        is_clear = effects @ totals * (design.nobs + 10 * c) > 10 * c * (counts @ within**2)
        if not is_clear or np.ptp(effects) < 0.1:
            return None
    effects = np.where(sizes > 0, effects, effects[sizes > 0].max())
    return np.asarray(np.exp(effects - effects.max())) if np.ptp(effects) > 1e-9 else None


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
