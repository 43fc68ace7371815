"""A model's covariates as terms: one for each number, and one for each level of a factor."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from geostat._types import FloatArray, IntArray, Label
from geostat.calibrators.covariates import CovariateCalibrator, CovariateEffect, term_names
from geostat.calibrators.geometric import GeometricCalibrator
from geostat.estimation.estimator import is_singular
from geostat.estimation.parameters import Layout
from geostat.estimation.rows import Profile
from geostat.exceptions import EstimationError, InputError, SeparationError
from geostat.inference.design import sum_by
from geostat.inputs.covariates import Covariates, as_numbers, check_levels, check_not_outcome, level_codes
from geostat.inputs.sample import Sample

# The Hessian is dense: 50 MB at this size.
MOST_PARAMETERS = 2500


@dataclass(frozen=True)
class SeenCovariate:
    """What the fit saw of one. ``totals`` has the weight of each class, in a line for each level."""

    name: str
    levels: tuple[str, ...] | None
    totals: FloatArray
    mean: float = 0.0
    deviation: float = 1.0

    @property
    def shares(self) -> FloatArray:
        return np.asarray(self.totals.sum(axis=1) / self.totals.sum())


@dataclass(frozen=True)
class Terms:
    """With ``has_references``, each factor's first level has no term, and the others are measured from it."""

    covariates: tuple[SeenCovariate, ...]
    has_references: bool = True

    @classmethod
    def of(cls, sample: Sample) -> Self:
        check_levels(sample.covariates)
        check_not_outcome(sample.covariates, sample.labels, sample.weights)
        c, found = len(sample.classes), []
        for name, column in sample.covariates.items():
            if isinstance(column, pd.Categorical):
                cells = column.codes.astype(np.intp) * c + sample.labels
                totals = sum_by(cells, sample.weights, len(column.categories) * c).reshape(-1, c)
                is_seen = totals.any(axis=1)
                found.append(SeenCovariate(name, tuple(column.categories[is_seen]), totals[is_seen]))
                continue
            if np.isnan(column).any():
                raise InputError(
                    f"{sample.scores.name_row(int(np.argmax(np.isnan(column))))} has no value of the "
                    f'covariate {name!r}. Fill it in, pass missing="drop", or cut the number into bands, of '
                    "which the missing values then make one."
                )
            mean = sample.mean(column)
            deviation = np.sqrt(sample.mean(np.square(column - mean))) if np.ptp(column) else 0.0
            totals = sum_by(sample.labels, sample.weights, c)[None]
            found.append(SeenCovariate(name, None, totals, mean, float(deviation)))
        return cls(tuple(found))

    def for_every_level(self) -> Self:
        return replace(self, has_references=False)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            name
            for each in self.covariates
            for name in term_names(each.name, each.levels)[self._skip(each) :]
        )

    @property
    def owners(self) -> IntArray:
        """The place of each term's covariate."""
        sizes = [len(each.totals) - self._skip(each) for each in self.covariates]
        return np.repeat(np.arange(len(sizes)), sizes)

    def matrix(self, covariates: Covariates, *, standardised: bool = False) -> csr_array:
        """A row for each case and a column for each term. A level that was not seen has none."""
        columns, entries, start = [], [], 0
        for each in self.covariates:
            if each.levels is None:
                values = as_numbers(covariates[each.name], each.name)
                if standardised:
                    values = (values - each.mean) / (each.deviation or np.inf)
                codes = np.zeros(len(values), dtype=np.intp)
            else:
                codes = level_codes(covariates[each.name], each.levels) - self._skip(each)
                values = (codes >= 0).astype(np.float64)
            columns.append(np.where(codes >= 0, start + codes, 0).astype(np.int32))
            entries.append(values)
            start += len(each.totals) - self._skip(each)
        n, width = len(entries[0]), len(entries)
        parts = np.column_stack(entries).ravel(), np.column_stack(columns).ravel(), width * np.arange(n + 1)
        matrix = csr_array(parts, shape=(n, start))
        matrix.eliminate_zeros()
        return matrix

    def by_level(self, values: FloatArray) -> list[FloatArray]:
        """For each covariate, its terms' ``values`` in a line for each level, with 0 for a reference."""
        return [
            np.concatenate([np.zeros((self._skip(each), *values.shape[1:])), values[self.owners == place]])
            for place, each in enumerate(self.covariates)
        ]

    def calibrator(
        self, overall: GeometricCalibrator, layout: Layout, theta: FloatArray
    ) -> CovariateCalibrator:
        matrix, shift = layout.split(theta)
        offsets, slopes = layout.split_terms(theta)
        effects = [
            CovariateEffect(each.name, each.levels, own, own_slopes if own_slopes.any() else None)
            for each, own, own_slopes in zip(
                self.covariates, self.by_level(offsets), self.by_level(slopes), strict=True
            )
        ]
        return CovariateCalibrator(
            **{each.name: getattr(overall, each.name) for each in fields(overall)},
            common_slope=matrix - overall.A,
            common_offset=shift - overall.b,
            effects=effects,
        )

    def describe(self) -> str:
        phrases = []
        for each in self.covariates:
            if each.levels is None:
                phrases.append(f"{each.name} (a number)")
            elif self.has_references:
                phrases.append(f"{each.name} ({len(each.levels)} levels, against {each.levels[0]!r})")
            else:
                phrases.append(f"{each.name} ({len(each.levels)} levels)")
        return ", ".join(phrases)

    def check_size(self, n_parameters: int) -> None:
        if n_parameters > MOST_PARAMETERS:
            raise InputError(
                f"With these classes and covariates the fit has {n_parameters:,} parameters, and it takes at "
                f"most {MOST_PARAMETERS:,}. Merge rare levels or classes, or pass fewer covariates."
            )

    def check_each_varies(self, classes: Sequence[Label]) -> None:
        """Refuse, for a fit that does not shrink, what can have no finite estimate."""
        for each in self.covariates:
            is_constant = each.deviation == 0 if each.levels is None else len(each.levels) == 1
            if is_constant:
                raise InputError(
                    f"The covariate {each.name!r} has the same value in every row. Leave it out."
                )
            for level, totals in zip(each.levels or (), each.totals, strict=False):
                if np.count_nonzero(totals) == 1:
                    raise SeparationError(
                        f"Every row whose {each.name!r} is {level!r} has the class "
                        f"{classes[int(totals.argmax())]!r}, so that level has no finite offset. Merge it "
                        "with another level, or use fit_regularized()."
                    )

    def absences(self, classes: Sequence[Label]) -> list[str]:
        """The levels that lack a class which other rows have, as phrases."""
        return [
            f"{name} has no {classes[k]!r}"
            for each in self.covariates
            for name, totals in zip(term_names(each.name, each.levels), each.totals, strict=True)
            for k in np.flatnonzero((totals == 0) & each.totals.any(axis=0)).tolist()
        ]

    def check_not_collinear(self, profile: Profile) -> None:
        """Name the first term that those before it determine, and those that it depends on."""
        layout, gram = profile.layout, profile.gram
        base, term = layout.features
        # Log-ratios that are collinear themselves are not the covariates' fault, and have their own message.
        has_ratios = not is_singular(gram[: layout.n_classes, : layout.n_classes])
        used = np.flatnonzero((base == layout.n_ratios) | has_ratios)
        if not is_singular(gram[np.ix_(used, used)]):
            return
        size = bisect_left(
            range(len(used)), True, key=lambda k: is_singular(gram[np.ix_(used[:k], used[:k])])
        )
        *before, last = used[:size]
        scale = np.sqrt(gram.diagonal()[before])
        weights = np.linalg.solve(gram[np.ix_(before, before)], gram[before, last]) * scale
        involved = np.array(before)[np.abs(weights) > 1e-6 * np.abs(weights).max()]
        name = self.names[term[last] - 1]
        if base[last] != layout.n_ratios:
            raise EstimationError(
                f"The slope of {name} cannot be estimated: the scores vary too little among its rows. Merge "
                "that level with another, leave interactions out, or use fit_regularized()."
            )
        owners = dict.fromkeys(self.owners[term[involved][term[involved] > 0] - 1])
        partners = [repr(self.covariates[k].name) for k in owners if k != self.owners[term[last] - 1]]
        if (base[involved] != layout.n_ratios).any():
            partners.append("the classifier's log-ratios")
        if not partners:
            raise EstimationError(f"The covariate {name!r} hardly varies for its size. Subtract its mean.")
        raise EstimationError(
            f"The covariates are collinear: {name} is determined by {' and '.join(partners)}, so their "
            "effects cannot be told apart. Leave one out, or use fit_regularized()."
        )

    def least_information(self, layout: Layout, hessian: FloatArray) -> float:
        """The least sum of ``q (1 - q)`` over the classes and the levels, for each parameter of a level."""
        in_b, least = np.flatnonzero(layout.in_b), np.inf
        offsets = np.flatnonzero(layout.is_offset & (layout.term > 0)).reshape(layout.n_ratios, -1).T
        whole = hessian[np.ix_(in_b, in_b)]
        blocks = self.by_level(hessian[offsets[:, :, None], offsets[:, None]])
        for each, own in zip(self.covariates, blocks, strict=True):
            if each.levels is not None:
                own[0] = whole - own.sum(axis=0)
                least = min(least, own.diagonal(axis1=1, axis2=2).min(), own.sum(axis=(1, 2)).min())
        return float(least / layout.n_classes if layout.has_slopes else least)

    def least_groups(self, sample: Sample) -> float:
        """Kish's effective number of groups, in the level that has fewest. One group is refused."""
        assert sample.groups is not None
        least = np.inf
        for each in self.covariates:
            if each.levels is None:
                continue
            codes, n_levels = level_codes(sample.covariates[each.name], each.levels), len(each.levels)
            is_seen = codes >= 0
            cell, keys = pd.factorize(sample.groups[is_seen] * n_levels + codes[is_seen])
            sizes, level = sum_by(cell, sample.weights[is_seen]), keys % n_levels
            groups = sum_by(level, sizes) ** 2 / sum_by(level, sizes**2)
            if groups.min() < 1 + 1e-9:
                raise InputError(
                    f"The rows whose {each.name!r} is {each.levels[groups.argmin()]!r} are all in one group, "
                    "so the error of that level's offset cannot be estimated. Merge it with another level. "
                    "If the levels are the groups, pass them as a covariate or as groups=, but not as both."
                )
            least = min(least, float(groups.min()))
        return least

    def remote_levels(self, profile: Profile) -> list[str]:
        """Those whose mean of some log-ratio is over two standard deviations from that of all rows."""
        d, remote = profile.layout.n_ratios, list[str]()
        moments = profile.gram[:d] / profile.nobs
        mean = moments[:, d]
        deviation = np.sqrt(np.maximum(moments.diagonal() - mean**2, 0.0))
        parts = self.by_level(moments[:, d + 1 : d + 1 + len(self.owners)].T)
        for each, own in zip(self.covariates, parts, strict=True):
            if each.levels is not None:
                own[0] = mean - own.sum(axis=0)
                is_remote = (np.abs(own / each.shares[:, None] - mean) > 2 * deviation + 1e-9).any(axis=1)
                remote += compress(term_names(each.name, each.levels), is_remote)
        return remote

    def contrasts(self) -> tuple[list[tuple[str, str, float]], FloatArray]:
        """Each level against the mean of its factor, and one standard deviation more of each number.

        They are given as the covariate, the level and its weight, and as a line over the terms.
        """
        keys: list[tuple[str, str, float]] = []
        lines = []
        for each, unit in zip(self.covariates, self.by_level(np.eye(len(self.owners))), strict=True):
            levels = each.levels or (f"+{each.deviation:.3g} (1 sd)",)
            keys += zip([each.name] * len(levels), levels, each.totals.sum(axis=1), strict=True)
            lines.append(each.deviation * unit if each.levels is None else unit - each.shares @ unit)
        return keys, np.vstack(lines)

    def _skip(self, covariate: SeenCovariate) -> int:
        return int(self.has_references and covariate.levels is not None)


def layout_of(n_classes: int, terms: Terms | None, has_slopes: bool = False) -> Layout:
    return Layout(n_classes, () if terms is None else terms.names, has_slopes)
