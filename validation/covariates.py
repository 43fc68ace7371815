"""Covariates: the coverage of their coefficients, the size of their tests, and the held-out log loss.

The log loss is compared with MCGrad's, which is not among the extras because it brings in PyTorch.
"""

import logging
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from study import arguments, machine, write

import geostat as gs
from geostat.exceptions import EstimationError, InputError

Model = gs.GeometricCalibrationModel
Rows = tuple[NDArray, NDArray, pd.DataFrame]
SPLITS, PEER_SPLITS = 20, 5

# Rows, classes, levels, and what else is special.
DESIGNS = [
    (300, 2, 3, ""),
    (3000, 2, 4, ""),
    (3000, 2, 4, "slopes"),
    (3000, 2, 20, "uneven levels"),
    (3000, 2, 4, "5% events"),
    (2000, 3, 3, "slopes"),
    (2000, 2, 4, "400 groups"),
    (1500, 2, 4, "30 groups"),
    (1500, 2, 6, "150 groups, uneven levels"),
    (3000, 2, 4, "sampling weights"),
]


def simulate(n: int, c: int, n_levels: int, special: str, rng: np.random.Generator) -> tuple[Rows, dict]:
    """Calibration depends on age, and not on site. A group shares its site and age."""
    n_groups = int(special.split()[0]) if "groups" in special else n
    groups, shares = np.arange(n) % n_groups, np.ones(n_levels)
    if "uneven levels" in special:
        shares = 1 / np.arange(1, n_levels + 1)
    site = rng.choice(n_levels, n_groups, p=shares / shares.sum())[groups]
    age, z = rng.standard_normal(n_groups)[groups], 1.2 * rng.standard_normal((n, c - 1))
    if special == "5% events":
        z -= 4.4
    true = softmax(np.column_stack([0.8 * z + 0.3 * age[:, None], np.zeros(n)]), axis=1)
    # A third of a group's rows share one draw, which correlates their labels and leaves the map as it is.
    uniform = np.where(rng.random(n) < 1 / 3, rng.random(n_groups)[groups], rng.random(n))
    labels = (uniform[:, None] > true.cumsum(axis=1)).sum(axis=1)
    frame = pd.DataFrame({"site": pd.Categorical(site), "age": age})
    design = {"groups": groups} if n_groups < n else {}
    if special == "sampling weights":
        design["sampling_weights"] = np.exp(0.7 * rng.standard_normal(n))
    return (labels, softmax(np.column_stack([z, np.zeros(n)]), axis=1), frame), design


def coverage(place: int, runs: int) -> list[str]:
    n, c, n_levels, special = DESIGNS[place]
    rng, covered, widths, errors, rejected, kinds = np.random.default_rng([21, place]), [], [], [], [], []
    for _ in range(runs):
        (labels, probs, frame), design = simulate(n, c, n_levels, special, rng)
        try:
            results = Model(labels, probs, covariates=frame, **design).fit(interactions=special == "slopes")
        except (EstimationError, InputError):
            continue
        names = results.params.index
        truth = np.select([names.str.fullmatch(r"A\[(\d),\1\]"), names.str.fullmatch(r"b.*:age")], [0.8, 0.3])
        low, high = results.conf_int().to_numpy().T
        covered.append((low <= truth) & (truth <= high))
        widths.append(high - low)
        errors.append(results.params - truth)
        rejected.append(results.test_covariates().loc["site", "pvalue"] < 0.05)
        kinds.append(results.cov_type)
    each, ideal = np.mean(covered, axis=0), 2 * np.quantile(np.abs(errors), 0.95, axis=0)
    return [
        f"{n:,} rows, {c} classes, {n_levels} levels{', ' if special else ''}{special}",
        pd.Series(kinds).mode()[0],
        f"{len(covered):,}",
        f"{each.mean():.1%}",
        f"{each.min():.1%} to {each.max():.1%}",
        f"{np.mean(np.median(widths, axis=0) / ideal):.2f}",
        f"{np.mean(rejected):.1%}",
    ]


def support(folder: Path, column: str) -> Rows:
    table = pd.read_csv(folder / "support2.csv").dropna(subset=column).reset_index(drop=True)
    frame = table[["disease", "race", "sex"]].assign(age=pd.qcut(table["age"], 4).astype(str))
    labels = ((table["died"] == 1) & (table["days"] <= 180)).to_numpy(dtype=int)
    return labels, np.column_stack([1 - table[column], table[column]]), frame.fillna("missing")


def mmlu(folder: Path) -> Rows:
    table = pd.read_csv(folder / "mmlu.csv")
    return table["label"].map("ABCD".index).to_numpy(), table[list("ABCD")].to_numpy(), table[["subject"]]


def census(folder: Path) -> Rows:
    table = pd.read_parquet(folder / "census.parquet").sample(20_000, random_state=0)
    frame = table[["SEX", "DIS", "MAR"]].astype(str).assign(age=pd.qcut(table["AGEP"], 4).astype(str))
    risk = table["predicted_probability"].to_numpy(dtype=float)
    return table["employed"].to_numpy(dtype=int), np.column_stack([1 - risk, risk]), frame


def shuffled(rows: Rows) -> Rows:
    """With covariates that are useless, since they belong to other rows."""
    labels, probs, frame = rows
    return labels, probs, frame.sample(frac=1, random_state=0)


