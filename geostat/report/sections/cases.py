"""What the study is for, where each case went, and whether there were enough."""

import math
from typing import Any

from geostat.deferral.summary import rate
from geostat.metrics.measures import describe_rows
from geostat.report.content import Block, Heading, Text
from geostat.report.plan import TEXTS
from geostat.report.sections.wording import MOST_CLASSES_SHOWN, level
from geostat.report.study import Study
from geostat.tables import Table, count, number, percent


def purpose(study: Study) -> list[Block]:
    blocks: list[Block] = []
    reason = "no plan was given" if study.plan.name is None else "the plan does not state it"
    for key, title in TEXTS.items():
        text = study.plan.text(key)
        paragraphs = [Text(" ".join(part.split())) for part in (text or "").split("\n\n") if part.strip()]
        blocks += [Heading(title), *(paragraphs or [Text(f"Missing: {reason}.", "missing")])]
    return blocks


def accounting(study: Study) -> list[Block]:
    division, account, settings = study.division, study.account(), study.settings
    read = sum(sheet.n_rows for sheet in division.sheets.values())
    text = f"Of {read:,} rows read, {read - division.dropped - division.unused:,} were used, and "
    text += f"{division.dropped:,} dropped for a missing value or a weight of 0."
    text += f" Another {division.unused:,} belong to parts that this assessment does not use." * bool(
        division.unused
    )

    text = " ".join([text, *(remark for sheet in division.sheets.values() for remark in sheet.remarks)])

    def line(title: str, values: list[float | None]) -> list[str]:
        return [title, *("–" if value is None else count(value) for value in values)]  # noqa: RUF001

    titles = {"rows": "Rows", "cases": "Cases, with weights", "groups": "Groups"}
    titles |= (
        {"effective_size": "Effective size, under the weights"}
        if study.test.final.sample.design.is_weighted
        else {}
    )
    titles |= {"floored_cells": "Probabilities raised to the floor", "deferred": "Cases deferred"}
    columns = {key: [part[key] for part in account.values()] for key in titles}
    rows = [
        line(title, columns[key])
        for key, title in titles.items()
        if set(columns[key]) != {None} and (key != "cases" or columns[key] != columns["rows"])
    ]
    counts = [part["class_counts"] for part in account.values()]
    if len(counts[0]) <= MOST_CLASSES_SHOWN:
        classes = enumerate(study.test.final.sample.classes)
        rows += [line(f"Cases of class {name}", [own[j] for own in counts]) for j, name in classes]
    else:
        rows += [
            line(f"Cases of the {word} class", list(map(pick, counts)))
            for word, pick in [("rarest", min), ("commonest", max)]
        ]
    if len(account) == 1:
        apart = f"That these {study.plan.cases} are new to the classifier is for the data's owner to confirm."
    else:
        jobs = {
            "fit": "made the map",
            "certify": "chose the rule",
            "test": "influenced neither" if len(account) == 3 else "influenced nothing",
        }
        apart = "; ".join(f"the {name} part {jobs[name]}" for name in account).capitalize() + ". "
        checks = [
            f"no {kind} of {column!r}"
            for kind, column in [("group", settings.groups), ("id", settings.ids)]
            if column
        ]
        apart += (
            f"It was checked that {' and '.join(checks)} is in two parts."
            if checks
            else (
                "No column of groups or ids was named, so a case with rows in two parts could not be "
                "detected."
            )
        )
    if division.tested_on != "test":
        apart += (
            f' There is no test part, so in this report "the test part" is the {division.tested_on} part.'
        )
    return [
        Text(text),
        Table("", ["", *account], rows),
        Text(f"{division.method} {apart}"),
        Table("Columns read", ["column", "read as"], _columns(study), text_columns=2),
    ]


def _columns(study: Study) -> list[list[str]]:
    settings, rows = study.settings, [[name, role] for name, role in study.division.columns.items()]
    if len(rows) > 2 * MOST_CLASSES_SHOWN:
        rows = [*rows[:3], ["…", "report.json lists all"], *rows[-3:]]
    others = [
        (None if "the id" in study.division.columns.values() else settings.ids, "the id"),
        (settings.second_model, "the second model"),
        *((name, "a subgroup") for name in settings.subgroups),
    ]
    return rows + [
        [name if isinstance(name, str) else ", ".join(name), role] for name, role in others if name
    ]


def sample_size(study: Study) -> list[Block]:
    found, test = study.sample_size, study.test.final.sample
    blocks: list[Block] = []
    if "flawless_cases" in found:
        text, which = "", ""
        if found["predicted_class"] is not None:
            text = (
                f"Each predicted class is certified apart, and the weakest is {found['predicted_class']!r}. "
            )
            which = " predicted as that class"
        text += (
            f"Certifying an error of {rate(found['alpha'])} takes at least {found['flawless_cases']:,} "
            "independent automated cases if all are right, and more for each error. "
        )
        if test.groups is None and not test.design.is_weighted:
            text += f"The certify part has {found['certify_units']:,} cases{which}."
        else:
            text += (
                f"The certify part's cases{which} are worth {found['certify_units']:,} independent ones"
                + (
                    " under their weights."
                    if test.groups is None
                    else " if each group acts as one, and more if not."
                )
            )
        blocks += [Heading("To certify the threshold"), Text(text), _planned(study, found)]
    precision = (
        f"The test part's {describe_rows(test.design, study.plan.cases, study.plan.groups)} measure accuracy "
        f"to within about {100 * found['accuracy_margin']:.1f} points ({level(study)} interval). A perfectly "
        f"calibrated model would show an ECE of {number(found['ece_if_calibrated'], 3)} on them, so smaller "
        "errors cannot be seen."
    )
    theorem = (
        "Estimating the mean reliability score to within 0.1 with 99% confidence takes "
        f"{found['reliability_sample_size']} independent cases (the paper's Theorem 2, corrected). That "
        "bound says nothing of any error rate."
    )
    event, risk = study.test.event, study.test.final.risk
    if event is None or risk is None:
        return [*blocks, Heading("To test"), Text(precision), Text(theorem)]
    widths = (
        f"{number(risk[key].high - risk[key].low, 2)} for {name}"
        for key, name in [("observed_expected", "O:E"), ("slope", "the slope"), ("auroc", "the AUROC")]
    )
    precision = (
        f"Precision rests on the events, of which the test part has {count(test.class_counts[event])}. Its "
        f"intervals have a width of {', '.join(widths)}. Riley et al. (2021) aim for 0.2, 0.2 and 0.1; "
        "'geostat plan' gives the sizes that reach those."
    )
    return [*blocks, Heading("To test"), Text(precision)]


def _planned(study: Study, found: dict[str, Any]) -> Text:
    if "needed" not in found:
        return Text(
            "Missing: no plan gives an expected error and automated share, so no power was computed.",
            "missing",
        )
    expected, has = study.plan.entries["sample_size"], found["certify_units"]
    bound = "is at least" if study.test.final.sample.groups is None else "is at worst about"
    return Text(
        f"The plan expects an error of {rate(expected['error_rate'])} with "
        f"{rate(expected['automated_share'])} of cases automated. A power of "
        f"{rate(expected.get('power', 0.8))} then needs {found['needed']:,} independent cases, so the "
        f"certify part is {'large enough' if has >= found['needed'] else 'smaller than planned'}: its power "
        f"{bound} {percent(min(math.floor(1000 * found['power']), 999) / 1000)}."
    )
