"""Estimated class shares, their test, and thresholds certified for a new mix, on real labels."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax
from study import arguments, in_parallel, load_probs, write

import geostat as gs

SEED, ROWS = 2029, 2000
ALPHAS = {"imdb": 0.05, "hpc_cv": 0.1, "pathmnist": 0.05, "cifar10_resnet50": 0.02}
# The event's share before, the distance between the classes in standard deviations, and its share after.
SIMULATED = {"weak": (0.3, 1.0, 0.02), "fair": (0.5, 1.5, 0.1)}


def row_weights(labels: NDArray, shares: NDArray) -> NDArray:
    return (shares / np.bincount(labels))[labels]


def em_with_temperature(labels: NDArray, probs: NDArray, new_probs: NDArray) -> NDArray:
    """EM after a temperature with a bias for each class (Alexandari, Kundaje and Shrikumar 2020)."""
    logs, new_logs = (np.log(each.clip(1e-30)) for each in (probs, new_probs))
    truth = np.eye(probs.shape[1])[labels]

    def loss(theta: NDArray) -> tuple[float, NDArray]:
        fitted = log_softmax(theta[0] * logs + theta[1:], axis=1)
        residuals = np.exp(fitted) - truth
        return -(fitted * truth).sum(), np.append((residuals * logs).sum(), residuals.sum(axis=0))

    theta = minimize(loss, np.eye(probs.shape[1] + 1)[0], jac=True, method="L-BFGS-B").x
    ratios, shares = softmax(theta[0] * new_logs + theta[1:], axis=1) / truth.mean(axis=0), truth.mean(axis=0)
    for _ in range(500):
        shares = shares * (ratios / (ratios @ shares)[:, None]).mean(axis=0)
    return shares


def estimates(
    folder: Path, name: str, concentration: float, sizes: tuple[int, int], seed: int, runs: int
) -> list[str]:
    (labels, probs), rng, found = load_probs(folder, name), np.random.default_rng([SEED, seed]), []
    blurred_warned = []
    for run in range(runs):
        truth = rng.dirichlet(np.full(probs.shape[1], concentration))
        old, new = (
            rng.choice(len(labels), sizes[0]),
            rng.choice(len(labels), sizes[1], p=row_weights(labels, truth)),
        )
        shares = gs.monitoring.estimate_prevalence(labels[old], probs[old], probs[new])
        table, peer = shares.to_frame(), em_with_temperature(labels[old], probs[old], probs[new])
        if run % 5 == 0:
            # The classifier's outputs also lose a fifth of their sharpness.
            blurred = softmax(0.8 * np.log(probs[new].clip(1e-300)), axis=1)
            blurred_warned.append(
                gs.monitoring.estimate_prevalence(labels[old], probs[old], blurred).caution is not None
            )
        found.append(
            [
                ((table["low"] <= truth) & (truth <= table["high"])).mean(),
                ((table["low"] <= truth) & (truth <= table["high"])).iloc[truth.argmax()],
                (table["high"] - table["low"]).mean(),
                np.abs(table["estimate"] - truth).mean(),
                np.abs(peer - truth).mean(),
                shares.pvalue < 0.05,
                shares.caution is not None,
            ]
        )
    covered, largest, width, error, peer_error, *rates = np.mean(found, axis=0)
    errors = [
        f"{100 * width:.1f}",
        f"{100 * error:.2f}",
        f"{100 * peer_error:.2f} ({error / peer_error:.2f})",
    ]
    return [
        f"{name}, sparse" if concentration < 1 else name,
        "{:,} and {:,}".format(*sizes),
        f"{covered:.1%}",
        f"{largest:.1%}",
        *errors,
        *(f"{rate:.1%}" for rate in (*rates, np.mean(blurred_warned))),
    ]


def certificates(folder: Path, name: str, alpha: float, n_new: int, seed: int, runs: int) -> list[str]:
    rng, found = np.random.default_rng([SEED, 1, seed]), []
    if name in SIMULATED:
        before, distance, _ = SIMULATED[name]
        labels = 1 * (np.arange(10_000) < before * 10_000)
        log_odds = distance * (rng.standard_normal(10_000) + distance * (labels - 0.5)) + logit(before)
        probs = softmax(np.outer(log_odds, [0, 1]), axis=1)
    else:
        labels, probs = load_probs(folder, name)
    for run in range(runs):
        truth = np.maximum(rng.dirichlet(np.ones(probs.shape[1])), 1e-6)
        if name in SIMULATED:
            truth = np.array([1 - SIMULATED[name][2], SIMULATED[name][2]])
        weights = row_weights(labels, truth / truth.sum())
        if run % 10 == 0:
            fit = rng.choice(len(labels), ROWS)
            model = gs.GeometricCalibrationModel(labels[fit], probs[fit])
            fitted = model.fit_regularized(progress=False).calibrator
        old, new = rng.choice(len(labels), ROWS), rng.choice(len(labels), ROWS, p=weights)
        source, known = dict(enumerate(np.bincount(labels[fit]) / ROWS)), dict(enumerate(truth))
        shares = gs.monitoring.estimate_prevalence(
            labels[old], probs[old], probs[new[:n_new]], calibrator=fitted
        )
        to_known, to_estimate = (
            gs.calibrators.shift_prevalence(fitted, source, mix) for mix in (known, shares)
        )
        zones = [
            gs.deferral.fit_neutral_zone(labels[old], probs[old], alpha=alpha, calibrator=own, prevalence=mix)
            for own, mix in [
                (fitted, None),
                (to_known, known),
                (to_estimate, shares),
                (to_estimate, shares.estimate),
            ]
        ]
        zones.append(gs.deferral.fit_neutral_zone(labels[new], probs[new], alpha=alpha, calibrator=to_known))
        zones.append(
            gs.deferral.fit_neutral_zone(
                labels, probs, alpha=alpha, method="plugin", calibrator=to_known, prevalence=known
            )
        )
        automated = np.array([weights * ~zone.defer(probs) for zone in zones])
        wrong = np.array([zone.predict(probs).argmax(axis=1) != labels for zone in zones])
        found.append([automated.sum(axis=1), (automated * (wrong - alpha)).sum(axis=1) > 1e-12])
    share, missed = np.mean(found, axis=0)
    cells = (f"{own / share[-1]:.2f} ({rate:.1%})" for own, rate in zip(share[:-1], missed, strict=False))
    return [name, f"{alpha:.0%}", f"{n_new:,}", f"{share[-1]:.2f}", *cells]


def main() -> None:
    options = arguments(__doc__, runs=200, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    mixes = [(name, 1.0, (ROWS, ROWS)) for name in ALPHAS]
    mixes += [("cifar10_resnet50", 0.1, (ROWS, ROWS)), ("cifar10_resnet50", 1.0, (300, ROWS))]
    mixes += [("imdb", 1.0, (ROWS, 40)), ("hpc_cv", 1.0, (ROWS, 100))]
    targets = [(name, alpha, ROWS) for name, alpha in [*ALPHAS.items(), ("hpc_cv", 0.2), ("weak", 0.01)]]
    targets += [("fair", 0.05, 40), ("fair", 0.05, 100)]
    jobs = [(options.data, *mix, seed, options.runs) for seed, mix in enumerate(mixes)]
    write(
        "class-shares",
        [
            "labels",
            "labelled and new rows",
            "coverage",
            "of the largest share",
            "width",
            "error",
            "EM's error (ratio)",
            "p < 0.05",
            "warned",
            "warned if blurred",
        ],
        in_parallel(estimates, jobs),
        f"Means over the classes and {options.runs} runs, with resampled rows, the default map, and shares "
        "from a flat Dirichlet law, or if sparse, one with parameters of 0.1. Widths and absolute errors "
        "are in points. EM follows a bias-corrected temperature. Only the mix changes, but in the last "
        "column the log-probabilities are also multiplied by 0.8, in a fifth as many runs.",
    )
    write(
        "class-mix-certificates",
        [
            "labels",
            "alpha",
            "unlabelled rows",
            "oracle's share",
            "old zone",
            "known mix",
            "estimated mix",
            "estimate taken as known",
            "2,000 new labels",
        ],
        in_parallel(
            certificates,
            [(options.data, *case, seed, options.runs) for seed, case in enumerate(targets)],
        ),
        "The share automated over the oracle's, and in brackets how often the true error exceeded alpha, "
        f"for {options.runs} mixes from a flat Dirichlet law. The map, which serves ten runs, and the "
        "certificate have 2,000 resampled rows each. The oracle has the shifted map, and the best threshold "
        "for the population. The last column also has the map for the known mix. Two classifiers are "
        "simulated: the weak one has an AUROC of 0.76, and its event falls from 30% to 2%; the fair one has "
        "0.86, and its event falls from 50% to 10%.",
    )


if __name__ == "__main__":
    main()
