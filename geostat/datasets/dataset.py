"""The record that every built-in data set comes as, and the real ones.

validation/make_rand_visits.py makes their files.
"""

from dataclasses import dataclass
from importlib.resources import files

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
        # By position, since pandas takes a list of booleans for a mask of rows.
        return self.frame.iloc[:, [self.frame.columns.get_loc(name) for name in self.classes]]

    @property
    def groups(self) -> pd.Series | None:
        return self.frame.get("group")

    def __repr__(self) -> str:
        return f"<Dataset: {len(self.frame):,} rows. {self.description}>"


def load_rand_visits() -> Dataset:
    """Held-out predictions of a year's doctor visits: ``none``, ``few`` (1 to 3) or ``many`` (4 or more).

    The data are the RAND Corporation's, in the public domain, as statsmodels ships them. The classifier
    is Gaussian naive Bayes on insurance plan and health, fitted on other people's rows. It is weak, and
    over-confident. A person has up to five years of rows. The source has no identifier, so ``group``
    numbers the runs of rows with equal covariates, which may join members of a family.

    Returns
    -------
    Dataset
        Three classes, with groups.

    Examples
    --------
    >>> load_rand_visits().classes
    ('none', 'few', 'many')
    """
    with (files("geostat.datasets") / "rand_visits.csv").open("rb") as stream:
        frame = pd.read_csv(stream, keep_default_na=False)
    description = (
        "Naive Bayes predictions of doctor visits, RAND Health Insurance Experiment (public domain)."
    )
    return Dataset(frame, ("none", "few", "many"), description)


def load_rand_heavy_use() -> Dataset:
    """Held-out risks of a rare event: ``heavy`` use of doctors, against ``usual``.

    Heavy use is 14 or more visits in a year. The rows and groups are those of ``load_rand_visits``. The risks
    are from a logistic regression on insurance plan and health. The frame also has two other models' risks:
    ``balanced``, the same regression with the classes weighted equally, and ``naive_bayes``. The plan's
    ``coinsurance``, in per cent, can stand in for a site.

    Returns
    -------
    Dataset
        Two classes, with groups.

    Examples
    --------
    >>> load_rand_heavy_use().classes
    ('usual', 'heavy')
    """
    with (files("geostat.datasets") / "rand_heavy_use.csv").open("rb") as stream:
        frame = pd.read_csv(stream)
    frame.insert(1, "usual", 1 - frame["heavy"])
    description = "Risks of heavy use of doctors, RAND Health Insurance Experiment (public domain)."
    return Dataset(frame, ("usual", "heavy"), description)
