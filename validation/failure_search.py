"""A search for failure: every interval and certificate, on designs that are drawn at random.

A few runs screen every pair of a design and a figure. The suspects are run again on fresh seeds, twice, and
only those runs are reported as the worst. The figures are read from geostat's list of measures, and
the guarantees from certificates.py.
"""

import argparse
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
from certificates import CERTIFICATES, as_population, outcome
from designs import Design, Population
from numpy.typing import NDArray
from study import write
from threadpoolctl import threadpool_limits

from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.metrics import Interval
from geostat.metrics.binary import one_class
from geostat.metrics.decisions import DEFERRED, Cut, Decisions
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import MEASURES

ALPHA = 0.05
# The intervals were tuned on the seeds 0 to 59, and on the hundred from each of 1000, 3000, 4000 and 5000.
FIRST_SEED = 6000
CLOSED_FORMS = (
    *(f"class: {key}" for key in ("auroc", "auroc, difference", "observed_expected", "intercept", "slope")),
    *(f"threshold: {key}" for key in ("sensitivity", "specificity", "ppv", "npv")),
)


class Subjects:
    """What the measures are taken on, for one model on one sample. The names are the keys of MEASURES."""

    def __init__(self, sample: Sample, threshold: float, confidence: float) -> None:
        self.sample, self.risk, self.confidence = sample, threshold, confidence

    @cached_property
    def overall(self) -> object:
        return Forecasts(self.sample)

    @cached_property
    def one(self) -> object:
        return one_class(self.sample, len(self.sample.classes) - 1)

    @cached_property
    def threshold(self) -> object:
        return Cut.at(self.one, self.risk)

    @cached_property
    def rule(self) -> object:
        sample = for_inference(self.sample)
        return Decisions(sample, np.where(sample.confidence < self.confidence, DEFERRED, sample.predicted))

    def __getitem__(self, scope: str) -> object:
        return self.one if scope == "class" else getattr(self, scope)


def figures() -> dict[str, Callable[[Subjects, Subjects], Interval]]:
    def own(measure: object, scope: str, first: Subjects, _: Subjects) -> Interval:
        return measure.compute(first[scope], ALPHA)

    def change(measure: object, scope: str, first: Subjects, second: Subjects) -> Interval:
        return measure.compare(first[scope], second[scope], ALPHA)

    found = {}
    for scope, measures in MEASURES.items():
        for key, measure in measures.items():
            found[f"{scope}: {key}"] = partial(own, measure, scope)
            if measure.compare is not None:
                found[f"{scope}: {key}, difference"] = partial(change, measure, scope)
    return found


FIGURES = figures()


class Trial:
    """One design, with its true figures."""

    def __init__(self, design: Design, folder: Path) -> None:
        self.design, self.population = design, Population(design, folder)
        probs = self.population.probs
        self.threshold = self.population.quantile(probs[:, -1], 1 - design.threshold)
        self.confidence = self.population.quantile(probs.max(axis=1), 0.3)
        self.is_event = self.population.labels == design.classes - 1

    def subjects(self, rows: object, labels: object, options: dict, intervals: str) -> list[Subjects]:
        sample = read_sample(labels, self.population.probs[rows], **options, allow_censored=True)
        sample = sample.with_intervals(intervals)
        pair = sample, sample.with_probs(self.population.rival[rows])
        return [Subjects(each, self.threshold, self.confidence) for each in pair]

    def truth(self, names: Iterable[str]) -> dict[str, float]:
        """The estimates on a billion cases, which are the population's own figures. Some have no interval."""
        counts = np.ceil(1e9 * self.population.shares)
        with warnings.catch_warnings(action="ignore"):
            pair = self.subjects(slice(None), self.population.labels, {"freq_weights": counts}, "adjusted")
            found = {name: FIGURES[name](*pair) for name in names}
        return {name: each.estimate for name, each in found.items() if not np.isnan(each.low)}

    def intervals(
        self, names: Iterable[str], runs: int, stage: int, kind: str = "adjusted"
    ) -> dict[str, NDArray]:
        """For each run that has an interval: its estimate and ends less the truth, and whether it warned."""
        truth, rng = self.truth(names), np.random.default_rng([self.design.seed, 3, stage])
        lines = {name: [] for name in truth}
        for _ in range(runs):
            with warnings.catch_warnings(record=True, action="always", category=CalibrationWarning) as heard:
                try:
                    pair = self.subjects(*self.population.draw(rng), kind)
                except InputError:
                    continue
                if not pair[0].one.event.any():
                    continue
                on_reading = len(heard)
                for name, value in truth.items():
                    found = FIGURES[name](*pair)
                    if not np.isnan([found.low, found.high]).any():
                        ends = found.estimate - value, found.low - value, found.high - value
                        lines[name].append([*ends, len(heard) > 0])
                    del heard[on_reading:]
        return {name: np.reshape(each, (-1, 4)) for name, each in lines.items()}

    def error_allowed(self, key: str) -> float:
        """A target that is just met at the design's own threshold, so that more lenient ones are false."""
        population, event = self.population, self.is_event
        high, is_sure = (
            population.probs[:, -1] >= self.threshold,
            population.probs.max(axis=1) >= self.confidence,
        )
        cases = {
            "automated_error": (is_sure, population.probs.argmax(axis=1) != population.labels),
            "sensitivity": (event, ~high),
            "specificity": (~event, high),
            "npv": (~high, event),
            "ppv": (high, ~event),
        }
        if key not in cases:
            return 0.1
        among, wrong = cases[key]
        return float(np.clip(np.average(wrong[among], weights=population.shares[among]), 0.002, 0.998))

    def certificates(self, names: Iterable[str], runs: int, stage: int) -> dict[str, NDArray]:
        """For each run that was not refused: whether it certified, whether falsely, and whether it warned."""
        rng, lines, population = (
            np.random.default_rng([self.design.seed, 4, stage]),
            defaultdict(list),
            self.population,
        )
        errors = {name: self.error_allowed(CERTIFICATES[name][0]) for name in names}
        with warnings.catch_warnings(action="ignore"):
            whole = as_population(population.labels, population.probs, population.shares)
        for _ in range(runs):
            rows, labels, options = population.draw(rng)
            for name, error in errors.items():
                with warnings.catch_warnings(
                    record=True, action="always", category=CalibrationWarning
                ) as heard:
                    try:
                        rule = CERTIFICATES[name][1](error, labels, population.probs[rows], **options)
                    except InputError:
                        continue
                is_certified = bool(rule._guarantees)
                lines[name].append([is_certified, is_certified and outcome(rule, whole)[1], len(heard) > 0])
        return {name: np.array(each) for name, each in lines.items()}


