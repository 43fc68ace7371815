"""The monitor's limits on real labels: false alarms at a limit's edge, delays, onsets, and three real logs.

The stakes were set before this study was run.
"""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from study import arguments, in_parallel, load_probs, write

import geostat as gs

SEED, DELTA = 2030, 0.05
BOTH_SIDES = {"min_observed_expected": 0.8, "max_observed_expected": 1.25}


@dataclass
class Population:
    """Real labels and risks, with a zone whose error among them is as near to 10% as can be."""

    labels: NDArray
    risk: NDArray
    rng: np.random.Generator

    @classmethod
    def read(cls, folder: Path, name: str, *seed: int) -> "Population":
        if name == "census":
            cases = pd.read_parquet(folder / "census.parquet").query("part == 'reference'")
            labels, risk = cases["employed"].to_numpy(), cases["predicted_probability"].to_numpy()
        elif name == "support2":
            cases = pd.read_csv(folder / "support2.csv").dropna(subset="model_risk_180")
            labels = ((cases["died"] == 1) & (cases["days"] <= 180)).to_numpy(int)
            risk = cases["model_risk_180"].to_numpy()
        else:
            labels, probs = load_probs(folder, name)
            risk = probs[:, 1]
        return cls(labels, risk, np.random.default_rng([SEED, *seed]))

    def __post_init__(self) -> None:
        zone = gs.deferral.fit_neutral_zone(self.labels, self.risk, alpha=0.1, method="plugin")
        self.zone = replace(zone, method="certified")
        self.automated, self.wrong = ~self.zone.defer(self.risk), self.labels != (self.risk > 0.5)

    def draw(self, n: int, weights: NDArray | None = None) -> NDArray:
        return self.rng.choice(len(self.labels), n, p=None if weights is None else weights / weights.sum())

    def at_the_edge(self) -> dict[str, float]:
        """Each limit at the population's own value."""
        y, q, positive = self.labels == 1, self.risk, self.risk >= 0.3
        return {
            "min_observed_expected": y.sum() / q.sum(),
            "max_observed_expected": y.sum() / q.sum(),
            "min_accuracy": 1 - self.wrong.mean(),
            "max_brier_score": 2 * np.mean((y - q) ** 2),
            "min_sensitivity": positive[y].mean(),
            "min_specificity": (~positive)[~y].mean(),
            "min_ppv": y[positive].mean(),
            "min_npv": (~y)[~positive].mean(),
            "max_automated_error": self.wrong[self.automated].mean(),
            "max_deferral_rate": 1 - self.automated.mean(),
        }

    def watch(self, labels: NDArray, risk: NDArray, **options: object) -> gs.monitoring.Watch:
        earlier = self.draw(500)
        reference = (self.labels[earlier], self.risk[earlier])
        options = {"horizon": len(risk), "delta": DELTA, "rng": self.rng} | options
        return gs.monitoring.monitor(labels, risk, reference=reference, **options)

    def with_observed_expected(self, ratio: float) -> NDArray:
        """Weights that move the odds of the event at each risk by one factor, to give this O:E."""

        def weights(log_odds: float) -> NDArray:
            return np.exp(log_odds * self.labels) / (1 + self.risk * np.expm1(log_odds))

        found = weights(brentq(lambda x: weights(x) @ (self.labels - ratio * self.risk), -8, 8))
        return found / found.mean()

    def with_accuracy(self, accuracy: float) -> NDArray:
        return np.where(self.wrong, (1 - accuracy) / self.wrong.mean(), accuracy / (1 - self.wrong.mean()))


