"""What a report is made of. Every string is plain text, which each renderer must keep as text."""

from collections.abc import Sequence
from dataclasses import dataclass

from geostat.tables import Table


@dataclass(frozen=True)
class Text:
    """``tone`` is "body", "note", "formula" or "missing", or a verdict, which is set as a banner."""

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
