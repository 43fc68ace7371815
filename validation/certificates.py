"""Every kind of guarantee, and whether one is false in a population. Any study can run them all."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import geostat as gs
from geostat.inputs.sample import Sample, read_sample
from geostat.rules.base import DecisionRule


def halves(probs: NDArray) -> pd.DataFrame:
    """A covariate with two levels, which late digits of the last probability fix."""
    return pd.DataFrame({"half": np.floor(np.log(probs[:, -1] + 1e-300) * 1009) % 2 == 0})


def zone(error: float, labels: object, probs: NDArray, **options: object) -> DecisionRule:
    if "by" in options:
        options["covariates"] = halves(probs)
    return gs.deferral.fit_neutral_zone(labels, probs, alpha=error, **options)


def zone_by_class(error: float, labels: object, probs: NDArray, **options: object) -> DecisionRule:
    return zone(dict.fromkeys(range(probs.shape[1]), error), labels, probs, **options)


def triage(key: str, error: float, labels: object, probs: NDArray, **options: object) -> DecisionRule:
    if "by" in options:
        options["covariates"] = halves(probs)
    return gs.decisions.fit_triage(labels, probs, probs.shape[1] - 1, **{f"min_{key}": 1 - error}, **options)


def sets(error: float, labels: object, probs: NDArray, **options: object) -> DecisionRule:
    return gs.deferral.fit_prediction_sets(labels, probs, coverage=1 - error, **options)


# By name: the rate that is bounded, and ``fit(error allowed, labels, probs, **design)``. The event is last.
CERTIFICATES: dict[str, tuple[str, Callable[..., DecisionRule]]] = {
    "zone": ("automated_error", zone),
    "zone for each class": ("automated_error", zone_by_class),
    "zone for each level": ("automated_error", partial(zone, by="half")),
    "zone shared by levels": ("automated_error", partial(zone, by="half", shared_threshold=True)),
    **{key: (key, partial(triage, key)) for key in ("sensitivity", "specificity", "npv", "ppv")},
    "sensitivity in each level": ("sensitivity", partial(triage, "sensitivity", by="half")),
    "prediction sets": ("coverage", sets),
    "prediction sets for each class": ("coverage", partial(sets, per_class=True)),
}


def as_population(
    labels: NDArray, probs: NDArray, shares: NDArray | None = None, covariates: pd.DataFrame | None = None
) -> Sample:
    """Rows that are a whole population, each with its share of it."""
    covariates = halves(probs) if covariates is None else covariates
    return read_sample(labels, probs, sampling_weights=shares, covariates=covariates)


def outcome(rule: DecisionRule, population: Sample) -> tuple[float, bool]:
    """The share of the population that the rule decides, and whether any of its guarantees is false there."""
    decided = rule._decided(population.with_probs(rule._calibrate(population.scores)))
    is_false = False
    for guarantee in rule._guarantees:
        among, wrong = guarantee.errors(decided)
        is_false |= population.weights @ (among * (wrong - guarantee.most_error)) > 1e-9
    return population.mean(~decided.deferred), bool(is_false)
