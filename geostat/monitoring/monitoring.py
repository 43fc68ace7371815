"""Watch a log of predictions for change."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, Seed
from geostat.calibrators.base import as_calibrator, read_with, rows_fitted_on
from geostat.deployable import Deployable
from geostat.exceptions import InputError, warn
from geostat.inference.design import sum_by
from geostat.inputs.columns import Schema
from geostat.inputs.options import check_count, check_fraction
from geostat.inputs.sample import copies_caution
from geostat.monitoring import detectors
from geostat.monitoring.cases import Cases, in_order_of_time, read_cases
from geostat.monitoring.detectors import calibration_bets, output_bets
from geostat.monitoring.periods import Period, period_table, split_periods
from geostat.monitoring.watch import Watch
from geostat.rules.base import DecisionRule

LEAST_REFERENCE = 200
# A fifth of the reference, up to this many rows, shapes the bets.
_MOST_PILOT = 2000
_BEYOND_CHANCE = 4.4  # A z that has a chance of 1 in 100,000.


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
) -> Watch:
    """Look for a change in the outputs, in calibration, and in a rule's error, with few false alarms.

    If nothing changes, and any promise of the rule is true, the chance of any alarm in the first ``horizon``
    cases is at most ``delta``, however often one looks. No state is kept: run it on the whole log each time,
    with the same arguments.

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
        A neutral zone or another rule. Its calibrator is applied, and its promise is watched.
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

    Returns
    -------
    Watch
        With ``alarms``, ``periods``, ``evidence`` and ``summary()``.

    References
    ----------
    Shin, Ramdas and Rinaldo (2024), E-detectors: a nonparametric framework for sequential change detection.

    Vovk (2021), Testing randomness online.

    Examples
    --------
    Simulated risks, of which the event becomes more common from case 2,000 on.

    >>> rng = np.random.default_rng(1)
    >>> risk = rng.beta(2, 6, 5000)
    >>> event = rng.random(5000) < np.where(np.arange(5000) < 4000, risk, 1.8 * risk)
    >>> watch = monitor(event[2000:], risk[2000:], reference=(event[:2000], risk[:2000]))
    >>> watch.alarms["direction"].to_dict()
    {'calibration': 'more cases of 1 for the same probabilities'}
    """
    check_fraction("delta", delta)
    check_count("horizon", horizon)
    deployed = _deployed(rule, calibrator)
    if groups is None and rule is not None and rule._n_groups:
        raise InputError(
            "The rule was certified on groups, whose rows would raise false alarms. Give the groups of the "
            "log and of the reference; if each row is its own case, give any unique ids."
        )
    earlier, schema, cautions = _read_reference(reference, deployed, calibrator, classes, groups is not None)
    vectors = {"labels": labels, "audited": audited, "groups": groups, "times": times}
    # Each use has its own generator, so that a longer log leaves the earlier draws as they were.
    shuffling, splitting, *ranking = np.random.default_rng(rng).spawn(4)
    log, in_reference, used = in_order_of_time(
        earlier, read_cases(probs, vectors, schema, deployed)[0], shuffling
    )
    if not len(log):
        raise InputError("The log has no cases. Pass at least one.")
    periods = split_periods(log.times, len(log), period, horizon)
    pilot, ranked = _split(firsts := earlier[in_reference], splitting)
    due = log.audited | (log.deferred & deferred_labelled)
    cautions += _overlap(earlier, log, schema) + _audit_cautions(log, rule)

    def by_rank(bets: detectors.Bets, n: int, rows: BoolArray, *strata: detectors.Stratum) -> Any:
        return detectors.rank_evidence(
            bets, pilot, ranked, log[:n], rows[:n], strata, schema.classes, ranking.pop()
        )

    found = {"outputs": by_rank(output_bets, len(log), used, _everyone)}
    if labels is not None:
        if not ranked.is_labelled.all():
            raise InputError("The log has labels, so the reference needs them too. Pass (labels, probs).")
        strata = (_everyone,) if audited is None else (lambda c: c.deferred, lambda c: ~c.deferred)
        found["calibration"] = by_rank(
            calibration_bets, detectors.cases_settled(log, used & due), used & due, *strata
        )
    limits = [] if rule is None else detectors.error_limits(rule, log.as_sample(schema))
    if rule is not None and limits and labels is not None:
        drawn = used & log.audited & (~log.deferred | detectors.needs_deferred_cases(rule))
        drawn = drawn[: detectors.cases_settled(log, drawn)]
        if groups is None and rule._guarantees:
            found["error"] = detectors.error_evidence(limits, drawn)
        else:
            # Nothing was promised of first cases, or by a plug-in zone. Half of this share bounds what was
            # usual.
            usual = detectors.error_limits(rule, firsts.as_sample(schema))
            limits = detectors.at_least_usual(limits, usual, delta / 6)
            found["error"] = detectors.error_evidence(limits, drawn, share=0.5)
    decisions = None if rule is None else rule._right_decisions
    watch = Watch(
        found,
        log,
        used,
        due,
        partial(period_table, log, due, periods, schema, decisions),
        partial(period_table, earlier, earlier.audited, {"reference": slice(None)}, schema, decisions),
        n_detectors=2 + bool(limits),
        n_reference=len(pilot) + len(ranked),
        horizon=horizon,
        delta=delta,
        cautions=cautions,
    )
    for message in watch.warnings:
        warn(message)
    return watch


def _everyone(cases: Cases) -> BoolArray:
    return np.full(len(cases), True)


def _deployed(rule: DecisionRule[Any] | None, calibrator: Any) -> Deployable | None:
    if rule is None:
        return as_calibrator(calibrator)
    if not isinstance(rule, DecisionRule):
        raise InputError(
            f"rule must be a neutral zone, a triage rule or a cost rule, not a {type(rule).__name__}. Pass "
            "a map as calibrator=, or the .zone of what calibrate_and_certify returns."
        )
    if calibrator is not None:
        raise InputError("A rule brings its own calibrator. Leave calibrator= out.")
    return rule


def _read_reference(
    reference: Sequence[Data],
    deployed: Deployable | None,
    calibrator: Any,
    classes: Iterable[Any] | None,
    has_groups: bool,
) -> tuple[Cases, Schema, list[str]]:
    if not isinstance(reference, tuple | list) or len(reference) != 2 + has_groups:
        raise InputError(
            "reference must be (labels, probs), or, just when the log has groups=, (labels, probs, groups)."
        )
    labels, probs, groups = (*reference, None)[:3]
    cautions = []
    try:
        if labels is not None:
            sample = read_with(deployed, labels, probs, classes, None, None, None, groups)
            if (seen := rows_fitted_on(calibrator)) is not None:
                names = "The sample that the calibrator was fitted on and the reference"
                if caution := copies_caution(seen, sample, names, "Use other rows."):
                    cautions.append(caution)
        vectors = {"labels": labels, "groups": groups}
        cases, scores = read_cases(
            probs, vectors, classes if deployed is None else deployed._schema, deployed
        )
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None
    return cases, scores.schema, cautions


def _split(reference: Cases, rng: np.random.Generator) -> tuple[Cases, Cases]:
    if len(reference) < LEAST_REFERENCE:
        unit = "rows" if reference.groups is None else "groups"
        raise InputError(
            f"The reference has {len(reference):,} {unit}, too few to show a change against. Give at least "
            f"{LEAST_REFERENCE}, and if you can, some thousands."
        )
    order, size = rng.permutation(len(reference)), min(len(reference) // 5, _MOST_PILOT)
    return reference[order[:size]], reference[order[size:]]


def _overlap(reference: Cases, log: Cases, schema: Schema) -> list[str]:
    if not log.is_labelled.any():
        return []
    first, second = (cases.as_sample(schema) for cases in (reference, log[log.is_labelled]))
    caution = copies_caution(first, second, "The reference and the log", "Start the log after the reference.")
    return [caution] if caution else []


def _audit_cautions(log: Cases, rule: DecisionRule[Any] | None) -> list[str]:
    """The signs that an audit was not drawn at random."""
    if log.audited.all():
        return []
    if detectors.needs_deferred_cases(rule) and _association(log.deferred, log.audited) < -_BEYOND_CHANCE:
        raise InputError(
            "Deferred cases are audited far less often than others, but a sensitivity or specificity is a "
            "share of all cases. Draw the audit from all of them, deferred or not, at one rate."
        )
    automated = log[~log.deferred]
    z = _association(stats.rankdata(automated.probs.max(axis=1)), automated.audited)
    if abs(z) < _BEYOND_CHANCE:
        return []
    return [
        f"Audited cases are {'more' if z > 0 else 'less'} confident than the other automated ones, far "
        "beyond chance. If the audit is not random, neither the alarms that use labels nor the figures can "
        "be trusted."
    ]


def _association(values: Data, drawn: BoolArray) -> float:
    """Mantel and Haenszel's z over runs of 200 cases, so that an audit's rate may change with time."""
    run = np.arange(len(drawn)) // 200
    sizes = sum_by(run, None)
    x, y = (each - (sum_by(run, each) / sizes)[run] for each in np.array([values, drawn], dtype=np.float64))
    variance = float((sum_by(run, x**2) * sum_by(run, y**2) / np.maximum(sizes - 1, 1)).sum())
    return float(x @ y) / variance**0.5 if variance > 1e-9 else 0.0
