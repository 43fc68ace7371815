"""The test part's results, level by level of each subgroup column."""

from dataclasses import replace
from functools import partial

from geostat import plots
from geostat.inference.design import FEW_UNITS
from geostat.metrics.measures import show
from geostat.report.charts import chart
from geostat.report.document import Block, Text
from geostat.report.sections.wording import level, share
from geostat.report.study import Study
from geostat.tables import Table, count

# With fewer levels, a column is a kind of case, not a sample of sites.
_FEWEST_POOLED = 5


def subgroups(study: Study) -> list[Block]:
    if not study.subgroups:
        return [Text("Missing: no subgroup columns were named.", "missing")]
    note = (
        f"From the test part, with {level(study)} intervals that are not adjusted for their number. A thin "
        f"subgroup is worth under {FEW_UNITS} independent cases, so little can be concluded of it. No "
        "guarantee covers a subgroup."
    )
    columns: dict[str, str] = {}
    if study.test.event is None:
        columns |= {"accuracy": "accuracy", "worst_error": "calibration error"}
        note += " The calibration error is the worst l2 error of the top label and the classes."
    if study.rule is not None:
        columns |= {"deferral_rate": "deferred", "automated_error": "automated error"}
        if study.test.event is not None:
            columns["sensitivity"] = "sensitivity"
    blocks: list[Block] = []
    for name in study.levels:
        if name in study.sites:
            blocks += _sites(study, name)
        if columns:
            blocks.append(_table(study, name, columns))
    return [*blocks, Text(note, "note")]


def _table(study: Study, name: str, columns: dict[str, str]) -> Table:
    rows = []
    for each in study.subgroups:
        if each.column == name:
            cells = ((show if key == "worst_error" else share)(each.metrics[key]) for key in columns)
            title = f"{each.level} (thin)" if each.assessment.is_thin else each.level
            rows.append([title, count(each.assessment.given.nobs), *cells])
    return Table("The rule" if name in study.sites else "", [name, study.plan.cases, *columns.values()], rows)


def _sites(study: Study, column: str) -> list[Block]:
    found = study.sites[column]
    table, k = found.summary().tables[0], len(found.sites.index.unique("site"))
    table = replace(
        table, title=f"The risks, by {column}", header=[column, study.plan.cases, *table.header[2:]]
    )
    if k < _FEWEST_POOLED:
        return [replace(table, rows=table.rows[:k], note="")]
    forests = (partial(plots.site_forest, found, key) for key in ("auroc", "observed_expected"))
    caption = (
        f"Each level of {column} taken as a site. The diamond is the mean over sites, and the bar what a new "
        "one may show."
    )
    return [table, chart(caption, *forests, height=min(1.3 + 0.14 * k, 7.0))]
