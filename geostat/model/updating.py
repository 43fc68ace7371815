"""The closed test that picks how much to update (Vergouwe et al., 2017)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg import null_space

from geostat.estimation.estimator import MAX_DENSE_CLASSES
from geostat.estimation.parameters import free_directions
from geostat.estimation.uncertainty import Uncertainty
from geostat.model.joint import is_thin, joint_test
from geostat.model.source import Source
from geostat.model.wald import WaldTest

_STRUCTURES = ("identity", "intercept", "scalar", "full")


def closed_test(
    source: Source, fit: Callable[[str], Uncertainty], alpha: float
) -> tuple[Uncertainty, dict[str, WaldTest]]:
    """The simplest structure that the widest one does not beat, and the tests that were made.

    Each is tested only if all simpler ones were rejected, so the chance of updating too much is at most
    alpha.
    """
    c, n_groups = len(source.schema.classes), source.census.n_groups
    can_test_full = 2 < c <= MAX_DENSE_CLASSES and (n_groups or np.inf) > c * (c - 1)
    *simpler, widest = _STRUCTURES if can_test_full else _STRUCTURES[:-1]
    wide, tests = fit(widest), {}
    for structure in simpler:
        narrow = fit(structure)
        tests[structure] = _test(source, narrow, wide)
        if tests[structure].pvalue > alpha:
            return narrow, tests
    return wide, tests


def _test(source: Source, narrow: Uncertainty, wide: Uncertainty) -> WaldTest:
    """The likelihood ratio; but the fit's own joint test where rows are weighted, grouped or thin."""
    profile, free = wide.fit.profile, wide.fit.free
    inner = free_directions(profile.identity, profile.in_b, narrow.spec.structure, False).basis
    assert inner is not None
    within = inner if free.basis is None else np.linalg.lstsq(free.basis, inner)[0]
    contrasts = null_space(within.T).T if inner.size else np.eye(free.count)
    if source.census.n_groups is not None or source.census.effective_size is not None:
        return joint_test(wide, source.census, contrasts)
    deviance, df = max(2 * (narrow.fit.sums.loss - wide.fit.sums.loss), 0.0), len(contrasts)
    ratio = WaldTest(deviance, float(special.chdtrc(df, deviance)), df, None, "likelihood ratio")
    if len(profile.gram) == 2 or not is_thin(wide.fit) or wide.fit.is_collinear:
        return ratio
    # With many parameters for the rows, the likelihood ratio rejects too often.
    plain = replace(wide, spec=replace(wide.spec, cov_type="nonrobust"))
    return max(ratio, joint_test(plain, source.census, contrasts), key=lambda test: test.pvalue)
