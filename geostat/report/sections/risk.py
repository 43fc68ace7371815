"""One event's figures: its measures and curves, the plan's threshold, a second model, and sites."""

from dataclasses import replace
from functools import partial

from geostat import plots
from geostat.decisions.thresholds import AT_THRESHOLD
from geostat.metrics.measures import show
from geostat.metrics.risk import RISK
from geostat.plots.risk import draw_decision, draw_roc
from geostat.report.charts import chart
from geostat.report.content import Block, Heading, Text
from geostat.report.sections.calibration import baselines, tests_table
from geostat.report.sections.findings import acting_from
from geostat.report.sections.wording import level
from geostat.report.study import Study
from geostat.tables import Table

# With fewer levels, a column is a kind of case, not a sample of sites.
_FEWEST_POOLED = 5


def performance(study: Study) -> list[Block]:
    test, threshold, tail = study.test, study.settings.threshold, study.settings.tail
    stages = {"before": test.before, "after": test.after} if test.after else {"estimate": test.before}
    if test.event is None or test.final.risk is None:
        return [Text("Missing: the test part needs both events and non-events.", "missing")]
    rows = [
        [
            each.title,
            *(
                show(stage.of_class(test.event, key), 4 if key.startswith(("brier", "ici", "e")) else 3)
                for stage in stages.values()
            ),
        ]
        for key, each in RISK.items()
    ]
    note = (
        f"For {test.given.classes[test.event]} against the rest, on the test part, with {level(study)} "
        "intervals. The Brier score is that of this one class, from 0 to 1. The last three are distances "
        "between a loess curve and the diagonal; noise adds to them."
    )
    risks = {name.replace("estimate", ""): stage.ones[test.event] for name, stage in stages.items()}
    marks = [] if threshold is None else [threshold]
    blocks: list[Block] = [
        Table("", ["", *stages], rows, note),
        chart(
            "Left: the ROC curve. Right: the net benefit of acting from each risk on, which should lie above "
            "acting on all and on none.",
            partial(draw_roc, {"": test.final.ones[test.event]}, marks, tail),
            partial(draw_decision, risks, None, tail),
        ),
    ]
    if threshold is not None:
        lines = [
            [AT_THRESHOLD[key].title, show(found, 4 if key == "net_benefit" else 3)]
            for key, found in test.at_threshold.items()
        ]
        blocks.append(
            Table(acting_from(study, threshold), ["", f"estimate [{level(study)} interval]"], lines)
        )
    if study.comparison is not None:
        summary = study.comparison.summary()
        blocks += [
            Heading("Beside a second model"),
            *summary.tables,
            Text("The second model is taken as given. " + " ".join(summary.notes), "note"),
        ]
    return [*blocks, tests_table(study), *baselines(study)]


def sites(study: Study, column: str) -> list[Block]:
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
