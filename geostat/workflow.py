"""Split, calibrate and certify in one call."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, Estimand, Fit, Label, Prevalence, Scale, Seed
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.model import GeometricCalibrationResults
from geostat.model.fitting import fit_map
from geostat.model.model import results_of
from geostat.rules.search import check_by
from geostat.rules.zone import NeutralZone
from geostat.rules.zone_fitting import Alpha, check_estimand, read_alphas, read_automate, zone_for
from geostat.splitting import as_cases, split_by_group
from geostat.tables import Summarised, Summary, count

FITS = get_args(Fit)


@dataclass(frozen=True, repr=False, eq=False)
class CertifiedCalibration(Summarised):
    """What ``calibrate_and_certify`` returns.

    Attributes
    ----------
    results
        The fit.
    zone
        The rule that was tested on the other rows. It holds the map; see its ``certified``. With ``by``, it
        is a ``SubgroupRule``.
    used_in_fit
        For each input row, whether it helped to fit the map.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1000)
    >>> found = gs.calibrate_and_certify(data.labels, data.probs, fit="temperature")
    >>> any("fitted on 400 cases" in note for note in found.summary().notes)
    True
    """

    results: GeometricCalibrationResults
    zone: NeutralZone
    used_in_fit: BoolArray | pd.Series
    _nobs: float | None = None

    def summary(self) -> Summary:
        """The certificate on one page.

        Returns
        -------
        Summary
            The zone's, with how the rows were split and the fit's warnings.
        """
        summary, others = self.zone.summary(), "the others"
        if self._nobs is not None:
            others = f"the other {count(self._nobs - self.results.nobs)}"
        if self.zone.n_groups is not None:
            others += ", with no group in both"
        split = (
            f"The map was fitted on {count(self.results.nobs)} cases, and the threshold tested on {others}. "
            "Refitting the map, or trying other seeds until one certifies, voids the guarantee."
        )
        if reads := self.results.calibrator._needs:
            split += f" The map also reads {list_names(reads)}."
        warned = [f"Warning: {message}" for message in self.results.warnings]
        return replace(summary, notes=[*summary.notes, split, *warned])


@shared
def calibrate_and_certify(
    labels: Data,
    probs: Data,
    *,
    alpha: Alpha = 0.05,
    delta: float = 0.05,
    automate: Iterable[Label] | None = None,
    fit: Fit = "regularized",
    fit_share: float = 0.4,
    estimand: Estimand = "row",
    sensitivity: float = 1.0,
    scale: Scale = "probability",
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    covariates: Data = None,
    by: str | None = None,
    shared_threshold: bool = False,
    rng: Seed = 0,
) -> CertifiedCalibration:
    """Fit the map on a random part of the rows, and certify a neutral zone on the rest.

    Parameters
    ----------
    alpha
        The error rate allowed among automated cases, or a mapping that gives one for each predicted class.
    automate
        The only classes that may be decided. If the labels say whether an answer was right, ``[True]`` keeps
        the answers that are surely right, and defers the rest.
    fit
        The model's ``fit_regularized``, its ``fit_update``, or a ``structure`` of its ``fit``.
    fit_share
        The share that fits the map. No group is in both parts.
    estimand
        As in ``deferral.fit_neutral_zone``, which says when the guarantee is exact.
    covariates
        A frame of other columns. The map is fitted with all of them but ``by``.
    by, shared_threshold
        A column in each of whose levels the guarantee must hold, as in ``deferral.fit_neutral_zone``.

    Returns
    -------
    CertifiedCalibration
        The fit and the zone.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(5000, spread=4.0, group_size=2)
    >>> calibrate_and_certify(data.labels, data.probs, groups=data.groups, fit="full").zone.certified
    True
    """
    check_fraction("fit_share", fit_share)
    check_by(by, covariates, has_use=True)
    design, factors = (freq_weights, sampling_weights, prevalence, groups), [] if by is None else [by]
    given = read_sample(
        labels,
        probs,
        classes,
        *design,
        scale=scale,
        covariates=covariates,
        factors=factors,
        allow_censored=True,
    )
    chosen = read_automate(automate, given)
    read_alphas(alpha, given, chosen)
    check_estimand(estimand, given)
    sample = as_cases(given)
    in_fit = split_by_group(sample, [fit_share, 1 - fit_share], rng) == 0
    first = sample.take(in_fit)
    of_the_map = {name: column for name, column in first.covariates.items() if name != by}
    results = fit_sample(
        replace(first, scores=replace(first.scores, covariates=of_the_map)), fit, scale, floor
    )
    zone = zone_for(
        sample.take(~in_fit),
        results.calibrator,
        alpha,
        delta,
        estimand,
        automate=chosen,
        sensitivity=sensitivity,
        by=by,
        shared_threshold=shared_threshold,
    )
    if len(in_fit) > len(given.labels):
        counts = given.design.row_counts
        in_fit = np.logical_or.reduceat(in_fit, (np.cumsum(counts) - counts).astype(np.intp))
    used = np.zeros(len(probs), dtype=bool)
    used[slice(None) if given.kept is None else given.kept] = in_fit
    index = None if given.scores.index is None else probs.index
    return CertifiedCalibration(
        results, zone, replace(given.scores, index=index).wrap_rows(used, "used_in_fit"), sample.nobs
    )


def fit_sample(
    sample: Sample,
    fit: str,
    scale: str,
    floor: float | None,
    cov_type: str | None = None,
    reference: Label | None = None,
) -> GeometricCalibrationResults:
    """The model's fit to rows that are already checked."""
    return results_of(fit_map(sample, fit, scale, floor, cov_type, reference))
