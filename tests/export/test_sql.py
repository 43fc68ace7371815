from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import geostat as gs
from geostat.calibrators import GeometricCalibrator, TemperatureCalibrator
from geostat.deployable import KINDS
from geostat.exceptions import InputError
from geostat.export.vectors import vectors_for
from geostat.inputs.scores import read_scores
from tests.export.engines import ENGINES

CLASSES = ["it's", 'a "b"', "x'); DROP TABLE predictions; --"]
DATA = gs.datasets.simulate(3000, classes=CLASSES, spread=4.0)
# Two decimals give zeros, ties between classes, and many rows exactly on a threshold.
COARSE = DATA.probs.round(2)
MAP = GeometricCalibrator(
    A=[[0.8, -0.1], [0.05, 0.7]], b=[0.1, -0.2], classes=CLASSES, reference=CLASSES[1], floor=0.005
)
ROWS = (DATA.labels, COARSE)
rng = np.random.default_rng(0)
# Levels that differ only in case or in a space, that need quoting, and that are missing.
OTHERS = pd.DataFrame(
    {
        "shop": rng.choice(np.array(["a", "A", "a ", "o'k\\", "é", None], dtype=object), 3000),
        "age": rng.normal(50, 10, 3000),
        "ward": rng.integers(2, size=3000),
        "is_new": rng.random(3000) < 0.5,
    }
)
PAIR = gs.datasets.simulate(3000, classes=["no", "yes"], spread=4.0)
PAIR_ROWS = (PAIR.labels, PAIR.probs.round(3))


def with_covariates():
    frame = OTHERS.astype({"ward": "category"})
    return gs.GeometricCalibrationModel(*ROWS, covariates=frame).fit(interactions=True).calibrator


def pair_map():
    return gs.GeometricCalibrationModel(*PAIR_ROWS).fit().calibrator


MAKERS = {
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
            *ROWS, CLASSES[1], min_sensitivity=target, min_specificity=0.5, calibrator=kind("temperature")
        )
        for target in (0.9, 0.97)
    },
    "bare triage": lambda: gs.decisions.fit_triage(
        *ROWS, CLASSES[2], min_sensitivity=0.97, min_specificity=0.97
    ),
    "costs": lambda: gs.decisions.cost_rule([[0, 1, 4], [2, 0, 1], [9, 1, 0]], 0.4, MAP),
    "bare costs": lambda: gs.decisions.cost_rule(1 - np.eye(3), 0.25, classes=CLASSES),
    "isotonic": lambda: gs.calibrators.fit_isotonic(*ROWS),
    "platt": lambda: gs.calibrators.fit_platt(*ROWS),
    "covariates": with_covariates,
    "sets": lambda: gs.deferral.fit_prediction_sets(*ROWS, coverage=0.9, per_class=True, calibrator=MAP),
    "zone by subgroup": lambda: gs.deferral.fit_neutral_zone(
        *ROWS, alpha=0.2, calibrator=kind("covariates"), covariates=OTHERS, by="shop"
    ),
    "two: zone": lambda: gs.deferral.fit_neutral_zone(*PAIR_ROWS, alpha=0.05, calibrator=pair_map()),
    "two: triage": lambda: gs.decisions.fit_triage(
        *PAIR_ROWS, min_sensitivity=0.97, min_specificity=0.97, calibrator=pair_map()
    ),
    "two: costs": lambda: gs.decisions.cost_rule([[0, 1], [9, 0]], 0.4, pair_map()),
    "two: sets": lambda: gs.deferral.fit_prediction_sets(*PAIR_ROWS, coverage=0.97, calibrator=pair_map()),
    "two: isotonic": lambda: gs.calibrators.fit_isotonic(*PAIR_ROWS),
    "two: platt": lambda: gs.calibrators.fit_platt(*PAIR_ROWS),
}


@cache
def kind(name):
    return MAKERS[name]()


@pytest.fixture(scope="module")
def start():
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(ENGINES[name]()))


