"""The limits, the provenance and the signatures."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from geostat._version import __version__
from geostat.report.content import Block, Bullets, Text
from geostat.report.study import Study
from geostat.storage import dumps
from geostat.tables import Table


def limits(study: Study, warnings: Sequence[str]) -> list[Block]:
    items = [
        "Every figure describes the population that these cases were drawn from. A change of site, device, "
        "prevalence or classifier calls for a new assessment.",
        "The labels are taken as true, and the classifier as never having been trained or tuned on these "
        "cases. Neither can be checked from predictions.",
        "Intervals for proportions of independent cases are exact. The others are large-sample ones, whose "
        "coverage is measured by simulation in geostat's manual. None is adjusted for the number shown.",
        "A binned calibration error can miss miscalibration within a bin, and a top-label one that of the "
        "other classes.",
        "How well people decide the deferred cases was not measured.",
        "Running the study again with other seeds or settings until the result is good voids its guarantee "
        "and its verdicts.",
    ]
    if study.plan.name is not None:
        items.append(
            "The plan's checksum identifies it, but does not prove that it was fixed before the results "
            "were seen."
        )
    return [Bullets([*(f"Warning: {text}" for text in warnings), *items])]


def provenance_figures(study: Study) -> dict[str, Any]:
    inputs = [
        {
            "role": extra or role,
            "name": table.name,
            "sha256": table.sha256,
            "of": "file" if table.source.origin.files else "the frame as CSV",
        }
        for role, sheet in study.division.sheets.items()
        for extra, table in sheet.inputs.items()
    ]
    if study.plan.name is not None:
        inputs.append(
            {"role": "plan", "name": study.plan.name, "sha256": study.plan.sha256 or "", "of": "file"}
        )
    if study.saved is not None:
        inputs.append({"role": "saved calibrator", **study.saved, "of": "file"})
    deployable = study.deployable
    return {
        "versions": {"geostat": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels", "sympy")},
        "settings": asdict(study.settings),
        "inputs": inputs,
        "calibrator_sha256": deployable and hashlib.sha256(dumps(deployable).encode()).hexdigest(),
    }


def provenance(study: Study) -> list[Block]:
    found = provenance_figures(study)
    rows = [
        [f"{item['role']}: {item['name']}" + " (as CSV)" * (item["of"] != "file"), item["sha256"]]
        for item in found["inputs"]
    ]
    if found["calibrator_sha256"]:
        rows.append(["output: calibrator.json", found["calibrator_sha256"]])
    unused = () if not study.is_review else ("alpha", "delta", "estimand", "fit", "floor")
    settings = [
        f"{key} = {', '.join(value) if key == 'subgroups' else value}"
        for key, value in found["settings"].items()
        if value is not False and value not in (None, [], ()) and key not in unused
    ]
    return [
        Text(f"Versions: {', '.join(f'{name} {number}' for name, number in found['versions'].items())}."),
        Text(
            f"Settings: {'; '.join(settings)}. The same inputs and settings give the same figures; "
            "report.json holds them unrounded, with the rows of each part."
        ),
        Table("", ["", "SHA-256"], rows, style="code", text_columns=2),
    ]


def sign_off() -> list[Block]:
    rows = [[role, "", "", ""] for role in ("Prepared by", "Reviewed by", "Approved by")]
    return [Table("", ["", "name", "date", "signature"], rows, style="form", text_columns=4)]
