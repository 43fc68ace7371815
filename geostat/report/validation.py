"""``validate``, the ``Report`` that it returns, and the files that this is saved as."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from geostat import storage
from geostat._files import check_not_an_input, replace_together
from geostat._process_state import ignoring
from geostat._progress import progress_bar
from geostat._types import Data, Fit, IntervalKind, Label, Missing, Prevalence, Scale
from geostat.exceptions import CalibrationWarning, InputError
from geostat.files.columns import Names
from geostat.inputs.options import check_choice
from geostat.model import GeometricCalibrationResults
from geostat.report.document import Document, as_data, render_chart, render_html, render_pdf
from geostat.report.figures import figures_of
from geostat.report.findings import Finding
from geostat.report.running import run_study
from geostat.report.sections import compose, overview
from geostat.report.study import Study
from geostat.report.verdicts import Judgement, judge
from geostat.report.word import render_docx
from geostat.rules.base import DecisionRule
from geostat.rules.zone import NeutralZone
from geostat.rules.zone_fitting import Alpha
from geostat.tables import Summarised, Summary
from geostat.word import check_target, new_document

OUTPUTS = ("report.html", "report.pdf", "report.json", "calibrator.json")


class Report(Summarised):
    """A finished study. Made by ``validate``; ``save`` writes it out.

    Attributes
    ----------
    verdict
        ``"pass"``, ``"fail"`` or ``"inconclusive"``; None if no plan set limits.
    verdicts
        A line for each limit, and for each class where a limit holds for all.
    findings
        A line for each harm that was found, with the ``name`` by which a plan accepts it, its ``check``,
        ``subject``, ``text`` and interval's ``method``, whether it is ``accepted``, and what was ``also``
        found there.
    failed_controls
        The texts of those that are not accepted. With any, the study is at best inconclusive.
    warnings
        Gravest first.
    figures
        Every figure, unrounded, as report.json holds them.
    results, rule, zone
        The fit, if the map was fitted here; the rule, if there is one; and the same, if it is a neutral zone.

    Examples
    --------
    >>> import tempfile
    >>> import geostat as gs
    >>> report = gs.validate(gs.datasets.simulate(600).frame, label="label", raw=True, progress=False)
    >>> len(report.summary().tables) > 0, json.loads(report.to_json())["format"]
    (True, 'geostat-report')
    >>> "</html>" in report.to_html(), report.to_pdf()[:4]
    (True, b'%PDF')
    >>> report.to_docx()[:2]
    b'PK'
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in report.save(folder)]
    ['report.html', 'report.pdf', 'report.json']
    """

    def __init__(self, study: Study, judgement: Judgement) -> None:
        self._study, self._judgement = study, judgement
        self.figures: dict[str, Any] = figures_of(study, judgement)
        self.verdict: str | None = judgement.outcome
        self.verdicts = pd.DataFrame(map(asdict, judgement.verdicts))
        self.findings = pd.DataFrame(
            self.figures["findings"], columns=["name", *(f.name for f in fields(Finding))]
        )
        self.failed_controls: list[str] = [finding.text for finding in judgement.open_findings]
        self.warnings: list[str] = list(judgement.warnings)
        self.results: GeometricCalibrationResults | None = study.results
        self.rule: DecisionRule[Any] | None = study.rule
        self.zone: NeutralZone | None = study.zone

    def summary(self) -> Summary:
        """The first page.

        Returns
        -------
        Summary
            Printable as text, HTML or LaTeX.
        """
        return overview.as_summary(self._study, self._judgement)

    def to_html(self) -> str:
        """One self-contained page, with no script.

        Returns
        -------
        str
            The page, with its charts inside it.
        """
        return render_html(self._document)

    def to_pdf(self) -> bytes:
        """The same report, in pages.

        Returns
        -------
        bytes
            The content of the file.
        """
        return render_pdf(self._document)

    def to_json(self) -> str:
        """``figures``, and under ``"document"`` the report's words and tables.

        Returns
        -------
        str
            The text of report.json.
        """
        content = self.figures | {"document": as_data(self._document, pictures=False)}
        return json.dumps(content, indent=1, allow_nan=False) + "\n"

    def to_docx(
        self, path: str | os.PathLike[str] | None = None, template: str | os.PathLike[str] | None = None
    ) -> bytes:
        """The same report as a Word document, whose headings, tables and text can be edited.

        Parameters
        ----------
        path
            A file to write it to, whose name ends in ``.docx``.
        template
            A .docx file of your own. Its styles, page, headers and footers are used, and its text is not.

        Returns
        -------
        bytes
            The content of the file.
        """
        if path is None:
            return render_docx(self._document, template)
        check_target(path, template)
        content = render_docx(self._document, template)
        replace_together({Path(path): content})
        return content

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        docx: bool = False,
        template: str | os.PathLike[str] | None = None,
        figures: Literal["png", "svg", "pdf"] | None = None,
    ) -> list[Path]:
        """Write report.html, report.pdf, report.json and calibrator.json, and return their paths.

        They replace earlier ones as one set: after a failure, the old set is still there.

        Parameters
        ----------
        folder
            It is made if it does not exist.
        docx, template
            Also write report.docx, with the styles of a Word document of your own if one is given.
        figures
            Also write each picture in this format, in the subfolder ``figures``.

        Returns
        -------
        list of Path
            Without calibrator.json, if there is no map or rule.
        """
        folder, deployable = Path(folder), self._study.deployable
        check_outputs(folder, self._study.paths, deployable is not None, docx, template, figures)
        contents = {
            "report.html": self.to_html().encode(),
            "report.pdf": self.to_pdf(),
            "report.json": self.to_json().encode(),
        }
        if deployable is not None:
            contents["calibrator.json"] = storage.dumps(deployable).encode()
        if docx or template is not None:
            contents["report.docx"] = self.to_docx(template=template)
        if figures is not None:
            for name, chart in self._document.charts.items():
                contents[f"figures/{name}.{figures}"] = render_chart(chart, figures)
        files = {folder / name: content for name, content in contents.items()}
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        replace_together(files)
        return list(files)

    @cached_property
    def _document(self) -> Document:
        with ignoring(CalibrationWarning):
            return compose(self._study, self._judgement)


def check_outputs(
    folder: Path,
    inputs: Sequence[Path | None],
    has_calibrator: bool,
    docx: bool,
    template: str | os.PathLike[str] | None,
    figures: str | None,
) -> None:
    """Refuse, before the work is done, what would fail or would leave files that do not belong together."""
    if figures is not None:
        check_choice("figures", figures, ("png", "svg", "pdf"))
        if (folder / "figures").is_file():
            raise InputError(f"{folder / 'figures'} is a file, but the pictures need a folder. Move it.")
    if docx or template is not None:
        new_document(template)
    elif (folder / "report.docx").exists():
        raise InputError(
            f"{folder} holds a report.docx, which would then be out of date. Replace it too with docx=True, "
            "or use another folder."
        )
    if template is not None:
        inputs = [*inputs, Path(template)]
    nearest = next(place for place in (folder, *folder.resolve().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, but the report needs a folder. Give another name.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The folder {nearest} cannot be written to. Give another.")
    for name in (*OUTPUTS, "report.docx"):
        check_not_an_input(folder / name, inputs)
        if (folder / name).exists() and not (folder / name).is_file():
            raise InputError(
                f"{folder / name} is not a regular file, so it cannot be replaced. Move it, or use another "
                "folder."
            )
    if not has_calibrator and (folder / "calibrator.json").exists():
        raise InputError(
            f"{folder} holds a calibrator.json that this report does not describe. Use another folder."
        )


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
    sites: str | None = None,
    alpha: Alpha | None = None,
    delta: float | None = None,
    automate: Label | Sequence[Label] | None = None,
    by: str | None = None,
    shared_threshold: bool = False,
    covariates: Names = (),
    factors: Names = (),
    fit: Literal["auto", Fit] | None = None,
    scale: Scale | None = None,
    floor: float | None = None,
    classes: Sequence[Label] | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    prevalence: Prevalence | None = None,
    estimand: Literal["row", "group"] | None = None,
    missing: Missing = "raise",
    void: Label | Sequence[Label] | None = None,
    absent: Label | None = None,
    follow_up: str | None = None,
    horizon: float | None = None,
    censored_as: Label | None = None,
    censoring_by: str | None = None,
    event: Label | None = None,
    threshold: float | None = None,
    second_model: Names | None = None,
    intervals: IntervalKind | None = None,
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
        Columns to break the results down by, and to search for harm. A column of many numbers is cut into
        four bands.
    sites
        The column of hospitals, shops or other sites, over which the event's measures are pooled.
    alpha, delta
        The promise of the threshold; by default the plan's, or 0.05 and 0.05.
    automate
        Decide only these classes, and defer the rest. ``[True]`` keeps the answers that are surely right.
    by, shared_threshold
        A column in each of whose levels the guarantee must hold; and whether all levels share one threshold.
    covariates, factors
        Columns that the map may depend on; and more such columns, whose numbers are only names.
    fit
        ``"regularized"``, ``"update"``, or a ``structure`` of the model's ``fit``. The default, ``"auto"``,
        takes the full map if the fit part supports its intervals, and otherwise, or with covariates, the
        regularized one.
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
    void, absent
        Labels that mark a case with no outcome, which is left out; and the label of a case that the second
        table does not list, if that table holds only the events.
    follow_up, horizon
        The column of the time that each case was followed, and the time that the risks are for. ``label`` is
        then the status that ended each follow-up, as in ``gs.censored``.
    censored_as, censoring_by
        The status of a censored case, by default 0; and a column within whose levels censoring is estimated.
    event, threshold, second_model
        The class whose risk is judged; a risk to act from; and the columns of a model to compare with. By
        default the plan's. Of two classes, the event is otherwise the 1, true, yes or positive, or the
        second.
    intervals
        ``"standard"`` gives DeLong's, Wilson's and Wald's intervals, as other software does. By default the
        plan's, or ``"adjusted"``.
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
    with progress_bar(progress, "Validating", total=3, delay=1) as bar:
        study = run_study(**arguments)
        bar.update()
        # The report's first page carries the warnings.
        with ignoring(CalibrationWarning):
            judgement = judge(study)
            bar.update()
            return Report(study, judgement)
