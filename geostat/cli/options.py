"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from geostat.exceptions import InputError

File = Annotated[
    Path,
    Argument(
        help="The predictions: CSV, JSON Lines, xlsx, npz, Parquet, its folder, or - for standard input.",
        metavar="FILE",
    ),
]
LabelsFile = Annotated[
    Path | None,
    Option("--labels", help="A second file that holds the labels, joined by --id.", metavar="FILE"),
]
JoinId = Annotated[
    str | None, Option("--id", help="With --labels, the column that both files have.", metavar="COLUMN")
]
LabelColumns = Annotated[
    str, Option("--label", help="The column of true labels, or the one-hot columns: a,b,c.", metavar="COLUMN")
]
Probs = Annotated[
    str | None,
    Option(
        help="The columns of probabilities: a,b,c. Not needed if they are named for the classes.",
        metavar="COLUMNS",
    ),
]
Classes = Annotated[
    str | None, Option(help="The class of each of those columns, if its name does not say.", metavar="NAMES")
]
Groups = Annotated[str | None, Option(help="The column of patients or other clusters.", metavar="COLUMN")]
Weights = Annotated[
    str | None, Option(help="The column that counts how often each row occurred.", metavar="COLUMN")
]
SamplingWeights = Annotated[
    str | None, Option(help="The column of inverse chances of being sampled.", metavar="COLUMN")
]
Prevalence = Annotated[
    str | None,
    Option(
        help="If rows were sampled by class, the population's shares: ill=0.02,well=0.98.", metavar="SHARES"
    ),
]
Event = Annotated[
    str | None, Option(help="The class whose risk matters. By default the second of two.", metavar="CLASS")
]
SCALES_HELP = "probability, logit, percent, or unnormalized: divide each row by its sum."
Scale = Annotated[str, Option(help=SCALES_HELP)]
Floor = Annotated[
    float | None, Option(help="Raise smaller probabilities to this. By default only zeros are raised.")
]
Missing = Annotated[str, Option(help="raise, or drop: what to do about rows with a missing value.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]

Delimiter = Annotated[
    str | None, Option(help="Between fields, such as ';' or tab. By default it is found from the file.")
]
Decimal = Annotated[str | None, Option(help="The decimal mark: '.' or ','. By default, as the numbers show.")]
Encoding = Annotated[str | None, Option(help="Of a text file, if it is not UTF-8.")]
SheetName = Annotated[str | None, Option("--sheet", help="The sheet of a workbook that has several.")]
SkipRows = Annotated[int, Option(help="Lines above the header.")]
SkipFooter = Annotated[int, Option(help="Rows below the cases, such as totals.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} must be numbers with commas between them, not {text!r}.") from None


def shares(text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    pairs = [part.rpartition("=") for part in text.split(",")]
    try:
        found = {name.strip(): float(share) for name, _, share in pairs if name.strip()}
    except ValueError:
        found = {}
    if len(found) < len(pairs):
        raise InputError(f"--prevalence must name each class once, as in ill=0.02,well=0.98, not {text!r}.")
    return found


def models(texts: list[str]) -> dict[str, str]:
    """Each model's columns by its name, which is by default the columns' own."""
    found = {
        (name or columns).strip(): columns for name, _, columns in (text.rpartition("=") for text in texts)
    }
    if len(found) < max(len(texts), 2):
        raise InputError(
            "Give --model at least twice, each with its own name: --model old=p_old --model new=p_new."
        )
    return found
