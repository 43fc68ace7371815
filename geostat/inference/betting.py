"""A p-value for the mean of bounded values, valid in finite samples (Waudby-Smith and Ramdas, 2024).

If independent values are at most 1 and have a mean of at least 0, then ``prod(1 - stake x value)`` has a mean
of at most 1 for any stake up to 1, and so has a mixture over stakes. By Markov's inequality its reciprocal is
a p-value. The stakes are fixed, so the order of the values does not matter.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from geostat._types import FloatArray

# For errors at the rate r under the limit alpha, the best stake is 1 - r / alpha.
STAKES = (0.15, 0.3, 0.5, 0.75, 0.99)


def betting_pvalues(log_capital: Callable[[float], FloatArray]) -> FloatArray:
    """``log_capital`` gives, for a stake, the sum of ``log(1 - stake x value)`` under each hypothesis."""
    mixture = logsumexp([log_capital(stake) for stake in STAKES], axis=0) - np.log(len(STAKES))
    return np.asarray(np.exp(-np.maximum(mixture, 0.0)))


def flawless_values_needed(alpha: float, delta: float) -> int:
    """The fewest groups with no error that can show a rate of at most alpha."""
    sizes = np.arange(1, 3 * np.log(len(STAKES) / delta) / alpha)
    return int(
        sizes[
            np.argmax(betting_pvalues(lambda stake: sizes * np.log1p(stake * alpha / (1 - alpha))) <= delta)
        ]
    )
