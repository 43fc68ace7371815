"""Each subgroup's measures, and how they differ from those of a reference level."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, IntervalKind, Label, Prevalence
from geostat.calibrators.base import as_forecast
from geostat.exceptions import InputError
from geostat.inference.design import crossed
from geostat.inference.interval import UNDEFINED, Interval, mover_difference, without_limits
from geostat.inference.proportions import proportion_interval
from geostat.inputs.columns import list_names
from geostat.inputs.covariates import as_factor, read_covariates, subgroup_factors
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, read_sample
from geostat.metrics.binary import OneClass, read_event
from geostat.metrics.decisions import Cut, read_thresholds
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import (
    AT_THRESHOLD,
    ONE_CLASS,
    OVERALL,
    describe_methods,
    describe_rows,
    measure_all,
    measure_frame,
    select,
    show,
)
from geostat.metrics.sites import within_site
from geostat.tables import Summarised, Summary, Table, count, percent

_OF_RISK = select(ONE_CLASS, "auroc", "observed_expected", "intercept", "slope", "brier_score")
_OF_FORECASTS = select(OVERALL, "accuracy", "log_loss", "brier_score", "l2_error")
_AT_THRESHOLD = select(AT_THRESHOLD, "sensitivity", "specificity", "ppv", "npv", "net_benefit")
_COUNTS = ("cases", "events")
_INDEX = ["column", "level", "measure"]
_COLUMNS_SHOWN = 3


@dataclass(frozen=True, repr=False, eq=False)
class SubgroupMeasures(Summarised):
    """What ``subgroup_measures`` returns.

    Attributes
    ----------
    levels
        Indexed by column, level and measure, with ``estimate``, ``low``, ``high`` and ``method``. Levels are
        text. A measure that a level's cases cannot give is NaN.
    differences
        The same for each other level less its column's reference level.
    reference
        Each column's reference level.
    event, threshold, alpha
        Those that were used. The event is None for measures of all the classes.

    Examples
    --------
    >>> import pandas as pd
    >>> labels, risks = [0, 1, 0, 1, 0, 0] * 20, [0.2, 0.6, 0.7, 0.4, 0.1, 0.3] * 20
    >>> found = subgroup_measures(labels, risks, pd.DataFrame({"sex": ["f"] * 48 + ["m"] * 72}))
    >>> found.reference, found.summary().tables[-2].title
    ({'sex': 'm'}, 'Less the reference level: sex = m')
    """

    levels: pd.DataFrame
    differences: pd.DataFrame
    reference: Mapping[str, str]
    event: Label | None
    threshold: float | None
    alpha: float
    _titles: Mapping[str, str]
    _rows: str
    _notes: tuple[str, ...]

    def summary(self) -> Summary:
        """The levels and their differences.

        Returns
        -------
        Summary
            Tables with a line for each level, and the intervals' methods.
        """
        references = "; ".join(f"{column} = {level}" for column, level in self.reference.items())
        tables = self._tables("", self.levels)
        tables += self._tables(f"Less the reference level: {references}", self.differences)
        methods = describe_methods(
            (self._titles[key].split(" (")[0], method) for (*_, key), method in self.levels["method"].items()
        )
        note = (
            f"Brackets hold {100 * (1 - self.alpha):g}% intervals, which are not adjusted for their number, "
            "so among many differences some exclude 0 by chance. Levels with different cases can differ in "
            "these measures even if the probabilities are right for every case."
        )
        subject = "The probabilities" if self.event is None else f"The risk of {self.event}"
        notes = [note, *self._notes, f"{methods} Differences combine two intervals by MOVER."]
        return Summary(f"{subject} by subgroup, on {self._rows}", tables, notes)

    def _tables(self, title: str, frame: pd.DataFrame) -> list[Table]:
        cells: dict[str, dict[str, str]] = {}
        for (column, level, key), *figures in frame.itertuples():
            text = count(figures[0]) if key in _COUNTS else show(Interval(*figures))
            cells.setdefault(key, {})[f"{column} = {level}"] = text.replace("nan", "n/a")
        counts = [key for key in cells if key in _COUNTS]
        others, tables = iter(key for key in cells if key not in _COUNTS), []
        # The counts take the room of one measure.
        while keys := counts + list(islice(others, _COLUMNS_SHOWN - bool(counts))):
            rows = [[name, *(cells[key][name] for key in keys)] for name in cells[keys[0]]]
            tables.append(Table(title, ["", *(_heading(self._titles[key]) for key in keys)], rows))
            title, counts = "", []
        return tables


def _heading(title: str) -> str:
    """The abbreviation, if the title ends in one."""
    name, _, bracket = title.removesuffix(")").partition(" (")
    return bracket if bracket.isupper() else name


@shared
def subgroup_measures(
    labels: Data,
    probs: Data,
    covariates: Data,
    event: Label | None = None,
    threshold: float | None = None,
    rule: Any = None,
    *,
    reference: Mapping[str, Label] | None = None,
    bands: int = 4,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> SubgroupMeasures:
    """Discrimination, calibration and decisions in each level of each covariate, with their differences.

    Each level has its ``cases`` and ``events``, ``auroc``, ``observed_expected``, calibration ``intercept``
    and ``slope``, and ``brier_score``, as in ``risk_measures``.

    Parameters
    ----------
    covariates
        A data frame of the columns to break the measures down by. Text, booleans and categories are factors.
    event
        The class whose risk is judged. By default, the rule's event, or that of two classes. With more
        classes and no event, the measures are ``accuracy``, ``log_loss``, ``brier_score`` and ``l2_error``.
    threshold
        A risk from which a case is called positive. It adds ``positive_rate``, ``sensitivity``,
        ``specificity``, ``ppv``, ``npv`` and ``net_benefit``.
    rule
        A zone, a triage rule or a cost rule, in place of a threshold. Its calibrator is applied to ``probs``.
        It adds ``deferral_rate``, ``automated_error`` and, for an event, the rates of ruling out and in.
    reference
        For any column, the level that the others are compared with. By default, its largest.
    bands
        A column of numbers is cut into this many bands of about equal size.

    Returns
    -------
    SubgroupMeasures
        A table of levels, and one of differences.

    References
    ----------
    Zou and Donner (2008), for the interval of a difference (MOVER).

    Examples
    --------
    >>> import pandas as pd
    >>> labels, risks = [1, 1, 0, 0] * 30, [0.6, 0.6, 0.1, 0.4] * 20 + [0.6, 0.2, 0.1, 0.4] * 10
    >>> sex = pd.DataFrame({"sex": ["m"] * 80 + ["f"] * 40})
    >>> found = subgroup_measures(labels, risks, sex, threshold=0.5)
    >>> float(found.differences.loc[("sex", "f", "sensitivity"), "estimate"])
    -0.5
    """
    check_fraction("alpha", alpha)
    design = freq_weights, sampling_weights, prevalence, groups
    if rule is None:
        sample = read_sample(labels, probs, classes, *design, covariates=covariates, allow_censored=True)
    else:
        rule = _read_rule(rule, event, threshold)
        event = rule._event if event is None else event
        if classes is not None:
            raise InputError("The rule has its own classes. Leave classes= out.")
        read_covariates(covariates, rule._needs)  # Names a column that the rule needs and lacks.
        sample = read_sample(
            labels, probs, rule._schema, *design, scale=rule.scale, covariates=covariates, allow_censored=True
        )
        sample = as_forecast(sample, rule.scale, rule.calibrator)
    sample = sample.with_intervals(intervals)
    whole = None
    if event is not None or threshold is not None or len(sample.classes) == 2:
        whole = read_event(sample, event)
    if threshold is not None:
        (threshold,) = read_thresholds([threshold])
    factors = subgroup_factors(sample.covariates, sample.design.row_counts, bands)
    return measure_subgroups(sample, whole, factors, alpha, threshold, rule, reference)


def _read_rule(given: Any, event: Label | None, threshold: float | None) -> Any:
    rule = getattr(given, "zone", given)
    if not hasattr(rule, "_decided"):
        raise InputError(f"rule must be a zone, a triage rule or a cost rule, not a {type(given).__name__}.")
    if threshold is not None:
        raise InputError("Pass a threshold or a rule, and not both: each has its own sensitivity.")
    if (
        None not in (event, rule._event)
        and rule.classes[rule._schema.position(event, "event")] != rule._event
    ):
        raise InputError(f"The rule is about the event {rule._event!r}. Leave event= out.")
    return rule


def measure_subgroups(
    sample: Sample,
    whole: OneClass | None,
    factors: Mapping[str, pd.Categorical],
    alpha: float,
    threshold: float | None = None,
    rule: Any = None,
    reference: Mapping[str, Label] | None = None,
) -> SubgroupMeasures:
    """For a sample of probabilities, which the rule's calibrator has made if there is one."""
    references = _references(sample, factors, {} if reference is None else reference)
    titles = {"cases": "Cases", "events": "Events", "positive_rate": "Share called positive"}
    measures = _OF_FORECASTS if whole is None else _OF_RISK | _AT_THRESHOLD
    titles |= {key: each.title for key, each in measures.items()}
    notes = []
    if rule is not None:
        titles = rule._decided(sample, whole and whole.column).titles | titles
        if whole is not None:
            notes.append(
                "The sensitivity counts events that were not ruled out, and the specificity non-events that "
                "were not ruled in. Both include deferred cases."
            )
    if threshold is not None:
        notes.append(f"A case is called positive if its risk is at least {percent(threshold)}.")
    if spanned := [column for column, factor in factors.items() if _has_spanning_group(sample, factor)]:
        notes.append(
            f"Some groups span levels of {list_names(spanned)}, which the differences take as independent. "
            "Their intervals are too wide if a group's errors are alike, and too narrow if they are "
            "opposed, as those of a match's two teams are."
        )
    levels, differences = {}, {}
    for column, factor in factors.items():
        found = {
            level: _measure_level(sample, whole, factor.codes == code, alpha, threshold, rule)
            for code, level in enumerate(factor.categories)
        }
        keys, base = max(found.values(), key=len), found[references[column]]
        for level, line in found.items():
            for key in keys:
                levels[column, level, key] = own = line.get(key, UNDEFINED)
                if line is not base and key not in _COUNTS:
                    differences[column, level, key] = _difference(base.get(key, UNDEFINED), own)
    return SubgroupMeasures(
        _frame(levels),
        _frame(differences),
        references,
        None if whole is None else whole.name,
        threshold,
        alpha,
        titles,
        describe_rows(sample.design),
        tuple(notes),
    )


