"""A map, with any rule, as one SQL query. docs/serving.md specifies the steps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.inputs.columns import order_by_name
from geostat.inputs.covariates import MISSING_LEVEL
from geostat.inputs.precision import DECIMALS, LARGEST_DECIMAL
from geostat.inputs.scores import LARGEST_LOGIT, NEGATIVE_SLACK, SUM_SLACK
from geostat.rules.base import as_deployable
from geostat.sql import Covariate, Step, add, carry, identifier, literal, names, number

# A step holds up to two columns for each class, and the query grows with their square.
_MOST_CLASSES = 200


def to_sql(
    saved: Any,
    *,
    table: str | Sequence[str] = "predictions",
    columns: Sequence[str] | None = None,
    keep: Sequence[str] = (),
) -> str:
    """One query that gives what ``predict`` and a rule's ``decide`` give, for each row of a table.

    It is tested in SQLite and DuckDB. A row that ``predict`` would refuse gets NULLs, and is deferred.

    Parameters
    ----------
    saved
        A geometric or temperature map, fitted results, or a rule with such a map or with none.
    table
        The table of the classifier's outputs. Give a schema as a pair: ``("scores", "today")``.
    columns
        Its column for each class, or of two classes, only the second's. By default, those of the fit.
    keep
        Columns to pass through, such as an id. SQL does not keep the order of rows.

    Returns
    -------
    str
        It selects ``keep``, ``calibrated_<class>`` for each class, ``decision``, and for a rule ``deferred``,
        which is 1 or 0. With no rule, the decision is the most probable class.

    Examples
    --------
    >>> import sqlite3
    >>> from geostat.calibrators import GeometricCalibrator
    >>> halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE predictions AS SELECT 7 AS id, 0.9 AS risk")
    >>> key, no, yes, decision = database.execute(to_sql(halve, columns=["risk"], keep=["id"])).fetchone()
    >>> key, round(yes, 12), decision
    (7, 0.75, 'yes')
    >>> database.close()
    """
    fitted = as_deployable(saved)
    c, keep = len(fitted.classes), [keep] if isinstance(keep, str) else list(keep)
    if c > _MOST_CLASSES:
        raise InputError(f"A query takes at most {_MOST_CLASSES} classes, not {c:,}. Use geostat apply.")
    inputs, x, q = input_columns(fitted, columns), names("x", c), names("q", c)
    outputs = [(f"calibrated_{name}", column) for name, column in zip(fitted.classes, q, strict=True)]
    outputs += fitted._decision_outputs_sql(q).items()
    _check_distinct(inputs)
    _check_distinct([*keep, *(name for name, _ in outputs)])
    choosing = [*fitted._choose_sql(q), {"choice": "CASE WHEN q0 IS NOT NULL THEN choice END"}]
    steps = _reading(inputs, x, fitted.scale) + fitted._calibrate_sql(x, q)
    steps += [carry(q) | step for step in choosing]
    covariates = {name: _covariate(each) for name, each in fitted._covariates_sql().items()}
    steps = [covariates | steps[0], *(carry(covariates) | step for step in steps[1:])]
    return _query(steps, [table] if isinstance(table, str) else list(table), keep, dict(outputs))


def _query(steps: Sequence[Step], table: Sequence[str], keep: Sequence[str], outputs: Step) -> str:
    prefix = "geostat_step"
    while any(part.lower().startswith(prefix) for part in table):
        prefix += "_"
    source = ".".join(map(identifier, table)) + " AS t"
    kept, clauses = {f"k{j}": f"t.{identifier(name)}" for j, name in enumerate(keep)}, []
    for place, step in enumerate(steps):
        # Without MATERIALIZED, SQLite would write each step's expressions into all that use them.
        clauses.append(f"{prefix}{place} AS MATERIALIZED (\n{_select(kept | step, source)}\n)")
        kept, source = carry(kept), f"{prefix}{place}"
    last = dict(zip(keep, kept, strict=True)) | outputs
    named = {identifier(name): value for name, value in last.items()}
    return "WITH " + ",\n".join(clauses) + "\n" + _select(named, source) + "\n"


def input_columns(fitted: Deployable, columns: Sequence[str] | None) -> list[str]:
    c = len(fitted.classes)
    schema = fitted._schema
    own = [str(name) for name in schema.columns or schema.classes]
    if columns is None:
        return own
    given = [columns] if isinstance(columns, str) else [str(name) for name in columns]
    if len(given) != c and (len(given), c) != (1, 2):
        raise InputError(f"Give a column for each of the {c} classes, in their order, not {len(given)}.")
    for known in (own, [str(name) for name in fitted.classes]):
        if sorted(given) == sorted(known):
            return known
    if len(given) == 1:
        schema.check_single_column(given[0])
        return given
    return [given[place] for place in order_by_name(given, fitted.classes) or range(c)]


def _as_number(name: str) -> str:
    # Unless it is qualified, SQLite takes a column that does not exist for text.
    column = f"t.{identifier(name)}"
    cast = f"CAST({column} AS DOUBLE PRECISION)"
    # SQLite casts any text to a number, but text never equals one.
    return f"CASE WHEN {cast} = {column} THEN {cast} END"


def _as_written(given: Step) -> list[Step]:
    """``inputs.precision.as_written``. Veltkamp's splitting rounds to float32, which SQLite lacks."""
    unit, split, decimals, restored = f"1e{DECIMALS}", number(2**29 + 1), {}, {}
    for v in given:
        d = f"{v}_decimal"
        decimals[d] = f"CASE WHEN ABS({v}) < {number(LARGEST_DECIMAL)} THEN ROUND({v} * {unit}) / {unit} END"
        restored[v] = f"CASE WHEN {v} = {d} * {split} - ({d} * {split} - {d}) THEN {d} ELSE {v} END"
    return [given, carry(given) | decimals, restored]


