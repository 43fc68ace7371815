import importlib.util
import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.special import expit, logit

import geostat as gs
from geostat import plots
from geostat.calibrators import GeometricCalibrator
from geostat.exceptions import CalibrationWarning, InputError, MissingExtraError
from geostat.plots.canvas import add_legend
from geostat.plots.ternary import project

NAMES = ["$x^$", "_b", "a\nb"]
DATA = gs.datasets.simulate(600, classes=NAMES, A=0.6 * np.eye(2), group_size=3)
MODEL = gs.GeometricCalibrationModel(DATA.labels, DATA.probs)
RESULTS = MODEL.fit()
PLOTS = [
    lambda ax: plots.reliability_diagram(DATA.labels, DATA.probs, calibrator=RESULTS, target="$x^$", ax=ax),
    lambda ax: plots.cumulative_differences(
        DATA.labels, DATA.probs, calibrator=RESULTS, target="$x^$", ax=ax
    ),
    lambda ax: plots.coefficients(RESULTS, ax=ax),
    lambda ax: plots.simplex_map(RESULTS, ax=ax),
]


@pytest.fixture
def ax():
    return Figure(figsize=(3.3, 3), layout="constrained").subplots()


def part(ax, gid):
    (found,) = [artist for artist in ax.get_children() if artist.get_gid() == gid]
    return found


def svg(ax):
    stream = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(stream, format="svg")
    return stream.getvalue()


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_draws_names_as_text_on_the_given_axes_and_touches_nothing_else(plot, ax):
    before, figures = mpl.rcParams.copy(), pyplot.get_fignums()
    assert plot(ax) is ax
    assert "$x^$" in svg(ax)
    assert dict.items(mpl.rcParams) == dict.items(before)
    assert pyplot.get_fignums() == figures


@pytest.mark.parametrize("plot", PLOTS)
def test_without_axes_a_figure_is_made(plot):
    figure = plot(None).figure
    assert figure.number in pyplot.get_fignums()
    pyplot.close(figure)


def test_a_legend_keeps_names_that_matplotlib_would_drop_or_parse(ax):
    add_legend(ax, [(ax.plot([0])[0], name) for name in NAMES[:2]])
    assert all(f">{name}<" in svg(ax) for name in NAMES[:2])


def test_the_diagram_shows_the_calibration_table_before_and_after(ax):
    options = {"bins": 8, "alpha": 0.2, "groups": DATA.groups, "freq_weights": 1 + np.arange(600) % 2}
    plots.reliability_diagram(DATA.labels, DATA.probs, calibrator=RESULTS, target="_b", ax=ax, **options)
    counts = []
    for stage, probs in [("before", DATA.probs), ("after", RESULTS.predict(DATA.probs))]:
        table = gs.metrics.calibration_table(DATA.labels, probs, kind="classwise", **options)
        table = table[table["class"] == "_b"]
        np.testing.assert_allclose(part(ax, f"{stage}-bins").get_xydata(), table[["forecast", "observed"]])
        bands = np.array(part(ax, f"{stage}-bands").get_segments())[:, :, 1]
        np.testing.assert_allclose(bands, table[["low", "high"]])
        counts += [f"{count:.0f}" for count in table["count"]]
    assert [text.get_text() for text in ax.texts] == [*counts, "rows"]


def test_the_curve_follows_the_true_frequency_and_stops_where_there_are_no_rows(ax):
    rng = np.random.default_rng(0)
    probs = np.append(rng.uniform(0.1, 0.6, 50_000), 0.99)
    plots.reliability_diagram(rng.random(len(probs)) < expit(logit(probs) / 2), probs, target=1, ax=ax)
    x, y = part(ax, "forecasts-curve").get_data()
    np.testing.assert_allclose(y[x < 0.6], expit(logit(x[x < 0.6]) / 2), atol=0.02)
    assert np.isnan(y[x > 0.75]).all()


def test_scores_are_read_on_the_calibrators_scale(ax):
    halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=[0, 1], scale="logit")
    plots.reliability_diagram([0, 1], [[0, np.log(9)]] * 2, calibrator=halve, ax=ax)
    assert [part(ax, f"{s}-bins").get_xdata()[0] for s in ("before", "after")] == pytest.approx([0.9, 0.75])


def test_the_path_is_the_running_sum_of_outcome_less_forecast(ax):
    plots.cumulative_differences([0, 1, 1, 1], [0.7, 0.8, 0.6, 0.8], ax=ax)
    np.testing.assert_allclose(
        part(ax, "forecasts").get_xydata(), [[0, 0], [0.25, 0.1], [0.5, -0.075], [1, 0.025]]
    )


@pytest.mark.parametrize("slope", [1.0, 0.95, 0.92, 0.8])
def test_a_long_path_is_taller_than_its_bar_just_when_the_test_rejects(slope, ax):
    data = gs.datasets.simulate(9000, A=slope * np.eye(2), group_size=3)
    plots.cumulative_differences(data.labels, data.probs, groups=data.groups, ax=ax)
    path, bar = part(ax, "forecasts").get_ydata(), part(ax, "forecasts-allowance").get_segments()[0][:, 1]
    pvalue = gs.diagnostics.cumulative_test(data.labels, data.probs, groups=data.groups).pvalue
    assert len(path) <= 4000
    assert (np.ptp(path) > np.ptp(bar)) == (pvalue < 0.05)
    assert ax.get_legend().get_texts()[0].get_text() == (
        "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"
    )


