"""The risk measures of a censored cohort, beside those of one with sampling weights."""

from functools import partial

import numpy as np
from follow_up import cohort
from study import arguments, best_time, machine, write

import geostat as gs


def main() -> None:
    arguments(__doc__)
    rng = np.random.default_rng(3)
    time, status, risk = cohort(rng, 1_000_000, 1.5)
    weighted = partial(gs.metrics.risk_measures, rng.random(len(risk)) < risk, risk)
    plain = best_time(partial(weighted, sampling_weights=rng.uniform(1, 2, len(risk))), 2)
    ours = best_time(lambda: gs.metrics.risk_measures(gs.censored(time, status, 1), risk), 2)
    note = f"Seconds for `risk_measures` on 1,000,000 simulated rows with distinct times. {machine()}"
    rows = [[f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.1f}"]]
    write("follow-up-speed", ["40% censored", "sampling weights", "ratio"], rows, note, left=0)


if __name__ == "__main__":
    main()
