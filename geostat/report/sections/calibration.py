"""What calibration does to the test part."""

from functools import partial

import numpy as np

from geostat import comparison, plots
from geostat.metrics.measures import interval_in, show
from geostat.metrics.overall import OVERALL
from geostat.report.charts import Draw, chart, interval_panel, on_sample
from geostat.report.content import Block, Heading
from geostat.report.sections.wording import level, shown_classes
from geostat.report.study import Study
from geostat.tables import Table, count, number, p_value

_TESTS = {
    "top": "Top label (cumulative)",
    "classwise": "Each class (cumulative)",
    "kernel": "The whole vector (kernel)",
}
_MOST_DIAGRAMS = 4


def performance(study: Study) -> list[Block]:
    stages = (
        {"before": study.test.before, "after": study.test.after}
        if study.test.after
        else {"estimate": study.test.before}
    )
    columns = {name: stage.metrics for name, stage in stages.items()} | (
        {"change": study.test.change} if study.test.change else {}
    )
    note = (
        f"All figures are from the test part, with {level(study)} intervals. Calibration errors are "
        "top-label, which can cancel a shift between classes, over 15 equal-width bins; 'if calibrated' is "
        "the ECE that a perfect model would average on these cases."
    )
    rows = [
        [each.title, *(show(column[key]) for column in columns.values())] for key, each in OVERALL.items()
    ]
    if np.isinf(study.test.before.metrics["log_loss"].estimate):
        note += " A log loss is infinite where some true class was given probability 0."
    top = [
        on_test(study, plots.reliability_diagram, alpha=study.settings.tail),
        on_test(study, plots.cumulative_differences),
    ]
    return [
        Table("", ["", *columns], rows, note=note),
        chart(
            "Left: accuracy against confidence; calibrated probabilities lie on the diagonal. Right: the "
            "running sum of outcome less forecast, which stays near zero if they are calibrated.",
            *top,
        ),
        tests_table(study),
        *_by_class(study),
        *baselines(study),
    ]


def tests_table(study: Study) -> Table:
    test = study.test
    stages = (
        {"p-value before": test.before, "p-value after": test.after}
        if test.after
        else {"p-value": test.before}
    )
    rows = [
        [title, *(p_value(stage.tests[key].pvalue) for stage in stages.values())]
        for key, title in _TESTS.items()
    ]
    note = (
        "A small p-value shows miscalibration, though not that it matters. A large one does not show "
        "calibration."
    )
    return Table("Tests of calibration", ["Calibration of", *stages], rows, note)


def on_test(study: Study, plot: Draw, **options: object) -> Draw:
    test = study.test.given if study.calibrator else study.test.before.sample
    options |= {"calibrator": study.calibrator} if study.calibrator else {"classes": test.classes}
    return on_sample(plot, test, groups=test.groups, **options)


def _by_class(study: Study) -> list[Block]:
    (classes, omitted), first, last = (
        shown_classes(study),
        study.test.before.classes,
        study.test.final.classes,
    )

    def grid(title: str, note: str, keys: dict[str, str], digits: int) -> Table:
        def cell(j: int, key: str) -> str:
            before = f"{number(first[j][key].estimate, digits)} → " if study.test.after else ""
            return before + show(last[j][key], digits)

        rows = [[str(name), *(cell(j, key) for key in keys)] for j, name in classes]
        arrows = " Each cell is before → after, with the interval after." if study.test.after else ""
        return Table(title, ["class", *keys.values()], rows, note=note + arrows + omitted)

    counts = np.bincount(study.test.final.sample.labels, study.test.final.sample.weights, len(last))
    largest = sorted(np.argsort(-counts, kind="stable")[:_MOST_DIAGRAMS])
    names = [study.test.final.sample.classes[j] for j in largest]
    diagrams = [
        on_test(study, plots.reliability_diagram, target=name, alpha=study.settings.tail) for name in names
    ]
    which = "each class" if len(last) <= _MOST_DIAGRAMS else f"the {_MOST_DIAGRAMS} most common classes"
    return [
        Heading("Class by class"),
        *(_every_class(study) if omitted else ()),
        grid(
            "Calibration",
            "A calibrated class has intercept 0, slope 1 and ratio 1; a slope below 1 is over-confidence.",
            {"intercept": "intercept", "slope": "slope", "observed_expected": "O:E"},
            2,
        ),
        grid(
            "Discrimination",
            "AUROC is one class against the rest.",
            {"recall": "recall", "precision": "precision", "auroc": "AUROC"},
            2,
        ),
        grid(
            "Calibration error",
            "Over 15 bins of the class's own probability.",
            {"l2_error": "debiased l2", "ece": "ECE"},
            3,
        ),
        *(_confusions(study) if omitted else ()),
        chart(f"Observed frequency against probability, for {which}.", *diagrams),
    ]


def _confusions(study: Study) -> list[Block]:
    sample, c = study.test.final.sample, len(study.test.given.classes)
    cells = np.bincount(
        sample.labels * c + sample.predicted, sample.design.row_counts * ~sample.correct, c * c
    )
    rows = [
        [
            str(sample.classes[cell // c]),
            str(sample.classes[cell % c]),
            f"{count(cells[cell])} of {count(sample.class_counts[cell // c])}",
        ]
        for cell in np.argsort(-cells, kind="stable")[:10]
        if cells[cell]
    ]
    header = ["true class", "predicted", study.plan.cases]
    return [Table("The commonest confusions", header, rows, "With no deferral.", 2)] * bool(rows)


def _every_class(study: Study) -> list[Block]:
    names, lines = study.test.final.sample.classes, study.test.final.classes
    order = np.argsort([-line["recall"].estimate for line in lines], kind="stable")
    panels = [
        partial(
            interval_panel, [lines[j][key] for j in order], [names[j] for j in order] * named, title, ideal
        )
        for key, title, named, ideal in [
            ("recall", "Recall", True, None),
            ("slope", "Calibration slope", False, 1.0),
        ]
    ]
    caption = (
        f"Every class, in order of recall, with {level(study)} intervals. A calibrated class has slope 1."
    )
    return [chart(caption, *panels, height=min(1 + 0.13 * len(names), 4.5))]


def baselines(study: Study) -> list[Block]:
    if study.baselines is None:
        return []
    scores, differences, failures = study.baselines
    keys = (
        {"accuracy": "accuracy", "ece": "top-label ECE", "brier_score": "Brier"}
        if study.test.event is None
        else {}
    )
    keys |= {"log_loss": "log loss"}
    rows = [
        [
            "This calibrator" if name == "geometric" else comparison.METHODS[str(name)],
            *(number(line[key], 3) for key in keys),
            "" if name == "geometric" else show(interval_in(differences.loc[name], "log_loss")),
        ]
        for name, line in scores.iterrows()
    ]
    note = (
        "Each was fitted on the fit part and scored on the test part. A positive difference favours this "
        "calibrator."
    )
    if np.isinf(scores["log_loss"]).any():
        note += " A log loss is infinite where some true class was given probability 0."
    note += "".join(f" {comparison.METHODS[name]} could not be fitted." for name in failures)
    return [
        Heading("Baselines"),
        Table("", ["", *keys.values(), "less this calibrator's"], rows, note=note),
    ]
