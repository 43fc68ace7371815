import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path

import geostat as gs
from geostat.exceptions import InputError
from geostat.plots.ternary import project

NAMES = [r"$\frac{$", "_b", "<c>"]
DATA = gs.datasets.simulate(2000, classes=NAMES, spread=3.0)
ZONE = gs.deferral.fit_neutral_zone(DATA.labels, DATA.probs, alpha=0.1)
FOUND = ZONE.evaluate(DATA.labels, DATA.probs)


def drawn(plot, *args, **options):
    ax = Figure().subplots()
    assert plot(*(args or (DATA.labels, DATA.probs)), ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def test_the_confusion_plot_shows_the_tables_counts_and_the_names_as_typed():
    ax = drawn(gs.plots.confusion_matrix, zone=ZONE)
    assert [int(text.get_text()) for text in ax.texts] == FOUND.confusion.to_numpy().ravel().tolist()
    assert [text.get_text() for text in ax.get_xticklabels()] == [*NAMES, "deferred"]


def test_the_histograms_hold_every_case():
    right, wrong = (
        patch.get_data().values.sum() for patch in drawn(gs.plots.reliability_histogram, zone=ZONE).patches
    )
    assert (right + wrong, wrong / 2000) == (2000, FOUND.overall_error.estimate)


def test_the_area_under_the_drawn_curve_is_the_auroc():
    x, y = drawn(gs.plots.error_detection).lines[0].get_data()
    assert -np.trapezoid(y, x) == pytest.approx(FOUND.auroc.estimate, abs=1e-3)


def test_the_marked_points_are_the_zones_own_rates():
    point = drawn(gs.plots.risk_coverage, zone=ZONE).lines[-1].get_xydata()[0]
    assert point == pytest.approx([FOUND.deferral_rate.estimate, FOUND.automated_error.estimate])
    recall, precision = (
        drawn(gs.plots.error_detection, zone=ZONE, kind="precision_recall").lines[-1].get_xydata()[0]
    )
    assert (recall, precision) == pytest.approx(
        (FOUND.error_capture.estimate, FOUND.lift.estimate * FOUND.overall_error.estimate)
    )


@pytest.mark.parametrize("alpha", [0.1, 0.2, dict(zip(NAMES, [0.001, 0.1, 0.4], strict=True))])
def test_the_unshaded_corners_of_the_simplex_are_what_the_zone_automates(alpha):
    zone = gs.deferral.fit_neutral_zone(DATA.labels, DATA.probs, alpha=alpha, method="plugin")
    points = np.random.default_rng(0).dirichlet([1, 1, 1], 3000)
    corners = drawn(gs.plots.simplex_zone, zone, DATA.probs).patches[1:]
    inside = np.any([Path(corner.get_xy()).contains_points(project(points)) for corner in corners], axis=0)
    assert (inside == ~zone.defer(points)).all()


def test_error_detection_without_errors_is_refused():
    with pytest.raises(InputError, match="both right and wrong"):
        drawn(gs.plots.error_detection, [1, 1], [0.8, 0.9])


def test_any_rule_is_drawn_by_its_own_decisions():
    rule = gs.decisions.cost_rule([[0, 1], [1, 0]], deferral_cost=0.3)
    rows = [0, 1, 0, 1], [0.1, 0.2, 0.5, 0.9]
    ax = drawn(gs.plots.confusion_matrix, *rows, zone=rule)
    assert [text.get_text() for text in ax.texts] == ["1", "0", "1", "1", "1", "0"]
    point = drawn(gs.plots.risk_coverage, *rows, zone=rule).lines[-1]
    np.testing.assert_allclose(point.get_xydata(), [[1 / 4, 1 / 3]])
