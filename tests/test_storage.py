import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import geostat as gs
from geostat.exceptions import InputError

FIXTURES = Path(__file__).parent / "fixtures" / "version-1"
DATA = gs.datasets.simulate(800, classes=["chat é", 'a,"b"', "None"], A=[[0.6, 0.1], [0.0, 0.7]], spread=4.0)
MAKERS = {
    "results": lambda y, p: gs.GeometricCalibrationModel(y, p, reference="chat é").fit(),
    "temperature": gs.calibrators.fit_temperature,
    "platt": gs.calibrators.fit_platt,
    "isotonic": gs.calibrators.fit_isotonic,
    "zone": lambda y, p: gs.calibrate_and_certify(y, p, alpha=0.2, fit="full").zone,
    "bare zone": lambda y, p: gs.deferral.fit_neutral_zone(y, p, alpha=dict.fromkeys(DATA.classes, 0.001)),
}


@pytest.fixture
def saved(tmp_path):
    gs.save(MAKERS["zone"](DATA.labels, DATA.probs), tmp_path / "zone.json")
    return tmp_path / "zone.json"


@pytest.mark.parametrize("kind", MAKERS)
def test_a_saved_object_reloads_to_identical_predictions(kind, tmp_path):
    original = MAKERS[kind](DATA.labels, DATA.probs)
    gs.save(original, tmp_path / "map.json")
    loaded = gs.load(tmp_path / "map.json")
    assert loaded == (original.calibrator if kind == "results" else original)
    assert loaded.predict(DATA.probs).equals(original.predict(DATA.probs))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # The odds of 9 become 9^0.5 x e^log(2) = 6.
        ("geometric", 6 / 7),
        ("temperature", 3 / 4),
        # sigmoid(log(9) / 2) = 3/4 against sigmoid(-log(9)) = 1/10.
        ("platt", 0.75 / 0.85),
        ("isotonic", 0.7),
        ("zone", 6 / 7),
    ],
)
def test_the_frozen_files_of_version_1_still_open(name, expected):
    assert gs.load(FIXTURES / f"{name}.json").predict([[0.9, 0.1]])[0, 0] == pytest.approx(expected)


def test_the_frozen_zone_opens_whole():
    zone = gs.load(FIXTURES / "zone.json")
    assert zone.decide([[0.9, 0.1], [0.6, 0.4], [0.0, 1.0]]).tolist() == ["ill", None, None]
    assert (zone.alpha.tolist(), zone.delta, zone.n_groups, zone.cases_needed["well"]) == (
        [0.2, 0.01],
        0.1,
        150,
        900,
    )


def test_reformatting_the_file_does_no_harm(saved):
    original = gs.load(saved)
    text = json.dumps(json.loads(saved.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    saved.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert gs.load(saved) == original


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged: it is not valid JSON"),
        (lambda text: text.replace('"delta": 0.05', '"delta": 0.01'), "does not match its checksum"),
        (lambda text: re.sub('"version": .', '"version": 99', text), "newer than this geostat"),
        (lambda text: "[1, 2]", "not a geostat calibrator"),
    ],
)
def test_a_damaged_or_newer_file_is_named_as_such(saved, change, message):
    saved.write_text(change(saved.read_text()))
    with pytest.raises(InputError, match=message):
        gs.load(saved)


def test_a_failed_save_leaves_the_old_file_and_no_litter(saved, monkeypatch):
    before = saved.read_bytes()

    def fail(descriptor):
        raise OSError("disk full")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        gs.save(MAKERS["platt"](DATA.labels, DATA.probs), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_the_file_holds_no_rows(tmp_path):
    data = gs.datasets.simulate(20_000)
    gs.save(gs.GeometricCalibrationModel(data.labels, data.probs).fit(), tmp_path / "map.json")
    assert (tmp_path / "map.json").stat().st_size < 1000


def test_a_calibrator_cannot_be_changed(saved):
    calibrator = gs.load(saved).calibrator
    with pytest.raises(ValueError, match="read-only"):
        calibrator.A[0, 0] = 2.0
    with pytest.raises(AttributeError):
        calibrator.b = np.zeros(2)


@pytest.mark.slow
def test_applying_a_saved_zone_imports_nothing_heavy(saved):
    program = (
        "import sys, geostat as gs; gs.load(sys.argv[1]).decide([[0.8, 0.1, 0.1]]);"
        "print({'statsmodels', 'sympy', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, saved], text=True).strip() == "set()"


def test_a_saved_zone_gives_its_threshold_as_a_confidence_too(saved):
    zone, (rule,) = gs.load(saved), json.loads(saved.read_text())["content"]["rules"]
    assert rule["confidence"] == pytest.approx(np.cos(np.log(rule["threshold"]) / 2) ** 2)
    by_confidence = zone.predict(DATA.probs).max(axis=1) < rule["confidence"]
    assert by_confidence.equals(zone.defer(DATA.probs))
    assert 0 < by_confidence.mean() < 1


@pytest.mark.parametrize("kind", ["results", "zone"])
def test_metadata_comes_back_and_survives_another_save(kind, tmp_path):
    path, notes = tmp_path / "map.json", {"classifier": 'net "é"', "version": [2, 1]}
    gs.save(MAKERS[kind](DATA.labels, DATA.probs), path, metadata=notes)
    gs.save(gs.load(path), path, metadata={"owner": "risk"})
    assert gs.load(path).metadata == notes | {"owner": "risk"}
    assert json.loads(path.read_text())["version"] == 3


@pytest.mark.parametrize("metadata", [{"x": float("nan")}, {1: "one"}, {"x": object()}, "version 2"])
def test_metadata_that_a_file_cannot_hold_is_refused(saved, metadata):
    with pytest.raises(InputError, match="metadata"):
        gs.save(gs.load(saved), saved, metadata=metadata)


@pytest.mark.parametrize("kind", MAKERS)
def test_one_row_gets_the_very_numbers_that_it_gets_in_a_table(kind):
    fitted = MAKERS[kind](DATA.labels, DATA.probs)
    rows = np.vstack([DATA.probs[:200], [[1, 0, 0], [0.33, 0.33, 0.33], [0.5, 0.5, 1e-200]]])
    for method in ("predict", "decide")[: 1 + hasattr(fitted, "decide")]:
        apply = getattr(fitted, method)
        assert [apply([row]).tolist()[0] for row in rows.tolist()] == apply(rows).tolist()
    with pytest.raises(InputError, match="missing"):
        fitted.predict(np.array([[0.5, np.nan, 0.5]]))
