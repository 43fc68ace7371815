"""Coverage and width of the intervals for scores, differences, classes and bins, on simulated rows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax
from study import arguments, in_parallel, write

import geostat as gs


@dataclass(frozen=True)
class Layout:
    """Each row's group, and what a group's rows have in common."""

    member: NDArray
    correlation: float = 0.8
    shares_label: bool = True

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
        owner = member if layout.shares_label else np.arange(len(member))
        labels = rng.choice(3, owner[-1] + 1, p=self.shares)[owner]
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
    "3,000 rows": Layout(np.arange(3000)),
    "62 patients x 5": Layout(np.arange(310) // 5),
    "600 patients x 5": Layout(np.arange(3000) // 5),
    "20 sites x 50": Layout(np.arange(1000) // 50, 0.05, shares_label=False),
    "30 patients x 3 to 130": Layout(np.repeat(np.arange(30), np.rint(np.geomspace(3, 130, 30)).astype(int))),
}
SCORES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "brier_score": "Brier score",
    "ece": "plain ECE",
    "l2_error": "l2 error",
}
PER_CLASS = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "auroc": "AUROC",
    "intercept": "intercept",
    "slope": "slope",
    "observed_expected": "observed / expected",
}

# The classifier is over-confident and favours the first class. The map removes most of that.
CLASSIFIER = gs.calibrators.GeometricCalibrator(
    A=1.5 * np.eye(2), b=[0.5, 0], classes=range(3), scale="logit"
)
MAP = gs.calibrators.GeometricCalibrator(A=0.7 * np.eye(2), b=[-0.3, 0], classes=range(3))


def bin_means(forecast: NDArray, values: NDArray, bins: int) -> tuple[NDArray, NDArray]:
    """Each bin's share of the rows, and its mean value."""
    cell = np.clip(np.ceil(forecast * bins).astype(int) - 1, 0, bins - 1)
    counts = np.bincount(cell, minlength=bins)
    return counts / len(cell), np.bincount(cell, values, bins) / np.maximum(counts, 1)


def true_scores(probs: NDArray, true: NDArray) -> dict[str, float]:
    confidence, right = probs.max(axis=1), true[np.arange(len(true)), probs.argmax(axis=1)]
    mass, gap = bin_means(confidence, right - confidence, 15)
    return {
        "accuracy": right.mean(),
        "log_loss": -(true * np.log(probs)).sum(axis=1).mean(),
        "brier_score": (probs**2 - 2 * probs * true + true).sum(axis=1).mean(),
        "ece": mass @ np.abs(gap),
        "l2_error": np.sqrt(mass @ gap**2),
    }


def logistic(x: NDArray, offset: NDArray | float, chance: NDArray) -> NDArray:
    theta = np.zeros(x.shape[1])
    for _ in range(15):
        fitted = expit(x @ theta + offset)
        theta += np.linalg.solve(x.T * (fitted * (1 - fitted)) @ x, x.T @ (chance - fitted))
    return theta


def true_class_figures(probs: NDArray, true: NDArray, j: int) -> dict[str, float]:
    p, chance, called = probs[:, j], true[:, j], probs.argmax(axis=1) == j
    events = chance[np.argsort(p)]
    log_odds, ones = logit(np.minimum(p, 1 - 1e-16)), np.ones((len(p), 1))
    return {
        "precision": chance[called].mean(),
        "recall": chance[called].sum() / chance.sum(),
        "f1": 2 * chance[called].sum() / (chance.sum() + called.sum()),
        "auroc": events @ np.cumsum(1 - events) / (events.sum() * (1 - events).sum()),
        "intercept": logistic(ones, log_odds, chance)[0],
        "slope": logistic(np.column_stack([ones, log_odds]), 0.0, chance)[1],
        "observed_expected": chance.sum() / p.sum(),
    }


def targets(law: Law) -> dict[tuple[str, object], float]:
    """The population's figures, from true probabilities on a million rows, without gs.metrics."""
    logits = law.draw(Layout(np.arange(1_000_000)), np.random.default_rng(0))[1]
    true, probs = softmax(logits, axis=1), CLASSIFIER.predict(logits)
    before, after = true_scores(probs, true), true_scores(MAP.predict(probs), true)
    found: dict[tuple[str, object], float] = {}
    for name, title in SCORES.items():
        found |= {(title, "before"): before[name], (title, "after"): after[name]}
        found[f"{title}, difference", None] = after[name] - before[name]
    for j in range(3):
        found |= {(PER_CLASS[name], j): value for name, value in true_class_figures(probs, true, j).items()}
        found |= {
            ("bands", (j, k)): value for k, value in enumerate(bin_means(probs[:, j], true[:, j], 10)[1])
        }
    return found


