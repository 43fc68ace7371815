"""What columns' names say of their classes. The library and the command line both match names here."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

_NEGATION = re.compile(r"(?<![^\W_])(no|non|not|neg|negative)(?![^\W_])")
_PROBABILITY = r"(p|pr|prob|probs|proba|probability|pred|predicted|prediction|score|risk|conf|logit|logits)"
_PROBABILITY_WORDS = re.compile(rf"(y|class|of)?({_PROBABILITY}(y|class|of)?)+")
_TRUTH = {"false": "0", "true": "1"}


def loose(name: object) -> str:
    """A name without the differences that typing and saving bring: case, spaces and Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def label_key(text: object) -> str:
    """As ``loose``, and the 1.0 that some tools write is the label 1."""
    key = loose(text)
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", key) if key.endswith("0") and not key.isdigit() else key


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
        return label_key(key[len(self.before) : len(key) - len(self.after)]) if fits else ""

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
        count = len(wanted & set(stems)) if all(stems) else 0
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
    if all(map(is_whole_number, stems)) and _are_consecutive([int(stem) for stem in stems]):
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
    return None if mention is None else mention[0] ^ mention[1]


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


def _are_consecutive(numbers: Sequence[int]) -> bool:
    return list(numbers) == list(range(numbers[0], numbers[0] + len(numbers)))
