"""The regularised estimator: from a sample to the map."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.shrinkage.clusters import score_design_effect
from geostat.estimation.shrinkage.likelihood import Observations, weight_matrix
from geostat.estimation.shrinkage.smoothing import Search
from geostat.estimation.shrinkage.solver import negligible
from geostat.exceptions import InputError
from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform

# The map has c^2 entries, and each has a name: about 1 GB at this limit.
MAX_CLASSES = 3000
# Beyond this many rows, rounding error in the Hessian rivals the prior.
MAX_WEIGHT = 1e10


@dataclass(frozen=True)
class ShrunkFit:
    """``deviations`` (of the prior) and ``effective`` (parameters) are for a, v, M and b in turn."""

    matrix: FloatArray  # [a I + diag(v) + M | b]
    a: float
    transform: LogTransform
    deviations: FloatArray
    effective: FloatArray
    design_effect: float

    def log_ratio_parameters(self, reference: int) -> FloatArray:
        """The same map as ``[A | b]``, flattened."""
        matrix = self.matrix.copy()
        matrix[:, :-1] -= matrix[:, :-1].mean(axis=1, keepdims=True)
        ratios = np.delete(matrix - matrix[reference], reference, axis=0)
        return np.asarray(np.delete(ratios, reference, axis=1).ravel())


def shrink(
    sample: Sample,
    transform: LogTransform,
    tick: Callable[[], object] = lambda: None,
    lower: LogTransform | None = None,
) -> ShrunkFit:
    """Fit the map, with the floor of ``lower`` if that suits a temperature better.

    ``tick`` is called for each pass over the rows, or each temperature fitted.
    """
    c = len(sample.classes)
    if c > MAX_CLASSES:
        raise InputError(
            f"fit_regularized() takes at most {MAX_CLASSES:,} classes; there are {c:,}. Merge rare classes, "
            "or use temperature scaling."
        )
    if sample.nobs > MAX_WEIGHT:
        raise InputError(
            f"The weights add up to {sample.nobs:.3g} rows; this fit takes at most {MAX_WEIGHT:.0e}. "
            "If they are counts there is nothing to shrink, so use fit(); if not, pass them as "
            "sampling_weights=."
        )
    rows, effect = Observations.of(sample.probs, transform, sample.labels, sample.weights), 1.0
    if lower is not None:
        others = Observations.of(sample.probs, lower, sample.labels, sample.weights)
        usual = Search(rows, tick).first.loss
        if Search(others, tick).first.loss < usual - 3 * negligible(usual):
            rows, transform = others, lower
    if sample.groups is not None or sample.design.is_weighted:
        effect = score_design_effect(rows, Search(rows, tick).first, sample.design)
    smoothing, mode = Search(rows.discounted(effect), tick).run()
    return ShrunkFit(
        matrix=weight_matrix(mode.theta),
        a=1 + float(mode.theta[0]),
        transform=replace(transform, smoothing=smoothing),
        deviations=mode.prior.deviations,
        # The pooled Hessian also counts the c directions that change no probability.
        effective=mode.effective * min(1.0, c * (c - 1) / max(mode.effective.sum(), 1.0)),
        design_effect=effect,
    )
