"""Coverage and width of the intervals for a risk model: its measures, thresholds, comparisons and sites."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri
from study import arguments, in_parallel, load_probs, write

import geostat as gs
from geostat.inputs.sample import read_sample
from geostat.metrics.binary import read_event
from geostat.metrics.sites import pool_sites, split_sites

# The lower limit of the E50 was designed on other rates, sizes and seeds.
SEED = 2027
COSTS = gs.decisions.cost_rule([[0, 1], [8, 0]], 0.6)


@dataclass(frozen=True)
class Population:
    """Labels with two models' risks. A ``design`` is "random", "groups" or "case-control"."""

    event: NDArray
    risk: NDArray
    rival: NDArray
    rate: float

    @classmethod
    def simulated(cls, rate: float) -> "Population":
        """The first model is too extreme, with an AUROC of 0.8. The second is calibrated, and noisier."""
        rng, distance = np.random.default_rng(0), 2**0.5 * ndtri(0.8)
        event = np.arange(400_000) % 4 == 0
        signal = rng.standard_normal(len(event)) + distance * (event - 0.5)
        noisy = signal + 0.5 * rng.standard_normal(len(event))
        return cls(
            event,
            expit(1.25 * distance * signal + logit(rate) + 0.1),
            expit(distance * noisy / 1.25 + logit(rate)),
            rate,
        )

    @classmethod
    def imdb(cls, folder: Path, rate: float) -> "Population":
        labels, probs = load_probs(folder, "imdb")
        odds = logit(np.clip(probs[:, 1], 1e-9, 1 - 1e-9))
        noisy = 0.7 * (odds + np.random.default_rng(0).standard_normal(len(odds)))
        return cls(labels == 1, expit(odds + logit(rate)), expit(noisy + logit(rate)), rate)

    def figures(self, rows: object, **design: object) -> dict:
        event, risk = self.event[rows], self.risk[rows]
        models = gs.compare_models(event, {0: risk, 1: self.rival[rows]}, threshold=self.rate, **design)
        tables = [
            gs.metrics.risk_measures(event, risk, **design),
            gs.decisions.threshold_measures(event, risk, self.rate, **design).loc[self.rate],
            models.differences.loc[1].rename(lambda key: f"{key}, difference"),
            COSTS.evaluate(event, risk, **design).to_frame().loc[["expected_cost"]],
        ]
        return {key: line for table in tables for key, *line in table.iloc[:, :3].itertuples()}


