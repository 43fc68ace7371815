"""geostat apply and compare."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import geostat as gs
from geostat._files import check_output
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError
from geostat.tables import Summarised


def apply(
    calibrator: Annotated[Path, Argument(help="A saved calibrator or rule, as JSON.", metavar="CALIBRATOR")],
    file: o.File,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="A .csv, .tsv, .jsonl, .xlsx or .parquet file. By default, CSV is printed."
        ),
    ] = None,
    probs: o.SavedProbs = None,
    prefix: Annotated[str, Option(help="Put before the names of the added columns.")] = "",
    missing: Annotated[
        str, Option(help="raise, or drop: keep a row with a missing value, but calibrate nothing for it.")
    ] = "raise",
    as_json: Annotated[bool, Option("--json", help="With -o, print the counts as JSON.")] = False,
    *,
    saved_as: o.FileOptions,
) -> None:
    """Add calibrated probabilities, the reliability and the decision to every row."""
    from geostat.files.applying import apply_saved
    from geostat.files.columns import Roles

    if output is not None:
        check_output(output, [file, calibrator])
    elif as_json:
        raise InputError("--json prints the counts, so the rows need somewhere to go. Give -o as well.")
    if file.suffix.lower() == ".json" and calibrator.suffix.lower() != ".json":
        calibrator, file = file, calibrator
    saved, table = gs.load(calibrator), saved_as.open(file)
    counts = apply_saved(saved, table, Roles(probs=probs, missing=missing), prefix, output)
    console.say_columns(table)
    if output is None:
        return
    if as_json:
        console.show_json(counts)
    console.remark(f"Wrote {output}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}.")


def compare(
    file: o.File,
    cases: o.CaseOptions,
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
    threshold: Annotated[float | None, Option(help="With --model, the risk for the net benefit.")] = None,
    intervals: o.Intervals = None,
    floor: o.Floor = None,
    as_json: o.Json = False,
    *,
    saved_as: o.FileOptions,
) -> None:
    """Cross-validate calibrators against each other, or compare classifiers on the same cases."""
    from geostat.calibrators.base import as_forecast
    from geostat.comparison import cross_validate
    from geostat.files.limits import STUDYING
    from geostat.files.samples import read_models, read_predictions
    from geostat.model_comparison import compare_samples

    crossing: dict[str, Any] = {
        "methods": o.names(methods),
        "baseline": baseline,
        "folds": folds,
        "deferral_rate": deferral_rate,
        "floor": floor,
    }
    if model:
        of_maps = {
            "seed": seed,
            "probs": cases.probs,
            "covariates": cases.covariates,
            "factors": cases.factors,
        }
        o.refuse_unused(crossing | of_maps, "with --model")
    else:
        o.refuse_unused({"threshold": threshold}, "without --model")
        if cases.follow_up is None:
            o.refuse_unused({"event": cases.event}, "without --model or --follow-up")
    kind: Any = intervals or "adjusted"
    table = cases.open(file, saved_as)
    table.footprint = STUDYING
    found: Summarised
    if model:
        samples = read_models(table, cases.roles(), o.models(model))
        console.say_columns(table)
        sample = next(iter(samples.values()))
        design = as_forecast(sample, cases.scale).with_intervals(kind).design
        samples = {name: replace(each, design=design) for name, each in samples.items()}
        # With a follow-up and one cause's risk, the event has already made the two classes.
        is_settled = cases.follow_up is not None and len(sample.classes) == 2
        found = compare_samples(samples, cases.scale, None if is_settled else cases.event, threshold, 0.05)
    else:
        sample = read_predictions(table, cases.roles())
        console.say_columns(table)
        given = {name: value for name, value in crossing.items() if value is not None}
        with table.located():
            found = cross_validate(sample, cases.scale, intervals=kind, rng=seed or 0, **given)
    if as_json:
        console.show_json(found)
    else:
        console.show(found.summary())
    if sample.n_dropped:
        console.remark(f"{sample.n_dropped:,} rows were dropped.")
