"""The ways to fit a map to a source's rows. None of them imports statsmodels."""

from dataclasses import replace
from typing import get_args

import numpy as np
from scipy import special
from scipy.linalg import null_space

from geostat._process_state import blas_threads
from geostat._types import Fit, Label
from geostat.estimation.estimator import (
    BY_GROUP,
    MAX_DENSE_CLASSES,
    Specification,
    check_dense_limit,
    estimate,
)
from geostat.estimation.parameters import free_directions
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import InputError, SeparationError
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_choice
from geostat.inputs.sample import Sample
from geostat.model.fitted import FittedMap
from geostat.model.hypotheses import WaldTest, is_thin, joint_test
from geostat.model.penalized import PenalizedFit
from geostat.model.regularized import fit_regularized
from geostat.model.source import MemorySource, Source
from geostat.model.terms import layout_of

_LAMBDA = 0.01
# The Hessian of a diagonal map has 4 (c - 1)^2 entries.
_MAX_DIAGONAL_CLASSES = 1000
_MOST_CENSORED_CELLS = 100_000_000
_UPDATES = ("identity", "intercept", "scalar", "full")


def fit_map(
    sample: Sample,
    fit: str,
    scale: str,
    floor: float | None,
    cov_type: str | None = None,
    reference: Label | None = None,
    *,
    interactions: bool = False,
    progress: bool = True,
) -> FittedMap:
    """The model's fit to rows that are already checked. ``results_of`` gives it statsmodels' interface."""
    check_choice("fit", fit, get_args(Fit))
    if fit in ("regularized", "update") and cov_type is not None:
        raise InputError(f"The {fit} fit takes no choice of covariance. Leave cov_type= out.")
    if fit in ("regularized", "update") and interactions:
        raise InputError(f"The {fit} fit chooses its own slopes. Leave interactions= out.")
    source = MemorySource(sample, scale, floor, reference)
    if fit == "update":
        return fit_update(source, 0.05)
    if fit == "regularized":
        return fit_regularized(source, progress=progress)
    spec = Specification(_LAMBDA, _LAMBDA, structure=fit, cov_type=cov_type, interactions=interactions)
    return fit_penalized(source, spec)


def fit_penalized(source: Source, spec: Specification) -> PenalizedFit:
    terms = source.terms
    if terms is None:
        if spec.interactions:
            raise InputError("interactions=True gives each covariate a slope. Pass covariates= to the model.")
        return PenalizedFit(source, _estimate(source, spec))
    layout = layout_of(len(source.schema.classes), terms, spec.interactions)
    _check_takes_covariates(spec)
    terms.check_size(layout.size)
    terms.check_each_varies(source.schema.classes)
    if spec.lambda2 == 0 and (absences := terms.absences(source.schema.classes)):
        raise SeparationError(
            f"Some levels lack a class, so no finite estimate exists: {', '.join(absences[:5])}. Merge "
            "those levels with others, or use fit_regularized()."
        )
    overall, rows = _estimate(source, spec), source.rows_for(layout, terms)
    if overall.n_groups is not None and isinstance(source, MemorySource):
        overall = replace(overall, level_groups=terms.least_groups(source.sample))
    with blas_threads(layout.n_classes):
        profile = rows.profile()
        terms.check_not_collinear(profile)
        fit = estimate(rows, profile, spec, overall.n_groups)
    information = terms.least_information(layout, np.asarray(fit.sums.hessian))
    uncertainty = replace(overall, rows=rows, fit=fit, level_information=information)
    return PenalizedFit(source, uncertainty, overall=overall.fit)


def fit_update(source: Source, alpha: float) -> PenalizedFit:
    """The simplest structure that the widest one does not beat, by the closed test of Vergouwe et al. (2017).

    Each is tested only if all simpler ones were rejected, so the chance of updating too much is at most
    alpha.
    """
    if source.terms is not None:
        raise InputError(
            "The closed test of an update takes no covariates. Use fit() and its test_covariates(), or "
            "fit_regularized()."
        )
    c, n_groups = len(source.schema.classes), source.size.n_groups
    can_test_full = 2 < c <= MAX_DENSE_CLASSES and (n_groups or np.inf) > c * (c - 1)
    *simpler, widest = _UPDATES if can_test_full else _UPDATES[:-1]
    wide, tests = _estimate(source, Specification(_LAMBDA, _LAMBDA, structure=widest)), {}
    for structure in simpler:
        narrow = _estimate(source, Specification(_LAMBDA, _LAMBDA, structure=structure))
        tests[structure] = _test_update(source, narrow, wide)
        if tests[structure].pvalue > alpha:
            return PenalizedFit(source, narrow, tests)
    return PenalizedFit(source, wide, tests)


