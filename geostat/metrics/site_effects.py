"""What each site gives to a pooled measure: its logit AUROC, log O:E, intercept or slope."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from geostat._types import BoolArray, FloatArray
from geostat.exceptions import EstimationError
from geostat.inference.design import sum_by
from geostat.inference.means import Spread
from geostat.inference.pooling import Linearisation, working_values
from geostat.metrics.binary import OneClass, fit_coefficient
from geostat.metrics.ranking import auroc_influence, delong_spread


def is_measurable(one: OneClass) -> bool:
    return one.sample.design.n_units > 1 and one.sample.reaches_horizon


def own_effects(sites: Sequence[OneClass], key: str) -> FloatArray:
    """Each site's own estimate and variance, as a two-stage meta-analysis takes them. NaN if it has none."""
    effects = np.full((len(sites), 2), np.nan)
    for place, one in enumerate(sites):
        if is_measurable(one) and (found := _own_effect(one, key))[1] > 1e-20:
            effects[place] = found
    return effects


def _own_effect(one: OneClass, key: str) -> tuple[float, float]:
    design = one.sample.design
    if key == "observed_expected":
        observed = float(design.weights @ one.event) or float(one.outcome_weights[0].mean()) / 2
        expected = float(design.at_entry.weights @ one.risk)
        if expected == 0:
            return np.nan, np.nan
        variance = 1 / observed - 1 / design.nobs
        if one.events and not design.is_simple:
            errors = design.case_errors(one.event / observed) - design.at_entry.case_errors(
                one.risk / expected
            )
            variance = Spread.of_errors(errors, design).variance
        return np.log(observed / expected), variance
    if key == "auroc":
        area, influence = auroc_influence(one.risk, one.event, design.weights)
        if not 1e-12 < area < 1 - 1e-12:
            return np.nan, np.nan
        return logit(area), delong_spread(influence / (area * (1 - area)), one.event, design).variance
    try:
        uncertainty, place = fit_coefficient(one, key)
    except EstimationError:
        return np.nan, np.nan
    variance = uncertainty.fit.bread[place, place] if design.is_simple else uncertainty.variance_of(place)
    return uncertainty.fit.theta[place], variance


def working_effects(sites: Sequence[OneClass], key: str) -> FloatArray | None:
    """The same for penalised quasi-likelihood, in which a site with no finite estimate of its own counts too.

    None if it has no solution.
    """
    is_used = np.array([_is_informative(one, key) for one in sites])
    if is_used.sum() < 2:
        return None
    used = [one for one, is_in in zip(sites, is_used, strict=True) if is_in]
    stacked = _StackedSites(used)
    linearise: Linearisation = getattr(stacked, key)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        dispersion = 1.0
        if key == "auroc" or not all(one.sample.design.is_simple for one in used):
            # One factor for all sites takes the model's variances to the design's.
            values, variances = own_effects(used, key).T
            has_own, modelled = ~np.isnan(values), linearise(np.nan_to_num(values))[1]
            if not has_own.any():
                return None
            dispersion = float(np.average((variances / modelled)[has_own], weights=1 / modelled[has_own]))

        def scaled(truth: FloatArray) -> tuple[FloatArray, FloatArray]:
            values, variances = linearise(truth)
            return values, dispersion * variances

        start = np.ones(len(used)) if key in ("auroc", "slope") else stacked.log_ratios
        found = working_values(scaled, start)
    if found is None:
        return None
    effects = np.full((len(sites), 2), np.nan)
    effects[is_used] = np.column_stack(found)
    return effects


def _is_informative(one: OneClass, key: str) -> bool:
    if not is_measurable(one):
        return False
    if key in ("observed_expected", "intercept"):
        return bool(one.risk.any())
    has_spread = bool(np.ptp(one.log_odds[one.sample.weights > 0]) > 1e-9)
    return one.rarer_cases > 0 and (key == "auroc" or has_spread)


class _StackedSites:
    """All sites' rows. From each site's true value, a method gives its one-step estimate and variance."""

    def __init__(self, sites: Sequence[OneClass]) -> None:
        designs = [one.sample.design for one in sites]
        self.site = np.repeat(np.arange(len(sites)), [len(one.event) for one in sites])
        self.event = np.concatenate([one.event for one in sites])
        self.log_odds = np.concatenate([one.log_odds for one in sites])
        self.weights = np.concatenate([design.weights for design in designs])
        self.case_weights = np.concatenate([design.case_weights for design in designs])
        self.sites, self.sizes, self.events = sites, self._total(1.0), self._total(self.event)
        self.expected = np.array([one.sample.design.at_entry.weights @ one.risk for one in sites])
        self.log_ratios = np.log((self.events + 0.5) / self.expected)
        self.weighting = self._total(self.case_weights) / self.sizes  # Kish's design effect.

    def observed_expected(self, log_ratio: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = self.expected * np.exp(log_ratio)
        others = np.maximum(self.sizes - mean, 0.5) / self.sizes
        return log_ratio + self.events / mean - 1, self.weighting * others / mean

    def intercept(self, intercept: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._one_step(intercept, expit(self.log_odds + intercept[self.site]), 1.0)

    def slope(self, slope: FloatArray) -> tuple[FloatArray, FloatArray]:
        offset = slope[self.site] * self.log_odds
        level = logit(self.events / self.sizes) - (self._total(offset) / self.sizes)
        for _ in range(50):
            chance = expit(offset + level[self.site])
            information = self._total(chance * (1 - chance))
            step = self._total(self.event - chance) / information
            if not np.abs(step).max() > 1e-8:
                break
            level = level + np.clip(step, -1.5, 1.5)
        centre = self._total(chance * (1 - chance) * self.log_odds) / information
        return self._one_step(slope, chance, self.log_odds - centre[self.site])

    def auroc(self, log_odds: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The variance has the form of Newcombe's (2006), which needs only the area and the two counts."""
        area = expit(log_odds)
        shape = ((1 - area) / (2 - area) + area / (1 + area)) / (2 * area * (1 - area))
        variance = self.weighting * shape * (1 / self.events + 1 / (self.sizes - self.events))
        return log_odds + (self._areas - area) / (area * (1 - area)), variance

    @cached_property
    def _areas(self) -> FloatArray:
        return np.array([auroc_influence(one.risk, one.event, one.sample.weights)[0] for one in self.sites])

    def _one_step(
        self, value: FloatArray, chance: FloatArray, regressor: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        information = self._total(chance * (1 - chance) * regressor**2)
        return value + self._total(
            (self.event - chance) * regressor
        ) / information, self.weighting / information

    def _total(self, values: FloatArray | BoolArray | float) -> FloatArray:
        return sum_by(self.site, self.weights * values)
