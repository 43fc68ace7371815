"""Held-out metrics before and after calibration, each with an interval."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, IntervalKind, Prevalence
from geostat.inference.interval import Interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.metrics.binned import default_kind
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import (
    OVERALL,
    compare_all,
    describe_methods,
    describe_rows,
    interval_frame,
    measure_all,
    numeric_frame,
    show,
)
from geostat.tables import Summarised, Summary, Table


@dataclass(frozen=True, repr=False)
class Evaluation(Summarised):
    """What the results' ``evaluate`` returns.

    Attributes
    ----------
    before, after, difference
        Each maps the measures of ``metrics.evaluate`` to an ``Interval``. A difference is after less before.
    alpha
        Intervals have the level ``1 - alpha``.
    nobs, n_groups
        The number of cases, and of groups if there are any.

    Examples
    --------
    >>> import geostat as gs
    >>> train, test = gs.datasets.simulate_aav()
    >>> results = gs.GeometricCalibrationModel(train.labels, train.probs).fit()
    >>> found = results.evaluate(test.labels, test.probs)
    >>> found.summary().title
    'Evaluation on 310 rows'
    >>> list(found.to_frame().columns[:4])
    ['before', 'before_low', 'before_high', 'after']
    """

    before: Mapping[str, Interval]
    after: Mapping[str, Interval]
    difference: Mapping[str, Interval]
    alpha: float
    nobs: float
    n_groups: int | None
    _rows: str = ""
    _kind: str = "top-label"

    def to_frame(self) -> pd.DataFrame:
        """The figures as one table.

        Returns
        -------
        DataFrame
            A line for each metric, with the columns ``before``, ``before_low``, ``before_high`` and so on.
        """
        stages = {"before": self.before, "after": self.after, "difference": self.difference}
        return interval_frame({name: {s: v[name] for s, v in stages.items()} for name in self.before})

    def summary(self) -> Summary:
        """The figures on one page.

        Returns
        -------
        Summary
            With each interval's method.
        """
        stages = (self.before, self.after, self.difference)
        rows = [[each.title, *(show(stage[key]) for stage in stages)] for key, each in OVERALL.items()]
        note = (
            f"Brackets hold {100 * (1 - self.alpha):g}% intervals, and differences are paired. Calibration "
            f"errors ({self._kind}) are over 15 equal-width bins; 'if calibrated' is what a perfect model "
            "would average on these rows. "
        )
        note += describe_methods(
            (each.title + suffix, stage[key].method)
            for stage, suffix in zip(stages, ("", "", " difference"), strict=True)
            for key, each in OVERALL.items()
        )
        if np.isinf(self.before["log_loss"].estimate):
            note += " The log loss before is infinite because some true class was given probability 0."
        elif np.isinf([self.before["log_loss"].high, self.after["log_loss"].high]).any():
            note += " A log loss has no upper limit where some probability is exactly 0, which may come true."
        title = f"Evaluation on {self._rows}"
        return Summary(title, [Table("", ["", "before", "after", "difference"], rows, note)])


@shared
def evaluate(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """Accuracy, log loss, Brier score and calibration errors of any probabilities.

    Returns
    -------
    DataFrame
        The ``estimate``, ``low`` and ``high`` of ``accuracy``, ``log_loss``, ``brier_score``, and over 15
        equal-width bins, ``ece``, ``ece_if_calibrated`` and ``l2_error``. Those three are about the event's
        probability with two classes, and the top label with more: ``attrs["kind"]`` says which. The methods
        are in ``attrs["method"]``.

    Examples
    --------
    >>> table = evaluate([1] * 8 + [0] * 2, [0.8] * 10)
    >>> table.loc["accuracy"].round(3).tolist(), table.attrs["method"]["accuracy"]
    ([0.8, 0.444, 0.975], 'Clopper-Pearson')
    """
    check_fraction("alpha", alpha)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    forecasts = Forecasts(sample.with_intervals(intervals))
    table = numeric_frame(measure_all(OVERALL, forecasts, alpha))
    table.attrs["kind"] = default_kind(sample)
    return table.rename_axis(columns=f"ECE: {forecasts.kind}")


def evaluate_change(before: Sample, after: Sample, alpha: float) -> Evaluation:
    check_fraction("alpha", alpha)
    pair = Forecasts(before), Forecasts(after)
    first, second = (measure_all(OVERALL, forecasts, alpha) for forecasts in pair)
    difference, design = compare_all(OVERALL, *pair, alpha), before.design
    return Evaluation(
        first, second, difference, alpha, design.nobs, design.n_groups, describe_rows(design), pair[0].kind
    )
