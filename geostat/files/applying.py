"""A sheet with a saved calibrator's results beside its own columns."""

from typing import Any

import numpy as np
import pandas as pd

from geostat.calibrators.base import Calibrator, calibrate, schema_of
from geostat.deferral.base import DecisionRule, choose
from geostat.exceptions import InputError
from geostat.files.predictions import read_probabilities
from geostat.files.sheet import Sheet
from geostat.inputs.options import check_choice
from geostat.inputs.scores import read_scores
from geostat.simplex import reliability_score


def apply_to_sheet(
    saved: Calibrator | DecisionRule[Any], sheet: Sheet, probs: str | None, prefix: str, missing: str
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The sheet with ``calibrated_<class>``, ``reliability``, ``decision`` and, for a rule, ``deferred``.

    A row with a missing probability is kept with nothing calibrated, and a rule defers it.
    """
    check_choice("missing", missing, ("raise", "drop"))
    given = read_probabilities(sheet, schema_of(saved), probs, missing == "drop").dropna()
    calibrator = saved.calibrator if isinstance(saved, DecisionRule) else saved
    with sheet.located():
        scores = read_scores(given, classes=schema_of(saved), scale=saved.scale)
        calibrated = scores.values if calibrator is None else calibrate(calibrator, scores)
    classes = np.array(saved.classes, dtype=object)
    added: dict[str, Any] = {
        f"calibrated_{name}": column for name, column in zip(classes, calibrated.T, strict=True)
    }
    reliability = reliability_score(calibrated, sensitivity=getattr(saved, "sensitivity", 1.0))
    choices = choose(saved, calibrated) if isinstance(saved, DecisionRule) else calibrated.argmax(axis=1)
    decisions = np.array([*getattr(saved, "decisions", classes), None], dtype=object)[choices]
    added |= {"reliability": reliability, "decision": pd.Series(decisions, given.index, dtype=object)}
    new = pd.DataFrame(added, index=given.index).reindex(sheet.cells.index)
    counts = {"rows": len(new), "incomplete": len(new) - len(given)}
    if isinstance(saved, DecisionRule):
        new["deferred"] = new["decision"].isna()
        counts |= {"automated": int((~new["deferred"]).sum()), "deferred": int(new["deferred"].sum())}
    new = new.add_prefix(prefix)
    for name in new.columns:
        if name in sheet.columns:
            raise InputError(
                f"{sheet.name} already has a column {name!r}. Give the new ones a --prefix, such as new_."
            )
    return pd.concat([sheet.cells, new], axis=1), counts
