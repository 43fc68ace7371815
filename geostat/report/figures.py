"""Every figure of a study, unrounded, in a form that JSON can hold."""

import hashlib
import math
import platform
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from geostat import planning
from geostat._version import __version__
from geostat.calibrators.base import as_forecast
from geostat.deployable import fields_of
from geostat.exceptions import InferenceError, InputError
from geostat.inference.interval import Interval
from geostat.inputs.sample import Sample
from geostat.metrics.measures import OF_RULE
from geostat.report.assessment import Stage, Subgroup
from geostat.report.study import Study
from geostat.report.verdicts import Judgement
from geostat.rules.certify import flawless_cases_needed
from geostat.storage import dumps

_FORMAT_VERSION = 1
_MOST_CURVE_POINTS = 200


def figures_of(study: Study, judgement: Judgement) -> dict[str, Any]:
    division, test = study.division, study.test
    is_checked = study.ledger["verdict"] != "cited"
    figures = {
        "format": "geostat-report",
        "version": _FORMAT_VERSION,
        "verdict": judgement.outcome,
        "verdicts": judgement.verdicts,
        "failed_controls": [finding.text for finding in judgement.open_findings],
        "findings": [{"name": each.name, **vars(each)} for each in judgement.search.findings],
        "warnings": judgement.warnings,
        "plan": None if study.plan.name is None else study.plan.entries,
        "classes": test.final.sample.classes,
        "cases": {
            "read": division.rows_read,
            "dropped": division.dropped,
            "void": division.void,
            "unused": division.unused,
            "parts": study.account,
            "tested_on": division.tested_on,
            "columns": division.columns,
        },
        "sample_size": sample_sizes(study),
        "calibrator": _calibrator(study),
        "before": _stage(test.before),
        "after": test.after and _stage(test.after),
        "change": test.change,
        "floored_log_loss_change": test.log_loss_change() if test.has_floored_zeros else None,
        "baselines": study.baselines,
        "deferral": _deferral(study),
        "event": None if test.event is None else test.given.classes[test.event],
        "follow_up": _follow_up(test.given),
        "at_threshold": test.at_threshold,
        "acting_on_all": test.beside_acting_on_all,
        "decisions": _decisions(study),
        "second_model": study.comparison,
        "sites": study.sites,
        "subgroups": [_subgroup(line) for line in study.subgroups],
        "subgroup_measures": {
            name: {"levels": found.levels, "differences": found.differences, "reference": found.reference}
            for name, found in study.subgroup_measures.items()
        },
        "subgroup_audit": study.audit and {"pvalue": study.audit.pvalue, "segments": study.audit.to_frame()},
        "ledger": study.ledger.assign(passed=study.ledger["passed"].astype(object).where(is_checked, None)),
        "provenance": provenance(study),
        "rows": {name: part.rows for name, part in division.parts.items()},
    }
    return dict(plain(figures))


def plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so an undefined figure is null, and an infinite one is "inf"."""
    if isinstance(value, pd.DataFrame) and value.index.nlevels > 1:
        value = {key: value.xs(key) for key in value.index.unique(0)}
    elif isinstance(value, pd.DataFrame):
        value = value.to_dict("index")
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, Interval):
        value = vars(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.name[0] != "_"}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def fit_figures(results: Any, tail: float) -> dict[str, Any]:
    found: dict[str, Any] = {
        "cases": results.nobs,
        "A": results.calibrator.A,
        "b": results.calibrator.b,
        "reference": results.calibrator.reference,
        "structure": results.structure,
        "covariance": results.cov_type,
        "effective_parameters": results.effective_parameters,
        "smallest_eigenvalue": results.smallest_eigenvalue,
        "warnings": results.warnings,
    }

    def coefficients() -> pd.DataFrame:
        columns = [results.params, results.bse, results.tvalues, results.pvalues, results.conf_int(tail)]
        return pd.concat(columns, axis=1).set_axis(
            ["estimate", "se", "statistic", "pvalue", "low", "high"], axis=1
        )

    for compute in (coefficients, results.test_identity, results.test_temperature):
        try:
            found[compute.__name__] = compute()
        except InferenceError:
            found[compute.__name__] = None
    return found


def _calibrator(study: Study) -> dict[str, Any] | None:
    calibrator = study.calibrator
    if calibrator is None:
        return None
    found: dict[str, Any] = {
        "kind": type(calibrator).__name__,
        "floor": calibrator.floor,
        "smoothing": calibrator.smoothing,
    }
    if study.results is None:
        return found | calibrator._figures()
    return found | fit_figures(study.results, study.settings.tail)


def _follow_up(sample: Sample) -> dict[str, Any] | None:
    outcome, design = sample.outcome, sample.design
    if outcome is None:
        return None
    counts = design.row_counts
    return {
        "horizon": outcome.horizon,
        "events": {cause: counts @ (outcome._states == k) for k, cause in enumerate(outcome.causes, 1)},
        "censored": counts @ outcome._is_lost,
        "still_followed": counts @ outcome._is_followed,
        "largest_weight": 1.0 if design.follow_up is None else design.follow_up.factors.max(),
    }


def _stage(stage: Stage) -> dict[str, Any]:
    classes = dict(zip(stage.sample.classes, stage.by_class, strict=True))
    return {"metrics": stage.metrics, "tests": stage.tests, "classes": classes, "risk": stage.risk}


def _deferral(study: Study) -> dict[str, Any] | None:
    zone, found = study.zone, study.test.evaluation
    if zone is None:
        return None
    points = np.unique(np.linspace(0, len(found.curve) - 1, _MOST_CURVE_POINTS).round().astype(np.intp))
    return {
        "method": zone.method,
        "certified": zone.certified,
        "delta": zone.delta,
        "estimand": zone.estimand,
        "threshold": zone.threshold,
        "confidence_threshold": zone.confidence_threshold,
        "rules": zone.rules,
        **{name: getattr(found, name) for name in OF_RULE},
        "confusion": found.confusion,
        "per_class": found.per_class,
        "curve": found.curve.iloc[points].to_dict("list"),
    }


def _decisions(study: Study) -> dict[str, Any] | None:
    if study.rule is None:
        return None
    own = {key: value for key, value in fields_of(study.rule).items() if key != "calibrator"}
    return {
        "rule": {"kind": type(study.rule).__name__, **own, "evaluation": study.test.evaluation.to_frame()},
        "measures": study.test.of_rule,
        "parts": [
            {"part": target.part, "measure": target.key, **vars(found)}
            for target, found in study.test.of_parts
        ],
        "among_decided": study.test.among_decided,
        "cases": study.test.cases_decided,
    }


def _subgroup(line: Subgroup) -> dict[str, Any]:
    sample = line.assessment.given
    return {
        "column": line.column,
        "level": line.level,
        "cases": sample.nobs,
        "groups": sample.n_groups,
        "thin": line.assessment.is_thin,
        "metrics": line.metrics,
    }


def provenance(study: Study) -> dict[str, Any]:
    inputs = [
        {
            "role": extra or role,
            "name": table.name,
            "sha256": table.sha256,
            "of": "file" if table.source.origin.files else "the frame as CSV",
        }
        for role, joined in study.division.tables.items()
        for extra, table in joined.inputs.items()
    ]
    if study.plan.name is not None:
        inputs.append(
            {"role": "plan", "name": study.plan.name, "sha256": study.plan.sha256 or "", "of": "file"}
        )
    if study.saved is not None:
        name, sha256 = study.saved.path.name, study.saved.sha256
        inputs.append({"role": "saved calibrator", "name": name, "sha256": sha256, "of": "file"})
    deployable = study.deployable
    return {
        "versions": {"geostat": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels", "sympy")},
        "settings": study.settings.record(),
        "inputs": inputs,
        "calibrator_sha256": deployable and hashlib.sha256(dumps(deployable).encode()).hexdigest(),
    }


def sample_sizes(study: Study) -> dict[str, Any]:
    """What each part's size allows, and what the weakest target on the error needs and has.

    With groups, each counts as one case at most, which is safe.
    """
    division, test, expected = study.division, study.test, study.plan.entries.get("sample_size", {})
    accuracy = test.final.overall("accuracy")
    found = {
        "independent_units": {name: _independent_units(part.sample) for name, part in division.parts.items()},
        "accuracy_margin": (accuracy.high - accuracy.low) / 2,
        "ece_if_calibrated": test.final.overall("ece_if_calibrated").estimate,
        "reliability_sample_size": planning.reliability_sample_size(0.1, 0.01, len(test.given.classes)),
    }
    # A rule with a guarantee for each level says itself what each one needs.
    if test.rule is None or test.rule._by is not None or "certify" not in division.parts:
        return found
    sample = as_forecast(division.parts["certify"].sample, test.settings.scale, test.calibrator)
    targets, lines = [target for target in test.rule._targets if target.rate.is_error], []
    for target in targets:
        own, name = sample, target.decided_as
        if chosen := ([name] if name is not None else study.zone and study.zone.automate):
            own = sample.subpopulation(
                np.isin(sample.predicted, [sample.classes.index(each) for each in chosen])
            )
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
