"""Each of geostat's own adjustments, switched off in a copy of the package.

The table says what it is worth on a design that needs it, and whether its test notices that it is gone.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from designs import Design
from failure_search import Trial, missed
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from study import arguments, load_probs, write

import geostat as gs

ROOT = Path(__file__).parent.parent
PLAIN = Design(
    seed=2000,
    source="simulated",
    classes=2,
    rate=0.4,
    auroc=0.8,
    slope=0.7,
    shift=0.0,
    tie_step=0.0,
    rival=0.5,
    rows=310,
    group_size=1,
    is_uneven=False,
    correlation=0.0,
    weights="none",
    censored=0.0,
    threshold=0.3,
)
ACCURATE = 0.999
Experiment = Callable[[Path, np.random.Generator, int], float]


def searched(figure: str, **changes: object) -> Experiment:
    """One figure of the search for failure, on a plain design with these changes."""

    def experiment(folder: Path, _: np.random.Generator, runs: int) -> float:
        found = Trial(replace(PLAIN, **changes), folder).intervals([figure], runs, 0)[figure]
        return float(missed(found).mean())

    return experiment


def on_hpc(folder: Path, rng: np.random.Generator, runs: int) -> float:
    labels, probs = load_probs(folder, "hpc_cv")

    def table(rows: object) -> np.ndarray:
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


def on_rare_groups(_: Path, rng: np.random.Generator, runs: int) -> float:
    group, alarms = np.repeat(np.arange(600), 5), []
    shops = pd.DataFrame({"shop": (group // 40).astype(str)})
    for _ in range(runs):
        event = (rng.random(600) < 0.02)[group]
        audit = gs.diagnostics.subgroup_audit(event, np.full(len(group), 0.02), shops, groups=group, rng=rng)
        alarms.append(audit.pvalue <= 0.05)
    return float(np.mean(alarms))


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
        searched("overall: log_loss", auroc=ACCURATE),
    ),
    (
        "pseudo-events in a design effect",
        "inference/design.py",
        "(cluster_variance + pseudo * prior) / (iid_variance + pseudo)",
        "cluster_variance / (iid_variance + 1e-300)",
        "three_pseudo_events",
        "accuracy; 62 patients whose rows are alike",
        searched("overall: accuracy", auroc=ACCURATE, group_size=5, correlation=0.99),
    ),
    (
        "pseudo-events of the lighter outcome",
        "inference/proportions.py",
        "np.minimum(*own)",
        "typical",
        "how_light_events_cluster",
        "net benefit; hpc_cv in 73 groups, sampled by risk",
        searched("threshold: net_benefit", **vars(Design.draw(5096))),
    ),
    (
        "unseen clusters",
        "rules/tally.py",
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
        on_hpc,
    ),
    (
        "scaled profile likelihood",
        "estimation/uncertainty.py",
        "_TOLERATED_EXCESS = 1.15",
        "_TOLERATED_EXCESS = 1e9",
        "scales_the_profile",
        "intercept; 310 rows, accurate",
        searched("class: intercept", auroc=ACCURATE),
    ),
    (
        "small-sample AUROC",
        "metrics/ranking.py",
        "LEAST_MISRANKED = 10.0",
        "LEAST_MISRANKED = 0.0",
        "few_misranked_cases",
        "AUROC; 310 rows, a class of 3%",
        searched("class: auroc", auroc=0.95, rate=0.03),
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
        "float(bennett_factor(np.asarray(spread * path.jump / path.variance)))",
        "1.0",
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
        "an unseen difference",
        "inference/means.py",
        "return float(steps.max())",
        "return 0.0",
        "agree_on_every_case",
        "difference of AUROCs; 1,000 rows, and 5% of events change",
        searched("class: auroc, difference", rate=0.03, rows=1000, rival=0.0),
    ),
    (
        "one more event under the curve",
        "metrics/binary.py",
        "self.column) + unseen",
        "self.column)",
        "tiny_risks_with_no_event",
        "E50; hpc_cv, sampled by risk",
        searched("class: e50", source="hpc_cv", classes=4, rate=0.05, rows=800, weights="by risk"),
    ),
    (
        "three heavy cases in a bin",
        "metrics/debiased.py",
        " + gaps.unseen",
        "",
        "bin_of_cases_alone",
        "l2 error; imdb, case-control",
        searched("class: l2_error", **vars(Design.draw(1075))),
    ),
    (
        "an unseen outcome in the intercept",
        "metrics/binary.py",
        "return _with_unseen_outcome(found, one, alpha)",
        "return found",
        "intercept_in_an_audit",
        "intercept; imdb, sampled by risk",
        searched("class: intercept", **vars(Design.draw(3081))),
    ),
    (
        "no credit for correlation",
        "inference/interval.py",
        "min(correlation, 0.0)",
        "correlation",
        "errors_that_move_together",
        "difference of ICIs; hpc_cv, an audit",
        searched("class: ici, difference", **vars(Design.draw(45))),
    ),
    (
        "an audit's variance at least the forecasts'",
        "diagnostics/audit.py",
        "np.maximum(seen, expected)",
        "seen",
        "happen_to_have_no_rare_event",
        "subgroup audit; 600 groups that have a 2% event or not as a whole",
        on_rare_groups,
    ),
    (
        "one more case of each class",
        "monitoring/prevalence.py",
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
    tests = [path.relative_to(ROOT) for path in ROOT.glob("tests/**/test_*.py") if test in path.read_text()]
    with tempfile.TemporaryDirectory() as copy:
        for part in ("geostat", "tests", "validation"):
            shutil.copytree(ROOT / part, Path(copy, part))
        for part in ("pyproject.toml", "conftest.py"):
            shutil.copy(ROOT / part, copy)
        source = Path(copy, "geostat", file)
        assert source.read_text().count(old) == 1, f"{file} has changed; update the text for {name!r}."
        source.write_text(source.read_text().replace(old, new))
        code = (
            "import sys; sys.path[:0] = ['.', 'validation']; import adjustments, pytest; "
            f"status = pytest.main({[*map(str, tests), '--slow', '-k', test]!r}); "
            f"print(int(status), adjustments.experiment({place}, {str(folder.resolve())!r}, {runs}))"
        )
        run = subprocess.run(
            [sys.executable, "-c", code], cwd=copy, capture_output=True, text=True, check=True
        )
    status, without = run.stdout.split()[-2:]
    rates = experiment(place, str(folder), runs), float(without)
    return [name, design, *(f"{rate:.1%}" for rate in rates), "fails" if status == "1" else "PASSES"]


def main() -> None:
    options = arguments(__doc__, runs=200, data=True)
    write(
        "adjustments",
        ["adjustment", "design", "with it", "without it", "its test, without it"],
        [line(place, options.data, options.runs) for place in range(len(ADJUSTMENTS))],
        "How often a 95% interval missed, a test at 5% rejected, or a certificate with delta = 5% was "
        f"false, in {options.runs:,} runs. Rows are simulated unless a data set is named. Each design is one "
        "that the adjustment is meant for.",
        left=2,
    )


if __name__ == "__main__":
    main()
