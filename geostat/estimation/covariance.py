"""The sandwich covariance of a penalised, linearly constrained estimate."""

from dataclasses import replace

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.newton import Factor
from geostat.estimation.parameters import FreeDirections
from geostat.estimation.rows import MemoryRows, Need, Rows, Sums


def bread(hessian: FloatArray, penalty: FloatArray, free: FreeDirections) -> FloatArray:
    """``Z (Z'(H + P)Z)^-1 Z'``, with P the Hessian of the ``penalty``."""
    return free.expand(Factor(free.restrict(hessian + penalty)).inverse())


def meat(
    rows: Rows, theta: FloatArray, sums: Sums, nobs: float, n_groups: int | None, n_free: int
) -> FloatArray:
    """The variance of the summed scores, about their mean, which under a penalty is not zero."""
    if isinstance(rows, MemoryRows) and rows.design is not None and rows.design.is_weighted:
        return _design_meat(rows, theta, n_groups)
    if n_groups is None:
        assert sums.score_products is not None
        return sums.score_products - np.outer(sums.gradient, sums.gradient) / nobs
    # statsmodels' correction.
    correction = n_groups / (n_groups - 1) * (nobs - 1) / max(nobs - n_free, 1)
    return correction * rows.cluster_products(theta, sums.gradient / nobs)


def _design_meat(rows: MemoryRows, theta: FloatArray, n_groups: int | None) -> FloatArray:
    """Binder's (1983) linearisation, with the corrections of R's survey package."""
    design = rows.design
    assert design is not None
    means = mean_scores(rows, theta)
    if n_groups is not None:
        return n_groups / (n_groups - 1) * rows.cluster_products(theta, means)
    if design.censoring is not None:
        errors = rows.case_errors(rows.scores(theta, slice(None)) - means[:, None])
        errors *= np.sqrt(design.row_counts * design.bessel_correction)
        return errors @ errors.T
    weights = design.case_weights * np.sqrt(design.row_counts * design.bessel_correction)
    singles = replace(rows, weights=weights, design=replace(design, groups=np.arange(len(weights))))
    return singles.cluster_products(theta, means)


def mean_scores(rows: MemoryRows, theta: FloatArray) -> FloatArray:
    """The mean score, or a column for each class if the classes are strata."""
    design = rows.design
    assert design is not None
    if design.prevalence is None:
        return rows.sums(theta, Need.GRADIENT).gradient / design.nobs
    strata = (rows.take(design.labels == k) for k in range(len(design.prevalence)))
    return np.column_stack(
        [part.sums(theta, Need.GRADIENT).gradient / part.profile().nobs for part in strata]
    )


def expected_meat(rows: MemoryRows, theta: FloatArray) -> FloatArray:
    """The variance of the weighted scores if labels were drawn from the map, with their classes' weights.

    Censoring only adds to that, by an amount that the map does not determine, and is left out.
    """
    assert rows.design is not None
    design = rows.design.at_entry
    if design.class_weights is None:
        return np.asarray(
            replace(rows, weights=design.weights * design.case_weights).sums(theta, Need.HESSIAN).hessian
        )
    factors, total = design.class_weights[design.labels], np.zeros((theta.size, theta.size))
    for k, chance in enumerate(rows.fitted(theta, slice(None))[1]):
        own = rows.labels == k
        factor = np.average(factors[own], weights=design.weights[own]) if own.any() else factors.max()
        expected, as_k = design.weights * chance, replace(rows, labels=np.full(len(own), k))
        squared = expected * design.case_weights / factors * factor
        sums = replace(as_k, weights=squared).sums(theta, Need.SCORE_PRODUCTS)
        total += np.asarray(sums.score_products)
        if design.prevalence is not None:
            total -= np.outer(sums.gradient, sums.gradient) / max(squared.sum(), 1e-300)
    return total


def sandwich(outer: FloatArray, inner: FloatArray) -> FloatArray:
    covariance = outer @ inner @ outer
    covariance = (covariance + covariance.T) / 2
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
    return covariance


def whitener(covariance: FloatArray) -> FloatArray:
    """W with ``W covariance W' = I``, and a row for each direction that varies."""
    scale = 1 / np.sqrt(np.maximum(covariance.diagonal(), 1e-200))
    values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
    varies = values > 1e-12 * max(values.max(), 1.0)
    return np.asarray((vectors[:, varies] / np.sqrt(values[varies])).T * scale)


def at_least(model: FloatArray, covariance: FloatArray) -> FloatArray:
    """Raise each generalised design effect, an eigenvalue of ``model^-1 covariance``, to at least 1.

    A sample that lacks the rare, unlikely labels shows less variance than the map itself implies.
    """
    whitening = whitener(model)
    effects, directions = np.linalg.eigh(whitening @ covariance @ whitening.T)
    shortfall = model @ whitening.T @ directions * np.sqrt(np.maximum(1 - effects, 0.0))
    return np.asarray(covariance + shortfall @ shortfall.T)
