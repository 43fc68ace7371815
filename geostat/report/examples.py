"""The demonstration's two studies, each with the files that rerun it."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from geostat import datasets
from geostat._files import replacing
from geostat.exceptions import InputError
from geostat.report.validation import Report, validate

_REAL_PLAN = """\
title = "Heavy use of doctors in the RAND Health Insurance Experiment"
model = "Logistic regression with balanced class weights, version 1"
intended_use = "A demonstration: low risks are ruled out, high ones ruled in, and a person sees the rest."
data_sources = "The RAND Corporation's public-domain data. The model was trained on other people's rows."
reference_standard = "14 or more recorded visits to a doctor in the year."
cases = "person-years"
groups = "people"
event = "heavy"
subgroups = ["coinsurance"]
shares = [0.35, 0.65, 0]

[triage]
min_sensitivity = 0.8
min_specificity = 0.9

[limits]
max_log_loss_increase = 0
max_calibration_error = 0.04
min_auroc = 0.6
min_sensitivity = 0.8
min_specificity = 0.9
max_deferral_rate = 0.65
"""
_SIMULATED_PLAN = """\
title = "A simulated virus-cargo classifier"
intended_use = "A demonstration: clear capsids are classified automatically, and the rest by a person."
data_sources = "Simulated, in the shape of the study in arXiv:2511.20960. Not that study's data."
reference_standard = "Simulated labels, drawn from a known calibration map."
alpha = 0.05

[sample_size]
error_rate = 0.02
automated_share = 0.35

[limits]
max_automated_error = 0.06
max_deferral_rate = 0.6
max_log_loss_increase = 0
max_calibration_error = 0.05
"""


def run_examples(folder: Path) -> Iterator[tuple[str, Path, Report]]:
    real = datasets.load_rand_heavy_use().frame[["label", "balanced", "group", "coinsurance"]]
    real = real.rename(columns={"balanced": "heavy"})
    real.insert(1, "usual", 1 - real["heavy"])
    simulated = datasets.simulate_aav(n_train=12_000)[0].frame
    reference, log = (part.frame for part in datasets.simulate_aav(n_train=2000, n_validation=3000, rng=1))
    log = log.assign(date=pd.date_range("2026-01-01", "2026-03-31", periods=len(log)).date)
    studies = [
        ("real data, with a rare event.", folder, {"predictions": real}, _REAL_PLAN),
        (
            "simulated data, with three classes.",
            folder / "simulated",
            {"predictions": simulated, "reference": reference, "log": log},
            _SIMULATED_PLAN,
        ),
    ]
    for description, place, frames, plan in studies:
        texts = {
            f"{name}.csv": frame.to_csv(index=False, float_format="%.6g", lineterminator="\n")
            for name, frame in frames.items()
        }
        place.mkdir(parents=True, exist_ok=True)
        for name, text in [*texts.items(), ("plan.toml", plan)]:
            if (place / name).exists() and (place / name).read_bytes() != text.encode():
                raise InputError(
                    f"{place / name} is not the demonstration's own. Choose another folder with -o."
                )
            with replacing(place / name) as scratch:
                scratch.write_bytes(text.encode())
        groups = "group" if "group" in frames["predictions"] else None
        yield (
            description,
            place,
            validate(place / "predictions.csv", label="label", groups=groups, plan=place / "plan.toml"),
        )
