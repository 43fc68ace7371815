"""The validation plan: what was fixed before the results were seen."""

import difflib
import hashlib
import math
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from geostat.exceptions import InputError
from geostat.metrics.measures import LIMITS, Limit
from geostat.report.settings import PLAN_OPTIONS, TRIAGE_ENTRIES, check_option, check_text

STATEMENTS = {
    "intended_use": "Intended use",
    "data_sources": "Data sources",
    "reference_standard": "Reference standard",
}
_TEXTS = ("title", *STATEMENTS, "model", "cases", "groups")
_TABLES: dict[str, Collection[str]] = {
    "sample_size": ("error_rate", "automated_share", "power"),
    "triage": TRIAGE_ENTRIES,
    "limits": LIMITS,
    "subgroup_limits": LIMITS,
}
_KEYS = tuple(dict.fromkeys((*_TEXTS, *PLAN_OPTIONS, *_TABLES)))
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Plan:
    """``entries`` is checked. With no plan it is empty, and ``name`` is None."""

    entries: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    sha256: str | None = None
    path: Path | None = None

    def text(self, key: str) -> str | None:
        return self.entries.get(key, "").strip() or None

    @property
    def limits(self) -> Mapping[str, Any]:
        """Each is a number, or for some limits, a number for each of some classes."""
        return dict(self.entries.get("limits", {}))

    @property
    def subgroup_limits(self) -> Mapping[str, Any]:
        return dict(self.entries.get("subgroup_limits", {}))

    @property
    def model(self) -> str | None:
        return " ".join((self.text("model") or "").split()) or None

    @property
    def cases(self) -> str:
        """The report's word for its cases."""
        return self.text("cases") or "cases"

    @property
    def groups(self) -> str:
        return self.text("groups") or "groups"


def plan_template(**numbers: float) -> str:
    """A commented plan in TOML, to fill in and pass to ``validate``. ``numbers`` sets entries of it.

    Parameters
    ----------
    **numbers
        Values for the template's numerical entries, such as ``alpha`` or ``min_accuracy``.

    Returns
    -------
    str
        The text of the file.

    Examples
    --------
    >>> tomllib.loads(plan_template(alpha=0.1, min_accuracy=0.9))["limits"]
    {'min_accuracy': 0.9}
    """
    text = (files("geostat.report") / "plan.toml").read_text(encoding="utf-8")
    for key, value in numbers.items():
        text = with_entry(text, key, value)
    return text


def with_entry(text: str, key: str, value: float, table: str | None = None) -> str:
    """The template with one number set. A name may recur, so it is the first, or the first in ``table``."""
    start = 0 if table is None else text.index(f"\n[{table}]\n")
    rest, found = re.subn(
        rf"^(# )?{key} = [\d.]+$", f"{key} = {value}", text[start:], count=1, flags=re.MULTILINE
    )
    if not found:
        raise InputError(f"{key!r} is not a numerical entry of the plan. Check the template's names.")
    return text[:start] + rest


def read_plan(file: str | os.PathLike[str] | None) -> Plan:
    if file is None:
        return Plan()
    if not isinstance(file, str | os.PathLike) or not Path(file).is_file():
        raise InputError(f"There is no plan at {file}. Pass the path of a TOML file.")
    path = Path(file)
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path.name} is over {_MAX_BYTES:,} bytes, too large to be a plan. Check the path.")
    data = path.read_bytes()
    try:
        entries = tomllib.loads(data.decode("utf-8-sig"))
        _check(entries)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text, which TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Put text in straight quotation marks, and write "
            "numbers such as 0.05."
        ) from None
    except InputError as error:
        raise InputError(f"In {path.name}: {error}") from None
    return Plan(entries, path.name, hashlib.sha256(data).hexdigest(), path.resolve())


def _check(entries: dict[str, Any]) -> None:
    _check_keys(entries, _KEYS, "the plan")
    if isinstance(model := entries.get("model"), dict):
        _check_keys(model, ("name", "version"), "model")
        entries["model"] = ", version ".join(str(model[key]) for key in ("name", "version") if key in model)
    for key, value in entries.items():
        if key in _TEXTS:
            check_text(key, value)
        elif key in _TABLES:
            _check_keys(value, _TABLES[key], f"[{key}]")
            for name, given in value.items():
                _check_numbers(name, given, LIMITS[name] if _TABLES[key] is LIMITS else None)
        else:
            check_option(key, value)
    if entries.get("triage") and "costs" in entries:
        raise InputError("[triage] and costs each define the rule. Keep one of them.")
    if "deferral_cost" in entries and "costs" not in entries:
        raise InputError("deferral_cost needs costs, the table of what each decision costs.")


def _check_numbers(name: str, given: object, limit: Limit | None) -> None:
    """One number; or for a limit that can name its classes, one for each."""
    values = [given]
    if (
        limit is not None
        and (limit.is_by_class or limit.scope == "error")
        and isinstance(given, dict)
        and given
    ):
        values = list(given.values())
    for value in values:
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise InputError(f"{name} must be a number, not {value!r}.")
        if not 0 <= value <= 1 and (limit is None or limit.is_share):
            raise InputError(f"{name} must lie between 0 and 1, not {value!r}. For 5%, write 0.05.")


def _check_keys(table: object, known: Collection[str], where: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, with each entry on its own line below it.")
    for key in table:
        if key in known:
            continue
        if key in LIMITS:
            hint = "Move it below [limits]."
        elif key in _KEYS:
            hint = "Move it above the first [table]."
        elif near := difflib.get_close_matches(key.lower(), known, 1):
            hint = f"Did you mean {near[0]}?"
        else:
            hint = f"The entries are {', '.join(known)}."
        raise InputError(f"{key!r} is not an entry of {where}. {hint}")
