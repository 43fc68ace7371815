"""Coverage and width of the intervals of the comparison of calibrators, on simulated rows."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from study import arguments, write

import geostat as gs
from geostat.inputs.sample import read_sample
from geostat.splitting import split_by_group

LAW = {"A": [[0.6, 0.1], [0.0, 0.8]], "b": [0.4, -0.3], "spread": 3.0}
DESIGNS = [(310, 1), (310, 5), (3000, 1), (3000, 5)]


def arrays(n: int, size: int, rng: object) -> tuple[NDArray, NDArray, NDArray | None]:
    data = gs.datasets.simulate(n, group_size=size, rng=rng, **LAW)
    return data.labels.to_numpy(), data.probs.to_numpy(), None if size == 1 else data.groups.to_numpy()


def cells(misses: list[NDArray]) -> list[str]:
    """From each run's estimates and limits, less their targets."""
    error, low, high = np.transpose(misses, (2, 0, 1))
    widths = np.median(high - low, axis=0) / np.ptp(np.quantile(error, [0.025, 0.975], axis=0), axis=0)
    rates = ((low <= 0) & (high >= 0)).mean(axis=0)
    return [f"{rate:.1%} ({width:.1f})" for rate, width in zip(rates, widths, strict=True)]


def performance(truth: NDArray, probs: NDArray) -> NDArray:
    """Log loss, Brier, accuracy, AUROC and capture, as expectations under the true probabilities."""
    order = np.argsort(probs.max(axis=1))
    wrong = 1 - truth[np.arange(len(probs)), probs.argmax(axis=1)][order]
    right = 1 - wrong
    auroc = right @ (np.cumsum(wrong) - wrong / 2) / right.sum() / wrong.sum()
    log_loss, brier = -(truth * np.log(probs)).sum(axis=1).mean(), (1 - 2 * truth * probs).sum(axis=1).mean()
    brier += (probs**2).sum(axis=1).mean() - probs.shape[1] + 1
    return np.array(
        [log_loss, brier, right.mean(), auroc, wrong[: round(0.345 * len(wrong))].sum() / wrong.sum()]
    )


def comparison_coverage(runs: int) -> dict[str, list[str]]:
    population = gs.datasets.simulate(30_000, rng=0, **LAW)
    fresh = population.probs.to_numpy()
    truth, metrics = (
        population.true_map.predict(fresh),
        ["log_loss", "brier_score", "accuracy", "auroc", "error_capture"],
    )
    found, raw = defaultdict(list), performance(truth, fresh)
    for n, size in DESIGNS:
        rng, misses = np.random.default_rng([n, size, 1]), []
        for run in range(runs):
            y, p, groups = arrays(n, size, rng)
            comparison = gs.compare(y, p, groups=groups, methods=["geometric"], rng=run, progress=False)
            fold = split_by_group(read_sample(y, p, groups=groups), [1] * 5, run)
            maps = [gs.GeometricCalibrationModel(y[fold != k], p[fold != k]).fit() for k in range(5)]
            target = np.mean([performance(truth, fitted.predict(fresh)) for fitted in maps], axis=0)
            misses.append(
                [
                    [table.loc["geometric", name + end] - value for end in ("", "_low", "_high")]
                    for table, values in [(comparison.scores, target), (comparison.differences, target - raw)]
                    for name, value in zip(metrics, values, strict=True)
                ]
            )
        names = [f"compare: {name}{kind}" for kind in ("", ", difference") for name in metrics]
        for name, cell in zip(names, cells(misses), strict=True):
            found[name].append(cell)
    return found


def main() -> None:
    runs = arguments(__doc__, runs=500).runs
    found = comparison_coverage(runs)
    write(
        "compare-simulated",
        ["95% interval", *(f"n = {n:,}" + (", groups of 5" if size > 1 else "") for n, size in DESIGNS)],
        [[name, *line] for name, line in found.items()],
        f"Coverage on simulated rows of 3 classes: {runs:,} runs of the "
        "comparison of the geometric map with no calibration. Rows of a group have a latent correlation "
        "of 0.8. In brackets is the median width over that of the errors' middle 95%.",
    )


if __name__ == "__main__":
    main()
