"""What a rule promises, in one record that its summary, the report and the monitor all read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from geostat._types import BoolArray, Label
from geostat.inference.design import FEW_UNITS
from geostat.inputs.covariates import level_codes
from geostat.tables import Table, percent

if TYPE_CHECKING:
    from geostat.inference.interval import Interval
    from geostat.rules.evaluation import Decided

_MOST_SHARES_SHOWN = 10


@dataclass(frozen=True)
class Rate:
    """What a guarantee bounds: the share of errors among some cases, or one less that share.

    ``cases`` gives the rows that it is among, and those that would be errors.
    """

    key: str
    name: str  # In a sentence.
    title: str
    among: str
    cases: Callable[["Decided"], tuple[BoolArray, BoolArray]]
    is_error: bool = False
    includes_deferred: bool = False


AUTOMATED_ERROR = Rate(
    "automated_error",
    "error",
    "Error among automated cases",
    "automated cases",
    lambda d: (~d.deferred, d.wrong),
    is_error=True,
)
SENSITIVITY = Rate(
    "sensitivity",
    "sensitivity",
    "Sensitivity",
    "events",
    lambda d: (d.is_event, d.ruled_out),
    includes_deferred=True,
)
SPECIFICITY = Rate(
    "specificity",
    "specificity",
    "Specificity",
    "non-events",
    lambda d: (~d.is_event, d.ruled_in),
    includes_deferred=True,
)
NPV = Rate(
    "npv", "NPV", "Negative predictive value (NPV)", "cases ruled out", lambda d: (d.ruled_out, d.is_event)
)
PPV = Rate(
    "ppv", "PPV", "Positive predictive value (PPV)", "cases ruled in", lambda d: (d.ruled_in, ~d.is_event)
)


@dataclass(frozen=True)
class Basis:
    """The kind of sample that a guarantee was tested on, which says how far it is proved."""

    n_groups: int | None = None
    is_weighted: bool = False
    estimand: str = "row"
    horizon: float | None = None  # If some cases were censored before it.
    shares: Sequence[tuple[Label, float]] = ()  # If the rows were weighted to a class mix.
    are_shares_estimated: bool = False

    @property
    def has_few_groups(self) -> bool:
        return self.n_groups is not None and self.estimand == "row" and self.n_groups < FEW_UNITS

    @property
    def qualifier(self) -> str:
        """A few words to follow "with 95% confidence". There are none if it is exact, and about rows."""
        if self.estimand == "group":
            return "with each group counted once"
        if self.horizon is not None:
            return "approximately, since some cases are censored"
        if self.n_groups or self.is_weighted:
            return "approximately, since rows are grouped or weighted"
        return ""

    def explain(self) -> str:
        if self.estimand == "group":
            return (
                f"Each of the {self.n_groups:,} groups counts once, whatever its size: the error is that of "
                "a random case of a random group. This holds in finite samples (a betting bound). The error "
                "over all rows is higher if large groups do worse."
            )
        texts = []
        if self.horizon is not None:
            texts.append(
                f"It is about the outcome by {self.horizon:g}. The tests weight the cases that were followed "
                "for those that were censored, so their level is measured by simulation but not proved."
            )
        elif self.is_weighted:
            texts.append(
                "With sampling weights the binomial tests are weighted ones, whose level is measured by "
                "simulation but not proved."
            )
        if self.n_groups is not None:
            texts.append(
                "With groups this is asymptotic, not exact: the binomial tests use an effective sample size "
                f"estimated from {self.n_groups:,} groups."
            )
            if self.has_few_groups:
                texts.append("That is few, so treat it with caution.")
            texts.append(
                "It also assumes that the population has no rare groups much larger than those seen, which "
                "could hold most of the errors."
            )
        if self.shares:
            texts.append(self._class_mix())
        return " ".join(texts) or "This is exact in finite samples."

    def _class_mix(self) -> str:
        shown = [f"{name} {percent(share)}" for name, share in self.shares[:_MOST_SHARES_SHOWN]]
        text = f"It is for the class shares {', '.join(shown)}"
        if len(self.shares) > len(shown):
            text += " and so on"
        if self.are_shares_estimated:
            text += ", which are estimates; their error is allowed for, approximately"
        return text + "."

    def assumptions(self) -> str:
        unit = "rows" if self.n_groups is None else "groups"
        if self.shares:
            unit += " of each class"
        text = (
            f"It assumes that the {unit} are independent draws from the population that the rule will meet; "
            "that their labels are true, since labels from another model certify only agreement with that "
            "model; that neither the classifier nor the calibrator was fitted on them; and that the targets, "
            "delta and any threshold that you gave were fixed before these rows were seen."
        )
        if self.is_weighted and self.horizon is None and not self.shares:
            text += " It also assumes that no kind of case has a sampling weight above the largest one seen."
        if self.horizon is not None:
            text += " It also assumes that censoring tells nothing about a case's risk or its outcome."
        return text


@dataclass(frozen=True)
class Guarantee:
    """With probability ``1 - delta``, this and the rule's other guarantees all hold.

    Its ``status`` may be other than ``"certified"``. An ``"unmet"`` target decides no case. A ``"plugin"`` or
    an ``"implied"`` one is expected to hold, with no such guarantee.
    """

    rate: Rate
    bound: float
    delta: float
    status: str = "certified"
    method: str = "Learn-then-Test"
    basis: Basis = Basis()
    # It is about all rows, or only those decided as one class, of one true class, or of a column's level.
    decided_as: Label | None = None
    true_class: Label | None = None
    level: tuple[str, str] | None = None
    evidence: str = ""  # Such as "3 of 120 events".
    need: str = ""  # If it is unmet, what would meet it.

    @property
    def key(self) -> str:
        return self.rate.key

    @property
    def is_certified(self) -> bool:
        return self.status == "certified"

    @property
    def is_in_force(self) -> bool:
        return self.status != "unmet"

    @property
    def most_error(self) -> float:
        return self.bound if self.rate.is_error else 1 - self.bound

    def errors(self, decided: "Decided") -> tuple[BoolArray, BoolArray]:
        """The rows that it is about, and the errors. Their share of those rows is at most ``most_error``."""
        among, wrong = self.rate.cases(decided)
        if self.decided_as is not None:
            among = among & (decided.choices == decided.decisions.index(self.decided_as))
        if self.true_class is not None:
            among = among & (decided.sample.labels == decided.sample.classes.index(self.true_class))
        return among & self.rows_of_level(decided), wrong

    def rows_of_level(self, decided: "Decided") -> BoolArray:
        """No row is known to be of its level if their column was not read."""
        if self.level is None or self.level[0] not in decided.sample.covariates:
            return np.full(len(decided.choices), self.level is None)
        column, name = self.level
        return np.asarray(level_codes(decided.sample.covariates[column], [name]) == 0)

    def interval(self, decided: "Decided", alpha: float) -> "Interval":
        """The rate on these rows."""
        return decided.guaranteed_rate(self, alpha)

    @property
    def target(self) -> str:
        """Such as "at least 90%"."""
        return f"at {'most' if self.rate.is_error else 'least'} {rate(self.bound)}"

    @property
    def statement(self) -> str:
        """Such as "the sensitivity is at least 90%"."""
        return f"the {self.rate.name}{self._where} is {self.target}"

    @property
    def breach(self) -> str:
        """Such as "sensitivity below 90%"."""
        return (
            f"{self.rate.name} {'above' if self.rate.is_error else 'below'} {rate(self.bound)}{self._where}"
        )

    @property
    def part(self) -> str:
        """The rows that it is about, such as "sex = F", or nothing for all of them."""
        names = []
        if self.level is not None:
            names.append(" = ".join(self.level))
        if self.true_class is not None:
            names.append(f"class {self.true_class}")
        if self.decided_as is not None:
            names.append(f"decided as {self.decided_as}")
        return ", ".join(names)

    @property
    def _where(self) -> str:
        text = f" among {self.rate.among}" if self.rate.is_error else ""
        if self.decided_as is not None:
            text = f" among those decided as {self.decided_as!r}"
        if self.true_class is not None:
            text += f" of class {self.true_class!r}"
        if self.level is not None:
            text += f" with {' = '.join(self.level)}"
        return text


def evidence_table(targets: Sequence[Guarantee], note: str) -> Table:
    """A line for each target, without the columns that none of them fills."""
    is_split = any(target.part for target in targets)
    columns = {
        "cases": [target.part for target in targets],
        "": [target.rate.name if is_split else target.rate.title for target in targets],
        "target": [target.target for target in targets],
        "certified": ["yes" if target.is_certified else "no" for target in targets],
        "wrong": [target.evidence for target in targets],
        "needs": [target.need for target in targets],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    rows = [list(line) for line in zip(*filled.values(), strict=True)]
    return Table("", list(filled), rows, note, text_columns=2 if is_split else 1)


def describe_need(cases: int, groups: int | None, unit: str) -> str:
    """More rows in the same few groups would not help, so with groups it is their number that is given."""
    if groups is None:
        return f"about {cases:,} {unit}"
    return f"about {groups:,} groups like these"


def rate(value: float) -> str:
    """A rate that the user chose, with all its digits."""
    return f"{100 * value:.10g}%"