def _covariate(covariate: Covariate) -> str:
    """Levels are text, and are matched by each way in which an engine may write their values."""
    if covariate.levels is None:
        return _as_number(covariate.name)
    text, cases = f"CAST(t.{identifier(covariate.name)} AS VARCHAR)", []
    for place, level in enumerate(covariate.levels):
        others = []
        if level.removeprefix("-").isdecimal():
            others.append(f"{level}.0")
        elif level in ("false", "true"):
            others.append("1" if level == "true" else "0")
        spellings = [level, *(each for each in others if each not in covariate.levels)]
        condition = f"{text} IN ({', '.join(map(literal, spellings))})"
        if level == MISSING_LEVEL:
            condition += f" OR TRIM(COALESCE({text}, '')) IN ('', 'nan')"
        cases.append(f"WHEN {condition} THEN {place}")
    return f"CASE {' '.join(cases)} ELSE -1 END"


def _reading(inputs: Sequence[str], x: list[str], scale: str) -> list[Step]:
    """From the table's columns to x, which is NULL throughout in a row that cannot be used."""
    raw = names("raw", len(inputs))
    steps = _as_written(dict(zip(raw, map(_as_number, inputs), strict=True)))
    given = raw
    given = [f"{each} / 100" for each in given] if scale == "percent" else given
    if len(given) == 1:
        given.insert(0, number(0) if scale == "logit" else f"1 - {given[0]}")
    steps.append(dict(zip(x, given, strict=True)))
    if scale == "logit":
        is_valid = " AND ".join(f"ABS({v}) <= {number(LARGEST_LOGIT)}" for v in x)
        return [
            *steps,
            carry(x) | {"unit": f"CASE WHEN {is_valid} THEN 1 END"},
            {v: f"{v} * unit" for v in x},
        ]
    if scale == "unnormalized":
        total = f"CASE WHEN {' AND '.join(f'{v} >= 0' for v in x)} THEN NULLIF({add(x)}, 0) END"
        return [*steps, carry(x) | {"total": total}, {v: f"{v} / total" for v in x}]
    steps.append(
        {v: f"CASE WHEN {v} >= 0 THEN {v} WHEN {v} >= {number(-NEGATIVE_SLACK)} THEN 0 END" for v in x}
    )
    steps.append(carry(x) | {"total": add(x)})
    allowed = [f"ABS(total - 1) <= {number(SUM_SLACK)}"]
    for unit in (100, 1000):
        on_grid = " AND ".join(f"ABS({v} * {unit} - ROUND({v} * {unit})) < 0.05" for v in x)
        allowed.append(f"(ABS(total - 1) <= {number(min(len(x) / unit / 2, 0.25) + 1e-3)} AND {on_grid})")
    total = f"CASE WHEN ABS(total - 1) <= 1e-12 THEN 1 WHEN {' OR '.join(allowed)} THEN total END"
    return [*steps, carry(x) | {"total": total}, {v: f"{v} / total" for v in x}]


def _select(step: Step, source: str) -> str:
    lines = [name if value == name else f"{value} AS {name}" for name, value in step.items()]
    return "  SELECT\n    " + ",\n    ".join(lines) + f"\n  FROM {source}"


def _check_distinct(columns: Sequence[str]) -> None:
    for name, n in Counter(name.lower() for name in columns).items():
        if n > 1:
            raise InputError(
                f"Two columns would be called {name!r}, since SQL ignores case. Rename one of the classes "
                "or columns."
            )
