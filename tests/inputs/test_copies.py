import numpy as np
import pytest

from geostat.inputs.sample import copied_share, read_sample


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
