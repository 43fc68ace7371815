"""One threshold, with the evidence that it was chosen on."""

import math
from dataclasses import dataclass

from geostat.exceptions import InputError
from geostat.inputs.options import check_fraction


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A threshold on R for all cases, or for those of one predicted class. None defers them all.

    Attributes
    ----------
    threshold, alpha
        The least R that is automated, and the error allowed.
    cases, automated, errors
        The rows that it was chosen on, and what it did there. If nothing was certified, they describe the
        threshold that came closest.
    cases_needed
        Then, roughly how many rows would do at its rates.
    """

    threshold: float | None
    alpha: float | None
    cases: float
    automated: float
    errors: float
    cases_needed: int | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must lie between 0 and 1, not {self.threshold!r}.")
        if self.alpha is not None:
            check_fraction("alpha", self.alpha)

    @property
    def cut(self) -> float:
        """The threshold, or infinity if there is none."""
        return math.inf if self.threshold is None else self.threshold
