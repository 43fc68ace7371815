"""The first page, which stands alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from geostat import plots
from geostat.inference.interval import Interval
from geostat.metrics.measures import show
from geostat.plots.risk import draw_calibration
from geostat.report.assessment import Stage
from geostat.report.charts import Draw, chart, decisions_panel
from geostat.report.content import Block, Bullets, Heading, Text
from geostat.report.limits import LIMITS
from geostat.report.sections import findings
from geostat.report.sections.calibration import on_test
from geostat.report.sections.wording import headline_class, level
from geostat.report.study import Study
from geostat.report.verdicts import ORDER, Verdict, overall
from geostat.tables import Summary, Table, count, number

MOST_WARNINGS = 6


@dataclass(frozen=True)
class Judgement:
    verdicts: Sequence[Verdict]
    controls: Sequence[str]
    warnings: Sequence[str]

    @property
    def outcome(self) -> str | None:
        return overall(self.verdicts, self.controls)


def title(study: Study) -> str:
    return " ".join((study.plan.text("title") or "Calibration validation report").split())


def subtitle(study: Study) -> str:
    names = ", ".join(sheet.name for sheet in study.division.sheets.values())
    return f"Model: {study.plan.model or 'not named in a plan'}. Data: {names}."


def first_page(study: Study, judgement: Judgement) -> list[Block]:
    shown, hidden = judgement.warnings[:MOST_WARNINGS], len(judgement.warnings) - MOST_WARNINGS
    more = [f'{hidden} more are under "Limits of this evidence".'] * (hidden > 0)
    warnings: list[Block] = [Heading("Warnings"), Bullets([*shown, *more])] if shown else []
    return [
        Text(findings.assessed(study)),
        Text(_verdict_line(study, judgement), judgement.outcome or "body"),
        *_verdict_table(study, judgement.verdicts),
        Heading("Calibration and discrimination"),
        Text(findings.calibration(study)),
        _picture(study),
        _key_figures(study),
        Heading("Decisions"),
        Text(findings.decisions(study)),
        *warnings,
        Text(
            "This report supplies evidence. It does not say that anything complies with a regulation.", "note"
        ),
    ]


def as_summary(study: Study, judgement: Judgement) -> Summary:
    """The same page, for a terminal or a notebook."""
    lines = [
        ("Assessed", findings.assessed(study)),
        ("Verdict", _verdict_line(study, judgement)),
        ("Calibration", findings.calibration(study)),
        ("Decisions", findings.decisions(study)),
    ]
    tables = [
        Table("", (), lines, text_columns=2),
        *_verdict_table(study, judgement.verdicts),
        _key_figures(study),
    ]
    return Summary(title(study), tables, [f"Warning: {caution}" for caution in judgement.warnings])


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
    rows, tones = [], []
    for key, is_of_subgroups in dict.fromkeys((v.criterion, v.subgroup is not None) for v in verdicts):
        own = [v for v in verdicts if (v.criterion, v.subgroup is not None) == (key, is_of_subgroups)]
        is_maximum = key.startswith("max")
        worst = min(
            own, key=lambda v: (ORDER.index(v.verdict), v.limit - v.high if is_maximum else v.low - v.limit)
        )
        is_event = (
            study.test.event is not None
            and len({v.for_class for v in own}) == 1
            and worst.for_class == study.test.given.classes[study.test.event]
        )
        which = [
            str(part) for part in (None if is_event else worst.for_class, worst.subgroup) if part is not None
        ]
        name = (
            LIMITS[key].title
            + (f", worst of {len(own)}" if len(own) > 1 else "")
            + f" ({'; '.join(which)})" * bool(which)
        )
        found = (
            "not measured"
            if math.isnan(worst.estimate)
            else show(Interval(worst.estimate, worst.low, worst.high))
        )
        basis = {"certificate": " (certified)", "in-sample": " (in-sample)"}.get(worst.basis, "")
        rows.append(
            [name, f"at {'most' if is_maximum else 'least'} {worst.limit:g}", found, worst.verdict + basis]
        )
        tones.append(worst.verdict)
    note = (
        "Pass: the whole interval meets the limit. Fail: none of it does. Inconclusive: the data cannot tell."
    )
    note += " An in-sample figure passes only if it is certified." * any(
        v.basis != "interval" for v in verdicts
    )
    return [
        Table("", ["", "limit", f"estimate [{level(study)} interval]", "verdict"], rows, note, tones=tones)
    ] * bool(rows)


def _stages(study: Study) -> dict[str, Stage]:
    test = study.test
    return {"before": test.before, "after": test.after} if test.after else {"": test.before}


def _picture(study: Study) -> Block:
    test, j = study.test, headline_class(study.test.before)
    risks = {name: stage.ones[j] for name, stage in _stages(study).items()}
    panels: list[Draw] = [partial(draw_calibration, risks, 10, study.settings.tail)]
    if test.event is None:
        # Most of one class's probabilities are near 0, which leaves a loess curve little to go on.
        panels = [
            on_test(study, plots.reliability_diagram, target=test.given.classes[j], alpha=study.settings.tail)
        ]
    caption = (
        "Left: calibrated probabilities lie on the diagonal"
        + "; this is the class that was worst as given" * (test.event is None)
    )
    if study.rule is not None and test.cases_decided is not None:
        panels.append(partial(decisions_panel, test.cases_decided, study.plan.cases, test.event))
        caption += ". Right: what the rule did with each true class" + ", for those most often wrong" * (
            len(test.given.classes) > 8
        )
    else:
        caption = caption.replace("Left: c", "C")
    return chart(caption + ".", *panels, height=2.25)


def _key_figures(study: Study) -> Table:
    def risk_line(stage: Stage) -> list[str]:
        assert stage.event is not None
        return [show(stage.of_class(stage.event, key), 2) for key in ("auroc", "observed_expected", "slope")]

    def class_line(stage: Stage) -> list[str]:
        def span(key: str) -> str:
            values = np.array([line[key].estimate for line in stage.classes])
            values = values[~np.isnan(values)]
            return f"{number(values.min(), 2)} to {number(values.max(), 2)}" if len(values) else "n/a"

        return [span("auroc"), span("observed_expected"), span("slope")]

    is_risk, rows = study.test.event is not None, []
    for name, stage in _stages(study).items():
        error = stage.worst_error("l2_error")[1]
        points = show(Interval(100 * error.estimate, 100 * error.low, 100 * error.high), 1)
        rows.append(
            [
                {"after": "calibrated"}.get(name, "as given"),
                *(risk_line if is_risk else class_line)(stage),
                points,
            ]
        )
    note = (
        ""
        if is_risk
        else (
            f"Ranges are over the {count(len(study.test.given.classes))} classes, and the error is the "
            "worst, of a class or of the predicted one. "
        )
    )
    note += (
        "AUROC: 1 ranks perfectly, 0.5 by chance. O:E: observed over expected events, ideally 1. Slope: "
        "ideally 1; below it, too extreme. Error: the typical gap between predicted and observed, in "
        "percentage points."
    )
    return Table("", ["", "AUROC", "O:E", "slope", "error, points"], rows, note)
