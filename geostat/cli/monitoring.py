"""geostat monitor."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import geostat as gs
from geostat.cli import console
from geostat.cli import options as o
from geostat.cli.deploying import TimeFormat, check_folder, roles_for
from geostat.exceptions import InputError

if TYPE_CHECKING:
    from geostat.calibrators import Calibrator
    from geostat.deployable import Deployable
    from geostat.files.columns import Roles
    from geostat.files.table import CaseTable
    from geostat.monitoring import Watch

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
        check_folder(output, report.OUTPUTS, [saved, reference, log, labels, harm.plan])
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
    roles, others = roles_for(fitted, roles), o.names(covariates) or []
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
