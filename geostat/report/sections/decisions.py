"""What is deployed: the map with its coefficients, and the rule with what it does on the test part."""

from dataclasses import replace
from functools import partial

from geostat import plots
from geostat.metrics.measures import OF_RULE, interval_in, show
from geostat.model import GeometricCalibrationResults
from geostat.report.charts import Draw, chart, on_sample
from geostat.report.document import Block, Bullets, Heading, Text
from geostat.report.sections.wording import MOST_CLASSES_SHOWN, censoring_note, level, share, shown_classes
from geostat.report.study import Study
from geostat.rules.evaluation import Decided, confusion_summary
from geostat.rules.zone import NeutralZone
from geostat.tables import Table, percent

_MOST_COEFFICIENTS = 20
_MOST_SAVED_CLASSES = 6


def the_map(study: Study) -> list[Block]:
    calibrator, results, event = study.calibrator, study.results, study.test.event
    if calibrator is None:
        return [Text("No calibrator was fitted or applied.")]
    blocks: list[Block] = [Text(calibrator._describe(event))]
    if formula := calibrator._formula(event):
        blocks.insert(0, Text(formula, "formula"))
    if results is not None:
        blocks += _fitted(results, study)
    if results is not None and calibrator._needs:
        name = None if event is None else calibrator.classes[event]
        shifts = partial(plots.covariate_shifts, results, event=name, alpha=study.settings.tail)
        if name is not None:
            blocks.append(chart("How far each covariate moves the log-odds of the event.", shifts, across=1))
        return blocks
    if len(calibrator.classes) == 2 and not calibrator._needs:
        return blocks
    panels: list[Draw] = []
    if results is not None and results.df_model:
        panels.append(partial(plots.coefficients, results, alpha=study.settings.tail))
    elif results is None and (table := calibrator._coefficients()):
        note = "A saved map holds no covariance; its intervals are in the report that made it."
        if len(calibrator.classes) <= _MOST_SAVED_CLASSES:
            blocks.append(replace(table, note=note))
        else:
            blocks.append(Text(f"calibrator.json holds the map's coefficients. {note}"))
    if len(calibrator.classes) == 3 and formula and not calibrator._needs:
        panels.append(partial(plots.simplex_map, calibrator))
    if panels:
        blocks.append(chart("How far the map is from the identity.", *panels, across=len(panels)))
    return blocks


def _fitted(results: GeometricCalibrationResults, study: Study) -> list[Block]:
    summary = results.summary(study.settings.tail)
    tables = [table for table in summary.tables if not table.title.startswith("In-sample")]
    notes = [note for note in summary.notes if not note.startswith("Warning")]
    if results.cov_type is None:
        notes = [
            "The regularized fit shrinks the map by strengths chosen from the same cases, so Wald intervals "
            "and tests would not hold their level, and none are given. 'Calibration and discrimination' has "
            "intervals for what the map achieves."
        ]
        if results.calibrator._needs:
            notes.append("A covariate that does not help is shrunk away.")
        elif study.settings.fit == "auto":
            notes.append(
                "It was used because the fit part cannot give sound intervals on a full map: it has too few "
                "informative cases for the classes, or collinear scores, or there are over 20 classes."
            )
    if len(results.params) > _MOST_COEFFICIENTS and study.settings.fit not in ("scalar", "temperature"):
        tables = [table for table in tables if not table.title.startswith("Coefficients")]
        notes.append(f"calibrator.json holds the {len(results.params):,} coefficients.")
    return [*tables, Text(" ".join(notes), "note")]


def the_rule(study: Study) -> list[Block]:
    decided = study.test.decided
    if study.test.event is None and study.zone is not None:
        return _zone_among_classes(study, study.zone)
    if decided is not None:
        return [*_guarantee(decided), *_measures(study, decided)]
    if study.test.event is not None:
        return [Text("No deferral rule was assessed.")]
    text = "No deferral rule was assessed. A threshold read off this curve would have no guarantee."
    return [Text(text), _curves(study)]


