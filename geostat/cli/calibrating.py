"""geostat fit, apply and compare."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geostat as gs
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError


def fit(
    file: o.File,
    label: o.LabelColumns,
    probs: o.Probs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to save the calibrator, as JSON.")
    ] = None,
    fit: Annotated[
        str, Option(help="full, diagonal, scalar, temperature, intercept, or regularized.")
    ] = "full",
    cov_type: Annotated[
        str | None,
        Option(help="HC0, HC3, nonrobust, cluster or jackknife. By default, one that holds its level."),
    ] = None,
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
    decimal: o.Decimal = ".",
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    skip_rows: o.SkipRows = 0,
    skip_footer: o.SkipFooter = 0,
) -> None:
    """Fit the calibration map, and print its summary."""
    from geostat.files.predictions import Roles, read_predictions
    from geostat.files.reading import Layout, read_sheet
    from geostat.files.writing import check_not_an_input
    from geostat.report.figures import fit_figures
    from geostat.workflow import fit_sample

    if output is not None:
        check_not_an_input(output, [file])
    table = read_sheet(file, Layout(delimiter, decimal, encoding, sheet, skip_rows, skip_footer))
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
    sample = read_predictions(table, roles)
    results = fit_sample(sample, fit, scale, floor, cov_type)
    if output is not None:
        gs.save(results, output)
    if as_json:
        console.show_json(
            {"classes": sample.classes, "dropped": sample.n_dropped} | fit_figures(results, 0.05)
        )
    else:
        console.show(results.summary())
    if output is not None:
        console.remark(f"Wrote {output}")


def apply(
    calibrator: Annotated[Path, Argument(help="The JSON that fit or validate wrote.", metavar="CALIBRATOR")],
    file: o.File,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .csv, .tsv, .xlsx or .parquet file. By default, CSV is printed."),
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
    decimal: o.Decimal = ".",
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    skip_rows: o.SkipRows = 0,
    skip_footer: o.SkipFooter = 0,
) -> None:
    """Add calibrated probabilities, the reliability and the decision to every row."""
    from geostat.files.applying import apply_to_sheet
    from geostat.files.reading import Layout, read_sheet
    from geostat.files.writing import check_not_an_input, write_table, write_text

    if output is not None:
        check_not_an_input(output, [file, calibrator])
    elif as_json:
        raise InputError("--json prints the counts, so the rows need somewhere to go. Give -o as well.")
    if file.suffix.lower() == ".json" != calibrator.suffix.lower():
        calibrator, file = file, calibrator
    layout, saved = Layout(delimiter, decimal, encoding, sheet, skip_rows, skip_footer), gs.load(calibrator)
    frame, counts = apply_to_sheet(saved, read_sheet(file, layout), probs, prefix, missing)
    if output is None:
        write_text(frame, sys.stdout, layout.delimiter or ",", decimal, "\n")
        return
    write_table(frame, output, layout)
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
    baseline: Annotated[str, Option(help="The method that differences are taken against.")] = "uncalibrated",
    folds: Annotated[int, Option(help="Of the cross-validation.")] = 5,
    deferral_rate: Annotated[float, Option(help="The share deferred, for the error capture.")] = 0.345,
    seed: Annotated[int, Option(min=0, help="Of the folds.")] = 0,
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
    decimal: o.Decimal = ".",
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    skip_rows: o.SkipRows = 0,
    skip_footer: o.SkipFooter = 0,
) -> None:
    """Cross-validate the calibrators against each other."""
    from geostat.files.predictions import Roles, read_predictions
    from geostat.files.reading import Layout, read_sheet

    table = read_sheet(file, Layout(delimiter, decimal, encoding, sheet, skip_rows, skip_footer))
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
    sample = read_predictions(table, roles)
    found = gs.compare(
        sample.labels,
        sample.probs,
        methods=o.names(methods),
        baseline=baseline,
        folds=folds,
        deferral_rate=deferral_rate,
        scale=scale,
        floor=floor,
        freq_weights=sample.design.counts,
        sampling_weights=sample.design.sampling_weights,
        prevalence=None if sample.design.prevalence is None else dict(enumerate(sample.design.prevalence)),
        groups=sample.groups,
        rng=seed,
    )
    if as_json:
        console.show_json(found)
    else:
        console.show(found.summary())
    if sample.n_dropped:
        console.remark(f"{sample.n_dropped:,} rows were dropped.")
    if sample.caution:
        console.remark(console.in_flags(sample.caution))
