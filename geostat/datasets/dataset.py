"""The record that every built-in data set comes as."""

from dataclasses import dataclass

import pandas as pd

from geostat.calibrators import GeometricCalibrator


@dataclass(frozen=True, repr=False)
class Dataset:
    """A classifier's outputs with true labels.

    Attributes
    ----------
    frame
        Everything as one table: ``label``, a column for each class, and any ``group`` and subgroups.
    true_map
        For simulated data, the map whose output the labels were drawn from.
    classes
        The labels, in the order of their columns.
    description
        Where the rows are from, or that they are simulated.
    labels, probs, groups
        Those columns of the frame. ``groups`` is None if it has none.
    """

    frame: pd.DataFrame
    classes: tuple[str | int | float, ...]
    description: str
    true_map: GeometricCalibrator | None = None

    @property
    def labels(self) -> pd.Series:
        return self.frame["label"]

    @property
    def probs(self) -> pd.DataFrame:
        return self.frame[list(self.classes)]

    @property
    def groups(self) -> pd.Series | None:
        return self.frame.get("group")

    def __repr__(self) -> str:
        return f"<Dataset: {len(self.frame):,} rows. {self.description}>"
