"""What a monitor found."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from geostat._types import BoolArray
from geostat.inference.interval import Interval
from geostat.metrics.measures import describe_methods, show
from geostat.monitoring.cases import Cases
from geostat.monitoring.evidence import Evidence
from geostat.monitoring.periods import TITLES
from geostat.rules.guarantee import rate
from geostat.tables import Summarised, Summary, Table, count

DETECTORS = {"outputs": "Outputs", "calibration": "Calibration", "error": "The rule's error"}
MEANING = (
    "An alarm of the outputs or of calibration means change from the reference, which need not be harm. "
    "One of the rule's error means that its promise no longer holds. No alarm does not show that nothing "
    "has changed: a small or a recent change takes more cases to show."
)
_LONGEST_UNREAD_RUN = 300
_MOST_PERIODS_SHOWN, _MOST_CLASSES_SHOWN = 24, 4


class Watch(Summarised):
    """The result of ``monitor``.

    Attributes
    ----------
    alarms : DataFrame
        A row for each detector that fired: ``"outputs"``, ``"calibration"`` or ``"error"``. ``case`` is the
        position of its first alarm in order of prediction, and ``direction`` the change with most evidence
        then. With times, there are also ``time``, and ``row``, which is that case's position in the input.
    cases_read : dict
        How many cases each detector has got through. One that needs labels stops at the first that is due
        and has not come.
    alarm_line : float
        The log10 of the evidence at which a detector fires.
    horizon, delta
        As given.
    warnings : list of str
        What weakens these results.
    """

    def __init__(
        self,
        found: Mapping[str, Evidence],
        log: Cases,
        used: BoolArray,
        due: BoolArray,
        measure_periods: Callable[[], pd.DataFrame],
        measure_reference: Callable[[], pd.DataFrame],
        *,
        n_detectors: int,
        n_reference: int,
        horizon: int,
        delta: float,
        cautions: Sequence[str],
    ) -> None:
        self._found, self._log, self._used, self._n_reference = found, log, used, n_reference
        self._measure_periods, self._measure_reference = measure_periods, measure_reference
        self.horizon, self.delta = horizon, delta
        self.alarm_line = float(np.log10(n_detectors * horizon / delta))
        self.cases_read = {name: len(evidence.log_value) for name, evidence in found.items()}
        self.alarms = self._first_alarms()
        come = used & due & log.is_labelled
        self._unread = int(come[self.cases_read.get("calibration", 0) :].sum())
        self._has_no_labels = "calibration" in found and not come[: self.cases_read["calibration"]].any()
        # Labels that are merely late leave gaps. A long run with none shows that one was lost.
        gaps = np.flatnonzero(np.append(~log.is_labelled[used & due], True))
        self._is_held_up = self._unread > come.sum() / 2 or np.diff(gaps).max(initial=0) > _LONGEST_UNREAD_RUN
        self._not_due = int((log.is_labelled & ~due).sum())
        self.warnings = [*cautions, *self._shortcomings()]

    @property
    def is_blind(self) -> bool:
        """Whether no label has come, a missing one holds many up, or no case was of a new group."""
        return self._has_no_labels or self._is_held_up or not self._used.any()

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """The log10 of each detector's evidence after each case. It is NaN past ``cases_read``."""
        columns = {name: pd.Series(each.log_value / np.log(10)) for name, each in self._found.items()}
        table, times = pd.DataFrame(columns), self._log.times
        return table.rename_axis("case") if times is None else table.set_axis(pd.Index(times, name="time"))

    @cached_property
    def _reference(self) -> pd.DataFrame:
        return self._measure_reference()

    @cached_property
    def periods(self) -> pd.DataFrame:
        """``estimate``, 95% limits ``low`` and ``high``, and ``method``, by period and measure.

        A figure that needs labels is NaN until all that are due in its period have come. An audit is weighted
        back to all cases. ``expected_share`` is a class's mean probability, and ``observed_share`` its share
        of the labels.
        """
        return self._measure_periods()

    def summary(self) -> Summary:
        """The alarms, the latest periods, and what they do and do not mean.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.

        Examples
        --------
        >>> import geostat as gs
        >>> risk = np.random.default_rng(0).random(1000)
        >>> gs.monitoring.monitor(None, risk[500:], reference=(None, risk[:500])).summary().title
        'Monitoring of 500 cases: no alarm'
        """
        verdict = "inconclusive" if self.is_blind else "no alarm"
        if fired := len(self.alarms):
            verdict = "1 alarm" if fired == 1 else f"{fired} alarms"
        if self._unread:
            verdict += f", with {self._unread:,} labels unread"
        tables = [self._detector_table(), *period_tables(self._reference, self.periods)]
        notes = [*(f"Warning: {text}" for text in self.warnings), MEANING, *self._basis()]
        return Summary(f"Monitoring of {len(self._log):,} cases: {verdict}", tables, notes)

    def _first_alarms(self) -> pd.DataFrame:
        lines = {}
        for name, evidence in self._found.items():
            if len(over := np.flatnonzero(evidence.log_value >= self.alarm_line * np.log(10))):
                lines[name] = over[0], evidence.directions[evidence.leading[over[0]]]
        index = pd.Index(list(lines), name="detector", dtype=object)
        table = pd.DataFrame(list(lines.values()), index, ["case", "direction"]).astype({"case": np.int64})
        if self._log.times is not None:
            table = table.assign(time=self._log.times[table["case"]], row=self._log.rows[table["case"]])
        return table.sort_values("case", kind="stable")

    def _place(self, case: int) -> str:
        if self._log.times is None:
            return f"case {case:,}"
        time = self._log.times[case]
        text = (
            f"{pd.Timestamp(time):%Y-%m-%d %H:%M}".removesuffix(" 00:00") if time.dtype.kind == "M" else time
        )
        return f"case {case:,} ({text})"

    def _shortcomings(self) -> list[str]:
        texts, n = [], len(self._log)
        if self._is_held_up:
            texts.append(
                f"The label of {self._place(self.cases_read['calibration'])} is due and has not come, so "
                f"{self._unread:,} later labels wait unread. Supply it. If only deferred and audited cases "
                "get labels, say which were audited."
            )
        elif self._has_no_labels:
            texts.append("No label that is due has come, so only the outputs are watched.")
        if not self._used.any():
            texts.append(
                "Every group of the log is in the reference too, so the detectors have no case to read."
            )
        if n > self.horizon:
            texts.append(
                f"The log is longer than the horizon of {self.horizon:,} cases, so the chance of a false "
                f"alarm by now may be up to {min(self.delta * n / self.horizon, 1):.0%}. Plan a longer "
                "horizon, or start a new log."
            )
        return texts

    def _basis(self) -> list[str]:
        unit = "cases" if self._log.groups is None else "groups"
        texts = [
            "If nothing changes, and any certificate is true, the chance of any alarm in the first "
            f"{self.horizon:,} cases is at most {rate(self.delta)}, however often one looks. That holds in "
            f"finite samples, if the {unit} and the {self._n_reference:,} of the reference are independent "
            "draws from one population, and any audit is random. Seasons and runs of like cases count as "
            "change."
        ]
        if self._log.groups is not None:
            texts.append(
                f"The detectors read only the first case of each new group, {self._used.sum():,} in all, so "
                "they speak of first cases. The periods' figures use every case."
            )
        if self._not_due:
            texts.append(f"{self._not_due:,} labels are of cases that were not due one. They are not used.")
        return texts

    def _detector_table(self) -> Table:
        rows, tones = [], []
        for name, read in self.cases_read.items():
            if name in self.alarms.index:
                case, direction = self.alarms.loc[name, ["case", "direction"]]
                finding, tone = f"alarm at {self._place(int(case))}: {direction}", "fail"
            elif read < len(self._log):
                finding = f"no alarm up to {self._place(read)}, whose label has not come"
                tone = "inconclusive" if self.is_blind else "pass"
            else:
                finding, tone = "no alarm", "pass"
            rows.append([DETECTORS[name], finding])
            tones.append(tone)
        return Table("", ["detector", "finding"], rows, text_columns=2, tones=tones)


