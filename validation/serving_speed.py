"""The monitor's time beside a fit's, and one row's beside bare NumPy. Times are of the processor."""

import time
import timeit
from collections.abc import Callable

import numpy as np
from study import arguments, machine, write

import geostat as gs


def seconds(run: Callable[[], object], repeats: int, number: int = 1) -> float:
    return min(timeit.repeat(run, timer=time.process_time, number=number, repeat=repeats)) / number


def main() -> None:
    arguments(__doc__)
    old, reference, log = (gs.datasets.simulate(n, spread=4.0, rng=n) for n in (5000, 2000, 1_000_000))
    zone = gs.calibrate_and_certify(old.labels, old.probs, alpha=0.1, fit="full").zone

    def watch(n: int) -> object:
        rows, earlier = (log.labels[:n], log.probs[:n]), (reference.labels, reference.probs)
        return gs.monitoring.monitor(
            *rows, reference=earlier, rule=zone, horizon=1_000_000, period=5000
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

    whole = seconds(lambda: watch(1_000_000), 2)
    lines = [
        (
            "monitor and its summary, 1,000,000 x 3",
            whole,
            "fit() on those rows",
            seconds(lambda: gs.GeometricCalibrationModel(log.labels, log.probs).fit(), 3),
        ),
        ("the same", whole, "a tenth of the rows", seconds(lambda: watch(100_000), 3)),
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
        "Simulated rows, with all three detectors and periods of 5,000 cases. Processor time, the best of "
        f"several runs. {machine()}",
        left=2,
    )


if __name__ == "__main__":
    main()
