import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import binom

from geostat.diagnostics import subgroup_audit
from geostat.exceptions import InputError


def cohort(n, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], n),
            "site": rng.choice(list("abcde"), n),
            "age": rng.integers(20, 80, n),
        }
    )
    return frame, expit(rng.normal(-1, 1, n)), rng.random(n)


@pytest.mark.parametrize(
    "design", [{}, {"groups": np.arange(6000) // 3}, {"sampling_weights": [1, 2] * 3000}]
)
def test_a_pair_of_levels_that_is_miscalibrated_comes_first(design):
    frame, risk, chance = cohort(6000)
    inside = (frame.sex == "f") & (frame.site == "c")
    labels = chance < expit(logit(risk) + inside)
    found = subgroup_audit(labels, risk, frame, resamples=199, **design)
    worst, weights = found.to_frame().iloc[0], np.array(design.get("sampling_weights", [1] * 6000))[inside]
    assert (worst.name, worst.cases, found.pvalue) == ("sex = f, site = c", inside.sum(), 1 / 200)
    assert worst.observed == pytest.approx(np.average(labels[inside], weights=weights))
    assert worst.expected == pytest.approx(np.average(risk[inside], weights=weights))


def test_the_pvalue_of_two_segments_is_the_binomial_chance_that_either_is_as_far_out():
    frame = pd.DataFrame({"shop": ["a"] * 40 + ["b"] * 40})
    labels = [1] * 27 + [0] * 13 + [1] * 13 + [0] * 27
    a, b = np.meshgrid(np.arange(41), np.arange(41))
    largest = np.max([abs(a - 20), abs(b - 20), abs(a + b - 40) / 2**0.5], axis=0)
    exact = (binom.pmf(a, 40, 0.5) * binom.pmf(b, 40, 0.5))[largest >= 7].sum()
    found = subgroup_audit(labels, [0.5] * 80, frame, resamples=20_000)
    assert found.statistic == pytest.approx(7 / 10**0.5, rel=1e-5)
    assert found.pvalue == pytest.approx(exact, abs=0.006)
    counted = subgroup_audit(
        [1, 0, 1, 0], [0.5] * 4, frame.iloc[38:42], freq_weights=[27, 13, 13, 27], resamples=20_000
    )
    assert counted.pvalue == pytest.approx(exact, abs=0.006)


def test_errors_that_cancel_in_a_segment_are_found_with_the_risks_where_they_lie():
    frame = pd.DataFrame({"shop": ["a"] * 400})
    labels = [1] * 100 + [0] * 100 + [1] * 100 + [0] * 100
    worst = subgroup_audit(labels, [0.2] * 200 + [0.8] * 200, frame).to_frame().iloc[0]
    assert worst.observed == pytest.approx(worst.expected)
    assert (worst.risk_from, worst.risk_to, worst.gap, worst.pvalue) == pytest.approx((0.2, 0.2, 0.3, 0.001))


def test_copies_of_a_row_are_no_more_evidence_once_they_are_a_group():
    frame, risk, chance = cohort(300)
    rows = np.repeat(np.arange(300), 10)
    copies = (chance < risk)[rows], risk[rows], frame.iloc[rows]
    assert subgroup_audit(*copies, resamples=99).pvalue == 0.01
    assert subgroup_audit(*copies, resamples=99, groups=rows).pvalue > 0.1


def test_groups_that_happen_to_have_no_rare_event_raise_no_alarm():
    # Of 600 groups with a risk of 2%, twelve have the event in every row, and none of those is in shop a.
    group = np.repeat(np.arange(600), 20)
    frame = pd.DataFrame({"shop": np.where(group < 40, "a", "b")})
    assert subgroup_audit(group >= 588, [0.02] * 12_000, frame, groups=group, resamples=99).pvalue > 0.2


def test_the_order_of_rows_and_columns_changes_nothing():
    frame, risk, chance = cohort(500)
    found = subgroup_audit(chance < risk, risk, frame, resamples=99)
    other = subgroup_audit((chance < risk)[::-1], risk[::-1], frame.iloc[::-1, ::-1], resamples=99)
    pd.testing.assert_frame_equal(found.to_frame(), other.to_frame())


def test_numbers_are_searched_in_bands_and_missing_ones_together():
    frame = pd.DataFrame({"age": [*range(1, 121), *[np.nan] * 30]})
    found = subgroup_audit([0, 1] * 75, [0.5] * 150, frame, bands=3, resamples=19).to_frame()
    names = {"all cases", "age = 1 to 40", "age = 41 to 80", "age = 81 to 120", "age = (missing)"}
    assert set(found.index) == names


def test_many_classes_are_audited_by_the_confidence_unless_a_class_is_named():
    rows = [0, 1, 1, 2] * 25, [[0.5, 0.3, 0.2]] * 100, pd.DataFrame({"x": ["a"] * 100})
    top, named = subgroup_audit(*rows), subgroup_audit(*rows, event=1)
    assert top.to_frame().loc["all cases", ["observed", "expected"]].tolist() == pytest.approx([0.25, 0.5])
    assert named.to_frame().loc["all cases", ["observed", "expected"]].tolist() == pytest.approx([0.5, 0.3])
    assert "top label" in str(top)


def test_an_id_and_no_covariates_are_refused():
    with pytest.raises(InputError, match="as an id has"):
        subgroup_audit([0, 1] * 50, [0.5] * 100, pd.DataFrame({"id": np.arange(100).astype(str)}))
    with pytest.raises(InputError, match="Pass a data frame of covariates"):
        subgroup_audit([0, 1] * 50, [0.5] * 100, None)
