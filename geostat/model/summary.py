"""The tables that make up a fit's summary."""

import math

import numpy as np

from geostat._types import BoolArray
from geostat.estimation.parameters import identity_parameters
from geostat.inputs.columns import list_names
from geostat.metrics.totals import ScoreTotals
from geostat.model.results import GeometricCalibrationResults
from geostat.model.source import Census, Source
from geostat.tables import Table, count, number, p_value

TITLE = "Geometric calibration: q = ALR^-1(A ALR(p) + b)"
# Enough for a full map of six classes.
_MOST_ROWS = 30


def data_rows(results: GeometricCalibrationResults, census: Census) -> list[tuple[str, str]]:
    calibrator = results.calibrator
    used = f"{census.n_rows:,} used, {census.n_dropped:,} dropped"
    used += f"; {count(results.nobs)} with their weights" if census.has_counts else ""
    used += (
        "" if census.effective_size is None else f"; weighted, effective size {census.effective_size:,.0f}"
    )
    used += "" if census.n_groups is None else f"; {census.n_groups:,} groups"
    if calibrator.scale == "logit":
        floored = "none: the input is logits"
    elif census.n_floored or not calibrator.floor_zeros_only:
        floored = f"{census.n_floored:,} cells raised to {calibrator.floor:.3g}"
    else:
        floored = "0 cells: there are no zeros"
    return [
        ("Classes", f"{list_names(calibrator.classes)} (reference {calibrator.reference!r})"),
        ("Rows", used),
        ("Floored", floored),
        ("Smallest eigenvalue", f"{number(results.smallest_eigenvalue)}, of (A + A')/2"),
    ]


def coefficient_table(
    results: GeometricCalibrationResults, shown: BoolArray, alpha: float, method: str
) -> Table:
    shown, note = _condensed(results, shown)
    limits, letter = results.conf_int(alpha), "t" if results.use_t else "z"
    columns = [results.params.index, results.params, results.bse, results.tvalues, results.pvalues]
    identity = identity_parameters(len(results.calibrator.classes))
    rows = [
        [name, number(value), number(se), f"{null:g}", number(z, 2), p_value(p), number(low), number(high)]
        for keep, name, value, se, z, p, null, low, high in zip(
            shown, *columns, identity, limits[0], limits[1], strict=True
        )
        if keep
    ]
    header = ["", "coef", "std err", "H0", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return Table(
        "Coefficients, tested against the identity map", header, rows, f"Intervals: {method}. {note}".strip()
    )


def estimates_table(results: GeometricCalibrationResults, shown: BoolArray) -> Table:
    shown, note = _condensed(results, shown)
    identity = identity_parameters(len(results.calibrator.classes))[shown]
    rows = [
        [str(name), number(value), f"{null:g}"]
        for (name, value), null in zip(results.params[shown].items(), identity, strict=True)
    ]
    return Table("Coefficients, without intervals", ["", "coef", "identity"], rows, note)


def in_sample_table(
    source: Source, after: ScoreTotals, optimism: float | None, *, understated: bool = False
) -> Table:
    before = source.totals_before
    corrected = number(after.log_loss + optimism) if optimism is not None else "n/a"
    rows = [
        ["Accuracy", number(before.accuracy), number(after.accuracy)],
        ["Log loss", number(before.log_loss), number(after.log_loss)],
        ["  corrected for optimism", number(before.log_loss), corrected],
        ["Brier score", number(before.brier_score), number(after.brier_score)],
        ["ECE (top-label, 15 bins)", number(before.ece), number(after.ece)],
        ["  if perfectly calibrated", number(before.ece_if_calibrated), number(after.ece_if_calibrated)],
    ]
    note = "These rows fitted the map, so 'after' flatters it; use evaluate() on held-out rows."
    if optimism is None:
        note += " Takeuchi's correction for optimism does not hold for this fit."
    else:
        note += " The corrected log loss is Takeuchi's estimate for new rows"
        note += ", and is still too low for a map that overfits." if understated else "."
    if math.isinf(before.log_loss):
        note += " The log loss before is infinite because some true class was given probability 0."
    if source.census.n_groups and before.design_effect is None:
        note += " The ECE if perfectly calibrated treats the rows as independent."
    return Table("In-sample metrics", ["", "before", "after"], rows, note)


def warning_notes(results: GeometricCalibrationResults) -> list[str]:
    return [f"Warning: {message}" for message in results.warnings]


def _condensed(results: GeometricCalibrationResults, shown: BoolArray) -> tuple[BoolArray, str]:
    """At most a page of parameters: the diagonal and b of a large map, for as many classes as fit."""
    if shown.sum() <= _MOST_ROWS:
        return shown, "" if shown.all() else "The structure fixes the other entries."
    c = len(results.calibrator.classes)
    main = np.eye(c - 1, c, dtype=bool)
    main[:, -1] = True
    note = "Only the diagonal of A, and b, are shown"
    if c - 1 > 20:
        main[10:] = False
        note += ", for the first 10 classes"
    others = results.calibrator.A[~np.eye(c - 1, dtype=bool)]
    note += (
        f"; params has everything. Off the diagonal, A runs from {number(others.min(), 3)} to "
        f"{number(others.max(), 3)}, with a root mean square of {number(np.sqrt(np.mean(others**2)), 3)}."
    )
    return shown & main.ravel(), note