def _estimate(source: Source, spec: Specification) -> Uncertainty:
    n_groups = source.size.n_groups if spec.cov_type in (None, *BY_GROUP) else None
    with blas_threads(len(source.schema.classes)):
        _check_fit_is_possible(source, spec)
        fitted = estimate(source.rows, source.profile, spec, n_groups)
    return Uncertainty(source.rows, fitted, spec, n_groups, source.size.kish_effective_size)


def _check_fit_is_possible(source: Source, spec: Specification) -> None:
    size, c = source.size, len(source.schema.classes)
    if spec.structure == "full" or spec.min_eigenvalue is not None:
        check_dense_limit(c)
    if c > _MAX_DIAGONAL_CLASSES:
        raise InputError(
            f"fit() takes at most {_MAX_DIAGONAL_CLASSES:,} classes; there are {c:,}. Use fit_regularized(), "
            "or gs.calibrators.fit_temperature."
        )
    by_group = spec.cov_type in BY_GROUP or (spec.cov_type is None and size.n_groups)
    if by_group and (size.n_groups or 0) < 2:
        raise InputError(
            f"A {spec.cov_type or 'cluster'} covariance needs groups= with at least two groups. "
            'To treat the rows as independent, pass cov_type="HC0", or "HC3", which leaves out each row.'
        )
    if spec.cov_type == "nonrobust" and size.is_weighted:
        raise InputError('cov_type="nonrobust" ignores how the rows were sampled or censored. Leave it out.')
    if size.n_censored and size.n_rows * _n_parameters(source, spec) > _MOST_CENSORED_CELLS:
        raise InputError(
            f"With censoring, fit() keeps a number for each row and parameter, and takes at most "
            f"{_MOST_CENSORED_CELLS:,}. Pass a random sample of the rows, or use fit_regularized()."
        )
    absent = source.absent_classes
    if absent and spec.lambda2 == 0 and spec.structure != "temperature":
        raise SeparationError(
            f"No row has the label of class {list_names(absent)}, so no finite estimate of b exists. "
            "Add such rows, use a positive lambda2, or use fit_regularized()."
        )


def _n_parameters(source: Source, spec: Specification) -> int:
    if source.terms is None:
        return source.profile.layout.size
    return layout_of(len(source.schema.classes), source.terms, spec.interactions).size


def _check_takes_covariates(spec: Specification) -> None:
    if spec.structure == "temperature":
        raise InputError(
            'A temperature has no intercept for covariates to move. Use structure="scalar", which adds one.'
        )
    if spec.interactions and (spec.structure == "intercept" or spec.fix_trace):
        raise InputError("interactions=True lets the slopes vary, which this structure or fix_trace forbids.")
    if spec.min_eigenvalue is not None and spec.interactions:
        raise InputError("min_eigenvalue bounds one A, but with interactions=True each case has its own.")


def _test_update(source: Source, narrow: Uncertainty, wide: Uncertainty) -> WaldTest:
    """The likelihood ratio; but the fit's own joint test where rows are weighted, grouped or thin."""
    layout, free = wide.fit.layout, wide.fit.free
    inner = free_directions(layout, narrow.spec.structure, False).basis
    assert inner is not None
    within = inner if free.basis is None else np.linalg.lstsq(free.basis, inner)[0]
    contrasts = null_space(within.T).T if inner.size else np.eye(free.count)
    if source.size.n_groups is not None or source.size.is_weighted:
        return joint_test(wide, source.size, contrasts)
    deviance, df = max(2 * (narrow.fit.sums.loss - wide.fit.sums.loss), 0.0), len(contrasts)
    ratio = WaldTest(deviance, float(special.chdtrc(df, deviance)), df, None, "likelihood ratio")
    if layout.n_classes == 2 or not is_thin(wide) or wide.fit.is_collinear:
        return ratio
    # With many parameters for the rows, the likelihood ratio rejects too often.
    plain = replace(wide, spec=replace(wide.spec, cov_type="nonrobust"))
    return max(ratio, joint_test(plain, source.size, contrasts), key=lambda test: test.pvalue)
