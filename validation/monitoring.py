"""The monitor's false alarms and delays on real labels, beside an oracle CUSUM, MAPIE and probcal.

The sizes of the bets were set before this study was run, and hold none of the changes that it makes.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from mapie.exchangeability_testing import RiskMonitoring
from numpy.typing import NDArray
from probcal.monitor import CalibrationMonitor
from scipy.special import softmax
from study import arguments, in_parallel, load_probs, write

import geostat as gs

SEED, ROWS, HORIZON, LOOK = 2028, 2000, 10_000, 200
# The studies of false alarms and of calibration read this many new cases.
# They fit a new map in every tenth run.
SHORT = 3000
ALPHAS = {"imdb": 0.05, "hpc_cv": 0.1, "pathmnist": 0.05}


@dataclass
class Deployment:
    """A population, with a map fitted on 2,000 of its rows, and a reference of 2,000 more."""

    labels: NDArray
    probs: NDArray
    rng: np.random.Generator

    def __post_init__(self) -> None:
        rows = self.draw(ROWS)
        self.map = (
            gs.GeometricCalibrationModel(self.labels[rows], self.probs[rows])
            .fit_regularized(progress=False)
            .calibrator
        )
        self.calibrated, self.reference = self.map.predict(self.probs), self.draw(ROWS)

    def draw(self, n: int, weights: NDArray | None = None) -> NDArray:
        return self.rng.choice(len(self.labels), n, p=None if weights is None else weights / weights.sum())

    def visits(self, n: int) -> NDArray:
        """Five rows a group, which mostly repeat one case, from the least confident to the most."""
        rows = self.draw(n).reshape(-1, 5)
        rows = np.where(self.rng.random(rows.shape) < 0.8, rows[:, :1], rows)
        return np.take_along_axis(rows, self.calibrated.max(axis=1)[rows].argsort(axis=1), axis=1).ravel()

    def zone(self, alpha: float) -> gs.deferral.NeutralZone:
        """Its true error is as near to alpha as can be, which is the hardest case for false alarms."""
        zone = gs.deferral.fit_neutral_zone(
            self.labels, self.probs, alpha=alpha, method="plugin", calibrator=self.map
        )
        return replace(zone, method="certified")

    def watch(self, rows: NDArray, known: NDArray | bool = True, **options: object) -> gs.monitoring.Watch:
        earlier = self.visits(5 * ROWS) if "groups" in options else self.reference
        reference = (self.labels[earlier], self.probs[earlier])
        if "groups" in options:
            reference += (-1 - np.arange(len(earlier)) // 5,)
        options = options if "rule" in options else options | {"calibrator": self.map}
        labels = np.where(known, self.labels[rows], np.nan)
        return gs.monitoring.monitor(
            labels, self.probs[rows], reference=reference, rng=self.rng, **{"horizon": HORIZON} | options
        )

    def probcal(self, rows: NDArray) -> float:
        """Its first alarm for the second class against the rest, with a look after each 200 cases."""
        peer, risk = (
            CalibrationMonitor(alpha=0.05, delta_ci_grid=(-3, 3, 3)),
            self.calibrated[:, 1].clip(1e-9, 1 - 1e-9),
        )
        for end in range(LOOK, len(rows) + 1, LOOK):
            batch = rows[end - LOOK : end]
            if peer.update(1.0 * (self.labels[batch] == 1), risk[batch]).alarm:
                return end - 1
        return np.inf


def first(is_over: NDArray) -> float:
    return float(is_over.argmax()) if is_over.any() else np.inf


def cusum(log_ratios: NDArray) -> NDArray:
    total = np.cumsum(log_ratios, axis=-1)
    return total - np.minimum(np.minimum.accumulate(total, axis=-1), 0)


def oracle_alarms(
    site: Deployment, log_ratios: NDArray, rows: NDArray, before: NDArray | None = None
) -> list[float]:
    """At the line that is proved for a CUSUM, and at one tuned to 5% false alarms by simulation."""
    quiet = cusum(log_ratios[site.draw(59 * HORIZON, before).reshape(59, -1)]).max(axis=1)
    return [first(cusum(log_ratios[rows]) >= line) for line in (np.log(HORIZON / 0.05), np.sort(quiet)[-3])]


def false_alarms(folder: Path, name: str, seed: int, runs: int) -> list[str]:
    population, rng, found, peer = load_probs(folder, name), np.random.default_rng([SEED, seed]), [], []
    for run in range(runs):
        if run % 10 == 0:
            site = Deployment(*population, rng)
            zone = site.zone(ALPHAS[name])
        site.reference, rows, cases = site.draw(ROWS), site.draw(SHORT), np.arange(SHORT)
        audited = rng.random(SHORT) < 0.05
        # The first class's labels take 1,000 cases to come.
        has_come = (site.labels[rows] != 0) | (cases < SHORT - 1000)
        repeated, watch = site.visits(SHORT), partial(site.watch, rule=zone, horizon=SHORT)
        watches = [
            watch(rows),
            watch(rows, audited | zone.defer(site.probs[rows]), audited=audited),
            watch(rows, has_come),
            watch(repeated, groups=cases // 5, times=cases // 200),
        ]
        found.append([len(each.alarms) > 0 for each in watches])
        if run % 5 == 0:
            peer.append([len(watch(repeated).alarms) > 0, site.probcal(rows) < np.inf])
    return [name, *(f"{rate:.1%}" for rate in (*np.mean(found, axis=0), *np.mean(peer, axis=0)))]


def medians(alarms: list[list[float]], start: int) -> list[str]:
    """Median delays, among the runs in which each method had raised no alarm before the change."""
    delays = [np.median(own[own >= start]) - start + 1 for own in np.transpose(alarms)]
    ours, proved, tuned, peer = (f"{delay:,.0f}" if delay < np.inf else "none" for delay in delays)
    return [ours, f"{proved} ({delays[0] / delays[1]:.2f})", f"{tuned} ({delays[0] / delays[2]:.2f})", peer]


def calibration_delay(folder: Path, name: str, change: str, seed: int, runs: int) -> list[str]:
    """Real rows are drawn with weights that make their labels follow the changed probabilities."""
    population, rng, alarms, named = load_probs(folder, name), np.random.default_rng([SEED, 1, seed]), [], []
    for run in range(runs):
        if run % 10 == 0:
            site = Deployment(*population, rng)
        site.reference = site.draw(ROWS)
        logs = np.log(site.calibrated.clip(1e-12))
        moved = 0.7 * logs if change == "slope 0.7" else logs + np.log(2.5) * (np.arange(logs.shape[1]) == 1)
        ratios = (softmax(moved, axis=1) / np.exp(logs))[np.arange(len(logs)), site.labels]
        rows = np.append(site.draw(1000), site.draw(SHORT, ratios))
        found = site.watch(rows).alarms
        ours, direction = (
            found.loc["calibration", ["case", "direction"]] if "calibration" in found.index else (np.inf, "")
        )
        alarms.append([ours, *oracle_alarms(site, np.log(ratios / ratios.mean()), rows), site.probcal(rows)])
        named.append(direction.startswith("more over" if change == "slope 0.7" else "more cases of 1"))
    return [name, change, *medians(alarms, 1000), f"{np.mean(named):.0%}"]


def error_delay(folder: Path, alpha: float, start: int, runs: int) -> list[str]:
    population, rng, alarms = load_probs(folder, "imdb"), np.random.default_rng([SEED, 2, start]), []
    for _ in range(runs):
        site = Deployment(*population, rng)
        zone = site.zone(alpha)
        automated, wrong = ~zone.defer(site.probs), site.calibrated.argmax(axis=1) != site.labels
        rate = wrong[automated].mean()
        before, limit, after = (
            automated * np.where(wrong, e / rate, (1 - e) / (1 - rate)) for e in (0.04, alpha, 0.1)
        )
        rows = np.append(site.draw(start, before), site.draw(HORIZON - start, after))
        peer = RiskMonitoring("accuracy", threshold=alpha, warn=False).update(
            1 * wrong[rows], np.zeros(HORIZON, int)
        )
        alarms.append(
            [
                site.watch(rows, rule=zone).alarms["case"].get("error", np.inf),
                *oracle_alarms(site, np.log(np.where(wrong, 0.1 / alpha, 0.9 / (1 - alpha))), rows, limit),
                first(peer.online_risk_lower_bound_sequence_history > alpha),
            ]
        )
    return [f"{alpha:.0%}", f"{start:,}", *medians(alarms, start)]


def main() -> None:
    options = arguments(__doc__, runs=100, data=True)
    folder, runs, few = options.data, options.runs, options.runs // 2
    warnings.simplefilter("ignore")
    oracles = ["geostat", "oracle (ratio)", "tuned oracle (ratio)"]
    changes = [
        (name, change) for name in ("imdb", "hpc_cv") for change in ("slope 0.7", "one class's odds x 2.5")
    ]
    write(
        "monitor-delay",
        ["labels", "change", *oracles, "probcal", "direction named"],
        in_parallel(calibration_delay, [(folder, *job, seed, few) for seed, job in enumerate(changes)]),
        f"Median cases from a change at case 1,000 to the calibration alarm, in {few} runs. The oracle is a "
        "CUSUM that knows both laws, with its line at log(horizon / delta); the tuned one has the line "
        "that simulation shows to give 5% false alarms. probcal watches one class against the rest, every "
        "200 cases, and does not hold its level with a fitted map.",
        left=2,
    )
    write(
        "monitor-error-delay",
        ["alpha", "change at case", *oracles, "MAPIE"],
        in_parallel(
            error_delay, [(folder, alpha, start, runs) for alpha in (0.04, 0.05) for start in (0, 5000)]
        ),
        "Median audited, automated cases of imdb from a rise in their error from 4% to 10%, to the alarm, "
        f"in {runs} runs. Every method must stay quiet up to an error of alpha.",
        left=0,
    )
    write(
        "monitor-false-alarms",
        [
            "labels",
            "all labelled",
            "5% audit",
            "one class late",
            "groups of 5",
            "groups not declared",
            "probcal",
        ],
        in_parallel(false_alarms, [(folder, name, seed, runs) for seed, name in enumerate(ALPHAS)]),
        "How often any detector fired in 3,000 resampled cases with no change, at delta = 5% and that "
        f"horizon, in {runs} runs ({runs // 5} for the last two columns). The map, which serves ten runs, "
        "and the reference have 2,000 rows each, and the zone's true error is at its alpha. In a group, "
        "the rows mostly repeat one case, the first is the least confident, and only the day is known.",
    )


if __name__ == "__main__":
    main()
