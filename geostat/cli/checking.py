"""geostat plan and prove."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import geostat as gs
from geostat._files import replacing
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError
from geostat.tables import Summary, Table


def plan(
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write a commented plan in TOML, to fill in.")
    ] = None,
    alpha: Annotated[float, Option(help="The error allowed among automated cases.")] = 0.05,
    delta: Annotated[float, Option(help="The chance allowed of missing alpha.")] = 0.05,
    error_rate: Annotated[float, Option(help="The error that you expect among automated cases.")] = 0.0,
    automated_share: Annotated[float, Option(help="The share of cases that you expect to automate.")] = 1.0,
    power: Annotated[float, Option(help="The chance wanted of certifying.")] = 0.8,
    precision: Annotated[float, Option(help="For the mean reliability score, at 99% confidence.")] = 0.1,
    n_classes: Annotated[int | None, Option(help="The number of classes, which sharpens that bound.")] = None,
    prevalence: Annotated[
        float | None, Option(help="The event's rate, to size a risk model's validation.")
    ] = None,
    c_statistic: Annotated[float | None, Option(help="With it, the AUROC that you expect.")] = None,
    min_sensitivity: Annotated[float | None, Option(help="A sensitivity to certify.")] = None,
    expected_sensitivity: Annotated[
        float | None, Option(help="The true one of the threshold that you want certified.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Say how many cases a study needs, and write a template for its plan."""
    sizes = {
        name: gs.planning.certification_sample_size(
            alpha,
            error_rate=error_rate,
            automated_share=automated_share,
            power=power,
            delta=delta,
            search=search,
        )
        for name, search in [("certify_fixed_threshold", False), ("certify_by_search", True)]
    }
    sizes["mean_reliability"] = gs.planning.reliability_sample_size(precision, 0.01, n_classes)
    risk = _risk_sizes(prevalence, c_statistic, min_sensitivity, expected_sensitivity, power, delta)
    if output is not None:
        from geostat.report.plan import with_entry

        if output.exists():
            raise InputError(f"{output} exists, and may hold your plan. Give another name.")
        expected = {}
        if error_rate or automated_share < 1:
            expected = {"error_rate": error_rate, "automated_share": automated_share, "power": power}
        text = gs.report.plan_template(alpha=alpha, delta=delta, **expected)
        if min_sensitivity is not None:
            text = with_entry(text, "min_sensitivity", min_sensitivity, table="triage")
        with replacing(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    titles = [
        f"To certify {alpha:g} with a threshold fixed beforehand",
        f"To certify {alpha:g} with the default search (at most)",
        f"To estimate the mean reliability score to within {precision:g}",
    ]
    note = (
        f"For a power of {power:g} and delta = {delta:g}, if {100 * automated_share:g}% of cases are "
        f"automated with a true error of {error_rate:g}. The cases must be independent, and separate from "
        "those that fit the map."
    )
    rows = [[title, f"{size:,}"] for title, size in zip(titles, sizes.values(), strict=True)]
    if as_json:
        console.show_json(sizes | {key: size for key, _, size in risk})
    elif risk:
        about = ""
        if c_statistic is not None:
            about = "Widths are of 95% intervals, for a calibrated model (Riley et al., 2021)."
            about += " Take the largest size."
        for_risk = Table("For a risk model", (), [[title, f"{size:,}"] for _, title, size in risk], about)
        console.show(Summary("Cases needed", [for_risk, Table("For a neutral zone", (), rows, note)]))
    else:
        console.show(Summary("Cases needed", [Table("", (), rows, note)]))
    if output is not None:
        console.remark(f"Wrote {output}")


def _risk_sizes(
    prevalence: float | None,
    c_statistic: float | None,
    least: float | None,
    expected: float | None,
    power: float,
    delta: float,
) -> list[tuple[str, str, int]]:
    from geostat.inputs.options import check_fraction
    from geostat.planning.validation import validation_sizes

    if (c_statistic is not None and prevalence is None) or (expected is not None and least is None):
        raise InputError(
            "--c-statistic needs --prevalence, and --expected-sensitivity needs --min-sensitivity."
        )
    found = []
    if prevalence is not None and c_statistic is not None:
        titles = (
            "O:E, to a width of 0.2",
            "the calibration slope, to a width of 0.2",
            "the AUROC, to a width of 0.1",
        )
        sizes = validation_sizes(prevalence, c_statistic).items()
        for title, (key, size) in zip(titles, sizes, strict=True):
            found.append((key, f"Cases to estimate {title}", size))
    if least is not None:
        events = gs.planning.sensitivity_sample_size(
            least, expected_sensitivity=1.0 if expected is None else expected, power=power, delta=delta
        )
        found.append(("sensitivity_events", f"Events to certify a sensitivity of {least:g}", events))
        if prevalence is not None:
            check_fraction("--prevalence", prevalence)
            cases = math.ceil(events / prevalence)
            found.append(("sensitivity_cases", "Cases that hold so many events, on average", cases))
    if prevalence is not None and not found:
        raise InputError("--prevalence needs --c-statistic or --min-sensitivity. Give one.")
    return found


def prove(
    claim: Annotated[
        str | None, Argument(help="One claim to show step by step, such as lemma-2. By default, all.")
    ] = None,
    values: Annotated[
        list[str] | None, Argument(help="Your own values for it, such as c=7 or constant=1/5.")
    ] = None,
    recheck: Annotated[
        bool,
        Option("--recheck", help="Decide every step again with z3 and python-flint (the extra 'proofs')."),
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Check the method's mathematics, and geostat's own guarantees, symbolically."""
    if any("=" not in value for value in values or ()):
        raise InputError("Give one claim, and each of your values as name=value, such as c=7.")
    if claim is None:
        ledger = gs.proofs.verify_all()
    else:
        given = dict(value.split("=", 1) for value in values or ())
        ledger = gs.proofs.Ledger([gs.proofs.verify(claim, **given)])
    ledger = ledger.recheck() if recheck else ledger
    typer.echo(ledger.to_json() if as_json else str(ledger if claim is None else ledger[claim]))
    raise typer.Exit(console.Status.DONE if ledger.passed else console.Status.FAILED)
