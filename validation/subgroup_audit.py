"""The subgroup audit's false alarms and power, and the coverage of differences between subgroups."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from study import arguments, write

import geostat as gs

ROWS, RESAMPLES = 3000, 99
LEVELS = {"sex": 2, "race": 5, "site": 13, "age": 4}


def covariates(rng, n):
    return pd.DataFrame({name: pd.Categorical(rng.integers(k, size=n)) for name, k in LEVELS.items()})


def cohort(rng, centre=-1.0, size=1, correlation=0.0, by_group=(), n=ROWS):
    """Calibrated rows. Within a group, the normals behind the risks and behind the labels are correlated."""
    group = np.arange(n) // size
    normals = np.sqrt(correlation) * rng.normal(size=(2, group[-1] + 1))[:, group]
    normals += np.sqrt(1 - correlation) * rng.normal(size=(2, n))
    frame, risk = covariates(rng, n), expit(centre + normals[0])
    for name in by_group:
        frame[name] = frame[name].array[group * size]
    options = {"groups": group} if size > 1 else {}
    return ndtr(normals[1]) < risk, risk, frame, options


def sampled(rng, by):
    labels, risk, frame, _ = cohort(rng, -3.0, n=5 * ROWS)
    chance = np.where(labels, 1.0, 0.14) if by == "outcome" else np.clip(3 * risk, 0.05, 1.0)
    kept = rng.random(len(risk)) < chance
    return labels[kept], risk[kept], frame[kept], {"sampling_weights": 1 / chance[kept]}


def followed(rng):
    _, risk, frame, _ = cohort(rng)
    event, leaving = rng.exponential(-1 / np.log1p(-risk)), rng.exponential(1.5, ROWS)
    return gs.censored(np.minimum(event, leaving), event <= leaving, 1.0), risk, frame, {}


def census(folder: Path):
    """Real labels and covariates. The risk is its cell's share of events, so every segment is calibrated."""
    whole = pd.read_parquet(folder / "census.parquet")
    frame = whole[["SEX", "RAC1P", "RELP", "MAR", "DIS"]].astype("category")
    frame["age"] = pd.qcut(whole["AGEP"], 4, labels=False).astype("category")
    cells = [*(frame[name] for name in frame), whole["predicted_probability"].round(1)]
    risk = whole["employed"].groupby(cells, observed=True).transform("mean").to_numpy()

    def draw(rng):
        rows = rng.integers(len(whole), size=ROWS)
        return whole["employed"].to_numpy()[rows], risk[rows], frame.iloc[rows].reset_index(drop=True), {}

    return draw


def audit(rows, rng):
    *data, options = rows
    return gs.diagnostics.subgroup_audit(*data, resamples=RESAMPLES, rng=rng, **options)


def five_sigma(labels, risk, frame):
    """Whether any level or pair has a Kuiper statistic above 5, with rows taken as independent."""
    order = np.argsort(risk)
    residual, variance = (labels - risk)[order], (risk * (1 - risk))[order]
    levels = pd.get_dummies(frame).to_numpy()[order].T
    first, second = np.triu_indices(len(levels))
    members = np.vstack([np.ones(len(risk), bool), levels[first] & levels[second]])
    members = members[members.sum(axis=1) >= 30]
    paths = np.cumsum(members * residual, axis=1)
    spread = np.maximum(paths.max(axis=1), 0) - np.minimum(paths.min(axis=1), 0)
    return bool((spread > 5 * np.sqrt(members @ variance)).any())


def false_alarms(runs, folder):
    designs = {
        "30% events": cohort,
        "3% events": partial(cohort, centre=-4.0),
        "census, real labels": census(folder),
        "600 groups of 5, with their own covariates": partial(
            cohort, size=5, correlation=0.5, by_group=LEVELS
        ),
        "the same, 3% events, identical rows": partial(
            cohort, centre=-4.0, size=5, correlation=1.0, by_group=LEVELS
        ),
        "30 groups of 100, each at one site": partial(cohort, size=100, correlation=0.1, by_group=["site"]),
        "sampled by outcome": partial(sampled, by="outcome"),
        "sampled by risk": partial(sampled, by="risk"),
        "40% censored": followed,
    }
    rows = []
    for seed, (name, draw) in enumerate(designs.items()):
        rng = np.random.default_rng([1, seed])
        found = [audit(draw(rng), rng) for _ in range(runs)]
        segments = np.mean([len(each.to_frame()) for each in found])
        rows.append([name, f"{segments:.0f}", f"{np.mean([each.pvalue <= 0.05 for each in found]):.1%}"])
    note = (
        f"How often the audit's p-value is at most 0.05 on calibrated data, in {runs:,} samples of about "
        f"{ROWS:,} rows with {RESAMPLES} resamples. With independent rows the test is exact, so those lines "
        "differ from 5% only by chance. All but the census data are simulated."
    )
    write("audit-false-alarms", ["design", "segments", "false alarms"], rows, note)


