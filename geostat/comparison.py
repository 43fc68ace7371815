"""Calibrators side by side, cross-validated on the user's rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._process_state import ignoring
from geostat._progress import progress_bar
from geostat._types import Data, FloatArray, IntArray, IntervalKind, Prevalence, Scale, Seed
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.calibrators.isotonic import isotonic_for
from geostat.calibrators.platt import platt_for
from geostat.calibrators.temperature import temperature_for
from geostat.exceptions import CalibrationWarning, EstimationError, InputError
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import UNDEFINED, Interval, clipped, without_limits
from geostat.inference.means import mean_interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.covariates import check_levels
from geostat.inputs.options import check_choice, check_count, check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.metrics.decisions import doubt
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import (
    OVERALL,
    compare_all,
    describe_rows,
    interval_frame,
    interval_in,
    measure_all,
    select,
    show,
)
from geostat.metrics.ranking import auroc_influence
from geostat.model.fitting import fit_map
from geostat.splitting import as_cases, split_by_group
from geostat.tables import Summarised, Summary, Table, count, percent

Method: TypeAlias = Literal[
    "uncalibrated",
    "temperature",
    "intercept",
    "scalar",
    "update",
    "platt",
    "isotonic",
    "geometric",
    "regularized",
    "covariates",
]
METHODS = {
    "uncalibrated": "Uncalibrated",
    "temperature": "Temperature",
    "intercept": "Geometric, b alone",
    "scalar": "Geometric, aI and b",
    "update": "Geometric, closed test",
    "platt": "Platt (one-vs-rest)",
    "isotonic": "Isotonic",
    "geometric": "Geometric, fit()",
    "regularized": "Geometric, regularized",
    "covariates": "Regularized, covariates",
}
# Past this, the folds of a full map take minutes, and only show that it overfits.
_MOST_CLASSES_FOR_FULL = 20
_ON_REQUEST = ("intercept", "scalar", "update", "covariates")
_SCORES = {"accuracy": "accuracy", "log_loss": "log loss", "brier_score": "Brier", "ece": "ECE"}
_DETECTION = {"auroc": "AUROC", "error_capture": "capture"}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Summarised):
    """Out-of-fold results, with a line for each method.

    Attributes
    ----------
    scores
        ``errors``, and with ``_low`` and ``_high`` limits: ``accuracy``, ``log_loss``, ``brier_score``,
        ``ece`` (and ``ece_if_calibrated``), the error-detection ``auroc`` and ``error_capture``. The ECE is
        that of the event's risk with two classes, and top-label with more.
    differences
        Each method less the ``baseline``, on the same rows.
    failures
        Why a method has no line.
    baseline, folds, deferral_rate, alpha
        As ``compare`` was given them.
    nobs, n_groups
        The number of cases, and of groups if there are any.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(600)
    >>> found = compare(data.labels, data.probs, methods=["temperature"])
    >>> found.to_frame().index.tolist()
    ['uncalibrated', 'temperature']
    >>> found.summary().tables[1].title
    'Less uncalibrated, with 95% intervals'
    """

    scores: pd.DataFrame
    differences: pd.DataFrame
    failures: Mapping[str, str]
    baseline: str
    folds: int
    deferral_rate: float
    alpha: float
    nobs: float
    n_groups: int | None
    _rows: str = ""
    _caution: str | None = None
    _ece_kind: str = "top-label"

    def to_frame(self) -> pd.DataFrame:
        """The estimates alone, as in the paper's Table 5.

        Returns
        -------
        DataFrame
            A row for each method.
        """
        return self.scores[["errors", *_SCORES, "ece_if_calibrated", *_DETECTION]]

    def summary(self) -> Summary:
        """The scores, and their differences from the baseline.

        Returns
        -------
        Summary
            Printable as text, HTML or LaTeX.
        """
        rows = [
            [METHODS[name], count(errors), *(show(without_limits(value)) for value in line)]
            for name, errors, *line in self.to_frame().itertuples()
        ]
        note = (
            f"Beside the ECE ({self._ece_kind}), 'noise' is what a perfectly calibrated model would average. "
            "AUROC is for detecting errors, and capture is the share of errors among the "
            f"{percent(self.deferral_rate)} of cases that are least reliable."
        )
        tables = [Table("", ["", "errors", *_SCORES.values(), "noise", *_DETECTION.values()], rows, note)]
        if len(self.differences):
            title = f"Less {METHODS[self.baseline].lower()}, with {100 * (1 - self.alpha):g}% intervals"
            tables.append(self._differences(title, {"log_loss": "log loss", "brier_score": "Brier"}, 4))
            tables.append(self._differences("", {"accuracy": "accuracy", "ece": "ECE"}, 3))
            tables.append(self._differences("", _DETECTION, 3))
        notes = [
            "Intervals are for the average performance on new rows of the maps fitted in these folds, and "
            "are not adjusted for comparing many methods. Each fold's map depends on the other folds' rows, "
            f"so the margins of differences are multiplied by {_fold_factor(self.folds):.2f}.",
            *([self._caution] if self._caution else []),
            *(f"{METHODS[name]} is left out: {reason}" for name, reason in self.failures.items()),
        ]
        if (self.n_groups or self.nobs) / self.folds < FEW_UNITS:
            notes.append(
                "With so few independent cases in a fold, the intervals can cover a few points less often "
                "than stated."
            )
        if np.isinf(self.scores["log_loss"]).any():
            notes.append("A log loss is infinite where some true class was given probability 0.")
        title = f"{self.folds}-fold comparison on {self._rows}"
        return Summary(title, tables, notes)

    def _differences(self, title: str, metrics: Mapping[str, str], digits: int) -> Table:
        rows = [
            [METHODS[str(name)], *(show(interval_in(line, metric), digits) for metric in metrics)]
            for name, line in self.differences.iterrows()
        ]
        return Table(title, ["", *metrics.values()], rows)


@shared
def compare(
    labels: Data,
    probs: Data,
    *,
    methods: Sequence[Method] | None = None,
    baseline: Method = "uncalibrated",
    covariates: Data = None,
    folds: int = 5,
    deferral_rate: float = 0.345,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    scale: Scale = "probability",
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    rng: Seed = 0,
    progress: bool = True,
) -> Comparison:
    """Cross-validate calibrators, with no group in two folds: the paper's Table 5 for your data.

    Parameters
    ----------
    methods
        Any of ``"uncalibrated"``, ``"temperature"``, ``"platt"``, ``"isotonic"``, ``"geometric"`` (the
        model's ``fit()``) and ``"regularized"``, which are the default, ``"geometric"`` only up to 20
        classes; and ``"intercept"`` and ``"scalar"``, which are structures of ``fit()``, and ``"update"``.
    baseline
        The method that paired differences are taken against.
    covariates
        A data frame of other columns. It adds the method ``"covariates"``, which is ``"regularized"`` with
        them. To see what they add, pass ``baseline="regularized"``.
    folds
        How many parts the rows are split into. More parts make the intervals of differences wider.
    deferral_rate
        The share of each fold that every method defers, for the error capture. The default is the paper's.
        Cases tied at the threshold count as deferred in part.
    progress
        Show a progress bar if the work takes over a second.

    Returns
    -------
    Comparison
        Each method's scores, and its paired differences from the baseline.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(2000, A=[[0.5, 0.0], [0.0, 0.5]])
    >>> table = compare(data.labels, data.probs, methods=["temperature"]).differences
    >>> bool(table.loc["temperature", "log_loss_high"] < 0)
    True
    """
    design = freq_weights, sampling_weights, prevalence, groups
    sample = read_sample(
        labels, probs, classes, *design, scale=scale, covariates=covariates, allow_censored=True
    )
    return cross_validate(
        sample, scale, methods, baseline, folds, deferral_rate, alpha, intervals, floor, rng, progress
    )


def cross_validate(
    given: Sample,
    scale: str,
    methods: Sequence[str] | None = None,
    baseline: str = "uncalibrated",
    folds: int = 5,
    deferral_rate: float = 0.345,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    floor: float | None = None,
    rng: Seed = 0,
    progress: bool = True,
) -> Comparison:
    """``compare``, for rows that are already checked."""
    check_count("folds", folds, least=2, most=100)
    check_fraction("deferral_rate", deferral_rate)
    check_fraction("alpha", alpha)
    sample = as_cases(given)
    names, failures = _chosen(methods, baseline, sample)
    fold = split_by_group(sample, [1.0] * folds, rng)
    sample = replace(sample, design=as_forecast(sample, scale).with_intervals(intervals).design)
    held_out = {}
    with progress_bar(progress, "Comparing", total=len(names) * folds, unit="fit", delay=1) as bar:
        for name in names:
            try:
                held_out[name] = _out_of_fold(name, sample, fold, scale, floor, bar)
            except EstimationError as error:
                if name == baseline:
                    raise
                failures[name] = str(error)
    scores, differences = tabulate(held_out, baseline, fold, deferral_rate, alpha)
    return Comparison(
        scores,
        differences,
        failures,
        baseline,
        folds,
        deferral_rate,
        alpha,
        sample.nobs,
        sample.n_groups,
        describe_rows(sample.design),
        given.caution,
        Forecasts(held_out[baseline]).kind,
    )


def fit_method(name: str, sample: Sample, scale: str, floor: float | None) -> Calibrator | None:
    if name == "uncalibrated":
        return None
    if name == "isotonic":
        return isotonic_for(sample, scale)
    if name == "temperature":
        return temperature_for(sample, scale, floor)
    if name == "platt":
        return platt_for(sample, scale, floor)
    if name != "covariates":
        sample = replace(sample, scores=replace(sample.scores, covariates={}))
    # The held-out scores measure the very overfitting that these would warn of.
    with ignoring(CalibrationWarning):
        ungrouped = sample if (sample.n_groups or 2) > 1 else sample.without_groups()
        fit = {"geometric": "full", "covariates": "regularized"}.get(name, name)
        return fit_map(ungrouped, fit, scale, floor, progress=False).calibrator


def tabulate(
    held_out: Mapping[str, Sample], baseline: str, fold: IntArray, deferral_rate: float, alpha: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    forecasts = {name: Forecasts(sample) for name, sample in held_out.items()}
    scores = {name: measure_all(OVERALL, each, alpha) for name, each in forecasts.items()}
    detection = {name: _detection(sample, fold, deferral_rate) for name, sample in held_out.items()}
    paired, differences = select(OVERALL, *_SCORES), {}
    for name, each in forecasts.items():
        scores[name] |= {key: _share(values, each.sample, alpha) for key, values in detection[name].items()}
        if name != baseline:
            line = compare_all(paired, forecasts[baseline], each, alpha)
            for key, values in detection[name].items():
                line[key] = _spread(values - detection[baseline][key], each.sample, alpha)
            if fold.any():
                line |= {key: _across_folds(line[key], int(fold.max()) + 1) for key in line if key != "ece"}
            differences[name] = line
    table = interval_frame(scores).drop(columns=["ece_if_calibrated_low", "ece_if_calibrated_high"])
    table.insert(0, "errors", [float(sample.weights @ ~sample.correct) for sample in held_out.values()])
    return table.rename_axis("method"), interval_frame(differences).rename_axis("method")


def _fold_factor(folds: int) -> float:
    """What the margins of a difference are multiplied by.

    Fold j's rows move the map that scores fold k just as fold k's move the map that scores fold j, so each
    such term of a difference occurs twice, and the variance over rows counts it once. With many folds the
    error is also skewed. For K folds and a map of d parameters that is not needed, the error over its
    standard error tends to ``(A - B / (K - 1)) / sqrt(A + B / (K - 1)^2)``, where A and B are chi-squared on
    d and ``d (K - 1)`` degrees of freedom. This factor covers that law at 95%, whatever d is.
    """
    return float(np.sqrt(max(2, 1 + folds / 4)))


def _across_folds(interval: Interval, folds: int) -> Interval:
    if np.isnan(interval.low):
        return interval
    estimate, factor = interval.estimate, _fold_factor(folds)
    low, high = (estimate + factor * (limit - estimate) for limit in (interval.low, interval.high))
    return Interval(estimate, low, high, f"{interval.method}, x {factor:.2f} for the folds")


def _chosen(methods: Sequence[str] | None, baseline: str, sample: Sample) -> tuple[list[str], dict[str, str]]:
    check_choice("baseline", baseline, METHODS)
    if methods is None:
        wanted = [name for name in METHODS if name not in _ON_REQUEST]
    else:
        wanted = [methods] if isinstance(methods, str) else list(methods)
    for name in wanted:
        check_choice("Each of methods", name, METHODS)
    if sample.covariates:
        check_levels(sample.covariates)
        wanted.append("covariates")
    elif "covariates" in (*wanted, baseline):
        raise InputError('The method "covariates" needs a data frame of them, as covariates=.')
    failures, c = {}, len(sample.classes)
    if methods is None and c > _MOST_CLASSES_FOR_FULL and baseline != "geometric":
        wanted.remove("geometric")
        failures["geometric"] = f"it has {c * (c - 1):,} parameters for {c} classes."
    if not wanted:
        raise InputError("methods is empty. Name at least one, or leave it out.")
    return [name for name in METHODS if name in wanted or name == baseline], failures


def _out_of_fold(
    name: str, sample: Sample, fold: IntArray, scale: str, floor: float | None, bar: Any
) -> Sample:
    probs = np.empty_like(sample.probs)
    for k in range(fold.max() + 1):
        calibrator = fit_method(name, sample.take(fold != k), scale, floor)
        held_out = Sample(sample.scores.take(fold == k), sample.design.take(fold == k))
        # A level that only this fold has gets the overall map, as a new one would after deployment.
        with ignoring(CalibrationWarning):
            probs[fold == k] = as_forecast(held_out, scale, calibrator).probs
        bar.update()
    return sample.with_probs(probs)


def _detection(sample: Sample, fold: IntArray, deferral_rate: float) -> dict[str, FloatArray]:
    """For each row, the statistic plus the row's influence on it, so that means and differences carry over.

    Cases are ranked within their fold, since the folds' maps differ.
    """
    scores, wrong, weights = -doubt(sample.probs), ~sample.correct, sample.weights
    areas, influence, deferred = np.empty((3, len(scores)))
    for rows in (fold == k for k in range(fold.max() + 1)):
        areas[rows], influence[rows] = auroc_influence(-scores[rows], wrong[rows], weights[rows])
        # The influences of a fold's errors sum to zero, and so do the others', which hides some spread.
        units = sample.design.take(rows).n_units
        influence[rows] *= weights[rows].sum() * np.sqrt(units / max(units - 2, 1))
        level = np.unique(scores[rows], return_inverse=True)[1]
        size = np.bincount(level, weights[rows])
        room = deferral_rate * size.sum() - (np.cumsum(size) - size)
        deferred[rows] = (np.clip(room, 0, size) / np.maximum(size, 1e-300))[level]
    undefined, usable, error_rate = np.full(len(scores), np.nan), ~np.isnan(areas), sample.mean(wrong)
    auroc = capture = undefined
    if usable.any():
        area = np.average(areas[usable], weights=weights[usable])
        auroc = area + np.nan_to_num(influence) / sample.mean(usable)
    if error_rate > 0:
        captured = sample.mean(deferred * wrong) / error_rate
        capture = captured + wrong * (deferred - captured) / error_rate
    return {"auroc": auroc, "error_capture": capture}


def _spread(values: FloatArray, sample: Sample, alpha: float) -> Interval:
    return UNDEFINED if np.isnan(values).any() else mean_interval(values, sample.design, alpha)


def _share(values: FloatArray, sample: Sample, alpha: float) -> Interval:
    interval = _spread(values, sample, alpha)
    if interval.high - interval.low < 1e-12 and min(interval.estimate, 1 - interval.estimate) < 1e-12:
        # Catching every error shows no variance, but is no surer than that many successes in a row.
        hits = np.full(len(values), interval.estimate > 0.5)
        return proportion_interval(hits, ~sample.correct, sample.design, alpha)
    return clipped(interval, 0.0, 1.0)
