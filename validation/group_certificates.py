"""False certificates and automation under the two estimands, when rows come in groups."""

import warnings

import numpy as np
from deferral import SETS, Population
from study import arguments, in_parallel, load_probs, write

import geostat as gs

ESTIMANDS = ("row", "group")


def simulated(n_groups: int, huge_share: float, huge_error: float, error: float, runs: int) -> list[str]:
    """Groups of one row, but for a share with 100. Every case has one confidence, and alpha is 5%."""
    rng, certified = np.random.default_rng([n_groups, round(1e4 * error)]), []
    rows = (huge_share * 100 * huge_error + (1 - huge_share) * error) / (1 + 99 * huge_share)
    truths = rows, huge_share * huge_error + (1 - huge_share) * error
    for _ in range(runs):
        is_huge = rng.random(n_groups) < huge_share
        groups = np.repeat(np.arange(n_groups), np.where(is_huge, 100, 1))
        right = rng.random(len(groups)) >= np.where(is_huge, huge_error, error)[groups]
        cases = (right, np.full(len(groups), 0.99))
        certified.append(
            [
                gs.deferral.fit_neutral_zone(*cases, groups=groups, estimand=e, threshold=0).certified
                for e in ESTIMANDS
            ]
        )
    name = f"{n_groups:,} groups; {huge_share:.1%} have 100 rows at {huge_error:.0%} error, "
    name += f"the rest one at {error:.2%}"
    rates = np.mean(certified, axis=0)
    return [
        name,
        *(
            cell
            for truth, rate in zip(truths, rates, strict=True)
            for cell in (f"{truth:.2%}", f"{rate:.1%}" + " false" * (truth > 0.05))
        ),
    ]


def real(population: Population, n_groups: int, runs: int) -> list[str]:
    """A group's size does not depend on its cases, so the two estimands have the same truth."""
    rng, draw, outcomes = np.random.default_rng(n_groups), population.patients(n_groups, None, 0.7), []
    for _ in range(runs):
        rows, groups = draw(rng)
        outcomes.append([population.ours(rows, groups=groups, estimand=estimand) for estimand in ESTIMANDS])
    return [f"{share:.3f} ({false:.1%})" for share, false in np.mean(outcomes, axis=0)]


def main() -> None:
    options = arguments(__doc__, runs=2000, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    designs = [
        (200, 0.005, 0.2, 0.01),
        (200, 0.005, 1.0, 0.0455),
        (1000, 0.005, 1.0, 0.0455),
        (200, 0.051, 1.0, 0.0),
    ]
    write(
        "deferral-huge-groups",
        ["simulated population", "row error", "certified", "group error", "certified"],
        in_parallel(simulated, [(*design, options.runs) for design in designs]),
        f"How often each estimand certifies 5% in {options.runs:,} samples, with all of delta = 5% on one "
        "threshold.",
    )
    raw = {name: load_probs(options.data, name) for name in SETS}
    jobs = [(name, n) for name in SETS for n in (300, 1000)]
    scaled = {
        name: Population(y, gs.calibrators.fit_temperature(y, p).predict(p), SETS[name])
        for name, (y, p) in raw.items()
    }
    found = in_parallel(real, [(scaled[name], n, options.runs // 4) for name, n in jobs])
    write(
        "deferral-estimands",
        ["population", "groups", *(f'estimand="{estimand}"' for estimand in ESTIMANDS)],
        [[name, f"{n:,}", *line] for (name, n), line in zip(jobs, found, strict=True)],
        f"The mean share automated, and how often the error exceeded alpha, in {options.runs // 4} samples "
        "of simulated patients of unequal size, 70% alike, with real labels.",
    )


if __name__ == "__main__":
    main()
