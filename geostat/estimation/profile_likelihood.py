"""The profile likelihood of either parameter of a two-class map."""

from dataclasses import dataclass

import numpy as np

from geostat._types import FloatArray
from geostat.estimation.estimator import Estimate, Specification, penalised_loss
from geostat.estimation.newton import minimize
from geostat.estimation.objective import Need, Rows
from geostat.estimation.parameters import FreeDirections


@dataclass(frozen=True)
class ProfileLikelihood:
    rows: Rows
    fit: Estimate
    spec: Specification

    def deviance(self, place: int, value: float, start: FloatArray) -> tuple[float, float, FloatArray]:
        """Twice the rise of the least loss when one of the two parameters is held, its slope, and the map."""
        fit, theta = self.fit, start.copy()
        objective = penalised_loss(self.rows, self.spec.curvature(fit.profile), fit.profile)
        theta[place] = value
        if fit.free.count == 1:
            sums = objective(theta, Need.GRADIENT)
        else:
            theta[1 - place] += (value - start[place]) * fit.bread[0, 1] / fit.bread[place, place]
            solution = minimize(objective, theta, FreeDirections(2, np.eye(2)[:, [1 - place]]), fit.profile)
            theta, sums = solution.theta, solution.sums
        least = fit.sums.loss + self.spec.curvature(fit.profile) @ (fit.theta - fit.profile.identity) ** 2 / 2
        return 2 * float(sums.loss - least), 2 * float(sums.gradient[place]), theta

    def limit(self, place: int, critical: float, side: int) -> float:
        """Where the deviance is ``critical``. It is convex, so Newton's method cannot fail."""
        theta = self.fit.theta
        value = float(theta[place] + side * np.sqrt(critical * self.fit.bread[place, place]))
        for _ in range(50):
            deviance, slope, theta = self.deviance(place, value, theta)
            if not side * slope > 0:
                return side * np.inf
            value -= (deviance - critical) / slope
            if abs(deviance - critical) < 1e-4 * critical:
                return value
        return side * np.inf
