"""A map, with any rule, as one SQL query. docs/serving.md specifies the steps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from geostat._types import Label
from geostat.calibrators.base import Calibrator, as_calibrator, schema_of
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.calibrators.temperature import TemperatureCalibrator
from geostat.deferral.base import DecisionRule
from geostat.exceptions import InputError
from geostat.export.decisions import decision_steps
from geostat.export.syntax import Step, add, extreme, identifier, linear, literal, names, number
from geostat.inputs.columns import order_by_name
from geostat.inputs.probabilities import LARGEST_LOGIT, NEGATIVE_SLACK, SUM_SLACK

# A step holds up to two columns for each class, and the query grows with their square.
_MOST_CLASSES = 200
_TINY = float(np.finfo(np.float64).tiny)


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
    >>> halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE predictions AS SELECT 7 AS id, 0.9 AS risk")
    >>> key, no, yes, decision = database.execute(to_sql(halve, columns=["risk"], keep=["id"])).fetchone()
    >>> key, round(yes, 12), decision
    (7, 0.75, 'yes')
    >>> database.close()
    """
    rule, calibrator = parts_of(saved)
    fitted = rule or calibrator
    assert fitted is not None
    c, keep = len(fitted.classes), [keep] if isinstance(keep, str) else list(keep)
    if c > _MOST_CLASSES:
        raise InputError(f"A query takes at most {_MOST_CLASSES} classes, not {c:,}. Use geostat apply.")
    inputs = input_columns(fitted, columns)
    outputs = (
        [f"calibrated_{name}" for name in fitted.classes] + ["decision"] + ["deferred"] * (rule is not None)
    )
    for group in (inputs, [*keep, *outputs]):
        _check_distinct(group)
    steps = _reading(inputs, c, fitted.scale) + _calibrating(calibrator, c)
    steps += decision_steps(rule, c)
    decisions = fitted.classes if rule is None else rule.decisions
    final = [*names("k", len(keep)), *names("q", c), _decision(decisions)]
    final += ["CASE WHEN choice IS NULL THEN 1 ELSE 0 END"] * (rule is not None)
    parts = [table] if isinstance(table, str) else list(table)
    source = ".".join(map(identifier, parts)) + " AS t"
    prefix = "geostat_step" + "_" * sum(part.lower().startswith("geostat_step") * len(part) for part in parts)
    kept, clauses = {f"k{j}": f"t.{identifier(name)}" for j, name in enumerate(keep)}, []
    for place, step in enumerate(steps):
        # Without MATERIALIZED, SQLite would write each step's expressions into all that use them.
        clauses.append(f"{prefix}{place} AS MATERIALIZED (\n{_select(kept | step, source)}\n)")
        kept, source = {name: name for name in kept}, f"{prefix}{place}"
    last = dict(zip(map(identifier, [*keep, *outputs]), final, strict=True))
    return "WITH " + ",\n".join(clauses) + "\n" + _select(last, source) + "\n"


def parts_of(saved: Any) -> tuple[DecisionRule[Any] | None, Calibrator | None]:
    rule = getattr(saved, "zone", None) or saved
    if isinstance(rule, DecisionRule):
        return rule, rule.calibrator
    if saved is None:
        raise InputError("Pass a calibrator, fitted results or a rule, not None.")
    return None, as_calibrator(saved)


def input_columns(fitted: Calibrator | DecisionRule[Any], columns: Sequence[str] | None) -> list[str]:
    c = len(fitted.classes)
    schema = schema_of(fitted)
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


