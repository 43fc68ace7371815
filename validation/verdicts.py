"""The report's verdicts on a gallery of bad studies and on sound ones; and what a small study automates."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri
from study import arguments, load_probs, write

import geostat as gs
from geostat.datasets.simulation import draw_labels
from geostat.report.checks import CHECKS
from geostat.report.findings import search
from geostat.report.running import run_study
from geostat.report.study import Study
from geostat.report.verdicts import Judgement, verdicts_of

Make = Callable[[np.random.Generator], pd.DataFrame]


def study_of(frame: pd.DataFrame, plan: str, **options: object) -> Study:
    """The study that ``gs.validate`` runs. It computes a figure only when a verdict asks for it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.toml").write_text(plan)
        return run_study(frame, label="label", plan=Path(folder, "plan.toml"), **options)


def verdict_of(study: Study) -> str | None:
    return Judgement(verdicts_of(study), search(study, CHECKS), []).outcome


def risks(
    rng: np.random.Generator,
    n: int = 3000,
    centre: float = -1.0,
    sd: float = 1.5,
    spoil: Callable = lambda x, rng: x,
) -> pd.DataFrame:
    x = rng.normal(centre, sd, n)
    frame = pd.DataFrame(
        {"label": np.where(rng.random(n) < expit(x), "ill", "well"), "site": np.arange(n) % 4}
    )
    return frame.assign(well=expit(-(x := spoil(x, rng))), ill=expit(x))


def votes(rng: np.random.Generator) -> pd.DataFrame:
    probs, share = np.zeros((1500, 5)), rng.choice([0.6, 0.7, 0.8, 0.9], 1500)
    np.put_along_axis(
        probs, np.argsort(rng.random((1500, 5)))[:, :2], np.column_stack([share, 1 - share]), axis=1
    )
    return pd.DataFrame(probs).assign(label=draw_labels(probs, rng.random(1500)))


def audited(rng: np.random.Generator) -> pd.DataFrame:
    """The confident cases are wrong twice as often as they say, which makes the accuracy about 88%."""
    confidence = np.where(rng.random(8000) < 0.1, 0.7, 0.95)
    right, weight = (
        rng.random(8000) < np.where(confidence > 0.9, 0.899, 0.7),
        np.where(confidence > 0.9, 20, 1),
    )
    ill = rng.random(8000) < 0.5
    risk = np.where(ill == right, confidence, 1 - confidence)
    frame = pd.DataFrame(
        {"label": np.where(ill, "ill", "well"), "well": 1 - risk, "ill": risk, "weight": weight}
    )
    return frame[rng.random(8000) < 1 / weight]


MEAN_IF_ILL, MEAN_IF_WELL = ndtri(0.95), -ndtri(0.8)


def log_odds_of(marker: np.ndarray | float) -> np.ndarray:
    """The true ones, for a normal marker with those means, where a quarter of the cases are ill."""
    return logit(0.25) + (MEAN_IF_ILL - MEAN_IF_WELL) * (marker - (MEAN_IF_ILL + MEAN_IF_WELL) / 2)


def with_sensitivity(n_events: int, rng: np.random.Generator) -> pd.DataFrame:
    """The risk at a marker of 0 has a true sensitivity of 95% and a specificity of 80%."""
    ill = np.arange(4 * n_events) < n_events
    x = log_odds_of(rng.standard_normal(len(ill)) + np.where(ill, MEAN_IF_ILL, MEAN_IF_WELL))
    return pd.DataFrame({"label": np.where(ill, "ill", "well"), "well": expit(-x), "ill": expit(x)})


