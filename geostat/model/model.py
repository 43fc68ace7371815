"""The model: labelled classifier outputs, ready to be fitted."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel

from geostat._docstrings import shared
from geostat._types import CovType, Data, FloatArray, Label, Missing, Prevalence, Scale, Structure
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.estimator import Specification, check_dense_limit, estimate
from geostat.estimation.parameters import Layout
from geostat.estimation.rows import Need, Sums
from geostat.exceptions import InputError, warn
from geostat.inputs.containers import as_pandas_table, column_names
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import read_sample
from geostat.model.fitted import FittedMap
from geostat.model.fitting import fit_penalized, fit_update
from geostat.model.formula import (
    TERMS_ARE_CLASSES,
    find_column,
    may_hold_covariates,
    parse_formula,
    terms_as_classes,
)
from geostat.model.regularized import RegularizedFit, fit_regularized
from geostat.model.results import GeometricCalibrationResults, PenalizedResults, RegularizedResults
from geostat.model.source import MemorySource, Source
from geostat.model.terms import Terms, layout_of

LOOKS_LIKE_PROBABILITIES = (
    'These logits look like probabilities: every row sums to 1. If so, drop scale="logit".'
)


class GeometricCalibrationModel(LikelihoodModel):
    """Recalibration by an affine map of log-ratios: ``q = ALR^-1(A ALR(p) + b)``.

    Parameters
    ----------
    endog
        The true label of each row, or what ``gs.censored`` returns.
    exog
        The classifier's outputs: a row for each case and a column for each class, or one value for
        each case, which is the second of two classes.
    classes
        The class of each column, in order. By default the column names, or else 0 to c - 1.
    scale
        ``"probability"``, ``"logit"``, ``"percent"``, or ``"unnormalized"`` for scores that are divided by
        their row's sum. It is never guessed.
    reference
        The class that log-ratios are taken against. By default the last.
    freq_weights
        How many times each row occurred.
    sampling_weights
        The inverse of each row's chance of being sampled, up to a constant.
    prevalence
        Each class's share of the population, if rows were sampled by class.
    groups
        The patient, match or other cluster of each row. Rows of one group may be correlated.
    covariates
        A frame of other columns that calibration may depend on. Text, booleans and categories are factors,
        of at most 200 levels, and a missing level is a level. Numbers act linearly on the log-odds.
    floor
        Probabilities below it are raised to it. By default only data with zeros are touched, and the
        floor is half their smallest positive value.
    missing
        ``"raise"``, or ``"drop"`` to leave out rows with a missing value.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.load_rand_visits()
    >>> model = gs.GeometricCalibrationModel(data.labels, data.probs, groups=data.groups)
    >>> results = model.fit()
    >>> bool(results.test_identity().pvalue < 0.001)
    True
    >>> identity = [1, 0, 0, 0, 1, 0]
    >>> model.loglike(results.params) > model.loglike(identity), model.score(identity).shape
    (True, (6,))
    >>> bool((model.information(identity) == -model.hessian(identity)).all())
    True
    >>> model.predict(identity, [[0.5, 0.3, 0.2]])
    array([[0.5, 0.3, 0.2]])
    """

    def __init__(
        self,
        endog: Data,
        exog: Data,
        *,
        classes: Iterable[Any] | None = None,
        scale: Scale = "probability",
        reference: Label | None = None,
        freq_weights: Data = None,
        sampling_weights: Data = None,
        prevalence: Prevalence | None = None,
        groups: Data = None,
        covariates: Data = None,
        floor: float | None = None,
        missing: Missing = "raise",
    ) -> None:
        sample = read_sample(
            endog,
            exog,
            classes,
            freq_weights,
            sampling_weights,
            prevalence,
            groups,
            scale=scale,
            missing=missing,
            covariates=covariates,
            allow_censored=True,
        )
        self._attach(MemorySource(sample, scale, floor, reference), getattr(endog, "name", None))
        if scale == "logit" and self.exog.min() >= 0 and np.allclose(self.exog.sum(axis=1), 1, atol=0.01):
            warn(LOOKS_LIKE_PROBABILITIES)

    def _attach(self, source: Source, label_name: object) -> None:
        endog, exog, counts = np.empty(0, dtype=np.intp), np.empty((0, len(source.schema.classes))), None
        if isinstance(source, MemorySource):
            endog, exog, counts = source.sample.labels, source.sample.probs, source.sample.design.counts
        super().__init__(endog, exog, hasconst=False)
        self._source, self.freq_weights = source, counts
        self.data.ynames = str(label_name or "y")

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        *,
        classes: Iterable[Any] | None = None,
        scale: Scale = "probability",
        reference: Label | None = None,
        freq_weights: Data = None,
        sampling_weights: Data = None,
        prevalence: Prevalence | None = None,
        groups: Data = None,
        covariates: Data = None,
        floor: float | None = None,
        missing: Missing = "raise",
    ) -> Self:
        """Build the model from a data frame and a formula such as ``"obs ~ VF + F + M + L"``.

        The terms are column names, in backticks if they hold ``+`` or ``~``. The weights and
        ``groups`` may be column names too. Every term is a class's score: other columns go in ``covariates``.

        Parameters
        ----------
        formula
            The column of labels, ``~``, and the columns of scores with ``+`` between them.
        data
            A pandas, polars or Arrow table.
        classes, scale, reference, freq_weights, sampling_weights, prevalence, groups
            As for the model.
        covariates
            A list of column names, or a frame.
        floor, missing
            As for the model.

        Returns
        -------
        GeometricCalibrationModel
            Ready to be fitted.

        Examples
        --------
        >>> import geostat as gs
        >>> frame = gs.datasets.load_rand_visits().frame
        >>> gs.GeometricCalibrationModel.from_formula("label ~ none + few + many", frame).classes
        ('none', 'few', 'many')
        """
        if column_names(data) is not None and hasattr(type(data), "column_names"):
            data = as_pandas_table(data)
        label, columns = parse_formula(formula, data)
        freq_weights, sampling_weights, groups = (
            data[find_column(value, data)] if isinstance(value, str) else value
            for value in (freq_weights, sampling_weights, groups)
        )
        if isinstance(covariates, str | list | tuple):
            names = [covariates] if isinstance(covariates, str) else covariates
            chosen = [find_column(str(name), data) for name in names]
            if label in chosen:
                raise InputError(
                    f"The label {label!r} cannot be a covariate, since new cases will not have it."
                )
            covariates = data[chosen] if chosen else None
        is_doubtful = classes is None and may_hold_covariates(columns, data[label])
        try:
            model = cls(
                data[label],
                data[columns],
                classes=classes,
                scale=scale,
                reference=reference,
                freq_weights=freq_weights,
                sampling_weights=sampling_weights,
                prevalence=prevalence,
                groups=groups,
                covariates=covariates,
                floor=floor,
                missing=missing,
            )
        except InputError as error:
            if is_doubtful:
                raise InputError(f"{error} {TERMS_ARE_CLASSES}") from None
            raise
        if is_doubtful and scale in ("logit", "unnormalized"):
            warn(terms_as_classes(columns))
        return model

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes, in the order of the columns."""
        return self._source.schema.classes

    @cached_property
    def exog_names(self) -> list[str]:
        """The names of the parameters: each row of A, its entry of b, and its covariates' offsets."""
        return self._source.parameter_names(layout_of(len(self.classes), self._source.terms))

    def fit(
        self,
        lambda1: float = 0.01,
        lambda2: float = 0.01,
        *,
        penalty_scale: Literal["sum", "mean"] = "sum",
        structure: Structure = "full",
        min_eigenvalue: float | None = None,
        fix_trace: bool = False,
        cov_type: CovType | None = None,
        interactions: bool = False,
    ) -> GeometricCalibrationResults:
        """Minimise ``log loss + lambda1 ||A - I||^2 + lambda2 ||b||^2``.

        The full map takes at most 50 classes, and the smaller structures 1,000. Covariates add offsets to b,
        against each factor's first level, and the penalty is then the mean of each row's own.

        Parameters
        ----------
        lambda1, lambda2
            The penalties. With both 0, this is maximum likelihood.
        penalty_scale
            ``"sum"`` adds the penalty to the summed loss, so that it fades as rows are added. ``"mean"``
            adds it to the mean loss, and intervals then cover the penalised optimum, not the best map.
        structure
            ``"full"``, ``"diagonal"``, ``"scalar"`` (aI and b), ``"temperature"`` (aI) or
            ``"intercept"`` (b).
        min_eigenvalue
            A lower bound on the eigenvalues of ``(A + A') / 2``.
        fix_trace
            Hold the trace of A at c - 1.
        cov_type
            ``"HC0"``, ``"HC3"`` or ``"nonrobust"`` for independent rows, and ``"cluster"``, ``"CR2"`` or
            ``"jackknife"`` for groups. By default ``"HC0"`` or ``"cluster"``, unless groups or informative
            rows are too few for those to hold their level. ``results.cov_type`` says which was used.
        interactions
            Give each covariate slopes, in the ``structure`` of A, as well as offsets.

        Returns
        -------
        GeometricCalibrationResults
            The map, with its intervals and tests.

        References
        ----------
        Das, Dasgupta and Dutta, Geometric calibration and neutral zones for uncertainty-aware multi-class
        classification, arXiv:2511.20960.
        """
        spec = Specification(
            lambda1, lambda2, penalty_scale, structure, min_eigenvalue, fix_trace, cov_type, interactions
        )
        return PenalizedResults(self, fit_penalized(self._source, spec))

    def fit_update(self, alpha: float = 0.05) -> GeometricCalibrationResults:
        """Update no more than the rows call for: not at all, or b, or a common slope and b, or the full map.

        Each is tested against the widest, in turn, and the first that is not rejected is kept. The widest is
        ``"scalar"`` for two classes, for over 50, and with no more groups than the full map has parameters.

        Parameters
        ----------
        alpha
            The chance allowed of updating more than is needed.

        Returns
        -------
        GeometricCalibrationResults
            ``structure`` is ``"identity"``, ``"intercept"``, ``"scalar"`` or ``"full"``. Its intervals ignore
            the choice.

        References
        ----------
        Vergouwe et al. (2017), A closed testing procedure to select an appropriate method for updating
        prediction models.

        Examples
        --------
        >>> import geostat as gs
        >>> data = gs.datasets.simulate(3000, A=[[1, 0], [0, 1]], b=[0.8, 0])
        >>> gs.GeometricCalibrationModel(data.labels, data.probs).fit_update().structure
        'intercept'
        """
        check_fraction("alpha", alpha)
        return PenalizedResults(self, fit_update(self._source, alpha))

    def fit_regularized(self, *, progress: bool = True) -> RegularizedResults:
        """Fit the full map, shrunk towards temperature scaling as far as the data call for.

        There is nothing to tune, and the result depends neither on the order of the classes nor on the
        reference. It suits few rows or many classes, up to 3,000. It gives no Wald intervals or tests.
        Covariates get an offset and a slope for each level, shrunk towards that map.

        Parameters
        ----------
        progress
            Count the passes over the rows on standard error, once a fit has taken three seconds.

        Returns
        -------
        RegularizedResults
            The map, and how far it was shrunk.

        Examples
        --------
        >>> import geostat as gs
        >>> data = gs.datasets.simulate(300, classes=10)
        >>> results = gs.GeometricCalibrationModel(data.labels, data.probs).fit_regularized()
        >>> len(results.params), results.effective_parameters < 15
        (90, True)
        """
        return RegularizedResults(self, fit_regularized(self._source, progress=progress))

    @shared
    def loglike(self, params: Data) -> float:
        """The log-likelihood, without the penalty.

        Returns
        -------
        float
            Summed over the rows, with their weights.
        """
        return -self._sums(params, Need.GRADIENT).loss

    @shared
    def score(self, params: Data) -> FloatArray:
        """The gradient of the log-likelihood.

        Returns
        -------
        ndarray
            An entry for each parameter.
        """
        return -self._sums(params, Need.GRADIENT).gradient

    @shared
    def hessian(self, params: Data) -> FloatArray:
        """The Hessian of the log-likelihood.

        Returns
        -------
        ndarray
            A row and a column for each parameter.
        """
        check_dense_limit(len(self.classes))
        return -np.asarray(self._sums(params, Need.HESSIAN).hessian)

    @shared
    def information(self, params: Data) -> FloatArray:
        """The Fisher information.

        Returns
        -------
        ndarray
            A row and a column for each parameter.
        """
        return -self.hessian(params)

    @shared
    def predict(
        self, params: Data, exog: Data = None, *, covariates: Data = None
    ) -> FloatArray | pd.DataFrame | pd.Series:
        """The probabilities that the map with these parameters gives ``exog``, or the model's rows.

        Parameters
        ----------
        exog
            The classifier's outputs, as at the fit.
        covariates
            A frame with the model's covariates for those rows.

        Returns
        -------
        ndarray, DataFrame or Series
            In the shape and kind of ``exog``.
        """
        source, (theta, layout, terms) = self._source, self._read_params(params)
        if terms is None:
            return source.predict(source.calibrator_at(theta), exog, covariates)
        return source.predict(terms.calibrator(self._overall, layout, theta), exog, covariates)

    @cached_property
    def _overall(self) -> GeometricCalibrator:
        """The default fit without the covariates, for a row with a new level."""
        source = self._source
        return source.calibrator_at(
            estimate(source.rows, source.profile, Specification(0.01, 0.01), None).theta
        )

    def _sums(self, params: Data, need: Need) -> Sums:
        theta, layout, terms = self._read_params(params)
        return self._source.rows_for(layout, terms).sums(theta, need)

    def _read_params(self, params: Data) -> tuple[FloatArray, Layout, Terms | None]:
        """With covariates, their number tells which of the three kinds of fit they are from."""
        theta, terms = np.asarray(params, dtype=np.float64), self._source.terms
        kinds = [(terms, False)]
        if terms is not None:
            kinds += [(terms, True), (terms.for_every_level(), True)]
        for own, has_slopes in kinds:
            layout = layout_of(len(self.classes), own, has_slopes)
            if theta.shape == (layout.size,):
                return theta, layout, own
        raise InputError(f"params must hold {len(self.exog_names)} numbers, in the order of exog_names.")


class SourceModel(GeometricCalibrationModel):
    """The model on rows that are already checked."""

    def __init__(self, source: Source, label_name: object = None) -> None:
        self._attach(source, label_name)


def results_of(fitted: FittedMap) -> GeometricCalibrationResults:
    kind = RegularizedResults if isinstance(fitted, RegularizedFit) else PenalizedResults
    return kind(SourceModel(fitted._source), fitted)
