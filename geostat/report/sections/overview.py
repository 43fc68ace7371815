"""The first page, in plain words."""

import math
from collections import Counter
from collections.abc import Sequence

from geostat.deferral.summary import rate
from geostat.inference.interval import Interval
from geostat.metrics.measures import describe_rows, show
from geostat.report.content import Block, Bullets, Heading, Text
from geostat.report.plan import LIMITS
from geostat.report.sections.wording import in_words, level
from geostat.report.study import Study
from geostat.report.verdicts import Verdict, overall
from geostat.tables import Summary, Table, count, number

_ORDER = ("fail", "inconclusive", "pass")


def subtitle(study: Study) -> str:
    if study.results is not None:
        subject = "A calibrator fitted, certified and tested on separate cases"
    else:
        subject = (
            "A saved calibrator assessed without refitting"
            if study.calibrator
            else "Probabilities assessed as given"
        )
    names = ", ".join(sheet.name for sheet in study.division.sheets.values())
    return f"{subject}. {len(study.final.sample.classes)} classes; data: {names}."


def first_page(study: Study, verdicts: Sequence[Verdict], cautions: Sequence[str]) -> list[Block]:
    return [
        Heading("Verdicts"),
        *_verdicts(study, verdicts),
        Heading("What was found"),
        Text(_automation(study)),
        Text(_calibration(study)),
        Heading("Warnings"),
        Bullets(cautions) if cautions else Text("None."),
        Text(
            "This report supplies evidence. It does not say that anything complies with a regulation.", "note"
        ),
    ]


def as_summary(study: Study, verdicts: Sequence[Verdict], cautions: Sequence[str]) -> Summary:
    """The same page, for a terminal or a notebook."""
    grids = [block for block in _verdicts(study, verdicts) if isinstance(block, Table)]
    lines = [
        ("Verdict", _verdict_line(study, verdicts)),
        ("Automation", _automation(study)),
        ("Calibration", _calibration(study)),
    ]
    tables = [Table("", (), lines, text_columns=2), *grids]
    return Summary(title(study), tables, [f"Warning: {caution}" for caution in cautions])


def title(study: Study) -> str:
    return " ".join((study.plan.text("title") or "Calibration validation report").split())


def _verdict_line(study: Study, verdicts: Sequence[Verdict]) -> str:
    outcome, tally = overall(verdicts), Counter(verdict.verdict for verdict in verdicts)
    if outcome is None:
        reason = "No plan was given" if study.plan.name is None else "The plan sets no acceptance limits"
        return f"{reason}, so this report gives no verdicts."
    return (
        f"{outcome.capitalize()}. Of {len(verdicts)} checks against the plan's limits: {tally['pass']} "
        f"passed, {tally['fail']} failed, {tally['inconclusive']} inconclusive."
    )


def _verdicts(study: Study, verdicts: Sequence[Verdict]) -> list[Block]:
    banner = Text(_verdict_line(study, verdicts), overall(verdicts) or "body")
    if not verdicts:
        return [banner]
    rows, tones = [], []
    for key in study.plan.limits:
        own, is_maximum = [v for v in verdicts if v.criterion == key], key.startswith("max")
        worst = min(own, key=lambda v: (_ORDER.index(v.verdict), -v.high if is_maximum else v.low))
        name = (
            LIMITS[key].title
            + ", change" * key.endswith("increase")
            + ("" if worst.for_class is None else f", worst of {len(own)} classes ({worst.for_class})")
        )
        name += ", from raw zeros floored" * (key == "max_log_loss_increase" and bool(study.floored_change))
        found = (
            "not measured"
            if math.isnan(worst.estimate)
            else show(Interval(worst.estimate, worst.low, worst.high), 4)
        )
        rows.append([name, f"at {'most' if is_maximum else 'least'} {worst.limit:g}", found, worst.verdict])
        tones.append(worst.verdict)
    note = (
        "Pass: the whole interval meets the limit. Fail: none of it does. Inconclusive: the data cannot tell."
    )
    return [
        banner,
        Table(
            "", ["", "limit", f"estimate [{level(study)} interval]", "verdict"], rows, note=note, tones=tones
        ),
    ]


def _automation(study: Study) -> str:
    test, zone, deferral = study.final.sample, study.zone, study.deferral
    errors = study.final.metrics["accuracy"]
    errors = Interval(1 - errors.estimate, 1 - errors.high, 1 - errors.low)
    text = f"The test part has {describe_rows(test.design, 'cases')}. "
    text += f"If every case were decided automatically, {in_words(errors, study)} would be wrong. "
    if zone is None or deferral is None:
        return text + "No deferral rule was assessed."
    deferred = float(test.design.row_counts @ study.deferred(study.division.parts["test"].sample))
    if deferred == test.nobs:
        return text + "The rule automated none of them: all go to a person."
    text += (
        f"The rule automated {count(test.nobs - deferred)} cases ({1 - deferral.deferral_rate.estimate:.1%}"
        f"{' of the population' * test.design.is_weighted}) "
        f"and sent {count(deferred)} to a person. Of those automated, "
        f"{in_words(deferral.automated_error, study)} were wrong."
    )
    if zone.certified:
        bound = (
            f"that error is at most {rate(zone.alpha)}"
            if len(zone.rules) == 1
            else "the error among the cases automatically decided as each class is at most its alpha"
        )
        where = "on other cases" if study.results else "earlier, on cases not checked here"
        kind = " (approximately, since rows are grouped or weighted)" * bool(
            zone.n_groups or zone.effective_size
        )
        kind = " (with each group counted once)" if zone.estimand == "group" else kind
        text += (
            f" The threshold was certified {where}: with {rate(1 - zone.delta)} confidence{kind}, "
            f"{bound} in the population that they came from."
        )
    return text


def _calibration(study: Study) -> str:
    def gap(interval: Interval) -> str:
        return f"{100 * interval.estimate:.1f} points ({100 * interval.low:.1f} to {100 * interval.high:.1f})"

    first = study.before.metrics
    text = (
        "Confidence in the predicted class differs from its accuracy, in root mean square over 15 bins, by "
    )
    text += gap(first["l2_error"])
    if study.after is None or study.change is None:
        return f"{text}. The log loss, where lower is better, is {show(first['log_loss'])}."
    second, change = study.after.metrics, study.log_loss_change
    if math.isfinite(study.change["log_loss"].estimate):
        remark = (
            ", a clear gain"
            if change.high < 0
            else ", a clear loss"
            if change.low > 0
            else ", which may be chance"
        )
    else:
        remark = "; it is infinite (inf) when some true class is given probability 0"
    return (
        f"{text} before calibration, and by {gap(second['l2_error'])} after. The log loss, where lower is "
        f"better, went from {number(first['log_loss'].estimate, 3)} to "
        f"{number(second['log_loss'].estimate, 3)}{remark}."
    )
