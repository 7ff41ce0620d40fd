"""Applying a task's fixed scaling.

Agents exchange masks, so the scaling must be the same for all of them and for all time.
"""

from math import asinh, copysign

import numpy as np

from l2d2c_sim.learning.compiled import kernel
from l2d2c_sim.scenario.tasks import Scaling

# Learning leads where random play never went. Beyond this an input grows ever more slowly, or not at all.
LIMITS = {"soft": 3.0, "cut": 10.0}
LARGEST = float(np.finfo(np.float32).max)
_LONGEST_HORIZON = 1000  # in steps, for a learner that hardly discounts


class Scaler:
    """Turns a task's observations and rewards into those that the network learns from.

    Without a scaling it changes nothing.
    """

    def __init__(self, scaling: Scaling | None = None) -> None:
        self._scaling = scaling or Scaling()
        self.constant_inputs = 0 if scaling is None else 1
        self._is_soft, self._limit = self._scaling.tails == "soft", LIMITS[self._scaling.tails or "cut"]
        runs = self._scaling.inputs or []
        counts = np.array([run.count for run in runs], int)
        self._centre = np.repeat([run.centre for run in runs], counts).astype(float)
        self._spread = np.repeat([run.spread for run in runs], counts).astype(float)

    def inputs(self, observations: np.ndarray) -> np.ndarray:
        """A float32 row for each row."""
        count, size = observations.shape
        rows = np.empty((count, size + self.constant_inputs), np.float32)
        self.write(observations, rows)
        return rows

    def write(self, observations: np.ndarray, rows: np.ndarray) -> bool:
        """Writes the inputs into `rows`, and says whether all observations were finite."""
        if self.constant_inputs and observations.shape[1] != len(self._centre):
            raise ValueError(f"Expected rows of {len(self._centre)} numbers, not {observations.shape}.")
        return _scale(observations, self._centre, self._spread, self._limit, self._is_soft, rows)

    def rewards(
        self, rewards: np.ndarray, terminated: np.ndarray, discount: float, optimistic: bool = False
    ) -> np.ndarray:
        """The rewards under which a state's value is (its true value − that of random play) / the scale.

        This gives the value head the bias that it lacks. It changes no advantage, and so no best policy.
        An `optimistic` learner keeps a task's costs, so that states which it has not seen look better.
        """
        scaling = self._scaling
        fading = max(1 - discount * (1 - (scaling.termination or 0.0)), 1 / _LONGEST_HORIZON)
        offset = (scaling.mean_reward or 0.0) / fading
        offset = max(offset, 0.0) if optimistic else offset
        scaled: np.ndarray = (rewards + offset * (discount * ~terminated - 1)) / (scaling.reward or 1.0)
        return scaled


@kernel
def _scale(
    observations: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    limit: float,
    is_soft: bool,
    rows: np.ndarray,
) -> bool:
    """This runs at every step, where NumPy's calls would take ten times as long as their arithmetic."""
    count, size = observations.shape
    is_finite = True
    for row in range(count):
        for at in range(size):
            number = observations[row, at]
            is_finite &= abs(number) < LARGEST
            if len(centre):
                number = (number - centre[at]) / spread[at]
                if abs(number) > limit:
                    number = copysign(limit + (asinh(abs(number) - limit) if is_soft else 0.0), number)
            rows[row, at] = number
        # The last input stays 1. The network has no biases, and could not learn a threshold without it.
        rows[row, size:] = 1
    return is_finite
