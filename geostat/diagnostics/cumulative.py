"""The cumulative (Kuiper) test of calibration."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Label, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import measured_design_effect, sum_by
from geostat.inputs.event import event_column
from geostat.inputs.options import check_choice
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.metrics.binned import event, event_columns, outcome_weights, variance_if_calibrated


@dataclass(frozen=True)
class CumulativeTest:
    """What ``cumulative_test`` returns.

    Attributes
    ----------
    statistic
        The range of the cumulative differences, in standard deviations; classwise, the largest of them.
    pvalue
        Small values speak against calibration. Classwise, it has Bonferroni's correction.
    kind
        The one that was tested.
    class_pvalues
        Classwise, each class's own, adjusted by Holm's method.
    """

    statistic: float
    pvalue: float
    kind: str
    class_pvalues: Mapping[Label, float] | None = None


@dataclass(frozen=True)
class Path:
    """The running sum of outcome less forecast, from 0, after each distinct forecast in rising order."""

    forecast: FloatArray
    share: FloatArray  # Of the rows so far.
    total: FloatArray
    variance: float  # Of the last total, if the forecasts are calibrated.
    jump: float  # The typical size of a lopsided step, which sets how far from normal the totals are.


@shared
def cumulative_test(
    labels: Data,
    probs: Data,
    *,
    kind: Literal["event", "top", "classwise"] | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> CumulativeTest:
    """Test calibration against over- and under-confidence alike, with no bins.

    Rows are sorted by forecast, with ties pooled, and ``outcome - forecast`` is added up. If the
    forecasts are calibrated, the path is close to Brownian motion, whose range has a known law. The
    p-value allows for the skewness of rare events, and with ``groups``, for correlated rows.

    Parameters
    ----------
    kind
        What is tested: the risk of the ``"event"``, which is the default for two classes; the confidence in
        the ``"top"`` label, which is the default for more; or every class's probability.

    Returns
    -------
    CumulativeTest
        The statistic and its large-sample p-value.

    References
    ----------
    Arrieta-Ibarra et al. (2022), Metrics of calibration for probabilistic predictions.

    Examples
    --------
    >>> cumulative_test([0] * 500 + [1] * 500, [0.3] * 500 + [0.7] * 500).pvalue < 1e-6
    True
    """
    design = freq_weights, sampling_weights, prevalence, groups
    sample = read_sample(labels, probs, classes, *design, allow_censored=True)
    return run_cumulative_test(for_inference(sample), kind)


def run_cumulative_test(sample: Sample, kind: str | None) -> CumulativeTest:
    if kind is None:
        kind = "event" if len(sample.classes) == 2 else "top"
    check_choice("kind", kind, ("event", "top", "classwise"))
    if kind == "event":
        if len(sample.classes) > 2:
            raise InputError('kind="event" is for two classes. With more, pass kind="classwise".')
        return CumulativeTest(*path_test(cumulative_path(sample, event_column(sample.scores))), kind)
    tests = [path_test(cumulative_path(sample, column)) for column in event_columns(sample, kind)]
    statistics, pvalues = np.array(tests).T
    if kind == "top":
        return CumulativeTest(float(statistics[0]), float(pvalues[0]), kind)
    # Two classes' paths mirror each other, so they are one test.
    adjusted = _holm(pvalues) if len(pvalues) > 2 else np.full(2, pvalues.max())
    by_class = dict(zip(sample.classes, adjusted.tolist(), strict=True))
    return CumulativeTest(float(statistics.max()), float(adjusted.min()), kind, by_class)


def cumulative_path(sample: Sample, column: int | None) -> Path:
    (forecast, outcome), (if_event, if_not) = event(sample, column), outcome_weights(sample, column)
    levels, level = np.unique(forecast, return_inverse=True)
    size, residual = np.bincount(level, sample.weights), outcome - forecast
    by_row = variance_if_calibrated(sample, column)
    variance, variances = float(by_row.sum()), sum_by(level, by_row)
    # The third moment of a step, over its variance.
    rise, fall = (1 - forecast) * if_event, forecast * if_not
    jump = float(by_row @ np.abs(rise - fall)) / variance if variance else 1.0
    effect = 1.0
    if sample.groups is not None and variance:
        # The most that grouping inflates the variance of the whole path, or of a half of it.
        progress = (np.cumsum(variances) - variances / 2)[level] / variance
        effect = max(
            measured_design_effect(residual * ((start <= progress) & (progress <= stop)), sample.design)
            for start, stop in [(0.0, 1.0), (0.0, 0.5), (0.25, 0.75), (0.5, 1.0)]
        )
    total = np.cumsum(np.bincount(level, sample.weights * residual))
    share = np.cumsum(size) / sample.nobs
    return Path(levels, np.append(0.0, share), np.append(0.0, total), variance * effect, jump * effect)


def brownian_range_tail(x: float) -> float:
    """The chance that standard Brownian motion on [0, 1] has a range above x (Feller, 1951)."""
    if x < 0.3:
        return 1.0
    k = np.arange(1, 41)
    return float(np.clip(8 * np.sum((-1.0) ** (k - 1) * k * ndtr(-k * x)), 0.0, 1.0))


def path_test(path: Path) -> tuple[float, float]:
    """The statistic and the p-value of one path."""
    return _test(float(np.ptp(path.total)), path)


def critical_range(path: Path, alpha: float) -> float:
    """The range of the totals above which the p-value is below ``alpha``."""
    if path.variance == 0:
        return 0.0
    far = 100 * (path.variance**0.5 + path.jump)
    return float(brentq(lambda spread: _test(spread, path)[1] - alpha, 0.0, far))


def _test(spread: float, path: Path) -> tuple[float, float]:
    if path.variance == 0:
        return (np.inf, 0.0) if spread > 1e-9 else (0.0, 1.0)
    statistic = spread / path.variance**0.5
    factor = float(bennett_factor(np.asarray(spread * path.jump / path.variance)))
    return statistic, brownian_range_tail(statistic * factor)


def bennett_factor(u: FloatArray) -> FloatArray:
    """What turns a deviation into the normal one with the same tail, by Bennett's exponent.

    Rare events have Poisson tails, which are heavier. ``u`` is the deviation times a jump, over the variance.
    """
    u = np.maximum(u, 1e-6)
    return np.asarray(np.sqrt(2 * ((1 + 1 / u) * np.log1p(u) - 1) / u))


def _holm(pvalues: FloatArray) -> FloatArray:
    order = np.argsort(pvalues)
    adjusted = np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1.0)
