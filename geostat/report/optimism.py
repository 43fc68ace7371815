"""How much a map's own rows flatter it, by the bootstrap (Efron, 1983; Harrell, Lee and Mark, 1996)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import IntArray
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.exceptions import EstimationError, InputError
from geostat.inputs.order import canonical_order
from geostat.inputs.sample import Sample
from geostat.metrics.binary import fit_coefficient, one_class
from geostat.metrics.scores import row_brier, row_log_loss

RESAMPLES = 200


def optimism(
    sample: Sample, fit: Callable[[Sample], Calibrator], event: int | None, seed: int
) -> dict[Any, float]:
    """Each figure on a resample, less that of the resample's map on the sample itself.

    ``fit`` is repeated whole, with any choice of structure. The keys are measures, or the event with a
    measure.
    """
    sample = sample.take(canonical_order(sample))
    rng, gaps = np.random.default_rng(seed), []
    for _ in range(RESAMPLES):
        with suppress(EstimationError, InputError):
            resample = _resample(sample, rng)
            calibrator = fit(resample)
            apparent, tested = (
                _figures(as_forecast(each, calibrator.scale, calibrator), event)
                for each in (resample, sample)
            )
            gaps.append({key: apparent[key] - tested[key] for key in apparent})
    if len(gaps) < 0.9 * RESAMPLES:
        raise InputError(
            "The cases are too few to refit the map on resamples of them. Assess them with raw=True."
        )
    return {key: float(pd.Series([gap[key] for gap in gaps]).mean()) for key in gaps[0]}


def _resample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Whole groups; or cases, within each class if the rows were sampled by class."""
    if sample.groups is None:
        strata = np.zeros_like(sample.labels) if sample.design.prevalence is None else sample.labels
        return sample.take(np.concatenate([rng.choice(rows, len(rows)) for rows in _members(strata)]))
    members = _members(sample.groups)
    drawn = [members[group] for group in rng.integers(len(members), size=len(members))]
    taken = sample.take(np.concatenate(drawn))
    return replace(
        taken, design=replace(taken.design, groups=np.repeat(np.arange(len(drawn)), list(map(len, drawn))))
    )


def _members(codes: IntArray) -> list[IntArray]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _figures(sample: Sample, event: int | None) -> dict[Any, float]:
    found: dict[Any, float] = {
        "accuracy": sample.mean(sample.correct),
        "log_loss": sample.mean(row_log_loss(sample, floor=1e-300)),
        "brier_score": sample.mean(row_brier(sample)),
    }
    if event is not None:
        one = one_class(sample.without_groups(), event)
        found[event, "brier_score"] = sample.mean((one.event - one.risk) ** 2)
        uncertainty, place = fit_coefficient(one, "slope")
        found[event, "slope"] = float(uncertainty.fit.theta[place])
    return found
