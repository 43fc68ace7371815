"""The covariance that a fit reports, and each coefficient's limits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from geostat._process_state import blas_threads
from geostat._types import FloatArray
from geostat.estimation.covariance import at_least, expected_meat, sandwich
from geostat.estimation.estimator import Estimate, Specification, penalised_loss
from geostat.estimation.jackknife import bias_reduced, group_deviations, has_leverage_above, row_moments
from geostat.estimation.newton import minimize
from geostat.estimation.parameters import FreeDirections
from geostat.estimation.rows import MemoryRows, Need, Rows
from geostat.exceptions import InputError
from geostat.inference.design import (
    FEW_UNITS,
    SamplingDesign,
    design_effect,
    error_correlation,
    korn_graubard_factor,
    satterthwaite_df,
)

# Groups times rows times squared parameters. At the first, the refits take some seconds.
_DEFAULT_WORK, _MOST_WORK = 1e10, 1e12
_MOST_GROUPS_BY_DEFAULT = 1000
_FEW_GROUPS_IN_A_LEVEL = 30
# Above it, one case holds more than a twentieth of what is known about some coefficient.
_MOST_LEVERAGE = 0.05
# Rows times squared parameters, which take about a second.
_HC3_WORK = 3e8
# Satterthwaite's degrees of freedom take memory in the cube of the number of parameters.
_MOST_CR2_PARAMETERS = 250
# The covariances that allow for leverage.
SMALL_SAMPLE = ("HC3", "jackknife", "CR2")
# A 95% interval still covers 93% if the true variance is this many times the one that it assumes.
_TOLERATED_EXCESS = 1.15


@dataclass(frozen=True)
class Uncertainty:
    """``n_groups`` is None if the rows count as independent. What is costly waits until it is needed."""

    rows: Rows
    fit: Estimate
    spec: Specification
    n_groups: int | None
    kish_effective_size: float
    level_information: float = np.inf  # ``events_per_parameter``, in the worst-informed level of a factor.
    level_groups: float = np.inf  # The effective number of groups, in the level that has fewest.

    def __post_init__(self) -> None:
        if self.spec.cov_type in SMALL_SAMPLE and self._design is None:
            raise InputError(
                f'cov_type="{self.spec.cov_type}" needs the rows in memory, and at most 50 classes. Leave it '
                "out."
            )
        if self.spec.cov_type == "jackknife" and self._work > _MOST_WORK:
            raise InputError(
                f"Refitting without each of {self.n_groups:,} groups would take too long, and with so much "
                'data changes little. Use cov_type="cluster".'
            )
        if self.spec.cov_type == "CR2" and self.fit.layout.size > _MOST_CR2_PARAMETERS:
            raise InputError(
                f'cov_type="CR2" takes maps of at most {_MOST_CR2_PARAMETERS} entries; this has '
                f'{self.fit.layout.size:,}. Use cov_type="jackknife" or "cluster".'
            )

    @property
    def informative_rows(self) -> float:
        """For each parameter of the worst-informed class. A row with a probability of 1/2 counts as one."""
        rows = 4 * min(self.fit.events_per_parameter, self.level_information)
        if isinstance(self.rows, MemoryRows) and self.rows.design is not None:
            rows *= self.rows.design.effective_size / self.rows.design.nobs
        return rows

    @property
    def has_few_groups(self) -> bool:
        return self.n_groups is not None and self.kish_effective_size < FEW_UNITS

    @property
    def has_small_level(self) -> bool:
        """Whether some level's offset rests on few groups, however many there are in all."""
        return self.level_groups < _FEW_GROUPS_IN_A_LEVEL

    @cached_property
    def cov_type(self) -> str:
        if self.spec.cov_type is not None:
            return self.spec.cov_type
        if self.n_groups is None:
            return "HC3" if self._is_hc3_quick and self._rests_on_few_rows else "HC0"
        if self._design is None or self._work > _DEFAULT_WORK:
            return "cluster"
        if self.has_few_groups:
            return "jackknife"
        is_quick = self.n_groups <= _MOST_GROUPS_BY_DEFAULT
        return "jackknife" if is_quick and (self.has_small_level or self._rests_on_few_rows) else "cluster"

    @property
    def covariance(self) -> FloatArray:
        return self._covariance_and_df[0]

    @cached_property
    def model_covariance(self) -> FloatArray:
        """The covariance under the weights, if the map is true and the cases are independent."""
        if (
            isinstance(self.rows, MemoryRows)
            and self.rows.design is not None
            and self.rows.design.is_weighted
        ):
            return sandwich(self.fit.bread, expected_meat(self.rows, self.fit.theta))
        return self.fit.model_covariance

    @property
    def wald_df(self) -> FloatArray:
        """Those of the covariance, which differ from ``df`` where limits are by profile likelihood."""
        return self._covariance_and_df[1]

    @property
    def df(self) -> FloatArray:
        """Each parameter's degrees of freedom. Infinite ones stand for the normal law."""
        return (self._profile_scales if self.uses_profile else self._covariance_and_df)[1]

    @property
    def uses_profile(self) -> bool:
        """Whether limits follow the likelihood, whose shape Wald's miss when two classes are well apart."""
        is_default = self.spec.cov_type is None and self.spec.penalty_scale == "sum"
        is_small = self.cov_type in ("HC3", "jackknife")
        return (
            is_default
            and is_small
            and self.fit.theta.size == 2
            and self.fit.free.count > 0
            and not self.fit.is_collinear
        )

    def limits_of(self, place: int, alpha: float) -> tuple[float, float]:
        quantile, value = float(special.stdtrit(self.df[place], 1 - alpha / 2)), float(self.fit.theta[place])
        if self.uses_profile and self.covariance[place, place] > 0:
            critical = quantile**2 * self._profile_scales[0][place]
            return self._profile_limit(place, critical, -1), self._profile_limit(place, critical, 1)
        margin = quantile * float(self.covariance[place, place]) ** 0.5
        return value - margin, value + margin

    def statistic_of(self, place: int) -> float:
        """Against the identity map, as the limits are: Wald's, or the signed root of the deviance."""
        null, variance = self.fit.layout.null[place], self.covariance[place, place]
        if not variance > 0:
            return np.nan
        if not self.uses_profile:
            return float((self.fit.theta[place] - null) / variance**0.5)
        deviance = max(self._deviance(place, null, self.fit.theta)[0], 0.0)
        return float(
            np.sign(self.fit.theta[place] - null) * np.sqrt(deviance / self._profile_scales[0][place])
        )

    def variance_of(self, place: int) -> float:
        """The variance that the limits rest on."""
        if self.uses_profile:
            return float(self._profile_scales[0][place] * self.fit.bread[place, place])
        return float(self.covariance[place, place])

    def method_of(self, place: int) -> str:
        if not self.uses_profile:
            return f"Wald, {self.cov_type}"
        is_plain = self._profile_scales[0][place] == 1 and np.isinf(self.df[place])
        return "profile likelihood" if is_plain else f"profile likelihood, scaled by {self.cov_type}"

    @property
    def _design(self) -> SamplingDesign | None:
        """None where there is no jackknife."""
        if isinstance(self.rows, MemoryRows) and not self.fit.layout.is_diagonal:
            return self.rows.design
        return None

    @property
    def _rests_on_few_rows(self) -> bool:
        """It can do so among many, if a few lie far out, as probabilities that were clipped near 0 do."""
        if self._design is None:
            return False
        assert isinstance(self.rows, MemoryRows)
        return self.informative_rows < FEW_UNITS or has_leverage_above(_MOST_LEVERAGE, self.rows, self.fit)

    @property
    def _is_hc3_quick(self) -> bool:
        """It always is, unless a small level calls for it among very many rows."""
        if 4 * self.fit.events_per_parameter < FEW_UNITS or not self.fit.layout.terms:
            return True
        return self._design is not None and len(self._design.labels) * self.fit.theta.size**2 <= _HC3_WORK

    @property
    def _work(self) -> float:
        if self.n_groups is None or self._design is None:
            return 0.0
        return self.n_groups * len(self._design.labels) * max(self.fit.theta.size**2, 100.0)

    @cached_property
    def _covariance_and_df(self) -> tuple[FloatArray, FloatArray]:
        fit = self.fit
        if self.cov_type in SMALL_SAMPLE and fit.free.count:
            with blas_threads(fit.layout.n_classes):
                return {"HC3": self._hc3, "jackknife": self._jackknife, "CR2": self._cr2}[self.cov_type]()
        df = np.full(fit.theta.size, np.inf if self.n_groups is None else self.n_groups - 1.0)
        return fit.model_covariance if self.cov_type == "nonrobust" else fit.sandwich, df

    def _jackknife(self) -> tuple[FloatArray, FloatArray]:
        assert isinstance(self.rows, MemoryRows)
        deviations, variances = group_deviations(self.rows, self.fit, self.spec)
        units = variances.sum(axis=0) ** 2 / np.maximum(np.square(variances).sum(axis=0), 1e-300)
        covariance = (1 - 1 / len(deviations)) * deviations.T @ deviations
        return covariance, np.clip(units, 1.0, max(self.kish_effective_size - 1, 1.0))

    def _cr2(self) -> tuple[FloatArray, FloatArray]:
        assert isinstance(self.rows, MemoryRows)
        covariance, df = bias_reduced(self.rows, self.fit)
        if self._design is not None and self._design.is_weighted:
            # The formula takes a weight for a precision, where a sampling weight adds variance.
            df = np.minimum(df, max(self.kish_effective_size - 1, 1.0))
        return covariance, df

    def _hc3(self) -> tuple[FloatArray, FloatArray]:
        design, (covariance, fourth) = self._design, self._leave_one_out
        assert design is not None
        df = satterthwaite_df(covariance.diagonal(), fourth, replace(design, groups=None))
        covariance = at_least(self.model_covariance, covariance)
        return covariance, df if design.is_weighted else np.full(len(df), np.inf)

    @cached_property
    def _leave_one_out(self) -> tuple[FloatArray, FloatArray]:
        assert isinstance(self.rows, MemoryRows)
        return row_moments(self.rows, self.fit, is_centred=self.spec.penalty_scale == "mean")

    @cached_property
    def _profile_scales(self) -> tuple[FloatArray, FloatArray]:
        """Rao and Scott's scale of each deviance, the design's variance over the likelihood's, and its df."""
        design, (covariance, fourth) = self._design, self._leave_one_out
        assert design is not None
        seen, model = covariance.diagonal(), np.maximum(self.fit.bread.diagonal(), 1e-300)
        # Without weights, the least variance is the likelihood's own.
        least = self.model_covariance.diagonal() if design.is_weighted else model
        is_scaled = seen > least * (1.0 if design.is_weighted or self.n_groups else _TOLERATED_EXCESS)
        variance = np.where(is_scaled, seen, least)
        if self.n_groups is None:
            return variance / model, np.where(is_scaled, satterthwaite_df(seen, fourth, design), np.inf)
        assert isinstance(self.rows, MemoryRows)
        margins = self.rows.x[0] * (1 - 2 * self.rows.labels)
        correlation = error_correlation(margins, self.rows.labels, design)
        size = design.effective_size / design.kish_effective_size
        step = np.sqrt(fourth / np.maximum(seen, 1e-300))
        jackknife, df = self._covariance_and_df
        effect = design_effect(jackknife.diagonal(), variance, size, step, correlation)
        # Groups are never worth less than one row each, however wild a refit without one of them is.
        is_capped = effect * korn_graubard_factor(df + 1, 0.05) > size
        rows_df = satterthwaite_df(variance, fourth, replace(design, groups=None))
        return np.where(is_capped, size, effect) * variance / model, np.where(is_capped, rows_df, df)

    def _deviance(self, place: int, value: float, start: FloatArray) -> tuple[float, float, FloatArray]:
        """Twice the rise of the least loss when one of the two parameters is held, its slope, and the map."""
        fit, theta = self.fit, start.copy()
        penalty = self.spec.penalty(fit.profile)
        objective = penalised_loss(self.rows, penalty, fit.profile)
        theta[place] = value
        if fit.free.count == 1:
            sums = objective(theta, Need.GRADIENT)
        else:
            theta[1 - place] += (value - start[place]) * fit.bread[0, 1] / fit.bread[place, place]
            solution = minimize(objective, theta, FreeDirections(2, np.eye(2)[:, [1 - place]]), fit.profile)
            theta, sums = solution.theta, solution.sums
        departure = fit.theta - fit.layout.null
        least = fit.sums.loss + departure @ penalty @ departure / 2
        return 2 * float(sums.loss - least), 2 * float(sums.gradient[place]), theta

    def _profile_limit(self, place: int, critical: float, side: int) -> float:
        """Where the deviance is ``critical``. It is convex, so Newton's method cannot fail."""
        theta = self.fit.theta
        value = float(theta[place] + side * np.sqrt(critical * self.fit.bread[place, place]))
        for _ in range(50):
            deviance, slope, theta = self._deviance(place, value, theta)
            if not side * slope > 0:
                return side * np.inf
            value -= (deviance - critical) / slope
            if abs(deviance - critical) < 1e-4 * critical:
                return value
        return side * np.inf
