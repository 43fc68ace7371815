"""The class shares of unlabelled cases, if only the class mix has changed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntArray
from geostat.calibrators.base import Calibrator, as_calibrator, read_with
from geostat.exceptions import EstimationError, InputError, warn
from geostat.inference.design import EstimatedShares, SamplingDesign, sum_by
from geostat.inference.interval import Interval
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_fraction
from geostat.inputs.order import shuffled_rows
from geostat.inputs.sample import Sample, read_sample
from geostat.inputs.scores import read_scores
from geostat.metrics.measures import describe_rows, measure_frame, show
from geostat.tables import Summarised, Summary, Table, p_value

_LEAST_OF_A_CLASS, _LEAST_NEW, _WARN_BELOW = 5, 20, 0.01
# The rows that a predicted class needs in both samples to be tested on its own.
_LEAST_IN_CELL = 50
# EM's shares are averaged with this many rows at the old mix.
_ROWS_AT_OLD_MIX = 200
# The default map is cross-fitted if it has fewer rows than this for each parameter.
_ROWS_FOR_A_PARAMETER, _FOLDS = 20, 3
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
        notes = [test, basis]
        if self.caution:
            notes.insert(0, f"Warning: {self.caution}")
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
        A map for the classifier's outputs. By default, ``fit_regularized()`` fits one to the labelled rows,
        by cross-fitting if they are few.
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
    if fitted is not None and fitted._needs:
        raise InputError(
            "Class shares are estimated without covariates. Give a map that needs none, or no map."
        )
    sample = read_with(fitted, labels, probs, classes, freq_weights, sampling_weights, None, groups)
    _check_classes(sample)
    new = _read_new(new_probs, new_groups, sample, "probability" if fitted is None else fitted.scale)
    if fitted is None:
        old_probs, new_probs = _with_default_map(sample, new)
    else:
        old_probs, new_probs = fitted._calibrate(sample.scores), fitted._calibrate(new.scores)
    source = np.maximum(np.average(old_probs, axis=0, weights=sample.weights), 1e-12)
    # A weighting that followed a few new rows closely would hide their own error. And a class that EM all but
    # rules out must stay visible, or the correction could not bring it back.
    trust = 1 / (1 + _ROWS_AT_OLD_MIX / new.design.kish_effective_size)
    ratio = (trust * em_shares(new_probs, source) + (1 - trust) * source + 0.02 / len(source)) / source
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


def _with_default_map(labelled: Sample, new: Sample) -> tuple[FloatArray, FloatArray]:
    """Both samples' probabilities.

    A map with many parameters makes its own rows look better than new ones, which would bias the shares. Then
    each labelled row gets a map from the other folds, and each new row one of those maps at random.
    """
    # Imported here because monitoring with a saved map needs no solver.
    from geostat.model.fitting import fit_map

    def fitted_on(rows: Sample) -> Calibrator:
        return fit_map(rows, "regularized", "probability", None, progress=False).calibrator

    c = len(labelled.classes)
    if c == 2 or labelled.design.kish_effective_size >= _ROWS_FOR_A_PARAMETER * c * (c - 1):
        fitted = fitted_on(labelled)
        return fitted._calibrate(labelled.scores), fitted._calibrate(new.scores)
    old_probs, new_probs = np.empty_like(labelled.probs), np.empty_like(new.probs)
    old_folds, new_folds = _folds(labelled), _folds(new)
    for fold in range(_FOLDS):
        fitted = fitted_on(labelled.take(old_folds != fold))
        old_probs[old_folds == fold] = fitted._calibrate(labelled.scores.take(old_folds == fold))
        new_probs[new_folds == fold] = fitted._calibrate(new.scores.take(new_folds == fold))
    return old_probs, new_probs


def _folds(sample: Sample) -> IntArray:
    """Each class's rows, or groups, dealt out in turn."""
    order = shuffled_rows(sample, 0)
    order = order[np.argsort(sample.labels[order], kind="stable")]
    units = order if sample.groups is None else sample.groups[order]
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = pd.factorize(units)[0] % _FOLDS
    return folds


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


def adjusted(probs: FloatArray, ratio: FloatArray) -> FloatArray:
    """Bayes's rule, for class shares that are multiplied by ``ratio``."""
    return np.asarray(probs * ratio / (probs @ ratio)[:, None])


def em_shares(probs: FloatArray, source: FloatArray) -> FloatArray:
    """The shares of greatest likelihood. They only set the weighting, so full convergence is not needed."""
    shares = source
    for _ in range(200):
        ratio, last = shares / source, shares
        shares = ratio * ((1 / (probs @ ratio)) @ probs) / len(probs)
        if np.abs(shares - last).max() < 1e-5:
            break
    return shares


