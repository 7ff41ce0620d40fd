"""Drawing discrete actions, for tables and environments alike."""

from math import exp

import numpy as np

from l2d2c_sim.learning.compiled import inlined, kernel


@inlined
def choose(log_probabilities: np.ndarray, draw: float) -> int:
    """The option on which a uniform draw falls."""
    chosen = 0
    for option in range(len(log_probabilities)):
        chance = exp(log_probabilities[option])
        # Rounding may leave the chances short of 1, and the last option may be one that the task lacks.
        if chance > 0:
            chosen = option
        draw -= chance
        if draw < 0:
            break
    return chosen


@kernel
def choose_all(policies: np.ndarray, edges: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """An option for each row and each of its choices, whose log-probabilities lie between two `edges`."""
    options = np.empty(draws.shape, np.int64)
    for row in range(len(draws)):
        for part in range(len(edges) - 1):
            options[row, part] = choose(policies[row, edges[part] : edges[part + 1]], draws[row, part])
    return options
