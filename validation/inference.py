"""Coverage of the model's intervals, and the size of its tests, on simulated rows."""

import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax
from sklearn.linear_model import LogisticRegression
from study import arguments, write

import geostat as gs
from geostat.datasets.simulation import draw_labels
from geostat.exceptions import CalibrationWarning, InferenceError

Law = Callable[[NDArray], NDArray]
PAPER = np.array([[0.988, -0.002, -0.017], [-0.044, 1.238, 0.636]])
POINTS = np.array([[0.6, 0.3, 0.1], [0.05, 0.15, 0.8], [0.98, 0.01, 0.01]])


def with_reference(z: NDArray) -> NDArray:
    return softmax(np.column_stack([z, np.zeros(len(z))]), axis=1)


def affine(matrix: NDArray) -> Law:
    return lambda z: with_reference(z @ matrix[:, :-1].T + matrix[:, -1])


def curved(z: NDArray) -> NDArray:
    """No affine map calibrates this: the true log-ratios saturate, and a tenth of the labels are noise."""
    return 0.9 * with_reference(3 * np.tanh(z / 3) + [0.3, -0.2]) + 0.1 / 3


@cache
def best_map(law: Law) -> NDArray:
    """The population optimum, by Gauss-Hermite quadrature and scikit-learn rather than by the package."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    grid = np.array(np.meshgrid(nodes, nodes)).reshape(2, -1).T
    z = grid @ np.linalg.cholesky(4 * (np.eye(2) + 1)).T
    mass = np.outer(weights, weights).ravel()[:, None] * law(z)
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    fit.fit(np.repeat(z, 3, axis=0), np.tile([0, 1, 2], len(z)), sample_weight=mass.ravel())
    matrix = np.column_stack([fit.coef_, fit.intercept_])
    return matrix[:-1] - matrix[-1]


def fit(
    law: Law, n: int, size: int, rng: np.random.Generator, c: int = 3, spread: float = 2.0, **options: object
):
    normals, groups = rng.standard_normal((n, c + 1)), np.arange(n) // size
    if size > 1:
        normals = 0.8**0.5 * rng.standard_normal((n, c + 1))[groups] + 0.2**0.5 * normals
    logits = spread * normals[:, 1:]
    labels = draw_labels(law(logits[:, :-1] - logits[:, -1:]), ndtr(normals[:, 0]))
    model = gs.GeometricCalibrationModel(labels, logits, scale="logit", groups=groups if size > 1 else None)
    return model.fit(**options)


def coverage(name: str, law: Law, n: int, size: int, runs: int, **options: object) -> list[str]:
    target, rng = best_map(law), np.random.default_rng([n, size, len(name)])
    probabilities = affine(target)(np.log(POINTS[:, :2] / POINTS[:, 2:])).ravel()
    truth, hits = np.append(target.ravel(), probabilities), []
    for _ in range(runs):
        results = fit(law, n, size, rng, **options)
        limits = np.vstack(
            [results.conf_int(), results.get_prediction(np.log(POINTS)).conf_int().reshape(-1, 2)]
        )
        hits.append((limits[:, 0] - 1e-9 <= truth) & (truth <= limits[:, 1] + 1e-9))
    rates = np.mean(hits, axis=0)
    parameters = rates[:6][results.bse.to_numpy() > 0]
    return [name, f"{n:,}", *(f"{part.min():.1%} to {part.max():.1%}" for part in (parameters, rates[6:]))]


def rejects(test: Callable[[], object]) -> float:
    try:
        return float(test().pvalue <= 0.05)
    except InferenceError:
        return np.nan


def size_of_tests(n: int, c: int, size: int, spread: float, runs: int) -> list[str]:
    rng, identity = np.random.default_rng([n, c, size]), np.eye(c - 1, c)
    rejected = []
    for _ in range(runs):
        results = fit(affine(identity), n, size, rng, c, spread)
        plain = partial(results.wald_test, (np.eye(identity.size), identity.ravel()))
        cooled = fit(affine(0.7 * identity), n, size, rng, c, spread)
        tests = [results.test_identity, cooled.test_temperature, plain]
        limits = results.conf_int().to_numpy()
        covered = np.mean((limits[:, 0] <= identity.ravel()) & (identity.ravel() <= limits[:, 1]))
        rejected.append([*map(rejects, tests), covered])
    rows = "independent" if size == 1 else f"{-(-n // size)} groups"
    rates = (
        f"{np.nanmean(column):.1%}" + (f" ({refused} refused)" if (refused := np.isnan(column).sum()) else "")
        for column in np.transpose(rejected)
    )
    return [str(c), f"{n:,}", rows, f"{spread:g}", f"{runs:,}", *rates]


def main() -> None:
    runs = arguments(__doc__, runs=2000).runs
    warnings.simplefilter("ignore", CalibrationWarning)
    paper = affine(PAPER)
    write(
        "coverage",
        ["simulated law and fit", "n", "parameters", "calibrated probabilities"],
        [
            coverage("affine (the paper's map)", paper, 1241, 1, runs),
            coverage("affine, nonrobust", paper, 1241, 1, runs, cov_type="nonrobust"),
            coverage("misspecified", curved, 1241, 1, runs),
            coverage("affine, 249 groups", paper, 1241, 5, runs),
            coverage("misspecified, 249 groups", curved, 1241, 5, runs),
            coverage("affine, 300 groups", paper, 1500, 5, runs),
            coverage("the same, ignoring the groups", paper, 1500, 5, runs, cov_type="HC0"),
            coverage("affine, 124 groups", paper, 1240, 10, runs),
            coverage("temperature", affine(0.7 * np.eye(2, 3)), 1241, 1, runs, structure="temperature"),
            coverage(
                "fixed trace", affine(np.array([[0.8, 0.1, 0.3], [0, 1.2, 0]])), 1241, 1, runs, fix_trace=True
            ),
            coverage("penalty on the mean loss", paper, 1241, 1, runs, penalty_scale="mean"),
        ],
        f"How often 95% intervals cover the best affine map, from the worst to the best parameter or "
        f"probability: 3 classes, {runs:,} runs, so a simulation error of {(0.95 * 0.05 / runs) ** 0.5:.1%}. "
        "Rows of a group have a latent correlation of 0.8.",
    )
    designs = [(1241, 3, 1, 2, 5 * runs), (1241, 3, 5, 2, 5 * runs), (1600, 3, 5, 2, 2 * runs)]
    designs += [(1240, 3, 20, 2, runs // 2), (1240, 3, 62, 2, runs // 2), (100, 3, 1, 2, runs // 2)]
    designs += [(3000, 10, 1, 2, runs // 4), (3000, 10, 1, 12, runs // 4), (3000, 10, 5, 4, runs // 4)]
    write(
        "test-size",
        ["c", "n", "rows", "logit sd", "runs", "identity", "temperature", "sandwich alone", "mean coverage"],
        [size_of_tests(*design) for design in designs],
        "How often each test rejects a true hypothesis at the 5% level, on simulated rows. 'Sandwich alone' "
        "is `wald_test` of the identity, which lacks the guards for few groups and few informative rows. The "
        "last column is the mean coverage of the coefficients' 95% intervals.",
        left=3,
    )


if __name__ == "__main__":
    main()
