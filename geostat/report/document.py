"""What a report is made of, and its forms as HTML and PDF.

Every string is plain text. The templates receive it as data, never as markup.
"""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from geostat._extras import require
from geostat.tables import Table, printable

_PIXELS_PER_INCH = 300


@dataclass(frozen=True)
class Text:
    """``tone`` is "body", "note", "formula", "missing", "finding" or "accepted", or else a verdict."""

    text: str
    tone: str = "body"
    kind: str = "text"


@dataclass(frozen=True)
class Heading:
    text: str
    kind: str = "heading"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    kind: str = "bullets"


@dataclass(frozen=True)
class Chart:
    svg: str
    caption: str
    kind: str = "chart"


Block = Text | Heading | Bullets | Table | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    """The first page, and the numbered sections after it. ``header`` runs above every later page."""

    title: str
    subtitle: str
    overview: Sequence[Block]
    sections: Sequence[Section]
    header: str

    @property
    def charts(self) -> dict[str, Chart]:
        """By names for files, such as "subgroups-2"."""
        found: dict[str, Chart] = {}
        for section in (Section("first page", self.overview), *self.sections):
            stem = re.sub(r"[^a-z]+", "-", section.title.lower())
            charts = [block for block in section.blocks if isinstance(block, Chart)]
            found |= {f"{stem}-{place}": chart for place, chart in enumerate(charts, 1)}
        return found


def render_html(document: Document) -> str:
    require("report", "jinja2")
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return environment.from_string(_template("report.html")).render(as_data(document))


def render_pdf(document: Document) -> bytes:
    data = json.dumps(as_data(document), ensure_ascii=False)
    return _typeset(_template("report.typ"), data, "pdf")


def render_chart(chart: Chart, kind: str) -> bytes:
    """As "svg", "png" or "pdf"."""
    if kind == "svg":
        return chart.svg.encode()
    source = (
        '#set page(width: auto, height: auto, margin: 0pt)\n#image(bytes(sys.inputs.data), format: "svg")'
    )
    return _typeset(source, chart.svg, kind)


def _typeset(source: str, data: str, kind: Any) -> bytes:
    """matplotlib's own font sets both the text and the plots, so the pages look the same on every machine.

    The machine's fonts are read only for a script that this one lacks, which would otherwise show as boxes.
    """
    require("report", "typst", "matplotlib")
    import matplotlib
    import typst
    from matplotlib.ft2font import FT2Font

    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    known = FT2Font(str(folder / "DejaVuSans.ttf")).get_charmap()
    is_foreign = any(ord(letter) not in known and letter.isprintable() for letter in set(data))
    fonts = typst.Fonts(include_system_fonts=is_foreign, font_paths=[str(folder)])
    return bytes(
        typst.compile(
            source.encode(), font_paths=fonts, format=kind, ppi=_PIXELS_PER_INCH, sys_inputs={"data": data}
        )
    )


def as_data(document: Document, *, pictures: bool = True) -> dict[str, Any]:
    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            kept = (key for key in value if pictures or key != "svg")
            return {key: value[key] if key == "svg" else clean(value[key]) for key in kept}
        if isinstance(value, list | tuple):
            return [clean(item) for item in value]
        return printable(value) if isinstance(value, str) else value

    return dict(clean(asdict(document)))


def _template(name: str) -> str:
    return (files("geostat.report") / name).read_text(encoding="utf-8")
