"""Classifiers side by side on the same cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, Label, Prevalence
from geostat.calibrators.base import as_forecast
from geostat.exceptions import InputError
from geostat.inference.interval import Interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.inputs.vectors import read_vectors
from geostat.metrics.binary import OneClass, read_event
from geostat.metrics.decisions import Cut, read_thresholds
from geostat.metrics.measures import (
    AT_THRESHOLD,
    ONE_CLASS,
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
        and ``net_benefit`` at ``threshold``, all for the event against the rest. A difference is less the
        first model.
    event, threshold, alpha
        Those that were used.

    Examples
    --------
    >>> found = compare_models([0, 1] * 50, {"old": [0.5, 0.5] * 50, "new": [0.2, 0.8] * 50})
    >>> found.summary().tables[1].title
    'Less old, on the same cases'
    """

    scores: pd.DataFrame
    differences: pd.DataFrame
    event: Label
    threshold: float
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
        note = (
            f"Brackets hold {100 * (1 - self.alpha):g}% intervals, which are not adjusted for their number. "
            "Higher is better for the AUROC and the net benefit, and lower for the rest."
        )
        return Summary(f"The risk of {self.event} on {self._rows}", tables, [note])


@shared
def compare_models(
    labels: Data,
    models: Mapping[Any, Data],
    event: Label | None = None,
    *,
    threshold: float | None = None,
    alpha: float = 0.05,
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
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    samples, target = {first: sample}, read_scores(probs, classes=sample.scores.schema)
    for name, own in others:
        try:
            scores = read_scores(own, classes=sample.scores.schema)
            places = scores.wrap_rows(np.arange(len(scores.values)), None)
            order = read_vectors({"labels": labels, "rows": places}, target)["rows"]
        except InputError as error:
            raise InputError(f"In the model {name!r}: {error}") from None
        values = scores.values[order if sample.kept is None else order[sample.kept]]
        samples[name] = sample.with_probs(values)
    return compare_samples(samples, "probability", event, threshold, alpha)


def compare_samples(
    samples: Mapping[Any, Sample], scale: str, event: Label | None, threshold: float | None, alpha: float
) -> ModelComparison:
    risks = {name: read_event(as_forecast(sample, scale), event) for name, sample in samples.items()}
    (_, base), *others = risks.items()
    (threshold,) = read_thresholds(
        min(float(f"{base.sample.mean(base.event):.2g}"), 0.99) if threshold is None else [threshold]
    )
    measures = _measures(threshold)
    scores = {
        (name, key): v for name, one in risks.items() for key, v in measure_all(measures, one, alpha).items()
    }
    changes = {
        (name, key): v for name, one in others for key, v in compare_all(measures, base, one, alpha).items()
    }
    frames = (measure_frame(lines, ["model", "measure"]) for lines in (scores, changes))
    return ModelComparison(
        next(frames), next(frames), base.name, threshold, alpha, describe_rows(base.sample.design)
    )


def _measures(threshold: float) -> dict[str, Measure[OneClass]]:
    benefit = AT_THRESHOLD["net_benefit"]
    paired = benefit.compare
    assert paired is not None
    return by_key(
        *select(ONE_CLASS, "log_loss", "brier_score", "auroc", "ici").values(),
        Measure(
            benefit.key,
            f"{benefit.title} at a risk of {percent(threshold)}",
            benefit.best,
            lambda one, alpha: benefit.compute(Cut.at(one, threshold), alpha),
            lambda a, b, alpha: paired(Cut.at(a, threshold), Cut.at(b, threshold), alpha),
        ),
    )
