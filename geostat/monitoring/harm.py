"""The detectors of harm, which bet that a rule's guarantee or a plan's limit is broken."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from geostat._types import BoolArray, Data, FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.inference.design import sum_by
from geostat.inputs.columns import Schema
from geostat.inputs.sample import Sample
from geostat.monitoring.cases import Cases
from geostat.monitoring.episodes import Episode, find_breaches
from geostat.monitoring.evidence import Evidence, log_evidence
from geostat.monitoring.limits import MeanLimit

MOST_SEGMENTS = 1000
NEEDS_LABELS = "it needs labels"
_BEYOND_CHANCE = 4.4  # A z that has a chance of 1 in 100,000.
_UNEVEN_AUDIT = "Draw the audit from all of them, deferred or not, at one rate."


@dataclass(frozen=True)
class Harm:
    """What one detector of harm found. It has no ``evidence`` if it could watch nothing.

    ``unwatched`` gives the reason for each limit that it could not watch, and ``doubts`` say why its silence
    would mean little.
    """

    evidence: Evidence | None = None
    episodes: Sequence[Episode] = ()
    watched: Sequence[str] = ()
    unwatched: Mapping[str, str] = field(default_factory=dict)
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class _Stream:
    """One limit among some ``rows`` of the log, with the log of its share of the evidence.

    ``least`` and ``most`` are what each case's label could make ``a - r b``. ``a`` and ``b`` are 0 where the
    label is not known, and all four are 0 for a case that is not read.
    """

    limit: MeanLimit
    where: str
    rows: IntArray
    log_share: float
    a: FloatArray
    b: FloatArray
    least: FloatArray
    most: FloatArray

    @property
    def name(self) -> str:
        return self.limit.breach + self.where

    def breaches(self, line: float, end_line: float) -> Iterator[Episode]:
        against, in_favour = self.limit.against(self.least), self.limit.in_favour(self.most)
        for case, onset, end in find_breaches(against, in_favour, line - self.log_share, end_line):
            a, b = float(self.a[onset:end].sum()), float(self.b[onset:end].sum())
            estimate = self.limit.measure(a / b if b else math.inf)
            ended = None if end is None else int(self.rows[end])
            yield Episode(self.name, int(self.rows[onset]), ended, int(self.rows[case]), estimate)


@dataclass(frozen=True)
class HarmDetector:
    """Watches limits in the whole log, and in each level of the columns ``by``.

    It reads the cases that are ``used``, and for a limit that needs labels, only those that were audited. It
    fires when some limit's share of the evidence reaches the log value ``line``, which it does falsely with
    at most this ``chance``. A breach has ended once the evidence for that reaches ``end_line``.
    """

    log: Cases
    reference: Cases
    schema: Schema
    used: BoolArray
    lost: BoolArray
    by: Sequence[str]
    has_labels: bool
    line: float
    end_line: float
    chance: float

    def watch(self, whole: Sequence[MeanLimit], each: Sequence[MeanLimit], *, is_eased: bool) -> Harm:
        """``whole`` holds the limits of the whole log, and ``each`` those of each segment.

        With ``is_eased``, half of the chance bounds what was usual in the reference, and no limit is
        stricter than that.
        """
        unwatched = {limit.key: why for limit in (*whole, *each) if (why := self._obstacle(limit))}
        doubts = [
            f"The monitor cannot watch {key}, since {why}"
            for key, why in unwatched.items()
            if why != NEEDS_LABELS
        ]
        whole, each = ([limit for limit in own if limit.key not in unwatched] for own in (whole, each))
        if not whole and not each:
            return Harm(unwatched=unwatched, doubts=doubts)
        watched, weight = list(dict.fromkeys(limit.breach for limit in (*whole, *each))), 1.0
        if is_eased:
            usual, chance = self.reference.as_sample(self.schema), self.chance / (2 * len(watched))
            whole, each = ([limit.eased(usual, chance) for limit in own] for own in (whole, each))
            weight = 0.5
        best, leading = np.full(len(self.log), -np.inf), np.zeros(len(self.log), dtype=np.intp)
        names: list[str] = []
        episodes: list[Episode] = []
        suspects = []
        peaks: dict[str, tuple[IntArray, FloatArray]] = {}
        for stream in self._streams(whole, each, weight):
            # A missing label counts in the limit's favour, so no reason for that can raise an alarm.
            own = log_evidence(stream.limit.against(stream.least)) + stream.log_share
            leading[stream.rows[own > best[stream.rows]]] = len(names)
            best[stream.rows] = np.maximum(best[stream.rows], own)
            names.append(stream.name)
            rows, peak = peaks.get(stream.where, (stream.rows, own))
            peaks[stream.where] = rows, np.maximum(peak, own)
            if own.max() >= self.line:
                episodes += stream.breaches(self.line, self.end_line)
            elif self._could_hide_a_breach(stream):
                suspects.append(stream.name)
        for rows, peak in peaks.values():
            # A segment's evidence stands until its next case.
            standing = np.repeat(peak, np.diff(rows, append=len(best)))
            np.maximum(best[rows[0] :], standing, out=best[rows[0] :])
        if suspects:
            doubts.append(
                f"The lost labels could hide a breach: at worst they would show {suspects[0]}. Recover "
                "them; or if their loss has nothing to do with their outcomes, leave those cases out of "
                "the log."
            )
        has_read = (self.used & self.log.audited & self.log.is_labelled).any()
        if (
            any(limit.needs_labels for limit in (*whole, *each))
            and not has_read
            and not self.log.audited.all()
        ):
            doubts.append(
                "No audited case has a label, so no harm could be seen. Audit some cases at random."
            )
        return Harm(Evidence(best, leading, names), episodes, watched, unwatched, doubts)

    def check_audit(self, guarantees: Sequence[MeanLimit]) -> None:
        if self._deferred_audit_z < -_BEYOND_CHANCE and any(map(self._covers_deferred, guarantees)):
            raise InputError(
                "Deferred cases are audited far less often than others, but the rule's guarantee is about "
                f"all cases. {_UNEVEN_AUDIT}"
            )

    def _obstacle(self, limit: MeanLimit) -> str | None:
        if limit.needs_labels and not self.has_labels:
            return NEEDS_LABELS
        if abs(self._deferred_audit_z) > _BEYOND_CHANCE and self._covers_deferred(limit):
            return f"it is about all cases, and deferred ones are audited at another rate. {_UNEVEN_AUDIT}"
        return None

    def _covers_deferred(self, limit: MeanLimit) -> bool:
        deferred = self.log[self.log.deferred & self.used]
        return limit.needs_labels and any(b.any() for _, b in self._with_each_label(limit, deferred))

    @cached_property
    def _deferred_audit_z(self) -> float:
        return _association(self.log.deferred, self.log.audited)

    def _could_hide_a_breach(self, stream: _Stream) -> bool:
        """Whether it would fire if every lost label were the worst for the limit."""
        lost = self.lost[stream.rows]
        if not stream.limit.needs_labels or not lost.any():
            return False
        against = stream.limit.against(np.where(lost, stream.most, stream.least))
        return bool(log_evidence(against).max() + stream.log_share >= self.line)

    def _streams(
        self, whole: Sequence[MeanLimit], each: Sequence[MeanLimit], weight: float
    ) -> Iterator[_Stream]:
        """A segment's R grows only with its own cases, so one column's segments need just one share."""
        if whole and each:
            weight /= 2
        for limits, columns in [(whole, [{"": np.arange(len(self.log))}]), (each, self._segments)]:
            for limit in limits:
                log_share, values = math.log(weight / (len(limits) * len(columns))), self._values(limit)
                for segments in columns:
                    for where, rows in segments.items():
                        yield _Stream(limit, where, rows, log_share, *values[:, rows])

    @cached_property
    def _segments(self) -> list[dict[str, IntArray]]:
        """For each column, the positions of each level's cases, by the words that name it."""
        columns = []
        for name in self.by:
            levels = pd.Series(self.log.covariates[name])
            found = levels.groupby(levels, observed=True).indices
            if len(found) > MOST_SEGMENTS:
                raise InputError(
                    f"The column {name!r} has {len(found):,} levels, and at most {MOST_SEGMENTS:,} segments "
                    "can be watched. Merge its levels, or cut numbers into bands."
                )
            columns.append({f", where {name} is {level!r}": rows for level, rows in found.items()})
        return columns

    @cached_property
    def _sample(self) -> Sample:
        return replace(self.log, groups=None).as_sample(self.schema)

    def _values(self, limit: MeanLimit) -> FloatArray:
        """A stream's ``a``, ``b``, ``least`` and ``most``, for every case."""
        is_read = is_known = self.used
        if limit.needs_labels:
            is_read = self.used & self.log.audited
            is_known = is_read & self.log.is_labelled
        a, b = np.where(is_known, limit.on(self._sample), 0.0)
        least = a - limit.bound * b
        most = least.copy()
        missing = np.flatnonzero(is_read & ~is_known)
        if len(missing):
            least[missing], most[missing] = np.inf, -np.inf
            for own_a, own_b in self._with_each_label(limit, self.log[missing]):
                least[missing] = np.minimum(least[missing], own_a - limit.bound * own_b)
                most[missing] = np.maximum(most[missing], own_a - limit.bound * own_b)
        return np.array([a, b, least, most])

    def _with_each_label(self, limit: MeanLimit, cases: Cases) -> Iterator[FloatArray]:
        for label in range(len(self.schema.classes)):
            yield limit.on(
                replace(cases, labels=np.full(len(cases), label), groups=None).as_sample(self.schema)
            )


def audit_cautions(log: Cases) -> list[str]:
    """The sign that an audit was not drawn at random."""
    if log.audited.all():
        return []
    automated = log[~log.deferred]
    z = _association(stats.rankdata(automated.probs.max(axis=1)), automated.audited)
    if abs(z) < _BEYOND_CHANCE:
        return []
    return [
        f"Audited cases are {'more' if z > 0 else 'less'} confident than the other automated ones, far "
        "beyond chance. If the audit is not random, neither the alarms that use labels nor the figures can "
        "be trusted."
    ]


def _association(values: Data, drawn: BoolArray) -> float:
    """Mantel and Haenszel's z over runs of 200 cases, so that an audit's rate may change with time."""
    if drawn.all():
        return 0.0
    run = np.arange(len(drawn)) // 200
    sizes = sum_by(run, None)
    x, y = (each - (sum_by(run, each) / sizes)[run] for each in np.array([values, drawn], dtype=np.float64))
    variance = float((sum_by(run, x**2) * sum_by(run, y**2) / np.maximum(sizes - 1, 1)).sum())
    return float(x @ y) / variance**0.5 if variance > 1e-9 else 0.0
