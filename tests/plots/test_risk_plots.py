import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import geostat as gs

DATA = gs.datasets.load_rand_heavy_use()
EVENT, RISK = (DATA.labels == "heavy").to_numpy(), DATA.frame.heavy.to_numpy()


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, ax=Figure().add_subplot(), **options)
    return ax, {line.get_gid(): line.get_xydata() for line in ax.lines}


def test_the_calibration_curve_has_equal_groups_and_axes_for_a_rare_event():
    ax, lines = drawn(gs.plots.calibration_curve, DATA.labels, DATA.probs)
    assert len(lines["groups"]) == 10
    assert lines["groups"].mean(axis=0) == pytest.approx([RISK.mean(), EVENT.mean()], rel=0.02)
    assert np.quantile(RISK, 0.99) < ax.get_xlim()[1] < 0.2


def test_the_roc_curve_encloses_the_auroc():
    x, y = drawn(gs.plots.roc_curve, EVENT, RISK, thresholds=0.05)[0].lines[1].get_xydata().T
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(EVENT, RISK), abs=1e-3)


def test_the_decision_curve_draws_each_models_net_benefit():
    lines = drawn(gs.plots.decision_curve, EVENT, {"$a": RISK, "b": RISK / 2}, thresholds=[0.02, 0.05])[1]
    for name, risk in [("$a", RISK), ("b", RISK / 2), ("all", 1.0)]:
        expected = [np.mean((risk >= t) * np.where(EVENT, 1, -t / (1 - t))) for t in (0.02, 0.05)]
        assert lines[name][:, 1] == pytest.approx(expected)


def test_the_forest_names_each_site_with_its_events():
    ax, lines = drawn(
        gs.plots.site_forest,
        gs.metrics.site_measures(EVENT, RISK, np.arange(len(RISK)) // 5100),
        "observed_expected",
    )
    assert ax.get_yticklabels()[0].get_text() == f"0 ({EVENT[:5100].sum()})"
    assert lines["sites"][0, 0] == pytest.approx(EVENT[:5100].sum() / RISK[:5100].sum())
