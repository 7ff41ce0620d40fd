"""An environment with few states as arrays, which compiled code can step without Python."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Transition(NamedTuple):
    """One thing that an action may lead to."""

    probability: float
    state: int
    reward: float
    terminated: bool


class Dynamics(Protocol):
    """An environment that can list its own transitions. Its states are 0 to `states` − 1."""

    states: int
    actions: int
    start: int
    step_limit: int | None

    def outcomes(self, state: int, action: int) -> Sequence[Transition]: ...


class Moves(NamedTuple):
    """Every transition. The arrays are indexed by state, action and outcome."""

    threshold: np.ndarray  # a uniform draw selects the first outcome whose threshold is above it
    entered: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    start: int
    step_limit: int  # 0: episodes are never truncated
    lateness_cost: float = 0.0  # a reward shrinks by this share of itself, times steps / step_limit


class StateTable(NamedTuple):
    """One task. Tasks may share `observations`, so it can hold rows that this one never shows."""

    moves: Moves
    observations: np.ndarray  # float32, one flat observation a row
    shows: np.ndarray  # for each state, its row of `observations`


def tabulate(dynamics: Dynamics) -> Moves:
    listed = [
        dynamics.outcomes(state, action)
        for state in range(dynamics.states)
        for action in range(dynamics.actions)
    ]
    most = max(map(len, listed))
    counts = np.array([len(outcomes) for outcomes in listed])
    flat = np.array([value for outcomes in listed for outcome in outcomes for value in outcome], np.float64)
    # Short lists repeat their last outcome, in places that no draw reaches.
    position = np.minimum(np.arange(most), counts[:, None] - 1)
    cells = flat.reshape(-1, len(Transition._fields))[(np.cumsum(counts) - counts)[:, None] + position]
    threshold = np.where(position == counts[:, None] - 1, 1.0, np.cumsum(cells[..., 0], axis=1))

    def column(values: np.ndarray, dtype: type) -> np.ndarray:
        return frozen(values.astype(dtype).reshape(dynamics.states, dynamics.actions, most))

    return Moves(
        threshold=column(threshold, np.float64),
        entered=column(cells[..., 1], np.int32),
        reward=column(cells[..., 2], np.float64),
        terminated=column(cells[..., 3], np.bool_),
        start=dynamics.start,
        step_limit=dynamics.step_limit or 0,
    )


def frozen(array: np.ndarray) -> np.ndarray:
    """The same array, read-only, so that threads and agents can share it."""
    array.flags.writeable = False
    return array
