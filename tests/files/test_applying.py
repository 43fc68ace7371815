"""``apply`` gives back what it was given."""

import csv
import dataclasses
import datetime
import decimal
import gzip
import io
import json
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import geostat as gs
from geostat.calibrators import GeometricCalibrator
from geostat.files import source, writing
from geostat.tables import escape_formula

# Halving the log-odds takes 0.9 to 0.75, and 0.2 to 1/3.
HALVE = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"], columns=["p"])
TYPED = pd.DataFrame(
    {
        "p": [0.9, 0.2],
        "site": pd.Categorical(["b", None], ["c", "b"], ordered=True),
        "big": pd.array([2**62 + 1, None], dtype="Int64"),
        "small": np.array([0.1, 2], dtype=np.float32),
        "when": pd.to_datetime(["2026-03-01 10:00:00.000000001"] * 2).tz_localize("Europe/Warsaw"),
        "price": [decimal.Decimal("1.10"), decimal.Decimal("2.25")],
        "tags": [["a"], ["b", "c"]],
        "flag": [True, False],
    },
    index=pd.Index(["007", "008"], name="id"),
)
TEXT = (
    "id;n;p;day;flag;long;note\n007;3;0,9;2026-03-01;TRUE;12345678901234567890;=1+1\n8;NA;20%;;FALSE;1;NA\n"
)


@pytest.fixture(autouse=True)
def _saved(geostat):
    gs.save(HALVE, "map.json")


def test_parquet_keeps_its_types_and_index_and_opens_everywhere(geostat):
    TYPED.to_parquet("in.parquet")
    geostat("apply map.json in.parquet -o out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet")[TYPED.columns], pd.read_parquet("in.parquet")
    )
    tables = [
        pd.read_parquet("out.parquet").reset_index(),
        dd.read_parquet("out.parquet").compute().reset_index(),
        pl.read_parquet("out.parquet"),
        duckdb.sql("SELECT id, calibrated_yes, decision FROM 'out.parquet'").df(),
    ]
    for table in tables:
        assert (list(table["id"]), list(table["decision"])) == (["007", "008"], ["yes", "no"])
        assert list(table["calibrated_yes"]) == pytest.approx([0.75, 1 / 3])


def test_parquet_as_text_keeps_its_index_and_long_ids(geostat):
    TYPED.to_parquet("in.parquet")
    rows = list(csv.DictReader(io.StringIO(geostat("apply map.json in.parquet").out)))
    kept = [[row[name] for name in ("id", "big", "small", "price", "tags", "flag")] for row in rows]
    assert kept[0] == ["007", str(2**62 + 1), "0.1", "1.10", '["a"]', "True"]
    assert kept[1][:2] == ["008", ""]
    geostat("apply map.json in.parquet -o out.xlsx")
    assert pd.read_excel("out.xlsx", dtype=object).loc[0, ["id", "big"]].tolist() == ["007", str(2**62 + 1)]


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx", "out.jsonl"])
def test_numbers_in_text_become_numbers_and_ids_stay_text(geostat, name):
    Path("in.csv").write_text(TEXT)
    geostat(f"apply map.json in.csv -o {name}")
    day = datetime.date(2026, 3, 1)
    if name.endswith("xlsx"):
        rows, day = list(openpyxl.load_workbook(name).active.values)[1:], datetime.datetime(2026, 3, 1)
    elif name.endswith("jsonl"):
        rows, day = (
            [tuple(json.loads(line).values()) for line in Path(name).read_text().splitlines()],
            str(day),
        )
    else:
        rows = pl.read_parquet(name).rows()
    assert rows[0][:7] == ("007", 3, 0.9, day, True, "12345678901234567890", "=1+1")
    assert rows[1][:7] == ("8", None, 0.2, None, False, "1", "NA")
    assert rows[1][7:9] == pytest.approx((2 / 3, 1 / 3))


