import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from scipy.special import expit, logit

import geostat as gs
from geostat.estimation.jackknife import has_leverage_above
from geostat.exceptions import InferenceError, InputError
from geostat.inputs.sample import read_sample
from geostat.metrics.binary import fit_coefficient, one_class

Model = gs.GeometricCalibrationModel
pytestmark = pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")


def rows(n, size=1, **options):
    data = gs.datasets.simulate(n, group_size=size, **options)
    return data.labels.to_numpy(), data.probs.to_numpy(), None if size == 1 else data.groups.to_numpy()


@pytest.mark.parametrize(
    ("n", "size", "chosen"),
    [
        (150, 1, "HC3"),
        (5000, 1, "HC0"),
        (5000, 250, "jackknife"),
        (5000, 5, "cluster"),
        (300, 2, "jackknife"),
    ],
)
def test_the_fit_picks_a_covariance_and_says_which(n, size, chosen):
    labels, probs, groups = rows(n, size)
    model = Model(labels, probs, groups=groups)
    results = model.fit()
    assert results.cov_type == chosen
    assert results.bse.equals(model.fit(cov_type=chosen).bse)
    assert f"Intervals: Wald, {chosen}." in results.summary().as_text()


@pytest.mark.parametrize("design", [{}, {"prevalence": {0: 0.7, 1: 0.2}}])
@pytest.mark.parametrize(
    "options", [{}, {"structure": "scalar"}, {"fix_trace": True, "penalty_scale": "mean"}]
)
def test_the_jackknife_is_the_spread_of_fits_without_each_group(options, design):
    labels, probs, groups = rows(600, 50)
    options = {"lambda1": 0, "lambda2": 0} | options if design and "fix_trace" not in options else options
    results = Model(labels, probs, groups=groups, **design).fit(cov_type="jackknife", **options)
    refits = [
        Model(labels[groups != g], probs[groups != g], **design).fit(**options).params for g in range(12)
    ]
    deviations = np.array(refits) - results.params.to_numpy()
    assert_allclose(results.cov_params(), 11 / 12 * deviations.T @ deviations, rtol=1e-5, atol=1e-9)


