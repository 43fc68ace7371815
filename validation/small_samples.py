"""Coverage of the map's intervals with few groups or few rows, and of the comparison on real labels."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from inference import PAPER, affine
from numpy.typing import NDArray
from scipy.special import ndtr
from study import arguments, in_parallel, load_probs, write

import geostat as gs
from geostat.comparison import _fold_factor
from geostat.datasets.simulation import draw_labels
from geostat.inputs.sample import read_sample
from geostat.splitting import split_by_group

Model = gs.GeometricCalibrationModel
Draw = Callable[[np.random.Generator], Model]


def simulated(n_groups: int | None, log_sd: float, rng: np.random.Generator) -> Model:
    """About 1,240 rows as in inference.py, in groups of lognormal sizes."""
    normals, groups = rng.standard_normal((1241, 4)), None
    if n_groups is not None:
        sizes = np.exp(log_sd * rng.standard_normal(n_groups))
        groups = np.repeat(
            np.arange(n_groups), np.maximum(np.rint(1240 * sizes / sizes.sum()), 1).astype(int)
        )
        normals = 0.8**0.5 * rng.standard_normal((n_groups, 4))[groups]
        normals += 0.2**0.5 * rng.standard_normal(normals.shape)
    logits = 2 * normals[:, 1:]
    labels = draw_labels(affine(PAPER)(logits[:, :-1] - logits[:, -1:]), ndtr(normals[:, 0]))
    return Model(labels, logits, scale="logit", groups=groups)


def resampled(
    labels: NDArray, probs: NDArray, groups: NDArray | None, size: int, rng: np.random.Generator
) -> Model:
    """``size`` rows or whole groups, with replacement, and the population's floor."""
    rows, drawn = rng.integers(len(labels), size=size), None
    if groups is not None:
        chosen = [np.flatnonzero(groups == group) for group in rng.choice(np.unique(groups), size)]
        rows, drawn = np.concatenate(chosen), np.repeat(np.arange(size), list(map(len, chosen)))
    return Model(labels[rows], probs[rows], groups=drawn, floor=probs[probs > 0].min() / 2)


def coverage(name: str, draw: Draw, truth: NDArray, seed: int, runs: int) -> list[str]:
    rng, covered, widths, chosen = np.random.default_rng([2026, seed]), [], [], []
    for _ in range(runs):
        model = draw(rng)
        default = model.fit()
        plain = model.fit(cov_type="HC0" if default.cov_type.startswith("HC") else "cluster")
        low, high = np.transpose([default.conf_int(), plain.conf_int()], (2, 0, 1))
        covered.append((low <= truth) & (truth <= high))
        widths.append((high - low)[0] / (high - low)[1])
        chosen.append(default.cov_type)
    rates = [f"{rate:.1%}" for rate in np.mean(covered, axis=0).min(axis=1)]
    return [name, max(set(chosen), key=chosen.count), *rates, f"{np.median(widths):.2f}"]


def comparison(labels: NDArray, probs: NDArray, n: int, method: str, folds: int, runs: int) -> list[float]:
    """The target is what the folds' maps of each sample do on the whole population."""
    rng, hits = np.random.default_rng([2026, n]), []
    for run in range(runs):
        rows = rng.integers(len(labels), size=n)
        y, p = labels[rows], probs[rows]
        line = gs.compare(y, p, methods=[method], folds=folds, rng=run, progress=False).differences.loc[
            method
        ]
        fold, structure = (
            split_by_group(read_sample(y, p), [1] * folds, run),
            method.replace("geometric", "full"),
        )
        maps = [
            Model(y[fold != k], p[fold != k]).fit(structure=structure).predict(probs) for k in range(folds)
        ]
        for name in ("log_loss", "brier_score"):
            score = partial(getattr(gs.metrics, name), labels)
            miss = np.mean(list(map(score, maps))) - score(probs) - line[name]
            low, high = line[f"{name}_low"] - line[name], line[f"{name}_high"] - line[name]
            hits.append([low <= miss <= high, low <= _fold_factor(folds) * miss <= high, high - low, miss])
    covered, plain, width, miss = np.transpose(np.reshape(hits, (runs, 2, 4)))
    return [
        covered.mean(axis=1).min(),
        plain.mean(axis=1).min(),
        np.median(width[0]) / np.ptp(np.quantile(miss[0], [0.025, 0.975])),
    ]


