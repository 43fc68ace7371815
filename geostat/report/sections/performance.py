"""How good the probabilities are on the test part: for one event, or for every class."""

from functools import partial

import numpy as np
import pandas as pd

from geostat import comparison, plots
from geostat.metrics.decisions import Cut
from geostat.metrics.measures import AT_THRESHOLD, OVERALL, RISK, interval_in, show
from geostat.plots.risk import draw_decision, draw_roc
from geostat.report.assessment import Stage
from geostat.report.charts import Draw, chart, interval_panel, on_sample
from geostat.report.document import Block, Heading, Text
from geostat.report.sections.wording import acting_from, censoring_note, how_many_known, level, shown_classes
from geostat.report.study import Study
from geostat.tables import Table, count, number, p_value

_TESTS = {
    "top": "Top label (cumulative)",
    "classwise": "Each class (cumulative)",
    "kernel": "The whole vector (kernel)",
}
_INFINITE_LOSS = " A log loss is infinite where some true class was given probability 0."
_MOST_DIAGRAMS = 4


def performance(study: Study) -> list[Block]:
    if study.test.event is None:
        overall = [*_of_all_classes(study), *_second_model(study), _tests(study)]
        return [*overall, *_by_class(study), *_baselines(study)]
    if study.test.final.risk is None:
        return [Text("Missing: the test part needs both events and non-events.", "missing")]
    blocks = [*_of_event(study, study.test.event), *_second_model(study), _tests(study)]
    if len(study.test.given.classes) > 2:
        blocks += _by_class(study)
    return [*blocks, *_baselines(study)]


def on_test(study: Study, plot: Draw, **options: object) -> Draw:
    """A plot of the test part, before and after any map."""
    if study.calibrator is None:
        test = study.test.before.sample
        return on_sample(plot, test, groups=test.groups, classes=test.classes, **options)
    test = study.test.given
    if study.calibrator._needs:
        options["covariates"] = pd.DataFrame(dict(test.covariates))
    return on_sample(plot, test, groups=test.groups, calibrator=study.calibrator, **options)


def _of_event(study: Study, event: int) -> list[Block]:
    test, threshold, tail = study.test, study.settings.threshold, study.settings.tail
    rows = []
    for key, measure in RISK.items():
        digits = 4 if key in ("brier_score", "ici", "e50", "e90") else 3
        rows.append([measure.title, *(show(s.of_class(event, key), digits) for s in test.stages.values())])
    rows.append(_worst_error(study))
    rows.append(["Log loss", *(show(stage.overall("log_loss")) for stage in test.stages.values())])
    if test.after is not None:
        rows.append([_change_title(study), "", show(test.log_loss_change())])
    note = (
        f"For {test.given.classes[event]} against the rest, on the test part, with {level(study)} "
        "intervals. The Brier score is that of this one class, from 0 to 1. ICI, E50 and E90 are distances "
        "between a loess curve and the diagonal, to which noise adds. The l2 error is over 15 bins, less its "
        "noise."
    )
    if len(test.given.classes) > 2:
        note += " It is the worst of the classes and the top label."
    risks = {name: stage.binary[event] for name, stage in test.stages.items()}
    blocks: list[Block] = [
        Table("", ["", *test.stages], rows, note),
        chart(
            "Left: the ROC curve. Right: the net benefit of acting from each risk on, which should lie above "
            "acting on all and on none.",
            partial(draw_roc, {"": test.final.binary[event]}, [] if threshold is None else [threshold], tail),
            partial(draw_decision, risks, None, tail),
        ),
    ]
    if test.cut is not None and threshold is not None:
        blocks += _at_threshold(study, test.cut, threshold)
    return blocks


def _change_title(study: Study) -> str:
    return "Change in log loss, with zeros floored" if study.test.has_floored_zeros else "Change in log loss"


