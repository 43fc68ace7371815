"""The deferral rule on the test part, overall, by class and by subgroup."""

from dataclasses import replace
from functools import partial

from geostat import plots
from geostat.deferral.evaluation import ZONE
from geostat.inference.design import FEW_UNITS
from geostat.metrics.measures import interval_in, show
from geostat.report.charts import Draw, chart, on_sample
from geostat.report.content import Block, Bullets, Heading, Text
from geostat.report.sections.wording import level, share, shown_classes
from geostat.report.study import Study
from geostat.tables import Table, count, percent


def deferral(study: Study) -> list[Block]:
    zone, found = study.zone, study.deferral
    curves = [_on_test(study, plots.risk_coverage), _on_test(study, plots.reliability_histogram)]
    caption = (
        "Left: the risk-coverage curve of the test part. Right: the scores of its right and wrong "
        "predictions."
    )
    if zone is None or found is None:
        text = "No deferral rule was assessed. A threshold read off this curve would have no guarantee."
        return [Text(text), chart(caption, *curves)]
    summary = zone.summary()
    rule = replace(summary.tables[0], note="The counts are from the cases that tested the threshold.")
    rows = [
        [each.title, (show if key in ("lift", "auroc") else share)(getattr(found, key))]
        for key, each in ZONE.items()
    ]
    decisions = [_on_test(study, plots.confusion_matrix)]
    if len(zone.classes) == 3:
        decisions.append(
            partial(plots.simplex_zone, replace(zone, calibrator=None), study.final.sample.probs)
        )
    return [
        Text(
            "A case goes to a person when its reliability score R is below the threshold. R rises with the "
            "largest calibrated probability, so the rule is the same as a threshold on that confidence."
        ),
        rule,
        Heading("The guarantee and its assumptions"),
        Bullets(summary.notes),
        Heading("On the test part"),
        Table("", ["", f"estimate [{level(study)} interval]"], rows),
        chart(caption, *curves),
        chart(
            "Decisions on the test part."
            + " Right: the zone among the calibrated probabilities." * (len(decisions) > 1),
            *decisions,
            across=len(decisions),
            height=2.6 if len(zone.classes) <= 8 else 4.6,
        ),
        _by_class(study),
    ]


def subgroups(study: Study) -> list[Block]:
    if not study.subgroups:
        return [Text("Missing: no subgroup columns were named.", "missing")]
    keys = {"accuracy": "accuracy", "l2_error": "calibration error"}
    keys |= {"deferral_rate": "deferred", "automated_error": "automated error"} if study.zone else {}
    blocks: list[Block] = []
    for column in study.settings.subgroups:
        lines = [line for line in study.subgroups if line.column == column]
        rows = [
            [
                line.level + " (thin)" * line.thin,
                count(line.cases),
                *((show if key == "l2_error" else share)(line.metrics[key]) for key in keys),
            ]
            for line in lines
        ]
        blocks.append(Table("", [column, "cases", *keys.values()], rows))
    note = (
        f"From the test part, with {level(study)} intervals that are not adjusted for their number. A thin "
        f"subgroup is worth under {FEW_UNITS} independent cases, so little can be concluded of it. "
        "No guarantee covers a subgroup. The calibration error is the top-label l2 error over 15 bins."
    )
    return [*blocks, Text(note, "note")]


def _on_test(study: Study, plot: Draw) -> Draw:
    test = study.final.sample
    zone = study.zone and replace(study.zone, calibrator=None)
    return on_sample(plot, test, zone=zone, classes=test.classes)


def _by_class(study: Study) -> Table:
    assert study.deferral is not None
    classes, omitted = shown_classes(study)
    keys = ("recall_automated", "recall_deferred_wrong", "recall_deferred_right", "automated_error")
    rows = []
    for j, name in classes:
        line = study.deferral.per_class.iloc[j]
        rows.append(
            [str(name), percent(line["deferral_rate"]), *(share(interval_in(line, key)) for key in keys)]
        )
    header = [
        "class",
        "deferred",
        "recall, automated only",
        "recall, deferred as wrong",
        "recall, deferred as right",
        "error when decided",
    ]
    note = (
        "Recall is of the cases that truly are of the class. What a person achieves on the deferred ones "
        "lies between counting them all wrong and all right. The last column is of the cases automatically "
        "decided as the class."
    )
    return Table("By class, with deferred cases counted both ways", header, rows, note=note + omitted)
