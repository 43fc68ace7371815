"""A fitted map with its coefficients, intervals and summary.

``results`` adds the interface of statsmodels. That library takes a second to import, which a fit from the
command line is spared.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Label
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.parameters import Layout, smallest_eigenvalue
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import CalibrationWarning, InferenceError, InputError, warn
from geostat.inputs.columns import list_names
from geostat.inputs.event import event_column
from geostat.inputs.options import check_fraction
from geostat.inputs.scores import Scores
from geostat.metrics.scores import ScoreTotals
from geostat.model.hypotheses import WaldTest
from geostat.model.source import Source
from geostat.model.terms import Terms, layout_of
from geostat.tables import Summary, Table, count, number

REVERSAL = (
    "The map reverses the scores: A has a negative eigenvalue, so the scores run against the labels. "
    "Check that the columns are matched to the right classes."
)
NO_COVARIATES = "This model has no covariates. Pass covariates= when you make it."
_TITLE = "Geometric calibration: q = ALR^-1(A ALR(p) + b)"
# Enough for a full map of six classes.
_MOST_ROWS = 30


class UndefinedCriterion(InferenceError, AttributeError):
    """An ``AttributeError`` too, so that ``hasattr(results, "aic")`` says whether there is one."""


class FittedMap(ABC):
    converged = True
    structure = "full"
    cov_type: str | None = None
    effective_parameters: float
    _use_t = False
    _terms: Terms | None = None
    _mean_ratios: FloatArray  # Where the covariates' shifts are measured.

    def __init__(
        self,
        source: Source,
        theta: FloatArray,
        overall: GeometricCalibrator,
        findings: Sequence[CalibrationWarning],
        terms: Terms | None = None,
        has_slopes: bool = False,
    ) -> None:
        """``overall`` is the map without covariates. With ``terms``, ``theta`` is the one with them."""
        self._terms, self._layout = terms, layout_of(len(overall.classes), terms, has_slopes)
        self.params = pd.Series(theta, index=source.parameter_names(self._layout), copy=True)
        self.calibrator = overall if terms is None else terms.calibrator(overall, self._layout, theta)
        self.nobs = source.nobs
        self._source, self._theta, self._findings = source, theta, tuple(findings)
        if source.absent_classes:
            absence = CalibrationWarning(
                f"No row has the label of class {list_names(source.absent_classes)}. What the map does to an "
                "absent class rests on the penalty or the structure, not on observed cases."
            )
            self._findings = (absence, *findings)
        for finding in self._findings:
            warn(finding)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from before there were covariates hold no layout.
        vars(self).update({"_layout": Layout(len(state["calibrator"].classes))} | state)

    @property
    def A(self) -> pd.DataFrame:
        """The matrix, with a row and a column for each class but the reference.

        With covariates it is that of ``params``, to which their terms are added, and so is ``b``.
        """
        others = self._source.ordered_classes[:-1]
        return pd.DataFrame(self._layout.split(self._theta)[0], index=others, columns=others, copy=True)

    @property
    def b(self) -> pd.Series:
        """The intercepts, for each class but the reference."""
        shift = self._layout.split(self._theta)[1]
        return pd.Series(shift, index=self._source.ordered_classes[:-1], name="b", copy=True)

    @property
    def smallest_eigenvalue(self) -> float:
        """The smallest eigenvalue of ``(A + A') / 2``; where covariates have slopes, for the overall map."""
        return smallest_eigenvalue(self.calibrator.A if self._layout.has_slopes else self.A.to_numpy())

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

    @abstractmethod
    def test_covariates(self) -> pd.DataFrame:
        """Test whether calibration depends on each covariate, given the others.

        Each is a joint test of the covariate's offsets, and of its slopes if it has them, with the guards of
        ``test_identity``. The p-values are not adjusted for there being several covariates.

        Returns
        -------
        DataFrame
            A line for each covariate, with ``statistic``, ``df`` and ``pvalue``. The statistic is on the
            scale of a chi-squared; with groups or weights the p-value is that of ``statistic / df`` as an F.
        """

    @shared
    def covariate_shifts(self, alpha: float = 0.05) -> pd.DataFrame:
        """How far each level moves the log-odds, from the average over its factor's levels.

        The shift is that of a case with the mean scores, with the other covariates held fixed. A number's is
        for one standard deviation more. With two classes it is the event's; with more, each class has one,
        against the mean of the others' logits.

        Returns
        -------
        DataFrame
            Indexed by ``covariate``, ``level`` and ``class``. It has ``cases``, ``shift``, the ends ``low``
            and ``high`` of its interval, which are NaN for a fit that has none, and ``slope``, the change in
            the mean of A's diagonal.
        """
        check_fraction("alpha", alpha)
        if self._terms is None:
            raise InputError(NO_COVARIATES)
        layout, source, c = self._layout, self._source, self._layout.n_classes
        keys, levels = self._terms.contrasts()
        shown = [self._event()] if c == 2 else list(range(c))
        against_rest = np.delete((c * np.eye(c) - 1) / (c - 1), source.reference, axis=1)[shown]
        base, term = layout.features
        features = (
            np.column_stack([np.zeros(len(levels)), levels])[:, term] * np.append(self._mean_ratios, 1)[base]
        )
        shift = (features @ self._theta.reshape(layout.shape).T @ against_rest.T).ravel()
        margin = self._margins(against_rest, features, alpha)
        slopes = levels @ layout.split_terms(self._theta)[1].trace(axis1=1, axis2=2) / layout.n_ratios
        lines = [(name, level, source.schema.classes[k]) for name, level, _ in keys for k in shown]
        columns = {
            "cases": np.repeat([cases for _, _, cases in keys], len(shown)),
            "shift": shift,
            "low": shift - margin,
            "high": shift + margin,
            "slope": np.repeat(slopes, len(shown)),
        }
        # Coded in the order of the lines, so that pandas takes the index as sorted.
        codes, labels = zip(*(pd.factorize(pd.Index(part)) for part in zip(*lines, strict=True)), strict=True)
        return pd.DataFrame(columns, pd.MultiIndex(labels, codes, names=["covariate", "level", "class"]))

    def _event(self, event: Label | None = None) -> int:
        schema = self._source.schema
        no_rows = Scores(np.empty((0, len(schema.classes))), schema, None, schema.from_vector)
        return event_column(no_rows, event)

    def _margins(self, rows: FloatArray, features: FloatArray, alpha: float) -> FloatArray | float:
        """Of the intervals for ``row @ matrix @ feature``, by feature and then by row."""
        try:
            uncertainty = self._uncertainty()
        except InferenceError:
            return np.nan
        contrasts = np.einsum("rj,lf->lrjf", rows, features).reshape(-1, self._layout.size)
        variances = np.vecdot(contrasts @ uncertainty.covariance, contrasts)
        # As in t_test, a contrast has the harmonic mean of its parameters' degrees of freedom.
        parts = np.square(contrasts) * uncertainty.covariance.diagonal()
        with np.errstate(divide="ignore"):
            df = parts.sum(axis=1) / (parts @ (1 / uncertainty.wald_df))
        return np.asarray(special.stdtrit(df, 1 - alpha / 2) * np.sqrt(np.maximum(variances, 0.0)))

    def predict(
        self, probs: Data = None, *, covariates: Data = None
    ) -> FloatArray | pd.DataFrame | pd.Series:
        """Calibrated probabilities.

        Parameters
        ----------
        probs
            The classifier's outputs, on the model's scale. By default, the model's own rows.
        covariates
            A frame with the model's covariates for those rows, matched by name.

        Returns
        -------
        ndarray, DataFrame or Series
            In the shape of ``probs``, and pandas if that is.
        """
        return self._source.predict(self.calibrator, probs, covariates)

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
        if size.n_censored:
            used += f"; {count(size.n_censored)} censored before the horizon"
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
        rows = [
            ("Classes", f"{list_names(calibrator.classes)} (reference {calibrator.reference!r})"),
            ("Rows", used),
            ("Floored", floored),
            ("Smallest eigenvalue", f"{number(self.smallest_eigenvalue)}, of (A + A')/2"),
        ]
        if self._terms is not None:
            rows.append(("Covariates", self._terms.describe()))
        return rows

    def _shifts_table(self, alpha: float) -> Table:
        shifts = self.covariate_shifts(alpha)
        note = (
            "The shift is the change in the class's log-odds for a case with the mean scores, from the "
            "average over the covariate's levels."
        )
        is_moved = shifts[["shift", "slope"]].ne(0).any(axis=1)
        if not is_moved.all():
            unmoved = shifts.index[~is_moved].unique("covariate")
            shifts, note = shifts[is_moved], f"{note} Nothing is shifted for {list_names(list(unmoved))}."
        if len(shifts) > _MOST_ROWS:
            note += f" These are the {_MOST_ROWS} largest of {len(shifts):,}; covariate_shifts() has all."
            shifts = shifts.iloc[np.sort(np.argsort(-shifts["shift"].abs().to_numpy())[:_MOST_ROWS])]
        headings = {"shift": "shift"}
        if shifts["low"].notna().any():
            headings |= {"low": f"[{alpha / 2:g}", "high": f"{1 - alpha / 2:g}]"}
        if self._layout.has_slopes:
            headings["slope"] = "change in slope"
        rows = [
            [*map(str, key), f"{line['cases']:,.0f}", *(number(line[name], 3) for name in headings)]
            for key, line in shifts.iterrows()
        ]
        header = ["", "level", "class", "cases", *headings.values()]
        return Table("Shifts by covariate", header if rows else (), rows, note, text_columns=3)

    def _estimates_table(self, shown: BoolArray) -> Table:
        shown, note = self._condensed(shown)
        identity = self._layout.null[shown]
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
            [f"ECE ({after.kind}, 15 bins)", number(before.ece), number(after.ece)],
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
        layout = self._layout
        if shown.sum() <= _MOST_ROWS:
            return shown, "" if shown[layout.term == 0].all() else "The structure fixes the other entries."
        main = (layout.on_diagonal | layout.is_offset).reshape(layout.shape)
        if shown[layout.term > 0].any():
            main = main.ravel() & shown
            ranks = np.argsort(np.argsort(np.where(main, layout.term, np.inf), kind="stable"))
            kept = main & (ranks < 2 * _MOST_ROWS)
            if (kept == shown).all():
                return kept, ""
            return kept, f"Only {kept.sum()} of the {shown.sum():,} are shown; params has everything."
        note = "Only the diagonal of A, and b, are shown"
        if layout.n_ratios > 20:
            main[10:] = False
            note += ", for the first 10 classes"
        others = self.calibrator.A[~np.eye(layout.n_ratios, dtype=bool)]
        note += (
            f"; params has everything. Off the diagonal, A runs from {number(others.min(), 3)} to "
            f"{number(others.max(), 3)}, with a root mean square of {number(np.sqrt(np.mean(others**2)), 3)}."
        )
        return shown & main.ravel(), note
