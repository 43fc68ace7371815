"""The rows that fit, certify and test, and the proof that they are apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from geostat._types import IntArray
from geostat.exceptions import InputError
from geostat.files.labels import identifiers
from geostat.files.predictions import Roles, read_predictions
from geostat.files.sheet import Sheet
from geostat.inputs.columns import Schema, list_names
from geostat.inputs.copies import copies_caution
from geostat.inputs.naming import loose
from geostat.inputs.sample import Sample
from geostat.splitting import as_cases, split_by_group

PARTS = ("fit", "certify", "test")


@dataclass(frozen=True)
class Part:
    """``sample`` is indexed by position among the rows of ``sheet``."""

    sheet: Sheet
    sample: Sample

    @property
    def rows(self) -> IntArray:
        """Positions among the sheet's rows, from 0."""
        return np.asarray(self.sample.scores.index)

    def keys(self, column: str) -> pd.Series:
        return identifiers(self.sheet, self.sheet.find(column), False, np.unique(self.rows))


@dataclass(frozen=True)
class Division:
    """An assessment that fits nothing uses only the test part of ``all_parts``."""

    all_parts: Mapping[str, Part]
    used: Sequence[str]
    sheets: Mapping[str, Sheet]
    method: str
    dropped: int
    cautions: Sequence[str]

    @property
    def columns(self) -> Mapping[str, str]:
        """What each column was read as."""
        return next(iter(self.sheets.values())).read_as

    @property
    def parts(self) -> dict[str, Part]:
        return {name: self.all_parts[name] for name in self.used}

    @property
    def tested_on(self) -> str:
        """The part that the figures come from: the last that there is."""
        return self.used[-1]

    @property
    def unused(self) -> int:
        return sum(len(part.rows) for name, part in self.all_parts.items() if name not in self.used)


def divide(
    sheets: Mapping[str, Sheet],
    roles: Roles,
    known: Schema | None,
    wanted: Sequence[str],
    split: str | None,
    shares: Sequence[float],
    seed: int,
) -> Division:
    if len(sheets) > 1:
        parts = {}
        for name, sheet in sheets.items():
            parts[name] = Part(sheet, read_predictions(sheet, roles, known))
            known = parts[name].sample.scores.schema
        if len({sheet.sha256 for sheet in sheets.values()}) < len(sheets):
            raise InputError("Two parts are the same table. Each part needs its own cases.")
        dropped = sum(part.sample.n_dropped for part in parts.values())
        cautions = [caution for part in parts.values() if (caution := part.sample.caution)][:1]
        return Division(parts, wanted, sheets, "The parts came as separate tables.", dropped, cautions)
    (sheet,) = sheets.values()
    sample = read_predictions(sheet, roles, known)
    dropped, cautions = sample.n_dropped, [sample.caution] if sample.caution else []
    if split is not None:
        place = _read_split(Part(sheet, sample), sheet.find(split), wanted)
        method = f"The column {sheet.find(split)!r} gave each row's part."
    elif tuple(wanted) == ("test",):
        place, method = (
            np.full(len(sample.labels), PARTS.index("test")),
            "Every usable row is in the test part.",
        )
    else:
        sample = as_cases(sample)
        place = split_by_group(sample, shares, seed)
        unit = "cases" if sample.groups is None else "groups"
        method = (
            f"The {unit} were dealt into the parts at random, with seed {seed}, regardless of their labels."
        )
        method = method if len(wanted) > 1 else f"Every usable row is in the {wanted[0]} part."
    parts = {
        name: Part(sheet, (sample.take if name in wanted else sample.subpopulation)(place == k))
        for k, name in enumerate(PARTS)
        if k in place
    }
    return Division(parts, wanted, sheets, method, dropped, cautions)


def check_apart(parts: Mapping[str, Part], groups: str | None, ids: str | None) -> None:
    """Refuse a group or an id in two parts, and an id whose rows would pass for independent."""
    for kind, column in [("group", groups), ("id", ids)]:
        if column is None:
            continue
        keys = pd.concat({name: part.keys(column) for name, part in parts.items()}, names=["part", "row"])
        table = keys.rename("key").reset_index()
        spread = table.groupby("key")["part"].transform("nunique") > 1
        if spread.any():
            leaked = table[table["key"] == table["key"][spread].iloc[0]].drop_duplicates("part")
            first = parts[leaked["part"].iloc[0]].sheet
            name = first.texts(first.find(column)).iloc[leaked["row"].iloc[0]]
            places = (f"{part} ({parts[part].sheet.place(row)})" for part, row, _ in leaked.values)
            remedy = "Keep each in one part" + (
                "." if kind == "group" else "; if rows share a patient, use groups=."
            )
            raise InputError(
                f"The {kind} {name!r} leaks between parts: it is in {' and '.join(places)}. "
                f"There are {table['key'][spread].nunique():,} such {kind}s. {remedy}"
            )
    for part in parts.values():
        if ids is not None:
            if groups is None and part.sample.nobs > len(np.unique(part.rows)):
                raise InputError(
                    f"A weight above 1 stands for several cases, but {ids!r} gives its row one id. If they "
                    "are of one patient, name that column in groups=; if not, leave out ids=."
                )
            keys = part.keys(ids)
            units = keys.index.to_series() if groups is None else part.keys(groups)
            repeated = (units.groupby(keys).transform("nunique") > 1).to_numpy()
            if repeated.any():
                problem = (
                    "repeats in other rows, which then are not independent. Remove them, or use groups=."
                )
                raise part.sheet.error(
                    int(np.unique(part.rows)[np.argmax(repeated)]), part.sheet.find(ids), problem
                )


def check_copies(division: Division, seen: Sample | None) -> list[str]:
    """Cautions on rows that recur across the parts, or in ``seen``, the rows behind a given fit."""
    samples = {f"the {name} part": part.sample for name, part in division.parts.items()}
    samples |= {} if seen is None else {"the calibrator's own sample": seen}
    cautions = (
        copies_caution(samples[a], samples[b], f"{a} and {b}".capitalize(), "Give each its own cases.")
        for a, b in combinations(samples, 2)
    )
    return [caution for caution in cautions if caution]


def _read_split(whole: Part, column: str, wanted: Sequence[str]) -> IntArray:
    rows = whole.rows
    texts = whole.sheet.texts(column).iloc[rows].astype(object)
    place = pd.Index(PARTS).get_indexer(texts.map({text: loose(text) for text in texts.unique()}))
    if (place < 0).any():
        row = int(np.argmin(place))
        problem = f"holds {texts.iloc[row]!r}, but a row's part must be one of {list_names(PARTS)}."
        raise whole.sheet.error(int(rows[row]), column, problem)
    for name in wanted:
        if PARTS.index(name) not in place:
            raise InputError(
                f"No row has {name!r} in the column {column!r}. That part needs cases of its own."
            )
    return np.asarray(place)
