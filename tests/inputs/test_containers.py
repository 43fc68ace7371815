"""Another library's container gives the plain list's result, or an InputError."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import geostat as gs
from geostat.exceptions import InputError
from geostat.inputs.sample import read_sample

LABELS, ROWS = ["a", "b", "b", "a"], [[0.75, 0.25], [0.5, 0.5], [0.125, 0.875], [0.25, 0.75]]
COLUMNS = {"a": [row[0] for row in ROWS], "b": [row[1] for row in ROWS]}
IDS = [2**60, 2**60 + 1, 2**60, None]


class Tensor:
    """As torch's: hashed by identity, and no array while it is bfloat16 or has a gradient."""

    def __init__(self, values, is_bfloat16=False, requires_grad=False):
        self.values, self.is_bfloat16, self.requires_grad = np.asarray(values), is_bfloat16, requires_grad

    def detach(self):
        return Tensor(self.values, self.is_bfloat16)

    def cpu(self):
        return self

    def double(self):
        return Tensor(self.values.astype(float), False, self.requires_grad)

    def is_floating_point(self):
        return self.values.dtype.kind == "f"

    def tolist(self):
        return self.values.tolist()

    def numpy(self):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        if self.is_bfloat16:
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self.values

    def __array__(self, dtype=None, copy=None):
        return self.numpy()


@pytest.mark.parametrize(
    "probs",
    [
        pa.table(COLUMNS),
        pa.record_batch(dict(reversed(COLUMNS.items()))),
        pa.array(ROWS),
        pa.chunked_array([COLUMNS["b"][:1], COLUMNS["b"][1:]]),
        pl.DataFrame(COLUMNS),
        pl.Series(ROWS),
        pl.Series(ROWS, dtype=pl.Array(pl.Float32, 2)),
        pd.Series(ROWS),
        Tensor(ROWS, is_bfloat16=True),
        Tensor(ROWS, requires_grad=True),
        [Tensor(row, requires_grad=True) for row in ROWS],
        [[Tensor(value, is_bfloat16=True) for value in row] for row in ROWS],
    ],
    ids=lambda probs: type(probs).__name__,
)
def test_probabilities_are_those_of_the_list(probs):
    assert read_sample(LABELS, probs, ["a", "b"]).probs.tolist() == ROWS


@pytest.mark.parametrize(
    "labels",
    [
        pa.array(LABELS),
        pa.array(LABELS).dictionary_encode(),
        pa.table({"y": LABELS}),
        list(pa.array(LABELS)),
        pl.Series(LABELS, dtype=pl.Categorical),
        pl.DataFrame({"y": LABELS}),
        Tensor([0, 1, 1, 0]),
        [Tensor(code) for code in (0, 1, 1, 0)],
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_are_those_of_the_list(labels):
    assert read_sample(labels, ROWS, ["a", "b"]).labels.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "groups",
    [
        IDS,
        pa.array(IDS),
        pa.chunked_array([pa.array(IDS).dictionary_encode()]),
        pa.chunked_array([pa.array(["x", "y", "x", None]).dictionary_encode()]),
        pl.Series(IDS),
        pd.array(IDS, dtype="Int64"),
        pd.Series(IDS, dtype="int64[pyarrow]"),
        pd.Categorical(pd.array(IDS, dtype="Int64")),
        pd.Series(pd.Categorical.from_codes([0, 1, 0, -1], IDS[:2])),
        [Tensor(7), Tensor(8), Tensor(7), None],
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_groups_are_those_of_the_list(groups):
    assert read_sample(LABELS, ROWS, ["a", "b"], groups=groups, missing="drop").groups.tolist() == [0, 1, 0]


def test_a_null_in_a_dictionary_column_is_no_class():
    labels = pa.chunked_array([pa.array(["a", "b", None, "a"]).dictionary_encode()])
    with pytest.raises(InputError, match="Row 2 has a missing value in the labels"):
        read_sample(labels, ROWS, ["a", "b"])


@pytest.mark.parametrize(
    "table", [pl.DataFrame(COLUMNS).lazy(), COLUMNS, {0.5}, iter(ROWS), pa.array(LABELS)]
)
def test_what_is_not_a_table_of_numbers_is_refused(table):
    with pytest.raises(InputError):
        gs.metrics.log_loss(LABELS, table)
    with pytest.raises(InputError):
        gs.metrics.log_loss([0, 1, 1, 0], ROWS, freq_weights=table)


@pytest.mark.parametrize("convert", [pa.table, pl.from_pandas])
def test_a_whole_table_gives_the_result_of_pandas(convert):
    frame = gs.datasets.simulate(400, classes=["a", "b"]).frame
    frame["who"] = pd.array([None, *(2**60 + np.arange(399) // 2)], dtype="Int64")
    options = {"groups": "who", "missing": "drop"}
    results = gs.GeometricCalibrationModel.from_formula("label ~ a + b", convert(frame), **options).fit()
    assert "200 groups" in results.summary().as_text()
    found, expected = (
        gs.validate(each, label="label", raw=True, **options) for each in (convert(frame), frame)
    )
    assert found.figures["cases"]["parts"]["test"]["groups"] == 200
    assert found.figures["before"] == expected.figures["before"]
