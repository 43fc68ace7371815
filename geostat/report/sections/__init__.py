"""The report's words and tables, in order, from a finished study. Sections refer to each other by name."""

import datetime

from geostat.report.document import Document, Section
from geostat.report.sections import cases, decisions, overview, performance, record, subgroups
from geostat.report.study import Study
from geostat.report.verdicts import Judgement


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
        overview.first_page(study, judgement),
        sections,
        header,
    )
