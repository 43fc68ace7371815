"""The test part's results by subgroup and by site, and the search for the worst calibrated segment."""

from dataclasses import replace
from functools import partial

from geostat import plots
from geostat.inference.design import FEW_UNITS
from geostat.inputs.columns import list_names
from geostat.metrics.measures import show
from geostat.metrics.subgroups import SubgroupMeasures
from geostat.report.charts import chart
from geostat.report.document import Block, Heading, Text
from geostat.report.findings import FALSE_ALARM
from geostat.report.study import Study
from geostat.tables import count, p_value, percent

# With more levels than these, report.json alone has the differences, and the chart is left out.
_MOST_WITH_DIFFERENCES, _MOST_DRAWN = 20, 60
_MOST_NAMED = 6


def in_brief(study: Study) -> str:
    """For the first page."""
    audit = study.audit
    if audit is None:
        text = "None were named, so this report cannot show whether the model works for each kind of case."
        if unused := study.unused_columns:
            text += f" The data also have {list_names(unused, _MOST_NAMED)}."
        return text
    segments = audit.to_frame().drop("all cases")
    if segments.empty:
        return f"No level of {', '.join(study.factors)} has enough {study.plan.cases} to be audited."
    name, worst = segments.index[0], segments.iloc[0]
    kind = "confidences" if audit.event is None else "risks"
    remark = "beyond chance" if worst.pvalue <= FALSE_ALARM else "which chance can explain"
    return (
        f"Of {len(segments):,} segments by {', '.join(study.factors)}, the worst calibrated is {name} "
        f"({count(worst.cases)} {study.plan.cases}). Its {kind} from {percent(worst.risk_from)} to "
        f"{percent(worst.risk_to)} run {abs(100 * worst.gap):.1f} points too "
        f"{'low' if worst.gap > 0 else 'high'}, {remark} (p {_equals(worst.pvalue)}, allowing for the "
        "search)."
    )


def _equals(pvalue: float) -> str:
    text = p_value(pvalue)
    return text if text.startswith("<") else f"= {text}"


def subgroups(study: Study) -> list[Block]:
    blocks: list[Block] = [*_levels(study), *_sites(study)]
    if study.audit is not None:
        summary = study.audit.summary()
        blocks += [
            Heading("The worst calibrated segments"),
            *summary.tables,
            Text(" ".join(summary.notes), "note"),
        ]
    return blocks or [Text("Missing: no subgroup columns were named.", "missing")]


def _levels(study: Study) -> list[Block]:
    blocks: list[Block] = []
    notes: list[str] = []
    for title, found in study.subgroup_measures.items():
        if title == "rule":
            found = replace(found, _titles={**found._titles, **study.test.rule_titles})
            blocks.append(Heading("The rule in each subgroup"))
        summary = found.summary()
        tables = summary.tables
        if len(study.subgroups) > _MOST_WITH_DIFFERENCES:
            tables = found._tables("", found.levels)
            notes.append("report.json also has each level's difference from the largest.")
        blocks += [*tables, *_forests(study, found)]
        notes += summary.notes
    if thin := [each.name for each in study.subgroups if each.assessment.is_thin]:
        notes.append(
            f"Little can be concluded of a thin subgroup, which is worth under {FEW_UNITS} independent "
            f"cases: {list_names(thin, _MOST_WITH_DIFFERENCES)}."
        )
    return [*blocks, Text(" ".join(dict.fromkeys(notes)), "note")] if blocks else []


def _forests(study: Study, found: SubgroupMeasures) -> list[Block]:
    known = found.levels.index.unique("measure")
    pairs = [("auroc", "observed_expected"), ("accuracy", "l2_error"), ("deferral_rate", "automated_error")]
    pair = next((pair for pair in pairs if set(pair) <= set(known)), None)
    if pair is None or len(study.subgroups) > _MOST_DRAWN:
        return []
    panels = (partial(plots.subgroup_forest, found, key) for key in pair)
    height = min(1.2 + 0.14 * (len(study.subgroups) + len(study.levels)), 8.0)
    return [chart("Each subgroup's estimate, with its interval.", *panels, height=height)]


def _sites(study: Study) -> list[Block]:
    """Only sites are a sample from others like them, so only they are pooled."""
    column = study.site_column
    if column is None or study.test.final.risk is None:
        return []
    if column not in study.sites:
        pooled = study.within_sites("auroc", study.settings.tail)
        text = (
            f"Pooled within each {column} by random effects ({pooled.method}), the AUROC is {show(pooled)}."
        )
        return [Heading("Within sites"), Text(text)]
    found = study.sites[column]
    table, k = found.summary().tables[0], len(found.sites.index.unique("site"))
    table = replace(table, header=[column, study.plan.cases, *table.header[2:]])
    if k > _MOST_DRAWN:
        note = f"{table.note} report.json has each of the {k:,} sites."
        return [Heading("Sites"), replace(table, rows=table.rows[k:], note=note)]
    forests = (partial(plots.site_forest, found, key) for key in ("auroc", "observed_expected"))
    caption = "The diamond is the mean over sites, and the bar below it what a new site may show."
    return [Heading("Sites"), table, chart(caption, *forests, height=min(1.3 + 0.14 * k, 8.0))]
