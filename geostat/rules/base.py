"""What every decision rule has in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
import pandas as pd

from geostat import sql
from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, IntervalKind, Label, Prevalence, Scale
from geostat.calibrators.base import Calibrator, as_forecast, read_with
from geostat.deployable import DEFERRED, Deployable, from_dict
from geostat.exceptions import InputError, warn
from geostat.inference.design import EstimatedShares
from geostat.inputs.columns import Schema, as_label
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.scores import Scores
from geostat.rules.guarantee import Basis, Guarantee
from geostat.tables import Summarised

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided
    from geostat.rules.search import Search

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True, repr=False)
class DecisionRule(Summarised, Deployable, Generic[Result]):
    """Decides each case as a class, or defers it to a person.

    With a ``calibrator``, every method takes the classifier's own outputs, and calibrates them first.

    Attributes
    ----------
    classes, columns
        The classes in order, and the names that their columns had, if those differ.
    calibrator
        The map that is applied first, if any.
    metadata
        What ``gs.save`` was given to keep with it.

    Examples
    --------
    >>> import geostat as gs
    >>> rule = gs.decisions.cost_rule([[0, 1], [1, 0]], deferral_cost=0.2, classes=["no", "yes"])
    >>> risks = [0.1, 0.5, 0.9]
    >>> rule.decide(risks).tolist(), rule.defer(risks).tolist(), rule.predict(risks).tolist()
    (['no', None, 'yes'], [False, True, False], [0.1, 0.5, 0.9])
    >>> round(float(rule.evaluate(["no", "no", "no"], risks).to_frame()["estimate"]["expected_cost"]), 3)
    0.4
    """

    classes: Sequence[Label]
    columns: Sequence[Label] | None = None
    calibrator: Calibrator | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)
    _is_fitted: ClassVar[bool] = False  # Whether it was chosen on labelled rows.

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(as_label, self.classes)))
        object.__setattr__(self, "columns", tuple(map(as_label, self.columns)) if self.columns else None)
        if self.calibrator is not None and self.calibrator.classes != self.classes:
            raise InputError("The rule and its calibrator must have the same classes.")

    @property
    def scale(self) -> Scale:
        """The scale of the input, such as ``"probability"`` or ``"logit"``."""
        return "probability" if self.calibrator is None else self.calibrator.scale

    @property
    def decisions(self) -> Sequence[Label]:
        """What ``decide`` can give, besides None."""
        return self._decisions

    def predict(self, probs: Data, *, covariates: Data = None) -> FloatArray | pd.DataFrame | pd.Series:
        """The probabilities that the rule judges: the calibrator's, if it has one.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.
        covariates
            A frame with the other columns that the rule or its map reads, if any.

        Returns
        -------
        ndarray, DataFrame or Series
            In the shape and kind of ``probs``.
        """
        calibrated = self._read(probs, covariates)
        return calibrated.wrap(calibrated.values.copy())

    def defer(self, probs: Data, *, covariates: Data = None) -> BoolArray | pd.Series:
        """For each case, whether it goes to a person.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.
        covariates
            A frame with the other columns that the rule or its map reads, if any.

        Returns
        -------
        ndarray or Series
            Of booleans.
        """
        calibrated = self._read(probs, covariates)
        return calibrated.wrap_rows(self._choose(calibrated) == DEFERRED, "defer")

    def decide(self, probs: Data, *, covariates: Data = None) -> np.ndarray | pd.Series:
        """For each case, the class that is decided, or None if it is deferred.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.
        covariates
            A frame with the other columns that the rule or its map reads, if any.

        Returns
        -------
        ndarray or Series
            Of objects.
        """
        calibrated = self._read(probs, covariates)
        decisions = self._outcomes[self._choose(calibrated)]
        if calibrated.index is None:
            return decisions
        return pd.Series(decisions, index=calibrated.index, name="decision", dtype=object)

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
        intervals: IntervalKind = "adjusted",
    ) -> Result:
        """What the rule does on rows that it was not fitted on, with intervals of level ``1 - alpha``.

        Parameters
        ----------
        covariates
            A frame with the other columns that the rule or its map reads, if any.

        Returns
        -------
        ZoneEvaluation or RuleEvaluation
            With ``summary()`` and ``to_frame()``.
        """
        check_fraction("alpha", alpha)
        self._check_takes(covariates)
        design, by = (
            (freq_weights, sampling_weights, prevalence, groups),
            None if covariates is None else self._by,
        )
        sample = read_with(self, labels, probs, None, *design, covariates, by, allow_censored=True)
        calibrated = for_inference(as_forecast(sample, self.scale, self.calibrator)).with_intervals(intervals)
        return self._evaluate(self._decided(calibrated), alpha)

    # Deciding

    @cached_property
    def _schema(self) -> Schema:
        from_vector = self.calibrator is not None and self.calibrator.from_vector
        return Schema(tuple(self.classes), tuple(self.columns) if self.columns else None, from_vector)

    @property
    def _needs(self) -> tuple[str, ...]:
        return () if self.calibrator is None else self.calibrator._needs

    @property
    def _factors(self) -> tuple[str, ...]:
        own = () if self._by is None else (self._by,)
        return own if self.calibrator is None else (*self.calibrator._factors, *own)

    def _read(self, probs: Data, covariates: Data) -> Scores:
        return self._calibrated(self._read_scores(probs, covariates))

    def _calibrate(self, scores: Scores) -> FloatArray:
        return scores.values if self.calibrator is None else self.calibrator._calibrate(scores)

    @abstractmethod
    def _choose(self, calibrated: Scores) -> IntArray: ...

    @cached_property
    def _outcomes(self) -> np.ndarray:
        return np.array([*self.decisions, None], dtype=object)

    def _decision_outputs(self, calibrated: Scores) -> dict[str, Any]:
        outputs = super()._decision_outputs(calibrated)
        return outputs | {"deferred": outputs["decision"].codes == DEFERRED}

    def _covariates_sql(self) -> dict[str, sql.Covariate]:
        return {} if self.calibrator is None else self.calibrator._covariates_sql()

    def _calibrate_sql(self, x: list[str], q: list[str]) -> list[sql.Step]:
        if self.calibrator is None:
            return [dict(zip(q, x, strict=True))]
        return self.calibrator._calibrate_sql(x, q)

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        raise InputError(f"A {type(self).__name__} cannot be written as SQL.")

    def _decision_outputs_sql(self, q: list[str]) -> sql.Step:
        return super()._decision_outputs_sql(q) | {"deferred": "CASE WHEN choice IS NULL THEN 1 ELSE 0 END"}

    @classmethod
    def _from_dict(cls, content: dict[str, Any]) -> Self:
        if content.get("calibrator") is not None:
            content = content | {"calibrator": from_dict(content["calibrator"])}
        return super()._from_dict(content)

    # Promising

    @property
    def _targets(self) -> list[Guarantee]:
        """All that was asked of it, whether or not it was certified."""
        return []

    @property
    def _guarantees(self) -> list[Guarantee]:
        return [target for target in self._targets if target.is_certified]

    @property
    def _by(self) -> str | None:
        """The column whose levels each have a guarantee, whether or not the rule ``_needs`` it."""
        return None

    @property
    def _n_groups(self) -> int | None:
        """How many groups it was chosen on, if its rows had groups."""
        return None

    def _shortfalls(self) -> list[str]:
        """Sentences on the targets that have no guarantee."""
        return []

    def _methods(self) -> list[tuple[str, str]]:
        """For a report: each step that made it, with the name of its method."""
        return [(f"Certifying: {target.rate.title}", target.method) for target in self._targets]

    def _recertify(
        self,
        sample: Sample,
        calibrator: Calibrator | None,
        delta: float | None = None,
        estimated: EstimatedShares | None = None,
    ) -> "DecisionRule[Any]":
        """The same targets, certified on a classifier's new outputs. ``estimated`` weighted the sample."""
        raise InputError("The saved file promises no error rate. Give the one to certify, as --alpha 0.05.")

    # Evaluating

    @property
    def _event(self) -> Label | None:
        """The class that it is about, if it is about one."""
        return None

    @property
    def _right_decisions(self) -> tuple[int, ...]:
        """For each true class, the place in ``decisions`` that is right."""
        return tuple(range(len(self.classes)))

    def _decided(self, calibrated: Sample, event: int | None = None) -> "Decided":
        """What it does with these rows. ``event`` is a column to judge it by, if it has none of its own."""
        # Imported here because applying a saved rule needs no measures.
        from geostat.rules.evaluation import Decided

        if self._event is not None:
            event = self.classes.index(self._event)
        return Decided(calibrated, self._choose(calibrated.scores), rule=self, event=event)

    def _evaluate(self, decided: "Decided", alpha: float) -> Result:
        return cast(Result, decided.evaluation(self.summary().title, decided.main_measures(alpha), alpha))

    def _cautions(self, decided: "Decided") -> list[str]:
        """Sentences on what its guarantee would hide on these rows."""
        return []


