"""Results that a release pickled still load, and answer as they did."""

import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

FILE = Path(__file__).parents[1] / "fixtures/pickles/results.pickle.gz"
FROZEN = pickle.loads(gzip.decompress(FILE.read_bytes()))

pytestmark = pytest.mark.skipif(pd.__version__ < "3", reason="the pickles hold a Series of pandas 3")


@pytest.mark.parametrize("name", ["full", "profile", "grouped", "update", "regularized", "classifier"])
def test_results_predict_and_infer_as_they_did(name):
    pickled, predicted, limits, use_t = FROZEN[name]
    results = pickle.loads(pickled)
    assert_allclose(results.predict(np.full_like(predicted, 1 / len(predicted[0]))), predicted, atol=1e-12)
    assert results.use_t == use_t
    assert "In-sample metrics" in results.summary().as_text()
    if limits is not None:
        assert_allclose(results.conf_int(), limits, atol=1e-8)


def test_a_pickled_model_can_be_fitted_again():
    results = pickle.loads(FROZEN["full"][0])
    assert_allclose(results.model.fit().params, results.params, atol=1e-10)
    assert results.test_identity().pvalue == pytest.approx(pickle.loads(FROZEN["test"][0]).pvalue)


@pytest.mark.slow
def test_they_load_where_geostat_was_not_yet_imported():
    code = (
        "import gzip, pickle, sys; pickle.loads(pickle.load(gzip.open(sys.argv[1]))['test'][0]).distribution"
    )
    subprocess.run([sys.executable, "-c", code, FILE], check=True)
