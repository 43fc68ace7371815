"""geostat validate and demo."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import geostat as gs
from geostat._extras import require
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError, MissingExtraError

_REPORT_NEEDS = ("report", "matplotlib", "jinja2", "typst")
# How the text of a flag becomes the argument of the same name. Other flags are passed on as they are.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "automate": o.names,
    "classes": o.names,
    "covariates": o.names,
    "factors": o.names,
    "prevalence": o.shares,
    "shares": partial(o.numbers, flag="--shares"),
    "subgroups": o.names,
}


def validate(
    *,
    files: Annotated[
        list[Path],
        Argument(help="The predictions: one file, or three, to fit, certify and test.", metavar="FILE..."),
    ],
    label: o.LabelColumns,
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for the report and the calibrator.", metavar="DIR")
    ],
    probs: o.Probs = None,
    plan: Annotated[
        Path | None, Option(help="A plan in TOML; geostat plan -o plan.toml writes a template.")
    ] = None,
    calibrator: Annotated[Path | None, Option(help="Assess this saved calibrator, and fit nothing.")] = None,
    raw: Annotated[
        bool, Option("--raw", help="Assess the probabilities as they are, and fit nothing.")
    ] = False,
    split: Annotated[
        str | None, Option(help="The column that holds fit, certify or test.", metavar="COLUMN")
    ] = None,
    shares: Annotated[
        str | None,
        Option(
            help="To fit, certify and test, in a random split. One or two may be 0. [default: 0.35,0.35,0.3]"
        ),
    ] = None,
    rng: Annotated[int | None, Option("--seed", help="Of that split. [default: the plan's, or 0]")] = None,
    groups: o.Groups = None,
    ids: Annotated[
        str | None,
        Option(
            "--id", help="The column of case ids, to check for leaks and to join --labels.", metavar="COLUMN"
        ),
    ] = None,
    labels: o.LabelsFile = None,
    subgroups: Annotated[
        str | None, Option(help="Columns to break the results down by: a,b.", metavar="COLUMNS")
    ] = None,
    sites: Annotated[
        str | None, Option(help="The column of sites, to pool the measures over.", metavar="COLUMN")
    ] = None,
    alpha: Annotated[
        float | None, Option(help="The error allowed among automated cases. [default: the plan's, or 0.05]")
    ] = None,
    delta: Annotated[
        float | None, Option(help="The chance allowed of missing alpha. [default: the plan's, or 0.05]")
    ] = None,
    estimand: Annotated[
        str | None,
        Option(help="row, or group: count each group once in the error. [default: the plan's, or row]"),
    ] = None,
    automate: o.Automate = None,
    by: Annotated[
        str | None, Option(help="Certify the rule in each level of this column.", metavar="COLUMN")
    ] = None,
    shared_threshold: Annotated[
        bool, Option("--shared-threshold", help="With --by, use one threshold that holds in every level.")
    ] = False,
    covariates: o.Covariates = None,
    factors: o.Factors = None,
    fit: Annotated[
        str | None,
        Option(help="As for geostat fit. [default: full if the rows support it, else regularized]"),
    ] = None,
    follow_up: o.FollowUp = None,
    horizon: o.Horizon = None,
    censored_as: o.CensoredAs = None,
    censoring_by: o.CensoringBy = None,
    event: o.Event = None,
    threshold: Annotated[float | None, Option(help="A risk of the event to act from, such as 0.1.")] = None,
    second_model: Annotated[
        str | None, Option(help="The columns of a model to compare with.", metavar="COLUMNS")
    ] = None,
    intervals: o.Intervals = None,
    ledger: Annotated[
        bool, Option("--ledger", help="Prove the ledger afresh, and add it as an appendix.")
    ] = False,
    docx: Annotated[bool, Option("--docx", help="Also write report.docx, for Word.")] = False,
    template: Annotated[
        Path | None, Option(help="A Word document whose styles report.docx takes.", metavar="FILE")
    ] = None,
    figures: Annotated[
        str | None, Option(help="Also save each picture: png, svg or pdf.", metavar="FORMAT")
    ] = None,
    classes: o.Classes = None,
    freq_weights: Annotated[
        str | None,
        Option("--weights", help="The column that counts how often each row occurred.", metavar="COLUMN"),
    ] = None,
    sampling_weights: o.SamplingWeights = None,
    prevalence: o.Prevalence = None,
    scale: Annotated[
        str | None, Option(help=f"{o.SCALES_HELP} [default: the calibrator's, or probability]")
    ] = None,
    floor: o.Floor = None,
    missing: o.Missing = "raise",
    void: o.Void = None,
    absent: o.Absent = None,
    as_json: o.Json = False,
    saved_as: o.FileOptions,
) -> None:
    """Fit, certify and test on separate cases, and write the report."""
    arguments = _arguments(locals())
    from geostat.report.settings import PARTS
    from geostat.report.validation import check_outputs

    require(*_REPORT_NEEDS)
    if len(files) not in (1, len(PARTS)):
        raise InputError(f"Give one file, or three: to fit, to certify and to test. There are {len(files)}.")
    check_outputs(output, [*files, labels, plan, calibrator], not raw, docx, template, figures)
    tables = [saved_as.open(file) for file in files]
    data = tables[0] if len(tables) == 1 else dict(zip(PARTS, tables, strict=True))
    arguments["labels"] = saved_as.open_labels(labels)
    report = gs.validate(data, **arguments)
    for table in report._study.division.tables.values():
        console.say_columns(table)
    written = report.save(output, docx=docx, template=template, figures=cast(Any, figures))
    if as_json:
        console.show_json(report.figures)
    else:
        console.show(report.summary())
    names = dict.fromkeys(path.relative_to(output).parts[0] for path in written)
    console.remark(f"Wrote {', '.join(names)} in {output}")
    if report.verdict == "fail" or any(line["passed"] is False for line in report.figures["ledger"].values()):
        raise typer.Exit(console.Status.FAILED)
    raise typer.Exit(console.Status.INCONCLUSIVE if report.verdict == "inconclusive" else console.Status.DONE)


def _arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, and that ``gs.validate`` takes."""
    arguments = {}
    for name in inspect.signature(gs.validate).parameters:
        if flags.get(name) is not None:
            arguments[name] = _PARSERS[name](flags[name]) if name in _PARSERS else flags[name]
    return arguments


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.", metavar="DIR")] = Path(
        "geostat-demo"
    ),
    as_json: o.Json = False,
) -> None:
    """Validate a real risk model, print the first page, and write example reports."""
    from geostat.report.examples import run_examples
    from geostat.report.figures import fit_figures

    for place, (description, folder, report) in enumerate(run_examples(output)):
        if place == 0 and as_json:
            console.show_json(fit_figures(report.results, 0.05))
        elif place == 0:
            console.show(report.summary())
        try:
            require(*_REPORT_NEEDS)
        except MissingExtraError as error:
            console.remark(f"No report was written. {error}")
            return
        report.save(folder)
        console.remark(f"Wrote {folder / 'report.html'} and report.pdf: {description}")
