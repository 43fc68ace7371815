"""Each of geostat's own adjustments, switched off in a copy of the package.

The table says what it is worth on a design that needs it, and whether its test notices that it is gone.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from metric_intervals import CLASSIFIER, LAWS, LAYOUTS, Layout, targets
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from study import arguments, in_parallel, load_probs, write

import geostat as gs

ROOT = Path(__file__).parent.parent
ALIKE, FEW_SITES = Layout(np.arange(310) // 5, 0.99), Layout(np.arange(300) // 50, 0.05, shares_label=False)
Experiment = Callable[[Path, np.random.Generator, int], float]


def missed(
    law: str, layout: Layout, key: str, title: str, _: Path, rng: np.random.Generator, runs: int
) -> float:
    """For an overall measure, or for one of the last class."""
    is_overall = key in ("accuracy", "log_loss", "l2_error")
    truth, misses = targets(LAWS[law])[title, "before" if is_overall else 2], []
    function = gs.metrics.class_discrimination if key == "auroc" else gs.metrics.class_calibration
    for _ in range(runs):
        labels, logits = LAWS[law].draw(layout, rng)
        cases = (labels, CLASSIFIER.predict(logits))
        if is_overall:
            low, high = gs.metrics.evaluate(*cases, groups=layout.groups).loc[key, ["low", "high"]]
        else:
            low, high = function(*cases, groups=layout.groups).loc[2, [f"{key}_low", f"{key}_high"]]
        misses += [] if np.isnan(low) else [not low <= truth <= high]
    return float(np.mean(misses))


def on_hpc(what: str, folder: Path, rng: np.random.Generator, runs: int) -> float:
    labels, probs = load_probs(folder, "hpc_cv")

    def table(rows: object) -> np.ndarray:
        if what == "log_loss":
            return (
                gs.metrics.evaluate(labels[rows], probs[rows])
                .loc[[what], ["estimate", "low", "high"]]
                .to_numpy()
            )
        results = gs.GeometricCalibrationModel(labels[rows], probs[rows]).fit()
        return np.column_stack([results.params, results.conf_int()])

    truth = table(slice(None))[:, 0]
    _, low, high = np.transpose([table(rng.integers(len(labels), size=150)) for _ in range(runs)], (2, 0, 1))
    return float(((low > truth) | (high < truth)).mean(axis=0).max())


def false_certificates(design: str, _: Path, rng: np.random.Generator, runs: int) -> float:
    """The true error is 5.01%."""
    certified = []
    for _ in range(runs):
        if design == "groups":
            errors = np.where(rng.random(140) < 3 / 140, 200, rng.binomial(200, 0.0293, 140))
            right = np.tile([False, True], 140)
            options = {
                "freq_weights": np.column_stack([errors, 200 - errors]).ravel(),
                "groups": np.arange(280) // 2,
            }
        else:
            options = {"sampling_weights": np.repeat([1.0, 20.0], [300, 35])}
            right = rng.random(335) > np.repeat([0.01, 0.0673], [300, 35])
        certified.append(
            gs.deferral.fit_neutral_zone(right, np.full(len(right), 0.99), threshold=0, **options).certified
        )
    return float(np.mean(certified))


def on_calibrated(what: str, n: int, most_risk: float, _: Path, rng: np.random.Generator, runs: int) -> float:
    alarms = []
    for _ in range(runs):
        risk = most_risk * rng.random(n)
        cases = (rng.random(n) < risk, risk)
        if what == "error":
            alarms.append(gs.metrics.calibration_error_interval(*cases).low > 0)
        else:
            alarms.append(getattr(gs.diagnostics, what)(*cases).pvalue <= 0.05)
    return float(np.mean(alarms))


def on_overconfident(_: Path, rng: np.random.Generator, runs: int) -> float:
    found = [
        gs.metrics.calibration_error_interval(rng.random(100) < 0.015, np.full(100, 1e-4))
        for _ in range(runs)
    ]
    return float(np.mean([not each.low <= 0.0149 <= each.high for each in found]))


def on_audit(_: Path, rng: np.random.Generator, runs: int) -> float:
    """Risks above 10% are all labelled, and one in 20 of the rest."""
    risk = expit(rng.normal(-4, 1.8, 2000 * runs))
    event, weights, misses = rng.random(len(risk)) < risk, np.where(risk > 0.1, 1.0, 20.0), []
    truth = roc_auc_score(event, risk)
    for rows in np.arange(len(risk)).reshape(runs, -1):
        rows = rows[rng.random(2000) * weights[rows] < 1]
        line = gs.metrics.class_discrimination(event[rows], risk[rows], sampling_weights=weights[rows]).loc[1]
        misses.append(not line["auroc_low"] <= truth <= line["auroc_high"])
    return float(np.mean(misses))


def on_small_class(folder: Path, rng: np.random.Generator, runs: int) -> float:
    (labels, probs), misses = load_probs(folder, "imdb"), []
    same = gs.calibrators.GeometricCalibrator(A=[[1.0]], b=[0.0], classes=[0, 1], floor=1e-9)
    for _ in range(runs):
        old, new = (
            np.concatenate([rng.choice(np.flatnonzero(labels == k), n) for k, n in enumerate(sizes)])
            for sizes in [(1000, 15), rng.multinomial(2000, [0.4, 0.6])]
        )
        line = (
            gs.monitoring.estimate_prevalence(labels[old], probs[old], probs[new], calibrator=same)
            .to_frame()
            .loc[1]
        )
        misses.append(not line["low"] <= 0.6 <= line["high"])
    return float(np.mean(misses))


# The name, the file, the text that is replaced and its replacement, the test, the design and the experiment.
ADJUSTMENTS: list[tuple[str, str, str, str, str, str, Experiment]] = [
    (
        "pseudo-observation",
        "inference/means.py",
        "float(down**0.5), float(up**0.5)",
        "0.0, 0.0",
        "no_errors_still_allows",
        "log loss; 310 rows, accurate",
        partial(missed, "accurate", LAYOUTS["310 rows"], "log_loss", "log loss"),
    ),
    (
        "skewness shift",
        "inference/means.py",
        "max(side * skew_share * shift, 0.0)",
        "0.0",
        "long_tail_stretches",
        "log loss; 150 rows of hpc_cv",
        partial(on_hpc, "log_loss"),
    ),
    (
        "pseudo-events in a design effect",
        "inference/design.py",
        "(cluster_variance + pseudo * prior) / (iid_variance + pseudo)",
        "cluster_variance / (iid_variance + 1e-300)",
        "three_pseudo_events",
        "accuracy; 62 patients whose rows are alike",
        partial(missed, "accurate", ALIKE, "accuracy", "accuracy"),
    ),
    (
        "no less variance than independent rows",
        "inference/means.py",
        "max(float(counts @ squares), iid)",
        "float(counts @ squares)",
        "agree_by_chance",
        "log loss; 6 sites",
        partial(missed, "typical", FEW_SITES, "log_loss", "log loss"),
    ),
    (
        "unseen clusters",
        "deferral/tally.py",
        "correlation=None",
        "correlation=1.0",
        "groups_that_fail_whole",
        "certificate; 3 of 140 groups fail whole",
        partial(false_certificates, "groups"),
    ),
    (
        "one more error at the largest weight",
        "inference/proportions.py",
        "extra = event_weight *",
        "extra = 1e-9 + 0.3 *",
        "error_at_the_largest_weight",
        "certificate; an audit",
        partial(false_certificates, "audit"),
    ),
    (
        "HC3 at least the model's",
        "estimation/covariance.py",
        "covariance + shortfall @ shortfall.T",
        "covariance",
        "hc3_is_never_below",
        "worst coefficient; 150 rows of hpc_cv",
        partial(on_hpc, "coefficients"),
    ),
    (
        "scaled profile likelihood",
        "estimation/uncertainty.py",
        "_TOLERATED_EXCESS = 1.15",
        "_TOLERATED_EXCESS = 1e9",
        "scales_the_profile",
        "intercept; 310 rows, accurate",
        partial(missed, "accurate", LAYOUTS["310 rows"], "intercept", "intercept"),
    ),
    (
        "small-sample AUROC",
        "metrics/ranking.py",
        "LEAST_MISRANKED = 10.0",
        "LEAST_MISRANKED = 0.0",
        "few_misranked_cases",
        "AUROC; 310 rows, a class of 3%",
        partial(missed, "rare class", LAYOUTS["310 rows"], "auroc", "AUROC"),
    ),
    (
        "a bin's variance at least its forecasts'",
        "metrics/debiased.py",
        "np.maximum(covariance.diagonal(), least)",
        "covariance.diagonal()",
        "bin_with_no_events_has",
        "l2 error above 0; 100 calibrated risks under 3%",
        partial(on_calibrated, "error", 100, 0.03),
    ),
    (
        "padded bins for upper limits",
        "metrics/debiased.py",
        "self.covariance + np.diag(unseen)",
        "self.covariance",
        "confident_and_right",
        "l2 error; 100 risks of 0.01%, where 1.5% is true",
        on_overconfident,
    ),
    (
        "Bennett's exponent",
        "diagnostics/cumulative.py",
        "statistic * shrink",
        "statistic",
        "one_rare_event",
        "cumulative test; 100 calibrated risks under 0.2%",
        partial(on_calibrated, "cumulative_test", 100, 0.002),
    ),
    (
        "a kernel variance at least the forecasts'",
        "diagnostics/kernel.py",
        "flipped = stretch *",
        "flipped =",
        "absence_of_rare_events",
        "kernel test; 100 calibrated risks under 3%",
        partial(on_calibrated, "kernel_test", 100, 0.03),
    ),
    (
        "an unseen case in a weighted AUROC",
        "metrics/ranking.py",
        "<= 1.5 * ",
        "<= 1e9 * ",
        "no_heavy_event",
        "AUROC; a 5% audit of low risks",
        on_audit,
    ),
    (
        "one more case of each class",
        "monitoring/mixture.py",
        " + unseen)",
        ")",
        "ten_flawless_cases",
        "a class's share; 15 labelled cases of imdb",
        on_small_class,
    ),
]


def experiment(place: int, folder: str, runs: int) -> float:
    warnings.simplefilter("ignore")
    return ADJUSTMENTS[place][-1](Path(folder), np.random.default_rng([2026, place]), runs)


def line(place: int, folder: Path, runs: int) -> list[str]:
    name, file, old, new, test, design, _ = ADJUSTMENTS[place]
    with tempfile.TemporaryDirectory() as copy:
        for part in ("geostat", "tests", "validation"):
            shutil.copytree(ROOT / part, Path(copy, part))
        shutil.copy(ROOT / "pyproject.toml", copy)
        source = Path(copy, "geostat", file)
        assert source.read_text().count(old) == 1, f"{file} has changed; update the text for {name!r}."
        source.write_text(source.read_text().replace(old, new))
        run = partial(subprocess.run, cwd=copy, capture_output=True, text=True)
        code = "import sys; sys.path[:0] = ['.', 'validation']; from adjustments import experiment; "
        code += f"print(experiment({place}, {str(folder.resolve())!r}, {runs}))"
        without = float(run([sys.executable, "-c", code], check=True).stdout)
        status = run(
            [
                sys.executable,
                "-m",
                "pytest",
                "tests/inference",
                "tests/deferral",
                "tests/monitoring",
                "-k",
                test,
            ]
        ).returncode
    return [
        name,
        design,
        f"{experiment(place, str(folder), runs):.1%}",
        f"{without:.1%}",
        "fails" if status == 1 else "PASSES",
    ]


def main() -> None:
    options = arguments(__doc__, runs=600, data=True)
    write(
        "adjustments",
        ["adjustment", "design", "with it", "without it", "its test, without it"],
        in_parallel(line, [(place, options.data, options.runs) for place in range(len(ADJUSTMENTS))]),
        "How often a 95% interval missed, a test at 5% rejected, or a certificate with delta = 5% was "
        f"false, in {options.runs:,} runs. Rows are simulated unless a data set is named. Each design is one "
        "that the adjustment is meant for.",
        left=2,
    )


if __name__ == "__main__":
    main()
