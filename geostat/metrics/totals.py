"""The headline scores as sums, so that blocks of rows can be scored apart and added."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from geostat._types import FloatArray
from geostat.inference.design import sum_by
from geostat.inference.effects import Numbers, measured_design_effect
from geostat.inputs.sample import Sample
from geostat.metrics.binning import bin_numbers, event, variance_if_calibrated
from geostat.metrics.scores import row_brier, row_log_loss


@dataclass(frozen=True)
class ScoreTotals:
    """Summed losses, and for each bin of confidence its weight, summed confidence and right answers."""

    summed_log_loss: float
    summed_brier: float
    size: FloatArray
    confidence: FloatArray
    correct: FloatArray
    design_effect: Numbers | None = None  # Of each bin. Lost on adding, since a group may span blocks.

    def __add__(self, other: "ScoreTotals") -> "ScoreTotals":
        return ScoreTotals(
            self.summed_log_loss + other.summed_log_loss,
            self.summed_brier + other.summed_brier,
            self.size + other.size,
            self.confidence + other.confidence,
            self.correct + other.correct,
        )

    @property
    def nobs(self) -> float:
        return float(self.size.sum())

    @property
    def log_loss(self) -> float:
        return self.summed_log_loss / self.nobs

    @property
    def brier_score(self) -> float:
        return self.summed_brier / self.nobs

    @property
    def accuracy(self) -> float:
        return float(self.correct.sum()) / self.nobs

    @property
    def ece(self) -> float:
        return float(np.abs(self.correct - self.confidence).sum()) / self.nobs

    @property
    def ece_if_calibrated(self) -> float:
        return _chance_error(self.size, self.confidence, self.design_effect)


def score_totals(sample: Sample, bins: int = 15) -> ScoreTotals:
    log_loss, brier = (float(sample.weights @ loss(sample)) for loss in (row_log_loss, row_brier))
    return ScoreTotals(log_loss, brier, *_bin_totals(sample, None, bins))


def error_if_calibrated(sample: Sample, column: int | None, bins: int) -> float:
    """The l1 ECE that a class's forecasts, or the top label's, would average if they were calibrated."""
    size, expected, _, effect = _bin_totals(sample, column, bins)
    return _chance_error(size, expected, effect)


def _bin_totals(
    sample: Sample, column: int | None, bins: int
) -> tuple[FloatArray, FloatArray, FloatArray, Numbers | None]:
    """Each bin's weight, summed forecast and events, and the design's effect on their variance."""
    (forecast, outcome), weights = event(sample, column), sample.weights
    cell = bin_numbers(forecast, None, bins, "width")[0]
    size, expected, observed = (
        sum_by(cell, v, bins) for v in (weights, weights * forecast, weights * outcome)
    )
    effect: Numbers | None = None
    if sample.groups is not None:
        centred = outcome - forecast - (observed - expected)[cell] / size[cell]
        effect = measured_design_effect(centred, sample.design, cell)
    if sample.design.is_weighted:
        plain = np.maximum(sum_by(cell, weights * forecast * (1 - forecast), bins), 1e-300)
        effect = sum_by(cell, variance_if_calibrated(sample, column), bins) / plain * (effect or 1.0)
    return size, expected, observed, effect


def _chance_error(size: FloatArray, expected: FloatArray, design_effect: Numbers | None) -> float:
    """The expected ECE if each label were drawn from its row's own probabilities.

    A bin's events are then close to binomial, whose mean absolute deviation is de Moivre's
    ``2 k C(n, k) p^k (1 - p)^(n - k + 1)`` with ``k = floor(n p) + 1``.
    """
    used = size > 0
    effect = np.broadcast_to(1.0 if design_effect is None else np.maximum(design_effect, 1e-12), size.shape)
    n, p = np.maximum(size[used] / effect[used], 1.0), np.minimum(expected[used] / size[used], 1.0)
    k = np.minimum(np.floor(n * p) + 1, np.ceil(n))
    log_terms = gammaln(n + 1) - gammaln(k) - gammaln(n - k + 1) + xlogy(k, p) + xlog1py(n - k + 1, -p)
    return float(2 * (np.exp(log_terms) / n) @ size[used] / size.sum())
