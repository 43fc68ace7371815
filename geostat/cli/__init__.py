"""The ``geostat`` command. Its parts import the library only when they run, so that help is quick."""

import atexit
import ctypes
import errno
import gc
import io
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from geostat._version import __version__
from geostat.cli import calibrating, checking, deploying, fitting, monitoring, options, validating
from geostat.cli.console import Status, complain, saying_warnings
from geostat.exceptions import (
    EstimationError,
    InferenceError,
    InputError,
    MissingExtraError,
)

_M_ARENA_MAX = -8  # From glibc's malloc.h.

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    validating.demo,
    fitting.fit,
    calibrating.apply,
    validating.validate,
    calibrating.compare,
    monitoring.monitor,
    deploying.recertify,
    deploying.export,
    checking.plan,
    checking.prove,
):
    app.command(no_args_is_help=command.__name__ not in ("demo", "plan", "prove"))(
        options.with_groups(command)
    )


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"geostat {__version__}")
        raise typer.Exit


@app.callback()
def _geostat(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Recalibrate a classifier's probabilities, and defer doubtful cases with a guarantee.

    Exit status: 0 done, 1 a verdict or a proof check failed, or an alarm, 2 bad input, 3 a verdict is
    inconclusive, 70 a fault in geostat.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _tune_own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that lacks a class name's letters should still show the rest.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with saying_warnings(), _unwinding_on_signals():
            app(args=arguments, prog_name="geostat")
    except SystemExit as end:
        if not isinstance(end.__context__, BrokenPipeError):
            raise
        # typer's status for this is 1, which would read as a failed verdict.
        with suppress(OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Status.BROKEN_PIPE)
    except (InputError, EstimationError, InferenceError, MissingExtraError) as error:
        complain(str(error))
        sys.exit(Status.BAD_INPUT)
    except MemoryError:
        complain("There is not enough memory. Pass fewer rows, or fit from Python with gs.integrations.dask.")
        sys.exit(Status.BAD_INPUT)
    except OSError as error:
        place, remedy = "Reading or writing failed", "Check the path, and that it is not open elsewhere."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            place = f"Standard output, or a temporary file in {tempfile.gettempdir()}"
            remedy = (
                "Free some space for the output, and in the folder for temporary files, which TMPDIR sets."
            )
        complain(f"{error.filename or place}: {error.strerror or error}. {remedy}")
        sys.exit(Status.BAD_INPUT)
    except Exception:
        # Python's own status for this is 1 too.
        traceback.print_exc()
        sys.exit(Status.FAULT)


def _tune_own_process() -> None:
    # Looking for cycles among the libraries' objects takes a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Arrow's own allocator reserves a gigabyte of addresses, which is half of a 2 GB cap.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            # Every thread reserves addresses too: a buffer in OpenBLAS, which spins if it gets none, and a
            # 64 MB arena in glibc. With few of them, the stated limits hold on any number of cores.
            for name in ("OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
                os.environ.setdefault(name, "2")
            with suppress(AttributeError):
                ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn a request to stop into an exception, so that partial files are removed on the way out."""
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    wanted = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    # nohup has SIGHUP ignored, and it stays so.
    caught = [number for number in wanted if is_main and signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            # DuckDB turns the exception into an error of its own.
            raise SystemExit(128 + received[0]) from None
