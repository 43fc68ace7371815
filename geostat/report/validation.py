"""``validate``: its arguments and the plan, checked and turned into a study."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tqdm.auto import tqdm

from geostat import storage
from geostat._types import Data, Fit, Label, Missing, Prevalence, Scale
from geostat.calibrators.base import Calibrator, as_calibrator, rows_fitted_on, schema_of
from geostat.deferral.base import DecisionRule
from geostat.deferral.fitting import Alpha
from geostat.exceptions import InputError
from geostat.files.limits import STUDYING
from geostat.files.naming import Names
from geostat.files.predictions import Roles, with_labels
from geostat.files.reading import read_sheet, sheet_of_frame
from geostat.files.sheet import Sheet
from geostat.inputs.options import check_choice, check_count, check_fraction, check_positive
from geostat.report.dossier import Report
from geostat.report.parts import PARTS, check_apart, check_copies, divide
from geostat.report.plan import Plan, read_plan
from geostat.report.settings import Settings
from geostat.report.study import run_study
from geostat.workflow import FITS

_SHARES = (0.35, 0.35, 0.3)


def validate(
    data: Data,
    *,
    label: Names,
    probs: Names | None = None,
    plan: str | os.PathLike[str] | None = None,
    calibrator: Any = None,
    raw: bool = False,
    split: str | None = None,
    shares: Sequence[float] | None = None,
    groups: str | None = None,
    ids: str | None = None,
    labels: Data = None,
    subgroups: Names = (),
    alpha: Alpha | None = None,
    delta: float | None = None,
    fit: Literal["auto", Fit] | None = None,
    scale: Scale | None = None,
    floor: float | None = None,
    classes: Sequence[Label] | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    prevalence: Prevalence | None = None,
    estimand: Literal["row", "group"] | None = None,
    missing: Missing = "raise",
    event: Label | None = None,
    threshold: float | None = None,
    second_model: Names | None = None,
    ledger: bool = False,
    rng: int | None = None,
    progress: bool = True,
) -> Report:
    """Fit on one part of the cases, certify a threshold on a second, and evaluate on a third.

    Parameters
    ----------
    data
        A data frame or a file's path; or a mapping of ``"fit"``, ``"certify"`` and ``"test"`` to one each.
    label, probs
        The column of labels, or the one-hot columns; and the columns of probabilities, which can be left out
        if they are named for the classes, or if the calibrator remembers them.
    plan
        The path of a plan in TOML; see ``gs.report.plan_template``. Without one there are no verdicts.
    calibrator, raw
        Fit nothing, and assess this calibrator or rule (or its path), or the probabilities as they are.
    split, shares
        A column that holds ``fit``, ``certify`` or ``test``; or else the parts' shares in a random split by
        group, by default 0.35, 0.35 and 0.3. With no share to test, the figures are from the part that
        certifies, or failing that, fits. With none to certify, nothing is deferred.
    groups, ids
        Columns. A group or an id in two parts is refused.
    labels
        A second table or path, which holds the labels and is joined by ``ids``.
    subgroups
        Columns to break the results down by.
    alpha, delta
        The promise of the threshold; by default the plan's, or 0.05 and 0.05.
    fit
        ``"regularized"``, ``"update"``, or a ``structure`` of the model's ``fit``. The default, ``"auto"``,
        takes the full map if the fit part supports its intervals, and otherwise the regularized one.
    scale, floor, classes
        As for ``GeometricCalibrationModel``. The default scale is the calibrator's, or ``"probability"``.
    freq_weights, sampling_weights
        Columns of counts, and of inverse chances of being sampled.
    prevalence
        Each class's share of the population, if rows were sampled by class.
    estimand
        Whether the promise counts each row or each group once; by default the plan's, or ``"row"``.
    missing
        Whether a row with a missing value, or with no label in the second table, is an error or is left out.
    event, threshold, second_model
        The class whose risk is judged, by default the second of two; a risk to act from; and the columns of a
        model to compare with. By default the plan's.
    ledger
        Add the proof ledger as an appendix.
    rng
        The seed of the split and of the kernel test; by default the plan's, or 0.
    progress
        Whether to show progress bars.

    Returns
    -------
    Report
        The figures and verdicts, which ``save`` writes out.

    Examples
    --------
    >>> import geostat as gs
    >>> frame = gs.datasets.simulate(6000, classes=["a", "b", "c"], spread=4.0).frame
    >>> report = validate(frame, label="label", progress=False)
    >>> report.zone.certified, report.verdict
    (True, None)
    """
    agreed = read_plan(plan)
    given, saved = _given(calibrator)
    is_assessing = raw or given is not None
    if is_assessing:
        unusable: dict[str, object] = {
            "alpha": alpha,
            "delta": delta,
            "estimand": estimand,
            "fit": fit,
            "floor": floor,
            "shares": shares,
        }
        unusable |= {"classes": classes, "raw": raw or None} if given is not None else {}
        _refuse(unusable, "when nothing is fitted" if given is None else "with a saved calibrator")
    sheets = _sheets(data, is_assessing, progress)
    if len(sheets) > 1 or split is not None:
        _refuse({"shares": shares, "split": split if len(sheets) > 1 else None}, "when the parts are given")
    scale = _scale(given, scale)
    extra = [subgroups] if isinstance(subgroups, str) else list(subgroups)
    is_random = not is_assessing and len(sheets) == 1 and split is None
    shares = (
        agreed.settle("shares", shares if shares is None else list(shares), _SHARES) if is_random else None
    )
    settings = Settings(
        shares=shares,
        event=agreed.settle("event", event, None),
        threshold=agreed.settle("threshold", threshold, None),
        triage=agreed.entries.get("triage") or None,
        second_model=agreed.settle("second_model", second_model, None),
        ledger=ledger or agreed.entries.get("ledger", False),
        alpha=agreed.settle("alpha", alpha, 0.05),
        delta=agreed.settle("delta", delta, 0.05),
        confidence=agreed.settle("confidence", None, 0.95),
        fit=fit or "auto",
        scale=scale,
        floor=floor,
        seed=agreed.settle("seed", rng, 0),
        groups=groups,
        ids=ids,
        subgroups=list(dict.fromkeys([*agreed.entries.get("subgroups", []), *extra])),
        estimand=agreed.settle("estimand", estimand, "row"),
        sampling_weights=agreed.settle("sampling_weights", sampling_weights, None),
        prevalence=agreed.settle("prevalence", None if prevalence is None else _by_name(prevalence), None),
    )
    _check(settings, agreed)
    known = None if given is None else schema_of(given)
    roles = Roles(
        label,
        probs,
        None if classes is None else list(classes),
        groups,
        freq_weights,
        scale,
        missing,
        settings.sampling_weights,
        settings.prevalence,
    )
    wanted = [name for name, share in zip(PARTS, shares or _SHARES, strict=True) if share > 0]
    wanted = ["test"] if is_assessing else wanted
    if not is_assessing and "fit" not in wanted:
        _refuse({"fit": fit, "floor": floor}, "with no share to fit")
    if not is_assessing and "certify" not in wanted:
        _refuse(
            {"alpha": alpha, "delta": delta, "estimand": estimand, "[triage]": settings.triage},
            "with no share to certify",
        )
    if settings.triage or "costs" in agreed.entries:
        _refuse(
            {"alpha": alpha, "estimand": None if settings.estimand == "row" else "group"},
            "with the plan's own rule",
        )
    second = None if labels is None else _sheet(labels, "the labels table", progress)
    sheets = {name: with_labels(sheet, second, ids, roles) for name, sheet in sheets.items()}
    division = divide(sheets, roles, known, wanted, split, shares or _SHARES, settings.seed)
    with tqdm(total=5, desc="Validating", delay=1, leave=False, disable=not progress) as bar:

        def announce(step: str) -> None:
            bar.set_postfix_str(step, refresh=False)
            bar.update()

        check_apart(division.all_parts, groups, ids)
        copies = check_copies(division, rows_fitted_on(calibrator))
        study = run_study(division, agreed, settings, given, saved, copies, is_assessing, announce)
        announce("measuring")
        return Report(study, _inputs(sheets, agreed, calibrator))


def _given(calibrator: Any) -> tuple[DecisionRule[Any] | Calibrator | None, dict[str, str] | None]:
    if isinstance(calibrator, str | os.PathLike):
        loaded, path = storage.load(calibrator), Path(calibrator)
        return loaded, {"name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    rule = getattr(calibrator, "zone", None) or calibrator
    return rule if isinstance(rule, DecisionRule) else as_calibrator(calibrator), None


def _scale(given: DecisionRule[Any] | Calibrator | None, scale: Scale | None) -> Scale:
    if given is None:
        return scale or "probability"
    if scale not in (None, given.scale):
        raise InputError(f"The calibrator takes the scale {given.scale!r}, not {scale!r}. Leave scale= out.")
    return given.scale


def _by_name(shares: Any) -> Any:
    """With text for keys, as in a plan."""
    return {str(name): share for name, share in shares.items()} if hasattr(shares, "items") else shares


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name}{'=' * name.isidentifier()} has no use {reason}. Leave it out.")


def _sheet(table: Data, name: str, progress: bool) -> Sheet:
    if not isinstance(table, Sheet):
        table = read_sheet(table) if isinstance(table, str | os.PathLike) else sheet_of_frame(table, name)
    sheet: Sheet = table
    sheet.footprint, sheet.shows_progress = STUDYING, progress
    return sheet


def _sheets(data: Data, is_assessing: bool, progress: bool) -> dict[str, Sheet]:
    if not isinstance(data, Mapping):
        return {"data": _sheet(data, "the table", progress)}
    if is_assessing or set(data) != set(PARTS):
        raise InputError(
            "Pass one table; or to fit a calibrator, one for each of 'fit', 'certify' and 'test'."
        )
    return {name: _sheet(data[name], f"the {name} table", progress) for name in PARTS}


def _check(settings: Settings, plan: Plan) -> None:
    check_fraction("delta", settings.delta)
    check_choice("fit", settings.fit, ("auto", *FITS))
    check_count("The seed", settings.seed, least=0)
    if settings.threshold is not None:
        check_fraction("threshold", settings.threshold)
    if plan.subgroup_limits and not settings.subgroups:
        raise InputError("The plan has [subgroup_limits], but no subgroups. Name their columns.")
    if (shares := settings.shares) is not None:
        for share in shares if isinstance(shares, Sequence) else [np.nan]:
            check_positive("Each of shares", share, allow_zero=True)
        if len(shares) != len(PARTS) or abs(sum(shares) - 1) > 0.011:
            raise InputError("shares must be three fractions that sum to 1: to fit, to certify and to test.")


def _inputs(sheets: Mapping[str, Sheet], plan: Plan, calibrator: Any) -> list[Path | None]:
    saved = Path(calibrator) if isinstance(calibrator, str | os.PathLike) else None
    tables = [table.path for sheet in sheets.values() for table in sheet.inputs.values()]
    return [path and path.resolve() for path in (*tables, plan.path, saved)]
