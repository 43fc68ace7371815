"""No call leaves a setting of the whole process changed, even when two threads overlap."""

import csv
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import geostat as gs
from geostat._process_state import blas_threads, ignoring, long_csv_fields

DATA = gs.datasets.simulate(900, classes=["a", "b", "c"], spread=4.0)


def state():
    threads = [pool["num_threads"] for pool in threadpool_info()]
    return dict.copy(matplotlib.rcParams), list(warnings.filters), threads, csv.field_size_limit()


@pytest.mark.parametrize(
    "change", [lambda: blas_threads(3), lambda: ignoring(UserWarning), lambda: long_csv_fields(10**6)]
)
def test_the_first_to_enter_may_be_the_first_to_leave(change):
    with threadpool_limits(2):
        before, first, second = state(), change(), change()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert state() != before
        second.__exit__(None, None, None)
        assert state() == before


def test_a_warning_that_one_thread_ignores_still_reaches_another():
    with ignoring(UserWarning), ThreadPoolExecutor(1) as pool:
        warnings.warn("ours", stacklevel=1)
        assert isinstance(pool.submit(warnings.warn, "theirs").exception(), UserWarning)


@pytest.mark.parametrize("job", ["report", "compare"])
def test_two_threads_leave_the_settings_as_they_were(job):
    reports = [gs.validate(DATA.frame, label="label", raw=True, progress=False) for _ in range(3)]

    def work(k):
        if job == "report":
            return reports[k].to_html()
        return gs.compare(DATA.labels, DATA.probs, methods=["geometric", "regularized"]).scores.to_csv()

    def together(k):
        barrier.wait()
        return work(k)

    expected, barrier = work(2), threading.Barrier(2)
    with matplotlib.rc_context({"lines.linewidth": 7}), threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = state()
        found = list(pool.map(together, range(2)))
        assert state() == before
    assert [len(text) for text in found] == pytest.approx([len(expected)] * 2, rel=0.01)
