"""A monitor's findings as a short report."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from geostat._files import replace_together
from geostat._version import __version__
from geostat.monitoring.watch import DETECTORS, Watch
from geostat.plots.monitoring import monitoring_evidence
from geostat.report import document as render
from geostat.report.charts import chart
from geostat.report.document import Block, Bullets, Document, Section, Text
from geostat.report.figures import plain
from geostat.tables import Table

OUTPUTS = ("monitor.html", "monitor.pdf", "monitor.json")
Inputs = Sequence[Mapping[str, str]]


def status_of(watch: Watch) -> str:
    return "alarm" if len(watch.alarms) else "inconclusive" if watch.is_blind else "no alarm"


def monitoring_figures(watch: Watch, inputs: Inputs, settings: Mapping[str, Any]) -> dict[str, Any]:
    alarms = watch.alarms
    if "time" in alarms and alarms["time"].dtype.kind == "M":
        alarms = alarms.assign(time=[time.isoformat() for time in alarms["time"]])
    figures = {
        "format": "geostat monitoring",
        "version": 1,
        "written_by": f"geostat {__version__}",
        "status": status_of(watch),
        "alarms": alarms.drop(columns="row", errors="ignore"),
        "cases_read": watch.cases_read,
        "periods": {name: table.droplevel(0) for name, table in watch.periods.groupby(level=0, sort=False)},
        "warnings": watch.warnings,
        "settings": settings,
        "inputs": inputs,
    }
    return dict(plain(figures))


def save_monitoring(watch: Watch, inputs: Inputs, settings: Mapping[str, Any], folder: Path) -> list[Path]:
    """The three files replace earlier ones as one set."""
    document = _compose(watch, inputs, settings)
    content = monitoring_figures(watch, inputs, settings) | {
        "document": render.as_data(document, pictures=False)
    }
    texts = (render.render_html(document), json.dumps(content, indent=1, allow_nan=False) + "\n")
    paths = [folder / name for name in OUTPUTS]
    contents = [texts[0].encode(), render.render_pdf(document), texts[1].encode()]
    folder.mkdir(parents=True, exist_ok=True)
    replace_together(dict(zip(paths, contents, strict=True)))
    return paths


def _compose(watch: Watch, inputs: Inputs, settings: Mapping[str, Any]) -> Document:
    summary = watch.summary()
    detectors, *periods = summary.tables
    caption = (
        "Each detector's evidence of change since the reference. It fires when it first reaches the line. "
        "Higher values are drawn at the top."
    )
    overview: list[Block] = [
        _banner(watch),
        detectors,
        chart(caption, partial(monitoring_evidence, watch), across=1),
        Bullets(summary.notes),
    ]
    files = [[each["role"], each["name"], each["sha256"]] for each in inputs]
    record = [
        Table(
            "Files, with their SHA-256",
            (),
            [[f"{role}: {name}", digest] for role, name, digest in files],
            text_columns=2,
            style="code",
        ),
        Table("Settings", (), _setting_lines(settings), text_columns=2),
    ]
    sections = [Section("By period", periods), Section("Record", record)]
    return Document(
        "Monitoring report",
        f"{summary.title}. Written by geostat {__version__}.",
        overview,
        sections,
        "Monitoring report",
    )


def _setting_lines(settings: Mapping[str, Any]) -> list[list[str]]:
    """A line for each setting, and for each entry of one that is a mapping."""
    lines = []
    for key, value in settings.items():
        title = key.replace("_", " ")
        if isinstance(value, Mapping):
            lines += [[f"{title}: {name}", str(entry)] for name, entry in value.items()]
        elif value is not None:
            lines.append([title, str(value)])
    return lines


def _banner(watch: Watch) -> Text:
    if "error" in watch.alarms.index:
        return Text(
            f"Alarm. The evidence is against the rule's promise: {watch.alarms.loc['error', 'direction']}.",
            "fail",
        )
    if len(watch.alarms):
        names = " and ".join(DETECTORS[name].lower() for name in watch.alarms.index)
        return Text(f"Alarm. There is a change in {names}, which need not be harm.", "fail")
    if watch.is_blind:
        return Text(
            "Inconclusive. There is no alarm, but too little of the log could be read.", "inconclusive"
        )
    if len(watch.cases_read) == 1:
        return Text("No alarm. Only the outputs are watched.", "pass")
    return Text("No alarm.", "pass")
