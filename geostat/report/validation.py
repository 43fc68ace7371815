"""``validate``: from its arguments to a study, and from that to the report."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from tqdm.auto import tqdm

from geostat._types import Data, Fit, Label, Missing, Prevalence, Scale
from geostat.files.columns import Names
from geostat.report.results import Report
from geostat.report.study import run_study
from geostat.report.verdicts import judge
from geostat.rules.zone_fitting import Alpha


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
        Prove the ledger afresh, and add it as an appendix.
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
    arguments = dict(locals())
    with tqdm(total=3, desc="Validating", delay=1, leave=False, disable=not progress) as bar:
        study = run_study(**arguments)
        bar.update()
        judgement = judge(study)
        bar.update()
        return Report(study, judgement)
