"""The test part's results, level by level of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geostat._types import IntArray
from geostat.deferral.evaluation import Decisions
from geostat.exceptions import InputError
from geostat.files.sheet import loose
from geostat.inference.design import FEW_UNITS
from geostat.inference.interval import UNDEFINED, Interval
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.evaluation import measure
from geostat.metrics.overall import accuracy_interval
from geostat.report.parts import Part

_MOST_LEVELS = 50


@dataclass(frozen=True)
class Subgroup:
    column: str
    level: str
    cases: float
    groups: int | None
    thin: bool
    metrics: Mapping[str, Interval]


def is_thin(sample: Sample) -> bool:
    return sample.design.kish_effective_size < FEW_UNITS


def read_levels(part: Part, column: str) -> pd.Series:
    """Each test row's level. Spellings that differ only in case or spaces take the most common one."""
    texts = part.sheet.texts(part.sheet.find(column)).iloc[part.rows].replace("", "(missing)")
    counts = texts.value_counts().index
    spelling = {loose(text): text for text in reversed(counts)}
    if len(spelling) > _MOST_LEVELS:
        raise InputError(
            f"The subgroup column {column!r} has {len(spelling):,} levels, and the limit is {_MOST_LEVELS}. "
            "Put its values into bands."
        )
    return texts.map({text: spelling[loose(text)] for text in counts})


def measure_subgroups(
    column: str, levels: pd.Series, sample: Sample, choices: IntArray | None, tail: float
) -> list[Subgroup]:
    found = []
    for level in sorted(levels.unique(), key=lambda text: (len(text) * text.isdecimal(), text)):
        rows = np.asarray(levels == level)
        own = sample.subpopulation(rows)
        if own.design.n_units > 1:
            metrics = measure(own := for_inference(own), tail)
        else:
            metrics = dict.fromkeys(("log_loss", "l2_error"), UNDEFINED) | {
                "accuracy": accuracy_interval(own, tail)
            }
        if choices is not None:
            decisions = Decisions(own, choices[rows])
            metrics |= {
                "deferral_rate": decisions.deferral_rate(tail),
                "automated_error": decisions.automated_error(tail),
            }
        found.append(Subgroup(column, level, own.nobs, own.n_groups, is_thin(own), metrics))
    return found
