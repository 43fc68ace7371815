"""How the data were written down changes no result and no verdict."""

import json
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geostat as gs
from geostat.cli import main
from geostat.exceptions import CalibrationWarning


@dataclass(frozen=True)
class Cases:
    """Simulated cases. ``classes`` names them in a fixed order, and the last is the event."""

    frame: pd.DataFrame
    classes: tuple
    is_grouped: bool

    @property
    def data(self):
        return self.frame["label"], self.frame[[name for name in self.frame if name in self.classes]]

    @property
    def design(self):
        return {"groups": self.frame["patient"]} if self.is_grouped else {}

    @property
    def event(self):
        """Of no and yes, the event needs no naming."""
        return {} if self.classes == ("no", "yes") else {"event": self.classes[-1]}


def draw(seed):
    """Two or three classes, with scores of two to four decimals, with or without groups."""
    classes = ("no", "yes") if seed % 2 == 0 else ("low", "mid", "high")
    slopes = 0.7 * np.eye(len(classes) - 1)
    frame = gs.datasets.simulate(900, classes=classes, A=slopes, spread=4.0, group_size=2, rng=seed).frame
    probs = frame[list(classes)].round(2 + seed % 3)
    # Where the two largest scores tie, only the order of the columns can choose the predicted class.
    ordered = np.sort(probs, axis=1)
    is_clear = (ordered[:, -1] > ordered[:, -2]) | (len(classes) == 2)
    rng = np.random.default_rng(seed)
    others = {"label": frame["label"], "patient": frame["group"], "sex": rng.choice(["f", "m"], len(frame))}
    return Cases(probs.assign(**others)[is_clear].reset_index(drop=True), classes, is_grouped=seed % 4 >= 2)


def reverse_columns(cases):
    return replace(cases, frame=cases.frame.iloc[:, ::-1])


def shuffle_rows(cases):
    return replace(cases, frame=cases.frame.sample(frac=1, random_state=0).reset_index(drop=True))


def rename_classes(cases):
    names = dict(zip(cases.classes, ("well", "unsure", "ill")[-len(cases.classes) :], strict=True))
    frame = cases.frame.rename(columns=names).replace({"label": names})
    return replace(cases, frame=frame, classes=tuple(names.values()))


def store_as_float32(cases):
    return replace(cases, frame=cases.frame.astype(dict.fromkeys(cases.classes, np.float32)))


def pass_through_float32(cases):
    single = store_as_float32(cases).frame
    return replace(cases, frame=single.astype(dict.fromkeys(cases.classes, np.float64)))


CHANGES = [reverse_columns, shuffle_rows, rename_classes, store_as_float32, pass_through_float32]


def ends(table):
    return table[["estimate", "low", "high"]].to_numpy().ravel()


def overall_measures(cases):
    return ends(gs.metrics.evaluate(*cases.data, **cases.design))


def risk_measures(cases):
    return ends(gs.metrics.risk_measures(*cases.data, **cases.event, **cases.design))


def standard_risk_measures(cases):
    return ends(gs.metrics.risk_measures(*cases.data, **cases.event, **cases.design, intervals="standard"))


def threshold_measures(cases):
    return ends(gs.decisions.threshold_measures(*cases.data, [0.1, 0.3, 0.7], **cases.event, **cases.design))


def calibration_tests(cases):
    tests = gs.diagnostics.cumulative_test, gs.diagnostics.kernel_test
    return [test(*cases.data, **cases.design).pvalue for test in tests]


def subgroup_audit(cases):
    audit = gs.diagnostics.subgroup_audit(*cases.data, cases.frame[["sex"]], **cases.event, **cases.design)
    return [audit.pvalue]


def regularized_map(cases):
    results = gs.GeometricCalibrationModel(*cases.data, **cases.design).fit_regularized()
    return np.sort(results.predict(cases.data[1])[cases.classes[-1]])


def certified_zone(cases):
    zone = gs.calibrate_and_certify(*cases.data, alpha=0.15, **cases.design).zone
    assert zone.certified
    return [zone.confidence_threshold, zone.defer(cases.data[1]).sum()]


