"""Coverage of the pooled interval and of the interval for a new site, by default and as metafor pools."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri
from study import arguments, write

from geostat.exceptions import CalibrationWarning
from geostat.inputs.sample import read_sample
from geostat.metrics.binary import read_event
from geostat.metrics.sites import pool_sites, split_sites

# The event's rate, the sites, the rows of each, and how far they differ.
DESIGNS = [
    (0.03, 40, 200, 0.0),
    (0.03, 40, 200, 1.0),
    (0.03, 8, 500, 1.0),
    (0.03, 16, 1000, 2.0),
    (0.3, 8, 300, 1.0),
]
NODES, MASS = np.polynomial.hermite_e.hermegauss(40)


def site(
    rate: float, n: int, spread: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray, list[float]]:
    """A site's cases, and its true logit AUROC, log O:E, intercept and slope."""
    area, slope, shift = rng.normal([logit(0.8), 0.9, 0.1], spread * np.array([0.15, 0.1, 0.25]))
    distance = 2**0.5 * ndtri(expit(area))

    def log_odds(signal: NDArray) -> NDArray:
        return distance * signal / slope + logit(rate) - shift

    x = log_odds(np.append(NODES + distance / 2, NODES - distance / 2))
    mass = np.append(rate * MASS, (1 - rate) * MASS) / MASS.sum()
    intercept = 0.0
    for _ in range(8):
        fitted = expit(x + intercept)
        intercept += np.clip((rate - mass @ fitted) / (mass @ (fitted * (1 - fitted))), -1, 1)
    event = rng.random(n) < rate
    risk = expit(log_odds(rng.standard_normal(n) + distance * (event - 0.5)))
    return event, risk, [area, np.log(rate / (mass @ expit(x))), intercept, slope]


def coverage(rate: float, k: int, n: int, spread: float, intervals: str, runs: int) -> list[str]:
    rng, hits, widths = np.random.default_rng([2028, k, n]), [], []
    mean = np.mean([site(rate, 1, spread, rng)[2] for _ in range(4000)], axis=0)
    for _ in range(runs):
        events, risks, _ = zip(*(site(rate, n, spread, rng) for _ in range(k)), strict=True)
        # What site_measures pools, without the intervals of each site.
        sample = read_sample(np.concatenate(events), np.concatenate(risks)).with_intervals(intervals)
        table = pool_sites(split_sites(read_event(sample, None), np.arange(k * n) // n), 0.05)[0]
        ends = table[["estimate", "low", "high", "prediction_low", "prediction_high"]].to_numpy(copy=True)
        ends[0], ends[1] = logit(ends[0]), np.log(ends[1])
        new = site(rate, 1, spread, rng)[2]
        hits.append([(ends[:, i] <= value) & (value <= ends[:, i + 1]) for i, value in [(1, mean), (3, new)]])
        widths.append([ends[:, 0], ends[:, 2] - ends[:, 1]])
    estimates, widths = np.transpose(widths, (1, 0, 2))
    ratios = np.median(widths, axis=0) / (3.92 * estimates.std(axis=0))
    cells = [
        f"{100 * a:.0f} ({ratio:.1f}) / {100 * b:.0f}"
        for a, b, ratio in zip(*np.mean(hits, axis=0), ratios, strict=True)
    ]
    return [intervals, f"{rate:.0%}", str(k), f"{n:,}", f"{spread:g}", *cells]


def main() -> None:
    runs = arguments(__doc__, runs=300).runs
    warnings.simplefilter("ignore", CalibrationWarning)
    lines = [coverage(*design, "adjusted", runs) for design in DESIGNS]
    lines += [coverage(*design, "standard", runs // 2) for design in (DESIGNS[0], DESIGNS[-1])]
    write(
        "site-coverage",
        ["intervals", "events", "sites", "rows each", "spread", "AUROC", "O:E", "intercept", "slope"],
        lines,
        f"Per cent coverage in {runs:,} simulated studies ({runs // 2} for the standard intervals): of the "
        "pooled 95% interval, with its median width over 3.92 standard deviations of the estimates / of the "
        "interval for a new site. At a spread of 1, sites differ in their logit AUROC (standard deviation "
        "0.15), slope (0.1) and level (0.25). At 0 they are identical.",
    )


if __name__ == "__main__":
    main()
