"""A document as a Word file, with real headings, tables and pictures. Its text is never a field."""

import io
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from geostat.report.document import Block, Bullets, Chart, Document, Heading, Text, render_chart
from geostat.tables import Table, printable
from geostat.word import SHADES, add_paragraph, add_table, append_element, new_document

if TYPE_CHECKING:
    from docx.document import Document as WordDocument

_BODY_POINTS, _NOTE_POINTS = 10, 8
_SHADES = SHADES | {"finding": SHADES["inconclusive"], "accepted": "F2F2F2"}
# Word cannot shrink the first page until it fits, so it is set small from the start.
_FIRST_PAGE_POINTS = 8.5


def render_docx(document: Document, template: str | os.PathLike[str] | None) -> bytes:
    """With the styles, page, headers and footers of ``template``, or else with plain ones."""
    file = new_document(template)
    if template is None:
        _set_page(file, document.header)
    file.core_properties.title = printable(document.title)[:255]
    add_paragraph(file, document.title, "Title", 16, bold=True)
    add_paragraph(file, document.subtitle, "Table Note", _NOTE_POINTS)
    _add_blocks(file, document.overview, "First Page")
    for place, section in enumerate(document.sections, 1):
        heading = add_paragraph(file, f"{place}. {section.title}", "Heading 1", 14, bold=True)
        heading.paragraph_format.page_break_before = place == 1
        _add_blocks(file, section.blocks, "Normal")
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
    sizes = {"Normal": _BODY_POINTS, "Title": 16, "Heading 2": 11, "First Page": _FIRST_PAGE_POINTS}
    for name, points in (sizes | dict.fromkeys(("Table Note", "Header", "Footer"), _NOTE_POINTS)).items():
        style = (
            file.styles[name] if name in file.styles else file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        )
        style.font.name, style.font.size = "Arial", Pt(points)
        style.paragraph_format.space_after, style.paragraph_format.line_spacing = Pt(4), 1.0
    page.different_first_page_header_footer = True
    page.header.paragraphs[0].text = printable(header)
    append_element(page.footer.paragraphs[0]._p, "fldSimple", instr="PAGE")


def _add_blocks(file: "WordDocument", blocks: Sequence[Block], body: str) -> None:
    from docx.shared import Pt

    for block in blocks:
        if isinstance(block, Table):
            add_table(file, block)
        elif isinstance(block, Chart):
            _add_chart(file, block)
        elif isinstance(block, Heading):
            add_paragraph(file, block.text, "Heading 2", 11, bold=True).paragraph_format.keep_with_next = True
        elif isinstance(block, Bullets):
            for item in block.items:
                (run,) = add_paragraph(file, item, "List Bullet", _BODY_POINTS).runs
                if body != "Normal":
                    run.font.size = Pt(_FIRST_PAGE_POINTS)
        else:
            _add_text(file, block, body)


def _add_text(file: "WordDocument", block: Text, body: str) -> None:
    if block.tone == "note":
        add_paragraph(file, block.text, "Table Note", _NOTE_POINTS)
        return
    paragraph = add_paragraph(file, block.text, body, _FIRST_PAGE_POINTS)
    for run in paragraph.runs:
        run.bold, run.italic = block.tone in SHADES, block.tone == "missing"
        if block.tone == "formula":
            run.font.name = "Courier New"
    if block.tone in _SHADES:
        append_element(paragraph._p.get_or_add_pPr(), "shd", val="clear", fill=_SHADES[block.tone])


def _add_chart(file: "WordDocument", chart: Chart) -> None:
    from docx.shared import Emu

    page = file.sections[-1]
    room = (page.page_width or 0) - (page.left_margin or 0) - (page.right_margin or 0)
    picture = file.add_picture(io.BytesIO(render_chart(chart, "png")), width=Emu(room) if room > 0 else None)
    # For a screen reader.
    picture._inline.docPr.set("descr", printable(chart.caption))
    file.paragraphs[-1].paragraph_format.keep_with_next = True
    add_paragraph(file, chart.caption, "Table Note", _NOTE_POINTS)
