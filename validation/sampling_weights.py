"""The map's intervals, and the tests, on audit samples and case-control samples."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from study import arguments, in_parallel, load_probs, write

import geostat as gs
from geostat.datasets.simulation import draw_labels

RARE = {1: 0.03}


@dataclass
class Population:
    """With ``audited`` cases, the least confident 30% are labelled, and one in 20 of the rest."""

    labels: NDArray
    probs: NDArray
    size: int
    audited: bool

    @property
    def whole(self) -> dict:
        return {} if self.audited else {"prevalence": RARE}

    @cached_property
    def weights(self) -> NDArray:
        confidence = self.probs.max(axis=1)
        return np.where(confidence <= np.quantile(confidence, 0.3), 1.0, 20.0)

    @cached_property
    def by_class(self) -> list[NDArray]:
        return [np.flatnonzero(self.labels == j) for j in (0, 1)]

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, dict]:
        if not self.audited:
            return np.concatenate([rng.choice(rows, self.size // 2) for rows in self.by_class]), self.whole
        rows = rng.integers(len(self.labels), size=self.size)
        rows = rows[rng.random(self.size) < 1 / self.weights[rows]]
        return rows, {"sampling_weights": self.weights[rows]}


def coefficients(labels: NDArray, probs: NDArray, design: dict) -> NDArray:
    results = gs.GeometricCalibrationModel(labels, probs, **design).fit()
    return np.column_stack([results.params, results.conf_int()])


def coverage(population: Population, seed: int, runs: int) -> str:
    labels, probs, rng = population.labels, population.probs, np.random.default_rng([20, seed])
    truth = coefficients(labels, probs, population.whole)[:, 0]
    samples = (population.draw(rng) for _ in range(runs))
    found = [coefficients(labels[rows], probs[rows], design) for rows, design in samples]
    estimate, low, high = np.transpose(found, (2, 0, 1))
    covered = np.mean((low <= truth) & (truth <= high), axis=0)
    widths = np.median(high - low, axis=0) / np.ptp(np.quantile(estimate, [0.025, 0.975], axis=0), axis=0)
    return f"{100 * covered.min():.1f} ({np.median(widths):.1f})"


def false_alarms(population: Population, seed: int, runs: int) -> list[str]:
    """On simulated labels, drawn from the population's own probabilities."""
    rng, rejected = np.random.default_rng([22, seed]), []
    probs = population.probs[rng.choice(len(population.probs), 400_000, p=_shares(population))]
    calibrated = Population(
        draw_labels(probs, rng.random(len(probs))), probs, population.size, population.audited
    )
    for _ in range(runs):
        rows, design = calibrated.draw(rng)
        design = design if population.audited else {"prevalence": {1: probs[:, 1].mean()}}
        cases = (calibrated.labels[rows], probs[rows])
        if not population.audited and len(rejected) % 2:
            # Every other sample comes as weights that also vary for a reason of their own.
            kept = rng.random(len(rows)) < (chance := rng.choice([1.0, 0.8], len(rows)))
            shares = np.array([1 - probs[:, 1].mean(), probs[:, 1].mean()])
            design = {"sampling_weights": (shares[cases[0]] / chance)[kept]}
            cases = (cases[0][kept], cases[1][kept])
        tests = [gs.diagnostics.cumulative_test(*cases, kind=kind, **design) for kind in ("top", "classwise")]
        tests += [gs.diagnostics.kernel_test(*cases, resamples=199, **design)]
        tests += [gs.GeometricCalibrationModel(*cases, **design).fit().test_identity()]
        rejected.append([test.pvalue <= 0.05 for test in tests])
    return [f"{rate:.1%}" for rate in np.mean(rejected, axis=0)]


def _shares(population: Population) -> NDArray | None:
    if population.audited:
        return None
    return np.array([0.97, 0.03])[population.labels] / np.bincount(population.labels)[population.labels]


def populations(folder: Path) -> dict[str, Population]:
    imdb, hpc, rng = load_probs(folder, "imdb"), load_probs(folder, "hpc_cv"), np.random.default_rng(0)
    shifted = expit(logit(np.clip(imdb[1][:, 1], 1e-9, 1 - 1e-9)) + logit(0.03))
    labels = np.arange(200_000) % 2
    risk = expit(1.2 * (1.5 * rng.standard_normal(len(labels)) + 2.25 * (labels - 0.5) + logit(0.03)) + 0.3)
    simulated = gs.datasets.simulate(200_000, A=[[0.8, 0], [0, 0.8]], spread=4.0)
    return {
        "audit, imdb": Population(*imdb, 5000, True),
        "audit, hpc_cv": Population(*hpc, 5000, True),
        "audit, simulated": Population(simulated.labels.to_numpy(), simulated.probs.to_numpy(), 5000, True),
        "case-control, imdb": Population(imdb[0], np.column_stack([1 - shifted, shifted]), 1000, False),
        "case-control, small": Population(labels, np.column_stack([1 - risk, risk]), 200, False),
        "case-control, simulated": Population(labels, np.column_stack([1 - risk, risk]), 2000, False),
    }


def main() -> None:
    options = arguments(__doc__, runs=600, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    named = populations(options.data)
    jobs = [(population, seed, options.runs) for seed, population in enumerate(named.values())]
    found = in_parallel(coverage, jobs)
    write(
        "weights-coverage",
        ["", *named],
        [["coefficients", *found]],
        f"Per cent coverage of 95% intervals in {options.runs:,} samples, for the worst "
        "coefficient, and in brackets the median width over that of the estimates' middle 95%. An audit "
        "labels the least confident 30% of 5,000 cases, and one in 20 of the rest at weight 20. A "
        "case-control sample has 500 (imdb), 100 (small, simulated) or 1,000 rows of each class, and "
        "`prevalence` is 3%; imdb's probabilities are moved to that prevalence.",
    )
    write(
        "weights-tests",
        ["sample", "cumulative, top", "cumulative, classwise", "kernel", "identity"],
        [
            [name, *line]
            for name, line in zip(
                named, in_parallel(false_alarms, [(*job[:2], job[2] // 2) for job in jobs]), strict=True
            )
        ],
        f"How often each test rejects at the 5% level in {options.runs // 2} such samples, with simulated "
        "labels that are drawn from the probabilities. Half of the case-control samples have weights by "
        "class and by site.",
    )


if __name__ == "__main__":
    main()
