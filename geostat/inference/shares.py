"""Class shares that were estimated, and so carry an error into whatever is weighted by them."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class EstimatedShares:
    """An ``estimate`` for each class, and the ``covariance`` of its error. A ``caution`` doubts them both."""

    estimate: pd.Series
    covariance: pd.DataFrame
    caution: str | None
