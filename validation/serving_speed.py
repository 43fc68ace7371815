"""The monitor's time beside a fit's, and one row's beside bare NumPy. Times are of the processor."""

import time
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
from study import arguments, machine, write

import geostat as gs


def seconds(run: Callable[[], object], repeats: int, number: int = 1) -> float:
    return min(timeit.repeat(run, timer=time.process_time, number=number, repeat=repeats)) / number


def main() -> None:
    arguments(__doc__)
    old, reference, log = (gs.datasets.simulate(n, spread=4.0, rng=n) for n in (5000, 2000, 1_000_000))
    zone = gs.calibrate_and_certify(old.labels, old.probs, alpha=0.1, fit="full").zone

    def watch(n: int, **options: object) -> object:
        rows, earlier = (log.labels[:n], log.probs[:n]), (reference.labels, reference.probs)
        return gs.monitoring.monitor(
            *rows, reference=earlier, rule=zone, horizon=1_000_000, period=5000, **options
        ).summary()

    row, A, b, least = (
        np.array([[0.7, 0.2, 0.1]]),
        zone.calibrator.A,
        zone.calibrator.b,
        zone.confidence_threshold,
    )

    def bare() -> object:
        logs = np.log(row[0])
        logits = np.append(A @ (logs[:-1] - logs[-1]) + b, 0.0)
        q = np.exp(logits - logits.max())
        q /= q.sum()
        return q, q.argmax() if q.max() >= least else None

    limits = {
        "min_observed_expected": 0.8,
        "max_observed_expected": 1.25,
        "min_accuracy": 0.8,
        "max_brier_score": 0.3,
    }
    shops = pd.DataFrame({"shop": np.random.default_rng(0).integers(20, size=1_000_000)})

    def watch_limits(n: int) -> object:
        return watch(n, limits=limits, covariates=shops[:n], by="shop")

    whole, with_limits = seconds(lambda: watch(1_000_000), 1), seconds(lambda: watch_limits(1_000_000), 1)
    lines = [
        (
            "monitor and its summary, 1,000,000 x 3",
            whole,
            "fit() on those rows",
            seconds(lambda: gs.GeometricCalibrationModel(log.labels, log.probs).fit(), 3),
        ),
        ("the same", whole, "a tenth of the rows", seconds(lambda: watch(100_000), 2)),
        ("with eight limits in 20 segments", with_limits, "no limits", whole),
        ("the same", with_limits, "a tenth of the rows", seconds(lambda: watch_limits(100_000), 2)),
        (
            "predict and decide, one row",
            seconds(lambda: (zone.predict(row), zone.decide(row)), 30, 1000),
            "bare NumPy",
            seconds(bare, 30, 1000),
        ),
    ]
    write(
        "serving-speed",
        ["task", "beside", "seconds", "its seconds", "ratio"],
        [
            [task, peer, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.1f}"]
            for task, ours, peer, theirs in lines
        ],
        "Simulated rows, with a zone, and periods of 5,000 cases. Processor time: one run of a million "
        f"rows, and otherwise the best of several. {machine()}",
        left=2,
    )


if __name__ == "__main__":
    main()