def _worst_error(study: Study) -> list[str]:
    errors = (stage.worst_error("l2_error")[1] for stage in study.test.stages.values())
    return [
        "Calibration error (l2)" if len(study.test.given.classes) == 2 else "Worst calibration error (l2)",
        *map(show, errors),
    ]


def _at_threshold(study: Study, cut: Cut, threshold: float) -> list[Block]:
    test, default = study.test, study.test.beside_acting_on_all
    lines = [
        [AT_THRESHOLD[key].title, show(found, 4 if key == "net_benefit" else 3)]
        for key, found in test.at_threshold.items()
    ]
    lines += [
        ["Net benefit of acting on all", show(default["net_benefit"], 4)],
        ["Gain over acting on all", show(default["gain"], 4)],
    ]
    note = "Acting on none has a net benefit of 0. The rule is of use if it does better than both."
    counts = [
        [
            name,
            *(how_many_known(study, outcome & own) for own in (cut.positive, ~cut.positive)),
            how_many_known(study, outcome),
        ]
        for name, outcome in [("events", cut.one.event), ("non-events", ~cut.one.event)]
    ]
    return [
        Heading(acting_from(study, threshold)),
        Table("", ["", "acted on", "not acted on", "all"], counts, censoring_note(study)),
        Table("", ["", f"estimate [{level(study)} interval]"], lines, note),
    ]


def _second_model(study: Study) -> list[Block]:
    if study.comparison is None:
        return []
    summary = study.comparison.summary()
    note = Text("The second model is taken as given. " + " ".join(summary.notes), "note")
    return [Heading("Beside a second model"), *summary.tables, note]


def _of_all_classes(study: Study) -> list[Block]:
    columns = {name: stage.metrics for name, stage in study.test.stages.items()}
    if study.test.change:
        columns["change"] = study.test.change
    rows = [[each.title, *(show(own[key]) for own in columns.values())] for key, each in OVERALL.items()]
    if study.test.has_floored_zeros:
        rows.append([_change_title(study), "", "", show(study.test.log_loss_change())])
    rows.append([*_worst_error(study), ""] if study.test.change else _worst_error(study))
    note = (
        f"All figures are from the test part, with {level(study)} intervals. Calibration errors are over 15 "
        "equal-width bins of the top label, which can cancel a shift between classes, so the last line is "
        "the worst of that and each class's. 'If calibrated' is the ECE that a perfect model would average "
        "here."
    )
    if np.isinf(study.test.before.overall("log_loss").estimate):
        note += _INFINITE_LOSS
    return [
        Table("", ["", *columns], rows, note=note),
        chart(
            "Left: accuracy against confidence; calibrated probabilities lie on the diagonal. Right: the "
            "running sum of outcome less forecast, which stays near zero if they are calibrated.",
            on_test(study, plots.reliability_diagram, alpha=study.settings.tail),
            on_test(study, plots.cumulative_differences),
        ),
    ]


def _tests(study: Study) -> Table:
    stages = study.test.stages
    rows = [
        [_TESTS[key], *(p_value(stage.tests[key].pvalue) for stage in stages.values())]
        for key in study.test.final.tests
    ]
    note = (
        "A small p-value shows miscalibration, though not that it matters. A large one does not show "
        "calibration."
    )
    return Table("Tests of calibration", ["Calibration of", *(f"p, {name}" for name in stages)], rows, note)


