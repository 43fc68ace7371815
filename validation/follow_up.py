"""Censored outcomes: agreement with R, coverage on real labels, and the cumulative test's size."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from study import arguments, write

import geostat as gs

PEERS = Path(__file__).parent.parent / "tests" / "fixtures" / "peers"


def against_r(support):
    answers, mgus = json.loads((PEERS / "censoring.json").read_text()), pd.read_csv(PEERS / "mgus2.csv")
    cohorts = [
        ("support2", "death", support["days"], support["died"], 1, support["model_risk_180"], 1095),
        ("mgus2", "malignancy", mgus["time"], mgus["status"], 1, mgus["malignancy"], 120),
        ("mgus2", "death", mgus["time"], mgus["status"], 2, mgus["death"], 120),
    ]
    rows = []
    for data, name, time, status, cause, risk, horizon in cohorts:
        # Against a constant risk, O:E is the cumulative incidence over that constant.
        flat = gs.metrics.risk_measures(
            gs.censored(time, status, horizon, event=cause), np.full(len(risk), 0.5)
        )
        incidence = [answers[data]["incidence"][key][cause - 1] for key in ("estimate", "se")]
        lines = {"incidence": (flat.loc["observed_expected", ["estimate", "low", "high"]] / 2, incidence)}
        outcome = gs.censored(time, status, horizon + 0.5, event=cause)
        table = gs.metrics.risk_measures(outcome, risk)
        lines |= {key: (table.loc[key], answers[data][name][key]) for key in ("auroc", "brier_score")}
        for key, (ours, (estimate, error)) in lines.items():
            own_error = (ours["high"] - ours["low"]) / (2 * ndtri(0.975))
            cells = [f"{estimate:.6f}", f"{abs(ours['estimate'] - estimate):.0e}", f"{error:.5f}"]
            rows.append([f"{data}, {name}", key, *cells, f"{own_error:.5f}"])
        rows[-2].append(f"{bootstrap_error(outcome, risk.to_numpy()):.5f}")
    versions = " and ".join(f"{name} {version}" for name, version in answers["versions"].items())
    note = (
        f"Beside R's {versions}, at 1,095 days and at 120 months. geostat's standard error is its 95% "
        "interval's width over 3.92, so it includes any small-sample adjustment. The bootstrap has 400 draws."
    )
    header = ["cohort", "measure", "R", "difference", "R's error", "geostat's", "bootstrap's"]
    write("follow-up-peers", header, [[*row, ""][: len(header)] for row in rows], note, left=2)


def bootstrap_error(outcome, risk):
    from geostat.inputs.sample import read_sample
    from geostat.metrics.ranking import auroc_influence

    whole, rng = read_sample(outcome, risk, allow_censored=True), np.random.default_rng(0)
    parts = (whole.take(rng.integers(len(risk), size=len(risk))) for _ in range(400))
    return np.std([auroc_influence(part.probs[:, 1], part.labels == 1, part.weights)[0] for part in parts])


def coverage(support, runs):
    """Nobody in support2 is censored by 180 days, so the truth is known, and censoring can be added."""
    keys = ["auroc", "observed_expected", "slope", "brier_score"]
    days, died, risk = (support[name].to_numpy() for name in ("days", "died", "model_risk_180"))
    truth = gs.metrics.risk_measures((days <= 180) & (died == 1), risk).loc[keys, "estimate"].to_numpy()
    is_sicker = risk > np.median(risk)
    designs = {
        "at random": (np.full(len(risk), 600.0), False),
        "at random, heavily": (np.full(len(risk), 100.0), False),
        "sooner for the sicker half, with by=": (np.where(is_sicker, 120.0, 600.0), True),
        "the same, without by=": (np.where(is_sicker, 120.0, 600.0), False),
        "none": (np.full(len(risk), 1e12), False),
    }
    rows = []
    for seed, (name, (mean_stay, is_stratified)) in enumerate(designs.items()):
        rng, covered, lost, warned = np.random.default_rng([1, seed]), [], [], []
        for _ in range(runs):
            own = rng.integers(len(risk), size=1000)
            leaves = rng.exponential(mean_stay[own])
            time, status = np.minimum(days[own], leaves), died[own] * (days[own] <= leaves)
            outcome = gs.censored(time, status, 180, by=is_sicker[own] if is_stratified else None)
            with warnings.catch_warnings(record=True, action="always") as heard:
                table = gs.metrics.risk_measures(outcome, risk[own]).loc[keys]
            warned.append(any("Censoring depends on" in str(each.message) for each in heard))
            covered.append((table["low"] <= truth) & (truth <= table["high"]))
            lost.append(np.mean((status == 0) & (time < 180)))
        shares = [*np.mean(covered, axis=0), np.mean(warned)]
        rows.append([name, f"{np.mean(lost):.0%}", *(f"{share:.1%}" for share in shares)])
    note = (
        f"Coverage of 95% intervals in {runs:,} samples of 1,000 patients from support2 (Knaus et al. "
        "1995), for death by 180 days, with simulated censoring. The fourth line breaks the assumption on "
        "purpose. The last column is how often geostat warned that censoring depends on the risk."
    )
    write("follow-up-coverage", ["censoring", "censored", *keys, "warned"], rows, note)


def cohort(rng, n, mean_stay, centre=-1.0):
    risk = expit(rng.normal(centre, 1.0, n))
    event, leaves = rng.exponential(-1 / np.log1p(-risk)), rng.exponential(mean_stay, n)
    return np.minimum(event, leaves), event <= leaves, risk


def test_size(runs):
    rows = []
    for seed, (centre, mean_stay) in enumerate([(-1.0, 6.0), (-1.0, 0.8), (-3.5, 0.8)]):
        rng, rejected = np.random.default_rng([2, seed]), []
        for _ in range(runs):
            time, status, risk = cohort(rng, 1000, mean_stay, centre)
            rejected.append(gs.diagnostics.cumulative_test(gs.censored(time, status, 1), risk).pvalue <= 0.05)
        rows.append(
            [f"{risk.mean():.0%}", f"{np.mean(~status & (time < 1)):.0%}", f"{np.mean(rejected):.1%}"]
        )
    note = f"How often `cumulative_test` rejects at 5%, in {runs:,} simulated, calibrated samples of 1,000."
    write("follow-up-test-size", ["risk", "censored", "rejected"], rows, note)


def main() -> None:
    options = arguments(__doc__, runs=1000, data=True)
    support = pd.read_csv(options.data / "support2.csv").dropna(subset="model_risk_180")
    against_r(support)
    coverage(support, options.runs)
    test_size(options.runs)


if __name__ == "__main__":
    main()
