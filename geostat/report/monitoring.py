"""A monitor's findings as a short report."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from geostat._files import replace_together
from geostat._version import __version__
from geostat.monitoring.watch import CHANGED, DETECTORS, HARMED, UNKNOWN, Watch
from geostat.plots.monitoring import monitoring_evidence
from geostat.report import document as render
from geostat.report.charts import chart
from geostat.report.document import Block, Bullets, Document, Section, Text
from geostat.report.figures import plain
from geostat.tables import Table

OUTPUTS = ("monitor.html", "monitor.pdf", "monitor.json")
Inputs = Sequence[Mapping[str, str]]


def status_of(watch: Watch) -> str:
    if len(watch.alarms):
        return "alarm"
    return "inconclusive" if watch.is_blind else "no alarm"


def monitoring_figures(watch: Watch, inputs: Inputs, settings: Mapping[str, Any]) -> dict[str, Any]:
    alarms = watch.alarms.drop(columns="row", errors="ignore")
    if "time" in alarms:
        alarms["time"] = _times(watch, alarms["case"])
    figures = {
        "format": "geostat monitoring",
        "version": 1,
        "verdict": watch.verdict,
        "is_harmed": watch.is_harmed,
        "status": status_of(watch),
        "written_by": f"geostat {__version__}",
        "alarms": _with_times(watch, alarms),
        "episodes": _with_times(watch, watch.episodes).to_dict("records"),
        "moved": watch.moved.reset_index().to_dict("records"),
        "unwatched": watch.unwatched,
        "labels_lost": watch.labels_lost,
        "cases_read": watch.cases_read,
        "periods": {name: table.droplevel(0) for name, table in watch.periods.groupby(level=0, sort=False)},
        "warnings": watch.warnings,
        "settings": settings,
        "inputs": inputs,
    }
    return dict(plain(figures))


def _with_times(watch: Watch, table: pd.DataFrame) -> pd.DataFrame:
    if watch._log.times is None:
        return table
    return table.assign(onset_time=_times(watch, table["onset"]), ended_time=_times(watch, table["ended"]))


def _times(watch: Watch, cases: pd.Series) -> pd.Series:
    """Those of some cases, as JSON holds them."""

    def time_of(case: Any) -> Any:
        if pd.isna(case):
            return None
        time = watch._log.times[case]
        return pd.Timestamp(time).isoformat() if time.dtype.kind == "M" else time.item()

    return pd.Series([time_of(case) for case in cases], cases.index, dtype=object)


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
    detectors, *details = watch._findings()
    caption = (
        "Each detector's evidence of harm, or of change since the reference. It fires when it first reaches "
        "the line. Higher values are drawn at the top."
    )
    overview: list[Block] = [
        _banner(watch),
        detectors,
        *details,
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
    sections = [Section("By period", watch._period_tables()), Section("Record", record)]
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
    if watch.verdict == HARMED:
        breach = watch.episodes.iloc[0]
        state = "No end has been seen." if pd.isna(breach["ended"]) else "It has ended."
        return Text(f"A limit is broken: {breach['direction']}. {state}", "fail")
    changes = " and ".join(DETECTORS[name].lower() for name in watch.alarms.index)
    if watch.verdict == UNKNOWN:
        text = "Cannot tell. Too little of the log could be read to rule out harm."
        return Text(f"{text} There is a change in {changes}." if changes else text, "inconclusive")
    if watch.verdict == CHANGED:
        text = f"Changed, with no limit broken. There is a change in {changes}, which need not be harm."
        return Text(text if watch._watches_harm else f"{text} No limit is watched.", "inconclusive")
    if len(watch.cases_read) == 1:
        return Text("No change seen. Only the outputs are watched.", "pass")
    return Text("No change seen.", "pass")
