"""Classifiers side by side on the same cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, IntervalKind, Label, Prevalence
from geostat.calibrators.base import as_forecast
from geostat.exceptions import InputError
from geostat.inference.interval import Interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.inputs.vectors import read_vectors
from geostat.metrics.binary import OneClass, read_event
from geostat.metrics.decisions import Cut, read_thresholds
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import (
    ONE_CLASS,
    OVERALL,
    Measure,
    by_key,
    compare_all,
    describe_methods,
    describe_rows,
    measure_all,
    measure_frame,
    select,
    show,
)
from geostat.tables import Summarised, Summary, Table, percent


@dataclass(frozen=True, repr=False, eq=False)
class ModelComparison(Summarised):
    """What ``compare_models`` returns.

    Attributes
    ----------
    scores, differences
        Indexed by model and measure: ``log_loss``, ``brier_score``, ``auroc``, the calibration error ``ici``,
        and ``net_benefit`` at ``threshold``, all for the event against the rest. With more than two classes
        and no event, they are ``accuracy``, ``log_loss``, ``brier_score`` and the top-label ``ece``. A
        difference is less the first model.
    event, threshold, alpha
        Those that were used. The first two are None for measures of all the classes.

    Examples
    --------
    >>> found = compare_models([0, 1] * 50, {"old": [0.5, 0.5] * 50, "new": [0.2, 0.8] * 50})
    >>> found.summary().tables[1].title
    'Less old, on the same cases'
    """

    scores: pd.DataFrame
    differences: pd.DataFrame
    event: Label | None
    threshold: float | None
    alpha: float
    _rows: str = ""

    def summary(self) -> Summary:
        """The comparison on one page.

        Returns
        -------
        Summary
            The scores and the differences, with their methods.
        """
        titles = {key: each.title for key, each in _measures(self.threshold).items()}

        def table(title: str, frame: pd.DataFrame) -> Table:
            models = list(frame.index.unique("model"))
            rows = [
                [name, *(show(Interval(*frame.loc[(model, key)]), 4) for model in models)]
                for key, name in titles.items()
            ]
            methods = describe_methods(
                (titles[key].split(" (")[0], method) for (_, key), method in frame["method"].items()
            )
            return Table(title, ["", *map(str, models)], rows, methods)

        tables = [
            table("", self.scores),
            table(f"Less {self.scores.index[0][0]}, on the same cases", self.differences),
        ]
        higher = "the accuracy" if self.event is None else "the AUROC and the net benefit"
        note = (
            f"Brackets hold {100 * (1 - self.alpha):g}% intervals, which are not adjusted for their number. "
            f"Higher is better for {higher}, and lower for the rest."
        )
        subject = "All classes" if self.event is None else f"The risk of {self.event}"
        return Summary(f"{subject} on {self._rows}", tables, [note])


@shared
def compare_models(
    labels: Data,
    models: Mapping[Any, Data],
    event: Label | None = None,
    *,
    threshold: float | None = None,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> ModelComparison:
    """Paired differences between classifiers that scored the same cases.

    Parameters
    ----------
    models
        A name and the probabilities of each. The first is the one that the others are compared with.
    event
        The class whose risk is judged. By default, the event of two classes; with more, all of them together.
    threshold
        The risk at which net benefit is compared. By default the event's rate, to two digits.

    Returns
    -------
    ModelComparison
        Each model's measures and their differences, with intervals.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), for the difference of two AUROCs.

    Examples
    --------
    >>> found = compare_models([0, 1] * 50, {"old": [0.5, 0.5] * 50, "new": [0.2, 0.8] * 50})
    >>> round(float(found.differences.loc[("new", "brier_score"), "estimate"]), 2)
    -0.21
    """
    check_fraction("alpha", alpha)
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError('Pass at least two models by name, such as {"old": p, "new": q}.')
    (first, probs), *others = models.items()
    design = freq_weights, sampling_weights, prevalence, groups
    sample = read_sample(labels, probs, classes, *design, allow_censored=True).with_intervals(intervals)
    samples, target = {first: sample}, read_scores(probs, classes=sample.scores.schema)
    if sample.outcome is not None:
        labels = labels._rows
    for name, own in others:
        try:
            scores = read_scores(own, classes=sample.scores.schema)
            places = scores.wrap_rows(np.arange(len(scores.values)), None)
            order = read_vectors({"labels": labels, "rows": places}, target)["rows"]
        except InputError as error:
            raise InputError(f"In the model {name!r}: {error}") from None
        if sample.kept is not None:
            order = order[sample.kept]
        samples[name] = sample.with_probs(scores.values[order])
    return compare_samples(samples, "probability", event, threshold, alpha)


def compare_samples(
    samples: Mapping[Any, Sample], scale: str, event: Label | None, threshold: float | None, alpha: float
) -> ModelComparison:
    samples = {name: as_forecast(sample, scale) for name, sample in samples.items()}
    first, *others = samples
    subjects: dict[Any, Any]
    if event is None and threshold is None and len(samples[first].classes) > 2:
        subjects = {name: Forecasts(sample) for name, sample in samples.items()}
    else:
        base = read_event(samples[first], event)
        event = base.name
        subjects = {first: base} | {name: read_event(samples[name], event) for name in others}
        if threshold is None:
            threshold = min(float(f"{base.sample.mean(base.event):.2g}"), 0.99)
        (threshold,) = read_thresholds([threshold])
    measures = _measures(threshold)
    scores = {name: measure_all(measures, subject, alpha) for name, subject in subjects.items()}
    changes = {name: compare_all(measures, subjects[first], subjects[name], alpha) for name in others}
    rows = describe_rows(samples[first].design)
    return ModelComparison(_frame(scores), _frame(changes), event, threshold, alpha, rows)


def _frame(models: Mapping[Any, Mapping[str, Interval]]) -> pd.DataFrame:
    lines = {(name, key): interval for name, found in models.items() for key, interval in found.items()}
    return measure_frame(lines, ["model", "measure"])


def _measures(threshold: float | None) -> Mapping[str, Measure[Any]]:
    """Those of all the classes, or with a threshold, of one."""
    if threshold is None:
        return select(OVERALL, "accuracy", "log_loss", "brier_score", "ece")
    benefit: Measure[OneClass] = Measure(
        "net_benefit",
        f"Net benefit at a risk of {percent(threshold)}",
        "high",
        lambda one, alpha: Cut.at(one, threshold).net_benefit(alpha),
        lambda a, b, alpha: Cut.at(a, threshold).net_benefit_change(Cut.at(b, threshold), alpha),
    )
    return select(ONE_CLASS, "log_loss", "brier_score", "auroc", "ici") | by_key(benefit)
