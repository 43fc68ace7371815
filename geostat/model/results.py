"""What every fit returns: the fitted map, as results of statsmodels."""

import copy
import warnings
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special, stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults
from statsmodels.tools.sm_exceptions import ValueWarning

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence
from geostat.calibrators.base import as_forecast, read_with
from geostat.estimation.estimator import MAX_DENSE_CLASSES
from geostat.exceptions import InferenceError, InputError
from geostat.inputs.columns import list_names
from geostat.metrics.evaluation import Evaluation, evaluate_change
from geostat.model.fitted import FittedMap
from geostat.model.hypotheses import check_enough_groups, chi2_test
from geostat.model.penalized import PenalizedFit
from geostat.model.prediction import Prediction, prediction_of
from geostat.model.regularized import RegularizedFit


class GeometricCalibrationResults(FittedMap, LikelihoodModelResults):
    """A fitted map with its uncertainty, as ``fit`` and ``fit_regularized`` return it.

    Where Wald inference would mislead (after ``fit_regularized``, or at an active eigenvalue bound),
    everything that rests on the covariance raises ``InferenceError``, which says why.

    Attributes
    ----------
    params
        A Series indexed ``A[j,k]`` and ``b[j]``, where j is the class of the output log-ratio. What a
        covariate adds to them is named as in ``b[j]:age`` and ``A[j,k]:sex[male]``.
    calibrator
        The fitted map alone: immutable, and without the training rows.
    nobs
        The number of rows used, with their counts. Sampling weights do not change it.
    cov_type
        The covariance that was asked for or chosen, or None if there is none.
    structure
        The one that was asked for, or that ``fit_update`` chose.
    effective_parameters
        The number of free parameters, less what the penalty takes away.
    converged
        Always True: a fit that fails raises an error.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(4000, classes=["a", "b", "c"], A=[[0.5, 0], [0, 0.5]])
    >>> results = gs.GeometricCalibrationModel(data.labels[:3000], data.probs[:3000]).fit()
    >>> list(results.conf_int().index), results.cov_params().shape
    (['A[a,a]', 'A[a,b]', 'b[a]', 'A[b,a]', 'A[b,b]', 'b[b]'], (6, 6))
    >>> results.test_identity().pvalue < 0.001, results.test_temperature().pvalue < 0.001
    (True, False)
    >>> bool(results.t_test("A[a,a] = 1").pvalue < 0.001)
    True
    >>> both = "b[a] = 0, b[b] = 0"
    >>> round(float(results.wald_test(both).statistic / results.f_test(both).statistic))
    2
    >>> results.predict([[0.8, 0.1, 0.1]]).round(1)
    array([[0.6, 0.2, 0.2]])
    >>> results.get_prediction([[0.8, 0.1, 0.1]]).se.round(2)
    array([[0.01, 0.01, 0.01]])
    >>> results.evaluate(data.labels[3000:], data.probs[3000:]).difference["log_loss"].high < 0
    True
    >>> results.summary().tables[2].title
    'Tests'
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"site": ["north", "south"] * 2000})
    >>> by_site = gs.GeometricCalibrationModel(data.labels, data.probs, covariates=frame).fit()
    >>> by_site.test_covariates()["df"].to_dict(), by_site.covariate_shifts().shape
    ({'site': 2.0}, (6, 5))
    """

    def __init__(self, model: Any, fitted: FittedMap) -> None:
        if fitted._layout.has_slopes:
            # statsmodels takes the parameters' names from the model, whose other fits may have fewer.
            model = copy.copy(model)
            model._attach(fitted._source, model.data.ynames)
            model.exog_names = list(fitted.params.index)
        LikelihoodModelResults.__init__(self, model, fitted.params)
        self.__dict__ |= vars(fitted) | {"_use_t": fitted._use_t}
        # statsmodels reads hypotheses such as "b[cat] = 0" with these names.
        model.data.xnames = list(self.params.index)

    @property
    def cov_params_default(self) -> FloatArray:
        """The covariance as an array, where statsmodels looks for it."""
        return self._covariance().copy()

    def cov_params(
        self, r_matrix: Data = None, column: Data = None, *, other: Data = None
    ) -> pd.DataFrame | FloatArray:
        """The covariance V of the parameters.

        Parameters
        ----------
        r_matrix
            Contrasts R, for ``R V R'``.
        column
            The names or positions of some parameters, for theirs alone.
        other
            Contrasts S, for ``R V S'``.

        Returns
        -------
        DataFrame or ndarray
            Labelled, unless contrasts or positions were given.
        """
        names = self.params.index
        labelled = partial(pd.DataFrame, index=names, columns=names, copy=True)
        if column is None and r_matrix is None and other is None:
            return labelled(self._covariance())
        if column is not None and (r_matrix is not None or other is not None):
            raise InputError("Pass either column, or r_matrix and other, but not both.")
        if column is not None and np.asarray(column).dtype.kind in "UO":
            return labelled(self._covariance()).loc[column, column]
        return self._plain.cov_params(_by_name(r_matrix, names), column=column, other=_by_name(other, names))

    def t_test(self, r_matrix: Data, *, use_t: bool | None = None) -> ContrastResults:
        """Test linear hypotheses one at a time.

        It is Wald's test, even where ``conf_int`` and ``pvalues`` are by profile likelihood.

        Parameters
        ----------
        r_matrix
            As in statsmodels: ``"A[cat,cat] = 1"``, a matrix R for ``R params = 0``, or ``(R, q)``.
        use_t
            Whether the reference is Student's t or the normal. By default, the fit's ``use_t``.

        Returns
        -------
        ContrastResults
            The record that statsmodels gives. What the structure fixes has a NaN statistic.
        """
        plain, hypotheses = self._plain, _by_name(r_matrix, self.params.index)
        has_own_df = self.use_t and self.cov_type != "cluster" and use_t is not False
        df = self._uncertainty().wald_df if has_own_df else None
        return _separate_tests(plain, hypotheses, self._variances(), df, use_t)

    def wald_test(self, r_matrix: Data, *, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """Test linear hypotheses jointly.

        It rests on the covariance alone. With few groups or few uncertain rows for each hypothesis it
        rejects too often; ``test_identity`` and ``test_temperature`` guard against that.

        Parameters
        ----------
        r_matrix
            As in ``t_test``.
        use_f
            Whether the reference is F or chi-squared. With groups, the default is Hotelling's F.
        scalar
            Whether the statistic is a number or an array. Hotelling's is always a number.

        Returns
        -------
        ContrastResults
            The record that statsmodels gives.
        """
        plain, hypotheses = self._plain, _by_name(r_matrix, self.params.index)
        n_groups = self._uncertainty().n_groups
        return _simultaneous_test(plain, hypotheses, self.t_test(hypotheses), n_groups, use_f, scalar)

    def f_test(self, r_matrix: Data) -> ContrastResults:
        """Test linear hypotheses jointly, as ``wald_test`` does with ``use_f=True``.

        Parameters
        ----------
        r_matrix
            As in ``t_test``.

        Returns
        -------
        ContrastResults
            The record that statsmodels gives.
        """
        return self.wald_test(r_matrix, use_f=True)

    def get_prediction(self, probs: Data = None, *, covariates: Data = None) -> Prediction:
        """Calibrated probabilities with standard errors and intervals.

        Parameters
        ----------
        probs, covariates
            As in ``predict``. A row with a new level or a missing number has no interval.

        Returns
        -------
        Prediction
            For each row and class.
        """
        covariance, df = self._covariance(), self._uncertainty().wald_df[self._variances() > 0]
        reference = stats.t(1 / np.mean(1 / df)) if self.use_t and len(df) else stats.norm
        scores = self._source.scores(self.calibrator, probs, covariates)
        return prediction_of(self.calibrator, self._terms, self._layout, covariance, scores, reference)

    @shared
    def evaluate(
        self,
        labels: Data,
        probs: Data,
        *,
        freq_weights: Data = None,
        sampling_weights: Data = None,
        prevalence: Prevalence | None = None,
        groups: Data = None,
        covariates: Data = None,
        alpha: float = 0.05,
    ) -> Evaluation:
        """Metrics before and after, with intervals, on rows that the map was not fitted on.

        Parameters
        ----------
        probs
            The classifier's outputs, on the model's scale.
        covariates
            As in ``predict``.

        Returns
        -------
        Evaluation
            With paired differences.
        """
        self.calibrator._check_takes(covariates)
        design = freq_weights, sampling_weights, prevalence, groups
        sample = read_with(self.calibrator, labels, probs, None, *design, covariates, allow_censored=True)
        scale = self.calibrator.scale
        return evaluate_change(as_forecast(sample, scale), as_forecast(sample, scale, self.calibrator), alpha)

    def save(self, *args: object, **kwargs: object) -> NoReturn:
        """Refused, because statsmodels would pickle the training rows."""
        raise InputError("Use gs.save(results, path) and gs.load(path), which keep the map as JSON.")

    @classmethod
    def load(cls, *args: object, **kwargs: object) -> NoReturn:
        """Refused, because loading a pickle runs code."""
        raise InputError("Use gs.load(path), which reads the JSON that gs.save wrote.")

    def remove_data(self) -> NoReturn:
        """Refused: ``calibrator`` is the map without the data."""
        raise InputError("Keep results.calibrator, which holds no training rows.")

    def wald_test_terms(self, *args: object, **kwargs: object) -> NoReturn:
        """Refused, because the model has no formula terms, and 0 is the wrong null for A."""
        raise InputError(
            "This model has no formula terms. Use test_covariates(), test_identity() or wald_test()."
        )

    t_test_pairwise = wald_test_terms

    def __repr__(self) -> str:
        return f"<GeometricCalibrationResults: {len(self.calibrator.classes)} classes; see .summary()>"

    def _covariance(self) -> FloatArray:
        uncertainty = self._uncertainty()
        if uncertainty.fit.layout.is_diagonal:
            raise InferenceError(
                f"With over {MAX_DENSE_CLASSES} classes the covariance of all of A and b is too large to "
                "form. Use bse, conf_int(), test_identity() and test_temperature()."
            )
        return uncertainty.covariance

    @property
    def _plain(self) -> Any:
        """statsmodels' own array-valued results, which parse and test hypotheses."""
        plain = LikelihoodModelResults(self.model, self._theta, use_t=self.use_t)
        plain.cov_params_default = self._covariance()
        plain.df_resid = self.df_resid_inference
        return plain


class PenalizedResults(GeometricCalibrationResults, PenalizedFit):
    """What ``fit`` and ``fit_update`` return."""


class RegularizedResults(GeometricCalibrationResults, RegularizedFit):
    """What ``fit_regularized`` returns: ``GeometricCalibrationResults`` with no Wald inference.

    Attributes
    ----------
    shrinkage
        For each of the parts a, v, M and b: its number of entries, the prior standard deviation that was
        chosen, and its effective number of parameters. Each covariate's offsets and slopes follow,
        and then those that all rows share.
    design_effect
        How many rows counted as one independent row. It is 1 without groups or sampling weights.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(300)
    >>> results = gs.GeometricCalibrationModel(data.labels, data.probs).fit_regularized()
    >>> list(results.shrinkage.index), results.summary().tables[1].title
    (['a', 'v', 'M', 'b'], 'Shrinkage')
    """


def _by_name(r_matrix: Data, names: pd.Index) -> Data:
    """Contrasts labelled with the parameters' names, put in the parameters' order."""
    if isinstance(r_matrix, tuple) and len(r_matrix) == 2:
        return _by_name(r_matrix[0], names), r_matrix[1]
    if isinstance(r_matrix, pd.DataFrame | pd.Series):
        labelled = r_matrix.to_frame().T if isinstance(r_matrix, pd.Series) else r_matrix
        if any(isinstance(name, str) for name in labelled.columns):
            unknown = [name for name in labelled.columns if name not in names]
            if unknown:
                raise InputError(f"No parameter is named {list_names(unknown)}. See params.index.")
            labelled = labelled.reindex(columns=names, fill_value=0.0)
        return labelled.to_numpy()
    return r_matrix


def _separate_tests(
    plain: LikelihoodModelResults,
    hypotheses: Data,
    variances: FloatArray,
    parameter_df: FloatArray | None,
    use_t: bool | None,
) -> ContrastResults:
    """A t test of each hypothesis. ``parameter_df`` is for parameters whose degrees of freedom differ."""
    with np.errstate(invalid="ignore"):
        result = plain.t_test(hypotheses, use_t=use_t)
    # What the structure fixes has no variance, though rounding can leave a trace of either sign.
    uncorrelated = plain.t_test(hypotheses, cov_p=np.diag(variances))
    is_fixed = np.reshape(~(result.sd > 1e-7 * uncorrelated.sd), np.shape(result.pvalue))
    if parameter_df is not None:
        # Each hypothesis has the harmonic mean of its parameters' degrees of freedom, by their variances.
        scaled = plain.t_test(hypotheses, cov_p=np.diag(variances / parameter_df))
        df = np.reshape((uncorrelated.sd / np.maximum(scaled.sd, 1e-300)) ** 2, np.shape(result.pvalue))
        result.dist_args, result.df_denom = (df,), df
        result.pvalue = 2 * special.stdtr(df, -np.abs(np.reshape(result.tvalue, df.shape)))
    if is_fixed.any():
        result.sd = np.where(is_fixed.reshape(np.shape(result.sd)), 0.0, result.sd)
        result.statistic = result.tvalue = np.where(is_fixed, np.nan, result.statistic)
        result.pvalue = np.where(is_fixed, np.nan, result.pvalue)
    return result


def _simultaneous_test(
    plain: LikelihoodModelResults,
    hypotheses: Data,
    separate: ContrastResults,
    n_groups: int | None,
    use_f: bool | None,
    scalar: bool,
) -> ContrastResults:
    """One test of all the hypotheses, refused if their ``separate`` tests show one that cannot be tested."""
    each = np.atleast_1d(separate.pvalue)
    check_enough_groups(each.size, n_groups)
    with warnings.catch_warnings(action="ignore", category=ValueWarning):
        chi2 = plain.wald_test(hypotheses, use_f=False, scalar=True)
    # statsmodels would drop such hypotheses, even false ones, and test the rest.
    if np.isnan(each).any() or chi2.df_denom < each.size:
        raise InferenceError(
            "Some of these hypotheses repeat others, or concern what the fit holds fixed or cannot "
            "estimate. Leave those out."
        )
    if n_groups is None or use_f is False:
        return plain.wald_test(hypotheses, use_f=use_f, scalar=scalar)
    hotelling = chi2_test(chi2.statistic, each.size, n_groups)
    return ContrastResults(F=hotelling.statistic, df_denom=hotelling.df_denom, df_num=hotelling.df)
