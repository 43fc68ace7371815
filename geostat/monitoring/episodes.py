"""When a change or a breach began, whether it has ended, and which columns moved with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from geostat._types import Data, FloatArray, IntArray
from geostat.inputs.covariates import Covariates, as_bands, as_factor
from geostat.monitoring.evidence import log_evidence

# Each further episode costs a pass over the log.
_MOST_BREACHES, _MOST_CHANGES = 20, 5
# The z from which a search over places has found something: a chance of about 1 in 10,000.
_CLEAR = 5.0
_GRID = 200
_LEAST_BEFORE, _MOST_LEVELS, _MOST_COLUMNS = 2000, 30, 3


@dataclass(frozen=True)
class Episode:
    """The cases from ``onset`` to just before ``ended``. ``case`` is where it raised an alarm, if it did."""

    direction: str
    onset: int
    ended: int | None
    case: int | None = None
    estimate: float = np.nan  # Of a limit's measure, over those cases.

    def holds(self, case: int) -> bool:
        return self.onset <= case and (self.ended is None or case < self.ended)


def find_breaches(
    against: FloatArray, in_favour: FloatArray, line: float, end_line: float
) -> Iterator[tuple[int, int, int | None]]:
    """The alarm, the onset and the end of each breach of one limit.

    ``against`` holds the log factors of the bets that the limit is broken, in a line for each stake, and
    ``in_favour`` those that it holds. A breach has ended once they reach ``end_line``. The onset and
    the end are Page's estimates: the run of cases with the greatest product of factors.
    """
    start = 0
    for number in range(1, _MOST_BREACHES + 1):
        case = _first_crossing(against, start, line)
        if case is None:
            return
        backwards = np.cumsum(against[:, start : case + 1][:, ::-1], axis=1)
        onset = case - int(backwards.max(axis=0).argmax())
        seen = _first_crossing(in_favour, case + 1, end_line)
        if seen is None or number == _MOST_BREACHES:
            yield case, onset, None
            return
        forwards = np.cumsum(against[:, onset:seen], axis=1)[:, case - onset :]
        yield case, onset, case + 1 + int(forwards.max(axis=0).argmax())
        start = seen + 1


def _first_crossing(log_factors: FloatArray, start: int, line: float) -> int | None:
    is_over = log_evidence(log_factors[:, start:]) >= line
    return start + int(is_over.argmax()) if is_over.any() else None


def find_changes(
    scores: Sequence[FloatArray],
    directions: Sequence[Sequence[str]],
    cases: IntArray,
    alarm: int,
    direction: str,
) -> list[Episode]:
    """The runs of cases in which some score's mean differs from what it was before, the clearest first.

    Each of ``scores`` has the reference's rows and then the log's, whose positions are ``cases``, and its
    ``directions`` name a rise and a fall. A run that is found is taken out before the next search, as in
    circular binary segmentation, so a short episode does not hide a lasting change. One of the runs holds
    the case of the ``alarm``, which was in that ``direction``.
    """
    n_reference = len(scores[0]) - len(cases)
    found: list[Episode] = []

    def search(score: int, start: int, stop: int, must_hold: int | None = None) -> tuple[Episode, slice]:
        start, stop, rises = _refine(scores[score], n_reference, start, stop, must_hold)
        ended = int(cases[stop - n_reference]) if stop < len(scores[score]) else None
        episode = Episode(directions[score][0 if rises else 1], int(cases[start - n_reference]), ended)
        return episode, slice(start, stop)

    while len(cases) and len(found) < _MOST_CHANGES:
        clearest = [_clearest_run(each, n_reference) for each in scores]
        score = int(np.argmax([z for z, _, _ in clearest]))
        z, start, stop = clearest[score]
        if z < _CLEAR:
            break
        episode, run = search(score, start, stop)
        found.append(episode)
        scores = [np.delete(each, run) for each in scores]
        cases = np.delete(cases, slice(run.start - n_reference, run.stop - n_reference))
    for place, episode in enumerate(found):
        if episode.holds(alarm):
            found[place] = replace(episode, case=alarm)
            return found
    score = next(place for place, names in enumerate(directions) if direction in names)
    at = n_reference + int(np.searchsorted(cases, alarm))
    return [*found, replace(search(score, at, at + 1, at)[0], direction=direction, case=alarm)]


class _Sums:
    """Running sums, from which the z between any two adjacent runs of values follows."""

    def __init__(self, values: FloatArray) -> None:
        centred = values - values.mean()
        self._sums = np.append(0.0, np.cumsum(centred))
        self._squares = np.append(0.0, np.cumsum(centred**2))
        self._variance = max(self._squares[-1] / len(values), 1e-20)

    def mean(self, start: Data, stop: Data) -> Data:
        return (self._sums[stop] - self._sums[start]) / (stop - start)

    def z(self, start: Data, middle: Data, stop: Data) -> Data:
        difference = self.mean(middle, stop) - self.mean(start, middle)
        return np.abs(difference) / np.sqrt(self._noise(start, middle) + self._noise(middle, stop))

    def _noise(self, start: Data, stop: Data) -> Data:
        # A run's own spread keeps a few rare events that happen to fall together from looking clear.
        own = (self._squares[stop] - self._squares[start]) / (stop - start)
        return np.maximum(own, self._variance) / (stop - start)


def _clearest_run(values: FloatArray, first: int) -> tuple[float, int, int]:
    """On a coarse grid, the run that differs most from all before it, with its z."""
    grid = np.unique(np.linspace(first, len(values), _GRID).astype(np.intp))
    starts, stops = (grid[each] for each in np.triu_indices(len(grid), 1))
    z = _Sums(values).z(0, starts, stops)
    return float(z.max()), int(starts[z.argmax()]), int(stops[z.argmax()])


def _refine(
    values: FloatArray, first: int, start: int, stop: int, must_hold: int | None
) -> tuple[int, int, bool]:
    """Each end in turn, given the other; and whether the values rose.

    A run ends only if what follows clearly differs from it, and is more than half of the way back.
    """
    sums, n = _Sums(values), len(values)
    for _ in range(2):
        starts = np.arange(first, stop if must_hold is None else must_hold + 1)
        start = int(starts[sums.z(0, starts, stop).argmax()])
        stops, stop = np.arange((start if must_hold is None else must_hold) + 1, n), n
        if len(stops) and (z := sums.z(start, stops, n)).max() >= _CLEAR:
            end = int(stops[z.argmax()])
            before, during, after = sums.mean(0, start), sums.mean(start, end), sums.mean(end, n)
            if abs(after - before) < abs(during - before) / 2:
                stop = end
    return start, stop, bool(sums.mean(start, stop) > sums.mean(0, start))


def moved_columns(
    log: Covariates, reference: Covariates, episode: Episode
) -> dict[str, tuple[str, float, float]]:
    """The columns that moved most, and beyond chance, from as many cases just before the episode.

    Each comes with the level whose share moved most, and its shares before and during. Where few cases came
    before, the reference stands for them.
    """
    found = []
    for name, column in log.items():
        during = column[episode.onset : episode.ended]
        before = column[max(episode.onset - max(len(during), _LEAST_BEFORE), 0) : episode.onset]
        if len(before) < _LEAST_BEFORE and name in reference:
            before = reference[name]
        factor = _few_levels(pd.concat([pd.Series(before), pd.Series(during)], ignore_index=True))
        levels = factor.categories
        parts = np.split(factor.codes, [len(before)])
        counts = np.array([np.bincount(part, minlength=len(levels)) for part in parts])
        if not len(before) or len(levels) < 2 or stats.chi2_contingency(counts).pvalue > 0.001 / len(log):
            continue
        old, new = counts / counts.sum(axis=1, keepdims=True)
        # Of two levels that moved alike, the one that grew says more.
        level = int(np.argmax(np.abs(new - old) + 1e-9 * np.sign(new - old)))
        found.append((np.abs(new - old).sum(), name, (levels[level], float(old[level]), float(new[level]))))
    return {name: line for _, name, line in sorted(found, reverse=True)[:_MOST_COLUMNS]}


def _few_levels(column: pd.Series) -> pd.Categorical:
    """Many numbers are cut into tenths, and of many texts the rare are pooled."""
    counts = column.value_counts()
    if np.count_nonzero(counts) <= _MOST_LEVELS:
        return as_factor(column)
    if column.dtype.kind == "f":
        return as_bands(column.to_numpy(), np.ones(len(column)), 10)
    return as_factor(column.astype(object).where(column.isin(counts.index[:_MOST_LEVELS]), "(rare levels)"))
