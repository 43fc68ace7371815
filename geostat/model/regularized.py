"""What ``fit_regularized`` finds: strengths chosen from the data, and no Wald inference."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pandas as pd

from geostat._moved import moved_from
from geostat._process_state import blas_threads
from geostat._progress import progress_bar
from geostat._types import FloatArray
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.posterior import is_exact, part_sizes
from geostat.estimation.random_effects import RandomEffects, shrink_effects
from geostat.estimation.rows import MemoryRows
from geostat.estimation.shrinkage import ShrunkFit, shrink
from geostat.exceptions import CalibrationWarning, InferenceError, InputError
from geostat.inference.design import FEW_UNITS
from geostat.inputs.options import check_fraction
from geostat.inputs.transform import floor_of_true_zeros
from geostat.model.fitted import REVERSAL, FittedMap, UndefinedCriterion
from geostat.model.source import MemorySource, Source
from geostat.model.terms import Terms, layout_of
from geostat.tables import Summary, Table, number

_QUIET_SECONDS = 3.0
_MOST_CLASSES_WITH_COVARIATES = 200
_PARTS = {
    "a": "the common slope, about 1",
    "v": "each class's own slope",
    "M": "slopes between classes",
    "b": "intercepts",
}
_NO_INFERENCE = (
    "fit_regularized() shrinks the map by strengths chosen from the same rows, so Wald intervals and tests "
    "would not hold their level, and none are given. Use evaluate() on held-out rows for intervals on the "
    "gain, fit() for intervals and tests on A and b, or gs.diagnostics to test calibration."
)
_NO_CRITERION = "AIC and BIC need a maximum-likelihood fit. Use fit(), or evaluate() on held-out rows."


class RegularizedFit(FittedMap):
    _effects: RandomEffects | None = None

    def __init__(self, source: MemorySource, fit: ShrunkFit, tick: Callable[[], object]) -> None:
        theta = fit.log_ratio_parameters(source.reference)
        overall, findings = source.calibrator_at(theta, fit.transform), _findings(source, fit)
        self._fit, self.effective_parameters = fit, float(fit.effective.sum())
        if source.terms is None:
            super().__init__(source, theta, overall, findings)
        else:
            terms, rows = (
                source.terms.for_every_level(),
                MemoryRows.of(source.sample, fit.transform, source.reference),
            )
            weights = source.sample.weights
            mapped = theta.reshape(rows.layout.shape) @ rows.x
            matrix = terms.matrix(source.sample.covariates, standardised=True)
            effects = shrink_effects(
                mapped, rows.labels, weights / fit.design_effect, matrix, terms.owners, tick
            )
            super().__init__(source, _with_effects(overall, terms, effects), overall, findings, terms, True)
            self._effects, self._mean_ratios = effects, np.average(rows.x[:-1], axis=1, weights=weights)
            self.effective_parameters += float(effects.effective.sum())
        self.design_effect = fit.design_effect
        self.df_model = self.effective_parameters
        self.df_resid = self.df_resid_inference = self.nobs - self.df_model

    @property
    def shrinkage(self) -> pd.DataFrame:
        columns = {
            "entries": part_sizes(len(self.calibrator.classes)).astype(int),
            "prior_sd": self._fit.deviations,
            "effective_parameters": self._fit.effective,
        }
        table = pd.DataFrame(columns, index=list(_PARTS), copy=True)
        if self._terms is None or self._effects is None:
            return table
        owners = [*(each.name for each in self._terms.covariates), "all rows"]
        names = [f"{name}: {part}" for name in owners for part in ("offsets", "slopes")]
        entries = np.outer([*np.bincount(self._terms.owners), 1], [self._layout.n_ratios, 1])
        values = entries.ravel(), self._effects.deviations.ravel(), self._effects.effective.ravel()
        return pd.concat([table, pd.DataFrame(dict(zip(columns, values, strict=True)), index=names)])

    @property
    def aic(self) -> NoReturn:
        """Refused, because the map does not maximise the likelihood."""
        raise UndefinedCriterion(_NO_CRITERION)

    @property
    def bic(self) -> NoReturn:
        """Refused, because the map does not maximise the likelihood."""
        raise UndefinedCriterion(_NO_CRITERION)

    def test_identity(self) -> NoReturn:
        """Refused, because the shrinkage was chosen from the same rows."""
        raise InferenceError(_NO_INFERENCE)

    def test_temperature(self) -> NoReturn:
        """Refused, because the shrinkage was chosen from the same rows."""
        raise InferenceError(_NO_INFERENCE)

    def test_covariates(self) -> NoReturn:
        """Refused, because the shrinkage was chosen from the same rows."""
        raise InferenceError(_NO_INFERENCE)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit on one page.

        Parameters
        ----------
        alpha
            There are no intervals, so any value but the default is refused.

        Returns
        -------
        Summary
            The method, the rows, the shrinkage, the estimates and the warnings.
        """
        check_fraction("alpha", alpha)
        if alpha != 0.05:
            raise InferenceError(f"alpha sets the level of intervals. {_NO_INFERENCE}")
        tables = [self._shrinkage_table(), self._estimates_table(self._layout.term == 0)]
        if self._terms is not None:
            tables.append(self._shifts_table(alpha))
        tables.append(self._in_sample_table(None))
        return self._page(self._method_rows(), tables, [_NO_INFERENCE])

    def _uncertainty(self) -> NoReturn:
        raise InferenceError(_NO_INFERENCE)

    def _method_rows(self) -> list[tuple[str, str]]:
        smoothing = self.calibrator.smoothing
        about = "" if is_exact(len(self.calibrator.classes)) else "about "
        effective = f"{about}{self.effective_parameters:,.1f} of {len(self._theta):,}"
        rows = [
            ("Estimator", "shrunk towards temperature scaling, with strengths chosen by the evidence"),
            ("Structure", f"full A and b; effective parameters: {effective}"),
            ("Smoothing", f"A and b act on the log-ratios of p + {smoothing:.3g}" if smoothing else "none"),
            ("Covariance", "none"),
        ]
        if self._source.size.n_groups or self._source.size.is_weighted:
            worth = f"{self.design_effect:.2f}, so the rows count as {self.nobs / self.design_effect:,.0f}"
            rows.append(("Design effect", f"{worth} independent ones"))
        return rows

    def _shrinkage_table(self) -> Table:
        rows = [
            [
                f"{part}: {_PARTS[part]}" if part in _PARTS else part,
                f"{entries:,}",
                f"{sd:.3g}",
                number(effective, 1),
            ]
            for part, entries, sd, effective in self.shrinkage.itertuples()
        ]
        note = (
            "On centred log-probabilities u, the logits are (aI + diag(v) + M) u + b. Here "
            f"a = {number(self._fit.a)}. A smaller prior sd is a stronger pull towards v = M = b = 0."
        )
        if self._terms is not None:
            note += " Covariates add offsets and slopes to that map; a prior sd of 0 leaves them out."
        return Table("Shrinkage", ["", "entries", "prior sd", "effective parameters"], rows, note)


