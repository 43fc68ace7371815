"""A risk model site by site, and pooled by random effects."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntArray, IntervalKind, Label, Prevalence
from geostat.exceptions import InputError, warn
from geostat.inference.design import crossed
from geostat.inference.interval import UNDEFINED, Interval, without_limits
from geostat.inference.pooling import pool, prediction_limits
from geostat.inputs.censoring import CensoredOutcome
from geostat.inputs.columns import as_label
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.inputs.scores import read_scores
from geostat.inputs.vectors import read_vectors
from geostat.metrics.binary import OneClass, read_event
from geostat.metrics.measures import RISK, about_event, measure_frame, show
from geostat.metrics.site_effects import is_measurable, own_effects, working_effects
from geostat.tables import Summarised, Summary, Table, count, number

MOST_SITES = 1000
# With fewer events at a typical site, Hartung and Knapp's plain limits run short.
_SMALL_SITE = 25
# From the scale that each measure is pooled on, back to its own.
POOLED: dict[str, Callable[[Any], Any]] = {
    "auroc": expit,
    "observed_expected": np.exp,
    "intercept": np.positive,
    "slope": np.positive,
}


@dataclass(frozen=True, repr=False, eq=False)
class SiteMeasures(Summarised):
    """What ``site_measures`` returns.

    Attributes
    ----------
    sites
        Indexed by site and measure: ``cases``, ``events``, ``auroc``, ``observed_expected``, ``intercept``
        and ``slope``. ``pooled_value`` and ``pooled_se`` are what was pooled, on the logit for the AUROC and
        the log for O:E. For a small site, they differ from its own estimate and standard error.
    pooled
        Indexed by measure: the mean over sites with its limits, the variance ``tau2`` between sites on the
        pooling scale, the limits ``prediction_low`` and ``prediction_high`` for a new site, and ``n_sites``.
    event, alpha
        Those that were used.

    Examples
    --------
    >>> labels, risks = [0, 1, 0, 1, 0, 0] * 20, [0.2, 0.6, 0.7, 0.4, 0.1, 0.3] * 20
    >>> table = site_measures(labels, risks, ["x"] * 60 + ["y"] * 60).summary().tables[0]
    >>> [row[0] for row in table.rows]
    ['x', 'y', 'Pooled', 'A new site', 'Sites pooled']
    """

    sites: pd.DataFrame
    pooled: pd.DataFrame
    event: Label
    alpha: float

    def summary(self) -> Summary:
        """The sites on one page.

        Returns
        -------
        Summary
            A line for each site, for their mean, and for a new site.
        """

        def cell(line: pd.Series, low: str = "low", high: str = "high") -> str:
            return show(Interval(line["estimate"], line[low], line[high]), 2)

        rows = [
            [
                str(site),
                *(count(lines.loc[(site, key), "estimate"]) for key in ("cases", "events")),
                *(cell(lines.loc[(site, key)]) for key in POOLED),
            ]
            for site, lines in self.sites.groupby(level="site", sort=False)
        ]
        pooled = [line for _, line in self.pooled.iterrows()]
        rows.append(["Pooled", "", "", *map(cell, pooled)])
        rows.append(
            [
                "A new site",
                "",
                "",
                *(f"{number(p.prediction_low, 2)} to {number(p.prediction_high, 2)}" for p in pooled),
            ]
        )
        rows.append(["Sites pooled", "", "", *(count(line.n_sites) for line in pooled)])
        methods = "; ".join(self.pooled["method"].unique())
        note = (
            f"{100 * (1 - self.alpha):g}% intervals. Pooled by random effects ({methods}). "
            "A site with no events has no AUROC, intercept or slope of its own."
        )
        return Summary(
            f"The risk of {self.event}, by site",
            [Table("", ["", "cases", "events", "AUROC", "O:E", "intercept", "slope"], rows, note)],
        )


@shared
def site_measures(
    labels: Data,
    probs: Data,
    sites: Data,
    event: Label | None = None,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    floor: float | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> SiteMeasures:
    """Each site's events, AUROC, O:E, intercept and slope, and their random-effects means.

    Parameters
    ----------
    sites
        The site of each row. There may be up to 1,000.
    floor
        For the intercept and the slope, as in ``class_calibration``.
    intervals
        ``"standard"`` also pools as R's metafor does, by each site's own estimate and variance. With few
        events at each site that is biased, so the default is penalised quasi-likelihood (PQL).
    groups
        Patients within sites. Groups that are the sites themselves change nothing.

    Returns
    -------
    SiteMeasures
        A table by site, and a pooled one.

    References
    ----------
    Debray et al. (2017), A guide to systematic review and meta-analysis of prediction model performance.

    Examples
    --------
    >>> labels, risks = [0, 1, 0, 1, 0, 0] * 20, [0.2, 0.6, 0.7, 0.4, 0.1, 0.3] * 20
    >>> found = site_measures(labels, risks, ["x"] * 60 + ["y"] * 60)
    >>> float(found.sites.loc[("x", "events"), "estimate"]), round(float(found.pooled.estimate["auroc"]), 3)
    (20.0, 0.75)
    """
    check_fraction("alpha", alpha)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    rows = labels._rows if isinstance(labels, CensoredOutcome) else labels
    scores = read_scores(probs, classes=sample.scores.schema)
    vector = read_vectors({"labels": rows, "sites": sites}, scores)["sites"]
    vector = vector if sample.kept is None else vector[sample.kept]
    if pd.isna(vector).any():
        raise InputError(
            f"{sample.scores.name_row(int(np.argmax(pd.isna(vector))))} has no site. Fill or remove such "
            "rows."
        )
    try:
        codes, names = pd.factorize(vector, sort=True)
    except TypeError:
        codes, names = pd.factorize(vector)
    if sample.groups is not None and len(crossed(sample.groups, codes)[1]) == len(names):
        sample = sample.without_groups()
    whole = read_event(sample.with_intervals(intervals), event, floor)
    return measure_sites(whole, codes, list(map(as_label, names)), alpha)


def measure_sites(whole: OneClass, codes: IntArray, names: list[Label], alpha: float) -> SiteMeasures:
    if len(names) > MOST_SITES:
        raise InputError(
            f"There are {len(names):,} sites, and the limit is {MOST_SITES:,}. Pass patients as groups=."
        )
    sites = split_sites(whole, codes)
    intervals: dict[tuple[Label, str], Interval] = {}
    for name, one in zip(names, sites, strict=True):
        intervals |= {
            (name, "cases"): without_limits(one.sample.nobs),
            (name, "events"): without_limits(one.events),
        }
        intervals |= {
            (name, key): RISK[key].compute(one, alpha) if is_measurable(one) else UNDEFINED for key in POOLED
        }
    table, (pooled, effects) = measure_frame(intervals, ["site", "measure"]), pool_sites(sites, alpha)
    lines = {(name, key): line for key in POOLED for name, line in zip(names, effects[key], strict=True)}
    table[["pooled_value", "pooled_se"]] = [lines.get(place, (np.nan, np.nan)) for place in intervals]
    table["pooled_se"] **= 0.5
    return SiteMeasures(about_event(table, whole.name), about_event(pooled, whole.name), whole.name, alpha)


def split_sites(whole: OneClass, codes: IntArray) -> list[OneClass]:
    rows = (codes == code for code in range(codes.max() + 1))
    return [
        OneClass(within_site(whole.sample.subpopulation(own)), whole.column, whole.log_odds[own])
        for own in rows
    ]


def pool_sites(sites: list[OneClass], alpha: float) -> tuple[pd.DataFrame, dict[str, FloatArray]]:
    """The pooled table; and for each measure, each site's pooled value and its variance."""
    is_standard = sites[0].sample.design.is_standard
    are_small = bool(np.median([one.rarer_cases for one in sites]) < _SMALL_SITE)
    if is_standard and are_small:
        warn(
            f"A typical site has fewer than {_SMALL_SITE} events, so standard pooling is biased, and its "
            'intervals run short. The default, intervals="adjusted", allows for that.'
        )
    lines, effects = {}, {}
    for key, back in POOLED.items():
        working = None if is_standard else working_effects(sites, key)
        effects[key] = own_effects(sites, key) if working is None else working
        values, variances = effects[key][~np.isnan(effects[key][:, 0])].T
        found = pool(values, variances, alpha, is_modified=are_small and not is_standard)
        prediction = found.prediction if is_standard else prediction_limits(values, variances, alpha)
        method = found.method if working is None else f"PQL, {found.method}"
        with np.errstate(over="ignore"):
            lines[key] = [
                *back([found.mean, *found.limits]),
                method,
                found.tau2,
                *back(prediction),
                len(values),
            ]
    columns = ["estimate", "low", "high", "method", "tau2", "prediction_low", "prediction_high", "n_sites"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns).rename_axis("measure"), effects


def within_site(sample: Sample) -> Sample:
    """A claim about one site is about its own cases, which are independent if it is their only group."""
    sample = sample.without_groups() if sample.n_groups == 1 else sample
    return for_inference(sample) if sample.design.n_units > 1 else sample
