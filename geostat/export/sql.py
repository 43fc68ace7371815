"""A map, with any rule, as one SQL query. docs/serving.md specifies the steps."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.export.dialects import DIALECTS, PORTABLE, Dialect, DialectName
from geostat.export.query import write_query
from geostat.inputs.columns import order_by_name
from geostat.inputs.covariates import MISSING_LEVEL
from geostat.inputs.options import check_choice
from geostat.inputs.precision import DECIMALS, LARGEST_DECIMAL
from geostat.inputs.scores import LARGEST_LOGIT, NEGATIVE_SLACK, SUM_SLACK
from geostat.rules.base import as_deployable
from geostat.sql import NEGLIGIBLE, Covariate, Step, add, names, number

# A step holds up to two columns for each class, and the query grows with their square.
_MOST_CLASSES = 200
_MOST_ROUNDING = 0.25


def to_sql(
    saved: Any,
    *,
    table: str | Sequence[str] = "predictions",
    columns: Sequence[str] | None = None,
    keep: Sequence[str] = (),
    dialect: DialectName | None = None,
) -> str:
    """One query that gives what ``predict`` and a rule's ``decide`` give, for each row of a table.

    A row that ``predict`` would refuse gets NULLs, and is deferred.

    Parameters
    ----------
    saved
        A map, fitted results or a rule. Its covariates are read from the columns of the same names.
    table
        The table of the classifier's outputs. Give a schema as a pair: ``("scores", "today")``.
    columns
        Its column for each class, or of two classes, only the second's. By default, those of the fit.
    keep
        Columns to pass through, such as an id. SQL does not keep the order of rows.
    dialect
        ``"postgresql"``, ``"duckdb"``, ``"sqlite"``, ``"mysql"``, which is tested on MariaDB, or ``"spark"``.
        By default the query runs in the first three, but a filter on its result does not reach the table.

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
    if dialect is not None:
        check_choice("dialect", dialect, DIALECTS)
    engine = PORTABLE if dialect is None else DIALECTS[dialect]
    inputs, p, q = input_columns(fitted, columns), names("p", c), names("q", c)
    kept, raw = names("kept", len(keep)), names("raw", len(inputs))
    outputs = [
        *zip(keep, kept, strict=True),
        *zip((f"calibrated_{name}" for name in fitted.classes), q, strict=True),
    ]
    outputs += fitted._decision_outputs_sql(q).items()
    _check_distinct(inputs)
    _check_distinct([name for name, _ in outputs])

    def column(name: str) -> str:
        # Unless it is qualified, SQLite takes a column that does not exist for text.
        return f"t.{engine.identifier(str(name))}"

    read = dict(zip(kept, map(column, keep), strict=True))
    read |= {own: engine.as_number.format(column(name)) for own, name in zip(raw, inputs, strict=True)}
    steps = _checked_scores(raw, p, fitted.scale, engine)
    for name, covariate in fitted._covariates_sql().items():
        if covariate.levels is None:
            read |= _number(name, column(covariate.name), engine)
            size = f"WHEN ABS({name}_raw) < {NEGLIGIBLE} THEN 0 WHEN ABS({name}_raw) < 1e100"
            steps += [
                {name: f"CASE {size} THEN {name}_raw END"},
                {v: f"CASE WHEN {name} IS NOT NULL OR {name}_missing = 1 THEN {v} END" for v in p},
            ]
        else:
            read[name] = _level(covariate, column(covariate.name), engine)
    steps += [*fitted._calibrate_sql(p, q), *fitted._choose_sql(q)]
    steps.append({"choice": "CASE WHEN q0 IS NOT NULL THEN choice END"})
    return write_query(read, steps, dict(outputs), [table] if isinstance(table, str) else list(table), engine)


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


def _is_missing(column: str, dialect: Dialect) -> str:
    return f"TRIM(COALESCE({dialect.as_text.format(column)}, '')) IN ('', 'nan', 'NaN')"


def _number(name: str, column: str, dialect: Dialect) -> Step:
    """A missing number gets the overall map, but one that is infinite, or is text, makes its row unusable."""
    return {
        f"{name}_raw": dialect.as_number.format(column),
        f"{name}_missing": f"CASE WHEN {_is_missing(column, dialect)} THEN 1 END",
    }


def _level(covariate: Covariate, column: str, dialect: Dialect) -> str:
    """Levels are text, and are matched by each way in which an engine may write their values."""
    levels, cases = list(covariate.levels or ()), []
    for place, level in enumerate(levels):
        others = []
        if level.removeprefix("-").isdecimal():
            others.append(f"{level}.0")
        elif level in ("false", "true"):
            others.append("1" if level == "true" else "0")
        spellings = [level, *(each for each in others if each not in levels)]
        cases += [f"WHEN {dialect.literal(each)} THEN {place}" for each in spellings]
    other = "-1"
    if MISSING_LEVEL in levels:
        other = f"CASE WHEN {_is_missing(column, dialect)} THEN {levels.index(MISSING_LEVEL)} ELSE -1 END"
    return f"CASE {dialect.as_text.format(column)} {' '.join(cases)} ELSE {other} END"


