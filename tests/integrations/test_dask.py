"""The in-memory model is the oracle: it is itself tested against statsmodels."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, futures_of, wait
from numpy.testing import assert_allclose

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError, SeparationError
from geostat.integrations.dask import DaskCalibrationModel, predict, score

CLASSES = ["low", "mid", "high"]
FORMULA = "label ~ low + mid + high"


def rows(n=3000):
    """Simulated rows in random order, so that every group spans partitions."""
    data = gs.datasets.simulate(n, classes=CLASSES, A=[[0.7, 0.1], [0, 1.2]], b=[0.3, 0], group_size=5)
    frame = data.frame.sample(frac=1, random_state=0).reset_index(drop=True)
    return frame.assign(count=np.random.default_rng(0).integers(0, 4, n))


def split(frame, npartitions=4):
    return dd.from_pandas(frame, npartitions=npartitions, sort=False)


def both(frame, formula=FORMULA, **options):
    return (
        DaskCalibrationModel.from_formula(formula, split(frame), **options),
        gs.GeometricCalibrationModel.from_formula(formula, frame, **options),
    )


def assert_same_fit(ours, expected):
    assert type(ours) is type(expected)
    assert list(ours.params.index) == list(expected.params.index)
    assert_allclose(ours.params, expected.params, rtol=0, atol=1e-8)
    assert_allclose(ours.cov_params(), expected.cov_params(), rtol=0, atol=1e-8 * expected.bse.max() ** 2)


def write_files(frame, folder, n_files=4):
    for k, positions in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        frame.iloc[positions].to_parquet(folder / f"part{k}.parquet", index=False)
    return folder


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({}, {}),
        ({}, {"cov_type": "nonrobust", "lambda1": 0, "lambda2": 0}),
        ({"groups": "group"}, {}),
        ({"groups": "group", "freq_weights": "count", "reference": "low"}, {"penalty_scale": "mean"}),
        ({"floor": 0.01}, {"structure": "scalar"}),
        ({}, {"fix_trace": True, "min_eigenvalue": 0.1}),
    ],
)
def test_the_fit_equals_the_one_in_memory(options, arguments):
    ours, expected = (model.fit(**arguments) for model in both(rows(), **options))
    assert_same_fit(ours, expected)
    assert ours.model._source.size == expected.model._source.size
    assert ours.test_identity().statistic == pytest.approx(expected.test_identity().statistic)


def test_the_summary_is_the_one_in_memory():
    ours, expected = (model.fit() for model in both(rows(), freq_weights="count"))
    assert ours.summary().as_text() == expected.summary().as_text()
    assert ours.t_test("b[low] = 0").pvalue == pytest.approx(expected.t_test("b[low] = 0").pvalue)


def test_the_summary_says_that_its_reference_ece_ignores_groups():
    summary = both(rows(), groups="group")[0].fit().summary()
    assert "treats the rows as independent" in summary.tables[-1].note


@pytest.mark.parametrize("kind", ["text", "category", "float", "long"])
def test_groups_of_any_type_are_joined_across_partitions(kind, tmp_path):
    frame = rows()
    expected = gs.GeometricCalibrationModel.from_formula(FORMULA, frame, groups="group").fit()
    text = "p" + frame["group"].astype(str)
    frame["group"] = {"float": frame["group"] / 2, "long": frame["group"] + 2**62}.get(kind, text)
    data = dd.read_parquet(write_files(frame, tmp_path))
    # Each partition then has categories of its own.
    data = data.astype({"group": "category", "label": "category"}) if kind == "category" else data
    assert_same_fit(DaskCalibrationModel(data, "label", CLASSES, groups="group").fit(), expected)


def test_the_default_floor_follows_all_the_partitions():
    frame = rows()
    frame.loc[0, CLASSES] = [0.0, 0.5, 0.5]
    frame.loc[2999, CLASSES] = [2e-9, 0.5, 0.5 - 2e-9]
    ours, expected = (model.fit(cov_type="HC0") for model in both(frame))
    assert (ours.calibrator.floor, ours.calibrator.floor_zeros_only) == (1e-9, False)
    assert "1 cells raised to 1e-09" in ours.summary().as_text()
    assert_same_fit(ours, expected)


def test_positions_are_read_from_all_the_labels_when_a_partition_has_no_zero():
    frame = rows()
    frame["label"] = pd.Index(CLASSES).get_indexer(frame["label"])
    frame = frame.sort_values("label", ignore_index=True)
    assert_same_fit(*(model.fit() for model in both(frame)))


def test_logits_and_a_single_column_are_read_as_in_memory():
    frame = rows()
    frame = frame.assign(event=frame["label"] == "high", logit=np.log(frame["high"] / (1 - frame["high"])))
    ours, expected = (model.fit() for model in both(frame, "event ~ logit", scale="logit"))
    assert_same_fit(ours, expected)
    assert_allclose(ours.predict(split(frame)["logit"]).compute(), expected.predict(), atol=1e-9)
    with pytest.warns(CalibrationWarning, match="look like probabilities"):
        DaskCalibrationModel(split(frame), "label", CLASSES, scale="logit")


def test_dropped_rows_and_partitions_left_empty_are_counted():
    frame = rows()
    frame.loc[:800, "low"] = np.nan
    frame.loc[1000, "label"] = None
    frame.loc[2000, "group"] = np.nan
    ours, expected = (model.fit() for model in both(frame, groups="group", missing="drop"))
    assert_same_fit(ours, expected)
    assert "2,197 used, 803 dropped" in ours.summary().as_text()
    pd.testing.assert_frame_equal(ours.predict().compute(), expected.predict(), atol=1e-9)


def test_a_filter_may_leave_partitions_empty():
    frame = rows().assign(row=np.arange(3000))
    data = split(frame)
    ours = DaskCalibrationModel(data[data["row"] >= 1600], "label", CLASSES).fit()
    assert_same_fit(ours, gs.GeometricCalibrationModel.from_formula(FORMULA, frame[1600:]).fit())
    with pytest.raises(InputError, match="no usable rows"):
        DaskCalibrationModel(data[data["row"] < 0], "label", CLASSES)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("low", 2.0, "sums to"),
        ("low", -1.0, "negative"),
        ("mid", np.nan, "missing value in the probabilities"),
        ("label", None, "missing value in the labels"),
        ("label", "other", "has the label 'other'"),
        ("count", -1, "has the weight -1"),
    ],
)
def test_an_error_names_the_first_faulty_row_of_the_whole_data(column, value, message, tmp_path):
    frame = rows()
    frame.loc[[1717, 2900], "count"] = 1
    frame.loc[[1717, 2900], column] = value
    with pytest.raises(InputError, match=rf"^Row 1717 \(index 217\) .*{message}"):
        DaskCalibrationModel(write_files(frame, tmp_path), "label", CLASSES, freq_weights="count")


def test_text_among_the_scores_is_named_by_its_row_in_the_whole_data():
    frame = rows().astype({"mid": str})
    frame.loc[1717, "mid"] = "n.a."
    with pytest.raises(InputError, match="Row 1717, column 'mid'"):
        DaskCalibrationModel(split(frame), "label", CLASSES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": "truth"}, "no column 'truth'"),
        ({"columns": ["low", "low"]}, "used twice"),
        ({"columns": []}, "no columns"),
        ({"columns": {"low", "mid"}}, "in order"),
        ({"groups": np.arange(3)}, "name of a column"),
        ({"scale": "odds"}, "scale must be"),
        ({"floor": 0.4}, "floor must be"),
        ({"reference": "other"}, "not one of the classes"),
        ({"columns": [f"p{j}" for j in range(51)]}, "at most 50 classes"),
    ],
)
def test_a_bad_argument_is_refused_before_any_row_is_read(arguments, message):
    meta = rows(5).assign(**{f"p{j}": 0.0 for j in range(51)})[:0]
    unreadable = dd.from_map(lambda _: 1 / 0, [0], meta=meta)
    with pytest.raises(InputError, match=message):
        DaskCalibrationModel(unreadable, **{"label": "label", "columns": CLASSES, **arguments})


def test_what_needs_the_rows_in_memory_is_refused(tmp_path):
    model = both(rows())[0]
    with pytest.raises(InputError, match="memory"):
        model.fit_regularized()
    with pytest.raises(InputError, match="not in memory"):
        model.fit().get_prediction()
    with pytest.raises(InputError, match="need no Dask"):
        DaskCalibrationModel(rows(), "label", CLASSES)
    with pytest.raises(InputError, match=r"integrations\.dask"):
        gs.GeometricCalibrationModel(rows()["label"], split(rows())[CLASSES])
    with pytest.raises(InputError, match="Cannot read Parquet files"):
        DaskCalibrationModel(tmp_path, "label", CLASSES)


def test_data_that_change_under_the_model_are_noticed():
    frame, cut = rows(), []
    model = DaskCalibrationModel(dd.from_map(lambda k: frame[k + len(cut) :], [0]), "label", CLASSES)
    cut.append(1)
    with pytest.raises(InputError, match="changed between two passes"):
        model.fit()


def test_separation_is_named():
    frame = rows(200)
    frame["label"] = frame[CLASSES].idxmax(axis=1)
    with pytest.raises(SeparationError):
        both(frame)[0].fit(0, 0)


def test_prediction_is_lazy_and_matches_columns_by_name(tmp_path):
    frame = rows().set_axis(np.arange(3000) * 2)
    results = both(frame)[0].fit()
    expected = results.predict(frame)
    lazy = results.predict(split(frame[["high", "label", "low", "mid"]]))
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    assert_allclose(predict(results.calibrator, write_files(frame, tmp_path)).compute(), expected)


def test_a_map_fitted_on_arrays_takes_the_columns_in_the_order_given():
    frame = rows()
    halve = gs.calibrators.GeometricCalibrator(A=np.eye(2) / 2, b=[0, 0], classes=range(3))
    roots = np.sqrt(frame[CLASSES[::-1]].to_numpy())
    assert_allclose(
        predict(halve, split(frame), CLASSES[::-1]).compute(), roots / roots.sum(1, keepdims=True)
    )


def test_an_error_in_prediction_names_the_partition_and_the_index():
    frame = rows()
    results = both(frame)[1].fit()
    frame.loc[1717, "low"] = np.nan
    with pytest.raises(InputError, match=r"In partition 2.*Row 217 \(index 1717\)"):
        predict(results, split(frame)).compute()


@pytest.mark.parametrize("calibrated", [False, True])
def test_the_scores_equal_those_in_memory(calibrated):
    frame = rows()
    results = both(frame)[1].fit() if calibrated else None
    labels, weights = frame["label"], {"freq_weights": frame["count"]}
    probs = results.predict(frame) if calibrated else frame[CLASSES]
    expected = {
        "accuracy": np.average(probs.idxmax(axis=1) == labels, weights=frame["count"]),
        "log_loss": gs.metrics.log_loss(labels, probs, **weights),
        "brier_score": gs.metrics.brier_score(labels, probs, **weights),
        "ece": gs.metrics.calibration_error(labels, probs, bins=7, **weights),
    }
    found = score(split(frame, 11), "label", CLASSES, calibrator=results, bins=7, freq_weights="count")
    assert found.to_dict() == pytest.approx(expected, abs=1e-12)


# Seconds. On a busy machine a new worker can take minutes to import its libraries.
PATIENCE = 600


@pytest.fixture(scope="module")
def cluster():
    limits = ("comm.timeouts.connect", "comm.timeouts.tcp", "scheduler.worker-ttl")
    settings = {f"distributed.{name}": f"{PATIENCE}s" for name in limits}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Even with no dashboard, a scheduler serves HTTP on one fixed port, which tests in parallel would share.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with dask.config.set(settings), LocalCluster(**options) as running:
        yield running


class RestartingClient(Client):
    """Restarts the worker that holds the third computation's result, which must then be computed again."""

    calls = 0

    def get(self, graph, keys, **options):
        self.calls += 1
        if self.calls != 3:
            return super().get(graph, keys, **options)
        futures = super().get(graph, keys, sync=False, **options)
        # A result is held until it is gathered, so some worker has one however slow the machine is.
        wait(futures)
        holder = next(worker for workers in self.who_has(futures_of(futures)).values() for worker in workers)
        self.restart_workers([holder], timeout=PATIENCE)
        self.wait_for_workers(2, timeout=PATIENCE)
        return self.gather(futures)


