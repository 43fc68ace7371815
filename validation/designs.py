"""Study designs drawn at random: a population whose every figure is known, and a way to sample from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.special import ndtr, ndtri, softmax
from study import load_probs

import geostat as gs

SIGNALS = 2500  # For each class of a simulated population.


@dataclass(frozen=True)
class Design:
    """The last class is the event. With censoring, the first is no event, and others compete with it."""

    seed: int
    source: str  # "simulated", or the name of a real data set.
    classes: int
    rate: float
    auroc: float
    slope: float
    shift: float
    tie_step: float  # Log-odds are rounded to multiples of this.
    rival: float  # The noise that a second model adds to the log-odds. With 0, it changes only a few cases.
    rows: int
    group_size: int
    is_uneven: bool
    correlation: float  # Of the latent variables behind a group's labels, and behind its scores.
    weights: str
    censored: float
    threshold: float  # The share of cases that are called positive.

    @classmethod
    def draw(cls, seed: int) -> "Design":
        rng = np.random.default_rng([seed, 0])

        def between(low: float, high: float) -> float:
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        def one_of(*choices: object) -> object:
            return choices[rng.integers(len(choices))]

        source = one_of(*["simulated"] * 8, "imdb", "hpc_cv")
        rows, rate = round(between(200, 3000)), between(0.015, 0.5)
        rate = max(rate, 12 / rows)
        group_size = round(between(2, rows / 8)) if rng.random() < 0.4 else 1
        weights = one_of("none", "none", "none", "none", "audit", "by risk", "case-control", "random")
        censored = rng.uniform(0.1, 0.6) if rng.random() < 0.25 and weights != "case-control" else 0.0
        return cls(
            seed=seed,
            source=source,
            classes={"imdb": 2, "hpc_cv": 4}.get(source) or one_of(2, 2, 3),
            rate=rate,
            auroc=float(ndtr(rng.uniform(ndtri(0.6), ndtri(0.98)))),
            slope=one_of(1.0, between(0.6, 1.4), between(0.6, 1.4)),
            shift=one_of(0.0, rng.normal(0, 0.4)),
            tie_step=one_of(0.0, 0.0, 0.0, 0.25, 1.0),
            rival=one_of(0.0, between(0.1, 1.5), between(0.1, 1.5), between(0.1, 1.5)),
            rows=rows,
            group_size=group_size,
            is_uneven=rng.random() < 0.5,
            # Large groups are sites, which differ a little. Small ones are patients, whose rows can be alike.
            correlation=between(0.01, 0.9 if group_size < 10 else 0.2),
            weights=weights,
            censored=censored,
            threshold=float(np.clip(rate * between(0.5, 4), 0.03, 0.7)),
        )

    def __str__(self) -> str:
        words = [f"{self.rows:,} rows", f"{self.rate:.1%} events", f"{self.classes} classes"]
        words.append(f"AUROC {self.auroc:.2f}" if self.source == "simulated" else self.source)
        if self.group_size > 1:
            kind = "uneven groups" if self.is_uneven else "groups"
            words.append(f"{self.rows // self.group_size} {kind} (correlation {self.correlation:.2f})")
        if self.weights != "none":
            words.append(f"weights: {self.weights}")
        if self.censored:
            words.append(f"{self.censored:.0%} censored")
        if self.tie_step and self.source == "simulated":
            words.append("ties")
        if not self.rival:
            words.append("few cases differ")
        return ", ".join(words)


class Population:
    """Rows with their ``shares`` of the population, sorted by class and then by that class's probability."""

    def __init__(self, design: Design, folder: Path) -> None:
        self.design, rng = design, np.random.default_rng([design.seed, 1])
        others = np.arange(design.classes - 1, 0, -1.0) ** 2
        self.prevalence = np.append((1 - design.rate) * others / others.sum(), design.rate)
        labels, logits, shares = (
            self._simulated(rng) if design.source == "simulated" else self._real(folder, rng)
        )
        shares = shares * (self.prevalence / np.bincount(labels, shares))[labels]
        probs, is_event = softmax(logits, axis=1), labels == design.classes - 1
        if design.rival:
            logits[:, -1] += design.rival * rng.standard_normal(len(labels))
        else:
            logits[:, -1] += 3.0 * (rng.random(len(labels)) < np.where(is_event, 0.05, 0.002))
        order = np.lexsort((probs[np.arange(len(labels)), labels], labels))
        self.labels, self.shares = labels[order], shares[order]
        self.probs, self.rival = probs[order], softmax(logits, axis=1)[order]

    def _simulated(self, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
        """Normal signals about each class's mean. A signal has a row for each class, at its true chance."""
        design, c = self.design, self.design.classes
        separation = ndtri(design.auroc)
        signals = separation * np.repeat(np.eye(c), SIGNALS, axis=0) + rng.standard_normal((c * SIGNALS, c))
        likelihoods = softmax(separation * signals, axis=1)
        logits = np.log(likelihoods * self.prevalence)
        logits = logits - logits[:, :1]
        # A slope turns the log-odds about their mean, so that it leaves the level roughly as it was.
        centre = np.average(logits, axis=0, weights=likelihoods @ self.prevalence)
        logits = centre + (logits - centre) / design.slope
        logits[:, -1] += design.shift
        if design.tie_step:
            logits[:, 1:] = design.tie_step * (
                np.floor(logits[:, 1:] / design.tie_step) + 0.3 + 0.1 * np.arange(c - 1)
            )
        return np.tile(np.arange(c), len(signals)), np.repeat(logits, c, axis=0), likelihoods.ravel()

    def _real(self, folder: Path, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
        """A classifier's outputs and real labels, moved to the design's prevalence."""
        labels, probs = load_probs(folder, self.design.source)
        rows = rng.permutation(len(labels))[:10_000]
        logits = np.log(np.maximum(probs, 1e-9) * self.prevalence / np.bincount(labels))
        return labels[rows], logits[rows], np.ones(len(rows))

    def quantile(self, values: NDArray, share: float) -> float:
        """Halfway from the quantile to the next value, so that no case ties with it."""
        value = np.quantile(values, share, weights=self.shares, method="inverted_cdf")
        value = min(value, np.unique(values)[-2])
        return float((value + values[values > value].min()) / 2)

    @cached_property
    def chances(self) -> NDArray:
        """Each row's chance of being labelled."""
        kind, risk, confidence = self.design.weights, self.probs[:, -1], self.probs.max(axis=1)
        if kind == "audit":
            return np.where(confidence < self.quantile(confidence, 0.25), 1.0, 0.1)
        if kind == "by risk":
            return np.clip(risk / self.quantile(risk, 0.95), 0.02, 1.0)
        if kind == "case-control":
            return (self.prevalence.min() / self.prevalence)[self.labels]
        if kind == "random":
            return np.random.default_rng([self.design.seed, 2]).choice([1.0, 0.5, 0.15], len(risk))
        return np.ones(len(risk))

    @cached_property
    def _ends(self) -> NDArray:
        return np.cumsum(self.shares)

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, object, dict]:
        """The rows of one sample, their outcomes, and the arguments that say how they were sampled.

        Each row has the population's law, however alike a group's rows are.
        """
        design, options = self.design, {}
        n = round(design.rows / (self.shares @ self.chances))
        latent = rng.standard_normal((2, n))
        if design.group_size > 1:
            count = design.rows // design.group_size
            sizes = np.geomspace(1, 10 if design.is_uneven else 1, count)
            groups = np.searchsorted(np.cumsum(sizes) / sizes.sum(), (np.arange(n) + 0.5) / n)
            shared = rng.standard_normal((2, count))[:, groups]
            latent = design.correlation**0.5 * shared + (1 - design.correlation) ** 0.5 * latent
        starts = np.cumsum(self.prevalence) - self.prevalence
        labels = np.searchsorted(starts, ndtr(latent[0]), "right") - 1
        places = starts[labels] + ndtr(latent[1]) * self.prevalence[labels]
        rows = np.minimum(np.searchsorted(self._ends, places), len(self.labels) - 1)
        kept = rng.random(n) < self.chances[rows]
        rows = rows[kept]
        if design.group_size > 1:
            options["groups"] = groups[kept]
        if design.weights == "case-control":
            options["prevalence"] = dict(enumerate(self.prevalence))
        elif design.weights != "none":
            options["sampling_weights"] = 1 / self.chances[rows]
        return rows, self._followed(rows, rng) if design.censored else self.labels[rows], options

    def _followed(self, rows: NDArray, rng: np.random.Generator) -> object:
        """The horizon is 24 months, and times are whole months. Higher risks have their events sooner."""
        labels = self.labels[rows]
        ends = np.where(labels > 0, np.ceil(24 * rng.random(len(rows)) ** (1 + self.probs[rows, -1])), 25)
        lost = np.ceil(rng.exponential(24 / self._censoring_rate, len(rows))) - 0.5
        return gs.censored(np.minimum(ends, lost), np.where(ends <= lost, labels, 0), horizon=24)

    @cached_property
    def _censoring_rate(self) -> float:
        def censored(rate: float) -> float:
            followed = self.prevalence[0] * np.exp(-rate) - (1 - self.prevalence[0]) * np.expm1(-rate) / rate
            return 1 - followed - self.design.censored

        return optimize.brentq(censored, 1e-3, 10)
