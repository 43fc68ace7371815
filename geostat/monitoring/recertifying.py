"""A saved rule's targets, certified anew."""

from dataclasses import replace
from typing import Any

from geostat._types import Data, Prevalence
from geostat.calibrators import Calibrator, shift_prevalence
from geostat.decisions import TriageRule, fit_triage
from geostat.deferral import NeutralZone, fit_neutral_zone
from geostat.deferral.base import DecisionRule
from geostat.exceptions import InputError
from geostat.inference.shares import EstimatedShares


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
