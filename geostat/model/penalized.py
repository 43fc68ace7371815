"""The results of ``fit``: a fixed penalty, and Wald inference."""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from geostat._types import FloatArray
from geostat.estimation.uncertainty import Uncertainty
from geostat.exceptions import InferenceError
from geostat.inputs.options import check_fraction
from geostat.model import summary
from geostat.model.findings import findings_of_fit, is_overfitted
from geostat.model.results import GeometricCalibrationResults
from geostat.model.source import Source
from geostat.model.wald import (
    NO_VARIATION,
    RAO_SCOTT,
    WaldTest,
    check_enough_groups,
    quadratic_form,
    rao_scott_test,
)
from geostat.tables import Summary, Table, number, p_value

_STRUCTURES = {
    "full": "full A and b",
    "diagonal": "diagonal A, and b",
    "scalar": "A = aI, and b",
    "temperature": "A = aI, b = 0",
    "intercept": "A = I, and b",
}
# With fewer groups for each restriction, Hotelling's test rejects too often; see validation/inference.py.
_GROUPS_PER_RESTRICTION = 50
_LEAST_EVENTS = 5
_COVARIANCES = {
    "HC0": "sandwich (HC0)",
    "HC3": "sandwich with leverages (HC3)",
    "jackknife": "jackknife, refitted without each group, and t with Satterthwaite's df",
    "cluster": "cluster sandwich, with t({df:g}) and F references",
    "nonrobust": "nonrobust: assumes that the true map is affine",
}


class PenalizedResults(GeometricCalibrationResults):
    def __init__(self, model: Any, source: Source, uncertainty: Uncertainty) -> None:
        fit, theta = uncertainty.fit, uncertainty.fit.in_full(uncertainty.fit.theta)
        super().__init__(
            model, source, theta, source.calibrator_at(theta), findings_of_fit(source, uncertainty)
        )
        self._spec, self._fit, self._errors = uncertainty.spec, fit, uncertainty
        self._n_groups = uncertainty.n_groups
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
        return not is_irregular and fit.events_per_parameter >= _LEAST_EVENTS

    def test_identity(self) -> WaldTest:
        if self._fit.free.count == 0:
            raise InferenceError("The constraints fix the map at the identity, so there is nothing to test.")
        return self._joint_test(np.eye(self._fit.free.count))

    def test_temperature(self) -> WaldTest:
        spec, free = self._spec, self._fit.free
        if spec.fix_trace or spec.structure in ("temperature", "intercept"):
            raise InferenceError("The fitted maps are not a wider family than temperature scaling.")
        if spec.penalty_scale == "mean" and (spec.lambda1 or spec.lambda2):
            raise InferenceError(
                'A penalty on the mean loss bends a true temperature away from aI. Use penalty_scale="sum".'
            )
        contrasts = null_space(free.restrict(self._identity)[None, :]).T
        test = self._joint_test(contrasts)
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
            self._coefficients(alpha),
            self._tests(),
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

    @property
    def _is_thin(self) -> bool:
        """Whether the sandwich is too noisy to carry a joint test alone; see validation/inference.py."""
        return self._fit.events_per_parameter < 4 * len(self.calibrator.classes)

    def _joint_test(self, contrasts: FloatArray) -> WaldTest:
        fit = self._fit
        effect = contrasts @ fit.free.restrict(fit.theta - self._identity)

        def test(name: str, covariance: FloatArray, n_groups: int | None) -> WaldTest:
            chi2, df = quadratic_form(effect, covariance)
            if df == 0:
                raise InferenceError(NO_VARIATION)
            return WaldTest.of(chi2, df, n_groups, name)

        errors, census = self._uncertainty(), self._source.census
        is_weighted = census.effective_size is not None
        if fit.is_collinear:
            raise InferenceError("A is not identified, so it cannot be tested. Fit a smaller structure.")
        check_enough_groups(len(contrasts), self._n_groups)
        if len(contrasts) == 1 and errors.cov_type in ("HC3", "jackknife"):
            place = int(np.abs(fit.free.expand(contrasts[0])).argmax())
            return WaldTest.of_coefficient(errors.statistic_of(place), errors.df[place], errors.cov_type)
        name, covariance = errors.cov_type, fit.sandwich
        if self._spec.cov_type is None and not is_weighted:
            # The guards below hold the level by themselves, and a jackknife on top would leave little power.
            name = "HC0" if self._n_groups is None else "cluster"
        else:
            covariance = errors.covariance
        robust, working = (self._of_contrasts(contrasts, v) for v in (covariance, fit.model_covariance))
        is_noisy = census.kish_effective_size < _GROUPS_PER_RESTRICTION * len(contrasts) and self._n_groups
        if len(contrasts) > 1 and (is_noisy or is_weighted):
            tests = [rao_scott_test(effect, working, robust, self._n_groups or round(self.nobs))]
        else:
            tests = [test(name, robust, self._n_groups)]
        if (self._is_thin or is_weighted) and errors.model_covariance is not None:
            tests.append(test("nonrobust", self._of_contrasts(contrasts, errors.model_covariance), None))
        return max(tests, key=lambda result: (result.pvalue, -result.statistic))

    def _of_contrasts(self, contrasts: FloatArray, covariance: FloatArray) -> FloatArray:
        return contrasts @ self._fit.free.restrict(covariance) @ contrasts.T

    def _pull_from_temperature(self, contrasts: FloatArray) -> float:
        """What the penalty adds to the mean of the test's statistic, if a temperature is the truth.

        To first order, it shrinks a departure u from the identity to ``(H + P)^-1 H u``.
        """
        fit, identity = self._fit, self._identity
        shrunk = fit.bread @ (np.asarray(fit.sums.hessian) @ identity)
        departure = shrunk * float(identity @ (fit.theta - identity)) / max(float(identity @ shrunk), 1e-200)
        bias = contrasts @ fit.free.restrict(departure)
        return quadratic_form(bias, self._of_contrasts(contrasts, fit.model_covariance))[0]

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
        if self._is_thin and self.cov_type != "nonrobust" and is_joint and not is_weighted:
            note += (
                " Uncertain rows are few for this many parameters, so each test gives the larger p-value "
                "of the sandwich and the nonrobust covariance."
            )
        return Table("Tests", ["", "statistic", "p-value"], rows, " ".join([note, *dict.fromkeys(reasons)]))

    def _notes(self) -> list[str]:
        if self._fit.bound_is_active:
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
