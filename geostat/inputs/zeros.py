"""Tell zeros that are true, as a vote's are, from zeros that are only rounded."""

from dataclasses import replace

import numpy as np

from geostat.inputs.sample import Sample
from geostat.inputs.transform import LogTransform


def floor_of_true_zeros(sample: Sample, transform: LogTransform) -> LogTransform | None:
    """A lower floor, if classes at probability 0 came true far less often than ``transform``'s floor says.

    It is Jeffreys' estimate of how often they do: ``(events + 1/2) / zeros``.
    """
    if transform.floor is None or sample.probs.all():
        return None
    zeros = float(sample.weights @ np.count_nonzero(sample.probs == 0, axis=1))
    events = float(sample.weights @ (sample.probability_of(sample.labels) == 0))
    unseen = float(sample.design.case_weights.max())
    if 4 * (events + unseen) > transform.floor * zeros:
        return None
    return replace(transform, floor=(events + unseen / 2) / zeros, zeros_only=True)


def true_zeros_caution(sample: Sample, transform: LogTransform, loss: float) -> str | None:
    """For a map whose mean log ``loss`` on its own rows is above that of no map, because of its floor."""
    lower = floor_of_true_zeros(sample, transform)
    if lower is None:
        return None
    floored = lower.floored(sample.probs)
    true = np.take_along_axis(floored, sample.labels[:, None], axis=1)[:, 0]
    before = sample.mean(np.log(floored.sum(axis=1) / true))
    if loss <= 1.01 * before:
        return None
    return (
        "The zeros look true, not rounded: those classes almost never occur. Raising them to "
        f"{transform.floor:.3g} does harm, and the map takes the log loss from {before:.3f} to {loss:.3f}. "
        f"Use fit_regularized(), which chooses the floor, or pass floor={lower.floor:.0e}."
    )
