"""What a rule promises, in one record that its summary, the report and the monitor all read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from geostat._types import BoolArray, Label
from geostat.inference.design import FEW_UNITS

if TYPE_CHECKING:
    from geostat.inference.interval import Interval
    from geostat.rules.evaluation import Decided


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

    @property
    def qualifier(self) -> str:
        """A few words to follow "with 95% confidence". There are none if it is exact, and about rows."""
        if self.estimand == "group":
            return "with each group counted once"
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
        if self.is_weighted:
            texts.append(
                "With sampling weights the binomial tests are weighted ones, whose level is measured by "
                "simulation but not proved."
            )
        if self.n_groups is not None:
            texts.append(
                "With groups this is asymptotic, not exact: the binomial tests use an effective sample size "
                f"estimated from {self.n_groups:,} groups."
            )
            if self.n_groups < FEW_UNITS:
                texts.append("That is few, so treat it with caution.")
            texts.append(
                "It also assumes that the population has no rare groups much larger than those seen, which "
                "could hold most of the errors."
            )
        return " ".join(texts) or "This is exact in finite samples."


@dataclass(frozen=True)
class Guarantee:
    """With probability ``1 - delta``, this and the rule's other guarantees all hold.

    Its ``status`` may be other than ``"certified"``: a ``"plugin"`` target steers the rule with no guarantee,
    and an ``"unmet"`` one decides no case.
    """

    rate: Rate
    bound: float
    delta: float
    status: str = "certified"
    method: str = "Learn-then-Test"
    basis: Basis = Basis()
    decided_as: Label | None = None  # If it is only about the cases that are decided as one class.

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
        return among, wrong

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
    def _where(self) -> str:
        if self.decided_as is not None:
            return f" among those decided as {self.decided_as!r}"
        return f" among {self.rate.among}" if self.rate.is_error else ""


def rate(value: float) -> str:
    """A rate that the user chose, with all its digits."""
    return f"{100 * value:.10g}%"
