"""What each part's size allows. With groups, each counts as one case at most, which is safe."""

import math
from collections.abc import Mapping
from typing import Any

from geostat import planning
from geostat.calibrators.base import as_forecast
from geostat.exceptions import InputError
from geostat.inputs.sample import Sample
from geostat.report.assessment import Assessment
from geostat.report.parts import Division
from geostat.rules.certify import flawless_cases_needed


def sample_sizes(division: Division, test: Assessment, expected: Mapping[str, float]) -> dict[str, Any]:
    """With what the weakest target on the error needs and has. ``expected`` is the plan's [sample_size]."""
    accuracy = test.final.overall("accuracy")
    found = {
        "independent_units": {name: _independent_units(part.sample) for name, part in division.parts.items()},
        "accuracy_margin": (accuracy.high - accuracy.low) / 2,
        "ece_if_calibrated": test.final.overall("ece_if_calibrated").estimate,
        "reliability_sample_size": planning.reliability_sample_size(0.1, 0.01, len(test.given.classes)),
    }
    if test.rule is None or "certify" not in division.parts:
        return found
    sample = as_forecast(division.parts["certify"].sample, test.settings.scale, test.calibrator)
    targets, lines = [target for target in test.rule._targets if target.rate.is_error], []
    for target in targets:
        own, name = sample, target.decided_as
        if name is not None:
            own = sample.subpopulation(sample.predicted == sample.classes.index(name))
        needs = _needs(target.bound, target.delta / len(targets), _independent_units(own), expected)
        lines.append({"predicted_class": name, **needs})
    return found | min(lines, key=_strength, default={})


def _independent_units(sample: Sample) -> int:
    return math.floor(sample.design.kish_effective_size + 1e-9) if sample.nobs else 0


def _strength(line: Mapping[str, Any]) -> tuple[float, float]:
    return line.get("power", 0), line["certify_units"] / line["flawless_cases"]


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
