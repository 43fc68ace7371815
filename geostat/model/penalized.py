"""The results of ``fit``: a fixed penalty, and Wald inference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import null_space

from geostat._types import FloatArray
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import InferenceError
from geostat.inputs.options import check_fraction
from geostat.model import summary
from geostat.model.findings import findings_of_fit, is_overfitted
from geostat.model.joint import is_thin, joint_test, of_contrasts
from geostat.model.results import GeometricCalibrationResults
from geostat.model.source import Source
from geostat.model.wald import (
    RAO_SCOTT,
    WaldTest,
    quadratic_form,
)
from geostat.tables import Summary, Table, number, p_value

_STRUCTURES = {
    "full": "full A and b",
    "diagonal": "diagonal A, and b",
    "scalar": "A = aI, and b",
    "temperature": "A = aI, b = 0",
    "intercept": "A = I, and b",
    "identity": "no update: A = I, b = 0",
}
_LEAST_EVENTS = 5
_COVARIANCES = {
    "HC0": "sandwich (HC0)",
    "HC3": "sandwich with leverages (HC3)",
    "jackknife": "jackknife, refitted without each group, and t with Satterthwaite's df",
    "cluster": "cluster sandwich, with t({df:g}) and F references",
    "nonrobust": "nonrobust: assumes that the true map is affine",
}


class PenalizedResults(GeometricCalibrationResults):
    def __init__(
        self,
        model: Any,
        source: Source,
        uncertainty: Uncertainty,
        choice: Mapping[str, WaldTest] | None = None,
    ) -> None:
        """``choice`` holds the closed test that picked the structure, if one did."""
        fit, theta = uncertainty.fit, uncertainty.fit.in_full(uncertainty.fit.theta)
        super().__init__(
            model, source, theta, source.calibrator_at(theta), findings_of_fit(source, uncertainty)
        )
        self._spec, self._fit, self._errors = uncertainty.spec, fit, uncertainty
        self._n_groups = uncertainty.n_groups
        self.structure, self._choice = uncertainty.spec.structure, choice
        self.cov_type = uncertainty.cov_type
        self.effective_parameters = fit.effective_parameters
        self.df_model = fit.free.count
        self.df_resid = self.nobs - fit.free.count
        is_weighted = source.census.effective_size is not None
        self.use_t = self._n_groups is not None or (self.cov_type == "HC3" and is_weighted)
        self.df_resid_inference = self.df_resid if self._n_groups is None else self._n_groups - 1

    @property
    def supports_intervals(self) -> bool:
        """Whether the rows determine the map well enough for its intervals to be worth reporting."""
        fit = self._fit
        is_irregular = fit.is_separated or fit.is_collinear or is_overfitted(fit)
        is_irregular |= any("zeros look true" in message for message in self.warnings)
        return not is_irregular and fit.events_per_parameter >= _LEAST_EVENTS

    def test_identity(self) -> WaldTest:
        if self._fit.free.count == 0:
            raise InferenceError("The constraints fix the map at the identity, so there is nothing to test.")
        return joint_test(self._uncertainty(), self._source.census, np.eye(self._fit.free.count))

    def test_temperature(self) -> WaldTest:
        spec, free = self._spec, self._fit.free
        if spec.fix_trace or spec.structure in ("temperature", "intercept"):
            raise InferenceError("The fitted maps are not a wider family than temperature scaling.")
        if spec.penalty_scale == "mean" and (spec.lambda1 or spec.lambda2):
            raise InferenceError(
                'A penalty on the mean loss bends a true temperature away from aI. Use penalty_scale="sum".'
            )
        contrasts = null_space(free.restrict(self._identity)[None, :]).T
        test = joint_test(self._uncertainty(), self._source.census, contrasts)
        # A tenth of the statistic's standard deviation takes a size of 5% to about 6.5%.
        if self._pull_from_temperature(contrasts) > 0.1 * np.sqrt(2 * len(contrasts)):
            raise InferenceError(
                "The penalty is strong enough to bend a true temperature away from aI. "
                "Lower lambda1 and lambda2 to test this."
            )
        return test

    def summary(self, alpha: float = 0.05) -> Summary:
        check_fraction("alpha", alpha)
        fit = self._fit
        is_irregular = fit.is_separated or fit.bound_is_active or self.nobs <= self.df_model
        corrected = None if is_irregular else fit.optimism / self.nobs
        tables = [
            Table(
                "", (), [*self._method_rows(), *summary.data_rows(self, self._source.census)], text_columns=2
            ),
            *([self._coefficients(alpha)] if self.df_model or self._choice is None else []),
            self._tests() if self._choice is None else self._closed_test(self._choice),
            summary.in_sample_table(self._source, self._after, corrected, understated=is_overfitted(fit)),
        ]
        return Summary(summary.TITLE, tables, [*summary.warning_notes(self), *self._notes()])

    def _uncertainty(self) -> Uncertainty:
        if self._fit.bound_is_active:
            raise InferenceError(
                "The eigenvalue bound is active, so the estimate is not asymptotically normal and Wald "
                "intervals and tests do not apply. Fit without min_eigenvalue to get them."
            )
        return self._errors

    @property
    def _identity(self) -> FloatArray:
        return self._fit.profile.identity

    def _pull_from_temperature(self, contrasts: FloatArray) -> float:
        """What the penalty adds to the mean of the test's statistic, if a temperature is the truth.

        To first order, it shrinks a departure u from the identity to ``(H + P)^-1 H u``.
        """
        fit, identity = self._fit, self._identity
        shrunk = fit.bread @ (np.asarray(fit.sums.hessian) @ identity)
        departure = shrunk * float(identity @ (fit.theta - identity)) / max(float(identity @ shrunk), 1e-200)
        bias = contrasts @ fit.free.restrict(departure)
        return quadratic_form(bias, of_contrasts(fit, contrasts, fit.model_covariance))[0]

    def _method_rows(self) -> list[tuple[str, str]]:
        spec = self._spec
        loss = "summed" if spec.penalty_scale == "sum" else "mean"
        estimator = f"{loss} log loss + {spec.lambda1:g} |A - I|^2 + {spec.lambda2:g} |b|^2"
        structure = [_STRUCTURES[spec.structure]]
        structure += ["trace fixed"] if spec.fix_trace else []
        if spec.min_eigenvalue is not None:
            state = "active" if self._fit.bound_is_active else "not active"
            structure.append(f"eigenvalues at least {spec.min_eigenvalue:g} ({state})")
        errors = self._errors
        covariance = _COVARIANCES[errors.cov_type].format(df=self.df_resid_inference)
        if self._source.census.effective_size is not None:
            covariance = f"design-based {covariance}"
        if spec.cov_type is None and errors.cov_type in ("HC3", "jackknife"):
            covariance += f"; chosen as {'groups' if errors.has_few_groups else 'informative rows'} are few"
        return [
            ("Estimator", estimator if spec.lambda1 or spec.lambda2 else "maximum likelihood"),
            ("Structure", f"{'; '.join(structure)}; free parameters: {self.df_model}"),
            ("Covariance", "none" if self._fit.bound_is_active else covariance),
        ]

    def _coefficients(self, alpha: float) -> Table:
        basis = self._fit.free.basis
        shown = np.ones(len(self._fit.theta)) if basis is None else np.asarray(basis.any(axis=1), float)
        if self._spec.structure in ("scalar", "temperature"):
            shown[np.flatnonzero(self._identity)[1:]] = 0.0
        is_shown = self._fit.in_full(shown) > 0
        if self._fit.bound_is_active:
            return summary.estimates_table(self, is_shown)
        methods = dict.fromkeys(self._errors.method_of(int(place)) for place in np.flatnonzero(shown))
        return summary.coefficient_table(self, is_shown, alpha, " or ".join(methods))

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
        for question, run in [
            ("Does it need recalibrating? H0: A = I, b = 0", self.test_identity),
            ("Is a temperature enough?    H0: A = aI, b = 0", self.test_temperature),
        ]:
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
        if RAO_SCOTT in methods:
            note += " As rows are weighted, or groups few for the parameters, the test is the Rao-Scott one."
        is_weighted, is_joint = (
            self._source.census.effective_size is not None,
            bool(methods - {"HC3", "jackknife"}),
        )
        if is_thin(self._fit) and self.cov_type != "nonrobust" and is_joint and not is_weighted:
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
        if self._fit.events_per_parameter < 10 and self.cov_type not in ("HC3", "jackknife"):
            notes.append(
                f"One class has only {self._fit.events_per_parameter:.1f} informative rows (the sum of "
                "q(1 - q)) for each parameter. Below 10, intervals can cover less often than stated."
            )
        return notes
