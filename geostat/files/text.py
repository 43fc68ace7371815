"""The bytes of a text file, as the UTF-8 that DuckDB reads."""

import codecs
import gzip
import io
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from geostat.exceptions import InputError
from geostat.files.engine import Scratch, file_literal
from geostat.files.source import Origin

_SAMPLE_BYTES = 1 << 18


class TextFile:
    """A file is read where it lies, unless it has another encoding, or lines to leave out at its start.

    A packed one is copied too, since DuckDB would keep in memory all that it had unpacked.
    """

    def __init__(
        self, origin: Origin, is_packed: bool, encoding: str | None, skip_rows: int, is_json: bool = False
    ) -> None:
        self.name, self.skip_rows, self.encoding = origin.name, skip_rows, encoding or "utf-8"
        self._path: Path = origin.files[0]
        self._is_packed = is_packed
        self._copy: Scratch | None = None
        try:
            self.encoding = codecs.lookup(self.encoding).name
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
        with self._open(self.encoding) as stream:
            start = stream.read(_SAMPLE_BYTES)
            if "\0" in start:
                raise InputError(
                    f"{self.name} holds null characters. If it is UTF-16, pass --encoding utf-16-le."
                )
        self.has_mark = start.startswith("\ufeff")
        self.first_line = first = next(iter(io.StringIO(start, newline="")), "")
        self.line_end = first[len(first.rstrip("\r\n")) :] or "\r\n"
        self.line_bytes = len(start.encode()) / max(start.count(self.line_end[-1]), 1)
        # DuckDB's JSON reader takes neither a byte-order mark nor a lone carriage return.
        is_odd_json = is_json and (self.has_mark or self.line_end == "\r")
        if is_packed or self.encoding != "utf-8" or skip_rows or is_odd_json:
            self._rewrite(None if is_json else "")

    @property
    def sql(self) -> str:
        """The first arguments of DuckDB's readers."""
        return f"{file_literal(self._path)}, compression = 'uncompressed'"

    @contextmanager
    def lines(self) -> Iterator[IO[str]]:
        """From the first line that is not skipped."""
        with self._open("utf-8-sig") as stream:
            yield stream

    def expected_lines(self) -> int:
        return round(self._path.stat().st_size / max(self.line_bytes, 1))

    @cached_property
    def has_quotes(self) -> bool:
        with self._bytes() as stream:
            return any(b'"' in block for block in iter(lambda: stream.read(1 << 20), b""))

    def _rewrite(self, newline: str | None) -> None:
        copy = Scratch("text")
        with (
            self._open(self.encoding, newline) as stream,
            copy.path.open("w", encoding="utf-8", newline="") as out,
        ):
            stream.read(int(self.has_mark))
            for _ in zip(range(self.skip_rows), stream, strict=False):
                pass
            shutil.copyfileobj(stream, out, 1 << 20)
        self._path, self._is_packed, self._copy = copy.path, False, copy

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        try:
            with gzip.open(self._path) if self._is_packed else self._path.open("rb") as stream:
                yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} cannot be unpacked ({error}). Save or copy it again.") from None

    @contextmanager
    def _open(self, encoding: str, newline: str | None = "") -> Iterator[IO[str]]:
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, encoding, newline=newline) as stream:
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.name}, line {self._undecodable_line(encoding)} is not {self.encoding} text. Pass "
                "--encoding: cp1252 for Excel's plain CSV on Western Windows, or utf-16 for its Unicode text."
            ) from None

    def _undecodable_line(self, encoding: str) -> int:
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, encoding, "replace", newline="") as stream:
                return next((number for number, line in enumerate(stream, 1) if "\ufffd" in line), 1)
        except UnicodeError:
            return 1
