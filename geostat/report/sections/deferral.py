"""The deferral rule on the test part, overall, by class and by subgroup."""

from dataclasses import replace
from functools import partial

from geostat import plots
from geostat.decisions import CostRule
from geostat.decisions.thresholds import AT_THRESHOLD
from geostat.deferral.evaluation import ZONE, confusion_summary
from geostat.deferral.summary import rate
from geostat.inference.design import FEW_UNITS
from geostat.metrics.measures import interval_in, show
from geostat.report.charts import Draw, chart, on_sample
from geostat.report.content import Block, Bullets, Heading, Text
from geostat.report.sections import risk
from geostat.report.sections.findings import in_risks
from geostat.report.sections.wording import level, share, shown_classes
from geostat.report.study import Study
from geostat.tables import Table, count, percent


def deferral(study: Study) -> list[Block]:
    zone, found = study.zone, study.deferral
    if study.test.event is not None or (study.rule is not None and zone is None):
        return _for_an_event_or_costs(study)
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
            partial(plots.simplex_zone, replace(zone, calibrator=None), study.test.final.sample.probs)
        )
    return [
        Text(
            "A case goes to a person when its reliability score R is below the threshold. R rises with the "
            "largest calibrated probability, so the rule is the same as a threshold on that confidence."
        ),
        rule,
        Heading("The guarantee and its assumptions"),
        Bullets(summary.notes),
        Heading(_where(study)),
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


def _where(study: Study) -> str:
    return (
        "On the test part"
        if study.division.tested_on == "test"
        else f"On the {study.division.tested_on} part (in-sample)"
    )


def _for_an_event_or_costs(study: Study) -> list[Block]:
    test, rule = study.test, study.rule
    if rule is None or test.cases_decided is None:
        return [Text("No deferral rule was assessed.")]
    titles = {key: each.title for measures in (ZONE, AT_THRESHOLD) for key, each in measures.items()}
    promised = {p.measure: f"at least {rate(p.target)}" for p in getattr(rule, "held_promises", ())}
    if study.zone is not None and study.zone.certified and len(study.zone.rules) == 1:
        promised["automated_error"] = f"at most {rate(study.zone.alpha)}"
    rows = [
        [titles[key], promised.get(key, ""), share(found)]
        for key, found in test.of_rule.items()
        if key != "error_capture" or study.zone
    ]
    note = (
        "Sensitivity and NPV are of ruling out, and specificity and PPV of ruling in. A deferred case is "
        "neither." * (test.event is not None)
    )
    summary, costs = (
        rule.summary(),
        test.evaluation.summary().tables[:1] if isinstance(rule, CostRule) and test.evaluation else [],
    )
    return [
        Text(in_risks(study)),
        *(
            []
            if study.zone
            else [
                replace(
                    summary.tables[-1], note=summary.tables[-1].note.replace("; use evaluate() on others", "")
                )
            ]
        ),
        Heading("The guarantee and its assumptions"),
        Bullets(
            [note for note in summary.notes if not note.startswith("Warning") and note != in_risks(study)]
        ),
        Heading(_where(study)),
        Table("", ["", "certified", f"estimate [{level(study)} interval]"], rows, note),
        *costs,
        *confusion_summary(test.cases_decided),
    ]


def subgroups(study: Study) -> list[Block]:
    if not study.subgroups:
        return [Text("Missing: no subgroup columns were named.", "missing")]
    keys = {"accuracy": "accuracy", "worst_error": "calibration error"} if study.test.event is None else {}
    if study.rule is not None:
        keys |= {"deferral_rate": "deferred", "automated_error": "automated error"}
        keys |= {} if study.test.event is None else {"sensitivity": "sensitivity"}
    blocks: list[Block] = []
    for column in study.settings.subgroups:
        blocks += risk.sites(study, column) if column in study.sites else []
        rows = [
            [
                line.level + " (thin)" * line.thin,
                count(line.assessment.given.nobs),
                *((show if key == "worst_error" else share)(line.metrics[key]) for key in keys),
            ]
            for line in study.subgroups
            if line.column == column
        ]
        blocks += [
            Table("The rule" * (column in study.sites), [column, study.plan.cases, *keys.values()], rows)
        ] * bool(keys)
    note = (
        f"From the test part, with {level(study)} intervals that are not adjusted for their number. A thin "
        f"subgroup is worth under {FEW_UNITS} independent cases, so little can be concluded of it. No "
        "guarantee covers a subgroup."
    )
    note += " The calibration error is the worst l2 error of the top label and the classes." * (
        "worst_error" in keys
    )
    return [*blocks, Text(note, "note")]


def _on_test(study: Study, plot: Draw) -> Draw:
    test = study.test.final.sample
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
