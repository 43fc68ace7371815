"""A zone or a triage rule with a guarantee in each level of a column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from geostat import sql
from geostat._types import Data, FloatArray, IntArray, Label
from geostat.deployable import DEFERRED, from_dict
from geostat.exceptions import InputError, warn
from geostat.inputs.columns import list_names
from geostat.inputs.containers import column_names
from geostat.inputs.covariates import as_factor, level_codes, read_covariates
from geostat.inputs.options import check_fraction
from geostat.inputs.scores import Scores
from geostat.rules.base import FittedRule
from geostat.rules.guarantee import Guarantee, evidence_table, rate
from geostat.tables import Summary, Table

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided, RuleEvaluation
    from geostat.rules.search import Search

_BY_LEVEL = ("threshold", "confidence_threshold", "cases_needed", "rule_out", "rule_in")


@dataclass(frozen=True, kw_only=True, repr=False)
class SubgroupRule(FittedRule["RuleEvaluation"]):
    """A neutral zone or a triage rule whose guarantee holds in each level of a column. Made with ``by=``.

    With a threshold for each level, its methods need that column in ``covariates=``, and a level that was
    not certified, or not seen, is deferred. A shared threshold never decides by the level, and needs no
    column.

    A zone's ``threshold``, ``confidence_threshold`` and ``cases_needed``, and a triage rule's ``rule_out``
    and ``rule_in``, are attributes with a value for each level.

    Attributes
    ----------
    by, levels
        The column, and its levels as text.
    rules
        Each level's ``NeutralZone`` or ``TriageRule``, with its evidence. They take calibrated probabilities.
    shared_threshold
        Whether they all have the same thresholds.
    delta
        The chance allowed that the guarantee of any level is broken.

    Examples
    --------
    >>> import geostat as gs
    >>> wards = pd.DataFrame({"ward": ["east"] * 100 + ["west"] * 20})
    >>> zone = gs.deferral.fit_neutral_zone([1] * 120, [0.9] * 120, covariates=wards, by="ward")
    >>> zone.decide([0.9, 0.9], covariates=pd.DataFrame({"ward": ["east", "west"]})).tolist()
    [1, None]
    >>> zone.cases_needed["west"], zone.summary().title
    (72, 'Neutral zone within each ward, certified in 1 of 2 levels')
    """

    _kind = "subgroups"

    by: str
    levels: Sequence[str]
    rules: Sequence[Any]
    shared_threshold: bool = False
    delta: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "levels", tuple(self.levels))
        object.__setattr__(self, "rules", tuple(self.rules))
        check_fraction("delta", self.delta)
        if not 0 < len(self.rules) == len(set(self.levels)):
            raise InputError("There must be one rule for each level.")

    def __getattr__(self, name: str) -> Any:
        if name not in _BY_LEVEL:
            raise AttributeError(f"A SubgroupRule has no attribute {name!r}.")
        values = [getattr(rule, name) for rule in self.rules]
        levels = pd.Index(self.levels, name=self.by)
        if isinstance(values[0], pd.Series):
            return pd.DataFrame(values, index=levels)
        return pd.Series(values, index=levels, name=name, dtype=object if name == "cases_needed" else float)

    @property
    def certified(self) -> bool:
        """Whether some cases are decided under a guarantee."""
        return bool(self._guarantees)

    def summary(self) -> Summary:
        """The rule on one page.

        Returns
        -------
        Summary
            Each level's thresholds and evidence, what an uncertified level needs, and the guarantee.
        """
        if self.shared_threshold:
            lines = [("Every level", self._first._describe())]
        else:
            lines = [(level, rule._describe()) for level, rule in zip(self.levels, self.rules, strict=True)]
        note = "" if self.calibrator is None else "The thresholds are on the calibrated probabilities."
        tables = [
            Table("", (), lines, note, text_columns=2),
            evidence_table([target for target in self._targets if target.level], self._counts_note),
        ]
        notes = [*self._warning_notes, *self._shortfalls()]
        if self.certified:
            notes += self._promise()
        n_certified = sum(bool(rule._guarantees) for rule in self.rules)
        name = self._first.summary().title.rpartition(", ")[0]
        title = f"{name} within each {self.by}, certified in {n_certified} of {len(self.levels)} levels"
        return Summary(title, tables, notes)

    def _promise(self) -> list[str]:
        basis = replace(self._basis, estimand=self._first._basis.estimand)
        promise = (
            f"With probability at least {rate(1 - self.delta)} over the draw of these rows, every target "
            f"that is marked as certified holds, in all the levels of {self.by} together. {basis.explain()}"
        )
        few = [
            level for level, rule in zip(self.levels, self.rules, strict=True) if rule._basis.has_few_groups
        ]
        if few and not basis.has_few_groups:
            promise += f" The levels {list_names(few)} have few groups, so treat them with caution."
        if self.shared_threshold:
            scope = "The rule does not read the column, so it also decides a new level, with no guarantee."
        else:
            scope = "A level that was not seen here is deferred."
        return [
            promise,
            f"{basis.assumptions()} It says nothing of a single case, or of other subgroups. {scope}",
        ]

    @property
    def _first(self) -> FittedRule[Any]:
        """The levels' rules differ only in their thresholds and their evidence."""
        first: FittedRule[Any] = self.rules[0]
        return first

    @property
    def _by(self) -> str:
        return self.by

    @property
    def _needs(self) -> tuple[str, ...]:
        if self.shared_threshold or self.by in super()._needs:
            return super()._needs
        return (*super()._needs, self.by)

    def _check_takes(self, covariates: Data) -> None:
        """A shared threshold takes the column too, if only to say that a level is new."""
        if self.shared_threshold and self.by in map(str, column_names(covariates) or ()):
            self._level_codes(
                read_covariates(covariates, [self.by])[self.by], "They are decided with no guarantee"
            )

    def _level_codes(self, column: Any, outcome: str) -> IntArray:
        codes = level_codes(column, self.levels)
        if (codes < 0).any():
            new = list_names(list(as_factor(column[codes < 0]).categories))
            warn(f"Some cases have a level of {self.by!r} that the rule has not seen: {new}. {outcome}.")
        return codes

    @property
    def _decisions(self) -> Sequence[Label]:
        return self._first._decisions

    @property
    def _event(self) -> Label | None:
        return self._first._event

    @property
    def _right_decisions(self) -> tuple[int, ...]:
        return self._first._right_decisions

    def _reliability(self, calibrated: FloatArray) -> FloatArray:
        return self._first._reliability(calibrated)

    def _choose(self, calibrated: Scores) -> IntArray:
        if self.shared_threshold:
            return self._first._choose(calibrated)
        if self.by not in calibrated.covariates:
            raise InputError(f"This rule needs the covariate {self.by!r}. Pass it in covariates=.")
        codes = self._level_codes(calibrated.covariates[self.by], "They are deferred")
        choices = np.full(len(codes), DEFERRED)
        for code in np.unique(codes[codes >= 0]).tolist():
            rows = np.flatnonzero(codes == code)
            choices[rows] = self.rules[code]._choose(calibrated.take(rows))
        return choices

    def _covariates_sql(self) -> dict[str, sql.Covariate]:
        own = {} if self.shared_threshold else {"subgroup": sql.Covariate(self.by, self.levels)}
        return super()._covariates_sql() | own

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        steps = self._first._choose_sql(q)
        if self.shared_threshold:
            return steps
        cases = (
            f"WHEN {code} THEN {rule._choose_sql(q)[-1]['choice']}" for code, rule in enumerate(self.rules)
        )
        return [*steps[:-1], {"choice": f"CASE subgroup {' '.join(cases)} END"}]

    @classmethod
    def _from_dict(cls, content: dict[str, Any]) -> Self:
        return super()._from_dict(content | {"rules": [from_dict(rule) for rule in content["rules"]]})

    @property
    def _targets(self) -> list[Guarantee]:
        return self._all_targets

    @cached_property
    def _all_targets(self) -> list[Guarantee]:
        """First what the levels' guarantees imply for all rows, and then each level's own."""
        overall, by_level = [], []
        for same in zip(*(rule._targets for rule in self.rules), strict=True):
            held = [target for target in same if target.is_in_force]
            status = held[0].status if held else "unmet"
            if status == "certified" and (self.shared_threshold or same[0].basis.estimand == "group"):
                # A new level is decided too; and a group's share of a level is not its share of the whole.
                status = "implied"
            basis = replace(self._basis, estimand=same[0].basis.estimand)
            overall.append(
                replace(same[0], delta=self.delta, status=status, basis=basis, evidence="", need="")
            )
        for level, rule in zip(self.levels, self.rules, strict=True):
            by_level += [replace(each, delta=self.delta, level=(self.by, level)) for each in rule._targets]
        return overall + by_level

    def _describe(self, event: int | None = None) -> str:
        if self.shared_threshold:
            return f"{self._first._describe(event)} That is the same in every level of {self.by}."
        return f"The rule has thresholds of its own for each of the {len(self.levels)} levels of {self.by}."

    def _shortfalls(self) -> list[str]:
        failed = list(dict.fromkeys(each.level[1] for each in self._targets if each.level and each.need))
        where = f"for {self.by} = {list_names(failed)}"
        if not any(target.status == "unmet" for target in self._targets):
            return self._first._shortfalls()
        if not self.shared_threshold:
            return [
                f"A target could not be certified {where}, so the cases that it would decide are deferred."
            ]
        if failed:
            return [
                f"A target could not be certified {where}, and a shared threshold must hold in every level. "
                "Add fresh cases of those levels, merge them with others, or let each level have its own "
                "threshold."
            ]
        return ["Each level could be certified alone, but no one threshold for all. Let each have its own."]

    def _methods(self) -> list[tuple[str, str]]:
        method = "intersection-union test" if self.shared_threshold else "Bonferroni"
        return [*self._first._methods(), (f"Every level of {self.by} together", method)]

    def _cautions(self, decided: "Decided") -> list[str]:
        return self._first._cautions(decided)

    def _evaluate(self, decided: "Decided", alpha: float) -> "RuleEvaluation":
        name = self.summary().title.rpartition(", ")[0]
        return decided.evaluation(name, decided.main_measures(alpha), alpha)

    def _search(self) -> "Search":
        search = self._first._search()
        return replace(search, delta=self.delta, by=self.by, shared_threshold=self.shared_threshold)