Cell = tuple[int, str]  # A design's seed, and a figure or a certificate.


class Search:
    """Runs cells, and keeps each one's runs in ``cache``, so that a study that was stopped can go on."""

    def __init__(self, data: Path, cache: Path) -> None:
        self.data, self.cache = data, cache
        cache.mkdir(parents=True, exist_ok=True)

    def run(self, kind: str, cells: Iterable[Cell], runs: int, stage: int) -> dict[Cell, NDArray]:
        """``kind`` is "certificate", or that of the intervals. Mostly undefined cells are left out."""
        by_seed, found = defaultdict(list), {}
        for seed, name in cells:
            by_seed[seed].append(name)
        for seed, names in by_seed.items():
            path = self.cache / f"{kind}-{stage}-{runs}-{seed}.npz"
            known = dict(np.load(path)) if path.exists() else {}
            if new := [name for name in names if name not in known]:
                trial = Trial(Design.draw(seed), self.data)
                known |= dict.fromkeys(new, np.empty(0))
                if kind == "certificate":
                    known |= trial.certificates(new, runs, stage)
                else:
                    known |= trial.intervals(new, runs, stage, kind)
                np.savez(path, **known)
            found |= {(seed, name): known[name] for name in names if len(known[name]) > runs / 4}
        return found


def missed(runs: NDArray) -> NDArray:
    return (runs[:, 1] > 1e-9) | (runs[:, 2] < -1e-9)


def silent_misses(runs: NDArray) -> float:
    return float(np.mean(missed(runs) & (runs[:, 3] == 0)))


def silently_false(runs: NDArray) -> float:
    return float(np.mean(runs[:, 1] & ~runs[:, 2]))


def width(runs: NDArray) -> float:
    """Over the ideal. There is none where the estimate is mostly one value, as a sensitivity of 1 may be."""
    if np.unique(runs[:, 0].round(12), return_counts=True)[1].max() > len(runs) / 2:
        return np.nan
    return float(np.median(runs[:, 2] - runs[:, 1]) / (3.92 * runs[:, 0].std(ddof=1)))


def of_figure(cells: dict[Cell, NDArray], name: str) -> dict[Cell, NDArray]:
    return {cell: runs for cell, runs in cells.items() if cell[1] == name}


