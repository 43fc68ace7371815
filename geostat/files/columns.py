"""Which columns of a table hold the outcome, the probabilities of each class, and everything else."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Literal, NamedTuple

import pandas as pd

from geostat._types import Label, Prevalence
from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.files.cells import Notation, is_missing
from geostat.files.discovery import ASK, discover_columns, winners_score_hint
from geostat.files.table import CaseTable
from geostat.inputs.columns import (
    Schema,
    as_label,
    check_unique,
    is_whole_number,
    label_key,
    list_names,
    loose,
    named_class,
    order_by_name,
    shared_affixes,
    single_column_class,
)
from geostat.inputs.options import check_choice
from geostat.inputs.scores import SCALES

Names = str | Sequence[str]


class Role(NamedTuple):
    description: str
    content: Literal["numbers", "ids", "times", "flags", "levels"]


# The columns beside the outcome and the probabilities, by their fields in ``Roles``.
OTHER_ROLES = {
    "time": Role("the time", "times"),
    "audited": Role("the audit", "flags"),
    "groups": Role("the group", "ids"),
    "freq_weights": Role("the count", "numbers"),
    "sampling_weights": Role("the sampling weight", "numbers"),
    "follow_up": Role("the time followed", "numbers"),
    "censoring_by": Role("the stratum of censoring", "levels"),
}
_PYTHON_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MOST_NUMBERED_LEVELS = 20
_NO_CLASSES = Schema(())
_QUANTITIES = {"percent": "percentage", "unnormalized": "unnormalized score"}


@dataclass(frozen=True)
class Roles:
    """What the user said of the columns.

    ``void`` holds the labels that mark a case with no outcome. ``absent`` is the label of a case that a
    second table of labels does not list. ``factors`` are covariates whose numbers are only names. With
    ``follow_up``, the label is a status, and ``event`` the cause whose risk a single column holds.
    """

    label: Names | None = None
    probs: Names | None = None
    classes: Sequence[Label] | None = None
    groups: str | None = None
    freq_weights: str | None = None
    scale: str = "probability"
    missing: str = "raise"
    sampling_weights: str | None = None
    prevalence: Prevalence | None = None
    void: Label | Sequence[Label] | None = None
    absent: Label | None = None
    time: str | None = None
    time_format: str | None = None
    audited: str | None = None
    covariates: Names | None = None
    factors: Names | None = None
    fitted_numbers: Sequence[str] = ()
    follow_up: str | None = None
    horizon: float | None = None
    censored_as: Label | None = None
    censoring_by: str | None = None
    event: Label | None = None

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)
        check_choice("missing", self.missing, ("raise", "drop"))
        for name in ("label", "probs", "covariates", "factors", *OTHER_ROLES):
            value = getattr(self, name)
            several = name not in OTHER_ROLES and isinstance(value, list | tuple | pd.Index)
            if not (value is None or isinstance(value, str) or several):
                raise InputError(f"{name} must name a column of the table, not be a {type(value).__name__}.")
        if (self.follow_up is None) != (self.horizon is None):
            raise InputError(
                "follow_up= and horizon= go together: the column of times, and the time predicted for."
            )
        if self.follow_up is None and (self.censored_as is not None or self.censoring_by is not None):
            raise InputError("censored_as= and censoring_by= have no use without follow_up=.")

    def for_saved(self, saved: Deployable) -> "Roles":
        """With the scale of a map or rule, and the covariates that it reads."""
        numbers = [name for name in saved._needs if name not in saved._factors]
        return replace(self.adding(saved._needs, saved._factors), scale=saved.scale, fitted_numbers=numbers)

    def adding(self, covariates: Iterable[str] = (), factors: Iterable[str] = ()) -> "Roles":
        covariates, factors = [*_listed(self.covariates), *covariates], [*_listed(self.factors), *factors]
        return replace(self, covariates=covariates, factors=factors)

    @property
    def censoring_code(self) -> str:
        return "0" if self.censored_as is None else status_name(str(self.censored_as))

    def outcome(self, table: CaseTable) -> list[str]:
        """The column of labels, or the one-hot columns, if there are any."""
        return [] if self.label is None else find_columns(table, self.label)

    def is_void(self, label: str) -> bool:
        if self.void is None:
            return False
        void = self.void if isinstance(self.void, list | tuple) else [self.void]
        return label_key(label) in map(label_key, void)


@dataclass(frozen=True)
class Naming:
    """A column for each class, or one column, which is the second of two classes."""

    columns: Sequence[str]
    classes: Sequence[str]


class Covariate(NamedTuple):
    column: str
    is_factor: bool


@dataclass(frozen=True)
class ChosenColumns:
    """``probs`` is in the order of the classes, ``others`` by role, and ``covariates`` by name."""

    outcome: Sequence[str]
    others: Mapping[str, str]
    covariates: Mapping[str, Covariate]
    probs: Sequence[str] = ()
    schema: Schema = _NO_CLASSES

    @property
    def texts(self) -> list[str]:
        found = [name for role, name in self.others.items() if OTHER_ROLES[role].content != "numbers"]
        found += [each.column for each in self.covariates.values() if each.is_factor]
        return [*found, *self.outcome] if len(self.outcome) == 1 else found

    @property
    def numbers(self) -> list[str]:
        found = [name for role, name in self.others.items() if OTHER_ROLES[role].content == "numbers"]
        found += [each.column for each in self.covariates.values() if not each.is_factor]
        return [*self.probs, *found] if len(self.outcome) == 1 else [*self.probs, *found, *self.outcome]

    def load(self, table: CaseTable) -> None:
        """Read them all in one pass."""
        table.load(self.texts, self.numbers)


def choose_columns(table: CaseTable, roles: Roles, known: Schema | None = None) -> ChosenColumns:
    """``known`` holds the classes and columns of a saved map. Without it, the labels show the classes."""
    table.in_percent = roles.scale == "percent"
    outcome = roles.outcome(table)
    others = {role: table.find(name) for role in OTHER_ROLES if (name := getattr(roles, role)) is not None}
    if roles.follow_up is not None and len(outcome) != 1:
        raise InputError("With follow_up=, name one column in label=: the status that ended each follow-up.")
    chosen = ChosenColumns(outcome, others, _covariates(table, roles, outcome))
    taken = [*chosen.texts, *chosen.numbers]
    if known is not None:
        naming = columns_for(table, known, roles.probs, taken, roles.scale, is_saved=True)
    elif roles.classes is not None:
        given = Schema(tuple(map(as_label, roles.classes)))
        naming = columns_for(table, given, roles.probs, taken, roles.scale, is_saved=False)
    elif len(outcome) == 1:
        naming = _named_by_labels(table, roles, chosen)
    elif outcome:
        naming = _named_by_one_hot(table, roles, distinctive_parts(outcome), taken)
    else:
        raise InputError("Name the column of true labels with label=.")
    if shared := [name for name in naming.columns if name in taken]:
        raise InputError(f"The column {list_names(shared)} cannot hold both probabilities and anything else.")
    quantity = _QUANTITIES.get(roles.scale, roles.scale)
    pairs = zip(naming.columns, naming.classes[-len(naming.columns) :], strict=True)
    table.read_as |= dict.fromkeys(outcome, "the true label" if roles.follow_up is None else "the status")
    table.read_as |= {column: f"the {quantity} of {name}" for column, name in pairs}
    table.read_as |= {column: OTHER_ROLES[role].description for role, column in others.items()}
    for column, is_factor in chosen.covariates.values():
        table.read_as.setdefault(column, "a factor" if is_factor else "a numeric covariate")
    return replace(chosen, probs=naming.columns, schema=known or _schema(table, naming, roles, outcome))


def status_name(text: str) -> str:
    """As a status, false is 0 and true is 1."""
    key = label_key(text)
    return key if is_whole_number(key) else {"false": "0", "true": "1"}.get(key, text)


def _listed(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def _covariates(table: CaseTable, roles: Roles, outcome: Sequence[str]) -> dict[str, Covariate]:
    factors = {table.find(name) for name in _listed(roles.factors)}
    found = {}
    for name in [*_listed(roles.covariates), *_listed(roles.factors)]:
        column = table.find(name)
        if column in outcome or (roles.follow_up is not None and column == table.find(roles.follow_up)):
            raise InputError(f"The column {column!r} is part of the outcome, so it cannot be a covariate.")
        is_number = column not in factors and (name in roles.fitted_numbers or _holds_numbers(table, column))
        found[name] = Covariate(column, not is_number)
    return found


def _holds_numbers(table: CaseTable, column: str) -> bool:
    """Codes such as 007 are names. A stray word among many numbers is a mistake, which reading will place."""
    if column in table.elements:
        return True
    texts = {text for text in table.first_texts[column] if not is_missing(text)}
    texts = texts or {text for text in table.texts(column).cat.categories if not is_missing(text)}
    if table.stored_as(column) is not None or any(
        re.fullmatch(r"0\d+|(?i:true|false)", text) for text in texts
    ):
        return False
    # Digits count as a number whatever their marks, so that 12,500 gets a message and is no level.
    numbers = sum(Notation().parse(re.sub(r"[.,' ]", "", text)) is not None for text in texts)
    return numbers == len(texts) or numbers > max(_MOST_NUMBERED_LEVELS, len(texts) / 2)


def _named_by_labels(table: CaseTable, roles: Roles, chosen: ChosenColumns) -> Naming:
    def by_frequency(texts: pd.Series) -> list[str]:
        labels = [text for text in texts.value_counts().index if text and not roles.is_void(text)]
        if roles.follow_up is None or not labels:
            return labels
        # The code for censoring stands for no event by the horizon.
        causes = labels if roles.event is None else [str(roles.event)]
        return list(dict.fromkeys([roles.censoring_code, *map(status_name, causes)]))

    (outcome,), taken, columns = chosen.outcome, [*chosen.texts, *chosen.numbers], []
    if roles.probs is not None:
        columns = find_columns(table, roles.probs)
    else:
        # The first rows nearly always show the columns, which spares a second pass.
        with suppress(InputError):
            first = by_frequency(pd.Series(table.first_texts[outcome], dtype=object))
            columns = discover_columns(table, first, taken, roles.scale, "first rows")
    replace(chosen, probs=columns).load(table)
    labels = by_frequency(table.texts(outcome))
    if not labels:
        raise InputError(f"The column {outcome!r} of {table.name} is empty. Name the column of labels.")
    if roles.probs is None:
        columns = discover_columns(table, labels, taken, roles.scale, "labels")
    if roles.follow_up is not None and len(columns) == 1:
        if len(labels) == 1:
            raise InputError(f"Every case of {table.name} is censored. Check label= and censored_as=.")
        Schema(tuple(labels[:2])).check_single_column(columns[0])
        return Naming(columns, labels[:2])
    return _name_classes(table, columns, labels)


def _named_by_one_hot(table: CaseTable, roles: Roles, labels: list[str], taken: list[str]) -> Naming:
    if roles.probs is None:
        columns = discover_columns(table, labels, taken, roles.scale, "labels")
    else:
        columns = find_columns(table, roles.probs)
    if len(columns) == 1 or columns[0] in table.elements:
        return _name_classes(table, columns, labels)
    if prefix := re.match(r".*[\W_]", columns[0]):
        names = [column.removeprefix(prefix[0]).strip() for column in columns]
        if all(column.startswith(prefix[0]) for column in columns) and all(names):
            return Naming(columns, names)
    return Naming(columns, [column.strip() for column in columns])


def _schema(table: CaseTable, naming: Naming, roles: Roles, outcome: Sequence[str]) -> Schema:
    """The map remembers its columns, unless they are just the classes."""
    classes = tuple(map(as_label, roles.classes or naming.classes))
    # A rule's decisions must equal the labels as pandas reads them, and the text "1" is not the number 1.
    are_whole = all(_PYTHON_INTEGER.fullmatch(str(name)) for name in classes)
    are_truths = sorted(map(loose, classes)) == ["false", "true"]
    if (are_whole or are_truths) and table.stored_as(outcome[0]) != "text":
        classes = tuple(loose(name) == "true" if are_truths else int(name) for name in classes)
    columns = tuple(column.strip() for column in naming.columns)
    check_unique(classes)
    check_unique(columns)
    return Schema(classes, None if columns == classes else columns)


def find_columns(table: CaseTable, names: Names) -> list[str]:
    """Columns by name. One string may list them with commas, and one name may be a column of lists."""
    if isinstance(names, str):
        names = [names] if table.matches(names) or names in table.vectors else names.split(",")
    if len(names) == 1:
        whole = names[0] if names[0] in table.vectors else table.find(names[0])
        if whole in table.vectors:
            return list(table.vectors[whole].values())
    columns = [table.find(name) for name in names]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(f"Name each column once, not {list_names(columns) or 'none'}.")
    return columns


def _name_classes(table: CaseTable, columns: Sequence[str], labels: Sequence[str]) -> Naming:
    """The class of each column, spelt as the labels spell it. ``labels`` runs from the most common."""
    for block in table.vectors.values():
        if list(block.values()) == list(columns):
            return Naming(columns, list(block))
    if len(columns) == 1:
        return Naming(columns, _two_classes(table, columns[0], labels))
    are_truths = set(map(label_key, labels)) <= {"false", "true"}
    affixes = shared_affixes(columns, [*labels, "0", "1"] if are_truths else labels)
    spelling = {label_key(label): label for label in reversed(labels)}
    classes = []
    for column in columns:
        text = " ".join(column.split())
        stem = text[len(affixes.before) : len(text) - len(affixes.after)]
        is_kept = stem in labels or is_whole_number(label_key(stem))
        classes.append(stem if is_kept else spelling.get(affixes.stem(column), stem))
    if set(map(label_key, labels)) <= set(map(label_key, classes)):
        return Naming(columns, classes)
    return Naming(columns, _by_words(columns, labels) or classes)


def columns_for(
    table: CaseTable, known: Schema, given: Names | None, taken: Sequence[str], scale: str, is_saved: bool
) -> Naming:
    """The columns for classes that are already fixed, in their order."""
    classes, remembered = list(map(str, known.classes)), list(map(str, known.columns or ()))
    if given is not None:
        columns = find_columns(table, given)
    else:
        present = [name for name in remembered if table.matches(name)]
        if remembered and present == remembered:
            return Naming([table.find(name) for name in remembered], classes)
        if remembered and (len(remembered) == 1 or present):
            absent = [name for name in remembered if name not in present]
            raise InputError(
                f"The map was fitted on {list_names(remembered)}, but {table.name} has no column "
                f"{list_names(absent)}; its columns are {list_names(table.columns, 12)}. {ASK}"
            )
        columns = discover_columns(table, classes, taken, scale, "saved" if is_saved else "given")
    if len(columns) == 1 and len(classes) == 2:
        known.check_single_column(columns[0].strip())
        return Naming(columns, classes)
    if len(columns) != len(classes):
        raise InputError(
            f"Expected a column for each of the classes {list_names(classes)}, but found "
            f"{list_names(columns)}. {winners_score_hint(table) or ASK}"
        )
    return Naming([columns[place] for place in _order(table, columns, remembered, classes)], classes)


def distinctive_parts(names: Sequence[str]) -> list[str]:
    """What is left of the names without what they all start and end with, to pair two sets of columns."""
    keys = [loose(name) for name in names]
    keys = [key[len(commonprefix(keys)) :] for key in keys]  # noqa: RUF071
    end = len(commonprefix([key[::-1] for key in keys]))  # noqa: RUF071
    return [key[: len(key) - end] for key in keys]


def _order(table: CaseTable, columns: list[str], remembered: list[str], classes: list[str]) -> Sequence[int]:
    keys, elements = list(map(loose, columns)), table.elements
    if sorted(keys) == sorted(map(loose, remembered)) and len(set(keys)) == len(keys):
        return [keys.index(loose(name)) for name in remembered]
    if all(name in elements and isinstance(elements[name].key, int) for name in columns):
        # The number of a list's entry is its place, and no class's name.
        return range(len(columns))
    names = [str(elements[name].key) if name in elements else name for name in columns]
    return order_by_name(names, classes) or range(len(columns))


def _by_words(columns: Sequence[str], labels: Sequence[str]) -> list[str] | None:
    """Columns such as "p_cat, dog_score" share no affixes, but each is still named for one label."""
    if not len(labels) == len(columns) <= 100:
        return None
    named = {named_class(column, labels): column for column in columns}
    return [labels[k] for k in named if k is not None] if named.keys() == set(range(len(labels))) else None


def _two_classes(table: CaseTable, column: str, labels: Sequence[str]) -> list[str]:
    distinct = list({label_key(label): label for label in reversed(labels)}.values())[::-1]
    if len(distinct) > 2:
        distinct = [label for label in distinct if not is_missing(label)]
    for pair in (["0", "1"], ["false", "true"]):
        if set(map(label_key, distinct[:2])) <= set(pair):
            if single_column_class(column, pair) != 0:
                return pair
            break
    else:
        named = named_class(column, distinct[:2])
        if named is not None and len(distinct) >= 2:
            return [distinct[1 - named], distinct[named]]
    example = ""
    if len(distinct) == 2:
        first, second = distinct
        example = f" ({first},{second} if it is {second!r}, or {second},{first} if it is {first!r})"
    remedy = f"Say which that is with classes={example}, or name a column for each class."
    if len(distinct) > 2:
        remedy += " If a label marks cases with no outcome, leave them out by naming it in void=."
    raise InputError(
        f"One column, {column!r}, gives the probability of the second of two classes, but the labels are "
        f"{list_names(distinct)}. {winners_score_hint(table, column) or remedy}"
    )
