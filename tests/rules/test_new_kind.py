"""A kind of rule that geostat has never heard of. All that it needs is in this file."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

import geostat as gs
from geostat import sql
from geostat.deployable import DEFERRED
from geostat.rules.guarantee import AUTOMATED_ERROR, Guarantee
from geostat.tables import Summary, Table


@dataclass(frozen=True, kw_only=True, repr=False)
class MajorityRule(gs.deferral.DecisionRule):
    """Decides the class that is more probable than all the others together, by some lead."""

    _kind = "majority, for a test"

    lead: float
    alpha: float

    def summary(self):
        return Summary("Majority rule", [Table("", ["lead"], [[f"{self.lead:g}"]])])

    def _describe(self, event=None):
        return f"A class is decided if it leads the rest by {self.lead:g}."

    def _choose(self, calibrated):
        leads = 2 * calibrated.values.max(axis=1) - 1 >= self.lead
        return np.where(leads, calibrated.values.argmax(axis=1), DEFERRED)

    def _choose_sql(self, q):
        cases = [(f"2 * {v} - 1 >= {sql.number(self.lead)}", j) for j, v in enumerate(q)]
        return [{"choice": sql.first_place(cases)}]

    @property
    def _targets(self):
        return [Guarantee(AUTOMATED_ERROR, self.alpha, delta=0.05)]


CLASSES = ["a", "b", "c"]
DATA = gs.datasets.simulate(1500, classes=CLASSES, A=[[0.5, 0], [0, 0.5]], spread=6.0)
ROOT = gs.calibrators.TemperatureCalibrator(inverse_temperature=0.5, classes=CLASSES, floor=1e-300)
RULE = MajorityRule(classes=CLASSES, calibrator=ROOT, lead=0.6, alpha=0.125)
# The map takes roots, and a lead of 0.6 is a probability of 0.8.
CALIBRATED = np.sqrt(DATA.probs).div(np.sqrt(DATA.probs).sum(axis=1), axis=0)
IS_DECIDED = CALIBRATED.max(axis=1) >= 0.8
DECISIONS = [name if kept else None for name, kept in zip(CALIBRATED.idxmax(axis=1), IS_DECIDED, strict=True)]
ERROR = (CALIBRATED.idxmax(axis=1) != DATA.labels)[IS_DECIDED].mean()


def test_it_is_saved_and_opened(tmp_path):
    gs.save(RULE, tmp_path / "rule.json")
    assert gs.load(tmp_path / "rule.json") == RULE
    assert gs.load(tmp_path / "rule.json").decide(DATA.probs).tolist() == DECISIONS
    assert 0.2 < IS_DECIDED.mean() < 0.8


def test_it_is_applied_to_a_file(applied):
    assert applied(RULE, DATA.probs)["decision"].tolist() == DECISIONS


def test_it_is_exported(in_sql):
    assert in_sql(RULE, DATA.probs)["decision"].tolist() == DECISIONS


def test_it_is_evaluated():
    assert RULE.evaluate(DATA.labels, DATA.probs).automated_error.estimate == pytest.approx(ERROR)


@pytest.mark.slow
def test_it_is_reported(tmp_path):
    gs.validate(DATA.frame, label="label", calibrator=RULE).save(tmp_path)
    page = " ".join((tmp_path / "report.html").read_text(encoding="utf-8").split())
    assert "leads the rest by 0.6" in page
    assert "at most 12.5%" in page
    found = json.loads((tmp_path / "report.json").read_bytes())["decisions"]
    assert found["measures"]["automated_error"]["estimate"] == pytest.approx(ERROR)
    assert gs.load(tmp_path / "calibrator.json") == RULE


def test_its_guarantee_is_monitored():
    reference, labels, probs = (DATA.labels[:700], DATA.probs[:700]), DATA.labels[700:], DATA.probs[700:]
    assert "error" not in gs.monitoring.monitor(labels, probs, reference=reference, rule=RULE).alarms.index
    broken = gs.monitoring.monitor(np.roll(labels, 1), probs, reference=reference, rule=RULE)
    assert "error above 12.5% among automated cases" in broken.alarms.loc["error", "direction"]
