"""Watch a log of predictions for harm, and for change."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from geostat._docstrings import shared
from geostat._types import Data, Label, Seed
from geostat.calibrators.base import as_calibrator, read_with, rows_fitted_on
from geostat.deployable import Deployable
from geostat.exceptions import InputError, warn
from geostat.inputs.censoring import CensoredOutcome
from geostat.inputs.columns import Schema
from geostat.inputs.copies import copies_caution
from geostat.inputs.event import event_column, guessed_event_caution
from geostat.inputs.options import check_count, check_fraction
from geostat.inputs.order import shuffled_rows
from geostat.inputs.scores import Scores
from geostat.monitoring.cases import Cases, in_order_of_time, lost_labels, read_cases
from geostat.monitoring.detectors import ChangeDetector, calibration_bets, output_bets
from geostat.monitoring.harm import HarmDetector, audit_cautions
from geostat.monitoring.limits import LimitReader
from geostat.monitoring.periods import Period, period_table, split_periods
from geostat.monitoring.watch import Watch
from geostat.rules.base import DecisionRule

LEAST_REFERENCE = 200
# A fifth of the reference, up to this many rows, shapes the bets.
_MOST_PILOT = 2000


@shared
def monitor(
    labels: Data,
    probs: Data,
    *,
    reference: Sequence[Data],
    rule: DecisionRule[Any] | None = None,
    audited: Data = None,
    horizon: int = 100_000,
    delta: float = 0.05,
    calibrator: Any = None,
    deferred_labelled: bool = True,
    times: Data = None,
    period: Period | None = None,
    classes: Iterable[Any] | None = None,
    groups: Data = None,
    rng: Seed = 0,
    limits: Mapping[str, Any] | None = None,
    event: Label | None = None,
    threshold: float | None = None,
    label_delay: int | str | timedelta | None = None,
    covariates: Data = None,
    reference_covariates: Data = None,
    by: str | Sequence[str] | None = None,
    subgroup_limits: Mapping[str, Any] | None = None,
) -> Watch:
    """Look for a broken limit or guarantee, and for change, with few false alarms.

    If nothing changes, and every limit and guarantee holds, the chance of any alarm in the first ``horizon``
    cases is at most ``delta``, however often one looks. An alarm of harm keeps that bound whatever else
    changes, while the limits hold of the cases that are read: with ``by``, in every level, and with
    ``groups``, of first cases. No state is kept: run it on the whole log each time, with the same arguments.

    Parameters
    ----------
    labels
        Each case's true class, missing where it is not known yet. None if there are no labels.
    probs
        The classifier's outputs, in order of prediction unless there are ``times``.
    reference
        ``(labels, probs)``, or with groups ``(labels, probs, groups)``: a random sample from before
        deployment, of at least 200 rows that neither the classifier nor the map was fitted on.
    rule
        A neutral zone or another rule. Its calibrator is applied, and its guarantees are watched.
    audited
        Whether each case was drawn at random to be labelled. Without it, every case is due a label.
    horizon
        The number of cases that delta is spent over.
    delta
        The chance allowed of any false alarm.
    calibrator
        A map to apply first, if there is no rule.
    deferred_labelled
        With ``audited``, whether every deferred case is due a label too.
    times
        When each case was predicted: dates, ISO 8601 text, or numbers. The log is sorted by them.
    period
        What the figures are reported by: a span of the calendar, or a number of cases. By default days,
        weeks or months, as the log is long, or with no dates a twentieth of the horizon. It has no bearing
        on the alarms.
    groups
        Each row's patient or other cluster. The detectors use only each group's first case.
    limits
        Limits by their names in a plan, such as ``{"max_observed_expected": 1.25}``. Each that bounds a mean
        is watched, and the result lists the others.
    event
        The class that O:E, sensitivity and the like are about. By default the rule's, or the usual one of two
        classes. With more classes and no event, a limit on O:E holds for each.
    threshold
        The risk from which a case is called positive, for limits on sensitivity and the like.
    label_delay
        How long a label may take: a number of cases, a ``timedelta``, or text such as ``"30 days"``. One that
        is missing for longer is lost, and is no longer waited for.
    covariates
        A frame of the log's other columns. Those that moved most during an episode are listed.
    reference_covariates
        The same for the reference. They are required if the map or the rule reads covariates.
    by
        Columns of ``covariates``. The limits and guarantees are also watched in each of their levels.
    subgroup_limits
        Limits for each of those levels, which replace any of the same name in ``limits``.

    Returns
    -------
    Watch
        With ``verdict``, ``is_harmed``, ``alarms``, ``episodes``, ``periods`` and ``summary()``.

    References
    ----------
    Shin, Ramdas and Rinaldo (2024), E-detectors: a nonparametric framework for sequential change detection.

    Vovk (2021), Testing randomness online.

    Examples
    --------
    Simulated risks, of which the event becomes more common from case 2,000 on.

    >>> rng = np.random.default_rng(1)
    >>> risk = rng.beta(2, 6, 6000)
    >>> event = rng.random(6000) < np.where(np.arange(6000) < 4000, risk, 1.8 * risk)
    >>> reference, limits = (event[:2000], risk[:2000]), {"max_observed_expected": 1.25}
    >>> watch = monitor(event[2000:], risk[2000:], reference=reference, limits=limits)
    >>> watch.verdict, watch.alarms.loc["limits", "direction"]
    ('a limit is broken', 'O:E of 1 above 1.25')
    """
    check_fraction("delta", delta)
    check_count("horizon", horizon)
    _refuse_censored(labels)
    deployed = _deployed(rule, calibrator)
    by = _segment_columns(by, covariates, subgroup_limits)
    if groups is None and rule is not None and rule._n_groups:
        raise InputError(
            "The rule was certified on groups, whose rows would raise false alarms. Give the groups of the "
            "log and of the reference; if each row is its own case, give any unique ids."
        )
    if reference_covariates is not None and covariates is None:
        raise InputError("reference_covariates are of no use without the log's. Pass those as covariates=.")
    if label_delay is not None and labels is None:
        raise InputError("label_delay is about labels, and the log has none. Leave it out.")
    earlier, scores, cautions = _read_reference(
        reference, reference_covariates, deployed, calibrator, classes, groups is not None
    )
    if labels is not None and not earlier.is_labelled.all():
        raise InputError("The log has labels, so the reference needs them too. Pass (labels, probs).")

    schema, vectors = scores.schema, {"labels": labels, "audited": audited, "groups": groups, "times": times}
    # Each use has its own generator, so that a longer log leaves the earlier draws as they were.
    shuffling, splitting, for_labels, for_outputs = np.random.default_rng(rng).spawn(4)
    given = read_cases(probs, vectors, schema, deployed, covariates, by, scores)[0]
    if not len(given):
        raise InputError("The log has no cases. Pass at least one.")
    log, in_reference, used = in_order_of_time(earlier, given, schema, shuffling)
    periods = split_periods(log.times, len(log), period, horizon)
    due = log.audited | (log.deferred & deferred_labelled)
    lost = lost_labels(log, due, label_delay)
    cautions += _overlap(earlier, log, schema) + audit_cautions(log)

    reader = LimitReader(schema, rule, _event(scores, rule, event, threshold), threshold)
    whole, unwatched = reader.read(limits)
    each, also_unwatched = reader.read(limits, subgroup_limits) if by else ([], {})
    guarantees = reader.guarantees()
    if by and not each and not guarantees:
        raise InputError(
            "by= watches limits and guarantees in each segment, and there are none. Give limits."
        )
    if event is None and labels is not None and reader.assumes_event(limits, subgroup_limits):
        caution = guessed_event_caution(scores, earlier.as_sample(schema).design)
        if caution:
            cautions.append(caution)

    n_detectors = 2 + bool(guarantees) + bool(whole or each)
    line, end_line = math.log(n_detectors * horizon / delta), math.log(horizon / delta)
    firsts = earlier[in_reference]
    change = ChangeDetector(*_split(firsts, schema, splitting), schema.classes, line)
    detector = HarmDetector(
        log, firsts, schema, used, lost, by, labels is not None, line, end_line, delta / n_detectors
    )
    detector.check_audit(guarantees)
    changes = {"outputs": change.watch(output_bets, log, used, for_outputs)}
    if labels is not None:
        ranked = used & due & ~lost
        # Skipping a label that may yet come would favour the outcomes that are known soonest.
        waiting = np.flatnonzero(ranked & ~log.is_labelled)
        read = slice(waiting[0] if len(waiting) else None)
        changes["calibration"] = change.watch(
            calibration_bets, log[read], ranked[read], for_labels, by_deferral=audited is not None
        )
    # Nothing was guaranteed or accepted of a group's first cases, and a plug-in zone guarantees nothing.
    is_unproved = groups is not None or (rule is not None and not rule._guarantees)
    harms = {
        "error": detector.watch(guarantees, guarantees if by else [], is_eased=is_unproved),
        "limits": detector.watch(whole, each, is_eased=groups is not None),
    }
    harms["limits"] = replace(
        harms["limits"], unwatched={**unwatched, **also_unwatched, **harms["limits"].unwatched}
    )

    decisions = None if rule is None else rule._right_decisions
    measure = partial(
        period_table, schema=schema, decisions=decisions, event=reader.event, threshold=threshold
    )
    watch = Watch(
        changes,
        harms,
        log,
        earlier,
        used=used,
        due=due,
        lost=lost,
        measure_periods=partial(measure, log, due, periods, lost=None if label_delay is None else lost),
        measure_reference=partial(measure, earlier, earlier.audited, {"reference": slice(None)}),
        event=None if reader.event is None else schema.classes[reader.event],
        by=by,
        n_reference=len(firsts),
        line=line,
        horizon=horizon,
        delta=delta,
        cautions=cautions,
        follow_up=getattr(rule, "horizon", None),
    )
    for message in watch.warnings:
        warn(message)
    return watch


def _refuse_censored(labels: Data) -> None:
    if isinstance(labels, CensoredOutcome):
        raise InputError(
            "The monitor cannot take censored outcomes. Their weights are estimated from all cases, later "
            "ones included, so they change with each run, and the bound on false alarms would not hold. Give "
            "each case's outcome at the horizon, missing until it is known; with label_delay, a case that "
            "left early counts as lost. To judge a whole cohort, use gs.validate."
        )


def _segment_columns(by: str | Sequence[str] | None, covariates: Data, subgroup_limits: object) -> list[str]:
    names = [by] if isinstance(by, str) else by or []
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError('by must name a column of covariates, or list some, as in by="shop".')
    if names and covariates is None:
        raise InputError("by= names columns of the log's covariates. Pass those as covariates=.")
    if subgroup_limits and not names:
        raise InputError("subgroup_limits are for each segment. Name the column of segments in by=.")
    return list(dict.fromkeys(names))


def _event(
    scores: Scores, rule: DecisionRule[Any] | None, event: Label | None, threshold: float | None
) -> int | None:
    """The column of the event. Of many classes, there need be none."""
    if threshold is not None:
        check_fraction("threshold", threshold)
    if rule is not None and rule._event is not None:
        column = event_column(scores, rule._event)
        if event is not None and event_column(scores, event) != column:
            raise InputError(f"The rule is about {rule._event!r}, not {event!r}. Leave the event out.")
        return column
    if event is None and threshold is None and len(scores.schema.classes) > 2:
        return None
    return event_column(scores, event)


def _deployed(rule: DecisionRule[Any] | None, calibrator: Any) -> Deployable | None:
    if rule is None:
        return as_calibrator(calibrator)
    if not isinstance(rule, DecisionRule):
        raise InputError(
            f"rule must be a rule, such as a neutral zone, not a {type(rule).__name__}. Pass "
            "a map as calibrator=, or the .zone of what calibrate_and_certify returns."
        )
    if calibrator is not None:
        raise InputError("A rule brings its own calibrator. Leave calibrator= out.")
    return rule


def _read_reference(
    reference: Sequence[Data],
    covariates: Data,
    deployed: Deployable | None,
    calibrator: Any,
    classes: Iterable[Any] | None,
    has_groups: bool,
) -> tuple[Cases, Scores, list[str]]:
    if not isinstance(reference, tuple | list) or len(reference) != 2 + has_groups:
        raise InputError(
            "reference must be (labels, probs), or, just when the log has groups=, (labels, probs, groups)."
        )
    labels, probs, groups = (*reference, None)[:3]
    _refuse_censored(labels)
    cautions, vectors = [], {"labels": labels, "groups": groups}
    try:
        names = classes if deployed is None else deployed._schema
        cases, scores = read_cases(probs, vectors, names, deployed, covariates)
        if labels is not None:
            sample = read_with(deployed, labels, probs, classes, None, None, None, groups, covariates)
            if (seen := rows_fitted_on(calibrator)) is not None:
                samples = "The sample that the calibrator was fitted on and the reference"
                if caution := copies_caution(seen, sample, samples, "Use other rows."):
                    cautions.append(caution)
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None
    return cases, scores, cautions


def _split(reference: Cases, schema: Schema, rng: np.random.Generator) -> tuple[Cases, Cases]:
    if len(reference) < LEAST_REFERENCE:
        unit = "rows" if reference.groups is None else "groups"
        raise InputError(
            f"The reference has {len(reference):,} {unit}, too few to show a change against. Give at least "
            f"{LEAST_REFERENCE}, and if you can, some thousands."
        )
    order = shuffled_rows(replace(reference, covariates={}).as_sample(schema), rng)
    size = min(len(reference) // 5, _MOST_PILOT)
    return reference[order[:size]], reference[order[size:]]


def _overlap(reference: Cases, log: Cases, schema: Schema) -> list[str]:
    if not log.is_labelled.any():
        return []
    first, second = (cases.as_sample(schema) for cases in (reference, log[log.is_labelled]))
    caution = copies_caution(first, second, "The reference and the log", "Start the log after the reference.")
    return [caution] if caution else []
