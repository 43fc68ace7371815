"""An outcome with follow-up, which stands in for labels: each case's state at a horizon, if it is known."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray, Label
from geostat.exceptions import InputError, warn
from geostat.inference.censoring import Censoring
from geostat.inference.design import SamplingDesign, sum_by
from geostat.inputs.columns import as_label, find_name, list_names
from geostat.inputs.containers import pandas_index
from geostat.inputs.covariates import as_factor, check_levels
from geostat.inputs.event import conventional_event, event_column
from geostat.inputs.options import check_positive
from geostat.inputs.scores import Scores
from geostat.inputs.vectors import as_vector, match_labels
from geostat.tables import Summarised, Summary, Table, count, number, percent

MOST_CAUSES = 50
# With fewer cases than this at the horizon, each stands for so many that intervals run short.
FEW_FOLLOWED = 20
_CLEARLY = 3.0  # Standard errors.


@dataclass(frozen=True, repr=False, eq=False)
class CensoredOutcome(Summarised):
    """What ``censored`` returns. Index it by a slice, a mask or positions to take some of its cases.

    Attributes
    ----------
    horizon, event
        As they were given.
    causes
        The values of the status, other than the one for censoring.
    censored_as
        The status of a censored case.

    Examples
    --------
    >>> outcome = censored([1, 2, 3, 6, 7], [1, 0, 1, 0, 1], horizon=5)
    >>> outcome.summary().tables[0].rows[0]
    ['Cause 1 by the horizon', '2', '46.7%']
    >>> len(outcome[:3]), outcome.causes
    (3, (1,))
    """

    horizon: float
    event: Label | None
    causes: tuple[Label, ...]
    censored_as: Label
    _time: FloatArray
    _status: IntArray  # 0 if censored, or else the cause's place from 1.
    _strata: pd.Categorical | None
    _index: pd.Index | None

    def summary(self) -> Summary:
        """The cases in each state at the horizon.

        Returns
        -------
        Summary
            With the Aalen-Johansen estimate of each state's share.
        """
        design = SamplingDesign(self._states, censoring=self._censoring)
        return Summary(f"Outcome at {self.horizon:g}, for {len(self):,} cases", [self._table(design)])

    def __len__(self) -> int:
        return len(self._time)

    def __getitem__(self, rows: Data) -> "CensoredOutcome":
        if isinstance(rows, pd.Series) and self._index is not None and rows.dtype == bool:
            rows = rows.reindex(self._index) if not rows.index.equals(self._index) else rows
        rows = np.atleast_1d(np.arange(len(self))[rows])
        strata = None if self._strata is None else self._strata[rows]
        index = None if self._index is None else self._index[rows]
        return replace(self, _time=self._time[rows], _status=self._status[rows], _strata=strata, _index=index)

    def __array__(self, *args: object, **options: object) -> NoReturn:
        # Every reader of plain labels ends here, so what has not allowed for censoring refuses it.
        raise InputError(
            "This cannot take a censored outcome: it needs every case's own label, and a case that was "
            "censored before the horizon has none. Leaving such cases out would bias the result. Use a "
            "horizon by which every outcome is known, and pass plain labels."
        )

    __iter__ = __array__

    @property
    def _states(self) -> IntArray:
        """At the horizon: the cause's place from 1, or 0 for no event, and for a case that was lost."""
        return np.where(self._time <= self.horizon, self._status, 0)

    @property
    def _is_lost(self) -> BoolArray:
        return np.asarray((self._status == 0) & (self._time < self.horizon))

    @property
    def _is_followed(self) -> BoolArray:
        """To the horizon, with no event."""
        return np.asarray((self._states == 0) & (self._time >= self.horizon))

    @property
    def _censoring(self) -> Censoring | None:
        """None if no case was lost, so that the results are those of plain labels."""
        if not self._is_lost.any():
            return None
        strata = None if self._strata is None else self._strata.codes.astype(np.intp)
        return Censoring(np.where(self._is_followed, np.inf, self._time), self._is_lost, strata, self.horizon)

    @property
    def _rows(self) -> Data:
        """The cases' positions, with their index, to be lined up as labels would be."""
        rows = np.arange(len(self))
        return rows if self._index is None else pd.Series(rows, index=self._index)

    def _table(self, design: SamplingDesign) -> Table:
        """The follow-up of these cases, in a sample with this design."""
        kinds = {f"Cause {name} by the horizon": self._states == k for k, name in enumerate(self.causes, 1)}
        kinds["Still followed, with no event"] = self._is_followed
        is_estimable = design.follow_up is None or design.follow_up.reaches_horizon
        rows = [
            [name, count(design.row_counts[own].sum()), percent(design.mean(own) if is_estimable else np.nan)]
            for name, own in kinds.items()
        ]
        rows.append(["Censored before the horizon", count(design.row_counts[self._is_lost].sum()), ""])
        note = "No case was censored before the horizon, so none needs a weight."
        if design.follow_up is not None:
            within = "" if self._strata is None else ", among the cases of a level"
            note = (
                "A case whose state is known is weighted by one over its chance of still being followed. The "
                f"largest weight is {number(design.follow_up.factors.max(), 2)}. This assumes that censoring "
                f"tells nothing about the outcome{within}."
            )
        return Table("", ["", "cases", "estimated share"], rows, note)


