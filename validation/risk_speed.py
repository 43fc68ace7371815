"""All the risk measures with their intervals, beside scikit-learn's AUROC alone."""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from study import arguments, best_time, machine, write

import geostat as gs


def main() -> None:
    arguments(__doc__)
    rng, rows = np.random.default_rng(0), []
    for name, centre in [("3%", -4.1), ("30%", -1.1)]:
        risk = expit(rng.normal(centre, 1.2, 1_000_000))
        event = rng.random(len(risk)) < risk
        ours, peer = (
            best_time(partial(f, event, risk), 3) for f in (gs.metrics.risk_measures, roc_auc_score)
        )
        rows.append([name, f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.1f}"])
    note = f"Seconds for 1,000,000 simulated rows, the best of three. {machine('scikit-learn')}"
    write("risk-speed", ["events", "risk_measures", "roc_auc_score", "ratio"], rows, note)


if __name__ == "__main__":
    main()
