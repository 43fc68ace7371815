"""All the risk measures with their intervals, beside scikit-learn's AUROC, and with censoring."""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from study import arguments, best_time, machine, write

import geostat as gs

ROWS = 1_000_000


def main() -> None:
    arguments(__doc__)
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-1.1, 1.2, ROWS))
    ends, losses = rng.exponential(-1 / np.log1p(-risk)), rng.exponential(2.0, ROWS)
    event, weights = ends <= 1, rng.uniform(1, 3, ROWS)

    def with_censoring() -> None:
        gs.metrics.risk_measures(gs.censored(np.minimum(ends, losses), ends <= losses, horizon=1), risk)

    calls = {
        "roc_auc_score": partial(roc_auc_score, event, risk),
        "risk_measures": partial(gs.metrics.risk_measures, event, risk),
        "with sampling weights": partial(gs.metrics.risk_measures, event, risk, sampling_weights=weights),
        "with a third censored": with_censoring,
    }
    times = {name: best_time(call, 2) for name, call in calls.items()}
    rows = [[name, f"{each:.2f}", f"{each / times['roc_auc_score']:.1f}"] for name, each in times.items()]
    note = f"For {ROWS:,} simulated rows with 30% events, the best of two. {machine('scikit-learn')}"
    write("risk-speed", ["", "seconds", "ratio"], rows, note)


if __name__ == "__main__":
    main()