def censored(
    time: Data,
    status: Data,
    horizon: float,
    *,
    event: Label | None = None,
    censored_as: Label = 0,
    by: Data = None,
) -> CensoredOutcome:
    """An outcome with follow-up, to pass in place of labels.

    The classes are the states at the horizon: no event by then, and each cause. A case that was censored
    earlier has no known state, so the others are weighted by one over the Kaplan-Meier chance of still being
    followed. That assumes that censoring tells nothing about the outcome.

    Parameters
    ----------
    time
        How long each case was followed, until its event or its censoring.
    status
        What ended each case's follow-up: the code for censoring, or a cause. Booleans, numbers or text.
    horizon
        The time, in the same unit, by which the probabilities predict the event. An event at the horizon
        counts, and a case that was censored exactly then is known to have had none.
    event
        A cause, to make two classes: that cause by the horizon, or not. Other causes count as not.
    censored_as
        The status of a censored case. False is 0.
    by
        Each case's site or other level, within which censoring is estimated. Up to 200 levels.

    Returns
    -------
    CensoredOutcome
        Printing it shows the cases in each state.

    References
    ----------
    Blanche, Dartigues and Jacqmin-Gadda (2013), for the weights and the error of estimating them.

    Examples
    --------
    >>> import geostat as gs
    >>> outcome = gs.censored([1, 2, 3, 6, 7] * 20, [1, 0, 1, 0, 1] * 20, horizon=5)
    >>> table = gs.metrics.risk_measures(outcome, [0.6, 0.5, 0.4, 0.5, 0.3] * 20)
    >>> round(float(table.loc["observed_expected", "estimate"]), 3)
    1.014
    """
    check_positive("horizon", horizon)
    given = {"times": time, "statuses": status}
    if by is not None:
        given["levels of by="] = by
    vectors = {name: as_vector(data, name) for name, data in given.items()}
    if len({len(vector) for vector in vectors.values()}) > 1:
        lengths = ", ".join(f"{len(vector):,} {name}" for name, vector in vectors.items())
        raise InputError(f"There are {lengths}. Pass one of each for each case.")
    indexes = [index for index in map(pandas_index, given.values()) if index is not None]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("The time, the status and by= have different indexes. Take them from one table.")
    times = _read_times(vectors["times"])
    code = as_label(censored_as)
    causes, places = _read_status(vectors["statuses"], code)
    if event is not None:
        place = find_name(event, causes)
        if place is None:
            raise InputError(f"event={event!r} is not one of the status's causes, {list_names(causes)}.")
        event = causes[place]
    strata = None
    if by is not None:
        strata = as_factor(vectors["levels of by="])
        check_levels({"by": strata})
    outcome = CensoredOutcome(
        float(horizon), event, causes, code, times, places, strata, next(iter(indexes), None)
    )
    check_follow_up(outcome, "The sample")
    return outcome


