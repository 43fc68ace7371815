"""The map's intervals under each covariance: with few groups, and with censoring."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from study import arguments, write

import geostat as gs

Model = gs.GeometricCalibrationModel
# Rows, classes, groups, the spread of the groups' log sizes, and the first class's shift.
GROUPED = [
    (800, 2, 8, 0.0, 0.0),
    (1500, 2, 20, 1.0, 0.0),
    (600, 2, 15, 0.5, -3.5),
    (900, 3, 10, 0.0, 0.0),
    (1500, 3, 25, 1.0, 0.0),
    (600, 3, 20, 0.5, -3.0),
]
# Rows, classes, groups, and the rate of censoring.
CENSORED = [
    (200, 2, None, 0.5),
    (2000, 2, None, 0.15),
    (2000, 2, None, 1.3),
    (400, 3, None, 0.6),
    (3000, 3, None, 1.3),
    (2000, 3, 400, 0.6),
    (1000, 2, 20, 0.6),
]


def draw(c: int, groups: NDArray, shift: float, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The true map is 0.8 I. Half of a group's rows share one draw, which correlates their labels."""
    n = len(groups)
    z = rng.standard_normal((n, c - 1)) + 0.7 * rng.standard_normal((n, c - 1))[groups]
    z[:, 0] += shift
    true = softmax(np.column_stack([0.8 * z, np.zeros(n)]), axis=1)
    uniform = np.where(rng.random(n) < 0.5, rng.random(n)[groups], rng.random(n))
    return (uniform[:, None] > true.cumsum(axis=1)).sum(axis=1), softmax(
        np.column_stack([z, np.zeros(n)]), axis=1
    )


def cell(ends: list[NDArray], c: int) -> str:
    """The worst coefficient's coverage, and the median width."""
    low, high = np.moveaxis(ends, 2, 0)
    truth = 0.8 * np.eye(c - 1, c).ravel()
    return f"{((low <= truth) & (truth <= high)).mean(axis=0).min():.1%} ({np.median(high - low):.2f})"


def few_groups(place: int, runs: int) -> list[str]:
    n, c, n_groups, spread, shift = GROUPED[place]
    rng, ends = (
        np.random.default_rng([20, place]),
        {kind: [] for kind in ("cluster", "CR2", "jackknife", None)},
    )
    for _ in range(runs):
        sizes = np.exp(spread * rng.standard_normal(n_groups))
        groups = rng.choice(n_groups, n, p=sizes / sizes.sum())
        model = Model(*draw(c, groups, shift, rng), groups=groups)
        for kind, found in ends.items():
            found.append(model.fit(cov_type=kind).conf_int().to_numpy())
    rare, kind = " (one rare)" if shift else "", "unequal" if spread else "equal"
    title = f"{n:,} rows, {c} classes{rare}, {n_groups} {kind} groups"
    return [title, *(cell(found, c) for found in ends.values())]


def censored(place: int, runs: int) -> list[str]:
    n, c, n_groups, rate = CENSORED[place]
    rng, groups = np.random.default_rng([23, place]), np.arange(n) % (n_groups or n)
    estimated, fixed, estimates, lost, rejected = [], [], [], [], []
    design = {} if n_groups is None else {"groups": groups}
    for _ in range(runs):
        state, probs = draw(c, groups, 0.0, rng)
        event, leaving = np.where(state > 0, rng.random(n), np.inf), rng.exponential(1 / rate, n)
        outcome = gs.censored(np.minimum(event, leaving), np.where(event <= leaving, state, 0), horizon=1)
        model = Model(outcome, probs, **design)
        results, weights = model.fit(), model._source.sample.weights
        estimated.append(results.conf_int().to_numpy())
        estimates.append(results.params)
        fixed.append(
            Model(model.endog, probs, sampling_weights=weights, **design).fit().conf_int().to_numpy()
        )
        lost.append(np.mean(weights == 0))
        calibrated = Model(outcome, softmax(0.8 * np.log(probs), axis=1), **design)
        rejected.append(calibrated.fit().test_identity().pvalue < 0.05)
    ideal = np.median(2 * np.quantile(np.abs(estimates - 0.8 * np.eye(c - 1, c).ravel()), 0.95, axis=0))
    title = f"{n:,} rows, {c - 1} {'cause' if c == 2 else 'causes'}" + (
        f", {n_groups} groups" if n_groups else ""
    )
    return [
        title,
        f"{np.mean(lost):.0%}",
        cell(estimated, c),
        cell(fixed, c),
        f"{ideal:.2f}",
        f"{np.mean(rejected):.1%}",
    ]


if __name__ == "__main__":
    runs = arguments(__doc__, runs=400).runs
    warnings.simplefilter("ignore")
    cells = (
        f"Simulated data, {runs:,} runs. A cell is the least coverage of a coefficient's 95% interval, and "
        "in brackets the median width."
    )
    write(
        "covariances-groups",
        ["design", "cluster", "CR2", "jackknife", "the default"],
        [few_groups(place, runs) for place in range(len(GROUPED))],
        f"{cells} The default is the jackknife, or for two classes a profile likelihood scaled by it.",
    )
    write(
        "covariances-censoring",
        ["design", "censored", "the default", "weights taken as known", "ideal width", "size of the test"],
        [censored(place, runs) for place in range(len(CENSORED))],
        f"{cells} The size is how often `test_identity` rejects calibrated scores at 5%.",
    )
