"""Write a file whole or not at all, and never over an input."""

import codecs
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from geostat.exceptions import InputError


def check_replaceable(path: str | os.PathLike[str]) -> Path:
    """The file that ``path`` leads to, once it is sure that one can stand there."""
    target = Path(path).resolve()
    if files := [parent for parent in target.parents if parent.is_file()]:
        raise InputError(f"Cannot write {path}: {files[0].name} is a file, not a folder. Give another name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create the folder first.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of ``path`` only if the block succeeds."""
    target = check_replaceable(path)
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as stream:
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.filename is None or Path(error.filename) == scratch:
            # The user knows nothing of the scratch file, and a failed write names no file at all.
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def replace_together(contents: Mapping[Path, bytes]) -> None:
    """Write the files as one set. After any failure or interruption, the old set is back.

    The old files are all moved aside first, so even a killed process leaves no old one beside a new one.
    """
    token = uuid.uuid4().hex
    new, old = (
        {path: path.with_name(f".{token}.{kind}.{path.name}") for path in contents} for kind in ("new", "old")
    )
    moves = [(path, old[path]) for path in contents if path.exists()] + [
        (new[path], path) for path in contents
    ]
    path = next(iter(contents))
    try:
        for path, content in contents.items():
            with new[path].open("wb") as stream:
                stream.write(content)
                os.fsync(stream.fileno())
            if path.exists():
                shutil.copymode(path, new[path])
        try:
            for source, target in moves:
                path = source if source in contents else target
                source.replace(target)
        except BaseException:
            for source, target in reversed(moves):
                if target.exists() and not source.exists():
                    target.replace(source)
            raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. No file was changed. Close it if it is open "
            "elsewhere, or use another folder."
        ) from error
    finally:
        for scratch in new.values():
            scratch.unlink(missing_ok=True)
    for backup in old.values():
        backup.unlink(missing_ok=True)


def check_not_an_input(output: Path, inputs: Iterable[Path | None]) -> None:
    for path in filter(None, inputs):
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{output} is inside the input {path}, and would join it. Write somewhere else.")
        if path.exists() and output.exists() and output.samefile(path):
            raise InputError(
                f"{output} is one of the inputs, and would be overwritten. Write somewhere else."
            )


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Find what would stop a file being written, before the work that fills it."""
    check_not_an_input(output, inputs)
    check_replaceable(output)
    if not os.access(output.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {output}: its folder cannot be written to. Give another.")


def check_json_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """As ``check_output``, for a saved map or rule. It may replace another, but never a table or a plan."""
    check_output(output, inputs)
    if not output.exists() or not output.stat().st_size:
        return
    with output.open("rb") as stream:
        start = stream.read(100).removeprefix(codecs.BOM_UTF8).lstrip()
    if not start.startswith(b"{") or output.suffix.lower() in (".jsonl", ".ndjson"):
        raise InputError(
            f"{output} exists and is no saved map, but -o would replace it with one. Give a name such as "
            "map.json."
        )