def shrunk(train: Rows, test: Rows) -> NDArray:
    results = Model(*train[:2], covariates=train[2]).fit_regularized(progress=False)
    return results.predict(test[1], covariates=test[2])


def without_prior(train: Rows, test: Rows) -> NDArray:
    with patch("geostat.estimation.random_effects._PRIOR_RATE", 0.0):
        return shrunk(train, test)


def one_map(train: Rows, test: Rows) -> NDArray:
    return Model(*train[:2]).fit_regularized(progress=False).predict(test[1])


def map_for_each_level(train: Rows, test: Rows) -> NDArray:
    """Of the first covariate. A level with under 10 rows gets the overall map."""
    predicted, seen, new = one_map(train, test), train[2].iloc[:, 0].to_numpy(), test[2].iloc[:, 0].to_numpy()
    for level in np.intersect1d(seen, new):
        if (seen == level).sum() >= 10:
            own = Model(train[0][seen == level], train[1][seen == level]).fit_regularized(progress=False)
            predicted[new == level] = own.predict(test[1][new == level])
    return predicted


def mcgrad(train: Rows, test: Rows) -> NDArray:
    """With its defaults, on the risks that the overall map gives."""
    from mcgrad.methods import MCGrad

    names, overall = list(train[2].columns), Model(*train[:2]).fit_regularized(progress=False)
    seen, new = (rows[2].assign(y=rows[0], risk=overall.predict(rows[1])[:, 1]) for rows in (train, test))
    peer = MCGrad(lightgbm_params={"n_jobs": 1}).fit(
        seen, "risk", "y", categorical_feature_column_names=names
    )
    risk = peer.predict(new, "risk", categorical_feature_column_names=names)
    return np.column_stack([1 - risk, risk])


def held_out(name: str, rows: Rows, n: int, has_peer: bool) -> list[str]:
    losses: dict[object, list[float]] = {}
    for seed in range(SPLITS):
        order = np.random.default_rng([21, seed]).permutation(len(rows[0]))
        train, test = ((rows[0][part], rows[1][part], rows[2].iloc[part]) for part in np.split(order, [n]))
        methods = [one_map, shrunk, without_prior, map_for_each_level]
        if has_peer and seed < PEER_SPLITS:
            methods.append(mcgrad)
        for method in methods:
            true = method(train, test)[np.arange(len(test[0])), test[0]]
            losses.setdefault(method, []).append(-np.log(np.maximum(true, 1e-15)).mean())

    def ratio(method: object, splits: int = SPLITS) -> str:
        return f"{np.mean(losses[method][:splits]) / np.mean(losses[one_map][:splits]):.4f}"

    beside = f"{ratio(mcgrad, PEER_SPLITS)} ({ratio(shrunk, PEER_SPLITS)})" if has_peer else ""
    return [name, f"{n:,}", ratio(shrunk), ratio(without_prior), ratio(map_for_each_level), beside]


def log_losses(folder: Path) -> None:
    doctors, subjects = support(folder, "doctor_risk_180"), mmlu(folder)
    rows = [
        *(held_out("support2, the doctors' risks", doctors, n, True) for n in (500, 3000)),
        held_out("support2, the model's risks", support(folder, "model_risk_180"), 3000, True),
        *(held_out("mmlu", subjects, n, False) for n in (500, 1500)),
        held_out("census", census(folder), 1000, True),
        *(held_out("support2, the doctors', shuffled", shuffled(doctors), n, n == 500) for n in (500, 3000)),
        *(held_out("mmlu, shuffled", shuffled(subjects), n, False) for n in (500, 1500)),
    ]
    header = ["data", "rows", "shrunk", "without the prior", "a map for each level", "MCGrad (shrunk)"]
    note = (
        f"The log loss on the other rows, over that of one regularised map for all, in {SPLITS} random "
        "splits. Below 1 is a gain. The covariates are disease, race, sex and four age bands for support2, "
        "the subject for mmlu, and sex, disability, marriage and four age bands for 20,000 rows of census. "
        "Shuffled covariates are useless. A map for each level uses the first covariate. MCGrad takes two "
        f"classes, and ran after the overall map on the first {PEER_SPLITS} splits; in brackets is the "
        "shrunk fit on those. The prior's rate was chosen with the doctors' risks, mmlu and census in view. "
        f"{machine('mcgrad')}"
    )
    write("covariates-log-loss", header, rows, note)


def coverages(runs: int) -> None:
    write(
        "covariates-coverage",
        ["design", "covariance", "fits", "coverage", "by coefficient", "width", "size of the test"],
        [coverage(place, runs) for place in range(len(DESIGNS))],
        f"Simulated data, {runs:,} runs, with a factor that has no effect and a number that has one. "
        "Coverage is that of `fit()`'s default 95% intervals, over all coefficients. The width is over that "
        "of the narrowest fixed interval that covers 95%. The size is how often `test_covariates` rejects "
        "for the factor at 5%. A run in which some level has one class or one group is "
        "refused, and not counted.",
        left=2,
    )


if __name__ == "__main__":
    options = arguments(__doc__, runs=1000, data=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    log_losses(options.data)
    coverages(options.runs)