@pytest.mark.slow
def test_two_workers_give_the_fit_in_memory(cluster, tmp_path):
    frame = rows()
    expected = gs.GeometricCalibrationModel.from_formula(FORMULA, frame, groups="group")
    with Client(cluster) as client:
        model = DaskCalibrationModel(write_files(frame, tmp_path), "label", CLASSES, groups="group")
        assert_same_fit(model.fit(), expected.fit())
        with pytest.warns(CalibrationWarning, match="independent"):
            assert_same_fit(model.fit(cov_type="HC0"), expected.fit(cov_type="HC0"))
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert [count > 0 for count in executed.values()] == [True, True]


@pytest.mark.slow
def test_restarting_a_worker_during_the_fit_changes_nothing(cluster, tmp_path):
    frame = rows()
    expected = gs.GeometricCalibrationModel.from_formula(FORMULA, frame, groups="group").fit()
    with RestartingClient(cluster) as client:
        model = DaskCalibrationModel(write_files(frame, tmp_path), "label", CLASSES, groups="group")
        client.calls, before = 0, set(client.run(os.getpid).values())
        assert_same_fit(model.fit(), expected)
        after = set(client.run(os.getpid).values())
    assert (len(before - after), len(after)) == (1, 2)


def test_prediction_gives_a_rules_decisions(tmp_path):
    frame = pd.DataFrame({"well": [0.99, 0.6, 0.5, 0.1], "ill": [0.01, 0.4, 0.5, 0.9]})
    rule = gs.decisions.cost_rule([[0, 1], [1, 0]], 0.2, classes=["well", "ill"])
    predict(rule, dd.from_pandas(frame, npartitions=4), decisions=True).to_parquet(tmp_path)
    found = pd.read_parquet(tmp_path)
    assert found["decision"].fillna("").tolist() == ["well", "", "", "ill"]
    assert found["deferred"].tolist() == [False, True, True, False]
    assert_allclose(found[["well", "ill"]], frame)


