"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from geostat.exceptions import InputError

if TYPE_CHECKING:
    from geostat.files.columns import Roles
    from geostat.files.source import Layout
    from geostat.files.table import CaseTable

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
SavedProbs = Annotated[
    str | None,
    Option(help="The columns of probabilities, if not named as they were for the fit.", metavar="COLUMNS"),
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
    str | None,
    Option(
        help="The class whose risk matters. By default 1, true, yes or positive, or the second of two.",
        metavar="CLASS",
    ),
]
SCALES_HELP = "probability, logit, percent, or unnormalized: divide each row by its sum."
Scale = Annotated[str, Option(help=SCALES_HELP)]
Floor = Annotated[
    float | None, Option(help="Raise smaller probabilities to this. By default only zeros are raised.")
]
Missing = Annotated[str, Option(help="raise, or drop: what to do about rows with a missing value.")]
Void = Annotated[
    list[str] | None,
    Option(help="A label that marks a case with no outcome, to leave out. May be repeated.", metavar="LABEL"),
]
Absent = Annotated[
    str | None,
    Option(
        help="If the --labels file lists only the events, the label of every other case.", metavar="LABEL"
    ),
]
Covariates = Annotated[
    str | None,
    Option(help="Other columns that the map may depend on: sex,age. Text is a factor.", metavar="COLUMNS"),
]
Factors = Annotated[
    str | None, Option(help="Covariates whose numbers are only names, such as a site's.", metavar="COLUMNS")
]
FollowUp = Annotated[
    str | None,
    Option(help="The time that each case was followed. --label is then its status.", metavar="COLUMN"),
]
Horizon = Annotated[float | None, Option(help="With --follow-up, the time that the risks are for.")]
CensoredAs = Annotated[
    str | None, Option(help="The status of a censored case. [default: 0]", metavar="STATUS")
]
CensoringBy = Annotated[
    str | None, Option(help="Estimate censoring within each level of this, such as a site.", metavar="COLUMN")
]
Automate = Annotated[
    str | None,
    Option(
        help="Decide only these classes, and defer the rest: 1 keeps what is surely right.", metavar="CLASSES"
    ),
]
Intervals = Annotated[
    str | None,
    Option(help="adjusted, or standard: such as DeLong's, as other software gives. [default: adjusted]"),
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How the files were saved."""

    delimiter: Annotated[
        str | None, Option(help="Between fields, such as ';' or tab. By default it is found from the file.")
    ] = None
    decimal: Annotated[
        str | None, Option(help="The decimal mark: '.' or ','. By default, as the numbers show.")
    ] = None
    encoding: Annotated[str | None, Option(help="Of a text file, if it is not UTF-8.")] = None
    sheet: Annotated[str | None, Option("--sheet", help="The sheet of a workbook that has several.")] = None
    skip_rows: Annotated[int, Option(help="Lines above the header.")] = 0
    skip_footer: Annotated[int, Option(help="Rows below the cases, such as totals.")] = 0

    def open(self, file: Path) -> "CaseTable":
        from geostat.files.opening import open_table

        return open_table(file, self._layout())

    def open_labels(self, file: Path | None) -> "CaseTable | None":
        from geostat.files.opening import open_labels

        return None if file is None else open_labels(file, self._layout())

    def _layout(self) -> "Layout":
        from geostat.files.source import Layout

        return Layout(**vars(self))


@dataclass(frozen=True, kw_only=True)
class CaseOptions:
    """Where the labelled cases are in a file, and how they were sampled."""

    label: LabelColumns
    probs: Probs = None
    classes: Classes = None
    labels: LabelsFile = None
    ids: JoinId = None
    groups: Groups = None
    weights: Weights = None
    sampling_weights: SamplingWeights = None
    prevalence: Prevalence = None
    scale: Scale = "probability"
    missing: Missing = "raise"
    void: Void = None
    absent: Absent = None
    covariates: Covariates = None
    factors: Factors = None
    follow_up: FollowUp = None
    horizon: Horizon = None
    censored_as: CensoredAs = None
    censoring_by: CensoringBy = None
    event: Event = None

    def roles(self) -> "Roles":
        from geostat.files.columns import Roles

        return Roles(
            label=self.label,
            probs=self.probs,
            classes=names(self.classes),
            groups=self.groups,
            freq_weights=self.weights,
            sampling_weights=self.sampling_weights,
            prevalence=shares(self.prevalence),
            scale=self.scale,
            missing=self.missing,
            void=self.void,
            absent=self.absent,
            covariates=names(self.covariates),
            factors=names(self.factors),
            follow_up=self.follow_up,
            horizon=self.horizon,
            censored_as=self.censored_as,
            censoring_by=self.censoring_by,
            event=self.event,
        )

    def open(self, file: Path, saved_as: FileOptions) -> "CaseTable":
        """The predictions, with their labels."""
        from geostat.files.opening import with_labels

        if self.labels is None and self.ids is not None:
            raise InputError("--id has no use without --labels. Leave it out.")
        roles = self.roles()
        return with_labels(saved_as.open(file), saved_as.open_labels(self.labels), self.ids, roles)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer needs it: each parameter that is a dataclass gives way to that class's fields."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            fields = {field: given.pop(field) for field in inspect.signature(group).parameters}
            given[name] = group(**fields)
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def refuse_unused(given: dict[str, Any], reason: str) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} has no use {reason}. Leave it out.")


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
    pairs = [text.rpartition("=") for text in texts]
    found = {(name or columns).strip(): columns for name, _, columns in pairs}
    if len(found) < max(len(texts), 2):
        raise InputError(
            "Give --model at least twice, each with its own name: --model old=p_old --model new=p_new."
        )
    return found
