import numpy as np
import pytest

from geostat.inputs.copies import copied_share, repeats_caution
from geostat.inputs.sample import read_sample


def draw(rng, n, digits):
    probs = rng.beta(0.5, 0.5, n).round(digits)
    return read_sample((rng.random(n) < probs).astype(int), probs)


@pytest.mark.parametrize("digits", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("sizes", [(2000, 2000), (300, 6000)])
def test_rounded_rows_that_recur_by_chance_are_not_copies(digits, sizes):
    rng = np.random.default_rng(digits)
    assert not any(copied_share(*(draw(rng, n, digits) for n in sizes)) for _ in range(30))


@pytest.mark.parametrize("digits", [5, 12])
def test_copies_are_counted_among_chance_ties(digits):
    whole = draw(np.random.default_rng(0), 3400, digits)
    share = copied_share(whole.take(np.arange(2000)), whole.take(np.arange(1400, 3400)))
    assert share == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("digits", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("n", [100, 6000])
def test_rounded_rows_of_one_sample_are_not_repeats(digits, n):
    rng = np.random.default_rng(digits)
    assert not any(repeats_caution(draw(rng, n, digits)) for _ in range(30))


def test_risks_that_run_far_too_high_are_not_taken_for_repeats():
    probs = np.random.default_rng(0).uniform(0.3, 0.7, 1000).round(3)
    assert repeats_caution(read_sample((np.arange(1000) < 3).astype(int), probs)) is None


@pytest.mark.parametrize(("again", "is_found"), [(50, False), (300, True), (1000, True)])
def test_rows_that_a_join_doubled_are_repeats_once_they_matter(again, is_found):
    doubled = draw(np.random.default_rng(0), 1000, 12).take(np.r_[:1000, :again])
    assert (repeats_caution(doubled) is not None) == is_found
