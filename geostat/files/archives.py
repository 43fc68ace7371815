"""The two formats that are zip archives, and are read whole: workbooks and NumPy's npz."""

import zipfile
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from geostat._extras import require
from geostat._process_state import ignoring
from geostat.exceptions import InputError
from geostat.files import limits
from geostat.files.delimited import header_hint
from geostat.files.frames import FrameSource
from geostat.files.layout import Layout
from geostat.files.source import Origin
from geostat.inputs.columns import as_label, list_names


def read_workbook(origin: Origin, layout: Layout) -> FrameSource:
    layout.allow(".xlsx", "decimal", "sheet", "skip_rows", "skip_footer")
    require("files", "openpyxl")
    import openpyxl

    _check_unpacked(origin, limits.MAX_WORKBOOK_BYTES)
    # openpyxl remarks on styles and extensions, which hold no data.
    with ignoring(UserWarning), origin.files[0].open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        page = _chosen_page(book, origin.name, layout.sheet)
        lines = enumerate(() if page is None else page.iter_rows(), 1)
        rows = [(line, [_shown(cell) for cell in cells]) for line, cells in lines if line > layout.skip_rows]
    rows = [(line, cells) for line, cells in rows if any(map(_is_filled, cells))]
    rows = rows[: max(len(rows) - layout.skip_footer, 0)]
    if not rows:
        raise InputError(f"{origin.name} is empty. Pass a file with a header and a row for each case.")
    width = max(len(cells) for _, cells in rows)
    header, *body = ([*cells, *[None] * (width - len(cells))] for _, cells in rows)
    names = ["" if name is None else str(name) for name in header]
    source = FrameSource(origin, pd.DataFrame(body, columns=names, dtype=object), [n for n, _ in rows[1:]])
    source.unit, source.header_hint, source.decimal = "line", header_hint(rows, None), layout.decimal
    return source


def read_arrays(origin: Origin, layout: Layout) -> FrameSource:
    layout.allow(".npz")
    _check_unpacked(origin, limits.MAX_ARRAY_BYTES)
    try:
        with np.load(origin.files[0], allow_pickle=False) as archive:
            arrays = dict(archive)
    except ValueError as error:
        raise InputError(
            f"{origin.name} holds an array that cannot be read safely ({error}). Save text as "
            "np.array(values, dtype=str), not as Python objects."
        ) from None
    arrays = {name: array.astype(str) if array.dtype.kind == "S" else array for name, array in arrays.items()}
    classes = [str(as_label(name)) for name in arrays.pop("classes", np.empty(0)).ravel()]
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    if len({shape[0] for shape in shapes.values()}) != 1 or any(len(shape) > 2 for shape in shapes.values()):
        raise InputError(
            f"Each array of {origin.name} must have a row for each case, but their shapes are {shapes}."
        )
    columns, blocks = {}, {}
    for name, shape in shapes.items():
        if len(shape) == 1 or shape[1] == 1:
            columns[name] = arrays[name].ravel()
        else:
            names = classes if len(set(classes)) == shape[1] else map(str, range(shape[1]))
            blocks[name] = {label: f"{name}_{label}" for label in names}
            columns |= zip(blocks[name].values(), arrays[name].T, strict=True)
    frame = pd.DataFrame(columns)
    source = FrameSource(origin, frame, range(1, len(frame) + 1))
    source.arrays = blocks
    return source


def _check_unpacked(origin: Origin, limit: int) -> None:
    with zipfile.ZipFile(origin.files[0]) as archive:
        limits.check_bytes(origin.name, sum(entry.file_size for entry in archive.infolist()), limit)


def _chosen_page(book: Any, name: str, wanted: str | None) -> Any:
    for page in book.worksheets:
        # Some writers state a wrong size, which would cut the table short.
        page.reset_dimensions()
    pages = {page.title: page for page in book.worksheets if any(map(_has_content, page.values))}
    tables = [title for title, page in pages.items() if _is_table(page)]
    # Beside one table, a sheet of notes is no choice.
    wanted = tables[0] if wanted is None and len(tables) == 1 else wanted
    if wanted not in pages and (wanted is not None or len(pages) > 1):
        raise InputError(f"{name} has the sheets {list_names(list(pages))}. Choose one with --sheet.")
    return pages[wanted] if wanted else next(iter(pages.values()), None)


def _is_table(page: Any) -> bool:
    rows = filter(_has_content, page.values)
    return sum(sum(map(_is_filled, cells)) > 1 for cells in islice(rows, 50)) > 1


def _has_content(cells: Sequence[object]) -> bool:
    return any(map(_is_filled, cells))


def _is_filled(cell: object) -> bool:
    return cell is not None and (not isinstance(cell, str) or bool(cell.strip()))


def _shown(cell: Any) -> Any:
    """A whole number that the sheet pads with zeros is an identifier, and keeps them."""
    if type(cell.value) is int and len(cell.number_format) > 1 and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
