"""The affine map of log-ratios, with offsets and slopes that depend on covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from geostat import sql
from geostat._types import BoolArray, FloatArray, IntArray
from geostat.calibrators.base import finite_logs, frozen_array
from geostat.calibrators.geometric import GeometricCalibrator, log_ratios, mapped_logits
from geostat.exceptions import InputError, warn
from geostat.inputs.columns import check_unique, list_names
from geostat.inputs.covariates import as_factor, as_numbers, level_codes
from geostat.inputs.scores import Scores
from geostat.inputs.transform import softmax
from geostat.tables import Table, number

_BLOCK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class CovariateEffect:
    """What one covariate adds to a map's A and b.

    Attributes
    ----------
    name
        The covariate's column.
    levels
        A factor's levels, as text, or None for a number.
    offsets
        What each level adds to b, as a row. A number has one row, which is multiplied by its value.
    slopes
        Likewise, a matrix for each level to add to A, or None.
    """

    name: str
    levels: Sequence[str] | None
    offsets: FloatArray
    slopes: FloatArray | None = None

    def __post_init__(self) -> None:
        if self.levels is not None:
            object.__setattr__(self, "levels", tuple(self.levels))
            check_unique(self.levels)
        if not all(isinstance(text, str) for text in (self.name, *(self.levels or ()))):
            raise InputError("A covariate's name and levels must be text.")
        shape = (1 if self.levels is None else len(self.levels), np.shape(self.offsets)[-1])
        object.__setattr__(self, "offsets", frozen_array(self.offsets, "offsets", shape))
        if self.slopes is not None:
            object.__setattr__(self, "slopes", frozen_array(self.slopes, "slopes", (*shape, shape[1])))


@dataclass(frozen=True, kw_only=True, eq=False)
class CovariateCalibrator(GeometricCalibrator):
    """A geometric map whose A and b differ from case to case, as a model with ``covariates`` fits it.

    Attributes
    ----------
    A, b, reference
        The overall map, fitted without the covariates. A case gets it if one of its levels was not seen in
        the fit, or one of its numbers is missing.
    common_slope, common_offset
        What is added to A and b for every other case.
    effects
        What each covariate then adds.
    """

    _kind = "covariates"

    common_slope: FloatArray
    common_offset: FloatArray
    effects: Sequence[CovariateEffect]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._freeze("common_slope", self.A.shape)
        self._freeze("common_offset", self.b.shape)
        object.__setattr__(self, "effects", tuple(self.effects))
        check_unique(self._needs)
        if not self.effects or any(effect.offsets.shape[1:] != self.b.shape for effect in self.effects):
            raise InputError("effects must hold at least one effect, with an offset for each entry of b.")

    @property
    def _needs(self) -> tuple[str, ...]:
        return tuple(effect.name for effect in self.effects)

    @property
    def _factors(self) -> tuple[str, ...]:
        return tuple(effect.name for effect in self.effects if effect.levels is not None)

    def _calibrate(self, scores: Scores) -> FloatArray:
        return softmax(self._logits(scores)[0])

    def _logits(self, scores: Scores) -> tuple[FloatArray, BoolArray]:
        """With whether each row's covariates were all known."""
        columns = [_read(effect, scores) for effect in self.effects]
        is_known = np.logical_and.reduce([(codes >= 0) & ~np.isnan(values) for codes, values in columns])
        z = log_ratios(self, finite_logs(self, scores))
        logits = mapped_logits(self, z)
        others = [place for place, name in enumerate(self.classes) if name != self.reference]
        step = max(_BLOCK_CELLS // self.A.size, 1)
        for rows in (slice(start, start + step) for start in range(0, len(z), step)):
            # einsum gives equal rows equal results to the last bit, so ties stay ties.
            change = np.einsum("nk,jk->nj", z[rows], self.common_slope) + self.common_offset
            for effect, (codes, values) in zip(self.effects, columns, strict=True):
                own = effect.offsets[codes[rows]]
                if effect.slopes is not None:
                    own += np.einsum("njk,nk->nj", effect.slopes[codes[rows]], z[rows])
                change += values[rows, None] * own
            logits[rows, others] += np.where(is_known[rows, None], change, 0.0)
        return logits, is_known

    def _covariates_sql(self) -> dict[str, sql.Covariate]:
        return {f"v{k}": sql.Covariate(effect.name, effect.levels) for k, effect in enumerate(self.effects)}

    def _mapped_sql(self, z: list[str]) -> list[str]:
        mapped = []
        for j, overall in enumerate(super()._mapped_sql(z)):
            changes = [_affine_sql(self.common_offset[j], self.common_slope[j], z)]
            changes += [_effect_sql(effect, f"v{k}", j, z) for k, effect in enumerate(self.effects)]
            # A new level or a missing number makes the whole sum NULL.
            mapped.append(f"{overall} + COALESCE({sql.add(changes)}, 0)")
        return mapped

    @classmethod
    def _from_dict(cls, content: dict[str, Any]) -> Self:
        effects = [CovariateEffect(**each) for each in content["effects"]]
        return super()._from_dict(content | {"effects": effects})

    def _formula(self, event: int | None = None) -> str:
        return "z = log(p / p_ref),    q = softmax(A(x) z + b(x), 0)"

    def _describe(self, event: int | None = None) -> str:
        return (
            f"{super()._describe()} A and b depend on the covariates x, which are {list_names(self._needs)}: "
            "to the overall map, each case adds the common line of the table and the line of each of its "
            "levels, or a number's line times its value. A case with a new level or a missing number gets "
            "the overall map."
        )

    def _coefficients(self) -> Table:
        lines = [("overall", self.A, self.b), ("common", self.common_slope, self.common_offset)]
        for effect in self.effects:
            names = term_names(effect.name, effect.levels)
            slopes = np.zeros((len(names), *self.A.shape)) if effect.slopes is None else effect.slopes
            lines += zip(names, slopes, effect.offsets, strict=True)
        others = [str(name) for name in self.classes if name != self.reference]
        rows = [
            [term, name, *map(number, line), number(offset)]
            for term, matrix, offsets in lines
            for name, line, offset in zip(others, matrix, offsets, strict=True)
        ]
        return Table(
            "Coefficients", ["", "", *(f"A[., {name}]" for name in others), "b"], rows, text_columns=2
        )

    def _figures(self) -> dict[str, Any]:
        saved = self._to_dict()
        return super()._figures() | {key: saved[key] for key in ("common_slope", "common_offset", "effects")}


def term_names(name: str, levels: Sequence[str] | None) -> list[str]:
    return [name] if levels is None else [f"{name}[{level}]" for level in levels]


def _affine_sql(offset: float, slopes: FloatArray | None, z: list[str]) -> str:
    if slopes is None or not slopes.any():
        return sql.number(offset)
    return f"{sql.linear(slopes, z)} + {sql.number(offset)}"


def _effect_sql(effect: CovariateEffect, column: str, j: int, z: list[str]) -> str:
    """What it adds to the log-ratio j."""
    lines = [
        _affine_sql(offsets[j], None if effect.slopes is None else effect.slopes[level, j], z)
        for level, offsets in enumerate(effect.offsets)
    ]
    if effect.levels is None:
        return f"{column} * ({lines[0]})"
    return f"CASE {column} {' '.join(f'WHEN {level} THEN {line}' for level, line in enumerate(lines))} END"


def _read(effect: CovariateEffect, scores: Scores) -> tuple[IntArray, FloatArray]:
    """Each row's line of the effect, or -1 for a new level, and what that line is multiplied by."""
    if effect.name not in scores.covariates:
        raise InputError(f"This map needs the covariate {effect.name!r}. Pass it in covariates=.")
    column = scores.covariates[effect.name]
    if effect.levels is None:
        codes, values = np.zeros(len(column), dtype=np.intp), as_numbers(column, effect.name)
        if np.isnan(values).any():
            warn(f"The covariate {effect.name!r} is missing in some rows. They get the overall map.")
        return codes, values
    codes = level_codes(column, effect.levels)
    if (codes < 0).any():
        unseen = list_names(list(as_factor(column[codes < 0]).categories))
        warn(
            f"The covariate {effect.name!r} has levels that the fit did not see: {unseen}. Their rows get "
            "the overall map."
        )
    return codes, np.broadcast_to(1.0, len(codes))
