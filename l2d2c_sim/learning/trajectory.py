"""A rollout as its actor would hand it to another learner."""

from typing import NamedTuple

import numpy as np

_STEP_BYTES = 4 + 4 + 4 + 1  # the action, its log-probability, the reward, and how the episode ended


class Trajectory(NamedTuple):
    """All arrays but the first are by environment and step."""

    observations: np.ndarray
    shown: np.ndarray  # the step's row of `observations`
    following: np.ndarray  # the row of where it led, before any reset
    actions: np.ndarray
    log_probabilities: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray

    @property
    def encoded_size(self) -> int:
        """With a float32 observation for each step, and for each state that a value is bootstrapped from."""
        is_cut = self.ended.copy()
        is_cut[:, -1] = True
        rows = self.shown.size + int((is_cut & ~self.terminated).sum())
        return rows * self.observations[0].nbytes + self.shown.size * _STEP_BYTES