def power(runs):
    def harmed(rng, inside, shift, slope, **design):
        _, risk, frame, options = cohort(rng, **design)
        true = np.where(frame.eval(inside), expit(shift + slope * logit(risk)), risk)
        return rng.random(ROWS) < true, risk, frame, options

    harms = {
        "none": ("sex == 0", 0.0, 1.0),
        "half the cases, log-odds + 0.25": ("sex == 0", 0.25, 1.0),
        "one site of 13, + 0.7": ("site == 0", 0.7, 1.0),
        "a pair of levels, 4% of cases, + 1": ("site == 0 and sex == 0", 1.0, 1.0),
        "a fifth of cases, slope 0.4": ("race == 0", -0.5, 0.4),
    }
    rows = []
    for seed, (name, harm) in enumerate(harms.items()):
        rng, found = np.random.default_rng([2, seed]), []
        for _ in range(runs):
            *data, _ = harmed(rng, *harm)
            grouped = {"groups": np.arange(ROWS) // 5}
            pvalues = [audit((*data, options), rng).pvalue for options in ({}, grouped)]
            found.append([*np.less_equal(pvalues, 0.05), five_sigma(*data)])
        rows.append([name, *(f"{share:.0%}" for share in np.mean(found, axis=0))])
    note = (
        f"How often each finds the harm, in {runs:,} simulated samples of {ROWS:,} independent rows. The "
        "second column declares groups of 5, which shows the cost of the multiplier bootstrap. The last is "
        "MCGrad's rule of five standard deviations, computed here on the same segments."
    )
    write("audit-power", ["harm", "audit", "audit, with groups", "five sigma"], rows, note)


def differences(runs, folder):
    keys = ["auroc", "observed_expected", "slope", "brier_score", "sensitivity", "ppv", "net_benefit"]
    real = pd.read_csv(folder / "support2.csv").dropna(subset="model_risk_180")
    died = ((real["days"] <= 180) & (real["died"] == 1)).to_numpy()

    def simulated(rng, n, **design):
        labels, risk, frame, options = cohort(rng, n=n, **design)
        is_few = (frame["race"] == 0).to_numpy()
        return labels, np.where(is_few, expit(1.3 * logit(risk)), risk), is_few, options

    def support(rng, n):
        rows = np.arange(len(real)) if n > len(real) else rng.integers(len(real), size=n)
        return (
            died[rows],
            real["model_risk_180"].to_numpy()[rows],
            (real["race"] == "black").to_numpy()[rows],
            {},
        )

    def measure(labels, risk, is_few, options, threshold):
        frame = pd.DataFrame({"few": is_few})
        found = gs.metrics.subgroup_measures(labels, risk, frame, threshold=threshold, **options)
        return found.differences.loc["few", "true"].loc[keys]

    designs = {
        "30% events": (simulated, 0.3),
        "7% events": (partial(simulated, centre=-3.0), 0.05),
        "groups of 10 that span the levels": (partial(simulated, size=10, correlation=0.5), 0.3),
        "support2 by race, real labels": (support, 0.5),
    }
    rows = []
    for seed, (name, (draw, threshold)) in enumerate(designs.items()):
        rng = np.random.default_rng([3, seed])
        truth = measure(*draw(rng, 1_000_000)[:3], {}, threshold)["estimate"].to_numpy()
        found = np.array(
            [measure(*draw(rng, 1500), threshold)[["estimate", "low", "high"]] for _ in range(runs)]
        )
        estimate, low, high = found.transpose(2, 0, 1)
        ideal = np.ptp(np.nanquantile(estimate, [0.025, 0.975], axis=0), axis=0)
        cells = zip(
            np.mean((low <= truth) & (truth <= high), 0), np.nanmedian(high - low, 0) / ideal, strict=True
        )
        rows.append([name, *(f"{covered:.1%} ({width:.2f})" for covered, width in cells)])
    note = (
        f"Coverage of 95% intervals for a subgroup of about a fifth less the rest, in {runs:,} samples of "
        "1,500 rows. In brackets, the median width over that of the estimates' own middle 95%."
    )
    write("subgroup-differences", ["design", *keys], rows, note)


def main() -> None:
    options = arguments(__doc__, runs=1000, data=True)
    false_alarms(options.runs, options.data)
    power(options.runs // 4)
    differences(options.runs // 2, options.data)


if __name__ == "__main__":
    main()
