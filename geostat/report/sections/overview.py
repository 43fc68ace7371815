"""The first page, which stands alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from geostat import plots
from geostat.inference.interval import Interval, transformed
from geostat.metrics.measures import LIMITS, show
from geostat.plots.risk import draw_calibration
from geostat.report.assessment import Stage
from geostat.report.charts import Draw, chart, decisions_panel
from geostat.report.document import Block, Bullets, Heading, Text
from geostat.report.sections import wording
from geostat.report.sections.performance import on_test
from geostat.report.sections.wording import MOST_CLASSES_SHOWN, headline_class, level
from geostat.report.study import Study
from geostat.report.verdicts import ORDER, Judgement, Verdict
from geostat.tables import Summary, Table, count, number

MOST_WARNINGS = 6
_BASES = {"interval": "", "certificate": " (certified)", "in-sample": " (in-sample)"}


def title(study: Study) -> str:
    return " ".join((study.plan.text("title") or "Calibration validation report").split())


def subtitle(study: Study) -> str:
    names = ", ".join(table.name for table in study.division.tables.values())
    return f"Model: {study.plan.model or 'not named in a plan'}. Data: {names}."


def first_page(study: Study, judgement: Judgement) -> list[Block]:
    return [
        Text(wording.assessed(study)),
        Text(_verdict_line(study, judgement), judgement.outcome or "body"),
        *_verdict_table(study, judgement.verdicts),
        Heading("Calibration and discrimination"),
        Text(wording.calibration(study)),
        _picture(study),
        _key_figures(study),
        Heading("Decisions"),
        Text(wording.decisions(study)),
        *_warnings(judgement.warnings),
        Text(
            "This report supplies evidence. It does not say that anything complies with a regulation.", "note"
        ),
    ]


def as_summary(study: Study, judgement: Judgement) -> Summary:
    """The same page, for a terminal or a notebook."""
    lines = [
        ("Assessed", wording.assessed(study)),
        ("Verdict", _verdict_line(study, judgement)),
        ("Calibration", wording.calibration(study)),
        ("Decisions", wording.decisions(study)),
    ]
    tables = [
        Table("", (), lines, text_columns=2),
        *_verdict_table(study, judgement.verdicts),
        _key_figures(study),
    ]
    return Summary(title(study), tables, [f"Warning: {caution}" for caution in judgement.warnings])


def _warnings(warnings: Sequence[str]) -> list[Block]:
    if not warnings:
        return []
    shown = list(warnings[:MOST_WARNINGS])
    if len(warnings) > MOST_WARNINGS:
        shown.append(f'{len(warnings) - MOST_WARNINGS} more are under "Limits of this evidence".')
    return [Heading("Warnings"), Bullets(shown)]


def _verdict_line(study: Study, judgement: Judgement) -> str:
    tally = Counter(verdict.verdict for verdict in judgement.verdicts)
    if judgement.outcome is None:
        reason = "No plan was given" if study.plan.name is None else "The plan sets no acceptance limits"
        return " ".join([f"{reason}, so this report gives no verdicts.", *judgement.controls])
    counts = (
        f"Of {tally.total()} checks against the plan's limits: {tally['pass']} passed, {tally['fail']} "
        f"failed, {tally['inconclusive']} inconclusive."
    )
    return " ".join([f"{judgement.outcome.capitalize()}.", *judgement.controls, counts])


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
        side = "most" if LIMITS[worst.criterion].side == "max" else "least"
        found = show(Interval(worst.estimate, worst.low, worst.high))
        if math.isnan(worst.estimate):
            found = "not measured"
        outcome = worst.verdict + _BASES[worst.basis]
        rows.append([_limit_name(study, worst, own), f"at {side} {worst.limit:g}", found, outcome])
        tones.append(worst.verdict)
    note = (
        "Pass: the whole interval meets the limit. Fail: none of it does. Inconclusive: the data cannot tell."
    )
    if any(verdict.basis != "interval" for verdict in verdicts):
        note += " An in-sample figure passes only if it is certified."
    header = ["", "limit", f"estimate [{level(study)} interval]", "verdict"]
    return [Table("", header, rows, note, tones=tones)]


def _headroom(verdict: Verdict) -> tuple[int, float]:
    if LIMITS[verdict.criterion].side == "max":
        return ORDER.index(verdict.verdict), verdict.limit - verdict.high
    return ORDER.index(verdict.verdict), verdict.low - verdict.limit


def _limit_name(study: Study, worst: Verdict, verdicts: Sequence[Verdict]) -> str:
    name, event, whose = LIMITS[worst.criterion].title, study.test.event, []
    if len(verdicts) > 1:
        name += f", worst of {len(verdicts)}"
    is_of_event = event is not None and {v.for_class for v in verdicts} == {study.test.given.classes[event]}
    if worst.for_class is not None and not is_of_event:
        whose.append(str(worst.for_class))
    if worst.subgroup is not None:
        whose.append(worst.subgroup)
    return f"{name} ({'; '.join(whose)})" if whose else name


def _picture(study: Study) -> Block:
    test, tail, j = study.test, study.settings.tail, headline_class(study.test.before)
    caption = "probabilities that are calibrated lie on the diagonal"
    calibration: Draw
    if test.event is None:
        # Most of one class's probabilities are near 0, which leaves a loess curve little to go on.
        calibration = on_test(study, plots.reliability_diagram, target=test.given.classes[j], alpha=tail)
        caption += "; this is the class that was worst as given"
    else:
        risks = {name: stage.binary[j] for name, stage in test.stages.items()}
        calibration = partial(draw_calibration, risks, 10, tail)
    if test.cases_decided is None:
        return chart(f"{caption.capitalize()}.", calibration, height=2.25)
    caption = f"Left: {caption}. Right: what the rule did with each true class"
    if len(test.given.classes) > MOST_CLASSES_SHOWN:
        caption += ", for those most often wrong"
    decisions = partial(decisions_panel, test.cases_decided, study.plan.cases, test.event)
    return chart(f"{caption}.", calibration, decisions, height=2.25)


def _key_figures(study: Study) -> Table:
    rows = []
    for name, stage in study.test.stages.items():
        points = transformed(stage.worst_error("l2_error")[1], lambda error: 100 * error)
        figures = (_key_figure(stage, key) for key in ("auroc", "observed_expected", "slope"))
        rows.append([name, *figures, show(points, 1)])
    note = (
        "AUROC: 1 ranks perfectly, 0.5 by chance. O:E: observed over expected events, ideally 1. Slope: "
        "ideally 1; below it, too extreme. Error: the typical gap between predicted and observed, in "
        "percentage points."
    )
    if study.test.event is None:
        note = (
            f"Ranges are over the {count(len(study.test.given.classes))} classes, and the error is the "
            f"worst, of a class or of the predicted one. {note}"
        )
    return Table("", ["", "AUROC", "O:E", "slope", "error, points"], rows, note)


def _key_figure(stage: Stage, key: str) -> str:
    """The event's, or the range over the classes."""
    if stage.event is not None:
        return show(stage.of_class(stage.event, key), 2)
    values = np.array([line[key].estimate for line in stage.by_class])
    if np.isnan(values).all():
        return "n/a"
    return f"{number(np.nanmin(values), 2)} to {number(np.nanmax(values), 2)}"