@pytest.mark.parametrize(
    ("encoding", "flag"), [("utf-8-sig", ""), ("utf-8", ""), ("cp1250", "cp1250"), ("utf-16", "utf-16")]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_text_keeps_its_encoding_mark_delimiter_and_line_ends(geostat, encoding, flag, line_end):
    lines = ["who;p", '"Łukasz\r\n""Ł;""";0,90']
    Path("in.csv").write_bytes("".join(line + line_end for line in lines).encode(encoding))
    geostat("apply map.json in.csv -o out.csv" + f" --encoding {flag}" * bool(flag))
    header = "who;p;calibrated_no;calibrated_yes;reliability;decision"
    written = Path("out.csv").read_bytes()
    assert written.startswith(f"{header}{line_end}{lines[1]};0,2".encode(encoding))
    assert written.decode(encoding).endswith(f";yes{line_end}")


def test_json_lines_keep_their_values(geostat):
    rows = [
        {"id": 2**60 + 1, "p": 0.9, "day": "2026-03-01T10:00:00Z", "x": 1, "more": {"a": [1, "Ł"]}},
        {"id": 2, "p": 0.2, "day": "2026-03-02T10:00:00Z", "x": "1", "more": None, "late": 1.0},
    ]
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    geostat("apply map.json in.jsonl -o out.jsonl.gz")
    found = list(map(json.loads, gzip.decompress(Path("out.jsonl.gz").read_bytes()).splitlines()))
    assert [{key: new[key] for key in old} for old, new in zip(rows, found, strict=True)] == rows
    geostat("apply map.json in.jsonl -o out.parquet")
    assert pl.read_parquet("out.parquet")["id"].to_list() == [2**60 + 1, 2]


def test_a_workbook_keeps_each_cells_type(geostat):
    cells = [("x", "p"), (datetime.datetime(2026, 3, 1), 0.9), ("007", 0.2), (7, 0.5)]
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    book.save("in.xlsx")
    geostat("apply map.json in.xlsx -o out.xlsx")
    assert [row[:2] for row in openpyxl.load_workbook("out.xlsx").active.values] == cells
    assert [line[:7] for line in geostat("apply map.json in.xlsx").out.splitlines()[2:]] == [
        "007,0.2",
        "7,0.5,0",
    ]


def test_formulas_are_disarmed_as_everywhere_else(geostat):
    notes = ["=A1", " @x", "\t+cmd", "\u00a0=1", "-1.5e3", "+5%", "-", "-a", "a=b", "-1-1", "", "Ł"]
    pd.DataFrame({"=note": notes, "p": 0.5}).to_csv("in.csv", index=False)
    found = [row[0] for row in csv.reader(io.StringIO(geostat("apply map.json in.csv").out))]
    assert found == [escape_formula(note) for note in ["=note", *notes]]


@pytest.mark.parametrize(
    ("given", "written"), [("in.csv", "out.csv"), ("in.csv", "out.parquet"), ("folder", "out.parquet")]
)
def test_rows_stay_with_their_results_across_blocks(geostat, monkeypatch, given, written):
    monkeypatch.setattr(source, "_BLOCK_CELLS", 1)
    risk = np.random.default_rng(0).uniform(0.01, 0.99, 7000)
    frame = pd.DataFrame({"id": range(7000), "p": np.where(np.arange(7000) // 2048 == 1, np.nan, risk)})
    frame = frame.assign(site=np.repeat(["a", "b"], 3500))
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("folder", partition_cols=["site"], index=False)
    gs.save(gs.decisions.cost_rule([[0, 1], [1, 0]], 0.4, calibrator=HALVE), "rule.json")
    counts = json.loads(geostat(f"apply rule.json {given} -o {written} --missing drop --json").out)
    found = pd.read_csv(written) if written.endswith("csv") else pd.read_parquet(written)
    expected = 1 / (1 + np.sqrt(1 / frame["p"] - 1))
    np.testing.assert_allclose(found["calibrated_yes"], expected, atol=1e-12)
    assert found[["id", "site"]].to_numpy().tolist() == frame[["id", "site"]].to_numpy().tolist()
    assert found["deferred"].tolist() == (~((expected - 0.5).abs() >= 0.1)).tolist()
    assert (counts["rows"], counts["incomplete"], counts["deferred"]) == (7000, 2048, found["deferred"].sum())


def test_a_bad_row_in_a_late_block_leaves_the_old_output(geostat, monkeypatch, tmp_path):
    monkeypatch.setattr(source, "_BLOCK_CELLS", 1)
    Path("in.csv").write_text("id,p\n" + "1,0.5\n" * 5000 + "2,1.5\n")
    for name in ("out.csv", "out.parquet", "out.xlsx"):
        Path(name).write_text("old")
        assert "in.csv, line 5002 holds or implies" in geostat(f"apply map.json in.csv -o {name}", 2).err
        assert Path(name).read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_more_rows_than_a_sheet_takes_are_refused_first(geostat, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", 1)
    Path("in.csv").write_text(TEXT)
    assert "2 rows do not fit a sheet" in geostat("apply map.json in.csv -o out.xlsx", 2).err


def read_back(name):
    if name.endswith("xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    if name.endswith("jsonl"):
        rows = list(map(json.loads, Path(name).read_text().splitlines()))
        return {key: [row[key] for row in rows] for key in rows[0]}
    if name.endswith("csv"):
        return pd.read_csv(name, dtype=str).to_dict("list")
    return pq.read_table(name).to_pydict()


CODES = {
    "exponent": ["12E3", "45E1"],
    "diagnosis": ["250.10", "250.1"],
    "twins": ["250", "250.0"],
    "long": ["12345678901234567890123", "1"],
    "fine": ["1234567890.1234567891", "1.5"],
    "share": ["20%", "5%"],
    "Id": ["a", "b"],
    "id": ["c", "d"],
}


@pytest.mark.parametrize("given", ["in.csv", "in.jsonl", "in.parquet", "in.xlsx"])
@pytest.mark.parametrize("written", ["out.csv", "out.jsonl", "out.parquet", "out.xlsx"])
@pytest.mark.slow
def test_a_copied_column_keeps_every_value_in_every_pair_of_formats(geostat, given, written):
    numbers = {"small": [1e-05, 2.0], "age": [61.5, 70.0]}
    frame = pd.DataFrame(CODES | numbers | {"p": [0.9, 0.2]})
    if given == "in.jsonl":
        Path(given).write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    else:
        {"in.csv": frame.to_csv, "in.parquet": frame.to_parquet, "in.xlsx": frame.to_excel}[given](
            given, index=False
        )
    geostat(f"apply map.json {given} -o {written}")
    found = read_back(written)
    assert {name: found[name] for name in CODES} == CODES
    for name, values in numbers.items():
        assert (list(map(float, found[name])) if written == "out.csv" else found[name]) == values


@pytest.mark.parametrize("written", ["out.csv", "out.parquet", "out.xlsx"])
def test_json_keeps_a_long_number_and_a_nested_time(geostat, written):
    row = {"n": 12345678901234567890123, "p": 0.9, "more": {"at": "2026-03-01T10:00:00+02:00"}}
    Path("in.jsonl").write_text(json.dumps(row) + "\n" + json.dumps(row | {"n": 1}))
    geostat(f"apply map.json in.jsonl -o {written}")
    found = read_back(written)
    assert found["n"] == ["12345678901234567890123", "1"]
    assert row["more"]["at"] in str(found["more"][0])


def test_what_a_format_cannot_keep_is_refused(geostat):
    Path("in.csv").write_text("n,n,p\n1,2,0.9\n")
    for name in ("out.jsonl", "out.parquet"):
        assert "2 columns named 'n'" in geostat(f"apply map.json in.csv -o {name}", 2).err
    assert geostat("apply map.json in.csv").out.splitlines()[1].startswith("1,2,0.9,")
    Path("in.jsonl").write_text('{"p": 0.9}\n{"p": 0.9, "n": 1, "n": 2}\n')
    assert "line 2 is not one JSON object (it repeats a key)" in geostat("apply map.json in.jsonl", 2).err
    wide = pa.array([decimal.Decimal("0.90001")], pa.decimal256(40, 5))
    pq.write_table(pa.table({"p": [0.9], "amount": wide}), "in.parquet")
    assert "'amount' of in.parquet holds decimals of over 38" in geostat("apply map.json in.parquet", 2).err
    geostat("apply map.json in.parquet -o out.parquet")
    assert read_back("out.parquet")["amount"] == [decimal.Decimal("0.90001")]


@pytest.mark.parametrize("name", ["x.csv", "x.jsonl", "x.parquet"])
def test_the_name_of_a_files_folder_changes_nothing(geostat, name):
    folder, frame = Path("c1=0.25/p=0.5/j1=3"), pd.DataFrame({"id": [7], "p": [0.9]})
    folder.mkdir(parents=True)
    frame.to_csv(folder / "x.csv", index=False)
    frame.to_json(folder / "x.jsonl", orient="records", lines=True)
    frame.to_parquet(folder / "x.parquet")
    found = pd.read_csv(io.StringIO(geostat(f"apply map.json {folder / name}").out))
    assert found.iloc[0, :4].tolist() == pytest.approx([7, 0.9, 0.25, 0.75])


@pytest.mark.parametrize(("scale", "shown"), [("percent", 0.9), ("probability", 0.9), ("percent", 90)])
def test_a_cell_that_is_shown_as_a_percentage_is_that_percentage(geostat, scale, shown):
    gs.save(dataclasses.replace(HALVE, scale=scale), "map.json")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "p", shown
    book.active["A2"].number_format = "0.0%" if shown < 1 else '0.0"%"'
    book.save("in.xlsx")
    geostat("apply map.json in.xlsx -o out.xlsx")
    geostat("apply map.json out.xlsx -o again.xlsx --prefix new_")
    found = read_back("again.xlsx")
    assert found["calibrated_yes"] + found["new_calibrated_yes"] == pytest.approx([0.75, 0.75])


@pytest.mark.slow
@pytest.mark.parametrize("short_rows", [0, 20_000])
def test_long_rows_are_read_wherever_they_start(geostat, short_rows):
    rows = [f"{k},0.9,{'x' * 16_000 if k >= short_rows else 'x'}\n" for k in range(short_rows + 5000)]
    Path("in.csv").write_text("id,p,note\n" + "".join(rows))
    geostat("apply map.json in.csv -o out.csv")
    assert pd.read_csv("out.csv", usecols=["id"])["id"].tolist() == list(range(len(rows)))
