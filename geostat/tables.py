"""Tables of plain text, and their forms as text, HTML, LaTeX, CSV and Markdown.

Cells may hold users' class names, so every form escapes every cell.
"""

import csv
import html
import io
import math
import os
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

_WIDTH = 88
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LATEX = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{character: "\\" + character for character in "&%$#_{}"},
    }
)


@dataclass(frozen=True)
class Table:
    """One table of a ``Summary``, as text.

    Attributes
    ----------
    title, note
        What stands above it and below it.
    header, rows
        The cells.
    text_columns
        This many columns align left, and the rest right.
    tones, style, kind
        For a report's renderers: the colour of each row's last cell; "plain", "code" or "form"; and the type
        of block.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    tones: Sequence[str] = ()
    style: str = "plain"
    kind: str = "grid"

    @property
    def lines(self) -> list[list[str]]:
        """The header and the rows, with unprintable characters spelt out."""
        return [[printable(cell) for cell in line] for line in [self.header, *self.rows] if line]


@dataclass(frozen=True, repr=False)
class Summary:
    r"""Titled tables and notes. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    title, tables, notes
        The heading, each ``Table``, and the numbered notes below them.

    Examples
    --------
    >>> summary = Summary("Fit", [Table("", ["class", "share"], [["a&b", "5%"]])])
    >>> summary.as_text().splitlines()[-1], summary.as_csv().splitlines()[3]
    ('a&b       5%', 'a&b,5%')
    >>> "a&amp;b" in summary.as_html(), r"a\&b" in summary.as_latex()
    (True, True)
    """

    title: str
    tables: Sequence[Table]
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """The summary as it prints.

        Returns
        -------
        str
            Aligned columns.
        """
        parts = [printable(self.title), "=" * _WIDTH] if self.title else []
        for table in self.tables:
            parts += [*_text_table(table), ""]
        for place, note in enumerate(self.notes, 1):
            parts.append(_wrap(f"[{place}] {note}", "    "))
        return "\n".join(parts).rstrip()

    def as_html(self) -> str:
        """The summary as HTML.

        Returns
        -------
        str
            One ``div``.
        """
        parts = ['<div class="geostat tex2jax_ignore mathjax_ignore">', f"<h3>{html.escape(self.title)}</h3>"]
        parts += [_html_table(table) for table in self.tables]
        if self.notes:
            parts += ["<ol>", *(f"<li>{html.escape(note)}</li>" for note in self.notes), "</ol>"]
        return "\n".join([*parts, "</div>"])

    def as_latex(self) -> str:
        """The summary as LaTeX.

        Returns
        -------
        str
            A fragment that needs the ``longtable`` and ``booktabs`` packages.
        """
        parts = [_latex_table(table) for table in self.tables]
        if self.title:
            parts.insert(0, rf"\subsection*{{{escape_latex(self.title)}}}")
        if self.notes:
            items = (rf"\item {{{escape_latex(note)}}}" for note in self.notes)
            parts += [r"\begin{enumerate}", *items, r"\end{enumerate}"]
        return "\n".join(parts)

    def as_csv(self) -> str:
        """The summary as CSV.

        Returns
        -------
        str
            The tables one below another. A cell that a spreadsheet would run gets a leading apostrophe.
        """
        lines: list[Sequence[str]] = [[self.title]]
        for table in self.tables:
            lines += [[], *(line for line in [[table.title], *table.lines, [table.note]] if line != [""])]
        lines += [[], *([note] for note in self.notes)]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [escape_formula(printable(cell)) for cell in line] for line in lines
        )
        return text.getvalue()

    def to_docx(self, path: str | os.PathLike[str], template: str | os.PathLike[str] | None = None) -> None:
        """Write the summary as a Word document, with real tables. It needs the ``report`` extra.

        Parameters
        ----------
        path
            The file to write, whose name ends in ``.docx``.
        template
            A Word document of your own, whose styles, page size, headers and footers are used.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Summary("Fit", [Table("", ["class"], [["a"]])]).to_docx(f"{folder}/fit.docx")
        """
        from geostat.word import write_summary

        write_summary(self, path, template)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Summarised(ABC):
    """A result that prints as its summary."""

    @abstractmethod
    def summary(self) -> Summary:
        """The result on one page.

        Returns
        -------
        Summary
            What printing it shows.
        """

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def number(value: float, digits: int = 4) -> str:
    """Fixed decimals, unless they would hide the value or crowd the table."""
    if math.isnan(value):
        return "n/a"
    if abs(value) >= 1e6 or 1e-14 < abs(value) < 10**-digits / 2:
        return f"{value:.1e}"
    return f"{value:z.{digits}f}"


def percent(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if 0 < abs(value) <= 0.00095 or 0.9995 <= abs(value) < 1:
        return f"{value:z.3%}"
    return f"{value:z.1%}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3)


def count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.1f}"


def printable(text: str) -> str:
    """Characters spelt out that could break a line, drive a terminal or reverse the text around them."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def escape_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|\[\]$])", r"\\\1", html.escape(printable(text), quote=False))


