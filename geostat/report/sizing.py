"""Whether the certify part has enough cases. With groups, each counts as one case at most, which is safe."""

import math
from collections.abc import Mapping
from typing import Any

from geostat import planning
from geostat.calibrators.base import as_forecast
from geostat.deferral import NeutralZone
from geostat.deferral.certify import flawless_cases_needed
from geostat.exceptions import InputError
from geostat.inputs.sample import Sample


def independent_units(sample: Sample) -> int:
    return math.floor(sample.design.kish_effective_size + 1e-9) if sample.nobs else 0


def weakest_rule(
    zone: NeutralZone, sample: Sample, scale: str, expected: Mapping[str, float]
) -> dict[str, Any]:
    """What the rule with the least power needs and has. ``expected`` is the plan's [sample_size]."""
    units: list[tuple[Any, int]] = [(None, independent_units(sample))]
    if len(zone.rules) > 1:
        predicted = as_forecast(sample, scale, zone.calibrator).predicted
        units = [
            (name, independent_units(sample.subpopulation(predicted == j)))
            for j, name in enumerate(sample.classes)
        ]
    rules = [
        {
            "predicted_class": name,
            **_needs(
                rule.alpha or 1.0,
                zone.delta / sum(each.alpha is not None for each in zone.rules),
                own,
                expected,
            ),
        }
        for rule, (name, own) in zip(zone.rules, units, strict=True)
        if rule.alpha is not None
    ]
    return min(rules, key=lambda r: (r.get("power", 0), r["certify_units"] / r["flawless_cases"]))


def _needs(alpha: float, delta: float, units: int, expected: Mapping[str, float]) -> dict[str, Any]:
    found = {"alpha": alpha, "certify_units": units, "flawless_cases": flawless_cases_needed(alpha, delta)}
    if {"error_rate", "automated_share"} <= expected.keys():
        plan: dict[str, Any] = {key: expected[key] for key in ("error_rate", "automated_share")}
        plan |= {"delta": delta, "search": True}
        try:
            found["needed"] = planning.certification_sample_size(
                alpha, power=expected.get("power", 0.8), **plan
            )
        except InputError as error:
            raise InputError(f"In the plan's [sample_size]: {error}") from None
        found["power"] = planning.certification_power(units, alpha, **plan) if units else 0.0
    return found