@pytest.fixture(
    params=[
        name if name in ("sqlite", "spark") else pytest.param(name, marks=pytest.mark.slow)
        for name in ENGINES
    ]
)
def engine(request, start):
    return start(request.param)


def scored(engine, saved, table, **options):
    engine.load(table.assign(id=range(len(table))))
    query = gs.to_sql(saved, keep=["id"], **{"dialect": engine.dialect} | options)
    return engine.run(query).set_index("id").sort_index()


def plain(values):
    return [None if pd.isna(each) else each for each in values]


def check(engine, saved, table, **options):
    """Every column is Python's."""
    found = scored(engine, saved, table, **options)
    probs = table[options.get("columns", list(map(str, saved.classes)))].to_numpy()
    covariates = table[list(saved._needs)] if saved._needs else None
    outputs = saved._outputs(
        read_scores(probs, classes=saved._schema, scale=saved.scale, covariates=covariates)
    )
    assert list(found) == [name for name in outputs if name != "reliability"]
    for name, column in found.items():
        if name.startswith("calibrated_"):
            assert_allclose(column.astype(float), outputs[name], rtol=0, atol=1e-12)
        else:
            assert plain(column) == plain(outputs[name])


def rows_for(name, n):
    probs = PAIR.probs if name.startswith("two") else DATA.probs
    return pd.concat([probs[:n].round(2).join(OTHERS[:n]), probs[:n].join(OTHERS[:n])], ignore_index=True)


def test_every_saved_kind_is_tried():
    import_module("geostat.storage")  # It registers them all.
    ours = {name for name, cls in KINDS.items() if cls.__module__.startswith("geostat.")}
    assert {kind(name)._kind for name in MAKERS} == ours


@cache
def vectors_of(name):
    return pd.DataFrame(vectors_for(kind(name), len(kind(name).classes)))


@pytest.mark.parametrize("name", MAKERS)
def test_the_query_passes_its_own_test_vectors(name, engine):
    saved, vectors = kind(name), vectors_of(name)
    table = pd.DataFrame(vectors["input"].tolist(), columns=saved.classes)
    if "covariates" in vectors:
        table = table.join(pd.DataFrame(vectors["covariates"].tolist()))
    found = scored(engine, saved, table)
    calibrated = found.iloc[:, : len(saved.classes)].astype(float)
    assert_allclose(calibrated, vectors["calibrated"].tolist(), rtol=0, atol=1e-12)
    for column in vectors.columns.intersection(found.columns):
        assert plain(found[column]) == plain(vectors[column])


@pytest.mark.slow
@pytest.mark.parametrize("name", MAKERS)
def test_sql_gives_the_probabilities_and_the_decisions_of_coarse_scores(name, engine):
    check(engine, kind(name), rows_for(name, 1000))


@pytest.mark.parametrize("dialect", ENGINES)
def test_each_engine_runs_its_dialect(dialect, start):
    check(start(dialect), kind("two: zone"), rows_for("two", 100))


@pytest.mark.parametrize("name", ["zone by subgroup", "bare triage", "costs", "platt", "two: zone"])
def test_the_default_query_runs_in_three_engines(name, engine):
    dialect = None if engine.dialect in ("sqlite", "duckdb", "postgresql") else engine.dialect
    check(engine, kind(name), rows_for(name, 100), dialect=dialect)


@pytest.mark.parametrize("name", ["bare triage", "zone", "two: triage"])
def test_float32_columns_are_decided_as_doubles_are(name, engine):
    table = rows_for(name, 200)[:200][list(kind(name).classes)]
    single, double = (scored(engine, kind(name), table.astype(dtype)) for dtype in ("float32", "float64"))
    pd.testing.assert_frame_equal(single, double)


@pytest.mark.parametrize("smoothing", [0.0, 0.01])
def test_logits_of_any_size_are_read(engine, smoothing):
    rows = [[0, 0, 0], [5000, -3, 2], [-900, 900, 0], [1, 2, 3], [5e-324, 1e-300, 1], [1e8, -1e8, 0]]
    table = pd.DataFrame(rows, columns=CLASSES)
    for saved in (MAP, kind("platt")):
        check(engine, replace(saved, scale="logit", floor=None, smoothing=smoothing), table)
    check(engine, replace(kind("isotonic"), scale="logit"), table)