def real_designs(folder: Path) -> list[tuple[str, Draw, NDArray]]:
    designs = []
    for name, sizes in [("hpc_cv", (150, 300, 1241)), ("imdb", (100, 300)), ("worldcup_ingame", (20,))]:
        labels, probs = load_probs(folder, name)
        groups = np.load(folder / f"{name}.npz")["groups"] if name == "worldcup_ingame" else None
        truth = Model(labels, probs, floor=probs[probs > 0].min() / 2).fit().params.to_numpy()
        unit = "matches" if name == "worldcup_ingame" else "rows"
        designs += [
            (f"{name}, {size:,} {unit}", partial(resampled, labels, probs, groups, size), truth)
            for size in sizes
        ]
    labels, probs = load_probs(folder, "soccer_club")
    clipped = np.maximum(probs, 1e-6)
    clipped /= clipped.sum(axis=1, keepdims=True)
    truth = Model(labels, clipped).fit().params.to_numpy()
    for size in (600, 2000):
        draw = partial(resampled, labels, clipped, None, size)
        designs.append((f"soccer_club with zeros as 1e-6, {size:,} rows", draw, truth))
    return designs


def main() -> None:
    options = arguments(__doc__, runs=2000, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    designs = [
        (f"simulated, {n} {kind} groups", partial(simulated, n, sd), PAPER.ravel())
        for kind, sd in [("equal", 0.0), ("unequal", 1.0)]
        for n in (10, 20, 60)
    ]
    designs += [
        ("simulated, 1,241 rows", partial(simulated, None, 0.0), PAPER.ravel()),
        *real_designs(options.data),
    ]
    write(
        "small-samples",
        ["sample", "default", "its coverage", "that of HC0 or cluster", "width over theirs"],
        in_parallel(coverage, [(*design, seed, options.runs) for seed, design in enumerate(designs)]),
        f"How often the worst coefficient's 95% interval covers the best map in {options.runs:,} runs, and "
        "the median ratio of widths. Simulated groups hold about 1,240 rows with a latent correlation of "
        "0.8; unequal sizes are lognormal with sd 1. Real sets are resampled with replacement. The methods "
        "were chosen on other sizes and seeds, and the rule for high leverage on soccer_club.",
        left=2,
    )
    sizes = [(1000, 5), (5000, 5), (1000, 10)]
    jobs = [(n, method, folds) for n, folds in sizes for method in ("geometric", "intercept")]
    labels, probs = load_probs(options.data, "soccer_club")
    # A zero makes the limits of the log loss infinite, which would cover for nothing.
    population = labels[probs.all(axis=1)], probs[probs.all(axis=1)]
    found = in_parallel(comparison, [(*population, *job, options.runs // 2) for job in jobs])
    write(
        "compare-coverage",
        [
            "method, less uncalibrated",
            "rows",
            "folds",
            "coverage",
            "without the factor for folds",
            "width over the errors' middle 95%",
        ],
        [
            [method, f"{n:,}", folds, f"{a:.1%}", f"{b:.1%}", f"{c:.1f}"]
            for (n, method, folds), (a, b, c) in zip(jobs, found, strict=True)
        ],
        f"`compare` on {options.runs // 2:,} resamples of soccer_club's rows with no zero, which are nearly "
        "calibrated: the worse of the log loss and the Brier score, and the width for the log loss. "
        "The factor comes from a limit law, and was not fitted to these data.",
    )


if __name__ == "__main__":
    main()
