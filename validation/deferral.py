"""How often each deferral rule breaks its promise, and what it automates, with real sets as populations."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mapie.risk_control import BinaryRisk, MultiClassificationLTTController
from numpy.typing import NDArray
from study import arguments, load_probs, write

import geostat as gs

SETS = {"imdb": 0.05, "hpc_cv": 0.15, "pathmnist": 0.02}
# These played no part in choosing the shares of delta.
OTHERS = {"soccer_club": 0.35, "scat_species": 0.3}
Draw = Callable[[np.random.Generator], tuple[NDArray, NDArray | None]]


@dataclass
class Population:
    labels: NDArray
    probs: NDArray
    alpha: float

    def __post_init__(self) -> None:
        self.wrong = self.probs.argmax(axis=1) != self.labels
        self.confidence, self.scores = self.probs.max(axis=1), gs.simplex.reliability_score(self.probs)

    def outcome(self, automated: NDArray) -> tuple[float, bool]:
        return automated.mean(), self.wrong[automated].sum() > self.alpha * automated.sum()

    def ours(self, rows: NDArray, **options: object) -> tuple[float, bool]:
        zone = gs.deferral.fit_neutral_zone(self.labels[rows], self.probs[rows], alpha=self.alpha, **options)
        return self.outcome(self.scores >= zone.threshold)

    def mapie(self, rows: NDArray) -> tuple[float, bool]:
        accuracy = BinaryRisk(lambda y, called: y == called, lambda y, called: ~np.isnan(called), True)
        controller = MultiClassificationLTTController(
            lambda p: p,
            [accuracy],
            [1 - self.alpha],
            confidence_level=0.95,
            classes=np.arange(self.probs.shape[1]),
            fwer_method="fixed_sequence",
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            valid = controller.calibrate(self.probs[rows], self.labels[rows]).valid_predict_params
        return self.outcome(self.confidence >= min(valid, default=np.inf))

    def oracle(self) -> float:
        curve = gs.deferral.risk_coverage_curve(self.labels, self.probs)
        return max(curve.automated[curve.automated_error <= self.alpha], default=0.0)

    def independent(self, rng: np.random.Generator) -> tuple[NDArray, None]:
        return rng.integers(len(self.labels), size=1241), None

    def patients(self, n_groups: int, size: int | None, likeness: float) -> Draw:
        """Each row is its patient's own case with probability ``likeness``, and otherwise a fresh one."""

        def draw(rng: np.random.Generator) -> tuple[NDArray, NDArray]:
            groups = np.repeat(np.arange(n_groups), size or rng.geometric(0.2, n_groups))
            own, fresh = (rng.integers(len(self.labels), size=k) for k in (n_groups, len(groups)))
            return np.where(rng.random(len(groups)) < likeness, own[groups], fresh), groups

        return draw


def cells(outcomes: list) -> list[str]:
    return [f"{share:.3f} ({broken:.1%})" for share, broken in np.mean(outcomes, axis=0)]


def independent_line(population: Population, runs: int) -> list[str]:
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(runs):
        rows, _ = population.independent(rng)
        outcomes.append(
            [population.ours(rows), population.mapie(rows), population.ours(rows, method="plugin")]
        )
    return [f"{population.alpha:g}", f"{population.oracle():.3f}", *cells(outcomes)]


def grouped_line(population: Population, draw: Draw, runs: int) -> list[str]:
    rng, outcomes = np.random.default_rng(1), []
    for _ in range(runs):
        rows, groups = draw(rng)
        outcomes.append([population.ours(rows, groups=groups), population.ours(rows), population.mapie(rows)])
    return cells(outcomes)


def rare_failures(n_groups: int, expected: float, runs: int) -> str:
    """How often groups of 200 rows certify 5%, when ``expected`` fail whole and the truth is 5.01%."""
    rng, share, outcomes = np.random.default_rng(2), expected / n_groups, []
    if share > 0.05:
        return "n/a"
    cases = ([0, 1] * n_groups, [0.99] * 2 * n_groups)
    everything = gs.deferral.fit_neutral_zone(*cases, method="plugin", deferral_rate=0.0)
    for _ in range(runs):
        usual = rng.binomial(200, (0.0501 - share) / (1 - share), n_groups)
        errors = np.where(rng.random(n_groups) < share, 200, usual)
        weights, groups = np.column_stack([errors, 200 - errors]).ravel(), np.repeat(np.arange(n_groups), 2)
        zone = gs.deferral.fit_neutral_zone(*cases, threshold=0, freq_weights=weights, groups=groups)
        error = everything.evaluate(*cases, freq_weights=weights, groups=groups).automated_error
        outcomes.append([zone.certified, error.high < 0.0501])
    return "{:.1%} ({:.1%})".format(*np.mean(outcomes, axis=0))


def main() -> None:
    options = arguments(__doc__, runs=1000, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    raw = {
        name: Population(*load_probs(options.data, name), alpha) for name, alpha in (SETS | OTHERS).items()
    }
    scaled = {
        name: Population(
            p.labels, gs.calibrators.fit_temperature(p.labels, p.probs).predict(p.probs), p.alpha
        )
        for name, p in raw.items()
    }
    lines = [(name, "temperature-scaled", scaled[name]) for name in SETS]
    lines += [(name, "raw", population) for name, population in raw.items()]
    write(
        "deferral",
        ["population", "probabilities", "alpha", "oracle", "certified", "MAPIE", "plug-in"],
        [[name, kind, *independent_line(population, options.runs)] for name, kind, population in lines],
        "The mean share automated, and in brackets how often the true error exceeded alpha, in "
        f"{options.runs:,} draws of 1,241 rows, with delta = 0.05. MAPIE runs its fixed sequence on its "
        "default grid, and is given its most lenient valid threshold. The oracle knows the population.",
        left=2,
    )
    designs = {
        "300 x 5 rows, all alike": (300, 5, 1.0),
        "300 x 5 rows, 70% alike": (300, 5, 0.7),
        "300 x 5 rows, unrelated": (300, 5, 0.0),
        "300 of unequal size, 70% alike": (300, None, 0.7),
        "50 x 30 rows, 40% alike": (50, 30, 0.4),
    }
    write(
        "deferral-groups",
        ["population", "simulated patients", "with groups", "ignoring groups", "MAPIE"],
        [
            [name, title, *grouped_line(scaled[name], scaled[name].patients(*design), options.runs)]
            for name in SETS
            for title, design in designs.items()
        ],
        "As without groups, for the temperature-scaled sets. 'Alike' is the chance that a row repeats its "
        "patient's own case. Unequal sizes are geometric with mean 5.",
        left=2,
    )
    means = (1, 2, 3, 5, 8)
    write(
        "deferral-rare-groups",
        ["groups", *(f"{mean} fail whole" for mean in means)],
        [
            [n, *(rare_failures(n, mean, 2 * options.runs) for mean in means)]
            for n in (70, 100, 140, 300, 1000)
        ],
        f"The hardest case for groups: false certificates of 5% in {2 * options.runs:,} simulated samples, "
        "where delta allows 5%. Each group has 200 rows, the true error is 5.01%, and a column gives the "
        "mean number of groups that are wrong in every row. All of delta is spent on one threshold. In "
        "brackets: how often the 95% interval of `zone.evaluate` lay wholly below the true error.",
    )


if __name__ == "__main__":
    main()
