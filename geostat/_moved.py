"""Where the classes that a release pickled now live. A pickle names each class by its module."""

import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# Modules that are gone, with the new place of each class that they held.
_GONE = {
    "decisions.costs": {"CostRule": "rules.costs:CostRule"},
    "decisions.evaluation": {"RuleEvaluation": "rules.evaluation:RuleEvaluation"},
    "decisions.triage": {"Promise": "rules.triage:Promise", "TriageRule": "rules.triage:TriageRule"},
    "deferral.evaluation": {"ZoneEvaluation": "rules.evaluation:ZoneEvaluation"},
    "deferral.rule": {"Rule": "rules.zone:Rule"},
    "deferral.zone": {"NeutralZone": "rules.zone:NeutralZone"},
    "estimation.objective": {"Profile": "estimation.rows:Profile", "Sums": "estimation.rows:Sums"},
    "estimation.shrinkage.estimator": {"ShrunkFit": "estimation.shrinkage:ShrunkFit"},
    "metrics.totals": {"ScoreTotals": "metrics.scores:ScoreTotals"},
    "model.wald": {"WaldTest": "model.hypotheses:WaldTest"},
}
# Modules that remain. Each ends with ``__getattr__ = moved_from(__name__)``.
_REMAINING = {
    "model.penalized": {"PenalizedResults": "model.results:PenalizedResults"},
    "model.regularized": {"RegularizedResults": "model.results:RegularizedResults"},
    "model.source": {"Census": "model.source:SampleSize"},
}


def moved_from(module: str) -> Callable[[str], Any]:
    """A ``__getattr__`` for the module, which finds the classes that have left it."""
    places = (_GONE | _REMAINING)[module.removeprefix("geostat.")]

    def find(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"geostat.{places[name]}")

    return find


def stand_in_for_gone_modules() -> None:
    for name in _GONE:
        module = ModuleType(f"geostat.{name}")
        vars(module)["__getattr__"] = moved_from(module.__name__)
        sys.modules[module.__name__] = module