def test_predictions_for_numbered_classes_can_be_written_as_parquet(tmp_path):
    frame = pd.DataFrame({"y": [0, 1, 1, 0] * 30, "p0": [0.8, 0.3, 0.6, 0.4] * 30}).eval("p1 = 1 - p0")
    lazy = dd.from_pandas(frame, npartitions=2)
    results = DaskCalibrationModel(lazy, "y", ["p0", "p1"], classes=[0, 1]).fit()
    for name, table in {"given": predict(results, lazy), "own": results.predict()}.items():
        table.to_parquet(tmp_path / name)
        found = pd.read_parquet(tmp_path / name)
        assert found.columns.tolist() == ["0", "1"]
        assert_allclose(found, results.calibrator.predict(frame[["p0", "p1"]]))


@pytest.mark.slow
def test_groups_may_be_the_index(tmp_path):
    frame = rows()
    expected = gs.GeometricCalibrationModel.from_formula(FORMULA, frame, groups="group").fit()
    frame.set_index("group").to_parquet(tmp_path / "rows.parquet")
    for data in (dd.from_pandas(frame.set_index("group"), npartitions=3), tmp_path / "rows.parquet"):
        assert_same_fit(DaskCalibrationModel(data, "label", CLASSES, groups="group").fit(), expected)


def test_a_map_with_covariates_is_applied_and_scored_but_not_fitted():
    data = gs.datasets.simulate(600, classes=["no", "yes"])
    table = data.frame.assign(site=np.repeat(["a", "b", "c"], 200), age=np.arange(600) % 7)
    results = gs.GeometricCalibrationModel(data.labels, data.probs, covariates=table[["site", "age"]]).fit()
    frame = dd.from_pandas(table, npartitions=3)
    np.testing.assert_allclose(predict(results, frame).compute(), results.predict())
    assert score(frame, "label", ["no", "yes"], calibrator=results)["log_loss"] == pytest.approx(
        -results.llf / 600
    )
    with pytest.raises(InputError, match="no column 'age'"):
        predict(results, frame.drop(columns="age"))
    with pytest.raises(InputError, match="takes no covariates"):
        DaskCalibrationModel(frame, "label", ["no", "yes"], covariates=["site"])
    with pytest.warns(CalibrationWarning, match="covariates="):
        DaskCalibrationModel.from_formula("y ~ age + yes", frame.assign(y=frame["age"] % 2), scale="logit")