def _by_class(study: Study) -> list[Block]:
    test, (shown, omitted) = study.test, shown_classes(study)

    def table(title: str, note: str, columns: dict[str, str], digits: int) -> Table:
        def cell(j: int, key: str) -> str:
            final = show(test.final.of_class(j, key), digits)
            if test.after is None:
                return final
            return f"{number(test.before.of_class(j, key).estimate, digits)} → {final}"

        if test.after is not None:
            note += " Each cell is as given → recalibrated, with the latter's interval."
        rows = [[str(test.given.classes[j]), *(cell(j, key) for key in columns)] for j in shown]
        return Table(title, ["class", *columns.values()], rows, note + omitted)

    blocks: list[Block] = [
        table(
            "Calibration",
            "A calibrated class has intercept 0, slope 1 and ratio 1; a slope below 1 is over-confidence.",
            {"intercept": "intercept", "slope": "slope", "observed_expected": "O:E"},
            2,
        ),
        table(
            "Discrimination",
            "AUROC is one class against the rest.",
            {"recall": "recall", "precision": "precision", "auroc": "AUROC"},
            2,
        ),
        table(
            "Calibration error",
            "Over 15 bins of the class's own probability.",
            {"l2_error": "debiased l2", "ece": "ECE"},
            3,
        ),
    ]
    if omitted:
        blocks = [_every_class(study, test.final), *blocks, *_confusions(study)]
    return [Heading("Class by class"), *blocks, _diagrams(study)]


def _diagrams(study: Study) -> Block:
    test = study.test.given
    totals = np.bincount(test.labels, test.weights, len(test.classes))
    panels = [
        on_test(study, plots.reliability_diagram, target=test.classes[j], alpha=study.settings.tail)
        for j in sorted(np.argsort(-totals, kind="stable")[:_MOST_DIAGRAMS])
    ]
    which = "each class" if len(totals) <= _MOST_DIAGRAMS else f"the {_MOST_DIAGRAMS} most common classes"
    return chart(f"Observed frequency against probability, for {which}.", *panels)


def _confusions(study: Study) -> list[Block]:
    sample, c = study.test.final.sample, len(study.test.given.classes)
    wrong = ~sample.correct & (sample.weights > 0)
    cells = np.bincount((sample.labels * c + sample.predicted)[wrong], sample.design.row_counts[wrong])
    rows = []
    for cell in np.argsort(-cells, kind="stable")[: min(10, np.count_nonzero(cells))]:
        true, predicted = divmod(cell, c)
        cases = f"{count(cells[cell])} of {count(sample.class_counts[true])}"
        rows.append([str(sample.classes[true]), str(sample.classes[predicted]), cases])
    if not rows:
        return []
    header = ["true class", "predicted", study.plan.cases]
    return [Table("The commonest confusions", header, rows, "With no deferral.", 2)]


def _every_class(study: Study, stage: Stage) -> Block:
    lines = stage.by_class
    order = np.argsort([-line["recall"].estimate for line in lines], kind="stable")
    names = [stage.sample.classes[j] for j in order]
    return chart(
        f"Every class, in order of recall, with {level(study)} intervals. A calibrated class has slope 1.",
        partial(interval_panel, [lines[j]["recall"] for j in order], names, "Recall", None),
        partial(interval_panel, [lines[j]["slope"] for j in order], [], "Calibration slope", 1.0),
        height=min(1 + 0.13 * len(names), 4.5),
    )


def _baselines(study: Study) -> list[Block]:
    found = study.baselines
    if found is None:
        return []
    columns = {"log_loss": "log loss"}
    if study.test.event is None:
        columns = {"accuracy": "accuracy", "ece": "top-label ECE", "brier_score": "Brier", **columns}
    rows = []
    for name, line in found.scores.iterrows():
        scores = [number(line[key], 3) for key in columns]
        if name == "geometric":
            rows.append(["This calibrator", *scores, ""])
        else:
            difference = interval_in(found.differences.loc[name], "log_loss")
            rows.append([comparison.METHODS[str(name)], *scores, show(difference)])
    note = (
        "Each was fitted on the fit part and scored on the test part. A positive difference favours this "
        "calibrator."
    )
    if np.isinf(found.scores["log_loss"]).any():
        note += _INFINITE_LOSS
    note += "".join(f" {comparison.METHODS[name]} could not be fitted." for name in found.failures)
    return [Heading("Baselines"), Table("", ["", *columns.values(), "less this calibrator's"], rows, note)]
