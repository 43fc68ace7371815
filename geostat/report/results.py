"""The report of a finished study, and the files that it is saved as."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from geostat import storage
from geostat._files import check_not_an_input, replace_together
from geostat.exceptions import InputError
from geostat.model import GeometricCalibrationResults
from geostat.report.document import Document, as_data, render_html, render_pdf
from geostat.report.figures import figures_of
from geostat.report.sections import compose, overview
from geostat.report.study import Study
from geostat.report.verdicts import Judgement
from geostat.rules.base import DecisionRule
from geostat.rules.zone import NeutralZone
from geostat.tables import Summarised, Summary

OUTPUTS = ("report.html", "report.pdf", "report.json", "calibrator.json")


class Report(Summarised):
    """A finished study. Made by ``validate``; ``save`` writes it out.

    Attributes
    ----------
    verdict
        ``"pass"``, ``"fail"`` or ``"inconclusive"``; None if no plan set limits.
    verdicts
        A line for each limit, and for each class where a limit holds for all.
    failed_controls
        Why the study is at best inconclusive, whatever the limits say.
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
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in report.save(folder)]
    ['report.html', 'report.pdf', 'report.json']
    """

    def __init__(self, study: Study, judgement: Judgement) -> None:
        self._study, self._judgement = study, judgement
        self.verdict: str | None = judgement.outcome
        self.verdicts = pd.DataFrame(map(asdict, judgement.verdicts))
        self.failed_controls: list[str] = list(judgement.controls)
        self.warnings: list[str] = list(judgement.warnings)
        self.figures: dict[str, Any] = figures_of(study, judgement)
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

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write report.html, report.pdf, report.json and calibrator.json, and return their paths.

        They replace earlier ones as one set: after a failure, the old set is still there.

        Parameters
        ----------
        folder
            It is made if it does not exist.

        Returns
        -------
        list of Path
            Without calibrator.json, if there is no map or rule.
        """
        deployable = self._study.deployable
        check_folder(Path(folder), self._study.paths, has_calibrator=deployable is not None)
        contents = [self.to_html().encode(), self.to_pdf(), self.to_json().encode()]
        if deployable is not None:
            contents.append(storage.dumps(deployable).encode())
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = [Path(folder) / name for name in OUTPUTS[: len(contents)]]
        replace_together(dict(zip(paths, contents, strict=True)))
        return paths

    @cached_property
    def _document(self) -> Document:
        return compose(self._study, self._judgement)


def check_folder(folder: Path, inputs: Sequence[Path | None], *, has_calibrator: bool) -> None:
    nearest = next(place for place in (folder, *folder.resolve().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, but the report needs a folder. Give another name.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The folder {nearest} cannot be written to. Give another.")
    for name in OUTPUTS:
        check_not_an_input(folder / name, inputs)
        if (folder / name).exists() and not (folder / name).is_file():
            raise InputError(
                f"{folder / name} is not a regular file, so it cannot be replaced. Move it, or use another "
                "folder."
            )
    if not has_calibrator and (folder / OUTPUTS[-1]).exists():
        raise InputError(
            f"{folder} holds a calibrator.json that this report does not describe. Use another folder."
        )
