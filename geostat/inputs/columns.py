"""Which column belongs to which class. The library and the command line both match names here."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from geostat._types import Label
from geostat.exceptions import InputError

_NEGATION = re.compile(r"(?<![^\W_])(no|non|not|neg|negative)(?![^\W_])")
_PROBABILITY = r"(p|pr|prob|probs|proba|probability|pred|predicted|prediction|score|risk|conf|logit|logits)"
_PROBABILITY_WORDS = re.compile(rf"(y|class|of)?({_PROBABILITY}(y|class|of)?)+")
_WHOLE_DECIMAL = re.compile(r"^(-?\d+)[.,]0+$")
_TRUTH = {"false": "0", "true": "1"}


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
    def column_names(self) -> tuple[Label, ...]:
        """One for each class."""
        return self.columns if self.columns and len(self.columns) > 1 else self.classes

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
        places = {str(name): place for place, name in enumerate(names)}
        for wanted in filter(None, (self.columns, self.classes)):
            if (texts := set(map(str, wanted))) <= places.keys():
                check_unique([str(name) for name in names if str(name) in texts])
                return [places[str(name)] for name in wanted]
        if (len(names), len(self.classes)) == (1, 2):
            self.check_single_column(names[0])
            return None
        if _are_positions(names):
            return None
        if len(names) == len(self.classes) and (order := order_by_name(names, self.classes)):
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
        first = self.column_names[:1]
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
    given = own or tuple(range(n_classes))
    if classes is not None:
        given = tuple(map(as_label, classes))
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
    """The position of a name, where the number 1 and the text "1" are one name, as are True and "true"."""
    label = as_label(value)
    if label in names:
        return names.index(label)
    for place, name in enumerate(names):
        if str(name) == str(label) or (isinstance(name, bool) and loose(name) == loose(label)):
            return place
    return None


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


def loose(name: object) -> str:
    """A name without the differences that typing and saving bring: case, spaces and Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def label_key(text: object) -> str:
    """As ``loose``, and the 1.0 that some tools write is the label 1."""
    key = loose(text)
    return _WHOLE_DECIMAL.sub(r"\1", key)


def is_whole_number(key: str) -> bool:
    return key.removeprefix("-").isdecimal()


@dataclass(frozen=True, order=True)
class Affixes:
    """What stands before and after the class in each column's name, as "p(" and ")" in "P(cat)"."""

    before: str = ""
    after: str = ""

    def __len__(self) -> int:
        return len(self.before) + len(self.after)

    def stem(self, column: str) -> str:
        """The key of the class that the name holds, or nothing if it has other affixes."""
        key = loose(column)
        fits = key.startswith(self.before) and key.endswith(self.after)
        if not fits:
            return ""
        return label_key(key[len(self.before) : len(key) - len(self.after)])

    @property
    def say_probability(self) -> bool:
        """As "p_" and ".pred_" do, and "is_" and "stage_" do not."""
        return bool(_PROBABILITY_WORDS.fullmatch(re.sub(r"[\W_]", "", self.before + self.after)))

    @property
    def are_set_off(self) -> bool:
        return not self.before[-1:].isalnum() and not self.after[:1].isalnum()


def possible_affixes(columns: Iterable[str], keys: Sequence[str]) -> list[Affixes]:
    """Every way to read one of these columns as named for one of these classes."""
    found = {
        Affixes(name[: place.start()], name[place.start() + len(key) :])
        for name in map(loose, columns)
        for key in keys
        if key in name
        for place in re.finditer(f"(?={re.escape(key)})", name)
    }
    return sorted(found)


def shared_affixes(columns: Sequence[str], classes: Sequence[object]) -> Affixes:
    """The shortest affixes that all columns have, among those under which the most are named for a class."""
    wanted, counts = set(map(label_key, classes)), {Affixes(): 0}
    for affixes in possible_affixes(columns[:50], list(wanted)):
        stems = [affixes.stem(column) for column in columns]
        if not all(stems):
            continue
        count = len(wanted & set(stems))
        # One letter of one column's name is no evidence.
        if count > 1 or (count == 1 and affixes.are_set_off):
            counts[affixes] = count
    return min(counts, key=lambda affixes: (-counts[affixes], len(affixes)))


@lru_cache(maxsize=64)
def named_classes(columns: tuple[str, ...], classes: tuple[str, ...]) -> tuple[int | None, ...]:
    """For each column, the place of the class that it is named for, if it is named for one."""
    if set(columns) == set(classes):
        exact = {name: place for place, name in enumerate(classes)}
        return tuple(exact[column] for column in columns)
    affixes, places = shared_affixes(columns, classes), _places(classes)
    stems = [affixes.stem(column) for column in columns]
    found = [places.get(stem, places.get(_TRUTH.get(stem, stem))) for stem in stems]
    if None not in found or len(classes) > 100:
        return tuple(found)
    if all(map(is_whole_number, stems)) and (np.diff([int(stem) for stem in stems]) == 1).all():
        # "p1, p2, p3" for the classes 0, 1 and 2 only numbers the columns.
        return (None,) * len(columns)
    return tuple(
        named_class(column, classes) if place is None else place
        for column, place in zip(columns, found, strict=True)
    )


def named_class(column: str, classes: Sequence[object]) -> int | None:
    """The place of the class that stands in the name as a word, and is not negated.

    A number counts only beside a word for a probability: "p0" names the class 0, and "model_0" does not.
    """
    mention = _mention(column, classes)
    return None if mention is None or mention[1] else mention[0]


def single_column_class(column: str, classes: Sequence[object]) -> int | None:
    """Of two classes, the one whose probability the name promises: "p_not_ill" is that of "well"."""
    mention = _mention(column, classes)
    if mention is None:
        return None
    place, is_negated = mention
    return 1 - place if is_negated else place


def _mention(column: str, classes: Sequence[object]) -> tuple[int, bool] | None:
    """The longest class that the name mentions, and whether it does so with a "not"."""
    name, places, found = loose(column), _places(classes), []
    places |= {
        word: places[digit] for word, digit in _TRUTH.items() if digit in places and word not in places
    }
    for key, place in places.items():
        is_number = is_whole_number(key)
        neighbour = r"\d" if is_number else r"[^\W_]"
        for match in re.finditer(rf"(?<!{neighbour}){re.escape(key)}(?!{neighbour})", name):
            rest = Affixes(name[: match.start()], name[match.end() :])
            is_negated = bool(_NEGATION.search(rest.before))
            plain = Affixes(_NEGATION.sub("", rest.before), rest.after)
            if not (is_number or key in _TRUTH) or not plain or plain.say_probability:
                found.append((len(key), place, is_negated))
    return max(found)[1:] if found else None


def _places(classes: Sequence[object]) -> dict[str, int]:
    places = {label_key(name): place for place, name in enumerate(classes) if label_key(name)}
    return {digit: places[word] for word, digit in _TRUTH.items() if word in places} | places