@pytest.mark.parametrize(("scale", "factor"), [("percent", 100), ("unnormalized", 7)])
def test_other_scales_are_read_as_the_map_reads_them(engine, scale, factor):
    found = scored(engine, replace(MAP, scale=scale), (factor * COARSE[:100]).round(6))
    assert_allclose(found.iloc[:, :3].astype(float), MAP.predict(COARSE[:100]), rtol=0, atol=1e-12)


@pytest.mark.parametrize("scale", ["probability", "percent", "logit"])
def test_one_column_is_the_second_class(engine, scale):
    risks = np.array([0, 5e-324, -1e-5, 0.09, 0.5, 1 - 1e-12, 1, 1.00001]) * (
        100 if scale == "percent" else 1
    )
    floor = None if scale == "logit" else 1e-6
    saved = GeometricCalibrator(A=[[0.5]], b=[0.2], classes=[0, 1], scale=scale, floor=floor)
    check(engine, saved, pd.DataFrame({"risk": risks}), columns=["risk"])


def test_numbers_stay_numbers(engine):
    rule = gs.decisions.cost_rule([[0, 1], [9, 0]])
    found = scored(engine, rule, pd.DataFrame({"risk": [0.09, 0.1, 0.11]}), columns=["risk"])
    assert found["decision"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["zeros only", "temperature", "bare costs", "isotonic", "platt"])
def test_no_tiny_or_huge_score_stops_the_query(name, engine):
    tiny = [[5e-324, 0.5, 0.5], [5e-324, 0, 1.01], [1e-310, 1e-200, 1]]
    check(engine, kind(name), pd.DataFrame(tiny, columns=CLASSES))
    if name == "zeros only":
        scaled = {"unnormalized": [[1e308, 1, 2], [1e308, 5e-324, 1e300]], "percent": [[5e-324, 40, 60]]}
        for scale, rows in scaled.items():
            check(engine, replace(kind(name), scale=scale), pd.DataFrame(rows, columns=CLASSES, dtype=float))


@pytest.mark.parametrize("scale", ["probability", "unnormalized", "logit"])
def test_a_row_that_predict_refuses_is_deferred_with_nothing_calibrated(engine, scale):
    rows = [[np.nan, 0.5, 0.5], [np.inf, 0, 0], [0.5, -np.inf, 0.5], [1e308, 1e308, 0], [None, None, None]]
    if scale != "logit":
        rows += [[1.2, -0.2, 0], [0, 0, 0]]
    if scale == "probability":
        rows += [[90, 5, 5], [0.2, 0.2, 0.2]]
    fitted = replace(MAP, scale=scale, floor=None if scale == "logit" else 0.005)
    table = pd.DataFrame([*rows, [99, 0, 0] if scale == "logit" else [0.99, 0.005, 0.005]], columns=CLASSES)
    found = scored(engine, replace(kind("zone"), calibrator=fitted), table)
    assert found["deferred"].tolist() == [1] * len(rows) + [0]
    assert found.iloc[:-1, :4].isna().all(axis=None)


def test_a_missing_number_gets_the_overall_map_and_an_infinite_one_no_decision(engine):
    table = COARSE[:2].join(OTHERS[:2]).assign(age=[np.nan, 1e308])
    found = scored(engine, kind("covariates"), table).iloc[:, :3].astype(float)
    with pytest.warns(gs.exceptions.CalibrationWarning):
        assert_allclose(found[:1], kind("covariates").predict(COARSE[:1], covariates=table[:1]), atol=1e-12)
    assert found.iloc[1].isna().all()


def test_text_is_never_read_as_a_risk_of_zero(engine):
    rule, table = gs.decisions.cost_rule([[0, 1], [9, 0]]), pd.DataFrame({"risk": ["n/a", "", "0.5x", "0.5"]})
    if engine.dialect == "postgresql":
        with pytest.raises(Exception, match="operator does not exist"):
            scored(engine, rule, table, columns=["risk"])
    else:
        assert scored(engine, rule, table, columns=["risk"])["deferred"].tolist() == [1, 1, 1, 0]