def _read_times(vector: Data) -> FloatArray:
    if pd.api.types.infer_dtype(vector).startswith(("date", "time", "boolean")):
        raise InputError(
            "The times must be numbers, in the horizon's unit, and come before the status. For dates, pass "
            "(end - start).dt.days."
        )
    times = np.array(pd.to_numeric(vector, errors="coerce"), dtype=np.float64)
    if vector.dtype == np.float32:
        # By its shortest digits, so that a time which equals the horizon in a text file does so here too.
        distinct, place = np.unique(vector, return_inverse=True)
        times = distinct.astype(str).astype(np.float64)[place]
    is_bad = ~((times >= 0) & (times < np.inf))
    if is_bad.any():
        row = int(np.argmax(is_bad))
        found = "no time" if pd.isna(vector[row]) else f"the time {as_label(vector[row])!r}"
        raise InputError(
            f"Row {row} has {found}. Every case needs a time of 0 or more: that of its event, or if it had "
            "none, when it was last seen."
        )
    return times


def _read_status(vector: Data, code: Label) -> tuple[tuple[Label, ...], IntArray]:
    """The causes, and each case's status as 0 or its cause's place from 1."""
    places, distinct = pd.factorize(vector)
    if (places < 0).any():
        raise InputError(
            f"Row {np.argmax(places < 0)} has no status. If the case had no event while it was followed, "
            f"give it the code for censoring, {code!r}."
        )
    names = [as_label(value) for value in distinct]
    if len(names) > MOST_CAUSES + 1:
        raise InputError(
            f"The status has {len(names):,} values, and at most {MOST_CAUSES} causes are taken. The time "
            "comes first, and the status second."
        )
    causes: list[Label] = []
    for name in sorted(names, key=lambda name: (isinstance(name, str), name)):
        if find_name(name, [code, *causes]) is None:
            causes.append(name)
    if find_name(code, names) is None:
        finding = f"No status is {code!r}, the code for censoring; its values are {list_names(causes)}."
        if not isinstance(code, str) and any(isinstance(name, str) for name in names):
            raise InputError(f"{finding} Pass censored_as= with the one that means censored.")
        if len(causes) > 1:
            warn(f"{finding} All were taken as events. If one means censored, pass it as censored_as=.")
    numbers = np.array([find_name(name, [code, *causes]) for name in names], dtype=np.intp)
    return tuple(causes), np.asarray(numbers[places])


def check_follow_up(outcome: CensoredOutcome, place: str) -> None:
    if problem := follow_up_problem(outcome, place):
        raise InputError(problem)


def follow_up_problem(outcome: CensoredOutcome, place: str) -> str | None:
    """Where the last case is censored before the horizon, nobody can stand for those who reach it."""
    if not outcome._is_lost.any():
        return None
    levels, codes = _levels(outcome)
    # At a tie the event comes first, so a censored case is then the last.
    cases = pd.DataFrame({"time": outcome._time, "lost": np.where(outcome._is_lost, outcome._time, -1.0)})
    longest = cases.groupby(codes).max()
    short = longest[longest["lost"] == longest["time"]]
    if short.empty:
        return None
    where, remedy = "", "Check that the horizon is in the unit of the times, or choose an earlier one."
    if outcome._strata is not None:
        where, remedy = f" at the level {levels[short.index[0]]!r}", f"{remedy} Or merge levels of by=."
    return (
        f"{place} has no case{where} that was followed to the horizon of {outcome.horizon:g}: the longest "
        f"follow-up is {short['time'].iloc[0]:g}. {remedy}"
    )


