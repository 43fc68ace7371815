"""A million rows with a factor of 50 levels: the fits beside statsmodels and MCGrad, and the audit.

It needs MCGrad, which is not among the extras because it brings in PyTorch.
"""

import logging
import resource
import sys
import time
import timeit
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from statsmodels.discrete.discrete_model import Logit
from study import arguments, machine, write
from threadpoolctl import threadpool_limits

import geostat as gs

N, LEVELS = 1_000_000, 50


def best_time(run: Callable[[], object], repeats: int) -> float:
    """In processor time, so that a long run is not disturbed by other work."""
    with threadpool_limits(1):
        return min(timeit.repeat(run, timer=time.process_time, repeat=repeats, number=1))


def main() -> None:
    rng = np.random.default_rng(21)
    site, z = rng.integers(LEVELS, size=N), 1.5 * rng.standard_normal(N)
    labels = (rng.random(N) < expit(0.8 * z + 0.3 * rng.standard_normal(LEVELS)[site])).astype(int)
    risk, frame = expit(z), pd.DataFrame({"site": pd.Categorical(site)})

    def model() -> gs.GeometricCalibrationModel:
        return gs.GeometricCalibrationModel(labels, risk, covariates=frame)

    def logistic() -> object:
        design = np.column_stack([logit(risk), pd.get_dummies(frame["site"])])
        return Logit(labels, design).fit(disp=False, cov_type="HC0").bse

    fit = best_time(lambda: model().fit().bse, 2)
    regularized = best_time(lambda: model().fit_regularized(progress=False), 1)
    # Before MCGrad is imported, so that it does not count.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    from mcgrad.methods import MCGrad

    def boosted() -> object:
        table = frame.assign(y=labels, risk=risk)
        return MCGrad(lightgbm_params={"n_jobs": 1}).fit(
            table, "risk", "y", categorical_feature_column_names=["site"]
        )

    part = slice(N // 10)
    audit = best_time(lambda: gs.diagnostics.subgroup_audit(labels[part], risk[part], frame[part]), 2)
    pairs = [
        ("fit(), with its standard errors", "statsmodels' Logit, with HC0", fit, best_time(logistic, 1)),
        ("fit_regularized()", "MCGrad", regularized, best_time(boosted, 1)),
        ("subgroup_audit of 100,000 rows", "that fit()", audit, fit),
    ]
    write(
        "covariates-speed",
        ["geostat", "beside", "geostat, s", "the other, s", "ratio"],
        [
            [name, peer, f"{ours:.3g}", f"{other:.3g}", f"{ours / other:.3f}"]
            for name, peer, ours, other in pairs
        ],
        f"{N:,} simulated rows of two classes, with a factor of {LEVELS} levels. Times are the processor's, "
        "on one thread. A ratio below 1 means that geostat is faster. "
        f"With the data and both fits, the process took at most {peak / 1e9:.2f} GB. "
        f"{machine('statsmodels', 'mcgrad')}",
        left=2,
    )


if __name__ == "__main__":
    arguments(__doc__)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    main()
