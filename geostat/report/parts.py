"""The rows that fit, certify and test, and the proof that they are apart."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, IntArray
from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.files.columns import Names, Roles
from geostat.files.limits import STUDYING
from geostat.files.opening import open_table, table_of_frame, with_labels
from geostat.files.samples import identifiers, read_predictions, read_probabilities
from geostat.files.table import CaseTable
from geostat.inputs.columns import Schema, list_names, loose
from geostat.inputs.copies import copies_caution
from geostat.inputs.covariates import MISSING_LEVEL, as_bands
from geostat.inputs.sample import Sample
from geostat.metrics.sites import MOST_SITES
from geostat.report.settings import DEFAULT_SHARES, PARTS, Settings
from geostat.splitting import as_cases, split_by_group

ONE_OR_THREE = "Pass one table; or to fit a calibrator, one for each of 'fit', 'certify' and 'test'."
BANDS = 4
_MOST_LEVELS = 50


@dataclass(frozen=True)
class Part:
    """``sample`` is indexed by position among the rows of ``table``."""

    table: CaseTable
    sample: Sample

    @property
    def rows(self) -> IntArray:
        """Positions among the table's rows, from 0."""
        return np.asarray(self.sample.scores.index)

    def keys(self, column: str) -> pd.Series:
        return identifiers(self.table, self.table.find(column), False, np.unique(self.rows))

    def other_probabilities(self, columns: Names, scale: str) -> FloatArray:
        """Those of a second model, for the same cases."""
        rows, places = np.unique(self.rows, return_inverse=True)
        values = read_probabilities(self.table, Schema(self.sample.classes), columns, scale, rows)
        return np.asarray(values[places])

    def levels(self, column: str, *, are_sites: bool = False) -> pd.Categorical:
        """Each case's level. Spellings that differ only in case or spaces take the most common one.

        A subgroup column of many numbers, other than ids, is cut into bands.
        """
        texts = self.table.texts(self.table.find(column)).iloc[self.rows].astype(object)
        texts = texts.replace("", MISSING_LEVEL)
        commonest_first = texts.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
        spelling = {loose(text): text for text in reversed(commonest_first)}
        most = MOST_SITES if are_sites else _MOST_LEVELS
        if len(spelling) > most:
            if not are_sites and (numbers := self._quantity(column)) is not None:
                return as_bands(numbers, self.sample.design.row_counts, BANDS)
            remedy = "Name patients in groups=." if are_sites else "Merge levels, or name sites in sites=."
            raise InputError(
                f"The column {column!r} has {len(spelling):,} levels, and the limit is {most:,}. {remedy}"
            )
        merged = texts.map({text: spelling[loose(text)] for text in commonest_first})
        return pd.Categorical(merged, categories=sorted(spelling.values(), key=_in_natural_order))

    def level_sizes(self, column: str, tables: Iterable[CaseTable]) -> pd.DataFrame:
        """For each level, its rows in all the ``tables`` that have the column, and its rows in this part."""

        def sizes(texts: pd.Series) -> pd.Series:
            counts = texts.value_counts()
            # A column of measurements has too many values to go through, and none that is common.
            counts = counts.head(MOST_SITES)
            return counts.groupby(lambda text: loose(text) or MISSING_LEVEL, observed=True).sum()

        names = {table: name for table in tables for name in table.columns if loose(name) == loose(column)}
        whole = sizes(pd.concat([table.texts(name).astype(object) for table, name in names.items()]))
        own = sizes(self.table.texts(self.table.find(column)).iloc[np.unique(self.rows)].astype(object))
        return pd.DataFrame({"rows": whole, "own": own.reindex(whole.index, fill_value=0)})

    def _quantity(self, column: str) -> FloatArray | None:
        """The column as numbers, unless it holds text, or a whole number of its own for each row."""
        rows, places = np.unique(self.rows, return_inverse=True)
        try:
            numbers = self.table.numbers(self.table.find(column), True, rows)
        except InputError:
            return None
        are_ids = len(np.unique(numbers)) == len(rows) and (numbers % 1 == 0).all()
        return None if are_ids else numbers[places]