def _guarantee(decided: Decided) -> list[Block]:
    summary, description = decided.rule.summary(), decided.rule._describe(decided.event)
    tables = []
    for table in summary.tables:
        if rows := [row for row in table.rows if description not in row]:
            tables.append(
                replace(table, rows=rows, note=table.note.replace("; use evaluate() on others", ""))
            )
    notes = [note for note in summary.notes if not note.startswith("Warning") and note != description]
    return [Text(description), *tables, Heading("The guarantee and its assumptions"), Bullets(notes)]


def _measures(study: Study, decided: Decided) -> list[Block]:
    test = study.test
    certified = {each.key: each.target for each in decided.rule._guarantees if not each.part}
    rows = [
        [test.rule_titles[key], certified.get(key, ""), share(found)]
        for key, found in test.of_rule.items()
        if key != "error_capture" or decided.rule._event is None
    ]
    rows += [
        [f"{key.capitalize()} among decided cases", "", share(f)] for key, f in test.among_decided.items()
    ]
    note = ""
    if test.among_decided:
        note = (
            "The shares not ruled out and not ruled in count a deferred case as right. They are what the "
            "plan and the guarantee call sensitivity and specificity. The NPV is of the cases ruled out, and "
            "the PPV of those ruled in."
        )
    tables = [Table("", ["", "certified", f"estimate [{level(study)} interval]"], rows, note)]
    if not decided.rule._targets:
        # With no target to show, the rule is judged by its own measures, such as its cost.
        tables += test.evaluation.summary().tables[:1]
    if test.of_parts:
        rows = [
            [each.part, test.rule_titles[each.key], each.target if each.is_certified else "no", share(found)]
            for each, found in test.of_parts
        ]
        tables.append(
            Table("", ["cases", "", "certified", f"estimate [{level(study)} interval]"], rows, "", 2)
        )
    assert test.cases_decided is not None
    counts = [
        replace(table, title="Cases by true class and decision", note=censoring_note(study))
        for table in confusion_summary(test.cases_decided)
    ]
    return [_where(study), *tables, *counts]


def _zone_among_classes(study: Study, zone: NeutralZone) -> list[Block]:
    summary, c = zone.summary(), len(zone.classes)
    rows = []
    for key, measure in OF_RULE.items():
        found = getattr(study.test.evaluation, key)
        rows.append([measure.title, show(found) if key in ("lift", "auroc") else share(found)])
    panels, caption = [_on_test(study, plots.confusion_matrix)], "Decisions on the test part."
    if c == 3:
        panels.append(
            partial(plots.simplex_zone, replace(zone, calibrator=None), study.test.final.sample.probs)
        )
        caption += " Right: the zone among the calibrated probabilities."
    return [
        Text(
            "A case goes to a person when its reliability score R is below the threshold. R rises with the "
            "largest calibrated probability, so the rule is the same as a threshold on that confidence."
        ),
        replace(summary.tables[0], note="The counts are from the cases that tested the threshold."),
        Heading("The guarantee and its assumptions"),
        Bullets(summary.notes),
        _where(study),
        Table("", ["", f"estimate [{level(study)} interval]"], rows),
        _curves(study),
        chart(caption, *panels, across=len(panels), height=2.6 if c <= MOST_CLASSES_SHOWN else 4.6),
        _by_class(study),
    ]


def _where(study: Study) -> Heading:
    part = study.division.tested_on
    return Heading("On the test part" if part == "test" else f"On the {part} part (in-sample)")


def _curves(study: Study) -> Block:
    caption = (
        "Left: the risk-coverage curve of the test part. Right: the scores of its right and wrong "
        "predictions."
    )
    return chart(caption, _on_test(study, plots.risk_coverage), _on_test(study, plots.reliability_histogram))


def _on_test(study: Study, plot: Draw) -> Draw:
    test = study.test.final.sample
    zone = study.zone and replace(study.zone, calibrator=None)
    return on_sample(plot, test, zone=zone, classes=test.classes)


def _by_class(study: Study) -> Table:
    classes, omitted = shown_classes(study)
    keys = ("recall_automated", "recall_deferred_wrong", "recall_deferred_right", "automated_error")
    rows = []
    for name, line in study.test.evaluation.per_class.iloc[classes].iterrows():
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
