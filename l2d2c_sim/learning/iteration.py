"""A job of mask-PPO as an engine gets it, and what the engine makes of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.core.jobs import Rollout
from l2d2c_sim.learning.ppo.batch import Diagnostics
from l2d2c_sim.learning.ppo.experience import Running


@dataclass(slots=True)
class SlotState:
    """What carries over between a slot's iterations. An engine changes it in place."""

    optimiser: Any  # the engine's own; None while there is a composition, which has its own
    episodes: Running
    composition: Any = None  # the engine's kind of `Shares`


class Iteration(NamedTuple):
    """What one iteration starts from."""

    agent: int
    task: int
    scores: np.ndarray
    earlier: float  # the performance of an environment that ends no episode
    state: SlotState
    generator: np.random.Generator
    keep_rollout: bool = False


class Update(NamedTuple):
    """The scores after an iteration, and what was measured in it."""

    scores: np.ndarray
    performance: float
    episodes: int
    diagnostics: Diagnostics
    rollout: Rollout | None = None
