"""The ``geostat`` command. Its parts import the library only when they run, so that help is quick."""

import io
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from geostat.cli.app import app
from geostat.cli.console import Status, complain
from geostat.exceptions import (
    CalibrationWarning,
    EstimationError,
    InferenceError,
    InputError,
    MissingExtraError,
)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that lacks a class name's letters should still show the rest.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            # Each command prints these in its summary.
            warnings.simplefilter("ignore", CalibrationWarning)
            app(args=arguments, prog_name="geostat")
    except (InputError, EstimationError, InferenceError, MissingExtraError) as error:
        complain(str(error))
        sys.exit(Status.BAD_INPUT)
    except OSError as error:
        complain(
            f"{error.filename or 'A file'}: {error.strerror or error}. Check the path, and that it is not "
            "open elsewhere."
        )
        sys.exit(Status.BAD_INPUT)
    except Exception:
        # Python's own status for this is 1, which would read as a failed verdict.
        traceback.print_exc()
        sys.exit(Status.FAULT)
