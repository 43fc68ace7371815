"""Which column belongs to which class."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from geostat._types import Label
from geostat.exceptions import InputError
from geostat.inputs.naming import named_classes, single_column_class


@dataclass(frozen=True)
class Schema:
    """The classes in column order, and the columns' own names where those differ.

    One name for two classes is that of a single column, which held the second.
    """

    classes: tuple[Label, ...]
    columns: tuple[Label, ...] | None = None
    from_vector: bool = field(default=False, compare=False)  # One column with no name.

    @property
    def single_column(self) -> Label | None:
        return self.columns[0] if self.columns and len(self.columns) == 1 else None

    @property
    def is_positional(self) -> bool:
        return (self.columns is None or len(self.columns) == 1) and _are_positions(self.classes)

    def position(self, name: object, argument: str) -> int:
        found = find_name(name, self.classes)
        if found is None:
            raise InputError(f"{argument}={name!r} is not one of the classes {list_names(self.classes)}.")
        return found

    def locate(self, names: Sequence[Label]) -> list[int] | None:
        """Where a table with these column names keeps each class. None means in the order given."""
        counts = Counter(map(str, names))
        places = {str(name): place for place, name in enumerate(names)}
        for wanted in filter(None, (self.columns, self.classes)):
            if all(str(name) in places for name in wanted):
                check_unique([str(name) for name in wanted for _ in range(counts[str(name)])])
                return [places[str(name)] for name in wanted]
        if (len(names), len(self.classes)) == (1, 2):
            self.check_single_column(names[0])
            return None
        if _are_positions(names):
            return None
        order = order_by_name(names, self.classes) if len(names) == len(self.classes) else None
        if order is not None:
            return order
        if self.is_positional and (self.single_column is None or len(names) == 2):
            return None
        absent = [name for name in self.columns or self.classes if str(name) not in places]
        raise InputError(
            f"The table has no column for {list_names(absent)}; its columns are {list_names(names)}. "
            "Rename them, or pass an array whose columns follow the order of the classes."
        )

    def check_single_column(self, name: Label) -> None:
        # pandas calls a column 0 when it has no name.
        if name in (0, self.single_column):
            return
        first = (self.columns if self.columns and len(self.columns) == 2 else self.classes)[:1]
        if find_name(name, first) == 0 or single_column_class(str(name), self.classes) == 0:
            raise InputError(
                f"The one column is named {name!r}, for the first class, but a single column is read as the "
                f"second, {self.classes[1]!r}. Give a column for each class; or if it does hold the second, "
                "rename it."
            )


def make_schema(names: Sequence[Label] | None, classes: Iterable[Any] | None, width: int) -> Schema:
    """The schema for a table of ``width`` columns. One column stands for the second of two classes."""
    n_classes = max(width, 2)
    own = tuple(names) if names is not None and width > 1 else None
    check_unique(own or ())
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable | None):
        raise InputError("classes must be a list of names, in the order of the columns.")
    given = own or tuple(range(n_classes)) if classes is None else tuple(map(as_label, classes))
    check_unique(given)
    if len(given) != n_classes:
        raise InputError(
            f"classes has {len(given)} names, but the probabilities describe {n_classes} classes. "
            "Give one name for each column."
        )
    if width == 1 and names and isinstance(names[0], str) and names[0]:
        Schema(given).check_single_column(names[0])
        return Schema(given, (names[0],))
    if own is None or own == given:
        return Schema(given, from_vector=width == 1)
    if _are_positions(own):
        return Schema(given, own)
    if set(map(str, own)) == set(map(str, given)):
        return Schema(given)
    return Schema(given, tuple(own[place] for place in order_by_name(own, given) or range(width)))


def order_by_name(columns: Sequence[Label], classes: Sequence[Label]) -> list[int] | None:
    """The column of each class, if every column is named for one; None if the names allow the order given."""
    named = named_classes(tuple(map(str, columns)), tuple(map(str, classes)))
    if None not in named and len(set(named)) == len(named):
        return sorted(range(len(named)), key=lambda place: named[place] or 0)
    times = Counter(named)
    for place, found in enumerate(named):
        if found is not None and found != place and times[found] == 1:
            raise InputError(
                f"The column {columns[place]!r} is named for the class {classes[found]!r}, but stands in the "
                f"place of {classes[place]!r}, which would give it another class's name. List the classes in "
                f"the order of the columns, {list_names(columns)}."
            )
    return None


def as_label(value: object) -> Label:
    """A plain Python scalar, so that names compare and save predictably."""
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, bytes):
        return plain.decode(errors="backslashreplace")
    if isinstance(plain, float) and plain.is_integer():
        return int(plain)
    return plain if isinstance(plain, str | int | float) else str(plain)


def find_name(value: object, names: Sequence[Label]) -> int | None:
    """The position of a name, where the number 1 and the text "1" are one name."""
    label = as_label(value)
    if label in names:
        return names.index(label)
    texts = [str(name) for name in names]
    return texts.index(str(label)) if str(label) in texts else None


def list_names(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def check_unique(names: Sequence[Label]) -> None:
    for spelling in (names, [str(name) for name in names]):
        repeated = [name for name, count in Counter(spelling).items() if count > 1]
        if repeated:
            raise InputError(f"The name {repeated[0]!r} is used twice. Give each class and column its own.")


def _are_positions(names: Sequence[Label]) -> bool:
    return all(type(name) is int and name == place for place, name in enumerate(names))