def _checked_scores(raw: list[str], p: list[str], scale: str, dialect: Dialect) -> list[Step]:
    """From the table's numbers to probabilities or logits, all NULL in a row that cannot be used."""
    x = names("x", len(raw))

    def restored(*cases: str) -> Step:
        """``inputs.precision.as_written``, after the ``cases`` that are settled otherwise."""
        decimal = f"ROUND({{0}} * 1e{DECIMALS}) / 1e{DECIMALS}"
        narrowed = f"WHEN {{0}} = {dialect.as_single.format(decimal)} THEN {decimal}"
        template = f"CASE {' '.join(cases)} {narrowed} ELSE {{0}} END"
        return {new: template.format(old) for new, old in zip(x, raw, strict=True)}

    # Some engines take NaN for the largest number, which BETWEEN leaves out.
    outside, is_large = (
        "WHEN NOT {{0}} BETWEEN {} AND {} THEN NULL",
        f"WHEN ABS({{0}}) >= {LARGEST_DECIMAL:g} THEN {{0}}",
    )
    if scale == "logit":
        bounds = outside.format(number(-LARGEST_LOGIT), number(LARGEST_LOGIT))
        logits = restored(bounds, f"WHEN ABS({{0}}) < {NEGLIGIBLE} THEN 0", is_large)
        if len(x) == 1:
            return [logits, {p[0]: "0 * x0", p[1]: "x0"}]
        return [
            logits,
            {"zero": f"0 * ({add(x)})"},
            {new: f"{v} + zero" for new, v in zip(p, x, strict=True)},
        ]
    if scale == "unnormalized" and len(x) > 1:
        return [restored(outside.format(0, number(sys.float_info.max)), is_large), *_normalized(x, p)]
    whole = 100 if scale == "percent" else 1
    highest = 1 + (NEGATIVE_SLACK if len(x) == 1 else _MOST_ROUNDING + 1e-3)
    cases = [outside.format(number(-NEGATIVE_SLACK * whole), number(highest * whole))]
    # A hundredth of less than this is 0.
    cases.append("WHEN {0} < 2.5e-322 THEN 0" if scale == "percent" else "WHEN {0} < 0 THEN 0")
    if len(x) == 1:
        steps = [restored(*cases, f"WHEN {{0}} > {whole} THEN {whole}"), {p[0]: f"{whole} - x0", p[1]: "x0"}]
        return [*steps, {v: f"{v} / 100" for v in p}] if scale == "percent" else steps
    steps = [restored(*cases)]
    if scale == "percent":
        steps.append({v: f"{v} / 100" for v in x})
    return [*steps, {"total": _total(x)}, {new: f"{v} / total" for new, v in zip(p, x, strict=True)}]


def _total(x: Sequence[str]) -> str:
    """The sum, if it is as near to 1 as rounding allows."""
    gap = f"ABS({add(x)} - 1)"
    allowed = [f"{gap} <= {number(SUM_SLACK)}"]
    for unit in (100, 1000):
        if (slack := min(len(x) / unit / 2, _MOST_ROUNDING) + 1e-3) > SUM_SLACK:
            on_grid = " AND ".join(f"ABS({v} * {unit} - ROUND({v} * {unit})) < 0.05" for v in x)
            allowed.append(f"({gap} <= {number(slack)} AND {on_grid})")
    return f"CASE WHEN {gap} <= 1e-12 THEN 1 WHEN {' OR '.join(allowed)} THEN {add(x)} END"


def _normalized(x: Sequence[str], p: Sequence[str]) -> list[Step]:
    """Each divided by their sum, with no overflow and no underflow on the way."""
    scaled = add(f"CASE WHEN {v} < 1 THEN 0 ELSE {v} / 256 END" for v in x)
    return [
        {"total": f"CASE WHEN {scaled} <= {number(sys.float_info.max / 256)} THEN NULLIF({add(x)}, 0) END"},
        {
            new: f"CASE WHEN LN(NULLIF({v}, 0)) - LN(total) < -745.1 THEN 0 ELSE {v} / total END"
            for new, v in zip(p, x, strict=True)
        },
    ]


def _check_distinct(columns: Sequence[str]) -> None:
    for name, n in Counter(name.lower() for name in columns).items():
        if n > 1:
            raise InputError(
                f"Two columns would be called {name!r}, since SQL ignores case. Rename one of the classes "
                "or columns."
            )