def triage(cases):
    targets = {"min_sensitivity": 0.9, "min_specificity": 0.9}
    rule = gs.decisions.fit_triage(*cases.data, **targets, **cases.event, **cases.design)
    assert rule.certified
    return [rule.rule_out, rule.rule_in, *ends(rule.evaluate(*cases.data, **cases.design).to_frame())]


def comparison(cases):
    # Isotonic regression is left out: it ties classes, and such a tie goes to the first column.
    found = gs.compare(*cases.data, methods=["temperature", "platt"], progress=False, **cases.design)
    return found.to_frame().select_dtypes("number").to_numpy().ravel()


PLAN = """
alpha = 0.2
subgroups = ["sex"]
limits = {min_accuracy = 0.7, max_calibration_error = 0.15, min_sensitivity = 0.6, min_auroc = 0.8}
subgroup_limits = {min_accuracy = 0.7}
"""


def study(cases):
    groups = "patient" if cases.is_grouped else None
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.toml")
        plan.write_text("".join(f'{key} = "{name}"' for key, name in cases.event.items()) + PLAN)
        columns = list(cases.data[1])
        report = gs.validate(
            cases.frame, label="label", probs=columns, groups=groups, plan=plan, progress=False
        )
    verdicts = ["pass", "fail", "inconclusive"]
    found = report.verdicts.sort_values("estimate")
    return [*map(verdicts.index, [report.verdict, *found["verdict"]]), *ends(found)]


RESULTS = [
    overall_measures,
    risk_measures,
    standard_risk_measures,
    threshold_measures,
    calibration_tests,
    subgroup_audit,
    regularized_map,
    certified_zone,
    triage,
    comparison,
    study,
]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("result", RESULTS)
def test_a_result_does_not_depend_on_how_the_table_is_laid_out(result, seed):
    cases = draw(seed)
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        expected = result(cases)
        for change in CHANGES:
            found = result(change(cases))
            # The full map's small penalty is on the log-ratios against the last column.
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, err_msg=change.__name__)


def test_where_only_the_order_could_name_the_event_a_warning_says_so():
    risk = np.linspace(0.01, 0.3, 600)
    labels = np.where(np.random.default_rng(0).random(600) < risk, "died", "survived")
    with pytest.warns(CalibrationWarning, match="No event was named, so 'survived' was taken"):
        gs.metrics.risk_measures(labels, pd.DataFrame({"died": risk, "survived": 1 - risk}))


WRITERS = {
    "cases.csv": lambda cases, path: cases.frame.to_csv(path, index=False),
    "cases.tsv.gz": lambda cases, path: shuffle_rows(cases).frame.to_csv(path, sep="\t", index=False),
    "cases.jsonl": lambda cases, path: cases.frame.to_json(path, orient="records", lines=True),
    "cases.xlsx": lambda cases, path: reverse_columns(cases).frame.to_excel(path, index=False),
    "cases.parquet": lambda cases, path: store_as_float32(cases).frame.to_parquet(path),
    "label=yes/sex=f/patient=1/cases.csv": lambda cases, path: cases.frame.to_csv(path, index=False),
    "yes=0.25/high=0.25/cases.parquet": lambda cases, path: cases.frame.to_parquet(path),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 5])
def test_the_commands_give_one_result_whatever_the_files_format_and_folder(seed, tmp_path, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        assert stop.value.code == 0
        return capsys.readouterr().out

    cases, results = draw(seed), {}
    design = ["--groups", "patient"] if cases.is_grouped else []
    for name, write in WRITERS.items():
        path, rule, decided = (
            tmp_path / name,
            tmp_path / "study" / "calibrator.json",
            tmp_path / "decided.csv",
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        write(cases, path)
        printed = run(
            "validate", path, "--label", "label", *design, "--alpha", 0.2, "--json", "-o", rule.parent
        )
        measures = [
            json.loads(printed)["after"]["metrics"][key]["estimate"] for key in ("accuracy", "log_loss")
        ]
        run("apply", rule, path, "-o", decided)
        counts = pd.read_csv(decided).groupby(["label", "sex", "decision"], dropna=False).size()
        results[name] = [gs.load(rule).confidence_threshold, *counts, *measures]
    for name, found in results.items():
        np.testing.assert_allclose(found, results["cases.csv"], rtol=1e-5, err_msg=name)
