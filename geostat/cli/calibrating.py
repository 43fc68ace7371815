"""geostat fit, apply and compare."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import geostat as gs
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError
from geostat.tables import Summarised

if TYPE_CHECKING:
    from geostat.files.layout import Layout
    from geostat.files.predictions import Roles
    from geostat.files.sheet import Sheet

_MANY_ROWS = 500_000


def fit(
    file: o.File,
    label: o.LabelColumns,
    probs: o.Probs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to save the calibrator, as JSON.")
    ] = None,
    fit: Annotated[
        str, Option(help="full, diagonal, scalar, temperature, intercept, regularized, or update.")
    ] = "full",
    cov_type: Annotated[
        str | None,
        Option(help="HC0, HC3, nonrobust, cluster or jackknife. By default, one that holds its level."),
    ] = None,
    labels: o.LabelsFile = None,
    ids: o.JoinId = None,
    classes: o.Classes = None,
    groups: o.Groups = None,
    weights: o.Weights = None,
    sampling_weights: o.SamplingWeights = None,
    prevalence: o.Prevalence = None,
    scale: o.Scale = "probability",
    floor: o.Floor = None,
    missing: o.Missing = "raise",
    as_json: o.Json = False,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    skip_rows: o.SkipRows = 0,
    skip_footer: o.SkipFooter = 0,
) -> None:
    """Fit the calibration map, and print its summary."""
    from geostat.files.layout import Layout
    from geostat.files.predictions import Roles, read_predictions
    from geostat.files.writing import check_output

    if output is not None:
        check_output(output, [file, labels])
    roles = Roles(
        label,
        probs,
        o.names(classes),
        groups,
        weights,
        scale,
        missing,
        sampling_weights,
        o.shares(prevalence),
    )
    table = _open(
        file, Layout(delimiter, decimal, encoding, sheet, skip_rows, skip_footer), labels, ids, roles
    )
    with ThreadPoolExecutor(1) as spare_core:
        # statsmodels takes as long to load as a large file to read. With a small one, a mistake in a
        # column's name is heard of without that wait.
        if (table.source.expected_rows() or 0) > _MANY_ROWS:
            spare_core.submit(import_module, "geostat.workflow")
        sample = read_predictions(table, roles)
    console.say_columns(table)
    from geostat.workflow import fit_sample

    results = fit_sample(sample, fit, scale, floor, cov_type)
    if output is not None:
        gs.save(results, output)
    if as_json:
        from geostat.report.figures import fit_figures

        about = {"classes": sample.classes, "dropped": sample.n_dropped, "columns": table.read_as}
        console.show_json(about | fit_figures(results, 0.05))
    else:
        console.show(results.summary())
    if output is not None:
        console.remark(f"Wrote {output}")


def apply(
    calibrator: Annotated[Path, Argument(help="A saved calibrator or rule, as JSON.", metavar="CALIBRATOR")],
    file: o.File,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="A .csv, .tsv, .jsonl, .xlsx or .parquet file. By default, CSV is printed."
        ),
    ] = None,
    probs: Annotated[
        str | None,
        Option(
            help="The columns of probabilities, if not named as they were for the fit.", metavar="COLUMNS"
        ),
    ] = None,
    prefix: Annotated[str, Option(help="Put before the names of the added columns.")] = "",
    missing: Annotated[
        str, Option(help="raise, or drop: keep a row with a missing value, but calibrate nothing for it.")
    ] = "raise",
    as_json: Annotated[bool, Option("--json", help="With -o, print the counts as JSON.")] = False,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    skip_rows: o.SkipRows = 0,
    skip_footer: o.SkipFooter = 0,
) -> None:
    """Add calibrated probabilities, the reliability and the decision to every row."""
    from geostat.files.applying import Application
    from geostat.files.layout import Layout
    from geostat.files.reading import read_sheet
    from geostat.files.writing import check_output, open_writer

    if output is not None:
        check_output(output, [file, calibrator])
    elif as_json:
        raise InputError("--json prints the counts, so the rows need somewhere to go. Give -o as well.")
    if file.suffix.lower() == ".json" != calibrator.suffix.lower():
        calibrator, file = file, calibrator
    layout, saved = Layout(delimiter, decimal, encoding, sheet, skip_rows, skip_footer), gs.load(calibrator)
    application = Application(saved, read_sheet(file, layout), probs, prefix, missing)
    with open_writer(output, application.sheet, application.added) as writer:
        counts = application.run(writer)
    console.say_columns(application.sheet)
    if output is None:
        return
    if as_json:
        console.show_json(counts)
    console.remark(f"Wrote {output}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}.")


def compare(
    file: o.File,
    label: o.LabelColumns,
    probs: o.Probs = None,
    methods: Annotated[
        str | None, Option(help="Some of temperature,intercept,scalar,platt,isotonic,geometric,regularized.")
    ] = None,
    baseline: Annotated[
        str | None, Option(help="The method that differences are taken against. [default: uncalibrated]")
    ] = None,
    folds: Annotated[int | None, Option(help="Of the cross-validation. [default: 5]")] = None,
    deferral_rate: Annotated[
        float | None, Option(help="The share deferred, for the error capture. [default: 0.345]")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Of the folds. [default: 0]")] = None,
    model: Annotated[
        list[str] | None,
        Option(
            help="Compare classifiers, not calibrators. Give it for each: old=a,b or just its column.",
            metavar="NAME=COLUMNS",
        ),
    ] = None,
    event: o.Event = None,
    threshold: Annotated[float | None, Option(help="With --model, the risk for the net benefit.")] = None,
    labels: o.LabelsFile = None,
    ids: o.JoinId = None,
    classes: o.Classes = None,
    groups: o.Groups = None,
    weights: o.Weights = None,
    sampling_weights: o.SamplingWeights = None,
    prevalence: o.Prevalence = None,
    scale: o.Scale = "probability",
    floor: o.Floor = None,
    missing: o.Missing = "raise",
    as_json: o.Json = False,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    skip_rows: o.SkipRows = 0,
    skip_footer: o.SkipFooter = 0,
) -> None:
    """Cross-validate calibrators against each other, or compare classifiers on the same cases."""
    from geostat.files.layout import Layout
    from geostat.files.limits import STUDYING
    from geostat.files.predictions import Roles, read_predictions

    roles = Roles(
        label,
        probs,
        o.names(classes),
        groups,
        weights,
        scale,
        missing,
        sampling_weights,
        o.shares(prevalence),
    )
    crossing: dict[str, Any] = {
        "methods": o.names(methods),
        "baseline": baseline,
        "folds": folds,
        "deferral_rate": deferral_rate,
        "seed": seed,
        "floor": floor,
    }
    for name, value in (
        crossing | {"probs": probs} if model else {"event": event, "threshold": threshold}
    ).items():
        if value is not None:
            raise InputError(
                f"--{name.replace('_', '-')} has no use {'with' if model else 'without'} --model. Leave it "
                "out."
            )
    table = _open(
        file, Layout(delimiter, decimal, encoding, sheet, skip_rows, skip_footer), labels, ids, roles
    )
    table.footprint = STUDYING
    found: Summarised
    if model:
        from geostat.files.predictions import read_models
        from geostat.model_comparison import compare_samples

        samples = read_models(table, roles, o.models(model))
        console.say_columns(table)
        sample, found = next(iter(samples.values())), compare_samples(samples, scale, event, threshold, 0.05)
    else:
        sample = read_predictions(table, roles)
        console.say_columns(table)
        design, given = (
            sample.design,
            {name.replace("seed", "rng"): value for name, value in crossing.items() if value is not None},
        )
        found = gs.compare(
            sample.labels,
            sample.probs,
            # The sample holds logits or probabilities, whatever the file held.
            scale="logit" if scale == "logit" else "probability",
            freq_weights=design.counts,
            sampling_weights=design.sampling_weights,
            prevalence=None if design.prevalence is None else dict(enumerate(design.prevalence)),
            groups=sample.groups,
            **given,
        )
    if as_json:
        console.show_json(found)
    else:
        console.show(found.summary())
    if sample.n_dropped:
        console.remark(f"{sample.n_dropped:,} rows were dropped.")
    if sample.caution:
        console.remark(console.in_flags(sample.caution))


def _open(file: Path, layout: "Layout", labels: Path | None, ids: str | None, roles: "Roles") -> "Sheet":
    from geostat.files.predictions import with_labels
    from geostat.files.reading import read_labels_sheet, read_sheet

    if labels is None and ids is not None:
        raise InputError("--id has no use without --labels. Leave it out.")
    second = None if labels is None else read_labels_sheet(labels, layout)
    return with_labels(read_sheet(file, layout), second, ids, roles)
