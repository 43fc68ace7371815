"""The one interface of what can be deployed: a map or a rule.

Storage, ``apply``, SQL, Dask, the report and the monitor ask an object through these members, and never test
its type. The leading underscores keep them out of the public interface; any part of geostat may use them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from geostat import sql
from geostat._types import Data, FloatArray, IntArray, Label, Scale
from geostat.exceptions import InputError
from geostat.inputs.columns import Schema
from geostat.inputs.event import most_probable, tie_order
from geostat.inputs.scores import Scores, read_scores
from geostat.simplex import reliability_score

# The choice for a case that goes to a person.
DEFERRED = -1
# Each class that can be saved, by the name that its files give. A file never names code to import.
KINDS: dict[str, type["Deployable"]] = {}


class Deployable(ABC):
    """A frozen dataclass that calibrates each case, and chooses a decision for it.

    A subclass that sets ``_kind`` can be saved, under its fields' names. A field that is added to a released
    kind needs a default, which older files and pickles then get.
    """

    _kind: ClassVar[str]

    classes: Sequence[Label]
    columns: Sequence[Label] | None
    metadata: Mapping[str, Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_kind" in vars(cls):
            KINDS[cls._kind] = cls

    if TYPE_CHECKING:
        # A field of a map, and a property of a rule.
        @property
        def scale(self) -> Scale: ...

    @cached_property
    def _schema(self) -> Schema:
        """The columns of scores that it reads."""
        return Schema(tuple(self.classes), tuple(self.columns) if self.columns else None)

    @property
    def _needs(self) -> tuple[str, ...]:
        """The covariates that it reads besides."""
        return ()

    @property
    def _factors(self) -> tuple[str, ...]:
        """Those of them that are read as levels, even if they look like numbers."""
        return ()

    def _read_scores(self, probs: Data, covariates: Data) -> Scores:
        self._check_takes(covariates)
        return read_scores(
            probs, classes=self._schema, scale=self.scale, covariates=covariates, needs=self._needs
        )

    def _check_takes(self, covariates: Data) -> None:
        if covariates is not None and not self._needs:
            raise InputError(f"This {type(self).__name__} reads no covariates. Leave covariates= out.")

    @property
    def _decisions(self) -> Sequence[Label]:
        """What a case can be decided as."""
        return self.classes

    @abstractmethod
    def _calibrate(self, scores: Scores) -> FloatArray:
        """The probabilities, from a classifier's checked outputs."""

    def _calibrated(self, scores: Scores) -> Scores:
        return replace(scores, values=self._calibrate(scores))

    def _choose(self, calibrated: Scores) -> IntArray:
        """The place of each case's decision in ``_decisions``, or ``DEFERRED``."""
        return most_probable(calibrated.values, self.classes)

    def _reliability(self, calibrated: FloatArray) -> FloatArray:
        return reliability_score(calibrated)

    def _outputs(self, scores: Scores) -> dict[str, Any]:
        """The columns that ``apply`` adds, in order: floats, booleans, or a ``Categorical`` of decisions."""
        calibrated = self._calibrated(scores)
        columns = zip(self.classes, calibrated.values.T, strict=True)
        outputs: dict[str, Any] = {f"calibrated_{name}": column for name, column in columns}
        outputs["reliability"] = self._reliability(calibrated.values)
        return outputs | self._decision_outputs(calibrated)

    def _decision_outputs(self, calibrated: Scores) -> dict[str, Any]:
        decisions = pd.Index(self._decisions, dtype=object)
        return {"decision": pd.Categorical.from_codes(self._choose(calibrated), decisions)}

    @abstractmethod
    def _describe(self, event: int | None = None) -> str:
        """What it does, in a sentence or two. ``event`` is a column, if the reader cares for one class."""

    def _covariates_sql(self) -> dict[str, sql.Covariate]:
        """``_needs`` as SQL, each under the name by which every step can use it."""
        return {}

    def _calibrate_sql(self, x: list[str], q: list[str]) -> list[sql.Step]:
        """``_calibrate`` as SQL, from the columns ``x`` to the columns ``q``."""
        raise InputError(f"A {type(self).__name__} cannot be written as SQL. Use geostat apply.")

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        """``_choose`` as SQL, from ``q`` to the column ``choice``, which is NULL for a deferred case."""
        return [{"choice": sql.place_of_largest(q, tie_order(self.classes))}]

    def _decision_outputs_sql(self, q: list[str]) -> sql.Step:
        """``_decision_outputs`` as SQL, from ``q`` and ``choice``."""
        return {"decision": sql.pick("choice", self._decisions)}

    def _to_dict(self) -> dict[str, Any]:
        """What a file holds."""
        if KINDS.get(getattr(self, "_kind", "")) is not type(self):
            raise InputError(
                f"Cannot save a {type(self).__name__}. Pass a calibrator, fitted results or a rule."
            )
        return {"kind": self._kind, **_saved_fields(self)}

    @classmethod
    def _from_dict(cls, content: dict[str, Any]) -> Self:
        """From ``_to_dict``'s content, less its ``kind``."""
        return cls(**content)


def from_dict(content: Mapping[str, Any]) -> Deployable:
    arguments = dict(content)
    return KINDS[arguments.pop("kind")]._from_dict(arguments)


def _saved_fields(record: Any) -> dict[str, Any]:
    names = [each.name for each in fields(record) if each.metadata.get("saved", True)]
    return {name: _plain(getattr(record, name)) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, Deployable):
        return value._to_dict()
    if is_dataclass(value):
        return _saved_fields(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value


def fields_of(record: Any) -> dict[str, Any]:
    """The fields that a dataclass is compared by, as JSON would hold them."""
    return {each.name: _plain(getattr(record, each.name)) for each in fields(record) if each.compare}
