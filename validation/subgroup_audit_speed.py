"""The subgroup audit of 100,000 rows, beside a fit with covariates to 1,000,000."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from study import arguments, best_time, machine, write

import geostat as gs


def main() -> None:
    arguments(__doc__)
    rng, n, part = np.random.default_rng(0), 1_000_000, slice(100_000)
    risk = expit(rng.normal(-1, 1, n))
    labels = rng.random(n) < risk
    site, sex = (pd.Categorical(rng.integers(k, size=n)) for k in (50, 2))
    frame = pd.DataFrame({"site": site, "sex": sex, "age": rng.uniform(20, 90, n)})
    fit = best_time(lambda: gs.GeometricCalibrationModel(labels, risk, covariates=frame[["site"]]).fit(), 3)
    designs = {
        "independent rows": {},
        "groups of 5": {"groups": np.arange(100_000) // 5},
        "sampling weights": {"sampling_weights": rng.uniform(1, 2, 100_000)},
    }
    rows = []
    for name, options in designs.items():
        run = partial(gs.diagnostics.subgroup_audit, labels[part], risk[part], frame[part], **options)
        seconds = best_time(run, 2)
        rows.append([name, f"{seconds:.2f}", f"{fit:.2f}", f"{seconds / fit:.1f}"])
    note = (
        "Seconds to audit 100,000 simulated rows over 50 sites, sex, four bands of age and their pairs, with "
        f"999 resamples; and to fit 1,000,000 rows with an offset for each site. {machine()}"
    )
    write("audit-speed", ["design", "audit", "fit", "ratio"], rows, note)


if __name__ == "__main__":
    main()
