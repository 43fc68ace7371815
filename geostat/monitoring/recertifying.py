"""A saved rule's targets, certified anew."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from geostat._types import Data, Prevalence
from geostat.calibrators import shift_prevalence
from geostat.calibrators.base import read_with
from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.inference.design import EstimatedShares
from geostat.monitoring.monitoring import LEAST_REFERENCE, monitor
from geostat.rules.base import DecisionRule, parts_of
from geostat.rules.zone_fitting import zone_for


def recertify(
    saved: Deployable,
    labels: Data,
    probs: Data,
    design: dict[str, Data],
    source: Prevalence | None,
    target: Prevalence | EstimatedShares | None,
    alpha: float | None,
    delta: float | None,
) -> DecisionRule[Any]:
    """With a ``target``, the map is first moved there from ``source``. ``design`` has the other columns."""
    rule, calibrator = parts_of(saved)
    if target is not None and calibrator is not None:
        calibrator = shift_prevalence(calibrator, source, target)
    if rule is not None and rule._n_groups and design["groups"] is None:
        raise InputError(
            "The rule was certified on groups, so give groups= too. If each row is its own case, name a "
            "column of ids."
        )
    estimated = target if isinstance(target, EstimatedShares) else None
    shares = target.estimate if isinstance(target, EstimatedShares) else target
    by = None if rule is None else rule._by
    sample = read_with(saved, labels, probs, None, prevalence=shares, by=by, **design)
    certified: DecisionRule[Any]
    if alpha is not None:
        certified = zone_for(sample, calibrator, alpha, estimated=estimated, **_zone_settings(rule, delta))
    elif rule is not None:
        certified = rule._recertify(sample, calibrator, delta, estimated)
    else:
        raise InputError("The saved file promises no error rate. Give the one to certify, as --alpha 0.05.")
    return replace(certified, columns=saved.columns, metadata=saved.metadata)


def _zone_settings(rule: DecisionRule[Any] | None, delta: float | None) -> dict[str, Any]:
    """A zone for a new alpha keeps what else the saved rule has. One by subgroup has it in each level's."""
    defaults = {"delta": 0.05, "estimand": "row", "sensitivity": 1.0, "automate": None}
    settings = {name: getattr(getattr(rule, "_first", rule), name, value) for name, value in defaults.items()}
    if rule is not None and rule._by is not None:
        settings |= {name: getattr(rule, name) for name in ("by", "shared_threshold", "delta")}
    return settings if delta is None else settings | {"delta": delta}


def recorded_mix(saved: Deployable) -> Prevalence | None:
    """The class shares that a saved map is for. A file of the first release has at most its zone's."""
    for part in reversed(parts_of(saved)):
        if shares := getattr(part, "prevalence", None):
            return dict(zip(saved.classes, shares, strict=True))
    return None


def check_one_mix(saved: Deployable, probs: Data, name: str) -> None:
    """A certificate for the average of two mixes would hold for neither."""
    half = len(probs) // 2
    if half < LEAST_REFERENCE:
        return
    calibrator = parts_of(saved)[1]
    earlier, later = (None, probs[:half]), probs[half:]
    if len(
        monitor(None, later, reference=earlier, calibrator=calibrator, horizon=len(later), delta=0.01).alarms
    ):
        raise InputError(
            f"The outputs change along {name}, so it has no one class mix. Keep only the cases since the "
            "change, with --time and --since. If the file is merely sorted by score or class, give --time, "
            "or shuffle it."
        )


def check_not_fitted_on(saved: Path, sha256: str, name: str) -> None:
    """A saved map holds no rows, but the report beside it lists the files that made it."""
    try:
        made = json.loads(saved.with_name("report.json").read_bytes())["provenance"]
        digests = {each["role"]: each["sha256"] for each in made["inputs"]}
    except (OSError, ValueError, KeyError, TypeError):
        return
    if "saved calibrator" not in digests and sha256 in (digests.get("data"), digests.get("fit")):
        raise InputError(
            f"The report beside {saved.name} was made from {name}, so some of its rows fitted the map or "
            "chose the rule. Certify on other cases."
        )