def _reading(inputs: Sequence[str], c: int, scale: str) -> list[Step]:
    """From the table's columns to x, which is NULL throughout in a row that cannot be used."""
    # Unless it is qualified, SQLite takes a column that does not exist for text.
    given = [f"CAST(t.{identifier(name)} AS DOUBLE PRECISION)" for name in inputs]
    # SQLite casts any text to a number, but text never equals one.
    given = [
        f"CASE WHEN {cast} = t.{identifier(name)} THEN {cast} END"
        for cast, name in zip(given, inputs, strict=True)
    ]
    given = [f"{each} / 100" for each in given] if scale == "percent" else given
    if len(given) == 1:
        given.insert(0, number(0) if scale == "logit" else f"1 - {given[0]}")
    x = names("x", c)
    steps = [dict(zip(x, given, strict=True))]
    if scale == "logit":
        is_valid = " AND ".join(f"ABS({v}) <= {number(LARGEST_LOGIT)}" for v in x)
        return [
            *steps,
            {v: v for v in x} | {"unit": f"CASE WHEN {is_valid} THEN 1 END"},
            {v: f"{v} * unit" for v in x},
        ]
    if scale == "unnormalized":
        total = f"CASE WHEN {' AND '.join(f'{v} >= 0' for v in x)} THEN NULLIF({add(x)}, 0) END"
        return [*steps, {v: v for v in x} | {"total": total}, {v: f"{v} / total" for v in x}]
    steps.append(
        {v: f"CASE WHEN {v} >= 0 THEN {v} WHEN {v} >= {number(-NEGATIVE_SLACK)} THEN 0 END" for v in x}
    )
    steps.append({v: v for v in x} | {"total": add(x)})
    allowed = [f"ABS(total - 1) <= {number(SUM_SLACK)}"]
    for unit in (100, 1000):
        on_grid = " AND ".join(f"ABS({v} * {unit} - ROUND({v} * {unit})) < 0.05" for v in x)
        allowed.append(f"(ABS(total - 1) <= {number(min(c / unit / 2, 0.25) + 1e-3)} AND {on_grid})")
    total = f"CASE WHEN ABS(total - 1) <= 1e-12 THEN 1 WHEN {' OR '.join(allowed)} THEN total END"
    return [*steps, {v: v for v in x} | {"total": total}, {v: f"{v} / total" for v in x}]


def _calibrating(calibrator: Calibrator | None, c: int) -> list[Step]:
    """From x to the calibrated q."""
    x, q = names("x", c), names("q", c)
    if calibrator is None:
        return [dict(zip(q, x, strict=True))]
    steps = _logs(calibrator, x)
    if isinstance(calibrator, TemperatureCalibrator):
        steps.append({v: f"{number(calibrator.inverse_temperature)} * {v}" for v in x})
    elif isinstance(calibrator, GeometricCalibrator):
        base = x[calibrator.classes.index(calibrator.reference)]
        others = [v for v in x if v != base]
        steps.append({v: f"{v} - {base}" for v in x})
        rows = zip(others, calibrator.A, calibrator.b, strict=True)
        steps.append({v: f"{linear(row, others)} + {number(b)}" for v, row, b in rows} | {base: base})
    else:
        raise InputError(
            f"Only a geometric or temperature map can be written as SQL, not a {type(calibrator).__name__}. "
            "Use geostat apply."
        )
    return steps + _softmax(x, q)


def _logs(calibrator: Calibrator, x: Sequence[str]) -> list[Step]:
    steps: list[Step] = []
    if calibrator.scale == "logit":
        if not calibrator.smoothing:
            return steps
        steps = _softmax(x, x)
    same = {v: v for v in x}
    if calibrator.floor is not None and calibrator.floor_zeros_only:
        floor, tiny = number(calibrator.floor), number(_TINY)
        steps.append(same | {f"{v}_positive": f"CASE WHEN {v} > 0 THEN {v} ELSE 1 END" for v in x})
        steps.append(same | {"half": f"{extreme([f'{v}_positive' for v in x], '<=')} / 2e0"})
        raised = f"CASE WHEN half > {floor} THEN {floor} WHEN half < {tiny} THEN {tiny} ELSE half END"
        steps.append({v: f"CASE WHEN {v} = 0 THEN {raised} ELSE {v} END" for v in x})
    elif calibrator.floor is not None:
        floor = number(calibrator.floor)
        steps.append({v: f"CASE WHEN {v} < {floor} THEN {floor} ELSE {v} END" for v in x})
    smoothing = f" + {number(calibrator.smoothing)}" * bool(calibrator.smoothing)
    return [*steps, {v: f"LN(NULLIF({v}{smoothing}, 0))" for v in x}]


def _softmax(x: Sequence[str], q: Sequence[str]) -> list[Step]:
    same = {v: v for v in x}
    return [
        same | {"top": extreme(x, ">=")},
        # Some engines take an underflow for an error.
        {v: f"CASE WHEN {v} - top < -700 THEN 0 ELSE EXP({v} - top) END" for v in x},
        same | {"total": add(x)},
        {new: f"{v} / total" for new, v in zip(q, x, strict=True)},
    ]


def _decision(decisions: Sequence[Label]) -> str:
    as_text = any(isinstance(name, str) for name in decisions)
    cases = " ".join(
        f"WHEN {j} THEN {literal(str(name) if as_text else name)}" for j, name in enumerate(decisions)
    )
    return f"CASE choice {cases} END"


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
