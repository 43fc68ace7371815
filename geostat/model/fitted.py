"""A fitted map with its coefficients, intervals and summary.

``results`` adds the interface of statsmodels. That library takes a second to import, which a fit from the
command line is spared.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.parameters import smallest_eigenvalue
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import CalibrationWarning, warn
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_fraction
from geostat.metrics.scores import ScoreTotals
from geostat.model.hypotheses import WaldTest
from geostat.model.source import Source
from geostat.tables import Summary, Table, count, number

REVERSAL = (
    "The map reverses the scores: A has a negative eigenvalue, so the scores run against the labels. "
    "Check that the columns are matched to the right classes."
)
_TITLE = "Geometric calibration: q = ALR^-1(A ALR(p) + b)"
# Enough for a full map of six classes.
_MOST_ROWS = 30


class FittedMap(ABC):
    converged = True
    structure = "full"
    cov_type: str | None = None
    effective_parameters: float
    _use_t = False

    def __init__(
        self,
        source: Source,
        theta: FloatArray,
        calibrator: GeometricCalibrator,
        findings: Sequence[CalibrationWarning],
    ) -> None:
        self.params = pd.Series(theta, index=source.parameter_names, copy=True)
        self.calibrator, self.nobs = calibrator, source.nobs
        self._source, self._theta, self._findings = source, theta, tuple(findings)
        if source.absent_classes:
            absence = CalibrationWarning(
                f"No row has the label of class {list_names(source.absent_classes)}. What the map does to an "
                "absent class rests on the penalty or the structure, not on observed cases."
            )
            self._findings = (absence, *findings)
        for finding in self._findings:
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
        return [str(finding) for finding in (self._source.size.caution, *self._findings) if finding]

    @property
    def llf(self) -> float:
        """The log-likelihood of the fitted map, without the penalty."""
        return -self._after.summed_log_loss

    @property
    @abstractmethod
    def aic(self) -> float:
        """Akaike's criterion, ``-2 llf + 2 k``. Refused for shrunk maps, groups and sampling weights."""

    @property
    @abstractmethod
    def bic(self) -> float:
        """Schwarz's criterion, ``-2 llf + k log(nobs)``. Refused where ``aic`` is."""

    @property
    def bse(self) -> pd.Series:
        """Standard errors. They are 0 for entries that the structure fixes."""
        return pd.Series(np.sqrt(self._variances()), index=self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """Each parameter's distance from the identity map, in standard errors. NaN for fixed entries.

        Where intervals are by profile likelihood, it is the signed root of the scaled deviance.
        """
        uncertainty = self._uncertainty()
        layout = uncertainty.fit.layout
        statistics = np.array([uncertainty.statistic_of(place) for place in range(layout.size)])
        return pd.Series(layout.in_full(statistics, np.nan), index=self.params.index)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values against the identity map: 1 on the diagonal of A, and 0 elsewhere."""
        uncertainty = self._uncertainty()
        df = uncertainty.fit.layout.in_full(uncertainty.df, np.inf)
        return 2 * special.stdtr(df, -self.tvalues.abs())

    @shared
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """An interval for each parameter, by the method that the summary names.

        Returns
        -------
        DataFrame
            The limits are in columns 0 and 1, as in statsmodels.
        """
        check_fraction("alpha", alpha)
        uncertainty = self._uncertainty()
        layout = uncertainty.fit.layout
        limits = np.array([uncertainty.limits_of(place, alpha) for place in range(layout.size)])
        return pd.DataFrame(np.column_stack([layout.in_full(side) for side in limits.T]), self.params.index)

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

    @abstractmethod
    @shared
    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit on one page.

        Returns
        -------
        Summary
            The method, the rows, the coefficients, any tests, and the warnings.
        """

    @abstractmethod
    def _uncertainty(self) -> Uncertainty:
        """What every interval rests on, or an ``InferenceError`` that says why there is none."""

    def _variances(self) -> FloatArray:
        uncertainty = self._uncertainty()
        return uncertainty.fit.layout.in_full(uncertainty.covariance.diagonal())

    @cached_property
    def _after(self) -> ScoreTotals:
        return self._source.totals(self.calibrator)

    def _page(self, method: list[tuple[str, str]], tables: list[Table], notes: list[str]) -> Summary:
        heading = Table("", (), [*method, *self._data_rows()], text_columns=2)
        cautions = [f"Warning: {message}" for message in self.warnings]
        return Summary(_TITLE, [heading, *tables], [*cautions, *notes])

    def _data_rows(self) -> list[tuple[str, str]]:
        calibrator, size = self.calibrator, self._source.size
        used = f"{size.n_rows:,} used, {size.n_dropped:,} dropped"
        if size.has_counts:
            used += f"; {count(self.nobs)} with their weights"
        if size.is_weighted:
            used += f"; weighted, effective size {size.effective_size:,.0f}"
        if size.n_groups is not None:
            used += f"; {size.n_groups:,} groups"
        if calibrator.scale == "logit":
            floored = "none: the input is logits"
        elif size.n_floored or not calibrator.floor_zeros_only:
            floored = f"{size.n_floored:,} cells raised to {calibrator.floor:.3g}"
        else:
            floored = "0 cells: there are no zeros"
        return [
            ("Classes", f"{list_names(calibrator.classes)} (reference {calibrator.reference!r})"),
            ("Rows", used),
            ("Floored", floored),
            ("Smallest eigenvalue", f"{number(self.smallest_eigenvalue)}, of (A + A')/2"),
        ]

    def _estimates_table(self, shown: BoolArray) -> Table:
        shown, note = self._condensed(shown)
        identity = self._source.layout.null[shown]
        rows = [
            [str(name), number(value), f"{null:g}"]
            for (name, value), null in zip(self.params[shown].items(), identity, strict=True)
        ]
        return Table("Coefficients, without intervals", ["", "coef", "identity"], rows, note)

    def _in_sample_table(self, optimism: float | None, *, understated: bool = False) -> Table:
        before, after = self._source.totals_before, self._after
        corrected = number(after.log_loss + optimism) if optimism is not None else "n/a"
        rows = [
            ["Accuracy", number(before.accuracy), number(after.accuracy)],
            ["Log loss", number(before.log_loss), number(after.log_loss)],
            ["  corrected for optimism", number(before.log_loss), corrected],
            ["Brier score", number(before.brier_score), number(after.brier_score)],
            ["ECE (top-label, 15 bins)", number(before.ece), number(after.ece)],
            ["  if perfectly calibrated", number(before.ece_if_calibrated), number(after.ece_if_calibrated)],
        ]
        note = "These rows fitted the map, so 'after' flatters it; use evaluate() on held-out rows."
        if optimism is None:
            note += " Takeuchi's correction for optimism does not hold for this fit."
        else:
            note += " The corrected log loss is Takeuchi's estimate for new rows"
            note += ", and is still too low for a map that overfits." if understated else "."
        if math.isinf(before.log_loss):
            note += " The log loss before is infinite because some true class was given probability 0."
        if self._source.size.n_groups and before.design_effect is None:
            note += " The ECE if perfectly calibrated treats the rows as independent."
        return Table("In-sample metrics", ["", "before", "after"], rows, note)

    def _condensed(self, shown: BoolArray) -> tuple[BoolArray, str]:
        """At most a page of parameters: the diagonal and b of a large map, for as many classes as fit."""
        if shown.sum() <= _MOST_ROWS:
            return shown, "" if shown.all() else "The structure fixes the other entries."
        c = len(self.calibrator.classes)
        main = np.eye(c - 1, c, dtype=bool)
        main[:, -1] = True
        note = "Only the diagonal of A, and b, are shown"
        if c - 1 > 20:
            main[10:] = False
            note += ", for the first 10 classes"
        others = self.calibrator.A[~np.eye(c - 1, dtype=bool)]
        note += (
            f"; params has everything. Off the diagonal, A runs from {number(others.min(), 3)} to "
            f"{number(others.max(), 3)}, with a root mean square of {number(np.sqrt(np.mean(others**2)), 3)}."
        )
        return shown & main.ravel(), note