def test_satterthwaites_degrees_of_freedom_follow_the_groups_information():
    sizes = np.array([200, 100, 40, 20, 20, 20])
    labels = np.concatenate([np.arange(n) < k for n, k in zip(sizes, [90, 60, 20, 12, 10, 8], strict=True)])
    groups = np.repeat(np.arange(6), sizes)
    results = Model(labels, np.full(400, 0.5), groups=groups).fit(
        0, 0, structure="intercept", cov_type="jackknife"
    )
    variances = sizes / (400 - sizes) ** 2
    df = variances.sum() ** 2 / (variances**2).sum()
    assert np.ptp(results.conf_int().loc["b[0]"]) == pytest.approx(
        2 * stats.t.ppf(0.975, df) * results.bse["b[0]"]
    )
    results = Model(*rows(600, 50)[:2], groups=np.arange(600) // 50).fit()
    test = results.t_test((np.eye(6), np.eye(2, 3).ravel()))
    assert_allclose(test.conf_int(), results.conf_int())
    assert_allclose(test.pvalue, results.pvalues)


def test_hc3_is_never_below_the_models_covariance_and_otherwise_rs():
    visits = gs.datasets.load_rand_visits().frame[:120]
    model = Model(visits.label == "many", 0.01 + 0.98 * visits.many.to_numpy(), reference=0)
    found, plain = (model.fit(0, 0, cov_type=name).cov_params().to_numpy() for name in ("HC3", "nonrobust"))
    peer = np.array(
        json.loads((Path(__file__).parents[1] / "fixtures/peers/survey.json").read_text())["hc3"]
    )[::-1, ::-1]
    effects, directions = linalg.eigh(peer, plain)
    assert effects.min() < 0.999
    assert effects.max() > 1.01
    assert_allclose(directions.T @ found @ directions, np.diag(np.maximum(effects, 1)), atol=1e-6)


def test_hc3_takes_one_newton_step_without_each_row(monkeypatch):
    monkeypatch.setattr("geostat.estimation.uncertainty.at_least", lambda model, covariance: covariance)
    labels, probs, _ = rows(300, classes=4)
    weights = 1.0 + (labels == 0)
    results = Model(labels, probs, sampling_weights=weights).fit(0, 0, cov_type="HC3")
    x, q = np.column_stack([np.log(probs[:, :3] / probs[:, 3:]), np.ones(300)]), results.predict()[:, :3]
    each = [
        w * np.kron(np.diag(p) - np.outer(p, p), np.outer(v, v))
        for w, p, v in zip(weights, q, x, strict=True)
    ]
    scores = weights[:, None] * np.einsum("nj,nk->njk", q - np.eye(4)[labels, :3], x).reshape(300, -1)
    steps = np.linalg.solve(np.sum(each, axis=0) - each, scores[:, :, None])[:, :, 0]
    assert_allclose(results.cov_params(), steps.T @ steps, rtol=1e-6, atol=1e-10)


def profile_limits(event, x, critical, slope=True):
    def deviance(value):
        if slope:
            return (
                sm.GLM(event, np.ones(len(x)), sm.families.Binomial(), offset=value * x)
                .fit(tol=1e-12)
                .deviance
            )
        return -2 * stats.bernoulli.logpmf(event, expit(x + value)).sum()

    best = optimize.minimize_scalar(deviance, (0.5, 1.0), tol=1e-10)
    return [
        optimize.brentq(lambda v: deviance(v) - best.fun - critical, best.x, best.x + d) for d in (-0.9, 2)
    ]


def test_a_slope_on_few_rows_has_the_profile_likelihoods_limits():
    rng = np.random.default_rng(0)
    x = rng.normal(-1, 1.5, 200)
    event = 1.0 * (rng.random(200) < expit(x))
    table = gs.metrics.class_calibration(event, expit(x))
    assert table.attrs["method"]["slope"][1] == "profile likelihood"
    assert_allclose(
        table.loc[1, ["slope_low", "slope_high"]],
        profile_limits(event, x, stats.chi2.ppf(0.95, 1)),
        atol=1e-6,
    )


def test_a_wrong_model_scales_the_profile_likelihood():
    event, x = 1.0 * (np.arange(200) % 100 < 15), np.repeat([-4.0, 4.0], 100)
    event[100:] = 1 - event[100:]
    # By symmetry the intercept is 0, and every row has the leverage 1/200.
    residual, information = event - expit(x), 200 * expit(4) * expit(-4)
    squares = (residual / (1 - 1 / 200)) ** 2
    df = 2 * squares.sum() ** 2 / (200 * squares.var())
    critical = stats.t.ppf(0.975, df) ** 2 * squares.sum() / information
    line = gs.metrics.class_calibration(event, expit(x)).loc[1]
    deviance = (
        -2
        * (
            stats.bernoulli.logpmf(event, expit(x + line.intercept_high))
            - stats.bernoulli.logpmf(event, expit(x))
        ).sum()
    )
    assert deviance == pytest.approx(critical, rel=1e-6)


@pytest.mark.parametrize(("n", "size"), [(200, 1), (8000, 1), (80, 8), (8000, 4)])
def test_a_two_class_fit_and_the_class_table_give_one_interval(n, size):
    labels, probs, groups = rows(n, size, classes=2)
    model, table = (
        Model(labels, probs, groups=groups, reference=0),
        gs.metrics.class_calibration(labels, probs, groups=groups),
    )
    for name, structure, parameter in [("slope", "full", "A[1,1]"), ("intercept", "intercept", "b[1]")]:
        results = model.fit(0, 0, structure=structure)
        assert_allclose(
            results.conf_int().loc[parameter], table.loc[1, [f"{name}_low", f"{name}_high"]], atol=1e-7
        )
        assert table.attrs["method"][name][1] in results.summary().tables[1].note
        # A p-value is the level at which the interval reaches the identity.
        limits = results.conf_int(results.pvalues[parameter]).loc[parameter]
        assert np.abs(limits - (name == "slope")).min() < 1e-5


@pytest.mark.slow
def test_the_slope_of_well_separated_classes_has_a_positive_lower_limit():
    rng, lows = np.random.default_rng(0), []
    for _ in range(40):
        event = rng.random(2260) < 0.05
        risk = expit(5.5 * (rng.standard_normal(2260) + 5.5 * (event - 0.5)) + logit(0.05))
        lows += [
            gs.metrics.class_calibration(event, risk).loc[1, "slope_low"],
            Model(event, risk).fit().conf_int().iloc[0, 0],
        ]
    assert np.isfinite(lows).mean() > 0.9
    assert np.nanmin(lows) > 0


@pytest.mark.parametrize("structure", ["temperature", "intercept", "scalar", "diagonal"])
def test_a_small_structure_gives_the_dense_answer_without_the_dense_matrices(structure, monkeypatch):
    labels, probs, groups = rows(3000, 3, classes=5)
    dense = Model(labels, probs, groups=groups).fit(structure=structure, cov_type="cluster")
    monkeypatch.setattr("geostat.model.source.MAX_DENSE_CLASSES", 4)
    small = Model(labels, probs, groups=groups).fit(structure=structure)
    assert_allclose(small.conf_int(), dense.conf_int(), atol=1e-8)
    assert small.test_identity().pvalue == pytest.approx(dense.test_identity().pvalue)
    assert small.model.loglike(small.params) == pytest.approx(dense.llf)


def test_a_temperature_fits_a_hundred_classes():
    labels, probs, _ = rows(2000, classes=100, spread=3.0)
    results = Model(labels, probs).fit(0, 0, structure="temperature")
    assert results.params.iloc[0] == pytest.approx(
        gs.calibrators.fit_temperature(labels, probs).inverse_temperature
    )
    assert len(results.summary().tables[1].rows) == 1
    with pytest.raises(InferenceError, match="too large to form"):
        results.cov_params()


def test_the_jackknife_needs_groups():
    with pytest.raises(InputError, match=r'needs groups=.*"HC3"'):
        Model(*rows(300)[:2]).fit(cov_type="jackknife")


def test_a_slope_with_few_groups_and_many_events_gets_cr2():
    labels, probs, groups = rows(600, 20, classes=2)
    table = gs.metrics.class_calibration(labels, probs, groups=groups)
    fitted = Model(labels, probs, groups=groups, reference=0).fit(0, 0, cov_type="CR2")
    assert_allclose(fitted.conf_int().loc["A[1,1]"], table.loc[1, ["slope_low", "slope_high"]], atol=1e-7)


def test_leverages_are_those_of_statsmodels_and_a_high_one_calls_for_the_profile():
    rng = np.random.default_rng(0)
    log_odds = np.append(rng.normal(-1.1, 0.25, 400), logit(1e-6))
    labels = np.append(rng.random(400) < 0.25, False)
    peer = sm.GLM(labels * 1.0, sm.add_constant(log_odds), sm.families.Binomial()).fit()
    highest = peer.get_influence().hat_matrix_diag.max()
    sample = read_sample(labels, expit(log_odds))
    errors, _ = fit_coefficient(one_class(sample, 1), "slope")
    assert has_leverage_above(0.999 * highest, errors.rows, errors.fit)
    assert not has_leverage_above(1.001 * highest, errors.rows, errors.fit)
    assert errors.informative_rows > 100
    assert errors.uses_profile


@pytest.mark.slow
def test_intervals_hold_when_a_few_probabilities_were_clipped():
    """One class is impossible in 3 rows of 1,000, and is given 1e-6. The true map is the identity."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        probs = np.exp(rng.normal(0, [0.5, 0.1, 0.5], (1000, 3)))
        probs[:3, 1] = 1e-6
        probs /= probs.sum(axis=1, keepdims=True)
        model = Model((rng.random((1000, 1)) > probs.cumsum(axis=1)).sum(axis=1), probs)
        low, high = np.transpose([model.fit().conf_int(), model.fit(cov_type="HC0").conf_int()], (2, 0, 1))
        identity = [1, 0, 0, 0, 1, 0]
        covered.append((low <= identity) & (identity <= high))
    default, plain = np.mean(covered, axis=0).min(axis=1)
    assert plain < 0.92 < default
