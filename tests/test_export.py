import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import geostat as gs
from geostat.calibrators import GeometricCalibrator, TemperatureCalibrator
from geostat.exceptions import InputError
from geostat.export.vectors import vectors_for
from geostat.rules.base import parts_of

CLASSES = ["it's", 'a "b"', "x'); DROP TABLE predictions; --"]
DATA = gs.datasets.simulate(3000, classes=CLASSES, spread=4.0)
# Two decimals give zeros, ties between classes, and many rows exactly on a threshold.
COARSE = DATA.probs.round(2)
MAP = GeometricCalibrator(
    A=[[0.8, -0.1], [0.05, 0.7]], b=[0.1, -0.2], classes=CLASSES, reference=CLASSES[1], floor=0.005
)
ROWS = (DATA.labels, COARSE)
SAVED = {
    "map": lambda: MAP,
    "zeros only": lambda: replace(MAP, floor=0.02, floor_zeros_only=True),
    "smoothed": lambda: replace(MAP, smoothing=0.01),
    "temperature": lambda: TemperatureCalibrator(inverse_temperature=0.6, classes=CLASSES, floor=1e-300),
    "zone": lambda: gs.deferral.fit_neutral_zone(*ROWS, alpha=0.1, calibrator=MAP),
    "plug-in zone": lambda: gs.deferral.fit_neutral_zone(*ROWS, alpha=0.07, method="plugin", calibrator=MAP),
    "bare plug-in zone": lambda: gs.deferral.fit_neutral_zone(
        *ROWS, alpha=0.07, method="plugin", sensitivity=3
    ),
    "zone by class": lambda: gs.deferral.fit_neutral_zone(
        *ROWS, alpha=dict(zip(CLASSES, [0.1, None, 0.15], strict=True)), calibrator=MAP
    ),
    "zone that defers all": lambda: gs.deferral.fit_neutral_zone(*ROWS, alpha=1e-4, calibrator=MAP),
    "triage": lambda: gs.decisions.fit_triage(
        *ROWS, CLASSES[0], min_sensitivity=0.97, min_specificity=0.97, calibrator=MAP
    ),
    "triage with no gap": lambda: gs.decisions.fit_triage(
        *ROWS, CLASSES[0], min_sensitivity=0.6, min_specificity=0.6, calibrator=MAP
    ),
    **{
        f"triage that meets at {target}": lambda target=target: gs.decisions.fit_triage(
            *ROWS, CLASSES[1], min_sensitivity=target, min_specificity=0.5, calibrator=SAVED["temperature"]()
        )
        for target in (0.9, 0.97)
    },
    "bare triage": lambda: gs.decisions.fit_triage(
        *ROWS, CLASSES[2], min_sensitivity=0.97, min_specificity=0.97
    ),
    "costs": lambda: gs.decisions.cost_rule([[0, 1, 4], [2, 0, 1], [9, 1, 0]], 0.4, MAP),
    "bare costs": lambda: gs.decisions.cost_rule(1 - np.eye(3), 0.25, classes=CLASSES),
}


