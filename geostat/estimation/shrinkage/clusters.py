"""How many correlated or weighted rows carry the information of one independent row."""

import numpy as np

from geostat.estimation.shrinkage.likelihood import Observations
from geostat.estimation.shrinkage.smoothing import Candidate
from geostat.inference.design import SamplingDesign


def score_design_effect(rows: Observations, candidate: Candidate, design: SamplingDesign) -> float:
    """The variance of the summed scores under the design, over that in a simple random sample.

    It is the mean of that ratio for b and for v at the candidate's temperature, and at least 1.
    """
    likelihood = rows.likelihood(candidate.smoothing)
    point = likelihood.at(candidate.parameters(likelihood.c))
    w = rows.weights
    between, within = np.zeros(2), np.zeros(2)
    for j in range(likelihood.c):
        residual = np.concatenate([q[j] for q in point.fitted]) - (rows.labels == j)
        u = np.concatenate([x[j] for x in likelihood.blocks])
        for part, score in enumerate((residual, residual * u)):
            centred = score - score @ w / likelihood.nobs
            between[part] += design.unit_counts @ np.square(design.unit_sums(centred))
            within[part] += np.square(centred) @ w
    # Centring takes this share out of each sum of squares, on average.
    between /= max(1 - 1 / design.kish_effective_size, 1e-12)
    within /= 1 - 1 / max(likelihood.nobs, 2)
    varies = within > 1e-20 * likelihood.nobs
    return max(float(np.mean(between[varies] / within[varies])), 1.0) if varies.any() else 1.0
