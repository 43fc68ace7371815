import docx
import pandas as pd
import pytest

import geostat as gs
from geostat.exceptions import InputError
from geostat.metrics import format_table

DATA = gs.datasets.simulate(300, classes=["recall", "<w:b/> & {x}", "c\x00"])


def cells(path):
    return [[cell.text for cell in row.cells] for row in docx.Document(path).tables[0].rows]


def test_a_table_of_measures_has_titles_intervals_and_methods():
    (table,) = format_table(gs.metrics.evaluate([1] * 8 + [0] * 2, [0.8] * 10), digits=2).tables
    # Clopper and Pearson's interval for 8 of 10.
    assert table.rows[0] == ["Accuracy", "0.80 [0.44, 0.97]"]
    assert "Clopper-Pearson (Accuracy)" in table.note


def test_a_table_with_a_column_for_each_measure_keeps_its_classes_names(tmp_path):
    frame = gs.metrics.class_discrimination(DATA.labels, DATA.probs)
    summary = format_table(frame, "Table 2")
    summary.to_docx(tmp_path / "table.docx")
    header, *rows = cells(tmp_path / "table.docx")
    assert [row[0] for row in rows] == ["recall", "<w:b/> & {x}", r"c\x00"]
    first = frame.iloc[0]
    assert (
        rows[0][header.index("AUROC")] == f"{first.auroc:.3f} [{first.auroc_low:.3f}, {first.auroc_high:.3f}]"
    )
    assert "DeLong" in summary.tables[0].note
    assert r"\textless{}w:b/\textgreater{} \& \{x\}" in summary.as_latex()


def test_each_level_of_an_index_gets_a_column_and_counts_stay_whole():
    found = gs.metrics.subgroup_measures([0, 1] * 10, [0.4, 0.6] * 10, pd.DataFrame({"x": ["a"] * 20}))
    (table,) = format_table(found.levels).tables
    assert (table.text_columns, table.rows[0]) == (3, ["x", "a", "Cases", "20"])
    assert table.rows[5] == ["x", "a", "Calibration slope", "n/a"]


def test_a_template_gives_its_header_but_not_its_text_even_if_it_lacks_a_style(tmp_path):
    own = docx.Document()
    own.add_paragraph("Old text")
    own.sections[0].header.paragraphs[0].text = "Our laboratory"
    own.styles["Heading 2"].delete()
    own.save(tmp_path / "own.docx")
    table = gs.Table("", ["", "verdict"], [["AUROC", "Fail"]], tones=["fail"])
    gs.Summary("Title", [table], ["A note."]).to_docx(tmp_path / "new.docx", tmp_path / "own.docx")
    new = docx.Document(tmp_path / "new.docx")
    assert [each.text for each in new.paragraphs] == ["Title", "", "[1] A note."]
    assert new.sections[0].header.paragraphs[0].text == "Our laboratory"
    header, row = (each._tr.xml for each in new.tables[0].rows)
    assert ("w:tblHeader" in header, "w:shd" in header, "w:shd" in row) == (True, False, True)


def test_a_bad_path_or_template_loses_nothing(tmp_path):
    summary, path = gs.Summary("Title", []), tmp_path / "own.docx"
    path.write_text("Not a document.")
    for arguments, message in [
        ((tmp_path / "new.docx", path), "Cannot read .* as a Word document"),
        ((path, path), "is the template"),
        ((tmp_path / "cases.csv",), "ends in .docx"),
    ]:
        with pytest.raises(InputError, match=message):
            summary.to_docx(*arguments)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["Not a document."]
