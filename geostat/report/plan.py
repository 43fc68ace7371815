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

from geostat.deferral.evaluation import ZONE
from geostat.exceptions import InputError
from geostat.inputs.options import check_count, check_fraction
from geostat.metrics.measures import Measure
from geostat.metrics.one_class import CALIBRATION, DISCRIMINATION
from geostat.metrics.overall import OVERALL

# The measure behind each limit, where its key is not the limit's own without "max_" or "min_".
_MEASURED_BY = {
    "log_loss_increase": "log_loss",
    "calibration_error": "l2_error",
    "class_recall": "recall",
    "calibration_slope": "slope",
}
_MEASURES: dict[str, Measure[Any]] = {**ZONE, **OVERALL, **DISCRIMINATION, **CALIBRATION}
LIMITS = {
    key: _MEASURES[_MEASURED_BY.get(key[4:], key[4:])]
    for key in (
        *("max_automated_error", "max_deferral_rate", "min_error_capture", "min_accuracy", "max_log_loss"),
        *("max_brier_score", "max_log_loss_increase", "max_calibration_error", "max_ece", "min_class_recall"),
        *("min_calibration_slope", "max_calibration_slope"),
    )
}
TEXTS = {
    "intended_use": "Intended use",
    "data_sources": "Data sources",
    "reference_standard": "Reference standard",
}
_UNBOUNDED = ("log_loss", "slope", "brier")
_KEYS = (
    "title",
    *TEXTS,
    "subgroups",
    "alpha",
    "delta",
    "confidence",
    "seed",
    "sample_size",
    "limits",
    "estimand",
    "sampling_weights",
    "prevalence",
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
    def limits(self) -> Mapping[str, float]:
        return dict(self.entries.get("limits", {}))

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

    Examples
    --------
    >>> tomllib.loads(plan_template(alpha=0.1, min_accuracy=0.9))["limits"]
    {'min_accuracy': 0.9}
    """
    text = (files("geostat.report") / "plan.toml").read_text(encoding="utf-8")
    for key, value in numbers.items():
        text, found = re.subn(rf"^(# )?{key} = [\d.]+$", f"{key} = {value}", text, flags=re.MULTILINE)
        if not found:
            raise InputError(f"{key!r} is not a numerical entry of the plan. Check the template's names.")
    return text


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
    for key in entries.keys() & {"title", "estimand", "sampling_weights", *TEXTS}:
        if not isinstance(entries[key], str):
            raise InputError(f"{key} must be text in quotation marks.")
    subgroups = entries.get("subgroups", [])
    if not isinstance(subgroups, list) or not all(isinstance(name, str) for name in subgroups):
        raise InputError('subgroups must be a list of column names, such as ["site"].')
    alpha = entries.get("alpha", 0.05)
    for value in alpha.values() if isinstance(alpha, dict) else [alpha]:
        check_fraction("alpha", value)
    for key in entries.keys() & {"delta", "confidence"}:
        check_fraction(key, entries[key])
    if entries.get("confidence", 0.95) < 0.5:
        raise InputError("confidence is the level of the intervals, such as 0.95, and must be at least 0.5.")
    check_count("seed", entries.get("seed", 0), least=0)
    for table, known in [("sample_size", ("error_rate", "automated_share", "power")), ("limits", LIMITS)]:
        _check_keys(entries.get(table, {}), known, f"[{table}]")
        for key, value in entries.get(table, {}).items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
                raise InputError(f"{key} must be a number, not {value!r}.")
            if not 0 <= value <= 1 and not any(word in key for word in _UNBOUNDED):
                raise InputError(f"{key} must lie between 0 and 1, not {value!r}. For 5%, write 0.05.")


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
