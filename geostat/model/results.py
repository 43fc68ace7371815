"""What every fit returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special, stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence
from geostat.calibrators.base import as_forecast, read_with
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.estimator import MAX_DENSE_CLASSES
from geostat.estimation.parameters import smallest_eigenvalue
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import CalibrationWarning, InferenceError, InputError, warn
from geostat.inputs.options import check_fraction
from geostat.metrics.evaluation import Evaluation, evaluate_change
from geostat.metrics.totals import ScoreTotals
from geostat.model.contrasts import by_name, separate_tests, simultaneous_test
from geostat.model.prediction import Prediction, prediction_of
from geostat.model.source import Source
from geostat.model.wald import WaldTest
from geostat.tables import Summary


class GeometricCalibrationResults(LikelihoodModelResults, ABC):
    """A fitted map with its uncertainty, as ``fit`` and ``fit_regularized`` return it.

    Where Wald inference would mislead (after ``fit_regularized``, or at an active eigenvalue bound),
    everything that rests on the covariance raises ``InferenceError``, which says why.

    Attributes
    ----------
    params
        A Series indexed ``A[j,k]`` and ``b[j]``, where j is the class of the output log-ratio.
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
    """

    converged = True
    structure = "full"
    cov_type: str | None = None
    effective_parameters: float

    def __init__(
        self,
        model: Any,
        source: Source,
        theta: FloatArray,
        calibrator: GeometricCalibrator,
        findings: Sequence[CalibrationWarning],
    ) -> None:
        super().__init__(model, pd.Series(theta, index=model.exog_names, copy=True))
        self._source, self._theta, self._findings = source, theta, tuple(findings)
        self.calibrator, self.nobs = calibrator, source.nobs
        for finding in findings:
            warn(finding)

    @property
    def A(self) -> pd.DataFrame:
        """The matrix, with a row and a column for each class but the reference."""
        others = self._source.ordered_classes[:-1]
        return pd.DataFrame(self.calibrator.A, index=others, columns=others, copy=True)

    @property
    def b(self) -> pd.Series:
        """The intercepts, for each class but the reference."""
        return pd.Series(self.calibrator.b, index=self._source.ordered_classes[:-1], name="b", copy=True)

    @property
    def smallest_eigenvalue(self) -> float:
        """The smallest eigenvalue of ``(A + A') / 2``."""
        return smallest_eigenvalue(self.calibrator.A)

    @property
    def warnings(self) -> list[str]:
        """The warnings that the fit gave. The summary repeats them."""
        return [str(finding) for finding in (self._source.census.caution, *self._findings) if finding]

    @property
    def llf(self) -> float:
        """The log-likelihood of the fitted map, without the penalty."""
        return -self._after.summed_log_loss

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
        return self._plain.cov_params(by_name(r_matrix, names), column=column, other=by_name(other, names))

    @property
    def bse(self) -> pd.Series:
        """Standard errors. They are 0 for entries that the structure fixes."""
        return pd.Series(np.sqrt(self._variances()), index=self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """Each parameter's distance from the identity map, in standard errors. NaN for fixed entries.

        Where intervals are by profile likelihood, it is the signed root of the scaled deviance.
        """
        return pd.Series(self._statistics(), index=self.params.index)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values against the identity map: 1 on the diagonal of A, and 0 elsewhere."""
        return pd.Series(2 * special.stdtr(self._df(), -np.abs(self._statistics())), index=self.params.index)

    @shared
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """An interval for each parameter, by the method that the summary names.

        Returns
        -------
        DataFrame
            The limits are in columns 0 and 1, as in statsmodels.
        """
        check_fraction("alpha", alpha)
        return pd.DataFrame(self._limits(alpha), index=self.params.index)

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
        plain, hypotheses = self._plain, by_name(r_matrix, self.params.index)
        has_own_df = self.use_t and self.cov_type != "cluster" and use_t is not False
        df = self._uncertainty().wald_df if has_own_df else None
        return separate_tests(plain, hypotheses, self._variances(), df, use_t)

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
        plain, hypotheses = self._plain, by_name(r_matrix, self.params.index)
        n_groups = self._source.census.n_groups if self.cov_type in ("cluster", "jackknife") else None
        return simultaneous_test(plain, hypotheses, self.t_test(hypotheses), n_groups, use_f, scalar)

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

    @abstractmethod
    def test_identity(self) -> WaldTest:
        """Test whether the classifier needs recalibrating.

        Returns
        -------
        WaldTest
            Of the hypothesis that the best map of the fitted structure is A = I, b = 0.
        """

    @abstractmethod
    def test_temperature(self) -> WaldTest:
        """Test whether a temperature is enough.

        Returns
        -------
        WaldTest
            Of the hypothesis that the best map of the fitted structure is A = aI, b = 0.
        """

    def predict(self, probs: Data = None) -> FloatArray | pd.DataFrame | pd.Series:
        """Calibrated probabilities.

        Parameters
        ----------
        probs
            The classifier's outputs, on the model's scale. By default, the model's own rows.

        Returns
        -------
        ndarray, DataFrame or Series
            In the shape of ``probs``, and pandas if that is.
        """
        return self._source.predict(self.calibrator, probs)

    def get_prediction(self, probs: Data = None) -> Prediction:
        """Calibrated probabilities with standard errors and intervals.

        Parameters
        ----------
        probs
            As in ``predict``.

        Returns
        -------
        Prediction
            For each row and class.
        """
        covariance, df = self._covariance(), self._uncertainty().wald_df[self._variances() > 0]
        reference = stats.t(1 / np.mean(1 / df)) if self.use_t and len(df) else stats.norm
        return prediction_of(self.calibrator, covariance, self._source.scores(probs), reference)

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
        alpha: float = 0.05,
    ) -> Evaluation:
        """Metrics before and after, with intervals, on rows that the map was not fitted on.

        Parameters
        ----------
        probs
            The classifier's outputs, on the model's scale.

        Returns
        -------
        Evaluation
            With paired differences.
        """
        sample = read_with(
            self.calibrator, labels, probs, None, freq_weights, sampling_weights, prevalence, groups
        )
        scale = self.calibrator.scale
        return evaluate_change(as_forecast(sample, scale), as_forecast(sample, scale, self.calibrator), alpha)

    @abstractmethod
    @shared
    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit on one page.

        Returns
        -------
        Summary
            The method, the rows, the coefficients, any tests, and the warnings.
        """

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
        raise InputError("This model has no terms to test. Use pvalues, test_identity() or wald_test().")

    t_test_pairwise = wald_test_terms

    def __repr__(self) -> str:
        return f"<GeometricCalibrationResults: {len(self.calibrator.classes)} classes; see .summary()>"

    @abstractmethod
    def _uncertainty(self) -> Uncertainty:
        """What every interval rests on, or an ``InferenceError`` that says why there is none."""

    def _covariance(self) -> FloatArray:
        uncertainty = self._uncertainty()
        if uncertainty.fit.profile.is_diagonal:
            raise InferenceError(
                f"With over {MAX_DENSE_CLASSES} classes the covariance of all of A and b is too large to "
                "form. Use bse, conf_int(), test_identity() and test_temperature()."
            )
        return uncertainty.covariance

    def _variances(self) -> FloatArray:
        return self._uncertainty().fit.in_full(self._uncertainty().covariance.diagonal())

    def _df(self) -> FloatArray:
        return self._uncertainty().fit.in_full(self._uncertainty().df, np.inf)

    def _statistics(self) -> FloatArray:
        uncertainty = self._uncertainty()
        statistics = [uncertainty.statistic_of(place) for place in range(uncertainty.fit.theta.size)]
        return uncertainty.fit.in_full(np.array(statistics), np.nan)

    def _limits(self, alpha: float) -> FloatArray:
        uncertainty = self._uncertainty()
        limits = np.array(
            [uncertainty.limits_of(place, alpha) for place in range(uncertainty.fit.theta.size)]
        )
        return np.column_stack([uncertainty.fit.in_full(side) for side in limits.T])

    @property
    def _plain(self) -> Any:
        """statsmodels' own array-valued results, which parse and test hypotheses."""
        plain = LikelihoodModelResults(self.model, self._theta, use_t=self.use_t)
        plain.cov_params_default = self._covariance()
        plain.df_resid = self.df_resid_inference
        return plain

    @cached_property
    def _after(self) -> ScoreTotals:
        return self._source.totals(self.calibrator)
