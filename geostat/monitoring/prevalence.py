"""The class shares of unlabelled cases, if only the class mix has changed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from geostat._docstrings import shared
from geostat._types import Data, FloatArray
from geostat.calibrators.base import as_calibrator, calibrate, read_with
from geostat.exceptions import InputError, warn
from geostat.inference.interval import Interval
from geostat.inference.shares import EstimatedShares
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.metrics.measures import describe_rows, measure_frame, show
from geostat.monitoring.mixture import Mixture, adjusted, em_shares, rank_features, units_of_each_class
from geostat.tables import Summarised, Summary, Table, p_value

_LEAST_OF_A_CLASS, _LEAST_NEW, _WARN_BELOW = 5, 20, 0.01
_METHOD = "adjusted count, sandwich"


@dataclass(frozen=True, repr=False, eq=False)
class PrevalenceEstimate(EstimatedShares, Summarised):
    """The result of ``estimate_prevalence``. ``shift_prevalence`` and ``fit_neutral_zone`` take it as it is.

    Attributes
    ----------
    estimate, covariance
        Each class's share of the new population, and the covariance of their errors.
    source
        Each class's share of the labelled rows.
    statistic, df, pvalue
        The test that a change of class mix alone explains the new outputs.
    alpha
        One less the intervals' level.
    caution
        The warning that the test gave, if any.
    """

    source: pd.Series
    statistic: float
    df: int
    pvalue: float
    alpha: float
    _solution: FloatArray  # Before it is brought into the simplex, which biases it.
    _units: float
    _rows: str

    def to_frame(self) -> pd.DataFrame:
        """A row for each class.

        Returns
        -------
        DataFrame
            With ``estimate``, ``low``, ``high`` and ``method``.

        Examples
        --------
        >>> import geostat as gs
        >>> old, new = gs.datasets.simulate(1000, rng=0), gs.datasets.simulate(1000, rng=1)
        >>> estimate_prevalence(old.labels, old.probs, new.probs).to_frame().shape
        (3, 4)
        """
        margins = special.stdtrit(self._units - 1, 1 - self.alpha / 2) * np.sqrt(np.diag(self.covariance))
        centre, shares = self._solution.clip(0, 1), self.estimate.to_numpy()
        lows, highs = np.clip(centre - margins, 0, shares), np.clip(centre + margins, shares, 1)
        lines = zip(self.estimate.index, shares, lows, highs, strict=True)
        intervals = {name: Interval(share, low, high, _METHOD) for name, share, low, high in lines}
        return measure_frame(intervals, ["class"])

    def summary(self) -> Summary:
        """The shares before and now, and the test.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.

        Examples
        --------
        >>> import geostat as gs
        >>> old, new = gs.datasets.simulate(1000, rng=0), gs.datasets.simulate(1000, rng=1)
        >>> estimate_prevalence(old.labels, old.probs, new.probs).summary().title
        'Class shares of 1,000 rows'
        """
        rows = [
            [str(name), f"{before:.3f}", show(Interval(*line))]
            for (name, *line), before in zip(self.to_frame().itertuples(), self.source, strict=True)
        ]
        header = ["class", "labelled rows", f"new rows [{100 * (1 - self.alpha):g}% interval]"]
        test = (
            f"Can a new class mix alone explain the new outputs? chi2({self.df}) = {self.statistic:.1f}, "
            f"p-value {p_value(self.pvalue)}. A large p-value does not show that it does: outputs alone "
            "cannot reveal every other change."
        )
        basis = (
            "These are the shares over all the new rows, so after a change give only those since. The "
            "intervals include the labelled rows' error. They assume that each class's outputs are as "
            "before."
        )
        notes = [f"Warning: {self.caution}"] * bool(self.caution) + [test, basis]
        return Summary(f"Class shares of {self._rows}", [Table("", header, rows)], notes)


@shared
def estimate_prevalence(
    labels: Data,
    probs: Data,
    new_probs: Data,
    *,
    calibrator: Any = None,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    groups: Data = None,
    new_groups: Data = None,
) -> PrevalenceEstimate:
    """Each class's share of new, unlabelled cases, given labelled ones from before the mix changed.

    The probabilities are calibrated and adjusted to the shares that EM finds. Their mean is then corrected
    by what each labelled class gives on average, which removes the bias of an imperfect map. It warns if, at
    the 1% level, no mix of the old classes gives the new outputs.

    Parameters
    ----------
    labels
        The true classes of the earlier rows, which need not be in their population's shares.
    new_probs
        The classifier's outputs for the new cases: after an alarm, only those since the change.
    calibrator
        A map for the classifier's outputs. By default, ``fit_regularized()`` fits one to the labelled rows.
    new_groups
        The groups of the new cases. It is required with ``groups``.

    Returns
    -------
    PrevalenceEstimate
        With ``to_frame()``, ``summary()`` and the test's ``pvalue``.

    References
    ----------
    Saerens, Latinne and Decaestecker (2002), for EM. Vaz, Izbicki and Stern (2019), Quantification under
    prior probability shift: the ratio estimator and its extensions.

    Examples
    --------
    The classifier is right for 80% of each class, and calls 35% of new cases positive: (35 - 20) / 60.

    >>> labels, risk = [0] * 100 + [1] * 100, [0.2] * 80 + [0.8] * 20 + [0.2] * 20 + [0.8] * 80
    >>> estimate_prevalence(labels, risk, [0.8] * 35 + [0.2] * 65).estimate.round(6).tolist()
    [0.75, 0.25]
    """
    check_fraction("alpha", alpha)
    if groups is not None and new_groups is None:
        raise InputError("The labelled rows have groups, so give those of the new rows too, as new_groups=.")
    fitted = as_calibrator(calibrator)
    sample = read_with(fitted, labels, probs, classes, freq_weights, sampling_weights, None, groups)
    _check_classes(sample)
    if fitted is None:
        # Imported here because monitoring with a saved map needs no statsmodels.
        from geostat.model.model import SourceModel
        from geostat.model.source import MemorySource

        fitted = (
            SourceModel(MemorySource(sample, "probability", None, None))
            .fit_regularized(progress=False)
            .calibrator
        )
    new = _read_new(new_probs, new_groups, sample, fitted.scale)
    old_probs, new_probs = calibrate(fitted, sample.scores), calibrate(fitted, new.scores)
    source = np.maximum(np.average(old_probs, axis=0, weights=sample.weights), 1e-12)
    # A class that EM all but rules out must stay visible, or the correction could not bring it back.
    ratio = (em_shares(new_probs, source) + 0.02 / len(source)) / source
    old_probs, new_probs = adjusted(old_probs, ratio), adjusted(new_probs, ratio)
    mixture = Mixture(sample.design, new.design, old_probs, new_probs)
    statistic, df = mixture.misfit(*rank_features(old_probs, new_probs, sample.design.counts))
    pvalue = _hotelling_pvalue(statistic, df, mixture.units)
    caution = None
    if pvalue < _WARN_BELOW:
        caution = (
            f"A change of class mix alone does not explain the new outputs (p-value {p_value(pvalue)}), so "
            "these shares, and any map or threshold moved to them, may be wrong. Label some of the new "
            "cases."
        )
        warn(caution)
    index = pd.Index(sample.classes, name="class")
    return PrevalenceEstimate(
        pd.Series(mixture.shares, index),
        pd.DataFrame(mixture.covariance, index, index),
        caution,
        pd.Series(np.bincount(sample.labels, sample.weights) / sample.weights.sum(), index),
        statistic,
        df,
        pvalue,
        alpha,
        mixture.solution,
        mixture.units,
        describe_rows(new.design),
    )


def _hotelling_pvalue(statistic: float, df: int, units: float) -> float:
    left = max(units - df, 2.0)
    return float(special.fdtrc(df, left, statistic * left / (df * (left + df - 1)))) if df else 1.0


def _check_classes(sample: Sample) -> None:
    units = units_of_each_class(sample.design, len(sample.classes))
    if scarce := [name for name, n in zip(sample.classes, units, strict=True) if n < _LEAST_OF_A_CLASS]:
        raise InputError(
            f"There are fewer than {_LEAST_OF_A_CLASS} labelled "
            f"{'rows' if sample.groups is None else 'groups'} of class {list_names(scarce)}, too few to "
            "know its outputs. Label more of them."
        )


def _read_new(probs: Data, groups: Data, sample: Sample, scale: str) -> Sample:
    """The new rows, all under one label."""
    try:
        n = len(read_scores(probs, classes=sample.scores.schema, scale=scale).values)
        if n < _LEAST_NEW:
            raise InputError(
                f"There are {n} rows, too few for a share with an interval. Pass at least {_LEAST_NEW}."
            )
        new = read_sample([sample.classes[0]] * n, probs, sample.scores.schema, groups=groups, scale=scale)
    except InputError as error:
        raise InputError(f"In new_probs: {error}") from None
    if new.design.n_units < _LEAST_OF_A_CLASS:
        raise InputError(f"The new rows are in {new.n_groups} groups. Pass at least {_LEAST_OF_A_CLASS}.")
    return new
