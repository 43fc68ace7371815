"""The first page, which stands alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from geostat import plots
from geostat.inference.interval import transformed
from geostat.inputs.columns import list_names
from geostat.metrics.measures import LIMITS, show
from geostat.report.assessment import Stage
from geostat.report.charts import Draw, calibration_panel, chart, decisions_panel
from geostat.report.document import Block, Bullets, Heading, Text
from geostat.report.findings import Finding
from geostat.report.sections import subgroups, wording
from geostat.report.sections.performance import on_test
from geostat.report.sections.wording import MOST_CLASSES_SHOWN, headline_class, level
from geostat.report.study import Study
from geostat.report.verdicts import ORDER, Judgement, Verdict
from geostat.tables import Summary, Table, count, number, percent

MOST_WARNINGS = 6
_MOST_ALSO_FOUND = 4


def title(study: Study) -> str:
    return " ".join((study.plan.text("title") or "Calibration validation report").split())


def subtitle(study: Study) -> str:
    names = ", ".join(table.name for table in study.division.tables.values())
    model = study.plan.model or "not named in a plan"
    if study.is_recalibrated and study.plan.model:
        model += ", with its recalibration"
    return f"Model: {model}. Data: {names}."


def first_page(study: Study, judgement: Judgement) -> list[Block]:
    said = {finding.text for finding in judgement.search.findings}
    return [
        *(Text(f"{label}: {text}", tone) for label, text, tone in _findings(judgement)),
        Text(_verdict_line(study, judgement), judgement.outcome or "body"),
        Text(wording.assessed(study)),
        *_verdict_table(study, judgement.verdicts),
        Heading("Calibration and discrimination"),
        Text(wording.calibration(study)),
        _picture(study),
        _key_figures(study),
        Heading("Decisions"),
        Text(wording.decisions(study)),
        Heading("Subgroups"),
        Text(subgroups.in_brief(study)),
        *_warnings([text for text in judgement.warnings if text not in said]),
        Text(
            "This report supplies evidence. It does not say that anything complies with a regulation.", "note"
        ),
    ]


def as_summary(study: Study, judgement: Judgement) -> Summary:
    """The same page, for a terminal or a notebook."""
    lines = [
        *((label, text) for label, text, _ in _findings(judgement)),
        ("Verdict", _verdict_line(study, judgement)),
        ("Assessed", wording.assessed(study)),
        ("Calibration", wording.calibration(study)),
        ("Decisions", wording.decisions(study)),
        ("Subgroups", subgroups.in_brief(study)),
    ]
    tables = [
        Table("", (), lines, text_columns=2),
        *_verdict_table(study, judgement.verdicts),
        _key_figures(study),
    ]
    said = {finding.text for finding in judgement.search.findings}
    return Summary(
        title(study), tables, [f"Warning: {text}" for text in judgement.warnings if text not in said]
    )


def _findings(judgement: Judgement) -> Iterator[tuple[str, str, str]]:
    """The clearest of each check, with a label and a tone. Those that the plan accepts come last."""
    by_kind: dict[tuple[bool, str], list[Finding]] = defaultdict(list)
    for finding in sorted(judgement.search.findings, key=lambda finding: finding.accepted):
        by_kind[finding.accepted, finding.check].append(finding)
    for first, *others in by_kind.values():
        text = f"{first.text} [{first.name}]"
        if first.also:
            text += ' "Findings and verdicts" has more on this.'
        if others:
            text += f" Also found: {list_names([each.subject for each in others], _MOST_ALSO_FOUND)}."
        yield ("Accepted", text, "accepted") if first.accepted else ("Finding", text, "finding")


def _warnings(warnings: Sequence[str]) -> list[Block]:
    if not warnings:
        return []
    shown = list(warnings[:MOST_WARNINGS])
    if len(warnings) > MOST_WARNINGS:
        shown.append(f'{len(warnings) - MOST_WARNINGS} more are under "Limits of this evidence".')
    return [Heading("Warnings"), Bullets(shown)]


def _verdict_line(study: Study, judgement: Judgement) -> str:
    if judgement.outcome is None:
        reason = "No plan was given" if study.plan.name is None else "The plan sets no acceptance limits"
        return f"{reason}, so this report gives no verdicts."
    text, n_open = judgement.outcome.capitalize(), len(judgement.open_findings)
    if study.is_recalibrated:
        text += ", after recalibration"
    if n_open:
        text += f", with {_some_findings(n_open)} that the plan does not accept"
    elif judgement.search.findings:
        text += f", with {_some_findings(len(judgement.search.findings))} that the plan accepts"
    tally = Counter(verdict.verdict for verdict in judgement.verdicts)
    return (
        f"{text}. Against the plan's limits: {tally['pass']} passed, {tally['fail']} failed, "
        f"{tally['inconclusive']} inconclusive."
    )


def _some_findings(n: int) -> str:
    return "a finding" if n == 1 else f"{n:,} findings"


def _verdict_table(study: Study, verdicts: Sequence[Verdict]) -> list[Table]:
    """The worst check of each limit."""
    if not verdicts:
        return []
    by_limit: dict[tuple[str, bool], list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        by_limit[verdict.criterion, verdict.subgroup is None].append(verdict)
    rows, tones = [], []
    for own in by_limit.values():
        worst = min(own, key=_headroom)
        rows.append([_limit_name(study, worst, len(own)), *wording.verdict_cells(worst)])
        tones.append(worst.verdict)
    note = (
        "Pass: the whole interval meets the limit. Fail: none of it does. Inconclusive: the data cannot tell."
    )
    if any(verdict.basis != "interval" for verdict in verdicts):
        note += " An in-sample figure passes only if it is certified."
    header = [
        "after recalibration" if study.is_recalibrated else "as given",
        "limit",
        f"estimate [{level(study)} interval]",
        "verdict",
    ]
    return [Table("", header, rows, note, tones=tones)]


def _headroom(verdict: Verdict) -> tuple[int, float]:
    if LIMITS[verdict.criterion].side == "max":
        return ORDER.index(verdict.verdict), verdict.limit - verdict.high
    return ORDER.index(verdict.verdict), verdict.low - verdict.limit


def _limit_name(study: Study, worst: Verdict, n_verdicts: int) -> str:
    test, limit, remarks = study.test, LIMITS[worst.criterion], wording.whose(study, worst)
    name = test.title_of(limit)
    if n_verdicts > 1:
        name += f", worst of {n_verdicts}"
    if worst.subgroup is None and limit.measure.key in test.among_decided and not test.is_at_threshold(limit):
        remarks.append(f"{percent(test.among_decided[limit.measure.key].estimate)} among those decided")
    return f"{name} ({'; '.join(remarks)})" if remarks else name


def _picture(study: Study) -> Block:
    test, tail, j = study.test, study.settings.tail, headline_class(study.test.before)
    caption = "Probabilities that are calibrated lie on the diagonal."
    panels: list[Draw]
    if test.event is None:
        # Most of one class's probabilities are near 0, which leaves a loess curve little to go on.
        panels = [on_test(study, plots.reliability_diagram, target=test.given.classes[j], alpha=tail)]
        caption += " This is the class that was worst as given."
    else:
        # A map can move the risks far, so each stage gets axes that fit its own.
        panels = [
            partial(calibration_panel, stage.binary[j], name, tail) for name, stage in test.stages.items()
        ]
    if test.cases_decided is not None:
        panels.append(partial(decisions_panel, test.cases_decided, study.plan.cases, test.event))
        caption += " The bars show what the rule did with each true class"
        caption += ", for those most often wrong." if len(test.given.classes) > MOST_CLASSES_SHOWN else "."
    return chart(caption, *panels, across=max(len(panels), 2), height=2.35)


def _key_figures(study: Study) -> Table:
    stages, event = study.test.stages, study.test.event
    columns = {"AUROC": "auroc", "O:E": "observed_expected", "slope": "slope"}
    header = ["", *columns]
    rows = [[name, *(_key_figure(stage, key) for key in columns.values())] for name, stage in stages.items()]
    note = (
        "AUROC: 1 ranks perfectly, 0.5 by chance. O:E: observed over expected events, ideally 1. Slope: "
        "ideally 1; below it, too extreme."
    )
    # Any error in a rare event's risks is small in points, so only the ratios show it.
    if not wording.is_rare(study.test.final):
        header.append("error, points")
        for row, stage in zip(rows, stages.values(), strict=True):
            row.append(show(transformed(stage.worst_error("l2_error")[1], lambda error: 100 * error), 1))
        note += " Error: the typical gap between predicted and observed (l2), in percentage points."
    if event is None:
        note = (
            f"Ranges are over the {count(len(study.test.given.classes))} classes, and the error is the "
            f"worst, of a class or of the predicted one. {note}"
        )
    return Table("", header, rows, note)


def _key_figure(stage: Stage, key: str) -> str:
    """The event's, or the range over the classes."""
    if stage.event is not None:
        return show(stage.of_class(stage.event, key), 2)
    values = np.array([line[key].estimate for line in stage.by_class])
    if np.isnan(values).all():
        return "n/a"
    return f"{number(np.nanmin(values), 2)} to {number(np.nanmax(values), 2)}"
