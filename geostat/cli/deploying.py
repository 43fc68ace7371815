"""geostat recertify and export."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import geostat as gs
from geostat._files import check_json_output, check_not_an_input, replace_together
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError

if TYPE_CHECKING:
    from geostat.deployable import Deployable
    from geostat.files.columns import Roles

Saved = Annotated[Path, Argument(help="A saved calibrator or rule, as JSON.", metavar="SAVED")]
TimeFormat = Annotated[
    str | None, Option(help="Such as %d/%m/%Y or '%d/%m/%Y %H:%M', if times are not ISO 8601.")
]


def roles_for(saved: "Deployable", roles: "Roles") -> "Roles":
    """With the scale and the covariates of a saved map or rule, and the column of its subgroups."""
    from geostat.rules.base import parts_of

    rule = parts_of(saved)[0]
    if rule is not None and rule._by is not None:
        roles = replace(roles, factors=[rule._by])
    return roles.for_saved(saved)


def recertify(
    saved: Saved,
    file: Annotated[Path, Argument(help="Labelled cases that the map was not fitted on.", metavar="FILE")],
    label: o.LabelColumns,
    output: Annotated[Path, Option("--output", "-o", help="Where to save the new rule, as JSON.")],
    probs: o.SavedProbs = None,
    alpha: Annotated[
        float | None, Option(help="The error to certify. By default, the saved rule's targets.")
    ] = None,
    delta: Annotated[
        float | None, Option(help="The chance allowed that it is wrong. By default, the rule's.")
    ] = None,
    prevalence: Annotated[
        str | None,
        Option(help="A known new mix to move the map to, and certify for: ill=0.1.", metavar="SHARES"),
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(help="New cases, to estimate that mix from.", metavar="FILE")
    ] = None,
    time: Annotated[str | None, Option(help="Their column of times.", metavar="COLUMN")] = None,
    since: Annotated[
        str | None, Option(help="Use only those from this time on, such as an alarm's: 2026-07-04.")
    ] = None,
    time_format: TimeFormat = None,
    source: Annotated[
        str | None,
        Option(help="The mix that the map is for, if not the one that it records.", metavar="SHARES"),
    ] = None,
    groups: o.Groups = None,
    weights: o.Weights = None,
    sampling_weights: o.SamplingWeights = None,
    missing: o.Missing = "raise",
    void: o.Void = None,
    *,
    saved_as: o.FileOptions,
) -> None:
    """Certify a saved map anew, on new labels or for a new class mix. Exit status 3 if that fails."""
    import numpy as np
    import pandas as pd

    from geostat.files.columns import Roles
    from geostat.files.limits import STUDYING
    from geostat.files.samples import read_log, read_predictions
    from geostat.monitoring import recertifying
    from geostat.rules.base import parts_of

    check_json_output(output, [saved, file, unlabelled])
    if prevalence is not None and unlabelled is not None:
        raise InputError("--prevalence and --unlabelled each give the new mix. Give only one of them.")
    if (time is not None and unlabelled is None) or (time is None and (since or time_format)):
        raise InputError("--since and --time-format need --time, which is a column of the --unlabelled file.")
    if source is not None and prevalence is None and unlabelled is None:
        raise InputError("--source is the mix to move the map from. Give --prevalence or --unlabelled too.")
    fitted, table = gs.load(saved), saved_as.open(file)
    table.footprint = STUDYING
    columns = Roles(probs=probs, groups=groups, scale=fitted.scale)
    roles = replace(
        columns,
        label=label,
        freq_weights=weights,
        sampling_weights=sampling_weights,
        missing=missing,
        void=void,
    )
    sample = read_predictions(table, roles_for(fitted, roles), fitted._schema)
    console.say_columns(table)
    recertifying.check_not_fitted_on(saved, table.sha256, table.name)
    console.remark(f"The certificate is void if any row of {table.name} fitted the map.")
    rows = (
        np.array(sample.classes, dtype=object)[sample.labels],
        sample.probs * (100 if fitted.scale == "percent" else 1),
    )
    design: dict[str, Any] = {
        "freq_weights": sample.design.counts,
        "sampling_weights": sample.design.sampling_weights,
        "groups": sample.groups,
    }
    target: Any = o.shares(prevalence)
    if unlabelled is not None:
        calibrator = parts_of(fitted)[1]
        if calibrator is not None and calibrator._needs:
            raise InputError(
                "A new mix cannot be estimated with a map that needs covariates. Give --prevalence."
            )
        table = saved_as.open(unlabelled)
        table.footprint = STUDYING
        new = read_log(table, replace(columns, time=time, time_format=time_format), fitted._schema)
        console.say_columns(table)
        kept = new.since(since)
        new_groups = None if groups is None else new.groups[kept]
        firsts = kept if groups is None else kept[np.sort(np.unique(new.groups[kept], return_index=True)[1])]
        recertifying.check_one_mix(fitted, new.probs[firsts], table.name)
        target = gs.monitoring.estimate_prevalence(
            *rows,
            new.probs[kept],
            calibrator=calibrator,
            classes=fitted.classes,
            new_groups=new_groups,
            **design,
        )
        console.show(target.summary())
    mix: Any = o.shares(source) or recertifying.recorded_mix(fitted)
    if target is not None and parts_of(fitted)[1] is not None:
        origin = ""
        if mix is None:
            own = np.bincount(sample.labels, sample.weights, len(sample.classes)) / sample.weights.sum()
            mix = dict(zip(sample.classes, own, strict=True))
            origin = (
                f" It records no mix, so that of {file.name} is assumed. If that is wrong, give --source."
            )
        console.remark(f"The map is moved from the mix {_in_words(mix)}.{origin}")
    elif target is None and getattr(parts_of(fitted)[0], "prevalence", None):
        console.remark(
            f"Warning: the saved rule is for a stated class mix, and the new one for that of {file.name}. To "
            "keep a mix, give --prevalence."
        )
    design["covariates"] = pd.DataFrame(sample.covariates) if sample.covariates else None
    rule = recertifying.recertify(fitted, *rows, design, mix, target, alpha, delta)
    gs.save(rule, output)
    console.show(rule.summary())
    console.remark(f"Wrote {output}")
    if not rule._guarantees or getattr(target, "caution", None):
        raise Exit(console.Status.INCONCLUSIVE)


def _in_words(shares: dict[Any, float]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def export(
    saved: Saved,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A folder for the query and test vectors. By default, the query is printed.",
            metavar="DIR",
        ),
    ] = None,
    table: Annotated[
        str, Option(help="The table of the classifier's outputs, or schema.table.")
    ] = "predictions",
    probs: o.SavedProbs = None,
    keep: Annotated[
        str | None, Option(help="Columns to pass through, such as an id.", metavar="COLUMNS")
    ] = None,
    dialect: Annotated[
        str | None,
        Option(
            help="postgresql, duckdb, sqlite, mysql or spark. By default, what the first three all read.",
            metavar="ENGINE",
        ),
    ] = None,
) -> None:
    """Write a saved map and its rule as one SQL query, with test vectors for a port."""
    from geostat.export.sql import input_columns
    from geostat.export.vectors import vectors_for

    fitted, columns = gs.load(saved), o.names(probs)
    engine: Any = dialect
    query = gs.to_sql(
        fitted, table=table.split("."), columns=columns, keep=o.names(keep) or (), dialect=engine
    ).encode()
    if getattr(fitted, "method", "certified") == "certified" and not getattr(fitted, "certified", True):
        console.remark("Warning: this rule certified nothing, so the query defers every case.")
    if output is None:
        # As bytes, since a console's own encoding could change a class's name.
        sys.stdout.buffer.write(query)
        return
    names = ("score.sql", "test-vectors.json")
    check_folder(output, names, [saved])
    columns = input_columns(fitted, columns)
    vectors = {"format": "geostat test vectors", "version": 1, "columns": columns, "classes": fitted.classes}
    text = json.dumps(vectors | {"cases": vectors_for(fitted, len(columns))}, indent=1) + "\n"
    output.mkdir(parents=True, exist_ok=True)
    replace_together({output / names[0]: query, output / names[1]: text.encode()})
    console.remark(
        f"Wrote {output / names[0]}, which reads {', '.join(map(repr, columns))}, and {output / names[1]}"
    )


def check_folder(folder: Path, names: tuple[str, ...], inputs: list[Path | None]) -> None:
    nearest = next(place for place in (folder.resolve(), *folder.resolve().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest.name} is a file. Give a folder.")
    for name in names:
        check_not_an_input(folder / name, inputs)
