"""The areas under the ROC curve, with DeLong's variance, and under the precision-recall curve."""

import numpy as np
from scipy.special import expit, logit, ndtri

from geostat._types import BoolArray, FloatArray
from geostat.inference.design import SamplingDesign, student_quantile, sum_by
from geostat.inference.interval import UNDEFINED, Interval, clipped, without_limits
from geostat.inference.means import Spread, unseen_difference
from geostat.inference.proportions import binomial_limits
from geostat.inference.standard import standard_interval, survey_interval, wald_interval

# DeLong's limits need an area up to the first, or else this many misranked cases of the rarer outcome.
MODERATE_AREA = 0.8
LEAST_MISRANKED = 10.0


def auroc_influence(score: FloatArray, event: BoolArray, weights: FloatArray) -> tuple[float, FloatArray]:
    """The chance that an event outscores a non-event, with ties as half, and each row's influence on it."""
    level = np.unique(score, return_inverse=True)[1]
    events, others = sum_by(level, weights * event), sum_by(level, weights * ~event)
    n_events, n_others = events.sum(), others.sum()
    if n_events == 0 or n_others == 0:
        return np.nan, np.full(len(score), np.nan)
    beats = (np.cumsum(others) - others / 2) / n_others
    beaten = 1 - (np.cumsum(events) - events / 2) / n_events
    area = min(float(events @ beats / n_events), 1.0)
    return area, np.where(event, (beats[level] - area) / n_events, (beaten[level] - area) / n_others)


def delong_spread(influence: FloatArray, event: BoolArray, design: SamplingDesign) -> Spread:
    """DeLong's variance, from each outcome's own mean square. Groups are summed first, as by Obuchowski."""
    shares = [design.unit_sums(side) / (design.weights @ side) for side in (event, ~event)]
    own = [share if design.groups is None else share[design.groups] for share in shares]
    inflation = 1 / np.sqrt(np.maximum(1 - np.where(event, *own), 1e-12))
    errors = design.case_errors(influence)
    rarer = max(shares, key=lambda share: float(design.unit_counts @ share**2))
    return Spread.of_deviations(errors, design.unit_totals(errors * inflation), rarer, design)


def _standard_interval(
    estimate: float, influence: FloatArray, event: BoolArray, design: SamplingDesign, alpha: float
) -> Interval:
    """As R's pROC gives it, for an area or for a difference of two."""
    if not design.is_simple:
        return survey_interval(estimate, design.case_errors(influence), design, alpha)
    spread = delong_spread(influence, event, design)
    if spread.units < 1 + 1e-9:
        return without_limits(estimate)
    return wald_interval(estimate, spread.variance, alpha, "DeLong")


def _variance_name(design: SamplingDesign) -> str:
    name = "DeLong" if design.groups is None else "Obuchowski"
    return f"weighted {name}" if design.is_weighted else name


def auroc_interval(score: FloatArray, event: BoolArray, design: SamplingDesign, alpha: float) -> Interval:
    """DeLong's interval on the log-odds scale, which keeps it inside [0, 1]."""
    area, influence = auroc_influence(score, event, design.weights)
    if np.isnan(area):
        return UNDEFINED
    if design.is_standard:
        return clipped(_standard_interval(area, influence, event, design, alpha), 0.0, 1.0)
    found = _delong_interval(area, influence, event, design, alpha)
    if design.sampling_weights is None or design.class_weights is not None or np.isnan(found.low):
        return found
    return _with_unseen_case(found, score, event, design, alpha)


def _with_unseen_case(
    found: Interval, score: FloatArray, event: BoolArray, design: SamplingDesign, alpha: float
) -> Interval:
    """An audit may see none of the rarer outcome among its heavy rows. Allow for one, ranked as they are."""
    weights, squares = design.weights, design.weights * design.case_weights
    if weights @ event > weights @ ~event:
        score, event = -score, ~event
    typical_event, typical_other = (squares @ side / (weights @ side) for side in (event, ~event))
    if typical_other <= 1.5 * typical_event:
        return found
    level = np.unique(score, return_inverse=True)[1][~event]
    others, heaviest = sum_by(level, weights[~event]), float(design.case_weights.max())
    beats = np.average((np.cumsum(others) - others / 2)[level], weights=squares[~event]) / others.sum()
    area, low, high = found.estimate, found.low, found.high
    step, z = float((beats - area) * heaviest / (weights @ event + heaviest)), ndtri(1 - alpha / 2)
    if step < 0:
        low = max(area + step - float(np.hypot(area - low, z * step)), 0.0)
    else:
        high = min(area + step + float(np.hypot(high - area, z * step)), 1.0)
    return Interval(area, low, high, f"{found.method}, with an unseen case")


