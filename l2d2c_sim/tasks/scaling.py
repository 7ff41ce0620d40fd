"""Applying a task's fixed scaling.

Agents exchange masks, so the scaling must be the same for all of them and for all time.
"""

from typing import Any

import numpy as np

from l2d2c_sim.scenario.tasks import Scaling

# Learning leads where random play never went. Beyond this an input grows ever more slowly, or not at all.
LIMITS = {"soft": 3.0, "cut": 10.0}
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
        self._centre: Any = np.repeat([run.centre for run in runs], counts)
        self._spread: Any = np.repeat([run.spread for run in runs], counts)
        if len(runs) == 1:  # with plain numbers, a picture stays in single precision
            self._centre, self._spread = runs[0].centre, runs[0].spread

    def inputs(self, observations: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """A float32 row for each row, in a new array or in `out`."""
        count, size = observations.shape
        rows = np.empty((count, size + self.constant_inputs), np.float32) if out is None else out
        if not self.constant_inputs:
            rows[:] = observations
            return rows
        # The last input stays 1. The network has no biases, and could not learn a threshold without it.
        rows[:, -1] = 1
        scaled, limit = (observations - self._centre) / self._spread, self._limit
        # This runs at every step, where NumPy's `clip` would take longer than the arithmetic.
        within = np.minimum(np.maximum(scaled, -limit), limit)
        scaled -= within
        rows[:, :-1] = within + np.arcsinh(scaled) if self._is_soft and np.count_nonzero(scaled) else within
        return rows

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
