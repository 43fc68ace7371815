"""A saved rule's targets, certified anew."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from geostat._types import Data, Prevalence
from geostat.calibrators import Calibrator, shift_prevalence
from geostat.decisions import TriageRule, fit_triage
from geostat.deferral import NeutralZone, fit_neutral_zone
from geostat.deferral.base import DecisionRule
from geostat.exceptions import InputError
from geostat.inference.shares import EstimatedShares
from geostat.monitoring.monitoring import LEAST_REFERENCE, monitor


def recertify(
    saved: Calibrator | DecisionRule[Any],
    labels: Data,
    probs: Data,
    design: dict[str, Data],
    source: Prevalence,
    target: Prevalence | EstimatedShares | None,
    alpha: float | None,
    delta: float | None,
) -> NeutralZone | TriageRule:
    """With a ``target``, the map is first moved there from ``source``. ``design`` has weights and groups."""
    calibrator = saved.calibrator if isinstance(saved, DecisionRule) else saved
    if target is not None and calibrator is not None:
        calibrator = shift_prevalence(calibrator, source, target)
    if getattr(saved, "n_groups", None) and design["groups"] is None:
        raise InputError(
            "The rule was certified on groups, so give groups= too. If each row is its own case, name a "
            "column of ids."
        )
    options: dict[str, Any] = {"calibrator": calibrator, "classes": saved.classes, **design}
    options["delta"] = getattr(saved, "delta", 0.05) if delta is None else delta
    rule: NeutralZone | TriageRule
    if isinstance(saved, TriageRule) and alpha is None:
        options |= {f"min_{promise.measure}": promise.target for promise in saved.promises}
        if isinstance(target, EstimatedShares) and {"min_npv", "min_ppv"} & options.keys():
            raise InputError("A predictive value can be certified only for a known mix. Give --prevalence.")
        shares = target.estimate if isinstance(target, EstimatedShares) else target
        rule = fit_triage(labels, probs, saved.event, prevalence=shares, **options)
    else:
        if isinstance(saved, NeutralZone):
            options |= {"sensitivity": saved.sensitivity, "estimand": saved.estimand}
        promised = saved.alpha if isinstance(saved, NeutralZone) and alpha is None else alpha
        if promised is None:
            raise InputError(
                "The saved file promises no error rate. Give the one to certify, as --alpha 0.05."
            )
        rule = fit_neutral_zone(labels, probs, alpha=promised, prevalence=target, **options)
    return replace(rule, columns=saved.columns, metadata=saved.metadata)


def check_one_mix(saved: Calibrator | DecisionRule[Any], probs: Data, name: str) -> None:
    """A certificate for the average of two mixes would hold for neither."""
    half = len(probs) // 2
    if half < LEAST_REFERENCE:
        return
    calibrator = saved.calibrator if isinstance(saved, DecisionRule) else saved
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
