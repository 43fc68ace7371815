"""Open a file, a folder, standard input or a data frame as a sheet."""

import os
import shutil
import sys
from pathlib import Path
from typing import IO

from geostat._types import Data
from geostat.exceptions import InputError, MissingExtraError
from geostat.files.archives import read_arrays, read_workbook
from geostat.files.delimited import DELIMITERS, DelimitedSource
from geostat.files.engine import Scratch
from geostat.files.frames import FrameSource
from geostat.files.layout import Layout
from geostat.files.sheet import Sheet
from geostat.files.source import Origin, Source
from geostat.files.typed import PARQUET_ENDINGS, JsonLinesSource, ParquetSource, parquet_files
from geostat.inputs.containers import as_pandas_table

JSON_ENDINGS = (".jsonl", ".ndjson")
_ENDINGS = (*DELIMITERS, *JSON_ENDINGS, *PARQUET_ENDINGS, ".xlsx", ".npz")


def read_sheet(file: str | os.PathLike[str], layout: Layout | None = None) -> Sheet:
    """The table at this path, where "-" is standard input. Only its first rows are read so far."""
    path, layout = Path(file), layout or Layout()
    if str(file) == "-":
        origin, (kind, is_packed) = _kept("standard input", sys.stdin.buffer)
    elif not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    elif path.is_dir():
        origin, kind, is_packed = Origin(path.resolve().name, path, parquet_files(path)), ".parquet", False
    elif not path.is_file() or str(path).startswith("/dev/"):
        with path.open("rb") as stream:
            origin, (kind, is_packed) = _kept(str(path), stream)
    else:
        origin, (kind, is_packed) = Origin(path.name, path, [path]), kind_of(path)
    if kind not in _ENDINGS or (is_packed and kind not in (*DELIMITERS, *JSON_ENDINGS)):
        raise InputError(
            f"{path.name} is not of a kind that geostat reads. Save it as {', '.join(_ENDINGS)}; text may "
            "also be packed as .gz."
        )
    sheet = Sheet(_open(origin, kind, is_packed, layout))
    if not sheet.head.n_rows:
        raise InputError(f"{sheet.name} has a header but no rows. Pass a file with at least one case.")
    return sheet


def read_labels_sheet(file: Path, layout: Layout) -> Sheet:
    """A second file shares the first one's encoding, but not its title, totals or choice of sheet."""
    return read_sheet(file, Layout(encoding=layout.encoding if kind_of(file)[0] in DELIMITERS else None))


def sheet_of_frame(frame: Data, name: str) -> Sheet:
    return Sheet(FrameSource(Origin(name), as_pandas_table(frame)))


def kind_of(path: Path) -> tuple[str, bool]:
    """The ending that gives the format, and whether .gz follows it."""
    is_packed = path.suffix.lower() == ".gz"
    return (path.with_suffix("") if is_packed else path).suffix.lower(), is_packed


def _kept(name: str, stream: IO[bytes]) -> tuple[Origin, tuple[str, bool]]:
    """A stream can be read only once, and has no ending: its first bytes give its format."""
    copy = Scratch("input")
    with copy.path.open("w+b") as kept:
        shutil.copyfileobj(stream, kept, 1 << 20)
        kept.seek(0)
        start = kept.read(4).removeprefix(b"\xef\xbb\xbf")
    kind = ".parquet" if start == b"PAR1" else ".jsonl" if start.startswith(b"{") else ".csv"
    return Origin(name, None, [copy.path], copy), (kind, start.startswith(b"\x1f\x8b"))


def _open(origin: Origin, kind: str, is_packed: bool, layout: Layout) -> Source:
    if kind in DELIMITERS:
        return DelimitedSource(origin, kind, is_packed, layout)
    if kind in JSON_ENDINGS:
        return JsonLinesSource(origin, is_packed, layout)
    if kind in PARQUET_ENDINGS:
        return ParquetSource(origin, layout)
    try:
        return (read_workbook if kind == ".xlsx" else read_arrays)(origin, layout)
    except (InputError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        # Each library has its own errors for a damaged file, and no base class for them.
        raise InputError(f"{origin.name} cannot be read as a {kind} file ({error}). Save it again.") from None
