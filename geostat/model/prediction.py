"""Intervals for calibrated probabilities, by the delta method on each one's log-odds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack
from scipy.special import expit, logsumexp

from geostat._docstrings import shared
from geostat._types import FloatArray
from geostat.calibrators.base import finite_logs
from geostat.calibrators.covariates import CovariateCalibrator
from geostat.calibrators.geometric import GeometricCalibrator, log_ratios, mapped_logits
from geostat.estimation.parameters import Layout
from geostat.inputs.options import check_fraction
from geostat.inputs.scores import Scores
from geostat.inputs.transform import softmax
from geostat.model.terms import Terms


@dataclass(frozen=True, repr=False)
class Prediction:
    """Calibrated probabilities with pointwise uncertainty.

    The intervals are for what the best affine map gives each row. They are not for the row's true
    probabilities, which differ if no affine map calibrates the classifier.

    Attributes
    ----------
    predicted, se
        The calibrated probabilities, as ``predict`` gives them, and their standard errors.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1000)
    >>> results = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    >>> prediction = results.get_prediction([[0.7, 0.2, 0.1]])
    >>> prediction.conf_int().shape, prediction.summary_frame().shape
    ((1, 3, 2), (3, 4))
    """

    _scores: Scores
    _probs: FloatArray
    _log_odds: FloatArray
    _log_odds_se: FloatArray
    _reference: Any

    @property
    def predicted(self) -> FloatArray | pd.DataFrame | pd.Series:
        return self._scores.wrap(self._probs.copy())

    @property
    def se(self) -> FloatArray | pd.DataFrame | pd.Series:
        return self._scores.wrap(self._se)

    @shared
    def conf_int(self, alpha: float = 0.05) -> FloatArray | pd.DataFrame:
        """Limits inside [0, 1], by the delta method on each probability's log-odds.

        Returns
        -------
        ndarray or DataFrame
            An array of shape (rows, classes, 2), or for pandas, the columns ``(class, "lower")`` and
            ``(class, "upper")``. For one probability a row, there is no axis of classes.
        """
        limits, scores, sides = self._limits(alpha), self._scores, ["lower", "upper"]
        if scores.index is None:
            return limits[:, 1] if scores.is_vector else limits
        if scores.is_vector:
            return pd.DataFrame(limits[:, 1], index=scores.index, columns=sides)
        columns = pd.MultiIndex.from_product([scores.schema.classes, sides])
        return pd.DataFrame(limits.reshape(len(limits), len(columns)), index=scores.index, columns=columns)

    @shared
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Everything as one table.

        Returns
        -------
        DataFrame
            A line for each row and class, with ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        scores, limits = self._scores, self._limits(alpha).reshape(-1, 2)
        rows = range(len(self._probs)) if scores.index is None else scores.index.to_flat_index()
        return pd.DataFrame(
            {
                "predicted": self._probs.ravel(),
                "se": self._se.ravel(),
                "ci_lower": limits[:, 0],
                "ci_upper": limits[:, 1],
            },
            index=pd.MultiIndex.from_product([rows, scores.schema.classes], names=["row", "class"]),
        )

    @property
    def _se(self) -> FloatArray:
        return np.asarray(expit(self._log_odds) * expit(-self._log_odds) * self._log_odds_se)

    def _limits(self, alpha: float) -> FloatArray:
        check_fraction("alpha", alpha)
        margin = self._reference.isf(alpha / 2) * self._log_odds_se
        lower = np.minimum(expit(self._log_odds - margin), self._probs)
        return np.stack([lower, np.maximum(expit(self._log_odds + margin), self._probs)], axis=-1)


def prediction_of(
    calibrator: GeometricCalibrator,
    terms: Terms | None,
    layout: Layout,
    covariance: FloatArray,
    scores: Scores,
    reference: Any,
) -> Prediction:
    z = log_ratios(calibrator, finite_logs(calibrator, scores))
    x, factors = np.column_stack([z, np.ones(len(z))]), csr_array(np.ones((len(z), 1)))
    if isinstance(calibrator, CovariateCalibrator) and terms is not None:
        logits, is_known = calibrator._logits(scores)
        factors = hstack([factors, terms.matrix(scores.covariates)], format="csr")
    else:
        logits, is_known = mapped_logits(calibrator, z), np.ones(len(z), dtype=bool)
    base, term = layout.features
    place = calibrator.classes.index(calibrator.reference)
    log_odds, se = np.empty_like(logits), np.empty_like(logits)
    step = max(1, 2**18 // len(covariance))
    for rows in (slice(start, start + step) for start in range(0, len(x), step)):
        features = x[rows][:, base] * factors[rows].toarray()[:, term]
        for j in range(logits.shape[1]):
            rivals = logits[rows].copy()
            rivals[:, j] = -np.inf
            log_odds[rows, j] = logits[rows, j] - logsumexp(rivals, axis=1)
            # The derivative of logit(q_j) in the logits is e_j less the rivals' own softmax.
            slope = -softmax(rivals)
            slope[:, j] = 1.0
            gradient = np.delete(slope, place, axis=1)[:, :, None] * features[:, None]
            gradient = gradient.reshape(len(slope), -1)
            se[rows, j] = np.sqrt(np.maximum(((gradient @ covariance) * gradient).sum(axis=1), 0.0))
    # The covariance is not that of the overall map, which rows with a new level get.
    se[~is_known] = np.nan
    return Prediction(scores, softmax(logits), log_odds, se, reference)
