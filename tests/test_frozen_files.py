"""Files that earlier releases wrote. They are never edited, and never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import geostat as gs
from geostat.cli import main

FIXTURES = Path(__file__).parent / "fixtures"
STUDY = FIXTURES / "reports" / "version-1"
SAVED = sorted(FIXTURES.glob("version-*/*.json"))


def load(name):
    return gs.load(FIXTURES / "version-2" / f"{name}.json")


def leaves(value, path=""):
    """Each value of a JSON document, by its path."""
    if isinstance(value, dict):
        inner = value.items()
    elif isinstance(value, list):
        inner = enumerate(value)
    else:
        return {path: value}
    return {key: leaf for name, each in inner for key, leaf in leaves(each, f"{path}/{name}").items()}


def keys(value, path=""):
    """The paths of a JSON document's keys, whatever the order and number of a list's entries."""
    if isinstance(value, dict):
        return {path}.union(*(keys(each, f"{path}/{name}") for name, each in value.items()))
    if isinstance(value, list):
        return {path}.union(*(keys(each, path) for each in value))
    return {path}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_frozen_file_that_is_saved_again_loses_no_value(path, tmp_path):
    gs.save(gs.load(path), tmp_path / "again.json")
    old = leaves(json.loads(path.read_bytes())["content"])
    new = leaves(json.loads((tmp_path / "again.json").read_bytes())["content"])
    for key, value in old.items():
        expected = pytest.approx(value, rel=1e-12, abs=0) if isinstance(value, float) else value
        assert new[key] == expected, key


def test_a_frozen_triage_rule_opens_whole():
    rule = load("triage")
    # The map takes the root of the odds: 1:25 becomes 1:5, and 9:1 becomes 3:1.
    risks = [1 / 26, 0.5, 0.9]
    assert rule.predict(risks) == pytest.approx([1 / 6, 0.5, 0.75])
    assert rule.decide(risks).tolist() == ["well", None, "ill"]
    assert (rule.rule_out, rule.rule_in, rule.delta) == (0.2, 0.7, 0.1)
    assert (rule.n_groups, rule.effective_size) == (400, 650.5)
    assert [(p.measure, p.target, p.met, p.cases, p.errors) for p in rule.promises] == [
        ("sensitivity", 0.9, True, 200, 11),
        ("ppv", 0.6, True, 120, 30),
    ]


def test_a_frozen_triage_rule_keeps_the_target_that_it_missed():
    rule = load("triage-one-sided")
    assert rule.decide([[0.5, 0.3, 0.2], [0.0, 0.0, 1.0]]).tolist() == ["not 2", None]
    assert [(p.measure, p.needed) for p in rule.promises] == [("npv", None), ("specificity", 2995)]
    assert [p.measure for p in rule.held_promises] == ["npv"]


def test_a_frozen_cost_rule_opens_whole():
    rule = load("costs")
    assert (rule.costs, rule.deferral_cost) == (((0, 1), (9, 0)), 0.45)
    # At a calibrated risk q, "well" costs 9q and "ill" 1 - q. So it defers from 0.05 to 0.55.
    odds = np.array([0.04 / 0.96, 0.06 / 0.94, 0.54 / 0.46, 0.56 / 0.44]) ** 2
    assert rule.decide(odds / (1 + odds)).tolist() == ["well", None, None, "ill"]


def test_a_frozen_shifted_map_is_still_for_its_new_mix():
    # From 1:1 to 1:9, the odds are divided by nine.
    assert load("shifted").predict([0.5, 0.9]) == pytest.approx([0.1, 0.25])


def test_a_frozen_zone_for_an_estimated_mix_opens_whole():
    zone = load("zone-shifted")
    # The calibrated risks are 1/28 and 1/10, and the zone needs a confidence of 0.95.
    assert zone.decide([0.1, 0.5]).tolist() == ["well", None]
    assert (list(zone.prevalence), zone.prevalence_estimated, zone.effective_size) == ([0.9, 0.1], True, 610)
    assert list(zone.warnings) == ["Nearly every automated case is of one class."]


def test_frozen_metadata_comes_back_as_it_was_given():
    calibrator = load("metadata")
    assert calibrator.metadata == {"classifier": 'net "é"', "version": [2, 1], "owner": {"team": "risk"}}
    assert calibrator.predict([90.0]) == pytest.approx([0.75])


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("report", "validate cases.csv --label label --plan plan.toml"),
        ("monitor", "monitor calibrator.json cases.csv log.csv --label label --time date --period month"),
    ],
    ids=["report", "monitor"],
)
def test_a_program_that_reads_the_frozen_json_finds_each_key_today(name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STUDY, tmp_path / "study"))
    with pytest.raises(SystemExit):
        main([*command.split(), "-o", "new"])
    old, new = (json.loads(Path(folder, f"{name}.json").read_bytes()) for folder in (".", "new"))
    del old["document"]  # The pages' wording and layout are no promise.
    assert keys(old) - keys(new) == set()
