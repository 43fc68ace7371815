"""What a triage or cost rule does on labelled rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from geostat.deferral.evaluation import confusion_summary
from geostat.inference.interval import Interval
from geostat.metrics.measures import describe_methods, measure_frame, show
from geostat.tables import Summarised, Summary, Table


@dataclass(frozen=True, repr=False, eq=False)
class RuleEvaluation(Summarised):
    """What ``evaluate`` returns for a triage or a cost rule. Each measure is also an attribute.

    Attributes
    ----------
    measures
        For triage: ``sensitivity`` and ``npv`` of ruling out, ``specificity`` and ``ppv`` of ruling in, and
        the shares ``ruled_out``, ``ruled_in`` and ``deferral_rate``. For costs: ``expected_cost``, the
        ``baseline_cost`` of the best rule that ignores the classifier, their ``cost_difference``, and
        ``deferral_rate``.
    confusion
        True classes down, and decisions across, with a last column ``deferred``.
    alpha
        Intervals have the level ``1 - alpha``.

    Examples
    --------
    >>> import geostat as gs
    >>> found = gs.decisions.cost_rule([[0, 1], [9, 0]]).evaluate([0, 0, 0, 1], [0.05, 0.05, 0.3, 0.6])
    >>> float(found.to_frame().loc["expected_cost", "estimate"]), found.summary().title
    (0.25, 'Cost rule on 4 rows')
    """

    measures: Mapping[str, Interval]
    confusion: pd.DataFrame
    alpha: float
    _titles: Mapping[str, str]
    _heading: str

    def __getattr__(self, name: str) -> Interval:
        if name in vars(self).get("measures", ()):
            return self.measures[name]
        raise AttributeError(f"This evaluation has no measure {name!r}.")

    def to_frame(self) -> pd.DataFrame:
        """The measures as one table.

        Returns
        -------
        DataFrame
            A line for each, with ``estimate``, ``low``, ``high`` and ``method``.
        """
        return measure_frame(self.measures, ["measure"])

    def summary(self) -> Summary:
        """The evaluation on one page.

        Returns
        -------
        Summary
            The measures with their methods, and the decisions against the true classes.
        """
        lines = [(self._titles[key], interval) for key, interval in self.measures.items()]
        methods = describe_methods((title.split(" (")[0], interval.method) for title, interval in lines)
        header = ["", f"estimate [{100 * (1 - self.alpha):g}% interval]"]
        table = Table("", header, [[title, show(interval, 4)] for title, interval in lines], methods)
        return Summary(self._heading, [table, *confusion_summary(self.confusion)])