def false_alarms(folder: Path, name: str, seed: int, runs: int, n: int = 4000) -> list[str]:
    site, found = Population.read(folder, name, 0, seed), []
    edge = site.at_the_edge()
    one, all_ten = (
        {"min_observed_expected": edge["min_observed_expected"]},
        {"limits": edge, "threshold": 0.3},
    )
    for _ in range(runs):
        rows = site.draw(n)
        labels, risk = site.labels[rows], site.risk[rows]
        with_losses = np.where((labels == 1) & (site.rng.random(n) < 0.02), np.nan, labels)
        segments = {"covariates": pd.DataFrame({"shop": site.rng.integers(20, size=n)}), "by": "shop"}
        watches = [
            site.watch(labels, risk, limits=one),
            site.watch(labels, risk, rule=site.zone, **all_ten),
            site.watch(labels, risk, rule=site.zone, **all_ten, **segments),
            site.watch(with_losses, risk, limits=one, label_delay=100, **segments),
        ]
        found.append([*(watch.is_harmed for watch in watches), "calibration" in watches[-1].alarms.index])
    return [name, *(f"{rate:.1%}" for rate in np.mean(found, axis=0))]


def cusum_delay(log_ratios: NDArray, start: int, horizon: int) -> float:
    total = np.cumsum(log_ratios)
    is_over = (total - np.minimum(np.minimum.accumulate(total), 0) >= np.log(horizon / DELTA))[start:]
    return float(is_over.argmax() + 1) if is_over.any() else np.inf


def delay_line(name: str, change: str, found: list[list[float]]) -> list[str]:
    ours, oracle, onset = np.median(found, axis=0)[:3]
    named, ended = np.mean(found, axis=0)[3:]
    cells = [f"{ours:,.0f}", f"{oracle:,.0f} ({ours / oracle:.2f})", f"{onset:,.0f}"]
    return [name, change, *cells, f"{named:.0%}", f"{ended:.0%}"]


def outcome(watch: gs.monitoring.Watch, detector: str, start: int, words: str, oracle: float) -> list[float]:
    if detector not in watch.alarms.index:
        return [np.inf, oracle, np.inf, False, False]
    alarm = watch.alarms.loc[detector]
    is_named = words in alarm["direction"]
    return [
        alarm["case"] - start + 1,
        oracle,
        abs(alarm["onset"] - start),
        is_named,
        pd.notna(alarm["ended"]),
    ]


def delay(
    folder: Path, name: str, measure: str, limit: float, after: float, seed: int, runs: int
) -> list[str]:
    """The oracle must be quiet at the limit's edge, as the monitor must."""
    site, found = Population.read(folder, name, 1, seed), []
    law = site.with_observed_expected if measure == "O:E" else site.with_accuracy
    limits = BOTH_SIDES | {"min_accuracy": limit if measure == "accuracy" else 0.5}
    changed, at_edge = law(after), law(limit)
    for _ in range(runs):
        rows = np.append(site.draw(1000), site.draw(5000, changed))
        watch = site.watch(site.labels[rows], site.risk[rows], limits=limits, horizon=100_000)
        oracle = cusum_delay(np.log(changed / at_edge)[rows], 1000, 100_000)
        found.append(outcome(watch, "limits", 1000, measure, oracle))
    return delay_line(name, f"{measure} to {after:g}, past {limit:g}", found)


def segment_delay(folder: Path, runs: int, n: int = 12_000, start: int = 4000) -> list[str]:
    """The oracle knows the segment too."""
    site, found = Population.read(folder, "census", 2), []
    for _ in range(runs):
        rows, shops = site.draw(n), site.rng.integers(33, size=n)
        labels, scored = (
            site.labels[rows],
            np.where((shops == 0) & (np.arange(n) >= start), site.draw(n), rows),
        )
        options = {
            "covariates": pd.DataFrame({"shop": shops}),
            "subgroup_limits": {"max_automated_error": 0.1},
        }
        watch = site.watch(labels, site.risk[scored], rule=site.zone, by="shop", horizon=100_000, **options)
        ratios = np.log(np.where(labels != (site.risk[scored] > 0.5), 0.5 / 0.1, 0.5 / 0.9))
        oracle = cusum_delay(ratios * (site.automated[scored] & (shops == 0)), start, 100_000)
        found.append(outcome(watch, "error", start, "where shop is '0'", oracle))
    return delay_line("census", "risks shuffled in one shop of 33", found)


