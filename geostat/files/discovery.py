"""Find the columns of probabilities when none were named. Names propose them, and values decide.

A name that holds a class is never enough: ``is_fraud`` and ``stage_1`` hold one too.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from geostat._types import FloatArray
from geostat.exceptions import InputError
from geostat.files.table import CaseTable
from geostat.inputs.columns import Affixes, is_whole_number, label_key, list_names, loose, possible_affixes

ASK = "Name the columns of probabilities with probs=."
_WINNERS_SCORE = re.compile(
    r"(prediction|pred|predicted|max|top|top1)[\W_]?(score|prob|probability)|confidence"
)
# What ``apply`` adds, after any prefix. Taken for raw outputs, these would be calibrated twice.
_CALIBRATED = re.compile(r"(?<!un)(?<!non)(?<!non_)(?<!not_)calibrated_.")
_TOTALS = {"probability": 1.0, "percent": 100.0}
_MOST_AFFIXES = 20
_SYNONYMS = {"0": "false", "1": "true", "false": "0", "true": "1"}

# Where the classes come from: a saved map, the user, or the labels of the file's first rows or of all.
Basis = Literal["saved", "given", "first rows", "labels"]


class Match(IntEnum):
    """How well a set of columns passes for the probabilities."""

    NONE = 0
    NAMES_ONLY = 1  # Reading them will show what is wrong with them.
    ZEROS_AND_ONES = 2
    ONE_COLUMN = 3
    VALUES = 4


@dataclass(frozen=True)
class Candidate:
    """``named`` are named for labels, and ``others`` have the same affixes. A list column has no affixes."""

    named: Sequence[str]
    others: Sequence[str] = ()
    affixes: Affixes | None = None

    @property
    def is_plainly_named(self) -> bool:
        return self.affixes is None or not self.affixes or self.affixes.say_probability


def discover_columns(
    table: CaseTable, classes: Sequence[str], taken: Sequence[str], scale: str, basis: Basis
) -> list[str]:
    """The one set of columns that is named for these classes, and holds what such columns should."""
    matrices = [
        list(own.values()) for own in table.source.matrices.values() if not set(own.values()) & set(taken)
    ]
    if len(matrices) == 1:
        return matrices[0]
    free = [name for name in table.columns if name not in taken and not _CALIBRATED.search(loose(name))]
    search = _Search(table, free, scale, basis)
    candidates = search.by_affixes(classes) + [
        Candidate(list(own.values()))
        for own in table.vectors.values()
        if not set(own.values()) & set(taken) and (len(own) == len(classes) or not search.has_fixed_classes)
    ]
    ranks = {}
    for each in candidates:
        is_own = basis == "saved" and each.affixes == Affixes() and len(each.named) > 1
        rank = search.match(each), is_own, min(len(each.named), len(classes))
        ranks[frozenset(each.named)] = rank, each
    best = max((rank for rank, _ in ranks.values()), default=(Match.NONE,))
    chosen = [each for rank, each in ranks.values() if rank == best]
    if best[0] == Match.NONE:
        raise _nothing_found(table, classes, chosen, basis)
    if len(chosen) > 1:
        sets = " or ".join(list_names(each.named, 4) for each in chosen[:3])
        raise InputError(f"The probabilities in {table.name} could be {sets}. {ASK}")
    columns = {*chosen[0].named, *search.unlabelled_classes(chosen[0])}
    return [table.find(name) for name in dict.fromkeys([*table.columns, *chosen[0].named]) if name in columns]


def winners_score_hint(table: CaseTable, column: str | None = None) -> str:
    columns = [column] if column else table.columns
    found = [name for name in columns if _WINNERS_SCORE.fullmatch(loose(name))]
    if not found:
        return ""
    return (
        f"{found[0]!r} looks like the score of whichever class won, which does not give the others'. Save a "
        "column for each class: in PyCaret, with predict_model(raw_score=True)."
    )


@dataclass(frozen=True)
class _Search:
    table: CaseTable
    free: Sequence[str]
    scale: str
    basis: Basis

    @property
    def has_fixed_classes(self) -> bool:
        return self.basis in ("saved", "given")

    def by_affixes(self, classes: Sequence[str]) -> list[Candidate]:
        keys = list(dict.fromkeys(map(label_key, classes)))
        if len(keys) <= 2:
            keys += [_SYNONYMS[key] for key in keys if key in _SYNONYMS]
        names, wanted, counts = {loose(name) for name in self.free}, set(keys), {}
        for affixes in possible_affixes(self.free, keys[:5]):
            splits_number = affixes.before[-1:].isdigit() or affixes.after[:1].isdigit()
            if not splits_number:
                counts[affixes] = sum(affixes.before + key + affixes.after in names for key in keys[:200])
        found = []
        likeliest = sorted(counts, key=lambda own: (-counts[own], not own.say_probability))
        for affixes in likeliest[:_MOST_AFFIXES]:
            stems = [(name, affixes.stem(name)) for name in self.free]
            named = [name for name, stem in stems if stem in wanted]
            others = [
                name for name, stem in stems if stem and stem not in wanted and _may_be_class(stem, keys)
            ]
            # One letter of one column's name is no evidence.
            if len(named) > 1 or (named and (affixes.are_set_off or affixes.say_probability)):
                found.append(Candidate(named, () if self.has_fixed_classes else others, affixes))
        return [each for each in found if len(each.named) + len(each.others) > 1 or len(classes) <= 3]

    def match(self, candidate: Candidate) -> Match:
        values = self._first_rows(candidate.named)
        if len(values) < len(candidate.named):
            is_named = candidate.is_plainly_named and len(candidate.named) > 1
            return Match.NAMES_ONLY if is_named else Match.NONE
        total = _TOTALS.get(self.scale)
        if total is not None:
            others = self._first_rows(candidate.others)
            values |= {name: others[name] for name in _completion(values, others, total)}
        matrix = np.column_stack(list(values.values()))
        if _is_indicator(matrix) and self.scale != "logit":
            is_alone = len(values) > 1 and not self._other_fractions(candidate.named)
            is_allowed = candidate.is_plainly_named and (is_alone or len(values) > 2)
            return Match.ZEROS_AND_ONES if is_allowed else Match.NONE
        if len(values) == 1:
            return Match.ONE_COLUMN if self._is_one_column(candidate, matrix) else Match.NONE
        if total is not None:
            return Match.VALUES if _sums_to(matrix, total) else Match.NAMES_ONLY
        if _is_indicator(matrix):
            return Match.ZEROS_AND_ONES if candidate.is_plainly_named else Match.NONE
        return Match.NAMES_ONLY if self.scale == "logit" and _sums_to(matrix, 1.0) else Match.VALUES

    def unlabelled_classes(self, candidate: Candidate) -> list[str]:
        """Columns of classes that no row has as its label. They make up what the others lack of 1."""
        others, total = self._first_rows(candidate.others), _TOTALS.get(self.scale)
        named, added = self._first_rows(candidate.named), []
        if total is None:
            doubtful = [name for name, own in others.items() if not (own == np.rint(own)).all()]
        else:
            added = _completion(named, others, total)
            if self.basis == "labels" and len(added) < len(others) and len(named) + len(added) > 1:
                added = self._completion_of_all_rows(named, others, total) or added
            doubtful = [
                name for name, own in others.items() if name not in added and np.nanmax(abs(own)) < 1e-4
            ]
        if doubtful and candidate.affixes:
            raise InputError(
                f"In {self.table.name}, {list_names(doubtful)} is named like "
                f"{list_names(candidate.named, 3)}, but no row has such a label, so it may or may not be a "
                f"class. {ASK}"
            )
        return added

    def _completion_of_all_rows(
        self, named: Mapping[str, FloatArray], others: Mapping[str, FloatArray], total: float
    ) -> list[str]:
        """A rare class may be at 0 throughout the first rows."""
        names = _fitting(total - sum(named.values()), others, total)
        if not names:
            return []
        self.table.load(numbers=list(named))
        whole = {name: self.table.raw_numbers(name).values.to_numpy() for name in named}
        if not (np.abs(total - np.sum(list(whole.values()), axis=0)) > 1e-5 * total).any():
            return []
        self.table.load(numbers=names)
        return _completion(
            whole, {name: self.table.raw_numbers(name).values.to_numpy() for name in names}, total
        )

    def _is_one_column(self, candidate: Candidate, matrix: FloatArray) -> bool:
        """Nothing checks a single column as a sum does, so its name must say what it is."""
        affixes, name = candidate.affixes or Affixes(), candidate.named[0]
        if self.scale == "logit":
            return affixes.say_probability
        if self.scale == "unnormalized" or not _is_fraction(matrix, _TOTALS[self.scale]):
            return affixes.say_probability and self.basis != "saved"
        if self.basis == "saved":
            return candidate.is_plainly_named and not self._other_fractions([name])
        is_alone = not is_whole_number(affixes.stem(name)) and not self._other_fractions([name])
        return affixes.say_probability or is_alone

    def _other_fractions(self, names: Sequence[str]) -> bool:
        others = self._first_rows([name for name in self.free if name not in names]).values()
        return any(_is_fraction(own, _TOTALS.get(self.scale, 1.0)) for own in others)

    def _first_rows(self, names: Sequence[str]) -> dict[str, FloatArray]:
        found = {name: self.table.first_numbers(name) for name in names}
        return {name: values for name, values in found.items() if values is not None}


def _completion(named: Mapping[str, FloatArray], others: Mapping[str, FloatArray], total: float) -> list[str]:
    """Those of the other columns that bring the sum of the named ones to ``total``, if some do."""
    if not others or not named:
        return []
    gap = np.asarray(total - sum(named.values()))
    rows = (gap > -0.25 * total) & (gap <= total)
    values = {name: np.nan_to_num(others[name][rows]) for name in _fitting(gap, others, total)}
    rest = gap[rows]
    added: list[str] = []
    for name in sorted(values, key=lambda own: -values[own].sum()):
        if np.square(rest - values[name]).sum() < np.square(rest).sum():
            rest, added = rest - values[name], [*added, name]
    # A column that only happens to take up some rounding error is no class.
    added = [
        name for name in added if np.square(rest + values[name]).sum() > 1.25 * np.square(rest).sum() + 1e-20
    ]
    matrix = np.column_stack([*named.values(), *(others[name] for name in added)])
    return added if added and _sums_to(matrix, total) else []


def _fitting(gap: FloatArray | float, others: Mapping[str, FloatArray], total: float) -> list[str]:
    """The columns that are small enough to be part of the gap, but for a stray row such as a total."""
    strays = 0 if np.size(gap) <= 3 else 1 + np.size(gap) // 1000
    return [name for name, own in others.items() if ((own < 0) | (own > gap + 0.03 * total)).sum() <= strays]


def _sums_to(matrix: FloatArray, total: float) -> bool:
    gaps = abs(matrix.sum(axis=1) / total - 1)
    gaps = gaps[np.isfinite(gaps)]
    return bool(len(gaps) and (gaps <= min(0.011 + 0.005 * matrix.shape[1], 0.25)).mean() > 0.6)


def _is_indicator(matrix: FloatArray) -> bool:
    return bool(np.isin(matrix[~np.isnan(matrix)], (0, 1)).all())


def _is_fraction(values: FloatArray, total: float) -> bool:
    known = values[~np.isnan(values)]
    return not _is_indicator(known) and ((known >= 0) & (known <= total)).mean() > 0.6


def _may_be_class(stem: str, keys: Sequence[str]) -> bool:
    """Beside "p0" and "p1", "predict" is no class; nor is tidymodels' ".pred_class"."""
    is_numbered = all(is_whole_number(key) or key in ("false", "true") for key in keys[:20])
    return stem not in ("class", "label") and (is_whole_number(stem) or not is_numbered or len(keys) > 20)


def _nothing_found(
    table: CaseTable, classes: Sequence[str], near: Sequence[Candidate], basis: Basis
) -> InputError:
    if basis == "saved":
        start = (
            f"The map does not say which columns it was fitted on, and no columns of {table.name} are "
            "plainly the probabilities of"
        )
    else:
        start = f"No columns of {table.name} are named for, and hold the probabilities of,"
    aside = f" A class in a name, as in {near[0].named[0]!r}, is not enough." if near else ""
    if calibrated := [name for name in table.columns if _CALIBRATED.search(loose(name))]:
        aside += f" Columns such as {calibrated[0]!r} are already calibrated, and are read only if named."
    hint = winners_score_hint(table) or ("" if near else table.source.header_hint)
    return InputError(
        f"{start} the classes {list_names(classes)}; its columns are {list_names(table.columns, 12)}.{aside} "
        f"{ASK} {hint}".strip()
    )
