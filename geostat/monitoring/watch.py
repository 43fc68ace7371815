"""What a monitor found."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Label
from geostat.inputs.columns import list_names
from geostat.monitoring.cases import Cases
from geostat.monitoring.episodes import Episode, moved_columns
from geostat.monitoring.evidence import Evidence
from geostat.monitoring.harm import NEEDS_LABELS, Harm
from geostat.monitoring.periods import period_tables
from geostat.rules.guarantee import rate
from geostat.tables import Summarised, Summary, Table, percent

# Harm comes first.
DETECTORS = {
    "limits": "Limits",
    "error": "The rule's guarantee",
    "calibration": "Calibration",
    "outputs": "Outputs",
}
HARMED, CHANGED = "a limit is broken", "changed, with no limit broken"
UNCHANGED, UNKNOWN = "no change seen", "cannot tell"
_OF_HARM = ("limits", "error")
_MEANING = (
    "An alarm of the limits or of the rule's guarantee is evidence of harm. One of calibration or of the "
    "outputs means change from the reference, which need not be harm. No alarm does not show that all is "
    "well: a small or a recent change takes more cases to show."
)
_LONGEST_UNREAD_RUN = 300
_MOST_LIMITS_SHOWN, _MOST_EPISODES_SHOWN, _MOST_EPISODES_DESCRIBED = 12, 12, 3


class Watch(Summarised):
    """The result of ``monitor``.

    Attributes
    ----------
    alarms : DataFrame
        A row for each detector that fired: ``"limits"`` and ``"error"`` for harm, and ``"calibration"`` and
        ``"outputs"`` for change. ``case`` is the position of its first alarm in order of prediction, and
        ``direction`` what it saw. With times, there are also ``time``, and ``row``, which is that case's
        position in the input. ``onset`` and ``ended`` are the estimated positions at which that began and
        ended. ``ended`` is missing if no end was seen, and for harm, until every breach has ended.
    unwatched : dict
        The reason for each limit that could not be watched.
    labels_lost : int
        How many labels were still missing after ``label_delay``.
    cases_read : dict
        How many cases each detector has got through. That of calibration stops at the first label that is
        due, has not come and is not yet lost.
    alarm_line : float
        The log10 of the evidence at which a detector fires.
    horizon, delta
        As given.
    warnings : list of str
        What weakens these results.
    """

    # The first release's pickles lack these.
    _harms: Mapping[str, Harm] = MappingProxyType({})
    _episodes: Sequence[tuple[str, Episode]] = ()
    _doubts: Sequence[str] = ()
    _by: Sequence[str] = ()
    _event: Label | None = None
    _follow_up: float | None = None
    labels_lost: int = 0

    def __init__(
        self,
        changes: Mapping[str, tuple[Evidence, Sequence[Episode]]],
        harms: Mapping[str, Harm],
        log: Cases,
        reference: Cases,
        *,
        used: BoolArray,
        due: BoolArray,
        lost: BoolArray,
        measure_periods: Callable[[], pd.DataFrame],
        measure_reference: Callable[[], pd.DataFrame],
        event: Label | None,
        by: Sequence[str],
        n_reference: int,
        line: float,
        horizon: int,
        delta: float,
        cautions: Sequence[str],
        follow_up: float | None,
    ) -> None:
        found = dict(changes) | {
            name: (own.evidence, own.episodes) for name, own in harms.items() if own.evidence
        }
        self._found = {name: evidence for name, (evidence, _) in found.items()}
        self._episodes = _in_order_of_weight({name: episodes for name, (_, episodes) in found.items()})
        self._harms, self._log, self._used, self._event, self._by = harms, log, used, event, by
        self._n_reference, self._reference_covariates = n_reference, reference.covariates
        self._measure_periods, self._measure_reference = measure_periods, measure_reference
        self._follow_up = follow_up
        self.horizon, self.delta, self.alarm_line = horizon, delta, line / math.log(10)
        self.cases_read = {name: len(evidence.log_value) for name, evidence in self._found.items()}
        self.alarms = self._first_alarms()
        self.labels_lost, self._n_due = int(lost.sum()), int(due.sum())
        self._not_due = int((log.is_labelled & ~due).sum())

        come, read = used & due & log.is_labelled, self.cases_read.get("calibration", 0)
        self._unread = int(come[read:].sum())
        self._has_no_labels = "calibration" in found and not come[:read].any()
        # Labels that are merely late leave gaps. A long run with none shows that one was lost.
        gaps = np.flatnonzero(np.append(~log.is_labelled[used & due & ~lost], True))
        self._is_held_up = self._unread > come.sum() / 2 or np.diff(gaps).max(initial=0) > _LONGEST_UNREAD_RUN
        self._doubts = list(dict.fromkeys(doubt for harm in harms.values() for doubt in harm.doubts))
        if self.labels_lost > come.sum() > 0:
            self._doubts.append(
                "Most labels are lost, so harm could hide among them. If only deferred and audited cases get "
                "labels, say which were audited."
            )
        self.warnings = [*cautions, *self._shortcomings()]

    @property
    def is_harmed(self) -> bool:
        """Whether a limit or the rule's guarantee was broken at some time, even if that has ended."""
        return any(name in self.alarms.index for name in _OF_HARM)

    @property
    def is_blind(self) -> bool:
        """Whether too few labels or cases could be read for silence to mean much. ``warnings`` says why."""
        return bool(self._has_no_labels or self._is_held_up or self._doubts or not self._used.any())

    @property
    def verdict(self) -> str:
        """One of "a limit is broken", "changed, with no limit broken", "no change seen" and "cannot tell"."""
        if self.is_harmed:
            return HARMED
        lacking = [name for name, harm in self._harms.items() if NEEDS_LABELS in harm.unwatched.values()]
        if self.is_blind or "limits" in lacking or (lacking and len(self.alarms)):
            return UNKNOWN
        return CHANGED if len(self.alarms) else UNCHANGED

    @property
    def unwatched(self) -> dict[str, str]:
        return {key: why for harm in self._harms.values() for key, why in harm.unwatched.items()}

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each breach of a limit, and then for each change, the clearest first.

        The columns are ``detector``, ``direction``, the positions ``onset`` and ``ended``, and the ``case``
        at which it raised an alarm. A change with no ``case`` was found by searching the log after an alarm.
        A breach has the ``estimate`` of its measure during it, which tends to overstate a short one.
        """
        lines = [{"detector": name, **vars(episode)} for name, episode in self._episodes]
        kinds = {
            "detector": object,
            "direction": object,
            "onset": np.int64,
            "ended": "Int64",
            "case": "Int64",
        }
        table = pd.DataFrame(lines, columns=[*kinds, "estimate"]).rename_axis("episode")
        return table.astype(kinds | {"estimate": np.float64})

    @cached_property
    def moved(self) -> pd.DataFrame:
        """The covariates that moved most in each of the first three ``episodes``, by episode and column.

        Each has the ``level`` that moved most, and its share of the cases ``before`` and ``during``. They
        describe the episode, and need not be its cause.
        """
        lines = [
            (place, column, *line)
            for place, (_, episode) in enumerate(self._episodes[:_MOST_EPISODES_DESCRIBED])
            for column, line in moved_columns(
                self._log.covariates, self._reference_covariates, episode
            ).items()
        ]
        table = pd.DataFrame(lines, columns=["episode", "column", "level", "before", "during"])
        return table.set_index(["episode", "column"])

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """The log10 of each detector's evidence after each case. It is NaN past ``cases_read``.

        That of harm is the greatest of any limit's, in the whole log or in any segment.
        """
        columns = {name: pd.Series(each.log_value / np.log(10)) for name, each in self._found.items()}
        table, times = pd.DataFrame(columns), self._log.times
        return table.rename_axis("case") if times is None else table.set_axis(pd.Index(times, name="time"))

    @cached_property
    def _reference(self) -> pd.DataFrame:
        return self._measure_reference()

    @cached_property
    def periods(self) -> pd.DataFrame:
        """``estimate``, the 95% interval from ``low`` to ``high``, and ``method``, by period and measure.

        A figure that needs labels is NaN until all that are due in its period have come or are lost. An audit
        is weighted back to all cases. ``expected_share`` is a class's mean probability, and
        ``observed_share`` its share of the labels. Any other measure that starts with ``expected_`` is what
        the probabilities themselves expect, if they are still calibrated.
        """
        return self._measure_periods()

    def summary(self) -> Summary:
        """The verdict, the alarms and their episodes, the latest periods, and what they mean.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.

        Examples
        --------
        >>> import geostat as gs
        >>> risk = np.random.default_rng(0).random(1000)
        >>> gs.monitoring.monitor(None, risk[500:], reference=(None, risk[:500])).summary().title
        'Monitoring of 500 cases: no change seen'
        """
        title = f"Monitoring of {len(self._log):,} cases: {self.verdict}"
        if self.verdict == CHANGED and not self._watches_harm:
            title += " (none is watched)"
        if self.is_harmed and "limits" not in self.alarms.index:
            title += " (the rule's guarantee)"
        if self._unread:
            title += f", with {self._unread:,} labels unread"
        notes = [*(f"Warning: {text}" for text in self.warnings), _MEANING, *self._basis()]
        return Summary(title, [*self._findings(), *self._period_tables()], notes)

    @property
    def _watches_harm(self) -> bool:
        return any(name in self._found for name in _OF_HARM)

    def _first_alarms(self) -> pd.DataFrame:
        lines = {}
        for name, evidence in self._found.items():
            fired = [each for own, each in self._episodes if own == name and each.case is not None]
            if fired:
                first = min(fired, key=lambda each: each.case or 0)
                ends = [each.ended for each in fired if each.ended is not None]
                ended = max(ends) if len(ends) == len(fired) else None
                lines[name] = (
                    first.case,
                    evidence.directions[evidence.leading[first.case]],
                    first.onset,
                    ended,
                )
        kinds = {"case": np.int64, "direction": object, "onset": np.int64, "ended": "Int64"}
        index = pd.Index(list(lines), name="detector", dtype=object)
        table = pd.DataFrame(list(lines.values()), index, list(kinds)).astype(kinds)
        if self._log.times is not None:
            table.insert(2, "time", self._log.times[table["case"]])
            table.insert(3, "row", self._log.rows[table["case"]])
        return table.sort_values("case", kind="stable")

    def _place(self, case: int) -> str:
        if self._log.times is None:
            return f"case {case:,}"
        time = self._log.times[case]
        if time.dtype.kind == "M":
            time = f"{pd.Timestamp(time):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"case {case:,} ({time})"

    def _shortcomings(self) -> list[str]:
        texts, n = list(self._doubts), len(self._log)
        if self._is_held_up:
            texts.append(
                f"The label of {self._place(self.cases_read['calibration'])} is due and has not come, so "
                f"{self._unread:,} later labels wait unread for calibration. Supply it, or say in "
                "label_delay (--label-delay) when it counts as lost. If only deferred and audited cases "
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
            "If nothing changes, and every limit and guarantee holds, the chance of any alarm in the first "
            f"{self.horizon:,} cases is at most {rate(self.delta)}, however often one looks. That holds in "
            f"finite samples, if the {unit} and the {self._n_reference:,} of the reference are independent "
            "draws from one population, and any audit is random. Seasons and runs of like cases count as "
            "change."
        ]
        if self._by:
            texts.append(
                f"Each level of {list_names(self._by)} is watched too, so that bound needs what is watched "
                "to hold in every level. A segment can miss what was accepted or guaranteed of all cases "
                "together, and then raises an alarm with no change; an onset near the start of the log "
                "suggests that it always missed."
            )
        if self.labels_lost:
            texts.append(
                f"{self.labels_lost:,} of the {self._n_due:,} labels that were due are lost. Each counts in "
                "a limit's favour, so the bound on false alarms of harm holds whatever the reason, but a "
                "breach can hide behind them. Calibration and the periods skip them, and for those the "
                "bound holds only if the loss has nothing to do with the case or its outcome."
            )
        if self._log.groups is not None:
            texts.append(
                f"The detectors read only the first case of each new group, {self._used.sum():,} in all, so "
                "they speak of first cases, which can miss a limit that all cases together meet. The "
                "periods' figures use every case."
            )
        if self._follow_up is not None:
            texts.append(
                f"The rule is about the outcome after a follow-up of {self._follow_up:g}. Each label must be "
                "the case's state at that time, and not its latest status."
            )
        if self._not_due:
            texts.append(f"{self._not_due:,} labels are of cases that were not due one. They are not used.")
        return texts

    def _findings(self) -> list[Table]:
        rows = [(title, *self._finding(name)) for name, title in DETECTORS.items() if name in self._found]
        if not self._watches_harm:
            rows.insert(0, ("Limits", "none is watched, so change cannot be told from harm", "inconclusive"))
        tones = [tone for *_, tone in rows]
        tables = [Table("", ["detector", "finding"], [row[:2] for row in rows], text_columns=2, tones=tones)]
        if self._episodes:
            tables.append(self._episode_table())
        if len(self.moved):
            lines = [
                [str(place + 1), column, level, percent(before), percent(during)]
                for (place, column), level, before, during in self.moved.itertuples()
            ]
            note = "The level that moved most, as a share of all cases. This describes, and names no cause."
            header = ["episode", "column", "level", "before", "during"]
            tables.append(Table("Columns that moved most", header, lines, note, text_columns=3))
        if self.unwatched:
            tables.append(
                Table("Not watched", ["limit", "reason"], list(self.unwatched.items()), text_columns=2)
            )
        return tables

    def _period_tables(self) -> list[Table]:
        return period_tables(self._reference, self.periods, self._event)

    def _finding(self, name: str) -> tuple[str, str]:
        """In words, and its tone."""
        if name in self.alarms.index:
            case, direction = self.alarms.loc[name, ["case", "direction"]]
            return (
                f"alarm at {self._place(int(case))}: {direction}",
                "fail" if name in _OF_HARM else "inconclusive",
            )
        text = "no alarm"
        if name in self._harms:
            watched = self._harms[name].watched
            text += f". Watched for: {'; '.join(watched[:_MOST_LIMITS_SHOWN])}"
            if len(watched) > _MOST_LIMITS_SHOWN:
                text += f"; and {len(watched) - _MOST_LIMITS_SHOWN:,} more"
        elif self.cases_read[name] < len(self._log):
            text += f" up to {self._place(self.cases_read[name])}, whose label has not come"
        return text, "inconclusive" if self.is_blind and name != "outputs" else "pass"

    def _episode_table(self) -> Table:
        rows = []
        for number, (name, episode) in enumerate(self._episodes[:_MOST_EPISODES_SHOWN], 1):
            text = f"{episode.direction}, from about {self._place(episode.onset)}"
            text += (
                ", with no end seen" if episode.ended is None else f" to about {self._place(episode.ended)}"
            )
            if name in _OF_HARM:
                text += f"; it was {episode.estimate:.3g} in that time"
            rows.append([str(number), "harm" if name in _OF_HARM else "change", text])
        note = "Onsets and ends are estimates, and may move as the log grows."
        if len(self._episodes) > len(rows):
            note += f" These are the first {len(rows)} of {len(self._episodes):,} episodes."
        return Table("Episodes", ["episode", "kind", "what and when"], rows, note, text_columns=3)


def _in_order_of_weight(found: Mapping[str, Sequence[Episode]]) -> list[tuple[str, Episode]]:
    """Breaches that go on, then those that ended, then changes, the clearest first."""
    breaches = [(name, episode) for name in _OF_HARM for episode in found.get(name, ())]
    changes = [(name, episode) for name in found if name not in _OF_HARM for episode in found[name]]
    return [*sorted(breaches, key=lambda each: each[1].ended is not None), *changes]
