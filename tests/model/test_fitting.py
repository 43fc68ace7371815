"""Small inputs whose right fit is known, and what a fit says when it is in doubt."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import geostat as gs
from geostat.estimation.parameters import STRUCTURES
from geostat.exceptions import (
    CalibrationWarning,
    EstimationError,
    InputError,
    OverfitWarning,
    SeparationError,
)

Model = gs.GeometricCalibrationModel
quietly = pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
CONSTANT = np.repeat([0, 1, 2], [90, 5, 5]), np.tile([0.6, 0.2, 0.2], (100, 1))


def rows(n=400, **options):
    data = gs.datasets.simulate(n, **{"A": 0.7 * np.eye(2), **options})
    return data.labels.to_numpy().copy(), data.probs.to_numpy().copy()


def said(results, words):
    return any(words in message for message in results.warnings)


def test_calibrated_binary_rows_give_the_identity():
    levels = [1, 10, 50, 90, 99]
    labels = np.concatenate([np.arange(100) < events for events in levels])
    assert_allclose(Model(labels, np.repeat(levels, 100) / 100).fit(0, 0).params, [1, 0], atol=1e-9)


def test_logits_shifted_logits_and_their_softmax_give_one_answer():
    labels, probs = rows()
    new = np.array([[2.0, 0, -1]])
    expected = Model(labels, probs).fit(0, 0).predict(softmax(new, axis=1))
    for shift in (0, 100):
        results = Model(labels, np.log(probs) + shift, scale="logit").fit(0, 0)
        assert_allclose(results.predict(np.vstack([new, new + 100])), expected[[0, 0]], atol=1e-9)


def test_one_rounded_row_changes_no_other_prediction():
    labels, probs = rows(3000)
    results = Model(labels, probs).fit(0, 0)
    together = results.predict(np.vstack([probs, [0.33, 0.33, 0.33], [0, 0.5, 0.5]]))
    assert_array_equal(together[:-2], results.predict(probs))
    assert_allclose(together[-2], results.predict([[1 / 3] * 3])[0])


def test_a_temperature_fits_constant_rows():
    results = Model(*CONSTANT).fit(0, 0, structure="temperature")
    assert 1 / results.A.iloc[0, 0] == pytest.approx(np.log(3) / np.log(18))
    assert_allclose(results.predict()[0], [0.9, 0.05, 0.05])


def test_the_full_map_is_not_identified_by_constant_rows():
    with pytest.raises(EstimationError, match="A is not identified"):
        Model(*CONSTANT).fit(0, 0)
    with pytest.warns(CalibrationWarning, match="A is not identified"):
        assert_allclose(Model(*CONSTANT).fit().predict()[0], [0.9, 0.05, 0.05], atol=1e-3)


def test_collinear_log_ratios_are_named():
    labels, probs = rows()
    with pytest.raises(EstimationError, match="collinear"):
        Model(labels, np.log(probs[:, :1]) * [1, 2, 0], scale="logit").fit(0, 0)


def test_float32_gives_the_fit_of_the_same_values_as_float64():
    labels, probs = rows()
    single = probs.astype(np.float32)
    assert_array_equal(
        Model(labels, single).fit(0, 0).params, Model(labels, single.astype(float)).fit(0, 0).params
    )


@pytest.mark.slow
@quietly
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    n=st.integers(1, 60),
    c=st.integers(2, 5),
    spread=st.sampled_from([1e-3, 1, 30, 1000]),
    structure=st.sampled_from(STRUCTURES),
    seed=st.integers(0, 1000),
)
def test_the_fitted_objective_is_never_above_the_identitys(n, c, spread, structure, seed):
    rng, identity = np.random.default_rng(seed), np.eye(c - 1, c).ravel()
    model = Model(rng.integers(0, c, n), softmax(spread * rng.standard_normal((n, c)), axis=1))
    results = model.fit(structure=structure)
    objective = -model.loglike(results.params) + 0.01 * np.sum((results.params - identity) ** 2)
    assert objective <= -model.loglike(identity) + 1e-9
    assert np.isfinite(results.conf_int()).all(axis=None)
    assert "nan" not in results.summary().as_text()


def test_scores_that_run_against_the_labels_give_a_negative_slope_and_a_warning():
    model = Model(np.repeat([0, 1], [30, 70]), np.tile([2.0, 0.0], (100, 1)), scale="logit")
    with pytest.warns(CalibrationWarning, match="run against the labels"):
        assert model.fit(0, 0, structure="temperature").A.iloc[0, 0] == pytest.approx(np.log(3 / 7) / 2)


def test_two_swapped_columns_among_four_are_named_as_a_reversal():
    labels, probs = rows(2000, classes=4, A=None)
    with pytest.warns(CalibrationWarning, match="reverses"):
        Model(labels, probs[:, [1, 0, 2, 3]]).fit()


@quietly
def test_an_absent_class_is_refused_without_a_penalty_and_named_with_one():
    model = Model([0] * 5 + [2] * 5, rows(10)[1])
    with pytest.raises(SeparationError, match="class 1,"):
        model.fit(0, 0)
    results = model.fit()
    assert said(results, "class 1.")
    assert results.predict().shape == (10, 3)
    assert np.isfinite(results.conf_int()).all(axis=None)


@quietly
@pytest.mark.parametrize("n", [3, 5, 200])
def test_separated_rows_have_no_estimate_without_a_penalty(n):
    probs = rows(n)[1]
    model = Model(probs.argmax(axis=1) if n > 6 else np.arange(n) % 3, probs)
    with pytest.raises(SeparationError, match="No finite estimate exists"):
        model.fit(0, 0)
    results = model.fit()
    assert np.isfinite(results.conf_int()).all(axis=None)
    assert said(results, "intervals rest on the penalty")


def test_a_logit_of_800_gives_a_vertex_without_a_warning():
    labels, probs = rows(A=1.5 * np.eye(2))
    results = Model(labels, np.log(probs), scale="logit").fit(structure="temperature")
    assert_array_equal(results.predict([[0, 800, 0]]), [[0, 1, 0]])


@quietly
def test_two_weighted_rows_give_their_weighted_share():
    weighted = Model([1, 0], [0.5, 0.5], freq_weights=[3, 1]).fit(0, 0, structure="intercept")
    repeated = Model([1, 1, 1, 0], [0.5] * 4).fit(0, 0, structure="intercept")
    assert weighted.predict([0.5]) == pytest.approx([0.75])
    # HC3 divides the usual error by one less the leverage, which is 1/4.
    assert weighted.bse["b[0]"] == pytest.approx((4 * 0.75 * 0.25) ** -0.5 / 0.75)
    assert weighted.summary().tables[1:] == repeated.summary().tables[1:]


@pytest.mark.filterwarnings("ignore:The rows show separation")
def test_many_classes_and_few_rows_overfit_and_say_so():
    (labels, probs), held_out = (rows(n, classes=10, A=None, spread=8, rng=n) for n in (300, 5000))
    with pytest.warns(OverfitWarning, match=r"fit_regularized\(\)"):
        results = Model(labels, probs).fit()
    after = gs.metrics.log_loss(held_out[0], results.predict(held_out[1]))
    assert after > 1.5 * gs.metrics.log_loss(*held_out)
    assert Model(labels, probs).fit(structure="temperature").warnings == []
    assert Model(*held_out).fit().warnings == []


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"groups": np.arange(400) // 10}, {}, "only 40 groups"),
        ({"groups": np.minimum(np.arange(400), 200)}, {}, "so unequal that they count as 4"),
        ({"groups": np.arange(400)}, {"cov_type": "HC0"}, "rows of a group as independent"),
        ({"freq_weights": np.full(400, 1.5)}, {}, "not whole numbers"),
    ],
)
def test_doubts_about_the_sampling_are_warned_of_at_the_callers_line(options, arguments, message):
    with pytest.warns(CalibrationWarning, match=message) as caught:
        Model(*rows(), **options).fit(**arguments)
    assert caught[0].filename == __file__


def test_probabilities_passed_as_logits_are_warned_of():
    with pytest.warns(CalibrationWarning, match="look like probabilities"):
        Model(*rows(), scale="logit")


def test_the_callers_arrays_are_neither_changed_nor_relied_on():
    labels, probs = rows()
    probs = probs.round(2)
    arrays = [labels, probs, np.ones(400), np.arange(400) // 2]
    copies = [array.copy() for array in arrays]
    model = Model(labels, probs, freq_weights=arrays[2], groups=arrays[3])
    expected = model.fit().summary().as_text()
    model.fit().get_prediction(probs)
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)
    model = Model(labels, probs, freq_weights=arrays[2], groups=arrays[3])
    for array in arrays:
        array[:] = 0
    assert model.fit().summary().as_text() == expected


def test_changing_what_the_results_return_changes_no_later_answer():
    results = Model(*rows()).fit()
    expected = results.summary().as_text()
    for table in (results.A, results.b, results.bse, results.cov_params()):
        table.iloc[:] = 0
    assert results.summary().as_text() == expected


def test_more_than_fifty_classes_are_refused_before_any_sum(monkeypatch):
    monkeypatch.setattr("geostat.estimation.rows.MemoryRows.of", None)
    with pytest.raises(InputError, match=r"at most 50 classes; there are 51.*fit_regularized"):
        Model([0, 1], np.full((2, 51), 1 / 51)).fit()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lambda1": -1}, "lambda1 must be"),
        ({"lambda2": np.nan}, "lambda2 must be"),
        ({"penalty_scale": "total"}, "'sum', 'mean'"),
        ({"structure": "vector"}, "structure must be"),
        ({"cov_type": "HC1"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "needs groups="),
        ({"fix_trace": "yes"}, "True or False"),
        ({"min_eigenvalue": -1}, "min_eigenvalue must be"),
    ],
)
def test_a_bad_argument_of_fit_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Model(*rows()).fit(**arguments)


def test_what_statsmodels_would_get_wrong_is_refused():
    model = Model(*rows())
    with pytest.raises(TypeError, match="cov_typ"):
        model.fit(cov_typ="HC0")
    for name in ("save", "load", "remove_data", "wald_test_terms", "t_test_pairwise"):
        with pytest.raises(InputError):
            getattr(model.fit(), name)()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_formula_names_columns(kind):
    labels, probs = rows()
    names, counts, groups = ["a b", "C+", "x~y"], np.arange(400) % 3, np.arange(400) // 2
    frame = kind(
        {
            "n": counts,
            "id": groups,
            "obs": [names[k] for k in labels],
            **dict(zip(names, probs.T, strict=True)),
        }
    )
    results = Model.from_formula("obs ~ a b + `C+` + Q('x~y')", frame, freq_weights="n", groups="id").fit()
    expected = Model(labels, probs, freq_weights=counts, groups=groups).fit()
    assert_allclose(results.conf_int(), expected.conf_int())
    assert list(results.params.index[:3]) == ["A[a b,a b]", "A[a b,C+]", "b[a b]"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [("label", "Cannot read"), ("label ~ a + b +", "Cannot read"), ("label ~ log(a) + b", "no column 'log")],
)
def test_a_formula_is_not_code(formula, message):
    with pytest.raises(InputError, match=message):
        Model.from_formula(formula, gs.datasets.simulate(20, classes=["a", "b"]).frame)


def test_class_names_that_would_name_two_parameters_alike_are_refused():
    labels, probs = rows(classes=["a", "a,a", "b"])
    with pytest.raises(InputError, match="share a name"):
        Model(labels, probs, classes=["a", "a,a", "b"]).fit()
