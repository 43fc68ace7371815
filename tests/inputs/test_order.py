import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geostat as gs
from geostat.inputs.order import canonical_order, shuffled_rows
from geostat.inputs.sample import read_sample

FRAME = gs.datasets.simulate(300, classes=["a", "b", "c"], rng=3).frame.round(2)
FRAME = FRAME.assign(c=(1 - FRAME["a"] - FRAME["b"]).clip(0), site=np.resize(["north", "south"], 300))


@pytest.mark.parametrize("order", [canonical_order, lambda sample: shuffled_rows(sample, 7)])
def test_the_order_depends_on_neither_rows_nor_columns_nor_names(order):
    def ordered(frame, columns, names):
        probs, labels = frame[columns].rename(columns=names), frame["label"].replace(names)
        rows = order(read_sample(labels, probs, covariates=frame[["site"]]))
        return frame.iloc[rows].reset_index(drop=True)

    shuffled = FRAME.sample(frac=1, random_state=0)
    renamed = ordered(shuffled, ["c", "a", "b"], {"a": "z", "b": "y"})
    pd.testing.assert_frame_equal(renamed, ordered(FRAME, ["a", "b", "c"], {}))


def test_one_seed_deals_the_errors_of_coarse_scores_as_a_random_split_would():
    """Of n independent rows with errors at 10%, the first half's errors are binomial."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(200):
        n = rng.integers(380, 420)
        labels = (rng.random(n) < 0.1).astype(int)
        rows = shuffled_rows(read_sample(labels, np.tile([0.9, 0.1], (n, 1))), 0)
        errors.append(labels[rows[:200]].sum())
    law = stats.binom(200, 0.1)
    assert np.mean(errors) == pytest.approx(law.mean(), abs=3 * law.std() / 200**0.5)
    assert np.std(errors) == pytest.approx(law.std(), rel=0.15)
