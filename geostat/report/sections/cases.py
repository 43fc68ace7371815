"""What the study is for, where each case went, and whether there were enough."""

import math
from dataclasses import replace
from typing import Any

from geostat.metrics.measures import describe_rows
from geostat.report.document import Block, Heading, Text
from geostat.report.figures import sample_sizes
from geostat.report.plan import STATEMENTS
from geostat.report.sections.wording import MOST_CLASSES_SHOWN, level
from geostat.report.settings import in_prose
from geostat.report.study import Study
from geostat.rules.guarantee import rate
from geostat.tables import Table, count, number, percent


def purpose(study: Study) -> list[Block]:
    blocks: list[Block] = []
    reason = "no plan was given" if study.plan.name is None else "the plan does not state it"
    for key, title in STATEMENTS.items():
        text = study.plan.text(key)
        paragraphs = [Text(" ".join(part.split())) for part in (text or "").split("\n\n") if part.strip()]
        blocks += [Heading(title), *(paragraphs or [Text(f"Missing: {reason}.", "missing")])]
    return blocks


def accounting(study: Study) -> list[Block]:
    division = study.division
    used = division.rows_read - division.dropped - division.void - division.unused
    sentences = [
        f"Of {division.rows_read:,} rows read, {used:,} "
        f"were used, and {division.dropped:,} dropped for a missing value or a weight of 0."
    ]
    if division.unused:
        sentences.append(f"Another {division.unused:,} belong to parts that this assessment does not use.")
    sentences += [remark for table in division.tables.values() for remark in table.remarks]
    return [
        Text(" ".join(sentences)),
        _counts(study),
        Text(f"{division.method} {_separation(study)}"),
        *_follow_up(study),
        Table("Columns read", ["column", "read as"], _columns(study), text_columns=2),
    ]


def _follow_up(study: Study) -> list[Block]:
    test = study.test.given
    if test.outcome is None:
        return []
    title = f"Follow-up of the test part, to the horizon of {test.outcome.horizon:g}"
    return [replace(test.outcome._table(test.design), title=title)]


def _counts(study: Study) -> Table:
    account, test = study.account, study.test.given

    def each_part(key: str) -> list[Any]:
        return [part[key] for part in account.values()]

    lines = {"Rows": each_part("rows")}
    if each_part("cases") != each_part("rows"):
        lines["Cases, with weights"] = each_part("cases")
    if test.groups is not None:
        lines["Groups"] = each_part("groups")
    if test.design.is_weighted:
        lines["Effective size, under the weights"] = each_part("effective_size")
    lines["Probabilities raised to the floor"] = each_part("floored_cells")
    if study.rule is not None:
        lines["Cases deferred"] = each_part("deferred")
    counts = each_part("class_counts")
    if len(test.classes) <= MOST_CLASSES_SHOWN:
        for j, name in enumerate(test.classes):
            lines[f"Cases of class {name}"] = [own[j] for own in counts]
    else:
        lines["Cases of the rarest class"] = [min(own) for own in counts]
        lines["Cases of the commonest class"] = [max(own) for own in counts]
    rows = [[title, *("" if n is None else count(n) for n in line)] for title, line in lines.items()]
    return Table("", ["", *account], rows)


def _separation(study: Study) -> str:
    """What each part was for, and what shows that they are apart."""
    division, settings = study.division, study.settings
    if len(division.used) == 1:
        text = f"That these {study.plan.cases} are new to the classifier is for the data's owner to confirm."
    else:
        jobs = {"fit": "made the map", "certify": "chose the rule", "test": "influenced nothing"}
        text = "; ".join(f"the {name} part {jobs[name]}" for name in division.used).capitalize() + ". "
        columns = {"group": settings.groups, "id": settings.ids}
        if checks := [f"no {kind} of {column!r}" for kind, column in columns.items() if column]:
            text += f"It was checked that {' and '.join(checks)} is in two parts."
        else:
            text += "No column of groups or ids was named, so a case in two parts could not be detected."
    if division.tested_on != "test":
        text += f' There is no test part, so in this report "the test part" is the {division.tested_on} part.'
    return text


def _columns(study: Study) -> list[list[str]]:
    settings, rows = study.settings, [[name, role] for name, role in study.division.columns.items()]
    if len(rows) > 2 * MOST_CLASSES_SHOWN:
        rows = [*rows[:3], ["…", "report.json lists all"], *rows[-3:]]
    if settings.ids and "the id" not in study.division.columns.values():
        rows.append([settings.ids, "the id"])
    if settings.second_model:
        rows.append([in_prose(settings.second_model), "the second model"])
    if settings.sites:
        rows.append([settings.sites, "the site"])
    return rows + [[name, "a subgroup"] for name in settings.subgroups]


def sample_size(study: Study) -> list[Block]:
    blocks: list[Block] = []
    found = sample_sizes(study)
    if "flawless_cases" in found:
        blocks += [Heading("To certify the threshold"), _to_certify(study, found), _planned(study, found)]
    return [*blocks, Heading("To test"), *_to_test(study, found)]


def _to_certify(study: Study, found: dict[str, Any]) -> Text:
    design = study.test.given.design
    text, cases, units = "", "cases", f"{found['certify_units']:,}"
    if found["predicted_class"] is not None:
        text = f"Each predicted class is certified apart, and the weakest is {found['predicted_class']!r}. "
        cases = "cases predicted as that class"
    text += (
        f"Certifying an error of {rate(found['alpha'])} takes at least {found['flawless_cases']:,} "
        "independent automated cases if all are right, and more for each error. "
    )
    if design.is_simple:
        return Text(f"{text}The certify part has {units} {cases}.")
    basis = "under their weights" if design.groups is None else "if each group acts as one, and more if not"
    return Text(f"{text}The certify part's {cases} are worth {units} independent ones {basis}.")


def _to_test(study: Study, found: dict[str, Any]) -> list[Block]:
    test, event, risk = study.test.given, study.test.event, study.test.final.risk
    if event is not None and risk is not None:
        names = {"observed_expected": "O:E", "slope": "the slope", "auroc": "the AUROC"}
        widths = (f"{number(risk[key].high - risk[key].low, 2)} for {name}" for key, name in names.items())
        precision = (
            f"Precision rests on the events, of which the test part has {count(test.class_counts[event])}. "
            f"Its intervals have a width of {', '.join(widths)}. Riley et al. (2021) aim for 0.2, 0.2 and "
            "0.1; 'geostat plan' gives the sizes that reach those."
        )
        return [Text(precision)]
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
    return [Text(precision), Text(theorem)]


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
