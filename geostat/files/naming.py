"""The columns that were named or remembered for the probabilities, and the class of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from geostat.exceptions import InputError
from geostat.files.cells import is_missing
from geostat.files.discovery import ASK, discover_columns, winners_score_hint
from geostat.files.sheet import Sheet
from geostat.inputs.columns import Schema, list_names, order_by_name
from geostat.inputs.naming import (
    is_whole_number,
    label_key,
    loose,
    named_class,
    shared_affixes,
    single_column_class,
)

Names = str | Sequence[str]


@dataclass(frozen=True)
class Naming:
    """A column for each class, or one column, which is the second of two classes."""

    columns: Sequence[str]
    classes: Sequence[str]


def find_columns(sheet: Sheet, names: Names) -> list[str]:
    """Columns by name. One string may list them with commas, and one name may be a column of lists."""
    if isinstance(names, str):
        names = [names] if sheet.matches(names) or names in sheet.arrays else names.split(",")
    if len(names) == 1:
        whole = names[0] if names[0] in sheet.arrays else sheet.find(names[0])
        if whole in sheet.arrays:
            return list(sheet.arrays[whole].values())
    columns = [sheet.find(name) for name in names]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(f"Name each column once, not {list_names(columns) or 'none'}.")
    return columns


def name_classes(sheet: Sheet, columns: Sequence[str], labels: Sequence[str]) -> Naming:
    """The class of each column, spelt as the labels spell it. ``labels`` runs from the most common."""
    for block in sheet.arrays.values():
        if list(block.values()) == list(columns):
            return Naming(columns, list(block))
    if len(columns) == 1:
        return Naming(columns, _two_classes(sheet, columns[0], labels))
    are_truths = set(map(label_key, labels)) <= {"false", "true"}
    affixes = shared_affixes(columns, [*labels, "0", "1"] if are_truths else labels)
    spelling = {label_key(label): label for label in reversed(labels)}
    classes = []
    for column in columns:
        text = " ".join(column.split())
        stem = text[len(affixes.before) : len(text) - len(affixes.after)]
        is_kept = stem in labels or is_whole_number(label_key(stem))
        classes.append(stem if is_kept else spelling.get(affixes.stem(column), stem))
    is_complete = set(map(label_key, labels)) <= set(map(label_key, classes))
    return Naming(columns, classes if is_complete else _by_words(columns, labels) or classes)


def columns_for(
    sheet: Sheet, known: Schema, given: Names | None, taken: Sequence[str], scale: str, is_saved: bool
) -> Naming:
    """The columns for classes that are already fixed, in their order."""
    classes, remembered = list(map(str, known.classes)), list(map(str, known.columns or ()))
    if given is not None:
        columns = find_columns(sheet, given)
    else:
        present = [name for name in remembered if sheet.matches(name)]
        if remembered and present == remembered:
            return Naming([sheet.find(name) for name in remembered], classes)
        if remembered and (len(remembered) == 1 or present):
            absent = [name for name in remembered if name not in present]
            raise InputError(
                f"The map was fitted on {list_names(remembered)}, but {sheet.name} has no column "
                f"{list_names(absent)}; its columns are {list_names(sheet.columns, 12)}. {ASK}"
            )
        columns = discover_columns(sheet, classes, taken, scale, "saved" if is_saved else "given")
    if len(columns) == 1 and len(classes) == 2:
        known.check_single_column(columns[0].strip())
        return Naming(columns, classes)
    if len(columns) != len(classes):
        raise InputError(
            f"Expected a column for each of the classes {list_names(classes)}, but found "
            f"{list_names(columns)}. {winners_score_hint(sheet) or ASK}"
        )
    return Naming([columns[place] for place in _order(sheet, columns, remembered, classes)], classes)


def stems(names: Sequence[str]) -> list[str]:
    """What is left of the names without what they all start and end with, to pair two sets of columns."""
    keys = [loose(name) for name in names]
    keys = [key[len(commonprefix(keys)) :] for key in keys]  # noqa: RUF071
    end = len(commonprefix([key[::-1] for key in keys]))  # noqa: RUF071
    return [key[: len(key) - end] for key in keys]


def _order(sheet: Sheet, columns: list[str], remembered: list[str], classes: list[str]) -> Sequence[int]:
    keys, elements = list(map(loose, columns)), sheet.head.elements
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


def _two_classes(sheet: Sheet, column: str, labels: Sequence[str]) -> list[str]:
    distinct = list({label_key(label): label for label in reversed(labels)}.values())[::-1]
    distinct = [label for label in distinct if not is_missing(label)] if len(distinct) > 2 else distinct
    for pair in (["0", "1"], ["false", "true"]):
        if set(map(label_key, distinct[:2])) <= set(pair):
            if single_column_class(column, pair) != 0:
                return pair
            break
    else:
        named = named_class(column, distinct[:2])
        if named is not None and len(distinct) >= 2:
            return [distinct[1 - named], distinct[named]]
    orders = [f"{a},{b} if it is {b!r}" for a, b in (distinct, distinct[::-1])] if len(distinct) == 2 else []
    example = f" ({', or '.join(orders)})" if orders else ""
    remedy = f"Say which that is with classes={example}, or name a column for each class."
    raise InputError(
        f"One column, {column!r}, gives the probability of the second of two classes, but the labels are "
        f"{list_names(distinct)}. {winners_score_hint(sheet, column) or remedy}"
    )
