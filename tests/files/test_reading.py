import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from geostat.exceptions import InputError
from geostat.files import limits
from geostat.files.columns import Roles
from geostat.files.opening import open_table
from geostat.files.samples import read_predictions
from geostat.files.source import Layout

CLEAN = "obs,low,mid,high\nlow,0.8,0.1,0.1\nhigh,0.2,0.3,0.5\nmid,0.25,0.5,0.25\nlow,0.6,0.3,0.1\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def run(content, name="p.csv", label="obs", layout=None, **roles):
        path = tmp_path / name
        content(path) if callable(content) else path.write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_predictions(open_table(path, Layout(**layout or {})), Roles(label, **roles))

    return run


def assert_clean(sample, classes=("low", "mid", "high")):
    assert sample.classes == classes
    assert sample.labels.tolist() == [0, 2, 1, 0]
    np.testing.assert_allclose(sample.probs, FRAME.iloc[:, 1:], atol=1e-15)


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (CLEAN.encode("utf-8-sig"), {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("obs,low,mid,high", " OBS,Low , MID,high\u00a0"), {}),
        (
            CLEAN.replace("\nhigh", "\n HIGH ").replace("\nmid", "\nmid ").replace(",high\n", ",high\n", 1)
            + "",
            {},
        ),
        ("\n" + CLEAN.replace("\nmid", "\n\n,,,\n  \nmid") + ",,,\n", {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace(",low,mid,high", ",p_low,p_mid,p_high"), {}),
        (CLEAN.replace(",low,mid,high", ",P(low),P(mid),P(high)"), {}),
        (CLEAN.replace("0.8", '"8e-1"'), {}),
        (SEMICOLONS, {"delimiter": ";", "decimal": ","}),
        ('Export "2026\n\n' + CLEAN, {"skip_rows": 2}),
        (CLEAN + "Total,1.85,1.2,0.95\n\n", {"skip_footer": 1}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {"delimiter": "tab", "encoding": "utf-16"}),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content, layout):
    sample = read(content, layout=layout)
    assert_clean(sample, sample.classes)
    assert [name.lower() for name in sample.classes] == ["low", "mid", "high"]


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (SEMICOLONS, {"delimiter": "|"}, r"Line 1 seems to be separated by ';': pass --delimiter ';'"),
        (CLEAN.replace(",", "\t"), {"delimiter": ","}, "--delimiter tab"),
        (SEMICOLONS, {"decimal": "."}, r"line 2, column 'low' holds '0,8'.*--decimal ','"),
        (SEMICOLONS.replace("0,2;", "0.2;"), {}, r"line 3, column 'low' holds '0.2'.*decimal mark"),
        (CLEAN, {"decimal": ","}, r"line 2.*--decimal '\.'"),
        ("Predictions\n\n" + CLEAN, {}, "header is on line 3, pass --skip-rows 2"),
        ("Predictions,,,\n" + CLEAN, {}, "header is on line 2, pass --skip-rows 1"),
        (CLEAN + "Total,1.85,1.2,0.95\n", {}, "line 6 has the label 'Total'.*--skip-footer 1"),
        (CLEAN + "Mean,0.4,0.3,0.3\n", {}, "line 6 has the label 'Mean'.*--skip-footer 1"),
        (CLEAN + ",0.4,0.3,0.3\n", {}, "line 6, column 'obs' is empty.*--skip-footer 1"),
        (CLEAN.replace("0.2,", "#DIV/0!,"), {}, r"line 3, column 'low' holds '#DIV/0!'.*missing="),
        (CLEAN.replace("\nhigh", "\n\nNA"), {}, r"line 4, column 'obs' holds 'NA'"),
        (CLEAN.replace("0.8", "0_8"), {}, "line 2.*'0_8', which is not a number"),
        (CLEAN[:-9], {}, "line 5 has 2 fields, but the header has 4.*cut short"),
        (CLEAN.replace("high,0.2", '"high,0.2'), {}, "line 3 has a stray or unclosed quotation mark"),
        (CLEAN + CLEAN, {}, "line 6.*header is repeated"),
        (CLEAN.replace("\nmid", "\nmïd").encode("cp1252"), {}, "line 4 is not utf-8.*--encoding"),
        (CLEAN.replace("obs,low", "obs,obs"), {}, "2 columns named 'obs'"),
        (CLEAN, {"sheet": "1"}, "--sheet does not apply"),
        ("obs,low\n", {}, "no rows"),
        ("", {}, "is empty"),
    ],
)
def test_what_cannot_be_read_names_the_cause_the_line_and_the_flag(read, content, layout, message):
    with pytest.raises(InputError, match=message):
        read(content, layout=layout)


def test_classes_called_na_and_none_are_classes(read):
    assert_clean(read(CLEAN.replace("low", "NA").replace("high", "None")), ("NA", "mid", "None"))


def test_dropping_counts_the_rows(read):
    sample = read(CLEAN + "low,#DIV/0!,0.5,0.5\nNA,0.2,0.3,0.5\n", missing="drop")
    assert_clean(sample)
    assert sample.n_dropped == 2


def test_line_numbers_allow_for_cells_of_several_lines(read):
    with pytest.raises(InputError, match="line 4 sums"):
        read('obs,a,b,note\na,0.5,0.5,"two\nlines"\nb,0.5,0.1,\n')


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("p.tsv", lambda path: FRAME.to_csv(path, sep="\t", index=False)),
        ("p.XLSX", lambda path: FRAME.to_excel(path, startrow=2, startcol=1, index=False, engine="openpyxl")),
        ("p.parquet", lambda path: FRAME.astype({"obs": "category"}).to_parquet(path)),
        (
            "p.npz",
            lambda path: np.savez(
                path, obs=[0, 2, 1, 0], p=FRAME.iloc[:, 1:], classes=["low", "mid", "high"]
            ),
        ),
    ],
)
def test_every_format_gives_the_clean_result(read, name, write):
    assert_clean(read(write, name))