def test_coefficients_are_drawn_against_the_identity(ax):
    plots.coefficients(RESULTS, alpha=0.1, ax=ax)
    limits = np.array(part(ax, "intervals").get_segments())[:, :, 0]
    np.testing.assert_allclose(limits, RESULTS.conf_int(0.1).sub([1, 0, 0, 0, 1, 0], axis=0))
    assert [text.get_text() for text in ax.get_yticklabels()] == list(RESULTS.params.index)
    assert list(part(ax, "differing").get_ydata()) == list(np.flatnonzero(RESULTS.pvalues < 0.1))


def test_fixed_entries_are_left_out(ax):
    plots.coefficients(MODEL.fit(structure="intercept"), ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["b[$x^$]", "b[_b]"]


def test_many_classes_are_condensed(ax):
    data = gs.datasets.simulate(3000, classes=7, A=0.5 * np.eye(6))
    plots.coefficients(gs.GeometricCalibrationModel(data.labels, data.probs).fit(), ax=ax)
    assert len(ax.get_yticks()) == 3
    assert ax.get_yticklabels()[0].get_text() == "A, diagonal\n6 of 6 differ"
    assert sum(len(part(ax, gid).get_xdata()) for gid in ("estimates", "differing")) == 42


def test_fits_with_no_valid_intervals_say_so(ax):
    with pytest.warns(CalibrationWarning):
        bounded = MODEL.fit(min_eigenvalue=0.9)
    for results in (bounded, MODEL.fit_regularized()):
        ax.clear()
        plots.coefficients(results, ax=ax)
        assert "no valid intervals" in ax.get_title()
        assert not ax.collections


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_a_map_that_forgets_everything_sends_each_arrow_to_one_point(scale, ax):
    forget = GeometricCalibrator(A=np.zeros((2, 2)), b=np.log([5 / 2, 3 / 2]), classes=NAMES, scale=scale)
    (arrows,) = plots.simplex_map(forget, ax=ax).collections
    ends = np.column_stack([arrows.X + arrows.U, arrows.Y + arrows.V])
    assert np.abs(ends - [0.4, 0.1 * 3**0.5]).max() < 1e-12
    np.testing.assert_allclose(project(np.array([0.5, 0.3, 0.2])), ends[0])


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_the_identity_moves_nothing(scale, ax):
    identity = GeometricCalibrator(A=np.eye(2), b=[0, 0], classes=NAMES, scale=scale)
    (arrows,) = plots.simplex_map(identity, ax=ax).collections
    assert np.hypot(arrows.U, arrows.V).max() < 1e-12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.reliability_diagram(DATA.labels, DATA.probs, target="z"), "target='z'"),
        (lambda: plots.reliability_diagram(DATA.labels, DATA.probs, bins=101), "bins"),
        (lambda: plots.reliability_diagram(DATA.labels, DATA.probs, calibrator=MODEL), "calibrator must"),
        (lambda: plots.reliability_diagram([0], [0.5], calibrator=RESULTS, classes="ab"), "Leave classes="),
        (lambda: plots.cumulative_differences(DATA.labels, DATA.probs, ax=Figure()), "one matplotlib Axes"),
        (lambda: plots.coefficients(RESULTS.calibrator), "results of fit"),
        (lambda: plots.simplex_map(GeometricCalibrator(A=[[1]], b=[0], classes=[0, 1])), "only for 3"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(call, message):
    figures = pyplot.get_fignums()
    with pytest.raises(InputError, match=message):
        call()
    assert pyplot.get_fignums() == figures


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="'plots' extra"):
        plots.simplex_map(RESULTS)


def test_two_classes_are_drawn_as_the_events_risk_unless_the_top_label_is_asked_for(ax):
    # Both risks are 20 points too high, which cancels in the confidence of 60%.
    labels = ["yes"] * 2 + ["no"] * 8 + ["yes"] * 4 + ["no"] * 6
    rows = labels, [[0.4, 0.6]] * 10 + [[0.6, 0.4]] * 10
    plots.reliability_diagram(*rows, classes=["yes", "no"], ax=ax)
    np.testing.assert_allclose(part(ax, "forecasts-bins").get_xydata(), [[0.4, 0.2], [0.6, 0.4]])
    assert ax.get_title() == "Class yes"
    ax.clear()
    plots.reliability_diagram(*rows, classes=["yes", "no"], kind="top", ax=ax)
    np.testing.assert_allclose(part(ax, "forecasts-bins").get_xydata(), [[0.6, 0.6]])


@pytest.mark.parametrize("plot", [plots.roc_curve, plots.decision_curve, plots.calibration_curve])
def test_a_plot_of_one_class_names_it(plot, ax):
    plot(DATA.labels, DATA.probs, "_b", ax=ax)
    assert "isk of _b" in ax.get_title() + ax.get_xlabel()


def test_covariates_go_to_the_map_that_needs_them_and_are_otherwise_refused(ax):
    frame = pd.DataFrame({"site": ["a"] * 200 + ["b"] * 200})
    labels, risks = [0, 0, 0, 1] * 50 + [0, 1, 1, 1] * 50, ([0.49] * 4 + [0.51] * 4) * 50
    results = gs.GeometricCalibrationModel(labels, risks, covariates=frame).fit(structure="intercept")
    plots.reliability_diagram(labels, risks, calibrator=results, covariates=frame, ax=ax)
    np.testing.assert_allclose(part(ax, "after-bins").get_xydata(), [[0.25, 0.25], [0.75, 0.75]], atol=0.01)
    with pytest.raises(InputError, match="none was given"):
        plots.reliability_diagram(labels, risks, covariates=frame, ax=ax)