def escape_formula(text: str) -> str:
    """A leading apostrophe on text that a spreadsheet would run. Plain numbers are left alone."""
    is_number = re.fullmatch(r"\s*[-+]?((\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?)?\s*", text)
    if is_number or not text.lstrip().startswith(("=", "+", "-", "@")):
        return text
    return "'" + text


def alignments(table: Table) -> list[str]:
    width = len(table.header or table.rows[0])
    return ["left" if place < table.text_columns else "right" for place in range(width)]


def markdown_table(table: Table) -> str:
    lines = [[escape_markdown(cell) for cell in line] for line in table.lines]
    rule = [{"left": "---", "right": "--:"}[side] for side in alignments(table)]
    return "\n".join("| " + " | ".join(line) + " |" for line in [lines[0], rule, *lines[1:]])


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _text_table(table: Table) -> list[str]:
    lines = table.lines
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rendered = [
        "  ".join(
            cell.ljust(width) if place < table.text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]
    widest = 2 * _WIDTH
    if table.text_columns == len(widths):
        widest = _WIDTH
        indent = " " * min(sum(widths[:-1]) + 2 * len(widths[:-1]), _WIDTH // 2)
        rendered = [_wrap(line, indent) for line in rendered]
    if table.header:
        rendered.insert(1, "-" * min(sum(widths) + 2 * len(widths) - 2, widest))
    return [*filter(None, [printable(table.title)]), *rendered, *filter(None, [_wrap(table.note)])]


def _html_table(table: Table) -> str:
    parts = ["<table>"]
    for row, line in enumerate(table.lines):
        tag = "th" if table.header and row == 0 else "td"
        pairs = zip(line, alignments(table), strict=True)
        cells = (f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for cell, side in pairs)
        parts.append(f"<tr>{''.join(cells)}</tr>")
    parts.append("</table>")
    if table.title:
        parts.insert(0, f"<h4>{html.escape(table.title)}</h4>")
    if table.note:
        parts.append(f"<p><small>{html.escape(table.note)}</small></p>")
    return "\n".join(parts)


def _latex_table(table: Table) -> str:
    # Braces stop a cell that starts with "[" or "*" from being read as an argument of the line break.
    rows = [" & ".join(f"{{{escape_latex(cell)}}}" for cell in line) + r" \\" for line in table.lines]
    columns = "".join(side[0] for side in alignments(table))
    if "r" not in columns:
        columns = columns[:-1] + r"p{0.55\linewidth}"
    if table.header:
        rows.insert(1, r"\midrule")
    title = [rf"\subsubsection*{{{escape_latex(table.title)}}}"] if table.title else []
    body = [rf"\begin{{longtable}}{{{columns}}}", r"\toprule", *rows, r"\bottomrule", r"\end{longtable}"]
    return "\n".join([*title, *body, escape_latex(table.note), ""])