class Mixture:
    """Solves ``M shares = the new rows' mean``, where column k of M is the mean of ``old`` in class k."""

    def __init__(
        self, labelled: SamplingDesign, unlabelled: SamplingDesign, old: FloatArray, new: FloatArray
    ) -> None:
        self._labelled, self._unlabelled, means = labelled, unlabelled, class_means(old, labelled)
        own = (labelled.take(labelled.labels == k) for k in range(len(means)))
        self._class_units = np.array([each.kish_effective_size for each in own])
        if np.linalg.svd(means, compute_uv=False)[-1] < 1e-7:
            raise EstimationError(
                "The outputs do not tell some classes apart, so their shares cannot be estimated."
            )
        # Each row's own unbiased estimate of its one-hot label.
        self._old, self._new = (np.asarray(np.linalg.solve(means.T, each.T).T) for each in (old, new))
        self.solution: FloatArray = self._new.mean(axis=0)
        self.shares = _nearest_shares(self.solution, 0.5 / len(new))
        self.covariance = self._covariance(self._old, self._new)
        # Satterthwaite's: the error may rest on the few labelled cases of one class.
        sizes = np.append(self._class_units, unlabelled.kish_effective_size)
        parts = np.append(self.shares**2, 1.0) / sizes
        self.units = float(parts.sum() ** 2 / (parts**2 / np.maximum(sizes - 1, 1)).sum()) + 1

    def misfit(self, old: FloatArray, new: FloatArray) -> tuple[float, int]:
        """Wald's statistic that these further features have the mean that the shares imply, and its rank."""
        means = class_means(old, self._labelled)
        old, new = old - self._old @ means, new - self._new @ means
        variances, axes = np.linalg.eigh(self._covariance(old, new))
        varies = variances > 1e-9 / len(new)
        return float(((new.mean(axis=0) @ axes[:, varies]) ** 2 / variances[varies]).sum()), int(varies.sum())

    def _covariance(self, old: FloatArray, new: FloatArray) -> FloatArray:
        """Of the new rows' mean, less the mixture of the classes' means."""
        labelled, unlabelled = self._labelled, self._unlabelled
        labels, sizes = labelled.labels, sum_by(labelled.labels, labelled.weights)
        # Bessel's correction, for each class's mean.
        scale = self.shares / sizes / np.sqrt(1 - 1 / units_of_each_class(labelled, len(sizes)))
        means, middle = class_means(old, labelled), np.average(old, axis=0, weights=labelled.weights)
        residuals = (old - means[labels]) * scale[labels, None]
        # A small class may show no error. So each gets one more case, with the outputs of a random labelled
        # row.
        steps = (self.shares / self._class_units) ** 2
        unseen = steps.sum() * ((old - middle).T * labelled.weights @ (old - middle)) / sizes.sum()
        unseen += (means - middle).T * steps @ (means - middle)
        # So may few new rows lack a rare class. They get one more of each class, with its mean outputs.
        added = (means - new.mean(axis=0)) / unlabelled.kish_effective_size
        unseen += added.T @ added
        centred = (new - new.mean(axis=0)) / len(new) / np.sqrt(1 - 1 / unlabelled.n_units)
        return np.asarray(_outer_sum(residuals, labelled) + _outer_sum(centred, unlabelled) + unseen)


def _nearest_shares(solution: FloatArray, least: float) -> FloatArray:
    """The Euclidean projection on the simplex. A class with no share could never be predicted again."""
    least = min(least, 0.1 / len(solution))
    falling = np.sort(solution - least)[::-1]
    shift = ((np.cumsum(falling) - (1 - least * len(solution))) / np.arange(1, len(falling) + 1)).max()
    return np.asarray(np.maximum(solution - shift, least))


def units_of_each_class(design: SamplingDesign, c: int) -> FloatArray:
    return replace(design, prevalence=np.ones(c)).stratum_units


def class_means(values: FloatArray, design: SamplingDesign) -> FloatArray:
    """A line for each class."""
    members = sparse.csr_array((design.weights, (design.labels, np.arange(len(values)))))
    return np.asarray(members @ values / members.sum(axis=1)[:, None])


def rank_features(
    old: FloatArray, new: FloatArray, counts: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """The rank of the confidence within each predicted class, and its square over all of them."""
    probs, n = np.vstack([old, new]), len(old)
    predicted, confidence = probs.argmax(axis=1), probs.max(axis=1)
    sizes = np.minimum(
        sum_by(predicted[:n], counts, probs.shape[1]), sum_by(predicted[n:], None, probs.shape[1])
    )
    cell = np.unique(np.where(sizes[predicted] >= _LEAST_IN_CELL, predicted, -1), return_inverse=True)[1]
    weights = np.append(np.ones(n) if counts is None else counts, np.ones(len(new)))
    features = np.zeros((len(probs), cell.max() + 2))
    for j in range(cell.max() + 1):
        level = np.unique(confidence[cell == j], return_inverse=True)[1]
        mass = sum_by(level, weights[cell == j])
        features[cell == j, j] = ((np.cumsum(mass) - mass / 2) / mass.sum() - 0.5)[level]
    features[:, -1] = np.square(features).sum(axis=1)
    return features[:n], features[n:]


def _outer_sum(values: FloatArray, design: SamplingDesign) -> FloatArray:
    units = np.column_stack([design.unit_sums(column) for column in values.T])
    return np.asarray(units.T * design.unit_counts @ units)
