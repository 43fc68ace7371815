"""An ordinary file gives the clean file's result with no flag, and no row is lost without a word."""

import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from geostat.exceptions import InputError
from geostat.files import limits, source
from geostat.files.cells import Notation
from geostat.files.columns import Roles
from geostat.files.opening import open_table
from geostat.files.samples import read_predictions
from geostat.files.source import Layout, connect, literal

CLEAN = "y,p0,p1,site\n0,0.806,0.194,NA\n1,0.25,0.75,EU\n1,0.5,0.5,NA\n0,0.9,0.1,EU\n"
FRAME = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False)
LISTS = FRAME[["y", "site"]].assign(p=FRAME[["p0", "p1"]].to_numpy().tolist())
OBJECTS = LISTS.assign(p=[{"1": p1, "0": p0} for p0, p1 in LISTS["p"]])
VECTORS = LISTS.assign(p=[{"type": 1, "size": None, "indices": None, "values": p} for p in LISTS["p"]])
RANKED = LISTS.assign(
    p=[
        sorted([{"label": "0", "score": p0}, {"label": "1", "score": p1}], key=lambda each: -each["score"])
        for p0, p1 in LISTS["p"]
    ]
)
PERCENT = "y,p0,p1,site\n0,80.6%,19.4%,NA\n1,25%,75 %,EU\n1,50%,50%,NA\n0,90%,10%,EU\n"


def as_lines(frame):
    return "".join(json.dumps(row) + "\n" for row in frame.to_dict("records"))


def in_parts(path):
    path.mkdir()
    for number, rows in [(2, slice(2)), (10, slice(2, 4))]:
        FRAME[rows].to_parquet(path / f"part.{number}.parquet")
    (path / "_SUCCESS").touch()


def write(path, content):
    if callable(content):
        content(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(table):
    sample = read_predictions(table, Roles("y", groups="site"))
    assert [sample.classes[j] for j in sample.labels] == [0, 1, 1, 0]
    assert sample.probs[:, sample.classes.index(1)].tolist() == [0.194, 0.75, 0.5, 0.1]
    assert pd.factorize(sample.groups)[0].tolist() == [0, 1, 0, 1]


LAYOUTS = {
    "a group called NA.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas.csv": FRAME.to_csv(index=False, decimal=","),
    "R's write.csv2.csv": FRAME.to_csv(sep=";", decimal=",", quoting=2),
    "tabs.csv": CLEAN.replace(",", "\t"),
    "pipes.txt": CLEAN.replace(",", "|"),
    "percent.csv": PERCENT,
    "percent and commas.csv": PERCENT.replace(",", ";").replace(".", ","),
    "mixed line ends.csv": CLEAN.replace("NA\n", "NA\r\n").replace("EU\n", "EU\r", 1),
    "spaces and spare delimiters.csv": CLEAN.replace("NA\n", "NA,,,\n \t \n"),
    "Excel's hint.csv": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "long cell.csv": FRAME.assign(note="x" * 200_000).to_csv(index=False),
    "brackets[1]*.csv": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": as_lines(FRAME),
    "marked.ndjson": "\ufeff" + as_lines(FRAME).replace("\n", "\r\n\r\n"),
    "returns.jsonl": as_lines(FRAME).replace("\n", "\r"),
    "lists.jsonl.gz": gzip.compress(as_lines(LISTS).encode()),
    "objects.jsonl": as_lines(OBJECTS),
    "lists.csv": LISTS.to_csv(index=False),
    "table.pq": FRAME.to_parquet,
    "lists.parquet": LISTS.to_parquet,
    "spark.parquet": VECTORS.to_parquet,
    "folder": in_parts,
    "Hugging Face.jsonl": as_lines(RANKED),
    "Hugging Face.csv": RANKED.to_csv(index=False),
    "Hugging Face.parquet": RANKED.to_parquet,
    "commas in the header.tsv": FRAME.assign(**{"Age, years, or, if, none, blank": 1}).to_csv(sep="\t"),
    "Weka's stars.csv": CLEAN.replace("0.806", "*0.806").replace("0.75", "*0.75"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_ordinary_layout_gives_the_clean_result_with_no_flag(tmp_path, name):
    assert_clean(open_table(write(tmp_path / name, LAYOUTS[name])))


@pytest.mark.parametrize("name", ["semicolons.csv", "packed.csv.gz", "lines.jsonl", "table.pq"])
def test_standard_input_gives_the_clean_result(tmp_path, monkeypatch, name):
    content = write(tmp_path / name, LAYOUTS[name]).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_clean(open_table("-"))


def test_only_partitions_below_the_folder_are_columns(tmp_path):
    folder = tmp_path / "run=7" / "site=z" / "cases"
    pq.write_to_dataset(pa.table(FRAME.assign(site=["007", "007", "8 a/b", None])), folder, ["site"])
    table = open_table(folder)
    assert (table.columns, table.texts("site").tolist()) == (
        ["y", "p0", "p1", "site"],
        ["007", "007", "8 a/b", ""],
    )


def test_na_among_numbered_ids_is_a_missing_value(tmp_path):
    with pytest.raises(InputError, match="line 2, column 'site' holds 'NA' in place of a value"):
        assert_clean(open_table(write(tmp_path / "p.csv", CLEAN.replace("EU", "P17"))))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('1,0.5,0.5,"EU\n', "line 3002 has a stray or unclosed"),
        ('1,0.5,0.5,"the "big" one"\n', "line 3002 has a stray or unclosed"),
        ("1,0.5,0.5\n", "line 3002 has 3 fields"),
        ("1,0.5,0.5,EU,,x\n", "line 3002 has 6 fields"),
        ("# a note\n", "line 3002 has 1 fields"),
        ("1,0.5,half,EU\n", "line 3002, column 'p1' holds 'half'"),
        ("1,0.5,0.6,EU\n", "line 3002 sums to 1.10"),
        ("2,0.5,0.5,EU\n", "line 3002 has the label 2"),
        ("1,0.5,0.5,Zürich\n", "line 3002 is not utf-8"),
    ],
)
def test_a_bad_row_far_down_is_named_by_its_line(tmp_path, monkeypatch, row, message):
    monkeypatch.setattr(source, "_BLOCK_CELLS", 1)
    rows = CLEAN.partition("\n")[2] * 749 + "\n" * 4
    text = CLEAN.partition("\n")[0] + "\n" + rows + row + rows
    with pytest.raises(InputError, match=message):
        assert_clean(open_table(write(tmp_path / "p.csv", text.encode("cp1252"))))


def test_labels_that_first_occur_in_a_later_block_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_CELLS", 1)
    text = "y,a,b,c\n" + "a,0.6,0.3,0.1\n" * 4500 + " C,0.2,0.3,50%\nb,0.1,0.8,0.1\n"
    sample = read_predictions(open_table(write(tmp_path / "p.csv", text)), Roles("y"))
    assert sample.labels.tolist() == [0] * 4500 + [2, 1]
    assert sample.probs[-2].tolist() == [0.2, 0.3, 0.5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", as_lines(FRAME)[:-9], "line 4 is not one JSON object"),
        ("p.jsonl", "\n" + as_lines(FRAME).replace('"p1": 0.5, ', ""), "line 4, column 'p1' is empty"),
        ("p.csv.gz", gzip.compress(CLEAN.encode() * 50, mtime=0)[:-12], "cannot be unpacked"),
        ("p.csv", "y;p0;p1;site;n\n0;0,8;0,2;a;1.250\n", "'1.250', which is not a number.*thousands"),
        ("p.doc", CLEAN, "not of a kind"),
    ],
)
def test_what_is_damaged_or_ambiguous_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_predictions(
            open_table(write(tmp_path / name, content)),
            Roles("y", freq_weights="n" if ";n" in str(content) else None),
        )


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    table = open_table(write(tmp_path / "p.csv", CLEAN))
    write(tmp_path / "p.csv", CLEAN + "0,0.9,0.1,EU\n")
    with pytest.raises(InputError, match="changed while"):
        assert_clean(table)