def _levels(outcome: CensoredOutcome) -> tuple[list[str], IntArray]:
    if outcome._strata is None:
        return [""], np.zeros(len(outcome), dtype=np.intp)
    return list(outcome._strata.categories), outcome._strata.codes.astype(np.intp)


def state_columns(outcome: CensoredOutcome, scores: Scores) -> IntArray:
    """The column for no event, and then for each cause."""
    schema, causes = scores.schema, outcome.causes
    if len(schema.classes) == 2:
        return _two_columns(outcome, scores)
    if outcome.event is not None:
        raise InputError(
            f"censored(event={outcome.event!r}) has two classes, but the probabilities have "
            f"{len(schema.classes)}. Pass only that cause's column, or leave event= out of censored()."
        )
    no_event, *columns = match_labels([outcome.censored_as, *causes], schema)
    left = [column for column in range(len(schema.classes)) if column not in columns]
    if no_event is None and len(left) == 1:
        no_event = left[0]
    if no_event is None or None in columns:
        raise InputError(
            f"The classes {list_names(schema.classes)} do not match the outcome's states. Give a column for "
            f"no event and one for each cause, and name them {list_names([outcome.censored_as, *causes])}, "
            "or pass classes= with those names in the order of the columns."
        )
    return np.array([no_event, *columns], dtype=np.intp)


def _two_columns(outcome: CensoredOutcome, scores: Scores) -> IntArray:
    schema, causes = scores.schema, outcome.causes
    if outcome.event is None and len(causes) > 1:
        raise InputError(
            f"The status has the causes {list_names(causes)}, but the probabilities are of one event. Say "
            "which, as censored(..., event=); or give a column for no event and one for each cause."
        )
    cause = next(iter(causes), None) if outcome.event is None else outcome.event
    is_single = scores.is_vector or schema.single_column is not None
    if conventional_event(schema.classes) is not None:
        column = event_column(scores)
    elif (named := find_name(cause, schema.classes)) is not None:
        column = named
    elif is_single:
        column = 1
    else:
        raise InputError(
            f"Neither of the classes {list_names(schema.classes)} is named for the cause {cause!r}. Pass "
            "only the column of its risk."
        )
    is_event = np.array([False, *(name == cause for name in causes)])
    return np.where(is_event, column, 1 - column)


def follow_up_cautions(
    outcome: CensoredOutcome, design: SamplingDesign, scores: FloatArray, no_event: int
) -> list[str]:
    """Too few cases at the horizon; and scores for no event that are clearly higher where there was one."""
    cautions, counts = [], design.row_counts
    levels, codes = _levels(outcome)
    followed, lost = (sum_by(codes, counts * own) for own in (outcome._is_followed, outcome._is_lost))
    is_thin = (followed < FEW_FOLLOWED) & (lost > followed)
    if is_thin.any():
        level = int(np.argmax(is_thin))
        where = "" if outcome._strata is None else f" at the level {levels[level]!r}"
        cautions.append(
            f"Only {followed[level]:,.0f} cases{where} were still followed at the horizon, and "
            f"{lost[level]:,.0f} were censored before it. The results rest on those few, and intervals may "
            "be too narrow. Choose an earlier horizon."
        )
    # With logits too, a column less the mean of its row rises with its probability.
    event_free = scores[:, no_event] - scores.mean(axis=1)
    had_event = design.labels != no_event
    had_none = ~had_event & ~outcome._is_lost
    if had_event.any() and had_none.any():
        difference = event_free[had_event].mean() - event_free[had_none].mean()
        error = event_free.std() * np.sqrt(1 / had_event.sum() + 1 / had_none.sum())
        if difference > _CLEARLY * error + 1e-12:
            cautions.append(
                "Cases with an event were given clearly lower risks than those without. If these are "
                "probabilities of survival, pass 1 minus them."
            )
    return cautions
