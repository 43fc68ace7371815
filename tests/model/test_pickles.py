"""Results that a release pickled still load, and answer as they did."""

import gzip
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import geostat as gs

FILE = Path(__file__).parents[1] / "fixtures/pickles/results.pickle.gz"
FROZEN = pickle.loads(gzip.decompress(FILE.read_bytes()))
OTHERS = pickle.loads(gzip.decompress(FILE.with_name("others.pickle.gz").read_bytes()))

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


@pytest.mark.parametrize("name", OTHERS["deployed"])
def test_maps_and_rules_predict_decide_and_save_as_they_did(name, tmp_path):
    pickled, predicted, decided = OTHERS["deployed"][name]
    loaded = pickle.loads(pickled)
    assert_allclose(loaded.predict(OTHERS["probs"]), predicted, atol=1e-12)
    if hasattr(loaded, "decide"):
        assert loaded.decide(OTHERS["probs"]).tolist() == decided
    gs.save(loaded, tmp_path / "again.json")
    assert gs.load(tmp_path / "again.json") == loaded


@pytest.mark.parametrize("name", OTHERS["records"])
def test_other_results_still_show_their_figures(name):
    loaded = pickle.loads(OTHERS["records"][name])
    assert re.search(r"\d\.\d", str(loaded.summary() if hasattr(loaded, "summary") else loaded))
