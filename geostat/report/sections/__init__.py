"""The report's words and tables, in order, from a finished study. Sections refer to each other by name."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import replace

from geostat.report.document import Block, Document, Section
from geostat.report.sections import cases, decisions, overview, performance, record, subgroups
from geostat.report.study import Study
from geostat.report.verdicts import Judgement
from geostat.tables import Table

# How the library's tables print what has no bound, and the words for it.
_WORDS = {
    r"^inf\b.*": "infinite",
    r"^-inf\b.*": "minus infinity",
    r"\[-inf, inf\]": "[no bounds]",
    r"\[(\S+), inf\]": r"[\1 or more]",
    r"\[-inf, (\S+)\]": r"[\1 or less]",
}


def compose(study: Study, judgement: Judgement) -> Document:
    sections = [
        Section("Findings and verdicts", record.findings(study, judgement)),
        Section("Intended use, data and reference standard", cases.purpose(study)),
        Section("Every case accounted for", cases.accounting(study)),
        Section("Sample size", cases.sample_size(study)),
        Section("The calibrator", decisions.the_map(study)),
        Section("Calibration and discrimination", performance.performance(study)),
        Section("Decisions and deferral", decisions.the_rule(study)),
        Section("Subgroups", subgroups.subgroups(study)),
        Section("Methods", record.methods(study)),
        Section("Limits of this evidence", record.limits(study, judgement)),
        Section("Reproducing this report", record.provenance(study)),
        Section("Sign-off", record.sign_off()),
    ]
    if study.settings.ledger:
        sections.append(Section("Appendix: the proof ledger", record.appendix(study)))
    title, today = overview.title(study), datetime.date.today().isoformat()
    header = " · ".join(filter(None, (title, study.plan.model, today)))
    return Document(
        title,
        f"{overview.subtitle(study)} Made on {today}.",
        _without_symbols(overview.first_page(study, judgement)),
        [replace(section, blocks=_without_symbols(section.blocks)) for section in sections],
        header,
    )


def _without_symbols(blocks: Sequence[Block]) -> list[Block]:
    """Only cells of figures change, since a class may be named "inf"."""

    def in_words(cell: str) -> str:
        for pattern, words in _WORDS.items():
            cell = re.sub(pattern, words, cell)
        return cell

    def rewritten(table: Table) -> Table:
        k = table.text_columns
        return replace(table, rows=[[*row[:k], *map(in_words, row[k:])] for row in table.rows])

    return [rewritten(block) if isinstance(block, Table) else block for block in blocks]
