"""geostat monitor, recertify and export."""

import hashlib
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import geostat as gs
from geostat._files import check_json_output, check_not_an_input, replace_together
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError

if TYPE_CHECKING:
    from geostat.calibrators import Calibrator
    from geostat.deployable import Deployable
    from geostat.files.columns import Roles
    from geostat.files.table import CaseTable
    from geostat.monitoring import Watch

Saved = Annotated[Path, Argument(help="A saved calibrator or rule, as JSON.", metavar="SAVED")]
TimeFormat = Annotated[
    str | None, Option(help="Such as %d/%m/%Y or '%d/%m/%Y %H:%M', if times are not ISO 8601.")
]
_STATUS = {
    "alarm": console.Status.FAILED,
    "inconclusive": console.Status.INCONCLUSIVE,
    "no alarm": console.Status.DONE,
}


@dataclass(frozen=True, kw_only=True)
class HarmOptions:
    """Which limits are watched, and where."""

    plan: Annotated[
        Path | None, Option(help="The validation's plan, whose limits are watched.", metavar="FILE")
    ] = None
    event: o.Event = None
    by: Annotated[
        str | None,
        Option(help="Also watch the limits and guarantees in each level of these.", metavar="COLUMNS"),
    ] = None
    fail_on: Annotated[
        str, Option(help="alarm: status 1 for any alarm. harm: only for a broken limit or guarantee.")
    ] = "alarm"

    def arguments(self) -> dict[str, Any]:
        """For ``monitor``. Limits for subgroups bring the plan's subgroups with them."""
        from geostat.inputs.columns import label_key
        from geostat.inputs.options import check_choice
        from geostat.report.plan import read_plan

        check_choice("--fail-on", self.fail_on, ("alarm", "harm"))
        plan, by = read_plan(self.plan), o.names(self.by)
        event = plan.entries.get("event", self.event)
        if self.event is not None and label_key(self.event) != label_key(event):
            raise InputError(f"The plan fixes the event as {event!r}. Leave --event out.")
        if by is None and plan.subgroup_limits:
            by = plan.entries.get("subgroups")
        return {
            "limits": plan.limits or None,
            "subgroup_limits": plan.subgroup_limits or None,
            "event": event,
            "threshold": plan.entries.get("threshold"),
            "by": by,
        }

    def status(self, watch: "Watch") -> console.Status:
        from geostat.monitoring.watch import UNKNOWN
        from geostat.report.monitoring import status_of

        if self.fail_on == "alarm":
            return _STATUS[status_of(watch)]
        if watch.is_harmed:
            return console.Status.FAILED
        if watch.verdict == UNKNOWN or not watch._watches_harm:
            return console.Status.INCONCLUSIVE
        return console.Status.DONE