@dataclass(frozen=True, kw_only=True, repr=False)
class FittedRule(DecisionRule[Result]):
    """A rule whose thresholds were chosen on labelled rows.

    Attributes
    ----------
    n_groups, effective_size
        Of those rows: their groups, and Kish's size if they were weighted. Otherwise None.
    prevalence, prevalence_estimated
        The class shares that it is for, if any were given, and whether they were estimates.
    horizon
        That of the outcome, if some cases were censored before it.
    ties_tested
        Whether its thresholds were tested under today's rule for ties. The first release's were not, so a
        case that ties with one that it searched for is deferred.
    warnings
        Those that its fit gave.
    """

    _is_fitted = True

    n_groups: int | None = None
    effective_size: float | None = None
    prevalence: Sequence[float] | None = None
    prevalence_estimated: bool = False
    horizon: float | None = None
    ties_tested: bool = field(default=False, compare=False)
    warnings: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "warnings", tuple(map(str, self.warnings)))
        object.__setattr__(self, "prevalence", self.prevalence and tuple(self.prevalence))

    @property
    def _n_groups(self) -> int | None:
        return self.n_groups

    @property
    def _basis(self) -> Basis:
        return Basis(
            self.n_groups,
            is_weighted=self.effective_size is not None,
            horizon=self.horizon,
            shares=tuple(zip(self.classes, self.prevalence or (), strict=False)),
            are_shares_estimated=self.prevalence_estimated,
        )

    @property
    def _counts_note(self) -> str:
        note = "The counts are from the rows that tested or chose the threshold; use evaluate() on others."
        if self.effective_size is not None:
            note += (
                f" They are weighted to the population, and the effective size is {self.effective_size:,.0f}."
            )
        return note

    @property
    def _warning_notes(self) -> list[str]:
        return [f"Warning: {text}" for text in self.warnings]

    def _decided(self, calibrated: Sample, event: int | None = None) -> "Decided":
        outcome = calibrated.outcome
        if outcome is not None and self.horizon is not None and outcome.horizon != self.horizon:
            warn(
                f"The rule was chosen for the outcome by {self.horizon:g}, and promises nothing of this one, "
                f"by {outcome.horizon:g}. Check the horizon and its unit."
            )
        return super()._decided(calibrated, event)

    @abstractmethod
    def _search(self) -> "Search":
        """The search for its targets."""

    def _recertify(
        self,
        sample: Sample,
        calibrator: Calibrator | None,
        delta: float | None = None,
        estimated: EstimatedShares | None = None,
    ) -> DecisionRule[Any]:
        if not self._targets:
            return super()._recertify(sample, calibrator)
        search = self._search()
        search = replace(search, delta=search.delta if delta is None else delta, estimated=estimated)
        rule: DecisionRule[Any] = search.run(as_forecast(sample, "probability", calibrator), calibrator)
        return rule


def as_deployable(fitted: Any, refusal: str = "") -> Deployable:
    """A map or a rule, or the one that results hold. Results with a zone must not lose it."""
    for each in (fitted, getattr(fitted, "zone", None), getattr(fitted, "calibrator", None)):
        if isinstance(each, Deployable):
            return each
    if refusal:
        raise InputError(f"{refusal} Pass a calibrator, fitted results or a rule.")
    given = "None" if fitted is None else f"a {type(fitted).__name__}"
    raise InputError(f"Pass a calibrator, fitted results or a rule, not {given}.")


def parts_of(fitted: Any) -> tuple[DecisionRule[Any] | None, Calibrator | None]:
    """The rule and the map of what ``as_deployable`` takes. Either may be absent."""
    deployable = as_deployable(fitted)
    if isinstance(deployable, DecisionRule):
        return deployable, deployable.calibrator
    return None, cast(Calibrator, deployable)
