"""Steps of SQL as one short query."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from geostat.export.dialects import Dialect
from geostat.sql import Step

# A column's name, or text in quotes, which holds none.
_NAME = re.compile(r"'(?:[^']|'')*'|\b([a-z]\w*)")
_LONGEST_INLINED, _LONGEST_REPEATED = 260, 40


def write_query(
    read: Step, steps: Sequence[Step], outputs: Step, table: Sequence[str], dialect: Dialect
) -> str:
    """``read`` holds expressions in the table ``t``, in the dialect. The others are in standard SQL."""
    columns, outputs = _named_once(read, steps, outputs, dialect)
    _inline(columns, outputs)
    levels = [read, *_levels(columns, read)]
    source = ".".join(map(dialect.identifier, table)) + " AS t"
    prefix = "step"
    while any(part.lower().startswith(prefix) for part in table):
        prefix += "_"
    shielded = {name: dialect.shield.format(value) for name, value in outputs.items() if value not in read}
    last = _lines({dialect.identifier(name): value for name, value in (outputs | shielded).items()})
    clauses, keyword = [], "AS MATERIALIZED" if dialect.materialized else "AS"
    for place, (level, carried) in enumerate(zip(levels, _carried(levels, outputs), strict=True), 1):
        head = "".join(f" {name}," for name in carried)
        fence = dialect.fence.format(", ".join(["NULL"] * (len(carried) + len(level))))
        foot = f"FROM {source} {fence}".rstrip()
        clauses.append(f"{prefix}{place} {keyword} (SELECT{head}\n{_lines(level)}\n{foot})")
        source = f"{prefix}{place}"
    foot = f"FROM {source} {dialect.shield_source}".rstrip()
    return f"WITH {', '.join(clauses)}\nSELECT\n{last}\n{foot}\n"


def _lines(step: Step) -> str:
    return ",\n".join(f"  {value} AS {name}" for name, value in step.items())


def _used(expression: str) -> list[str]:
    return [name for name in _NAME.findall(expression) if name]


def _replaced(expression: str, values: Mapping[str, str]) -> str:
    return _NAME.sub(lambda found: values.get(found[1], found[0]), expression)


def _named_once(read: Step, steps: Sequence[Step], outputs: Step, dialect: Dialect) -> tuple[Step, Step]:
    """Every column under a name of its own, and the outputs in those names. A mere copy is no new column."""
    columns: Step = {}
    current: dict[str, str] = {}
    times = Counter(list(read))
    for step in steps:
        values = {name: _replaced(dialect.translate(value), current) for name, value in step.items()}
        for name, value in values.items():
            if value in columns or value in read:
                current[name] = value
                continue
            times[name] += 1
            current[name] = name if times[name] == 1 else f"{name}_{times[name]}"
            columns[current[name]] = value
    return columns, {name: _replaced(dialect.translate(value), current) for name, value in outputs.items()}


def _inline(columns: Step, outputs: Step) -> None:
    """Write a column in its place if it is tiny, or if it is used once and the line stays short."""
    uses = Counter(name for value in (*columns.values(), *outputs.values()) for name in _used(value))
    for name in list(columns):
        value = columns[name]
        for part in dict.fromkeys(_used(value)):
            if part not in columns:
                continue
            is_tiny = len(columns[part]) == 1 or uses[part] * len(columns[part]) <= _LONGEST_REPEATED
            if is_tiny or (uses[part] == 1 and len(value) + len(columns[part]) <= _LONGEST_INLINED):
                value = _replaced(value, {part: _enclosed(columns[part])})
        columns[name] = value
    needed = {name for value in outputs.values() for name in _used(value)}
    for name in reversed(list(columns)):
        if name in needed:
            needed.update(_used(columns[name]))
        else:
            del columns[name]


def _enclosed(expression: str) -> str:
    """In brackets, unless it is one term."""
    depth = 0
    for token in re.findall(r"\bCASE\b|\bEND\b|[() ]", expression):
        if token == " " and depth == 0:
            return f"({expression})"
        depth += {"CASE": 1, "(": 1, "END": -1, ")": -1}.get(token, 0)
    return expression


def _levels(columns: Step, read: Step) -> list[Step]:
    """The fewest steps. Each column stands in the last that is early enough, so that few are carried."""
    earliest = dict.fromkeys(read, -1)
    for name, value in columns.items():
        earliest[name] = 1 + max((earliest.get(part, -1) for part in _used(value)), default=-1)
    latest = dict.fromkeys(columns, max(earliest.values()))
    for name in reversed(columns):
        for part in set(_used(columns[name])) & columns.keys():
            latest[part] = min(latest[part], latest[name] - 1)
    levels: list[Step] = [{} for _ in range(max(earliest.values()) + 1)]
    for name, value in columns.items():
        levels[latest[name]][name] = value
    return levels


def _carried(levels: Sequence[Step], outputs: Step) -> list[list[str]]:
    """For each step, the earlier columns that a later one needs."""
    last_use: dict[str, int] = {}
    for place, step in enumerate([*levels[1:], outputs], 1):
        last_use |= {name: place for value in step.values() for name in _used(value)}
    return [
        [name for earlier in levels[:place] for name in earlier if last_use.get(name, 0) > place]
        for place in range(len(levels))
    ]
