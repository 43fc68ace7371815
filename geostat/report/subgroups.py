"""The test part's results, level by level of a column."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geostat.exceptions import InputError
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import UNDEFINED, without_limits
from geostat.inputs.naming import loose
from geostat.report.assessment import Assessment, Intervals
from geostat.report.parts import Part

_MOST_LEVELS = 50


@dataclass(frozen=True)
class Subgroup:
    column: str
    level: str
    assessment: Assessment

    @property
    def thin(self) -> bool:
        return self.assessment.given.design.kish_effective_size < FEW_UNITS

    @cached_property
    def metrics(self) -> Intervals:
        found = self.assessment
        if found.given.design.n_units > 1:
            return {
                **found.final.metrics,
                **found.of_rule,
                "worst_error": found.final.worst_error("l2_error")[1],
            }
        keys = ("log_loss", "l2_error", "worst_error", "deferral_rate", "automated_error", "sensitivity")
        return dict.fromkeys(keys, UNDEFINED) | {"accuracy": without_limits(np.nan)}


def read_levels(part: Part, column: str) -> pd.Series:
    """Each test row's level. Spellings that differ only in case or spaces take the most common one."""
    texts = part.sheet.texts(part.sheet.find(column)).iloc[part.rows].astype(object).replace("", "(missing)")
    counts = texts.value_counts().index
    spelling = {loose(text): text for text in reversed(counts)}
    if len(spelling) > _MOST_LEVELS:
        raise InputError(
            f"The subgroup column {column!r} has {len(spelling):,} levels, and the limit is {_MOST_LEVELS}. "
            "Put its values into bands."
        )
    return texts.map({text: spelling[loose(text)] for text in counts})


def in_order(levels: pd.Series) -> list[str]:
    return sorted(levels.unique(), key=lambda text: re.sub(r"\d+", lambda digits: digits[0].zfill(20), text))
