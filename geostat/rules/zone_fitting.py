"""Fit a neutral zone: the public function, and the reading of its targets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, overload

import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, Label, Prevalence
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.exceptions import InputError
from geostat.inference.design import EstimatedShares
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.rules.search import read_for_rule
from geostat.rules.subgroups import SubgroupRule
from geostat.rules.zone import (
    ESTIMANDS,
    NeutralZone,
)
from geostat.rules.zone_search import ZoneSearch

Alpha = float | Mapping[Any, float | None]


@overload
def fit_neutral_zone(labels: Data, probs: Data, *, by: str, **options: Any) -> SubgroupRule: ...
@overload
def fit_neutral_zone(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha | None = None,
    delta: float = 0.05,
    automate: Iterable[Label] | None = None,
    method: Literal["certified", "plugin"] = "certified",
    estimand: Literal["row", "group"] = "row",
    sensitivity: float = 1.0,
    threshold: float | None = None,
    deferral_rate: float | None = None,
    calibrator: Any = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | EstimatedShares | None = None,
    groups: Data = None,
    covariates: Data = None,
    by: None = None,
    shared_threshold: bool = False,
) -> NeutralZone: ...
@shared  # type: ignore[misc]  # The first overload does not spell out the options again.
def fit_neutral_zone(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha | None = None,
    delta: float = 0.05,
    automate: Iterable[Label] | None = None,
    method: Literal["certified", "plugin"] = "certified",
    estimand: Literal["row", "group"] = "row",
    sensitivity: float = 1.0,
    threshold: float | None = None,
    deferral_rate: float | None = None,
    calibrator: Any = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | EstimatedShares | None = None,
    groups: Data = None,
    covariates: Data = None,
    by: str | None = None,
    shared_threshold: bool = False,
) -> NeutralZone | SubgroupRule:
    """Find a threshold on the reliability score R, below which cases go to a person.

    The rows must be ones that neither the classifier nor the calibrator was fitted on;
    ``gs.calibrate_and_certify`` sees to the second.

    Parameters
    ----------
    alpha
        The error rate allowed among automated cases, 0.05 by default, or a mapping that gives one for each
        predicted class. There, None means that the class is never automated.
    delta
        The chance allowed that the promise is broken, over all classes together.
    automate
        The only classes that may be decided; every other case is deferred. If the labels say whether an
        answer was right, ``[True]`` keeps the answers that are surely right, and not also those that are
        surely wrong.
    method
        ``"certified"``: with probability at least ``1 - delta``, the true error is at most alpha. That is
        exact for independent rows of equal weight, and otherwise approximate. If no threshold can be
        certified, the zone defers everything. ``"plugin"``: the smallest threshold whose error on these
        rows is at most alpha, which is the paper's rule and misses alpha up to half the time.
    estimand
        With ``groups``, whose error is bounded. ``"row"``: that of a random row, which assumes that no kind
        of group much larger than those seen was missed. ``"group"``: that of a random row of a random group,
        so that each group counts once. This holds in finite samples.
    sensitivity
        The lambda of R. It rescales the threshold, and changes no decision.
    threshold
        A value of R fixed before the rows were seen, to certify with all of delta in place of a search.
    deferral_rate
        With ``method="plugin"``, defer at most this share of the rows, in place of aiming at alpha.
    calibrator
        A calibrator or fitted results. ``probs`` are then the classifier's own outputs, here and in the
        zone's methods, and the zone is saved with the calibrator.
    prevalence
        The class shares of the population to certify for, if they are not those of the rows. What
        ``gs.monitoring.estimate_prevalence`` returns brings its error with it, and that is allowed for. Move
        the map to those shares first, with ``gs.calibrators.shift_prevalence``, or less will be automated.
    covariates
        A frame with the column ``by``, and any that the calibrator reads.
    by
        A column, such as an age band, in each of whose levels the guarantee must hold. The levels share
        delta.
    shared_threshold
        With ``by``, find thresholds that hold in every level at once, so that no decision depends on the
        level.

    Returns
    -------
    NeutralZone or SubgroupRule
        The second with ``by``. Both have ``decide``, ``evaluate`` and ``summary``.

    References
    ----------
    Angelopoulos, Bates, Candes, Jordan and Lei (2021), Learn then Test.

    Examples
    --------
    >>> [fit_neutral_zone([1] * n, [0.9] * n, alpha=0.05).certified for n in (58, 59)]
    [False, True]
    """
    estimated = prevalence if isinstance(prevalence, EstimatedShares) else None
    shares = prevalence.estimate if isinstance(prevalence, EstimatedShares) else prevalence
    design = freq_weights, sampling_weights, shares, groups
    sample, fitted = read_for_rule(
        labels, probs, calibrator, classes, design, covariates, by, must_be_unseen=method == "certified"
    )
    if alpha is not None and deferral_rate is not None and method == "plugin":
        raise InputError("alpha and deferral_rate each fix the threshold. Give only one of them.")
    zone: NeutralZone | SubgroupRule = zone_for(
        sample,
        fitted,
        0.05 if alpha is None else alpha,
        delta,
        estimand,
        automate=automate,
        method=method,
        sensitivity=sensitivity,
        threshold=threshold,
        deferral_rate=deferral_rate,
        estimated=estimated,
        by=by,
        shared_threshold=shared_threshold,
    )
    return zone


def zone_for(
    sample: Sample,
    calibrator: Calibrator | None,
    alpha: Alpha,
    delta: float,
    estimand: str = "row",
    *,
    automate: Iterable[Label] | None = None,
    **options: Any,
) -> Any:
    """For a classifier's checked outputs. The ``options`` are those of ``ZoneSearch``."""
    check_estimand(estimand, sample)
    chosen = read_automate(automate, sample)
    alphas = read_alphas(alpha, sample, chosen)
    if len(alphas) > 1:
        chosen = None
    search = ZoneSearch(alphas=alphas, automate=chosen, delta=delta, estimand=estimand, **options)
    return search.run(as_forecast(sample, "probability", calibrator), calibrator)