def intervals(labels: NDArray, probs: NDArray, groups: NDArray | None, results) -> dict:
    """Each figure's (estimate, low, high), by the public functions."""
    found = {}
    change = results.evaluate(labels, probs, groups=groups)
    for name, title in SCORES.items():
        for key, stage in [
            ((title, "before"), change.before),
            ((title, "after"), change.after),
            ((f"{title}, difference", None), change.difference),
        ]:
            found[key] = stage[name].estimate, stage[name].low, stage[name].high
    for function in (gs.metrics.class_discrimination, gs.metrics.class_calibration):
        table = function(labels, probs, groups=groups)
        for name, triples in zip(
            table.columns[1::3], np.hsplit(table.to_numpy()[:, 1:], table.shape[1] // 3), strict=True
        ):
            found |= {(PER_CLASS[name], j): tuple(triple) for j, triple in enumerate(triples)}
    table = gs.metrics.calibration_table(labels, probs, kind="classwise", bins=10, groups=groups)
    for j, lower, *triple in table[["class", "lower", "observed", "low", "high"]].to_numpy():
        found["bands", (int(j), round(lower * 10))] = tuple(triple)
    return found


def simulate(law: Law, layout: Layout, truth: dict, runs: int) -> dict[str, tuple[float, float]]:
    """For each figure, its worst coverage, and its median width over that of the estimates' middle 95%."""
    # Any fit will do to carry the fixed map, since evaluate reads only the calibrator.
    data = gs.datasets.simulate(1000)
    results = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    results.calibrator = MAP
    rng, seen = np.random.default_rng([len(layout.member), layout.member[-1]]), defaultdict(list)
    for _ in range(runs):
        labels, logits = law.draw(layout, rng)
        for key, triple in intervals(labels, CLASSIFIER.predict(logits), layout.groups, results).items():
            if not np.isnan(triple).any():
                seen[key].append(triple)
    lines = defaultdict(list)
    for key, triples in seen.items():
        if len(triples) >= runs / 4:
            estimate, low, high = np.array(triples).T
            spread = np.ptp(np.quantile(estimate, [0.025, 0.975]))
            covered = np.mean((low <= truth[key]) & (truth[key] <= high))
            lines[key[0]].append((covered, np.median(high - low) / max(spread, 1e-9)))
    return {name: (np.min(values, axis=0)[0], np.median(values, axis=0)[1]) for name, values in lines.items()}


def main() -> None:
    runs = arguments(__doc__, runs=1000).runs
    truths = {name: targets(law) for name, law in LAWS.items()}
    jobs = [(law, layout, truths[name], runs) for layout in LAYOUTS.values() for name, law in LAWS.items()]
    found = np.reshape(in_parallel(simulate, jobs), (len(LAYOUTS), len(LAWS)))
    accuracies = [f"{truth['accuracy', 'before']:.0%}" for truth in truths.values()]

    def table(place: int, scale: float) -> list[list[str]]:
        return [
            [name, *(" / ".join(f"{scale * law[name][place]:.1f}" for law in layout) for layout in found)]
            for name in found[0][0]
        ]

    write(
        "metric-coverage",
        ["", *LAYOUTS],
        table(0, 100),
        f"Per cent coverage of 95% intervals over {runs:,} simulated samples, for three over-confident "
        f"classifiers of three classes: typical ({accuracies[0]} accurate) / accurate ({accuracies[1]}) / "
        "with a class of 3%. A patient's rows share one label, and their signals have a correlation of 0.8. "
        "A site's rows have their own labels and a correlation of 0.05. Each figure is the worst over the "
        "classes, the bins, or before and after a fixed map, among the samples in which it is defined.",
    )
    write(
        "metric-widths",
        ["", *LAYOUTS],
        table(1, 1),
        "The same intervals' median width, over the width of the middle 95% of the estimates themselves. "
        "1.0 wastes nothing. Each figure is the median over the classes, the bins, or before and after.",
    )


if __name__ == "__main__":
    main()