def test_a_workbook_of_several_sheets_needs_a_choice(read):
    def write(path):
        with pd.ExcelWriter(path) as book:
            FRAME[::-1].to_excel(book, sheet_name="old")
            FRAME.to_excel(book, sheet_name="new")

    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        read(write, "p.xlsx")
    assert_clean(read(write, "p.xlsx", layout={"sheet": "new"}))


def test_a_sheet_of_notes_beside_the_table_needs_no_choice(read):
    def write(path):
        with pd.ExcelWriter(path) as book:
            pd.Series(["Made in March", "by the clinic"]).to_excel(book, sheet_name="Read me", index=False)
            FRAME.to_excel(book, sheet_name="cases")

    assert_clean(read(write, "p.xlsx"))


def test_zeros_that_a_sheet_pads_an_id_with_are_kept(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "id", 42
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "p.xlsx")
    assert open_table(tmp_path / "p.xlsx").texts("id").tolist() == ["00042"]


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet", "p.npz"])
def test_a_damaged_file_is_said_to_be_so(read, name):
    with pytest.raises(InputError, match="cannot be read"):
        read(CLEAN, name)


def test_pickled_arrays_are_refused(read):
    with pytest.raises(InputError, match="not as Python objects"):
        read(lambda path: np.savez(path, obs=np.array(["a", None])), "p.npz")


def test_files_past_the_limits_are_refused_before_they_are_parsed(read, monkeypatch):
    def compressed(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("sheet.xml", " " * 5000)

    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="5,000 bytes when unpacked"):
        read(compressed, "p.xlsx")


def test_columns_are_matched_by_name_not_by_the_order_given(read):
    sample = read(CLEAN, probs="high,low,mid")
    assert [sample.classes[j] for j in sample.labels] == FRAME["obs"].tolist()
    assert sample.probs[0].tolist() == [0.1, 0.8, 0.1]


def test_one_hot_outcomes_are_paired_with_the_probabilities_by_name(read):
    frame = pd.concat([FRAME.iloc[:, 1:].add_prefix("p_"), pd.get_dummies(FRAME["obs"], prefix="is")], axis=1)
    for probs in (None, "p_low,p_mid,p_high"):
        assert_clean(read(frame.to_csv(index=False), label="is_high,is_low,is_mid", probs=probs))
    frame.loc[1, "is_low"] = True
    with pytest.raises(InputError, match=r"line 3.*Exactly one must be 1"):
        read(frame.to_csv(index=False), label="is_high,is_low,is_mid")


@pytest.mark.parametrize(
    ("content", "roles", "second"),
    [
        ("obs,score\n1,0.9\n0,0.2\n", {"probs": "score"}, 1),
        ("obs,score\n1.0,0.9\n0.0,0.2\n", {"probs": "score"}, 1),
        ("obs,score\nTRUE,0.9\nFALSE,0.2\n", {"probs": "score"}, True),
        ("obs,p_ill\nill,0.9\nwell,0.2\n", {}, "ill"),
        ("obs,score\nill,0.9\nwell,0.2\n", {"probs": "score", "classes": ["well", "ill"]}, "ill"),
    ],
)
def test_one_column_is_the_probability_of_the_class_that_it_can_only_mean(read, content, roles, second):
    sample = read(content, **roles)
    assert (sample.classes[1], sample.labels.tolist(), sample.probs[:, 1].tolist()) == (
        second,
        [1, 0],
        [0.9, 0.2],
    )


@pytest.mark.parametrize(
    ("content", "roles", "message"),
    [
        (
            "obs,score\nill,0.9\nwell,0.2\n",
            {"probs": "score"},
            "with classes= .ill,well if it is 'well', or well,ill if it is 'ill'",
        ),
        ("obs,p_0\n1,0.9\n0,0.2\n", {}, "Say which that is"),
        ("obs,p0\n1,0.9\n0,0.2\n", {"probs": "p0"}, "Say which that is"),
        ("obs,p_not_ill\nill,0.9\nwell,0.2\n", {}, "Say which that is"),
        ("obs,raw_a,raw_b,new_a,new_b\na,.9,.1,.8,.2\nb,.3,.7,.4,.6\n", {}, "could be"),
        ("obs,p_a,p_b,p_c\na,0.9,0.1,0\nb,0.2,0.8,0\n", {}, "may or may not be a class"),
        ("obs,x,y\n1,0.9,0.1\n2,0.2,0.8\n", {"probs": "x,y"}, "classes="),
        ("obs,p1,p2,p3\n0,1,0,0\n1,0,1,0\n2,0,0,1\n", {"probs": "p1,p2,p3"}, "classes="),
    ],
)
def test_columns_that_could_be_read_two_ways_are_refused(read, content, roles, message):
    with pytest.raises(InputError, match=message):
        read(content, **roles)


def test_spellings_of_one_patient_are_one_group(read):
    content = "obs,p_1,who\n1,0.9,P01\n0,0.2,p01 \n1,0.7,007\n0,0.1,7\n"
    assert pd.factorize(read(content, groups="who").groups)[0].tolist() == [0, 0, 1, 1]