def in_sqlite(query, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("predictions", database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, table):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("predictions", table)
        return database.sql(query).df()


@pytest.fixture(params=[in_sqlite, in_duckdb])
def run(request):
    def scored(saved, table, **options):
        query = gs.to_sql(saved, keep=["id"], **options)
        return request.param(query, table.assign(id=range(len(table)))).sort_values("id").set_index("id")

    return scored


def plain(decisions):
    return [None if pd.isna(each) else each for each in decisions]


@pytest.mark.parametrize("kind", SAVED)
def test_sql_gives_the_probabilities_and_the_decisions(kind, run):
    saved = SAVED[kind]()
    table = pd.concat([COARSE, DATA.probs], ignore_index=True)
    found, expected = run(saved, table), saved.predict(table)
    assert_allclose(found[[f"calibrated_{name}" for name in CLASSES]], expected, rtol=0, atol=1e-12)
    if hasattr(saved, "decide"):
        assert plain(found["decision"]) == saved.decide(table).tolist()
        assert found["deferred"].tolist() == saved.defer(table).tolist()
    else:
        assert found["decision"].tolist() == expected.idxmax(axis=1).tolist()


@pytest.mark.parametrize("smoothing", [0.0, 0.01])
def test_logits_of_any_size_are_read(run, smoothing):
    saved = replace(MAP, scale="logit", floor=None, smoothing=smoothing)
    table = pd.DataFrame([[0, 0, 0], [5000, -3, 2], [-900, 900, 0], [1, 2, 3]], columns=CLASSES)
    assert_allclose(run(saved, table).iloc[:, :3], saved.predict(table), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("scale", "factor"), [("percent", 100), ("unnormalized", 7)])
def test_other_scales_are_read_as_the_map_reads_them(run, scale, factor):
    table = (factor * COARSE[:300]).round(6)
    assert_allclose(
        run(replace(MAP, scale=scale), table).iloc[:, :3], MAP.predict(COARSE[:300]), rtol=0, atol=1e-12
    )


def test_one_column_is_the_second_class_and_numbers_stay_numbers(run):
    rule = gs.decisions.cost_rule([[0, 1], [9, 0]])
    found = run(rule, pd.DataFrame({"risk": [0.09, 0.1, 0.11]}), columns=["risk"])
    assert found["decision"].tolist() == [0, 1, 1]


def test_a_row_that_predict_refuses_is_deferred_with_nothing_calibrated(run):
    rows = [[np.nan, 0.5, 0.5], [90, 5, 5], [0.2, 0.2, 0.2], [1.2, -0.2, 0], [0.99, 0.005, 0.005]]
    found = run(SAVED["zone"](), pd.DataFrame(rows, columns=CLASSES))
    assert found["deferred"].tolist() == [1, 1, 1, 1, 0]
    assert found.iloc[:4, :4].isna().all(axis=None)


def test_text_is_never_read_as_a_risk_of_zero():
    query = gs.to_sql(gs.decisions.cost_rule([[0, 1], [9, 0]]), columns=["risk"])
    assert in_sqlite(query, pd.DataFrame({"risk": ["n/a", "", "0.5"]}))["deferred"].tolist() == [1, 1, 0]


def test_a_column_that_is_not_there_is_an_error():
    with pytest.raises(Exception, match="no such column"):
        in_sqlite(gs.to_sql(MAP), pd.DataFrame({"other": [0.5]}))


def test_columns_named_for_the_classes_are_matched_by_name():
    assert gs.to_sql(MAP, columns=CLASSES[::-1]) == gs.to_sql(MAP)


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        (gs.calibrators.fit_isotonic([0, 1], [0.2, 0.8]), {}, "Only a geometric or temperature map"),
        (replace(MAP, classes=["a", "A", "b"], reference=None), {}, "SQL ignores case"),
        (MAP, {"keep": ["Decision"]}, "SQL ignores case"),
        (MAP, {"columns": ["one"]}, "a column for each of the 3"),
    ],
)
def test_what_sql_cannot_do_is_refused(saved, options, message):
    with pytest.raises(InputError, match=message):
        gs.to_sql(saved, **options)


@pytest.mark.parametrize("kind", ["zone", "triage", "costs", "zeros only"])
def test_the_query_passes_its_own_test_vectors(kind, run):
    saved = SAVED[kind]()
    vectors = pd.DataFrame(vectors_for(*parts_of(saved), 3))
    found = run(saved, pd.DataFrame(vectors["input"].tolist(), columns=CLASSES))
    assert_allclose(found.iloc[:, :3], vectors["calibrated"].tolist(), rtol=0, atol=1e-12)
    assert plain(found["decision"]) == plain(vectors["decision"])


def test_the_vectors_catch_a_threshold_that_is_slightly_off():
    zone = SAVED["zone"]()
    vectors = pd.DataFrame(vectors_for(zone, MAP, 3))
    confidence = np.max(vectors["calibrated"].tolist(), axis=1)
    for error in (-1e-3, 1e-3):
        assert ((confidence < zone.confidence_threshold + error) != vectors["decision"].isna()).any()
