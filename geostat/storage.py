"""Calibrators and decision rules as versioned JSON."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from geostat import calibrators
from geostat._files import replacing
from geostat._version import __version__
from geostat.calibrators.base import Calibrator, fields_of
from geostat.decisions import CostRule, TriageRule
from geostat.decisions.triage import Promise
from geostat.deferral import NeutralZone
from geostat.deferral.base import DecisionRule
from geostat.deferral.rule import Rule
from geostat.exceptions import InputError
from geostat.simplex import reliability_to_confidence

_FORMAT_VERSION = 2
# What version 2 added, with the values that version 1 implies. A file that needs none of it is written as 1.
_SINCE_VERSION_2: dict[str, object] = {
    "estimand": "row",
    "effective_size": None,
    "prevalence": None,
    "prevalence_estimated": False,
    "warnings": [],
    "metadata": {},
}
_KINDS_OF_VERSION_1 = ("geometric", "temperature", "platt", "isotonic")
# A full map of 3,000 classes takes about 200 MB.
_MAX_BYTES = 500_000_000
_KINDS: dict[str, type] = {
    "geometric": calibrators.GeometricCalibrator,
    "temperature": calibrators.TemperatureCalibrator,
    "platt": calibrators.PlattCalibrator,
    "isotonic": calibrators.IsotonicCalibrator,
    "zone": NeutralZone,
    "triage": TriageRule,
    "costs": CostRule,
}
# Fields that hold a list of records.
_RECORDS: dict[str, type] = {"rules": Rule, "promises": Promise}


def save(obj: Any, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None) -> None:
    """Write a calibrator, a fit's calibrator, or a zone or other rule. No training rows are saved.

    The file is replaced atomically, so a failure leaves any earlier version as it was.

    Parameters
    ----------
    obj
        The calibrator, results or rule.
    path
        The file, whose folder must exist.
    metadata
        Anything that JSON can hold, such as the classifier's name and version. It is added to what the
        object already has, and is the ``metadata`` of what ``load`` returns.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> halve = calibrators.GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(halve, pathlib.Path(folder, "map.json"), metadata={"model": "v7"})
    ...     loaded = load(pathlib.Path(folder, "map.json"))
    >>> loaded.metadata
    {'model': 'v7'}
    """
    text = dumps(obj, metadata)
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def load(path: str | os.PathLike[str]) -> Calibrator | DecisionRule[Any]:
    """Read what ``save`` wrote. Nothing in the file is run.

    Parameters
    ----------
    path
        The file, from this release or any earlier one.

    Returns
    -------
    Calibrator or DecisionRule
        What was saved; for fitted results, their calibrator.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> halve = calibrators.GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(halve, pathlib.Path(folder, "map.json"))
    ...     loaded = load(pathlib.Path(folder, "map.json"))
    >>> loaded.predict([0.9])
    array([0.75])
    """
    file = Path(path)
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large to be a saved calibrator.")
    damaged = f"{path} is damaged: {{}}. Restore it from a copy, or fit and save again."
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(damaged.replace("{}", f"it is not valid JSON ({error})")) from None
    if not isinstance(document, dict) or document.get("format") != "geostat":
        raise InputError(f"{path} is not a geostat calibrator. Pass a file that gs.save wrote.")
    version = document.get("version")
    if type(version) is int and version > _FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than this geostat reads "
            f"({_FORMAT_VERSION}). Upgrade geostat."
        )
    if version not in range(1, _FORMAT_VERSION + 1):
        raise InputError(damaged.replace("{}", f"its format version is {version!r}"))
    if document.get("sha256") != _checksum(document.get("content")):
        raise InputError(damaged.replace("{}", "its content does not match its checksum"))
    try:
        return _decode(document["content"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(damaged.replace("{}", f"a field is missing or wrong ({error})")) from None


def dumps(obj: Any, metadata: Mapping[str, Any] | None = None) -> str:
    if type(obj) not in _KINDS.values():
        # Results that hold a zone must not lose it.
        obj = getattr(obj, "zone", None) or getattr(obj, "calibrator", obj)
    content = _encode(obj, metadata)
    document = {
        "format": "geostat",
        "version": 2 if _needs_version_2(content) else 1,
        "written_by": f"geostat {__version__}",
        "sha256": _checksum(content),
        "content": content,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _needs_version_2(content: dict[str, Any]) -> bool:
    return (
        bool(content.keys() & _SINCE_VERSION_2)
        or content["kind"] not in _KINDS_OF_VERSION_1
        or len(content["columns"] or ()) == 1
        or content["scale"] not in ("probability", "logit")
    )


def _encode(obj: Any, metadata: Mapping[str, Any] | None = None) -> dict[str, Any]:
    kind = next((name for name, cls in _KINDS.items() if type(obj) is cls), None)
    if kind is None:
        raise InputError(f"Cannot save a {type(obj).__name__}. Pass a calibrator, fitted results or a rule.")
    content = {
        "kind": kind,
        **fields_of(obj),
        "metadata": _as_json(obj.metadata) | _as_json({} if metadata is None else metadata),
    }
    content = {key: value for key, value in content.items() if (key, value) not in _SINCE_VERSION_2.items()}
    content |= {key: list(map(fields_of, content[key])) for key in _RECORDS if key in content}
    for rule in content.get("rules", ()):
        # For whoever applies the file without geostat, and might take R for a probability.
        cut = rule["threshold"]
        rule["confidence"] = cut and float(reliability_to_confidence(cut, sensitivity=obj.sensitivity))
    if content.get("calibrator") is not None:
        content["calibrator"] = _encode(content["calibrator"])
    return content


def _as_json(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, once it is sure to come back from a file as it went in."""
    remedy = "Give a dict with text keys, and text, finite numbers, lists or dicts as values."
    try:
        copy: dict[str, Any] = json.loads(json.dumps({**metadata}, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"metadata cannot be saved: {error}. {remedy}") from None
    if copy != dict(metadata):
        raise InputError(f"metadata would not open as it was given. {remedy}")
    return copy


def _decode(content: dict[str, Any]) -> Calibrator | DecisionRule[Any]:
    for rule in content.get("rules", ()):
        rule.pop("confidence", None)
    arguments = {name: value for name, value in content.items() if name != "kind"}
    arguments |= {
        key: [kind(**each) for each in content[key]] for key, kind in _RECORDS.items() if key in content
    }
    if content.get("calibrator") is not None:
        arguments["calibrator"] = _decode(content["calibrator"])
    decoded: Calibrator | DecisionRule[Any] = _KINDS[content["kind"]](**arguments)
    return decoded


def _checksum(content: object) -> str:
    """Of the values rather than the bytes, so that reformatting or new line endings do no harm."""
    # Some JSON tools write 1.0 as 1.
    values = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