def test_a_footer_is_dropped_whatever_its_shape(tmp_path):
    path = write(tmp_path / "p.csv", CLEAN + "\nTotal,2.4\nMade by hand\n")
    assert_clean(open_table(path, Layout(skip_footer=2)))


@pytest.mark.parametrize("notation", [Notation(), Notation(","), Notation(in_percent=True)], ids=str)
def test_the_quick_reading_of_a_number_is_pythons(notation):
    texts = [
        "0.1",
        "0,1",
        "1e-320",
        " .5 ",
        "1_0",
        "1,000.5",
        "19.4%",
        "19,4 %",
        "1e1%",
        "%",
        "0x1",
        "1e",
        "5%%",
    ]
    texts += [repr(value) for value in np.random.default_rng(0).random(200).tolist()]
    with connect() as connection:
        cells = ", ".join(map(literal, texts))
        found = connection.sql(f"SELECT x, {notation.sql('x')} FROM unnest([{cells}]) AS t(x)").fetchall()
    quick = {text: value for text, value in found if value is not None}
    assert quick == {text: notation.parse(text) for text in quick}
    assert f"0{notation.decimal}1" in quick


def test_typographic_numbers_are_numbers():
    texts = ["\uff10\uff0e\uff15", "\u22121.5", "1\u00a0200", "1 2", "10\u00b2"]
    assert list(map(Notation().parse, texts)) == [0.5, -1.5, 1200, None, None]


def test_the_engine_may_fetch_no_extension():
    with connect() as connection:
        names = ("autoinstall_known_extensions", "autoload_known_extensions")
        assert [connection.sql(f"SELECT current_setting('{name}')").fetchall()[0] for name in names] == [
            (False,)
        ] * 2


@pytest.mark.parametrize(("rows", "found"), [(600_000, "about"), (120_000, "over")])
def test_more_rows_than_memory_holds_are_refused(tmp_path, monkeypatch, rows, found):
    monkeypatch.setattr(limits, "memory_available", lambda: 20_000_000)
    table = open_table(write(tmp_path / "p.csv", b"y,p_1\n" + b"1,0.53\n0,0.41\n" * (rows // 2)))
    table.footprint = limits.Footprint(fixed=10_000_000, per_row=20, per_number=40)
    with pytest.raises(InputError, match=f"has {found} .* the limit is 100,000.*dask"):
        read_predictions(table, Roles("y"))


def test_a_memory_that_cannot_hold_the_libraries_is_refused_whatever_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "memory_available", lambda: 300_000_000)
    table = open_table(write(tmp_path / "p.csv", CLEAN))
    table.footprint = limits.STUDYING
    with pytest.raises(InputError, match="needs 450 MB of memory, and the process may use 300"):
        assert_clean(table)
