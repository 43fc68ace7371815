"""Stream a sheet through a saved map or rule, a block of rows at a time."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import FloatArray
from geostat.calibrators.base import Calibrator, calibrate, schema_of
from geostat.deferral.base import DEFERRED, DecisionRule, choose
from geostat.exceptions import InputError
from geostat.files.naming import Names
from geostat.files.output import Added, AddedColumns, Writer
from geostat.files.predictions import saved_columns
from geostat.files.sheet import Sheet
from geostat.inputs.cautions import percent_caution
from geostat.inputs.options import check_choice
from geostat.inputs.scores import unchecked_scores
from geostat.simplex import reliability_score


@dataclass
class Application:
    """Adds ``calibrated_<class>``, ``reliability``, ``decision`` and, for a rule, ``deferred``.

    With ``missing="drop"``, a row with a missing probability has nothing calibrated, and a rule defers it.
    """

    saved: Calibrator | DecisionRule[Any]
    sheet: Sheet
    probs: Names | None = None
    prefix: str = ""
    missing: str = "raise"

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("raise", "drop"))
        saved, prefix = self.saved, self.prefix
        self.columns = saved_columns(self.sheet, schema_of(saved), self.probs, saved.scale)
        self.added = AddedColumns(
            numbers=[*(f"{prefix}calibrated_{name}" for name in saved.classes), f"{prefix}reliability"],
            decision=f"{prefix}decision",
            decisions=getattr(saved, "decisions", saved.classes),
            deferred=f"{prefix}deferred" if isinstance(saved, DecisionRule) else None,
            notation=self.sheet.notation(self.columns),
        )
        if taken := [name for name in self.added.names if name in set(self.sheet.columns)]:
            raise InputError(
                f"{self.sheet.name} already has a column {taken[0]!r}. Give the new ones a --prefix, such as "
                "new_."
            )

    def run(self, writer: Writer) -> dict[str, int]:
        """Write every row, and count them."""
        counts: Counter[str] = Counter()
        for block, found in self.sheet.stream([], self.columns, writer.carried):
            columns = [self.sheet.checked(found[name], name, self.missing == "drop") for name in self.columns]
            values = np.column_stack(columns)
            added = self._results(values, block.rows.start)
            writer.write(block.carried, added)
            deferred = int((added.choices == DEFERRED).sum())
            counts.update(rows=len(values), incomplete=int(np.isnan(added.numbers[:, 0]).sum()))
            if self.added.deferred:
                counts.update(automated=len(values) - deferred, deferred=deferred)
        return dict(counts)

    def _results(self, values: FloatArray, first_row: int) -> Added:
        saved, rows = self.saved, np.flatnonzero(~np.isnan(values).any(axis=1))
        numbers, choices = (
            np.full((len(values), len(saved.classes) + 1), np.nan),
            np.full(len(values), DEFERRED),
        )
        if not len(rows):
            return Added(numbers, choices)
        kept = slice(None) if len(rows) == len(values) else rows
        calibrator = saved.calibrator if isinstance(saved, DecisionRule) else saved
        with self.sheet.located():
            scores = unchecked_scores(values[kept], schema_of(saved), saved.scale)
            scores = replace(scores, index=pd.Index(first_row + rows)).checked(saved.scale)
            calibrated = scores.values if calibrator is None else calibrate(calibrator, scores)
        if first_row == 0 and (caution := percent_caution(scores, saved.scale)):
            self.sheet.remarks.append(caution)
        numbers[kept, :-1] = calibrated
        numbers[kept, -1] = reliability_score(calibrated, sensitivity=getattr(saved, "sensitivity", 1.0))
        choices[kept] = (
            choose(saved, calibrated) if isinstance(saved, DecisionRule) else calibrated.argmax(axis=1)
        )
        return Added(numbers, choices)
