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
from geostat.inputs.options import check_count, check_fraction
from geostat.report.limits import LIMITS

TEXTS = {
    "intended_use": "Intended use",
    "data_sources": "Data sources",
    "reference_standard": "Reference standard",
}
_TEXT_KEYS = ("title", *TEXTS, "model", "estimand", "sampling_weights", "second_model", "cases", "groups")
_TABLES: dict[str, Collection[str]] = {
    "sample_size": ("error_rate", "automated_share", "power"),
    "triage": ("min_sensitivity", "min_npv", "min_specificity", "min_ppv", "rule_out", "rule_in"),
    "limits": LIMITS,
    "subgroup_limits": LIMITS,
}
_KEYS = (
    *_TEXT_KEYS,
    *_TABLES,
    "subgroups",
    "alpha",
    "delta",
    "confidence",
    "seed",
    "prevalence",
    "event",
    "threshold",
    "costs",
    "deferral_cost",
    "shares",
    "ledger",
)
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

    def settle(self, key: str, given: Any, default: Any) -> Any:
        """An argument may repeat the plan or add to it, but not overrule it."""
        if given is not None and self.entries.get(key, given) != given:
            raise InputError(
                f"The plan fixes {key} = {self.entries[key]!r}, but {given!r} was given. Leave the "
                "option out."
            )
        return self.entries.get(key, default if given is None else given)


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
    return Plan(entries, path.name, hashlib.sha256(data).hexdigest(), path)


def _check(entries: dict[str, Any]) -> None:
    _check_keys(entries, _KEYS, "the plan")
    if isinstance(model := entries.get("model"), dict):
        _check_keys(model, ("name", "version"), "model")
        entries["model"] = ", version ".join(str(model[key]) for key in ("name", "version") if key in model)
    for key in entries.keys() & set(_TEXT_KEYS):
        if not isinstance(entries[key], str):
            raise InputError(f"{key} must be text in quotation marks.")
    subgroups = entries.get("subgroups", [])
    if not isinstance(subgroups, list) or not all(isinstance(name, str) for name in subgroups):
        raise InputError('subgroups must be a list of column names, such as ["site"].')
    alpha = entries.get("alpha", 0.05)
    for value in alpha.values() if isinstance(alpha, dict) else [alpha]:
        check_fraction("alpha", value)
    for key in entries.keys() & {"delta", "confidence", "threshold"}:
        check_fraction(key, entries[key])
    if entries.get("confidence", 0.95) < 0.5:
        raise InputError("confidence is the level of the intervals, such as 0.95, and must be at least 0.5.")
    check_count("seed", entries.get("seed", 0), least=0)
    for table, known in _TABLES.items():
        _check_keys(entries.get(table, {}), known, f"[{table}]")
        for key, given in entries.get(table, {}).items():
            limit = LIMITS[key] if known is LIMITS else None
            is_by_class = (
                isinstance(given, dict)
                and bool(given)
                and limit is not None
                and limit.scope in ("class", "error")
            )
            for value in given.values() if is_by_class else [given]:
                if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
                    raise InputError(f"{key} must be a number, not {value!r}.")
                if not 0 <= value <= 1 and (limit is None or limit.is_share):
                    raise InputError(f"{key} must lie between 0 and 1, not {value!r}. For 5%, write 0.05.")
    if entries.get("triage") and "costs" in entries:
        raise InputError("[triage] and costs each define the rule. Keep one of them.")
    if "deferral_cost" in entries and "costs" not in entries:
        raise InputError("deferral_cost needs costs, the table of what each decision costs.")
    if not isinstance(entries.get("ledger", False), bool):
        raise InputError("ledger must be true or false.")


def _check_keys(table: object, known: Collection[str], where: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, with each entry on its own line below it.")
    for key in table:
        if key not in known:
            if key in _KEYS or key in LIMITS:
                hint = "Move it " + ("below [limits]." if key in LIMITS else "above the first [table].")
            elif near := difflib.get_close_matches(key.lower(), known, 1):
                hint = f"Did you mean {near[0]}?"
            else:
                hint = f"The entries are {', '.join(known)}."
            raise InputError(f"{key!r} is not an entry of {where}. {hint}")
