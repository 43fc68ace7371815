"""What each special solver saves, beside the general Newton solver on the same simulated rows."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from study import arguments, best_time, machine, write
from threadpoolctl import threadpool_limits

import geostat as gs
from geostat.estimation.estimator import Specification, estimate, penalised_loss
from geostat.estimation.jackknife import group_deviations
from geostat.estimation.newton import minimize
from geostat.estimation.rows import MemoryRows
from geostat.inputs.sample import read_sample
from geostat.inputs.transform import LogTransform


def line(task: str, special: object, general: object, repeats: int) -> list[str]:
    first, second = best_time(special, repeats), best_time(general, repeats)
    return [task, f"{first:.3g}", f"{second:.3g}", f"{second / first:.1f}"]


def jackknife(n: int, n_groups: int) -> list[str]:
    data, groups = gs.datasets.simulate(n, classes=2), np.arange(n) % n_groups
    rows = MemoryRows.of(read_sample(data.labels, data.probs, groups=groups), LogTransform(), 1)
    spec, profile = Specification(0.01, 0.01), rows.profile()
    fit, penalty = estimate(rows, profile, spec, n_groups), spec.penalty(profile)

    def one_at_a_time() -> None:
        for group in range(n_groups):
            others = replace(rows, weights=(groups != group).astype(float))
            minimize(penalised_loss(others, penalty, profile), fit.theta, fit.free, profile)

    task = f"jackknife, {n:,} rows in {n_groups} groups: all refits at once, or one at a time"
    return line(task, partial(group_deviations, rows, fit, spec), one_at_a_time, 5)


def regularized(n: int, c: int) -> list[str]:
    data = gs.datasets.simulate(n, classes=c)
    model = gs.GeometricCalibrationModel(data.labels, data.probs)
    task = f"{n:,} rows of {c} classes: fit_regularized with its tuning, or fit at one penalty"
    return line(task, partial(model.fit_regularized, progress=False), partial(model.fit, 10, 10), 1)


def temperature(n: int, c: int) -> list[str]:
    data = gs.datasets.simulate(n, classes=c)

    def general() -> None:
        gs.GeometricCalibrationModel(data.labels, data.probs).fit(0, 0, structure="temperature")

    task = f"a temperature, {n:,} rows of {c} classes: fit_temperature, or fit"
    return line(task, partial(gs.calibrators.fit_temperature, data.labels, data.probs), general, 2)


if __name__ == "__main__":
    arguments(__doc__)
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    rows = [jackknife(500, 50), jackknife(3000, 30), regularized(5000, 30), temperature(10_000, 100)]
    note = f"Simulated data, on one thread. The ratio is the second time over the first. {machine()}"
    write("solvers", ["task", "special solver, s", "general solver, s", "ratio"], rows, note)