def coverage(population: Population, n: int, design: str, runs: int) -> dict[str, str]:
    rng, seen = np.random.default_rng([SEED, n, len(design)]), defaultdict(list)
    whole = {"prevalence": {1: population.rate}}
    truth, by_class = (
        population.figures(slice(None), **whole),
        [np.flatnonzero(population.event == j) for j in (0, 1)],
    )

    def draw(size: int) -> NDArray:
        is_event = np.arange(size) % 2 if design == "case-control" else rng.random(size) < population.rate
        return np.where(is_event, *(rng.choice(rows, size) for rows in by_class[::-1]))

    for _ in range(runs):
        rows, options = draw(n), whole if design == "case-control" else {}
        if design == "groups":
            options = {"groups": np.arange(n) // 4}
            rows = np.where(rng.random(n) < 0.5, draw(n)[options["groups"]], rows)
        if population.event[rows].any():
            for key, line in population.figures(rows, **options).items():
                seen[key] += [] if np.isnan(line).any() else [line]
    cells = {}
    for key, lines in seen.items():
        (estimate, low, high), target = np.transpose(lines), truth[key][0]
        width = np.median(high - low) / np.ptp(np.quantile(estimate, [0.025, 0.975]))
        cells[key] = f"{100 * np.mean((low <= target) & (target <= high)):.1f} ({width:.1f})"
    return cells


def site(rate: float, n: int, rng: np.random.Generator) -> tuple[NDArray, NDArray, list[float]]:
    """A site's cases, and its true logit AUROC, log O:E, intercept and slope."""
    area, slope, shift = expit(rng.normal(logit(0.8), 0.15)), rng.normal(0.9, 0.1), rng.normal(0.1, 0.25)
    distance, (nodes, mass) = 2**0.5 * ndtri(area), np.polynomial.hermite_e.hermegauss(40)

    def log_odds(signal: NDArray) -> NDArray:
        return distance * signal / slope + logit(rate) - shift

    x, mass = (
        log_odds(np.append(nodes + distance / 2, nodes - distance / 2)),
        np.append(rate * mass, (1 - rate) * mass) / mass.sum(),
    )
    intercept = 0.0
    for _ in range(8):
        fitted = expit(x + intercept)
        intercept += (rate - mass @ fitted) / (mass @ (fitted * (1 - fitted)))
    event = rng.random(n) < rate
    risk = expit(log_odds(rng.standard_normal(n) + distance * (event - 0.5)))
    return event, risk, [logit(area), np.log(rate / (mass @ expit(x))), intercept, slope]


def pooled(rate: float, k: int, n: int, runs: int) -> list[str]:
    rng, hits, widths = np.random.default_rng([SEED, k, n]), [], []
    mean = np.mean([site(rate, 1, rng)[2] for _ in range(5000)], axis=0)
    for _ in range(runs):
        events, risks, _ = zip(*(site(rate, n, rng) for _ in range(k)), strict=True)
        # What site_measures pools, without the intervals of each site.
        whole = read_event(read_sample(np.concatenate(events), np.concatenate(risks)), None)
        table = pool_sites(split_sites(whole, np.arange(k * n) // n), 0.05)[0]
        limits = table[["estimate", "low", "high", "prediction_low", "prediction_high"]].to_numpy(copy=True)
        limits[0], limits[1] = logit(limits[0]), np.log(limits[1])
        new = site(rate, 1, rng)[2]
        hits.append(
            [(limits[:, i] <= value) & (value <= limits[:, i + 1]) for i, value in [(1, mean), (3, new)]]
        )
        widths.append([limits[:, 0], limits[:, 2] - limits[:, 1]])
    estimates, widths = np.transpose(widths, (1, 0, 2))
    ratios = np.median(widths, axis=0) / np.ptp(np.quantile(estimates, [0.025, 0.975], axis=0), axis=0)
    cells = (
        f"{100 * a:.1f} ({ratio:.1f}) / {100 * b:.1f}"
        for a, b, ratio in zip(*np.mean(hits, axis=0), ratios, strict=True)
    )
    return [f"{rate:.0%}", str(k), f"{n:,}", *cells]


def main() -> None:
    options = arguments(__doc__, runs=1000, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    designs = ("random", "groups", "case-control")
    for rate, name in [(0.03, "rare"), (0.3, "common")]:
        simulated, real = Population.simulated(rate), Population.imdb(options.data, rate)
        jobs = {f"{n:,}, {design}": (simulated, n, design) for design in designs for n in (500, 5000)}
        jobs["imdb, 2,000"] = (real, 2000, "random")
        found = in_parallel(coverage, [(*job, options.runs) for job in jobs.values()])
        write(
            f"risk-coverage-{name}",
            [f"{rate:.0%} events", *jobs],
            [[key, *(column[key] for column in found)] for key in found[0]],
            f"Per cent coverage of 95% intervals in {options.runs:,} samples of so many rows, and in "
            "brackets the median width over that of the estimates' middle 95%. The threshold is the event's "
            "rate. A group has four rows, each its own case with chance 1/2. Rows are simulated, but for "
            "imdb's, which are resampled to that rate.",
        )
    jobs = [
        (rate, k, n, options.runs) for rate, n in [(0.03, 500), (0.03, 2000), (0.3, 300)] for k in (8, 16)
    ]
    write(
        "site-coverage",
        ["events", "sites", "rows each", "AUROC", "O:E", "intercept", "slope"],
        in_parallel(pooled, jobs),
        f"Per cent coverage in {options.runs:,} simulated studies: of the pooled 95% interval (with its "
        "relative width) / of the prediction interval. Sites differ in their logit AUROC (sd 0.15), slope "
        "(0.1) and level (0.25).",
        left=0,
    )


if __name__ == "__main__":
    main()