def test_a_column_that_is_not_there_is_an_error(engine):
    with pytest.raises(Exception, match=r"(?i)column"):
        scored(engine, MAP, pd.DataFrame({"other": [0.5]}))


def test_names_stay_text(engine):
    classes = ["c\\", "`$x` -- %s ?", "q0, GREATEST(q1, q2)", "é{0}\\'"]
    saved = TemperatureCalibrator(inverse_temperature=0.5, classes=classes, columns=list("abcd"), floor=1e-6)
    check(engine, saved, pd.DataFrame(0.1 + 0.6 * np.eye(4), columns=list("abcd")), columns=list("abcd"))


def test_a_filter_on_a_kept_column_reaches_the_table(engine):
    engine.load(COARSE.assign(id=range(len(COARSE))))
    scoring = gs.to_sql(kind("zone"), keep=["id"], dialect=engine.dialect)
    query = f"SELECT * FROM ({scoring}) AS scored WHERE id = 5"
    assert engine.filters_at_the_table(query)
    assert engine.run(query)["id"].tolist() == [5]


@pytest.mark.parametrize("c", [10, pytest.param(120, marks=pytest.mark.slow)])
def test_many_classes_can_be_scored_and_filtered_by_their_decision(engine, c):
    rng, classes = np.random.default_rng(0), [f"c{j}" for j in range(c)]
    A = np.eye(c - 1) + (rng.normal(0, 0.05, (c - 1, c - 1)) if c == 10 else 0)
    fitted = GeometricCalibrator(A=A, b=np.zeros(c - 1), classes=classes, floor=1e-9, floor_zeros_only=True)
    table = pd.DataFrame(rng.dirichlet(np.full(c, 1 / c), 20), columns=classes)
    rule = gs.decisions.cost_rule(1 - np.eye(c), 0.3, fitted)
    check(engine, rule, table)
    query = f"SELECT * FROM ({gs.to_sql(rule, dialect=engine.dialect)}) AS scored WHERE deferred = 1"
    assert len(engine.run(query)) == rule.defer(table).sum()


@pytest.mark.parametrize("dialect", [None, "postgresql", "duckdb", "sqlite", "mysql", "spark"])
@pytest.mark.parametrize("name", ["two: zone", "two: triage", "two: costs", "two: sets"])
def test_a_two_class_rule_is_under_30_lines(name, dialect):
    for columns in (None, ["yes"]):
        assert len(gs.to_sql(kind(name), columns=columns, keep=["id"], dialect=dialect).splitlines()) < 30


def test_columns_named_for_the_classes_are_matched_by_name():
    assert gs.to_sql(MAP, columns=CLASSES[::-1]) == gs.to_sql(MAP)


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (["a", "A", "b"], {}, "SQL ignores case"),
        (CLASSES, {"keep": ["Decision"]}, "SQL ignores case"),
        (CLASSES, {"columns": ["one"]}, "a column for each of the 3"),
        (CLASSES, {"dialect": "oracle"}, "postgresql"),
        (["a", "b", "é" * 27], {"dialect": "postgresql"}, "cuts names at 63 bytes"),
        (["a", "b", "c" * 54], {"dialect": "mysql"}, "at most 64 characters"),
        (["a", "b", "${c}"], {"dialect": "spark"}, "for a variable"),
    ],
)
def test_what_sql_cannot_do_is_refused(classes, options, message):
    with pytest.raises(InputError, match=message):
        gs.to_sql(replace(MAP, classes=classes, reference=None), **options)


def test_the_vectors_catch_a_threshold_that_is_slightly_off():
    zone, vectors = kind("zone"), vectors_of("zone")
    confidence = np.max(vectors["calibrated"].tolist(), axis=1)
    for error in (-1e-3, 1e-3):
        assert ((confidence < zone.confidence_threshold + error) != vectors["decision"].isna()).any()
