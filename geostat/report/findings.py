"""The search for harm: from a list of checks to the findings.

A finding must be clear in spite of the number of figures that are looked at. The checks share ``FALSE_ALARM``
equally, and each splits its share among its comparisons (Bonferroni). The plan's own confidence plays no
part, so that no plan can make the search less keen.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from geostat.inference.interval import Interval
from geostat.metrics.measures import show
from geostat.report.study import Study

FALSE_ALARM = 0.05


@dataclass(frozen=True)
class Finding:
    """``subject`` is the subgroup or class that it is about, if any, and ``method`` that of its interval.

    ``also`` says what else the check found of the same subject, which accepting the finding accepts too.
    """

    check: str
    subject: str
    text: str
    method: str = ""
    accepted: bool = False
    also: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """What a plan writes to accept this finding alone."""
        return name_of(self.check, self.subject)


def name_of(check: str, subject: object) -> str:
    return f"{check}: {subject}" if subject != "" else check


@dataclass(frozen=True)
class Comparison:
    """A figure that should lie from ``least`` to ``most``. If it clearly does not, that is a finding.

    ``measure`` takes the chance that its interval may miss. The sentence is ``before``, the figure, and
    ``after``. It is left unsaid if a finding that is named in ``within`` has already said as much.

    Each ``family`` gets an equal part of its check's share, so that many comparisons of one kind do not blunt
    the few of another.
    """

    subject: str
    measure: Callable[[float], Interval]
    before: str
    after: str
    least: float = -math.inf
    most: float = math.inf
    within: Sequence[str] = ()
    family: str = ""

    @property
    def sides(self) -> int:
        return int(self.least > -math.inf) + int(self.most < math.inf)

    def excess(self, found: Interval) -> float:
        """How far the estimate is out of range, in the interval's own margins. Above 1 it clearly is."""
        if found.estimate < self.least:
            distance, margin = self.least - found.estimate, found.high - found.estimate
        elif found.estimate > self.most:
            distance, margin = found.estimate - self.most, found.estimate - found.low
        else:
            return 0.0
        if math.isinf(distance) or margin == 0:
            return math.inf
        return distance / margin


@dataclass(frozen=True)
class Fact:
    """A question with no interval behind it. ``text`` is None if nothing was found."""

    text: str | None
    subject: str = ""


@dataclass(frozen=True)
class Check:
    """``look`` gives nothing if the study lacks what the check ``needs``."""

    name: str
    looks_for: str
    needs: str
    look: Callable[[Study], Iterable[Comparison | Fact]]


@dataclass(frozen=True)
class Search:
    """The findings, each check's clearest first, and how many questions each check asked."""

    findings: Sequence[Finding]
    questions: Mapping[str, int]


def search(study: Study, checks: Sequence[Check]) -> Search:
    study = study.with_adjusted_intervals()
    questions = {check.name: list(check.look(study)) for check in checks}
    comparisons = {name: [q for q in own if isinstance(q, Comparison)] for name, own in questions.items()}
    share = FALSE_ALARM / max(sum(1 for own in comparisons.values() if own), 2)
    findings: list[Finding] = []
    for name, own in questions.items():
        findings += [Finding(name, q.subject, q.text) for q in own if isinstance(q, Fact) and q.text]
        findings += _clear_misses(name, comparisons[name], share, {each.name for each in findings})
    accept = {_loosely(name) for name in study.settings.accept}
    findings = [replace(each, accepted=bool(accept & {each.check, _loosely(each.name)})) for each in findings]
    return Search(findings, {name: len(own) for name, own in questions.items()})


def _loosely(name: str) -> str:
    return "".join(name.lower().split())


def _clear_misses(
    check: str, comparisons: Sequence[Comparison], share: float, said: set[str]
) -> list[Finding]:
    """One for each subject, with the clearest subject first. ``said`` names the findings so far."""
    sides = Counter[str]()
    for each in comparisons:
        sides[each.family] += each.sides
    found: dict[str, Finding] = {}
    excesses: dict[str, float] = {}
    for each in comparisons:
        name = name_of(check, each.subject)
        if name in said or ((said | found.keys()) - {name}).intersection(each.within):
            continue
        # Each end of an interval has half of its tail.
        interval = each.measure(2 * share / (len(sides) * sides[each.family]))
        if (excess := each.excess(interval)) > 1:
            text = f"{each.before} {_figure(interval)}, {each.after}."
            if name in found:
                found[name] = replace(found[name], also=(*found[name].also, text))
            else:
                found[name], excesses[name] = Finding(check, each.subject, text, interval.method), excess
    return [found[name] for name in sorted(found, key=excesses.__getitem__, reverse=True)]


def _figure(interval: Interval) -> str:
    if math.isinf(interval.estimate):
        return "infinite"
    width = interval.high - interval.low
    if width < 0.01:
        return show(interval, 4)
    return show(interval, 3 if width < 0.1 else 2)


def measure_name(study: Study, title: str, column: int | None) -> str:
    """A title within a sentence, such as "the AUROC", or "the AUROC of 'cat'" where that is not the event."""
    if "not ruled" in title:
        title = f"share of {title.lower()}"
    elif title.endswith("(O:E)"):
        title = "O:E"
    elif not title.startswith(("AUROC", "Brier")):
        title = title[0].lower() + title[1:]
    if column is None or column == study.test.event:
        return f"the {title}"
    return f"the {title} of {study.test.given.classes[column]!r}"