def search_intervals(search: Search, seeds: range) -> None:
    screened = search.run("adjusted", product(seeds, FIGURES), 50, 0)
    suspects = [cell for cell, runs in screened.items() if silent_misses(runs) >= 0.1]
    widths = {cell: each for cell, runs in screened.items() if not np.isnan(each := width(runs))}
    names = [name for name in FIGURES if of_figure(widths, name)]
    widest = {name: max(of_figure(widths, name), key=widths.get) for name in names}
    again = search.run("adjusted", dict.fromkeys([*suspects, *widest.values()]), 200, 1)
    worst = search.run(
        "adjusted", [cell for cell, runs in again.items() if silent_misses(runs) > 0.07], 1000, 2
    )
    lines = []
    for name in names:
        own, ratios = of_figure(screened, name), list(of_figure(widths, name).values())
        rerun = [1 - silent_misses(runs) for runs in of_figure(worst, name).values()]
        lines.append(
            [
                name,
                len(own),
                f"{100 * (1 - np.mean([missed(runs).mean() for runs in own.values()])):.1f}",
                f"{100 * min(rerun):.1f}" if rerun else "",
                f"{np.median(ratios):.2f}",
                f"{np.quantile(ratios, 0.9):.1f}",
                f"{width(again[widest[name]]):.1f}".replace("nan", ""),
            ]
        )
    ratios = np.array(list(widths.values()))
    short = [
        f"{name} ({Design.draw(seed)})" for (seed, name), runs in worst.items() if silent_misses(runs) > 0.08
    ]
    verdict = f"Under 92% were: {'; '.join(short)}." if short else "None was under 92%."
    warned = np.mean([runs[:, 3].mean() for runs in screened.values()])
    write(
        "search-intervals",
        [
            "figure",
            "designs",
            "mean coverage",
            "worst rerun",
            "median width",
            "90th percentile",
            "widest, rerun",
        ],
        lines,
        f"Default 95% intervals on {len(seeds)} [random designs](../metrics.md#how-well-the-intervals-hold), "
        f"which make {len(screened):,} cells of a design and a figure. Each cell had 50 runs. The "
        f"{len(suspects)} that missed in a tenth of them had 200 fresh runs, and the {len(worst)} that then "
        f"missed in over 7% had 1,000 more, whose lowest coverage is the worst rerun. {verdict} A cell that "
        "covers 85% passes the screen one time in nine, and one of 90% four times in nine. A sample where "
        f"geostat warned counts as no miss; it warned on {warned:.1%} of all samples. A width is the median "
        "over 3.92 standard deviations of the estimates, so 1 is ideal, and is left out where the estimate "
        f"is mostly one value. Over all cells its median is {np.median(ratios):.2f}, and "
        f"{np.mean(ratios > 3):.1%} are above 3. The intervals were tuned on other designs.",
    )


def search_certificates(search: Search, seeds: range) -> None:
    screened = search.run("certificate", product(seeds, CERTIFICATES), 12, 0)
    again = search.run(
        "certificate", [cell for cell, runs in screened.items() if silently_false(runs) >= 0.15], 200, 1
    )
    worst = search.run(
        "certificate", [cell for cell, runs in again.items() if silently_false(runs) > 0.045], 1000, 2
    )
    lines = []
    for name in CERTIFICATES:
        own, rerun = of_figure(screened, name), of_figure(again, name) | of_figure(worst, name)
        certified, false, warned = np.mean([runs.mean(axis=0) for runs in own.values()], axis=0)
        line = [name, "", len(own), f"{certified:.0%}", f"{warned:.0%}", f"{false:.1%}", ""]
        if rerun:
            cell = max(rerun, key=lambda cell: silently_false(rerun[cell]))
            line[1], line[-1] = (
                Design.draw(cell[0]),
                f"{silently_false(rerun[cell]):.1%} of {len(rerun[cell]):,}",
            )
        lines.append(line)
    write(
        "search-certificates",
        ["guarantee", "its worst design", "designs", "certified", "warned", "false", "worst rerun"],
        lines,
        f"Guarantees with delta = 5% on the {len(seeds)} designs of [the search](search-intervals.md). Each "
        "target is just met at one threshold of the population, so that more lenient ones are false. A cell "
        f"had 12 runs. The {len(again)} that were false in two or more had 200 fresh runs, and the "
        f"{len(worst)} that were then false in over 4.5% had 1,000 more. The worst rerun counts false "
        "guarantees that came with no warning. In 1,000 runs, 5% has a standard error of 0.7 points.",
        left=2,
    )


def search_standard(search: Search, seeds: range) -> None:
    screened, lines = search.run("standard", product(seeds, CLOSED_FORMS), 15, 0), []
    for name in CLOSED_FORMS:
        runs = np.concatenate(list(of_figure(screened, name).values()))
        parts = runs[runs[:, 3] == 0], runs[runs[:, 3] == 1]
        lines.append([name, *(f"{100 * (1 - missed(part).mean()):.1f} of {len(part):,}" for part in parts)])
    write(
        "search-standard",
        ["figure", "with no warning", "with a warning"],
        lines,
        f"Per cent coverage of the standard 95% intervals that need no bootstrap, over 15 runs "
        f"of each of the {len(seeds)} designs of [the search](search-intervals.md).",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files")
    parser.add_argument("--cache", type=Path, help="a folder for finished cells; empty it if geostat changes")
    parser.add_argument("--designs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.designs)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as temporary:
        search = Search(options.data, options.cache or Path(temporary))
        for part in (search_intervals, search_certificates, search_standard):
            part(search, seeds)


if __name__ == "__main__":
    main()