def check_estimand(estimand: str, sample: Sample) -> None:
    check_choice("estimand", estimand, ESTIMANDS)
    if estimand == "group" and sample.groups is None:
        raise InputError('estimand="group" counts each group once, so it needs groups=.')
    if estimand == "group" and sample.design.is_weighted:
        raise InputError(
            'estimand="group" holds for groups drawn at random, not with sampling_weights or prevalence. '
            "Leave one of them out."
        )


def read_automate(automate: Iterable[Label] | None, sample: Sample) -> list[Label] | None:
    """The classes that may be decided, in the order of the columns, or None for all."""
    if automate is None:
        return None
    if isinstance(automate, str | Mapping) or not isinstance(automate, Iterable):
        raise InputError(
            f"automate must be a list of classes, such as [{sample.classes[-1]!r}], not {automate!r}."
        )
    columns = sorted({sample.scores.schema.position(name, "automate") for name in automate})
    if not columns:
        raise InputError("automate lists no class, so nothing could be automated. List one, or leave it out.")
    return [sample.classes[j] for j in columns]


def read_alphas(alpha: Alpha, sample: Sample, automate: Sequence[Label] | None = None) -> list[float | None]:
    """One alpha, or one for each class in the order of the columns."""
    if not isinstance(alpha, Mapping | pd.Series):
        check_fraction("alpha", alpha)
        return [float(alpha)]
    given: dict[Label, float | None] = {}
    for key, value in alpha.items():
        name = sample.classes[sample.scores.schema.position(key, "alpha's key")]
        if value is None or (isinstance(alpha, pd.Series) and pd.isna(value)):
            given[name] = None
        else:
            check_fraction(f"alpha[{name!r}]", value)
            given[name] = float(value)
    if absent := [name for name in automate or sample.classes if name not in given]:
        raise InputError(f"alpha has no value for class {list_names(absent)}. Give one for every class.")
    with_alpha = [name for name in sample.classes if given.get(name) is not None]
    if not with_alpha:
        raise InputError("Every class's alpha is None, so nothing could be automated. Give one a value.")
    if automate is not None and with_alpha != list(automate):
        raise InputError(
            f"automate lists {list_names(automate)}, but alpha has values for {list_names(with_alpha)}. Make "
            "them agree."
        )
    return [given.get(name) for name in sample.classes]