def published(folder: Path, name: str) -> list[str]:
    if name == "census":
        cases = pd.read_parquet(folder / "census.parquet")
        is_early, label, risk = cases["part"] == "reference", "employed", "predicted_probability"
        options = {"covariates": cases.loc[~is_early].drop(columns=["part", "year", label, risk])}
    else:
        cases = pd.read_csv(folder / f"{name}_games.csv").query("prob1_outcome != 0.5")
        is_early, label, risk = cases["season"] < cases["season"].min() + 2, "prob1_outcome", "prob1"
        options = {"times": cases.loc[~is_early, "date"]}
    early, log = cases[is_early], cases[~is_early]
    reference = (early[label], early[risk])
    watch = gs.monitoring.monitor(
        log[label], log[risk], reference=reference, limits=BOTH_SIDES, horizon=250_000, **options
    )
    text = "none"
    if len(watch.episodes):
        episode = watch.episodes.iloc[0]
        end = "with no end seen" if pd.isna(episode["ended"]) else f"to {episode['ended']:,}"
        text = f"{episode['direction']}, from case {episode['onset']:,} {end}"
    if len(watch.moved):
        text += f"; {watch.moved.index[0][1]} moved most"
    return [name, f"{len(early):,}", f"{len(log):,}", watch.verdict, text]


def main() -> None:
    options = arguments(__doc__, runs=200, data=True)
    folder, runs, few = options.data, options.runs, options.runs // 4
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    write(
        "monitor-published",
        ["forecasts", "reference", "log", "verdict", "clearest episode"],
        [published(folder, name) for name in ("census", "nba", "mlb")],
        "Real logs, with O:E limits of 0.8 and 1.25, and a horizon of 250,000 cases. census is NannyML's "
        "log of employment in Massachusetts, in its own order; its column RELP jumps from about case "
        "133,625 to 143,900. The others are FiveThirtyEight's forecasts of games, against their first two "
        "seasons, less one tied game.",
        left=5,
    )
    changes = [("census", "O:E", 0.8, 0.7), ("census", "O:E", 1.25, 1.4), ("census", "accuracy", 0.8, 0.7)]
    changes += [
        ("support2", "O:E", 1.25, 1.5),
        ("support2", "O:E", 0.8, 0.5),
        ("imdb", "accuracy", 0.85, 0.8),
    ]
    write(
        "monitor-limit-delay",
        ["labels", "change", "delay", "oracle (ratio)", "error of the onset", "named", "wrongly ended"],
        [
            *in_parallel(delay, [(folder, *job, seed, few) for seed, job in enumerate(changes)]),
            segment_delay(folder, few),
        ],
        f"Median cases from a lasting change to the alarm of harm, in {few} runs on resampled rows, with "
        "three limits watched, or in the last line a zone's guarantee in each shop. The oracle is a CUSUM "
        "that knows the law at the limit's edge and after the change, with its line at log(horizon / "
        "delta).",
        left=2,
    )
    write(
        "monitor-limit-false-alarms",
        [
            "labels",
            "one limit",
            "ten limits and a guarantee",
            "those in 20 segments",
            "one limit, 20 segments, 2% of events lost",
            "calibration, with those lost",
        ],
        in_parallel(
            false_alarms,
            [(folder, name, seed, runs) for seed, name in enumerate(["census", "imdb", "support2"])],
        ),
        f"How often harm was reported in 4,000 resampled cases, at delta = 5% and that horizon, in {runs} "
        "runs. Every limit is at the population's own value, in every segment. The one limit is a least "
        "O:E, which lost events would break if they were skipped. The last column counts alarms of the "
        "calibration detector, which does skip them.",
    )


if __name__ == "__main__":
    main()
