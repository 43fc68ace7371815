"""Summaries and their tables as Word documents, through python-docx. Cells are text, and never fields."""

import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geostat._extras import require
from geostat._files import replacing
from geostat.exceptions import InputError
from geostat.tables import Summary, Table, alignments, printable

if TYPE_CHECKING:
    from docx.document import Document
    from docx.text.paragraph import Paragraph

_TABLE_POINTS, _NOTE_POINTS = 9, 8
SHADES = {"pass": "DCEEFA", "fail": "FBDFD0", "inconclusive": "FCF0D0"}
# A column's width follows its longest cell, between these numbers of characters.
_NARROWEST, _WIDEST = 6, 45
_MOST_KEPT_TOGETHER = 13
_LONGEST_WORD, _PADDING, _EMS_A_CHARACTER = 26, 3, 0.55


def new_document(template: str | os.PathLike[str] | None = None) -> "Document":
    """An empty document, with the styles, page, headers and footers of ``template`` if there is one."""
    require("report", "docx")
    import docx
    from docx.opc.exceptions import OpcError

    if template is None:
        document = docx.Document()
    else:
        try:
            document = docx.Document(os.fspath(template))
        except (OpcError, zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError):
            raise InputError(
                f"Cannot read {template} as a Word document. Check the path, and save it from Word as .docx."
            ) from None
        document.element.body.clear_content()
    document.core_properties.author = document.core_properties.comments = ""
    return document


def add_paragraph(
    document: "Document", text: str, style: str, points: float, *, bold: bool = False
) -> "Paragraph":
    """In the named style; or if the document lacks it, at this size and weight."""
    from docx.shared import Pt

    if style in document.styles:
        return document.add_paragraph(printable(text), style)
    paragraph = document.add_paragraph()
    run = paragraph.add_run(printable(text))
    run.font.size, run.bold = Pt(points), bold
    return paragraph


def add_table(document: "Document", table: Table) -> None:
    """With its title and note, rules above and below, and a header that repeats on each page."""
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Emu, Pt

    if table.title:
        add_paragraph(document, table.title, "Caption", 10, bold=True).paragraph_format.keep_with_next = True
    lines = table.lines
    if not lines:
        return
    grid = document.add_table(len(lines), len(lines[0]))
    room = sum(column.width or 0 for column in grid.columns)
    widths = [Emu(int(room * share)) for share in _column_shares(table, room / Pt(_TABLE_POINTS))]
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = width
    tones = dict(enumerate(table.tones, 1 if table.header else 0))
    for place, (row, line) in enumerate(zip(grid.rows, lines, strict=True)):
        is_header, is_last = place == 0 and bool(table.header), place == len(lines) - 1
        append_element(row._tr.get_or_add_trPr(), "cantSplit")
        if is_header:
            append_element(row._tr.get_or_add_trPr(), "tblHeader")
        cells = row.cells
        for cell, text, side, width in zip(cells, line, alignments(table), widths, strict=True):
            cell.width, paragraph = width, cell.paragraphs[0]
            run = paragraph.add_run(text)
            run.font.size, run.bold = Pt(_TABLE_POINTS), is_header
            paragraph.alignment = WD_ALIGN_PARAGRAPH.from_xml(side)
            spacing = paragraph.paragraph_format
            spacing.space_before = spacing.space_after = Pt(1.5)
            spacing.keep_with_next = is_header or (len(lines) <= _MOST_KEPT_TOGETHER and not is_last)
            borders = append_element(cell._tc.get_or_add_tcPr(), "tcBorders")
            if place == 0:
                append_element(borders, "top", val="single", sz="8")
            if is_header or is_last:
                append_element(borders, "bottom", val="single", sz="8" if is_last else "4")
        if shade := SHADES.get(tones.get(place, "")):
            append_element(cells[-1]._tc.get_or_add_tcPr(), "shd", val="clear", fill=shade)
    # Word joins two tables that have no paragraph between them, so there is one even with no note.
    add_paragraph(document, table.note, "Table Note", _NOTE_POINTS).paragraph_format.space_before = Pt(3)


def _column_shares(table: Table, room: float) -> list[float]:
    """Each column gets its longest word, and a part of the rest by its longest cell. ``room`` is in ems."""
    columns, words = list(zip(*table.lines, strict=True)), []
    for place, column in enumerate(columns):
        pieces = [word for cell in column for word in cell.split(" ")]
        if place >= table.text_columns:
            # A figure with its interval is one word.
            pieces += [row[place] for row in table.rows]
        words.append(max(map(len, pieces)))
    least = [min(length, _LONGEST_WORD) + _PADDING for length in words]
    most: list[float] = [min(max(_NARROWEST, *map(len, column)), _WIDEST) + _PADDING for column in columns]
    spare, wanted = max(room / _EMS_A_CHARACTER - sum(least), 0.0), sum(most) - sum(least)
    if spare < wanted:
        most = [low + (high - low) * spare / wanted for low, high in zip(least, most, strict=True)]
    return [length / sum(most) for length in most]


def check_target(path: str | os.PathLike[str], template: str | os.PathLike[str] | None) -> None:
    if Path(path).suffix.lower() != ".docx":
        raise InputError(f"Cannot write {path}: the name of a Word document ends in .docx.")
    if template is not None and Path(template).resolve() == Path(path).resolve():
        raise InputError(f"{path} is the template, whose text would be lost. Write to another file.")


def write_summary(
    summary: Summary, path: str | os.PathLike[str], template: str | os.PathLike[str] | None
) -> None:
    check_target(path, template)
    document = new_document(template)
    if summary.title:
        add_paragraph(document, summary.title, "Heading 2", 13, bold=True)
    for table in summary.tables:
        add_table(document, table)
    for place, note in enumerate(summary.notes, 1):
        add_paragraph(document, f"[{place}] {note}", "Table Note", _NOTE_POINTS)
    with replacing(path) as scratch:
        document.save(str(scratch))


def append_element(parent: Any, tag: str, **attributes: str) -> Any:
    """For what python-docx has no method: repeated headers, borders and shading."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
    parent.append(element)
    return element
