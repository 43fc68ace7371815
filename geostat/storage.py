"""Calibrators and decision rules as versioned JSON."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from geostat._files import replacing
from geostat._version import __version__
from geostat.calibrators import Calibrator
from geostat.deployable import from_dict
from geostat.exceptions import InputError
from geostat.rules import costs, sets, subgroups, triage, zone  # noqa: F401  (Defining a kind registers it.)
from geostat.rules.base import DecisionRule, as_deployable

FORMAT_VERSION = 3
# A full map of 3,000 classes takes about 200 MB.
_MAX_BYTES = 500_000_000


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
    >>> from geostat.calibrators import GeometricCalibrator
    >>> halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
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
    >>> from geostat.calibrators import GeometricCalibrator
    >>> halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(halve, pathlib.Path(folder, "map.json"))
    ...     loaded = load(pathlib.Path(folder, "map.json"))
    >>> loaded.predict([0.9])
    array([0.75])
    """
    file = Path(path)
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large to be a saved calibrator.")
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != "geostat":
        raise InputError(f"{path} is not a geostat calibrator. Pass a file that gs.save wrote.")
    version = document.get("version")
    if type(version) is int and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than this geostat reads "
            f"({FORMAT_VERSION}). Upgrade geostat."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise _damaged(path, f"its format version is {version!r}")
    if document.get("sha256") != _checksum(document.get("content")):
        raise _damaged(path, "its content does not match its checksum")
    try:
        return cast(Calibrator | DecisionRule[Any], from_dict(document["content"]))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path, f"a field is missing or wrong ({error})") from None


def dumps(obj: Any, metadata: Mapping[str, Any] | None = None) -> str:
    saved: Any = as_deployable(obj, f"Cannot save a {type(obj).__name__}.")
    added = {} if metadata is None else _as_json(metadata)
    saved = replace(saved, metadata=_as_json(saved.metadata) | added)
    content = saved._to_dict()
    document = {
        "format": "geostat",
        "version": FORMAT_VERSION,
        "written_by": f"geostat {__version__}",
        "sha256": _checksum(content),
        "content": content,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _damaged(path: str | os.PathLike[str], how: str) -> InputError:
    return InputError(f"{path} is damaged: {how}. Restore it from a copy, or fit and save again.")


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


def _checksum(content: object) -> str:
    """Of the values rather than the bytes, so that reformatting or new line endings do no harm."""
    # Some JSON tools write 1.0 as 1.
    values = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
