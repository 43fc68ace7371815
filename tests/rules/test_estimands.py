from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import geostat as gs
from geostat.deferral import fit_neutral_zone
from geostat.inference.design import SamplingDesign
from geostat.inference.proportions import STAKES
from geostat.rules.tally import Tally

# Many of these zones decide nearly everything as one class, on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*fit_triage")


def test_the_betting_p_value_follows_its_formula_at_every_threshold():
    rng = np.random.default_rng(0)
    scores, groups, counts = (
        rng.random(900),
        rng.permutation(np.arange(900) % 200),
        rng.integers(1, 4, 900) * 1.0,
    )
    wrong, thresholds = rng.random(900) < 0.1 * (1 - scores), np.array([0.9, 0.5, 0.0])
    found = Tally(scores, wrong, thresholds, SamplingDesign(1 * wrong, counts, groups=groups)).group_pvalues(
        0.1
    )
    for threshold, pvalue in zip(thresholds, found, strict=True):
        means = np.bincount(groups, counts * (scores >= threshold) * (wrong - 0.1)) / np.bincount(
            groups, counts
        )
        assert pvalue == pytest.approx(1 / np.mean([np.prod(1 - stake * means / 0.9) for stake in STAKES]))


@pytest.mark.slow
def test_counting_each_group_once_holds_exactly_when_huge_groups_fail_whole():
    """Only the number of failing groups matters, so the chance of a certificate is a binomial sum."""
    chance = 0.0
    for failing in range(12):
        sizes = np.where(np.arange(200) < failing, 100, 1)
        zone = fit_neutral_zone(
            sizes == 1, [0.99] * 200, freq_weights=sizes, groups=np.arange(200), estimand="group", threshold=0
        )
        assert zone.certified or failing
        chance += zone.certified * stats.binom.pmf(failing, 200, 0.05)
    assert not zone.certified
    assert chance <= 0.05


def test_each_estimand_states_what_it_assumes():
    cases = {"labels": [1] * 600, "probs": [0.99] * 600, "groups": np.arange(600) // 2}
    by_row, by_group = (
        " ".join(fit_neutral_zone(**cases, estimand=e).summary().notes) for e in ("row", "group")
    )
    assert "no rare groups much larger than those seen" in by_row
    assert "counts once" in by_group
    assert "asymptotic" not in by_group


def test_the_summary_shows_the_error_that_was_certified():
    counts, groups = [1] * 400 + [2000, 2000], [*range(401), 400]
    zone = fit_neutral_zone(
        [1] * 401 + [0], [0.99] * 402, freq_weights=counts, groups=groups, estimand="group"
    )
    assert zone.summary().tables[0].rows[0][-3:] == ["401", "401 (100.0%)", "0.5 (0.1%)"]


def test_a_plug_in_threshold_counts_each_group_once_too():
    cases = {
        "labels": [0] * 10 + [1] * 30,
        "probs": [0.9] * 40,
        "groups": [0] * 10 + list(range(1, 31)),
        "method": "plugin",
    }
    assert [fit_neutral_zone(**cases, estimand=e).defer([0.9])[0] for e in ("row", "group")] == [True, False]


def test_equal_weights_give_the_exact_certificate():
    data = gs.datasets.simulate(2000, spread=4.0)
    plain, weighted = (
        fit_neutral_zone(data.labels, data.probs, sampling_weights=w) for w in (None, [20] * 2000)
    )
    assert weighted.threshold == plain.threshold < 1


@pytest.mark.slow
def test_the_advised_size_certifies_with_the_stated_power():
    population, alphas = gs.datasets.simulate(1500, spread=2.5, rng=1), {0: 0.3, 1: 0.3, 2: 0.06}
    labels, probs = population.labels.to_numpy(), population.probs.to_numpy()
    zone = fit_neutral_zone(labels, probs, alpha=alphas)
    own, rng = np.flatnonzero(probs.argmax(axis=1) == 2), np.random.default_rng(0)
    assert zone.cases_needed[2] > 1.2 * len(own)
    draws = (rng.choice(own, int(zone.cases_needed[2])) for _ in range(200))
    power = np.mean([fit_neutral_zone(labels[rows], probs[rows], alpha=alphas).certified for rows in draws])
    assert 0.75 <= power <= 0.97


def test_a_zone_keeps_its_estimand_in_a_file(tmp_path):
    cases = {"labels": [1] * 600, "probs": [0.99] * 600, "groups": np.arange(600) // 2}
    for estimand in ("row", "group"):
        zone = fit_neutral_zone(**cases, estimand=estimand)
        gs.save(zone, tmp_path / "zone.json")
        assert gs.load(tmp_path / "zone.json") == zone
    frozen = gs.load(Path(__file__).parents[1] / "fixtures" / "version-2" / "zone.json")
    assert (frozen.estimand, frozen.n_groups, frozen.decide([0.99])[0]) == ("group", 300, 1)
