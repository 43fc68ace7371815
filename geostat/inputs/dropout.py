"""Whether censoring depends on the risk or on a covariate, which its weights then fail to allow for."""

import numpy as np
import pandas as pd

from geostat._types import FloatArray
from geostat.inference.design import SamplingDesign, crossed, sum_by
from geostat.inputs.covariates import Covariates, as_bands
from geostat.inputs.scores import Scores
from geostat.tables import percent

_BANDS = 4
_BEYOND_CHANCE = 4.4  # A z that has a chance of 1 in 100,000.
# A level's weights are off by about the share of its cases that were censored beyond expectation.
_LEAST_EXCESS = 0.03


def covariate_cautions(design: SamplingDesign, covariates: Covariates) -> list[str]:
    """The first column that censoring depends on. That cannot be the one it is estimated within."""
    if design.follow_up is None:
        return []
    for name, column in covariates.items():
        factor = column if isinstance(column, pd.Categorical) else as_bands(column, design.row_counts, _BANDS)
        if found := _uneven_level(design, factor):
            level, shares = found
            return [
                f"Censoring depends on {name!r}: where it is {level}, {shares}. A fit or an audit that reads "
                "that column is then biased, and other figures may be. Estimate censoring within its "
                "levels, or bands of it, as the levels of by=."
            ]
    return []


def dropout_cautions(design: SamplingDesign, scores: Scores, no_event: int) -> list[str]:
    """A covariate that censoring depends on, or else the risk."""
    if design.follow_up is None:
        return []
    if cautions := covariate_cautions(design, scores.covariates):
        return cautions
    # With logits too, a column less the mean of its row rises with its probability.
    risk = scores.values.mean(axis=1) - scores.values[:, no_event]
    if found := _uneven_level(design, as_bands(risk, design.row_counts, _BANDS)):
        return [
            f"Censoring depends on the risk: in one band of it, {found[1]}. The results are then biased, and "
            "a guarantee may not hold. Estimate censoring within bands of the risk, or of a column that "
            "explains this, as the levels of by=."
        ]
    return []


def _uneven_level(design: SamplingDesign, factor: pd.Categorical) -> tuple[str, str] | None:
    """The level that a log-rank test of censoring most clearly sets apart, with its shares in words."""
    assert design.follow_up is not None
    entry, codes = design.at_entry, factor.codes.astype(np.intp)
    is_lost, expected = design.follow_up.is_lost, design.follow_up.expected_losses
    sizes, lost, due = (sum_by(codes, entry.weights * values) for values in (1.0, is_lost, expected))
    z = np.abs(lost - due) / np.sqrt(_variances(design, factor) + 1e-300)
    z[np.abs(lost - due) <= _LEAST_EXCESS * sizes] = 0.0
    worst = int(z.argmax())
    if z[worst] < _BEYOND_CHANCE:
        return None
    shares = (
        f"{percent(lost[worst] / sizes[worst])} of the cases were censored, which is "
        f"{lost[worst] / due[worst]:.2g} times what an even rate would give"
    )
    return str(factor.categories[worst]), shares


def _variances(design: SamplingDesign, factor: pd.Categorical) -> FloatArray:
    """Of each level's censored cases less the expected: the Poisson one, or if more, that seen over units."""
    assert design.follow_up is not None
    entry, codes = design.at_entry, factor.codes.astype(np.intp)
    expected = design.follow_up.expected_losses
    residuals, squares = design.follow_up.is_lost - expected, entry.weights * entry.case_weights
    if entry.groups is None:
        seen = sum_by(codes, squares * residuals**2)
    else:
        cell, _, level = crossed(entry.groups, codes)
        seen = sum_by(level, sum_by(cell, entry.weights * residuals) ** 2)
    return np.asarray(np.maximum(seen, sum_by(codes, squares * expected)))
