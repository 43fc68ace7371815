"""DuckDB, set up to stream in little memory, and never to download anything."""

import glob
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb


@contextmanager
def connect(most_bytes: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        # Each thread has its own buffers, and more than two gain nothing on one block at a time.
        "threads": min(os.cpu_count() or 1, 2),
        # By default it would spill into the working folder.
        "temp_directory": "",
        "enable_external_file_cache": False,
    }
    if most_bytes is not None:
        settings["memory_limit"] = f"{most_bytes}B"
    if int(duckdb.__version__.partition(".")[0]) >= 2:
        # These wait on networks. Each reserves 70 MB of addresses, which a cap on memory counts.
        settings["async_threads"] = 1
    with duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield connection


def literal(text: str) -> str:
    """Text as an SQL constant."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def file_literal(path: Path) -> str:
    """A path as an SQL constant that names just that file, whatever brackets or stars it holds."""
    return literal(glob.escape(str(path.absolute())))


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition("Error: ")[2] or str(error).partition("\n")[0]


class Scratch:
    """A temporary file, which goes when this object does."""

    def __init__(self, name: str) -> None:
        folder = tempfile.mkdtemp(prefix="geostat-")
        self.path = Path(folder) / name
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