def period_tables(reference: pd.DataFrame, periods: pd.DataFrame) -> list[Table]:
    """The latest periods below the reference, three measures to a table. One that none has is left out."""
    names, keys = (list(periods.index.unique(level)) for level in ("period", "measure"))
    shown, periods = ["reference", *names[-_MOST_PERIODS_SHOWN:]], pd.concat([reference, periods])
    lines = {key: Interval(*line) for key, *line in periods.loc[shown].itertuples()}
    known = [key for key in keys if any(not np.isnan(lines[name, key].estimate) for name in shown)]
    expected = [key for key in keys if key.startswith("expected_share")]
    if len(expected) > _MOST_CLASSES_SHOWN:
        means = periods["estimate"].unstack().loc[shown, expected]
        moved = (means - means.loc["reference"]).abs().max().fillna(0)
        expected = list(moved.nlargest(_MOST_CLASSES_SHOWN).index)
    if len(expected) == 2:
        expected = expected[1:]

    def table(title: str, columns: Mapping[str, str], note: str = "") -> list[Table]:
        columns = {key: text for key, text in columns.items() if key in known}
        rows = [[name, *(_cell(lines[name, key], key) for key in columns)] for name in shown]
        return [Table(title, ["period", *columns.values()], rows, note)] if columns else []

    def titled(*wanted: str) -> dict[str, str]:
        return {key: TITLES[key] for key in wanted}

    note = f"The last {len(shown) - 1} of {len(names):,} periods. " if len(shown) <= len(names) else ""
    note += "Brackets hold 95% intervals, each on its own: over many periods, one in 20 misses by chance. "
    note += "A figure that needs labels is n/a until all those due in its period have come."
    if sum(key.startswith("expected_share") for key in keys) > _MOST_CLASSES_SHOWN:
        note += " The classes shown are those whose mean probability moved most from the reference."
    counts = {"cases": "cases", "labels_due": "labels due", "labels_missing": "not come"}
    tables = table("Cases", counts, note) + table("Decisions", titled("deferral_rate", "automated_error"))
    for key in expected:
        pair = {key: "mean probability", key.replace("expected", "observed", 1): "share of the labels"}
        tables += table(f"Class {key.removeprefix('expected_share[')[:-1]}", pair)
    methods = describe_methods(
        (TITLES[key], line.method) for (_, key), line in lines.items() if key in TITLES
    )
    tables += table("Risks", titled("auroc", "observed_expected", "slope"))
    return tables + table("Scores", titled("accuracy", "log_loss", "l2_error"), methods)


def _cell(interval: Interval, key: str) -> str:
    if np.isnan(interval.estimate):
        return "n/a"
    return count(interval.estimate) if key in ("cases", "labels_due", "labels_missing") else show(interval)
