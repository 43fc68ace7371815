"""What ``fit`` finds: a map under a fixed penalty, with Wald inference, and what its user must be told."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from geostat._moved import moved_from
from geostat._types import FloatArray
from geostat.estimation.estimator import Estimate
from geostat.estimation.uncertainty import SMALL_SAMPLE, Uncertainty
from geostat.exceptions import CalibrationWarning, InferenceError, InputError, OverfitWarning, warn
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_fraction
from geostat.inputs.transform import true_zeros_caution
from geostat.model.fitted import NO_COVARIATES, REVERSAL, FittedMap, UndefinedCriterion
from geostat.model.hypotheses import RAO_SCOTT, WaldTest, is_thin, joint_test, of_contrasts, quadratic_form
from geostat.model.source import MemorySource, SampleSize, Source
from geostat.tables import Summary, Table, number, p_value

# Estimating k parameters from n rows costs about k / 2n in log loss. Warn past this share of the loss.
_OVERFIT_SHARE = 0.1
_STRUCTURES = {
    "full": "full A and b",
    "diagonal": "diagonal A, and b",
    "scalar": "A = aI, and b",
    "temperature": "A = aI, b = 0",
    "intercept": "A = I, and b",
    "identity": "no update: A = I, b = 0",
}
_LEAST_EVENTS = 5
_LEAST_LEVEL_GROUPS = 5
_COVARIANCES = {
    "HC0": "sandwich (HC0)",
    "HC3": "sandwich with leverages (HC3)",
    "jackknife": "jackknife, refitted without each group, and t with Satterthwaite's df",
    "CR2": "bias-reduced cluster sandwich (CR2), and t with Satterthwaite's df",
    "cluster": "cluster sandwich, with t({df:g}) and F references",
    "nonrobust": "nonrobust: assumes that the true map is affine",
}


class PenalizedFit(FittedMap):
    def __init__(
        self,
        source: Source,
        uncertainty: Uncertainty,
        choice: Mapping[str, WaldTest] | None = None,
        overall: Estimate | None = None,
    ) -> None:
        """``choice`` is the closed test that picked the structure; ``overall``, the fit less covariates."""
        fit = uncertainty.fit
        overall = overall or fit
        calibrator = source.calibrator_at(overall.layout.in_full(overall.theta))
        findings = _findings(source, uncertainty, overall)
        theta = fit.layout.in_full(fit.theta)
        super().__init__(source, theta, calibrator, findings, source.terms, fit.layout.has_slopes)
        self._mean_ratios = overall.profile.gram[-1, :-1] / overall.profile.nobs
        self._spec, self._fit, self._errors = uncertainty.spec, fit, uncertainty
        self._n_groups = uncertainty.n_groups
        self.structure, self._choice = uncertainty.spec.structure, choice
        self.cov_type = uncertainty.cov_type
        self.effective_parameters = fit.effective_parameters
        self.df_model = fit.free.count
        self.df_resid = self.nobs - fit.free.count
        self._use_t = self._n_groups is not None or (self.cov_type == "HC3" and source.size.is_weighted)
        self.df_resid_inference = self.df_resid if self._n_groups is None else self._n_groups - 1

    @property
    def supports_intervals(self) -> bool:
        """Whether the rows determine the map well enough for its intervals to be worth reporting."""
        fit = self._fit
        is_irregular = fit.is_separated or fit.is_collinear or is_overfitted(fit)
        is_irregular |= any("zeros look true" in message for message in self.warnings)
        return not is_irregular and fit.events_per_parameter >= _LEAST_EVENTS

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self._likelihood_parameters()

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * self._likelihood_parameters()

    def _likelihood_parameters(self) -> float:
        """The number of free parameters, if the map is as good as the maximum of a true likelihood."""
        fit, size = self._fit, self._source.size
        if size.is_weighted or size.n_groups is not None:
            raise UndefinedCriterion(
                "AIC and BIC need the likelihood of independent, unweighted rows. With groups, sampling "
                "weights or censoring, use the summary's log loss corrected for optimism, or evaluate() on "
                "held-out rows."
            )
        is_shrunk = self.effective_parameters < 0.95 * self.df_model
        if is_shrunk or fit.bound_is_active or fit.is_separated:
            raise UndefinedCriterion(
                "AIC and BIC need a maximum-likelihood fit, but this map rests on its penalty or its bound. "
                "Use evaluate() on held-out rows."
            )
        return self.df_model

    def test_identity(self) -> WaldTest:
        if self._fit.free.count == 0:
            raise InferenceError("The constraints fix the map at the identity, so there is nothing to test.")
        return self._test(np.eye(self._fit.free.count))

    def test_temperature(self) -> WaldTest:
        spec, free = self._spec, self._fit.free
        if spec.fix_trace or spec.structure in ("temperature", "intercept"):
            raise InferenceError("The fitted maps are not a wider family than temperature scaling.")
        if spec.penalty_scale == "mean" and (spec.lambda1 or spec.lambda2):
            raise InferenceError(
                'A penalty on the mean loss bends a true temperature away from aI. Use penalty_scale="sum".'
            )
        contrasts = null_space(free.restrict(self._fit.layout.null)[None, :]).T
        test = self._test(contrasts)
        # A tenth of the statistic's standard deviation takes a size of 5% to about 6.5%.
        if self._pull_from_temperature(contrasts) > 0.1 * np.sqrt(2 * len(contrasts)):
            raise InferenceError(
                "The penalty is strong enough to bend a true temperature away from aI. "
                "Lower lambda1 and lambda2 to test this."
            )
        return test

    def test_covariates(self) -> pd.DataFrame:
        lines: dict[str, tuple[float, float, float]] = {}
        for name, contrasts in self._covariate_contrasts().items():
            try:
                test = self._test(contrasts)
            except InferenceError as error:
                warn(f"The covariate {name!r} is not tested. {error}")
                lines[name] = np.nan, len(contrasts), np.nan
            else:
                chi2 = test.statistic if test.df_denom is None else test.statistic * test.df
                lines[name] = chi2, test.df, test.pvalue
        table = pd.DataFrame.from_dict(lines, "index", float, ["statistic", "df", "pvalue"])
        return table.rename_axis("covariate")

    def _covariate_contrasts(self) -> dict[str, FloatArray]:
        """For each covariate, a line that picks each of its free parameters."""
        if self._terms is None:
            raise InputError(NO_COVARIATES)
        free, owners = self._fit.free, np.append(-1, self._terms.owners)[self._layout.term]
        return {
            each.name: np.eye(free.count)[free.restrict((owners == place).astype(float)) != 0]
            for place, each in enumerate(self._terms.covariates)
        }

    def _test(self, contrasts: FloatArray) -> WaldTest:
        return joint_test(self._uncertainty(), self._source.size, contrasts)

    def summary(self, alpha: float = 0.05) -> Summary:
        check_fraction("alpha", alpha)
        fit = self._fit
        is_irregular = fit.is_separated or fit.bound_is_active or self.nobs <= self.df_model
        corrected = None if is_irregular else fit.optimism / self.nobs
        tables = []
        if self.df_model or self._choice is None:
            tables.append(self._coefficients(alpha))
        if self._terms is not None:
            tables.append(self._shifts_table(alpha))
        tables.append(self._tests() if self._choice is None else self._closed_test(self._choice))
        tables.append(self._in_sample_table(corrected, understated=is_overfitted(fit)))
        return self._page(self._method_rows(), tables, self._notes())

    def _uncertainty(self) -> Uncertainty:
        if self._fit.bound_is_active:
            raise InferenceError(
                "The eigenvalue bound is active, so the estimate is not asymptotically normal and Wald "
                "intervals and tests do not apply. Fit without min_eigenvalue to get them."
            )
        return self._errors

    def _pull_from_temperature(self, contrasts: FloatArray) -> float:
        """What the penalty adds to the mean of the test's statistic, if a temperature is the truth.

        To first order, it shrinks a departure u from the identity to ``(H + P)^-1 H u``.
        """
        fit, identity = self._fit, self._fit.layout.null
        shrunk = fit.bread @ (np.asarray(fit.sums.hessian) @ identity)
        departure = shrunk * float(identity @ (fit.theta - identity)) / max(float(identity @ shrunk), 1e-200)
        bias = contrasts @ fit.free.restrict(departure)
        return quadratic_form(bias, of_contrasts(fit, contrasts, fit.model_covariance))[0]

    def _method_rows(self) -> list[tuple[str, str]]:
        spec = self._spec
        loss = "summed" if spec.penalty_scale == "sum" else "mean"
        estimator = f"{loss} log loss + {spec.lambda1:g} |A - I|^2 + {spec.lambda2:g} |b|^2"
        structure = [_STRUCTURES[spec.structure]]
        if spec.fix_trace:
            structure.append("trace fixed")
        if spec.min_eigenvalue is not None:
            state = "active" if self._fit.bound_is_active else "not active"
            structure.append(f"eigenvalues at least {spec.min_eigenvalue:g} ({state})")
        errors = self._errors
        covariance = _COVARIANCES[errors.cov_type].format(df=self.df_resid_inference)
        if self._source.size.is_weighted:
            covariance = f"design-based {covariance}"
        if spec.cov_type is None and errors.cov_type in ("HC3", "jackknife"):
            scarce = "groups" if errors.has_few_groups or errors.has_small_level else "informative rows"
            covariance += f"; chosen as {scarce} are few"
        return [
            ("Estimator", estimator if spec.lambda1 or spec.lambda2 else "maximum likelihood"),
            ("Structure", f"{'; '.join(structure)}; free parameters: {self.df_model}"),
            ("Covariance", "none" if self._fit.bound_is_active else covariance),
        ]

    def _coefficients(self, alpha: float) -> Table:
        layout, basis = self._fit.layout, self._fit.free.basis
        is_free = np.ones(layout.size, dtype=bool) if basis is None else np.asarray(basis.any(axis=1))
        if self._spec.structure in ("scalar", "temperature"):
            # The first row of the matrix has the slopes that all rows share.
            is_free[layout.columns.shape[1] :] &= layout.is_offset[layout.columns.shape[1] :]
        shown = layout.in_full(is_free) > 0
        if self._fit.bound_is_active:
            return self._estimates_table(shown)
        methods = dict.fromkeys(self._errors.method_of(int(place)) for place in np.flatnonzero(is_free))
        shown, note = self._condensed(shown)
        limits, letter = self.conf_int(alpha), "t" if self._use_t else "z"
        columns = [self.params, self.bse, layout.in_full(layout.null), self.tvalues, self.pvalues, limits]
        rows = [
            [
                name,
                number(value),
                number(se),
                f"{null:g}",
                number(z, 2),
                p_value(p),
                number(low),
                number(high),
            ]
            for name, (value, se, null, z, p, low, high) in zip(
                self.params.index[shown], np.column_stack(columns)[shown], strict=True
            )
        ]
        header = [
            "",
            "coef",
            "std err",
            "H0",
            letter,
            f"P>|{letter}|",
            f"[{alpha / 2:g}",
            f"{1 - alpha / 2:g}]",
        ]
        note = f"Intervals: {' or '.join(methods)}. {note}".strip()
        return Table("Coefficients, tested against the identity map", header, rows, note)

    def _closed_test(self, tests: Mapping[str, WaldTest]) -> Table:
        rows = [
            [
                f"H0: {_STRUCTURES[name]}",
                f"{test.distribution} = {number(test.statistic, 2)}",
                p_value(test.pvalue),
            ]
            for name, test in tests.items()
        ]
        note = (
            "Each is tested against the widest map, and the first that is not rejected is kept. That does "
            "not show that it is right. The chosen fit's intervals and tests ignore this choice, so they are "
            "too optimistic."
        )
        return Table("Closed test", ["", "statistic", "p-value"], rows, note)

    def _tests(self) -> Table:
        rows, reasons, methods = [], [], set()
        questions: dict[str, Callable[[], WaldTest]] = {
            "Does it need recalibrating? H0: A = I, b = 0": self.test_identity,
            "Is a temperature enough?    H0: A = aI, b = 0": self.test_temperature,
        }
        if self._terms is not None:
            for name, contrasts in self._covariate_contrasts().items():
                questions[f"Does it depend on {name}? H0: no"] = partial(self._test, contrasts)
        for question, run in questions.items():
            try:
                test = run()
            except InferenceError as error:
                rows.append([question, "n/a", "n/a"])
                reasons.append(f"n/a: {error}")
            else:
                statistic = f"{test.distribution} = {number(test.statistic, 2)}"
                rows.append([question, statistic, p_value(test.pvalue)])
                methods.add(test.covariance)
        note = "A small p-value speaks against H0. A large one does not show that H0 holds."
        if self._terms is not None:
            note += " The first two hypotheses also say that no covariate matters."
        if RAO_SCOTT in methods:
            note += " As rows are weighted, or groups few for the parameters, the test is the Rao-Scott one."
        is_joint, is_weighted = bool(methods - set(SMALL_SAMPLE)), self._source.size.is_weighted
        if is_thin(self._errors) and self.cov_type != "nonrobust" and is_joint and not is_weighted:
            note += (
                " Uncertain rows are few for this many parameters, so each test gives the larger p-value "
                "of the sandwich and the nonrobust covariance."
            )
        return Table("Tests", ["", "statistic", "p-value"], rows, " ".join([note, *dict.fromkeys(reasons)]))

    def _notes(self) -> list[str]:
        if self._fit.bound_is_active or not self.df_model:
            return []
        spec = self._spec
        if spec.penalty_scale == "mean" and (spec.lambda1 or spec.lambda2):
            notes = [
                "The penalty is on the mean loss and does not fade, so intervals cover the penalised "
                "optimum, not the best map."
            ]
        else:
            notes = ["Intervals are large-sample ones, for the best map of this structure."]
            if max(self.df_model - self.effective_parameters, 0) > 0.05 * self.df_model:
                notes.append(
                    f"The penalty leaves {self.effective_parameters:.1f} effective parameters of "
                    f"{self.df_model}. It pulls the estimates and their intervals towards the identity."
                )
        if self._errors.level_information < 10 and self.cov_type not in SMALL_SAMPLE:
            notes.append(
                f"One level has only {self._errors.level_information:.1f} informative rows (the sum of "
                "q(1 - q)) for each parameter. Its intervals can cover less often than stated."
            )
        if self._terms is not None and (remote := self._terms.remote_levels(self._fit.profile)):
            notes.append(
                f"The scores of {list_names(remote)} are far from the mean, so the offsets and shifts of "
                "those levels are extrapolations, and do not say how far their own cases move."
            )
        if self._source.size.n_censored:
            notes.append(
                "Censored cases are allowed for by inverse Kaplan-Meier weights, whose estimation the "
                "intervals include. Censoring must not depend on the outcome, the scores or any covariate, "
                "except through the levels that it was estimated within."
            )
        if self._fit.events_per_parameter < 10 and self.cov_type not in SMALL_SAMPLE:
            notes.append(
                f"One class has only {self._fit.events_per_parameter:.1f} informative rows (the sum of "
                "q(1 - q)) for each parameter. Below 10, intervals can cover less often than stated."
            )
        return notes


def _findings(source: Source, uncertainty: Uncertainty, overall: Estimate) -> list[CalibrationWarning]:
    messages, fit = [], uncertainty.fit
    if fit.is_collinear:
        messages.append(
            "A is not identified: the log-ratios are constant or collinear. The penalty picks one of many "
            "equally good maps, and the intervals rest on it."
        )
    if source.terms is not None and (absences := source.terms.absences(source.schema.classes)):
        messages.append(
            f"Some levels lack a class: {', '.join(absences[:5])}. Their offsets rest on the penalty, and "
            "are too extreme. Merge those levels with others, or use fit_regularized()."
        )
    elif fit.is_separated:
        messages.append(
            "The rows show separation: some labels are predicted perfectly, so without a penalty no finite "
            "estimate exists. The estimates and intervals rest on the penalty; do not rely on their coverage."
        )
    if _reverses_scores(overall):
        messages.append(REVERSAL)
    if fit.bound_is_active:
        messages.append(
            "The eigenvalue bound is active, so the estimate is not asymptotically normal, and no Wald "
            "intervals or tests are given."
        )
    if isinstance(source, MemorySource) and source.size.n_floored:
        caution = true_zeros_caution(source.sample, source.transform, fit.sums.loss / source.nobs)
        if caution:
            messages.append(caution)
    messages += _about_groups(source.size, uncertainty)
    findings = [CalibrationWarning(message) for message in messages]
    if is_overfitted(fit):
        grouping = f" in {source.size.n_groups:,} groups" if uncertainty.n_groups else ""
        findings.append(
            OverfitWarning(
                f"The map is likely to overfit: {fit.free.count} free parameters rest on "
                f"{source.profile.nobs:,.0f} rows{grouping}, and it may do worse on new rows than no "
                "calibration. Use fit_regularized()."
            )
        )
    return findings


def is_overfitted(fit: Estimate) -> bool:
    # Takeuchi's term shrinks to nothing as rows become separated, just when overfitting is worst.
    return max(fit.optimism, fit.effective_parameters) / 2 > _OVERFIT_SHARE * fit.sums.loss


def _about_groups(size: SampleSize, uncertainty: Uncertainty) -> list[str]:
    if size.n_groups is not None and uncertainty.n_groups is None:
        return [
            f'cov_type="{uncertainty.cov_type}" treats the rows of a group as independent, so intervals may '
            'be too narrow. Leave it out, or use cov_type="cluster".'
        ]
    if not uncertainty.has_few_groups:
        if uncertainty.level_groups < _LEAST_LEVEL_GROUPS or (
            uncertainty.has_small_level and uncertainty.cov_type == "cluster"
        ):
            return [
                f"The rows of one level come from groups that count as only {uncertainty.level_groups:.0f}, "
                "so its intervals may be too narrow. Merge it with another level."
            ]
        return []
    message = f"There are only {size.n_groups} groups"
    if size.kish_effective_size < 0.9 * (size.n_groups or 0):
        message += f" (so unequal that they count as {size.kish_effective_size:.0f})"
    if uncertainty.cov_type == "cluster":
        remedy = 'With so few the sandwich is too optimistic. With rows in memory, use cov_type="jackknife".'
    else:
        method = "CR2" if uncertainty.cov_type == "CR2" else "the jackknife"
        remedy = (
            f"Intervals use {method}, but with so few clusters they may cover a few points less than stated."
        )
    return [f"{message}. {remedy}"]


def _reverses_scores(fit: Estimate) -> bool:
    """Whether A reverses on average, or along a direction by more than three standard errors.

    A's eigenvalues do not depend on the reference class, though those of its symmetric part do.
    """
    matrix = fit.layout.split(fit.layout.in_full(fit.theta))[0]
    if np.trace(matrix) < 0 or fit.layout.is_diagonal:
        return bool(np.trace(matrix) < 0)
    values, vectors = np.linalg.eig(matrix)
    lowest = int(np.argmin(values.real))
    if values[lowest].real >= 0:
        return False
    slope: FloatArray = np.zeros(fit.theta.size)
    slope[fit.layout.in_a] = np.outer(np.linalg.pinv(vectors)[lowest], vectors[:, lowest]).real.ravel()
    variance = max(slope @ fit.sandwich @ slope, slope @ fit.bread @ slope)
    return bool(values[lowest].real < -3 * np.sqrt(variance))


# PenalizedResults was here, and old pickles say so.
__getattr__ = moved_from(__name__)