def _has_spanning_group(sample: Sample, factor: pd.Categorical) -> bool:
    if sample.groups is None:
        return False
    return len(crossed(sample.groups, factor.codes.astype(np.intp))[1]) > sample.design.n_units


def _references(
    sample: Sample, factors: Mapping[str, pd.Categorical], given: Mapping[str, Label]
) -> dict[str, str]:
    if not isinstance(given, Mapping) or not given.keys() <= factors.keys():
        raise InputError(
            f'reference must give a level for any of {list_names(list(factors))}, as {{"sex": "male"}} does.'
        )
    references = {}
    for column, factor in factors.items():
        levels = list(factor.categories)
        references[column] = levels[np.bincount(factor.codes, sample.design.row_counts).argmax()]
        if column in given:
            references[column] = str(as_factor(np.array([given[column]], dtype=object))[0])
        if references[column] not in levels:
            raise InputError(
                f"{column!r} has no level {given[column]!r}. Its levels are {list_names(levels)}."
            )
    return references


def _measure_level(
    sample: Sample, whole: OneClass | None, rows: BoolArray, alpha: float, threshold: float | None, rule: Any
) -> dict[str, Interval]:
    part = within_site(sample.subpopulation(rows))
    found = {"cases": without_limits(part.nobs)}
    if whole is not None:
        found["events"] = without_limits(part.class_counts[whole.column])
    if part.design.n_units < 2 or not part.reaches_horizon:
        return found
    if whole is None:
        found |= measure_all(_OF_FORECASTS, Forecasts(part), alpha)
    else:
        one = OneClass(part, whole.column, whole.log_odds[rows])
        found |= measure_all(_OF_RISK, one, alpha)
        if threshold is not None:
            cut = Cut.at(one, threshold)
            found["positive_rate"] = proportion_interval(cut.positive, None, part.design.at_entry, alpha)
            found |= measure_all(_AT_THRESHOLD, cut, alpha)
    if rule is not None:
        found |= rule._decided(part, whole and whole.column).main_measures(alpha)
    return found


def _difference(base: Interval, own: Interval) -> Interval:
    """It takes the levels as independent, which they are unless a group spans both."""
    if np.isnan([base.low, own.low]).any():
        return without_limits(own.estimate - base.estimate)
    return mover_difference(base, own)


def _frame(intervals: Mapping[tuple[str, str, str], Interval]) -> pd.DataFrame:
    """In the order given, with an index that pandas also takes as sorted, so that a lookup does not warn."""
    columns = [pd.factorize(np.array([key[k] for key in intervals], dtype=object)) for k in range(3)]
    index = pd.MultiIndex([names for _, names in columns], [codes for codes, _ in columns], names=_INDEX)
    return measure_frame(dict(enumerate(intervals.values()))).set_axis(index)
