"""What the commands print, and the status that they end with."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import typer

from geostat.exceptions import CalibrationWarning
from geostat.tables import Summary, printable

if TYPE_CHECKING:
    from geostat.files.table import CaseTable

_MOST_COLUMNS_SAID, _MOST_WARNINGS = 12, 10
# What the running command has printed, without its spaces and line breaks.
_said: list[str] = []


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    FAULT = 70
    # 128 and the signal's number, as a shell reports any command that a signal ended.
    BROKEN_PIPE = 141


# The library's messages name Python arguments. These have flags of the same name.
_SAME_NAMES = [
    *(
        "label",
        "probs",
        "classes",
        "groups",
        "covariates",
        "factors",
        "void",
        "absent",
        "scale",
        "floor",
        "event",
    ),
    *("fit", "shares", "split", "raw", "alpha", "delta", "automate", "by", "intervals", "horizon"),
]
_FLAGS = {
    r'(pass|Pass) scale="logit" to the model(, or apply a softmax first)?': r"\1 --scale logit",
    r'(give the model )?missing="drop"': "--missing drop",
    r'scale="(\w+)"': r"--scale \1",
    r"\blabels=": "--labels",
    r"\bshares=([\d.,]+\d)": r"--shares \1",
    r'\bfit="(\w+)"': r"--fit \1",
    r"\braw=True": "--raw",
    r'structure="(\w+)"': r"--fit \1",
    r"fit_regularized\(\)": "--fit regularized",
    r"evaluate\(\)": "geostat validate",
    r"\bids=": "--id",
    r"censored\(\.\.\., event=\)": "--event",
    r"\binteractions=(True)?": "--interactions",
    r"\bshared_threshold=True": "--shared-threshold",
    r'\bintervals="(\w+)"': r"--intervals \1",
    r"\bdocx=True": "--docx",
    r"\bshared_threshold=": "--shared-threshold",
    r"\bsites=": "--sites",
    r"\bfollow_up=": "--follow-up",
    r"\bcensored_as=": "--censored-as",
    r"\bcensoring_by=|(?<=levels of )by=": "--censoring-by",
    r"\bfreq_weights=?": "--weights",
    r"\bsampling_weights=?": "--sampling-weights",
    r'\bcov_type="(\w+)"': r"--cov-type \1",
    r"\bcov_type=": "--cov-type",
    r'\bestimand="group"': "--estimand group",
    rf"\b({'|'.join(_SAME_NAMES)})=(?![\w\"'])": r"--\1",
}


def in_flags(text: str) -> str:
    for pattern, flag in _FLAGS.items():
        text = re.sub(pattern, flag, text)
    return text


def complain(message: str) -> None:
    typer.echo(f"Error: {printable(in_flags(message))}", err=True)


def remark(message: str) -> None:
    """To standard error, so that standard output holds only the result."""
    _say(printable(message), err=True)


@contextmanager
def saying_warnings() -> Iterator[None]:
    """When a command has done its work, remark on each warning that it has not already printed."""
    _said.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CalibrationWarning)
        try:
            yield
        except SystemExit as end:
            if end.code in (Status.DONE, Status.FAILED, Status.INCONCLUSIVE) and not isinstance(
                end.__context__, BrokenPipeError
            ):
                messages = dict.fromkeys(in_flags(str(each.message)) for each in caught)
                said = "".join(_said)
                unsaid = [text for text in messages if "".join(printable(text).split()) not in said]
                for text in unsaid[:_MOST_WARNINGS]:
                    remark(f"Warning: {text}")
                if len(unsaid) > _MOST_WARNINGS:
                    remark(f"There were {len(unsaid) - _MOST_WARNINGS:,} more warnings.")
            raise


def _say(text: str, err: bool = False) -> None:
    _said.append("".join(text.split()))
    typer.echo(text, err=err)


def say_columns(table: "CaseTable") -> None:
    """Which columns were read, and as what."""
    said = [f"{column!r} as {role}" for column, role in table.read_as.items()]
    if len(said) > _MOST_COLUMNS_SAID:
        said[5:-4] = [f"{len(said) - 9:,} more likewise"]
    remark(f"Read {table.name}: {'; '.join(said)}.")
    for text in table.remarks:
        remark(in_flags(text))


def show(summary: Summary) -> None:
    tables = [replace(table, note=in_flags(table.note)) for table in summary.tables]
    _say(replace(summary, tables=tables, notes=[in_flags(note) for note in summary.notes]).as_text())


def show_json(content: Any) -> None:
    from geostat.report.figures import plain

    typer.echo(json.dumps(plain(content), indent=1, allow_nan=False))