def with_error(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """60% of cases have a confidence of 0.98, and the rest 0.7. Both are calibrated."""
    risk = np.where(rng.random(n) < 0.6, 0.98, 0.7)
    risk = np.where(rng.random(n) < 0.5, risk, 1 - risk)
    return pd.DataFrame(
        {"label": np.where(rng.random(n) < risk, "ill", "well"), "well": 1 - risk, "ill": risk}
    )


RAW = {"raw": True}
EVENTS = gs.planning.sensitivity_sample_size(0.9, expected_sensitivity=0.95, delta=0.025)
CASES = gs.planning.certification_sample_size(0.05, error_rate=0.02, automated_share=0.6, search=True)
GALLERY: list[tuple[str, Make, str, dict]] = [
    (
        "shifted: log-odds 0.35 too low",
        partial(risks, spoil=lambda x, _: x - 0.35),
        "max_calibration_error = 0.05",
        RAW,
    ),
    (
        "over-confident: slope 0.79",
        partial(risks, spoil=lambda x, _: x / 0.79),
        "min_calibration_slope = 0.8",
        RAW,
    ),
    ("shuffled", partial(risks, spoil=lambda x, rng: rng.permutation(x)), "max_log_loss_increase = 0", {}),
    ("reversed", partial(risks, spoil=lambda x, _: -x), "max_log_loss_increase = 0", {}),
    ("misses a class of 2%", partial(risks, n=5000, centre=-4.6, sd=1.2), "max_automated_error = 0.05", {}),
    (
        "one site of four 0.6 too low",
        partial(risks, spoil=lambda x, _: x - 0.6 * (np.arange(len(x)) % 4 == 0)),
        "max_observed_expected = 1.25\n[subgroup_limits]\nmax_observed_expected = 1.25",
        RAW | {"subgroups": "site"},
    ),
    ("harmed by the map's floor", votes, "max_log_loss_increase = 0", {"fit": "temperature"}),
    ("audit-sampled, accuracy 87.9%", audited, "min_accuracy = 0.88", RAW | {"sampling_weights": "weight"}),
    (
        f"sound: {EVENTS} events, planned for 80% power",
        partial(with_sensitivity, EVENTS),
        "min_sensitivity = 0.9\nmin_specificity = 0.6",
        RAW | {"threshold": float(expit(log_odds_of(0.0)))},
    ),
    (
        f"sound: {CASES} cases to certify, planned for 80% power",
        partial(with_error, CASES),
        "max_automated_error = 0.05",
        {"shares": (0, 1, 0)},
    ),
    (
        "sound: shifted, and repaired by the map",
        partial(risks, n=10_000, spoil=lambda x, _: x - 0.6),
        "max_calibration_error = 0.05\nmax_log_loss_increase = 0",
        {},
    ),
]


def outcomes(place: int, runs: int) -> list[str]:
    (name, make, limits, options), rng = GALLERY[place], np.random.default_rng([12, place])
    found = [verdict_of(study_of(make(rng), f"[limits]\n{limits}", **options)) for _ in range(runs)]
    rates = (f"{found.count(each) / runs:.1%}" for each in ("pass", "inconclusive", "fail"))
    return [
        name,
        limits.replace("\n[subgroup_limits]\nmax_observed_expected = 1.25", ", at each site too").replace(
            "\n", "; "
        ),
        *rates,
    ]


def automation(folder: Path, n: int, shares: tuple[float, ...], runs: int) -> str:
    (labels, probs), rng, found = load_probs(folder, "imdb"), np.random.default_rng([13, n]), []
    for run in range(runs):
        rows = rng.integers(len(labels), size=n)
        zone = study_of(pd.DataFrame(probs[rows]).assign(label=labels[rows]), "", shares=shares, rng=run).zone
        calibrated = zone.predict(probs)
        automated = calibrated.max(axis=1) >= zone.confidence_threshold
        found.append([automated.mean(), ((calibrated.argmax(axis=1) != labels) - 0.05) @ automated > 0])
    return "{:.3f} ({:.1%})".format(*np.mean(found, axis=0))


def main() -> None:
    options = arguments(__doc__, runs=100, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    write(
        "verdicts",
        ["simulated study", "limits", "pass", "inconclusive", "fail"],
        [outcomes(place, options.runs) for place in range(len(GALLERY))],
        f"The study's verdict in {options.runs} runs. Several of the bad ones miss their limit only just.",
        left=2,
    )
    splits, sizes = [(0.35, 0.35, 0.3), (0.35, 0.65, 0)], (600, 1500)
    found = [automation(options.data, n, shares, options.runs) for n in sizes for shares in splits]
    write(
        "small-studies",
        ["rows in all", *(f"shares {', '.join(map(str, shares))}" for shares in splits)],
        [[f"{n:,}", *line] for n, line in zip(sizes, np.reshape(found, (2, 2)), strict=True)],
        "The mean share of imdb that is automated at alpha = 5%, and in brackets how often the certificate "
        f"was false, in {options.runs} resamples.",
    )


if __name__ == "__main__":
    main()