def _in_natural_order(text: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


@dataclass(frozen=True)
class Division:
    """An assessment that fits nothing uses only the test part of ``all_parts``."""

    all_parts: Mapping[str, Part]
    used: Sequence[str]
    tables: Mapping[str, CaseTable]
    method: str
    dropped: int
    cautions: Sequence[str]

    @property
    def columns(self) -> Mapping[str, str]:
        """What each column was read as."""
        return next(iter(self.tables.values())).read_as

    @property
    def parts(self) -> dict[str, Part]:
        return {name: self.all_parts[name] for name in self.used}

    @property
    def tested_on(self) -> str:
        """The part that the figures come from: the last that there is."""
        return self.used[-1]

    @property
    def rows_read(self) -> int:
        return sum(table.n_rows for table in self.tables.values())

    @property
    def void(self) -> int:
        """The rows whose label marks a case with no outcome."""
        return (
            self.rows_read - self.dropped - sum(len(np.unique(part.rows)) for part in self.all_parts.values())
        )

    @property
    def unused(self) -> int:
        return sum(len(part.rows) for name, part in self.all_parts.items() if name not in self.used)


def open_tables(data: Data, labels: Data, settings: Settings, progress: bool) -> dict[str, CaseTable]:
    """The one table, or one for each part, each joined to any second table of labels."""
    if not isinstance(data, Mapping):
        tables = {"data": _open(data, "the table", progress)}
    elif set(data) == set(PARTS):
        tables = {name: _open(data[name], f"the {name} table", progress) for name in PARTS}
    else:
        raise InputError(ONE_OR_THREE)
    truth = None if labels is None else _open(labels, "the labels table", progress)
    return {name: with_labels(table, truth, settings.ids, _roles(settings)) for name, table in tables.items()}


def _open(data: Data, name: str, progress: bool) -> CaseTable:
    if isinstance(data, CaseTable):
        table = data
    elif isinstance(data, str | os.PathLike):
        table = open_table(data)
    else:
        table = table_of_frame(data, name)
    table.footprint, table.shows_progress = STUDYING, progress
    return table


def _roles(settings: Settings) -> Roles:
    """The options that say how a table is read have the same names in both."""
    names = {each.name for each in fields(Roles)} & {each.name for each in fields(settings)}
    return Roles(**{name: getattr(settings, name) for name in names})


def divide(tables: Mapping[str, CaseTable], settings: Settings, saved: Deployable | None) -> Division:
    """Read the cases and deal them into parts. A group or an id that is in two parts is refused.

    With a ``saved`` map or rule, or with raw probabilities, there is only a test part.
    """
    roles, wanted = _roles(settings), settings.parts
    if saved is not None or settings.raw:
        roles, wanted = replace(roles, covariates=None, factors=None), ["test"]
    elif settings.by is not None:
        roles = replace(roles, factors=[*settings.factors, settings.by])
    if saved is not None:
        roles = roles.for_saved(saved)
        # A rule with one threshold for all levels can do without their column.
        by = getattr(saved, "_by", None)
        if by is not None and loose(by) in map(loose, tables["data"].columns):
            roles = replace(roles, factors=[*(roles.factors or ()), by])
    if len(tables) > 1:
        division = _from_separate_tables(tables, roles)
    else:
        division = _from_one_table(tables, roles, settings, None if saved is None else saved._schema, wanted)
    if settings.groups is not None:
        _check_no_leak(division.all_parts, settings.groups, "group", "Keep each in one part.")
    if settings.ids is not None:
        remedy = "Keep each in one part; if rows share a patient, use groups=."
        _check_no_leak(division.all_parts, settings.ids, "id", remedy)
        for part in division.all_parts.values():
            _check_no_repeat(part, settings.ids, settings.groups)
    return division


def _from_separate_tables(tables: Mapping[str, CaseTable], roles: Roles) -> Division:
    parts, known = {}, None
    for name, table in tables.items():
        parts[name] = Part(table, read_predictions(table, roles, known))
        known = parts[name].sample.scores.schema
    if len({table.sha256 for table in tables.values()}) < len(tables):
        raise InputError("Two parts are the same table. Each part needs its own cases.")
    dropped = sum(part.sample.n_dropped for part in parts.values())
    cautions = [part.sample.caution for part in parts.values() if part.sample.caution]
    return Division(parts, PARTS, tables, "The parts came as separate tables.", dropped, cautions[:1])


def _from_one_table(
    tables: Mapping[str, CaseTable],
    roles: Roles,
    settings: Settings,
    known: Schema | None,
    wanted: Sequence[str],
) -> Division:
    (table,) = tables.values()
    sample = read_predictions(table, roles, known)
    dropped, cautions = sample.n_dropped, [sample.caution] if sample.caution else []
    method = f"Every usable row is in the {wanted[0]} part."
    if settings.split is not None:
        place = _read_split(Part(table, sample), table.find(settings.split), wanted)
        method = f"The column {table.find(settings.split)!r} gave each row's part."
    elif list(wanted) == ["test"]:
        place = np.full(len(sample.labels), PARTS.index("test"))
    else:
        sample = as_cases(sample)
        whole = _with_reported_columns(Part(table, sample), settings)
        place = split_by_group(whole, settings.shares or DEFAULT_SHARES, settings.seed)
        if len(wanted) > 1:
            method = (
                f"The {'cases' if sample.groups is None else 'groups'} were dealt into the parts at random, "
                f"with seed {settings.seed}, regardless of their labels."
            )
    parts = {}
    for k, name in enumerate(PARTS):
        if k in place:
            own = sample.take(place == k) if name in wanted else sample.subpopulation(place == k)
            parts[name] = Part(table, own)
    return Division(parts, wanted, tables, method, dropped, cautions)


def _with_reported_columns(whole: Part, settings: Settings) -> Sample:
    """Rows with equal scores and labels are told apart by these, and not by their order in the file."""
    sample, columns = whole.sample, dict(whole.sample.covariates)
    if sample.groups is not None:
        return sample
    for column in settings.subgroups:
        columns[column] = whole.levels(column, are_sites=column == settings.sites)
    if settings.sites is not None:
        columns[settings.sites] = whole.levels(settings.sites, are_sites=True)
    if settings.second_model is not None:
        second = whole.other_probabilities(settings.second_model, settings.scale)
        columns["second model"] = sample.with_probs(second).probability_of(sample.labels)
    return replace(sample, scores=replace(sample.scores, covariates=columns))


def _check_no_leak(parts: Mapping[str, Part], column: str, kind: str, remedy: str) -> None:
    keys = pd.concat({name: part.keys(column) for name, part in parts.items()}, names=["part", "row"])
    lines = keys.rename("key").reset_index()
    leaking = lines["key"][lines.groupby("key")["part"].transform("nunique") > 1]
    if leaking.empty:
        return
    first = lines[lines["key"] == leaking.iloc[0]].drop_duplicates("part")
    table = parts[first["part"].iloc[0]].table
    name = table.texts(table.find(column)).iloc[first["row"].iloc[0]]
    places = (f"{part} ({parts[part].table.place(row)})" for part, row, _ in first.values)
    raise InputError(
        f"The {kind} {name!r} leaks between parts: it is in {' and '.join(places)}. "
        f"There are {leaking.nunique():,} such {kind}s. {remedy}"
    )


def _check_no_repeat(part: Part, ids: str, groups: str | None) -> None:
    """Refuse an id whose rows would pass for independent."""
    rows = np.unique(part.rows)
    if groups is None and part.sample.nobs > len(rows):
        raise InputError(
            f"A weight above 1 stands for several cases, but {ids!r} gives its row one id. If they "
            "are of one patient, name that column in groups=; if not, leave out ids=."
        )
    keys = part.keys(ids)
    units = keys.index.to_series() if groups is None else part.keys(groups)
    repeated = (units.groupby(keys).transform("nunique") > 1).to_numpy()
    if repeated.any():
        problem = "repeats in other rows, which then are not independent. Remove them, or use groups=."
        raise part.table.error(int(rows[np.argmax(repeated)]), part.table.find(ids), problem)


def check_copies(division: Division, seen: Sample | None) -> list[str]:
    """Cautions on rows that recur across the parts, or in ``seen``, the rows behind a given fit."""
    samples = {f"the {name} part": part.sample for name, part in division.parts.items()}
    if seen is not None:
        samples["the calibrator's own sample"] = seen
    cautions = (
        copies_caution(samples[a], samples[b], f"{a} and {b}".capitalize(), "Give each its own cases.")
        for a, b in combinations(samples, 2)
    )
    return [caution for caution in cautions if caution]


def _read_split(whole: Part, column: str, wanted: Sequence[str]) -> IntArray:
    rows = whole.rows
    texts = whole.table.texts(column).iloc[rows].astype(object)
    place = pd.Index(PARTS).get_indexer(texts.map({text: loose(text) for text in texts.unique()}))
    if (place < 0).any():
        row = int(np.argmin(place))
        problem = f"holds {texts.iloc[row]!r}, but a row's part must be one of {list_names(PARTS)}."
        raise whole.table.error(int(rows[row]), column, problem)
    for name in wanted:
        if PARTS.index(name) not in place:
            raise InputError(
                f"No row has {name!r} in the column {column!r}. That part needs cases of its own."
            )
    return np.asarray(place)
