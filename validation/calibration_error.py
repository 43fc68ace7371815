"""Coverage of the calibration-error intervals, and size and power of the tests, on simulated rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import ndtr, softmax
from study import arguments, write

import geostat as gs
from geostat.datasets.simulation import draw_labels

SPREAD = {3: 2.0, 10: 4.0}
SHAPES = ("over-confident", "under-confident", "noisy labels")
FULL_BINS = 5


@dataclass(frozen=True)
class Layout:
    """Each row's group, whose rows share a label, and the correlation of their signals."""

    member: NDArray
    correlation: float = 0.8

    @property
    def groups(self) -> NDArray | None:
        return self.member if self.member[-1] + 1 < len(self.member) else None


@dataclass(frozen=True)
class Law:
    """A unit-variance signal about one of three means, whose posterior is known exactly."""

    shares: tuple[float, float, float]
    separation: float

    def draw(self, layout: Layout, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Labels and true logits. Each row has the same law, whatever the layout."""
        member, rho = layout.member, layout.correlation
        shape = (member[-1] + 1, 3)
        labels = rng.choice(3, member[-1] + 1, p=self.shares)[member]
        noise = rho**0.5 * rng.standard_normal(shape)[member]
        noise += (1 - rho) ** 0.5 * rng.standard_normal(noise.shape)
        return labels, self.separation * (self.separation * np.eye(3)[labels] + noise) + np.log(self.shares)


LAWS = {
    "typical": Law((0.4, 0.35, 0.25), 1.5),
    "accurate": Law((0.4, 0.35, 0.25), 3.3),
    "rare class": Law((0.6, 0.37, 0.03), 2.0),
}


LAYOUTS = {
    "310 rows": Layout(np.arange(310)),
    "62 patients x 5": Layout(np.arange(310) // 5),
    "30 patients x 3 to 130": Layout(np.repeat(np.arange(30), np.rint(np.geomspace(3, 130, 30)).astype(int))),
}


def bin_means(forecast: NDArray, values: NDArray, bins: int) -> tuple[NDArray, NDArray]:
    """Each bin's share of the rows, and its mean value."""
    cell = np.clip(np.ceil(forecast * bins).astype(int) - 1, 0, bins - 1)
    counts = np.bincount(cell, minlength=bins)
    return counts / len(cell), np.bincount(cell, values, bins) / np.maximum(counts, 1)


def draw(n: int, c: int, size: int, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray | None]:
    """Forecasts, the uniforms that draw labels, and groups. A group's rows have a correlation of 0.8."""
    normals, groups = rng.standard_normal((n, c + 1)), np.arange(n) // size
    if size > 1:
        normals = 0.8**0.5 * rng.standard_normal((n, c + 1))[groups] + 0.2**0.5 * normals
    return softmax(SPREAD[c] * normals[:, 1:], axis=1), ndtr(normals[:, 0]), groups if size > 1 else None


def truth(probs: NDArray, shape: str, amount: float) -> NDArray:
    if shape == "noisy labels":
        return (1 - amount) * probs + amount / probs.shape[1]
    return softmax(np.log(probs) * (1 - amount if shape == "over-confident" else 1 + 9 * amount), axis=1)


def binned_errors(probs: NDArray, true: NDArray, kind: str = "top") -> tuple[float, float]:
    """The population's l2 and l1 errors, computed without the package."""
    if kind == "full":
        cell = np.maximum(np.ceil(probs * FULL_BINS).astype(int) - 1, 0) @ FULL_BINS ** np.arange(
            probs.shape[1]
        )
        sums, counts = np.array([np.bincount(cell, gap) for gap in (true - probs).T]), np.bincount(cell)
        return float(np.sqrt(np.sum(sums**2 / np.maximum(counts, 1)) / len(probs))), np.abs(sums).sum() / len(
            probs
        )
    rows = np.arange(len(probs))
    columns = [probs.argmax(axis=1)] if kind == "top" else range(probs.shape[1])
    mass, gap = np.stack(
        [bin_means(probs[rows, j], true[rows, j] - probs[rows, j], 15) for j in columns], axis=1
    )
    return float(np.sqrt(np.sum(mass * gap**2) / len(mass))), float(np.sum(mass * np.abs(gap)) / len(mass))


def laws(population: NDArray) -> list[tuple[str, float, float, list[float]]]:
    """Each law's shape, top-label l2 error and amount, and for over-confidence its other true errors."""

    def excess(amount: float, shape: str, target: float) -> float:
        return binned_errors(population, truth(population, shape, amount))[0] - target

    def others(amount: float) -> list[float]:
        true = truth(population, SHAPES[0], amount)
        kinds = ["classwise", "full"] if population.shape[1] == 3 else ["classwise"]
        return [
            binned_errors(population, true)[1],
            *(binned_errors(population, true, kind)[0] for kind in kinds),
        ]

    found = [(s, t, brentq(excess, 0, 0.9, args=(s, t), xtol=1e-5)) for t in (0.02, 0.1) for s in SHAPES]
    return [(s, t, a, others(a) if s == SHAPES[0] else []) for s, t, a in [(SHAPES[0], 0.0, 0.0), *found]]


def hidden_truth(probs: NDArray) -> NDArray:
    """Calibrated top-label, but not fully: the other classes share what is left equally."""
    top = probs.max(axis=1, keepdims=True)
    return np.where(probs == top, top, (1 - top) / (probs.shape[1] - 1))


def matches(rng: np.random.Generator, n: int = 30, steps: int = 30) -> tuple[NDArray, NDArray, NDArray]:
    """Exact chances of a loss, a draw and a win at each step of a random walk, which share its one result."""
    lead = rng.standard_normal((n, steps + 1)).cumsum(axis=1)
    left = np.sqrt(steps - np.arange(steps))
    loss, win = (ndtr((sign * lead[:, :-1] - 1.5) / left).ravel() for sign in (-1, 1))
    probs = np.column_stack([loss, np.maximum(1 - loss - win, 0), win])
    return np.repeat(np.digitize(lead[:, -1], [-1.5, 1.5]), steps), probs, np.repeat(np.arange(n), steps)


def other_limits(labels: NDArray, probs: NDArray, groups: NDArray | None) -> list[tuple[float, float]]:
    """The limits of the plain ECE, the classwise l2 error, and for three classes the full l2 error."""
    ece = gs.metrics.evaluate(labels, probs, groups=groups).loc["ece", ["low", "high"]]
    options = [{"kind": "classwise"}, {"kind": "full", "bins": FULL_BINS}][: 2 if probs.shape[1] == 3 else 1]
    found = [gs.metrics.calibration_error_interval(labels, probs, groups=groups, **each) for each in options]
    return [tuple(ece), *((result.low, result.high) for result in found)]


def describe(n: int, c: int, size: int) -> list[str]:
    return [f"{n:,}", str(c), "independent" if size == 1 else f"groups of {size}"]


def interval_lines(n: int, c: int, size: int, cases: list, runs: int) -> Iterator[list[str]]:
    for target, same_error in groupby(cases, key=lambda case: case[1]):
        top, rest = [], []
        for shape, _, amount, others in same_error:
            rng, outcomes = np.random.default_rng([n, c, size]), []
            for _ in range(runs):
                probs, uniforms, groups = draw(n, c, size, rng)
                labels = draw_labels(truth(probs, shape, amount), uniforms)
                result = gs.metrics.calibration_error_interval(labels, probs, groups=groups)
                outcomes.append(
                    [result.low <= target <= result.high, result.high - result.low, result.low > 0]
                )
                if others:
                    low, high = np.transpose(other_limits(labels, probs, groups))
                    rest.append((low - 1e-9 <= others) & (others <= high))
            top.append(np.mean(outcomes, axis=0))
        (covered, _, _), (_, width, power) = np.min(top, axis=0), np.mean(top, axis=0)
        extra = [f"{share:.1%}" for share in np.mean(rest, axis=0)]
        yield [
            *describe(n, c, size),
            f"{target:g}",
            f"{covered:.1%}",
            f"{width:.3f}",
            f"{power:.0%}",
            *extra,
            "n/a",
        ][:10]


def rejections(
    labels: NDArray, probs: NDArray, groups: NDArray | None, rng: np.random.Generator
) -> list[bool]:
    tests = [
        gs.diagnostics.cumulative_test(labels, probs, kind=k, groups=groups) for k in ("top", "classwise")
    ]
    tests.append(gs.diagnostics.kernel_test(labels, probs, groups=groups, resamples=99, rng=rng))
    return [test.pvalue <= 0.05 for test in tests]


def per_cent(outcomes: list, digits: int = 1) -> str:
    return " / ".join(f"{100 * rate:.{digits}f}" for rate in np.mean(outcomes, axis=0))


def test_line(n: int, c: int, size: int, amount: float, runs: int) -> list[str]:
    cells = []
    for law, repeats in [
        (lambda p: p, 4 * runs),
        (lambda p: truth(p, "over-confident", amount), runs // 5),
        (hidden_truth, runs // 5),
    ]:
        rng, outcomes = np.random.default_rng([n, c, size, 1]), []
        for _ in range(repeats):
            probs, uniforms, groups = draw(n, c, size, rng)
            outcomes.append(rejections(draw_labels(law(probs), uniforms), probs, groups, rng))
        cells.append(per_cent(outcomes, 1 if repeats > runs else 0))
    return [*describe(n, c, size), *cells]


def calibrated(law: Law, layout: Layout, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray | None]:
    labels, logits = law.draw(layout, rng)
    return labels, softmax(logits, axis=1), layout.groups


def hard_line(source: Callable, runs: int) -> list[str]:
    rng, tests, alarms, errors = np.random.default_rng(2), [], [], []
    for _ in range(runs):
        labels, probs, groups = source(rng)
        tests.append(rejections(labels, probs, groups, rng))
        table = gs.metrics.evaluate(labels, probs, groups=groups)
        alarms.append(table["low"].to_numpy()[table.index.get_indexer(["l2_error", "ece"])] > 0)
        errors.append(table["estimate"].to_numpy()[table.index.get_indexer(["ece", "ece_if_calibrated"])])
    return [
        per_cent(tests),
        per_cent(alarms),
        " / ".join(f"{error:.3f}" for error in np.mean(errors, axis=0)),
    ]


def main() -> None:
    runs = arguments(__doc__, runs=1000).runs
    cases = {c: laws(draw(500_000, c, 1, np.random.default_rng(0))[0]) for c in SPREAD}
    designs = list(product((310, 3000), SPREAD, (1, 5)))
    write(
        "calibration-tests",
        ["n", "c", "rows", "calibrated (size)", "l2 error 0.1 (power)", "calibrated top-label only"],
        [test_line(n, c, size, cases[c][4][2], runs) for n, c, size in designs],
        "Per cent rejected at the 5% level by the top-label cumulative / classwise cumulative / kernel test, "
        f"on simulated rows: {4 * runs:,} runs for size, and {runs // 5:,} for the others.",
        left=3,
    )
    hard = [
        (name, rows, partial(calibrated, law, LAYOUTS[rows]))
        for rows in ("310 rows", "62 patients x 5", "30 patients x 3 to 130")
        for name, law in LAWS.items()
    ]
    write(
        "calibration-false-alarms",
        ["classifier", "rows", "tests reject", "l2 / ECE interval excludes 0", "mean ECE / if calibrated"],
        [
            [*names, *hard_line(source, runs)]
            for *names, source in [*hard, ("in-game", "30 matches x 30", matches)]
        ],
        f"Exactly calibrated classifiers, {runs:,} simulated samples each. Rates are in per cent, at "
        "the 5% level; the tests are the top-label cumulative / classwise cumulative / kernel test. A "
        "patient's or a match's rows share one label.",
        left=2,
    )
    write(
        "error-intervals",
        ["n", "c", "rows", "true error", "covers", "width", "excludes 0", "plain ECE", "classwise", "full"],
        [line for n, c, size in designs for line in interval_lines(n, c, size, cases[c], runs)],
        f"95% intervals on simulated rows, {runs:,} runs for each law. A true top-label l2 error above 0 is "
        "made in three ways (over-confidence, under-confidence, noisy labels): coverage is the worst of the "
        "three, and width and the share that exclude 0 are their means. The last three columns are the "
        f"coverage of those intervals for their own targets, under over-confidence ({FULL_BINS} bins for "
        "'full').",
        left=3,
    )


if __name__ == "__main__":
    main()
