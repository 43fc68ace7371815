"""How engines differ. Each of these is tested on the real engine."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from geostat import sql
from geostat.exceptions import InputError

DialectName: TypeAlias = Literal["postgresql", "duckdb", "sqlite", "mysql", "spark"]

_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"
_MOST_ARGUMENTS = 100  # Of one call, in SQLite.


def _by_name(function: str, columns: Sequence[str]) -> str:
    return f"{function}({', '.join(columns)})"


def _by_max_and_min(function: str, columns: Sequence[str]) -> str:
    """With one argument these would be aggregates."""
    if len(columns) == 1:
        return columns[0]
    if len(columns) > _MOST_ARGUMENTS:
        columns = [_by_max_and_min(function, half) for half in (columns[::2], columns[1::2])]
    return _by_name("MAX" if function == "GREATEST" else "MIN", columns)


def _by_cases(function: str, columns: Sequence[str]) -> str:
    sign = ">=" if function == "GREATEST" else "<="
    cases = (
        f"WHEN {' AND '.join(f'{column} {sign} {later}' for later in columns[j + 1 :])} THEN {column}"
        for j, column in enumerate(columns[:-1])
    )
    return f"CASE {' '.join(cases)} ELSE {columns[-1]} END"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """In each template, ``{0}`` is a column or a value.

    Most engines would write each step's expressions into all that use them, and the query would grow
    exponentially. The ``fence`` ends a step in a way that stops this, and still lets a filter on a kept
    column reach the table. Its ``{0}`` is a NULL for each column. Some engines would carry a filter on a
    computed column through the fences, and grow in the same way. The ``shield`` around each stops that.
    """

    title: str
    quote: str = '"'
    # A column as a double, or NULL if it holds other text; as text that compares exactly; and a double as the
    # nearest float32, which Veltkamp's splitting gives where there is no such type.
    as_number: str = "CASE WHEN CAST({0} AS DOUBLE PRECISION) = {0} THEN CAST({0} AS DOUBLE PRECISION) END"
    as_text: str = "CAST({0} AS VARCHAR)"
    as_single: str = "{0} * 536870913e0 - ({0} * 536870913e0 - {0})"
    extreme: Callable[[str, Sequence[str]], str] = _by_name
    # Text with any of these characters is given in hexadecimal, which no setting of the server can misread.
    special: str = ""
    from_hex: str = ""
    bad_name: str = "(?!)"  # A pattern that no name may match.
    name_rule: str = ""
    most_name_bytes: int | None = None
    fence: str = ""
    shield: str = "{0}"
    shield_source: str = ""  # What the shield reads, to follow the last step.
    materialized: bool = False

    def identifier(self, name: str) -> str:
        if not name or "\0" in name:
            raise InputError(f"SQL cannot hold the name {name!r}. Rename it.")
        if re.search(self.bad_name, name) or len(name.encode()) > (
            self.most_name_bytes or len(name.encode())
        ):
            raise InputError(
                f"{self.title} cannot hold the name {name!r}: {self.name_rule}. Rename that class or column."
            )
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def literal(self, text: str) -> str:
        if "\0" in text:
            raise InputError(f"SQL cannot hold the name {text!r}. Rename it.")
        if set(text) & set(self.special):
            return self.from_hex.format(text.encode().hex())
        return sql.literal(text)

    def translate(self, expression: str) -> str:
        """From the standard SQL of a map or a rule."""

        def own(found: re.Match[str]) -> str:
            if found["function"]:
                return self.extreme(found["function"], found["columns"].split(", "))
            return self.literal(found["text"].replace("''", "'"))

        pattern = r"'(?P<text>(?:[^']|'')*)'|\b(?P<function>GREATEST|LEAST)\((?P<columns>[\w, ]+)\)"
        return re.sub(pattern, own, expression)


# What the first three below all read.
PORTABLE = Dialect(title="SQL", extreme=_by_cases, materialized=True)
DIALECTS: dict[str, Dialect] = {
    "postgresql": Dialect(
        title="PostgreSQL",
        # The plus refuses a column of text before any row is read, where a cast would fail at some later row.
        as_number="CAST(+{0} AS DOUBLE PRECISION)",
        as_single="CAST({0} AS REAL)",
        special="\\",
        from_hex="CONVERT_FROM(DECODE('{0}', 'hex'), 'UTF8')",
        name_rule="it cuts names at 63 bytes",
        most_name_bytes=63,
        fence="ORDER BY 0 + 0",
        shield="(SELECT {0})",
    ),
    "duckdb": Dialect(title="DuckDB", as_number="TRY_CAST({0} AS DOUBLE)", as_single="CAST({0} AS REAL)"),
    "sqlite": Dialect(
        title="SQLite", extreme=_by_max_and_min, fence="UNION ALL SELECT {0} WHERE 0", shield="(SELECT {0})"
    ),
    "mysql": Dialect(
        title="MySQL",
        quote="`",
        # It casts any text to a number, and takes the two as equal.
        as_number=f"CASE WHEN {{0}} REGEXP '{_NUMBER}' THEN CAST({{0}} AS DOUBLE) END",
        as_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        as_single="CAST({0} AS FLOAT)",
        special="\\",
        from_hex="_utf8mb4 X'{0}'",
        bad_name=r"(?s)^.{65}|^ | \Z|[^\x01-\uffff]",
        name_rule="a name has at most 64 characters, no emoji, and no space at either end",
        fence="HAVING TRUE",
        shield="(SELECT {0} FROM DUAL WHERE TRUE)",
    ),
    "spark": Dialect(
        title="Spark",
        quote="`",
        as_number="TRY_CAST({0} AS DOUBLE)",
        as_text="CAST({0} AS STRING)",
        as_single="CAST({0} AS FLOAT)",
        special="\\'$",
        from_hex="CAST(X'{0}' AS STRING)",
        bad_name=r"\$\{",
        name_rule="it takes ${...} for a variable",
        shield="IF(shield, {0}, NULL)",
        shield_source="LATERAL VIEW EXPLODE(ARRAY(TRUE)) once AS shield",
    ),
}
