"""Triage's guarantee beside MAPIE's, the closed test's choices, and the speed of the risk measures."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mapie.risk_control import BinaryClassificationController
from numpy.typing import NDArray
from scipy import stats
from scipy.special import expit, logit, ndtri
from study import arguments, in_parallel, load_probs, write

import geostat as gs


@dataclass(frozen=True)
class Population:
    """Labels with their risks, to be sampled at the event's ``rate``."""

    event: NDArray
    risk: NDArray
    rate: float

    @classmethod
    def simulated(cls, rate: float) -> "Population":
        """The model is too extreme, with an AUROC of 0.8."""
        rng, distance = np.random.default_rng(0), 2**0.5 * ndtri(0.8)
        event = np.arange(400_000) % 4 == 0
        signal = rng.standard_normal(len(event)) + distance * (event - 0.5)
        return cls(event, expit(1.25 * distance * signal + logit(rate) + 0.1), rate)

    @classmethod
    def imdb(cls, folder: Path, rate: float) -> "Population":
        labels, probs = load_probs(folder, "imdb")
        return cls(labels == 1, expit(logit(np.clip(probs[:, 1], 1e-9, 1 - 1e-9)) + logit(rate)), rate)


def triage(population: Population, n: int, design: str, runs: int) -> list[str]:
    rng, outcomes = np.random.default_rng([7, n, len(design)]), []
    others, events = (np.sort(population.risk[population.event == j]) for j in (0, 1))
    rate, npv = population.rate, 1 - population.rate / 3

    def truth(threshold: float) -> tuple[float, bool, bool]:
        missed, cleared = (np.searchsorted(risks, threshold) / len(risks) for risks in (events, others))
        out = rate * missed + (1 - rate) * cleared
        return out, missed > 0.1, rate * missed > (1 - npv) * out

    def draw(size: int) -> tuple[NDArray, NDArray]:
        event = np.arange(size) % 2 == 1 if design == "case-control" else rng.random(size) < rate
        return event, np.where(event, rng.choice(events, size), rng.choice(others, size))

    for _ in range(runs):
        (event, risk), options = draw(n), {"prevalence": {1: rate}} if design == "case-control" else {}
        if design == "groups":
            options, copied = {"groups": np.arange(n) // 4}, rng.random(n) < 0.5
            event, risk = (
                np.where(copied, own[options["groups"]], each)
                for own, each in zip(draw(n), (event, risk), strict=True)
            )
        ours, predictive = (
            gs.decisions.fit_triage(event, risk, **target, **options).rule_out
            for target in ({"min_sensitivity": 0.9}, {"min_npv": npv})
        )
        allowed = np.flatnonzero(stats.binom.cdf(np.arange(event.sum()), event.sum(), 0.1) <= 0.05)
        exact = np.sort(risk[event])[allowed[-1]] if len(allowed) else 0.0
        peer = BinaryClassificationController(lambda p: np.column_stack([1 - p, p]), "recall", 0.9, 0.95)
        valid = peer.calibrate(risk, event.astype(int)).valid_predict_params
        outcomes.append(
            [*(truth(t)[:2] for t in (ours, exact, max(valid, default=0.0))), truth(predictive)[::2]]
        )
    return [f"{share:.3f} ({false:.1%})" for share, false in np.mean(outcomes, axis=0)]


def updates(classes: int, shift: float, slope: float, size: int, runs: int) -> list[str]:
    rng, chosen = np.random.default_rng([classes, size]), []
    for _ in range(runs):
        if classes == 2:
            x = rng.normal(-4.1, 1.2, 1000)
            cases = {
                "endog": rng.random(1000) < stats.logistic.cdf(slope * (x + 3) - 3 + shift),
                "exog": stats.logistic.cdf(x),
            }
        else:
            data = gs.datasets.simulate(
                1000,
                classes=classes,
                A=slope * np.eye(classes - 1),
                b=shift * np.eye(classes - 1)[0],
                group_size=size,
                rng=rng,
            )
            cases = {"endog": data.labels, "exog": data.probs, "groups": data.groups if size > 1 else None}
        chosen.append(gs.GeometricCalibrationModel(**cases).fit_update().structure)
    name = "2, with 3% events" if classes == 2 else f"{classes}" + f", in groups of {size}" * (size > 1)
    return [
        name,
        f"{shift:g}",
        f"{slope:g}",
        *(f"{chosen.count(each) / runs:.1%}" for each in ("identity", "intercept", "scalar", "full")),
    ]


def main() -> None:
    options = arguments(__doc__, runs=600, data=True)
    warnings.simplefilter("ignore")
    named = {
        "simulated, 3%": Population.simulated(0.03),
        "simulated, 30%": Population.simulated(0.3),
        "imdb, 3%": Population.imdb(options.data, 0.03),
    }
    jobs = [
        ("simulated, 3%", 5000, "random"),
        ("simulated, 30%", 500, "random"),
        ("imdb, 3%", 5000, "random"),
    ]
    jobs += [("imdb, 3%", 500, "case-control"), ("simulated, 30%", 2000, "groups")]
    found = in_parallel(triage, [(named[name], n, design, options.runs) for name, n, design in jobs])
    write(
        "triage",
        ["events", "sample", "90% sensitivity", "order statistic", "MAPIE", "NPV"],
        [[name, f"{n:,}, {design}", *line] for (name, n, design), line in zip(jobs, found, strict=True)],
        f"The mean share ruled out, and in brackets how often the promise was false, in {options.runs:,} "
        "samples with delta = 5%. The order statistic and MAPIE's controller, on its default grid, ignore "
        "groups. The NPV allows a third of the event's rate.",
        left=2,
    )
    designs = [
        (2, 0, 1, 1),
        (3, 0, 1, 1),
        (10, 0, 1, 1),
        (3, 0, 1, 5),
        (2, 0.7, 1, 1),
        (3, 0.5, 1, 1),
        (3, 0, 0.7, 1),
    ]
    write(
        "updates",
        ["classes", "true shift", "true slope", "identity", "intercept", "scalar", "full"],
        in_parallel(updates, [(*design, options.runs) for design in designs]),
        f"What `fit_update()` chose in {options.runs:,} simulated samples of 1,000 rows.",
    )


if __name__ == "__main__":
    main()
