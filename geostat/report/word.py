"""A document as a Word file, with real headings, tables and pictures. Its text is never a field."""

import io
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from geostat.report.document import Block, Bullets, Chart, Document, Heading, Text, render_chart
from geostat.tables import Table, printable
from geostat.word import SHADES, add_paragraph, add_table, append_element, new_document

if TYPE_CHECKING:
    from docx.document import Document as WordDocument

_BODY_POINTS, _NOTE_POINTS = 10, 8
_CHART_POINTS = 480
_SHADES = SHADES | {"finding": SHADES["inconclusive"], "accepted": "F2F2F2"}
_FIRST_PAGE_POINTS = (9, 8.5, 8, 7.5, 7, 6.5, 6)


def render_docx(document: Document, template: str | os.PathLike[str] | None) -> bytes:
    """With the styles, page, headers and footers of ``template``, or else with plain ones."""
    file = new_document(template)
    if template is None:
        _set_page(file, document.header)
    file.core_properties.title = printable(document.title)[:255]
    add_paragraph(file, document.title, "Title", 16, bold=True)
    add_paragraph(file, document.subtitle, "Table Note", _NOTE_POINTS)
    _add_blocks(file, document.overview)
    _fit_one_page(file)
    for place, section in enumerate(document.sections, 1):
        heading = add_paragraph(file, f"{place}. {section.title}", "Heading 1", 14, bold=True)
        heading.paragraph_format.page_break_before = place == 1
        _add_blocks(file, section.blocks)
    content = io.BytesIO()
    file.save(content)
    return content.getvalue()


def _set_page(file: "WordDocument", header: str) -> None:
    """A4, with the PDF's margins, a running header and page numbers."""
    from docx.enum.style import WD_STYLE_TYPE
    from docx.shared import Mm, Pt

    page = file.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = Mm(20)
    page.top_margin = page.bottom_margin = Mm(16)
    page.header_distance = page.footer_distance = Mm(8)
    sizes = {"Normal": _BODY_POINTS, "Title": 16, "Heading 2": 11}
    for name, points in (sizes | dict.fromkeys(("Table Note", "Header", "Footer"), _NOTE_POINTS)).items():
        style = (
            file.styles[name] if name in file.styles else file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        )
        style.font.name, style.font.size = "Arial", Pt(points)
        style.paragraph_format.space_after, style.paragraph_format.line_spacing = Pt(4), 1.0
    page.different_first_page_header_footer = True
    page.header.paragraphs[0].text = printable(header)
    append_element(page.footer.paragraphs[0]._p, "fldSimple", instr="PAGE")


def _add_blocks(file: "WordDocument", blocks: Sequence[Block]) -> None:
    for block in blocks:
        if isinstance(block, Table):
            add_table(file, block)
        elif isinstance(block, Chart):
            _add_chart(file, block)
        elif isinstance(block, Heading):
            add_paragraph(file, block.text, "Heading 2", 11, bold=True).paragraph_format.keep_with_next = True
        elif isinstance(block, Bullets):
            for item in block.items:
                add_paragraph(file, item, "List Bullet", _BODY_POINTS)
        else:
            _add_text(file, block)


def _add_text(file: "WordDocument", block: Text) -> None:
    if block.tone == "note":
        add_paragraph(file, block.text, "Table Note", _NOTE_POINTS)
        return
    paragraph = add_paragraph(file, block.text, "Normal", _BODY_POINTS)
    for run in paragraph.runs:
        run.bold, run.italic = block.tone in SHADES, block.tone == "missing"
        if block.tone == "formula":
            run.font.name = "Courier New"
    if block.tone in _SHADES:
        append_element(paragraph._p.get_or_add_pPr(), "shd", val="clear", fill=_SHADES[block.tone])


def _add_chart(file: "WordDocument", chart: Chart) -> None:
    from docx.shared import Pt

    width, _ = _room(file)
    picture = file.add_picture(io.BytesIO(render_chart(chart, "png")), width=Pt(min(width, _CHART_POINTS)))
    # For a screen reader.
    picture._inline.docPr.set("descr", printable(chart.caption))
    file.paragraphs[-1].paragraph_format.keep_with_next = True
    add_paragraph(file, chart.caption, "Table Note", _NOTE_POINTS)


def _room(file: "WordDocument") -> tuple[float, float]:
    """The width and height within the margins, in points. A template may leave them to Word, as Letter."""
    page = file.sections[-1]
    across = [page.page_width, page.left_margin, page.right_margin]
    down = [page.page_height, page.top_margin, page.bottom_margin]
    known = [length.pt for length in (*across, *down) if length is not None]
    if len(known) < 6:
        return 468, 648
    return known[0] - known[1] - known[2], known[3] - known[4] - known[5]


def _fit_one_page(file: "WordDocument") -> None:
    """Set all that the file holds so far smaller. Only Word lays a page out, so its height is estimated."""
    from docx.shared import Emu, Pt

    (width, height), (title, *paragraphs) = _room(file), file.paragraphs
    rows = [row.cells for table in file.tables for row in table.rows]

    def lines(text: str, room: float, points: float) -> int:
        return max(math.ceil(len(text) * 0.56 * points / room), 1)

    def needed(points: float) -> float:
        n = sum(lines(paragraph.text, width, points) for paragraph in paragraphs)
        n += sum(
            max(lines(cell.text, (cell.width or Pt(width)).pt - 10, points) for cell in row) for row in rows
        )
        pictures = sum(shape.height.pt for shape in file.inline_shapes) * points / _FIRST_PAGE_POINTS[0]
        return (
            1.2 * points * n
            + 5 * len(paragraphs)
            + 4 * len(rows)
            + pictures
            + 36 * lines(title.text, width, 20)
        )

    points = next((each for each in _FIRST_PAGE_POINTS if needed(each) <= height), _FIRST_PAGE_POINTS[-1])
    for paragraph in paragraphs:
        paragraph.paragraph_format.space_before, paragraph.paragraph_format.space_after = Pt(2), Pt(3)
        paragraph.paragraph_format.line_spacing = 1.0
    for paragraph in (*paragraphs, *(each for row in rows for cell in row for each in cell.paragraphs)):
        for run in paragraph.runs:
            run.font.size = Pt(points)
    for shape in file.inline_shapes:
        shape.width, shape.height = (
            Emu(int(side * points / _FIRST_PAGE_POINTS[0])) for side in (shape.width, shape.height)
        )
