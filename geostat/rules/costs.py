"""The Bayes decision under a table of costs, with Chow's option to defer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geostat import sql
from geostat._types import Data, FloatArray, IntArray
from geostat.calibrators.base import as_calibrator, frozen_array
from geostat.deployable import DEFERRED
from geostat.exceptions import InputError
from geostat.inference.interval import Interval, clipped
from geostat.inference.means import mean_interval, pseudo_observation
from geostat.inputs.columns import Schema, as_label, list_names, make_schema
from geostat.inputs.event import tie_order
from geostat.inputs.options import check_positive
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores
from geostat.rules.base import DecisionRule
from geostat.tables import Summary, Table, percent

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided, RuleEvaluation

# Expected costs tie if they are within this share of each other, or the second share of the largest cost.
_TIE, _ROUNDING = 1e-6, 1e-14


@dataclass(frozen=True, kw_only=True, repr=False)
class CostRule(DecisionRule["RuleEvaluation"]):
    """Takes the decision of least expected cost. Made by ``cost_rule``.

    Attributes
    ----------
    costs, deferral_cost
        As given to ``cost_rule``, in the order of the classes.

    Examples
    --------
    >>> cost_rule([[0, 1], [9, 0]], classes=["well", "ill"]).summary().notes[0]
    'A case is decided as well if its risk of ill is below 10.0%, as ill from 10.0%.'
    """

    _kind = "costs"

    costs: Sequence[Sequence[float]]
    deferral_cost: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        costs = frozen_array(self.costs, "costs", (len(self.classes),) * 2)
        object.__setattr__(self, "costs", tuple(map(tuple, costs.tolist())))
        if self.deferral_cost is not None:
            check_positive("deferral_cost", self.deferral_cost, allow_zero=True)

    def summary(self) -> Summary:
        """The rule on one page.

        Returns
        -------
        Summary
            The costs, and for two classes, the rule as thresholds on the second's risk.
        """
        rows = [
            [str(name), *(f"{cost:g}" for cost in line)]
            for name, line in zip(self.classes, self.costs, strict=True)
        ]
        note = "" if self.deferral_cost is None else f"Deferring a case costs {self.deferral_cost:g}."
        table = Table("Cost of each decision", ["true class", *map(str, self.classes)], rows, note)
        caveat = "It has no guarantee, and is the best rule only if the probabilities are calibrated."
        return Summary("Cost rule", [table], [*self._in_risks(), caveat])

    @property
    def _actions(self) -> FloatArray:
        """The costs, with a last column for deferring, which an index of ``DEFERRED`` picks."""
        deferral = np.inf if self.deferral_cost is None else self.deferral_cost
        return np.column_stack([self.costs, np.full(len(self.classes), deferral)])

    @property
    def _rounding(self) -> float:
        return _ROUNDING * float(np.abs(self.costs).max())

    def _choose(self, calibrated: Scores) -> IntArray:
        """A tie goes to the later class, or of 0 and 1 to the event, and never to a person."""
        expected = np.einsum("ij,jk->ik", calibrated.values, np.array(self.costs))
        lowest = expected.min(axis=1)
        slack, order = _TIE * np.abs(lowest) + self._rounding, np.array(tie_order(self.classes)[::-1])
        best = order[(expected[:, order] <= (lowest + slack)[:, None]).argmax(axis=1)]
        return np.where(lowest - slack > self._actions[0, -1], DEFERRED, best)

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        costs = sql.names("cost", len(q))
        risks = {f"risk{j}": f"CASE WHEN {v} < {sql.NEGLIGIBLE} THEN 0 ELSE {v} END" for j, v in enumerate(q)}
        expected = {
            name: sql.linear(line, list(risks))
            for name, line in zip(costs, np.transpose(self.costs), strict=True)
        }
        slack = f"({sql.number(_TIE)} * ABS(lowest) + {sql.number(self._rounding)})"
        choice = sql.first_place(
            [(f"{costs[k]} <= lowest + {slack}", k) for k in tie_order(self.classes)[::-1]]
        )
        if self.deferral_cost is not None:
            choice = f"CASE WHEN lowest - {slack} <= {sql.number(self.deferral_cost)} THEN {choice} END"
        return [risks, expected, {"lowest": sql.least(costs)}, {"choice": choice}]

    def _describe(self, event: int | None = None) -> str:
        return next(iter(self._in_risks()), "The rule takes the decision of least expected cost.")

    def _methods(self) -> list[tuple[str, str]]:
        return [("The rule", "Bayes decision, with Chow's deferral")]

    def _evaluate(self, decided: "Decided", alpha: float) -> "RuleEvaluation":
        sample, actions = decided.sample, self._actions
        totals = np.bincount(sample.labels, sample.weights, len(actions))
        blind = int(np.argmin(totals[totals > 0] @ actions[totals > 0]))
        own, least = actions[:, decided.choices], float(actions.min())
        baseline = np.broadcast_to(actions[:, [blind]], own.shape)
        measures = {
            "expected_cost": clipped(_mean_cost(own, sample, alpha), least, np.inf),
            "baseline_cost": clipped(_mean_cost(baseline, sample, alpha), least, np.inf),
            "cost_difference": _mean_cost(own - baseline, sample, alpha),
            "deferral_rate": decided.deferral_rate(alpha),
        }
        action = "deferring" if blind == len(actions) else f"deciding {self.classes[blind]}"
        return decided.evaluation(
            "Cost rule",
            measures,
            alpha,
            expected_cost="Cost for each case",
            baseline_cost=f"Cost of the best blind rule (always {action})",
            cost_difference="Difference",
        )

    def _in_risks(self) -> list[str]:
        if len(self.classes) != 2:
            return []
        (a, b), (c, d) = self.costs
        if not (a < b and d < c):
            return []
        low = high = (b - a) / (b - a + c - d)
        if self.deferral_cost is not None and a + low * (c - a) > self.deferral_cost:
            low = (self.deferral_cost - a) / (c - a) if c > a else 0.0
            high = (b - self.deferral_cost) / (b - d) if b > d else 1.0
        first, second = self.classes
        between = ", and deferred between" if low < high else ""
        return [
            f"A case is decided as {first} if its risk of {second} is below {percent(max(low, 0.0))}, as "
            f"{second} from {percent(min(high, 1.0))}{between}."
        ]


def cost_rule(
    costs: Data,
    deferral_cost: float | None = None,
    calibrator: Any = None,
    *,
    classes: Iterable[Any] | None = None,
) -> CostRule:
    """The rule that takes the decision of least expected cost, and defers where that costs less still.

    Parameters
    ----------
    costs
        A square table, with a row for each true class and a column for each decision. A data frame is
        matched to the classes by its index and columns.
    deferral_cost
        The cost of sending a case to a person. With None, no case is deferred.
    calibrator
        A calibrator or fitted results. The rule's methods then take the classifier's own outputs.
    classes
        The classes, if neither the table nor a calibrator names them.

    Returns
    -------
    CostRule
        It has no guarantee, and is the best rule only if the probabilities are calibrated.

    References
    ----------
    Chow (1970), On optimum recognition error and reject tradeoff.

    Examples
    --------
    >>> rule = cost_rule([[0, 1], [9, 0]], deferral_cost=0.5, classes=["well", "ill"])
    >>> rule.decide([0.05, 0.3, 0.6]).tolist()
    ['well', None, 'ill']
    """
    fitted = as_calibrator(calibrator)
    try:
        table = np.array(costs, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "costs must be a table of numbers, with a row for each true class and a column for each decision."
        ) from None
    if fitted is not None and classes is not None:
        raise InputError("The calibrator already names the classes. Leave classes= out.")
    if fitted is None:
        c, rows = len(np.atleast_1d(table)), "each true class"
    else:
        c, rows = len(fitted.classes), f"each of the {len(fitted.classes)} true classes"
    if table.shape != (c, c) or c < 2:
        raise InputError(
            f"costs has the shape {table.shape}, but needs a row for {rows} and a column for each decision, "
            "in the same order. Give a cost of deferring as deferral_cost."
        )
    if classes is None and isinstance(costs, pd.DataFrame) and not isinstance(costs.index, pd.RangeIndex):
        classes = list(costs.index)
    schema = make_schema(None, classes, c) if fitted is None else fitted._schema
    if isinstance(costs, pd.DataFrame):
        table = table[np.ix_(_order(costs.index, schema), _order(costs.columns, schema))]
    return CostRule(
        classes=schema.classes,
        columns=schema.columns,
        calibrator=fitted,
        costs=table.tolist(),
        deferral_cost=deferral_cost,
    )


def _order(axis: pd.Index, schema: Schema) -> list[int]:
    if isinstance(axis, pd.RangeIndex) and set(axis) != set(schema.classes):
        return list(range(len(axis)))
    names = [str(as_label(name)) for name in axis]
    if sorted(names) != sorted(map(str, schema.classes)):
        raise InputError(
            f"costs is labelled {list_names(names)}, but the classes are {list_names(schema.classes)}. Label "
            "both its rows and its columns with the classes."
        )
    return [names.index(str(name)) for name in schema.classes]


def _mean_cost(costs: FloatArray, sample: Sample, alpha: float) -> Interval:
    """``costs`` has a line for each class that a row might be of. Any unlikely one may go unseen."""
    design, rows, classes = sample.design, np.arange(len(sample.labels)), np.arange(len(costs))
    chances = np.where(classes[:, None] == sample.predicted, 0.0, sample.probs.T)
    weights = np.array([design.weights_if(int(j)) for j in classes])
    pseudo = pseudo_observation(costs - costs[sample.predicted, rows], chances, weights, design)
    return mean_interval(costs[sample.labels, rows], design, alpha, pseudo)
