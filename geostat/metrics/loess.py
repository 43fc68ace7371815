"""The smooth calibration curve, and its distance from the diagonal (Austin and Steyerberg, 2019).

The curve is loess of degree 2 and span 0.75, computed as R does: local fits at the risks' octiles, joined
by cubics. It is linear in the outcomes, so a few coefficients and their covariance describe it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from geostat._types import FloatArray, IntArray
from geostat.estimation.covariance import at_least
from geostat.exceptions import warn
from geostat.inference.design import SamplingDesign, student_quantile, sum_by
from geostat.inference.interval import Interval
from geostat.inference.means import Spread
from geostat.inference.standard import bootstrap, can_resample, percentile_distance
from geostat.metrics.binned import occupied_cells

SPAN = 0.75
_BLOCK = 4096
# With fewer distinct risks than this, each is its own point of the curve.
_FEWEST_LEVELS = 10
# Limits come from this many fixed draws of the curve's error, each seen at this many quantiles of the risk.
_DRAWS, _POINTS = 400, 50
_NORMALS = np.random.default_rng(0).standard_normal((_DRAWS // 2, _POINTS))
# The mean, the median and the 90th percentile of the distance.
_QUANTILES = (None, 0.5, 0.9)
# A stretch between two knots is erratic if it is this wide, and its middle case this many radii from a knot.
_WIDE_STRETCH, _FAR_RADII = 0.1, 2.0
ERRATIC = (
    "Most of the risks are crowded together, so the smooth curve (R's loess) bridges the rest with one "
    "cubic, and can swing far from the outcomes. Check it, and the ICI, E50 and E90, against the "
    "binned calibration error."
)


@dataclass(frozen=True)
class CalibrationCurve:
    """Observed less predicted risk: its values at ``knots``, followed, if it is smooth, by its slopes."""

    levels: FloatArray  # The distinct risks, rising.
    sizes: FloatArray  # The weight at each.
    knots: FloatArray
    coefficients: FloatArray
    covariance: FloatArray
    level: IntArray  # That of each row.
    residual: FloatArray
    design: SamplingDesign

    @classmethod
    def fit(
        cls, risk: FloatArray, residual: FloatArray, null_variance: FloatArray, design: SamplingDesign
    ) -> "CalibrationCurve":
        """``null_variance`` is each row's part in the variance of the weighted residuals, if calibrated."""
        levels, level = np.unique(risk, return_inverse=True)
        level, occupied, sizes = occupied_cells(level, design.weights)
        levels = levels[occupied]
        knots, smoother = _smoother(levels, sizes)
        coefficients = smoother @ sum_by(level, design.weights * residual)
        errors = residual - _spline(knots, coefficients, levels)[level]
        covariance = _design_covariance(smoother, level, errors, design)
        # A stretch with no events shows no variance, though its risks say that it has some.
        least = _sandwich(smoother, sum_by(level, null_variance))
        covariance = at_least(least, covariance) if least.any() else covariance
        return cls(levels, sizes, knots, coefficients, covariance, level, residual, design)

    @property
    def is_smooth(self) -> bool:
        return len(self.coefficients) > len(self.knots)

    @property
    def name(self) -> str:
        return "loess" if self.is_smooth else "rates at each risk"

    @cached_property
    def is_erratic(self) -> bool:
        """Whether some knot's slope is carried far beyond the cases that it was fitted to."""
        if not self.is_smooth:
            return False
        knots, radii = self.knots, _radii(self.levels, self.sizes, self.knots)
        below = np.append(0.0, np.cumsum(self.sizes))[np.searchsorted(self.levels, knots)]
        middles = self.quantiles((below[:-1] + below[1:]) / (2 * below[-1]))
        distances = np.maximum((middles - knots[:-1]) / radii[:-1], (knots[1:] - middles) / radii[1:])
        return bool(((np.diff(knots) > _WIDE_STRETCH) & (distances > _FAR_RADII)).any())

    def gap(self, risk: FloatArray) -> FloatArray:
        return _spline(self.knots, self.coefficients, risk)

    def margin(self, risk: FloatArray, alpha: float) -> FloatArray:
        """Half the width of a pointwise band."""
        basis = _spline(self.knots, np.eye(len(self.coefficients)), risk)
        variance = np.maximum(np.vecdot(basis @ self.covariance, basis), 0.0)
        return np.asarray(student_quantile(self.design.kish_effective_size, alpha) * np.sqrt(variance))

    def quantiles(self, shares: FloatArray) -> FloatArray:
        return _weighted_quantiles(self.levels, self.sizes, shares)

    def distance(self, quantile: float | None, alpha: float) -> Interval:
        """The distances under which the one that was seen would not be surprising.

        Noise adds to a distance, so the lower limit shrinks the curve until noise explains what was seen.
        The upper limit takes no credit for that, and allows for the most that noise could have taken away.
        """
        if self.is_erratic:
            warn(ERRATIC)
        estimate = _summarise(*self._distances, quantile)
        if can_resample(self.design):
            return percentile_distance(estimate, self.replicates[quantile], alpha)
        gaps, noise = self._draws
        noise = noise * student_quantile(self.design.kish_effective_size, alpha) / ndtri(1 - alpha / 2)

        def size(curves: FloatArray) -> FloatArray:
            if quantile is None:
                return np.asarray(np.abs(curves).mean(axis=-1))
            return np.sort(np.abs(curves))[..., round(quantile * _POINTS)]

        def highest(sizes: FloatArray) -> float:
            return float(np.sort(sizes)[int((1 - alpha / 2) * _DRAWS)])

        shrinkages = np.linspace(0, 1, 6)
        # Noise lifts a quantile most if the gaps beyond it stay far out, so only those within it shrink.
        shrinks = np.abs(gaps) <= (np.inf if quantile is None else size(gaps))
        explained = [highest(size(np.where(shrinks, share, 1.0) * gaps + noise)) for share in shrinkages]
        low = estimate * float(np.interp(size(gaps), np.maximum.accumulate(explained), shrinkages))
        far = 4 * np.abs(noise).max() + np.abs(gaps)
        shapes = (gaps, far * np.sign(gaps), far, far * np.arange(_POINTS), far * np.arange(_POINTS)[::-1])
        reach = max(highest(size(shape) - size(shape + noise)) for shape in shapes)
        fall, rise = self._margins_of_the_risks(estimate, quantile, alpha)
        low, high = estimate - np.hypot(estimate - low, fall), estimate + np.hypot(reach, rise)
        return Interval(
            estimate, max(float(low), 0.0), min(float(high), 1.0), f"{self.name}, by test inversion"
        )

    @cached_property
    def replicates(self) -> dict[float | None, FloatArray]:
        """Each distance in each of the bootstrap's resamples, with the curve fitted anew."""

        def distances(resample: SamplingDesign) -> FloatArray:
            sizes = sum_by(self.level, resample.weights)
            sums = sum_by(self.level, resample.weights * self.residual)
            levels, sums, sizes = self.levels[sizes > 0], sums[sizes > 0], sizes[sizes > 0]
            if not len(levels):
                return np.full(len(_QUANTILES), np.nan)
            knots, smoother = _smoother(levels, sizes)
            gaps = np.abs(_spline(knots, smoother @ sums, levels))
            order = np.argsort(gaps)
            return np.array([_summarise(gaps[order], sizes[order], each) for each in _QUANTILES])

        return dict(zip(_QUANTILES, bootstrap(distances, self.design).T, strict=True))

    def _margins_of_the_risks(
        self, estimate: float, quantile: float | None, alpha: float
    ) -> tuple[float, float]:
        """Which risks were drawn is chance too. For a quantile these are Woodruff's margins."""
        distances = self._gaps[self.level]
        values = distances if quantile is None else (distances <= estimate).astype(np.float64)
        margin = (
            Spread.of((values - self.design.mean(values)) / self.design.nobs, self.design).variance ** 0.5
        )
        margin *= float(student_quantile(self.design.kish_effective_size, alpha))
        if quantile is None:
            return margin, margin
        low, high = _weighted_quantiles(
            *self._distances, np.clip([quantile - margin, quantile + margin], 0, 1)
        )
        return estimate - low, high - estimate

    @cached_property
    def _gaps(self) -> FloatArray:
        return np.abs(self.gap(self.levels))

    @cached_property
    def _distances(self) -> tuple[FloatArray, FloatArray]:
        order = np.argsort(self._gaps, kind="stable")
        return self._gaps[order], self.sizes[order]

    @cached_property
    def _draws(self) -> tuple[FloatArray, FloatArray]:
        basis = _spline(
            self.knots, np.eye(len(self.coefficients)), self.quantiles((np.arange(_POINTS) + 0.5) / _POINTS)
        )
        values, vectors = np.linalg.eigh(basis @ self.covariance @ basis.T)
        root = (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T
        return basis @ self.coefficients, np.vstack([_NORMALS, -_NORMALS]) @ root


def _summarise(rising: FloatArray, sizes: FloatArray, quantile: float | None) -> float:
    if quantile is None:
        return float(rising @ sizes / sizes.sum())
    return float(_weighted_quantiles(rising, sizes, np.array([quantile]))[0])


def _weighted_quantiles(rising: FloatArray, sizes: FloatArray, shares: FloatArray) -> FloatArray:
    """NumPy's default quantiles of the values repeated ``sizes`` times."""
    ends = np.cumsum(sizes)
    rank = shares * (ends[-1] - 1)
    below, above = (
        rising[np.minimum(np.searchsorted(ends, np.floor(rank) + k - 1e-9), len(ends) - 1)] for k in (1, 2)
    )
    return np.asarray(below + (rank - np.floor(rank)) * (above - below))


def _spline(knots: FloatArray, coefficients: FloatArray, risk: FloatArray) -> FloatArray:
    if len(coefficients) == len(knots):
        return np.asarray(coefficients[np.abs(risk[:, None] - knots).argmin(axis=1)])
    from scipy.interpolate import CubicHermiteSpline

    return np.asarray(CubicHermiteSpline(knots, *np.split(coefficients, 2))(risk))


def _smoother(levels: FloatArray, sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The knots, and the matrix that takes each level's summed residual to the coefficients."""
    if len(levels) < _FEWEST_LEVELS:
        return levels, np.diag(1 / sizes)
    knots = _knots(levels, sizes)
    smoother = np.zeros((2, len(knots), len(levels)))
    for place, (knot, radius) in enumerate(zip(knots, _radii(levels, sizes, knots), strict=True)):
        near = slice(*np.searchsorted(levels, [knot - radius, knot + radius]))
        u = (levels[near] - knot) / radius
        closeness = 1 - np.abs(u) * u * u
        powers = np.vstack([np.ones(len(u)), u, u * u])
        weighted = powers * (closeness * closeness * closeness)
        local = np.linalg.pinv((weighted * sizes[near]) @ powers.T, 1e-13, hermitian=True)[:2]
        smoother[:, place, near] = (local / np.array([[1.0], [radius]])) @ weighted
    return knots, smoother.reshape(-1, len(levels))


def _knots(levels: FloatArray, sizes: FloatArray) -> FloatArray:
    """Halfway between the middle two cases, and so again twice over; and just outside each end."""
    total, cuts = float(np.rint(sizes.sum())), np.zeros(1)
    for _ in range(3):
        cuts = np.union1d(cuts, np.ceil((cuts + np.append(cuts[1:], total)) / 2))
    inner = _weighted_quantiles(levels, sizes, (cuts[1:] - 0.5) / (total - 1))
    margin = 0.005 * (levels[-1] - levels[0])
    knots = np.concatenate([[levels[0] - margin], np.unique(inner), [levels[-1] + margin]])
    # A cubic between knots that nearly coincide would be all rounding error.
    return np.asarray(knots[np.diff(knots, prepend=-np.inf) > 1e-9 * margin])


def _radii(levels: FloatArray, sizes: FloatArray, knots: FloatArray) -> FloatArray:
    """The distance from each knot within which the span's share of the cases lie."""
    ends = np.cumsum(sizes)
    needed = np.floor(SPAN * ends[-1] + 1e-5) - 1e-6
    # The shortest run of levels, from each first one, that holds those cases.
    last = np.searchsorted(ends, ends - sizes + needed)
    last = last[last < len(levels)]
    # The nearest is one of the two whose middles lie on either side of the knot.
    beyond = np.searchsorted(levels[: len(last)] + levels[last], 2 * knots)
    first = np.clip([beyond - 1, beyond], 0, len(last) - 1)
    reach = np.maximum(knots - levels[first], levels[last[first]] - knots)
    return np.asarray(reach.min(axis=0) + 1e-13 * (levels[-1] - levels[0]))


def _sandwich(matrix: FloatArray, variances: FloatArray) -> FloatArray:
    """``matrix diag(variances) matrix'``, by blocks that fit the cache."""
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(variances), _BLOCK))
    return np.asarray(sum((matrix[:, block] * variances[block]) @ matrix[:, block].T for block in blocks))


def _design_covariance(
    smoother: FloatArray, level: IntArray, errors: FloatArray, design: SamplingDesign
) -> FloatArray:
    if design.groups is None and not design.has_fitted_weights:
        return _sandwich(smoother, sum_by(level, design.weights * design.case_weights * errors**2))
    deviations = np.array([design.unit_totals(design.case_errors(line[level] * errors)) for line in smoother])
    # As the jackknife would, for units of a typical size.
    inflation = 1 / max(1 - 1 / design.kish_effective_size, 1e-12) ** 2
    return inflation * _sandwich(deviations, design.unit_counts)