def fit_regularized(source: Source, *, progress: bool) -> RegularizedFit:
    if not isinstance(source, MemorySource):
        raise InputError(
            "fit_regularized() needs its rows in memory. With more rows than memory holds there is little to "
            "shrink, so use fit(); or build a GeometricCalibrationModel on a random sample of the rows."
        )
    if source.size.n_groups == 1:
        raise InputError(
            "All rows are in one group, so their correlation cannot be estimated. Pass at least two groups, "
            "or leave groups= out to treat the rows as independent."
        )
    if source.terms is not None:
        c = len(source.schema.classes)
        source.terms.check_size(c * len(source.terms.for_every_level().names))
        if c > _MOST_CLASSES_WITH_COVARIATES:
            raise InputError(
                f"With covariates this fit takes at most {_MOST_CLASSES_WITH_COVARIATES} classes; there are "
                f"{c:,}. Merge rare classes, or leave the covariates out."
            )
    bar = progress_bar(progress, "Fitting", unit=" passes", delay=_QUIET_SECONDS)
    with bar, blas_threads(len(source.schema.classes)):
        lower = floor_of_true_zeros(source.sample, source.transform) if source.has_default_floor else None
        fit = shrink(source.sample, source.transform, bar.update, lower)
        return RegularizedFit(source, fit, bar.update)


def _with_effects(overall: GeometricCalibrator, terms: Terms, effects: RandomEffects) -> FloatArray:
    """The parameters of the whole map: on z in place of ``A z + b``, and with numbers in their own units."""
    owners = [terms.covariates[place] for place in terms.owners]
    means, deviations = np.array([*((each.mean, each.deviation or np.inf) for each in owners), (0, 1)]).T
    factors = effects.slopes / deviations
    offsets = effects.offsets / deviations[:, None] + np.outer(factors, overall.b)
    # The common term, and what centring took from the numbers, belong to A and b.
    constants = np.append(-means[:-1], 1.0)
    matrix, shift = overall.A * (1 + constants @ factors), overall.b + constants @ offsets
    layout = layout_of(len(overall.classes), terms, has_slopes=True)
    return layout.join(matrix, shift, offsets[:-1], factors[:-1, None, None] * overall.A)


def _findings(source: Source, fit: ShrunkFit) -> list[CalibrationWarning]:
    messages, size, slopes = [], source.size, fit.matrix[:, :-1]
    # This is the trace of A, whichever class is the reference.
    if np.trace(slopes) - slopes.sum() / len(slopes) < 0:
        messages.append(REVERSAL)
    if size.n_groups is not None and size.kish_effective_size < FEW_UNITS:
        messages.append(
            f"The {size.n_groups:,} groups count as {size.kish_effective_size:.0f} of equal size. With "
            "so few, the allowance for correlated rows is rough, and the map may be shrunk too little."
        )
    return [CalibrationWarning(message) for message in messages]


__getattr__ = moved_from(__name__)