def monitor(
    saved: Annotated[
        Path,
        Argument(help="A saved calibrator or rule; or raw, for the classifier as it is.", metavar="SAVED"),
    ],
    reference: Annotated[Path, Argument(help="Held-out cases from before deployment.", metavar="REFERENCE")],
    log: Annotated[Path, Argument(help="Every case since, in any order.", metavar="LOG")],
    time: Annotated[
        str, Option(help="The log's column of times of prediction, or of case numbers.", metavar="COLUMN")
    ],
    label: Annotated[
        str | None,
        Option(
            help="The column of true labels, or the one-hot columns. In the log it may have gaps.",
            metavar="COLUMN",
        ),
    ] = None,
    probs: o.SavedProbs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the report.", metavar="DIR")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="A file that holds the log's labels, joined by --id.", metavar="FILE")
    ] = None,
    ids: o.JoinId = None,
    audited: Annotated[
        str | None,
        Option(
            help="The column that marks a random audit, if not every case gets a label.", metavar="COLUMN"
        ),
    ] = None,
    deferred_labelled: Annotated[
        bool, Option(help="With an audit, whether deferred cases get labels too.")
    ] = True,
    groups: o.Groups = None,
    period: Annotated[
        str | None, Option(help="day, week, month, quarter, year, or a number of cases.")
    ] = None,
    horizon: Annotated[int, Option(help="The number of cases that delta is spent over.")] = 100_000,
    delta: Annotated[float, Option(help="The chance allowed of any false alarm.")] = 0.05,
    time_format: TimeFormat = None,
    void: o.Void = None,
    absent: o.Absent = None,
    seed: Annotated[int, Option(help="Keep it the same from run to run.", min=0)] = 0,
    label_delay: Annotated[
        str | None,
        Option(help="When a missing label is lost: a number of cases, or '30 days'.", metavar="DELAY"),
    ] = None,
    covariates: Annotated[
        str | None,
        Option(help="Other columns of the log. Those that moved most are listed.", metavar="COLUMNS"),
    ] = None,
    as_json: o.Json = False,
    *,
    harm: HarmOptions,
    saved_as: o.FileOptions,
) -> None:
    """Watch a log for harm and for change. Exit status: 0 no alarm, 1 an alarm, 3 it cannot tell."""
    from geostat.files.columns import Roles
    from geostat.files.limits import MONITORING
    from geostat.files.opening import with_labels
    from geostat.files.samples import read_log
    from geostat.report import monitoring as report
    from geostat.rules.base import parts_of

    if output is not None:
        _check_folder(output, report.OUTPUTS, [saved, reference, log, labels, harm.plan])
    if label is None:
        about_labels = {
            "labels": labels,
            "audited": audited,
            "void": void or None,
            "absent": absent,
            "label_delay": label_delay,
        }
        o.refuse_unused(about_labels, "without --label")
    chosen: dict[str, Any] = {"horizon": horizon, "delta": delta, "deferred_labelled": deferred_labelled}
    chosen |= {
        "period": _count_or_text(period),
        "label_delay": _count_or_text(label_delay),
        **harm.arguments(),
    }
    first, second = saved_as.open(reference), saved_as.open(log)
    first.footprint = second.footprint = MONITORING
    roles = Roles(label=label, probs=probs, groups=groups, void=void, missing="drop", time_format=time_format)
    is_raw = str(saved) == "raw"
    fitted = _identity_for(first, roles) if is_raw else gs.load(saved)
    roles, others = _roles_for(fitted, roles), o.names(covariates) or []
    log_roles = replace(roles.adding(others, chosen["by"] or ()), time=time, audited=audited, absent=absent)
    second = with_labels(second, saved_as.open_labels(labels), ids, log_roles)
    earlier, earlier_covariates = _read_reference(first, fitted, roles, time, others)
    since = read_log(second, log_roles, fitted._schema)
    for table in (first, second):
        console.say_columns(table)
    rule, calibrator = parts_of(fitted)
    watch = gs.monitoring.monitor(
        since.labels,
        since.probs,
        reference=earlier,
        audited=since.audited,
        times=since.times,
        groups=since.groups,
        covariates=since.covariates,
        reference_covariates=earlier_covariates,
        rng=seed,
        **chosen,
        rule=rule,
        calibrator=calibrator if rule is None else None,
    )
    tables = {"reference": first} | {f"log {part}".strip(): each for part, each in second.inputs.items()}
    inputs = [{"role": role, "name": each.name, "sha256": each.sha256} for role, each in tables.items()]
    for role, path in [("saved", None if is_raw else saved), ("plan", harm.plan)]:
        if path is not None:
            inputs.append(
                {"role": role, "name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
            )
    settings = chosen | {"seed": seed, "columns": second.read_as, "metadata": dict(fitted.metadata) or None}
    settings["void_cases"] = None if not void else second.n_rows - len(since.rows)
    if as_json:
        console.show_json(report.monitoring_figures(watch, inputs, settings))
    else:
        console.show(watch.summary())
    if output is not None:
        console.remark(
            f"Wrote {', '.join(map(str, report.save_monitoring(watch, inputs, settings, output)))}"
        )
    if harm.fail_on == "harm" and not watch._watches_harm:
        console.remark(
            "Warning: no limit or guarantee is watched, so no harm could be seen. Give --plan and --label."
        )
    raise Exit(harm.status(watch))


def _count_or_text(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.isdecimal() else text


def _roles_for(saved: "Deployable", roles: "Roles") -> "Roles":
    """With the scale and the covariates of a saved map or rule, and the column of its subgroups."""
    from geostat.rules.base import parts_of

    rule = parts_of(saved)[0]
    if rule is not None and rule._by is not None:
        roles = replace(roles, factors=[rule._by])
    return roles.for_saved(saved)


def _read_reference(
    table: "CaseTable", saved: "Deployable", roles: "Roles", time: str, others: list[str]
) -> tuple[list[Any], Any]:
    """As ``monitor`` takes it, and its covariates. It need not have the log's ``time`` or ``others``."""
    from geostat.files.samples import read_log

    roles = roles.adding(filter(table.matches, others))
    # Its order matters only for which case of a group is the first.
    if roles.groups is not None and table.matches(time):
        roles = replace(roles, time=time)
    cases = read_log(table, roles, saved._schema, needs_labels=True)
    order = slice(None) if cases.times is None else cases.times.argsort(kind="stable")
    columns = [None if cases.labels is None else cases.labels[order], cases.probs[order]]
    if cases.groups is not None:
        columns.append(cases.groups[order])
    return columns, None if cases.covariates is None else cases.covariates.iloc[order]


def _identity_for(reference: "CaseTable", roles: "Roles") -> "Calibrator":
    """A map that changes nothing, and reads the columns that the reference has."""
    from geostat.files.samples import read_predictions

    if roles.label is None:
        raise InputError("With raw, the classes are found from the reference. Give --label.")
    schema = read_predictions(reference, replace(roles, groups=None, missing="raise")).scores.schema
    return gs.calibrators.TemperatureCalibrator(
        inverse_temperature=1.0,
        classes=schema.classes,
        columns=schema.columns,
        floor=1e-300,
        floor_zeros_only=True,
    )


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
    columns = Roles(probs=probs, groups=groups, scale=fitted.scale)
    roles = replace(
        columns,
        label=label,
        freq_weights=weights,
        sampling_weights=sampling_weights,
        missing=missing,
        void=void,
    )
    sample = read_predictions(table, _roles_for(fitted, roles), fitted._schema)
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
    _check_folder(output, names, [saved])
    columns = input_columns(fitted, columns)
    vectors = {"format": "geostat test vectors", "version": 1, "columns": columns, "classes": fitted.classes}
    text = json.dumps(vectors | {"cases": vectors_for(fitted, len(columns))}, indent=1) + "\n"
    output.mkdir(parents=True, exist_ok=True)
    replace_together({output / names[0]: query, output / names[1]: text.encode()})
    console.remark(
        f"Wrote {output / names[0]}, which reads {', '.join(map(repr, columns))}, and {output / names[1]}"
    )


def _check_folder(folder: Path, names: tuple[str, ...], inputs: list[Path | None]) -> None:
    nearest = next(place for place in (folder.resolve(), *folder.resolve().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest.name} is a file. Give a folder.")
    for name in names:
        check_not_an_input(folder / name, inputs)
