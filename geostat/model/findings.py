"""What stops a fit, and what its user must be told."""

import numpy as np

from geostat._types import FloatArray, Label
from geostat.estimation.estimator import Estimate, Specification, check_dense_limit
from geostat.estimation.parameters import intercept_mask, split_parameters
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import CalibrationWarning, InputError, OverfitWarning, SeparationError
from geostat.inputs.columns import list_names
from geostat.inputs.zeros import true_zeros_caution
from geostat.model.source import Census, MemorySource, Source

# Estimating k parameters from n rows costs about k / 2n in log loss. Warn past this share of the loss.
_OVERFIT_SHARE = 0.1
# The Hessian of a diagonal map has 4 (c - 1)^2 entries.
_MAX_DIAGONAL_CLASSES = 1000


def check_fit_is_possible(source: Source, spec: Specification) -> None:
    census, c = source.census, len(source.schema.classes)
    if spec.structure == "full" or spec.min_eigenvalue is not None:
        check_dense_limit(c)
    if c > _MAX_DIAGONAL_CLASSES:
        raise InputError(
            f"fit() takes at most {_MAX_DIAGONAL_CLASSES:,} classes; there are {c:,}. Use fit_regularized(), "
            "or gs.calibrators.fit_temperature."
        )
    by_group = spec.cov_type in ("cluster", "jackknife") or (spec.cov_type is None and census.n_groups)
    if by_group and (census.n_groups or 0) < 2:
        raise InputError(
            f"A {spec.cov_type or 'cluster'} covariance needs groups= with at least two groups. "
            'To treat the rows as independent, pass cov_type="HC0", or "HC3", which leaves out each row.'
        )
    if spec.cov_type == "nonrobust" and census.effective_size is not None:
        raise InputError('cov_type="nonrobust" ignores how the rows were sampled. Leave it out.')
    absent = _absent_classes(source)
    if absent and spec.lambda2 == 0 and spec.structure != "temperature":
        raise SeparationError(
            f"No row has the label of class {list_names(absent)}, so no finite estimate of b exists. "
            "Add such rows, use a positive lambda2, or use fit_regularized()."
        )


def findings_of_fit(source: Source, uncertainty: Uncertainty) -> list[CalibrationWarning]:
    messages, fit = about_classes(source), uncertainty.fit
    if fit.is_collinear:
        messages.append(
            "A is not identified: the log-ratios are constant or collinear. The penalty picks one of many "
            "equally good maps, and the intervals rest on it."
        )
    if fit.is_separated:
        messages.append(
            "The rows show separation: some labels are predicted perfectly, so without a penalty no finite "
            "estimate exists. The estimates and intervals rest on the penalty; do not rely on their coverage."
        )
    if _reverses_scores(fit):
        messages.append(REVERSAL)
    if fit.bound_is_active:
        messages.append(
            "The eigenvalue bound is active, so the estimate is not asymptotically normal, and no Wald "
            "intervals or tests are given."
        )
    if isinstance(source, MemorySource) and source.census.n_floored:
        messages += filter(
            None, [true_zeros_caution(source.sample, source.transform, fit.sums.loss / source.nobs)]
        )
    messages += _about_groups(source.census, uncertainty)
    findings = [CalibrationWarning(message) for message in messages]
    if is_overfitted(fit):
        grouping = f" in {source.census.n_groups:,} groups" if uncertainty.n_groups else ""
        findings.append(
            OverfitWarning(
                f"The map is likely to overfit: {fit.free.count} free parameters rest on "
                f"{source.profile.nobs:,.0f} rows{grouping}, and it may do worse on new rows than no "
                "calibration. Use fit_regularized()."
            )
        )
    return findings


REVERSAL = (
    "The map reverses the scores: A has a negative eigenvalue, so the scores run against the labels. "
    "Check that the columns are matched to the right classes."
)


def about_classes(source: Source) -> list[str]:
    absent = _absent_classes(source)
    if not absent:
        return []
    return [
        f"No row has the label of class {list_names(absent)}. What the map does to an absent class rests "
        "on the penalty or the structure, not on observed cases."
    ]


def is_overfitted(fit: Estimate) -> bool:
    # Takeuchi's term shrinks to nothing as rows become separated, just when overfitting is worst.
    return max(fit.optimism, fit.effective_parameters) / 2 > _OVERFIT_SHARE * fit.sums.loss


def _absent_classes(source: Source) -> list[Label]:
    totals = source.profile.class_totals
    return [name for name, total in zip(source.ordered_classes, totals, strict=True) if total == 0]


def _about_groups(census: Census, uncertainty: Uncertainty) -> list[str]:
    if census.n_groups is not None and uncertainty.n_groups is None:
        return [
            f'cov_type="{uncertainty.cov_type}" treats the rows of a group as independent, so intervals may '
            'be too narrow. Leave it out, or use cov_type="cluster".'
        ]
    if not uncertainty.has_few_groups:
        return []
    unequal = census.kish_effective_size < 0.9 * (census.n_groups or 0)
    worth = f" (so unequal that they count as {census.kish_effective_size:.0f})" if unequal else ""
    remedy = (
        "Intervals use the jackknife, but with so few clusters they may cover a few points less than stated."
        if uncertainty.cov_type == "jackknife"
        else 'With so few the sandwich is too optimistic. With rows in memory, use cov_type="jackknife".'
    )
    return [f"There are only {census.n_groups} groups{worth}. {remedy}"]


def _reverses_scores(fit: Estimate) -> bool:
    """Whether A reverses on average, or along a direction by more than three standard errors.

    A's eigenvalues do not depend on the reference class, though those of its symmetric part do.
    """
    matrix = split_parameters(fit.in_full(fit.theta))[0]
    if np.trace(matrix) < 0 or fit.profile.is_diagonal:
        return bool(np.trace(matrix) < 0)
    values, vectors = np.linalg.eig(matrix)
    lowest = int(np.argmin(values.real))
    if values[lowest].real >= 0:
        return False
    slope: FloatArray = np.zeros(fit.theta.size)
    slope[~intercept_mask(len(matrix) + 1)] = np.outer(
        np.linalg.pinv(vectors)[lowest], vectors[:, lowest]
    ).real.ravel()
    variance = max(slope @ fit.sandwich @ slope, slope @ fit.bread @ slope)
    return bool(values[lowest].real < -3 * np.sqrt(variance))