def _delong_interval(
    area: float, influence: FloatArray, event: BoolArray, design: SamplingDesign, alpha: float
) -> Interval:
    spread = delong_spread(influence / max(area * (1 - area), 1e-12), event, design)
    # The area varies no more than the share won of a set of disjoint pairs, and there is one such pair
    # for each unit of the rarer outcome. That gives limits even when the sample shows no variance.
    low, high = (float(limit) for limit in binomial_limits(area * spread.units, spread.units, alpha))
    if spread.units < 1 + 1e-9 or not 1e-12 < area < 1 - 1e-12 or spread.variance < 1e-20:
        return Interval(area, low, high, "Clopper-Pearson on disjoint pairs")
    centre, name = logit(area), f"{_variance_name(design)}, logit"
    is_ample = design.groups is None and spread.units * min(area, 1 - area) >= LEAST_MISRANKED
    if is_ample or max(area, 1 - area) <= MODERATE_AREA:
        margin = student_quantile(np.inf if is_ample else spread.units, alpha) * spread.variance**0.5
        return Interval(area, float(expit(centre - margin)), float(expit(centre + margin)), name)
    # At an area of 0.8, one more rare case, ranked at random, moves the log-odds by about this much.
    step = 2.0 * max(design.case_weights[side].max() / (design.weights @ side) for side in (event, ~event))
    below, above, _ = spread.margins(alpha, (step, step))
    low, high = max(float(expit(centre - below)), low), min(float(expit(centre + above)), high)
    return Interval(area, low, high, f"{name}, small-sample")


def auroc_difference(
    first: FloatArray, second: FloatArray, event: BoolArray, design: SamplingDesign, alpha: float
) -> Interval:
    """The second score's area less the first's, by DeLong's paired variance."""
    (before, u), (after, v) = (auroc_influence(score, event, design.weights) for score in (first, second))
    change = after - before
    if np.isnan(change):
        return UNDEFINED
    if design.is_standard:
        return _standard_interval(change, v - u, event, design, alpha)
    spread, name = delong_spread(v - u, event, design), f"{_variance_name(design)}, paired"
    if spread.units < 1 + 1e-9:
        return without_limits(change)
    # Where few cases differ: one more event, or non-event, that moves past a quarter of the others.
    shares = [design.weights_if(design.labels[side][0]) / (design.weights @ side) for side in (event, ~event)]
    unseen = unseen_difference(np.abs(second - first) > 1e-12, np.maximum(*shares) / 4, design)
    if design.sampling_weights is not None:
        # Or one more at the largest weight, which the two scores place as differently as a typical case.
        places = (v - u) * np.where(event, design.weights @ event, design.weights @ ~event)
        unseen = max(unseen, design.mean(places**2) ** 0.5 * float(np.max(shares)))
    misranked = spread.units * min(before, after, 1 - before, 1 - after)
    if not unseen and design.groups is None and misranked >= LEAST_MISRANKED:
        return wald_interval(change, spread.variance, alpha, name)
    # One more rare case, which the two scores rank as differently as they do a typical one.
    step = max((spread.iid_variance / spread.units) ** 0.5, unseen)
    below, above, _ = spread.margins(alpha, (step, step))
    return clipped(Interval(change, change - below, change + above, f"{name}, small-sample"), -1.0, 1.0)


def average_precision_interval(
    score: FloatArray,
    event: BoolArray,
    design: SamplingDesign,
    alpha: float,
    outcome_weights: tuple[FloatArray, FloatArray],
) -> Interval:
    """The mean precision at the events' own scores, by its influence values, on the log-odds."""
    level = np.unique(-score, return_inverse=True)[1]

    def curve(weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """From the highest score down: the events at each, and the events and cases so far."""
        events = sum_by(level, weights * event)
        return events, np.cumsum(events), np.maximum(np.cumsum(sum_by(level, weights)), 1e-100)

    def area_of(resample: SamplingDesign) -> float:
        events, hits, called = curve(resample.weights)
        return float(events @ (hits / called) / hits[-1])

    events, hits, called = curve(design.weights)
    precision, total = hits / called, float(hits[-1])
    area = min(float(events @ precision) / total, 1.0)
    below, precision_below = (np.cumsum((events * v / called)[::-1])[::-1][level] for v in (1.0, precision))
    influence = (event * (precision[level] - area + below) - precision_below) / total
    if design.is_standard:
        return clipped(standard_interval(area_of, influence, design, alpha), 0.0, 1.0)
    # One more case lowers it as an event ranked last, or as a non-event ahead of nine events in ten.
    is_high = hits[level] <= total / 2
    high_event, high_other = (each[is_high].max(initial=each.min()) for each in outcome_weights)
    last_event = outcome_weights[0].max()
    # Where non-events are sampled more thinly than events, one that is further ahead can go unseen.
    is_behind = hits >= total / 10 * min(high_event / high_other, 1.0)
    diluted = float(events @ (hits / (called + high_other * is_behind))) / total
    fall = max(area * last_event / (total + last_event), area - diluted)
    rise = area**0.5 * (1 - area) * high_event / (total + high_event)
    spread = Spread.of(influence, design, event.astype(np.float64))
    if spread.units < 1 + 1e-9:
        return without_limits(area)
    down, up, method = spread.margins(alpha, (fall, rise))
    low, high = area - down, 1.0
    if area < 1 - 1e-9:
        low, high = expit(logit(area) + np.array([-down, up]) / (area * (1 - area)))
    # Near 1 the log-odds stretch a fall without bound.
    return Interval(area, float(max(low, area - 1.5 * down, 0.0)), float(high), f"{method}, logit")
